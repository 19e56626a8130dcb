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
