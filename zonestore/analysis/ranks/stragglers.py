"""Which ranks the others wait for, in which steps, and what those ranks did instead."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from math import ceil
from typing import Any

import numpy as np
import pyarrow as pa

from zonestore.analysis.ranks.calls import Request
from zonestore.analysis.ranks.causes import Suspect, causes, explained_ns
from zonestore.analysis.ranks.job import Job
from zonestore.analysis.ranks.lateness import PARTS_OF_SPAN, PARTS_OF_WORST
from zonestore.analysis.ranks.verdict import Verdict
from zonestore.analysis.ranks.waits import find_named
from zonestore.model.errors import QueryError
from zonestore.model.zone_event import TEXT
from zonestore.query.dataset import Dataset
from zonestore.query.filters import select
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

_MOST_PEERS = 32
# Doubtful lateness counts only if zones explain this share of it.
_PARTS_TO_CONFIRM = 4
_UNCONFIRMED = "some ranks seem late, but no zone confirms it; record more steps to be sure"


class TooFewRanksError(QueryError):
    """Fewer than two ranks communicate."""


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
        raise TooFewRanksError(
            f"{dataset.name}: has no collective, barrier, send or receive; name the zone that ranks wait in with --on"
        )
    job = Job(member for member in job.members if member.calls["chosen"].any())
    if (count := len(job.ranks)) < 2:
        raise TooFewRanksError(
            f"{dataset.name}: stragglers need two ranks or more with collectives, sends or receives, and the "
            f"selection has {count or 'none'}"
        )
    verdict = Verdict(job, only_named=on is not None)
    rows, suspects = _rows(job, verdict), _suspects(verdict)
    doubts = list(verdict.doubts())
    takes_all_zones = conditions == selection.conditions and not (selection.expressions or selection.under)
    for rank, listed in causes(dataset, _in_shared_steps(query, job), named, job.ranks, suspects).items():
        explained = explained_ns(listed, suspects[rank].late_ns)
        if takes_all_zones and verdict.needs_a_zone(rank) and explained * _PARTS_TO_CONFIRM < suspects[rank].late_ns:
            rows[rank] |= {"straggler": None, "steps": [], "late_in": None}
            doubts += [_UNCONFIRMED] * (_UNCONFIRMED not in doubts)
        else:
            rows[rank] |= {"zones": listed, "explained_ns": explained}
    if _UNCONFIRMED in doubts and verdict.is_ill_matched:
        rows = [row | {"straggler": row["straggler"] or None} for row in rows]
    table = pa.Table.from_pylist(sorted(rows, key=lambda row: (not row["straggler"], -row["late_ns"])), SCHEMA)
    stated = {context.rank for _, context in contexts if context.rank is not None}
    return Stragglers(table, [*doubts, *_absences(job, stated, is_whole=not conditions)])


def _in_shared_steps(query: Query, job: Job) -> Query:
    """Ranks that recorded different steps are compared in those that all have."""
    steps = [{number for member in members for number in member.steps.numbers.tolist()} for members in job.ranks]
    shared = set.intersection(*steps)
    if not shared or all(own == shared for own in steps):
        return query
    return replace(query, selection=query.selection & select(frame=sorted(shared)))


def _rows(job: Job, verdict: Verdict) -> list[dict[str, Any]]:
    figures, is_unknown, rows = verdict.figures(), verdict.is_unknown, []
    for rank, (member, *_) in enumerate(job.ranks):
        row: dict[str, Any] = {name: column[rank] for name, column in figures.items()}
        row |= {"rank": member.rank, "host": member.host, "context": member.name, "steps": [], "zones": []}
        row["straggler"] = None if is_unknown[rank] else bool(verdict.is_straggler[rank])
        row["worst_step_ns"], row["worst_step"] = verdict.late.worst(rank)
        if row["straggler"]:
            least_ns = max(row["worst_step_ns"] // PARTS_OF_WORST, verdict.scale.step_ns // PARTS_OF_SPAN)
            row["steps"] = [step for step, late_ns in verdict.late.by_step(rank).items() if late_ns > least_ns]
            row["late_in"] = PIPELINE if verdict.is_long_stage[rank] else COLLECTIVES
        rows.append(row)
    return rows


def _suspects(verdict: Verdict) -> dict[int, Suspect]:
    peers = {rank: verdict.peers(rank) for rank in np.flatnonzero(verdict.is_straggler).tolist()}
    return {
        rank: Suspect(int(verdict.late.total_ns[rank]), own[:: ceil(len(own) / _MOST_PEERS)].tolist())
        for rank, own in peers.items()
        if len(own)
    }


def _absences(job: Job, stated: set[int], *, is_whole: bool) -> Iterator[str]:
    if absent := sorted(stated - {member.rank for member in job.members}):
        more = f" and {len(absent) - 1:,} more" if len(absent) > 1 else ""
        yield f"rank {absent[0]}{more}: left out, as it has no collective, send or receive"
    if is_whole and (present := len(job.ranks) + len(absent)) < job.world_size:
        yield f"only {present:,} of the job's {job.world_size:,} ranks are here, and all may wait for a missing one"
