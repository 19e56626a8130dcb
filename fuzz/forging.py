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
    """`tables` has the side tables, and the Parquet rows as `zones`. Those of the marks are called `marks/NAME`."""

    tables: dict[str, pa.Table]
    # By the prefix of a layer's tables.
    group_rows: dict[str, list[int]]
    directory: dict[str, Any]

    @classmethod
    def of(cls, path: Path) -> Self:
        found, group_rows, data = {}, {}, path.read_bytes()
        store = Store(pa.BufferReader(data), path.name)
        for layer, segment in store.file.segments.items():
            prefix = "" if layer == "zones" else f"{layer}/"
            found |= {prefix + name: store.of(layer).table(name) for name in segment.tables}
            found[f"{prefix}zones"] = pq.read_table(pa.BufferReader(data[: sum(segment.footer[:2])]))
            group_rows[prefix] = found[f"{prefix}groups"]["zones"].to_pylist()
        return cls(found, group_rows, {"format": store.format, "origin_ns": store.origin_ns})

    def with_table(self, name: str, table: pa.Table) -> Self:
        return type(self)(self.tables | {name: table}, self.group_rows, self.directory)

    def with_cell(self, name: str, column: str, row: int, value: Any) -> Self:
        table = self.tables[name]
        values, field = table[column].to_pylist(), table.field(column)
        values[row] = value
        position = table.column_names.index(column)
        field = field.with_nullable(field.nullable or (value is None and name.endswith("zones")))
        return self.with_table(name, table.set_column(position, field, pa.array(values, field.type)))

    def sealed(self, tamper: Tamper = lambda _, data: data) -> bytes:
        out = bytearray(b"PAR1")

        def append(data: bytes) -> tuple[int, int, int]:
            out.extend(data)
            return len(out) - len(data), len(data), zlib.crc32(data)

        def segment(prefix: str) -> tuple[dict[str, Any], bytes]:
            """Appends all but the footer."""
            *groups, footer = self._parquet_pieces(prefix)
            names = [name for name in self.tables if name.rpartition("/")[0] == prefix[:-1]]
            side = {name.removeprefix(prefix): self.tables[name] for name in names if name != f"{prefix}zones"}
            side["groups"] = _located(side["groups"], [append(tamper(f"{prefix}zones", group)) for group in groups])
            places = {}
            for name, table in side.items():
                packed = pa.compress(tamper(prefix + name, stream_of(table)), "zstd", asbytes=True)
                places[name] = append(tamper(f"{prefix}{name}.zst", packed))
            footer = tamper(f"{prefix}footer", footer[:-8])
            return places, footer + struct.pack("<I4s", len(footer), b"PAR1")

        (places, footer), segments = segment(""), {}
        for prefix in filter(None, self.group_rows):
            own_places, own_footer = segment(prefix)
            segments[prefix[:-1]] = {"tables": own_places, "footer": append(own_footer)}
        fields = {"tables": places, "footer_crc32": zlib.crc32(footer), "segments": segments} | self.directory
        text = tamper("directory", json.dumps(fields).encode())
        text += struct.pack("<II", len(text), versions.FORMAT_VERSION)
        return bytes(out) + text + struct.pack("<I4s", zlib.crc32(text), b"ZONE") + footer

    def _parquet_pieces(self, prefix: str) -> list[bytes]:
        """Each row group and then the footer. Pages are not compressed, so that a change reaches their contents."""
        sink, zones = pa.BufferOutputStream(), self.tables[f"{prefix}zones"]
        ends, first = [4], 0
        with pq.ParquetWriter(sink, zones.schema, compression="none", store_schema=False) as writer:
            for rows in self.group_rows[prefix]:
                writer.write_table(zones.slice(first, rows))
                first += rows
                ends.append(sink.tell())
        data = sink.getvalue().to_pybytes()
        return [data[start:end] for start, end in zip(ends, [*ends[1:], len(data)], strict=True)]


def _located(groups: pa.Table, extents: list[tuple[int, int, int]]) -> pa.Table:
    for position, column in enumerate(("offset", "length", "crc32")):
        if column in groups.column_names:
            values, field = (
                [extent[position] for extent in extents] + [0] * len(groups),
                tables.GROUPS.schema.field(column),
            )
            groups = groups.set_column(
                groups.column_names.index(column), field, pa.array(values[: len(groups)], field.type)
            )
    return groups


def stream_of(table: pa.Table, compression: str | None = None) -> bytes:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema, options=pa.ipc.IpcWriteOptions(compression=compression)) as out:
        out.write_table(table.combine_chunks())
    return sink.getvalue().to_pybytes()
