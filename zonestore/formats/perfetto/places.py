"""Gives each place of the file its lane, track and context, and puts the lanes of other layers beside those."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from zonestore.formats.ftrace.entries import Subject
from zonestore.formats.ftrace.records import UNKNOWN_PID
from zonestore.formats.manifest import Restorer
from zonestore.formats.perfetto import devices
from zonestore.formats.perfetto.machines import Machine
from zonestore.formats.perfetto.messages import signed
from zonestore.formats.perfetto.producers import PRODUCERS
from zonestore.formats.perfetto.producers.producer import Producer
from zonestore.formats.perfetto.records import OWN_PREFIX, Owner, Work
from zonestore.ingest import Context, Ingest, Lane, Nesting
from zonestore.ingest.further import FurtherLayer
from zonestore.model.warnings import Problem
from zonestore.native._hashing import hash_rows

_PRODUCER_OF = {category: producer for producer in PRODUCERS for category in producer.gpu_categories}


@dataclass(frozen=True)
class _FileTrack:
    """A track as the file has it. Those of a machine with one `stack` pair their begins and ends together."""

    stack: Hashable
    # Equal for the lanes of one track.
    key: Hashable
    pid: int
    tid: int | None
    name: str
    native_id: str
    # zonestore gives a lane's stream as its description.
    stream: str = ""
    # Its lane in the manifest.
    own_lane: int | None = None


@dataclass(frozen=True)
class _Kernels:
    """Where the kernels of a place go."""

    gpu: Context
    track_name: str
    stream: str


class Places:
    """For each place: its `lanes` and `stacks`, a hash of its process, and whether its ends come `in_turn`.

    A stack's number is that of its first place.
    """

    def __init__(
        self,
        ingest: Ingest,
        machines: Sequence[Machine],
        producers: Sequence[Producer],
        restorer: Restorer | None,
        places: NDArray[Any],
        labels: NDArray[Any],
        string: Callable[[int], str],
    ) -> None:
        self._ingest = ingest
        self._machines = machines
        self._restorer = restorer
        self._places = places
        self._first_labels: list[int] = places["first_label"].tolist()
        self._labels = {part: labels[part] for part in ("name", "category")}
        self._string = string
        self._streaming = next((producer for producer in producers if producer.stream_name), None)
        # By machine and by a track's stack or key: its first lane.
        self._first_lanes: dict[tuple[Machine, Hashable], Lane] = {}
        self._lanes: dict[Hashable, Lane] = {}
        owners = places[["machine", "owner_type", "owner", "pid"]].tolist()
        self._file_tracks = [
            self._file_track(machines[number], *owner, name=self._first(id, "name"))
            for id, (number, *owner) in enumerate(owners)
        ]
        self._parts = Counter(lane for lane, _ in {(track.own_lane, track.stack) for track in self._file_tracks})
        self._kernels = self._locate_kernels()

        firsts: dict[Hashable, int] = {}
        stacks = ((owner[0], track.stack) for owner, track in zip(owners, self._file_tracks, strict=True))
        self.stacks = np.array([firsts.setdefault(stack, id) for id, stack in enumerate(stacks)], np.int32)
        self.processes = hash_rows(np.array([track.pid for track in self._file_tracks], np.int64))
        may_be_in_turn = any(producer.ends_in_turn for producer in producers)
        self.in_turn = (places["ends_early"] != 0) & (places["is_interleaved"] == 0) & may_be_in_turn
        self.lanes = np.full(len(places), -1, np.int32)
        for id in np.flatnonzero(places["first_label"] >= 0).tolist():
            lane = self._lane(id, places[id])
            self.lanes[id] = lane.id
            if places["work"][id] not in (Work.ASYNC, Work.LOCAL_ASYNC):
                self._remember(machines[places["machine"][id]], self._file_tracks[id], lane)

    def zone_lane(self, track: Subject) -> Lane | None:
        machine, own = self._described(track)
        return self._first_lanes.get((machine, own.stack)) or self._first_lanes.get((machine, own.key))

    def lane_in(self, layer: FurtherLayer, track: Subject) -> int:
        """A new lane of a further layer. Like `place`, it is for when the processes have all their zones."""
        machine, own = self._described(track)
        if own.tid is not None and not self.zone_lane(track):
            return machine.processes.thread_lane(layer, own.pid, own.tid, own.name)
        self.place(layer, lane := layer.lane(), track)
        return lane.id

    def place(self, layer: FurtherLayer, lane: Lane, track: Subject) -> None:
        machine, own = self._described(track)
        processes = machine.processes
        if zones := self.zone_lane(track):
            layer.place_beside(lane, zones)
        elif own.tid is not None:
            processes.place_on_thread(layer, lane, own.pid, own.tid, own.name)
        else:
            lane.track = processes.track(processes.context(own.pid), own.key, own.name or "Instants", own.native_id)

    def gpu(self, machine: Machine, number: int) -> Context:
        """As render stages number them, for all processes alike."""
        name = f"GPU {number}"
        context = machine.processes.gpu(UNKNOWN_PID, name, self._streaming.api if self._streaming else None)
        context.device = machine.gpus.get(number, name)
        context.device_properties = machine.gpu_properties.get(number)
        return context

    def _described(self, track: Subject) -> tuple[Machine, _FileTrack]:
        machine = self._machines[track.machine]
        return machine, self._file_track(machine, track.source, track.owner, track.pid, name="")

    def _remember(self, machine: Machine, own: _FileTrack, lane: Lane) -> None:
        assert lane.track
        is_on_cpu = lane.track.context.kind == "cpu"
        if own.own_lane is not None:
            machine.processes.adopt(own.pid, lane.track.context)
        if own.tid is not None and is_on_cpu:
            machine.processes.zone_lanes.setdefault((own.pid, own.tid), lane)
        # Kernels that a thread reported are not its own work.
        if own.tid is None or is_on_cpu:
            self._first_lanes.setdefault((machine, own.stack), lane)
            self._first_lanes.setdefault((machine, own.key), lane)

    def _first(self, id: int, part: str) -> str:
        """The name or the category of a place's first zone."""
        label = self._first_labels[id]
        return self._string(self._labels[part][label]) if label >= 0 else ""

    def _file_track(self, machine: Machine, owner_type: int, owner: int, pid: int, *, name: str) -> _FileTrack:
        """`name` is that of its first zone."""
        if owner_type == Owner.THREAD:
            tid = signed(owner, 64)
            return _thread(machine, pid or machine.processes.pids.get(tid, 0), tid, "")
        if owner_type != Owner.UUID:
            number = signed(owner, 32)
            name = f"Sequence {owner}" if owner_type == Owner.SEQUENCE else f"Queue {number}"
            return _FileTrack((owner_type, owner), (owner_type, owner), UNKNOWN_PID, None, name, str(number))
        track, pid = machine.tracks[owner], machine.pid_of(owner)
        if self._restorer and self._restorer.knows(track.order_rank - 1):
            return _FileTrack(
                owner,
                track.siblings(track.name) or owner,
                pid,
                None,
                track.name,
                str(owner),
                own_lane=track.order_rank - 1,
            )
        if track.tid is not None:
            thread = _thread(machine, pid, track.tid, track.name)
            # A thread that has a track and a name of its own is another than the last with its id.
            earlier = _FileTrack(
                owner, (pid, track.tid, track.thread_name), pid, None, track.thread_name, str(track.tid)
            )
            return thread if track.thread_name in ("", thread.name) else earlier
        key = track.siblings(track.name or name) or owner
        if not track.merge_key.startswith(OWN_PREFIX):
            return _FileTrack(owner, key, pid, None, track.name, str(owner))
        if (parent_tid := machine.tracks[track.parent].tid) is not None:
            return replace(_thread(machine, pid, parent_tid, track.name), stack=owner)
        return _FileTrack(owner, key, pid, None, track.name, str(owner), track.description)

    def _locate_kernels(self) -> dict[int, _Kernels]:
        processes: defaultdict[tuple[int, int], dict[int, devices.Site]] = defaultdict(dict)
        apis = {}
        for id in np.flatnonzero(self._places["work"] == Work.KERNEL).tolist():
            own, place = self._file_tracks[id], self._places[id]
            producer = _producer_of(self._first(id, "category"))
            name, members = own.name if own.tid is None else "", self._string(place["part"])
            site = devices.Site.of(producer.locators, own.stack, name, self._first(id, "name"), members)
            processes[place["machine"], own.pid][id], apis[id] = site, producer.api

        gpus = {process: devices.gpus_of(sites) for process, sites in processes.items()}
        users = Counter((machine, gpu) for (machine, _), own in gpus.items() for gpu in set(own.values()))
        kernels = {}
        for (machine, pid), sites in processes.items():
            if doubtful := devices.doubtful(set(gpus[machine, pid].values())):
                self._ingest.report.warn(Problem.UNKNOWN_DEVICE, len(doubtful), example=doubtful[0])
            for id, name in devices.stream_names(sites).items():
                gpu = gpus[machine, pid][id]
                context = self._machines[machine].processes.gpu(pid, gpu, apis[id])
                # Joined files do not say whether their processes ran on one host, where a number would be one GPU.
                context.device = gpu if gpu != "GPU" and gpu not in doubtful and users[machine, gpu] == 1 else None
                kernels[id] = _Kernels(context, name, sites[id].stream)
        return kernels

    def _lane(self, id: int, place: Any) -> Lane:
        own, work, machine = self._file_tracks[id], place["work"], self._machines[place["machine"]]
        if self._restorer and own.own_lane is not None:
            return self._restorer.stated_lane(own.own_lane, own.stack, self._parts[own.own_lane])
        processes, part = machine.processes, self._string(place["part"])
        # As in Perfetto's viewer, a track without a name goes by its first zone.
        name = own.name or self._first(id, "name")
        stack: Hashable = own.stack
        nesting = Nesting.STATED
        if work == Work.CPU and own.tid is not None and name.strip() == (stream := self._stream_in(name)):
            track, nesting = (
                processes.track(self.gpu(machine, own.pid), stream, stream, own.native_id),
                Nesting.DETACHED,
            )
        elif work == Work.CPU and own.tid is not None:
            track = processes.thread(own.pid, own.tid, own.name)
        elif work == Work.CPU:
            track = processes.track(processes.context(own.pid), own.key, name, own.native_id)
        elif work == Work.OWN_GPU:
            track = processes.track(processes.gpu(own.pid, None), own.key, name, own.native_id)
        elif work == Work.KERNEL:
            kernels, nesting = self._kernels[id], Nesting.DETACHED
            name = kernels.track_name
            track = processes.track(kernels.gpu, (own.key, name), name, kernels.stream or own.native_id)
        elif work == Work.STAGE:
            gpu, stream = self.gpu(machine, int(place["owner"]) >> 32), self._stream_in(part)
            track = processes.track(gpu, stream or (own.key, part), stream or part or own.name, own.native_id)
        else:
            track = processes.track(processes.context(own.pid), part, f"{part} (async)".lstrip(), None)
            stack = None

        if (track.id, stack) not in self._lanes:
            self._lanes[track.id, stack] = self._ingest.lane(track, nesting, own.stream or None)
        lane = self._lanes[track.id, stack]
        lane.concurrent = stack is None
        if (place["nests_by_time"] or self.in_turn[id]) and nesting == Nesting.STATED and not lane.concurrent:
            lane.nesting = Nesting.CONTAINED
        return lane

    def _stream_in(self, name: str) -> str | None:
        found = self._streaming and re.search(f"{self._streaming.stream_name}$", name.strip())
        return found[0] if found else None


def _thread(machine: Machine, pid: int, tid: int, track_name: str) -> _FileTrack:
    name = machine.thread_names.get((pid, tid), track_name)
    return _FileTrack((Owner.THREAD, pid, tid), (Owner.THREAD, pid, tid), pid, tid, name, str(tid))


def _producer_of(categories: str) -> Producer:
    """Of a kernel, whose categories may have been cut before the one that made it a kernel."""
    return next(filter(None, map(_PRODUCER_OF.get, categories.split(","))), Producer(""))
