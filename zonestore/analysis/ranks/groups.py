"""Works out groups that no file states, from which collectives end together.

Ranks that share a clock are grouped first. Those groups are then joined where only their clocks keep them apart.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from zonestore.analysis.ranks.job import Job
from zonestore.analysis.ranks.pairing import SLACK_NS, Pairs, by_order, ends_together
from zonestore.model.times import LATEST
from zonestore.native.arrays import Ints, Mask, run_starts

# How many calls of a rank are compared with those of all others.
_SAMPLED = 64
# A partner's ends are at most this many times as far off as those of the nearest.
_TIMES_THE_NEAREST = 3
# Differences below this are the timers' own.
_RESOLUTION_NS = 2000
# An offset of this share of a collective's length is no sign of another clock or group.
_PARTS_OF_DURATION = 50
# The steps confirm an offset that they miss by less than this share of it.
_PARTS_TO_CONFIRM = 4
# They contradict one that is this many times their own.
_TIMES_TO_CONTRADICT = 20


class _Finder:
    """Finds in any of several series the call whose value is nearest to that of another call."""

    def __init__(self, series: Sequence[Ints], values: Ints) -> None:
        rows, lengths = np.concatenate(series), [len(own) for own in series]
        self._values, self._bounds = values, np.cumsum([0, *lengths])
        self._distinct, numbers = np.unique(values[rows], return_inverse=True)
        keys = np.repeat(np.arange(len(series)), lengths) * len(rows) + numbers
        order = np.argsort(keys, kind="stable")
        self._keys, self._rows = keys[order], rows[order]

    def nearest(self, series: Ints, rows: Ints) -> Ints:
        """A row of results for each of these series, with a column for each of these calls."""
        series = series[:, None]
        at = self._keys.searchsorted(series * len(self._rows) + self._distinct.searchsorted(self._values[rows]))
        bounds = self._bounds[series], self._bounds[series + 1] - 1
        before, after = self._rows[(at - 1).clip(*bounds)], self._rows[at.clip(*bounds)]
        distances = (np.abs(self._values[found] - self._values[rows]) for found in (before, after))
        return np.where(next(distances) < next(distances), before, after)


def on_one_clock(job: Job, series: Sequence[Ints]) -> Iterator[tuple[Ints, list[Pairs]]]:
    """Each group as the calls of its first rank, and their pairs with those of each other rank."""
    finder, left = _Finder(series, job.end_ns), np.arange(len(series))
    while len(left):
        first, left = left[:1], left[1:]
        own = _sample(series[first[0]])
        found = finder.nearest(left, own)
        near = _could_be_one(job, own, found)
        distances = _medians(np.where(near, np.abs(job.end_ns[found] - job.end_ns[own]), LATEST))
        nearest = int(distances.min(initial=LATEST))
        reach = nearest and nearest * _TIMES_THE_NEAREST + _RESOLUTION_NS
        are_partners = distances <= min(reach, LATEST - 1)
        pairs = [_by_time(job, finder.nearest(first, series[one])[0], series[one]) for one in left[are_partners]]
        yield series[first[0]], pairs
        left = left[~are_partners]


def _could_be_one(job: Job, first: Ints, second: Ints) -> Mask:
    longer_ns = np.maximum(job.duration_ns[first], job.duration_ns[second])
    is_near = np.abs(job.end_ns[second] - job.end_ns[first]) <= longer_ns // 2 + SLACK_NS
    return is_near & (job.step[first] == job.step[second])


def _by_time(job: Job, nearest: Ints, rows: Ints) -> Pairs:
    """Of several calls that are nearest to one, that one keeps the nearest."""
    order = np.lexsort((np.abs(job.end_ns[rows] - job.end_ns[nearest]), nearest))
    kept = order[run_starts(nearest[order])]
    return Pairs(job, nearest[kept], rows[kept]).where(_could_be_one(job, nearest[kept], rows[kept]))


def across_clocks(
    job: Job, firsts: Sequence[Ints], sizes: Ints, shortest_ns: Ints, *, vouched: bool
) -> Iterator[Pairs]:
    """Takes the groups of `on_one_clock`, and pairs those that are one group on different clocks.

    `shortest_ns` has for each call the shortest duration in its group. `vouched` says that the user has named the
    calls, so that a rank without a partner needs no proof of having one.
    """
    finder, left, alone = _Finder(firsts, job.key), np.arange(len(firsts)), []
    sizes = sizes.copy()
    while len(left):
        first, left = left[0], left[1:]
        own = _sample(firsts[first])
        found = finder.nearest(left, own)
        joins = _are_one_group(job, own, found, shortest_ns, (sizes[left] == 1) | (sizes[first] == 1))
        for other in left[joins]:
            if pairs := by_order(job, firsts[first], firsts[other]):
                sizes[first] += sizes[other]
                yield pairs
        alone += [first] if sizes[first] == 1 else []
        left = left[~joins]
    # A rank may have begun to record later than the others, or count its steps otherwise.
    largest = int(sizes.argmax())
    for other in alone:
        pairs = None if other == largest else by_order(job, firsts[largest], firsts[other], across_steps=vouched)
        if pairs and (vouched or pairs.is_proven):
            yield pairs


def _are_one_group(job: Job, own: Ints, found: Ints, shortest_ns: Ints, is_alone: Mask) -> Mask:
    known = job.key[found] == job.key[own]

    def typical(times_ns: Ints) -> Ints:
        return _medians(times_ns, known)

    def differences(times_ns: Ints) -> tuple[Ints, Ints]:
        """The typical one, and their spread."""
        apart_ns = times_ns[found] - times_ns[own]
        middle_ns = typical(apart_ns)
        return middle_ns, typical(np.abs(apart_ns - middle_ns[:, None]))

    (ahead_ns, end_spread_ns), (_, duration_spread_ns) = differences(job.end_ns), differences(shortest_ns)
    steps_ahead_ns = differences(job.anchor_ns)[0]
    shorter_ns, longer_ns = (typical(of(shortest_ns[found], shortest_ns[own])) for of in (np.minimum, np.maximum))
    # Two groups end when their own ranks have come, so their ends vary more than their transfers do.
    is_steady = end_spread_ns <= np.minimum(duration_spread_ns, longer_ns // 2) + _RESOLUTION_NS
    is_negligible = np.abs(ahead_ns) <= shorter_ns // _PARTS_OF_DURATION + end_spread_ns + _RESOLUTION_NS
    is_confirmed = np.abs(steps_ahead_ns - ahead_ns) < np.abs(ahead_ns) // _PARTS_TO_CONFIRM
    is_contradicted = np.abs(steps_ahead_ns) < np.abs(ahead_ns) // _TIMES_TO_CONTRADICT
    is_likely = is_alone | ends_together(end_spread_ns, duration_spread_ns, known.sum(axis=1))
    is_possible = is_negligible | is_confirmed | (is_likely & ~is_contradicted)
    return known.any(axis=1) & is_steady & is_possible


def at_one_time(job: Job, rows: Ints, ends_ns: Ints, *, is_stated: bool) -> tuple[Ints, Ints]:
    """Single calls in order of end, with one number for those that end together. `ends_ns` are on one clock."""
    rows = rows[np.argsort(ends_ns[rows], kind="stable")]
    before, after = rows[:-1], rows[1:]
    gaps_ns = ends_ns[after] - ends_ns[before]
    shorter_ns, longer_ns = (of(job.duration_ns[before], job.duration_ns[after]) for of in (np.minimum, np.maximum))
    reach_ns = SLACK_NS + (longer_ns // 2 if is_stated else longer_ns // _PARTS_OF_DURATION + shorter_ns // 10)
    joins = (gaps_ns <= reach_ns) & (job.member[before] != job.member[after])
    if not joins.any():
        return rows[:0], rows[:0]
    # Ends agree as well as this job's recordings allow, which shows in each call's distance from its nearest.
    open_ns = np.concatenate([[LATEST], np.where(joins, gaps_ns, LATEST), [LATEST]])
    nearest_ns = np.minimum(open_ns[:-1], open_ns[1:])
    joins &= gaps_ns <= 8 * np.quantile(nearest_ns[nearest_ns < LATEST], 0.9, method="lower")
    return rows, np.cumsum(np.append(0, ~joins))


def _sample(rows: Ints) -> Ints:
    """From the middle, which the other recordings are most likely to have too."""
    return rows[max(len(rows) - _SAMPLED, 0) // 2 :][:_SAMPLED]


def _medians(times_ns: Ints, known: Mask | None = None) -> Ints:
    """The lower one of each row, among its known values, or 0."""
    known = np.ones(times_ns.shape, bool) if known is None else known
    middles = np.maximum(known.sum(axis=1) - 1, 0) // 2
    ordered = np.sort(np.where(known, times_ns, np.iinfo(np.int64).max), axis=1)
    return np.where(known.any(axis=1), ordered[np.arange(len(ordered)), middles], 0)
