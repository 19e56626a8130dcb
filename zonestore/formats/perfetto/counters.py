"""The counters of Perfetto's own packets. They have the names that its trace processor gives them."""

import numpy as np

from zonestore.formats.ftrace import counters as kernel
from zonestore.formats.ftrace.entries import HeldEntries, Subject
from zonestore.formats.ftrace.records import UNKNOWN_PID
from zonestore.formats.perfetto import counter_names as names
from zonestore.formats.perfetto.messages import Message, signed
from zonestore.formats.perfetto.records import OWN_PREFIX, Owner, PacketSource
from zonestore.formats.perfetto.whole import Whole
from zonestore.ingest import Ingest

# A lane, and what its values are multiplied by.
_Series = tuple[int, int]


def add_counters(ingest: Ingest, points: HeldEntries, whole: Whole) -> None:
    series = [_series(ingest, subject, whole) for subject in points.subjects()]
    lanes, scales = np.array([lane for lane, _ in series], np.int32), np.array([scale for _, scale in series], float)
    for rows in points:
        with np.errstate(all="ignore"):
            values = rows["detail"].view(np.float64) * scales[rows["subject"]]
        ingest.counters.add_points(lanes[rows["subject"]], whole.clocks.convert(rows["time"], rows["clock"]), values)


def _series(ingest: Ingest, subject: Subject, whole: Whole) -> _Series:
    processes, pid = whole.machines[subject.machine].processes, UNKNOWN_PID
    match subject.source:
        case PacketSource.COUNTER_TRACK:
            return _of_track(ingest, subject, whole)
        case PacketSource.GPU_COUNTER:
            return _of_gpu(ingest, subject, whole)
        case PacketSource.SYSTEM:
            name, unit, scale = names.of_system(subject.item, subject.owner, subject.name)
        case PacketSource.CPU_TIME:
            name, unit, scale = names.of_cpu(subject.item, subject.owner)
        case PacketSource.PROCESS:
            pid, (name, unit, scale) = subject.owner, names.of_process(subject.item)
        case PacketSource.BATTERY:
            name, unit, scale = names.of_battery(subject.item, subject.name)
        case PacketSource.POWER_RAIL:
            rail = whole.strings[subject.item].as_py().decode(errors="replace")
            name, unit, scale = names.Counter(f"power.{rail or subject.owner}_uws", "microjoules")
        case _:
            return kernel.lane_of(processes, subject), 1
    return processes.counter(pid, name, unit), scale


def _of_track(ingest: Ingest, subject: Subject, whole: Whole) -> _Series:
    """A counter belongs to its process, unless it lies directly in a thread or in a track that zonestore wrote."""
    machine, layer = whole.machines[subject.machine], ingest.counters
    track = machine.tracks[subject.owner]
    counter = track.counter or Message(b"")
    name, unit, scale = names.of_track(counter)
    series = layer.series(track.name or name or f"Counter {subject.owner}", unit, ",".join(counter.texts(2)) or None)
    parent = machine.tracks[track.parent]
    if track.tid is not None or parent.tid is not None or parent.merge_key.startswith(OWN_PREFIX):
        uuid = track.parent if track.tid is None else subject.owner
        whole.places.place(layer, series.lane, subject._replace(source=Owner.UUID, owner=uuid))
    else:
        layer.place(series, machine.processes.context(machine.pid_of(subject.owner)))
    return series.lane.id, scale


def _of_gpu(ingest: Ingest, subject: Subject, whole: Whole) -> _Series:
    specification = Message(whole.strings[subject.item].as_py())
    name = specification.text(2) or f"gpu_counter({signed(subject.owner, 32)})"
    series = ingest.counters.series(name, names.unit_of_gpu(specification))
    ingest.counters.place(series, whole.places.gpu(whole.machines[subject.machine], subject.pid))
    return series.lane.id, 1
