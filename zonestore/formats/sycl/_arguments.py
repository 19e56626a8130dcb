# mypy: disable-error-code="valid-type, untyped-decorator, attr-defined, index, has-type, operator"
"""Turns a call's arguments, as the log prints them, into a JSON object."""

import cython
from cython.cimports.zonestore.formats.sycl._arguments import Style
from cython.cimports.zonestore.native._buffers import Buffer
from cython.cimports.zonestore.native._json import append_string
from cython.cimports.zonestore.native.spans import (
    Span,
    ends,
    is_integer,
    size,
    starts,
    stripped,
    take,
    take_until,
    take_word,
)

# Longer numbers are handles and masks, which a reader of JSON might round.
MAX_NUMBER_BYTES = cython.declare(cython.int, 15)


def append_arguments(json: Buffer, text: Span, style: Style) -> cython.int:
    """Appends nothing for a call without arguments."""
    first: cython.Py_ssize_t = json.size
    text = stripped(text)
    if style == Style.NAMED:
        append_named(json, text)
    elif style == Style.TYPED:
        append_typed(json, text)
    elif style == Style.MEMBERS:
        append_members(json, text)
    elif size(text):
        json.append(b',"source"', 9)
        append_value(json, text)
    if json.size > first:
        json.data[first] = ord("{")
        json.append_byte(ord("}"))
    return 0


def take_member_name(text: cython.pointer[Span]) -> Span:
    """The name in `.name = `, or an empty span and nothing taken."""
    rest: Span = text[0]
    if take(cython.address(rest), b"."):
        name: Span = take_word(cython.address(rest))
        if size(name) and take(cython.address(rest), b" ="):
            text[0] = rest
            return name
    return Span(text.at, text.at)


@cython.cfunc
def append_named(json: Buffer, text: Span) -> cython.int:
    rest: cython.pointer[Span] = cython.address(text)
    while size(text):
        append_key(json, take_word(rest))
        take(rest, b":")
        append_value(json, take_until(rest, b"\n"))
        take(rest, b"\n")
    return 0


@cython.cfunc
def append_typed(json: Buffer, text: Span) -> cython.int:
    """The log gives no names, so arguments are numbered. Their type stays with the value where it is known."""
    rest: cython.pointer[Span] = cython.address(text)
    inputs: cython.int = 0
    outputs: cython.int = 0
    while size(text):
        is_output: cython.bint = take(rest, b"[out]")
        json.append(b',"out' if is_output else b',"arg', 5)
        json.append_decimal(outputs if is_output else inputs)
        json.append_byte(ord('"'))
        inputs, outputs = inputs + (not is_output), outputs + is_output
        take(rest, b"<unknown> : ")
        append_value(json, take_until(rest, b"\n"))
        take(rest, b"\n")
    return 0


@cython.cfunc
def append_members(json: Buffer, text: Span) -> cython.int:
    """Values hold structures and free text, so only a `, .name = ` outside all brackets ends one."""
    rest: cython.pointer[Span] = cython.address(text)
    text.end -= ends(text, b")")
    name: Span = take_member_name(rest)
    while size(name):
        append_key(json, name)
        value: Span = text
        depth: cython.Py_ssize_t = 0
        name.end = name.at
        while size(text) and not size(name):
            if text.at[0] == ord("(") or text.at[0] == ord("{"):
                depth += 1
            elif text.at[0] == ord(")") or text.at[0] == ord("}"):
                depth = max(depth - 1, 0)
            elif text.at[0] == ord(",") and not depth and take(rest, b", "):
                name = take_member_name(rest)
                continue
            text.at += 1
        value.end = name.at - 3 if size(name) else text.end
        append_value(json, value)
    return 0


@cython.cfunc
def append_key(json: Buffer, name: Span) -> cython.int:
    json.append_byte(ord(","))
    return append_string(json, name.at, size(name))


@cython.cfunc
def append_value(json: Buffer, value: Span) -> cython.int:
    value = stripped(value)
    json.append_byte(ord(":"))
    padded: cython.bint = size(value) > 1 and (starts(value, b"0") or starts(value, b"-0"))
    if size(value) <= MAX_NUMBER_BYTES and is_integer(value) and not padded:
        return json.append(value.at, size(value))
    return append_string(json, value.at, size(value))
