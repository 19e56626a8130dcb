"""How long the others waited for each rank because of its own work, and whether that stands out."""

from dataclasses import dataclass
from functools import cached_property
from math import inf, sqrt
from typing import NamedTuple

import numpy as np

from zonestore.analysis.ranks.calls import NO_STEP
from zonestore.analysis.ranks.job import Job
from zonestore.analysis.ranks.matching import Matching
from zonestore.analysis.ranks.pairing import spread
from zonestore.native.arrays import Ints, Mask, median, places, run_starts, split_by, sums_by, totals_by, unique

# A straggler is this many times as late as the median rank, which is late by jitter alone.
_TIMES_THE_MEDIAN = 2
# It is late by a hundredth of the time that is looked at, or in one step by a tenth of a step.
PARTS_OF_SPAN = 100
_PARTS_OF_STEP = 10
# And by a tenth of the worst rank's lateness.
PARTS_OF_WORST = 10
# It passes the median rank by this many times the jitter, or else by a twentieth of the time, which is no chance.
_TIMES_THE_JITTER = 7
PARTS_BEYOND_CHANCE = 20
# Where most ranks are late, the median is no measure. Then they must pass the earliest by a tenth of the time.
_PARTS_BEYOND_ALL = 10


class Scale(NamedTuple):
    """The time that is looked at, and one step of it."""

    span_ns: int
    step_ns: int


@dataclass(frozen=True)
class Lateness:
    """Pieces of lateness, each of one rank in one step. A negative one makes up for others."""

    ranks: int
    rank: Ints
    step: Ints
    ns: Ints

    @cached_property
    def total_ns(self) -> Ints:
        return totals_by(self.rank, self.ns, self.ranks).clip(0)

    def by_step(self, rank: int) -> dict[int, int]:
        ranks, steps, sums_ns = self._by_rank_and_step
        own = slice(*ranks.searchsorted([rank, rank + 1]))
        return dict(zip(steps[own].tolist(), sums_ns[own].tolist(), strict=True))

    def worst(self, rank: int) -> tuple[int, int | None]:
        """The most that it was late in one step, and that step."""
        late_ns, step = max(((ns, step) for step, ns in self.by_step(rank).items()), default=(0, NO_STEP))
        return (late_ns, step) if late_ns > 0 else (0, None)

    def replaced(self, ranks: Mask, other: "Lateness") -> "Lateness":
        """With another's pieces for these ranks."""
        own, taken = ~ranks[self.rank], ranks[other.rank]
        columns = ("rank", "step", "ns")
        return Lateness(self.ranks, *(np.append(getattr(self, n)[own], getattr(other, n)[taken]) for n in columns))

    def stands_out(self, scale: Scale, least_ns: int = 0, jitter_ns: float = 0) -> Mask:
        """Below `least_ns` only a hitch counts. The jitter is at least that of the median rank's own pieces."""
        judged = np.bincount(self.rank, minlength=self.ranks) > 0
        if not judged.any():
            return judged
        totals_ns, usual_ns = self.total_ns, median(self.total_ns[judged])
        squares = np.sort(sums_by(self.rank, self.ns.clip(0).astype(np.float64) ** 2, self.ranks)[judged])
        chance_ns = _TIMES_THE_JITTER * max(sqrt(squares[(len(squares) - 1) // 2]), jitter_ns)
        # One piece of each rank does not show how much they vary.
        chance_ns = chance_ns if len(self.rank) > judged.sum() else inf
        is_real = totals_ns - usual_ns > min(chance_ns, scale.span_ns / PARTS_BEYOND_CHANCE)
        matters = self.has_hitch(scale) | (totals_ns > max(scale.span_ns // PARTS_OF_SPAN, least_ns))
        return is_real & matters & (totals_ns > _TIMES_THE_MEDIAN * usual_ns)

    def are_most_late(self, scale: Scale) -> Mask:
        earliest_ns = self.total_ns[self.rank].min(initial=self.total_ns.max())
        return self.total_ns > max(_TIMES_THE_MEDIAN * earliest_ns, earliest_ns + scale.span_ns // _PARTS_BEYOND_ALL)

    def has_hitch(self, scale: Scale) -> Mask:
        worst_ns = np.zeros(self.ranks, np.int64)
        np.maximum.at(worst_ns, self._by_rank_and_step[0], self._by_rank_and_step[2])
        return np.minimum(worst_ns, self.total_ns) > scale.step_ns // _PARTS_OF_STEP

    @cached_property
    def _by_rank_and_step(self) -> tuple[Ints, Ints, Ints]:
        rows = np.lexsort((self.step, self.rank))
        rows = rows[self.step[rows] != NO_STEP]
        firsts = run_starts(self.rank[rows], self.step[rows])
        return self.rank[rows][firsts], self.step[rows][firsts], np.add.reduceat(self.ns[rows], firsts)


class Arrivals:
    """Who came late to the collectives of a job, and who is to blame.

    A collective ends for all ranks at once, so a rank is late by as much as its call is shorter than the mean of the
    others'. It may only have waited elsewhere itself, or have begun to record later. So it is blamed for no more than
    the own time by which it has passed those others.
    """

    def __init__(self, job: Job, matching: Matching, collectives: Mask, matched: Mask) -> None:
        self._job, self._matching = job, matching
        compared = collectives & matched
        self._rows, self._collectives = np.flatnonzero(compared), np.flatnonzero(collectives)
        # For each call.
        self.late_ns = (matching.others(job.duration_ns) - job.duration_ns).clip(0)
        # Where no steps are marked, the nth collective of a group makes step n.
        has_steps = np.bincount(job.member, compared & (job.step != NO_STEP))[job.member] > 0
        self._steps = np.where(has_steps, job.step, places(job.series))
        self._blamed_ns = self._blame(job.own("before_ns"))
        self.blamed = self._pieces(self._blamed_ns)
        # Of any cause.
        self.all = self._pieces(self.late_ns)

    @property
    def jitter_ns(self) -> int:
        """How far the typical rank's own time is from the others', either way. That shows even in a single step."""
        rows = self._rows[self._job.chosen[self._rows]]
        leads_ns = self._job.by_rank(
            self._recent_ns(self._job.own("before_ns")) * np.isin(np.arange(len(self._job)), rows)
        )
        return spread(leads_ns[unique(self._job.place[rows])]) if len(rows) else 0

    def blamed_with(self, before_ns: Ints | int = 0, within_ns: Ints | int = 0) -> Lateness:
        """The same if a rank's own time had this much more before each call, and within it."""
        job = self._job
        more_ns = np.broadcast_to(before_ns + within_ns, len(job))
        sums_ns = np.append(0, np.cumsum(more_ns))
        return self._pieces(
            self._blame(job.own("before_ns") + sums_ns[1:] - within_ns - sums_ns[job.bounds[job.member]])
        )

    def peers(self, rank: int) -> Ints:
        """The ranks of the collective at which this one is blamed most."""
        rows = self._rows[self._job.place[self._rows] == rank]
        worst = rows[(self._blamed_ns[rows] * self._job.chosen[rows]).argmax()]
        return self._job.place[self._matching.collective == self._matching.collective[worst]]

    def _blame(self, own_ns: Ints) -> Ints:
        """Both measures see the same delays, so for each rank one counts."""
        recent, gathered = (
            np.minimum(self.late_ns, one(own_ns)).clip(0) for one in (self._recent_ns, self._gathered_ns)
        )
        takes_recent = self._pieces(recent).total_ns >= self._pieces(gathered).total_ns
        return np.where(takes_recent[self._job.place], recent, gathered)

    def _pieces(self, late_ns: Ints) -> Lateness:
        rows = self._rows[self._job.chosen[self._rows]]
        return Lateness(len(self._job.ranks), self._job.place[rows], self._steps[rows], late_ns[rows])

    def _recent_ns(self, own_ns: Ints) -> Ints:
        """How much more own time than the others a rank has had since its last collective of any group."""
        rows, since_ns = self._collectives, np.zeros(len(own_ns), np.int64)
        since_ns[rows] = np.diff(own_ns[rows], prepend=0)
        firsts = rows[run_starts(self._job.member[rows])]
        since_ns[firsts] = own_ns[firsts]
        return since_ns - self._matching.others(since_ns)

    def _gathered_ns(self, own_ns: Ints) -> Ints:
        """By how much a rank's lead in own time has passed its earlier record.

        Ranks that are slow together, as on one host, are never late among themselves. Their lead gathers until they
        meet other ranks.
        """
        leads_ns, gains_ns = own_ns - self._matching.others(own_ns), np.zeros(len(own_ns), np.int64)
        for rows in split_by(self._job.member[self._rows], self._rows):
            gains_ns[rows] = np.diff(np.maximum.accumulate(leads_ns[rows]), prepend=min(leads_ns[rows[0]], 0))
        return gains_ns
