"""What a trace says about each of its machines, and about their processes, threads and tracks."""

import re
from collections import defaultdict
from collections.abc import Hashable
from dataclasses import dataclass
from uuid import UUID

from zonestore.formats.ftrace.processes import Processes
from zonestore.formats.ftrace.records import UNKNOWN_PID
from zonestore.formats.perfetto.messages import Message, signed
from zonestore.ingest import Ingest
from zonestore.model.device_properties import stored_properties
from zonestore.model.devices import by_pci_address, by_uuid

# Fields of TracePacket
MACHINE_ID = 98
_PROCESS_TREE, _PROCESS_DESCRIPTOR, _THREAD_DESCRIPTOR, _SYSTEM_INFO, _TRACK_DESCRIPTOR = 2, 43, 44, 45, 60
_REMOTE_CLOCK_SYNC, _GPU_INFO = 107, 128
_MERGE_NEVER, _MERGE_BY_KEY = 2, 3


def _program(name: str) -> str:
    """The ROCm tools, and Android for its services, name a process by its whole path."""
    return name.rpartition("/")[2] if name.startswith("/") and " " not in name else name


@dataclass
class Descriptor:
    name: str = ""
    parent: int = 0
    pid: int | None = None
    tid: int | None = None
    merging: int = 0
    merge_key: str = ""
    description: str = ""
    thread_name: str = ""
    # zonestore gives the number of a lane here, counted from 1.
    order_rank: int = 0
    counter: Message | None = None

    def siblings(self, name: str) -> Hashable | None:
        """What it has in common with the tracks that are one with it, given the name under which it is shown."""
        if self.merging == _MERGE_BY_KEY:
            return (self.parent, _MERGE_BY_KEY, self.merge_key) if self.merge_key else None
        return (self.parent, name) if name and self.merging != _MERGE_NEVER else None


class Machine:
    """Ids of processes, threads and tracks hold on one machine. A repeated descriptor adds to what is known."""

    def __init__(self, ingest: Ingest, id: int) -> None:
        self.processes = Processes(ingest)
        self.processes.host = f"machine {id}" if id else None
        self.tracks: defaultdict[int, Descriptor] = defaultdict(Descriptor)
        # By pid and tid, as joined files may have the same tids.
        self.thread_names: dict[tuple[int, int], str] = {}
        self.clock_syncs: list[Message] = []
        # The identity of a GPU, by the number that render stages give it.
        self.gpus: dict[int, str] = {}
        self.gpu_properties: dict[int, str | None] = {}
        # The fields that any of these messages had, which show the producer.
        self.track_fields: set[int] = set()
        self.system_fields: set[int] = set()

    def add(self, packet: Message) -> None:
        for field in packet.fields.keys() & _READERS.keys():
            for message in packet.messages(field):
                _READERS[field](self, message)

    def pid_of(self, uuid: int) -> int:
        """The process of a track, or of its nearest ancestor that has one."""
        chain: dict[int, Descriptor] = {}
        while uuid and uuid not in chain and self.tracks[uuid].pid is None:
            chain[uuid] = self.tracks[uuid]
            uuid = chain[uuid].parent
        pid = self.tracks[uuid].pid
        pid = UNKNOWN_PID if pid is None else pid
        for track in chain.values():
            track.pid = pid
        return pid

    def _add_track(self, message: Message) -> None:
        self.track_fields.update(message.fields)
        track = self.tracks[message.number(1)]
        track.name = message.text(2, 10, 13) or track.name
        track.parent = message.number(5) or track.parent
        track.merging = message.number(15) or track.merging
        track.merge_key = f"\0{message.number(17)}" if 17 in message.fields else message.text(16) or track.merge_key
        track.description = message.text(14) or track.description
        track.order_rank = message.id(12) or track.order_rank
        track.counter = next((counter for counter in message.messages(8) if counter.fields), track.counter)
        for process in message.messages(3):
            self._add_process(process)
            track.pid = process.id(1) or track.pid or 0
            if track.name:
                self.processes.names.setdefault(track.pid, track.name)
        for thread in message.messages(4):
            self._add_thread(thread)
            track.thread_name = thread.text(5) or track.thread_name
            track.pid, track.tid = thread.id(1) or track.pid or 0, signed(thread.number(2), 64) or track.tid or 0

    def _add_process(self, process: Message) -> None:
        if name := process.text(6):
            self.processes.names[process.id(1)] = _program(name)
        elif command := process.text(2):
            self.processes.names.setdefault(process.id(1), _program(command))

    def _add_thread(self, thread: Message) -> None:
        pid, tid = thread.id(1), signed(thread.number(2), 64)
        self.processes.pids.setdefault(tid, pid)
        if name := thread.text(5):
            self.thread_names[pid, tid] = self.processes.thread_names[tid] = name

    def _add_tree(self, tree: Message) -> None:
        for process in tree.messages(1):
            pid = process.id(1)
            self.processes.pids[pid] = pid
            if command := _program(process.text(3)):
                self.processes.names[pid] = command
                self.processes.thread_names.setdefault(pid, command)
        for thread in tree.messages(2):
            if pid := thread.id(3):
                self.processes.pids[thread.id(1)] = pid
            if name := thread.text(2):
                self.processes.thread_names[thread.id(1)] = name

    def _add_system(self, system: Message) -> None:
        self.system_fields.update(system.fields)
        self.processes.host = system.text(17) or self.processes.host
        for uname in system.messages(1):
            self.processes.linux_version = tuple(map(int, re.findall(r"\d{1,9}", uname.text(3))[:2]))

    def _add_gpus(self, info: Message) -> None:
        for number, gpu in enumerate(info.messages(1)):
            uuids = [str(UUID(bytes=one)) for one in gpu.fields.get(5, ()) if isinstance(one, bytes) and len(one) == 16]
            if device := by_uuid(uuids[-1] if uuids else None) or by_pci_address(gpu.text(7)):
                self.gpus[number] = device
            self.gpu_properties[number] = stored_properties(name=gpu.text(1))

    def _add_clock_sync(self, sync: Message) -> None:
        self.clock_syncs.append(sync)


_READERS = {
    _PROCESS_TREE: Machine._add_tree,
    _PROCESS_DESCRIPTOR: Machine._add_process,
    _THREAD_DESCRIPTOR: Machine._add_thread,
    _SYSTEM_INFO: Machine._add_system,
    _TRACK_DESCRIPTOR: Machine._add_track,
    _REMOTE_CLOCK_SYNC: Machine._add_clock_sync,
    _GPU_INFO: Machine._add_gpus,
}
