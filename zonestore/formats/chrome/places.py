"""Where the rows of the further layers lie: beside the zones of their thread, or else in a place of their own."""

import numpy as np

from zonestore.formats.chrome.arguments import by_distinct
from zonestore.formats.chrome.metadata import Thread, text
from zonestore.formats.chrome.producer import Producer
from zonestore.formats.chrome.rules import Subjects
from zonestore.formats.chrome.threads import Threads, new_context
from zonestore.formats.thread_lanes import ThreadLanes
from zonestore.ingest import Context, Ingest, Track
from zonestore.ingest.further import FurtherLayer
from zonestore.ingest.series import Series
from zonestore.model.layers import COUNTERS
from zonestore.native.arrays import Ints


class Places:
    """Lanes and series are placed at the end, since the metadata may come last."""

    def __init__(self, ingest: Ingest, threads: Threads) -> None:
        self._ingest = ingest
        self._threads = threads
        self._used: set[Thread] = set()
        self._on_threads = ThreadLanes[Thread](ingest)
        self._in_processes: list[tuple[Thread, Series]] = []

    def lane(self, layer: str, thread: Thread) -> int:
        self._used.add(thread)
        return self._on_threads.lane(layer, thread).id

    def lanes(self, layer: str, threads: Ints) -> Ints:
        """The same for each of many threads, by their numbers."""
        return by_distinct(lambda number: self.lane(layer, self._threads.all[number]), threads)

    def series(
        self, thread: Thread, name: str, unit: str | None, category: str | None = None, *, of_thread: bool = False
    ) -> int:
        """The lane of a new counter of a thread's process, or of the thread itself."""
        series = self._ingest.counters.series(name, unit, category)
        self._used.add(thread)
        if of_thread:
            self._on_threads.add(COUNTERS, thread, series.lane)
        else:
            self._in_processes.append((thread, series))
        return series.lane.id

    def finish(self, producer: Producer) -> None:
        """The zones' lanes must have been placed."""
        if not (threads := list(self._used)):
            return
        zones, contexts = self._threads.placed()
        on_device = Subjects.of_threads(threads, np.arange(len(threads))).meeting(producer.devices).tolist()
        places = dict(zip(threads, map(self._threads.placing(producer), threads, on_device), strict=True))

        def context_of(layer: FurtherLayer, thread: Thread) -> Context:
            if thread in zones and (track := zones[thread].track):
                return track.context
            place = places[thread]
            if (key := (place.kind, place.context_key)) not in contexts:
                contexts[key] = new_context(layer, place, calls_api=False, api=None)
            return contexts[key]

        def new_track(layer: FurtherLayer, thread: Thread) -> Track:
            native_id = text(thread.facts.get("native_id")) if self._threads.restorer else thread.tid
            return layer.track(context_of(layer, thread), places[thread].track, native_id)

        self._on_threads.place(zones, new_track)
        for thread, series in self._in_processes:
            self._ingest.counters.place(series, context_of(self._ingest.counters, thread))
