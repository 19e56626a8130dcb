# mypy: disable-error-code="valid-type, untyped-decorator, attr-defined, index"
"""Joins columns into the lines of a CSV file."""

import cython
import numpy as np
import pyarrow as pa
from cython.cimports.libc.stdint import int32_t, int64_t, uint8_t
from cython.cimports.libc.string import memcpy
from cython.cimports.zonestore.native._buffers import DECIMAL_BYTES, Buffer, write_decimal

MOST_COMMAS = cython.declare(int64_t, 8)

Cells = cython.struct(
    integers=cython.pointer[cython.const[int64_t]],
    valid=cython.pointer[cython.const[uint8_t]],
    codes=cython.pointer[cython.const[int32_t]],
    offsets=cython.pointer[cython.const[int64_t]],
    text=cython.pointer[cython.const[uint8_t]],
    # One after this column, and one for each empty column that follows it.
    commas=int64_t,
)


@cython.final
@cython.cclass
class LineJoiner:
    """Add columns from left to right, then call `text`. Each has `count` values, and `count` is at least 1."""

    count: int64_t
    size: int64_t
    columns: Buffer
    # The arrays that `columns` point into.
    owners: list[object]

    def __init__(self, count: int64_t) -> None:
        self.count, self.size, self.columns, self.owners = count, 0, Buffer(), []

    def add_empty(self) -> None:
        columns: cython.pointer[Cells] = cython.cast(cython.pointer[Cells], self.columns.data)
        last: int64_t = self.columns.size // cython.cast(int64_t, cython.sizeof(Cells)) - 1
        if last >= 0 and columns[last].commas < MOST_COMMAS:
            columns[last].commas += 1
            self.size += self.count
        else:
            self.add(0)

    def add_integers(self, values: cython.const[int64_t][::1], valid: cython.const[uint8_t][::1]) -> None:
        """`valid` has a byte for each value, or is empty if no value is null."""
        if values.shape[0] != self.count or valid.shape[0] not in (0, self.count):
            raise IndexError("a column has a wrong length")
        column: cython.pointer[Cells] = self.add(self.count * DECIMAL_BYTES)
        column.integers = cython.address(values[0])
        if valid.shape[0]:
            column.valid = cython.address(valid[0])
        self.owners.append((values, valid))

    def add_texts(
        self, offsets: cython.const[int64_t][::1], text: cython.const[uint8_t][::1], codes: cython.const[int32_t][::1]
    ) -> None:
        """Each row's code picks a text that is already escaped."""
        size: int64_t = 0
        row: int64_t
        with cython.nogil:
            for row in range(self.count):
                if not 0 <= offsets[codes[row]] <= offsets[codes[row] + 1] <= text.shape[0]:
                    raise IndexError("a text lies outside its buffer")
                size += offsets[codes[row] + 1] - offsets[codes[row]]
        column: cython.pointer[Cells] = self.add(size)
        if size:
            column.codes, column.offsets = cython.address(codes[0]), cython.address(offsets[0])
            column.text = cython.address(text[0])
            self.owners.append((offsets, text, codes))

    def text(self) -> memoryview:
        array = np.frombuffer(pa.allocate_buffer(self.size + MOST_COMMAS), np.uint8)
        memory: uint8_t[::1] = array
        out: cython.pointer[uint8_t] = cython.address(memory[0])
        first: cython.pointer[Cells] = cython.cast(cython.pointer[Cells], self.columns.data)
        end: cython.pointer[Cells] = cython.cast(cython.pointer[Cells], self.columns.data + self.columns.size)
        row: int64_t
        with cython.nogil:
            for row in range(self.count):
                column: cython.pointer[Cells] = first
                while column < end:
                    if column.codes:
                        start: int64_t = column.offsets[column.codes[row]]
                        size: int64_t = column.offsets[column.codes[row] + 1] - start
                        memcpy(out, column.text + start, size)
                        out += size
                    elif column.integers != cython.NULL and (column.valid == cython.NULL or column.valid[row] != 0):
                        out = write_decimal(out, column.integers[row])
                    memcpy(out, b",,,,,,,,", 8)
                    out += column.commas
                    column += 1
                (out - 1)[0] = ord("\n")
        return array[: out - cython.address(memory[0])].data

    @cython.cfunc
    def add(self, size: int64_t) -> cython.pointer[Cells]:
        self.size += size + self.count
        column: cython.pointer[Cells] = cython.cast(cython.pointer[Cells], self.columns.extend(cython.sizeof(Cells)))
        column[0] = Cells(
            integers=cython.NULL, valid=cython.NULL, codes=cython.NULL, offsets=cython.NULL, text=cython.NULL, commas=1
        )
        return column
