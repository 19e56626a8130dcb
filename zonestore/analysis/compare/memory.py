"""Whether a memory pool peaks higher."""

from collections.abc import Sequence
from dataclasses import dataclass

from zonestore.analysis.compare.figures import Sides
from zonestore.analysis.compare.policy import ALMOST, DOUBLE, Thresholds
from zonestore.analysis.compare.runs import Lengths, Run
from zonestore.model.layers import ALLOCATIONS, COUNTERS
from zonestore.query.query import Query


@dataclass(frozen=True)
class MemoryChange:
    """The pools of one name. Of several processes, the fullest counts."""

    pool: str
    # `larger`, `smaller` or `same`.
    verdict: str
    regressed: bool
    # The highest of the base's runs, and the lowest of the candidate's.
    base_peak_bytes: int
    candidate_peak_bytes: int


def memory_changes(
    runs: Sequence[Run], lengths: Lengths, sides: Sides, thresholds: Thresholds, *, same_inputs: bool
) -> list[MemoryChange]:
    """For the pools that all runs have, largest first. On other inputs, a peak must double."""
    peaks = list(map(_peaks, runs))
    base, candidate = peaks[sides.base], peaks[sides.candidate]
    steps = [max(own.length for own in lengths.steps[side]) for side in sides]
    factor = max(1 + thresholds.change, 1 if same_inputs else DOUBLE) * ALMOST
    least_bytes = thresholds.share * max((peak for run in base for peak, _ in run.values()), default=0)
    changes = []
    for pool in (pool for pool in peaks[0] if all(pool in run for run in peaks)):
        (before, growth), (after, _) = max(run[pool] for run in base), min(run[pool] for run in candidate)
        # A pool that grew in the base too would have gone on growing in a longer run.
        allowed = before + max(growth, 0) * max(steps[1] - steps[0], 0)
        is_larger = after >= allowed * factor and after - allowed > least_bytes
        is_smaller = before >= after * factor and before - after > least_bytes
        verdict = "larger" if is_larger else "smaller" if is_smaller else "same"
        changes.append(MemoryChange(pool, verdict, is_larger, before, after))
    return sorted(changes, key=lambda change: -max(change.base_peak_bytes, change.candidate_peak_bytes))


def _peaks(run: Run) -> dict[str, tuple[int, int]]:
    """By pool, the peak and the growth in a frame."""
    peaks: dict[str, tuple[int, int]] = {}
    if {ALLOCATIONS, COUNTERS} & {*run.dataset.layers}:
        from zonestore.analysis.memory.levels import pool_levels

        query = Query.of(run.dataset.of_layer(ALLOCATIONS), run.selection.on_layer(ALLOCATIONS))
        for found in sorted(pool_levels(run.dataset, query), key=lambda found: found.peak_bytes):
            peaks[found.pool.name] = found.peak_bytes, found.growth_bytes_per_frame or 0
    return peaks
