"""A capture's context switches, as thread states.

A record is one *turn* of a thread: when it was woken, when it began to run, and when and why it stopped. A fiber's turn
lasts from entering it to leaving it, whether or not its thread had a CPU meanwhile.
"""

from contextlib import ExitStack
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from zonestore.formats.tracy import layout as wire
from zonestore.formats.tracy._body import Body
from zonestore.formats.tracy.lists import Records, Waiting, timed
from zonestore.formats.tracy.paged import Paged
from zonestore.formats.tracy.threads import Threads
from zonestore.ingest import Ingest
from zonestore.ingest.series import GAP, UNKNOWN, WOKEN
from zonestore.model.layers import STATES, State
from zonestore.native.arrays import Ints, each_text, split_by, to_arrow, unique

# Reasons: the thread was woken and has not run yet; it is a fiber; on Windows, it waits for a page of memory.
_ONLY_WOKEN, _FIBER, _PAGING = -2, 99, (1, 2, 8, 9, 18, 19, 39)
_WINDOWS_WAITING = 5
# By the state in which a thread stopped. Windows has those below 100. The others are Linux's, here with their letters.
_STOPPED = np.full(256, UNKNOWN, np.int32)
_STOPPED[[0, 1, 2, 3, 7, 103]] = State.RUNNABLE  # R
_STOPPED[[_WINDOWS_WAITING, 102, 104, 105, 106, 110]] = State.SLEEPING  # I, S, T, t, P
_STOPPED[[6, 101, 107]] = State.BLOCKED  # D, W
# A turn makes up to four changes, in this order.
_CHANGES = _LOSS, _WAKE_UP, _START, _STOP = range(4)


class _Cpus:
    """What each CPU ran, in any program. A thread is its place in the table of all threads."""

    def __init__(self, cleanup: ExitStack) -> None:
        self._runs, self._starts = Paged(wire.CPU_RUN, cleanup), Paged(np.int64, cleanup)
        self._rows: dict[int, slice] = {}

    def add(self, cpu: int, runs: Records) -> None:
        self._starts.append(runs["time"][:, 0].copy())
        first = self._runs.append(runs)
        self._rows[cpu] = slice(self._rows[cpu].start if cpu in self._rows else first, first + len(runs))

    def running(self, cpus: NDArray[np.uint8], times: Ints) -> Ints:
        """The thread on each CPU at each time, or -1."""
        threads = np.full(len(times), -1)
        for own in split_by(cpus.astype(np.int32)):
            if rows := self._rows.get(int(cpus[own[0]])):
                places = self._starts.view()[rows].searchsorted(times[own]) - 1
                runs = self._runs.view()[rows].take(places)
                ends = runs["time"][:, 1]
                found = (places >= 0) & ((times[own] < ends) | (ends < 0))
                threads[own[found]] = runs["thread"][found]
        return threads


class Switches:
    def __init__(self, ingest: Ingest, threads: Threads, all_threads: NDArray[np.uint64], cleanup: ExitStack) -> None:
        self._ingest = ingest
        self._threads = threads
        self._all_threads = all_threads
        # Each piece has its thread, and the end of the turn before it.
        self._turns: Waiting[tuple[int, int]] = Waiting(cleanup)
        self._cpus = _Cpus(cleanup)

    def read(self, body: Body, record: np.dtype[Any]) -> None:
        kept = set()
        for _ in range(body.count(16)):
            thread, last_end = body.uint(), 0
            kept.add(thread)
            for turns in timed(body, record, body.count(record.itemsize)):
                # Where the system cannot give times, as in many virtual machines, they come out below 0.
                has_time = turns["time"][:, 0] >= 0
                self._ingest.report.skip("context switches without a time", len(turns) - has_time.sum())
                if has_time.any():
                    self._turns.add((thread, last_end), turns[has_time])
                    last_end = turns["time"][has_time, -1][-1]
        # The number of all runs.
        body.skip((8,))
        is_other = np.array([*(thread not in kept for thread in self._all_threads.tolist()), True])
        for cpu in range(wire.CPUS):
            for runs in timed(body, wire.CPU_RUN, body.count(wire.CPU_RUN.itemsize)):
                self._cpus.add(cpu, runs)
                others = is_other.take(runs["thread"], mode="clip").sum()
                self._ingest.report.skip("context switches of other threads", others)

    def add(self) -> None:
        for (thread, last_end), turns in self._turns:
            self._ingest.states.add_changes(self._threads.lane(STATES, thread), **self._changes(turns, last_end))

    def _changes(self, turns: Records, last_end: int) -> dict[str, Any]:
        fields = turns.dtype.names or ()
        woken, starts, ends = turns["time"].T
        # Tracy 0.12 leaves the start of a fiber's turn at 0.
        starts = np.maximum(starts, woken)
        ends_before = np.append(last_end, ends[:-1])
        has_run, is_fiber = turns["reason"] != _ONLY_WOKEN, turns["reason"] == _FIBER
        # Where Tracy saw no wake-up, it repeats the start. One can also come just before the thread stops.
        is_woken, ready = (woken < starts) | ~has_run, np.maximum(woken, ends_before)
        happens = np.column_stack([ends_before < 0, is_woken, has_run, ends >= 0])
        rows, changes = np.nonzero(happens)
        states = np.array([GAP, WOKEN, State.RUNNING, UNKNOWN], np.int32).take(changes)
        states[changes == _STOP] = _stopped(turns)[ends >= 0]
        wakers = np.full(len(rows), -1, np.int32)
        if "waking_cpu" in fields:
            wakers[changes == _WAKE_UP] = self._wakers(turns["waking_cpu"][is_woken], woken[is_woken])
        in_fiber = (changes == _START) & is_fiber[rows]
        return {
            "time_ns": np.column_stack([ready, ready, starts, ends])[happens],
            "state": states,
            "cpu": to_arrow(turns["cpu"].astype(np.int32)[rows], (changes == _START) & ~in_fiber),
            "waker_lane": wakers,
            "args": _hosts(to_arrow(turns["host"][rows], in_fiber)) if "host" in fields and in_fiber.any() else None,
        }

    def _wakers(self, cpus: NDArray[np.uint8], times: Ints) -> Ints:
        """As in Tracy's viewer, it is the thread that ran on the CPU from which the wake-up came."""
        places = self._cpus.running(cpus, times)
        places[places >= len(self._all_threads)] = -1
        lanes = np.full(len(self._all_threads) + 1, -1, np.int32)
        for place in unique(places[places >= 0]).tolist():
            lanes[place] = self._threads.lane(STATES, int(self._all_threads[place]))
        return lanes[places]


def _stopped(turns: Records) -> Ints:
    states = _STOPPED[turns["state"]]
    states[(turns["state"] == _WINDOWS_WAITING) & np.isin(turns["reason"], _PAGING)] = State.BLOCKED
    states[turns["reason"] == _FIBER] = State.SLEEPING
    return states


def _hosts(threads: pa.Array) -> pa.Array:
    return each_text(threads, lambda thread: f'{{"thread":{thread}}}')
