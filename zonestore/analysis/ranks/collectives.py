"""For each collective, group and size: the transfer, the waiting, what no compute hides, and the bandwidth."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from zonestore.analysis.ranks.calls import Member, Request, Sort
from zonestore.analysis.ranks.job import Job
from zonestore.analysis.ranks.matching import Matching
from zonestore.model.zone_event import TEXT
from zonestore.native.arrays import Ints, group_rows, split_by
from zonestore.query.dataset import Dataset
from zonestore.query.query import Query
from zonestore.query.selection import Selection
from zonestore.query.trees import added_up
from zonestore.runtime.notes import note
from zonestore.runtime.text import ranges_text

SCHEMA = pa.schema(
    {"collective": TEXT, "group": TEXT}
    | dict.fromkeys(("bytes", "calls", "transfer_ns", "waiting_ns", "exposed_ns"), pa.int64())
    | dict.fromkeys(("algorithm_gb_per_s", "bus_gb_per_s"), pa.float64())
    | {"ranks": TEXT, "group_size": pa.int32(), "total_ns": pa.int64()}
)

# As nccl-tests define the bus bandwidth: how often all but a rank's own share of the data passes its link.
_PASSES = {"allreduce": 2} | dict.fromkeys(("allgather", "reduce_scatter", "all_to_all", "gather", "scatter"), 1)
_WHOLE_BUFFER = ("broadcast", "reduce", "sendrecv")
# Ranks that meet this many times more seldom than a larger set around them are what a recording has left of that set.
_TIMES_RARER = 4

_Ranks = frozenset[int | str]


class _Group(NamedTuple):
    name: str | None
    ranks: str | None
    size: int | None
    # Whether all ranks of the collective are here, so that one of them arrived last.
    is_whole: bool


def collectives(dataset: Dataset, selection: Selection) -> pa.Table:
    """The filters choose the calls that are reported. Each is measured against all ranks of its collective."""
    job = Job.read(dataset, Request(Query.of(dataset, selection), own_time=True))
    if not job.chosen.any():
        return SCHEMA.empty_table()
    matching = Matching(job, np.ones(len(job), bool))
    transfer_ns, sizes = matching.least(job.duration_ns), -matching.least(-job.bytes)
    # One row of each collective that has a chosen call stands for it.
    rows = np.flatnonzero((matching.collective == np.arange(len(job))) & (matching.sums(job.chosen.astype("i8")) > 0))
    sorts, groups = _sorts_and_groups(job, matching, rows)
    is_whole = np.array([group.is_whole for _, group in groups])[sorts]
    times_ns = {"total_ns": job.duration_ns, "exposed_ns": job.own("exposed_ns")}
    times_ns["waiting_ns"] = job.duration_ns - transfer_ns
    figures = {name: matching.sums(ns * job.chosen)[rows] for name, ns in times_ns.items()}
    figures |= {"calls": np.ones(len(rows), np.int64), "transfer_ns": transfer_ns[rows]}
    numbers: dict[tuple[str, _Group], int] = {}
    keys = np.array([numbers.setdefault(key, len(numbers)) for key in groups])[sorts]
    of_row, examples = group_rows([keys, pa.array(sizes[rows])])
    sums = added_up(of_row, len(examples), np.stack(list(figures.values()), axis=1))
    if not is_whole.all():
        note(
            f"transfer and waiting are unknown for {np.count_nonzero(~is_whole):,} of {len(rows):,} calls: "
            "they need the traces of all ranks in a call's group"
        )
    found = zip(sorts[examples].tolist(), sizes[rows[examples]].tolist(), sums.tolist(), strict=True)
    table = [
        _row(groups[sort][0], groups[sort][1], size, dict(zip(figures, own, strict=True))) for sort, size, own in found
    ]
    order = [("total_ns", "descending"), ("collective", "ascending"), ("group", "ascending"), ("bytes", "ascending")]
    return pa.Table.from_pylist(table, SCHEMA).sort_by(order)


def _row(collective: str, group: _Group, size: int, figures: dict[str, int]) -> dict[str, Any]:
    row: dict[str, Any] = {"collective": collective, "group": group.name, "ranks": group.ranks, **figures}
    row |= {"group_size": group.size, "bytes": size if size >= 0 and collective != "barrier" else None}
    if not group.is_whole:
        return row | {"transfer_ns": None, "waiting_ns": None}
    if row["bytes"] is not None and figures["transfer_ns"] and group.size:
        # Bytes a nanosecond are gigabytes a second.
        row["algorithm_gb_per_s"] = speed = size * figures["calls"] / figures["transfer_ns"]
        if collective in _PASSES:
            row["bus_gb_per_s"] = speed * _PASSES[collective] * (group.size - 1) / group.size
        elif collective in _WHOLE_BUFFER:
            row["bus_gb_per_s"] = speed
    return row


def _sorts_and_groups(job: Job, matching: Matching, rows: Ints) -> tuple[Ints, list[tuple[str, _Group]]]:
    """A number for each of these collectives, and for each number the name of the collective and its group."""
    # The sum of a random number for each member tells sets of members apart.
    tokens = np.random.default_rng(0).integers(0, 2**63 // len(job.members), len(job.members))
    numbers, examples = group_rows([job.sort[rows], pa.array(matching.sums(tokens[job.member])[rows])])
    taken = np.flatnonzero(np.isin(matching.collective, rows[examples]))
    calls = {int(matching.collective[own[0]]): own for own in split_by(matching.collective[taken], taken)}
    present = [frozenset(job.members[at].who for at in job.member[calls[row]].tolist()) for row in rows[examples]]
    families = job.family[rows[examples]].tolist()
    counts: Counter[tuple[int, _Ranks]] = Counter()
    for key, count in zip(zip(families, present, strict=True), np.bincount(numbers).tolist(), strict=True):
        counts[key] += count
    usual = dict(_usual_sets(counts))
    is_whole_job = len(job.ranks) >= job.world_size
    groups = []
    for row, family, ranks in zip(rows[examples].tolist(), families, present, strict=True):
        sort, member = job.sorts[job.sort[row]], job.members[job.member[row]]
        name = "sendrecv" if sort.is_point_to_point else sort.collective or sort.name
        groups.append((name, _group(sort, member, ranks, usual[family, ranks], is_whole_job=is_whole_job)))
    return numbers, groups


def _usual_sets(
    counts: Counter[tuple[int, _Ranks]],
) -> Iterator[tuple[tuple[int, _Ranks], _Ranks]]:
    """For each family and set of ranks, the set that it is a remnant of, or itself."""
    larger = defaultdict[tuple[int, int | str], list[tuple[_Ranks, int]]](list)
    for (family, ranks), count in counts.most_common():
        around = (
            other
            for other, often in larger[family, min(ranks, key=str)]
            if often >= _TIMES_RARER * count and ranks < other
        )
        yield (family, ranks), next(around, ranks)
        for rank in ranks if count >= _TIMES_RARER else ():
            larger[family, rank].append((ranks, count))


def _group(sort: Sort, member: Member, present: _Ranks, usual: _Ranks, *, is_whole_job: bool) -> _Group:
    numbers = sorted(rank for rank in usual if isinstance(rank, int))
    ranks = ranges_text(numbers) if len(numbers) == len(usual) else ", ".join(sorted(map(str, usual)))
    if sort.is_point_to_point:
        if len(present) == 1:
            return _Group(sort.group, None, None, is_whole=False)
        return _Group(sort.group or ranks, ranks, len(usual), is_whole=True)
    if sort.has_group:
        size = sort.size or (len(usual) if len(usual) > 1 and is_whole_job else None)
        if len(usual) != size:
            ranks = (sort.ranks or "").strip("[]")
        return _Group(sort.group or ranks, ranks or None, size, size is not None and len(present) >= size)
    if len(usual) == 1:
        return _Group(None, None, sort.size, is_whole=False)
    names = [name for name, own in member.groups.items() if own == numbers]
    size = sort.size or (len(usual) if is_whole_job or names else None)
    return _Group(names[0] if len(names) == 1 else ranks, ranks, size, size is not None and len(present) >= size)
