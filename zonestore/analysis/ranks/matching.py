"""Finds out which calls of different ranks are the same collective."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from zonestore.analysis.ranks import groups
from zonestore.analysis.ranks.calls import Sort
from zonestore.analysis.ranks.job import Job
from zonestore.analysis.ranks.pairing import Pairs, by_order
from zonestore.model.communication import SYMMETRIC
from zonestore.native.arrays import Ints, Mask, median, split_by, totals_by, unique

# How many ranks of a stated group are tried as the one that the others are paired with.
_MOST_ATTEMPTS = 4
_MOST_GROUPS_A_STREAM = 3
_TIMES_RARER = 4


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
        self.links: list[Link] = []
        # For each call: a number for its collective and one for its group, and how far its clock is ahead there.
        self._number, self._group = np.arange(len(job)), job.series.astype(np.int64)
        self._ahead_ns = np.zeros(len(job), np.int64)
        self._is_settled, self._has_stages = ~calls, any(sort.is_point_to_point for sort in job.sorts)
        for series in job.candidates(calls):
            sort = job.sorts[job.sort[series[0][0]]]
            if len(series) < 2:
                continue
            if sort.is_point_to_point:
                if len(series) == 2 and (sort.route or (sort.has_group and sort.size in (2, None))):
                    self._match_stated(series)
            elif sort.has_group:
                self._match_stated(series)
            else:
                self._match_unstated(series, are_named=sort.is_named)
        rest, ends_ns = np.flatnonzero(~self._is_settled), job.end_ns - self._ahead_ns
        routes = {route: number for number, route in enumerate({sort.route for sort in job.sorts})}
        of_sort = np.array([routes[sort.route] for sort in job.sorts], np.int64)
        for rows in split_by(job.family[rest].astype(np.int64) * len(routes) + of_sort[job.sort[rest]], rest):
            self._match_single_calls(rows, ends_ns)
        _, firsts, numbers, counts = np.unique(self._number, return_index=True, return_inverse=True, return_counts=True)
        # For each call: the row of the first call of its collective, and how many ranks have that collective.
        self.collective, self.present = firsts[numbers], counts[numbers]

    def sums(self, values: Ints) -> Ints:
        """For each call, the sum over its collective."""
        return totals_by(self.collective, values, len(values))[self.collective]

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
                # A message can be sent long before it is received, so there only the order tells.
                if not (pairs and (sort.is_named or sort.route or pairs.mostly_fits)):
                    left.append(rows)
                    continue
                link = _link_of_stated(pairs, job.sorts[job.sort[first[0]]])
                self.links.append(link)
                self._group[rows], self._ahead_ns[rows] = self._group[first[0]], link.ahead_ns
                is_whole = np.isin(job.step[pairs.first], _steps_of_equal_calls(job, first, rows)) & pairs.are_in_order
                pairs = pairs.where(pairs.fitting | (is_whole & (not sort.is_named)))
                self._number[pairs.second] = pairs.first
                self._is_settled[pairs.first] = self._is_settled[pairs.second] = True
            if not (series := left):
                break

    def _match_unstated(self, series: Sequence[Ints], *, are_named: bool) -> None:
        """A rank may use one kernel and one stream for several groups.

        So each turn takes up the calls that were unlike the rest of their group, and moves those that end together
        with calls outside it.
        """
        job, reach_ns = self._job, None
        for turn in range(_MOST_GROUPS_A_STREAM):
            found = groups.Grouping(job, series, reach_ns, are_named=are_named)
            reach_ns = found.reach_ns if reach_ns is None else reach_ns
            rows = np.concatenate(series)
            rows = rows[found.is_matched[rows]]
            mixed = rows[self._group[rows] != self._group[found.number[rows]]]
            rows = rows[np.isin(found.group[rows], found.group[mixed])]
            if not len(rows):
                return
            taken = set(found.group[rows].tolist())
            joined = (pairs for pairs in found.pairs if found.group[pairs.first[0]] in taken)
            # The stages of a pipeline are held up by the same ranks, so their groups end in step too, but apart.
            self.links += [Link.of(pairs, is_certain=pairs.is_proven and not self._has_stages) for pairs in joined]
            for own, column in ((self._number, found.number), (self._group, found.group)):
                own[rows] = column[rows] + (turn + 1) * len(job)
            self._ahead_ns[rows], self._is_settled[rows] = found.ahead_ns[rows], found.is_sure[rows]
            series = [unlike for own in series if len(unlike := own[found.are_unlike(own)]) > 1]
            if len(series) < 2:
                return

    def _match_single_calls(self, rows: Ints, ends_ns: Ints) -> None:
        """Sends and receives, and the calls that order could not place, as in a recording that lacks some."""
        job = self._job
        sort = job.sorts[job.sort[rows[0]]]
        rows, runs = groups.at_one_time(job, rows, ends_ns, sort)
        if not len(rows):
            return
        sizes = np.bincount(runs)
        firsts = rows[np.cumsum(sizes) - sizes][runs]
        has_one_a_rank = sizes == np.bincount(unique(runs << 32 | job.member[rows]) >> 32)
        # Ranks of one group that only ended a little apart stay with the rest of it.
        spans_groups = self._group[rows] != self._group[firsts] if not sort.has_group else rows != firsts
        taken = (has_one_a_rank & (np.bincount(runs, spans_groups) > 0))[runs]
        if sort.is_point_to_point:
            taken &= _are_usual_partners(job.member[rows], job.member[firsts], taken & (rows != firsts), runs)
        self._number[rows[taken]] = -1 - firsts[taken]


def _are_usual_partners(members: Ints, firsts: Ints, are_seconds: Mask, runs: Ints) -> Mask:
    """For each call of some runs. A rank sends to the same few again and again, so a rare pair met by chance."""
    ends = np.sort([members, firsts], axis=0).astype(np.int64)[:, are_seconds]
    _, pairs, counts = np.unique(ends[0] << 32 | ends[1], return_inverse=True, return_counts=True)
    most = np.zeros(members.max() + 1, np.int64)
    np.maximum.at(most, ends, np.broadcast_to(counts[pairs], ends.shape))
    are_rare = counts[pairs] * _TIMES_RARER < most[ends].max(axis=0)
    return ~np.isin(runs, runs[are_seconds][are_rare])


def _steps_of_equal_calls(job: Job, first: Ints, second: Ints) -> Ints:
    """The steps in which neither rank's recording lacks a call that the other has."""
    (steps, counts), (others, other_counts) = (
        np.unique(job.step[rows], return_counts=True) for rows in (first, second)
    )
    shared, here, there = np.intersect1d(steps, others, assume_unique=True, return_indices=True)
    return shared[counts[here] == other_counts[there]]


def _link_of_stated(pairs: Pairs, sort: Sort) -> Link:
    """A send or a broadcast may be over before it is received. Only a receive that had to wait ends with its send."""
    if not sort.route:
        return Link.of(pairs, is_certain=sort.collective in SYMMETRIC or pairs.is_proven)
    sends, receives = (pairs.first, pairs.second) if sort.collective == "send" else (pairs.second, pairs.first)
    waited = pairs.job.duration_ns[receives] > 2 * pairs.job.duration_ns[sends]
    return Link.of(pairs.where(waited), is_certain=True) if waited.any() else Link.of(pairs, is_certain=pairs.is_proven)
