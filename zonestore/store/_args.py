# mypy: disable-error-code="valid-type, untyped-decorator"
"""Packs JSON arguments so that they repeat.

Profilers put counters in every zone's arguments ("External id", "correlation"). With each integer replaced by
its difference from the last one under the same key, few distinct texts remain, and Parquet's dictionary holds
each once. An integer becomes MARK, a byte that stands for its key, and the difference as a zigzag varint.
"""

from typing import Any

import cython
import numpy as np
from cython.cimports.libc.stdint import int32_t, int64_t, uint8_t, uint64_t
from cython.cimports.libc.string import memchr, memcpy, memset
from cython.cimports.zonestore.native._buffers import DECIMAL_BYTES, Buffer, Interner, reserve, write_decimal
from cython.cimports.zonestore.native._hashing import scattered
from cython.cimports.zonestore.native._protobuf import Fields, fields_of, read_varint, write_varint
from cython.cimports.zonestore.native.vectors import VECTOR_BYTES, bytes_before

MARK = cython.declare(uint8_t, 1)
LITERAL = cython.declare(uint8_t, 255)  # after MARK: the text itself held that byte
MAX_DIGITS = cython.declare(cython.int, 18)
ONES = cython.declare(uint64_t, 0x0101010101010101)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def matches(word: uint64_t, byte: uint8_t) -> uint64_t:
    """The lowest bit that is set, if any, is the high bit of the word's first such byte."""
    word ^= ONES * byte
    return (word - ONES) & ~word & (ONES << 7)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def key_slot(text: cython.p_const_uchar, quote: int64_t) -> uint8_t:
    """A hash of up to 16 last bytes of the key that ends at `quote`. Keys that collide only pack less well."""
    hashed: uint64_t = 0
    word: uint64_t = 0
    for _ in range(2):
        if quote >= 8:
            memcpy(cython.address(word), text + quote - 8, 8)
            if not matches(word, ord('"')):
                hashed, quote = scattered(hashed + word), quote - 8
                continue
        while quote and text[quote - 1] != ord('"'):
            quote -= 1
            hashed = scattered(hashed + text[quote])
    return (hashed >> 32) * 251 >> 32


def pack(
    offsets: cython.const[int64_t][::1], source: cython.const[uint8_t][::1], valid: cython.const[uint8_t][::1]
) -> tuple[Any, Any]:
    """Returns the distinct packed texts, and each valid row's position among them."""
    if offsets[offsets.shape[0] - 1] > source.shape[0]:
        raise IndexError("the arguments do not fit their buffer")
    text: cython.p_const_uchar = cython.address(source[0]) if source.shape[0] else cython.NULL
    codes: int32_t[::1] = np.zeros(valid.shape[0], np.int32)
    distinct: Interner = Interner()
    scratch: Buffer = Buffer()
    last = cython.declare(int64_t[256])
    row: int64_t
    with cython.nogil:
        memset(last, 0, 256 * 8)
        for row in range(valid.shape[0]):
            if valid[row]:
                size: int64_t = offsets[row + 1] - offsets[row]
                # `":0,` grows most, to 14 bytes.
                packed: cython.p_uchar = reserve(scratch, 4 * size + VECTOR_BYTES)
                size = pack_one(text + offsets[row], size, source.shape[0] - offsets[row], last, packed)
                codes[row] = distinct.intern(packed, size)
    return distinct.detach(), codes.base


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def pack_one(
    text: cython.p_const_uchar, end: int64_t, readable: int64_t, last: cython.pointer[int64_t], packed: cython.p_uchar
) -> int64_t:
    """Returns the packed size. Text is copied in vectors, up to a colon or a MARK."""
    at: int64_t = 0
    out: int64_t = 0
    while at < end:
        length: int64_t = 1
        if readable - at >= VECTOR_BYTES:
            memcpy(packed + out, text + at, VECTOR_BYTES)
            length = bytes_before(text + at, ord(":"), MARK, MARK)
            if length == VECTOR_BYTES and end - at > VECTOR_BYTES:
                at, out = at + VECTOR_BYTES, out + VECTOR_BYTES
                continue
            length = min(length + 1, end - at)
        at, out = at + length, out + length
        byte: uint8_t = text[at - 1]
        packed[out - 1] = byte
        if byte == MARK:
            packed[out] = LITERAL
            out += 1
        if byte != ord(":") or at < 2 or text[at - 2] != ord('"'):
            continue
        quote: int64_t = at - 2
        if at < end and text[at] == ord(" "):
            packed[out] = ord(" ")
            at, out = at + 1, out + 1
        digit: int64_t = at
        value: int64_t = 0
        while digit < end and ord("0") <= text[digit] <= ord("9") and digit - at < MAX_DIGITS:
            value = value * 10 + text[digit] - ord("0")
            digit += 1
        if digit == at or digit == end or (text[at] == ord("0") and digit - at > 1):
            continue
        if text[digit] != ord(",") and text[digit] != ord("}") and text[digit] > ord(" "):
            continue
        slot: uint8_t = key_slot(text, quote)
        step: uint64_t = ((value - last[slot]) << 1) ^ ((value - last[slot]) >> 63)
        last[slot] = value
        packed[out], packed[out + 1] = MARK, slot
        at, out = digit, write_varint(packed + out + 2, step) - packed
    return out


def unpack(
    packed_offsets: cython.const[int64_t][::1],
    packed: cython.const[uint8_t][::1],
    offsets: int64_t[::1],
    text: uint8_t[::1],
) -> None:
    """`text` needs the room of `packed`, and 20 bytes more for each MARK in it."""
    last = cython.declare(uint64_t[256])
    mark: cython.pointer[cython.const[uint8_t]]
    row: cython.Py_ssize_t
    out: int64_t = 0
    at: int64_t
    end: int64_t
    plain: int64_t
    step: uint64_t = 0
    slot: uint8_t
    with cython.nogil:
        memset(last, 0, 256 * 8)
        offsets[0] = 0
        for row in range(packed_offsets.shape[0] - 1):
            at, end = packed_offsets[row], packed_offsets[row + 1]
            while at < end:
                mark = cython.cast(cython.p_uchar, memchr(cython.address(packed[at]), MARK, end - at))
                plain = mark - cython.address(packed[at]) if mark else end - at
                memcpy(cython.address(text[out]), cython.address(packed[at]), plain)
                out += plain
                at += plain + 2
                if at > end:
                    break
                slot = packed[at - 1]
                if slot == LITERAL:
                    text[out] = MARK
                    out += 1
                    continue
                rest: Fields = fields_of(cython.address(packed[at - 1]) + 1, end - at, cython.NULL)
                if not read_varint(cython.address(rest), cython.address(step)):
                    break
                at = end - (rest.end - rest.at)
                last[slot] += (step >> 1) ^ (0 - (step & 1))
                number: cython.p_uchar = cython.address(text[out + DECIMAL_BYTES - 1]) - (DECIMAL_BYTES - 1)
                out += write_decimal(number, last[slot]) - number
            offsets[row + 1] = out
