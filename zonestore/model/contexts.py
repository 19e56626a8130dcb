"""Contexts and tracks as a trace presents them."""

from dataclasses import dataclass

from zonestore.model.zone_event import Kind


@dataclass(frozen=True)
class Track:
    """A thread of a CPU context, or a stream or queue of a GPU context."""

    name: str
    context: str
    kind: Kind
    # Complete zones.
    zones: int
    # The profiler's own id of the thread or stream.
    native_id: str | None


@dataclass(frozen=True)
class Context:
    """One source of zones with one clock: a process, or a GPU as one process sees it."""

    name: str
    kind: Kind
    source: str
    host: str | None
    rank: int | None
    api: str | None
    # The Unix time at which `start_ns` is 0.
    epoch_ns: int | None
    # False for a log without timestamps.
    timed: bool
    extensions: tuple[str, ...]
    tracks: tuple[Track, ...]
