# mypy: disable-error-code="valid-type, untyped-decorator, attr-defined, index, has-type, name-defined"
# ruff: noqa: F821
"""Protobuf for the few messages that Python reads and writes. `_protobuf.pxd` has the same for compiled loops."""

from typing import Any

import cython
from cython.cimports.libc.stdint import int64_t, uint64_t
from cython.cimports.zonestore.native._buffers import Buffer


def fields(message: bytes) -> dict[int, list[Any]]:
    """A message's values by field number. Damage ends the message."""
    faults: int64_t = 0
    data: cython.p_const_uchar = message
    field: Fields = fields_of(data, len(message), cython.address(faults))
    values: dict[int, list[Any]] = {}
    while next_field(cython.address(field)):
        value: object = field.data[: field.value] if field.tag & 7 == BYTES else cython.cast(object, field.value)
        values.setdefault(field.tag >> 3, []).append(value)
    return values


def encoded(number: uint64_t, value: int | str | bytes) -> bytes:
    """One field. A number must fit 64 bits without a sign."""
    out: Buffer = Buffer()
    if isinstance(value, int):
        put_number(out, number << 3 | VARINT, value)
    else:
        data: bytes = value.encode() if isinstance(value, str) else value
        put_bytes(out, number << 3 | BYTES, data, len(data))
    return out.data[: out.size]


def field_at(message: bytes, at: int64_t) -> tuple[int, int, int] | None:
    """For a field that need not end within these bytes: its tag, its value or size, and where its head ends.

    None if the head is malformed or incomplete.
    """
    faults: int64_t = 0
    data: cython.p_const_uchar = message
    if not 0 <= at <= len(message):
        raise IndexError(at)
    field: Fields = fields_of(data + at, len(message) - at, cython.address(faults))
    head: Fields = field
    if read_varint(cython.address(head), cython.address(head.tag)) and head.tag > 7 and head.tag & 7 == BYTES:
        return (
            (head.tag, head.value, head.at - data)
            if read_varint(cython.address(head), cython.address(head.value))
            else None
        )
    return (field.tag, field.value, field.at - data) if next_field(cython.address(field)) else None


def end_of_run(message: bytes, at: int64_t, end: int64_t, tag: uint64_t) -> int:
    """Where the whole fields with this tag end that follow each other from `at` on."""
    faults: int64_t = 0
    data: cython.p_const_uchar = message
    if not 0 <= at <= end <= len(message):
        raise IndexError(at)
    field: Fields = fields_of(data + at, end - at, cython.address(faults))
    with cython.nogil:
        while next_field(cython.address(field)) and field.tag == tag:
            at = field.at - data
    return at
