"""How far the time of a call may move between runs of an unchanged program.

Changes and errors are relative, as natural logarithms of a ratio. Noise has three layers: the level of a whole run,
a name's own drift from that level, and the sampling error of its calls.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from zonestore.analysis.compare.figures import Figures, Floats
from zonestore.native.arrays import Ints, Mask

# A change counts from this many standard errors.
SIGNIFICANT = 3.0


class Prior(NamedTuple):
    """What is assumed of a kind where the runs say too little, as relative standard deviations."""

    level: float
    least_drift: float
    least_call: float
    most_call: float


CPU = Prior(level=0.10, least_drift=0.03, least_call=0.03, most_call=0.15)
GPU = Prior(level=0.01, least_drift=0.01, least_call=0.01, most_call=0.05)
# Annotations and waits measure the gaps between pieces of work, which vary more than the work does.
_LEAST_DRIFT_OF_GAPS = 0.15
# Copies and collectives depend on the host, the bus or other ranks.
_LEAST_DRIFT_OF_TRANSFERS = 0.05

_PRIOR_CALLS = 2
_PRIOR_RUNS = 2
_MOST_SAMPLING_ERROR_OF_A_RUN = 0.1
_REFERENCE_SHARE = 0.001
_LEAST_REFERENCES = 10
_MAD_TO_DEVIATION = 1.4826
# Among many names a few stray further than a normal distribution allows, so a small spread is widened.
_TAILS = 1.5
_MOST_FOR_TAILS = 0.07
_ERROR_OF_MEDIAN = 1.2533
_BATCHES = 16
_LEAST_BATCHES = 5


@dataclass(frozen=True)
class KindNoise:
    """What the work of one kind has in common."""

    # How many names it was taken from.
    names: int
    # For each run, how much slower the typical name is than in the base.
    levels: Floats
    shift: float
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
    runs = len(figures.units)
    if not len(columns):
        return KindNoise(0, np.zeros(runs), 0.0, np.inf, prior.least_drift, prior.least_call, prior)
    counts = figures.timed[:, columns]
    logs = np.log(figures.self_ns[:, columns] / counts)
    logs -= logs[figures.base].mean(axis=0)
    levels = np.array([_cautious_median(run) for run in logs])
    shift = float(levels[figures.candidate].mean() - levels[figures.base].mean())
    changes = logs[figures.candidate].mean(axis=0)
    spread = _MAD_TO_DEVIATION * _cautious_median(np.abs(changes - _cautious_median(changes)))
    drift = max(float(np.hypot(spread, min(_TAILS * spread, _MOST_FOR_TAILS))), prior.least_drift)

    variances = _call_variances(figures)[:, columns]
    often = variances[counts > _PRIOR_CALLS]
    call = float(np.clip(np.sqrt(np.median(often)) if len(often) else 0, prior.least_call, prior.most_call))
    if runs == 2:
        sampling = np.median((np.minimum(variances, prior.most_call**2) / counts).sum(axis=0))
        error = _ERROR_OF_MEDIAN * np.sqrt((drift**2 + sampling) / len(columns))
    else:
        between, freedom = between_runs(figures, levels[:, None])
        moderated = (between[0] * freedom[0] + prior.level**2) / (freedom[0] + 1)
        error = np.sqrt(max(between[0], moderated) * of_difference(figures))
    return KindNoise(len(columns), levels, shift, float(error), drift, call, prior)


def name_noise(figures: Figures, kind: KindNoise, levels: Floats) -> NameNoise:
    """Scores every name as one of this kind, after taking these levels off. A name that a side lacks scores NaN."""
    counts = np.where(figures.timed > 0, figures.timed, np.nan)
    means = np.maximum(figures.self_ns / counts, 1) / np.exp(levels)[:, None]
    least = np.select([~figures.work, figures.transfers], [_LEAST_DRIFT_OF_GAPS, _LEAST_DRIFT_OF_TRANSFERS], 0.0)
    drifts = np.maximum(kind.drift, least)
    # A few calls can agree by chance, so they are joined by imagined ones that vary as is usual for the kind.
    seen = _call_variances(figures)
    moderated = (seen * (counts - 1) + _PRIOR_CALLS * kind.call_deviation**2) / (counts - 1 + _PRIOR_CALLS)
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
    guessed = np.minimum(_mean(sampling), _MOST_SAMPLING_ERROR_OF_A_RUN**2) * _PRIOR_RUNS / (freedom + _PRIOR_RUNS)
    # Where the calls of one side explain why its runs differ, steadier calls on the other side share none of that.
    sides = sampling[figures.base], sampling[figures.candidate]
    explained = sum(_mean(side) * (len(side) - 1) for side in sides) / (len(sampling) - 2)
    by_calls = sum(_mean(side) / len(side) for side in sides) + np.maximum(drifts**2, (between - explained) * share)
    errors = np.sqrt(np.minimum(by_runs**2 + guessed * share, by_calls))
    changes = _mean(logs[figures.candidate]) - _mean(logs[figures.base])
    return NameNoise(changes / errors, by_runs, np.sqrt(by_runs**2 + unpaired))


def paired_score(base_ns: Ints, candidate_ns: Ints, shift: float, drift: float) -> float:
    """Scores a name by setting each batch of its calls against the same calls of the other run.

    A kernel that is called with several sizes has a wide spread, but the same one in every run. Pairing cancels it.
    """
    calls = min(len(base_ns), len(candidate_ns))
    batches = min(calls, _BATCHES)
    if batches < _LEAST_BATCHES:
        return 0.0
    starts = np.arange(batches) * calls // batches
    before, after = (np.maximum(np.add.reduceat(times[:calls], starts), 1) for times in (base_ns, candidate_ns))
    changes = np.log(after / before) - shift
    # Widened as Student's t is, since the variance comes from few batches.
    sampling = changes.var(ddof=1) / batches * (1 + SIGNIFICANT**2 / (batches - 2))
    return float(changes.mean() / np.sqrt(sampling + drift**2))


def between_runs(figures: Figures, values: Floats) -> tuple[Floats, Floats]:
    """The variance of each column among runs of the same side, and its degrees of freedom. NaN is no value."""
    sides = values[figures.base], values[figures.candidate]
    squares = sum(np.nansum((side - _mean(side)) ** 2, axis=0) for side in sides)
    freedom = np.sum([np.maximum(np.isfinite(side).sum(axis=0) - 1, 0) for side in sides], axis=0)
    return squares / np.maximum(freedom, 1), freedom


def of_difference(figures: Figures) -> float:
    """The variance of the difference between the sides' means, as a multiple of that of one run."""
    return 1 / figures.base_runs + 1 / (len(figures.units) - figures.base_runs)


def _references(figures: Figures, members: Mask) -> Ints:
    """The names that show a kind's level: those with a noticeable time in every run, and transfers only if alone."""
    least_ns = figures.self_ns.min(axis=0) * members
    if least_ns[~figures.transfers].any():
        least_ns[figures.transfers] = 0
    largest = np.argsort(-least_ns, kind="stable")[: np.count_nonzero(least_ns)]
    return largest[: max(np.count_nonzero(least_ns >= _REFERENCE_SHARE * least_ns.sum()), _LEAST_REFERENCES)]


def _call_variances(figures: Figures) -> Floats:
    """The sample variance of a call's self time, relative to the square of its mean."""
    counts, sums = figures.timed, np.maximum(figures.self_ns, 1.0)
    return np.maximum(figures.self_squares * counts / sums**2 - 1, 0) * counts / np.maximum(counts - 1, 1)


def _cautious_median(values: Floats) -> float:
    """The value nearest to 0 between the two middle ones, so that one changed name of two moves nothing."""
    ordered = np.sort(values)
    return float(np.clip(0, ordered[(len(values) - 1) // 2], ordered[len(values) // 2]))


def _mean(rows: Floats) -> Floats:
    """Like `nanmean`, without its warning for a column that has no value."""
    known = np.isfinite(rows).sum(axis=0)
    return np.nansum(rows, axis=0) / np.where(known > 0, known, np.nan)
