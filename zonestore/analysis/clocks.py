"""Puts the recordings of a trace on one clock. Each moves as a whole, so no duration changes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import PurePath
from typing import Any

import pyarrow as pa

from zonestore.analysis.dataset import Dataset
from zonestore.analysis.outline import ContextOutline
from zonestore.model.errors import QueryError
from zonestore.model.notes import note
from zonestore.model.times import EARLIEST, LATEST
from zonestore.model.zone_event import TEXT

CLOCKS = pa.schema(
    {
        "source": TEXT,
        "rank": pa.int32(),
        "host": TEXT,
        "aligned_by": TEXT,
        **dict.fromkeys(("shift_ns", "offset_ns", "matches", "error_ns", "max_error_ns"), pa.int64()),
    }
)
# No machine has been up for the 31 years that it takes to count this far.
_UNIX_TIME_NS = 10**18


@dataclass
class Clock:
    """The clock of one recording."""

    part: int
    recording: int
    file: str
    start_ns: int
    contexts: list[ContextOutline]
    # "epoch", "zones", "offset", or None while it is related to no other.
    aligned_by: str | None = None
    by_epoch_ns: int = 0
    # What an estimate or the user adds to that.
    offset_ns: int = 0
    matches: int | None = None
    error_ns: int | None = None
    max_error_ns: int | None = None

    @property
    def rank(self) -> int | None:
        return min((context.rank for context in self.contexts if context.rank is not None), default=None)

    @property
    def shift_ns(self) -> int:
        return self.by_epoch_ns + self.offset_ns

    @property
    def name(self) -> str:
        return self.file if self.rank is None else f"rank {self.rank}"

    def row(self) -> dict[str, Any]:
        facts = {"source": self.contexts[0].source, "host": self.contexts[0].host}
        return {name: facts[name] if name in facts else getattr(self, name) for name in CLOCKS.names}


def align(dataset: Dataset, on: str | None, offsets_ns: Mapping[str, int]) -> None:
    """By epoch first. Then each clock is corrected by hand, or else by the zones named `on`."""
    clocks = [
        Clock(number, recording, part.outline.name, start_ns, [c for c in part.contexts if c.recording == recording])
        for number, part in enumerate(dataset.stored)
        for recording, start_ns in part.outline.starts_ns.items()
    ]
    # The recordings of one file were put on one clock when it was written.
    several_files = len({clock.part for clock in clocks}) > 1
    if several_files:
        _by_epoch(clocks)
    for whose, offset_ns in offsets_ns.items():
        for clock in _chosen(clocks, whose):
            clock.aligned_by, clock.offset_ns = "offset", offset_ns
    if on is not None:
        from zonestore.analysis.estimation import estimate_offsets

        estimate_offsets(dataset, clocks, on)
    unrelated = _unrelated(clocks) if several_files else []
    if unrelated and on is None:
        more = f" and {len(unrelated) - 1:,} more" if len(unrelated) > 1 else ""
        note(
            f"{unrelated[0].file}{more}: no epoch is stated, so the clocks cannot be related and the times stay as "
            "they are; unless they share a clock, use --align-on or --offset"
        )
    shifts_ns: list[dict[int, int]] = [{} for _ in dataset.stored]
    for clock in clocks:
        if clock.shift_ns and not EARLIEST // 2 < clock.start_ns + clock.shift_ns < LATEST // 2:
            raise QueryError(f"{clock.file}: a shift of {clock.shift_ns} ns leaves the times that a trace can hold")
        shifts_ns[clock.part][clock.recording] = clock.shift_ns
    if any(clock.shift_ns for clock in clocks):
        dataset.place(shifts_ns)
    dataset.clocks = [clock.row() for clock in clocks]
    dataset.aligned_on, dataset.unrelated_clocks = on, len(unrelated)


def _by_epoch(clocks: Sequence[Clock]) -> None:
    """The clock with the earliest epoch stays as it is, so the order of the inputs does not matter."""
    epochs: dict[int, int] = {}
    for clock in clocks:
        stated = [context.epoch_ns for context in clock.contexts if context.epoch_ns is not None]
        if stated or clock.start_ns >= _UNIX_TIME_NS:
            epochs.setdefault(clock.part, stated[0] if stated else 0)
    earliest = min(epochs.values(), default=0)
    for clock in clocks:
        if clock.part in epochs:
            clock.aligned_by, clock.by_epoch_ns = "epoch", epochs[clock.part] - earliest


def _chosen(clocks: Sequence[Clock], whose: str) -> list[Clock]:
    def names(clock: Clock) -> set[str | None]:
        stated = (name for context in clock.contexts for name in (context.source, context.host))
        return {clock.file, PurePath(clock.file).name, *stated}

    rank = int(whose) if whose.isdecimal() and len(whose) < 10 else -1
    of_rank = [clock for clock in clocks if any(context.rank == rank for context in clock.contexts)]
    for clock in of_rank:
        if any(context.rank not in (rank, None) for context in clock.contexts):
            raise QueryError(f"{clock.file}: rank {rank} was recorded on one clock with others, and cannot move alone")
    if chosen := of_rank or [clock for clock in clocks if whose in names(clock)]:
        return chosen
    raise QueryError(f"an offset was given for {whose!r}, but that is no rank, file or host with times in this trace")


def _unrelated(clocks: Sequence[Clock]) -> list[Clock]:
    """One clock may stay where the user has set the others against it."""
    left = [clock for clock in clocks if clock.aligned_by is None]
    return left if len(left) > 1 or any(clock.aligned_by in ("epoch", "zones") for clock in clocks) else []
