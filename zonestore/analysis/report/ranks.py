"""The stragglers of a job, and the self time of the largest names in each of its ranks."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from zonestore.analysis.ranks.members import members
from zonestore.analysis.ranks.stragglers import Stragglers, TooFewRanksError, stragglers
from zonestore.model.contexts import Context
from zonestore.model.zone_event import KINDS
from zonestore.native.arrays import Ints, Mask, to_numpy, unique
from zonestore.query.dataset import Dataset
from zonestore.query.part import Part
from zonestore.query.query import Query
from zonestore.query.scan import Scan
from zonestore.query.selection import Selection
from zonestore.query.totals import path_totals

_NAMES_A_KIND = 8
_MOST_RANKS = 1024


class Row(NamedTuple):
    kind: str
    name: str
    # In each rank that is shown, or None where it has no such zone.
    self_ns: list[int | None]
    # Of all ranks that have such a zone, also those left out.
    least_ns: int
    median_ns: int
    most_ns: int
    most_in: int | str


@dataclass(frozen=True)
class Ranks:
    # Numbers, or the names of processes where the files state no ranks.
    ranks: list[int | str]
    left_out: int
    rows: list[Row]
    # None where the ranks have no collective, send or receive.
    stragglers: Stragglers | None


def ranks(dataset: Dataset, selection: Selection, contexts: Sequence[Context], key: str) -> Ranks | None:
    """None unless the contexts are of several ranks."""
    numbered = any(context.rank is not None for context in contexts)
    if len({c.rank for c in contexts} - {None} if numbered else [c for c in contexts if c.kind == "cpu"]) < 2:
        return None
    query = Query.of(dataset, selection.counted())
    table = _summed(pa.concat_tables(dataset.map(_self_times, query, key, numbered)), "kind", "name", "rank")
    present = set(table["rank"].unique().to_pylist())
    every = sorted(present) if numbered else [context.name for context in contexts if context.name in present]
    if len(every) < 2:
        return None
    whole = _summed(table, "kind", "name").sort_by([("self_ns", "descending"), ("name", "ascending")])
    rows = []
    for kind in KINDS:
        for name in whole.filter(pc.field("kind") == kind)["name"][:_NAMES_A_KIND].to_pylist():
            own = table.filter((pc.field("kind") == kind) & (pc.field("name") == name)).sort_by("self_ns")
            whose, times = own["rank"].to_pylist(), own["self_ns"].to_pylist()
            shown = list(map(dict(zip(whose, times, strict=True)).get, every[:_MOST_RANKS]))
            rows.append(Row(kind, name, shown, times[0], times[(len(times) - 1) // 2], times[-1], whose[-1]))
    # Processes without ranks must also run the same program.
    if not numbered and 2 * sum(sum(ns is not None for ns in row.self_ns) > 1 for row in rows) <= len(rows):
        return None
    return Ranks(every[:_MOST_RANKS], len(every[_MOST_RANKS:]), rows, _stragglers(dataset, selection, every))


def _stragglers(dataset: Dataset, selection: Selection, shown: Sequence[int | str]) -> Stragglers | None:
    try:
        found = stragglers(dataset, selection)
    except TooFewRanksError:
        return None
    # A filtered page names no rank whose zones it leaves out.
    ranks = found.table["rank" if isinstance(shown[0], int) else "context"].to_pylist()
    return found if not selection or set(ranks) <= set(shown) else None


def _self_times(part: Part, query: Query, key: str, numbered: bool) -> pa.Table:
    totals = path_totals(Scan(part, query))
    (paths,) = (totals["count"] * part.path_timed).nonzero()
    if numbered:
        whose = part.path_column("rank").take(paths)
    else:
        owners = members(part)[part.path_contexts[paths]]
        whose = part.contexts["name"].take(pa.array(owners, mask=~_like_ranks(part, paths, owners)))
    keys = {"kind": part.path_column("kind").take(paths), "name": part.path_column(key).take(paths), "rank": whose}
    table = pa.table(keys | {"self_ns": totals["self_ns"][paths]})
    return _summed(table.filter(whose.is_valid()), *keys)


def _like_ranks(part: Part, paths: Ints, owners: Ints) -> Mask:
    """A process with a GPU, or alone in its recording. The many processes of a system trace make no job."""
    on_gpu = part.path_on_gpu[paths]
    processes = unique(owners[~on_gpu])
    recordings = to_numpy(part.contexts["recording"])[processes]
    alone = np.bincount(recordings)[recordings] == 1
    return np.isin(owners, processes[alone | np.isin(processes, owners[on_gpu])])


def _summed(table: pa.Table, *keys: str) -> pa.Table:
    sums = table.group_by(keys, use_threads=False).aggregate([("self_ns", "sum")])
    return sums.rename_columns([*keys, "self_ns"])
