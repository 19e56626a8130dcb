"""How far the time of a call may move between runs of an unchanged program.

Changes and errors are relative, as natural logarithms of a ratio. Noise has three layers: the level of a whole run,
a name's own drift from that level, and the sampling error of its calls.
"""

from dataclasses import dataclass

import numpy as np

from zonestore.analysis.compare import policy
from zonestore.analysis.compare.figures import Figures
from zonestore.analysis.compare.policy import FEW, PRIOR_WEIGHT, SIGNIFICANT, Prior
from zonestore.native.arrays import Floats, Ints, Mask

# Facts of the normal distribution.
MAD_TO_DEVIATION = 1.4826
_ERROR_OF_MEDIAN = 1.2533
_BATCHES = 16


@dataclass(frozen=True)
class KindNoise:
    """What the work of one kind has in common."""

    # How many names it was taken from.
    names: int
    # For each run, how much slower the typical name is than in the base.
    levels: Floats
    shift: float
    # The part of a rise that the names' shortest calls do not share. A busy machine leaves some calls alone.
    interference: float
    shift_error: float
    drift: float
    call_deviation: float
    prior: Prior


@dataclass(frozen=True)
class NameNoise:
    """For each name, by how many standard errors a call is slower, and the part of the error that is not sampling."""

    scores: Floats
    drifts: Floats
    # The error that is left where calls are paired. A name whose calls vary widely also drifts more than others.
    paired_drifts: Floats


def kind_noise(figures: Figures, members: Mask, prior: Prior) -> KindNoise:
    columns = _references(figures, members)
    runs = figures.runs
    if not len(columns):
        return KindNoise(0, np.zeros(runs), 0.0, 0.0, np.inf, prior.least_drift, prior.least_drift, prior)
    counts = figures.calls[:, columns].clip(1)
    logs = np.log(figures.self_ns[:, columns] / figures.count[:, columns])
    logs -= logs[figures.sides.base].mean(axis=0)
    levels = np.array([cautious_median(run) for run in logs])
    shift = float(levels[figures.sides.candidate].mean() - levels[figures.sides.base].mean())
    changes = logs[figures.sides.candidate].mean(axis=0)
    spread = MAD_TO_DEVIATION * cautious_median(np.abs(changes - cautious_median(changes)))
    drift = max(float(np.hypot(spread, min(policy.TAILS * spread, policy.MOST_FOR_TAILS))), prior.least_drift)

    variances = figures.variances[:, columns]
    often = variances[counts > PRIOR_WEIGHT]
    call = float(np.clip(np.sqrt(np.median(often)) if len(often) else 0, prior.least_drift, prior.most_call))
    if runs == 2:
        sampling = np.median((np.minimum(variances, prior.most_call**2) / counts).sum(axis=0))
        error = _ERROR_OF_MEDIAN * np.sqrt((drift**2 + sampling) / len(columns))
    else:
        between, freedom = between_runs(figures, levels[:, None])
        moderated = (between[0] * freedom[0] + prior.level**2) / (freedom[0] + 1)
        error = np.sqrt(max(between[0], moderated) * of_difference(figures))
    before, after = figures.sides.means(np.log(figures.shortest_ns[:, columns].clip(1)))
    interference = max(shift - max(float(np.median(after - before)), 0), 0)
    return KindNoise(len(columns), levels, shift, interference, float(error), drift, call, prior)


def name_noise(figures: Figures, kind: KindNoise, levels: Floats) -> NameNoise:
    """Scores every name as one of this kind, after taking these levels off. A name that a side lacks scores NaN."""
    counts = np.where(figures.count > 0, figures.calls.clip(1), np.nan)
    means = np.maximum(figures.self_ns / np.where(figures.count > 0, figures.count, np.nan), 1)
    # A faster CPU only waits longer for its copies.
    is_faster = np.subtract(*figures.sides.means(levels)) > 0
    means /= np.exp(levels[:, None] * ~(figures.sorts.staged & is_faster))
    sorts = [figures.sorts.staged, ~figures.sorts.work, figures.sorts.transfers]
    floors = [policy.LEAST_DRIFT_OF_STAGED_COPIES, policy.LEAST_DRIFT_OF_WAITS, policy.LEAST_DRIFT_OF_TRANSFERS]
    least = np.select(sorts, floors, 0.0)
    drifts = np.maximum(kind.drift, least)
    # A few calls can agree by chance, so they are joined by imagined ones that vary as is usual for the kind.
    seen = figures.variances
    moderated = (seen * (counts - 1) + PRIOR_WEIGHT * kind.call_deviation**2) / (counts - 1 + PRIOR_WEIGHT)
    sampling = np.maximum(seen, moderated) / counts
    unpaired = np.minimum(_mean(sampling) * of_difference(figures), kind.prior.most_call**2)
    if len(levels) == 2:
        # In nanoseconds, not logarithms, so that one stalled call is never more than one standard error.
        base, candidate = means
        errors = np.sqrt((sampling * means**2).sum(axis=0) + drifts**2 * base * candidate)
        return NameNoise((candidate - base) / errors, drifts, np.sqrt(drifts**2 + unpaired))
    logs = np.log(means)
    between, freedom = between_runs(figures, logs)
    share = of_difference(figures)
    by_runs = np.maximum(drifts, np.sqrt(between * share))
    # The more runs there are, the less need to guess their spread from their calls.
    guessed = np.minimum(_mean(sampling), policy.CPU.level**2) * PRIOR_WEIGHT / (freedom + PRIOR_WEIGHT)
    # Where the calls of one side explain why its runs differ, steadier calls on the other side share none of that.
    sides = sampling[figures.sides.base], sampling[figures.sides.candidate]
    explained = sum(_mean(side) * (len(side) - 1) for side in sides) / (len(sampling) - 2)
    by_calls = sum(_mean(side) / len(side) for side in sides) + np.maximum(drifts**2, (between - explained) * share)
    errors = np.sqrt(np.minimum(by_runs**2 + guessed * share, by_calls))
    changes = _mean(logs[figures.sides.candidate]) - _mean(logs[figures.sides.base])
    return NameNoise(changes / errors, by_runs, np.sqrt(by_runs**2 + unpaired))


def paired_score(base_ns: Ints, candidate_ns: Ints, shift: float, drift: float) -> float:
    """Scores a name by setting each batch of its calls against the same calls of the other run.

    A kernel that is called with several sizes has a wide spread, but the same one in every run. Pairing cancels it.
    """
    calls = min(len(base_ns), len(candidate_ns))
    batches = min(calls, _BATCHES)
    if batches < FEW:
        return 0.0
    starts = np.arange(batches) * calls // batches
    before, after = (np.maximum(np.add.reduceat(times[:calls], starts), 1) for times in (base_ns, candidate_ns))
    changes = np.log(after / before) - shift
    # Widened as Student's t is, since the variance comes from few batches.
    sampling = changes.var(ddof=1) / batches * (1 + SIGNIFICANT**2 / (batches - 2))
    return float(changes.mean() / np.sqrt(sampling + drift**2))


def between_runs(figures: Figures, values: Floats) -> tuple[Floats, Floats]:
    """The variance of each column among runs of the same side, and its degrees of freedom. NaN is no value."""
    sides = values[figures.sides.base], values[figures.sides.candidate]
    squares = sum(np.nansum((side - _mean(side)) ** 2, axis=0) for side in sides)
    freedom = np.sum([np.maximum(np.isfinite(side).sum(axis=0) - 1, 0) for side in sides], axis=0)
    return squares / np.maximum(freedom, 1), freedom


def of_difference(figures: Figures) -> float:
    """The variance of the difference between the sides' means, as a multiple of that of one run."""
    return sum(1 / len(figures.count[side]) for side in figures.sides)


def _references(figures: Figures, members: Mask) -> Ints:
    """The names that show a kind's level: those with a noticeable time in every run, and transfers only if alone."""
    least_ns = figures.self_ns.min(axis=0) * members
    if least_ns[~figures.sorts.transfers].any():
        least_ns[figures.sorts.transfers] = 0
    largest = np.argsort(-least_ns, kind="stable")[: np.count_nonzero(least_ns)]
    return largest[: max(np.count_nonzero(least_ns >= policy.REFERENCE_SHARE * least_ns.sum()), 2 * FEW)]


def cautious_median(values: Floats) -> float:
    """The value nearest to 0 between the two middle ones, so that one changed name of two moves nothing."""
    ordered = np.sort(values)
    return float(np.clip(0, ordered[(len(values) - 1) // 2], ordered[len(values) // 2]))


def _mean(rows: Floats) -> Floats:
    """Like `nanmean`, without its warning for a column that has no value."""
    known = np.isfinite(rows).sum(axis=0)
    return np.nansum(rows, axis=0) / np.where(known > 0, known, np.nan)
