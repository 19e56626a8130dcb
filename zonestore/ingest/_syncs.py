# mypy: disable-error-code="valid-type, untyped-decorator, attr-defined, index, has-type"
"""Plays a process's calls in the order in which it made them, to learn which work each wait was for."""

from enum import IntEnum
from typing import Any

import cython
import numpy as np
from cython.cimports.libc.stdint import int64_t
from cython.cimports.zonestore.native._buffers import Buffer


class Step(IntEnum):
    """What a row says of a call. The rows of one call come in this order."""

    # The zone `id` is the call, and waits. The `subject` is the device that it must be for, if that is known.
    CALL = 0
    # The call issued its work to the stream `subject`, wherever that then ran.
    LAUNCH = 1
    # The zone `id` is work of the call, on the stream `subject`.
    WORK = 2
    # The wait with the number `id` is for what has been issued to the stream `subject` by now.
    RECORD = 3
    # That wait holds back the stream `subject`, or the `CALLER`.
    WAIT = 4
    # The call waits for the device `subject`.
    DEVICE_WAIT = 5


# In place of the number of a stream or a device.
UNKNOWN, CALLER = -1, -2

_CALLER = cython.declare(int64_t, CALLER)
CALL, LAUNCH = cython.declare(int64_t, Step.CALL), cython.declare(int64_t, Step.LAUNCH)
WORK, RECORD = cython.declare(int64_t, Step.WORK), cython.declare(int64_t, Step.RECORD)
WAIT = cython.declare(int64_t, Step.WAIT)

# A program that makes a stream and waits for the device in each iteration would have quadratically many edges.
# So beyond this many streams, a wait for the device passes over those that an earlier one has left idle.
MOST_STREAMS = cython.declare(int64_t, 16)

Zone = cython.struct(id=int64_t, start_ns=int64_t, end_ns=int64_t)
Stream = cython.struct(
    device=int64_t,
    # The work on it that ends last, and the same with all work of its launches: a graph branches out into others.
    last=Zone,
    tail=Zone,
    is_in_launch=int64_t,
    # Since its device was last waited for.
    has_news=int64_t,
    is_held=int64_t,
)
_ZONE = [(name, np.int64) for name in ("id", "start_ns", "end_ns")]
_FLAGS = [(name, np.int64) for name in ("is_in_launch", "has_news", "is_held")]
_STREAM = np.dtype([("device", np.int64), ("last", _ZONE), ("tail", _ZONE), *_FLAGS])

# By stream, the end and the id of the work there that something waits for.
Awaited = dict[int, tuple[int, int]]


@cython.final
@cython.cclass
class Replay:
    """Takes rows by `link` and then by `Step`. Only a wait makes Python objects, and they last while it does."""

    # Waits of which the file does not say what they were for, or that have no call, and edges against the clock.
    unresolved = cython.declare(int64_t, visibility="readonly")
    without_call = cython.declare(int64_t, visibility="readonly")
    backwards = cython.declare(int64_t, visibility="readonly")
    edges: Buffer
    streams: Stream[::1]
    # `Awaited` by the number of a wait, and by the stream that it holds back.
    recorded: dict[int, Awaited]
    holding: dict[int, Awaited]
    # By device: its streams so far, and when the last call that waited for it returned.
    in_use: dict[int, set[int]]
    returned_ns: dict[int, int]

    # Of the current call.
    link: int64_t
    call: Zone
    likely_device: int64_t
    is_explained: cython.bint
    first: Zone
    last: Zone
    launched_on: int64_t[::1]
    launched_count: int64_t

    def __init__(self, devices: Any) -> None:
        """Takes each stream's device, or `UNKNOWN`."""
        streams = np.zeros(len(devices), _STREAM)
        streams["device"] = devices
        streams["last"]["id"] = streams["tail"]["id"] = -1
        self.streams, self.launched_on, self.edges = streams, np.empty(len(devices), np.int64), Buffer()
        self.recorded, self.holding, self.in_use, self.returned_ns = {}, {}, {}, {}
        self.call.id = self.first.id = self.last.id = -1

    def play(
        self,
        links: cython.const[int64_t][::1],
        steps: cython.const[int64_t][::1],
        subjects: cython.const[int64_t][::1],
        ids: cython.const[int64_t][::1],
        starts: cython.const[int64_t][::1],
        ends: cython.const[int64_t][::1],
    ) -> Any:
        """The sources and targets of the edges that are known so far, in turn."""
        row: int64_t
        for row in range(links.shape[0]):
            if links[row] != self.link:
                self.end_call()
                self.link = links[row]
            subject: int64_t = subjects[row]
            zone: Zone = Zone(ids[row], starts[row], ends[row])
            if steps[row] == WORK:
                if subject >= 0:
                    self.add_work(subject, zone)
            elif steps[row] == LAUNCH:
                self.launch_on(subject)
            elif steps[row] == CALL:
                # A runtime call can share its link with the driver call within it.
                if self.call.id < 0 or zone.id < self.call.id:
                    self.call, self.likely_device = zone, subject
            elif steps[row] == RECORD:
                if subject >= 0:
                    self.recorded[zone.id] = self.issued_to(subject, self.streams[subject].tail)
            elif steps[row] == WAIT:
                self.wait(subject, self.recorded.pop(zone.id, None))
            elif subject >= 0:
                self.wait_for_device(subject)
        return self.edges.take(np.int64)

    def rest(self) -> Any:
        self.end_call()
        return self.edges.take(np.int64)

    @cython.cfunc
    def add_work(self, stream: int64_t, work: Zone) -> cython.int:
        self.launch_on(stream)
        self.tell_device(stream)
        self.streams[stream].last = later(self.streams[stream].last, work)
        self.last = later(self.last, work)
        earlier: cython.bint = work.start_ns < self.first.start_ns
        if self.first.id < 0 or earlier or (work.start_ns == self.first.start_ns and work.id < self.first.id):
            self.first = work
        return 0

    @cython.cfunc
    def launch_on(self, stream: int64_t) -> cython.int:
        if stream >= 0 and not self.streams[stream].is_in_launch:
            self.streams[stream].is_in_launch = True
            self.launched_on[self.launched_count] = stream
            self.launched_count += 1
        return 0

    @cython.cfunc
    def tell_device(self, stream: int64_t) -> cython.int:
        if self.streams[stream].device >= 0 and not self.streams[stream].has_news:
            self.streams[stream].has_news = True
            self.in_use.setdefault(self.streams[stream].device, set()).add(stream)
        return 0

    @cython.cfunc
    def end_call(self) -> cython.int:
        position: int64_t
        held_by = None
        for position in range(self.launched_count):
            stream: int64_t = self.launched_on[position]
            self.streams[stream].is_in_launch = False
            self.streams[stream].tail = later(self.streams[stream].tail, self.last)
            if self.streams[stream].is_held and self.first.id >= 0:
                self.streams[stream].is_held = False
                held_by = merged(held_by or {}, self.holding.pop(stream))
        if held_by:
            self.add_edges(held_by, self.first.id, self.first.start_ns)
        if self.call.id >= 0 and not self.is_explained:
            if self.likely_device >= 0:
                self.wait_for_device(self.likely_device)
            else:
                self.unresolved += 1
        self.call.id = self.first.id = self.last.id = -1
        self.launched_count, self.is_explained = 0, False
        return 0

    @cython.cfunc
    def issued_to(self, stream: int64_t, last: Zone) -> Awaited:
        """A stream that has had no work since it was held back passes on what it waits for."""
        awaited = self.holding[stream].copy() if self.streams[stream].is_held else {}
        if last.id >= 0:
            awaited[stream] = last.end_ns, last.id
        return awaited

    @cython.cfunc
    def wait(self, stream: int64_t, awaited: Awaited | None) -> cython.int:
        self.is_explained = True
        if stream == _CALLER and self.call.id < 0:
            self.without_call += 1
        elif awaited is None or (stream < 0 and stream != _CALLER):
            self.unresolved += 1
        elif stream == _CALLER:
            self.add_edges(awaited, self.call.id, self.call.end_ns)
        else:
            # A stream keeps its own order anyway.
            awaited.pop(stream, None)
            self.holding[stream] = merged(self.holding[stream], awaited) if self.streams[stream].is_held else awaited
            self.streams[stream].is_held = True
            self.tell_device(stream)
        return 0

    @cython.cfunc
    def wait_for_device(self, device: int64_t) -> cython.int:
        self.is_explained = True
        if self.call.id < 0:
            self.without_call += 1
            return 0
        awaited: Awaited = {}
        streams = self.in_use.get(device, ())
        if len(streams) > MOST_STREAMS and self.returned_ns.get(device, self.call.start_ns) <= self.call.start_ns:
            streams = self.in_use[device] = {own for own in streams if self.streams[own].has_news}
        stream: int64_t
        for stream in streams:
            self.streams[stream].has_news = False
            merged(awaited, self.issued_to(stream, self.streams[stream].last))
        self.returned_ns[device] = self.call.end_ns
        return self.add_edges(awaited, self.call.id, self.call.end_ns)

    @cython.cfunc
    def add_edges(self, awaited: Awaited, target: int64_t, by_ns: int64_t) -> cython.int:
        source: int64_t
        end_ns: int64_t
        for end_ns, source in set(awaited.values()) if len(awaited) > 1 else awaited.values():
            if end_ns > by_ns or source == target:
                self.backwards += 1
            else:
                self.edges.append_int64(source)
                self.edges.append_int64(target)
        return 0


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def later(one: Zone, other: Zone) -> Zone:
    """The one that ends later. Either may be none."""
    if one.id < 0 or other.id < 0:
        return one if other.id < 0 else other
    return one if one.end_ns > other.end_ns or (one.end_ns == other.end_ns and one.id > other.id) else other


@cython.cfunc
def merged(awaited: Awaited, more: Awaited) -> Awaited:
    """Adds to the first. Of two works on one stream, the later counts."""
    for stream, work in more.items():
        if stream not in awaited or work > awaited[stream]:
            awaited[stream] = work
    return awaited
