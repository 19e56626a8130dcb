"""Finds out which calls of different ranks are the same collective."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from zonestore.analysis.ranks import groups
from zonestore.analysis.ranks.job import Job
from zonestore.analysis.ranks.pairing import SLACK_NS, Pairs, by_order, median
from zonestore.model.communication import SYMMETRIC
from zonestore.native.arrays import Ints, Mask, split_by

# How many ranks of a stated group are tried as the one that the others are paired with.
_MOST_ATTEMPTS = 4
# In a group that was worked out, a call surely belongs to it if its end is off by at most this many times the usual.
_TIMES_THE_USUAL = 8


class Link(NamedTuple):
    """How the clocks of two members relate, going by their collectives."""

    first: int
    second: int
    # How far the second's clock is ahead.
    ahead_ns: int
    matches: int
    error_ns: int
    max_error_ns: int
    # Whether these calls are known to be the same, and to end together.
    is_certain: bool

    @classmethod
    def of(cls, pairs: Pairs, *, is_certain: bool) -> Self:
        first, second = pairs.job.member[[pairs.first[0], pairs.second[0]]].tolist()
        errors_ns = pairs.errors_ns
        return cls(first, second, pairs.ahead_ns, len(errors_ns), median(errors_ns), int(errors_ns.max()), is_certain)


class Matching:
    """Matches some of a job's calls."""

    def __init__(self, job: Job, calls: Mask) -> None:
        self._job = job
        # For each call, the row of one of the calls that make up its collective. That is its own if it has no match.
        self.collective = np.arange(len(job))
        self.links: list[Link] = []
        self._is_settled = ~calls
        # For each series, the first of its group, and how far its clock is ahead of that one's.
        self._first = np.arange(job.series.max(initial=0) + 1)
        self._ahead_ns = np.zeros(len(self._first), np.int64)
        for series in job.peers(calls):
            sort, family = job.sorts[job.sort[series[0][0]]], job.families[job.family[series[0][0]]]
            if sort.is_point_to_point:
                if family.is_stated and len(series) == 2 and sort.size in (2, None):
                    self._match_stated(series)
            elif family.is_stated:
                self._match_stated(series)
            elif len(series) > 1:
                self._match_unstated(series, vouched=sort.is_named)
        rest, ends_ns = np.flatnonzero(~self._is_settled), job.end_ns - self._ahead_ns[job.series]
        for rows in split_by(job.family[rest], rest):
            self._match_single_calls(rows, ends_ns)
        examples = np.empty(2 * len(job), np.int64)
        examples[self.collective] = np.arange(len(job))
        self.collective = examples[self.collective]
        # How many ranks have each call's collective.
        self.present = np.bincount(self.collective, minlength=len(job))[self.collective]

    def sums(self, values: Ints) -> Ints:
        """For each call, the sum over its collective."""
        sums = np.zeros(len(values), np.int64)
        np.add.at(sums, self.collective, values)
        return sums[self.collective]

    def others(self, values: Ints) -> Ints:
        """For each call, the mean of the other ranks' in its collective, or its own where there are none."""
        differences = values - values[self.collective]
        return values + (self.sums(differences) - self.present * differences) // np.maximum(self.present - 1, 1)

    def least(self, values: Ints) -> Ints:
        least = np.full(len(values), np.iinfo(np.int64).max)
        np.minimum.at(least, self.collective, values)
        return least[self.collective]

    def _match_stated(self, series: Sequence[Ints]) -> None:
        job = self._job
        sort = job.sorts[job.sort[series[0][0]]]
        for _ in range(min(_MOST_ATTEMPTS, len(series) - 1)):
            first, left = series[0], []
            for rows in series[1:]:
                pairs = by_order(job, first, rows, across_steps=sort.is_named)
                if pairs and (sort.is_named or pairs.mostly_fits):
                    self._join(pairs, is_certain=sort.collective in SYMMETRIC or _one_waits(pairs))
                    self._settle(pairs.where(pairs.fitting))
                else:
                    left.append(rows)
            if not (series := left):
                break

    def _match_unstated(self, series: Sequence[Ints], *, vouched: bool) -> None:
        job, firsts, sizes = self._job, [], []
        for first, partners in groups.on_one_clock(job, series):
            firsts.append(first)
            sizes.append(1 + len(partners))
            usual_ns = max((median(np.abs(pairs.differences_ns)) for pairs in partners), default=0)
            for pairs in partners:
                self._join(pairs, is_certain=pairs.is_proven)
                # A rank may use one kernel and one stream for several groups. Its other groups' calls end apart.
                lengths = np.minimum(job.duration_ns[pairs.first], job.duration_ns[pairs.second])
                reach_ns = _TIMES_THE_USUAL * usual_ns * np.maximum(lengths / max(median(lengths), 1), 1)
                self._settle(pairs.where(np.abs(pairs.differences_ns) <= reach_ns))
        if len(firsts) == 1:
            return
        rows = np.concatenate(series)
        shortest_ns = job.duration_ns.copy()
        np.minimum.at(shortest_ns, self.collective[rows], job.duration_ns[rows])
        for pairs in groups.across_clocks(job, firsts, np.array(sizes), shortest_ns, vouched=vouched):
            self._join(pairs, is_certain=pairs.is_proven)
            self._settle(pairs.where(pairs.fitting))
        # The ranks of a group that was joined to another follow its first rank.
        self.collective[rows] = self.collective[self.collective[rows]]
        numbers = job.series[[own[0] for own in series]]
        self._ahead_ns[numbers] += np.where(self._first[numbers] == numbers, 0, self._ahead_ns[self._first[numbers]])
        self._first[numbers] = self._first[self._first[numbers]]

    def _join(self, pairs: Pairs, *, is_certain: bool) -> None:
        self.links.append(link := Link.of(pairs, is_certain=is_certain))
        first, second = self._job.series[[pairs.first[0], pairs.second[0]]]
        self._first[second], self._ahead_ns[second] = first, link.ahead_ns
        fitting = pairs.where(pairs.fitting)
        self.collective[fitting.second] = fitting.first

    def _settle(self, pairs: Pairs) -> None:
        self._is_settled[pairs.first] = self._is_settled[pairs.second] = True

    def _match_single_calls(self, rows: Ints, ends_ns: Ints) -> None:
        """Sends and receives, and the calls that order could not place, as in a recording that lacks some."""
        job = self._job
        is_stated = job.families[job.family[rows[0]]].is_stated
        rows, runs = groups.at_one_time(job, rows, ends_ns, is_stated=is_stated)
        if not len(rows):
            return
        # A run has one call a rank, and must say more than that the ranks of one group ended a little apart.
        sizes, firsts = np.bincount(runs), self._first[job.series[rows]]
        distinct = np.bincount(np.unique(runs.astype(np.int64) << 32 | job.member[rows]) >> 32)
        leaders = rows[np.cumsum(sizes) - sizes][runs]
        is_new = (firsts != self._first[job.series[leaders]]) | (self.collective[rows] == rows) & is_stated
        taken = ((sizes == distinct) & (np.bincount(runs, is_new) > 0))[runs]
        # A number that no other collective has, since calls that stay behind may have had the leader's.
        self.collective[rows[taken]] = leaders[taken] + len(job)


def _one_waits(pairs: Pairs) -> bool:
    """A send or a broadcast may be over before it is received, but a rank that waits for another ends with it."""
    durations_ns = pairs.job.duration_ns[pairs.first], pairs.job.duration_ns[pairs.second]
    shorter_ns, longer_ns = median(np.minimum(*durations_ns)), median(np.maximum(*durations_ns))
    return longer_ns > 2 * shorter_ns and median(pairs.errors_ns) <= shorter_ns // 2 + SLACK_NS
