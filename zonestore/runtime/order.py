"""An order of rows by two integer columns, for `sort` and `merge`."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from zonestore.native._buffers import gathered
from zonestore.native._columns import ties_if_sorted
from zonestore.native.arrays import Ints, concat, to_numpy

_ROWS_WORTH_A_SLICE = 1000

# A row's values in the two columns.
Place = tuple[int, int]
# Given a table and some of its rows, the keys that order those rows, the most significant first.
TieBreak = Callable[[pa.Table, Ints], Sequence[NDArray[Any]]]


@dataclass(frozen=True)
class Order:
    """By `key` and then by `minor_key`. Rows that are equal in both go by `tie_break`, and then by `final_key`."""

    key: str
    minor_key: str
    final_key: str | None = None
    tie_break: TieBreak | None = None

    def columns(self, table: pa.Table) -> tuple[Ints, Ints]:
        return to_numpy(table[self.key]), to_numpy(table[self.minor_key])

    def place(self, table: pa.Table, row: int) -> Place:
        return table[self.key][row].as_py(), table[self.minor_key][row].as_py()

    def argsort(self, table: pa.Table) -> Ints | None:
        """The numbers of the rows in this order, or None if they are in it already."""
        (keys, minors), order = self.columns(table), None
        if (ties := ties_if_sorted(keys, minors)) is None:
            order = sorting(keys, minors)
            keys, minors = keys[order], minors[order]
            ties = ties_if_sorted(keys, minors)
        if not (self.final_key and len(ties)):
            return order
        is_tied = np.zeros(len(keys), bool)
        is_tied[ties] = is_tied[ties - 1] = True
        tied = np.flatnonzero(is_tied)
        rows = tied if order is None else order[tied]
        finer = (*(self.tie_break(table, rows) if self.tie_break else ()), to_numpy(table[self.final_key])[rows])
        rows = rows[np.lexsort((*reversed(finer), minors[tied], keys[tied]))]
        if order is None and np.array_equal(rows, tied):
            return None
        order = np.arange(len(keys)) if order is None else order
        order[tied] = rows
        return order


def sorting(keys: Ints, minors: Ints) -> Ints:
    """The rows in order of two keys. Equal ones keep their order. It is quick where most rows are in order."""
    if (count := _span(keys)) <= 1:
        return np.argsort(minors, kind="stable")
    # numpy sorts 16-bit numbers in linear time.
    order = np.argsort((keys - keys.min()).astype(np.uint16) if count <= 1 << 16 else keys, kind="stable")
    keys, minors = keys[order], minors[order]
    if ties_if_sorted(keys, minors) is not None:
        return order
    if count * (span := _span(minors)) >= 1 << 63:
        return order[np.lexsort((minors, keys))]
    # As one number, the rows of different keys need not be shuffled together first.
    return order[np.argsort((keys.astype(np.int64) - keys[0]) * span + (minors - minors.min()), kind="stable")]


def _span(values: Ints) -> int:
    return int(values.max()) - int(values.min()) + 1 if len(values) else 0


def taken(table: pa.Table, rows: Ints) -> pa.Table:
    """Without a copy if the rows are adjacent, and by slices if most are.

    The rows must come from sorting this table, since they are not checked against its length.
    """
    ends = np.flatnonzero(rows[1:] != rows[:-1] + 1) + 1
    if len(rows) and len(ends) * _ROWS_WORTH_A_SLICE <= len(rows):
        slices = [table.slice(rows[first], end - first) for first, end in pairwise([0, *ends.tolist(), len(rows)])]
        return concat(slices) if len(ends) else slices[0]
    import pyarrow.compute as pc

    indices = pa.array(rows)
    columns = [
        gathered(own, rows) if pa.types.is_large_string(own.type) else pc.take(own, indices, boundscheck=False)
        for own in table.columns
    ]
    return pa.table(columns, schema=table.schema)


def in_slices(table: pa.Table, rows: Ints | None, most_rows: int) -> Iterator[pa.Table]:
    """None stands for all rows as they are."""
    if rows is None:
        return (table.slice(first, most_rows) for first in range(0, len(table), most_rows))
    return (taken(table, rows[first : first + most_rows]) for first in range(0, len(rows), most_rows))
