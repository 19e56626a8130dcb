# mypy: disable-error-code="valid-type, untyped-decorator, attr-defined, index"
"""A zone's text, value and colour as its `args`."""

from typing import Any

import cython
from cython.cimports.libc.stdint import int64_t, uint8_t, uint32_t
from cython.cimports.libc.string import memcmp
from cython.cimports.zonestore.formats._buffers import Buffer, Texts

HEX = cython.declare(cython.p_char, b"0123456789abcdef")
# Of the largest value, 2^64 - 1.
MOST_DIGITS = cython.declare(int64_t, 20)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def value_digits(line: cython.pointer[cython.const[uint8_t]], size: int64_t, with_hex: cython.bint) -> int64_t:
    """How many digits begin a line that Tracy made of a value, `42` or `42 [0x2a]`; 0 for any other line."""
    digits: int64_t = 0
    while digits < size and ord("0") <= line[digits] <= ord("9"):
        digits += 1
    if digits > MOST_DIGITS or (digits > 1 and line[0] == ord("0")):
        return 0
    if not with_hex:
        return digits if digits == size else 0
    if size < digits + 6 or memcmp(line + digits, b" [0x", 4) or line[size - 1] != ord("]"):
        return 0
    at: int64_t
    for at in range(digits + 4, size - 1):
        if not (ord("0") <= line[at] <= ord("9") or ord("a") <= line[at] <= ord("f")):
            return 0
    return digits


@cython.cfunc
@cython.nogil
@cython.exceptval(-1, check=False)
def add_text(
    out: Buffer, text: cython.pointer[cython.const[uint8_t]], size: int64_t, with_hex: cython.bint
) -> cython.int:
    """Tracy joins a zone's texts and values by newlines. The first value is also given as a number."""
    first: int64_t = 0
    end: int64_t = -1
    digits: int64_t = 0
    while not digits and end < size:
        first = end + 1
        end = first
        while end < size and text[end] != ord("\n"):
            end += 1
        digits = value_digits(text + first, end - first, with_hex)
    if not digits or end - first < size:
        out.append(b',"text":', 8)
        out.append_json_string(text, size)
    if digits:
        out.append(b',"value":', 9)
        out.append(text + first, digits)
    return 0


def zone_args(
    texts: cython.const[uint32_t][::1],
    colours: cython.const[uint32_t][::1],
    offsets: cython.const[int64_t][::1],
    strings: cython.const[uint8_t][::1],
    with_hex: cython.bint,
) -> Any:
    """A JSON object or null for each zone. `texts` are checked indexes into `offsets`; 0 is none, as for colours."""
    args: Texts = Texts()
    out: Buffer = args.bytes
    row: int64_t
    channel: cython.int
    with cython.nogil:
        for row in range(texts.shape[0]):
            first: int64_t = out.size
            if texts[row]:
                at: int64_t = offsets[texts[row]]
                add_text(out, cython.address(strings[at]), offsets[texts[row] + 1] - at, with_hex)
            if colours[row]:
                out.append(b',"color":"#', 11)
                # Red is the lowest byte.
                for channel in range(3):
                    out.append_byte(HEX[colours[row] >> (8 * channel + 4) & 15])
                    out.append_byte(HEX[colours[row] >> (8 * channel) & 15])
                out.append_byte(ord('"'))
            if out.size > first:
                out.data[first] = ord("{")
                out.append_byte(ord("}"))
            args.end_row()
    return args.take(empty_is_null=True)
