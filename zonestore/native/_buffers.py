# mypy: disable-error-code="valid-type, untyped-decorator, attr-defined, index, has-type"
"""Columns that compiled readers fill without the GIL. `_buffers.pxd` declares them for other modules."""

from typing import Any

import cython
import numpy as np
import pyarrow as pa
from cython.cimports.libc.stdint import int32_t, int64_t, uint8_t, uint64_t
from cython.cimports.libc.stdlib import calloc, free, realloc
from cython.cimports.libc.string import memcmp, memcpy

GOLDEN = cython.declare(uint64_t, 0x9E3779B97F4A7C15)
LOW_HALF = cython.declare(uint64_t, 0xFFFFFFFF)
HEX = cython.declare(cython.p_char, b"0123456789abcdef")


class Buffer:
    """Bytes that grow at the end. Setting `size` lower takes bytes back."""

    def __dealloc__(self) -> None:
        free(self.data)

    def extend(self, size: int64_t) -> cython.pointer[uint8_t]:
        """Adds `size` bytes for the caller to fill. The pointer lasts until the buffer grows again."""
        if self.size + size >= self.room:
            room: int64_t = 2 * (self.size + size) + 64
            data: cython.p_void = realloc(self.data, room)
            if not data:
                raise MemoryError
            self.data, self.room = cython.cast(cython.pointer[uint8_t], data), room
        self.size += size
        return self.data + self.size - size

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
        digits = cython.declare(uint8_t[20])
        rest: uint64_t = value
        first: cython.int = 20
        if value < 0:
            Buffer.append_byte(self, ord("-"))
            rest = 0 - rest
        while rest or first == 20:
            first -= 1
            digits[first] = ord("0") + rest % 10
            rest //= 10
        return Buffer.append(self, cython.address(digits[first]), 20 - first)

    def append_json_string(self, text: cython.pointer[cython.const[uint8_t]], size: int64_t) -> cython.int:
        """Adds text in quotes, escaped. Bytes that are not UTF-8 pass through, for `Ingest.text` to replace."""
        out: cython.pointer[uint8_t] = Buffer.extend(self, 6 * size + 2)
        at: int64_t
        out[0] = ord('"')
        out += 1
        for at in range(size):
            if text[at] < ord(" "):
                memcpy(out, b"\\u00", 4)
                out[4], out[5] = HEX[text[at] >> 4], HEX[text[at] & 15]
                out += 6
                continue
            if text[at] == ord('"') or text[at] == ord("\\"):
                out[0] = ord("\\")
                out += 1
            out[0] = text[at]
            out += 1
        out[0] = ord('"')
        self.size = out + 1 - self.data
        return 0

    def copy(self, dtype: Any, first_byte: int64_t = 0) -> Any:
        """The contents as a numpy array, which may be of a structured type."""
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
        valid = pa.py_buffer(np.packbits(ends[1:] > ends[:-1], bitorder="little")) if empty_is_null else None
        buffers = [valid, pa.py_buffer(ends - ends[0]), pa.py_buffer(self.bytes.copy(np.uint8, ends[0]))]
        return pa.Array.from_buffers(pa.large_binary(), len(ends) - 1, buffers)

    def take(self, *, empty_is_null: bool = False) -> Any:
        """As `copy`, and empties the column."""
        array = self.copy(empty_is_null=empty_is_null)
        self.bytes.size, self.ends.size = 0, 8
        return array


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def hash_of(text: cython.pointer[cython.const[uint8_t]], size: int64_t) -> uint64_t:
    mixed: uint64_t = size
    word: uint64_t = 0
    while size >= 8:
        memcpy(cython.address(word), text, 8)
        mixed = (mixed ^ word) * GOLDEN
        mixed ^= mixed >> 29
        text += 8
        size -= 8
    word = 0
    while size:
        size -= 1
        word = word << 8 | text[size]
    mixed = (mixed ^ word) * GOLDEN
    return ((mixed ^ (mixed >> 32)) * GOLDEN) >> 32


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
        hashed: uint64_t = hash_of(cython.cast(cython.p_uchar, text), size)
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

    def values(self, first: int = 0) -> Any:
        """The strings from number `first` on, as an Arrow array of binary values."""
        return self.texts.copy(first)
