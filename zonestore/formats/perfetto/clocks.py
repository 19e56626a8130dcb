"""Brings times from any clock of any machine of a trace onto its trace clock."""

from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from zonestore.formats.perfetto import _timeline
from zonestore.formats.perfetto.messages import Message, signed
from zonestore.model.times import EARLIEST, LATEST
from zonestore.native.arrays import Ints

_HOST = 0
_UNNAMED, _REALTIME, _BOOT_TIME = 0, 1, 6
_PRIVATE = range(64, 128)
# Machines exchange two pairs of snapshots in each round, and wait this long for the next.
_SYNC_INTERVAL_NS = 30 * 10**9

# A machine's number and a clock's id.
_Name = tuple[int, int]


class Clocks:
    """Each clock has a target: the next clock on its shortest way, through shared snapshots, to the trace clock.

    `syncs` has the `RemoteClockSync` messages of each machine.
    """

    def __init__(
        self, clocks: NDArray[Any], readings: NDArray[Any], trace_clock_id: int, syncs: Sequence[Sequence[Message]]
    ) -> None:
        self._trace_clock_id = trace_clock_id or _BOOT_TIME
        self._names: list[_Name] = clocks[["machine", "id"]].tolist()
        self._numbers = {name: number for number, name in enumerate(self._names)}
        self._snapshots_of: defaultdict[int, list[dict[int, int]]] = defaultdict(list)
        snapshots: defaultdict[int, dict[int, int]] = defaultdict(dict)
        for snapshot, clock, time_ns in readings.tolist():
            snapshots[snapshot][clock] = time_ns
            self._snapshots_of[clock].append(snapshots[snapshot])
        for machine, own in enumerate(syncs):
            # Times that name no clock are on their machine's own trace clock.
            self._relate({(machine, _UNNAMED): 0, (machine, self._trace_clock_id): 0})
            for sync in own:
                for simultaneous in _snapshots_in(sync, machine):
                    self._relate(simultaneous)

        self._trace_clock = self._numbers[_HOST, self._trace_clock_id]
        self._roots: dict[int, int] = {}
        self._targets = np.full(len(self._names), -1, np.int32)
        self._reach_all()
        if self._relate_by_realtime():
            self._reach_all()

        # Most times name no clock, and need no step that would leave them as they are.
        for clock in (self._numbers[machine, _UNNAMED] for machine in range(len(syncs))):
            if self._targets[clock] == self._roots[clock]:
                self._targets[clock] = -1

        self._units_ns = np.ones(len(self._names), np.int64)
        self._units_ns[: len(clocks)] = np.where(clocks["unit_ns"], clocks["unit_ns"], 1)
        self._used = np.zeros(len(self._names), np.uint8)
        steps = [self._steps(clock) for clock in range(len(self._names))]
        self._bounds = np.cumsum([0, *map(len, steps)], dtype=np.int64)
        sources, targets = np.array([step for own in steps for step in own], np.int64).reshape(-1, 2).T
        self._readings, self._offsets = sources.copy(), targets - sources

    def convert(self, times: Ints, clocks: Ints) -> Ints:
        tables = self._units_ns, self._targets, self._bounds, self._readings, self._offsets
        return _timeline.convert(times, clocks, *tables, self._used)

    def from_boot_time(self, machine: int, times_ns: Ints) -> Ints:
        clock = self._numbers.get((machine, _BOOT_TIME), self._numbers[machine, _UNNAMED])
        return self.convert(times_ns, np.full(len(times_ns), clock, np.int32))

    def epoch_ns(self, machine: int) -> int | None:
        """The Unix time at which the clock read 0 onto which a machine's times are brought."""
        root = self._roots[self._numbers[machine, _UNNAMED]]
        realtimes = (self._numbers.get((owner, _REALTIME)) for owner in (_HOST, machine))
        realtime = next((clock for clock in realtimes if clock is not None and self._roots[clock] == root), None)
        if realtime is None:
            return None
        if realtime == root:
            return 0
        now = self._readings[self._bounds[realtime] :][:1]
        epoch_ns = int(now[0]) - int(self.convert(now, np.array([realtime], np.int32))[0])
        self._used[:] = False
        return epoch_ns if EARLIEST < epoch_ns < LATEST else None

    def unrelated(self) -> int:
        """How many of the clocks that were converted from no snapshot relates to the others."""
        return max(len({self._roots[clock] for clock in np.flatnonzero(self._used).tolist()}) - 1, 0)

    def _relate(self, readings: dict[_Name, int]) -> None:
        for name in readings:
            if self._numbers.setdefault(name, len(self._names)) == len(self._names):
                self._names.append(name)
        snapshot = {self._numbers[name]: time_ns for name, time_ns in readings.items()}
        for clock in snapshot:
            self._snapshots_of[clock].append(snapshot)

    def _relate_by_realtime(self) -> bool:
        """Machines that were never synchronised are taken to agree on the time of day. Returns whether any were."""
        firsts: dict[int, _Name] = {}
        for name in sorted(name for name in self._names if name[1] == _REALTIME):
            firsts.setdefault(self._roots[self._numbers[name]], name)
        self._relate(dict.fromkeys(firsts.values(), 0) if len(firsts) > 1 else {})
        return len(firsts) > 1

    def _reach_all(self) -> None:
        """Clocks with no way to the trace clock are at least brought onto one of their own."""
        self._roots.clear()
        self._targets[:] = -1
        for root in sorted(range(len(self._names)), key=self._preference):
            self._reach(root)

    def _preference(self, clock: int) -> tuple[int, ...]:
        """The trace clock comes first, and a steady clock before others."""
        machine, id = self._names[clock]
        return machine, id != self._trace_clock_id, id in _PRIVATE, id == _REALTIME, id

    def _reach(self, root: int) -> None:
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
            for clock in sorted(found, key=self._preference):
                self._roots[clock], self._targets[clock] = root, target
                queue.append(clock)

    def _steps(self, clock: int) -> list[tuple[int, int]]:
        """Simultaneous readings of a clock and its target, in order."""
        target = int(self._targets[clock])
        steps = [(snapshot[clock], snapshot[target]) for snapshot in self._snapshots_of[clock] if target in snapshot]
        return sorted(steps, key=lambda step: step[0])


def _snapshots_in(sync: Message, machine: int) -> Iterator[dict[_Name, int]]:
    """The machine's own snapshots, and one for each clock that ties it to the same clock of the host.

    A round reads the machine, the host, the machine and the host. Each of the two middle readings is taken to lie
    halfway between its neighbours. As in Perfetto, the mean of these estimates holds for the whole trace.
    """
    pairs = [(_readings(pair, 2), _readings(pair, 3)) for pair in sync.messages(1)]
    offsets: defaultdict[int, list[int]] = defaultdict(list)
    for (own, host), (own_next, host_next) in pairwise(pairs):
        if 0 <= own_next.get(_BOOT_TIME, 0) - own.get(_BOOT_TIME, 0) < _SYNC_INTERVAL_NS:
            for id in own.keys() & host.keys() & own_next.keys() & host_next.keys():
                offsets[id].append((own[id] + own_next[id]) // 2 - host[id])
                offsets[id].append(own_next[id] - (host[id] + host_next[id]) // 2)
    for own, _ in pairs:
        yield {(machine, id): time_ns for id, time_ns in own.items()}
    for id, estimates in sorted(offsets.items()):
        yield {(_HOST, id): 0, (machine, id): signed(sum(estimates) // len(estimates), 64)}


def _readings(pair: Message, side: int) -> dict[int, int]:
    clocks = (clock for snapshot in pair.messages(side) for clock in snapshot.messages(1))
    return {clock.number(1): signed(clock.number(2), 64) for clock in clocks if clock.number(1) and clock.number(2)}
