"""Decides which ranks are stragglers, and of which the trace cannot tell."""

from collections.abc import Iterator

import numpy as np

from zonestore.analysis.ranks.calls import NO_STEP
from zonestore.analysis.ranks.job import Job
from zonestore.analysis.ranks.lateness import PARTS_BEYOND_CHANCE, PARTS_OF_WORST, Arrivals, Scale
from zonestore.analysis.ranks.matching import Matching
from zonestore.analysis.ranks.stages import Stages
from zonestore.native.arrays import Ints, Mask, median, split_by, unique

# A straggler is to blame for this share of its lateness, or of the worst rank's.
_PARTS_OWN = 3
# Beside a rank that is late among its peers, a long stage counts only if its excess is this many times as large.
_TIMES_A_STRAGGLER = 2
# If more than this share of the collectives has no match, some of the others may have a wrong one.
_PARTS_UNMATCHED = 10


class Verdict:
    """Each mask has a row for each of `job.ranks`."""

    def __init__(self, job: Job, *, only_named: bool) -> None:
        self._job = job
        taken = job.having("is_named") if only_named else np.ones(len(job), bool)
        collectives = taken & ~job.having("is_point_to_point")
        self._matching = Matching(job, taken)
        matched = self._matching.present > 1
        # Where most collectives of a series find no counterpart, the rest may have found one by chance.
        matched &= ~collectives | (2 * np.bincount(job.series, matched) >= np.bincount(job.series))[job.series]
        self._matched, self._collectives = matched & job.chosen, collectives & job.chosen
        # The only rank of its group has nobody to wait for.
        self._unmatched = self._collectives & ~matched & ~job.having("is_alone")
        self._arrivals = Arrivals(job, self._matching, collectives, matched)
        self.scale, self.late = self._measure(taken & job.chosen), self._arrivals.blamed
        self.is_straggler = self._late_in_collectives()
        self._is_stage, self.is_long_stage, self._was_in_no_zone = np.zeros((3, len(job.ranks)), bool)
        if not only_named and job.having("is_point_to_point").any():
            self._add_stages(Stages(job, self._matching, self._arrivals.late_ns))
        self.is_straggler &= self.late.total_ns > self._worst_ns // PARTS_OF_WORST
        self._is_held_up = self._held_up(collectives)

    @property
    def is_unknown(self) -> Mask:
        is_unseen = self._time_in(self._unmatched) > self._time_in(self._matched)
        is_unseen |= self._job.by_rank(self._matched) <= self._job.by_rank(self._unmatched)
        is_doubted = self._is_held_up | self._was_in_no_zone | self._is_awaited_at_end
        return ((is_unseen & ~self._is_stage) | is_doubted) & ~self.is_straggler

    def figures(self) -> dict[str, Ints]:
        job = self._job
        is_last = (job.duration_ns == self._matching.least(job.duration_ns)) & (self._arrivals.late_ns > 0)
        return {
            "late_ns": self.late.total_ns,
            "arrived_last": job.by_rank(is_last & self._matched),
            "collectives": job.by_rank(self._matched),
            "collective_ns": self._time_in(self._matched),
        }

    def needs_a_zone(self, rank: int) -> bool:
        """Whether its lateness could be chance, or come of wrongly matched calls, unless a zone confirms it."""
        is_small = self.late.total_ns[rank] < self.scale.span_ns // PARTS_BEYOND_CHANCE
        return bool(is_small and not self.late.has_hitch(self.scale)[rank]) or self.is_ill_matched

    def peers(self, rank: int) -> Ints:
        """The ranks that a straggler is compared with."""
        group = np.flatnonzero(self._is_stage) if self.is_long_stage[rank] else self._arrivals.peers(rank)
        return group[group != rank] if self.is_straggler[group].all() else group[~self.is_straggler[group]]

    def doubts(self) -> Iterator[str]:
        if unmatched := self._unmatched.sum():
            total = self._collectives.sum()
            yield f"{unmatched:,} of {total:,} collectives have no match on another rank, and were left out"
        if (self._is_held_up & ~self.is_straggler).any():
            yield (
                "some ranks come late because their earlier collectives take longer, and not their own work: a link is "
                "slow, or they wait for a rank that is not here. `zonestore collectives` shows the transfers"
            )
        if (self._was_in_no_zone & ~self.is_straggler).any():
            yield "some ranks spend more time outside any zone, which may be their own delay or an unrecorded wait"
        if self._is_awaited_at_end.any():
            yield "some ranks are still in a collective when their recording ends; if the job hung, look at the others"

    @property
    def is_ill_matched(self) -> bool:
        return bool(self._unmatched.sum() * _PARTS_UNMATCHED > self._collectives.sum())

    @property
    def _is_awaited_at_end(self) -> Mask:
        are_stuck = np.array([members[-1].is_stuck for members in self._job.ranks])
        return ~are_stuck & are_stuck.any()

    @property
    def _worst_ns(self) -> int:
        return int(self.late.total_ns[self.is_straggler].max(initial=0))

    def _late_in_collectives(self) -> Mask:
        late = self._arrivals.blamed
        stands_out = late.stands_out(self.scale, jitter_ns=self._arrivals.jitter_ns) | late.are_most_late(self.scale)
        # A rank that is late because of another takes the blame for each bit of its own jitter.
        return stands_out & (late.total_ns * _PARTS_OWN >= np.minimum(self._arrivals.all.total_ns, late.total_ns.max()))

    def _add_stages(self, stages: Stages) -> None:
        self._is_stage[stages.ranks] = True
        self._excuse_time_in_no_zone(stages)
        is_long = stages.are_long(stages.excess, self.scale)
        self.is_long_stage = is_long & (stages.excess.total_ns > _TIMES_A_STRAGGLER * self._worst_ns)
        self.is_straggler |= self.is_long_stage
        if not self.is_straggler.any():
            self._was_in_no_zone |= stages.are_long(stages.with_gaps, self.scale)
        has_collectives = np.bincount(self.late.rank, minlength=len(is_long)) > 0
        self.late = self.late.replaced(self.is_long_stage | ~has_collectives, stages.excess)

    def _excuse_time_in_no_zone(self, stages: Stages) -> None:
        """It may be a wait that was not recorded, if the zones of another rank show work enough to cause it."""
        in_zones = self._arrivals.blamed_with(before_ns=-self._job.own("idle_ns"))
        shown_ns = max(stages.in_zones_ns.max(), in_zones.total_ns.max())
        is_idle = 2 * np.maximum(in_zones.total_ns, stages.in_zones_ns) < self.late.total_ns
        self._was_in_no_zone = self.is_straggler & is_idle & (self.late.total_ns < 2 * shown_ns)
        self.is_straggler &= ~self._was_in_no_zone
        self.late = self.late.replaced(self._was_in_no_zone, in_zones)

    def _held_up(self, collectives: Mask) -> Mask:
        """A slow transfer, or a rank that is not here, makes a whole group late for its next collective."""
        transfers_ns = np.minimum(self._matching.least(self._job.duration_ns), self._job.own("exposed_ns"))
        held = self._arrivals.blamed_with(within_ns=transfers_ns * collectives)
        is_more = held.total_ns > np.maximum(_PARTS_OWN * self._arrivals.blamed.total_ns, self._worst_ns)
        return held.stands_out(self.scale) & is_more

    def _measure(self, calls: Mask) -> Scale:
        """The median rank's."""
        job, rows, own_ns = self._job, np.flatnonzero(calls), self._job.own("before_ns")
        spans_ns, steps_ns = np.zeros(len(job.ranks), np.int64), []
        for own in split_by(job.member[rows], rows):
            member, steps = job.members[job.member[own[0]]], unique(job.step[own][job.step[own] != NO_STEP])
            span_ns = int(job.end_ns[own].max() - (job.end_ns[own] - job.duration_ns[own]).min())
            if len(steps):
                marked = np.isin(member.steps.numbers, steps)
                span_ns = max(span_ns, int((member.steps.ends_ns - member.steps.starts_ns)[marked].sum()))
            else:
                # The work that leads up to the first call belongs to it.
                span_ns += int(np.diff(own_ns[job.bounds[job.member[own[0]]] : own[0] + 1], prepend=0)[-1].clip(0))
            spans_ns[job.place[own[0]]] += span_ns
            steps_ns.append(span_ns // (len(steps) or int(np.bincount(job.series[own] - job.series[own].min()).max())))
        return Scale(median(spans_ns), median(np.array(steps_ns or [0])))

    def _time_in(self, calls: Mask) -> Ints:
        return self._job.by_rank(self._job.duration_ns * calls)
