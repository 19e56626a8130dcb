"""Contexts and tracks as a trace presents them."""

from dataclasses import dataclass

from zonestore.model.device_properties import DeviceProperties
from zonestore.model.zone_event import Kind


@dataclass(frozen=True)
class Track:
    """A thread of a CPU context, or a stream or queue of a GPU context.

    Attributes:
        name: As the filter `track` takes it.
        context: The name of its context.
        kind: `"cpu"` or `"gpu"`.
        zones: The number of its complete zones.
        native_id: The profiler's own id of the thread or stream, or None.
    """

    name: str
    context: str
    kind: Kind
    zones: int
    native_id: str | None


@dataclass(frozen=True)
class Context:
    """One source of zones with one clock: a process, or a GPU as one process sees it.

    Attributes:
        name: As the filter `context` takes it.
        kind: `"cpu"` or `"gpu"`.
        source: The name of the file that it came from.
        host: Its machine, or None.
        rank: Its rank in a job, or None.
        api: The GPU's programming interface, or None.
        epoch_ns: The Unix time at which `start_ns` is 0, or None.
        timed: False for a log without timestamps.
        extensions: The names of its extension columns.
        tracks: A `Track` for each of its threads or streams.
        producer: The profiler or program that wrote its file, or None if the file does not show it.
        device: The physical GPU, which several contexts may share, or None.
        device_properties: The make of that GPU, or None if the file does not state it.
    """

    name: str
    kind: Kind
    source: str
    host: str | None
    rank: int | None
    api: str | None
    epoch_ns: int | None
    timed: bool
    extensions: tuple[str, ...]
    tracks: tuple[Track, ...]
    producer: str | None = None
    device: str | None = None
    device_properties: DeviceProperties | None = None
