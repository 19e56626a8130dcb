# mypy: disable-error-code="valid-type, untyped-decorator, attr-defined, index, has-type, name-defined"
"""Lists the members of JSON objects that the scanner has made strict and compact."""

from typing import Any

import cython
import numpy as np
from cython.cimports.libc.stdint import int32_t, int64_t, uint64_t
from cython.cimports.libc.string import memcmp
from cython.cimports.zonestore.native._buffers import Buffer, Interner, Texts, TextView
from cython.cimports.zonestore.native._json import Skim, skim_value
from cython.cimports.zonestore.native.spans import Span, size, take, take_digits

# An integer has 64 bits, with or without a sign.
MEMBER = np.dtype(
    [("integer", "i8"), ("row", "i8"), ("key", "i4"), ("is_number", "?"), ("is_integer", "?")], align=True
)
Member = cython.struct(integer=int64_t, row=int64_t, key=int32_t, is_number=cython.uchar, is_integer=cython.uchar)


def members_of(objects: Any) -> tuple[Any, Any, Any]:
    """A `MEMBER` and the JSON of the value for each, and the distinct keys. A number in a string counts as a number."""
    view: TextView = TextView(objects)
    found: Buffer = Buffer()
    values: Texts = Texts()
    keys: Interner = Interner()
    member = cython.declare(Member)
    rows: int64_t = len(view)
    row: int64_t
    with cython.nogil:
        for row in range(rows):
            rest: Span = Span(view.text(row), view.text(row) + view.size(row))
            while take(cython.address(rest), b'{"') or take(cython.address(rest), b',"'):
                key: Span = take_key(cython.address(rest))
                value: Span = take_value(cython.address(rest))
                member.row, member.key = row, keys.intern(key.at, size(key))
                member.is_number = is_number(unquoted(value))
                value = unquoted(value) if member.is_number else value
                member.is_integer = member.is_number and read_integer(value, cython.address(member.integer))
                found.append(cython.address(member), cython.sizeof(Member))
                values.bytes.append(value.at, size(value))
                values.end_row()
    return found.detach(MEMBER), values.take(), keys.values()


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def take_key(rest: cython.pointer[Span]) -> Span:
    """From just after its opening quote."""
    key: Span = Span(rest.at, rest.at)
    while key.end < rest.end and key.end[0] != ord('"'):
        key.end += 2 if key.end[0] == ord("\\") and key.end + 1 < rest.end else 1
    rest.at = key.end
    take(rest, b'":')
    return key


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def take_value(rest: cython.pointer[Span]) -> Span:
    skim: Skim = Skim(depth=0, deepest=0, in_string=False, escaped=False)
    first: cython.p_uchar = cython.cast(cython.p_uchar, rest.at)
    rest.at = skim_value(cython.address(skim), first, cython.cast(cython.p_uchar, rest.end))
    return Span(first, rest.at)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def unquoted(value: Span) -> Span:
    return Span(value.at + 1, value.end - 1) if size(value) > 1 and value.at[0] == ord('"') else value


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def is_number(text: Span) -> cython.bint:
    rest: cython.pointer[Span] = cython.address(text)
    take(rest, b"-")
    if not (take(rest, b"0") or size(take_digits(rest))):
        return False
    if take(rest, b".") and not size(take_digits(rest)):
        return False
    if take(rest, b"e") or take(rest, b"E"):
        if not take(rest, b"+"):
            take(rest, b"-")
        return size(take_digits(rest)) > 0 and not size(text)
    return not size(text)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def read_integer(number: Span, integer: cython.pointer[int64_t]) -> cython.bint:
    is_negative: cython.bint = take(cython.address(number), b"-")
    digits: Span = take_digits(cython.address(number))
    if size(number) or size(digits) > 20 or (size(digits) == 20 and memcmp(digits.at, b"18446744073709551615", 20) > 0):
        return False
    value: uint64_t = 0
    at: int64_t
    for at in range(size(digits)):
        value = 10 * value + (digits.at[at] - ord("0"))
    integer[0] = 0 - value if is_negative else value
    return not is_negative or integer[0] <= 0
