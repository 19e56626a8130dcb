"""What a trace says about its tracks, threads and processes."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from zonestore.formats.ftrace.processes import Processes
from zonestore.formats.ftrace.records import UNKNOWN_PID
from zonestore.native._protobuf import fields

# Fields of TracePacket
_PROCESS_TREE, _PROCESS_DESCRIPTOR, _THREAD_DESCRIPTOR = 2, 43, 44
_MERGE_BY_KEY = 3


class _Message:
    """Takes a field that has the wrong wire type to be absent."""

    def __init__(self, data: bytes) -> None:
        self._fields = fields(data)

    def _all(self, field: int, type: type) -> list[Any]:
        return [value for value in self._fields.get(field, ()) if isinstance(value, type)]

    def number(self, field: int) -> int:
        return next(reversed(self._all(field, int)), 0)

    def id(self, field: int) -> int:
        return int32(self.number(field))

    def text(self, *fields: int) -> str:
        """The first that is not empty."""
        return next((text.decode(errors="replace") for field in fields for text in self._all(field, bytes) if text), "")

    def messages(self, field: int) -> list["_Message"]:
        return [_Message(data) for data in self._all(field, bytes)]


def int32(value: int) -> int:
    return (value + 2**31) % 2**32 - 2**31


def _program(name: str) -> str:
    """The ROCm tools, and Android for its services, name a process by its whole path."""
    return name.rpartition("/")[2] if name.startswith("/") and " " not in name else name


@dataclass
class Descriptor:
    name: str = ""
    parent: int = 0
    pid: int | None = None
    tid: int | None = None
    merges_by_key: bool = False
    merge_key: str = ""
    description: str = ""
    thread_name: str = ""
    # zonestore gives the number of a lane here, counted from 1.
    order_rank: int = 0


class Descriptors:
    """A repeated descriptor adds to what is known, and never erases any of it."""

    def __init__(self, messages: Iterable[bytes], processes: Processes) -> None:
        self.tracks: defaultdict[int, Descriptor] = defaultdict(Descriptor)
        # By pid and tid, as ranks on different machines may have the same tids.
        self.thread_names: dict[tuple[int, int], str] = {}
        self._processes = processes
        readers = {
            _PROCESS_TREE: self._add_tree,
            _PROCESS_DESCRIPTOR: self._add_process,
            _THREAD_DESCRIPTOR: self._add_thread,
        }
        for message in messages:
            readers.get(message[0], self._add_track)(_Message(message[1:]))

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

    def _add_track(self, message: _Message) -> None:
        track = self.tracks[message.number(1)]
        track.name = message.text(2, 10, 13) or track.name
        track.parent = message.number(5) or track.parent
        track.merges_by_key |= message.number(15) == _MERGE_BY_KEY
        track.merge_key = message.text(16) or track.merge_key
        track.description = message.text(14) or track.description
        track.order_rank = message.id(12) or track.order_rank
        for process in message.messages(3):
            self._add_process(process)
            track.pid = process.id(1) or track.pid or 0
            if track.name:
                self._processes.names.setdefault(track.pid, track.name)
        for thread in message.messages(4):
            self._add_thread(thread)
            track.thread_name = thread.text(5) or track.thread_name
            track.pid, track.tid = thread.id(1) or track.pid or 0, thread.id(2) or track.tid or 0

    def _add_process(self, process: _Message) -> None:
        if name := process.text(6):
            self._processes.names[process.id(1)] = _program(name)
        elif command := process.text(2):
            self._processes.names.setdefault(process.id(1), _program(command))

    def _add_thread(self, thread: _Message) -> None:
        pid, tid = thread.id(1), thread.id(2)
        self._processes.pids.setdefault(tid, pid)
        if name := thread.text(5):
            self.thread_names[pid, tid] = self._processes.thread_names[tid] = name

    def _add_tree(self, tree: _Message) -> None:
        for process in tree.messages(1):
            pid = process.id(1)
            self._processes.pids[pid] = pid
            if command := _program(process.text(3)):
                self._processes.names[pid] = command
                self._processes.thread_names.setdefault(pid, command)
        for thread in tree.messages(2):
            if pid := thread.id(3):
                self._processes.pids[thread.id(1)] = pid
            if name := thread.text(2):
                self._processes.thread_names[thread.id(1)] = name
