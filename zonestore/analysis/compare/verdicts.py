"""Decides which differences in time are real, and which of those fail a gate."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

import numpy as np

from zonestore.analysis.compare import noise, policy
from zonestore.analysis.compare.figures import Figures
from zonestore.analysis.compare.policy import ALMOST, ANY_CHANGE, DOUBLE, FEW, LARGE, SIGNIFICANT, SUSPECT, Thresholds
from zonestore.model.zone_event import KINDS
from zonestore.native.arrays import Floats, Ints, Mask

VERDICTS = (
    *("slower", "more_calls", "new", "faster", "fewer_calls", "gone"),
    *("renamed", "shifted", "unsure", "other_inputs", "same"),
)
SLOWER, MORE_CALLS, NEW, FASTER, FEWER_CALLS, GONE, RENAMED, SHIFTED, UNSURE, OTHER_INPUTS, SAME = range(len(VERDICTS))

# For some rows, the self times of their calls in the first run of each side.
CallReader = Callable[[Ints], Iterable[tuple[Ints, Ints]]]


@dataclass(frozen=True)
class Shift:
    """How the work of a whole kind changed."""

    kind: str
    # The time of the typical name's call in the candidate, as a multiple of that in the base.
    ratio: float
    # `slower`, `faster`, `unsure` or `same`.
    verdict: str
    regressed: bool
    # The ratio from which a shift fails the gate.
    limit: float
    # The standard deviation of unchanged names around the ratio, as a fraction.
    noise: float
    # The part of `ratio` that the names' shortest calls do not share, which is put down to a busy machine.
    interference: float
    base_self_ns: int
    candidate_self_ns: int


@dataclass
class Judgement:
    """For each row, a position in `VERDICTS`, and whether it fails the gate."""

    verdicts: Ints
    regressed: Mask
    shifts: list[Shift] = field(default_factory=list)


def judge(
    figures: Figures, thresholds: Thresholds, read_calls: CallReader | None = None, significant: float = SIGNIFICANT
) -> Judgement:
    sorts = figures.sorts
    judgement = Judgement(np.full(len(sorts.work), SAME), np.zeros(len(sorts.work), bool))
    for kind in KINDS:
        timed, counted = figures.of_kind(kind) & sorts.has_times, figures.of_kind(kind) & ~sorts.has_times
        if timed.any():
            own = _Kind(figures, thresholds, kind, timed, significant)
            found, large = own.verdicts(read_calls)
            judgement.verdicts[timed], judgement.regressed[timed] = found[timed], large[timed]
            judgement.shifts += [own.level] if own.common.names else []
        if counted.any():
            found, large = _by_count(figures, thresholds, counted)
            judgement.verdicts[counted], judgement.regressed[counted] = found[counted], large[counted]
    judgement.regressed &= sorts.work & (judgement.verdicts <= NEW)
    return judgement


def more_syncs(figures: Figures, steps: float) -> Mask:
    """Each synchronisation keeps the CPU from running ahead, however short it is. So these are judged by count.

    A side's `steps` may be 0.
    """
    (before, after), work = figures.counts, figures.sorts.work
    growth = max(after[work].sum() / before[work].sum(), 1) if before[work].any() else 1
    seen = figures.sides.means(figures.calls)[1]
    added = seen * (1 - before / np.maximum(after, 1e-12))
    many = (after >= LARGE * growth * before) & (added >= min(max(steps, 2) if steps else np.inf, 2 * FEW) * ALMOST)
    found = figures.sorts.syncs & many & (_recounted(figures, ANY_CHANGE) > 0) & _in_every_candidate(figures)
    # One sort of synchronisation may only have taken the place of another.
    return found & ((after - before)[figures.sorts.syncs].sum() >= (after - before)[found].sum() / 2)


class _Kind:
    """Judges the timed rows of one kind."""

    def __init__(self, figures: Figures, thresholds: Thresholds, kind: str, members: Mask, significant: float) -> None:
        self._figures, self._thresholds, self._members, self._significant = figures, thresholds, members, significant
        self._work = members & figures.sorts.work
        self._whole = figures.times_ns[0][self._work].sum() or figures.times_ns[0][members].sum()
        self.common = noise.kind_noise(figures, self._work, policy.GPU if kind == "gpu" else policy.CPU)
        self.level = level = self._level(kind)
        # A few names that change together are reported as themselves too.
        self._improved = level.verdict == "faster" and level.ratio * level.limit * ALMOST <= 1
        self._levels = self.common.levels * (not (level.regressed or self._improved) or self.common.names >= FEW)
        self._shift = float(np.subtract(*figures.sides.means(self._levels)[::-1]))

    def verdicts(self, read_calls: CallReader | None) -> tuple[Ints, Mask]:
        """The verdicts, and where self time was added past the thresholds."""
        figures, thresholds = self._figures, self._thresholds
        before, measured = figures.times_ns
        levelled = measured / np.exp(self._shift)
        # A change must show both as measured and against its kind: a sleep is no slower for a faster machine.
        after = np.clip(before, np.minimum(measured, levelled), np.maximum(measured, levelled))
        moved = thresholds.passed(before, after, self._whole)

        scored = noise.name_noise(figures, self.common, self._levels)
        with np.errstate(divide="ignore", invalid="ignore"):
            growth, more = np.log(after / before), np.log(figures.counts[1] / figures.counts[0])
            per_call = np.nan_to_num(scored.scores) * moved >= self._significant
            may_pair = (growth - more) * moved >= self._significant * scored.paired_drifts
        if read_calls and len(doubts := np.flatnonzero(self._members & ~per_call & may_pair)):
            shift = self._levels[figures.sides.candidate][0] - self._levels[0]
            for row, calls in zip(doubts, read_calls(doubts), strict=True):
                score = noise.paired_score(*calls, shift, scored.paired_drifts[row])
                per_call[row] = score * moved[row] >= self._significant

        # Timers and polling loops change a count a little, so a small change needs a time beyond noise to confirm it.
        recounted = _recounted(figures, thresholds)
        confirmed = (recounted == moved) & (np.abs(growth) >= self._significant * scored.drifts)
        beyond_chance, by_half = _plainly_recounted(figures, self._significant)
        recounted *= beyond_chance | ((confirmed | by_half) & ~figures.sorts.sporadic)
        mostly_calls = (recounted == moved) & (np.abs(more) >= np.abs(growth) / 2)
        verdicts = _of_counts(figures, recounted)
        timing = per_call & ~mostly_calls
        verdicts[timing] = np.where(moved[timing] > 0, SLOWER, FASTER)

        large = (moved > 0) & _in_every_candidate(figures)
        if not (slower := self.level.regressed or self.level.verdict == "unsure"):
            verdicts[self._stalled(large & (verdicts <= NEW) & self._work, np.nan_to_num(scored.scores))] = UNSURE
        if slower or self._improved:
            along = thresholds.passed(before, measured) == (1 if slower else -1)
            verdicts[(verdicts == SAME) & self._work & along] = SHIFTED
        return verdicts, large

    def _level(self, kind: str) -> Shift:
        figures, common = self._figures, self.common
        before, after = (float(side[self._work].sum()) for side in figures.times_ns)
        ratio = float(np.exp(common.shift))
        least = 1 + max(policy.DEFAULT_THRESHOLD, self._thresholds.change)
        # One run a side cannot show that the machine was busy.
        limit = max(least, LARGE) if kind == "cpu" and figures.runs == 2 else least
        real = abs(common.shift) >= max(np.log(least) * ALMOST, self._significant * common.shift_error)
        matters = after - before >= self._thresholds.share * before
        interference = float(np.exp(common.interference)) if kind == "cpu" else 1.0
        own = ratio / interference if figures.runs == 2 else ratio
        regressed = bool(real and own >= limit * ALMOST and matters)
        lowest = common.levels[figures.sides.candidate].min() - common.levels[figures.sides.base].max()
        verdict = "same" if not real else "slower" if ratio > 1 else "faster"
        if matters and not regressed and np.exp(lowest) / interference >= max(least, SUSPECT):
            verdict = "unsure"
        return Shift(kind, ratio, verdict, regressed, limit, common.drift, interference, round(before), round(after))

    def _stalled(self, failing: Mask, scores: Floats) -> Mask:
        """The rows with too much added time to pass, in too few calls to be sure of it."""
        figures = self._figures
        before, after = figures.self_ns[figures.sides.base].max(0), figures.self_ns[figures.sides.candidate].min(0)
        before = before * max(np.exp(self._shift), 1)
        added = (after - before) * (self._members & ~failing)
        least = max(LARGE, 1 + self._thresholds.change)
        # One stalled call is one standard error at most.
        stalled = self._work & (after >= least * before) & ((scores > SUSPECT) | figures.sorts.sporadic)
        stalled &= added >= max(policy.STALLED, self._thresholds.share) * self._whole
        doubles = added[self._work].sum() >= (max(DOUBLE, least) - 1) * before[self._work].sum() > 0
        if doubles and not (stalled.any() or failing.any()):
            stalled[np.argmax(added * self._work)] = True
        return stalled


def _by_count(figures: Figures, thresholds: Thresholds, members: Mask) -> tuple[Ints, Mask]:
    """For a log without timestamps, with calls in place of time."""
    before, after = figures.counts
    added = thresholds.passed(before, after, before[members & figures.sorts.work].sum()) > 0
    return _of_counts(figures, _recounted(figures, ANY_CHANGE)), added & _in_every_candidate(figures)


def _recounted(figures: Figures, thresholds: Thresholds) -> Ints:
    """1 or -1 where the count changed by the threshold, and by more than it does between runs of one side."""
    before, after = figures.counts
    between, _ = noise.between_runs(figures, figures.count)
    steady = np.abs(after - before) >= SIGNIFICANT * np.sqrt(between * noise.of_difference(figures))
    return thresholds.passed(before, after) * steady


def _plainly_recounted(figures: Figures, significant: float) -> tuple[Mask, Mask]:
    """Where the count changed by more than that of randomly timed calls would, and where by half."""
    before, after = figures.counts
    by_chance = np.sqrt(np.add(*figures.sides.means(figures.count**2 / figures.calls.clip(1))))
    large = np.maximum(before, after) >= LARGE * ALMOST * np.minimum(before, after)
    return np.abs(after - before) >= significant * by_chance, large


def _of_counts(figures: Figures, recounted: Ints) -> Ints:
    old, new = (side > 0 for side in figures.counts)
    return np.select([new & ~old, old & ~new, recounted > 0, recounted < 0], [NEW, GONE, MORE_CALLS, FEWER_CALLS], SAME)


def _in_every_candidate(figures: Figures) -> Mask:
    return figures.count[figures.sides.candidate].min(axis=0) > 0
