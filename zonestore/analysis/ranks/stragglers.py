"""Which ranks the others wait for, in which steps, and what those ranks did instead.

A collective ends for all ranks at once, so the rank that arrives last has the shortest one. A rank is late by as
much as its collective is shorter than the mean of the others'. That takes durations only, so it needs no common clock.

Each rank is compared with sums over all ranks, which merge, so no table of all ranks' collectives is ever built.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from zonestore.analysis.ranks.collectives import KEY, NO_STEP, PACKED_KEY, Collectives, Occurrences, find, occurrences
from zonestore.analysis.ranks.members import members
from zonestore.model.errors import QueryError
from zonestore.model.zone_event import KINDS, TEXT
from zonestore.native.arrays import Ints, run_starts
from zonestore.query.dataset import Dataset
from zonestore.query.part import Part
from zonestore.query.query import Query
from zonestore.query.scan import Scan
from zonestore.query.selection import Selection
from zonestore.query.totals import path_totals
from zonestore.runtime.notes import note

_TIMES = ("self_ns", "others_ns", "excess_ns")
_ZONE = pa.struct({"kind": TEXT, "name": TEXT} | dict.fromkeys(_TIMES, pa.int64()))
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
    }
)

# Lateness counts from a hundredth of the time that it happens in, and from a tenth of the worst lateness.
_PARTS_OF_SPAN = 100
_PARTS_OF_WORST = 10
# One hitch in a long run counts from a tenth of a step.
_PARTS_OF_STEP = 10
# Zones that only happen to have the same place in their steps are noted from a tenth of all that were matched.
_PARTS_OF_MATCHED = 10
# Two quartz clocks run apart by no more than this share of the time.
_PARTS_OF_DRIFT = 10_000
# A straggler is also this many times as late as the median rank, which is late by jitter alone.
_TIMES_THE_MEDIAN = 2
_MOST_ZONES = 5
# The filters that choose ranks. The others say which zones are compared, and would leave no collective.
_CHOOSING_RANKS = ("rank", "host", "source", "context")

_SelfTimes = Counter[tuple[str, str]]


class _Job(NamedTuple):
    """Sums over ranks. The arrays have a row for each collective, in order of key."""

    keys: np.ndarray
    present: Ints
    total_ns: Ints
    shortest_ns: Ints
    self_ns: _SelfTimes
    ranks: int
    # Those of the first rank, to tell whether the others' really end with them.
    marks: Occurrences | None


@dataclass
class _Rank:
    rank: int | None
    host: str | None
    context: str
    late_ns: int
    arrived_last: int
    collectives: int
    collective_ns: int
    unmatched: int
    apart: int
    span_ns: int
    step_count: int
    # The most that it was late in one step, and that step.
    worst: tuple[int, int]
    parts: list[int] = field(default_factory=list)
    # Only for stragglers.
    late_by_step_ns: Counter[int] = field(default_factory=Counter)
    own_ns: _SelfTimes = field(default_factory=Counter)
    others_ns: _SelfTimes = field(default_factory=Counter)


_ADDED = (
    *("late_ns", "arrived_last", "collectives", "collective_ns", "unmatched", "apart", "span_ns", "step_count"),
    *("parts", "late_by_step_ns", "own_ns", "others_ns"),
)


def stragglers(dataset: Dataset, selection: Selection, on: str | None = None) -> pa.Table:
    """A row for each rank, the one that was waited for longest first."""
    query, collectives = Query.of(dataset, selection), find(dataset, on or dataset.aligned_on)
    job = dataset.reduce(_merged, _sums, query, collectives)
    if not (job.present > 1).any():
        raise QueryError(
            f"{dataset.name}: stragglers need two ranks or more with the same collectives, such as "
            f"{collectives.names[0]!r}, and the selection has {job.ranks or 'none'} with any"
        )

    def compare(parts: Sequence[int], *, in_detail: bool) -> dict[object, _Rank]:
        answers = dataset.each(_compare, query, collectives, job, in_detail, among=parts)
        return _joined([replace(rank, parts=[n]) for n, ranks in zip(parts, answers, strict=True) for rank in ranks])

    ranks = compare(range(len(dataset.parts)), in_detail=False)
    _note_doubts(dataset, selection, list(ranks.values()))
    lateness = sorted(rank.late_ns for rank in ranks.values())
    least_ns = max(_TIMES_THE_MEDIAN * lateness[(len(lateness) - 1) // 2], lateness[-1] // _PARTS_OF_WORST)
    slow = {key for key, rank in ranks.items() if rank.late_ns > least_ns and _matters(rank)}
    details = compare(sorted({part for key in slow for part in ranks[key].parts}), in_detail=True)
    rows = [_row(details[key] if key in slow else rank, key in slow) for key, rank in ranks.items()]
    return pa.Table.from_pylist(rows, SCHEMA).sort_by([("late_ns", "descending"), ("rank", "ascending")])


def _matters(rank: _Rank) -> bool:
    step_ns = rank.span_ns // max(rank.step_count, 1)
    return rank.late_ns > rank.span_ns // _PARTS_OF_SPAN or rank.worst[0] > step_ns // _PARTS_OF_STEP


def _note_doubts(dataset: Dataset, selection: Selection, ranks: Sequence[_Rank]) -> None:
    if unmatched := sum(rank.unmatched for rank in ranks):
        note(f"collectives without a counterpart on another rank were left out: {unmatched:,}")
    apart, matched = sum(rank.apart for rank in ranks), sum(rank.collectives for rank in ranks[1:])
    if apart * _PARTS_OF_MATCHED > matched:
        note(
            f"{apart:,} of {matched:,} collectives do not end with their counterpart on the first rank, so these "
            "figures may mislead: the trace lacks some, or the ranks are of several groups"
        )
    if not any(test.column in _CHOOSING_RANKS for test in selection.conditions):
        stated = {context.rank for part in dataset.handles for context in part.contexts if context.rank is not None}
        if absent := sorted(stated - {rank.rank for rank in ranks}):
            more = f" and {len(absent) - 1:,} more" if len(absent) > 1 else ""
            note(f"rank {absent[0]}{more}: left out, as none of these collectives is there")


def _joined(ranks: Sequence[_Rank]) -> dict[object, _Rank]:
    """One rank may have left several files, one after another."""
    joined: dict[object, _Rank] = {}
    for rank in ranks:
        first = joined.setdefault(rank.context if rank.rank is None else rank.rank, rank)
        if first is not rank:
            for name in _ADDED:
                setattr(first, name, getattr(first, name) + getattr(rank, name))
            first.worst = max(first.worst, rank.worst)
    return joined


def _row(rank: _Rank, straggler: bool) -> dict[str, Any]:
    by_step, excess = rank.late_by_step_ns, (rank.own_ns - rank.others_ns)
    worst_ns, worst_step = rank.worst
    least_ns = max(worst_ns // _PARTS_OF_WORST, rank.span_ns // max(rank.step_count, 1) // _PARTS_OF_SPAN)
    largest = sorted(excess, key=lambda key: (-excess[key], key))[:_MOST_ZONES]
    zones = [
        (*key, rank.own_ns[key], rank.others_ns[key], excess[key])
        for key in largest
        if excess[key] * _PARTS_OF_SPAN >= excess[largest[0]]
    ]
    steps = sorted(step for step, late_ns in by_step.items() if late_ns > least_ns)
    worst = {"worst_step": worst_step if worst_ns else None, "worst_step_ns": worst_ns}
    return vars(rank) | worst | {"straggler": straggler, "steps": steps, "zones": zones}


def _ranks_of(
    part: Part, query: Query, collectives: Collectives, *, with_zones: bool
) -> Iterator[tuple[int, Occurrences, _SelfTimes]]:
    """Each rank's first context, its selected collectives, and the self time of its other work."""
    owners = members(part)
    conditions = tuple(test for test in query.selection.conditions if test.column in _CHOOSING_RANKS)
    chosen = Scan(part, replace(query, selection=Selection(conditions))).paths
    scan = Scan(part, query)
    scan.paths &= part.paths_with("role", "work") & (collectives.named(part) < 0)
    scan.paths &= ~part.paths_with("activity", "communication")
    self_ns = path_totals(scan)["self_ns"] if with_zones else np.zeros(len(chosen), np.int64)
    # A zone is numbered before the window is applied, or one cut at its edge would put the rest out of step.
    for owner, found in occurrences(part, collectives, owners).items():
        recording = int(part.store.array("contexts", "recording")[owner])
        inside = scan.window(recording, on_gpu=collectives.on_gpu).takes(found.starts_ns, found.ends_ns)
        if collectives.on_gpu:
            inside &= scan.frame_window(recording).takes(found.issued_ns, found.issued_ns)
        found = found.where(chosen[found.paths] & inside)
        if len(found.keys):
            paths = np.flatnonzero((owners[part.path_contexts] == owner) & (self_ns > 0))
            names, on_gpu = part.path_column("stem").take(paths).to_pylist(), part.path_on_gpu[paths].tolist()
            times: _SelfTimes = Counter()
            for name, gpu, time_ns in zip(names, on_gpu, self_ns[paths].tolist(), strict=True):
                times[KINDS[gpu], name] += time_ns
            yield owner, found, times


def _sums(part: Part, query: Query, collectives: Collectives) -> _Job:
    return _merged(
        [
            _Job(own.keys, np.ones(len(own.keys), np.int64), own.durations_ns, own.durations_ns, times, 1, own)
            for _, own, times in _ranks_of(part, query, collectives, with_zones=True)
        ]
    )


def _merged(jobs: Sequence[_Job]) -> _Job:
    keys = np.concatenate([np.zeros(0, PACKED_KEY), *(job.keys for job in jobs)])
    figures = np.concatenate([np.zeros((3, 0), np.int64), *(np.stack(job[1:4]) for job in jobs)], axis=1)
    order = np.argsort(keys, kind="stable")
    firsts = run_starts(keys[order])
    present, total_ns, shortest_ns = (
        operation.reduceat(column[order], firsts)
        for operation, column in zip((np.add, np.add, np.minimum), figures, strict=True)
    )
    self_ns: _SelfTimes = Counter()
    for job in jobs:
        self_ns.update(job.self_ns)
    marks = next((job.marks for job in jobs if job.marks), None)
    return _Job(keys[order][firsts], present, total_ns, shortest_ns, self_ns, sum(job.ranks for job in jobs), marks)


def _compare(part: Part, query: Query, collectives: Collectives, job: _Job, in_detail: bool) -> list[_Rank]:
    ranks = []
    for owner, every, times in _ranks_of(part, query, collectives, with_zones=in_detail):
        found = every.where(job.present[job.keys.searchsorted(every.keys)] > 1)
        rows, own_ns = job.keys.searchsorted(found.keys), found.durations_ns
        late_ns = np.maximum((job.total_ns[rows] - own_ns) // (job.present[rows] - 1) - own_ns, 0)
        by_step = _by_step(found, late_ns)
        context = part.contexts.slice(owner, 1).to_pylist()[0]
        rank = _Rank(
            rank=context["rank"],
            host=context["host"],
            context=context["name"],
            late_ns=int(late_ns.sum()),
            arrived_last=int(((own_ns == job.shortest_ns[rows]) & (late_ns > 0)).sum()),
            collectives=len(rows),
            collective_ns=int(own_ns.sum()),
            unmatched=len(every.keys) - len(rows),
            apart=_apart(found, job.marks or found),
            span_ns=int(every.ends_ns.max() - every.starts_ns.min()),
            step_count=len(by_step),
            worst=max(((ns, step) for step, ns in by_step.items()), default=(0, NO_STEP)),
        )
        if in_detail:
            rank.late_by_step_ns, rank.own_ns = by_step, times
            rank.others_ns = Counter({key: (job.self_ns[key] - own) // (job.ranks - 1) for key, own in times.items()})
        ranks.append(rank)
    return ranks


def _apart(own: Occurrences, marks: Occurrences) -> int:
    """How many end too far from their counterparts to be the same collective, whatever the clocks' offset."""
    _, here, there = np.intersect1d(own.keys, marks.keys, assume_unique=True, return_indices=True)
    if not len(here):
        return 0
    ahead = marks.ends_ns[there] - own.ends_ns[here]
    longer = np.maximum(marks.durations_ns[there], own.durations_ns[here])
    errors = np.abs(ahead - np.sort(ahead)[len(ahead) // 2])
    return int((errors > longer // 2 + np.ptp(own.ends_ns) // _PARTS_OF_DRIFT).sum())


def _by_step(found: Occurrences, late_ns: Ints) -> Counter[int]:
    """Where no steps are marked, the nth collective of each name makes step n."""
    keys = found.keys.view(KEY)
    marked = keys["step"] != NO_STEP
    steps, late_ns = (keys["step"][marked], late_ns[marked]) if marked.any() else (keys["nth"], late_ns)
    numbers, of_zone = np.unique(steps, return_inverse=True)
    sums = np.zeros(len(numbers), np.int64)
    np.add.at(sums, of_zone, late_ns)
    return Counter(dict(zip(numbers.tolist(), sums.tolist(), strict=True)))
