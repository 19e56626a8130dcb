# mypy: disable-error-code="valid-type, untyped-decorator, attr-defined, index"
"""A zone's text, value and colour as its `args`, and back."""

from typing import Any

import cython
import numpy as np
from cython.cimports.libc.stdint import int64_t, uint8_t, uint32_t, uint64_t
from cython.cimports.libc.string import memchr, memcmp
from cython.cimports.zonestore.native._buffers import Buffer, Texts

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


Line = cython.struct(first=int64_t, end=int64_t, digits=int64_t)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def first_value(text: cython.pointer[cython.const[uint8_t]], size: int64_t, with_hex: cython.bint) -> Line:
    """Tracy joins a zone's texts and values by newlines. Without a value, the line has no digits."""
    line: Line = Line(0, -1, 0)
    while not line.digits and line.end < size:
        line.first = line.end + 1
        line.end = line.first
        while line.end < size and text[line.end] != ord("\n"):
            line.end += 1
        line.digits = value_digits(text + line.first, line.end - line.first, with_hex)
    return line


@cython.cfunc
@cython.nogil
@cython.exceptval(-1, check=False)
def add_text(
    out: Buffer, text: cython.pointer[cython.const[uint8_t]], size: int64_t, with_hex: cython.bint
) -> cython.int:
    value: Line = first_value(text, size, with_hex)
    if not value.digits or value.end - value.first < size:
        out.append(b',"text":', 8)
        out.append_json_string(text, size)
    if value.digits:
        out.append(b',"value":', 9)
        out.append(text + value.first, value.digits)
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


Cursor = cython.struct(at=cython.pointer[cython.const[uint8_t]], end=cython.pointer[cython.const[uint8_t]])


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def passes(json: cython.pointer[Cursor], text: cython.p_const_char, size: int64_t) -> cython.bint:
    if json.end - json.at < size or memcmp(json.at, text, size):
        return False
    json.at += size
    return True


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def hex_byte(json: cython.pointer[Cursor]) -> int64_t:
    """Passes two hexadecimal digits and returns their value, or else -1."""
    if json.end - json.at < 2:
        return -1
    high = cython.cast(cython.p_char, memchr(HEX, json.at[0], 16))
    low = cython.cast(cython.p_char, memchr(HEX, json.at[1], 16))
    json.at += 2
    return (high - HEX) << 4 | (low - HEX) if high and low else -1


@cython.cfunc
@cython.nogil
@cython.exceptval(-1, check=False)
def copy_string(json: cython.pointer[Cursor], out: Buffer) -> cython.int:
    """Copies the rest of a string. Returns 0 at an escape that `zone_args` does not make, or at a NUL."""
    while json.at < json.end and json.at[0] != ord('"'):
        byte: int64_t = json.at[0]
        if passes(json, b"\\u00", 4):
            byte = hex_byte(json)
            if not 0 < byte < 0x80:
                return 0
        elif passes(json, b'\\"', 2) or passes(json, b"\\\\", 2):
            byte = (json.at - 1)[0]
        elif byte == ord("\\"):
            return 0
        else:
            json.at += 1
        out.append_byte(byte)
    return passes(json, b'"', 1)


@cython.cfunc
@cython.nogil
@cython.exceptval(-1, check=False)
def copy_value(json: cython.pointer[Cursor], out: Buffer) -> cython.int:
    """Copies a number as Tracy writes a value. Returns 0 if there is none, or if it may not fit 64 bits."""
    first = json.at
    value: uint64_t = 0
    while json.at < json.end and ord("0") <= json.at[0] <= ord("9"):
        value = 10 * value + (json.at[0] - ord("0"))
        json.at += 1
    digits: int64_t = json.at - first
    if not 0 < digits <= MOST_DIGITS or (digits == MOST_DIGITS and memcmp(first, b"18446744073709551615", digits) > 0):
        return 0
    out.append(first, digits)
    out.append(b" [0x", 4)
    shift: cython.int
    for shift in range(60, -1, -4):
        if value >> shift or not shift:
            out.append_byte(HEX[value >> shift & 15])
    out.append_byte(ord("]"))
    return 1


@cython.cfunc
@cython.nogil
@cython.exceptval(-2, check=False)
def copy_own(json: cython.pointer[Cursor], out: Buffer) -> int64_t:
    """Copies the text of args that `zone_args` could have made, and returns their colour. For others, -1."""
    first: int64_t = out.size
    colour: int64_t = 0
    channel: cython.int
    passes(json, b"{", 1)
    if passes(json, b'"text":"', 8) and not copy_string(json, out):
        return -1
    # A text of this form would be read back as arguments.
    if out.size - first > 3 and out.data[first] == ord("{") and out.data[out.size - 1] == ord(" "):
        return -1
    passes(json, b",", 1)
    if passes(json, b'"value":', 8):
        text_size: int64_t = out.size - first
        if text_size:
            out.append_byte(ord("\n"))
        if not copy_value(json, out):
            return -1
        # A text that was joined with a value by this version of Tracy holds it already.
        if text_size and first_value(out.data + first, text_size, True).digits:
            out.size = first + text_size
    passes(json, b",", 1)
    if passes(json, b'"color":"#', 10):
        for channel in range(3):
            colour |= hex_byte(json) << (8 * channel)
        passes(json, b'"', 1)
    return colour if colour >= 0 and passes(json, b"}", 1) and json.at == json.end else -1


def texts_and_colours(args: Any) -> tuple[Any, Any]:
    """The reverse of `zone_args`, for an array without nulls. Any other args become a text: their JSON and a space."""
    offsets: cython.const[int64_t][::1] = np.frombuffer(args.buffers()[1], np.int64, len(args) + 1, 8 * args.offset)
    data: cython.const[uint8_t][::1] = np.frombuffer(args.buffers()[2], np.uint8)
    colours: uint32_t[::1] = np.zeros(len(args), np.uint32)
    texts: Texts = Texts()
    out: Buffer = texts.bytes
    row: int64_t
    with cython.nogil:
        for row in range(colours.shape[0]):
            first: int64_t = out.size
            json: Cursor = Cursor(cython.address(data[offsets[row]]), cython.address(data[offsets[row + 1]]))
            colour: int64_t = copy_own(cython.address(json), out)
            if colour < 0:
                out.size = first
                out.append(cython.address(data[offsets[row]]), offsets[row + 1] - offsets[row])
                out.append_byte(ord(" "))
            colours[row] = max(colour, 0)
            texts.end_row()
    return texts.take(empty_is_null=True), colours.base
