"""Whether the frames, or only the slowest of them, take longer."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from zonestore.analysis.compare.figures import Sides
from zonestore.analysis.compare.policy import DOUBLE, FEW, LARGE, SIGNIFICANT, SUSPECT, Thresholds
from zonestore.analysis.compare.runs import Lengths
from zonestore.native.arrays import Ints, unique


@dataclass(frozen=True)
class FrameChange:
    """Of the inner frames of all runs of each side."""

    # `slower`, `hitches`, `unsure` or `same`.
    verdict: str
    regressed: bool
    base_count: int
    candidate_count: int
    base_median_ns: int
    candidate_median_ns: int
    base_p99_ns: int
    candidate_p99_ns: int
    mean_ratio: float
    # For `hitches`: how many frames of each side take this long or longer.
    slow_ns: int | None = None
    base_slow: int | None = None
    candidate_slow: int | None = None


def frame_change(
    lengths: Lengths, sides: Sides, thresholds: Thresholds, interference: float, *, same_inputs: bool
) -> FrameChange | None:
    """Frames on other inputs, or very few, are described and not judged. `interference` is a busy machine's factor."""
    runs = [steps.durations_ns[lengths.inner].clip(1) for steps in lengths.steps]
    if min(map(len, runs)) < 2:
        return None
    base, candidate = (np.sort(np.concatenate(runs[side])) for side in sides)
    (old, old_tail), (new, new_tail) = ([_percentile(side, rank) for rank in (50, 99)] for side in (base, candidate))
    facts = len(base), len(candidate), old, new, old_tail, new_tail, float(candidate.mean() / base.mean())
    if not same_inputs or min(map(len, runs)) < FEW:
        return FrameChange("same", False, *facts)
    medians, means = (np.array([figure(run) for run in runs]) for figure in (np.median, np.mean))
    typical, mean = (own[sides.candidate].min() / own[sides.base].max() / interference for own in (medians, means))
    least = 1 + thresholds.change
    if typical >= max(SUSPECT if len(runs) > 2 else LARGE, least):
        return FrameChange("slower", True, *facts)
    margin = max(SUSPECT, least) * max(new / old, 1)
    if slow_ns := _hitches(base * margin, runs[sides.candidate], thresholds):
        slow = (int(np.count_nonzero(side >= slow_ns)) for side in (base, candidate))
        return FrameChange("hitches", True, *facts, slow_ns, *slow)
    is_unsure = typical >= max(SUSPECT, least) or mean >= max(DOUBLE, least)
    return FrameChange("unsure" if is_unsure else "same", False, *facts)


def _percentile(ascending: Ints, percent: int) -> int:
    return int(ascending[-(-len(ascending) * percent // 100) - 1])


def _hitches(allowed_ns: Ints, runs: Sequence[Ints], thresholds: Thresholds) -> int | None:
    """A time that every run of the candidate reaches too often, given the base's frames with a margin, in order."""
    found = [_worst_cut(allowed_ns, run, thresholds) for run in runs]
    return min(found) or None


def _worst_cut(allowed_ns: Ints, frames: Ints, thresholds: Thresholds) -> int:
    """A busy machine slows many frames in a row, so those count as one hitch."""
    cuts = unique(frames[frames > np.median(allowed_ns)])
    ordered, after_slow = np.sort(frames), np.sort(np.minimum(frames[1:], frames[:-1] * SUSPECT))
    slow, continued, usual = (len(own) - own.searchsorted(cuts) for own in (ordered, after_slow, allowed_ns))
    hitches, share = slow - continued, len(frames) / (len(frames) + len(allowed_ns))
    # The likelihood ratio of two rates against one, as a square of standard errors.
    both = (hitches + usual).clip(1)
    squares = 2 * (
        hitches * np.log(hitches.clip(1) / (both * share)) + usual * np.log(usual.clip(1) / (both * (1 - share)))
    )
    squares *= (hitches * (1 - share) >= DOUBLE * usual * share) & (slow >= thresholds.share * len(frames))
    if not squares.any():
        return 0
    best = int(squares.argmax())
    gaps = np.diff(np.flatnonzero(frames >= cuts[best]))
    # Where the base has none at all, a few are enough.
    is_plain = not usual[best] and hitches[best] >= FEW + (len(unique(gaps)) > 1)
    return int(cuts[best]) if is_plain or squares[best] >= SIGNIFICANT**2 else 0
