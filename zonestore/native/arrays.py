"""Moving whole columns between numpy and Arrow."""

from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

Ints = NDArray[np.signedinteger[Any]]
Mask = NDArray[np.bool_]

# glibc hands freed memory back to the system until it has seen a larger block freed (see mallopt(3)). Without this
# one, which is never touched, the arrays of each row group would be paged in afresh.
np.empty(16 << 20, np.uint8)

# Most row groups are of one size.
nulls = lru_cache(8)(pa.nulls)


def contiguous(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    """One array, copied only if the column is in several pieces."""
    if isinstance(column, pa.Array):
        return column
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


def to_numpy(column: pa.Array | pa.ChunkedArray, null: int = 0) -> NDArray[Any]:
    """The values of a numeric or boolean column, with `null` where it has none."""
    array = contiguous(column)
    if array.null_count:
        array = array.fill_null(pa.scalar(null).cast(array.type))
    return array.to_numpy(zero_copy_only=False)


def to_arrow(values: NDArray[Any], valid: Mask) -> pa.Array:
    """Numbers as an Arrow array that shares their memory and is null where they are not `valid`."""
    bitmap = None if valid.all() else pa.py_buffer(np.packbits(valid, bitorder="little"))
    data = pa.py_buffer(np.ascontiguousarray(values))
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), [bitmap, data])


def run_starts(*keys: NDArray[Any]) -> Ints:
    """The rows at which any of the keys differs from the row before, row 0 included."""
    changed = np.zeros(len(keys[0]), bool)
    changed[:1] = True
    for key in keys:
        changed[1:] |= key[1:] != key[:-1]
    return np.flatnonzero(changed)


def union_length(starts: Ints, ends: Ints) -> int:
    """What some intervals cover together. They are in order of start."""
    reach = np.maximum.accumulate(ends)
    return int((reach - np.maximum(starts, np.append(starts[:1], reach[:-1]))).sum())


def distinct_rows(*columns: Ints) -> tuple[Ints, Ints]:
    """For integer columns of -1 or more: one row for each distinct combination, and each row's combination."""
    codes = np.zeros(len(columns[0]), np.int64)
    count = min(len(codes), 1)
    for column in columns:
        coded = pa.array(codes * (int(column.max(initial=0)) + 2) + column).dictionary_encode()
        codes, count = to_numpy(coded.indices).astype(np.int64), len(coded.dictionary)
    rows = np.empty(count, np.int64)
    rows[codes] = np.arange(len(codes))
    return rows, codes


def group_rows(table: pa.Table | list[pa.Array]) -> tuple[Ints, Ints]:
    """A number for each row that equal rows share, in order of first appearance, and the first row of each."""
    columns = list(map(contiguous, table))
    rows = len(columns[0])
    codes, size = np.zeros(rows, np.int64), 1
    for column in columns:
        if column.null_count == rows or (column.type == pa.bool_() and rows in (column.true_count, column.false_count)):
            continue
        encoded = column if pa.types.is_dictionary(column.type) else column.dictionary_encode()
        values = len(encoded.dictionary)
        if values > 1 or encoded.null_count:
            if size * (values + 1) >= 2**62:
                codes, size = _renumbered(codes)
            indices = to_numpy(encoded.indices.cast(pa.int64()), values)
            codes = indices if size == 1 else codes * (values + 1) + indices
            size *= values + 1
    if size > rows:
        codes, size = _renumbered(codes)
    firsts = np.full(size, rows, np.intp)
    np.minimum.at(firsts, codes, np.arange(rows))
    examples = np.sort(firsts[firsts < rows])
    numbers = np.empty(size, np.int64)
    numbers[codes[examples]] = np.arange(len(examples))
    return numbers.take(codes), examples


def _renumbered(codes: Ints) -> tuple[np.ndarray[tuple[int], np.dtype[np.int64]], int]:
    encoded = pa.array(codes).dictionary_encode()
    return to_numpy(encoded.indices).astype(np.int64), len(encoded.dictionary)


def positions_in(distinct: pa.Table, rows: pa.Table) -> Ints:
    """For each row, which row of `distinct` equals it, or -1. Nulls are equal."""
    numbers = group_rows(pa.concat_tables([distinct, rows]))[0][len(distinct) :]
    return np.where(numbers < len(distinct), numbers, -1)
