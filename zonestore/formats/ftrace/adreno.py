"""Makes a GPU zone of each retired Adreno command batch, placed by the batch's own sync point."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from zonestore.formats.ftrace.owners import Owners
from zonestore.formats.ftrace.processes import Processes
from zonestore.formats.ftrace.records import UNKNOWN_PID, Step
from zonestore.ingest import Ingest, Lane, Nesting
from zonestore.model.warnings import Problem
from zonestore.model.zone_event import TEXT
from zonestore.native.arrays import Ints, Mask, concat, run_starts, to_arrow, to_numpy

_LOW_HALF = 0xFFFFFFFF


def ticks_to_ns(later: Ints, earlier: Ints) -> Ints:
    """The counter runs at 19.2 MHz, and some drivers keep only its low 32 bits."""
    ticks = (later - earlier).astype(np.int32).astype(np.int64)
    return np.sign(ticks) * (np.abs(ticks) * 625 // 12)


class CommandBatches:
    """Takes batch events in any order."""

    def __init__(self, ingest: Ingest, processes: Processes) -> None:
        self._ingest = ingest
        self._processes = processes
        self._events = ingest.budget.sorter("key")
        self._count = 0
        self._lanes: dict[tuple[int, int, int], Lane] = {}
        self._owners = Owners(processes.pids)

    def add(self, events: NDArray[Any], time_ns: Ints) -> None:
        columns = {name: events[name].copy() for name in ("ticks", "retire", "active", "priority", "tid", "step")}
        order = np.arange(self._count, self._count + len(events))
        self._count += len(events)
        key = events["context"] << 32 | events["number"] & _LOW_HALF
        self._events.add(pa.table({"key": key, "start_ns": time_ns, "order": order, **columns}))
        queued = events["step"] == Step.QUEUED
        self._owners.add(key[queued] >> 32 & _LOW_HALF, key[queued] & _LOW_HALF, events["tid"][queued], time_ns[queued])

    def finish(self, thread_lanes: Mapping[int, int]) -> None:
        """Adds the zones. Their launchers are looked for in the lanes of the threads that queued them."""
        if not self._count:
            return
        label = self._ingest.add_labels("GPU", category="adreno_cmdbatch", activity="compute", leaf=True)
        waiting: list[pa.Table] = []
        for events in self._events.sorted():
            waiting = [self._add_zones(concat([*waiting, events]), label, thread_lanes)]
        for (context, priority, pid), lane in sorted(self._lanes.items()):
            process = "" if pid == UNKNOWN_PID else f" {self._processes.name(pid)}"
            name = f"GPU{process} (Ctx={context}, Prio={priority})"
            lane.track = self._ingest.track(self._processes.gpu(pid, "Adreno"), name, str(context))

    def close(self) -> None:
        self._events.close()

    def _add_zones(self, events: pa.Table, label: int, thread_lanes: Mapping[int, int]) -> pa.Table:
        """Takes events sorted by batch and time, and returns those that a later table may still need."""
        keys, times, steps, ticks, retire, tids = (
            to_numpy(events[name]) for name in ("key", "start_ns", "step", "ticks", "retire", "tid")
        )
        rows = np.arange(len(keys))
        contexts = keys >> 32 & _LOW_HALF
        # A key is forgotten when its batch retires, as contexts are reused.
        is_retired = steps == Step.RETIRED
        firsts = run_starts(keys, np.cumsum(is_retired) - is_retired)
        first = np.repeat(firsts, np.diff(firsts, append=len(keys)))

        def latest(wanted: Mask) -> Ints:
            found = np.maximum.accumulate(np.where(wanted, rows, -1))
            return np.where(found >= first, found, -1)

        queued = latest(steps == Step.QUEUED)
        synced, submitted = (latest((steps == step) & (ticks != 0)) for step in (Step.SYNC, Step.SUBMITTED))
        sync = np.where(synced >= 0, synced, submitted)
        durations = ticks_to_ns(retire, ticks)
        usable = is_retired & (sync >= 0) & (ticks != 0) & (retire != 0) & (durations >= 0)
        if len(skipped := np.flatnonzero(is_retired & ~usable)):
            row = skipped[times[skipped].argmin()]
            example = f"ctx={contexts[row]} ts={keys[row] & _LOW_HALF}"
            self._ingest.report.warn(
                Problem.ADRENO_BATCH_SKIPPED, len(skipped), example=example, position=f"at {times[row]} ns"
            )

        if len(zones := np.flatnonzero(usable)):
            is_queued = queued[zones] >= 0
            threads, thread_of = _distinct(tids[queued[zones]])
            # A batch belongs to the process that queued it. Where that is not known, it goes with its context.
            queuers = np.array([self._processes.pids.get(tid, UNKNOWN_PID) for (tid,) in threads])[thread_of]
            owners = self._owners.at(contexts[zones], times[np.where(is_queued, queued[zones], sync[zones])])
            pids = np.where(is_queued & (queuers != UNKNOWN_PID), queuers, owners)
            tracks, track_of = _distinct(contexts[zones], to_numpy(events["priority"])[zones], pids)
            launch_lanes = np.array([thread_lanes.get(tid, -1) for (tid,) in threads])[thread_of]
            self._ingest.add_zones(
                np.array([self._lane(*track) for track in tracks])[track_of],
                label,
                times[sync[zones]] + ticks_to_ns(ticks[zones], ticks[sync[zones]]),
                durations[zones],
                args=_args(keys[zones] & _LOW_HALF, to_numpy(events["active"])[zones]),
                launch_lane=np.where(is_queued, launch_lanes, -1),
                launch_ns=times[queued[zones]],
            )
        pending = np.unique([queued[-1], synced[-1], submitted[-1]])
        return events.take(pending[(pending >= 0) & ~is_retired[-1]])

    def _lane(self, context: int, priority: int, pid: int) -> int:
        if (key := (context, priority, pid)) not in self._lanes:
            self._lanes[key] = self._ingest.lane(nesting=Nesting.DETACHED)
        return self._lanes[key].id


def _distinct(*columns: Ints) -> tuple[list[list[int]], Ints]:
    """The distinct rows of some columns, and for each row which of them it is."""
    rows, inverse = np.unique(np.column_stack(columns), axis=0, return_inverse=True)
    return rows.tolist(), inverse.ravel()


def _args(numbers: Ints, active: Ints) -> pa.Array:
    def joined(*parts: str | pa.Array) -> pa.Array:
        texts = (pa.scalar(part, TEXT) if isinstance(part, str) else part.cast(TEXT) for part in (*parts, ""))
        return pc.binary_join_element_wise(*texts)

    return joined(
        '{"batch":', pa.array(numbers), joined(',"active":', to_arrow(active, active != 0)).fill_null(""), "}"
    )
