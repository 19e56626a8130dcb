"""The devices, streams and API calls that omnitrace, rocprofiler-systems and rocprofv3 write."""

import json
import re
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from zonestore.model.zone_event import TEXT

_API_CATEGORY = r"^(?:rocm_(?:hip|hsa|rccl)|(?:rocm_)?(?:hip|hsa|rccl)_api)(?:,|$)"
# rocprofiler's tracing kinds, by how their functions are named. The first that matches counts.
_API_KINDS = {
    "HIP_RUNTIME_API": "hip[A-Z_]",
    "HIP_COMPILER_API": "__hip",
    "HSA_AMD_EXT_API": "hsa_amd_",
    "HSA_IMAGE_EXT_API": "hsa_ext_(?:image|sampler)_",
    "HSA_FINALIZE_EXT_API": "hsa_ext_program_",
    "HSA_CORE_API": "hsa_",
    "RCCL_API": "nccl[A-Z]",
}
_DEVICE_IN_NAME = re.compile(r"(?i)\b(?:device |dispatch \[|agent \[)(\d+)")
_COPY_TRACK = re.compile(r"(?i)\bcopy to agent")
_STREAM_IN_NAME = re.compile(r'(?i)\bstream[ \["]*(\w+)')


@dataclass(frozen=True)
class Device:
    number: str | None
    # The agent of a copy may be the host, or be numbered otherwise than kernels' devices are.
    is_certain: bool


def api_kinds(names: pa.Array, categories: pa.Array) -> pa.Array:
    """The tracing kind of each zone that is an API call, and null for the others."""
    nothing = pa.scalar(None, TEXT)
    calls = pc.if_else(pc.match_substring_regex(categories, _API_CATEGORY), names, nothing)
    matches = {kind: pc.match_substring_regex(calls, f"^{prefix}") for kind, prefix in _API_KINDS.items()}
    return pc.coalesce(*(pc.if_else(found, pa.scalar(kind, TEXT), nothing) for kind, found in matches.items()))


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
