# mypy: disable-error-code="valid-type, untyped-decorator, attr-defined, index, has-type, name-defined"
# ruff: noqa: F821
"""JSON at the level of bytes: reading it token by token, skimming it for the end of a value, and writing values."""

from typing import Any

import cython
import numpy as np
from cython.cimports.libc.math import isfinite
from cython.cimports.libc.stdint import int64_t, uint8_t, uint64_t
from cython.cimports.libc.stdio import snprintf
from cython.cimports.libc.stdlib import strtod
from cython.cimports.libc.string import memchr, memcmp, memcpy, memmove, memset, strpbrk
from cython.cimports.zonestore.native._buffers import Buffer, TextView, reserve
from cython.cimports.zonestore.native.spans import hex_digit, hex_value, is_digit
from cython.cimports.zonestore.native.vectors import VECTOR_BYTES, bytes_before

# The lexer looks and copies up to 24 bytes ahead, and stops at a zero that lies past the end of its text.
PADDING = cython.declare(int64_t, 32)
# A control character in a string grows most, to 6 bytes. The rest is for what a caller puts around a value.
GROWTH = cython.declare(int64_t, 8)
MAX_DEPTH = cython.declare(cython.int, 1024)
ESCAPE_LETTERS = cython.declare(cython.p_char, b'"\\/bfnrt')
ESCAPED = cython.declare(cython.p_char, b'"\\/\b\f\n\r\t')


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def code_unit(at: cython.p_uchar) -> cython.int:
    """The value of a `\\uXXXX`, or -1."""
    code: cython.int = 0
    digit: cython.int
    if at[0] != ord("\\") or at[1] != ord("u"):
        return -1
    for digit in range(2, 6):
        if hex_value(at[digit]) < 0:
            return -1
        code = code * 16 + hex_value(at[digit])
    return code


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def write_escaped(out: cython.p_uchar, byte: uint8_t) -> cython.p_uchar:
    if byte < ord(" "):
        memcpy(out, b"\\u00", 4)
        out[4], out[5] = hex_digit(byte >> 4), hex_digit(byte)
        return out + 6
    if byte == ord('"') or byte == ord("\\"):
        out[0] = ord("\\")
        out += 1
    out[0] = byte
    return out + 1


def append_double(out: Buffer, bits: uint64_t) -> cython.int:
    """The fewest digits that give the same number. JSON has no infinity or NaN, so those become strings."""
    number: cython.double = 0
    text = cython.declare(cython.char[40])
    size: cython.int = 0
    digits: cython.int
    memcpy(cython.address(number), cython.address(bits), 8)
    if not isfinite(number):
        return out.append(text, snprintf(text, 40, b'"%f"', number))
    if -1e15 < number < 1e15 and number and number == cython.cast(int64_t, number):
        out.append_decimal(cython.cast(int64_t, number))
        return out.append(b".0", 2)
    for digits in range(15, 18):
        size = snprintf(text, 40, b"%.*g", digits, number)
        if strtod(text, cython.NULL) == number:
            break
    comma: cython.p_char = strpbrk(text, b",")  # the locale's decimal point
    if comma:
        comma[0] = ord(".")
    out.append(text, size)
    return 0 if strpbrk(text, b".e") else out.append(b".0", 2)


def append_string(out: Buffer, text: cython.p_const_uchar, size: int64_t) -> cython.int:
    """Adds text in quotes, escaped. Bytes that are not UTF-8 pass through, for the caller to replace."""
    at: cython.p_uchar = reserve(out, 6 * size + 2)
    byte: int64_t
    at[0] = ord('"')
    at += 1
    for byte in range(size):
        at = write_escaped(at, text[byte])
    at[0] = ord('"')
    out.size = at + 1 - out.data
    return 0


def skim_value(skim: cython.pointer[Skim], at: cython.p_uchar, end: cython.p_uchar) -> cython.p_uchar:
    """Finds the comma or closing bracket after a value, and checks nothing. At `end`, it can go on with more text."""
    state: Skim = skim[0]
    while at < end:
        if state.escaped:
            state.escaped = False
        elif at[0] == ord('"'):
            state.in_string = not state.in_string
        elif state.in_string:
            state.escaped = at[0] == ord("\\")
        elif at[0] == ord("{") or at[0] == ord("["):
            state.depth += 1
            state.deepest = max(state.deepest, state.depth)
        elif at[0] == ord("}") or at[0] == ord("]") or at[0] == ord(","):
            if not state.depth:
                break
            state.depth -= at[0] != ord(",")
        at += 1
    skim[0] = state
    return at


@cython.cclass
class LineCutter:
    """Turns the elements of an array into lines. It starts just inside the bracket, and takes the text in pieces."""

    commas = cython.declare(int64_t, visibility="readonly")
    skim: Skim

    @property
    def deepest(self) -> int:
        return self.skim.deepest

    def scan(self, text: uint8_t[::1], first: int64_t) -> int:
        """The position of the closing bracket, or else the end of the text.

        Up to there, the commas between elements become the only line feeds.
        """
        if first == text.shape[0]:
            return first
        at: cython.p_uchar = cython.address(text[first])
        end: cython.p_uchar = at + text.shape[0] - first
        with cython.nogil:
            while True:
                feed: cython.p_uchar = at
                at = skim_value(cython.address(self.skim), at, end)
                while feed:
                    feed = cython.cast(cython.p_uchar, memchr(feed, ord("\n"), at - feed))
                    if feed:
                        feed[0] = ord("\t")
                if at == end or at[0] != ord(","):
                    break
                at[0] = ord("\n")
                at += 1
                self.commas += 1
        return text.shape[0] - (end - at)


class Lexer:
    """Reads JSON as profilers write it, and copies it strict, compact and with its `\\u` escapes decoded.

    Append to `text`, and call `start`. Each method then takes the place of a token, adds its copy at `out`, and
    returns the place after it, or null. A token may be copied once between two calls of `clear_copies`.

    Half of a surrogate pair becomes U+FFFD with `keeps_utf8`. Otherwise it becomes a byte that is no UTF-8, so that
    whoever decodes the copy notices.
    """

    def __cinit__(self, keeps_utf8: cython.bint = False) -> None:
        self.text, self.copies, self.keeps_utf8 = Buffer(), Buffer(), keeps_utf8

    def start(self) -> cython.p_uchar:
        """Returns the first place. The lexer owns the text and the copies, and so can do without bounds checks."""
        self.end = reserve(self.text, PADDING)
        memset(self.end, 0, PADDING)
        reserve(self.copies, GROWTH * (self.text.size + PADDING))
        self.clear_copies()
        return self.text.data

    def load(self, json: cython.p_const_uchar, size: int64_t) -> cython.p_uchar:
        """Starts on a text that is whole."""
        self.text.size = 0
        self.text.append(json, size)
        return self.start()

    def drop_before(self, at: cython.p_uchar) -> cython.void:
        """Forgets the text that has been read. All places are void until the next `start`."""
        self.text.size = self.end - at
        memmove(self.text.data, at, self.text.size)

    def clear_copies(self) -> cython.void:
        self.out, self.repairs, self.was_lenient = self.copies.data, 0, False

    def fail(self, at: cython.p_uchar) -> cython.p_uchar:
        """`starved` tells a token that more input may complete from one that is wrong."""
        self.starved = at >= self.end
        return cython.NULL

    def put(self, byte: uint8_t) -> cython.void:
        self.out[0] = byte
        self.out += 1

    def put_character(self, code: cython.int, quoted: cython.bint) -> cython.void:
        if code < 0x80 and quoted:
            self.out = write_escaped(self.out, code)
        elif code < 0x80:
            self.put(code)
        elif 0xD800 <= code < 0xE000:
            if self.keeps_utf8:
                self.put_character(0xFFFD, quoted)
            else:
                self.put(0xFE)
        else:
            tail: cython.int = 1 if code < 0x800 else 2 if code < 0x10000 else 3
            self.put((0xFF80 >> tail) | (code >> 6 * tail))
            while tail:
                tail -= 1
                self.put(0x80 | (code >> 6 * tail) & 0x3F)

    def escape(self, at: cython.p_uchar, quoted: cython.bint) -> cython.p_uchar:
        letter: cython.int
        for letter in range(8):
            if at[1] == ESCAPE_LETTERS[letter]:
                self.put_character(ESCAPED[letter], quoted)
                return at + 2
        code: cython.int = code_unit(at)
        if code < 0:
            self.repairs |= BACKSLASH
            self.put_character(ord("\\"), quoted)
            return at + 1
        if 0xD800 <= code < 0xDC00 and 0xDC00 <= code_unit(at + 6) < 0xE000:
            at += 6
            code = 0x10000 + ((code - 0xD800) << 10) + code_unit(at) - 0xDC00
        self.put_character(code, quoted)
        return at + 6

    def string(self, at: cython.p_uchar, quoted: cython.bint) -> cython.p_uchar:
        """Copies a string as JSON if `quoted`, or else as the text that it stands for."""
        out: cython.p_uchar = self.out
        out[0] = ord('"')
        out += quoted
        at += 1
        while True:
            plain: cython.int = bytes_before(at, ord('"'), ord("\\"), ord(" "))
            memcpy(out, at, VECTOR_BYTES)
            at += plain
            out += plain
            if at[0] == ord('"'):
                out[0] = ord('"')
                self.out = out + quoted
                return at + 1
            if plain == VECTOR_BYTES:
                continue
            if at >= self.end:
                return self.fail(at)
            self.out = out
            if at[0] == ord("\\"):
                at = self.escape(at, quoted)
            else:
                self.put_character(at[0], quoted)
                self.was_lenient = True
                at += 1
            out = self.out

    def key(self, at: cython.p_uchar) -> cython.p_uchar:
        """Copies `"key":`, and moves to the value."""
        if at[0] != ord('"'):
            return self.fail(at)
        at = self.string(at, True)
        if not at:
            return at
        at = past_space(at)
        if at[0] != ord(":"):
            return self.fail(at)
        self.put(ord(":"))
        return past_space(at + 1)

    def separator(self, at: cython.p_uchar) -> cython.p_uchar:
        """Moves from the end of a value to the next key, element or closing bracket."""
        if at[0] == ord(",") and at[1 + (at[1] == ord(" "))] == ord('"'):
            return at + 1 + (at[1] == ord(" "))
        at = past_space(at)
        if at[0] != ord(",") and at[0] != ord("}") and at[0] != ord("]"):
            return self.fail(at)
        while at[0] == ord(","):
            at = past_space(at + 1)
            self.was_lenient |= at[0] == ord(",") or at[0] == ord("}") or at[0] == ord("]")
        return at

    def number(self, at: cython.p_uchar, is_member: cython.bint) -> cython.p_uchar:
        """Copies a number, or whatever else stands without quotes or brackets."""
        first: cython.p_uchar = at
        comma: cython.p_uchar = cython.NULL
        at += at[0] == ord("-")
        if not is_digit(at[0]) or (at[0] == ord("0") and is_digit(at[1])):
            return self.word(first)
        while is_digit(at[0]):
            at += 1
        # No key starts with a digit, so in an object such a comma can only be a locale's decimal point.
        if (at[0] == ord(".") or (is_member and at[0] == ord(","))) and is_digit(at[1]):
            comma = at if at[0] == ord(",") else cython.NULL
            at += 1
            while is_digit(at[0]):
                at += 1
        if at[0] | 32 == ord("e"):
            at += 2 if at[1] == ord("-") or at[1] == ord("+") else 1
            if not is_digit(at[0]):
                return self.word(first) if at < self.end else self.fail(at)
            while is_digit(at[0]):
                at += 1
        if at[0] != ord(","):
            following: cython.p_uchar = past_space(at)
            if following[0] != ord(",") and following[0] != ord("}") and following[0] != ord("]"):
                # As a word, a number that the text ends in would end at its decimal comma.
                return self.word(first) if following < self.end else self.fail(following)
        if at - first <= 24:
            memcpy(self.out, first, 24)
        else:
            memcpy(self.out, first, at - first)
        if comma:
            self.out[comma - first] = ord(".")
            self.repairs |= DECIMAL_COMMA
        self.out += at - first
        return at

    def word(self, at: cython.p_uchar) -> cython.p_uchar:
        """Copies `true`, `false` or `null`. Any other word becomes a string, and no word at all becomes null."""
        first: cython.p_uchar = at
        while at[0] != ord(",") and at[0] != ord("}") and at[0] != ord("]") and at[0] != ord("\n"):
            if at[0] == 0 or at[0] == ord('"') or at[0] == ord("{") or at[0] == ord("["):
                return self.fail(at)
            at += 1
        while at > first and (at - 1)[0] <= ord(" "):
            at -= 1
        size: cython.Py_ssize_t = at - first
        if (size == 4 and (memcmp(first, b"true", 4) == 0 or memcmp(first, b"null", 4) == 0)) or (
            size == 5 and memcmp(first, b"false", 5) == 0
        ):
            memcpy(self.out, first, size)
            self.out += size
            return at
        self.repairs |= BARE_VALUE
        if size == 0:
            memcpy(self.out, b"null", 4)
            self.out += 4
            return at
        self.put(ord('"'))
        while first < at:
            self.out = write_escaped(self.out, first[0])
            first += 1
        self.put(ord('"'))
        return at

    def close(self, bracket: uint8_t) -> cython.void:
        """Ends an object or an array, each of whose values was followed by a comma."""
        self.out -= (self.out - 1)[0] == ord(",")
        self.put(bracket)

    def plain_array(self, at: cython.p_uchar) -> cython.p_uchar:
        """Quickly copies arrays of whole numbers and short strings, such as shapes. For any other it does nothing."""
        out: cython.p_uchar = self.out
        depth: cython.int = 0
        size: cython.int
        while True:
            if at[0] == ord("["):
                out[0], at, out, depth = ord("["), at + 1, out + 1, depth + 1
                if depth > MAX_DEPTH:
                    return cython.NULL
                if at[0] != ord("]"):
                    continue
            else:
                if at[0] == ord('"'):
                    size = bytes_before(at + 1, ord('"'), ord("\\"), ord(" ")) + 2
                    size = size if at[size - 1] == ord('"') else 0
                else:
                    size = at[0] == ord("0")
                    while ord("1") <= at[0] <= ord("9") and is_digit(at[size]) and size < VECTOR_BYTES:
                        size += 1
                if not size:
                    return cython.NULL
                memcpy(out, at, VECTOR_BYTES + 2)
                at, out = at + size, out + size
            while at[0] == ord("]"):
                out[0], at, out, depth = ord("]"), at + 1, out + 1, depth - 1
                if not depth:
                    self.out = out
                    return at
            if at[0] != ord(","):
                return cython.NULL
            out[0], at, out = ord(","), at + 1 + (at[1] == ord(" ")), out + 1

    def nested(self, at: cython.p_uchar) -> cython.p_uchar:
        """Copies an object or an array."""
        after: cython.p_uchar = self.plain_array(at) if at[0] == ord("[") else cython.NULL
        if after:
            return after
        closers = cython.declare(uint8_t[1025])
        depth: cython.int = 0
        while True:
            if at[0] == ord("{") or at[0] == ord("["):
                if depth == MAX_DEPTH:
                    return self.fail(at)
                depth += 1
                closers[depth] = at[0] + 2  # in ASCII, for both kinds of bracket
                self.put(at[0])
                at = past_space(at + 1)
            else:
                at = self.string(at, True) if at[0] == ord('"') else self.number(at, closers[depth] == ord("}"))
                at = self.separator(at) if at else at
                self.put(ord(","))
            while at and (at[0] == ord("}") or at[0] == ord("]")):
                if at[0] != closers[depth]:
                    return self.fail(at)
                self.close(at[0])
                depth -= 1
                if depth == 0:
                    return at + 1
                at = self.separator(at + 1)
                self.put(ord(","))
            if at and closers[depth] == ord("}"):
                at = self.key(at)
            if not at:
                return at

    def value(self, at: cython.p_uchar, quoted: cython.bint) -> cython.p_uchar:
        """Copies the value of a member, and moves to the next key or the closing brace."""
        if at[0] == ord('"'):
            at = self.string(at, quoted)
        elif at[0] == ord("{") or at[0] == ord("["):
            at = self.nested(at)
        else:
            at = self.number(at, True)
        return self.separator(at) if at else at


def are_objects(texts: Any) -> Any:
    """Which of some large strings are strict JSON objects with at least one member, and with no space around them."""
    view: TextView = TextView(texts)
    found: uint8_t[::1] = np.zeros(len(view), np.uint8)
    lexer: Lexer = Lexer()
    row: int64_t
    with cython.nogil:
        for row in range(found.shape[0]):
            at: cython.p_uchar = lexer.load(view.text(row), view.size(row))
            if at[0] != ord("{") or past_space(at + 1)[0] == ord("}"):
                continue
            at = past_space(at + 1)
            while at and at[0] != ord("}"):
                at = lexer.key(at)
                at = lexer.value(at, True) if at else at
            found[row] = at == lexer.end - 1 and not lexer.repairs and not lexer.was_lenient
    return found.base.view(bool)
