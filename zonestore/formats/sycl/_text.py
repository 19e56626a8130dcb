# mypy: disable-error-code="valid-type, untyped-decorator, attr-defined, index, has-type, operator"
"""Matching on spans of bytes. Nothing here reads outside its span, and a `take` moves the span's start."""

import cython
from cython.cimports.libc.string import strlen
from cython.cimports.zonestore.formats.sycl._text import Span


def size(text: Span) -> cython.Py_ssize_t:
    return text.end - text.at


def starts(text: Span, literal: cython.p_const_char) -> cython.bint:
    while literal[0]:
        if text.at >= text.end or text.at[0] != literal[0]:
            return False
        text.at += 1
        literal += 1
    return True


def ends(text: Span, literal: cython.p_const_char) -> cython.bint:
    length: cython.Py_ssize_t = strlen(literal)
    return size(text) >= length and starts(Span(text.end - length, text.end), literal)


def equals(text: Span, literal: cython.p_const_char) -> cython.bint:
    return take(cython.address(text), literal) and not size(text)


def take(text: cython.pointer[Span], literal: cython.p_const_char) -> cython.bint:
    if not starts(text[0], literal):
        return False
    text.at += strlen(literal)
    return True


def take_word(text: cython.pointer[Span]) -> Span:
    word: Span = text[0]
    while text.at < text.end and is_word(text.at[0]):
        text.at += 1
    return Span(word.at, text.at)


def take_digits(text: cython.pointer[Span]) -> Span:
    digits: Span = text[0]
    while text.at < text.end and ord("0") <= text.at[0] <= ord("9"):
        text.at += 1
    return Span(digits.at, text.at)


def take_until(text: cython.pointer[Span], literal: cython.p_const_char) -> Span:
    """What precedes the literal, or all of the text."""
    before: Span = text[0]
    while text.at < text.end and (text.at[0] != literal[0] or not starts(text[0], literal)):
        text.at += 1
    return Span(before.at, text.at)


def stripped(text: Span) -> Span:
    while text.at < text.end and is_space(text.at[0]):
        text.at += 1
    while text.at < text.end and is_space((text.end - 1)[0]):
        text.end -= 1
    return text


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def is_space(byte: cython.uchar) -> cython.bint:
    return byte == ord(" ") or ord("\t") <= byte <= ord("\r")


def is_word(byte: cython.uchar) -> cython.bint:
    return ord("a") <= (byte | 32) <= ord("z") or ord("0") <= byte <= ord("9") or byte == ord("_")


def is_integer(text: Span) -> cython.bint:
    take(cython.address(text), b"-")
    return size(take_digits(cython.address(text))) > 0 and not size(text)
