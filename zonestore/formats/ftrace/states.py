"""Thread states, and what else the scheduler's events tell of threads."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from zonestore.formats.ftrace import records
from zonestore.formats.ftrace.processes import Processes
from zonestore.ingest import Ingest
from zonestore.ingest.series import UNKNOWN
from zonestore.model.layers import State
from zonestore.native.arrays import Ints, to_arrow

_FIRST_WITH_PARKED_BIT = 4, 14


def thread_names(scheduler: Any) -> dict[int, str]:
    named = scheduler.threads.copy(records.THREAD)[["tid", "name_size", "name"]].tolist()
    return {tid: name[:size].decode(errors="replace") for tid, size, name in named if size}


def describe_threads(processes: Processes, scheduler: Any) -> None:
    """Fills in the names and the processes that nothing else states."""
    processes.thread_names = thread_names(scheduler) | processes.thread_names
    pids = processes.pids = {pid: pid for pid in processes.pids.values()} | processes.pids
    relatives = dict(scheduler.threads.copy(records.THREAD)[["tid", "relative"]].tolist())
    for tid in relatives:
        line = []
        while tid not in pids and relatives.get(tid):
            line.append(tid)
            relative, relatives[tid] = relatives[tid], 0
            if relative == tid:
                pids[tid] = tid
            tid = relative
        if tid in pids:
            pids.update(dict.fromkeys(line, pids[tid]))


def add_states(
    ingest: Ingest,
    processes: Processes,
    scheduler: Any,
    batches: Iterable[NDArray[Any]],
    to_trace_clock: Callable[[Ints], Ints],
) -> None:
    layer, tids = ingest.states, scheduler.threads.copy(records.THREAD)["tid"].tolist()
    # A waker of -1 stays so.
    lanes = np.array([*(processes.thread_lane(layer, processes.pid_of(tid), tid) for tid in tids), -1], np.int32)
    states = np.arange(records.DEAD_OR_PARKED + 1, dtype=np.int32)
    states[-1] = State.SLEEPING if processes.linux_version >= _FIRST_WITH_PARKED_BIT else UNKNOWN
    for changes in batches:
        layer.add_changes(
            lanes[changes["thread"]],
            to_trace_clock(changes["time_ns"]),
            states[changes["state"]],
            cpu=to_arrow(changes["cpu"], changes["cpu"] >= 0),
            waker_lane=lanes[changes["waker"]],
        )
