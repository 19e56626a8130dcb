"""Annotations whose value is a protobuf message, as JSON objects.

The trace itself describes their types, possibly at its end. So the parser leaves a placeholder: a JSON string with an
escaped slash, which no other string has, then the type's name and the message, both in hexadecimal.
"""

import json
import math
import re
import struct
from collections.abc import Iterable
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from zonestore.formats.perfetto._annotations import members_of
from zonestore.formats.perfetto.messages import Message, signed
from zonestore.native._protobuf import fields

EXTENSION_DESCRIPTOR = 72

_START = '"\\/'
_PLACEHOLDER = re.compile(rf'{re.escape(_START)}([0-9a-f]*):([0-9a-f]*)"')
_MEMBER = re.compile(r'^("(?:[^"\\]|\\.)*"):')
_ANNOTATION = ".perfetto.protos.DebugAnnotation"
_MOST_LEVELS = 32
# Each value repeats the names of its fields.
_LONGEST_NAME = 256
_REMEMBERED = 1024
# The types of `FieldDescriptorProto`, and its label for a list.
_DOUBLE, _FLOAT, _BOOL, _STRING, _MESSAGE, _BYTES, _ENUM, _REPEATED = 1, 2, 8, 9, 11, 12, 14, 3
_SIGNED_BITS = {3: 64, 5: 32, _ENUM: 32, 15: 32, 16: 64}
_ZIGZAG = (17, 18)
_FIXED = {_DOUBLE: "<Q", 6: "<Q", 16: "<Q", _FLOAT: "<I", 7: "<I", 15: "<I"}
_VARINT = re.compile(rb"[\x80-\xff]{0,9}[\0-\x7f]")


class _Field(NamedTuple):
    name: str
    type: int = 0
    type_name: str = ""
    is_list: bool = False


class TypedValues:
    """A field that the trace does not describe goes by its number."""

    def __init__(self, extension_descriptors: Iterable[Message]) -> None:
        self._sets = [files for descriptor in extension_descriptors for files in descriptor.messages(1)]
        # The hashes of the distinct messages that passed a limit. Several threads may add to it.
        self.cut: set[int] = set()
        # Chrome repeats the same few frames and sites.
        self._object = lru_cache(_REMEMBERED)(self._decode)
        self._fields_of = lru_cache(_REMEMBERED)(self._read_fields)

    def resolve(self, args: pa.Array) -> pa.Array:
        wanted = pc.match_substring(args, _START).fill_null(False)
        texts = [self._resolved(text, 0) for text in args.filter(wanted).to_pylist()]
        return pc.replace_with_mask(args, wanted, pa.array(texts, args.type))

    def _resolved(self, text: str, depth: int) -> str:
        def value(found: re.Match[str]) -> str:
            type_name = bytes.fromhex(found[1]).decode(errors="replace")
            return self._object("." + type_name.removeprefix("."), bytes.fromhex(found[2]), depth)

        return _PLACEHOLDER.sub(value, text)

    def _decode(self, type_name: str, data: bytes, depth: int) -> str:
        if depth >= _MOST_LEVELS:
            self.cut.add(hash(data))
            return "null"
        # By name, as JSON. A message's own annotations are members like its fields, and may repeat one.
        known, members = self._fields_of(type_name), {}
        for number, values in fields(data).items():
            field = known.get(number) or _Field(str(number), is_list=len(values) > 1)
            if field.type_name == _ANNOTATION:
                annotations, cut = members_of([value for value in values if isinstance(value, bytes)])
                if cut:
                    self.cut.add(hash(data))
                for annotation in annotations:
                    _, name, text = _MEMBER.split(annotation, 1)
                    members[name] = self._resolved(text, depth + _MOST_LEVELS // 2)
            else:
                texts = [self._value(field, one, depth) for value in values for one in _unpacked(field, value)]
                members[_json(field.name)] = f"[{','.join(texts)}]" if field.is_list or not texts else texts[-1]
        return f"{{{','.join(map(':'.join, members.items()))}}}"

    def _value(self, field: _Field, value: int | bytes, depth: int) -> str:
        if isinstance(value, bytes):
            if field.type == _MESSAGE:
                return self._object(field.type_name, value, depth + 1)
            text = value.decode(errors="replace")
            return _json(
                text if field.type == _STRING or (text.isprintable() and text.encode() == value) else value.hex()
            )
        if field.type in (_DOUBLE, _FLOAT):
            code, size = ("<d", 8) if field.type == _DOUBLE else ("<f", 4)
            (real,) = struct.unpack(code, value.to_bytes(8, "little")[:size])
            return _json(real if math.isfinite(real) else str(real))
        if field.type in _ZIGZAG:
            return str(value >> 1 ^ -(value & 1))
        number = signed(value, _SIGNED_BITS[field.type]) if field.type in _SIGNED_BITS else value
        if field.type == _ENUM and (name := self._fields_of(field.type_name).get(number)):
            return _json(name.name)
        return _json(bool(number)) if field.type == _BOOL else str(number)

    def _read_fields(self, type_name: str) -> dict[int, _Field]:
        """The fields of a message's type, or the values of an enum, by number."""
        type, is_enum = self._types.get(type_name, (Message(b""), False))
        if is_enum:
            return {value.id(2): _Field(_name(value)) for value in type.messages(2)}
        return {
            field.number(3): _Field(_name(field), field.number(5), field.text(6), field.number(4) == _REPEATED)
            for field in type.messages(2)
        }

    @cached_property
    def _types(self) -> dict[str, tuple[Message, bool]]:
        """By full name: each type's descriptor, and whether it is an enum."""
        types: dict[str, tuple[Message, bool]] = {}
        files = (file for files in self._sets for file in files.messages(1))
        scopes = [(f".{file.text(2)}".rstrip("."), file.messages(4), file.messages(5), 0) for file in files]
        while scopes:
            scope, messages, enums, depth = scopes.pop()
            types |= {f"{scope}.{enum.text(1)}": (enum, True) for enum in enums}
            for message in messages if depth < _MOST_LEVELS else ():
                types[name := f"{scope}.{message.text(1)}"] = message, False
                scopes.append((name, message.messages(3), message.messages(4), depth + 1))
        return types


def _name(descriptor: Message) -> str:
    return descriptor.text(1)[:_LONGEST_NAME]


def _json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


def _unpacked(field: _Field, value: int | bytes) -> list[Any]:
    """Several numbers may come as one run of bytes."""
    if isinstance(value, int) or field.type in (0, _STRING, _MESSAGE, _BYTES):
        return [value]
    if code := _FIXED.get(field.type):
        return [number for (number,) in struct.iter_unpack(code, value[: len(value) & -struct.calcsize(code)])]
    return fields(b"".join(b"\x08" + varint for varint in _VARINT.findall(value))).get(1, [])
