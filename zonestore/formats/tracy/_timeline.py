# mypy: disable-error-code="valid-type, untyped-decorator, attr-defined, index, has-type"
"""Walks the trees of CPU and GPU zones into columns, in call order.

A zone is an opening record, its children, and a closing record. Times are differences from a running time.
"""

from typing import Any

import cython
import numpy as np
import pyarrow as pa
from cython.cimports.libc.stdint import int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t
from cython.cimports.libc.string import memcpy
from cython.cimports.zonestore.formats.tracy._body import Body, take
from cython.cimports.zonestore.native._buffers import Buffer

from zonestore.formats.tracy import layout
from zonestore.model import times
from zonestore.model.errors import InputError

NO_START = cython.declare(int64_t, times.NO_START)
OPEN = cython.declare(int64_t, times.OPEN)
LOST = cython.declare(int64_t, times.LOST)
NEVER = cython.declare(int64_t, layout.NEVER)
# Tracy's own viewer recurses, and gives up long before.
MOST_DEPTH = cython.declare(int32_t, 1 << 20)
TOO_DEEP = f"zones are nested more than {MOST_DEPTH:,} deep"

# A zone whose closing record is still to come, and the number of its siblings after it.
Open = cython.struct(row=int64_t, start=int64_t, siblings=uint64_t)

# What the closing record says of a zone whose batch was already taken.
Late = cython.struct(row=int64_t, duration=int64_t, cpu_end=int64_t, query_id=int64_t)
LATE = np.dtype([(name, "i8") for name in ("row", "duration_ns", "cpu_end_ns", "query_id")])


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def field(at: cython.pointer[cython.const[uint8_t]], width: cython.int) -> uint64_t:
    value: uint64_t = 0
    memcpy(cython.address(value), at, width)
    return value


# Where a walk stands, and the columns that it fills.
Walk = cython.struct(
    at=cython.p_const_uchar,
    end=cython.p_const_uchar,
    depth=int64_t,
    siblings=uint64_t,
    time=int64_t,
    cpu_time=int64_t,
    first_row=int64_t,
    size=int64_t,
    locations=cython.pointer[uint16_t],
    depths=cython.pointer[int32_t],
    starts=cython.pointer[int64_t],
    durations=cython.pointer[int64_t],
    extras=cython.pointer[uint32_t],
    cpu_starts=cython.pointer[int64_t],
    cpu_ends=cython.pointer[int64_t],
    query_ids=cython.pointer[int32_t],
    threads=cython.pointer[uint16_t],
)


@cython.final
@cython.cclass
class Walker:
    """Fills batches of `room` zones of one kind from one timeline after another."""

    body: Body
    gpu: cython.bint
    closing_bytes: int64_t
    stack: Buffer
    late: Buffer
    lane: int32_t
    room: int64_t
    columns: dict  # type: ignore[type-arg]
    state: Walk

    def __init__(self, body: Body, room: int, *, gpu: bool, has_query_ids: bool) -> None:
        self.body, self.room, self.gpu = body, room, gpu
        self.closing_bytes = (18 if has_query_ids else 16) if gpu else 8
        self.stack, self.late = Buffer(), Buffer()
        self.new_batch()

    @property
    def first_row(self) -> int:
        return self.state.first_row

    def begin(self, lane: int, roots: int) -> None:
        self.lane, self.state.siblings, self.state.time, self.state.cpu_time = lane, roots, 0, 0

    def walk(self) -> bool:
        """Goes on to the end of the timeline and returns true, or until the batch is full."""
        first: int64_t = self.state.size
        try:
            with cython.nogil:
                self.fill()
        finally:
            self.columns["lane"][first : self.state.size] = self.lane
        return not self.state.siblings

    def settled(self) -> int:
        """The rows before this one are closed."""
        outermost: cython.pointer[Open] = cython.cast(cython.pointer[Open], self.stack.data)
        return outermost.row if self.state.depth else self.state.first_row + self.state.size

    def take(self) -> tuple[dict[str, Any], Any]:
        """The batch, in which zones that are not yet closed are `OPEN`, and the `LATE` rows of earlier ones."""
        batch = {name: column[: self.state.size] for name, column in self.columns.items()}
        self.state.first_row += self.state.size
        self.new_batch()
        return batch, self.late.take(LATE)

    @cython.cfunc
    def column(self, name: str, dtype: Any) -> cython.p_void:
        memory: uint8_t[::1] = np.frombuffer(pa.allocate_buffer(self.room * np.dtype(dtype).itemsize), np.uint8)
        self.columns[name] = np.frombuffer(memory.base, dtype)
        return cython.address(memory[0])

    def new_batch(self) -> None:
        state: cython.pointer[Walk] = cython.address(self.state)
        state.size, self.columns = 0, {}
        self.column("lane", np.int32)
        state.locations = cython.cast(cython.pointer[uint16_t], self.column("location", np.uint16))
        state.depths = cython.cast(cython.pointer[int32_t], self.column("depth", np.int32))
        state.starts = cython.cast(cython.pointer[int64_t], self.column("start_ns", np.int64))
        state.durations = cython.cast(cython.pointer[int64_t], self.column("duration_ns", np.int64))
        if self.gpu:
            state.cpu_starts = cython.cast(cython.pointer[int64_t], self.column("cpu_start_ns", np.int64))
            state.cpu_ends = cython.cast(cython.pointer[int64_t], self.column("cpu_end_ns", np.int64))
            state.query_ids = cython.cast(cython.pointer[int32_t], self.column("query_id", np.int32))
            state.threads = cython.cast(cython.pointer[uint16_t], self.column("thread", np.uint16))
        else:
            state.extras = cython.cast(cython.pointer[uint32_t], self.column("extra", np.uint32))

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(-1, check=False)
    def fill(self) -> cython.int:
        # A local copy can stay in registers. It is put back before anything that may raise.
        walk: Walk = self.state
        walk.at, walk.end = self.body.at, self.body.end
        gpu: cython.bint = self.gpu
        childless: cython.bint = False
        record: cython.p_const_uchar
        while (walk.size < self.room) if walk.siblings else (walk.depth > 0):
            size: int64_t = (31 if gpu else 18) if walk.siblings else self.closing_bytes
            if walk.end - walk.at >= size:
                record = walk.at
                walk.at += size
            else:
                self.state, self.body.at = walk, walk.at
                record = take(self.body, size)
                walk.at, walk.end = self.body.at, self.body.end
            if walk.siblings:
                if self.stack.size <= walk.depth * cython.cast(int64_t, cython.sizeof(Open)):
                    self.deepen()
                open_zone(cython.address(walk), cython.cast(cython.pointer[Open], self.stack.data), record, gpu)
                childless = not walk.siblings
                continue
            walk.depth -= 1
            zone: cython.pointer[Open] = cython.cast(cython.pointer[Open], self.stack.data) + walk.depth
            late: Late = closing(cython.address(walk), zone, record, size, childless)
            childless = False
            row: int64_t = zone.row - walk.first_row
            if row < 0:
                self.add_late(late)
                continue
            walk.durations[row] = late.duration
            if gpu:
                walk.cpu_ends[row], walk.query_ids[row] = late.cpu_end, late.query_id
        self.state, self.body.at = walk, walk.at
        return 0

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(-1, check=False)
    def deepen(self) -> cython.int:
        if self.stack.size == MOST_DEPTH * cython.cast(int64_t, cython.sizeof(Open)):
            raise InputError(TOO_DEEP)
        self.stack.extend(cython.sizeof(Open))
        return 0

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(-1, check=False)
    def add_late(self, late: Late) -> cython.int:
        return self.late.append(cython.address(late), cython.sizeof(Late))


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def open_zone(
    walk: cython.pointer[Walk], stack: cython.pointer[Open], record: cython.p_const_uchar, gpu: cython.bint
) -> cython.void:
    row: int64_t = walk.size
    start: int64_t
    children: uint64_t
    if gpu:
        # i64 CPU time, i64 GPU time, i16 location, u24 call stack, u16 thread, u64 children
        walk.cpu_time += field(record, 8)
        walk.time += field(record + 8, 8)
        start, children = NO_START if walk.time == NEVER else walk.time, field(record + 23, 8)
        walk.locations[row], walk.threads[row] = field(record + 16, 2), field(record + 21, 2)
        walk.cpu_starts[row], walk.cpu_ends[row], walk.query_ids[row] = walk.cpu_time, NEVER, -1
    else:
        # i16 location, i64 time, u32 extra, u32 children
        walk.time += field(record + 2, 8)
        start, children = walk.time, field(record + 14, 4)
        walk.locations[row], walk.extras[row] = field(record, 2), field(record + 10, 4)
    walk.starts[row], walk.depths[row], walk.durations[row] = start, walk.depth, OPEN
    stack[walk.depth] = Open(row=walk.first_row + row, start=start, siblings=walk.siblings - 1)
    walk.size, walk.depth, walk.siblings = row + 1, walk.depth + 1, children


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def closing(
    walk: cython.pointer[Walk],
    zone: cython.pointer[Open],
    record: cython.p_const_uchar,
    size: int64_t,
    childless: cython.bint,
) -> Late:
    """The record is an i64 time. On a GPU it is an i64 CPU time, an i64 GPU time, and in new versions a u16 query."""
    gpu: cython.bint = size > 8
    if gpu:
        walk.cpu_time += field(record, 8)
    walk.time += field(record + 8 * gpu, 8)
    walk.siblings = zone.siblings
    duration: int64_t = walk.time - zone.start
    if walk.time < 0 or zone.start == NO_START:
        # A GPU zone that the CPU closed did end; only its timestamp went missing.
        duration = LOST if gpu and childless and walk.cpu_time >= 0 else OPEN
    elif duration < 0:
        # Below the values that stand for unknown durations, so that the import reports it.
        duration = min(duration, LOST - 1)
    query_id: int64_t = cython.cast(int64_t, field(record + 16, 2)) if size > 16 else -1
    return Late(row=zone.row, duration=duration, cpu_end=walk.cpu_time, query_id=query_id)


def labels_of(slots: cython.const[uint16_t][::1], by_slot: cython.const[int32_t][::1]) -> tuple[Any, bool]:
    """Each zone's label, and whether any is negative."""
    labels: int32_t[::1] = np.empty(slots.shape[0], np.int32)
    bits: int32_t = 0
    row: cython.size_t
    with cython.nogil:
        for row in range(cython.cast(cython.size_t, slots.shape[0])):
            label: int32_t = by_slot[slots[row]]
            labels[row] = label
            bits |= label
    return labels.base, bits < 0
