"""What a summary can find. A `Row` is one of the result of the analysis that the finding comes from."""

from typing import Any, NamedTuple

from zonestore.analysis.gpu.shares import Shares
from zonestore.query.selection import Selection

Row = dict[str, Any]


class SlowFrames(NamedTuple):
    slow: int
    frames: int
    worst: Row
    # The code around the worst frame's cause, if that is a call such as `sleep`.
    caller: str | None


class Straggler(NamedTuple):
    latest: Row
    others: int


class IdleGpu(NamedTuple):
    shares: Shares
    gaps: list[Row]
    kernels: int
    shorter_than_launch: int


class ExposedCommunication(NamedTuple):
    largest: Row
    ranks: int
    share: float


class ExposedCopies(NamedTuple):
    largest: Row
    shares: Shares


class SlowShapes(NamedTuple):
    costliest_first: list[Row]


class ManySynchronisations(NamedTuple):
    commonest: Row
    # In the typical frame.
    calls: int
    critical_ns: int


class ContendedLock(NamedTuple):
    waits: Row


class GrowingMemory(NamedTuple):
    pool: Row
    largest_leak: Row | None


Facts = (
    SlowFrames
    | Straggler
    | IdleGpu
    | ExposedCommunication
    | ExposedCopies
    | SlowShapes
    | ManySynchronisations
    | ContendedLock
    | GrowingMemory
)


class Finding(NamedTuple):
    facts: Facts
    # Of one GPU or rank, in the whole selection. None for what costs no time.
    cost_ns: int | None
    # The evidence: a command with its own options, and the filters that it takes besides the user's.
    command: str
    filters: Selection = Selection()
