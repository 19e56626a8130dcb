"""Holds each batch of zones back until all of its zones have ended.

The file gives a zone's end after its children, and the store wants it before them. Mostly the wait is one batch.
Under a zone that spans the capture it is the whole thread, so waiting batches go to disk.
"""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from zonestore.formats.tracy._timeline import Walker
from zonestore.native.arrays import to_numpy
from zonestore.runtime.spill import Spill, Spilled

Batch = dict[str, NDArray[Any]]

_WAITING_IN_MEMORY = 2


@dataclass
class _Waiting:
    first_row: int
    end_row: int
    zones: Batch | Spilled
    closings: list[NDArray[np.void]] = field(default_factory=list)

    def closed(self) -> Batch:
        zones = self.zones
        if callable(zones):
            table = zones()
            zones = {name: to_numpy(table[name]) for name in table.column_names}
        for closings in self.closings:
            for name in zones.keys() & (closings.dtype.names or ()):
                zones[name] = np.require(zones[name], requirements="W")
                zones[name][closings["row"] - self.first_row] = closings[name]
        return zones


class Batches:
    def __init__(self, walker: Walker, spill: Spill, emit: Callable[[Batch], None]) -> None:
        self._walker = walker
        self._spill = spill
        self._emit = emit
        self._waiting: deque[_Waiting] = deque()

    def walk(self, lane: int, roots: int) -> None:
        """Reads the timeline that the body is at."""
        self._walker.begin(lane, roots)
        while not self._walker.walk():
            self._take()
            self._release(self._walker.settled())
            if len(self._waiting) > _WAITING_IN_MEMORY:
                waiting = self._waiting[-1 - _WAITING_IN_MEMORY]
                if not callable(waiting.zones):
                    waiting.zones = self._spill.put(pa.table(waiting.zones))

    def flush(self) -> None:
        """Hands on all that was read. Zones that a cut left open stay incomplete."""
        self._take()
        self._release(self._walker.first_row)

    def _take(self) -> None:
        first_row = self._walker.first_row
        zones, closings = self._walker.take()
        # Inner zones close first, so the rows descend.
        for waiting in reversed(self._waiting):
            if not len(closings):
                break
            own = np.count_nonzero(closings["row"] >= waiting.first_row)
            if own:
                waiting.closings.append(closings[:own])
            closings = closings[own:]
        if self._walker.first_row > first_row:
            self._waiting.append(_Waiting(first_row, self._walker.first_row, zones))

    def _release(self, settled: int) -> None:
        while self._waiting and self._waiting[0].end_row <= settled:
            self._emit(self._waiting.popleft().closed())
