# mypy: disable-error-code="valid-type, untyped-decorator"
"""Packs JSON arguments so that they repeat.

Profilers put counters in every zone's arguments ("External id", "correlation"). With each integer replaced by
its difference from the last one under the same key, few distinct texts remain, and Parquet's dictionary holds
each once. An integer becomes MARK, a byte that stands for its key, and the difference as a zigzag varint.
"""

import cython
from cython.cimports.libc.stdint import int64_t, uint8_t, uint64_t
from cython.cimports.libc.string import memchr, memcpy, memset
from cython.cimports.zonestore.native._buffers import DECIMAL_BYTES, write_decimal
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
def key_slot(text: cython.pointer[cython.const[uint8_t]], first: int64_t, quote: int64_t) -> uint8_t:
    """A hash of up to 16 last bytes of the key that ends at `quote`. Keys that collide only pack less well."""
    hashed: uint64_t = 0
    word: uint64_t = 0
    for _ in range(2):
        if quote - first >= 8:
            memcpy(cython.address(word), text + quote - 8, 8)
            if not matches(word, ord('"')):
                hashed, quote = scattered(hashed + word), quote - 8
                continue
        while quote > first and text[quote - 1] != ord('"'):
            quote -= 1
            hashed = scattered(hashed + text[quote])
    return (hashed >> 32) * 251 >> 32


def pack(
    offsets: cython.const[int64_t][::1],
    source: cython.const[uint8_t][::1],
    packed_offsets: int64_t[::1],
    target: uint8_t[::1],
) -> None:
    """`target` needs more than twice the room of `source`. Text is copied in vectors, up to a colon or a MARK."""
    last_end: int64_t = offsets[offsets.shape[0] - 1]
    if last_end > source.shape[0] or target.shape[0] <= 2 * (last_end - offsets[0]):
        raise IndexError("the arguments do not fit their buffers")
    text: cython.p_const_uchar = cython.address(source[0]) if source.shape[0] else cython.NULL
    packed: cython.p_uchar = cython.address(target[0])
    length: int64_t
    colon: int64_t
    last = cython.declare(int64_t[256])
    row: cython.Py_ssize_t
    out: int64_t = 0
    at: int64_t
    end: int64_t
    digit: int64_t
    value: int64_t
    step: uint64_t
    byte: uint8_t
    slot: uint8_t
    with cython.nogil:
        memset(last, 0, 256 * 8)
        packed_offsets[0] = 0
        for row in range(offsets.shape[0] - 1):
            at, end = offsets[row], offsets[row + 1]
            while at < end:
                length = 1
                if last_end - at >= VECTOR_BYTES:
                    memcpy(packed + out, text + at, VECTOR_BYTES)
                    length = bytes_before(text + at, ord(":"), MARK, MARK)
                    if length == VECTOR_BYTES and end - at > VECTOR_BYTES:
                        at, out = at + VECTOR_BYTES, out + VECTOR_BYTES
                        continue
                    length = min(length + 1, end - at)
                at += length
                out += length
                byte = packed[out - 1] = text[at - 1]
                if byte == MARK:
                    packed[out] = LITERAL
                    out += 1
                if byte != ord(":") or at - 2 < offsets[row] or text[at - 2] != ord('"'):
                    continue
                colon = at - 1
                if at < end and text[at] == ord(" "):
                    packed[out] = ord(" ")
                    out += 1
                    at += 1
                digit, value = at, 0
                while digit < end and ord("0") <= text[digit] <= ord("9") and digit - at < MAX_DIGITS:
                    value = value * 10 + text[digit] - ord("0")
                    digit += 1
                if digit == at or digit == end or (text[at] == ord("0") and digit - at > 1):
                    continue
                if text[digit] != ord(",") and text[digit] != ord("}") and text[digit] > ord(" "):
                    continue
                slot = key_slot(text, offsets[row], colon - 1)
                step = ((value - last[slot]) << 1) ^ ((value - last[slot]) >> 63)
                last[slot] = value
                packed[out], packed[out + 1] = MARK, slot
                out = write_varint(packed + out + 2, step) - packed
                at = digit
            packed_offsets[row + 1] = out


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
