"""Writes a `.zones` file from row groups that are already ordered, nested and linked."""

import zlib
from dataclasses import dataclass
from functools import cached_property, lru_cache, partial
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from zonestore.model.times import EARLIEST, LATEST, NO_START
from zonestore.model.zone_event import undocumented
from zonestore.native.arrays import Ints, Mask, contiguous, nulls, run_starts, to_arrow, to_numpy
from zonestore.runtime.pool import Strand
from zonestore.store import _tree, tables, versions
from zonestore.store.args import pack_args
from zonestore.store.directory import VERSION_KEY, Directory, Extent

_GROUPS_IN_FLIGHT = 2
_NO_LAUNCHERS = np.empty(0, np.int64)


@dataclass(frozen=True)
class Catalogue:
    """The tables that zones refer to by row number."""

    contexts: pa.Table
    tracks: pa.Table
    lanes: pa.Table
    labels: pa.Table


@dataclass(frozen=True)
class RowGroup:
    """Zones of one recording, a lane after another, each parent before its children."""

    recording: int
    lane: Ints
    label: Ints
    depth: Ints
    start_ns: Ints
    duration_ns: Ints
    # By lane, whether it is one thread, which does one thing at a time.
    is_thread: Mask
    # `args` and extension columns. One that is left out is null.
    columns: dict[str, pa.Array]


class _Pages:
    """Collects what the Parquet writer emits, so that it can be checksummed and the footer held back."""

    closed = False

    def __init__(self) -> None:
        self.pieces: list[bytes] = []
        self.write = self.pieces.append

    def drain(self) -> bytes:
        data = b"".join(self.pieces)
        self.pieces.clear()
        return data


class StoreWriter:
    """Indexes each row group on the caller's thread, and encodes it on the pool."""

    def __init__(self, file: IO[bytes], extensions: pa.Schema) -> None:
        self._file = file
        self._offset = 0
        stored = (field for field in undocumented(extensions) if field.name not in tables.SHARED_EXTENSIONS)
        self._schema = pa.schema([*undocumented(tables.ZONES), *stored])
        self._pages = _Pages()
        self._parquet = _parquet_writer(self._pages, self._schema)
        self._append(self._pages.drain())
        self._indexer = _tree.Indexer()
        self._encoder = Strand(_GROUPS_IN_FLIGHT)
        self._extents: list[Extent] = []
        self._groups: list[tuple[int, ...]] = []
        self._presence: list[pa.Table] = []
        self._carried: list[NDArray[Any]] = []
        self._first_ids = [0]
        # For each group, the range of its own starts, and that with the starts of their launches.
        self._starts: list[tuple[int, int]] = []
        self._issues: list[tuple[int, int]] = []

    def write(self, group: RowGroup, catalogue: Catalogue) -> tuple[int, int]:
        """Adds a row group, and returns its earliest start and its latest end."""
        launchers = group.columns.get("launcher_id")
        index = self._indexer.index(
            group.lane,
            group.label,
            group.depth,
            group.start_ns,
            group.duration_ns,
            _NO_LAUNCHERS if launchers is None else to_numpy(launchers, -1),
            to_numpy(catalogue.labels["leaf"]).view(np.uint8),
            group.is_thread.view(np.uint8),
        )
        span = index.start_ns, index.end_ns
        self._note_issues(group, index.start_ns)
        self._groups.append((len(index.paths), group.recording, *span, len(index.present), len(index.carried)))
        self._presence.append(_from_records(index.present, tables.PRESENCE))
        self._carried.append(index.carried)
        self._encoder.wait(_GROUPS_IN_FLIGHT - 1)
        # Text leaves buffers of ever new sizes behind, which Arrow's pool would keep: a fifth of an import's memory.
        if "args" in group.columns:
            pa.default_memory_pool().release_unused()
        self._encoder.submit(self._encode, group, index, catalogue)
        return span

    def paths(self) -> NDArray[Any]:
        """The call paths with their figures, once all zones are written. See `_tree.PATH`."""
        paths, _ = self._finished
        return paths

    @cached_property
    def _finished(self) -> tuple[NDArray[Any], NDArray[Any]]:
        return self._indexer.finish()

    def finish(
        self, format: str, origin_ns: int | None, stamp: str | None, side_tables: dict[str, pa.Table], labels: Ints
    ) -> None:
        """Writes the side tables and the footer. `labels` are by path. The origin defaults to the earliest start."""
        self._encoder.wait()
        self._parquet.add_key_value_metadata({VERSION_KEY: str(versions.FORMAT_VERSION)})
        self._parquet.close()
        footer = self._pages.drain()
        # The indexes of many distinct names are large, and would come on top of what encoding has freed.
        pa.default_memory_pool().release_unused()
        side_tables = side_tables | self._indexes(labels)
        extents = {
            name: self._append_table(side_tables[name].cast(undocumented(schema)))
            for name, schema in tables.SIDE_TABLES.items()
        }
        extents["extensions"] = self._append_table(side_tables["extensions"])
        if origin_ns is None:
            earliest = to_numpy(side_tables["groups"]["start_ns"]).min(initial=LATEST)
            origin_ns = 0 if earliest == LATEST else int(earliest)
        self._append(Directory(format, origin_ns, extents, zlib.crc32(footer), stamp).encode() + footer)
        self._file.flush()

    def close(self) -> None:
        self._encoder.close()
        self._parquet.close()

    def _note_issues(self, group: RowGroup, start_ns: int) -> None:
        self._first_ids.append(self._first_ids[-1] + len(group.lane))
        self._starts.append((start_ns, max(int(group.start_ns.max()), EARLIEST)))
        ranges = [self._starts[-1]]
        if "launcher_id" in group.columns:
            holders = np.searchsorted(self._first_ids[:-1], to_numpy(group.columns["launcher_id"].drop_null()), "right")
            ranges += [self._starts[holder - 1] for holder in np.flatnonzero(np.bincount(holders))]
        if "cpu_start_ns" in group.columns and len(times := to_numpy(group.columns["cpu_start_ns"].drop_null())):
            ranges.append((max(int(times.min()), EARLIEST), min(int(times.max()), LATEST)))
        self._issues.append((min(first for first, _ in ranges), max(last for _, last in ranges)))

    def _encode(self, group: RowGroup, index: _tree.GroupIndex, catalogue: Catalogue) -> None:
        paths = index.paths
        firsts = run_starts(group.lane)
        lengths = np.diff(firsts, append=len(paths))
        tracks = catalogue.tracks.take(catalogue.lanes["track_id"].take(group.lane[firsts]))
        contexts = catalogue.contexts.select(["kind", "name"]).take(tracks["context_id"])
        columns = group.columns | {
            "kind": _repeated(contexts["kind"], lengths),
            "context": _repeated(contexts["name"], lengths),
            "track": _repeated(tracks["name"], lengths),
            "name": _coded(catalogue.labels["name"].take(index.present["label_id"])).take(index.slots),
            "start_ns": to_arrow(group.start_ns, group.start_ns != NO_START),
            "duration_ns": to_arrow(group.duration_ns, group.duration_ns >= 0),
            "path_id": pa.array(paths),
        }
        if "args" in columns:
            columns["packed_args"] = pack_args(columns["args"])
        arrays = [columns[f.name] if f.name in columns else nulls(len(paths), f.type) for f in self._schema]
        self._parquet.write_table(pa.table(arrays, schema=self._schema), row_group_size=len(paths))
        self._extents.append(self._append(self._pages.drain()))

    def _indexes(self, labels: Ints) -> dict[str, pa.Table]:
        paths, overlaps = self._finished
        groups = [sum(pieces, ()) for pieces in zip(self._groups, self._extents, self._issues, strict=True)]
        carried = np.concatenate([np.empty(0, _tree.CARRIED), *self._carried])
        return {
            "paths": pa.table({name: paths[name].copy() for name in tables.PATHS.names} | {"label_id": labels}),
            "totals": _from_records(paths, tables.TOTALS),
            "groups": _from_records(np.array(groups, [(name, "i8") for name in tables.GROUPS.names]), tables.GROUPS),
            "presence": pa.concat_tables([tables.PRESENCE.empty_table(), *self._presence]).combine_chunks(),
            "carried": _from_records(carried, tables.CARRIED),
            "overlaps": _from_records(overlaps, tables.OVERLAPS),
        }

    def _append_table(self, table: pa.Table) -> Extent:
        if table.nbytes >= tables.MOST_TABLE_BYTES:
            raise OverflowError(f"the names or call paths take more than {tables.MOST_TABLE_BYTES >> 30} GiB")
        buffer = pa.BufferOutputStream()
        with (
            pa.CompressedOutputStream(buffer, "zstd") as stream,
            pa.ipc.new_stream(stream, table.schema) as out,
        ):
            out.write_table(table.combine_chunks())
        return self._append(buffer.getvalue().to_pybytes())

    def _append(self, data: bytes) -> Extent:
        extent = Extent(self._offset, len(data), zlib.crc32(data))
        self._file.write(data)
        self._offset += len(data)
        return extent


def _parquet_writer(sink: _Pages, schema: pa.Schema) -> pq.ParquetWriter:
    encodings = {field.name: "DELTA_BINARY_PACKED" for field in schema if pa.types.is_integer(field.type)}
    encodings |= {"duration_ns": "BYTE_STREAM_SPLIT", "path_id": "BYTE_STREAM_SPLIT"}
    return pq.ParquetWriter(
        sink,
        schema,
        compression="zstd",
        compression_level={name: 1 if name in encodings else 3 for name in schema.names},
        column_encoding=encodings,
        use_dictionary=[name for name in schema.names if name not in encodings],
        # For other tools, which skip row groups by them.
        write_statistics=["start_ns", "duration_ns"],
        write_batch_size=1 << 16,
        max_rows_per_page=1 << 20,
        data_page_size=1 << 22,
        # Without an Arrow schema in the footer, other tools see names as plain strings.
        store_schema=False,
    )


def _coded(values: pa.ChunkedArray) -> pa.DictionaryArray:
    return contiguous(values).cast(pa.string()).dictionary_encode()


def _repeated(values: pa.ChunkedArray, lengths: Ints) -> pa.DictionaryArray:
    coded = _coded(values)
    codes = np.repeat(to_numpy(coded.indices), lengths) if len(coded.dictionary) > 1 else _zeros(lengths.sum())
    return pa.DictionaryArray.from_arrays(codes, coded.dictionary, safe=False)


# Most groups are of one size.
_zeros = lru_cache(1)(partial(np.zeros, dtype=np.int32))


def _from_records(records: NDArray[Any], schema: pa.Schema) -> pa.Table:
    return pa.table({name: records[name].copy() for name in schema.names})
