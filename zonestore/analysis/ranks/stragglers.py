"""Which ranks the others wait for, in which steps, and what those ranks did instead."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from zonestore.analysis.ranks.calls import NO_STEP, Member, Request
from zonestore.analysis.ranks.causes import Suspect, causes, explained_ns
from zonestore.analysis.ranks.job import Job
from zonestore.analysis.ranks.lateness import PARTS_OF_SPAN, PARTS_OF_WORST, Arrivals, Scale
from zonestore.analysis.ranks.matching import Matching
from zonestore.analysis.ranks.pairing import median
from zonestore.analysis.ranks.stages import Stages
from zonestore.analysis.ranks.waits import find_named
from zonestore.model.errors import QueryError
from zonestore.model.zone_event import TEXT
from zonestore.native.arrays import Ints, Mask, split_by, unique
from zonestore.query.dataset import Dataset
from zonestore.query.hosts import OF_CONTEXT, chosen_contexts
from zonestore.query.query import Query
from zonestore.query.selection import Selection

_ZONE = pa.struct({"kind": TEXT, "name": TEXT} | dict.fromkeys(("self_ns", "others_ns", "excess_ns"), pa.int64()))
SCHEMA = pa.schema(
    {
        "rank": pa.int32(),
        "host": TEXT,
        "context": TEXT,
        "straggler": pa.bool_(),
        **dict.fromkeys(("late_ns", "arrived_last", "collectives", "collective_ns"), pa.int64()),
        **dict.fromkeys(("worst_step", "worst_step_ns"), pa.int64()),
        "steps": pa.large_list(pa.int64()),
        "zones": pa.large_list(_ZONE),
        "explained_ns": pa.int64(),
        "late_in": TEXT,
    }
)
COLLECTIVES, PIPELINE = "collectives", "pipeline"

# Beside a rank that is late among its peers, a long stage counts only if its excess is this many times as large.
_TIMES_A_STRAGGLER = 2
_MOST_PEERS = 32


@dataclass(frozen=True)
class Stragglers:
    # A row for each rank, the one that was waited for longest first.
    table: pa.Table
    # What the verdict could not take into account.
    doubts: list[str]


def stragglers(dataset: Dataset, selection: Selection, on: str | None = None) -> Stragglers:
    query, name = Query.of(dataset, selection), dataset.aligned_on if on is None else on
    named = None if name is None else find_named(dataset, name)
    # The other filters say which zones are compared, and would leave no collective.
    conditions = tuple(test for test in selection.conditions if test.column in OF_CONTEXT)
    ranks_and_steps = replace(query, selection=replace(selection, conditions=conditions, expressions=(), under=()))
    contexts = chosen_contexts(dataset, selection)
    job = Job.read(dataset, Request(ranks_and_steps, named, own_time=True), sorted({part for part, _ in contexts}))
    if not len(job) and not conditions:
        raise QueryError(
            f"{dataset.name}: has no collective, barrier, send or receive; name the zone that ranks wait in with --on"
        )
    job = Job(member for member in job.members if member.calls["chosen"].any())
    if (count := len({member.who for member in job.members})) < 2:
        raise QueryError(
            f"{dataset.name}: stragglers need two ranks or more with collectives, sends or receives, and the "
            f"selection has {count or 'none'}"
        )
    verdict = _Verdict(job, only_named=on is not None)
    rows, suspects = verdict.rows(), verdict.suspects()
    for rank, listed in causes(dataset, query, named, verdict.ranks, suspects).items():
        rows[rank] |= {"zones": listed, "explained_ns": explained_ns(listed, suspects[rank].late_ns)}
    table = pa.Table.from_pylist(rows, SCHEMA)
    order = [("straggler", "descending"), ("late_ns", "descending"), ("rank", "ascending")]
    absent = sorted(
        {context.rank for _, context in contexts if context.rank is not None} - {row["rank"] for row in rows}
    )
    return Stragglers(table.sort_by(order), list(verdict.doubts(absent, is_whole=not conditions)))


class _Verdict:
    """Ranks are numbered from 0 here. One rank may have left several files, one after another."""

    def __init__(self, job: Job, *, only_named: bool) -> None:
        self._job = job
        by_rank: dict[int | str, list[Member]] = {}
        for member in job.members:
            by_rank.setdefault(member.who, []).append(member)
        self.ranks, numbers = list(by_rank.values()), {who: number for number, who in enumerate(by_rank)}
        self._rank_of_call = np.array([numbers[member.who] for member in job.members], np.int32)[job.member]
        taken = job.having("is_named") if only_named else np.ones(len(job), bool)
        self._matching = matching = Matching(job, taken)
        self._matched, collectives = matching.present > 1, taken & ~job.having("is_point_to_point")
        # The only rank of its group has nobody to wait for.
        self._unmatched = collectives & ~self._matched & job.chosen & ~job.having("is_alone")
        self._arrivals = Arrivals(job, matching, collectives & self._matched, self._rank_of_call)
        self._scale = self._measure(taken & job.chosen)
        self._late = self._arrivals.blamed
        self._is_straggler = self._late.stands_out(self._scale)
        self._is_stage, self._is_long_stage = np.zeros((2, len(self.ranks)), bool)
        if not only_named:
            self._add_stages(Stages(job, matching, self._arrivals.late_ns, self._rank_of_call))
        late_ns = self._late.total_ns
        self._is_straggler &= late_ns > late_ns[self._is_straggler].max(initial=0) // PARTS_OF_WORST
        self._is_unseen = ~self._is_stage & (self._sums(self._matched & job.chosen) == 0)
        self._is_unseen |= ~self._is_stage & (self._time_in(self._unmatched) > self._time_in(self._matched))
        # A stage is late for a collective of all stages by design.
        self._is_held_up = self._arrivals.unblamed().stands_out(self._scale) & ~self._is_stage
        self._is_held_up &= ~self._is_straggler.any()

    def rows(self) -> list[dict[str, Any]]:
        job, matched = self._job, self._matched & self._job.chosen
        is_last = (job.duration_ns == self._matching.least(job.duration_ns)) & (self._arrivals.late_ns > 0)
        figures = {"late_ns": self._late.total_ns, "arrived_last": self._sums(is_last & matched)}
        figures |= {"collectives": self._sums(matched), "collective_ns": self._time_in(matched)}
        return [self._row(rank) | {name: own[rank] for name, own in figures.items()} for rank in range(len(self.ranks))]

    def suspects(self) -> dict[int, Suspect]:
        found = {}
        for rank in np.flatnonzero(self._is_straggler).tolist():
            group = np.flatnonzero(self._is_stage) if self._is_long_stage[rank] else self._arrivals.peers(rank)
            peers = group[group != rank] if self._is_straggler[group].all() else group[~self._is_straggler[group]]
            found[rank] = Suspect(int(self._late.total_ns[rank]), peers[:: -(-len(peers) // _MOST_PEERS)].tolist())
        return {rank: suspect for rank, suspect in found.items() if suspect.peers}

    def doubts(self, absent: list[int], *, is_whole: bool) -> Iterator[str]:
        if unmatched := np.count_nonzero(self._unmatched):
            total = np.count_nonzero(self._job.chosen & ~self._job.having("is_point_to_point"))
            yield f"{unmatched:,} of {total:,} collectives end together with none on another rank, and were left out"
        if absent:
            more = f" and {len(absent) - 1:,} more" if len(absent) > 1 else ""
            yield f"rank {absent[0]}{more}: left out, as it has no collective, send or receive"
        world_size = max(member.world_size or 0 for member in self._job.members)
        if is_whole and (present := len(self.ranks) + len(absent)) < world_size:
            yield f"only {present:,} of the job's {world_size:,} ranks are here, and all of them may wait for another"
        if self._is_held_up.any():
            yield (
                "some ranks come late to collectives although their own work is no longer than the others'; "
                "`zonestore collectives` shows whether a transfer holds them up"
            )

    def _add_stages(self, stages: Stages) -> None:
        worst_ns = self._late.total_ns[self._is_straggler].max(initial=0)
        is_long = stages.excess.stands_out(self._scale, stages.least_ns)
        self._is_stage[stages.ranks] = True
        self._is_long_stage = is_long & (stages.excess.total_ns > _TIMES_A_STRAGGLER * worst_ns)
        self._is_straggler |= self._is_long_stage
        has_collectives = np.bincount(self._late.rank, minlength=len(self.ranks)) > 0
        self._late = self._late.replaced(self._is_long_stage | ~has_collectives, stages.excess)

    def _row(self, rank: int) -> dict[str, Any]:
        member, is_straggler = self.ranks[rank][0], bool(self._is_straggler[rank])
        worst_ns, worst_step = self._late.worst(rank)
        row: dict[str, Any] = {"rank": member.rank, "host": member.host, "context": member.name}
        row |= {"steps": [], "zones": []}
        row |= {"worst_step": worst_step, "worst_step_ns": worst_ns, "straggler": is_straggler}
        if not is_straggler:
            return row | {"straggler": None} if self._is_unseen[rank] or self._is_held_up[rank] else row
        least_ns = max(worst_ns // PARTS_OF_WORST, self._scale.step_ns // PARTS_OF_SPAN)
        steps = [step for step, late_ns in self._late.by_step(rank).items() if late_ns > least_ns]
        return row | {"steps": steps, "late_in": PIPELINE if self._is_long_stage[rank] else COLLECTIVES}

    def _measure(self, calls: Mask) -> Scale:
        """The median member's."""
        job, rows = self._job, np.flatnonzero(calls)
        spans_ns, steps_ns = np.zeros(len(self.ranks), np.int64), [0] * (not len(rows))
        for own in split_by(job.member[rows], rows):
            span_ns = int(job.end_ns[own].max() - (job.end_ns[own] - job.duration_ns[own]).min())
            steps = len(unique(job.step[own][job.step[own] != NO_STEP]))
            spans_ns[self._rank_of_call[own[0]]] += span_ns
            steps_ns.append(span_ns // (steps or int(np.bincount(job.series[own] - job.series[own].min()).max())))
        return Scale(median(spans_ns), median(np.array(steps_ns)))

    def _time_in(self, calls: Mask) -> Ints:
        return self._sums(self._job.duration_ns * (calls & self._job.chosen))

    def _sums(self, values: Ints | Mask) -> Ints:
        sums = np.zeros(len(self.ranks), np.int64)
        np.add.at(sums, self._rank_of_call, values.astype(np.int64, copy=False))
        return sums
