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


@cython.final
@cython.cclass
class Walker:
    """Fills batches of `room` zones of one kind from one timeline after another."""

    body: Body
    gpu: cython.bint
    has_query_ids: cython.bint
    stack: Buffer
    late: Buffer
    depth: int32_t
    lane: int32_t
    siblings: uint64_t
    time: int64_t
    cpu_time: int64_t
    first_row = cython.declare(int64_t, visibility="readonly")
    size: int64_t
    room: int64_t
    columns: dict  # type: ignore[type-arg]
    lanes: cython.pointer[int32_t]
    locations: cython.pointer[uint16_t]
    depths: cython.pointer[int32_t]
    starts: cython.pointer[int64_t]
    durations: cython.pointer[int64_t]
    extras: cython.pointer[uint32_t]
    cpu_starts: cython.pointer[int64_t]
    cpu_ends: cython.pointer[int64_t]
    query_ids: cython.pointer[int32_t]
    threads: cython.pointer[uint16_t]

    def __init__(self, body: Body, room: int, *, gpu: bool, has_query_ids: bool) -> None:
        self.body, self.room, self.gpu, self.has_query_ids = body, room, gpu, has_query_ids
        self.stack, self.late = Buffer(), Buffer()
        self.new_batch()

    def begin(self, lane: int, roots: int) -> None:
        self.lane, self.siblings, self.time, self.cpu_time = lane, roots, 0, 0

    def walk(self) -> bool:
        """Goes on to the end of the timeline and returns true, or until the batch is full."""
        with cython.nogil:
            while self.siblings or self.depth:
                if not self.siblings:
                    self.close(False)
                elif self.size < self.room:
                    self.open()
                else:
                    break
        return not self.siblings

    def settled(self) -> int:
        """The rows before this one are closed."""
        return cython.cast(cython.pointer[Open], self.stack.data).row if self.depth else self.first_row + self.size

    def take(self) -> tuple[dict[str, Any], Any]:
        """The batch, in which zones that are not yet closed are `OPEN`, and the `LATE` rows of earlier ones."""
        batch = {name: column[: self.size] for name, column in self.columns.items()}
        self.first_row += self.size
        self.new_batch()
        return batch, self.late.take(LATE)

    @cython.cfunc
    def column(self, name: str, dtype: Any) -> cython.p_void:
        memory: uint8_t[::1] = np.frombuffer(pa.allocate_buffer(self.room * np.dtype(dtype).itemsize), np.uint8)
        self.columns[name] = np.frombuffer(memory.base, dtype)
        return cython.address(memory[0])

    def new_batch(self) -> None:
        self.size, self.columns = 0, {}
        self.lanes = cython.cast(cython.pointer[int32_t], self.column("lane", np.int32))
        self.locations = cython.cast(cython.pointer[uint16_t], self.column("location", np.uint16))
        self.depths = cython.cast(cython.pointer[int32_t], self.column("depth", np.int32))
        self.starts = cython.cast(cython.pointer[int64_t], self.column("start_ns", np.int64))
        self.durations = cython.cast(cython.pointer[int64_t], self.column("duration_ns", np.int64))
        if self.gpu:
            self.cpu_starts = cython.cast(cython.pointer[int64_t], self.column("cpu_start_ns", np.int64))
            self.cpu_ends = cython.cast(cython.pointer[int64_t], self.column("cpu_end_ns", np.int64))
            self.query_ids = cython.cast(cython.pointer[int32_t], self.column("query_id", np.int32))
            self.threads = cython.cast(cython.pointer[uint16_t], self.column("thread", np.uint16))
        else:
            self.extras = cython.cast(cython.pointer[uint32_t], self.column("extra", np.uint32))

    @cython.cfunc
    @cython.inline
    @cython.nogil
    @cython.exceptval(-1, check=False)
    def open(self) -> cython.int:
        row: int64_t = self.size
        children: uint64_t
        if self.gpu:
            # i64 CPU time, i64 GPU time, i16 location, u24 call stack, u16 thread, u64 children
            record = take(self.body, 31)
            self.cpu_time += field(record, 8)
            self.time += field(record + 8, 8)
            self.locations[row], children = field(record + 16, 2), field(record + 23, 8)
            self.threads[row] = field(record + 21, 2)
            self.starts[row] = NO_START if self.time == NEVER else self.time
            self.cpu_starts[row], self.cpu_ends[row], self.query_ids[row] = self.cpu_time, NEVER, -1
        else:
            # i16 location, i64 time, u32 extra, u32 children
            record = take(self.body, 18)
            self.time += field(record + 2, 8)
            self.locations[row], children = field(record, 2), field(record + 14, 4)
            self.starts[row], self.extras[row] = self.time, field(record + 10, 4)
        self.lanes[row], self.depths[row], self.durations[row] = self.lane, self.depth, OPEN
        self.size += 1
        if self.stack.size <= self.depth * cython.cast(int64_t, cython.sizeof(Open)):
            if self.depth == MOST_DEPTH:
                raise InputError(TOO_DEEP)
            self.stack.extend(cython.sizeof(Open))
        zone: cython.pointer[Open] = cython.cast(cython.pointer[Open], self.stack.data) + self.depth
        zone.row, zone.start, zone.siblings = self.first_row + row, self.starts[row], self.siblings - 1
        self.depth += 1
        self.siblings = children
        return 0 if children else self.close(True)

    @cython.cfunc
    @cython.inline
    @cython.nogil
    @cython.exceptval(-1, check=False)
    def close(self, childless: cython.bint) -> cython.int:
        query_id: int32_t = -1
        if self.gpu:
            record = take(self.body, 18 if self.has_query_ids else 16)
            self.cpu_time += field(record, 8)
            self.time += field(record + 8, 8)
            if self.has_query_ids:
                query_id = field(record + 16, 2)
        else:
            self.time += field(take(self.body, 8), 8)
        self.depth -= 1
        zone: cython.pointer[Open] = cython.cast(cython.pointer[Open], self.stack.data) + self.depth
        self.siblings = zone.siblings
        duration: int64_t = self.time - zone.start
        if self.time < 0 or zone.start == NO_START:
            # A GPU zone that the CPU closed did end; only its timestamp went missing.
            duration = LOST if self.gpu and childless and self.cpu_time >= 0 else OPEN
        elif duration < 0:
            # Below the values that stand for unknown durations, so that the import reports it.
            duration = min(duration, LOST - 1)
        row: int64_t = zone.row - self.first_row
        if row < 0:
            late: Late = Late(row=zone.row, duration=duration, cpu_end=self.cpu_time, query_id=query_id)
            self.late.append(cython.address(late), cython.sizeof(Late))
            return 0
        self.durations[row] = duration
        if self.gpu:
            self.cpu_ends[row], self.query_ids[row] = self.cpu_time, query_id
        return 0
