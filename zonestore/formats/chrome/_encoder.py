# mypy: disable-error-code="valid-type, untyped-decorator, attr-defined, index, has-type, name-defined"
"""Spreads zones over threads in which they nest strictly, and spells them as events."""

from typing import Any

import cython
import numpy as np
import pyarrow as pa
from cython.cimports.libc.stdint import int32_t, int64_t, uint8_t
from cython.cimports.libc.string import strlen
from cython.cimports.zonestore.formats._buffers import Buffer

from zonestore.model import times

LATEST = cython.declare(int64_t, times.LATEST)
NO_START = cython.declare(int64_t, times.NO_START)
OPEN = cython.declare(int64_t, times.OPEN)
LOST = cython.declare(int64_t, times.LOST)

# Where zones can go: on this thread, from `free_ns` until `end_ns`.
Room = cython.struct(thread=int64_t, free_ns=int64_t, end_ns=int64_t)


@cython.final
@cython.cclass
class Spreader:
    """A zone joins its parent if it lies within it and after its siblings. Or else it takes a further thread."""

    thread_lanes: Buffer
    threads: int64_t
    lane: int32_t
    # The lane's first thread, then the inside of the last zone at each depth.
    rooms: Buffer
    # The lane's further threads, as a heap with the one that is free first on top.
    further: Buffer

    def __init__(self) -> None:
        self.thread_lanes, self.rooms, self.further = Buffer(), Buffer(), Buffer()
        self.lane = -1

    def spread(
        self,
        lanes: cython.const[int32_t][::1],
        depths: cython.const[int32_t][::1],
        starts: cython.const[int64_t][::1],
        durations: cython.const[int64_t][::1],
    ) -> Any:
        """The thread of each zone, from 0. Zones come in call order."""
        array = np.full(lanes.shape[0], -1, np.int64)
        threads: int64_t[::1] = array
        row: int64_t
        levels = int(np.max(depths, initial=0)) + 2
        gives_way: uint8_t[::1] = giving_way(lanes, depths, starts, durations, levels)
        self.rooms.extend(max(levels * cython.sizeof(Room) - self.rooms.size, 0))
        rooms: cython.pointer[Room] = cython.cast(cython.pointer[Room], self.rooms.data)
        with cython.nogil:
            for row in range(lanes.shape[0]):
                if lanes[row] != self.lane:
                    self.lane, self.further.size = lanes[row], 0
                    rooms[0] = Room(self.new_thread(), NO_START, LATEST)
                start: int64_t = starts[row]
                end: int64_t = LATEST if durations[row] == OPEN else start + max(durations[row], 0)
                if durations[row] == LOST:
                    threads[row] = rooms[0].thread
                elif start != NO_START:
                    room: cython.pointer[Room] = rooms + depths[row]
                    # The children of a zone that holds nothing count as outermost.
                    room = rooms if room.thread < 0 else room
                    if room.free_ns <= start and end <= room.end_ns and not gives_way[row]:
                        threads[row], room.free_ns = room.thread, end
                    else:
                        threads[row] = self.further_thread(start, end)
                rooms[depths[row] + 1] = Room(-1 if durations[row] == LOST else threads[row], start, end)
        return array

    def lanes(self) -> Any:
        """The lane of each thread."""
        return self.thread_lanes.copy(np.int32)

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(-1)
    def new_thread(self) -> int64_t:
        self.thread_lanes.append_int32(self.lane)
        self.threads += 1
        return self.threads - 1

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(-1)
    def further_thread(self, start: int64_t, end: int64_t) -> int64_t:
        count: int64_t = self.further.size // cython.sizeof(Room)
        heap: cython.pointer[Room] = cython.cast(cython.pointer[Room], self.further.data)
        at: int64_t = 0
        thread: int64_t
        if count and heap[0].free_ns <= start:
            thread = heap[0].thread
            while 2 * at + 1 < count:
                child: int64_t = 2 * at + 1
                child += child + 1 < count and heap[child + 1].free_ns < heap[child].free_ns
                if end <= heap[child].free_ns:
                    break
                heap[at], at = heap[child], child
        else:
            self.further.extend(cython.sizeof(Room))
            heap, thread, at = cython.cast(cython.pointer[Room], self.further.data), self.new_thread(), count
            while at and end < heap[(at - 1) // 2].free_ns:
                heap[at], at = heap[(at - 1) // 2], (at - 1) // 2
        heap[at] = Room(thread, end, LATEST)
        return thread


def giving_way(
    lanes: cython.const[int32_t][::1],
    depths: cython.const[int32_t][::1],
    starts: cython.const[int64_t][::1],
    durations: cython.const[int64_t][::1],
    levels: int,
) -> Any:
    """The zones in which a longer sibling with children starts. Moving them, not it, keeps most stacks whole.

    In PyTorch every `record_function` range starts within the short frame of its `__enter__`.
    """
    array = np.zeros(lanes.shape[0], np.uint8)
    gives_way: uint8_t[::1] = array
    last_at: int64_t[::1] = np.full(levels, -1, np.int64)
    row: int64_t
    with cython.nogil:
        for row in range(lanes.shape[0] - 1):
            before: int64_t = last_at[depths[row]]
            if before >= 0 and lanes[before] == lanes[row] and depths[row + 1] > depths[row]:
                overlaps: cython.bint = starts[row] < starts[before] + durations[before]
                gives_way[before] = overlaps and 0 <= durations[before] < durations[row]
            last_at[depths[row]], last_at[depths[row] + 1] = row, -1
    return array


@cython.final
@cython.cclass
class Strings:
    """An Arrow array of large strings, in which a null is empty."""

    ends: cython.const[int64_t][::1]
    data: cython.const[uint8_t][::1]

    def __init__(self, array: pa.Array) -> None:
        array = array.fill_null("")
        _, ends, data = array.buffers()
        self.ends, self.data = np.frombuffer(ends, np.int64)[array.offset :], np.frombuffer(data or b"\0", np.uint8)

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(-1)
    def copy(self, row: int64_t, prefix: cython.p_const_char, out: Buffer) -> cython.int:
        """Appends a prefix and a string, unless that is empty."""
        if self.ends[row] < self.ends[row + 1]:
            put(out, prefix)
            out.append(cython.address(self.data[self.ends[row]]), self.ends[row + 1] - self.ends[row])
        return 0


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(-1)
def put(out: Buffer, text: cython.p_const_char) -> cython.int:
    return out.append(text, strlen(text))


@cython.cfunc
@cython.nogil
@cython.exceptval(-1)
def put_microseconds(out: Buffer, key: cython.p_const_char, ns: int64_t) -> cython.int:
    put(out, key)
    out.append_decimal(ns // 1000)
    if ns % 1000:
        # The leading 1 keeps the zeros, and then gives way to the point.
        out.append_decimal(1000 + ns % 1000)
        out.data[out.size - 4] = ord(".")
    return 0


def events(
    label_texts: Strings,
    args: Strings,
    flow_member: cython.p_const_char,
    labels: cython.const[int32_t][::1],
    pids: cython.const[int64_t][::1],
    tids: cython.const[int64_t][::1],
    starts: cython.const[int64_t][::1],
    durations: cython.const[int64_t][::1],
    launches: cython.const[int64_t][::1],
) -> bytes:
    """A line for each zone with a start, each after a comma. A zone with a launch number also gets `flow_member`."""
    out: Buffer = Buffer()
    row: int64_t
    with cython.nogil:
        for row in range(labels.shape[0]):
            if starts[row] == NO_START:
                continue
            if durations[row] == OPEN:
                label_texts.copy(labels[row], b',\n{"ph":"B",', out)
            elif durations[row] == LOST:
                # Perfetto refuses an `X` without `dur`. An async begin holds nothing either.
                label_texts.copy(labels[row], b',\n{"ph":"b",', out)
                put(out, b',"id":')
                out.append_decimal(starts[row])
            else:
                label_texts.copy(labels[row], b',\n{"ph":"X",', out)
            put(out, b',"pid":')
            out.append_decimal(pids[row])
            put(out, b',"tid":')
            out.append_decimal(tids[row])
            put_microseconds(out, b',"ts":', starts[row])
            if durations[row] >= 0:
                put_microseconds(out, b',"dur":', durations[row])
            if launches[row]:
                put(out, b',"bind_id":')
                out.append_decimal(launches[row])
                put(out, flow_member)
            args.copy(row, b',"args":', out)
            out.append_byte(ord("}"))
    return out.data[: out.size] if out.size else b""
