"""Decides which differences are real, and which of those fail a gate."""

import numbers
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from zonestore.analysis.compare import noise
from zonestore.analysis.compare.figures import Figures, Floats
from zonestore.analysis.compare.noise import SIGNIFICANT
from zonestore.model.errors import QueryError
from zonestore.model.zone_event import KINDS
from zonestore.native.arrays import Ints, Mask

VERDICTS = ("slower", "more_calls", "new", "faster", "fewer_calls", "gone", "same")
SLOWER, MORE_CALLS, NEW, FASTER, FEWER_CALLS, GONE, SAME = range(len(VERDICTS))

DEFAULT_THRESHOLD = 0.10
DEFAULT_MIN_SHARE = 0.005

_SHIFT_LIMIT = 1.1
# A busy machine alone makes a CPU 1.25 times slower, and one run a side cannot show that it was busy.
_SHIFT_LIMIT_OF_ONE_CPU_RUN = 1.5
# Fewer names that change together are reported as themselves too.
_NAMES_OF_A_WHOLE_KIND = 5
_PLAIN_COUNT_RATIO = 1.5
_NAMES_THAT_TRADE = 4
# Lets a change of exactly a threshold reach it, despite rounding.
_ALMOST = 1 - 1e-6

# For some columns of the figures, the self times of their calls in the first run of each side.
CallReader = Callable[[Ints], Iterable[tuple[Ints, Ints]]]


@dataclass(frozen=True)
class Thresholds:
    """The least change that counts, as a fraction of a name's own self time and of all the work of its kind."""

    change: float = DEFAULT_THRESHOLD
    share: float = DEFAULT_MIN_SHARE

    def __post_init__(self) -> None:
        for value in (self.change, self.share):
            if not isinstance(value, numbers.Real) or not 0 <= float(value) < np.inf:
                raise QueryError(f"{value!r} is not a threshold: give a fraction from 0 up, such as 0.1 for 10%")


@dataclass(frozen=True)
class Shift:
    """How the work of a whole kind changed."""

    kind: str
    # The time of the typical name's call in the candidate, as a multiple of that in the base.
    ratio: float
    # `slower`, `faster` or `same`.
    verdict: str
    regressed: bool
    # The ratio from which a shift fails the gate.
    limit: float
    # The standard deviation of unchanged names around the ratio, as a fraction.
    noise: float
    base_self_ns: int
    candidate_self_ns: int


@dataclass(frozen=True)
class Judgement:
    """For each column of the figures, a position in `VERDICTS`, and whether it fails the gate."""

    verdicts: Ints
    regressed: Mask
    shifts: list[Shift]


def judge(figures: Figures, thresholds: Thresholds, read_calls: CallReader) -> Judgement:
    size = len(figures.names)
    verdicts, regressed, shifts = np.full(size, SAME), np.zeros(size, bool), []
    for kind in KINDS:
        members = figures.on_gpu == (kind == "gpu")
        timed, counted = members & figures.has_times, members & ~figures.has_times
        if timed.any():
            common = noise.kind_noise(figures, timed & figures.work, noise.GPU if kind == "gpu" else noise.CPU)
            shift = _shift(figures, thresholds, kind, timed & figures.work, common)
            shifts += [shift] if common.names else []
            improved = shift.verdict == "faster" and shift.ratio * shift.limit * _ALMOST <= 1
            blamed = (shift.regressed or improved) and common.names < _NAMES_OF_A_WHOLE_KIND
            levels = np.zeros_like(common.levels) if blamed else common.levels
            found, large = _by_time(figures, thresholds, timed, common, levels, read_calls)
            if kind == "gpu":
                large &= ~_trading_calls(figures, thresholds, timed & figures.work) | (found == SLOWER)
            verdicts[timed], regressed[timed] = found[timed], large[timed]
        if counted.any():
            found, large = _by_count(figures, thresholds, counted)
            verdicts[counted], regressed[counted] = found[counted], large[counted]
    return Judgement(verdicts, regressed & figures.work & (verdicts <= NEW), shifts)


def _shift(figures: Figures, thresholds: Thresholds, kind: str, work: Mask, common: noise.KindNoise) -> Shift:
    before, after = (float(side[work].sum()) for side in figures.side_means(figures.self_ns))
    ratio = float(np.exp(common.shift))
    least = max(_SHIFT_LIMIT, 1 + thresholds.change)
    limit = max(least, _SHIFT_LIMIT_OF_ONE_CPU_RUN) if kind == "cpu" and len(figures.units) == 2 else least
    real = abs(common.shift) >= max(np.log(least) * _ALMOST, SIGNIFICANT * common.shift_error)
    verdict = "same" if not real else "slower" if ratio > 1 else "faster"
    regressed = verdict == "slower" and ratio >= limit * _ALMOST and after - before >= thresholds.share * before
    return Shift(kind, ratio, verdict, regressed, limit, common.drift, round(before), round(after))


def _by_time(
    figures: Figures,
    thresholds: Thresholds,
    members: Mask,
    common: noise.KindNoise,
    levels: Floats,
    read_calls: CallReader,
) -> tuple[Ints, Mask]:
    """The verdicts, and where self time was added past the thresholds."""
    before, after = figures.side_means(figures.self_ns)
    levelled = after / np.exp(levels[figures.candidate].mean() - levels[figures.base].mean())
    # A change must show both as measured and against its kind: a sleep is no slower for a faster machine.
    after = np.clip(before, np.minimum(after, levelled), np.maximum(after, levelled))
    whole = before[members & figures.work].sum() or before[members].sum()
    moved = _past(thresholds, before, after, whole)

    scored = noise.name_noise(figures, common, levels)
    with np.errstate(divide="ignore", invalid="ignore"):
        growth = np.log(after / before)
        more = np.log(np.divide(*figures.side_means(figures.count)[::-1]))
    per_call = np.nan_to_num(scored.scores) * moved >= SIGNIFICANT
    with np.errstate(invalid="ignore"):
        doubts = np.flatnonzero(members & ~per_call & ((growth - more) * moved >= SIGNIFICANT * scored.paired_drifts))
    if len(doubts):
        shift = levels[figures.base_runs] - levels[0]
        for column, calls in zip(doubts, read_calls(doubts), strict=True):
            score = noise.paired_score(*calls, shift, scored.paired_drifts[column])
            per_call[column] = score * moved[column] >= SIGNIFICANT

    # Timers and polling loops change a count a little, so a small change needs a time beyond noise to confirm it.
    recounted = _recounted(figures, thresholds)
    confirmed = (recounted == moved) & (np.abs(growth) >= SIGNIFICANT * scored.drifts)
    recounted *= confirmed | _plainly_recounted(figures)
    mostly_calls = (recounted == moved) & (np.abs(more) >= np.abs(growth) / 2)
    verdicts = _of_counts(figures, recounted)
    timing = per_call & ~mostly_calls
    verdicts[timing] = np.where(moved[timing] > 0, SLOWER, FASTER)
    return verdicts, (moved > 0) & _in_every_candidate(figures)


def _trading_calls(figures: Figures, thresholds: Thresholds, members: Mask) -> Mask:
    """The kernels of the base whose counts differ, if what some of them gained is what the others lost.

    A library picks a kernel by the shape of its input, so batches of random size pass calls around among its variants.
    The thresholds apply to the time that changed hands. The kernels' whole time could hide a large regression.
    """
    (calls_before, calls_after), (before, after) = map(figures.side_means, (figures.count, figures.self_ns))
    directions = _past(Thresholds(0, 0), calls_before, calls_after, 0) * members
    pool, gainers, losers = directions != 0, directions > 0, directions < 0
    lost, gained = (before - after)[losers].sum(), (after - before)[gainers].sum()
    return (pool & (calls_before > 0)) & (
        np.count_nonzero(pool & (calls_before > 0) & (calls_after > 0)) >= _NAMES_THAT_TRADE
        and min(np.count_nonzero(gainers), np.count_nonzero(losers)) >= 2
        and abs((calls_after - calls_before)[pool].sum()) < thresholds.change * calls_before[pool].sum()
        and _past(thresholds, lost, gained, before[members].sum()) <= 0
    )


def _by_count(figures: Figures, thresholds: Thresholds, members: Mask) -> tuple[Ints, Mask]:
    """The same for a log without timestamps, with calls in place of time."""
    before, after = figures.side_means(figures.count)
    added = _past(thresholds, before, after, before[members & figures.work].sum()) > 0
    return _of_counts(figures, _recounted(figures, Thresholds(0, 0))), added & _in_every_candidate(figures)


def _past(thresholds: Thresholds, before: Floats, after: Floats, whole: float) -> Ints:
    """1 or -1 where a figure rose or fell by both thresholds, and else 0."""
    least = np.maximum(thresholds.change * np.minimum(before, after), thresholds.share * whole) * _ALMOST
    return np.sign(after - before).astype(np.int64) * (
        (np.abs(after - before) >= least) & ~np.isclose(after, before, 1e-12, 0)
    )


def _recounted(figures: Figures, thresholds: Thresholds) -> Ints:
    """1 or -1 where the count changed by the threshold, and by more than it does between runs of one side."""
    before, after = figures.side_means(figures.count)
    between, _ = noise.between_runs(figures, figures.per_unit(figures.count))
    steady = np.abs(after - before) >= SIGNIFICANT * np.sqrt(between * noise.of_difference(figures))
    return _past(thresholds, before, after, 0) * steady


def _plainly_recounted(figures: Figures) -> Mask:
    """Where the count changed by half, or by more than that of randomly timed calls would."""
    before, after = figures.side_means(figures.count)
    by_chance = np.sqrt(np.add(*figures.side_means(figures.per_unit(figures.count))))
    large = np.maximum(before, after) >= _PLAIN_COUNT_RATIO * np.minimum(before, after)
    return large | (np.abs(after - before) >= SIGNIFICANT * by_chance)


def _of_counts(figures: Figures, recounted: Ints) -> Ints:
    absent = [~figures.count[side].any(axis=0) for side in (figures.base, figures.candidate)]
    return np.select([*absent, recounted > 0, recounted < 0], [NEW, GONE, MORE_CALLS, FEWER_CALLS], SAME)


def _in_every_candidate(figures: Figures) -> Mask:
    return figures.count[figures.candidate].min(axis=0) > 0
