"""The contexts, tracks and lanes of an import. A reader may change them until their zones are written."""

from collections import Counter
from dataclasses import dataclass, field
from enum import IntEnum
from operator import attrgetter
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from zonestore.model.zone_event import Kind
from zonestore.store import tables


class Nesting(IntEnum):
    """How the zones of a lane get their parents. In any lane, a zone whose label is a leaf holds nothing."""

    STATED = 0  # by the depth that the reader gives, or by the stack of begins and ends
    CONTAINED = 1  # by time
    DETACHED = 2  # not at all
    UNKNOWN = 3  # as stated, in the copy of a file that does not say how
    ROUGHLY = 4  # by times that are a little off: a zone lies in a longer one that holds its middle


@dataclass
class Context:
    id: int
    name: str
    kind: Kind
    source: str
    recording: int = 0
    host: str | None = None
    rank: int | None = None
    api: str | None = None
    epoch_ns: int | None = None
    timed: bool = True
    # The default is that of the import.
    producer: str | None = None
    # Equal for contexts that share a physical GPU. See `store.tables.CONTEXTS`.
    device: str | None = None
    world_size: int | None = None
    process_groups: str | None = None
    device_properties: str | None = None
    extensions: list[str] = field(default_factory=list)
    # What else names its process, such as a table's `pid`. It is not stored.
    process: tuple[object, ...] = ()


@dataclass(slots=True)
class Track:
    id: int
    context: Context
    name: str
    native_id: str | None = None


class Heirs(NamedTuple):
    """Threads that had one id in turn: the lane of each, and from which `start_ns` or `order` on."""

    column: str
    since: list[int]
    lanes: list[int]


@dataclass(slots=True)
class Lane:
    id: int
    track: Track | None
    nesting: Nesting
    # On a GPU track. The default is the track's name.
    stream: str | None = None
    # Its trees run side by side, as async zones do, so that none takes time from another.
    concurrent: bool = False
    # Where rows are only presumed to be of one thread: how far they may cross each other and still be nested.
    precision_ns: int | None = None
    heirs: Heirs | None = None
    # It was exported by zonestore, which reported its overlaps when it first read them.
    restored: bool = False

    @property
    def stored_nesting(self) -> str | None:
        if self.concurrent or self.nesting == Nesting.DETACHED:
            return "concurrent"
        return {Nesting.STATED: "stated", Nesting.CONTAINED: "contained", Nesting.ROUGHLY: "stated"}.get(self.nesting)


class Layout:
    """The contexts, tracks and lanes as tables, and what the import needs of each lane as arrays."""

    def __init__(self, contexts: list[Context], tracks: list[Track], lanes: list[Lane]) -> None:
        self.contexts = tables.CONTEXTS.of_rows(
            [vars(context) | {"name": name} for context, name in zip(contexts, _distinct_names(contexts), strict=True)]
        )
        # A column at a time, since there may be hundreds of thousands.
        of_tracks = (list(map(attrgetter(name), tracks)) for name in ("context.id", "name", "native_id"))
        self.tracks = pa.table(list(of_tracks), schema=tables.TRACKS.schema)
        of_lanes = [lane.track and lane.track.id for lane in lanes], list(map(_stream_of, lanes))
        nestings = [lane.track and lane.stored_nesting for lane in lanes]
        self.lanes = pa.table([*of_lanes, nestings], schema=tables.LANES.schema)
        owners = [lane.track.context if lane.track else None for lane in lanes]
        self.nesting = np.array([lane.nesting for lane in lanes], np.int8)
        self.placed = np.array([owner is not None for owner in owners], bool)
        self.gpu = np.array([owner is not None and owner.kind == "gpu" for owner in owners], bool)
        self.is_thread = np.array([lane.stored_nesting in ("stated", "contained") for lane in lanes], bool) & ~self.gpu
        self.reports_overlaps = np.array([not lane.restored for lane in lanes], bool)
        self.untimed = np.array([owner is not None and not owner.timed for owner in owners], bool)
        self.recording = np.array([owner.recording if owner else 0 for owner in owners], np.int32)
        self.context = np.array([owner.id if owner else -1 for owner in owners], np.int32)
        self._contexts = contexts

    def processes_of(self, context: int) -> set[int] | None:
        """The CPU contexts that may have launched a GPU context's work. None for a CPU context."""
        gpu = self._contexts[context]
        if gpu.kind != "gpu":
            return None
        likeness = {
            cpu.id: sum(
                ours is not None and ours == theirs for ours, theirs in zip(_facts(gpu), _facts(cpu), strict=False)
            )
            for cpu in self._contexts
            if cpu.kind == "cpu" and _may_be_equal(gpu.rank, cpu.rank) and _may_be_equal(gpu.host, cpu.host)
        }
        most = max(likeness.values(), default=0)
        return {id for id, shared in likeness.items() if shared == most}


def _facts(context: Context) -> tuple[object, ...]:
    return context.rank, context.host, *(context.process or [context.name])


def _may_be_equal(one: object, other: object) -> bool:
    return one is None or other is None or one == other


def _stream_of(lane: Lane) -> str | None:
    return (lane.stream or lane.track.name) if lane.track and lane.track.context.kind == "gpu" else None


def _distinct_names(contexts: list[Context]) -> list[str]:
    uses: Counter[str] = Counter()
    names = []
    for context in contexts:
        name = context.name
        while name in uses:
            uses[context.name] += 1
            name = f"{context.name} #{uses[context.name]}"
        uses[name] = 1
        names.append(name)
    return names
