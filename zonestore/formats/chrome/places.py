"""Where the rows of the further layers lie: beside the zones of their thread, or else in a place of their own."""

from collections.abc import Callable
from functools import cache

import numpy as np

from zonestore.formats.chrome.arguments import by_distinct
from zonestore.formats.chrome.metadata import Thread, text
from zonestore.formats.chrome.producer import Producer
from zonestore.formats.chrome.rules import Subjects
from zonestore.formats.chrome.threads import Threads, new_context
from zonestore.ingest import Context, Ingest, Lane, Track
from zonestore.ingest.further import FurtherLayer
from zonestore.ingest.series import Series
from zonestore.native.arrays import Ints


class Places:
    """Lanes and series are placed at the end, since the metadata may come last."""

    def __init__(self, ingest: Ingest, threads: Threads) -> None:
        self._ingest = ingest
        self._threads = threads
        self._on_threads: list[tuple[Thread, FurtherLayer, Lane]] = []
        self._in_processes: list[tuple[Thread, Series]] = []
        self.lane: Callable[[FurtherLayer, Thread], Lane] = cache(self._new_lane)

    def lanes(self, layer: FurtherLayer, threads: Ints) -> Ints:
        """The layer's lane for each of some threads."""
        return by_distinct(lambda number: self.lane(layer, self._threads.all[number]).id, threads)

    def put_in_process(self, series: Series, thread: Thread) -> None:
        self._in_processes.append((thread, series))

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

    def _new_lane(self, layer: FurtherLayer, thread: Thread) -> Lane:
        self._on_threads.append((thread, layer, lane := layer.lane()))
        return lane
