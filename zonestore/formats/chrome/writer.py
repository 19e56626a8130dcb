"""Writes a trace as the strict, plain Chrome JSON that every viewer takes whole.

A context is a process, and a lane is one or more threads. What the format has no place for goes into members that
viewers ignore, and into the manifest, so that the file reads back as the same trace.
"""

import json
from collections import Counter
from collections.abc import Iterator
from functools import partial
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from zonestore.formats import manifest
from zonestore.formats._sublanes import Spreader
from zonestore.formats.carried import carrying, uncarried
from zonestore.formats.chrome import _encoder
from zonestore.formats.chrome.layer_events import LayerEvents
from zonestore.formats.chrome.producers.own import SHIFT_KEY
from zonestore.formats.export import Export
from zonestore.formats.omissions import sync_edges
from zonestore.model import stamps
from zonestore.model.times import LATEST, LOST, NO_START
from zonestore.model.zone_event import API, TEXT
from zonestore.native._buffers import TextView
from zonestore.native.arrays import Ints, to_numpy

_SLICE_ROWS = 1 << 14
# 13 days. Viewers parse a time as a double, which blurs nanoseconds not far beyond.
_EXACT_NS = 1 << 50
_COLUMNS = ("id", "path_id", "start_ns", "duration_ns", "args")

_json = partial(json.dumps, ensure_ascii=False, separators=(",", ":"))


def write(export: Export, file: IO[bytes]) -> list[str]:
    timeline = _Timeline(export)
    for text in timeline.texts():
        file.write(text)
    return timeline.left_out


class _Timeline:
    def __init__(self, export: Export) -> None:
        self.left_out = uncarried(export) + sync_edges(export)
        self._export = export
        # Perfetto puts a `B` inside an `X` of the same start, and ends it there.
        self._spreader = Spreader(export, endless_last=True)
        numbers, self._facts = manifest.facts_of(export.labels, ["activity", *API.names, "leaf"])
        self._labels = TextView(_label_members(export.labels.append_column("facts", [numbers])))
        self._lanes, self._tracks = export.lanes.to_pylist(), export.tracks.to_pylist()
        self._threads_of_track: Counter[int] = Counter()
        self._described = 0
        self._paths = {name: to_numpy(export.paths[name]) for name in ("lane_id", "label_id", "ending")}
        self._lane_contexts = _contexts_of_lanes(export)
        self._recordings = to_numpy(export.contexts["recording"])
        # Perfetto takes a thread with the number of a process for its main one.
        self._first_tid = export.contexts.num_rows + 1
        # It numbers the other flows from 0, in one series with the launches.
        self._first_launch = export.flows.num_rows + 1
        self._zeros_ns = self._recording_zeros()
        self._is_launcher = self._launchers()
        ends = np.concatenate([to_numpy(export.flows[name]) for name in ("source_id", "target_id")])
        self._flow_order = np.argsort(ends, kind="stable")
        self._flow_zones = ends[self._flow_order]

    def texts(self) -> Iterator[bytes]:
        other = _json({SHIFT_KEY: str(self._export.origin_ns), stamps.KEY: self._export.stamp})
        yield f'{{"otherData":{other},"displayTimeUnit":"ns","traceEvents":[\n'.encode()
        yield ",\n".join(map(_json, self._processes())).encode()
        shifts_ns = self._export.origin_ns - self._zeros_ns
        for piece in manifest.manifest_of(self._export, shifts_ns, self._facts):
            yield (
                ",\n" * bool(self._export.contexts.num_rows) + _json(_metadata(manifest.KEY, 0, 0, {"text": piece}))
            ).encode()
        batches = carrying(self._export, shifts_ns).batches
        for kind, extensions in (("cpu", []), ("gpu", ["launcher_id"])):
            if kind in self._export.contexts["kind"].to_pylist():
                for zones in batches([*_COLUMNS, *extensions], kind=kind):
                    yield from self._events(zones)
        yield from self._further_layers()
        for event in self._thread_order():
            yield f",\n{_json(event)}".encode()
        yield b"\n]}\n"

    def _recording_zeros(self) -> Ints:
        """For each recording, the time that is written as 0."""
        origin_ns = self._export.origin_ns
        firsts = np.full(self._recordings.max(initial=0) + 1, LATEST)
        if len(firsts) > 1:
            for layer in (self._export, *self._export.layers.values()):
                recordings = self._recordings[_contexts_of_lanes(layer)]
                for rows in layer.batches(["lane_id", "start_ns"]):
                    np.minimum.at(firsts, recordings[to_numpy(rows["lane_id"])], to_numpy(rows["start_ns"], LATEST))
        distant = (firsts < LATEST) & (firsts > origin_ns + _EXACT_NS)
        if distant.any():
            self.left_out.append("offsets between recordings")
        return np.where(distant, firsts, origin_ns)

    def _launchers(self) -> np.ndarray:
        is_launcher = np.zeros(to_numpy(self._export.paths["count"]).sum(), bool)
        if to_numpy(self._export.paths["linked"]).any():
            for zones in self._export.batches(["launcher_id"], kind="gpu"):
                is_launcher[to_numpy(zones["launcher_id"].drop_null())] = True
        return is_launcher

    def _events(self, zones: pa.RecordBatch) -> Iterator[bytes]:
        ids, paths = to_numpy(zones["id"]), to_numpy(zones["path_id"])
        lanes, labels, endings = (column[paths] for column in self._paths.values())
        contexts = self._lane_contexts[lanes]
        started = to_numpy(zones["start_ns"].is_valid())
        starts = np.where(started, to_numpy(zones["start_ns"]) - self._zeros_ns[self._recordings[contexts]], NO_START)
        durations = np.where(endings < 0, endings, to_numpy(zones["duration_ns"]))
        if not started.all() and "zones without a start" not in self.left_out:
            self.left_out.append("zones without a start")
        # A zone whose end is lost becomes an async event, which takes no room on its thread.
        sublanes, _ = self._spreader.spread(paths, starts, np.where(durations == LOST, 0, durations))
        yield from (f",\n{_json(event)}".encode() for event in self._new_threads())
        pids, tids = contexts + 1, sublanes.astype(np.int64) + self._first_tid
        if "launcher_id" in zones.column_names:
            launches, flow = (
                to_numpy(zones["launcher_id"], -self._first_launch) + self._first_launch,
                b',"flow_in":true',
            )
        else:
            launches, flow = np.where(self._is_launcher[ids], ids + self._first_launch, 0), b',"flow_out":true'
        for row in range(0, len(ids), _SLICE_ROWS):
            numeric = (column[row : row + _SLICE_ROWS] for column in (labels, pids, tids, starts, durations, launches))
            yield _encoder.events(self._labels, TextView(zones["args"].slice(row, _SLICE_ROWS)), flow, *numeric)

        first, end = np.searchsorted(self._flow_zones, [ids[0], ids[-1] + 1])
        rows = np.searchsorted(ids, self._flow_zones[first:end])
        is_finish, numbers = np.divmod(self._flow_order[first:end], max(self._export.flows.num_rows, 1))
        yield _flow_events(*(c[started[rows]] for c in (is_finish, numbers, pids[rows], tids[rows], starts[rows])))

    def _further_layers(self) -> Iterator[bytes]:
        tracks = [self._lanes[lane]["track_id"] for lane in self._spreader.lanes().tolist()]
        events = LayerEvents(self._export, tracks, self._first_tid, self._zeros_ns[self._recordings])
        yield from events.texts()
        yield from (f",\n{_json(_metadata('thread_name', *thread))}".encode() for thread in events.new_threads)
        self.left_out += events.omissions

    def _processes(self) -> Iterator[dict[str, Any]]:
        for pid, context in enumerate(self._export.contexts.to_pylist(), 1):
            facts = {name: context[name] for name in ("name", "kind", "host", "rank")}
            yield _metadata("process_name", pid, 0, facts)
            yield _metadata("process_sort_index", pid, 0, {"sort_index": pid})

    def _new_threads(self) -> Iterator[dict[str, Any]]:
        """Describes each thread before its first event, so that a reader knows at once which lane it is part of."""
        for id in self._spreader.lanes()[self._described :].tolist():
            lane = self._lanes[id]
            track = self._tracks[lane["track_id"]]
            self._threads_of_track[lane["track_id"]] += 1
            number = self._threads_of_track[lane["track_id"]]
            facts = {"name": track["name"] if number == 1 else f"{track['name']} ({number})", "lane": id}
            yield _metadata("thread_name", track["context_id"] + 1, self._first_tid + self._described, facts)
            self._described += 1

    def _thread_order(self) -> Iterator[dict[str, Any]]:
        tracks = (self._lanes[lane]["track_id"] for lane in self._spreader.lanes().tolist())
        for position, (tid, track) in enumerate(sorted(enumerate(tracks, self._first_tid), key=lambda pair: pair[1])):
            yield _metadata("thread_sort_index", self._tracks[track]["context_id"] + 1, tid, {"sort_index": position})


def _contexts_of_lanes(export: Export) -> Ints:
    return to_numpy(export.tracks["context_id"].take(export.lanes["track_id"])).astype(np.int64)


def _metadata(name: str, pid: int, tid: int, facts: dict[str, Any]) -> dict[str, Any]:
    args = {key: value for key, value in facts.items() if value is not None}
    return {"ph": "M", "name": name, "pid": pid, "tid": tid, "args": args}


def _label_members(labels: pa.Table) -> pa.Array:
    """For each label, the members of an event that state it."""
    texts = []
    for batch in labels.select(["name", "category", "role", "file", "line", "function", "facts"]).to_batches(
        _SLICE_ROWS
    ):
        for name, category, role, file, line, function, facts in zip(*batch.to_pydict().values(), strict=True):
            members = {
                "name": name,
                "cat": category,
                "role": None if role == "work" else role,
                "loc": file if file is None or line is None else f"{file}:{line}",
                "function": function,
                "facts": facts or None,
            }
            texts.append(_json({key: value for key, value in members.items() if value is not None})[1:-1])
    return pa.array(texts, TEXT)


def _flow_events(is_finish: Ints, numbers: Ints, pids: Ints, tids: Ints, times_ns: Ints) -> bytes:
    phases = pa.array(['"s"', '"f","bp":"e"']).take(is_finish)
    id, pid, tid, us, ns = (pa.array(c).cast(pa.string()) for c in (numbers, pids, tids, *np.divmod(times_ns, 1000)))
    members = [',"id":', id, ',"pid":', pid, ',"tid":', tid, ',"ts":', us, ".", pc.utf8_lpad(ns, 3, "0")]
    lines = pc.binary_join_element_wise(',\n{"ph":', phases, ',"name":"flow","cat":"flow"', *members, "}", "")
    return "".join(lines.to_pylist()).encode()
