"""Writes the rows of one layer, from row groups that are already ordered, nested and linked.

Each group is indexed, encoded and appended. Groups take turns at the first and the last step, and any number are
encoded at once. So the file is the same however many threads there are.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from isal.isal_zlib import crc32
from numpy.typing import NDArray

from zonestore.model.times import EARLIEST, LATEST, NO_START
from zonestore.model.zone_event import undocumented
from zonestore.native.arrays import Ints, Mask, Runs, contiguous, distinct_texts, to_numpy
from zonestore.runtime.pool import Strand, in_work, submit
from zonestore.store import _indexer, tables, versions
from zonestore.store._tree import CARRIED
from zonestore.store.args import pack_args
from zonestore.store.buckets import Buckets, values_of_points
from zonestore.store.directory import VERSION_KEY, Extent
from zonestore.store.measures import Measures
from zonestore.store.parquet import columns
from zonestore.store.parquet import file as parquet
from zonestore.store.parquet.decoding import decoded
from zonestore.store.pyramid import Node, PyramidWriter, node_of
from zonestore.store.writer import SideTable, StoreWriter

# With fewer zones for each path than this, path ids mostly count up, and are stored as differences.
_ZONES_A_PATH = 4
# The column in which a row of a further layer has its place in `Flat`.
CALLER = "caller"
_READ_BACK = ("start_ns", "duration_ns")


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

    catalogue: Catalogue
    recording: int
    # The lanes in turn, and how many rows each has.
    lanes: Runs
    label: Ints
    depth: Ints
    start_ns: Ints
    duration_ns: Ints
    # By lane, whether it is one thread, which does one thing at a time.
    is_thread: Mask
    # `args`, extension columns, and `name` where rows have their own. One that is left out is null.
    columns: Mapping[str, pa.Array]


class Flat(NamedTuple):
    """For a layer other than the zones, whose rows never hold each other. A row's path is its recorded stack."""

    # The frames of those stacks: a label each, and an earlier frame or -1.
    labels: Ints
    callers: Ints
    measure: str | None


class Written(NamedTuple):
    """A row of the table `groups`."""

    zones: int
    recording: int
    start_ns: int
    end_ns: int
    paths: int
    carried: int
    offset: int
    length: int
    crc32: int
    first_issue_ns: int
    last_issue_ns: int


_GROUP = np.dtype([(name, "i8") for name in Written._fields])


class _Indexed(NamedTuple):
    group: RowGroup
    paths: _indexer.GroupIndex
    # Its place in the file is still to be filled in.
    written: Written


class SegmentWriter:
    def __init__(self, store: StoreWriter, extensions: pa.Schema, flat: Flat | None = None) -> None:
        self._store, self._flat = store, flat
        stored = (field for field in undocumented(extensions) if field.name not in tables.SHARED_EXTENSIONS)
        self._schema = pa.schema([*undocumented(tables.ZONES), *stored])
        self._indexer = _indexer.Indexer()
        if flat:
            self._indexer.take_calls(flat.labels, flat.callers)
        self._measures, self._pyramid = Measures(), PyramidWriter(store.append)
        self._indexing, self._appending = Strand(), Strand(backlog=in_work() + 2)
        # Those that are in the file, and their entries in the footer.
        self.groups: list[Written] = []
        self._entries: list[Any] = []
        self._chunks: list[dict[str, tuple[Extent, bool]]] = []
        self._presence: list[pa.RecordBatch] = []
        # For each group with launchers: its paths, and how many zones of each have one.
        self._linked: list[tuple[Ints, Ints]] = []
        self._carried: list[NDArray[Any]] = []
        self._first_ids = [0]
        # For each group, the range of its starts.
        self._starts: list[tuple[int, int]] = []

    def write(self, prepare: Callable[[], RowGroup]) -> None:
        """Adds the row group that a task will prepare. It waits while too many are in work."""
        self._appending.make_room()
        indexed = self._indexing.submit(self._index, submit(prepare))
        self._appending.submit(self._append, submit(self._encode, indexed))

    def wait(self) -> None:
        """Until all groups so far are in the file."""
        self._appending.wait()

    @property
    def earliest_ns(self) -> int | None:
        return min((group.start_ns for group in self.groups if group.start_ns < LATEST), default=None)

    def read_back(self, group: int, name: str) -> pa.Array:
        """One of `_READ_BACK`, of a group that is in the file."""
        written, (place, is_compressed) = self.groups[group], self._chunks[group][name]
        chunk = memoryview(self._store.read(place))
        if (values := decoded(self._schema.field(name), written.zones, chunk, is_compressed=is_compressed)) is not None:
            return values
        from zonestore.store.parquet.reading import Footer

        footer = Footer(parquet.footer(self._schema, written.zones, [self._entries[group]], {}))
        return footer.column(name, 0, self._store.read(Extent(written.offset, written.length, 0)), written.offset)

    def finish(self) -> tuple[dict[str, SideTable], bytes]:
        """The indexes, and the Parquet footer."""
        self.wait()
        paths, overlaps = self._indexer.finish()
        paths["linked"] = np.zeros(len(paths["count"]), np.int64)
        for ids, counts in self._linked:
            paths["linked"][ids] += counts
        groups, carried = np.array(self.groups, _GROUP), np.concatenate([np.empty(0, CARRIED), *self._carried])
        indexes: dict[str, SideTable] = {
            "paths": paths,
            "totals": paths,
            "groups": _columns(groups),
            "presence": pa.Table.from_batches(self._presence, tables.PRESENCE.schema),
            "carried": _columns(carried),
            "overlaps": _columns(overlaps),
            "measures": self._measures.table(),
            "pyramid": self._pyramid.finish(),
        }
        self._presence.clear()
        facts = {VERSION_KEY: str(versions.FORMAT_VERSION)}
        return indexes, parquet.footer(self._schema, self._first_ids[-1], self._entries, facts)

    def close(self) -> None:
        self._appending.close()

    def _index(self, group: RowGroup) -> _Indexed:
        leaves, threads = to_numpy(group.catalogue.labels["leaf"]).view(np.uint8), group.is_thread.view(np.uint8)
        callers = None
        if self._flat:
            stated = group.columns.get(CALLER)
            callers = np.full(len(group.label), -1, np.int32) if stated is None else to_numpy(stated, -1)
        index = self._indexer.index(
            *group.lanes, group.label, group.depth, group.start_ns, group.duration_ns, leaves, threads, callers
        )
        if self._flat and (values := group.columns.get(self._flat.measure or "")) is not None:
            self._measures.add(index.present["path_id"], index.slots, values)
        if (launchers := group.columns.get("launcher_id")) is not None:
            linked = index.slots[to_numpy(launchers.is_valid())] if launchers.null_count else index.slots
            self._linked.append((index.present["path_id"].copy(), np.bincount(linked, minlength=len(index.present))))
        self._presence.append(
            pa.record_batch(
                [index.present[name].copy() for name in tables.PRESENCE.names], schema=tables.PRESENCE.schema
            )
        )
        self._carried.append(index.carried)
        self._first_ids.append(self._first_ids[-1] + len(group.label))
        self._starts.append((index.start_ns, index.last_start_ns))
        counts = len(index.present), len(index.carried)
        times = index.start_ns, index.end_ns
        return _Indexed(
            group, index, Written(len(group.label), group.recording, *times, *counts, 0, 0, 0, *self._issues(group))
        )

    def _issues(self, group: RowGroup) -> tuple[int, int]:
        """The range of the last group's starts, with those of their launches."""
        ranges = [self._starts[-1]]
        if "launcher_id" in group.columns:
            holders = np.searchsorted(self._first_ids[:-1], to_numpy(group.columns["launcher_id"].drop_null()), "right")
            ranges += [self._starts[holder - 1] for holder in np.flatnonzero(np.bincount(holders))]
        if "cpu_start_ns" in group.columns and len(times := to_numpy(group.columns["cpu_start_ns"].drop_null())):
            ranges.append((max(int(times.min()), EARLIEST), min(int(times.max()), LATEST)))
        return min(first for first, _ in ranges), max(last for _, last in ranges)

    def _encode(self, indexed: _Indexed) -> tuple[parquet.Group, Written, Node]:
        group, index, written = indexed
        fields = {field.name: field for field in self._schema}
        packed = {"packed_args": pack_args(group.columns["args"])} if "args" in group.columns else {}
        shared = _chunks_of_lanes(group, fields) | _chunks_of_paths(group, index, fields)
        for name, values, known, bounds in (
            ("start_ns", group.start_ns, NO_START + 1, (index.start_ns, index.last_start_ns)),
            ("duration_ns", group.duration_ns, 0, None),
        ):
            valid = None if index.all_timed else values >= known
            shared[name] = columns.integers(fields[name], values if valid is None else values[valid], valid, bounds)
        chunks = [
            chunk
            for name, field in fields.items()
            for chunk in (
                [shared[name]]
                if name in shared
                else parquet.chunks_of(field, (packed if name in packed else group.columns).get(name), written.zones)
            )
        ]
        encoded = parquet.Group.of(written.zones, chunks)
        return encoded, written._replace(crc32=crc32(encoded.data)), self._node_of(group, index)

    def _node_of(self, group: RowGroup, index: _indexer.GroupIndex) -> Node:
        (lanes, lengths), levels = group.lanes, int(group.depth.max()) + 1
        rows = group.depth if len(lanes) == 1 else group.depth + np.repeat(np.arange(len(lanes)) * levels, lengths)
        values = None
        if self._flat and self._flat.measure == "value":
            points = group.columns.get("value", pa.nulls(len(rows), pa.float64()))
            values = values_of_points(points.to_numpy(zero_copy_only=False))
        zones = Buckets(rows, index.slots, group.start_ns, group.duration_ns, None, values)

        def as_stored(some: Buckets) -> Buckets:
            rows = lanes[some.rows // levels].astype(np.int64) << 32 | some.rows % levels
            return some._replace(rows=rows, paths=index.present["path_id"][some.paths])

        return node_of(zones, zones.size, renumbered=as_stored)

    def _append(self, encoded: tuple[parquet.Group, Written, Node]) -> None:
        group, written, node = encoded
        offset, length, _ = self._store.append(group.data, written.crc32)
        self._entries.append(group.described(offset))
        places = {name: group.place_of(self._schema.get_field_index(name)) for name in _READ_BACK}
        self._chunks.append(
            {name: (Extent(offset + at, size, 0), packed) for name, (at, size, packed) in places.items()}
        )
        self.groups.append(written._replace(offset=offset, length=length))
        self._pyramid.add(node)


def _chunks_of_lanes(group: RowGroup, fields: dict[str, pa.Field]) -> dict[str, columns.Chunk]:
    catalogue, (lanes, lengths) = group.catalogue, group.lanes
    if len(lanes) == 1:
        track = catalogue.lanes["track_id"][lanes[0]].as_py()
        context = catalogue.tracks["context_id"][track].as_py()
        return {
            name: columns.constant(fields[name], values[row].as_py(), len(group.label))
            for name, values, row in _of_lanes(catalogue, track, context)
        }
    tracks = catalogue.lanes["track_id"].take(lanes)
    return {
        name: columns.repeated(fields[name], *_distinct(values, rows), lengths)
        for name, values, rows in _of_lanes(catalogue, tracks, catalogue.tracks["context_id"].take(tracks))
    }


def _of_lanes(catalogue: Catalogue, tracks: Any, contexts: Any) -> list[tuple[str, pa.ChunkedArray, Any]]:
    return [
        ("kind", catalogue.contexts["kind"], contexts),
        ("context", catalogue.contexts["name"], contexts),
        ("track", catalogue.tracks["name"], tracks),
    ]


def _chunks_of_paths(
    group: RowGroup, index: _indexer.GroupIndex, fields: dict[str, pa.Field]
) -> dict[str, columns.Chunk]:
    paths, labels = (index.present[name].copy() for name in ("path_id", "label_id"))
    used = pa.array(labels).dictionary_encode()
    chunks = {}
    for name in (name for name in ("name", "role") if name not in group.columns):
        dictionary, codes = _distinct(group.catalogue.labels[name], used.dictionary)
        chunks[name] = columns.coded(fields[name], dictionary, codes[to_numpy(used.indices)], index.slots)
    if len(paths) * _ZONES_A_PATH > len(index.slots):
        return chunks | {"path_id": columns.integers(fields["path_id"], paths[index.slots])}
    codes = np.arange(len(paths), dtype=np.int32)
    return chunks | {"path_id": columns.coded(fields["path_id"], pa.array(paths), codes, index.slots)}


def _distinct(values: pa.ChunkedArray, rows: Ints | pa.Array) -> tuple[pa.Array, Ints]:
    """The distinct values of some rows, and each row's position among them."""
    return distinct_texts([contiguous(values.take(rows))])


def _columns(records: NDArray[Any]) -> dict[str, NDArray[Any]]:
    return {name: records[name] for name in records.dtype.names or ()}
