"""Row groups and the footer. The numbers that key each struct are those of `parquet.thrift`."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

import pyarrow as pa

from zonestore.store.directory import PARQUET_MAGIC, PARQUET_TAIL
from zonestore.store.parquet import _thrift, columns
from zonestore.store.parquet._thrift import Encoded, Long
from zonestore.store.parquet.columns import Chunk, Struct
from zonestore.store.versions import FORMAT_VERSION

_REQUIRED, _OPTIONAL = 0, 1
# The converted type `UTF8` with the logical type `STRING`, and the converted type `INT_8`.
_ANNOTATIONS: dict[pa.DataType, Struct] = {pa.large_string(): {6: 0, 10: {1: {}}}, pa.int8(): {6: 15}}
_MOST_PAGE_BYTES = 1 << 28
_SIZE, _OFFSETS = 7, (9, 11)
_TYPE_DEFINED_ORDER: Struct = {1: {}}


class Group(NamedTuple):
    """A row group, which can be put anywhere in a file."""

    rows: int
    data: bytes
    columns: list[Struct]

    @classmethod
    def of(cls, rows: int, chunks: Sequence[Chunk]) -> "Group":
        return cls(rows, b"".join(p for chunk in chunks for p in chunk.pieces), [chunk.metadata for chunk in chunks])

    def place_of(self, column: int) -> tuple[int, int, bool]:
        """A chunk's first byte within the group, its size, and whether it is compressed."""
        sizes = [metadata[_SIZE] for metadata in self.columns]
        return sum(sizes[:column]), sizes[column], self.columns[column][4] != columns.UNCOMPRESSED

    def described(self, offset: int) -> Encoded:
        """Its entry in the footer, if it lies at this offset."""
        placed, end = [], offset
        for metadata in self.columns:
            placed.append({2: Long(0), 3: _moved(metadata, end)})
            end += metadata[_SIZE]
        plain_bytes = Long(sum(metadata[6] for metadata in self.columns))
        return _thrift.encode({1: placed, 2: plain_bytes, 3: Long(self.rows), 5: Long(offset), 6: Long(end - offset)})


def chunks_of(field: pa.Field, values: pa.Array | None, rows: int) -> list[Chunk]:
    """A column of any type. None stands for nulls."""
    if field.type in columns.TYPES:
        is_empty = values is None or values.null_count == rows
        return [columns.nulls(field, rows) if is_empty else columns.from_arrow(field, values)]
    data, footer = _by_pyarrow(field, pa.nulls(rows, field.type) if values is None else values)
    chunks = []
    for metadata in (column[3] for column in footer[4][0][1]):
        first = min(metadata[key] for key in _OFFSETS if metadata.get(key))
        chunks.append(Chunk([data[first : first + metadata[_SIZE]]], _moved(metadata, -first)))
    return chunks


def footer(schema: pa.Schema, rows: int, groups: Sequence[Encoded], facts: Mapping[str, str]) -> bytes:
    """With its length and the magic. It has no Arrow schema, so other tools see texts as plain strings."""
    elements = [element for field in schema for element in _elements(field)]
    data = _thrift.encode(
        {
            1: 2,
            2: [{4: b"schema", 5: len(schema)}, *elements],
            3: Long(rows),
            4: list(groups),
            5: [{1: key.encode(), 2: value.encode()} for key, value in facts.items()] or None,
            6: f"zonestore version {FORMAT_VERSION}".encode(),
            7: [_TYPE_DEFINED_ORDER for element in elements if not element.get(5)],
        }
    )
    return data + PARQUET_TAIL.pack(len(data), PARQUET_MAGIC)


def _moved(metadata: Struct, by: int) -> Struct:
    return metadata | {key: Long(metadata[key] + by) for key in _OFFSETS if metadata.get(key) is not None}


@lru_cache(256)
def _elements(field: pa.Field) -> list[Struct]:
    if field.type not in columns.TYPES:
        return _by_pyarrow(field, pa.nulls(1, field.type))[1][2][1:]
    element = {1: columns.TYPES[field.type], 3: _OPTIONAL if field.nullable else _REQUIRED, 4: field.name.encode()}
    return [element | _ANNOTATIONS.get(field.type, {})]


def _by_pyarrow(field: pa.Field, values: pa.Array) -> tuple[bytes, Struct]:
    """A file of one column and one row group, and its footer."""
    import pyarrow.parquet as pq

    sink, table = pa.BufferOutputStream(), pa.table([values], schema=pa.schema([field]))
    pq.write_table(
        table,
        sink,
        len(table),
        compression="zstd",
        # fastparquet misreads small integers with nulls in several pages.
        max_rows_per_page=len(table),
        data_page_size=_MOST_PAGE_BYTES,
        use_dictionary=not pa.types.is_floating(field.type),
        write_statistics=False,
        store_schema=False,
    )
    data = sink.getvalue().to_pybytes()
    length, _ = PARQUET_TAIL.unpack(data[-PARQUET_TAIL.size :])
    return data, _thrift.decode(iter(data[-PARQUET_TAIL.size - length :]))
