"""Estimates the offsets between clocks from zones that end together."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from zonestore.analysis.ranks.clocks import Clock
from zonestore.analysis.ranks.collectives import KEY, NO_STEP, PACKED_KEY, Collectives, Occurrences, find, occurrences
from zonestore.model.errors import QueryError
from zonestore.native.arrays import Ints, unique
from zonestore.query.dataset import Dataset
from zonestore.query.part import Part
from zonestore.runtime.notes import note

# How many collectives a recording without steps may have missed at its start.
_MOST_MISSED = 64
_FEWEST_TO_COMPARE = 4


class _Fit(NamedTuple):
    """How far the reference's clock is ahead of a recording's, and how far the ends lie apart after that."""

    ahead_ns: int
    matches: int
    error_ns: int
    max_error_ns: int


def estimate_offsets(dataset: Dataset, clocks: Sequence[Clock], name: str) -> None:
    """Sets each clock against that of the lowest rank, except those that were set by hand."""
    collectives = find(dataset, name)
    having = dataset.map(_recordings_with, collectives)
    able = [clock for clock in clocks if clock.recording in having[clock.part]]
    if len(able) < 2:
        raise QueryError(f"{dataset.name}: only one recording has {name!r}, so there is no other clock to align by it")
    reference = min(able, key=lambda clock: (clock.rank is None, clock.rank))
    marks = next(dataset.each(_by_recording, collectives, among=[reference.part]))[reference.recording]
    fits = dataset.map(_fits, collectives, marks)
    left = []
    for clock in clocks:
        if clock.aligned_by == "offset":
            continue
        if fit := fits[clock.part].get(clock.recording):
            clock.offset_ns = reference.shift_ns + fit.ahead_ns - clock.by_epoch_ns
            clock.aligned_by, clock.matches, clock.error_ns, clock.max_error_ns = "zones", *fit[1:]
        else:
            left.append(clock)
    if moved := [clock for clock in clocks if clock.aligned_by == "zones" and clock is not reference]:
        note(f"aligned {len(moved):,} to the clock of {reference.name} on {name!r}; {_remaining_error(moved)}")
    if left:
        more = f" and {len(left) - 1:,} more" if len(left) > 1 else ""
        note(f"{left[0].name}{more}: not aligned on {name!r}, as no such zone matches one of {reference.name}")


def _remaining_error(clocks: Sequence[Clock]) -> str:
    if all(clock.matches == 1 for clock in clocks):
        return "one zone on each gives no measure of the remaining error"
    typical = max(clock.error_ns or 0 for clock in clocks)
    worst = max(clocks, key=lambda clock: clock.max_error_ns or 0)
    return f"the remaining error is typically {typical:,} ns, and at most {worst.max_error_ns:,} ns ({worst.name})"


def _recordings_with(part: Part, collectives: Collectives) -> list[int]:
    return unique(part.store.array("contexts", "recording")[part.path_contexts[collectives.paths(part)]]).tolist()


def _by_recording(part: Part, collectives: Collectives) -> dict[int, Occurrences]:
    """Where several processes or GPUs share a clock, the first speaks for it."""
    recordings = part.store.array("contexts", "recording")
    of_context = occurrences(part, collectives, np.arange(len(recordings)))
    return {int(recordings[context]): found for context, found in reversed(of_context.items())}


def _fits(part: Part, collectives: Collectives, marks: Occurrences) -> dict[int, _Fit | None]:
    return {recording: _best_fit(own, marks) for recording, own in _by_recording(part, collectives).items()}


def _best_fit(own: Occurrences, marks: Occurrences) -> _Fit | None:
    """Without steps, a recording with fewer zones may have started later or stopped earlier. The spread tells."""
    best = _fit(own, marks, 0)
    missing = len(marks.keys) - len(own.keys)
    keys = np.concatenate([own.keys, marks.keys]).view(KEY)
    if best and best.matches >= _FEWEST_TO_COMPARE and (keys["step"] == NO_STEP).all() and not keys["name"].any():
        for missed in range(1, min(abs(missing), _MOST_MISSED) + 1):
            fit = _fit(own, marks, missed if missing > 0 else -missed)
            if fit and 2 * fit.error_ns < best.error_ns:
                best = fit
    return best


def _fit(own: Occurrences, marks: Occurrences, missed: int) -> _Fit | None:
    keys = own.keys.view(KEY).copy()
    keys["nth"] = (keys["nth"].astype(np.int64) + missed).astype(np.uint32)
    _, here, there = np.intersect1d(keys.view(PACKED_KEY), marks.keys, assume_unique=True, return_indices=True)
    if not len(here):
        return None
    ahead = marks.ends_ns[there] - own.ends_ns[here]
    errors = np.abs(ahead - _median(ahead))
    return _Fit(_median(ahead), len(here), _median(errors), int(errors.max()))


def _median(times_ns: Ints) -> int:
    """One of the values, since a mean of two would pass through a float."""
    return int(np.sort(times_ns)[len(times_ns) // 2])
