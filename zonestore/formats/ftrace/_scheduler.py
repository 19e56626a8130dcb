# mypy: disable-error-code="valid-type, untyped-decorator, attr-defined, index, has-type, operator, name-defined"
# ruff: noqa: F821
"""Turns switches and wake-ups into changes of the threads' states, and notes the names that threads run under."""

import cython
from cython.cimports.libc.stdint import INT64_MIN, int32_t, int64_t, uint32_t, uint64_t
from cython.cimports.libc.string import memcpy, memset
from cython.cimports.zonestore.formats.ftrace.records import Change, Thread
from cython.cimports.zonestore.native._buffers import Buffer, reserve
from cython.cimports.zonestore.native._maps import Numbering, number_of
from cython.cimports.zonestore.native.spans import Span, ends, starts

from zonestore.formats.ftrace import records
from zonestore.ingest import series
from zonestore.model.layers import State

RUNNING = cython.declare(int32_t, State.RUNNING)
RUNNABLE = cython.declare(int32_t, State.RUNNABLE)
SLEEPING = cython.declare(int32_t, State.SLEEPING)
BLOCKED = cython.declare(int32_t, State.BLOCKED)
WOKEN = cython.declare(int32_t, series.WOKEN)
ENDED = cython.declare(int32_t, series.UNKNOWN)
GAP = cython.declare(int32_t, series.GAP)
DEAD_OR_PARKED = cython.declare(int32_t, records.DEAD_OR_PARKED)
CLONE_THREAD = cython.declare(uint64_t, 0x10000)


class Scheduler:
    """The events of each CPU must come in order of time."""

    def __cinit__(self) -> None:
        self.changes, self.threads, self.turns = Buffer(), Buffer(), Buffer()
        self.thread_numbers, self.cpu_numbers = Numbering(), Numbering()

    def thread(self, tid: int32_t) -> cython.pointer[Thread]:
        offset: int64_t = number_of(self.thread_numbers, cython.cast(uint32_t, tid)) * cython.sizeof(Thread)
        if offset == self.threads.size:
            new = cython.cast(cython.pointer[Thread], self.threads.extend(cython.sizeof(Thread)))
            memset(new, 0, cython.sizeof(Thread))
            new.named_ns, new.ended_ns, new.tid = INT64_MIN, INT64_MIN, tid
        return cython.cast(cython.pointer[Thread], self.threads.data + offset)

    def turn(self, cpu: int32_t) -> cython.pointer[Turn]:
        offset: int64_t = number_of(self.cpu_numbers, cython.cast(uint32_t, cpu)) * cython.sizeof(Turn)
        if offset == self.turns.size:
            cython.cast(cython.pointer[Turn], self.turns.extend(cython.sizeof(Turn)))[0] = Turn(INT64_MIN, NOT_KNOWN)
        return cython.cast(cython.pointer[Turn], self.turns.data + offset)

    def number(self, tid: int32_t) -> int32_t:
        """The thread's row, or -1 for the idle thread and for one that is not known."""
        if tid <= IDLE:
            return -1
        thread: cython.pointer[Thread] = self.thread(tid)
        return thread - cython.cast(cython.pointer[Thread], self.threads.data)

    def name_thread(self, time_ns: int64_t, tid: int32_t, name: Span) -> cython.int:
        """The latest name need not be the last in the file."""
        if tid == IDLE or name.at == name.end:
            return 0
        thread: cython.pointer[Thread] = self.thread(tid)
        if time_ns >= thread.named_ns:
            room: int64_t = cython.sizeof(thread.name)
            thread.named_ns, thread.name_size = time_ns, min(name.end - name.at, room)
            memcpy(thread.name, name.at, thread.name_size)
        return 0

    def create(self, time_ns: int64_t, tid: int32_t, parent: int32_t, clone_flags: uint64_t) -> cython.int:
        if tid > IDLE:
            self.thread(tid).relative = parent if clone_flags & CLONE_THREAD else tid
        return self.wake(time_ns, tid, parent)

    def switch_to(self, time_ns: int64_t, cpu: int32_t, tid: int32_t, state: int32_t, next_tid: int32_t) -> cython.int:
        """`tid` leaves in this state. If it is not the thread that last came, the switches between were lost."""
        turn: cython.pointer[Turn] = self.turn(cpu)
        if turn.tid != tid:
            self.lose(cpu)
            self.change(time_ns, tid, GAP, -1, NOT_KNOWN)
        turn[0] = Turn(time_ns, next_tid)
        if state == ENDED and tid > IDLE:
            self.thread(tid).ended_ns = time_ns
        self.change(time_ns, tid, state, -1, NOT_KNOWN)
        return self.change(time_ns, next_tid, RUNNING, cpu, NOT_KNOWN)

    def wake(self, time_ns: int64_t, tid: int32_t, waker: int32_t) -> cython.int:
        return self.change(time_ns, tid, WOKEN, -1, waker)

    def lose(self, cpu: int32_t) -> cython.int:
        """Events of the CPU are missing, so it is not known how long its thread went on running."""
        turn: cython.pointer[Turn] = self.turn(cpu)
        self.change(turn.since_ns, turn.tid, GAP, -1, NOT_KNOWN)
        turn.tid = NOT_KNOWN
        return 0

    def change(self, time_ns: int64_t, tid: int32_t, state: int32_t, cpu: int32_t, waker: int32_t) -> cython.int:
        if tid > IDLE:
            change: Change = Change(time_ns, self.number(tid), self.number(waker), cpu, state)
            cython.cast(cython.pointer[Change], reserve(self.changes, cython.sizeof(Change)))[0] = change
            self.changes.size += cython.sizeof(Change)
        return 0


def state_of_bits(bits: uint64_t) -> int32_t:
    """The six lowest bits are S, D, T, t, X and Z in every kernel. The bit that says "preempted" has often moved."""
    if bits & 0x30:
        return ENDED
    if bits & 0x02:
        return SLEEPING if bits & 0x400 else BLOCKED  # before Linux 4.14, an idle kernel thread is D and N
    if bits & 0x40:
        return DEAD_OR_PARKED
    return SLEEPING if bits & 0x28D else RUNNABLE  # 0x80 is idle since Linux 4.14, and 0x200 was parked before


def state_of_letters(letters: Span) -> int32_t:
    if starts(letters, b"R"):
        return RUNNABLE
    if starts(letters, b"D"):
        return SLEEPING if ends(letters, b"N") else BLOCKED
    return ENDED if starts(letters, b"X") or starts(letters, b"Z") or starts(letters, b"x") else SLEEPING
