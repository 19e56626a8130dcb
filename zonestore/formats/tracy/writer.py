"""Writes a trace as a capture of Tracy 0.14.

The file states its strings, its threads and each number of children before the zones that they belong to. So the
zones are first encoded into a temporary file, and copied from there behind the tables.
"""

import struct
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field
from itertools import count
from typing import IO, Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from zonestore.formats._sublanes import giving_way, holding_paths
from zonestore.formats.carried import carrying, uncarried
from zonestore.formats.export import Export
from zonestore.formats.manifest import facts_of, manifest_of
from zonestore.formats.omissions import edges
from zonestore.formats.tracy import _args, _encoder
from zonestore.formats.tracy import layout as wire
from zonestore.formats.tracy.clock import LAST_NS, Clock, FrameSets
from zonestore.formats.tracy.container import write_blocks
from zonestore.formats.tracy.layers import Layers, tracks_of
from zonestore.formats.tracy.paged import Paged
from zonestore.formats.tracy.tables import ExtraTable, LocationTable, StringTable, cut, listed
from zonestore.model import stamps
from zonestore.model.errors import OutputError
from zonestore.model.layers import ALLOCATIONS, MARKS
from zonestore.model.times import LOST
from zonestore.model.zone_event import API, GPU
from zonestore.native.arrays import Ints, to_numpy

_LAYOUT = wire.layout_of(wire.NEWEST)
_API_NUMBERS = {name.lower(): number for number, name in wire.GPU_APIS.items()}
_NO_LIST = bytes(8)
_FIRST_MADE_UP_THREAD = 1 << 30
_LAUNCH = np.dtype([("start_ns", "i8"), ("thread", "u2")])
_NO_EXTRAS, _NO_RECORDINGS = np.empty(0, np.uint32), np.empty(0, _encoder.RECORDING)
_FACTS = ["category", "role", "activity", *API.names, "leaf"]
_ZONE_COLUMNS = ["path_id", "start_ns", "duration_ns", "args"]
_RECORDING_COLUMNS = ["launcher_id", "cpu_start_ns", "cpu_end_ns", "query_id"]


def write(export: Export, file: IO[bytes]) -> list[str]:
    with ExitStack() as cleanup:
        capture = _Capture(export, cleanup)
        write_blocks(file, capture.body())
    return sorted(capture.left_out)


@dataclass
class _Timeline:
    """A thread, or a part of a GPU context. A thread that has only messages or allocations has no lane."""

    track: int
    lane: int | None = None
    roots: int = 0
    zones: int = 0
    parents: int = 0
    extents: list[tuple[int, int]] = field(default_factory=list)
    thread: int = 0
    name: str = ""


def _blank(shape: wire.Shape) -> bytes:
    """Zeros and empty lists."""
    return bytes(sum(part if isinstance(part, int) else part.width + part.gap for part in shape))


def _header_string(text: str) -> bytes:
    data = text.encode()
    return struct.pack("<Q", len(data)) + data


def _never_written(export: Export) -> set[str]:
    """A GPU zone has no text, and so no room for further columns."""
    listed = zip(export.contexts["kind"].to_pylist(), export.contexts["extensions"].to_pylist(), strict=True)
    of_gpus = {name for kind, names in listed if kind == "gpu" for name in names} - {*GPU.names, *API.names}
    return {
        *uncarried(export),
        *(f"the column {name} of GPU zones" for name in of_gpus),
        *edges(export),
    }


class _Capture:
    def __init__(self, export: Export, cleanup: ExitStack) -> None:
        self.left_out = _never_written(export)
        self._export = export
        self._contexts, self._tracks = export.contexts.to_pylist(), export.tracks.to_pylist()
        self._lanes = export.lanes.to_pylist()
        contexts = export.tracks["context_id"].take(export.path_tracks())
        gpu_paths = np.array([context["kind"] == "gpu" for context in self._contexts], bool)[to_numpy(contexts)]
        self._path_recordings = export.path_recordings()
        self._clock = Clock(export, self.left_out)
        self._strings = StringTable(cleanup, self.left_out)
        self._frames = FrameSets(export.frames, self._clock, self._strings, self.left_out)
        labels = export.labels.take(export.paths["label_id"])
        # A zone whose end is lost would otherwise be read as holding all that follows.
        leaf = to_numpy(labels["leaf"]) | (to_numpy(export.paths["ending"]) == LOST)
        facts_of_paths, self._facts = facts_of(labels.drop_columns("leaf").append_column("leaf", [leaf]), _FACTS)
        self._locations = LocationTable(export, gpu_paths, facts_of_paths, self._strings, self.left_out)
        self._queues = self._name_queues()
        self._extras = ExtraTable(self._strings, cleanup)
        self._records = Paged(np.uint8, cleanup)
        # By id, where each CPU zone went.
        self._launches = Paged(_LAUNCH, cleanup) if to_numpy(export.paths["linked"]).any() else None
        self._depths, self._holds = to_numpy(export.paths["depth"]), holding_paths(export).view(np.uint8)
        paths = [to_numpy(export.paths["lane_id"]), self._depths, self._locations.slots, self._holds]
        self._encoder = _encoder.Encoder(self._records, np.asarray(np.rec.fromarrays(paths, _encoder.PATH)))
        self._encode_cpu()
        if gpu_paths.any():
            self._encode_gpu()
        self._timelines = [_Timeline(self._lanes[one["lane"]]["track_id"], **one) for one in self._encoder.finish()]
        self._threads = self._threads_of_tracks()
        self._layers = Layers(export, self._clock, self._strings, self._threads, cleanup)
        self.left_out.update(self._layers.omissions)
        self._processes = self._used_processes()
        self._name_threads()

    def body(self) -> Iterator[bytes]:
        threads = np.array([0, *(timeline.thread for timeline in self._timelines)], "<u8")
        names = self._strings.add([timeline.name for timeline in self._timelines])
        # These are the last strings, by which a reader finds them.
        self._strings.add(self._manifest(), wire.MOST_TEXT_BYTES)
        yield self._header() + _blank(_LAYOUT.before_frames) + self._frames.encode() + _blank(_LAYOUT.before_strings)
        yield from self._strings.encode()
        yield listed(np.append(self._frames.literals, self._layers.literals))
        yield listed(np.rec.fromarrays([threads[1:], names], wire.NAMED))
        # Other programs' threads have no names and no table.
        yield _NO_LIST + listed(threads) + _NO_LIST
        # There are no locks.
        yield self._locations.encode() + _NO_LIST
        yield from self._layers.messages()
        yield from self._extras.encode()
        yield from self._cpu_section()
        yield from self._gpu_section()
        yield from self._layers.after_zones()
        # No images, and no context switches of threads or of CPUs.
        yield _blank(_LAYOUT.before_images) + _NO_LIST * (3 + wire.CPUS) + _blank(_LAYOUT.after_switches)

    def _manifest(self) -> list[str]:
        recordings = range(to_numpy(self._export.contexts["recording"]).max(initial=0) + 1)
        threads = [0, *(timeline.thread for timeline in self._timelines)]
        return manifest_of(
            self._export,
            np.array([-self._clock.zero_ns(recording) for recording in recordings], np.int64),
            self._facts,
            tracks_of(self._export, *self._export.layers).tolist(),
            slots=self._locations.facts,
            threads=[[one.thread, one.lane] for one in self._timelines if one.lane is not None],
            zoneless_threads=[[one.thread, one.track] for one in self._timelines if one.lane is None],
            plots=[plot | {"thread": threads[self._threads[plot["track"]]]} for plot in self._layers.plots],
            pools=list(self._layers.pools.items()),
        )

    def _add(self, paths: Ints, starts: Ints, durations: Ints, extras: NDArray[Any], recordings: NDArray[Any]) -> Any:
        gives_way = giving_way(self._depths.take(paths), self._holds.take(paths), starts, durations)
        return self._encoder.add(paths, starts, durations, gives_way, extras, recordings)

    def _times(self, zones: pa.RecordBatch, column: str) -> Ints:
        """On the capture's clock, with `NEVER` for a null."""
        zero_ns = self._clock.zero_ns(int(self._path_recordings[zones["path_id"][0].as_py()]))
        times = np.clip(to_numpy(zones[column]) - zero_ns, 0, LAST_NS)
        return np.where(to_numpy(zones[column].is_valid()), times, wire.NEVER) if zones[column].null_count else times

    def _encode_cpu(self) -> None:
        for zones in carrying(self._export, kinds=["cpu"]).batches(["id", *_ZONE_COLUMNS], kind="cpu"):
            paths, starts = to_numpy(zones["path_id"]), self._times(zones, "start_ns")
            extras = self._extras.add(zones["args"], self._locations.names.take(paths), wire.MOST_THREADS)
            threads = self._add(paths, starts, to_numpy(zones["duration_ns"], wire.NEVER), extras, _NO_RECORDINGS)
            if self._launches is not None:
                self._launches.put(zones["id"][0].as_py(), np.rec.fromarrays([starts, threads], _LAUNCH))

    def _encode_gpu(self) -> None:
        for zones in self._export.batches([*_ZONE_COLUMNS, *_RECORDING_COLUMNS], kind="gpu"):
            paths, starts = to_numpy(zones["path_id"]), self._times(zones, "start_ns")
            durations = to_numpy(zones["duration_ns"], wire.NEVER)
            self._add(paths, starts, durations, _NO_EXTRAS, self._recordings(zones, starts, durations))
            if zones["args"].null_count < zones.num_rows:
                texts, colours = _args.texts_and_colours(zones["args"].drop_null())
                self._locations.colour(paths[to_numpy(zones["args"].is_valid())], colours)
                if texts.null_count < len(texts):
                    self.left_out.add("arguments of GPU zones")

    def _recordings(self, zones: pa.RecordBatch, starts: Ints, durations: Ints) -> NDArray[Any]:
        """The recording times that the trace states; or else the launcher's start; or else the zone's own times."""
        recordings = np.zeros(zones.num_rows, _encoder.RECORDING)
        cpu_starts = np.maximum(starts, 0)
        cpu_ends = np.where(durations < 0, wire.NEVER, starts + durations)
        launchers = to_numpy(zones["launcher_id"], -1)
        if self._launches and len(rows := np.flatnonzero((launchers >= 0) & (launchers < len(self._launches)))):
            launches = self._launches.view()[launchers[rows]]
            recordings["thread"][rows] = launches["thread"]
            cpu_starts[rows] = cpu_ends[rows] = np.maximum(launches["start_ns"], 0)
        stated = self._times(zones, "cpu_start_ns")
        recordings["start_ns"] = np.where(stated < 0, cpu_starts, stated)
        recordings["end_ns"] = np.where(stated < 0, cpu_ends, self._times(zones, "cpu_end_ns"))
        recordings["query_id"] = to_numpy(zones["query_id"])
        self._clock.last_ns = max(self._clock.last_ns, *(int(recordings[end].max()) for end in ("start_ns", "end_ns")))
        return recordings

    def _name_queues(self) -> dict[int, int]:
        """Each GPU track becomes a context. Gives the index of its name by the track's id."""
        names = {}
        further = set(tracks_of(self._export, *self._export.layers).tolist()) - {one["track_id"] for one in self._lanes}
        for id, track in enumerate(self._tracks):
            if (context := self._contexts[track["context_id"]])["kind"] == "gpu" and id not in further:
                names[id] = ": ".join(dict.fromkeys([context["name"], track["name"]]))
        return dict(
            zip(names, self._strings.add(list(names.values()), wire.MOST_GPU_CONTEXT_NAME_BYTES).tolist(), strict=True)
        )

    def _threads_of_tracks(self) -> Ints:
        """For each track, the place of its thread in the table, or 0. Adds those that further layers need."""
        threads = np.zeros(len(self._tracks), np.int32)
        for place, timeline in reversed(list(enumerate(self._timelines, 1))):
            assert timeline.lane is not None
            is_own = self._lanes[timeline.lane]["nesting"] != "concurrent"
            if timeline.track not in self._queues and (is_own or not threads[timeline.track]):
                threads[timeline.track] = place
        for track in tracks_of(self._export, MARKS, ALLOCATIONS).tolist():
            if not threads[track]:
                self._timelines.append(_Timeline(track))
                threads[track] = len(self._timelines)
        if len(self._timelines) >= wire.MOST_THREADS:
            raise OutputError(_encoder.TOO_MANY)
        return threads

    def _used_processes(self) -> list[dict[str, Any]]:
        """The CPU contexts that have threads in the capture. If none has, all of them."""
        used = {self._tracks[timeline.track]["context_id"] for timeline in self._timelines}
        processes = {id: context for id, context in enumerate(self._contexts) if context["kind"] == "cpu"}
        return [context for id, context in processes.items() if id in used] or list(processes.values())

    def _name_threads(self) -> None:
        """A thread keeps its id where Tracy can hold it. A further timeline, and one of a GPU, get made-up ones."""
        taken = {0}
        made_up = (thread for thread in count(_FIRST_MADE_UP_THREAD) if thread not in taken)
        timelines: Counter[tuple[int, str]] = Counter()
        for timeline in self._timelines:
            track = self._tracks[timeline.track]
            if timeline.lane is not None and timeline.track in self._queues:
                name, native = self._lanes[timeline.lane]["stream"], ""
            else:
                process = self._contexts[track["context_id"]]
                name, native = (
                    track["name"] if self._processes == [process] else f"{process['name']}: {track['name']}",
                    track["native_id"] or "",
                )
            thread = int(native) if native.isdecimal() and len(native) < len(str(2**64)) else 0
            timeline.thread = next(made_up) if thread in taken else thread
            taken.add(timeline.thread)
            timelines[timeline.track, name] += 1
            number = timelines[timeline.track, name]
            timeline.name = name if number == 1 else f"{name} ({number})"

    def _header(self) -> bytes:
        processes = self._processes
        first = (processes or self._contexts or [{"epoch_ns": None, "recording": 0}])[0]
        epoch_ns = 0 if first["epoch_ns"] is None else first["epoch_ns"] + self._clock.zero_ns(first["recording"])
        program = _header_string(
            cut(processes[0]["name"] if len(processes) == 1 else "", wire.MOST_HEADER_STRING_BYTES, self.left_out)
        )
        # The timer's resolution and multiplier come first. Of the process and its CPU nothing is known.
        times = struct.pack("<qdqQ34x", 0, 1.0, self._clock.last_ns, self._frames.offset)
        dates = struct.pack("<QQ", max(epoch_ns, 0) // 10**9, 0)
        host = _header_string(stamps.as_text(self._export.stamp))
        return wire.BODY_MAGIC + bytes(wire.NEWEST) + times + program + program + dates + host

    def _by_track(self, *, gpu: bool) -> defaultdict[int, dict[int, _Timeline]]:
        """The timelines of one kind, each under its place in the table of threads."""
        timelines: defaultdict[int, dict[int, _Timeline]] = defaultdict(dict)
        for place, timeline in enumerate(self._timelines, 1):
            if gpu == (timeline.lane is not None and timeline.track in self._queues):
                timelines[timeline.track][place] = timeline
        return timelines

    def _cpu_section(self) -> Iterator[bytes]:
        threads = {place: one for own in self._by_track(gpu=False).values() for place, one in own.items()}
        yield _totals(list(threads.values()), len(threads))
        for place, timeline in threads.items():
            is_fiber = 0 <= timeline.thread - wire.FIRST_FIBER_ID < wire.MOST_THREADS
            yield struct.pack("<QQ8x?4xI", timeline.thread, timeline.zones, is_fiber, timeline.roots)
            yield from self._zones(timeline)
            yield from self._layers.message_ids(place)
            # No wait stacks and no samples.
            yield _NO_LIST * 2

    def _gpu_section(self) -> Iterator[bytes]:
        by_track = self._by_track(gpu=True)
        timelines = {track: list(by_track[track].values()) for track in self._queues}
        yield _totals([timeline for track in self._queues for timeline in timelines[track]], len(self._queues))
        for track, name in self._queues.items():
            api = (self._contexts[self._tracks[track]["context_id"]]["api"] or "").lower()
            zones = sum(timeline.zones for timeline in timelines[track])
            # No thread owns the context, it counts as calibrated, and a tick is a nanosecond.
            yield struct.pack("<Q?QfB", 0, True, zones, 1.0, _API_NUMBERS.get(api, _API_NUMBERS["custom"]))
            yield name.to_bytes(3, "little") + _blank(_LAYOUT.before_gpu_timelines)
            yield struct.pack("<Q", len(timelines[track]))
            for timeline in timelines[track]:
                yield struct.pack("<QQ", timeline.thread, timeline.roots)
                yield from self._zones(timeline)
            yield _blank(_LAYOUT.after_gpu_timelines)

    def _zones(self, timeline: _Timeline) -> Iterator[bytes]:
        for offset, size in timeline.extents:
            yield from self._records.pieces(offset, size)


def _totals(timelines: list[_Timeline], owners: int) -> bytes:
    """Tracy sizes an array by the number of zones that have children, and does not check it."""
    zones, parents = sum(timeline.zones for timeline in timelines), sum(timeline.parents for timeline in timelines)
    return struct.pack("<QQQ", zones, parents, owners)
