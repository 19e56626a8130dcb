"""Writes a `.zones` file: a segment for each layer, and last the directory."""

import threading
from collections.abc import Iterator, Mapping
from itertools import chain, pairwise
from typing import IO, Any, TypeAlias

import numpy as np
import pyarrow as pa
from isal.isal_zlib import crc32
from numpy.typing import NDArray

from zonestore.model.zone_event import TEXT
from zonestore.native.arrays import BATCH_BYTES, slices_of, text_sizes
from zonestore.runtime.pool import ordered_map
from zonestore.store import tables
from zonestore.store.compression import compressed
from zonestore.store.declarations import Table
from zonestore.store.directory import PARQUET_MAGIC, Directory, Extent, Facts, Segment
from zonestore.store.parquet import file as parquet

# A table, or at least its columns, in any type that holds their values.
SideTable: TypeAlias = pa.Table | Mapping[str, NDArray[Any]]

_BATCH_ROWS = 1 << 15


class StoreWriter:
    """Pieces are appended one at a time. Any thread may read them back meanwhile, if the file allows that."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._position = threading.Lock()
        self._size = 0
        self._segments: dict[str, Segment] = {}
        self.append(PARQUET_MAGIC)

    def append(self, data: bytes, checksum: int | None = None) -> Extent:
        extent = Extent(self._size, len(data), crc32(data) if checksum is None else checksum)
        with self._position:
            self._file.write(data)
            self._size += len(data)
        return extent

    def read(self, extent: Extent) -> bytes:
        with self._position:
            self._file.seek(extent.offset)
            data = self._file.read(extent.length)
            self._file.seek(self._size)
        return data

    def add_segment(self, layer: str, side_tables: Mapping[str, SideTable], footer: bytes) -> None:
        """Completes a layer other than the zones."""
        self._segments[layer] = Segment(self._append_tables(side_tables), self.append(footer))

    def finish(self, side_tables: Mapping[str, SideTable], footer: bytes, facts: Facts) -> None:
        """Completes the zones, whose footer stands last, where other Parquet readers look."""
        extents = self._append_tables(side_tables)
        self.append(Directory(facts, extents, crc32(footer), self._segments).encode() + footer)
        self._file.flush()

    def _append_tables(self, side_tables: Mapping[str, SideTable]) -> dict[str, Extent]:
        return {name: self._append_table(tables.SIDE_TABLES.get(name), rows) for name, rows in side_tables.items()}

    def _append_table(self, declared: Table | None, rows: SideTable) -> Extent:
        if not declared:
            return self.append(compressed(rows.schema.serialize()))  # type: ignore[union-attr]
        first, checksum, count = self._size, 0, len(rows[declared.names[0]])
        if count and _bytes_of(rows, declared) >= tables.MOST_TABLE_BYTES:
            raise OverflowError(f"the names or call paths take more than {tables.MOST_TABLE_BYTES >> 30} GiB")
        for piece in (_as_parquet if declared.is_numeric and count > _BATCH_ROWS else _as_stream)(
            declared, rows, count
        ):
            checksum = crc32(piece, checksum)
            self.append(piece, checksum)
        return Extent(first, self._size - first, checksum)


def first_frame(batch: pa.RecordBatch) -> bytes:
    """That of a side table has the schema too. A small table needs no other."""
    return compressed(b"".join([batch.schema.serialize(), batch.serialize()]))


def _bytes_of(rows: SideTable, declared: Table) -> int:
    return rows.nbytes if isinstance(rows, pa.Table) else sum(rows[name].nbytes for name in declared.names)


def _as_stream(declared: Table, rows: SideTable, count: int) -> Iterator[bytes]:
    """An Arrow stream, which is the quicker to open. Each batch has a zstd frame, so no rows take no bytes."""

    def frame(bounds: tuple[int, int]) -> bytes:
        batch = _batch(declared, rows, *bounds)
        return compressed(batch.serialize()) if bounds[0] else first_frame(batch)

    firsts = set(range(0, count, _BATCH_ROWS))
    if isinstance(rows, pa.Table) and rows.get_total_buffer_size() > BATCH_BYTES:
        sizes = (text_sizes(own) for own in rows.columns if own.type == TEXT and own.null_count < count)
        firsts |= {some.start for some in slices_of(sum(sizes, np.zeros(count, np.int64)))}
    return ordered_map(frame, list(pairwise([*sorted(firsts), count])))


def _as_parquet(declared: Table, rows: SideTable, count: int) -> Iterator[bytes]:
    """A Parquet file of its own, in which many numbers take less room and time."""

    def group_from(first: int) -> parquet.Group:
        batch = _batch(declared, rows, first, first + _BATCH_ROWS)
        chunks = (parquet.chunks_of(field, batch[field.name], len(batch)) for field in declared.schema)
        return parquet.Group.of(len(batch), list(chain.from_iterable(chunks)))

    entries, offset = [], len(PARQUET_MAGIC)
    yield PARQUET_MAGIC
    for group in ordered_map(group_from, range(0, count, _BATCH_ROWS)):
        entries.append(group.described(offset))
        offset += len(group.data)
        yield group.data
    yield parquet.footer(declared.schema, count, entries, {})


def _batch(declared: Table, rows: SideTable, first: int, end: int) -> pa.RecordBatch:
    if isinstance(rows, pa.Table):
        columns = rows.select(declared.names)[first:end].combine_chunks().to_batches()[0].columns
    else:
        columns = [rows[name][first:end] for name in declared.names]
    return pa.record_batch(columns, schema=declared.schema)
