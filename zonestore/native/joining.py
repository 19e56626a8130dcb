"""Joins the batches of a table that will be kept, such as that of the names, without holding it twice."""

from collections.abc import Iterable
from itertools import chain

import numpy as np
import pyarrow as pa

from zonestore.native.arrays import Ints, Mask, nulls, text_ends, to_numpy

_FEW_ROWS = 10_000


def joined(schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> pa.Table:
    """Each batch is let go before the next is asked for. Long columns of nulls share their memory."""
    batches = filter(len, batches)
    first = [batch for _, batch in zip(range(2), batches, strict=False)]
    if not first[1:]:
        table = pa.Table.from_batches(first, schema)
        if len(table) < _FEW_ROWS:
            return table
        return pa.table([nulls(len(own), own.type) if _is_null(own) else own for own in table.columns], schema=schema)
    columns = [_Texts() if pa.types.is_large_string(type) else _Values() for type in schema.types]
    for batch in chain((first.pop(0) for _ in range(2)), batches):
        for column, values in zip(columns, batch.columns, strict=True):
            column.add(values)
    return pa.table([column.whole() for column in columns], schema=schema)


def _is_null(values: pa.Array) -> bool:
    return bool(values.null_count == len(values))


class _Values:
    def __init__(self) -> None:
        self._pieces: list[pa.Array] = []

    def add(self, values: pa.Array) -> None:
        # A copy, since the columns of a batch may share one buffer.
        self._pieces.append(pa.concat_arrays([values]))

    def whole(self) -> pa.Array:
        return pa.concat_arrays(self._pieces)


class _Texts:
    def __init__(self) -> None:
        self._data = bytearray()
        self._sizes: list[Ints] = []
        self._valid: list[Mask] = []

    def add(self, values: pa.Array) -> None:
        self._valid.append(to_numpy(values.is_valid()))
        if _is_null(values):
            self._sizes.append(np.broadcast_to(0, len(values)))
        else:
            ends = text_ends(values)
            self._data += memoryview(values.buffers()[2])[ends[0] : ends[-1]]
            self._sizes.append(np.diff(ends))

    def whole(self) -> pa.Array:
        valid = np.concatenate(self._valid)
        if not valid.any():
            return nulls(len(valid), pa.large_string())
        buffers = np.packbits(valid, bitorder="little"), np.concatenate([[0], *self._sizes]).cumsum(), self._data
        return pa.Array.from_buffers(pa.large_string(), len(valid), list(map(pa.py_buffer, buffers)))
