"""Figures for each kind and name, or for each kind and value of any other column."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from zonestore.analysis.dataset import Dataset
from zonestore.analysis.part import Part
from zonestore.analysis.query import Query
from zonestore.analysis.rows import Rows
from zonestore.analysis.scan import Scan
from zonestore.analysis.selection import Selection
from zonestore.analysis.totals import Totals, key_totals, path_totals
from zonestore.model.arrays import Ints, Mask, contiguous, to_arrow, to_numpy
from zonestore.model.zone_event import KINDS, TEXT

_FIGURES = ("count", "total_ns", "self_ns", "min_ns", "mean_ns", "max_ns")
_ADDED = ("count", "timed", "total_ns", "self_ns", "whole_ns", "self_squares")
_PIECES_BEFORE_MERGING = 64


def stats(
    dataset: Dataset,
    selection: Selection,
    by: str = "name",
    percentiles: Sequence[float | str] = (),
    *,
    group_names: bool = False,
) -> pa.Table:
    """A row for each kind and key, largest total first."""
    query = Query.of(dataset, selection)
    key = query.field("stem" if group_names and by == "name" else by)
    table = summary(dataset, query, key)
    counts, timed, whole = (to_numpy(table[name]) for name in ("count", "timed", "whole_ns"))
    figures = {name: to_numpy(table[name]) for name in ("total_ns", "self_ns", "min_ns", "max_ns")}
    figures["mean_ns"] = (whole + timed // 2) // np.maximum(timed, 1)
    columns = {"kind": pa.array(KINDS, TEXT).take(to_numpy(table["gpu"]).view(np.int8))}
    # A key that is also the name of a figure, such as `self_ns`, must not take that figure's place.
    columns[f"by_{by}" if by in _FIGURES else by] = table["key"]
    columns |= {name: counts if name == "count" else to_arrow(figures[name], timed > 0) for name in _FIGURES}
    if percentiles:
        from zonestore.analysis.percentiles import percentile_columns

        columns |= percentile_columns(dataset, query, key, table, percentiles)
    return pa.table(columns)


def summary(dataset: Dataset, query: Query, key: pa.Field) -> pa.Table:
    """The complete zones for each `gpu` and `key`, largest total first, in a form that merges.

    `timed` counts those with a duration, `whole_ns` is their unclipped total, and `self_squares` gives the spread
    of their self times.
    """
    table = dataset.reduce(merge_summaries, _summarise, query, key)
    order = [("total_ns", "descending"), ("count", "descending"), ("gpu", "ascending"), ("key", "ascending")]
    return table.sort_by(order)


def merge_summaries(pieces: Sequence[pa.Table]) -> pa.Table:
    table = pa.concat_tables(pieces)
    keys = contiguous(table["key"]).dictionary_encode(null_encoding="encode")
    codes, groups = np.unique(to_numpy(keys.indices) * np.int64(2) + to_numpy(table["gpu"]), return_inverse=True)
    columns = {"gpu": codes % 2 == 1, "key": keys.dictionary.take(codes // 2)}
    for name in _ADDED:
        columns[name] = _reduced(np.add, groups, len(codes), to_numpy(table[name]), 0)
    unknown = np.iinfo(np.int64).max
    shortest = np.where(to_numpy(table["timed"]) > 0, to_numpy(table["min_ns"]), unknown)
    columns["min_ns"] = _reduced(np.minimum, groups, len(codes), shortest, unknown) % unknown
    columns["max_ns"] = _reduced(np.maximum, groups, len(codes), to_numpy(table["max_ns"]), 0)
    return pa.table(columns).select(table.column_names)


def _reduced(operation: np.ufunc, groups: Ints, size: int, values: np.ndarray, initial: int) -> np.ndarray:
    result = np.full(size, initial, values.dtype)
    operation.at(result, groups, values)
    return result


def _summarise(part: Part, query: Query, key: pa.Field) -> pa.Table:
    scan = Scan(part, query)
    scan.paths &= part.path_complete
    if part.by_path(key.name):
        totals = path_totals(scan)
        paths = np.flatnonzero(totals["count"])
        keys = part.path_column(key.name).take(paths)
        return merge_summaries([_piece(part.path_on_gpu[paths], keys, part.path_timed[paths], totals, paths)])

    def of_group(rows: Rows) -> list[pa.Table]:
        timed = rows.durations_ns >= 0
        pieces = []
        for has_times in np.unique(timed):
            keys, totals = key_totals(rows.where(timed == has_times), key)
            on_gpu, every = np.full(len(keys), part.path_on_gpu[rows.block.path[0]]), np.arange(len(keys))
            pieces.append(_piece(on_gpu, keys, np.full(len(keys), has_times), totals, every))
        return pieces

    nothing = np.zeros(0, bool)
    pieces = [_piece(nothing, pa.array([], key.type), nothing, Totals(0), np.arange(0))]
    for more in scan.map(of_group):
        pieces += more
        if len(pieces) > _PIECES_BEFORE_MERGING and sum(map(len, pieces)) > 2 * len(pieces[0]):
            pieces = [merge_summaries(pieces)]
    return merge_summaries(pieces)


def _piece(on_gpu: Mask, keys: pa.Array, timed: Mask, totals: Totals, rows: Ints) -> pa.Table:
    return pa.table({"gpu": on_gpu, "key": keys, "timed": totals["count"][rows] * timed} | totals.columns(rows))
