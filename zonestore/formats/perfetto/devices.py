"""On which GPU and stream kernels and copies ran, as far as their annotations and their tracks' names tell."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass

from zonestore.formats.perfetto.producers.producer import Locators

# rocprofv3 writes an agent as `Agent-2` or `GPU-0`.
_AGENT = re.compile(r"^(?:Agent|GPU)-(?=\d+$)")
_NULL_STREAMS = ("", "0", "0x0")


@dataclass(frozen=True)
class Site:
    """What is known of the work that has one track and the same locators. What is not known is empty."""

    track: Hashable
    track_name: str
    device: str
    # Of a copy, the one that is a GPU. Agents may be numbered otherwise than devices.
    agent: str
    stream: str
    queue: str
    # Whether the track's name already shows them.
    shows_device: bool
    shows_stream: bool
    names_device: bool

    @classmethod
    def of(cls, locators: Locators, track: Hashable, track_name: str, zone_name: str, members: str) -> "Site":
        """`members` are the annotations that locate the work, as JSON, each after a comma."""
        annotations = json.loads(f"{{{members[1:]}}}")

        def stated(names: tuple[str, ...]) -> str:
            values = (value for value in map(annotations.get, names) if isinstance(value, int | str))
            return _AGENT.sub("", str(next(values, "")))

        def shown(pattern: str | None) -> str:
            return found[1] if pattern and (found := re.search(pattern, track_name)) else ""

        stream = stated(locators.stream) or shown(locators.stream_in_track)
        source, target = stated(locators.source), stated(locators.target) or shown(locators.target_in_track)
        agent = stated(locators.agent) or (source if "DEVICE_TO_HOST" in zone_name else target)
        # A copy between two GPUs belongs to its stream's, which may be either.
        is_between_gpus = "DEVICE_TO_DEVICE" in zone_name and source != target and stream not in _NULL_STREAMS
        if is_between_gpus or "HOST_TO_HOST" in zone_name:
            agent = ""
        device = stated(locators.device) or shown(locators.device_in_track)
        if locators.agents_are_devices:
            device, agent = device or agent, ""
        shows_device, shows_stream = (
            device == shown(locators.device_in_track),
            stream == shown(locators.stream_in_track),
        )
        queue = stated(locators.queue)
        return cls(track, track_name, device, agent, stream, queue, shows_device, shows_stream, locators.names_device)

    def ties(self) -> Iterator[Hashable]:
        """What it may share with other work, and so with that work's GPU. The surest comes first."""
        if self.queue:
            yield "queue", self.queue
        if self.agent:
            yield "agent", self.agent
        if self.stream not in _NULL_STREAMS:
            yield "stream", self.stream
        if not self.agent:
            yield "track", self.track


def gpus_of(sites: Mapping[int, Site]) -> dict[int, str]:
    """The name of the GPU of each site of one process. It is just `GPU` where nothing tells which."""
    gpus = {id: f"GPU {site.device}" for id, site in sites.items() if site.device}
    if len(set(gpus.values())) <= 1 and len({site.agent for site in sites.values()} - {""}) <= 1:
        return dict.fromkeys(sites, next(iter(gpus.values()), "GPU"))
    # A queue leads to a stream, that to the agent of its copies, and that to further streams.
    while found := _by_ties(sites, gpus):
        gpus |= found
    gpus |= {id: f"GPU agent {site.agent}" for id, site in sites.items() if site.agent and id not in gpus}
    while found := _by_ties(sites, gpus):
        gpus |= found
    return {id: gpus.get(id, "GPU") for id in sites}


def doubtful(gpus: set[str]) -> list[str]:
    """Of the names in one process, those that may stand for the same GPU as another."""
    by_agent = {gpu for gpu in gpus if gpu.startswith("GPU agent ")}
    has_numbered = bool(gpus - by_agent - {"GPU"})
    return sorted((by_agent if has_numbered else set()) | (gpus & {"GPU"} if len(gpus) > 1 else set()))


def stream_names(sites: Mapping[int, Site]) -> dict[int, str]:
    """Each track's name, with the device and the stream where they are needed to tell its parts apart."""
    devices = Counter(track for track, _ in {(site.track, site.device) for site in sites.values() if site.device})
    names = {}
    for id, site in sites.items():
        parts = [site.track_name.strip()] if site.track_name else []
        if (
            site.device
            and not site.shows_device
            and (site.names_device or devices[site.track] > 1 or not site.track_name)
        ):
            parts.append(f"Device {site.device}")
        if site.stream and not site.shows_stream:
            parts.append(f"Stream {site.stream}")
        names[id] = ", ".join(parts) or "GPU work"
    return names


def _by_ties(sites: Mapping[int, Site], gpus: Mapping[int, str]) -> dict[int, str]:
    """The GPUs of the sites that have none yet, and share something with sites that all have the same."""
    tied: defaultdict[Hashable, set[str]] = defaultdict(set)
    for id, gpu in gpus.items():
        for tie in sites[id].ties():
            tied[tie].add(gpu)
    found = {}
    for id in sites.keys() - gpus.keys():
        if sure := [tied[tie] for tie in sites[id].ties() if len(tied[tie]) == 1]:
            (found[id],) = sure[0]
    return found
