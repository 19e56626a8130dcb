"""Writes a trace as a capture of Tracy 0.14.

The file states its strings, its threads and each number of children before the zones that they belong to. So the
zones are first encoded into a temporary file, and copied from there behind the tables.
"""

import struct
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass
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
from zonestore.formats.tracy.paged import Paged
from zonestore.formats.tracy.tables import ExtraTable, LocationTable, StringTable, cut, listed
from zonestore.model import stamps
from zonestore.model.times import LOST
from zonestore.model.zone_event import API, GPU
from zonestore.native.arrays import Ints, to_numpy

_LAYOUT = wire.layout_of(wire.NEWEST)
_API_NUMBERS = {name.lower(): number for number, name in wire.GPU_APIS.items()}
# The list of messages, and each thread's list of their ids, stay empty.
_MESSAGES = wire.Repeat(8)
_MOST_THREADS = 1 << 16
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
    lane: int
    roots: int
    zones: int
    parents: int
    extents: list[tuple[int, int]]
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
        contexts = export.tracks["context_id"].take(export.lanes["track_id"].take(export.paths["lane_id"]))
        gpu_paths = np.array([context["kind"] == "gpu" for context in self._contexts], bool)[to_numpy(contexts)]
        self._path_recordings = to_numpy(export.contexts["recording"].take(contexts))
        self._clock = Clock(export, self._path_recordings, self.left_out)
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
        self._timelines = [_Timeline(**timeline) for timeline in self._encoder.finish()]
        self._name_threads()

    def body(self) -> Iterator[bytes]:
        threads = np.array([0, *(timeline.thread for timeline in self._timelines)], "<u8")
        names = self._strings.add([timeline.name for timeline in self._timelines])
        # These are the last strings, by which a reader finds them.
        self._strings.add(self._manifest(), wire.MOST_TEXT_BYTES)
        no_list = _blank((wire.Repeat(1),))
        yield self._header() + _blank(_LAYOUT.before_frames) + self._frames.encode() + _blank(_LAYOUT.before_strings)
        yield from self._strings.encode()
        yield listed(self._frames.literals) + listed(np.rec.fromarrays([threads[1:], names], wire.NAMED))
        # Other programs' threads have no names and no table.
        yield no_list + listed(threads) + no_list
        yield self._locations.encode() + no_list * 2
        yield from self._extras.encode()
        yield from self._cpu_section()
        yield from self._gpu_section()
        # Tracy needs its one unnamed memory pool.
        yield no_list + struct.pack("<Q72x", 1)
        yield no_list * 2 + _blank(_LAYOUT.before_images) + no_list * (3 + wire.CPUS) + _blank(_LAYOUT.after_switches)

    def _manifest(self) -> list[str]:
        recordings = range(to_numpy(self._export.contexts["recording"]).max(initial=0) + 1)
        return manifest_of(
            self._export,
            np.array([-self._clock.zero_ns(recording) for recording in recordings], np.int64),
            self._facts,
            slots=self._locations.facts,
            threads=[[timeline.thread, timeline.lane] for timeline in self._timelines],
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
            extras = self._extras.add(zones["args"], self._locations.names.take(paths), _MOST_THREADS)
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
        for id, track in enumerate(self._tracks):
            if (context := self._contexts[track["context_id"]])["kind"] == "gpu":
                names[id] = ": ".join(dict.fromkeys([context["name"], track["name"]]))
        return dict(
            zip(names, self._strings.add(list(names.values()), wire.MOST_GPU_CONTEXT_NAME_BYTES).tolist(), strict=True)
        )

    def _name_threads(self) -> None:
        """A thread keeps its id where Tracy can hold it. A further timeline, and one of a GPU, get made-up ones."""
        processes = sum(context["kind"] == "cpu" for context in self._contexts)
        taken = {0}
        made_up = (thread for thread in count(_FIRST_MADE_UP_THREAD) if thread not in taken)
        timelines: Counter[tuple[int, str]] = Counter()
        for timeline in self._timelines:
            lane = self._lanes[timeline.lane]
            track = self._tracks[lane["track_id"]]
            if lane["track_id"] in self._queues:
                name, native = lane["stream"], ""
            else:
                process = self._contexts[track["context_id"]]["name"]
                name, native = (
                    f"{process}: {track['name']}" if processes > 1 else track["name"],
                    track["native_id"] or "",
                )
            thread = int(native) if native.isdecimal() and len(native) < len(str(2**64)) else 0
            timeline.thread = next(made_up) if thread in taken else thread
            taken.add(timeline.thread)
            timelines[lane["track_id"], name] += 1
            number = timelines[lane["track_id"], name]
            timeline.name = name if number == 1 else f"{name} ({number})"

    def _header(self) -> bytes:
        processes = [context for context in self._contexts if context["kind"] == "cpu"]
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

    def _by_track(self) -> defaultdict[int, list[_Timeline]]:
        timelines = defaultdict(list)
        for timeline in self._timelines:
            timelines[self._lanes[timeline.lane]["track_id"]].append(timeline)
        return timelines

    def _cpu_section(self) -> Iterator[bytes]:
        threads = [timeline for track, own in self._by_track().items() if track not in self._queues for timeline in own]
        yield _totals(threads, len(threads))
        for timeline in threads:
            is_fiber = 0 <= timeline.thread - wire.FIRST_FIBER_ID < _MOST_THREADS
            yield struct.pack("<QQ8x?4xI", timeline.thread, timeline.zones, is_fiber, timeline.roots)
            yield from self._zones(timeline)
            yield bytes(24)

    def _gpu_section(self) -> Iterator[bytes]:
        timelines = self._by_track()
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
