"""Brings times from any clock of a trace onto its trace clock."""

from collections import defaultdict, deque
from typing import Any

import numpy as np
from numpy.typing import NDArray

from zonestore.formats.perfetto import _timeline
from zonestore.model.times import EARLIEST, LATEST
from zonestore.native.arrays import Ints

_AS_IT_IS = 0
_REALTIME, _BOOT_TIME = 1, 6
_PRIVATE = range(64, 128)


class Clocks:
    """Each clock has a target: the next clock on its shortest way, through shared snapshots, to the trace clock."""

    def __init__(self, clocks: NDArray[Any], readings: NDArray[Any], trace_clock_id: int) -> None:
        ids: list[int] = clocks["id"].tolist()
        self._numbers = {id: number for number, id in enumerate(ids)}
        self._trace_clock = self._numbers.get(trace_clock_id or _BOOT_TIME, _AS_IT_IS)
        self._units_ns = np.where(clocks["unit_ns"], clocks["unit_ns"], 1)
        self._used = np.zeros(len(ids), np.uint8)
        self._targets = np.full(len(ids), -1, np.int32)

        snapshots: defaultdict[int, dict[int, int]] = defaultdict(dict)
        self._snapshots_of: list[list[dict[int, int]]] = [[] for _ in ids]
        for snapshot, clock, time_ns in readings.tolist():
            snapshots[snapshot][clock] = time_ns
            self._snapshots_of[clock].append(snapshots[snapshot])
        # Clocks with no way to the trace clock are at least brought onto one of their own, a steady one if possible.
        preference = {number: (id in _PRIVATE, id == _REALTIME, id) for number, id in enumerate(ids)}
        self._roots: dict[int, int] = {}
        for root in (self._trace_clock, *sorted(preference, key=preference.__getitem__)):
            self._reach(root, preference)

        steps = [self._steps(clock) for clock in range(len(ids))]
        self._bounds = np.cumsum([0, *map(len, steps)], dtype=np.int64)
        sources, targets = np.array([step for own in steps for step in own], np.int64).reshape(-1, 2).T
        self._readings, self._offsets = sources.copy(), targets - sources

    def convert(self, times: Ints, clocks: Ints) -> Ints:
        tables = self._units_ns, self._targets, self._bounds, self._readings, self._offsets
        return _timeline.convert(times, clocks, *tables, self._used)

    def from_boot_time(self, times_ns: Ints) -> Ints:
        return self.convert(times_ns, np.full(len(times_ns), self._numbers.get(_BOOT_TIME, _AS_IT_IS), np.int32))

    def epoch_ns(self) -> int | None:
        """The Unix time at which the trace clock read 0."""
        realtime = self._numbers.get(_REALTIME)
        if realtime is None or self._roots[realtime] != self._trace_clock:
            return None
        if realtime == self._trace_clock:
            return 0
        now = self._readings[self._bounds[realtime] :][:1]
        epoch_ns = int(now[0]) - int(self.convert(now, np.array([realtime], np.int32))[0])
        self._used[:] = False
        return epoch_ns if EARLIEST < epoch_ns < LATEST else None

    def unrelated(self) -> int:
        """How many of the clocks that were converted from no snapshot relates to the others."""
        roots = {self._trace_clock if root == _AS_IT_IS else root for root in np.flatnonzero(self._used).tolist()}
        return max(len(roots) - 1, 0)

    def _reach(self, root: int, preference: dict[int, tuple[bool, bool, int]]) -> None:
        if root in self._roots:
            return
        self._roots[root] = root
        queue = deque([root])
        seen: set[int] = set()
        while queue:
            target = queue.popleft()
            fresh = [snapshot for snapshot in self._snapshots_of[target] if id(snapshot) not in seen]
            seen.update(map(id, fresh))
            found = {clock for snapshot in fresh for clock in snapshot if clock not in self._roots}
            for clock in sorted(found, key=preference.__getitem__):
                self._roots[clock], self._targets[clock] = root, target
                queue.append(clock)

    def _steps(self, clock: int) -> list[tuple[int, int]]:
        """Simultaneous readings of a clock and its target, in order."""
        target = int(self._targets[clock])
        steps = [(snapshot[clock], snapshot[target]) for snapshot in self._snapshots_of[clock] if target in snapshot]
        return sorted(steps, key=lambda step: step[0])
