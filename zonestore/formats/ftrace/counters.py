"""The kernel's and atrace's counters. They have the names that Perfetto's trace processor gives them."""

from collections import defaultdict
from collections.abc import Callable
from typing import Any

import numpy as np

from zonestore.formats.ftrace import records
from zonestore.formats.ftrace.entries import HeldEntries, Subject
from zonestore.formats.ftrace.processes import Processes
from zonestore.formats.ftrace.records import UNKNOWN_PID, Source
from zonestore.ingest import Ingest
from zonestore.model.layers import BYTES
from zonestore.model.times import EARLIEST, LATEST
from zonestore.native.arrays import Ints, split_by

# By source, the name and the unit.
_OF_MACHINE: dict[int, tuple[str, str | None]] = {
    Source.CPU_FREQUENCY: ("cpufreq (CPU {owner})", "kHz"),
    Source.CPU_LEAST_FREQUENCY: ("Cpu {owner} Min Freq Limit", "kHz"),
    Source.CPU_MOST_FREQUENCY: ("Cpu {owner} Max Freq Limit", "kHz"),
    Source.CPU_IDLE: ("cpuidle (CPU {owner})", None),
    Source.CLOCK_RATE: ("{name} Frequency", None),
    Source.GPU_FREQUENCY: ("gpufreq (GPU {owner})", "kHz"),
}
_PAGES = dict(enumerate(("rss.file", "rss.anon", "swap", "rss.shmem", "unreclaimable")))


def add_counters(
    ingest: Ingest,
    processes: Processes,
    points: HeldEntries,
    events: Any,
    to_trace_clock: Callable[[Ints], Ints],
) -> None:
    subjects = points.subjects()
    lanes = np.array([lane_of(processes, subject) for subject in subjects], np.int32)
    users = _Users(processes, events)
    for rows in points:
        own = lanes[rows["subject"]]
        if len(others := np.flatnonzero(own < 0)):
            for same in split_by(rows["subject"][others], others):
                own[same] = users.lanes_at(subjects[rows["subject"][same[0]]], rows["time"][same])
            ingest.report.skip("counters of unknown processes", int((own < 0).sum()))
            rows, own = rows[own >= 0], own[own >= 0]
        ingest.counters.add_points(own, to_trace_clock(rows["time"]), rows["detail"].view(np.float64))


def lane_of(processes: Processes, subject: Subject) -> int:
    """The lane of a subject's series, or -1 if that depends on the time."""
    match subject.source:
        case Source.ATRACE:
            return processes.counter(subject.pid, subject.name, None)
        case Source.GPU_MEMORY:
            return processes.counter(subject.pid or UNKNOWN_PID, f"GPU Memory (GPU {subject.owner})", BYTES)
        case Source.OOM_SCORE:
            return processes.counter_by_thread(subject.owner, "oom_score_adj", None)
        case Source.OWN_MEMORY:
            return processes.counter_by_thread(subject.owner, f"mem.{_PAGES.get(subject.item, 'unknown')}", BYTES)
        case Source.OTHER_MEMORY:
            return -1
    name, unit = _OF_MACHINE[subject.source]
    return processes.counter(UNKNOWN_PID, name.format(owner=subject.owner, name=subject.name), unit)


class _Users:
    """A thread may change the memory of another process: of the last that came to run in it, unless that has ended."""

    def __init__(self, processes: Processes, events: Any) -> None:
        self._processes = processes
        ends_ns = dict(events.scheduler.threads.copy(records.THREAD)[["tid", "ended_ns"]].tolist())
        # A process ends with its last thread, which need not be its main one.
        for tid, pid in processes.pids.items():
            if ends_ns.get(pid, EARLIEST) > EARLIEST:
                ends_ns[pid] = max(ends_ns[pid], ends_ns.get(tid, EARLIEST))
        # By address space: from when and until when each thread's process had it.
        self._users: defaultdict[int, list[tuple[int, int, int]]] = defaultdict(list)
        for since_ns, memory, tid in sorted(events.memory_users.copy(records.MEMORY_USER).tolist()):
            end_ns = ends_ns.get(processes.pids.get(tid, tid), since_ns)
            self._users[memory].append((since_ns, end_ns if end_ns > since_ns else LATEST, tid))

    def lanes_at(self, subject: Subject, times_ns: Ints) -> Ints:
        lanes = np.full(len(times_ns), -1, np.int32)
        users = self._users[subject.owner]
        turns = np.searchsorted([since_ns for since_ns, _, _ in users], times_ns, "right") - 1
        for rows in split_by(turns[turns >= 0], np.flatnonzero(turns >= 0)):
            _, end_ns, tid = users[turns[rows[0]]]
            own = subject._replace(source=Source.OWN_MEMORY, owner=tid)
            lanes[rows[times_ns[rows] <= end_ns]] = lane_of(self._processes, own)
        return lanes
