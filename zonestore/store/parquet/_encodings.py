# mypy: disable-error-code="valid-type, untyped-decorator, attr-defined, index, name-defined"
# ruff: noqa: F821
"""The values of a page, in the encodings that every Parquet reader has, and the way back for integers."""

from typing import Any, NamedTuple

import cython
import numpy as np
from cython.cimports.libc.stdint import int32_t, int64_t, uint8_t, uint64_t
from cython.cimports.libc.string import memcpy
from cython.cimports.zonestore.native._buffers import Buffer, TextView, reserve
from cython.cimports.zonestore.native._protobuf import Fields, fields_of, read_varint, write_varint


class Deltas(NamedTuple):
    data: bytes
    values: int


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def write_signed(out: cython.p_uchar, value: int64_t) -> cython.p_uchar:
    return write_varint(out, (value << 1) ^ (value >> 63))


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def write_block(out: cython.p_uchar, steps: cython.pointer[int32_t], count: cython.int) -> cython.p_uchar:
    """Takes up to `BLOCK` differences, and may overwrite 8 bytes past the end that it returns."""
    at: cython.int
    for at in range(count, BLOCK):
        steps[at] = steps[0]
    least: int32_t = steps[0]
    for at in range(BLOCK):
        least = min(least, steps[at])
    widths: cython.p_uchar = write_signed(out, least)
    out = widths + MINIBLOCKS
    miniblock: cython.int
    for miniblock in range(MINIBLOCKS):
        own: cython.pointer[int32_t] = steps + miniblock * MINIBLOCK
        used: int32_t = 0
        for at in range(MINIBLOCK):
            own[at] -= least
            used |= own[at]
        # The exponent of a double gives the number of bits.
        as_double: cython.double = used + 0.5
        word: uint64_t = 0
        memcpy(cython.address(word), cython.address(as_double), 8)
        width: cython.uint = (word >> 52) - 1022 if miniblock * MINIBLOCK < count else 0
        widths[miniblock] = width
        bits: cython.uint = 0
        word = 0
        for at in range(MINIBLOCK // 2 if width else 0):
            word |= (cython.cast(uint64_t, own[2 * at + 1]) << width | own[2 * at]) << bits
            memcpy(out, cython.address(word), 8)
            bits += 2 * width
            out += bits >> 3
            word >>= bits & ~7
            bits &= 7
    return out


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def small_steps(
    values: cython.pointer[cython.const[int64_t]], count: cython.int, steps: cython.pointer[int32_t]
) -> cython.int:
    """Each value less the one before it. Returns how many come before the first large step."""
    now: cython.pointer[uint64_t] = cython.cast(cython.pointer[uint64_t], values)
    before: cython.pointer[uint64_t] = now - 1
    at: cython.int
    if count == BLOCK:
        # Without a branch, and so with vector instructions.
        bits: uint64_t = 0
        for at in range(BLOCK):
            steps[at] = now[at] - before[at]
            bits |= now[at] - before[at] + STEPS // 2
        if bits < STEPS:
            return BLOCK
    for at in range(count):
        if now[at] - before[at] + STEPS // 2 >= STEPS:
            return at
        steps[at] = now[at] - before[at]
    return count


def deltas(values: cython.const[int64_t][::1]) -> Deltas:
    """DELTA_BINARY_PACKED, for the first values: as many as follow each other without a large step."""
    first: cython.pointer[cython.const[int64_t]] = cython.address(values[0])
    size: int64_t = values.shape[0]
    steps = cython.declare(int32_t[128])
    header = cython.declare(uint8_t[40])
    blocks: Buffer = Buffer()
    done: int64_t = 1
    count: cython.int = BLOCK
    with cython.nogil:
        reserve(blocks, 2 * size)
        while count == BLOCK:
            count = small_steps(first + done, min(BLOCK, size - done), steps)
            if count:
                end: cython.p_uchar = write_block(reserve(blocks, 4 * BLOCK + 2 * VARINT_BYTES), steps, count)
                blocks.size = end - blocks.data
            done += count
        end = write_signed(write_varint(write_varint(write_varint(header, BLOCK), MINIBLOCKS), done), first[0])
    start: cython.p_uchar = header
    return Deltas(start[: end - start] + blocks.data[: blocks.size], done)


def runs(codes: cython.const[int32_t][::1], lengths: cython.const[int64_t][::1], code_bytes: cython.int) -> bytes:
    """RLE: each code, repeated."""
    out: Buffer = Buffer()
    run: int64_t
    reserve(out, 0)
    for run in range(codes.shape[0]):
        end: cython.p_uchar = write_varint(reserve(out, VARINT_BYTES + 4), lengths[run] << 1)
        memcpy(end, cython.address(codes[run]), 4)
        out.size = end + min(code_bytes, 4) - out.data
    return out.data[: out.size]


def packed_header(groups: int64_t) -> bytes:
    """What precedes this many groups of 8 bit-packed values."""
    header = cython.declare(uint8_t[10])
    start: cython.p_uchar = header
    return start[: write_varint(start, groups << 1 | 1) - start]


def packed_codes(rows: cython.const[int32_t][::1], codes: cython.const[int32_t][::1], code_bytes: cython.int) -> Any:
    """The code of each row, bit-packed into whole bytes, in which zstd finds what repeats."""
    if not 1 <= code_bytes <= 4:
        raise ValueError(code_bytes)
    size: int64_t = -(-rows.shape[0] >> 3) * 8 * code_bytes
    array = np.zeros(size + 4, np.uint8)
    memory: uint8_t[::1] = array
    out: cython.p_uchar = cython.address(memory[0])
    row: int64_t
    with cython.nogil:
        for row in range(rows.shape[0]):
            memcpy(out + row * code_bytes, cython.address(codes[rows[row]]), 4)
    return array[:size]


def plain_texts(texts: Any) -> bytes:
    """PLAIN, for large strings or large binary values."""
    view: TextView = TextView(texts)
    out: Buffer = Buffer()
    count: int64_t = len(view)
    row: int64_t
    reserve(out, texts.nbytes)
    for row in range(count):
        out.append_int32(view.size(row))
        out.append(view.text(row), view.size(row))
    return out.data[: out.size]


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def from_zigzag(zigzag: uint64_t) -> uint64_t:
    return (zigzag >> 1) ^ (0 - (zigzag & 1))


def read_deltas(data: cython.const[uint8_t][::1], values: int64_t[::1]) -> bool:
    """Fills `values` from what `deltas` wrote. False if the data is anything else, or is cut short."""
    rest: Fields = fields_of(cython.address(data[0]), data.shape[0], cython.NULL)
    header = cython.declare(uint64_t[4])
    padded = cython.declare(uint8_t[136])
    out: cython.pointer[uint64_t] = cython.cast(cython.pointer[uint64_t], cython.address(values[0]))
    left: int64_t = values.shape[0] - 1
    at: cython.uint
    for at in range(4):
        if not read_varint(cython.address(rest), cython.address(header[at])):
            return False
    if header[0] != BLOCK or header[1] != MINIBLOCKS or header[2] != cython.cast(uint64_t, left + 1):
        return False
    value: uint64_t = from_zigzag(header[3])
    word: uint64_t = 0
    least: uint64_t = 0
    miniblock: cython.int = MINIBLOCKS
    widths: cython.p_const_uchar = rest.at
    out[0], out = value, out + 1
    with cython.nogil:
        while left > 0:
            if miniblock == MINIBLOCKS:
                if not read_varint(cython.address(rest), cython.address(least)) or rest.end - rest.at < MINIBLOCKS:
                    break
                least, widths, rest.at, miniblock = from_zigzag(least), rest.at, rest.at + MINIBLOCKS, 0
            width: cython.uint = widths[miniblock]
            size: int64_t = width * MINIBLOCK // 8
            if width > 32 or rest.end - rest.at < size:
                break
            # Each value is taken from a whole word, which must not reach past the end.
            bits: cython.p_const_uchar = rest.at
            if rest.end - rest.at < size + 8:
                bits = cython.cast(cython.p_uchar, memcpy(padded, rest.at, size))
            for at in range(min(left, MINIBLOCK)):
                memcpy(cython.address(word), bits + (at * width >> 3), 8)
                value += least + (word >> (at * width & 7) & ((cython.cast(uint64_t, 1) << width) - 1))
                out[at] = value
            left, out, rest.at, miniblock = left - MINIBLOCK, out + min(left, MINIBLOCK), rest.at + size, miniblock + 1
    return left <= 0


def read_codes(
    data: cython.const[uint8_t][::1],
    code_bytes: cython.int,
    dictionary: cython.const[int32_t][::1],
    values: int32_t[::1],
) -> bool:
    """Fills `values` from what `packed_codes` wrote, in one or two bytes. False if a code is out of range."""
    if not 1 <= code_bytes <= 2 or data.shape[0] < code_bytes * values.shape[0]:
        return False
    codes: cython.p_const_uchar = cython.address(data[0])
    high: cython.uint = 0xFF00 if code_bytes == 2 else 0
    row: cython.size_t
    with cython.nogil:
        for row in range(cython.cast(cython.size_t, values.shape[0])):
            code: cython.uint = codes[0] | codes[code_bytes - 1] << 8 & high
            if code >= dictionary.shape[0]:
                break
            values[row], codes = dictionary[code], codes + code_bytes
    return codes - cython.address(data[0]) == code_bytes * values.shape[0]
