"""What the system saw of threads: their sampled stacks, and when they ran."""

import numpy as np

from zonestore.formats.nsight.export import Export
from zonestore.formats.nsight.stacks import Stacks
from zonestore.formats.nsight.tracks import THREAD_BITS
from zonestore.ingest.series import UNKNOWN
from zonestore.model.layers import SAMPLES, STATES, State
from zonestore.native.arrays import to_arrow, to_numpy

STACK_SAMPLES, SWITCHES = "COMPOSITE_EVENTS", "SCHED_EVENTS"

# Thread 0 is a processor's idle loop.
_OF_THREADS = f"WHERE start NOT NULL AND globalTid & {THREAD_BITS}"
# By `threadState`, what a thread does once it has left its processor. On Linux the export says only `Unknown`.
_OFF_CPU = {
    1: State.RUNNABLE,  # Running
    2: State.SLEEPING,  # Interruptible
    3: State.BLOCKED,  # Uninterruptible
    4: State.SLEEPING,  # Stopped
    6: State.RUNNABLE,  # Unscheduled
    7: State.SLEEPING,  # Waiting
    8: State.SLEEPING,  # OS runtime
}


def read_samples(export: Export) -> None:
    if not export.has(STACK_SAMPLES, "id", "start", "globalTid", "cpuCycles"):
        return
    layer = export.ingest.layer(SAMPLES)
    stacks = Stacks(export, "SAMPLING_CALLCHAINS", layer)
    labels = layer.add_labels(["[no stack]"] * 2, role=["work", "wait"]) + np.arange(2)
    without_stack = layer.calls.add(labels, np.full(2, -1))
    # A sample that stands for no cycles was taken because its thread was switched.
    columns = {"id": "id", "start": "start", "owner": "globalTid", "waits": "cpuCycles IS 0"}
    for samples in export.batches(STACK_SAMPLES, _OF_THREADS, columns):
        waits = to_numpy(samples["waits"])
        calls = stacks.of(samples["id"], to_numpy(samples["id"])[waits > 0])
        labels, callers = layer.calls.split(np.where(calls < 0, without_stack + waits, calls))
        layer.add_zones(export.tracks.beside(SAMPLES, samples), labels, samples["start"], 0, caller=callers)


def read_switches(export: Export) -> None:
    if not export.has(SWITCHES, "start", "cpu", "isSchedIn", "globalTid"):
        return
    columns = {"start": "start", "owner": "globalTid", "cpu": "cpu", "is_in": "isSchedIn"}
    for switches in export.batches(SWITCHES, _OF_THREADS, columns | export.database.optional(SWITCHES, "threadState")):
        is_in, stated = to_numpy(switches["is_in"]) != 0, to_numpy(switches["threadState"])
        states = np.select([is_in, *(stated == id for id in _OFF_CPU)], [State.RUNNING, *_OFF_CPU.values()], UNKNOWN)
        cpus = to_numpy(switches["cpu"], -1).astype(np.int32)
        lanes = export.tracks.beside(STATES, switches)
        export.ingest.states.add_changes(lanes, switches["start"], states, cpu=to_arrow(cpus, is_in & (cpus >= 0)))
