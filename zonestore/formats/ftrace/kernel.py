"""Turns the collected kernel events into zones, for ftrace text and for Perfetto traces alike."""

import struct
from collections.abc import Callable, Iterator
from contextlib import closing
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from zonestore.formats.ftrace import _events, records
from zonestore.formats.ftrace.adreno import CommandBatches
from zonestore.formats.ftrace.processes import Processes
from zonestore.ingest import Ingest, Nesting, Track
from zonestore.ingest.roles import roles_of
from zonestore.model.warnings import Problem
from zonestore.native.arrays import Ints, to_numpy
from zonestore.runtime.spill import Spill, Spilled

_PLACE_HEAD = struct.Struct("=?i")
_MEMORY_BYTES = 16 << 20


class KernelEvents:
    """Holds the events back until the end of the file, when their clock and their threads' processes are known."""

    def __init__(self, ingest: Ingest, processes: Processes, events: Any = None) -> None:
        self.events: Any = events or _events.Events()
        self._ingest = ingest
        self._processes = processes
        self._spill = Spill(_MEMORY_BYTES)
        self._markers: list[Spilled] = []
        self._batch_events: list[Spilled] = []

    def set_aside(self) -> None:
        for buffer, held in ((self.events.markers, self._markers), (self.events.batch_events, self._batch_events)):
            if buffer.size:
                held.append(self._spill.put(pa.table({"bytes": buffer.take(np.uint8)})))

    def finish(self, to_trace_clock: Callable[[Ints], Ints] = np.copy) -> None:
        self.set_aside()
        ingest, events = self._ingest, self.events
        names = ingest.text(events.names.values())
        first_label = ingest.add_labels(names, role=roles_of(names))
        lanes, thread_lanes = self._lanes()
        for markers in _load(self._markers, records.MARKER):
            lane = lanes[markers["place"]]
            ingest.add_edges(
                lane,
                markers["label"] + first_label,
                to_trace_clock(markers["time_ns"]),
                markers["label"] == records.END,
                stack=np.where(markers["key"], markers["key"], lane),
            )
        with closing(CommandBatches(ingest, self._processes)) as batches:
            for batch_events in _load(self._batch_events, records.BATCH_EVENT):
                batches.add(batch_events, to_trace_clock(batch_events["time_ns"]))
            batches.finish(thread_lanes)
        ingest.report.warn(Problem.EVENTS_LOST, events.gaps)
        ingest.report.skip("counters", events.counters)
        ingest.report.skip("instants", events.instants)
        ingest.report.skip("ftrace events", events.others)

    def close(self) -> None:
        self._spill.close()

    def _lanes(self) -> tuple[Ints, dict[int, int]]:
        """The lane of each place, and that of each thread."""
        processes = self._processes
        keys = self.events.places.values().to_pylist()
        places = [(*_PLACE_HEAD.unpack_from(key), key[_PLACE_HEAD.size :]) for key in keys]
        lanes, thread_lanes = [], {}
        for (is_async, id, name), marker_pid in zip(places, self.events.marker_pids.copy(np.int32), strict=True):
            track: Track | None = None
            if is_async:
                track = self._ingest.track(processes.context(id), name.decode(errors="replace"))
            elif marker_pid != records.UNKNOWN_PID:
                track = processes.thread(processes.pids.setdefault(id, int(marker_pid)), id)
            lane = self._ingest.lane(track, Nesting.DETACHED if is_async else Nesting.STATED)
            lanes.append(lane.id)
            if not is_async:
                thread_lanes[id], lane.heirs = lane.id, processes.heirs(id, lane)
        return np.array(lanes, np.int32), thread_lanes


def _load(held: list[Spilled], dtype: np.dtype[Any]) -> Iterator[NDArray[Any]]:
    return (to_numpy(load()["bytes"]).view(dtype) for load in held)
