"""Operations on whole columns, in numpy and Arrow."""

from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from itertools import pairwise, starmap
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from zonestore.native._columns import first_appearances, text_codes

Ints = NDArray[np.signedinteger[Any]]
Floats = NDArray[np.float64]
Mask = NDArray[np.bool_]

# glibc returns large freed blocks to the system, so the arrays of each row group would be paged in afresh. Freeing one
# larger block raises its threshold for that (see mallopt(3)). This block is never touched, so it costs no memory.
np.empty(16 << 20, np.uint8)

# What is passed on a batch at a time has about this size, however wide its rows are.
BATCH_BYTES = 4 << 20

# Most row groups have the same size, so their null columns can be shared.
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


def split_by(keys: Ints, values: Ints | None = None) -> list[Ints]:
    """For each distinct key, lowest first, the values of its rows in their order. Without values, those rows."""
    order = np.argsort(keys, kind="stable")
    return np.split(order if values is None else values[order], run_starts(keys[order])[1:]) if len(keys) else []


def places(keys: Ints) -> Ints:
    """For each row, how many before it have its key."""
    order = np.argsort(keys, kind="stable")
    firsts, found = run_starts(keys[order]), np.empty(len(keys), np.int64)
    found[order] = np.arange(len(keys)) - np.repeat(firsts, np.diff(firsts, append=len(keys)))
    return found


def median(values: Ints) -> int:
    """The lower one, since a mean of two would pass through a float."""
    return int(np.partition(values, middle := (len(values) - 1) // 2)[middle])


def unique(values: NDArray[Any]) -> NDArray[Any]:
    """The distinct values in order. `np.unique` is slower on many, and first spends 15 ms on importing `numpy.ma`."""
    ordered = np.sort(values)
    return ordered[run_starts(ordered)]


class Runs(NamedTuple):
    """A column as the value of each run of equal rows, and that run's length."""

    values: Ints
    lengths: Ints

    @classmethod
    def of(cls, column: Ints) -> "Runs":
        firsts = run_starts(column)
        return cls(column[firsts], np.append(firsts[1:], len(column)) - firsts)


def sums_by(groups: Ints, values: NDArray[Any], count: int = 0) -> Floats:
    """The sum of the values in each of at least `count` groups."""
    return np.bincount(groups, values, count).astype(np.float64, copy=False)


def totals_by(groups: Ints, values: Ints, count: int) -> Ints:
    """The same for whole numbers, which stay exact."""
    totals = np.zeros(count, np.int64)
    np.add.at(totals, groups, values)
    return totals


def least_by(groups: Ints, values: Floats, count: int) -> Floats:
    """The least value in each of `count` groups, or infinity."""
    least = np.full(count, np.inf)
    np.minimum.at(least, groups, values)
    return least


def union_length(starts: Ints, ends: Ints) -> int:
    """The length that some intervals cover together. They must be sorted by start."""
    reach = np.maximum.accumulate(ends)
    return int((reach - np.maximum(starts, np.append(starts[:1], reach[:-1]))).sum())


def group_rows(columns: pa.Table | Sequence[pa.Array | Ints]) -> tuple[Ints, Ints]:
    """Returns the group of each row, and the first row of each group. Groups are numbered as they first appear.

    Equal rows form a group, and nulls are equal. A numpy column must hold ids: small integers of -1 or more.
    This is our own code because pyarrow's `group_by` returns only the groups, and not the group of each row.
    """
    rows = len(columns[0])
    codes: Ints = np.zeros(rows, np.int64)
    size = 1
    for values, count in filter(None, map(_coded, columns)):
        if size * count >= 2**62:
            codes, size = _renumbered(codes)
        codes = values if size == 1 else codes.astype(np.int64, copy=False) * count + values
        size *= count
    if size > rows:
        codes, size = _renumbered(codes)
    return first_appearances(np.ascontiguousarray(codes), size)


def _coded(column: pa.Array | pa.ChunkedArray | Ints) -> tuple[Ints, int] | None:
    """A code for each value, and a number that all codes are below. None if the values are plainly all equal."""
    if isinstance(column, np.ndarray):
        return np.add(column, 1, dtype=np.int64), int(column.max(initial=0)) + 2
    array = contiguous(column)
    rows = len(array)
    if array.null_count == rows or (array.type == pa.bool_() and rows in (array.true_count, array.false_count)):
        return None
    if pa.types.is_large_string(array.type):
        codes, firsts = _text_codes(array)
        return (codes, len(firsts)) if len(firsts) > 1 else None
    encoded = array if pa.types.is_dictionary(array.type) else array.dictionary_encode()
    distinct = len(encoded.dictionary)
    if distinct == 1 and not encoded.null_count:
        return None
    indices = encoded.indices if encoded.indices.type in (pa.int32(), pa.uint32()) else encoded.indices.cast(pa.int64())
    return to_numpy(indices, null=distinct), distinct + 1


def _text_codes(texts: pa.Array) -> tuple[Ints, Ints]:
    valid = to_numpy(texts.is_valid()) if texts.null_count else np.ones(0, bool)
    return text_codes(text_ends(texts), np.frombuffer(texts.buffers()[2] or b"\0", np.uint8), valid.view(np.uint8))


def distinct_texts(columns: Sequence[pa.Array]) -> tuple[pa.Array, Ints]:
    """The distinct values of some columns, and for all of their rows the position among those.

    Names can take hundreds of megabytes, so it copies none where they are distinct and in one column.
    """
    others = [column for column in columns if len(column)]
    if len(others) > 1 and all(column.equals(others[0]) for column in others[1:]):
        texts, codes = distinct_texts(others[:1])
        return texts, np.tile(codes, len(others))
    texts = pa.concat_arrays(others) if len(others) > 1 else (others or columns)[0]
    codes, firsts = _text_codes(texts)
    return picked(texts, firsts), codes


def picked(values: Any, rows: Ints) -> Any:
    """`take`, without a copy if that is all rows in order."""
    return values if len(rows) == len(values) and np.array_equal(rows, np.arange(len(rows))) else values.take(rows)


def each_text(column: pa.Array | pa.ChunkedArray, text_of: Callable[[Any], str | None]) -> pa.Array:
    """A text for each value that is not null, worked out once for each distinct one."""
    coded = contiguous(column).dictionary_encode()
    return pa.array(map(text_of, coded.dictionary.to_pylist()), pa.large_string()).take(coded.indices)


def extracted(pattern: str, *columns: pa.Array) -> pa.Array:
    """For each row, the pattern's one named group in the first of some texts that matches."""
    import pyarrow.compute as pc

    return pc.coalesce(*(pc.struct_field(pc.extract_regex(texts, pattern), 0) for texts in columns))


def text_sizes(texts: pa.Array | pa.ChunkedArray) -> Ints:
    """In bytes, for large strings."""
    return np.diff(text_ends(contiguous(texts)))


def text_ends(texts: pa.Array) -> Ints:
    """Where each begins in its buffer, and where the last one ends."""
    return np.frombuffer(texts.buffers()[1] or bytes(8), np.int64, len(texts) + 1, 8 * texts.offset)


def slices_of(sizes: Ints, most: int = BATCH_BYTES) -> list[slice]:
    """Divides rows of these sizes into runs, each of which passes `most` by less than its last row."""
    return list(starmap(slice, pairwise([*run_starts((np.cumsum(sizes) - sizes) // most).tolist(), len(sizes)])))


def in_pieces(batch: pa.RecordBatch) -> Iterator[pa.RecordBatch]:
    """Slices whose texts take about `BATCH_BYTES`."""
    sizes = [_row_bytes(column) for column in batch.columns if column.null_count < len(column)]
    if not (sizes := [size for size in sizes if size is not None]):
        return iter([batch])
    return (batch[rows] for rows in slices_of(sum(sizes[1:], sizes[0])))


def _row_bytes(column: pa.Array) -> Ints | None:
    if pa.types.is_large_list(column.type) and (sizes := _row_bytes(column.values)) is not None:
        return np.diff(np.append(0, np.cumsum(sizes))[to_numpy(column.offsets)])
    return text_sizes(column) if pa.types.is_large_string(column.type) else None


def _renumbered(codes: Ints) -> tuple[Ints, int]:
    encoded = pa.array(codes).dictionary_encode()
    return to_numpy(encoded.indices), len(encoded.dictionary)


def positions_in(distinct: pa.Table, rows: pa.Table) -> Ints:
    """For each row, which row of `distinct` equals it, or -1. Nulls are equal."""
    if distinct.equals(rows):
        return np.arange(len(rows))
    numbers = group_rows(pa.concat_tables([distinct, rows]))[0][len(distinct) :]
    return np.where(numbers < len(distinct), numbers, -1)


def concat(tables: Sequence[pa.Table]) -> pa.Table:
    """Tables as one contiguous table, with nulls where one of them lacks a column."""
    return chained(tables).combine_chunks()


def chained(tables: Sequence[pa.Table]) -> pa.Table:
    """The same without a copy."""
    return pa.concat_tables(tables, promote_options="default")
