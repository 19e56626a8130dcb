"""Pairs the calls of two ranks by their order, and tells from the pairs how their clocks relate."""

from typing import NamedTuple

import numpy as np

from zonestore.analysis.ranks.calls import NO_STEP
from zonestore.analysis.ranks.job import Job
from zonestore.native.arrays import Ints, Mask, median

# How far apart the ends of even the shortest collective can be recorded.
SLACK_NS = 20_000
# Two quartz clocks run apart by no more than this share of the time.
_PARTS_OF_DRIFT = 10_000
# How many calls a recording may have missed at its start, and how many are compared to find that out.
_MOST_MISSED = 64
_MOST_COMPARED = 256
_FEWEST_COMPARED = 4
# Another pairing is taken only if its ends agree this many times better.
_TIMES_BETTER = 4
_TIMES_NEARER = 20
# Ends that agree this many times better than the durations are no coincidence, over at least so many calls.
_TIMES_STEADIER = 10
_FEWEST_AS_PROOF = 8


def spread(times_ns: Ints) -> int:
    """The median distance from the median."""
    return median(np.abs(times_ns - median(times_ns)))


def ends_together(end_spread_ns: Ints | int, duration_spread_ns: Ints | int, calls: Ints | int) -> Mask | bool:
    """Ranks of one group arrive at varying times and still end together. Ranks of two groups cannot."""
    return (end_spread_ns * _TIMES_STEADIER < duration_spread_ns) & (calls >= _FEWEST_AS_PROOF)


class Pairs(NamedTuple):
    """Rows of two members' calls that are taken to be the same collectives."""

    job: Job
    first: Ints
    second: Ints

    @property
    def differences_ns(self) -> Ints:
        return self.job.end_ns[self.second] - self.job.end_ns[self.first]

    @property
    def ahead_ns(self) -> int:
        """How far the second's clock is ahead of the first's."""
        return median(self.differences_ns)

    @property
    def errors_ns(self) -> Ints:
        return np.abs(self.differences_ns - self.ahead_ns)

    @property
    def fitting(self) -> Mask:
        """The pairs that end near enough to each other to be one collective, whatever the clocks' offset."""
        longer_ns = np.maximum(self.job.duration_ns[self.first], self.job.duration_ns[self.second])
        drift_ns = np.ptp(self.job.end_ns[self.first]) // _PARTS_OF_DRIFT
        return self.errors_ns <= longer_ns // 2 + drift_ns + SLACK_NS

    @property
    def are_in_order(self) -> Mask:
        """The pairs of calls with the same place in the same step."""
        return self.job.key[self.first] == self.job.key[self.second]

    @property
    def mostly_fits(self) -> bool:
        return 2 * int(self.fitting.sum()) > len(self.first)

    @property
    def is_proven(self) -> bool:
        first, second = self.first[:_MOST_COMPARED], self.second[:_MOST_COMPARED]
        ends, durations = (spread(times[second] - times[first]) for times in (self.job.end_ns, self.job.duration_ns))
        return bool(ends_together(ends, durations, len(first)))

    def where(self, mask: Mask) -> "Pairs":
        return Pairs(self.job, self.first[mask], self.second[mask])


def by_order(job: Job, first: Ints, second: Ints, *, across_steps: bool = False) -> Pairs | None:
    """The nth call of a step with the nth of the same step, unless the ends show that one recording missed some.

    Recordings that have no step in common are paired only `across_steps`.
    """
    have_steps = all((job.step[rows] != NO_STEP).any() for rows in (first, second))
    _, here, there = np.intersect1d(job.key[first], job.key[second], assume_unique=True, return_indices=True)
    if len(here):
        best = Pairs(job, first[here], second[there])
    elif across_steps:
        best = _shifted(job, first, second, 0)
    else:
        return None
    if len(first) != len(second):
        # The shorter one has stopped earlier or started later. In a regular program only the clocks tell which.
        late = _shifted(job, first, second, len(first) - len(second))
        # Each rank counts steps from the start of its own profiler, so their numbers yield to clocks that agree.
        if abs(late.ahead_ns) * (_TIMES_NEARER if have_steps else 1) < abs(best.ahead_ns):
            best, late = late, best
        if _error_ns(late) * _TIMES_BETTER < _error_ns(best) and len(late.first) >= _FEWEST_COMPARED:
            best = late
    # The ends of a message need not agree, so they cannot overrule an equal number of sends and receives.
    are_messages = job.sorts[job.sort[first[0]]].route and len(first) == len(second)
    if are_messages or (error_ns := _error_ns(best)) * _TIMES_BETTER <= SLACK_NS:
        return best
    fewest = max(_FEWEST_COMPARED, min(len(first), len(second)) // 2)
    missed = range(max(fewest - len(second), -_MOST_MISSED), min(len(first) - fewest, _MOST_MISSED) + 1)
    others = [pairs for count in missed if len((pairs := _shifted(job, first, second, count)).first) >= fewest]
    if have_steps and not across_steps:
        # All ranks have the same calls within a step.
        others = [pairs for pairs in others if _place(job, pairs.first[-1]) == _place(job, pairs.second[-1])]
    other = min(others, key=_error_ns, default=best)
    return other if _error_ns(other) * _TIMES_BETTER < error_ns else best


def _shifted(job: Job, first: Ints, second: Ints, missed: int) -> Pairs:
    """`missed` is how many calls the second lacks at its start, or the first if it is negative."""
    first, second = first[max(missed, 0) :], second[max(-missed, 0) :]
    return Pairs(job, first[: len(second)], second[: len(first)])


def _place(job: Job, row: int) -> int:
    """Of a call within its step."""
    return int(job.key[row]) % (1 << 32)


def _error_ns(pairs: Pairs) -> int:
    return spread(pairs.job.end_ns[pairs.second[:_MOST_COMPARED]] - pairs.job.end_ns[pairs.first[:_MOST_COMPARED]])
