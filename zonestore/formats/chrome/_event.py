# mypy: disable-error-code="valid-type, untyped-decorator, attr-defined, index, has-type, name-defined"
# ruff: noqa: F821
"""Takes one event object apart, and reads its numbers exactly."""

import cython
from cython.cimports.libc.stdint import int64_t, uint64_t
from cython.cimports.libc.string import memcmp, memcpy, memset, strlen
from cython.cimports.zonestore.native._json import Lexer, past_space
from cython.cimports.zonestore.native.spans import is_digit

from zonestore.model import times

NO_NUMBER = cython.declare(int64_t, times.NO_START)
TOO_LARGE = cython.declare(uint64_t, times.LATEST)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def same(token: Token, word: cython.p_const_char) -> cython.bint:
    size: int64_t = strlen(word)
    return token.size == size and memcmp(token.text, word, size) == 0


def spells(token: Token, word: cython.p_const_char) -> cython.bint:
    return same(token, word)


def scaled(token: Token, decimals: cython.int) -> int64_t:
    """A decimal number times 10 to the `decimals`, rounded half to even. `NO_START` if it is none."""
    if token.size == 0:
        return NO_NUMBER
    # Nearly all are plain digits that need no rounding, and 18 of those cannot overflow.
    value: uint64_t = 0
    place: int64_t
    missing: int64_t = decimals
    has_point: cython.bint = False
    for place in range(token.size):
        if is_digit(token.text[place]):
            value = value * 10 + token.text[place] - ord("0")
        elif token.text[place] == ord(".") and place and not has_point:
            has_point = True
            missing -= token.size - place - 1
        else:
            return rounded(token, decimals)
    if missing < 0 or token.size - has_point + missing > 18:
        return rounded(token, decimals)
    for _ in range(missing):
        value *= 10
    return value


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def rounded(token: Token, decimals: cython.int) -> int64_t:
    """`scaled`, for any sign, exponent and number of digits."""
    at: cython.p_uchar = token.text
    end: cython.p_uchar = at + token.size
    negative: cython.bint = at[0] == ord("-")
    at += negative or at[0] == ord("+")
    first: cython.p_uchar = at
    point: cython.p_uchar = cython.NULL
    while at < end and (is_digit(at[0]) or (at[0] == ord(".") and not point)):
        point = at if at[0] == ord(".") else point
        at += 1
    last: cython.p_uchar = at
    if last - first == (point != cython.NULL):
        return NO_NUMBER
    exponent: int64_t = 0
    if at + 1 < end and at[0] | 32 == ord("e"):
        sign: cython.int = -1 if at[1] == ord("-") else 1
        at += 2 if at + 2 < end and (at[1] == ord("-") or at[1] == ord("+")) else 1
        while at < end and is_digit(at[0]):
            exponent = min(exponent * 10 + at[0] - ord("0"), 9999)
            at += 1
        exponent *= sign
    if at < end:
        return NO_NUMBER

    whole_digits: int64_t = (point if point else last) - first + exponent + decimals
    value: uint64_t = 0
    at = first
    while whole_digits > 0:
        if value > TOO_LARGE // 10:
            return -cython.cast(int64_t, TOO_LARGE) if negative else TOO_LARGE
        at += at == point
        value = value * 10 + (at[0] - ord("0") if at < last else 0)
        at += at < last
        whole_digits -= 1
    at += at == point
    if whole_digits == 0 and at < last and at[0] >= ord("5"):
        up: cython.bint = at[0] > ord("5") or value & 1
        while not up and at + 1 < last:
            at += 1
            up = at[0] > ord("0")
        value += up
    value = min(value, TOO_LARGE)
    return -cython.cast(int64_t, value) if negative else value


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def between(first: cython.p_uchar, end: cython.p_uchar) -> Token:
    token = cython.declare(Token)
    token.text, token.size = first, end - first
    return token


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def event_field(key: Token) -> cython.int:
    # fmt: off
    return (
        PHASE if same(key, b"ph") else
        TS if same(key, b"ts") else
        DUR if same(key, b"dur") else
        PID if same(key, b"pid") else
        TID if same(key, b"tid") else
        CATEGORY if same(key, b"cat") else
        NAME if same(key, b"name") else
        ARGS if same(key, b"args") else
        ID if same(key, b"id") else
        LOCAL_ID if same(key, b"id2") else
        BINDING if same(key, b"bp") else
        SCOPE if same(key, b"scope") else
        BIND_ID if same(key, b"bind_id") else
        FLOW_IN if same(key, b"flow_in") else
        FLOW_OUT if same(key, b"flow_out") else
        DETAIL if same(key, b"role") else
        FACTS if same(key, b"facts") else
        LOCATION if same(key, b"loc") else
        FUNCTION if same(key, b"function") else
        TRACE_EVENTS if same(key, b"traceEvents") or same(key, b"systemTraceEvents") else
        OTHER
    )
    # fmt: on


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def argument_field(key: Token) -> cython.int:
    # fmt: off
    return (
        EXTERNAL_ID if same(key, b"External id") or same(key, b"external id") else
        CORRELATION if same(key, b"correlation") or same(key, b"correlation_id") else
        OPERATION if same(key, b"cbid") or same(key, b"cid") else
        OTHER
    )
    # fmt: on


class Event:
    """`fields` point into the lexer's output, and last until the next event. A missing one has no text."""

    def __init__(self, unescaped_names: bool) -> None:
        self.lexer = Lexer()
        self.unescaped_names = unescaped_names

    def parse(self, at: cython.p_uchar) -> cython.p_uchar:
        """Moves past an object, or returns null. It stops early at a member that holds events."""
        memset(self.fields, 0, FIELDS * cython.sizeof(Token))
        at = past_space(at + 1)
        while at and at[0] != ord("}"):
            first: cython.p_uchar = self.lexer.out
            at = self.lexer.key(at)
            if not at:
                return at
            field: cython.int = event_field(between(first + 1, self.lexer.out - 2))
            first = self.lexer.out
            if field == TRACE_EVENTS:
                self.fields[field] = between(first, first)
                return at
            if at[0] == ord("{") and (field == ARGS or field == LOCAL_ID):
                at = self.inner(at, field)
            elif field == ARGS and at[0] != ord("n"):
                # Chrome replaces private arguments with a string.
                memcpy(self.lexer.out, b'{"value":', 9)
                self.lexer.out += 9
                at = self.lexer.value(at, True)
                self.lexer.put(ord("}"))
                self.fields[ARGS] = between(first, self.lexer.out)
            else:
                is_null: cython.bint = at[0] == ord("n")
                at = self.unescaped_name(at) if field == NAME and self.unescaped_names else self.lexer.value(at, False)
                self.fields[OTHER if is_null else field] = between(first, self.lexer.out)
        return at + 1 if at else at

    def unescaped_name(self, at: cython.p_uchar) -> cython.p_uchar:
        """Some producers print a name as it is, so only the key after it shows where it ends."""
        end: cython.p_uchar = at + 1
        if at[0] == ord('"'):
            while end[0] and end[0] != ord("\n") and (end[0] != ord('"') or memcmp(end, b'", "', 4) != 0):
                if end[0] == ord('"') and (memcmp(end, b'","', 3) == 0 or end[1] == ord("}")):
                    break
                end += 1
            left: int64_t = self.lexer.end - end
            if left < 8 and memcmp(end, b'", "cat"', left) == 0:
                return self.lexer.fail(self.lexer.end)
            if memcmp(end, b'", "cat"', 8) == 0:
                memcpy(self.lexer.out, at + 1, end - at - 1)
                self.lexer.out += end - at - 1
                return end + 3
        return self.lexer.value(at, False)

    def inner(self, at: cython.p_uchar, owner: cython.int) -> cython.p_uchar:
        """Copies the object of `args` or of `id2`, and notes the members that matter."""
        start: cython.p_uchar = self.lexer.out
        self.lexer.put(ord("{"))
        at = past_space(at + 1)
        while at[0] == ord(","):
            at = past_space(at + 1)
        while at[0] != ord("}"):
            first: cython.p_uchar = self.lexer.out
            at = self.lexer.key(at)
            if not at:
                return at
            key: Token = between(first + 1, self.lexer.out - 2)
            field: cython.int = argument_field(key) if owner == ARGS else LOCAL_ID if same(key, b"local") else ID
            first = self.lexer.out
            at = self.lexer.value(at, True)
            if not at:
                return at
            if field != OTHER:
                quotes: cython.int = first[0] == ord('"')
                self.fields[field] = between(first + quotes, self.lexer.out - quotes)
            self.lexer.out[0] = ord(",")
            self.lexer.out += 1
        self.lexer.close(ord("}"))
        if owner == ARGS and self.lexer.out - start > 2:
            self.fields[ARGS] = between(start, self.lexer.out)
        return self.lexer.separator(at + 1)
