# mypy: disable-error-code="valid-type, untyped-decorator, attr-defined, index"
"""A zone's text, value and colour as its `args`, and back."""

from typing import Any

import cython
import numpy as np
from cython.cimports.libc.stdint import int64_t, uint8_t, uint32_t, uint64_t
from cython.cimports.libc.string import memchr, memcmp
from cython.cimports.zonestore.native._buffers import Buffer, Texts, TextView
from cython.cimports.zonestore.native._json import Lexer, append_string
from cython.cimports.zonestore.native.spans import Span, hex_digit, hex_value, is_digit, take, take_number

# Of the largest value, 2^64 - 1.
MOST_DIGITS = cython.declare(int64_t, 20)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def value_digits(line: cython.pointer[cython.const[uint8_t]], size: int64_t, with_hex: cython.bint) -> int64_t:
    """How many digits begin a line that Tracy made of a value, `42` or `42 [0x2a]`; 0 for any other line."""
    digits: int64_t = 0
    while digits < size and is_digit(line[digits]):
        digits += 1
    if digits > MOST_DIGITS or (digits > 1 and line[0] == ord("0")):
        return 0
    if not with_hex:
        return digits if digits == size else 0
    if size < digits + 6 or memcmp(line + digits, b" [0x", 4) or line[size - 1] != ord("]"):
        return 0
    at: int64_t
    for at in range(digits + 4, size - 1):
        if not (is_digit(line[at]) or ord("a") <= line[at] <= ord("f")):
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
        append_string(out, text, size)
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
    """A JSON object or null for each zone. `texts` are indexes into `offsets`; 0 is none, as for colours."""
    args: Texts = Texts()
    out: Buffer = args.bytes
    row: int64_t
    channel: cython.int
    with cython.nogil:
        for row in range(texts.shape[0]):
            first: int64_t = out.size
            if texts[row]:
                at: int64_t = offsets[texts[row]]
                end: int64_t = offsets[cython.cast(int64_t, texts[row]) + 1]
                if not 0 <= at <= end <= strings.shape[0]:
                    raise IndexError("a text lies outside the strings")
                add_text(out, cython.address(strings[at]) if at < end else cython.NULL, end - at, with_hex)
            if colours[row]:
                out.append(b',"color":"#', 11)
                # Red is the lowest byte.
                for channel in range(3):
                    out.append_byte(hex_digit(colours[row] >> (8 * channel + 4)))
                    out.append_byte(hex_digit(colours[row] >> (8 * channel)))
                out.append_byte(ord('"'))
            if out.size > first:
                out.data[first] = ord("{")
                out.append_byte(ord("}"))
            args.end_row()
    return args.take(empty_is_null=True)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def take_hex_byte(json: cython.pointer[Span]) -> int64_t:
    """Takes two hexadecimal digits in lower case and returns their value, or else -1."""
    if json.end - json.at < 2:
        return -1
    high: uint8_t = json.at[0]
    low: uint8_t = json.at[1]
    json.at += 2
    is_hex: cython.bint = hex_digit(hex_value(high)) == high and hex_digit(hex_value(low)) == low
    return hex_value(high) << 4 | hex_value(low) if is_hex else -1


@cython.cfunc
@cython.nogil
@cython.exceptval(-1, check=False)
def copy_string(json: cython.pointer[Span], lexer: Lexer, out: Buffer) -> cython.int:
    """Copies the text of a string. Returns 0 if it has a NUL, or is not spelled as `zone_args` would spell it."""
    first: cython.p_uchar = lexer.load(json.at, json.end - json.at)
    if first[0] != ord('"'):
        return 0
    after: cython.p_uchar = lexer.string(first, False)
    size: int64_t = lexer.out - lexer.copies.data
    if not after or memchr(lexer.copies.data, 0, size):
        return 0
    before: int64_t = out.size
    append_string(out, lexer.copies.data, size)
    is_same: cython.bint = out.size - before == after - first and not memcmp(out.data + before, first, after - first)
    out.size = before
    out.append(lexer.copies.data, size)
    json.at += after - first
    return is_same


@cython.cfunc
@cython.nogil
@cython.exceptval(-1, check=False)
def copy_value(json: cython.pointer[Span], out: Buffer) -> cython.int:
    """Copies a number as Tracy writes a value. Returns 0 if there is none, or if it may not fit 64 bits."""
    first = json.at
    value: uint64_t = 0
    digits: int64_t = take_number(json, cython.cast(cython.pointer[int64_t], cython.address(value)))
    if not 0 < digits <= MOST_DIGITS or (digits == MOST_DIGITS and memcmp(first, b"18446744073709551615", digits) > 0):
        return 0
    out.append(first, digits)
    out.append(b" [0x", 4)
    shift: cython.int
    for shift in range(60, -1, -4):
        if value >> shift or not shift:
            out.append_byte(hex_digit(value >> shift))
    out.append_byte(ord("]"))
    return 1


@cython.cfunc
@cython.nogil
@cython.exceptval(-2, check=False)
def copy_own(json: cython.pointer[Span], lexer: Lexer, out: Buffer) -> int64_t:
    """Copies the text of args that `zone_args` could have made, and returns their colour. For others, -1."""
    first: int64_t = out.size
    colour: int64_t = 0
    channel: cython.int
    take(json, b"{")
    if take(json, b'"text":') and not copy_string(json, lexer, out):
        return -1
    # A text of this form would be read back as arguments.
    if out.size - first > 3 and out.data[first] == ord("{") and out.data[out.size - 1] == ord(" "):
        return -1
    take(json, b",")
    if take(json, b'"value":'):
        text_size: int64_t = out.size - first
        if text_size:
            out.append_byte(ord("\n"))
        if not copy_value(json, out):
            return -1
        # A text that was joined with a value by this version of Tracy holds it already.
        if text_size and first_value(out.data + first, text_size, True).digits:
            out.size = first + text_size
    take(json, b",")
    if take(json, b'"color":"#'):
        for channel in range(3):
            colour |= take_hex_byte(json) << (8 * channel)
        take(json, b'"')
    return colour if colour >= 0 and take(json, b"}") and json.at == json.end else -1


def texts_and_colours(args: Any) -> tuple[Any, Any]:
    """The reverse of `zone_args`, for an array without nulls. Any other args become a text: their JSON and a space."""
    objects: TextView = TextView(args)
    colours: uint32_t[::1] = np.zeros(len(args), np.uint32)
    lexer: Lexer = Lexer()
    texts: Texts = Texts()
    out: Buffer = texts.bytes
    row: int64_t
    with cython.nogil:
        for row in range(colours.shape[0]):
            first: int64_t = out.size
            json: Span = Span(objects.text(row), objects.text(row) + objects.size(row))
            colour: int64_t = copy_own(cython.address(json), lexer, out)
            if colour < 0:
                out.size = first
                out.append(objects.text(row), objects.size(row))
                out.append_byte(ord(" "))
            colours[row] = max(colour, 0)
            texts.end_row()
    return texts.take(empty_is_null=True), colours.base
