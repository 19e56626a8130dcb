"""The zones that take longer on a straggler than on its peers."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from zonestore.analysis.ranks.calls import Member
from zonestore.analysis.ranks.members import members
from zonestore.analysis.ranks.waits import Named, Waits
from zonestore.model.zone_event import KINDS, TEXT
from zonestore.native.arrays import group_rows, split_by, to_numpy
from zonestore.query.dataset import Dataset
from zonestore.query.part import Part
from zonestore.query.query import Query
from zonestore.query.scan import Scan
from zonestore.query.totals import path_totals

_MOST_ZONES = 5
# A zone is listed from this share of the lateness.
_PARTS_OF_LATENESS = 50
_SELF_TIMES = pa.schema({"context": pa.int64(), "kind": TEXT, "name": TEXT, "self_ns": pa.int64()})


class Suspect(NamedTuple):
    late_ns: int
    # The ranks that it is compared with.
    peers: Sequence[int]


class Cause(NamedTuple):
    kind: str
    name: str
    self_ns: int
    others_ns: int
    excess_ns: int


def causes(
    dataset: Dataset,
    query: Query,
    named: Named | None,
    ranks: Sequence[Sequence[Member]],
    suspects: Mapping[int, Suspect],
) -> dict[int, list[Cause]]:
    """`ranks` has the members of each rank."""
    asked = {*suspects, *(peer for suspect in suspects.values() for peer in suspect.peers)}
    rank_of = {(member.part, member.context): rank for rank in asked for member in ranks[rank]}
    parts = sorted({part for part, _ in rank_of})
    tables = defaultdict(list)
    for part, table in zip(parts, dataset.each(_self_times, query, named, among=parts), strict=True):
        for rows in split_by(contexts := to_numpy(table["context"])):
            if (rank := rank_of.get((part, int(contexts[rows[0]])))) is not None:
                tables[rank].append(table.take(rows))
    return {
        rank: _largest(tables[rank], [table for peer in suspect.peers for table in tables[peer]], suspect)
        for rank, suspect in suspects.items()
    }


def explained_ns(listed: Sequence[Cause], late_ns: int) -> int:
    """CPU and GPU time pass side by side, so the kind that explains more counts."""
    by_kind: Counter[str] = Counter()
    for cause in listed:
        by_kind[cause.kind] += cause.excess_ns
    return min(max(by_kind[kind] for kind in KINDS), late_ns)


def _largest(own: Sequence[pa.Table], others: Sequence[pa.Table], suspect: Suspect) -> list[Cause]:
    table = pa.concat_tables([_SELF_TIMES.empty_table(), *own, *others])
    if not len(table):
        return []
    names, examples = group_rows(table.select(["kind", "name"]))
    sums_ns = np.zeros((2, len(examples)), np.int64)
    is_other = np.arange(len(table)) >= sum(map(len, own))
    np.add.at(sums_ns, (is_other.view(np.int8), names), to_numpy(table["self_ns"]))
    self_ns, others_ns = sums_ns[0], sums_ns[1] // len(suspect.peers)
    rows = np.flatnonzero(self_ns - others_ns > suspect.late_ns // _PARTS_OF_LATENESS)
    keys = (table[column].take(examples[rows]).to_pylist() for column in ("kind", "name"))
    found = map(Cause, *keys, *(times[rows].tolist() for times in (self_ns, others_ns, self_ns - others_ns)))
    return sorted(found, key=lambda cause: (-cause.excess_ns, cause))[:_MOST_ZONES]


def _self_times(part: Part, query: Query, named: Named | None) -> pa.Table:
    """Of each rank's own work, by its first context."""
    waits = part.shared(Waits)
    waiting = waits.not_own() | (waits.within(named.paths(part)) if named else False)
    self_ns = path_totals(Scan(part, query).only(part.paths_with("role", "work") & ~waiting))["self_ns"]
    paths = np.flatnonzero(self_ns)
    contexts = members(part)[part.path_contexts[paths]]
    keys = {"context": contexts, "kind": part.path_column("kind").take(paths)}
    table = pa.table([*keys.values(), part.path_column("stem").take(paths), self_ns[paths]], schema=_SELF_TIMES)
    sums = table.group_by(["context", "kind", "name"], use_threads=False).aggregate([("self_ns", "sum")])
    return sums.rename_columns(_SELF_TIMES.names)
