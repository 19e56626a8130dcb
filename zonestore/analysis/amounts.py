"""The count, total, least and greatest value of a measure, for each distinct value of some columns."""

from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa

from zonestore.analysis.summaries import Summary, merged_as_they_come
from zonestore.model.layers import LAYERS
from zonestore.native.arrays import Ints, group_rows, picked, to_numpy, totals_by
from zonestore.query.dataset import Dataset
from zonestore.query.measure import Amounts, Measure, amounts_by
from zonestore.query.part import Part
from zonestore.query.query import Query
from zonestore.query.rows import Rows
from zonestore.query.scan import Scan
from zonestore.query.totals import key_finder

_FIGURES = ("count", "total", "min", "max")
# The index holds floats, which are exact up to here.
_EXACT = 2.0**53


def amounts(dataset: Dataset, query: Query, keys: pa.Schema, measure: Measure) -> Summary:
    """Of the rows that have a value, complete or not. In no particular order."""
    return dataset.reduce(_merged, _of_part, query, keys, measure)


def _merged(pieces: Sequence[Summary]) -> Summary:
    keys = pa.concat_tables(piece.keys for piece in pieces).combine_chunks()
    groups, firsts = group_rows(keys)
    figures = (np.concatenate([to_numpy(piece.figures[name]) for piece in pieces]) for name in _FIGURES)
    return Summary(picked(keys, firsts), _added_up(groups, firsts, *figures))


def _added_up(groups: Ints, firsts: Ints, counts: Ints, totals: Amounts, least: Amounts, most: Amounts) -> pa.Table:
    lowest, highest = least[firsts], most[firsts]
    np.minimum.at(lowest, groups, least)
    np.maximum.at(highest, groups, most)
    sums = totals_by(groups, counts, len(firsts)), amounts_by(groups, totals, len(firsts))
    return pa.table([*sums, lowest, highest], _FIGURES)


def _of_part(part: Part, query: Query, keys: pa.Schema, measure: Measure) -> Summary:
    return merged_as_they_come(_merged, _pieces(Scan(part, query), keys, measure))


def _pieces(scan: Scan, keys: pa.Schema, measure: Measure) -> Iterator[Summary]:
    part, dtype = scan.part, np.float64 if pa.types.is_floating(measure.field.type) else np.int64
    yield Summary(keys.empty_table(), pa.table([np.zeros(0, np.int64), *np.zeros((3, 0), dtype)], _FIGURES))
    if measure.field.name == LAYERS[part.store.layer].measure and all(map(part.by_path, keys.names)):
        paths, counts, *figures = (part.store.array("measures", name) for name in ("path_id", *_FIGURES))
        if dtype is np.int64:
            scan.undecided[paths] |= counts * np.maximum(-figures[1], figures[2]) >= _EXACT
        whole = (scan.paths & ~scan.undecided)[paths]
        columns = [counts[whole], *(column[whole].astype(dtype) for column in figures)]
        yield Summary(part.path_table(keys, paths[whole]), pa.table(columns, _FIGURES))
        scan = scan.only(scan.undecided)
    find = key_finder(part, keys)

    def of_group(rows: Rows) -> list[Summary]:
        rows, values = measure.of(rows)
        if not len(rows):
            return []
        groups, firsts = find(rows)
        figures = _added_up(groups, firsts, np.ones(len(rows), np.int64), values, values, values)
        return [Summary(rows.take(firsts).table(keys), figures)]

    for found in scan.map(of_group, [*keys.names, measure.field.name]):
        yield from found
