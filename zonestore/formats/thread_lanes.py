"""For readers that know only at the end which threads have zones: the lanes of marks and other further layers."""

from collections.abc import Callable, Hashable, Mapping
from functools import cache
from typing import Any, Generic, TypeVar

import pyarrow as pa

from zonestore.formats.records import Numbers
from zonestore.ingest import Ingest, Lane
from zonestore.ingest.further import FurtherLayer
from zonestore.ingest.layout import Track
from zonestore.native.arrays import Ints

Thread = TypeVar("Thread", bound=Hashable)


class ThreadLanes(Generic[Thread]):
    """A thread is whatever key the reader has for a track."""

    def __init__(self, ingest: Ingest) -> None:
        self._ingest = ingest
        self._unplaced: list[tuple[str, Thread, Lane]] = []
        self.lane = cache(self._new_lane)

    def of(self, layer: str, rows: pa.Table, *names: str) -> Ints:
        """For each row, the lane of the thread that is the tuple of these columns."""
        return Numbers[Any](lambda thread: self.lane(layer, thread).id).of(rows, *names)

    def add(self, layer: str, thread: Thread, lane: Lane) -> Lane:
        """Takes a lane that exists, as that of a counter does."""
        self._unplaced.append((layer, thread, lane))
        return lane

    def place(self, zones: Mapping[Thread, Lane], new_track: Callable[[FurtherLayer, Thread], Track]) -> None:
        """Puts each lane beside the zones of its thread, which must be placed. A thread without any gets a track."""
        tracks: dict[Thread, Track] = {}
        for name, thread, lane in self._unplaced:
            layer = self._ingest.layer(name)
            if thread in zones:
                layer.place_beside(lane, zones[thread])
            else:
                lane.track = tracks[thread] = tracks.get(thread) or new_track(layer, thread)

    def _new_lane(self, layer: str, thread: Thread) -> Lane:
        return self.add(layer, thread, self._ingest.layer(layer).lane())
