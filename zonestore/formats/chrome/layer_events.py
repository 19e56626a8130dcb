"""Writes the further layers: marks and allocations as instants, and counters as `C` events."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from zonestore.formats.arguments import arguments_from_columns, joined
from zonestore.formats.chrome import _encoder
from zonestore.formats.chrome.arguments import by_distinct
from zonestore.formats.chrome.producers import kineto, own
from zonestore.formats.export import Export
from zonestore.formats.omissions import Omissions
from zonestore.formats.records import Distinct
from zonestore.formats.severities import in_args
from zonestore.model.layers import ALLOCATIONS, COUNTERS, MARKS
from zonestore.model.times import NO_START
from zonestore.model.zone_event import TEXT
from zonestore.native._buffers import TextView
from zonestore.native.arrays import Ints, to_numpy

_INSTANT, _COUNTER = b'"ph":"i","s":"t"', b'"ph":"C"'


class LayerEvents:
    """A row lies on the first thread of its track, or on a new one if that has no zones."""

    def __init__(self, export: Export, tracks: Sequence[int], first_tid: int, zeros_ns: Ints) -> None:
        """`tracks` has the track of each thread of the zones, and `zeros_ns` the time 0 of each context."""
        self.omissions = Omissions(export)
        self._layers = export.layers
        self._tracks = export.tracks
        self._zeros_ns = zeros_ns
        self._tids = {track: tid for tid, track in reversed(list(enumerate(tracks, first_tid)))}
        self._next_tid = first_tid + len(tracks)
        # Of the tracks without zones: the pid, the tid and the metadata.
        self.new_threads: list[tuple[int, int, dict[str, Any]]] = []

    def texts(self) -> Iterator[bytes]:
        for name, events in ((MARKS, self._marks), (COUNTERS, self._counters), (ALLOCATIONS, self._allocations)):
            if name in self._layers:
                yield from events(self._layers[name])

    def _marks(self, marks: Export) -> Iterator[bytes]:
        for rows in self.omissions.batches(MARKS, ["lane_id", "name", "category", "severity", "args"]):
            place = self._place(marks, rows, self._threads(marks, rows))
            yield _events(_INSTANT, rows["name"], rows["category"], joined(',"args":', in_args(rows)), *place)

    def _counters(self, counters: Export) -> Iterator[bytes]:
        # By lane, label and unit: the tid, and the text that leads up to a value.
        series: dict[tuple[Any, ...], tuple[int, str]] = {}
        uses: Counter[tuple[int, str]] = Counter()

        def new_series(lane: int, label: int, unit: str | None) -> tuple[int, str]:
            id, name = counters.lanes["track_id"][lane].as_py(), counters.labels["name"][label].as_py()
            (track,) = self._tracks.slice(id, 1).to_pylist()
            # Viewers tell the counters of a process apart by name and id.
            uses[track["context_id"], name] += 1
            number = f',"id":"{uses[track["context_id"], name]}"' * (uses[track["context_id"], name] > 1)
            is_of_process = (track["name"], track["native_id"]) == (name, None) and id not in self._tids
            key = json.dumps(unit or own.NO_UNIT, ensure_ascii=False)
            return 0 if is_of_process else self._tid(id), f'{number},"args":{{{key}:'

        for rows in self.omissions.batches(COUNTERS, ["lane_id", "label_id", "name", "category", "unit", "value"]):
            if (is_finite := pc.is_finite(rows["value"])).true_count < len(rows):
                self.omissions.add("counter values that are not finite")
                if not (rows := rows.filter(is_finite)):
                    continue
            distinct = Distinct(pa.table(rows), "lane_id", "label_id", "unit")
            series |= {key: new_series(*key) for key in distinct.tuples() if key not in series}
            tids, openings = zip(*(series[key] for key in distinct.tuples()), strict=True)
            members = joined(pa.array(openings, TEXT).take(distinct.codes), rows["value"].cast(TEXT), "}")
            place = self._place(counters, rows, np.array(tids)[distinct.codes])
            yield _events(_COUNTER, rows["name"], rows["category"], members, *place)

    def _allocations(self, blocks: Export) -> Iterator[bytes]:
        """As PyTorch writes them. The pools' totals are among the counters."""
        memory, endings = kineto.MEMORY, to_numpy(blocks.paths["ending"])
        columns = ["lane_id", "path_id", "duration_ns", "name", "category", "address", "bytes", "args"]
        for rows in self.omissions.batches(ALLOCATIONS, columns):
            pools, is_freed = Distinct(pa.table(rows), "name"), to_numpy(rows["duration_ns"].is_valid())
            devices = zip(*(kineto.device_of(name) for (name,) in pools.tuples()), strict=True)
            block = {
                key: pa.array(ids, pa.int64()).take(pools.codes) for key, ids in zip(memory.pool, devices, strict=True)
            }
            block |= {memory.address: rows["address"], memory.bytes: rows["bytes"], own.POOL: rows["name"]}
            lifetimes = np.where(is_freed, to_numpy(rows["duration_ns"]), endings[to_numpy(rows["path_id"])])
            allocation = block | {own.LIFETIME: lifetimes, own.ARGUMENTS: rows["args"]}
            free = block | {memory.bytes: pc.negate(rows["bytes"])}
            pids, tids, times_ns = self._place(blocks, rows, self._threads(blocks, rows))
            names = pa.repeat(pa.scalar(memory.name, TEXT), len(rows))
            for stated, when in ((allocation, times_ns), (free, np.where(is_freed, times_ns + lifetimes, NO_START))):
                args = arguments_from_columns(pa.table(stated), stated, verbatim=[own.ARGUMENTS])
                yield _events(_INSTANT, names, rows["category"], joined(',"args":', args), pids, tids, when)

    def _place(self, layer: Export, rows: pa.RecordBatch, tids: Ints) -> tuple[Ints, Ints, Ints]:
        """The `pid`, `tid` and time of each row."""
        contexts = to_numpy(self._tracks["context_id"].take(layer.lanes["track_id"].take(rows["lane_id"])))
        times_ns = to_numpy(rows["start_ns"]) - self._zeros_ns[contexts]
        return contexts.astype(np.int64) + 1, tids.astype(np.int64), times_ns

    def _threads(self, layer: Export, rows: pa.RecordBatch) -> Ints:
        return by_distinct(self._tid, to_numpy(layer.lanes["track_id"].take(rows["lane_id"])))

    def _tid(self, id: int) -> int:
        if id not in self._tids:
            (track,) = self._tracks.slice(id, 1).to_pylist()
            self._tids[id] = self._next_tid + len(self.new_threads)
            facts = {name: track[name] for name in ("name", "native_id")}
            self.new_threads.append((track["context_id"] + 1, self._tids[id], facts))
        return self._tids[id]


def _events(phase: bytes, names: pa.Array, categories: pa.Array, members: pa.Array, *place: Ints) -> bytes:
    return _encoder.points(phase, *map(TextView, (names, categories, members)), *place)
