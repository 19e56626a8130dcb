"""The figures of each distinct value of some columns, added up over all parts."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from zonestore.native.arrays import Ints, group_rows, to_numpy
from zonestore.query.dataset import Dataset
from zonestore.query.part import COUNTED, Part
from zonestore.query.query import Query
from zonestore.query.scan import Scan
from zonestore.query.totals import key_totals, path_totals

_ADDED = ("count", "timed", "total_ns", "self_ns", "sum_ns", "self_squares", "idle_ns")
_PIECES_BEFORE_MERGING = 64


class Summary(NamedTuple):
    """The figures of complete zones, a row for each distinct row of `keys`, in a form that merges.

    `timed` counts the zones with a duration, and `self_squares` gives the spread of their self times. `idle_ns` is the
    part of a name's total in which it only held the waits of an idle thread.
    """

    keys: pa.Table
    figures: pa.Table

    def take(self, rows: Ints) -> "Summary":
        return Summary(self.keys.take(rows), self.figures.take(rows))


def summary(dataset: Dataset, query: Query, keys: pa.Schema) -> Summary:
    """With the counted rows first, and then the largest total that is not idle."""
    import pyarrow.compute as pc

    found = dataset.reduce(merge_summaries, _summarise, query, keys)
    active = pc.subtract(found.figures["total_ns"], found.figures["idle_ns"])
    falling = [*([found.keys[COUNTED]] if COUNTED in keys.names else []), active, found.figures["count"]]
    columns = {str(at): column for at, column in enumerate([*falling, *found.keys.columns])}
    order = [(name, "descending" if at < len(falling) else "ascending") for at, name in enumerate(columns)]
    return found.take(pc.sort_indices(pa.table(columns), order))


def merge_summaries(pieces: Sequence[Summary]) -> Summary:
    keys, figures = (pa.concat_tables(tables) for tables in zip(*pieces, strict=True))
    groups, firsts = group_rows(keys)
    return Summary(keys.take(firsts), _added(figures, groups, len(firsts)))


def _added(figures: pa.Table, groups: Ints, size: int) -> pa.Table:
    def reduced(operation: np.ufunc, values: np.ndarray, initial: int) -> np.ndarray:
        result = np.full(size, initial, values.dtype)
        operation.at(result, groups, values)
        return result

    columns = {name: reduced(np.add, to_numpy(figures[name]), 0) for name in _ADDED}
    unknown = np.iinfo(np.int64).max
    shortest = np.where(to_numpy(figures["timed"]) > 0, to_numpy(figures["min_ns"]), unknown)
    columns["min_ns"] = reduced(np.minimum, shortest, unknown) % unknown
    columns["max_ns"] = reduced(np.maximum, to_numpy(figures["max_ns"]), 0)
    return pa.table(columns).select(figures.column_names)


def _summarise(part: Part, query: Query, keys: pa.Schema) -> Summary:
    scan = Scan(part, query)
    scan.paths &= part.path_complete
    across_names = any(condition.column == COUNTED for condition in query.selection.conditions)
    if not (across_names and part.path_idles.any()):
        return _of_scan(scan, keys)
    # Waits that are not counted must not come back through the totals of the zones around them.
    around, others = (_of_scan(scan.only(paths), keys) for paths in (part.path_idles, ~part.path_idles))
    own = {"total_ns": around.figures["self_ns"], "idle_ns": np.zeros(len(around.keys), np.int64)}
    figures = pa.table({name: own.get(name, around.figures[name]) for name in around.figures.column_names})
    return merge_summaries([others, Summary(around.keys, figures)])


def _of_scan(scan: Scan, keys: pa.Schema) -> Summary:
    part = scan.part
    if all(map(part.by_path, keys.names)):
        examples, row_of_path = part.path_rows(keys.names)
        totals = path_totals(scan, row_of_path)
        paths = np.flatnonzero(totals["count"])
        idle = {"idle_ns": np.maximum(totals["total_ns"] - totals["self_ns"], 0)[paths] * part.path_idles[paths]}
        figures = _added(pa.table(totals.columns(paths) | idle), row_of_path[paths], len(examples))
        used = np.flatnonzero(to_numpy(figures["count"]))
        return Summary(part.path_table(keys, examples[used]), figures.take(used))

    pieces: list[Summary] = []
    for distinct, totals in key_totals(scan, keys):
        pieces.append(Summary(distinct, pa.table(totals.columns() | {"idle_ns": 0 * totals["timed"]})))
        sizes = [len(piece.keys) for piece in pieces]
        if len(pieces) > _PIECES_BEFORE_MERGING and sum(sizes) > 2 * sizes[0]:
            pieces = [merge_summaries(pieces)]
    return merge_summaries(pieces)
