"""The self time of the largest names in each rank of a job."""

from collections.abc import Sequence
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from zonestore.analysis.dataset import Dataset
from zonestore.analysis.part import Part
from zonestore.analysis.query import Query
from zonestore.analysis.scan import Scan
from zonestore.analysis.selection import Selection
from zonestore.analysis.totals import path_totals
from zonestore.model.contexts import Context
from zonestore.model.zone_event import KINDS

_NAMES_A_KIND = 8
_MOST_RANKS = 256


@dataclass(frozen=True)
class Ranks:
    numbers: list[int]
    left_out: int
    # By kind and name, the self time in each rank, or None where the rank has no such zone.
    self_ns: dict[tuple[str, str], list[int | None]]


def ranks(dataset: Dataset, selection: Selection, contexts: Sequence[Context]) -> Ranks | None:
    """None unless the contexts are of several ranks."""
    numbers = sorted({context.rank for context in contexts if context.rank is not None})
    if len(numbers) < 2:
        return None
    query = Query.of(dataset, selection.having("role", "in", ("work", "wait")))
    table = _summed(pa.concat_tables(dataset.map(_self_times, query)), "kind", "name", "rank")
    whole = _summed(table, "kind", "name").sort_by([("self_ns", "descending"), ("name", "ascending")])
    self_ns = {}
    for kind in KINDS:
        for name in whole.filter(pc.field("kind") == kind)["name"][:_NAMES_A_KIND].to_pylist():
            own = table.filter((pc.field("kind") == kind) & (pc.field("name") == name))
            by_rank = dict(zip(own["rank"].to_pylist(), own["self_ns"].to_pylist(), strict=True))
            self_ns[kind, name] = [by_rank.get(rank) for rank in numbers[:_MOST_RANKS]]
    return Ranks(numbers[:_MOST_RANKS], len(numbers[_MOST_RANKS:]), self_ns)


def _self_times(part: Part, query: Query) -> pa.Table:
    totals = path_totals(Scan(part, query))
    (paths,) = (totals["count"] * part.path_timed).nonzero()
    keys = {column: part.path_column(column).take(paths) for column in ("kind", "name", "rank")}
    return _summed(pa.table(keys | {"self_ns": totals["self_ns"][paths]}), *keys)


def _summed(table: pa.Table, *keys: str) -> pa.Table:
    sums = table.group_by(keys, use_threads=False).aggregate([("self_ns", "sum")])
    return sums.rename_columns([*keys, "self_ns"])
