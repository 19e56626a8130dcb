"""Turns the collected kernel events into zones and other layers, for ftrace text and for Perfetto traces alike."""

import struct
from collections.abc import Callable
from contextlib import closing
from typing import Any

import numpy as np

from zonestore.formats.ftrace import _events, records
from zonestore.formats.ftrace.adreno import CommandBatches
from zonestore.formats.ftrace.counters import add_counters
from zonestore.formats.ftrace.entries import HeldEntries, HeldRows, Subject
from zonestore.formats.ftrace.processes import Processes
from zonestore.formats.ftrace.states import add_states, describe_threads
from zonestore.ingest import Ingest, Nesting, Track
from zonestore.ingest.roles import roles_of
from zonestore.model.layers import MARKS
from zonestore.model.warnings import Problem
from zonestore.native.arrays import Ints
from zonestore.runtime.spill import Spill

_PLACE_HEAD = struct.Struct("=?i")
_MEMORY_BYTES = 16 << 20


class KernelEvents:
    """Holds the events back until the end of the file, when their clock and their threads' processes are known."""

    def __init__(self, ingest: Ingest, processes: Processes, events: Any = None) -> None:
        self.events: Any = events or _events.Events()
        self._ingest = ingest
        self._processes = processes
        self._spill = Spill(_MEMORY_BYTES)
        self._markers = HeldRows(self.events.markers, records.MARKER, self._spill)
        self._batch_events = HeldRows(self.events.batch_events, records.BATCH_EVENT, self._spill)
        self._changes = HeldRows(self.events.scheduler.changes, records.CHANGE, self._spill)
        self._points = HeldEntries(self.events.points, self._spill)
        self._marks = HeldEntries(self.events.marks, self._spill)

    def set_aside(self) -> None:
        for held in (self._markers, self._batch_events, self._changes, self._points, self._marks):
            held.set_aside()

    def add_zones(self, to_trace_clock: Callable[[Ints], Ints] = np.copy) -> None:
        self.set_aside()
        ingest, events = self._ingest, self.events
        names = ingest.text(events.names.values())
        first_label = ingest.add_labels(names, role=roles_of(names))
        lanes, thread_lanes = self._lanes()
        for markers in self._markers:
            lane = lanes[markers["place"]]
            ingest.add_edges(
                lane,
                markers["label"] + first_label,
                to_trace_clock(markers["time_ns"]),
                markers["label"] == records.END,
                stack=np.where(markers["key"], markers["key"], lane),
            )
        with closing(CommandBatches(ingest, self._processes)) as batches:
            for batch_events in self._batch_events:
                batches.add(batch_events, to_trace_clock(batch_events["time_ns"]))
            batches.finish(thread_lanes)
        ingest.report.warn(Problem.EVENTS_LOST, events.gaps)
        ingest.report.skip("ftrace events", events.others)

    def describe_threads(self) -> None:
        """Once the processes have all their zones: fills in what no descriptor states, for the other layers."""
        marked = {one.owner: one.pid for one in self._marks.subjects() if one.source == records.Source.ATRACE}
        self._processes.pids = marked | self._processes.pids
        describe_threads(self._processes, self.events.scheduler)

    def add_layers(self, to_trace_clock: Callable[[Ints], Ints] = np.copy) -> None:
        ingest, processes, events = self._ingest, self._processes, self.events
        if self._changes:
            add_states(ingest, processes, events.scheduler, self._changes, to_trace_clock)
        if self._points:
            add_counters(ingest, processes, self._points, events, to_trace_clock)
        if self._marks:
            layer = ingest.layer(MARKS)
            label, lanes = layer.add_labels(""), np.array(list(map(self._mark_lane, self._marks.subjects())), np.int32)
            for rows, names, _ in self._marks.with_texts():
                layer.add_zones(lanes[rows["subject"]], label, to_trace_clock(rows["time"]), 0, name=ingest.text(names))

    def close(self) -> None:
        self._spill.close()

    def _mark_lane(self, subject: Subject) -> int:
        layer, processes = self._ingest.layer(MARKS), self._processes
        if subject.source == records.Source.ATRACE:
            return processes.thread_lane(layer, processes.pid_of(subject.owner), subject.owner)
        return layer.lane(self._async_track(subject.pid, subject.name)).id

    def _async_track(self, pid: int, name: str) -> Track:
        return self._processes.track(self._processes.context(pid), (records.Source.ATRACE_TRACK, name), name)

    def _lanes(self) -> tuple[Ints, dict[int, int]]:
        """The lane of each place, and that of each thread."""
        processes = self._processes
        keys = self.events.places.values().to_pylist()
        places = [(*_PLACE_HEAD.unpack_from(key), key[_PLACE_HEAD.size :]) for key in keys]
        lanes, thread_lanes = [], {}
        for (is_async, id, name), marker_pid in zip(places, self.events.marker_pids.copy(np.int32), strict=True):
            track: Track | None = None
            if is_async:
                track = self._async_track(id, name.decode(errors="replace"))
            elif marker_pid != records.UNKNOWN_PID:
                track = processes.thread(processes.pids.setdefault(id, int(marker_pid)), id)
            lane = self._ingest.lane(track, Nesting.DETACHED if is_async else Nesting.STATED)
            lanes.append(lane.id)
            if not is_async:
                thread_lanes[id], lane.heirs = lane.id, processes.heirs(id, lane)
            if track and not is_async:
                processes.zone_lanes.setdefault((processes.pids[id], id), lane)
        return np.array(lanes, np.int32), thread_lanes
