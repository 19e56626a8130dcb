"""Puts the recordings of a trace on one clock. Each moves as a whole, so no duration changes."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import PurePath

from zonestore.analysis.ranks.clocks import Clock
from zonestore.model.errors import QueryError
from zonestore.model.times import EARLIEST, LATEST
from zonestore.query.dataset import Dataset
from zonestore.runtime.notes import note


def align(
    dataset: Dataset, on: str | None, offsets_ns: Mapping[str, int], syncs: Mapping[str, tuple[str, int]]
) -> None:
    """By epoch first. Then each clock is corrected by hand or by a manifest, or else by collectives.

    Those are the zones named `on`, or without a name, the collectives that are known to span hosts.
    `syncs` gives for a file another one, and how far that one's clock is ahead. No file comes before its reference.
    """
    clocks = [
        Clock(number, recording, part.metadata.name, start_ns, [c for c in part.contexts if c.recording == recording])
        for number, part in enumerate(dataset.handles)
        for recording, start_ns in part.metadata.starts_ns.items()
    ]
    # The recordings of one file were put on one clock when it was written.
    several_files = len({clock.part for clock in clocks}) > 1
    if several_files:
        _by_epoch(clocks)
    for whose, offset_ns in offsets_ns.items():
        for clock in _chosen(clocks, whose):
            clock.by_hand_ns = offset_ns
    if on is not None or (several_files and len({clock.host for clock in clocks} - {None}) > 1):
        from zonestore.analysis.ranks import estimation

        _place(dataset, clocks)
        if on is None:
            estimation.align_hosts(dataset, [clock for clock in clocks if clock.file not in syncs])
        else:
            estimation.align_on(dataset, clocks, on)
    for clock in clocks:
        if clock.by_hand_ns is not None:
            clock.set_by_hand(clock.by_hand_ns)
    _by_syncs(clocks, syncs)
    unrelated = _unrelated(clocks) if several_files else []
    if unrelated and on is None:
        more = f" and {len(unrelated) - 1:,} more" if len(unrelated) > 1 else ""
        note(
            f"{unrelated[0].file}{more}: no wall time is stated, so the clocks cannot be related and the times stay as "
            "they are; unless they share a clock, use --align-on or --offset"
        )
    _place(dataset, clocks)
    dataset.clocks = [clock.row() for clock in clocks]
    dataset.aligned_on, dataset.unrelated_clocks = on, len(unrelated)
    dataset.related_recordings = {(clock.part, clock.recording) for clock in _related(clocks)}
    dataset.set_against = {(c.part, c.recording): c.set_against for c in clocks if c.aligned_by in ("zones", "offset")}


def _place(dataset: Dataset, clocks: Sequence[Clock]) -> None:
    shifts_ns: list[dict[int, int]] = [{} for _ in dataset.handles]
    for clock in clocks:
        if clock.shift_ns and not EARLIEST // 2 < clock.start_ns + clock.shift_ns < LATEST // 2:
            raise QueryError(f"{clock.file}: a shift of {clock.shift_ns} ns puts its times out of range")
        if clock.shift_ns:
            shifts_ns[clock.part][clock.recording] = clock.shift_ns
    if shifts_ns != [placement.shifts_ns for _, placement in dataset.parts.placed]:
        dataset.place(shifts_ns)


def _by_epoch(clocks: Sequence[Clock]) -> None:
    """The clock with the earliest epoch stays as it is, so the order of the inputs does not matter."""
    epochs: dict[int, int] = {}
    for clock in clocks:
        if clock.epoch_ns is not None:
            epochs.setdefault(clock.part, clock.epoch_ns)
    earliest = min(epochs.values(), default=0)
    for clock in clocks:
        if clock.part in epochs:
            clock.aligned_by, clock.by_epoch_ns = "epoch", epochs[clock.part] - earliest


def _by_syncs(clocks: Sequence[Clock], syncs: Mapping[str, tuple[str, int]]) -> None:
    of_file = defaultdict(list)
    for clock in clocks:
        of_file[clock.file].append(clock)
    # A reference may have no zones, and then it has no clock.
    shifts_ns = defaultdict(int, {clock.file: clock.shift_ns for clock in reversed(clocks)})
    for file, (reference, ahead_ns) in syncs.items():
        for clock in of_file[file]:
            clock.set_by_hand((clock.by_hand_ns or 0) + shifts_ns[reference] + ahead_ns - clock.by_epoch_ns)
        shifts_ns[file] = of_file[file][0].shift_ns if of_file[file] else shifts_ns[reference] + ahead_ns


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
    raise QueryError(f"an offset was given for {whose!r}, but the trace has no such rank, file or host with timestamps")


def _related(clocks: Sequence[Clock]) -> Sequence[Clock]:
    """Within a file too, only an epoch shows that recordings were related when it was written."""
    known = [clock for clock in clocks if clock.epoch_ns is not None or clock.aligned_by in ("offset", "zones")]
    is_set_by_hand = all(clock.aligned_by == "offset" for clock in known)
    return clocks if is_set_by_hand and len(known) == len(clocks) - 1 else known


def _unrelated(clocks: Sequence[Clock]) -> list[Clock]:
    """One clock may stay where the user has set the others against it."""
    left = [clock for clock in clocks if clock.aligned_by is None]
    return left if len(left) > 1 or any(clock.aligned_by in ("epoch", "zones") for clock in clocks) else []
