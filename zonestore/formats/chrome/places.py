"""Where the rows of the further layers lie: beside the zones of their thread, or else in a place of their own."""


import numpy as np
import pyarrow as pa

from zonestore.formats.chrome.metadata import Thread, text
from zonestore.formats.chrome.producer import Producer
from zonestore.formats.chrome.rules import Subjects
from zonestore.formats.chrome.threads import Threads, new_context
from zonestore.ingest import Context, Ingest, Lane, Track
from zonestore.ingest.further import FurtherLayer
from zonestore.ingest.series import Series
from zonestore.native.arrays import Ints, to_numpy


class Places:
    """Lanes and series are placed at the end, since the metadata may come last."""

    def __init__(self, ingest: Ingest, threads: Threads) -> None:
        self._ingest = ingest
        self._threads = threads
        self._on_threads: list[tuple[Thread, FurtherLayer, Lane]] = []
        self._in_processes: list[tuple[Thread, Series]] = []
        self._lanes: dict[tuple[str, Thread], Lane] = {}

    def lane(self, layer: FurtherLayer, thread: Thread) -> Lane:
        if (key := (layer.name, thread)) not in self._lanes:
            self._lanes[key] = layer.lane()
            self._on_threads.append((thread, layer, self._lanes[key]))
        return self._lanes[key]

    def lanes(self, layer: FurtherLayer, threads: Ints) -> Ints:
        """The same for each of many threads, by their numbers."""
        used = pa.array(threads).dictionary_encode()
        ids = [self.lane(layer, self._threads.all[number]).id for number in used.dictionary.to_pylist()]
        return np.array(ids, np.int32)[to_numpy(used.indices)]

    def series(
        self, thread: Thread, name: str, unit: str | None, category: str | None = None, *, of_thread: bool = False
    ) -> int:
        """The lane of a new counter of a thread's process, or of the thread itself."""
        series = self._ingest.counters.series(name, unit, category)
        if of_thread:
            self._on_threads.append((thread, self._ingest.counters, series.lane))
        else:
            self._in_processes.append((thread, series))
        return series.lane.id

    def finish(self, producer: Producer) -> None:
        """The zones' lanes must have been placed."""
        if not (threads := [one[0] for one in self._on_threads] + [one[0] for one in self._in_processes]):
            return
        zones, contexts = self._threads.placed()
        on_device = Subjects.of_threads(threads, np.arange(len(threads))).meeting(producer.devices).tolist()
        places = dict(zip(threads, map(self._threads.placing(producer), threads, on_device), strict=True))

        def context_of(thread: Thread, layer: FurtherLayer) -> Context:
            if thread in zones and (track := zones[thread].track):
                return track.context
            place = places[thread]
            if (key := (place.kind, place.context_key)) not in contexts:
                contexts[key] = new_context(layer, place, calls_api=False, api=None)
            return contexts[key]

        tracks: dict[Thread, Track] = {}
        for thread, layer, lane in self._on_threads:
            if thread in zones:
                layer.place_beside(lane, zones[thread])
                continue
            if thread not in tracks:
                native_id = text(thread.facts.get("native_id")) if self._threads.restorer else thread.tid
                tracks[thread] = layer.track(context_of(thread, layer), places[thread].track, native_id)
            lane.track = tracks[thread]
        for thread, series in self._in_processes:
            self._ingest.counters.place(series, context_of(thread, self._ingest.counters))
