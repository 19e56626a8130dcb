"""Reads a fuzzer's bytes as edits of a `.zones` file, so that each mutation is a wrong value behind valid checksums."""

import struct
from typing import Any

import pyarrow as pa

from fuzz.forging import Contents

# The piece, the column, the row or byte, the kind of edit, and a value.
EDIT = struct.Struct("<BBHBq")
MOST_EDITS = 6
_EDGES = (-1, 0, 1, 2, -2, -4, 2**31 - 1, -(2**31), 2**62, -(2**62), 2**63 - 1, -(2**63), 2**40, 255, 10**6)
_TEXTS = ("", "cpu", "gpu", "work", "wait", "annotation", "stream", "launcher_id", "name", "\0", "\x1b[2J")
_JSON = (None, "", -1, 2**70, 1.5, [], {}, True)


def edited(contents: Contents, data: bytes) -> bytes:
    pieces = [*contents.tables, "footer", "directory"]
    overwrites = []
    data = data[: min(len(data) // EDIT.size, MOST_EDITS) * EDIT.size]
    for piece, column, row, kind, value in EDIT.iter_unpack(data):
        name, kind = pieces[piece % len(pieces)], kind % 16
        if name == "directory" and kind % 2:
            key = ("format", "origin_ns", "tables", "footer_crc32", "segments", "never_kept", "other")[column % 7]
            fields = contents.directory | {key: (*_JSON, *_EDGES)[value % (len(_JSON) + len(_EDGES))]}
            contents = Contents(contents.tables, contents.group_rows, fields)
        elif name not in contents.tables or kind >= 14:
            overwrites.append((name, row, value.to_bytes(8, "little", signed=True)[: column % 8 + 1]))
        elif contents.tables[name].num_columns:
            contents = _edited_table(contents, name, column, row, kind, value)

    def overwrite(piece: str, stored: bytes) -> bytes:
        for name, at, new in overwrites:
            if name == piece:
                at %= len(stored)
                stored = (stored[:at] + new + stored[at + len(new) :])[: len(stored)]
        return stored

    return contents.sealed(overwrite)


def _edited_table(contents: Contents, name: str, column: int, row: int, kind: int, value: int) -> Contents:
    table = contents.tables[name]
    column, row = column % table.num_columns, row % max(table.num_rows, 1)
    field = table.field(column)
    if kind == 13:
        return contents.with_table(name, table.remove_column(column) if table.num_columns > 1 else table)
    if kind == 12:
        other = (pa.int8(), pa.float64(), pa.large_string(), pa.list_(pa.int64()))[value % 4]
        return contents.with_table(name, table.set_column(column, field.name, pa.nulls(table.num_rows, other)))
    if not table.num_rows:
        return contents
    if kind in (10, 11) and not name.endswith("zones"):
        rows = [table[:row], table[row + 1 :]] if kind == 10 else [table, table[row : row + 1]]
        return contents.with_table(name, pa.concat_tables(rows))
    old, other = (table[column][at % table.num_rows].as_py() for at in (row, value))
    new = None if kind == 9 else other if kind >= 7 else _changed(old, field.type, kind, value)
    return contents.with_cell(name, field.name, row, new)


def _changed(old: Any, type: pa.DataType, kind: int, value: int) -> Any:
    if pa.types.is_integer(type):
        new = value if kind == 0 else _EDGES[value % len(_EDGES)] if kind < 4 else (old or 0) + value % 9 - 4
        lowest = -(1 << type.bit_width - 1) if pa.types.is_signed_integer(type) else 0
        return (new - lowest) % (1 << type.bit_width) + lowest
    raw = value.to_bytes(8, "little", signed=True)
    if pa.types.is_floating(type):
        return struct.unpack("<d", raw)[0]
    if pa.types.is_boolean(type):
        return not old
    if pa.types.is_binary(type):
        old = old or b""
        at = raw[0] % (len(old) + 1)
        return old[:at] + (b"\1" if kind % 2 else b"") + raw[2 : 2 + raw[1] % 7] + (old[at + 1 :] if kind > 1 else b"")
    if pa.types.is_list(type):
        text = _TEXTS[value % len(_TEXTS)]
        return [*(old or [])[kind % 2 :], *[[None], [], [value if type.value_type == pa.int64() else text]][kind % 3]]
    return _TEXTS[value % len(_TEXTS)]
