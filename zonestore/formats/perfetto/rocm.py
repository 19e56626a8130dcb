"""The devices and streams of the tracks that omnitrace, rocprofiler-systems and rocprofv3 write."""

import json
import re
from dataclasses import dataclass

_DEVICE_IN_NAME = re.compile(r"(?i)\b(?:device |dispatch \[|agent \[)(\d+)")
_COPY_TRACK = re.compile(r"(?i)\bcopy to agent")
_STREAM_IN_NAME = re.compile(r'(?i)\bstream[ \["]*(\w+)')


@dataclass(frozen=True)
class Device:
    number: str | None
    # The agent of a copy may be the host, or be numbered otherwise than kernels' devices are.
    is_certain: bool


def device_of(track_name: str, zone_name: str, args: str) -> Device:
    """Tells the device from a track's name, and from the name and the annotations of its first zone."""
    annotations = json.loads(args or "{}")
    copy_agent = "src_agent" if "DEVICE_TO_HOST" in zone_name else "dst_agent"
    for key in ("device", "node_id", "agent", copy_agent):
        if isinstance(annotations.get(key), int | str):
            return Device(str(annotations[key]), key != copy_agent)
    named = _DEVICE_IN_NAME.search(track_name)
    return Device(named[1] if named else None, bool(named) and not _COPY_TRACK.search(track_name))


def device_name(device: Device, certain: set[str | None]) -> str:
    """Work of an uncertain device belongs to the process's only one, if it has just one."""
    number = next(iter(certain)) if len(certain) == 1 else device.number
    return "GPU" if number is None else f"GPU {number}"


def stream_name(track_name: str, device: str, stream: str) -> str:
    """A track's name, with the device and the stream of its annotations where it does not already have them."""
    parts = [track_name] if track_name else []
    if device and device not in _DEVICE_IN_NAME.findall(track_name):
        parts.append(f"Device {device}")
    if stream and stream not in _STREAM_IN_NAME.findall(track_name):
        parts.append(f"Stream {stream}")
    return ", ".join(parts) or "GPU work"
