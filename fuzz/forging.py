"""Takes a `.zones` file apart and puts it together again with valid checksums, whatever was changed in between."""

import json
import struct
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import pyarrow as pa
import pyarrow.parquet as pq

from zonestore.store import tables, versions
from zonestore.store.reader import Store

# Given the name of a piece and its bytes before they are checksummed, returns the bytes to store.
Tamper = Callable[[str, bytes], bytes]


@dataclass
class Contents:
    """`tables` has the side tables, and the Parquet rows as `zones`."""

    tables: dict[str, pa.Table]
    group_rows: list[int]
    directory: dict[str, Any]

    @classmethod
    def of(cls, path: Path) -> Self:
        with pa.OSFile(str(path)) as file:
            store = Store(file, path.name)
            found = {name: store.table(name) for name in (*tables.SIDE_TABLES, "extensions")}
        directory = {"format": store.format, "origin_ns": store.origin_ns}
        return cls(found | {"zones": pq.read_table(path)}, found["groups"]["zones"].to_pylist(), directory)

    def with_table(self, name: str, table: pa.Table) -> Self:
        return type(self)(self.tables | {name: table}, self.group_rows, self.directory)

    def with_cell(self, name: str, column: str, row: int, value: Any) -> Self:
        table = self.tables[name]
        values, field = table[column].to_pylist(), table.field(column)
        values[row] = value
        position = table.column_names.index(column)
        field = field.with_nullable(field.nullable or (value is None and name == "zones"))
        return self.with_table(name, table.set_column(position, field, pa.array(values, field.type)))

    def sealed(self, tamper: Tamper = lambda _, data: data) -> bytes:
        out = bytearray(b"PAR1")

        def append(data: bytes) -> tuple[int, int, int]:
            out.extend(data)
            return len(out) - len(data), len(data), zlib.crc32(data)

        *groups, footer = self._parquet_pieces()
        side = {name: table for name, table in self.tables.items() if name != "zones"}
        extents = [append(tamper("zones", group)) for group in groups]
        for position, column in enumerate(("offset", "length", "crc32")):
            if column in (table := side["groups"]).column_names:
                values = [extent[position] for extent in extents] + [0] * len(table)
                field = tables.GROUPS.schema.field(column)
                at = table.column_names.index(column)
                side["groups"] = table.set_column(at, field, pa.array(values[: len(table)], field.type))
        places = {
            name: append(tamper(f"{name}.zst", pa.compress(tamper(name, stream_of(table)), "zstd", asbytes=True)))
            for name, table in side.items()
        }
        footer = tamper("footer", footer[:-8])
        footer += struct.pack("<I4s", len(footer), b"PAR1")
        fields = {"tables": places, "footer_crc32": zlib.crc32(footer)} | self.directory
        text = tamper("directory", json.dumps(fields).encode())
        text += struct.pack("<II", len(text), versions.FORMAT_VERSION)
        return bytes(out) + text + struct.pack("<I4s", zlib.crc32(text), b"ZONE") + footer

    def _parquet_pieces(self) -> list[bytes]:
        """Each row group and then the footer. Pages are not compressed, so that a change reaches their contents."""
        sink, zones = pa.BufferOutputStream(), self.tables["zones"]
        ends, first = [4], 0
        with pq.ParquetWriter(sink, zones.schema, compression="none", store_schema=False) as writer:
            for rows in self.group_rows:
                writer.write_table(zones.slice(first, rows))
                first += rows
                ends.append(sink.tell())
        data = sink.getvalue().to_pybytes()
        return [data[start:end] for start, end in zip(ends, [*ends[1:], len(data)], strict=True)]


def stream_of(table: pa.Table, compression: str | None = None) -> bytes:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema, options=pa.ipc.IpcWriteOptions(compression=compression)) as out:
        out.write_table(table.combine_chunks())
    return sink.getvalue().to_pybytes()
