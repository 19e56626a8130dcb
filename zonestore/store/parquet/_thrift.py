# mypy: disable-error-code="valid-type, untyped-decorator, attr-defined, index"
"""Thrift's compact protocol, in which Parquet writes its metadata.

A struct is a dict by field number, a list is a list, a string is bytes, and a plain int is an i32.
"""

from collections.abc import Iterator
from typing import Any

import cython
from cython.cimports.libc.stdint import int64_t, uint8_t, uint64_t
from cython.cimports.zonestore.native._buffers import Buffer, reserve
from cython.cimports.zonestore.native._protobuf import write_varint

TRUE, FALSE, BYTE, SHORT, INT, LONG, STRING, LIST, STRUCT = 1, 2, 3, 4, 5, 6, 8, 9, 12
# A field's header holds the step from the last field's number, and a list's header its length, up to this much.
NIBBLE = 15


class Byte(int):
    pass


class Short(int):
    pass


class Long(int):
    pass


class Encoded(bytes):
    """A struct that is already encoded."""


_TYPES = {Byte: BYTE, Short: SHORT, int: INT, Long: LONG, bytes: STRING, list: LIST, dict: STRUCT, Encoded: STRUCT}
_INTEGERS = {SHORT: Short, INT: int, LONG: Long}


def encode(fields: dict[int, Any]) -> Encoded:
    """A field whose value is None is left out."""
    out: Buffer = Buffer()
    put(out, fields, STRUCT)
    return Encoded(out.data[: out.size])


@cython.cfunc
def put_varint(out: Buffer, value: uint64_t) -> cython.int:
    end: cython.pointer[uint8_t] = write_varint(reserve(out, 10), value)
    out.size = end - out.data
    return 0


@cython.cfunc
def put(out: Buffer, value: Any, kind: object) -> cython.int:
    number: int64_t
    if kind in _INTEGERS:
        number = value
        put_varint(out, (number << 1) ^ (number >> 63))
    elif kind == BYTE:
        out.append_byte(value & 255)
    elif kind == LIST:
        kind = _TYPES[type(value[0])] if value else STRUCT
        out.append_byte(min(len(value), NIBBLE) << 4 | kind)
        if len(value) >= NIBBLE:
            put_varint(out, len(value))
        for item in value:
            put(out, item, kind)
    elif isinstance(value, bytes):
        if kind == STRING:
            put_varint(out, len(value))
        out.append(cython.cast(cython.p_char, value), len(value))
    elif kind == STRUCT:
        last: int64_t = 0
        for number in sorted(value):
            if (item := value[number]) is None:
                continue
            kind = (TRUE if item else FALSE) if isinstance(item, bool) else _TYPES[type(item)]
            if number - last > NIBBLE:
                out.append_byte(kind)
                put(out, number, SHORT)
            else:
                out.append_byte((number - last) << 4 | kind)
            put(out, item, kind)
            last = number
        out.append_byte(0)
    return 0


def decode(data: Iterator[int]) -> Any:
    """Takes a struct from some bytes, and leaves those that follow it."""
    try:
        return _value(data, STRUCT)
    except (StopIteration, KeyError, RecursionError):
        raise ValueError("its metadata is not valid Thrift") from None


def _varint(data: Any) -> int:
    byte = next(data)
    return byte if byte < 128 else byte & 127 | _varint(data) << 7


def _value(data: Any, kind: int) -> Any:
    if kind == BYTE:
        return Byte(next(data))
    if kind == STRING:
        return bytes([next(data) for _ in range(_varint(data))])
    if kind == LIST:
        size, kind = divmod(next(data), 16)
        return [_value(data, kind) for _ in range(size if size < NIBBLE else _varint(data))]
    if kind == STRUCT:
        fields, number = {}, 0
        while header := next(data):
            number = number + (header >> 4) if header >> 4 else _value(data, SHORT)
            fields[number] = (
                header & NIBBLE == TRUE if header & NIBBLE in (TRUE, FALSE) else _value(data, header & NIBBLE)
            )
        return fields
    zigzag = _varint(data)
    return _INTEGERS[kind]((zigzag >> 1) ^ -(zigzag & 1))
