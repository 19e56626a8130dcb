# mypy: disable-error-code="valid-type, untyped-decorator, attr-defined, index, has-type, operator"
"""Writes a zone's JSON `args` as debug annotations."""

import cython
from cython.cimports.libc.math import isfinite
from cython.cimports.libc.stdint import int64_t, uint8_t, uint64_t
from cython.cimports.libc.stdlib import strtod
from cython.cimports.libc.string import memcpy
from cython.cimports.zonestore.formats.perfetto import wire
from cython.cimports.zonestore.native._buffers import Buffer
from cython.cimports.zonestore.native._json import Lexer, Skim, skim_value
from cython.cimports.zonestore.native._protobuf import (
    close_message,
    open_message,
    put_bytes,
    put_fixed,
    put_number,
)
from cython.cimports.zonestore.native.spans import Span, equals, is_digit

# Protobuf libraries refuse messages that nest more than 100 deep. What lies deeper is kept as its text.
MOST_LEVELS = cython.declare(cython.int, 64)
LARGEST = cython.declare(uint64_t, 0xFFFFFFFFFFFFFFFF)
SIGN_BIT = cython.declare(uint64_t, 0x8000000000000000)


@cython.cfunc
@cython.nogil
@cython.exceptval(-1)
def put_integer(out: Buffer, text: cython.p_const_uchar, size: int64_t) -> cython.int:
    """Returns whether the text is an integer of 64 bits."""
    is_negative: cython.bint = text[0] == ord("-")
    value: uint64_t = 0
    at: int64_t
    for at in range(is_negative, size):
        digit: uint64_t = text[at] - ord("0")
        if digit > 9 or value > LARGEST // 10 or 10 * value > LARGEST - digit:
            return False
        value = 10 * value + digit
    if is_negative and value > SIGN_BIT:
        return False
    is_signed: cython.bint = is_negative or value < SIGN_BIT
    put_number(out, wire.ANNOTATION_INT if is_signed else wire.ANNOTATION_UINT, 0 - value if is_negative else value)
    return True


@cython.cfunc
@cython.nogil
@cython.exceptval(-1)
def put_double(out: Buffer, text: cython.p_const_uchar, size: int64_t, scratch: Buffer) -> cython.int:
    """Returns whether the text is a finite number with a fraction or an exponent.

    `strtod` gets it without the decimal point, which would depend on the locale.
    """
    at: int64_t = 0
    point: int64_t = -1
    scratch.size = 0
    while at < size and text[at] | 32 != ord("e"):
        if text[at] == ord("."):
            point = at
        else:
            scratch.append_byte(text[at])
        at += 1
    if not is_digit(text[size - 1]) or (point < 0 and at == size):
        return False
    decimals: int64_t = at - point - 1 if point >= 0 else 0
    sign: int64_t = -1 if at < size and text[at + 1] == ord("-") else 1
    exponent: int64_t = 0
    while at < size:
        if is_digit(text[at]):
            exponent = min(10 * exponent + text[at] - ord("0"), 1_000_000_000)
        at += 1
    scratch.append_byte(ord("e"))
    scratch.append_decimal(sign * exponent - decimals)
    scratch.append_byte(0)
    number: cython.double = strtod(cython.cast(cython.p_char, scratch.data), cython.NULL)
    bits: uint64_t = 0
    if not isfinite(number):
        return False
    memcpy(cython.address(bits), cython.address(number), 8)
    put_fixed(out, wire.ANNOTATION_DOUBLE, bits)
    return True


@cython.cfunc
@cython.nogil
@cython.exceptval(-1)
def put_empty(out: Buffer, text: cython.p_const_uchar, size: int64_t) -> cython.int:
    """`null`, `[]` or `{}` as a string, with a type's name by which the reader knows it for JSON.

    Without a value it would lose its place in an array, and trace processor crashes on `null` in the JSON field.
    """
    put_bytes(out, wire.ANNOTATION_STRING, text, size)
    return put_bytes(out, wire.ANNOTATION_TYPE_NAME, b"json", 4)


class Arguments:
    """Appends to the track event that is open in `out`. The JSON comes from the store, and is taken to be valid."""

    def __cinit__(self, out: Buffer) -> None:
        self.out, self.scratch, self.lexer = out, Buffer(), Lexer(keeps_utf8=True)

    def add(self, json: cython.p_const_uchar, size: int64_t) -> cython.int:
        """Also notes whether a member is named `stream`."""
        self.at = self.lexer.load(json, size)
        self.end, self.has_stream = self.lexer.end, False
        return self.children(wire.EVENT_ANNOTATION, 0) if self.peek() == ord("{") else 0

    def add_text(
        self, name: cython.p_const_uchar, name_size: int64_t, text: cython.p_const_uchar, size: int64_t
    ) -> cython.int:
        annotation: int64_t = open_message(self.out, wire.EVENT_ANNOTATION)
        put_number(self.out, wire.ANNOTATION_NAME_IID, self.interning.text(wire.ANNOTATION_NAMES, name, name_size))
        put_number(self.out, wire.ANNOTATION_STRING_IID, self.interning.text(wire.ANNOTATION_STRINGS, text, size))
        return close_message(self.out, annotation)

    def peek(self) -> uint8_t:
        """Moves to the next value or closing bracket, and returns its first byte, or 0 at the end."""
        while self.at < self.end and (self.at[0] <= ord(" ") or self.at[0] == ord(",") or self.at[0] == ord(":")):
            self.at += 1
        return self.at[0] if self.at < self.end else 0

    def children(self, tag: uint64_t, level: cython.int) -> cython.int:
        """Passes an object or an array, and writes a field with this tag for each thing in it."""
        self.at += 1
        while self.peek() not in (0, ord("}"), ord("]")):
            annotation: int64_t = open_message(self.out, tag)
            if tag != wire.ANNOTATION_ELEMENT:
                key: Span = self.string()
                self.has_stream |= level == 0 and equals(key, b"stream")
                name: int64_t = self.interning.text(wire.ANNOTATION_NAMES, key.at, key.end - key.at)
                put_number(self.out, wire.ANNOTATION_NAME_IID, name)
            self.value(level + 1)
            close_message(self.out, annotation)
        self.at += self.at < self.end
        return 0

    def value(self, level: cython.int) -> cython.int:
        first: uint8_t = self.peek()
        if first == ord('"'):
            text: Span = self.string()
            iid: int64_t = self.interning.text(wire.ANNOTATION_STRINGS, text.at, text.end - text.at)
            return put_number(self.out, wire.ANNOTATION_STRING_IID, iid)
        if first != ord("{") and first != ord("["):
            return self.word()
        if level >= MOST_LEVELS:
            return self.as_json()
        size: int64_t = self.out.size
        self.children(wire.ANNOTATION_MEMBER if first == ord("{") else wire.ANNOTATION_ELEMENT, level)
        if self.out.size > size:
            return 0
        return put_empty(self.out, b"{}" if first == ord("{") else b"[]", 2)

    def as_json(self) -> cython.int:
        """Passes an object or an array, and writes its text as a string."""
        first: cython.p_const_uchar = self.at
        skim: Skim = Skim(depth=0, deepest=0, in_string=False, escaped=False)
        self.at = skim_value(cython.address(skim), self.at, self.end)
        return put_bytes(self.out, wire.ANNOTATION_STRING, first, self.at - first)

    def word(self) -> cython.int:
        """A number, `true`, `false` or `null`. A number that no type holds keeps its digits, as a string."""
        first: cython.p_const_uchar = self.at
        while self.at < self.end and self.at[0] > ord(" ") and self.at[0] not in (ord(","), ord("}"), ord("]")):
            self.at += 1
        size: int64_t = self.at - first
        if not size or first[0] == ord("n"):
            return put_empty(self.out, b"null", 4)
        if first[0] == ord("t") or first[0] == ord("f"):
            return put_number(self.out, wire.ANNOTATION_BOOL, first[0] == ord("t"))
        if put_integer(self.out, first, size) or put_double(self.out, first, size, self.scratch):
            return 0
        return put_bytes(self.out, wire.ANNOTATION_STRING, first, size)

    def string(self) -> Span:
        """Passes a string, and returns it without its escapes. It lasts until the next one."""
        self.lexer.clear_copies()
        after: cython.p_uchar = self.lexer.string(self.at, False)
        self.at = after if after else self.end
        return Span(self.lexer.copies.data, self.lexer.out)
