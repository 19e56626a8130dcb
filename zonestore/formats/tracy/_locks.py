# mypy: disable-error-code="valid-type, untyped-decorator, attr-defined, index, has-type, operator"
"""Turns the events of each lock into its holds, and the waits during which another thread held it.

Tracy notes a release after the lock is free again, so the next thread's event can come first. It also gives each
release to the thread that obtained the lock last. So, as in its viewer, a lock belongs to that thread until there have
been as many releases as obtains. That also makes one hold of a recursive one.
"""

from collections.abc import Callable
from typing import Any

import cython
import numpy as np
from cython.cimports.libc.stdint import int32_t, int64_t, uint8_t, uint32_t, uint64_t
from cython.cimports.libc.string import memcpy
from cython.cimports.zonestore.formats.tracy._body import Body, take
from cython.cimports.zonestore.native._buffers import Buffer

from zonestore.model import times

OPEN = cython.declare(int64_t, times.OPEN)
LOST = cython.declare(int64_t, times.LOST)
NONE = cython.declare(int32_t, -1)
# An event is an i64 time, an i16 location, a u8 place in the lock's list of threads, and a u8 type.
EVENT_BYTES = cython.declare(int64_t, 12)
MOST_THREADS = cython.declare(int64_t, 256)
# The types. The same three follow for shared use.
WAIT = cython.declare(uint8_t, 0)
OBTAIN = cython.declare(uint8_t, 1)
STEPS = cython.declare(uint8_t, 3)

Row = cython.struct(start=int64_t, duration=int64_t, lane=int32_t, label=int32_t, holder=int32_t, is_wait=int32_t)
ROW = np.dtype(
    [("start_ns", "i8"), ("duration_ns", "i8"), *((name, "i4") for name in ("lane", "label", "holder_lane", "is_wait"))]
)

# One way of using one lock.
Label = cython.struct(lock=uint32_t, name=uint32_t, slot=uint32_t, is_wait=uint32_t, is_shared=uint32_t)
LABEL = np.dtype([(name, "u4") for name in ("lock", "name", "slot", "is_wait", "is_shared")])

Thread = cython.struct(
    lane=int32_t,
    is_waiting=cython.bint,
    waits_to_share=cython.bint,
    waiting_since=int64_t,
    holder=int32_t,  # the lane of the first thread that has kept it waiting
    shares=int64_t,
    sharing_since=int64_t,
)


@cython.final
@cython.cclass
class LockWalker:
    """`emit` gets batches of `ROW`s, each with the `LABEL`s that are new in it."""

    body: Body
    lane_of: object
    emit: object
    batch_bytes: int64_t
    rows: Buffer
    new_labels: Buffer
    label_count: int32_t
    uncontended = cython.declare(int64_t, visibility="readonly")
    stray_releases = cython.declare(int64_t, visibility="readonly")
    unreadable = cython.declare(int64_t, visibility="readonly")

    # Of the lock that is being read.
    lock: Label
    labels: int32_t[2][2]
    threads: Thread[256]
    thread_count: int32_t
    time: int64_t
    owner: int32_t
    obtains: int64_t
    owned_since: int64_t

    def __init__(self, body: Body, lane_of: Callable[[int], int], emit: Callable[[Any, Any], None], rows: int) -> None:
        self.body, self.lane_of, self.emit, self.batch_bytes = body, lane_of, emit, rows * ROW.itemsize
        self.rows, self.new_labels = Buffer(), Buffer()

    def walk(self) -> None:
        """Reads the list of locks."""
        for _ in range(self.body.count(EVENT_BYTES)):
            self.begin_lock()
            for _event in range(self.body.count(EVENT_BYTES)):
                self.read_event()
                self.flush(self.batch_bytes)
            self.end_lock()
            self.flush(self.batch_bytes)
        self.flush(1)

    @cython.cfunc
    @cython.inline
    def flush(self, least_bytes: int64_t) -> cython.void:
        if self.rows.size >= least_bytes:
            self.emit(self.rows.take(ROW), self.new_labels.take(LABEL))

    @cython.cfunc
    def begin_lock(self) -> cython.void:
        body: Body = self.body
        self.lock.lock = body.uint(4)
        self.lock.name = body.uint(3)
        self.lock.slot = body.uint(2)
        # Whether it can be shared, and whether it is valid. Then when it was made, and when destroyed.
        body.move(cython.NULL, 2)
        self.time = body.uint()
        body.move(cython.NULL, 8)
        listed: int64_t = body.count(8)
        self.thread_count, self.obtains = min(listed, MOST_THREADS), 0
        place: int32_t
        for place in range(self.thread_count):
            self.threads[place] = Thread(self.lane_of(body.uint()), False, False, 0, NONE, 0, 0)
        body.move(cython.NULL, 8 * (listed - self.thread_count))
        self.labels[0][0] = self.labels[0][1] = self.labels[1][0] = self.labels[1][1] = NONE

    @cython.cfunc
    def end_lock(self) -> cython.void:
        if self.obtains:
            self.add(self.owner, self.owned_since, OPEN, NONE, False)
        place: int32_t
        for place in range(self.thread_count):
            self.end_wait(place, OPEN)
            if self.threads[place].shares:
                self.add(place, self.threads[place].sharing_since, OPEN, NONE, True)

    @cython.cfunc
    def read_event(self) -> cython.void:
        event: cython.p_const_uchar = take(self.body, EVENT_BYTES)
        step: uint64_t = 0
        memcpy(cython.address(step), event, 8)
        self.time += step
        place: int32_t = event[10]
        type: uint8_t = event[11]
        if place >= self.thread_count or type >= 2 * STEPS:
            self.unreadable += 1
        elif type % STEPS == WAIT:
            self.wait(place, type >= STEPS)
        elif type % STEPS == OBTAIN:
            self.obtain(place, type >= STEPS)
        else:
            self.release(place, type >= STEPS)

    @cython.cfunc
    def wait(self, place: int32_t, shared: cython.bint) -> cython.void:
        self.end_wait(place, LOST)
        holder: int32_t = NONE
        if self.obtains:
            holder = NONE if self.owner == place else self.owner
        elif not shared:
            holder = self.first_sharer(place)
        thread: cython.pointer[Thread] = self.threads + place
        thread.is_waiting, thread.waits_to_share, thread.waiting_since = True, shared, self.time
        thread.holder = NONE if holder == NONE else self.threads[holder].lane

    @cython.cfunc
    def first_sharer(self, but: int32_t) -> int32_t:
        first: int32_t = NONE
        place: int32_t
        for place in range(self.thread_count):
            thread: cython.pointer[Thread] = self.threads + place
            if thread.shares and place != but:
                first = place if first == NONE or thread.sharing_since < self.threads[first].sharing_since else first
        return first

    @cython.cfunc
    def obtain(self, place: int32_t, shared: cython.bint) -> cython.void:
        thread: cython.pointer[Thread] = self.threads + place
        self.end_wait(place, self.since(thread.waiting_since))
        if shared:
            thread.sharing_since = thread.sharing_since if thread.shares else self.time
            thread.shares += 1
        else:
            if self.obtains and self.owner != place:
                self.add(self.owner, self.owned_since, self.since(self.owned_since), NONE, False)
            if not self.obtains or self.owner != place:
                self.owner, self.owned_since = place, self.time
            self.obtains += 1
        other: int32_t
        for other in range(self.thread_count):
            waiter: cython.pointer[Thread] = self.threads + other
            if waiter.is_waiting and waiter.holder == NONE and not (shared and waiter.waits_to_share):
                waiter.holder = thread.lane

    @cython.cfunc
    def release(self, place: int32_t, shared: cython.bint) -> cython.void:
        thread: cython.pointer[Thread] = self.threads + place
        if not (thread.shares if shared else self.obtains):
            self.stray_releases += 1
        elif shared:
            thread.shares -= 1
            if not thread.shares:
                self.add(place, thread.sharing_since, self.since(thread.sharing_since), NONE, True)
        else:
            self.obtains -= 1
            if not self.obtains:
                self.add(self.owner, self.owned_since, self.since(self.owned_since), NONE, False)

    @cython.cfunc
    def end_wait(self, place: int32_t, duration: int64_t) -> cython.void:
        thread: cython.pointer[Thread] = self.threads + place
        if thread.is_waiting and thread.holder == NONE:
            self.uncontended += 1
        elif thread.is_waiting:
            self.add(place, thread.waiting_since, duration, thread.holder, thread.waits_to_share)
        thread.is_waiting = False

    @cython.cfunc
    @cython.exceptval(check=False)
    def since(self, start: int64_t) -> int64_t:
        """If time went back, it is below the values that stand for unknown durations, so that the import reports it."""
        duration: int64_t = self.time - start
        return duration if duration >= 0 else min(duration, LOST - 1)

    @cython.cfunc
    def add(
        self, place: int32_t, start: int64_t, duration: int64_t, holder: int32_t, shared: cython.bint
    ) -> cython.void:
        is_wait: cython.bint = holder != NONE
        if self.labels[is_wait][shared] == NONE:
            self.labels[is_wait][shared], self.lock.is_wait, self.lock.is_shared = self.label_count, is_wait, shared
            self.new_labels.append(cython.address(self.lock), cython.sizeof(Label))
            self.label_count += 1
        row: Row = Row(start, duration, self.threads[place].lane, self.labels[is_wait][shared], holder, is_wait)
        self.rows.append(cython.address(row), cython.sizeof(Row))
