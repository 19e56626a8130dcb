"""Works out groups that no file states, from which collectives end together.

Ranks that share a clock are grouped first. Those groups are then joined where only their clocks keep them apart.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from zonestore.analysis.ranks.calls import Sort
from zonestore.analysis.ranks.job import Job
from zonestore.analysis.ranks.pairing import SLACK_NS, Pairs, by_order, ends_together
from zonestore.model.times import LATEST
from zonestore.native.arrays import Ints, Mask, median, run_starts

# How many calls of a rank are compared with those of all others.
_SAMPLED = 64
# A partner's ends are at most this many times as far off as those of the nearest.
_TIMES_THE_NEAREST = 3
# A call surely belongs to its group if its end is off by at most this many times the usual.
_TIMES_THE_USUAL = 8
# One whose transfer is this many times longer or shorter than most may be of another group.
_TIMES_ANOTHER_SIZE = 4
# Differences below this are the timers' own.
_RESOLUTION_NS = 2000
# An offset of this share of a collective's length is no sign of another clock or group.
_PARTS_OF_DURATION = 50
# The steps confirm an offset that they miss by less than this share of it, and of a collective.
_PARTS_TO_CONFIRM = 4
# They contradict one that is this many times their own.
_TIMES_TO_CONTRADICT = 20
_HALF, _MOST = 0.5, 0.75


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


class Grouping:
    """The groups of some series, one a rank. Each array has a row for each call of the job."""

    def __init__(self, job: Job, series: Sequence[Ints], reach_ns: Ints | None, *, are_named: bool) -> None:
        """`reach_ns` is that of an earlier grouping of these calls: ranks must now end at least as close together.

        `are_named` says that the user has named the calls, so that a rank needs no proof of having a partner.
        """
        self._job = job
        self.pairs: list[Pairs] = []
        # The row of a call of the same collective, and of one of the same group; and the offset from that one's clock.
        self.number, self.group, self.ahead_ns = np.arange(len(job)), np.arange(len(job)), np.zeros(len(job), np.int64)
        # How far from its counterpart a call of the group is expected to end, and whether it does.
        self.reach_ns, self.is_sure = np.zeros(len(job), np.int64), np.zeros(len(job), bool)
        rows, firsts, sizes = np.concatenate(series), [], []
        for own in series:
            self.group[own] = own[0]
        for first, partners in _on_one_clock(job, series, reach_ns):
            firsts.append(first)
            sizes.append(1 + len(partners))
            usual_ns = max((median(np.abs(pairs.differences_ns)) for _, pairs in partners), default=0)
            for own, pairs in partners:
                lengths_ns = np.minimum(job.duration_ns[pairs.first], job.duration_ns[pairs.second])
                reach = _TIMES_THE_USUAL * usual_ns * np.maximum(lengths_ns / max(median(lengths_ns), 1), 1)
                self.reach_ns[pairs.first] = self.reach_ns[pairs.second] = reach.clip(max=LATEST)
                self._join(own, pairs, np.abs(pairs.differences_ns) <= reach)
        self._shortest_ns = self._least(rows)
        for own, pairs in _across_clocks(job, firsts, np.array(sizes), self._shortest_ns, are_named, reach_ns is None):
            self._join(own, pairs, pairs.fitting)
        # The ranks of a group that was joined to another follow its first rank.
        self.ahead_ns[rows] += np.where(
            self.group[self.group[rows]] == self.group[rows], 0, self.ahead_ns[self.group[rows]]
        )
        self.number[rows], self.group[rows] = self.number[self.number[rows]], self.group[self.group[rows]]
        self.is_matched = np.bincount(self.number[rows], minlength=len(job))[self.number] > 1
        self._shortest_ns = self._least(rows)

    def are_unlike(self, series: Ints) -> Mask:
        """The calls that end apart from their group's, or have another size than most, by bytes or by transfer."""
        lengths_ns, sizes = self._shortest_ns[series], self._job.bytes[series]
        usual_ns = median(lengths_ns)
        are_far = np.maximum(lengths_ns, usual_ns) > _TIMES_ANOTHER_SIZE * np.minimum(lengths_ns, usual_ns)
        return ~self.is_sure[series] | (sizes != median(sizes) if sizes.min() >= 0 else are_far)

    def _join(self, series: Ints, pairs: Pairs, are_sure: Mask) -> None:
        self.pairs.append(pairs)
        self.group[series], self.ahead_ns[series] = self.group[pairs.first[0]], pairs.ahead_ns
        self.number[pairs.second[pairs.fitting]] = pairs.first[pairs.fitting]
        self.is_sure[pairs.first[are_sure]] = self.is_sure[pairs.second[are_sure]] = True

    def _least(self, rows: Ints) -> Ints:
        """For each call, the shortest duration in its collective."""
        shortest_ns = self._job.duration_ns.copy()
        np.minimum.at(shortest_ns, self.number[rows], self._job.duration_ns[rows])
        return shortest_ns[self.number]


def _on_one_clock(
    job: Job, series: Sequence[Ints], reach_ns: Ints | None
) -> Iterator[tuple[Ints, list[tuple[Ints, Pairs]]]]:
    """Each group as the series of its first rank, and each other series with its pairs with that."""
    finder, left = _Finder(series, job.end_ns), np.arange(len(series))
    while len(left):
        first, left = left[:1], left[1:]
        own = _sample(series[first[0]])
        found = finder.nearest(left, own)
        distances_ns = np.where(_could_be_one(job, own, found), np.abs(job.end_ns[found] - job.end_ns[own]), LATEST)
        distances_ns = _quantiles(distances_ns, _HALF)
        nearest_ns = int(distances_ns.min(initial=LATEST))
        most_ns = LATEST - 1 if reach_ns is None else median(reach_ns[own])
        are_partners = distances_ns <= min(nearest_ns and nearest_ns * _TIMES_THE_NEAREST + _RESOLUTION_NS, most_ns)
        partners = [series[one] for one in left[are_partners]]
        yield series[first[0]], [(rows, _by_time(job, finder.nearest(first, rows)[0], rows)) for rows in partners]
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


def _across_clocks(
    job: Job, firsts: Sequence[Ints], sizes: Ints, shortest_ns: Ints, are_named: bool, are_whole: bool
) -> Iterator[tuple[Ints, Pairs]]:
    """Takes the groups on one clock, and gives each that is part of an earlier one, with its pairs with that.

    A series that is whole and has no partner is likely to have one on another clock.
    """
    finder, left, heads = _Finder(firsts, job.key), np.arange(len(firsts)), []
    while len(left):
        first, left = left[0], left[1:]
        own = _sample(firsts[first])
        joins = _misfits_ns(job, own, finder.nearest(left, own), shortest_ns, is_alone=False) < LATEST
        for other in left[joins]:
            if pairs := by_order(job, firsts[first], firsts[other]):
                sizes[first] += sizes[other]
                yield firsts[other], pairs
        heads.append(first)
        left = left[~joins]
    for alone in (head for head in heads if are_whole and sizes[head] == 1):
        others = np.array([head for head in heads if sizes[head] > (head >= alone)], np.int64)
        if not len(others):
            continue
        own = _sample(firsts[alone])
        misfits_ns = _misfits_ns(job, own, finder.nearest(others, own), shortest_ns, is_alone=True)
        fits = misfits_ns.min() < LATEST
        # If none fits, it may have begun to record later than the others, or count its steps otherwise.
        head = others[misfits_ns.argmin() if fits else sizes[others].argmax()]
        pairs = by_order(job, firsts[head], firsts[alone], across_steps=are_named)
        if pairs and (fits or are_named or pairs.is_proven):
            sizes[head], sizes[alone] = sizes[head] + 1, 0
            yield firsts[alone], pairs


def _misfits_ns(job: Job, own: Ints, found: Ints, shortest_ns: Ints, *, is_alone: bool) -> Ints:
    """For each other group: how badly it fits as the same group on another clock, or `LATEST` if it cannot be."""
    known = job.key[found] == job.key[own]

    def typical(times_ns: Ints) -> Ints:
        return _quantiles(times_ns, _HALF, known)

    def differences(times_ns: Ints) -> tuple[Ints, Ints]:
        """The typical one, and their spread."""
        apart_ns = times_ns[found] - times_ns[own]
        middle_ns = typical(apart_ns)
        return middle_ns, _quantiles(np.abs(apart_ns - middle_ns[:, None]), _MOST, known)

    (ahead_ns, end_spread_ns), (_, duration_spread_ns) = differences(job.end_ns), differences(shortest_ns)
    steps_ahead_ns = differences(job.anchor_ns)[0]
    shorter_ns, longer_ns = (typical(of(shortest_ns[found], shortest_ns[own])) for of in (np.minimum, np.maximum))
    # Two groups end when their own ranks have come, so their ends vary more than their transfers do.
    is_steady = end_spread_ns <= np.minimum(duration_spread_ns, longer_ns // 2) + _RESOLUTION_NS
    is_negligible = np.abs(ahead_ns) <= shorter_ns // _PARTS_OF_DURATION + end_spread_ns + _RESOLUTION_NS
    is_confirmed = np.abs(steps_ahead_ns - ahead_ns) < np.minimum(np.abs(ahead_ns), shorter_ns) // _PARTS_TO_CONFIRM
    is_contradicted = np.abs(steps_ahead_ns) < np.abs(ahead_ns) // _TIMES_TO_CONTRADICT
    is_likely = is_alone | ends_together(end_spread_ns, duration_spread_ns, known.sum(axis=1))
    is_possible = is_negligible | is_confirmed | (is_likely & ~is_contradicted)
    misfits_ns = end_spread_ns + np.abs(steps_ahead_ns - ahead_ns) // _TIMES_TO_CONTRADICT
    return np.where(known.any(axis=1) & is_steady & is_possible, misfits_ns, LATEST)


def at_one_time(job: Job, rows: Ints, ends_ns: Ints, sort: Sort) -> tuple[Ints, Ints]:
    """Single calls in order of end, with one number for those that end together. `ends_ns` are on one clock."""
    rows = rows[np.argsort(ends_ns[rows], kind="stable")]
    before, after = rows[:-1], rows[1:]
    gaps_ns = ends_ns[after] - ends_ns[before]
    shorter_ns, longer_ns = (of(job.duration_ns[before], job.duration_ns[after]) for of in (np.minimum, np.maximum))
    reach_ns = SLACK_NS + (longer_ns // 2 if sort.has_group else longer_ns // _PARTS_OF_DURATION + shorter_ns // 10)
    joins = (gaps_ns <= reach_ns) & (job.member[before] != job.member[after])
    if sort.is_point_to_point:
        # A message has two ends, of which one sends. But several can end at the very same time.
        ways = np.array([{"send": 1, "recv": -1}.get(one.collective or "", 0) for one in job.sorts])[job.sort[rows]]
        joins &= (gaps_ns == 0) | (ways[:-1] * ways[1:] <= 0)
        around_ns = np.concatenate([[LATEST], np.where(joins, gaps_ns, LATEST), [LATEST]])
        joins &= (gaps_ns == 0) | ((gaps_ns < around_ns[:-2]) & (gaps_ns <= around_ns[2:]))
    if not joins.any():
        return rows[:0], rows[:0]
    # Ends agree as well as this job's recordings allow, which shows in each call's distance from its nearest.
    open_ns = np.concatenate([[LATEST], np.where(joins, gaps_ns, LATEST), [LATEST]])
    nearest_ns = np.minimum(open_ns[:-1], open_ns[1:])
    joins &= gaps_ns <= _TIMES_THE_USUAL * np.quantile(nearest_ns[nearest_ns < LATEST], 0.9, method="lower")
    return rows, np.cumsum(np.append(0, ~joins))


def _sample(rows: Ints) -> Ints:
    """From the middle, which the other recordings are most likely to have too."""
    return rows[max(len(rows) - _SAMPLED, 0) // 2 :][:_SAMPLED]


def _quantiles(times_ns: Ints, share: float, known: Mask | None = None) -> Ints:
    """Of each row's known values, or 0."""
    known = np.ones(times_ns.shape, bool) if known is None else known
    places = np.maximum(np.ceil(known.sum(axis=1) * share).astype(np.int64) - 1, 0)
    ordered = np.sort(np.where(known, times_ns, np.iinfo(np.int64).max), axis=1)
    return np.where(known.any(axis=1), ordered[np.arange(len(ordered)), places], 0)
