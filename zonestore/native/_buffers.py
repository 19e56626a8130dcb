# mypy: disable-error-code="valid-type, untyped-decorator, attr-defined, index, has-type, name-defined"
# ruff: noqa: F821
"""Columns that compiled code fills and reads without the GIL. `_buffers.pxd` declares them for other modules."""

from typing import Any

import cython
import numpy as np
import pyarrow as pa
from cython.cimports.cpython.buffer import PyBUF_WRITE
from cython.cimports.cpython.memoryview import PyMemoryView_FromMemory
from cython.cimports.libc.stdint import int32_t, int64_t, uint8_t, uint64_t
from cython.cimports.libc.stdlib import calloc, free, realloc
from cython.cimports.libc.string import memcmp, memcpy
from cython.cimports.zonestore.native._hashing import mixed_text

from zonestore.native.arrays import contiguous, text_sizes, to_numpy

LOW_HALF = cython.declare(uint64_t, 0xFFFFFFFF)


class Buffer:
    """Bytes that grow at the end. Setting `size` lower takes bytes back."""

    def __dealloc__(self) -> None:
        free(self.data)

    def grow(self, size: int64_t) -> cython.int:
        if size < 0:
            raise ValueError("a buffer cannot grow by a negative size")
        room: int64_t = 2 * (self.size + size) + 64
        allow(self.data, self.room)
        data: cython.p_void = realloc(self.data, room)
        if not data:
            raise MemoryError
        self.data, self.room = cython.cast(cython.pointer[uint8_t], data), room
        forbid(self.data + self.size, room - self.size)
        return 0

    def extend(self, size: int64_t) -> cython.pointer[uint8_t]:
        """Adds `size` bytes for the caller to fill. The pointer lasts until the buffer grows again."""
        added: cython.pointer[uint8_t] = reserve(self, size)
        self.size += size
        return added

    def append(self, data: cython.pointer[cython.const[cython.void]], size: int64_t) -> cython.int:
        if size:
            memcpy(Buffer.extend(self, size), data, size)
        return 0

    def append_byte(self, value: uint8_t) -> cython.int:
        Buffer.extend(self, 1)[0] = value
        return 0

    def append_int32(self, value: int32_t) -> cython.int:
        memcpy(Buffer.extend(self, 4), cython.address(value), 4)
        return 0

    def append_int64(self, value: int64_t) -> cython.int:
        memcpy(Buffer.extend(self, 8), cython.address(value), 8)
        return 0

    def append_decimal(self, value: int64_t) -> cython.int:
        end: cython.p_uchar = write_decimal(reserve(self, DECIMAL_BYTES), value)
        self.size = end - self.data
        return 0

    def read_from(self, stream: Any, most: int64_t) -> int:
        """Appends up to this many bytes of a stream, and returns how many."""
        size: int64_t = stream.readinto(
            PyMemoryView_FromMemory(cython.cast(cython.p_char, reserve(self, most)), most, PyBUF_WRITE)
        )
        self.size += size
        return size

    def copy(self, dtype: Any, first_byte: int64_t = 0) -> Any:
        """The contents as a numpy array, which may be of a structured type."""
        if not 0 <= first_byte <= self.size:
            raise IndexError(first_byte)
        memory: uint8_t[::1] = np.frombuffer(pa.allocate_buffer(self.size - first_byte), np.uint8)
        if self.size > first_byte:
            with cython.nogil:
                memcpy(cython.address(memory[0]), self.data + first_byte, self.size - first_byte)
        return np.frombuffer(memory.base, dtype)

    def take(self, dtype: Any) -> Any:
        """As `copy`, and empties the buffer."""
        array = self.copy(dtype)
        self.size = 0
        return array

    def detach(self, dtype: Any) -> Any:
        """As `take`, but the array gets the memory itself. That spares a copy where the buffer is done with."""
        owner: Buffer = Buffer()
        reserve(self, 0)
        owner.data, owner.room, owner.size = self.data, self.room, self.size
        self.data, self.room, self.size = cython.NULL, 0, 0
        return np.frombuffer(pa.foreign_buffer(cython.cast(cython.size_t, owner.data), owner.size, owner), dtype)


class Texts:
    """A column of byte strings: append a row's text to `bytes`, then end the row."""

    def __cinit__(self) -> None:
        self.bytes, self.ends = Buffer(), Buffer()
        self.end_row()

    def end_row(self) -> cython.int:
        return self.ends.append_int64(self.bytes.size)

    def copy(self, first_row: int = 0, *, empty_is_null: bool = False) -> Any:
        """The rows as an Arrow array of binary values."""
        ends = self.ends.copy(np.int64, 8 * first_row)
        valid = pa.py_buffer(np.packbits(np.diff(ends) > 0, bitorder="little")) if empty_is_null else None
        buffers = [valid, pa.py_buffer(ends - ends[0]), pa.py_buffer(self.bytes.copy(np.uint8, ends[0]))]
        return pa.Array.from_buffers(pa.large_binary(), len(ends) - 1, buffers)

    def take(self, *, empty_is_null: bool = False) -> Any:
        """As `copy`, and empties the column."""
        array = self.copy(empty_is_null=empty_is_null)
        self.bytes.size, self.ends.size = 0, 8
        return array


class TextView:
    """Reads an Arrow array of large strings or large binary values. A null reads as empty."""

    def __init__(self, texts: Any) -> None:
        if texts.type not in (pa.large_string(), pa.large_binary()):
            raise TypeError(f"{texts.type} has no 64-bit offsets")
        texts = contiguous(texts)
        # Arrow allows a null to have bytes.
        if texts.null_count and text_sizes(texts)[to_numpy(texts.is_null())].any():
            texts = texts.fill_null(pa.scalar("", texts.type))
        _, ends, data = texts.buffers()
        self.ends = np.frombuffer(ends or bytes(8), np.int64, len(texts) + 1, 8 * texts.offset)
        self.data = np.frombuffer(data or b"\0", np.uint8)

    def __len__(self) -> int:
        return self.ends.shape[0] - 1

    def text(self, row: int64_t) -> cython.p_const_uchar:
        return cython.address(self.data[0]) + self.ends[row]

    def size(self, row: int64_t) -> int64_t:
        return self.ends[row + 1] - self.ends[row]


def gathered(texts: Any, rows: cython.const[int64_t][::1]) -> Any:
    """`take`, for a chunked array of large strings. Arrow would join the chunks first, and grow its result in steps."""
    chunks = [
        pa.Array.from_buffers(each.type, len(each), [None, *each.buffers()[1:]], 0, each.offset)
        for each in texts.chunks
    ]
    views = [TextView(chunk) for chunk in chunks if len(chunk)]
    view: TextView
    places: cython.size_t[::1] = np.empty(len(texts), np.uintp)
    sizes: int64_t[::1] = np.empty(len(texts), np.int64)
    ends: int64_t[::1] = np.zeros(rows.shape[0] + 1, np.int64)
    first: int64_t = 0
    row: int64_t
    for view in views:
        with cython.nogil:
            for row in range(view.ends.shape[0] - 1):
                places[first + row] = cython.cast(cython.size_t, cython.address(view.data[0]) + view.ends[row])
                sizes[first + row] = view.ends[row + 1] - view.ends[row]
        first += len(view)
    with cython.nogil:
        for row in range(rows.shape[0]):
            ends[row + 1] = ends[row] + sizes[rows[row]]
    data = pa.allocate_buffer(ends[rows.shape[0]])
    out: cython.p_uchar = cython.cast(cython.p_uchar, cython.cast(cython.size_t, data.address))
    with cython.nogil:
        for row in range(rows.shape[0]):
            memcpy(out + ends[row], cython.cast(cython.p_uchar, places[rows[row]]), ends[row + 1] - ends[row])
    valid = contiguous(texts.is_valid().take(np.asarray(rows))).buffers()[1] if texts.null_count else None
    return pa.Array.from_buffers(texts.type, rows.shape[0], [valid, pa.py_buffer(ends.base), data])


class Interner:
    """Numbers byte strings from 0, in the order in which they first appear."""

    def __cinit__(self) -> None:
        self.texts = Texts()
        self.texts.bytes.extend(0)
        self.grow()

    def __dealloc__(self) -> None:
        free(self.buckets)

    def intern(self, text: cython.pointer[cython.const[cython.void]], size: int64_t) -> int32_t:
        # A bucket holds a text's hash in its high half and its number plus 1 in the low half.
        hashed: uint64_t = mixed_text(0, cython.cast(cython.p_uchar, text), size) >> 32
        ends: cython.pointer[int64_t] = cython.cast(cython.pointer[int64_t], self.texts.ends.data)
        at: uint64_t = hashed & self.mask
        while self.buckets[at]:
            id: int32_t = (self.buckets[at] & LOW_HALF) - 1
            same: cython.bint = self.buckets[at] >> 32 == hashed and ends[id + 1] - ends[id] == size
            if same and (size == 0 or memcmp(self.texts.bytes.data + ends[id], text, size) == 0):
                return id
            at = (at + 1) & self.mask
        self.texts.bytes.append(text, size)
        self.texts.end_row()
        self.count += 1
        self.buckets[at] = hashed << 32 | self.count
        if cython.cast(uint64_t, self.count) > self.mask >> 1:
            self.grow()
        return self.count - 1

    def grow(self) -> cython.int:
        mask: uint64_t = 2 * self.mask + 1 if self.buckets else 255
        buckets: cython.pointer[uint64_t] = cython.cast(cython.pointer[uint64_t], calloc(mask + 1, 8))
        if not buckets:
            raise MemoryError
        old: uint64_t
        for old in range(self.mask + 1 if self.buckets else 0):
            if self.buckets[old]:
                at: uint64_t = (self.buckets[old] >> 32) & mask
                while buckets[at]:
                    at = (at + 1) & mask
                buckets[at] = self.buckets[old]
        free(self.buckets)
        self.buckets, self.mask = buckets, mask
        return 0

    def numbers(self, texts: Any, first: int64_t = 0, step: int64_t = 1) -> Any:
        """Interns some large binary values: all, or those of `texts[first::step]`."""
        view: TextView = TextView(texts)
        numbers: int32_t[::1] = np.empty(len(range(first, len(view), step)), np.int32)
        row: int64_t
        with cython.nogil:
            for row in range(numbers.shape[0]):
                numbers[row] = self.intern(view.text(first + row * step), view.size(first + row * step))
        return numbers.base

    def values(self, first: int = 0) -> Any:
        """The strings from number `first` on, as an Arrow array of binary values."""
        return self.texts.copy(first)

    def detach(self) -> Any:
        """As `values`, but the array gets the memory itself, and the interner starts afresh."""
        ends, data = self.texts.ends.detach(np.int64), self.texts.bytes.detach(np.uint8)
        free(self.buckets)
        self.buckets, self.count, self.texts = cython.NULL, 0, Texts()
        self.texts.bytes.extend(0)
        self.grow()
        return pa.Array.from_buffers(pa.large_binary(), len(ends) - 1, [None, pa.py_buffer(ends), pa.py_buffer(data)])
