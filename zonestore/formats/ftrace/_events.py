# mypy: disable-error-code="valid-type, untyped-decorator, attr-defined, index, has-type, operator"
"""Collects the kernel events that are kept, whether they arrive as text or as protobuf."""

import cython
from cython.cimports.libc.stdint import int32_t, int64_t, uint8_t, uint32_t
from cython.cimports.zonestore.formats.ftrace._entries import Entries
from cython.cimports.zonestore.formats.ftrace._scheduler import Scheduler
from cython.cimports.zonestore.formats.ftrace.records import (
    ATRACE,
    ATRACE_TRACK,
    CLOCK_RATE,
    CPU_IDLE,
    GPU_MEMORY,
    OTHER_MEMORY,
    OWN_MEMORY,
    Marker,
    MemoryUser,
    Subject,
)
from cython.cimports.zonestore.native._buffers import Buffer, Interner
from cython.cimports.zonestore.native._hashing import mixed_text
from cython.cimports.zonestore.native._maps import PairMap
from cython.cimports.zonestore.native.spans import Span, is_digit, take, take_until

from zonestore.formats.ftrace import records

END = cython.declare(int32_t, records.END)
UNKNOWN_PID = cython.declare(int32_t, records.UNKNOWN_PID)
BAR = cython.declare(uint8_t, ord("|"))


class Events:
    """The events of one machine in file order, with a count of those that are not kept.

    A marker's *place* is a thread's stack or a process's async track. Its key in `places` is a byte that is 1 for
    async, the tid or pid as an int32, and the async track's name. An async marker's cookie is kept as a hash, so that
    memory does not grow with the number of cookies.
    """

    def __cinit__(self) -> None:
        self.markers, self.batch_events, self.marker_pids, self.scratch = Buffer(), Buffer(), Buffer(), Buffer()
        self.names, self.places = Interner(), Interner()
        self.scheduler, self.points, self.marks = Scheduler(), Entries(), Entries()
        self.memory_users, self.user_offsets = Buffer(), PairMap()

    @property
    def size(self) -> int:
        return self.held_bytes()

    def held_bytes(self) -> int64_t:
        held: int64_t = self.markers.size + self.batch_events.size + self.scheduler.changes.size
        return held + self.points.held_bytes() + self.marks.held_bytes()

    def lose(self, cpu: int32_t) -> cython.int:
        self.gaps += 1
        return self.scheduler.lose(cpu)

    def counter(self, time_ns: int64_t, source: int32_t, owner: int64_t, value: int64_t) -> cython.int:
        # A CPU that wakes has the idle state -1, which the kernel writes without its sign.
        value = cython.cast(int32_t, value) if source == CPU_IDLE else value
        return self.points.add_value(time_ns, 0, self.points.subject(Subject(owner, source, 0, 0, 0)), value)

    def clock_rate(self, time_ns: int64_t, name: Span, rate: int64_t) -> cython.int:
        return self.points.add_value(time_ns, 0, self.points.named(Subject(0, CLOCK_RATE, 0, 0, 0), name), rate)

    def gpu_memory(self, time_ns: int64_t, gpu: int64_t, pid: int32_t, size: int64_t) -> cython.int:
        return self.points.add_value(time_ns, 0, self.points.subject(Subject(gpu, GPU_MEMORY, 0, pid, 0)), size)

    def memory(self, time_ns: int64_t, tid: int32_t, memory: int64_t, sort: int32_t, size: int64_t) -> cython.int:
        """The bytes in one sort of page: of a thread's process, or without a thread, of an address space."""
        if size < 0:  # the kernel's count is only approximate
            self.others += 1
            return 0
        if tid and memory:
            self.use_memory(time_ns, tid, memory)
        subject: Subject = Subject(tid or memory, OWN_MEMORY if tid else OTHER_MEMORY, sort, 0, 0)
        return self.points.add_value(time_ns, 0, self.points.subject(subject), size)

    def use_memory(self, time_ns: int64_t, tid: int32_t, memory: int64_t) -> cython.int:
        offset: cython.pointer[int64_t] = self.user_offsets.slot(cython.cast(uint32_t, tid), memory)
        if offset[0] < 0:
            offset[0] = self.memory_users.size
            first: MemoryUser = MemoryUser(time_ns, memory, tid)
            self.memory_users.append(cython.address(first), cython.sizeof(MemoryUser))
        user = cython.cast(cython.pointer[MemoryUser], self.memory_users.data + offset[0])
        user.since_ns = min(user.since_ns, time_ns)
        return 0

    def marker(self, time_ns: int64_t, tid: int32_t, text: cython.p_const_uchar, size: int64_t) -> cython.int:
        while size and (text[size - 1] == ord("\n") or text[size - 1] == ord("\r") or text[size - 1] == 0):
            size -= 1
        phase: uint8_t = text[0] if size == 1 or (size > 1 and text[1] == BAR) else 0
        pid: int32_t = 0
        first: int64_t = 2
        while first < min(size, 11) and ord("0") <= text[first] <= ord("9"):
            pid = pid * 10 + text[first] - ord("0")
            first += 1
        if phase != ord("E") and (first == 2 or (first < size and text[first] != BAR)):
            phase = 0
        # What follows the pid runs from `first`, and has its first bar at `bar` and its last at `last_bar`.
        first = min(first + 1, size)
        bar: int64_t = first
        last_bar: int64_t = size - 1
        if phase != ord("B") and phase != ord("E"):
            while bar < size and text[bar] != BAR:
                bar += 1
            while last_bar > bar and text[last_bar] != BAR:
                last_bar -= 1

        row: Marker = Marker(time_ns, 0, 0, END)
        if phase == ord("B") or phase == ord("E"):
            row.place = self.place(False, tid, text, 0)
            if phase == ord("B"):
                row.label = self.names.intern(text + first, size - first)
                cython.cast(cython.pointer[int32_t], self.marker_pids.data)[row.place] = pid
        elif bar < size and (phase == ord("S") or phase == ord("F")):
            row.place = self.place(True, pid, text + first, last_bar - first)
            row.key = mixed_text(2 * row.place, text + last_bar, size - last_bar)
            if phase == ord("S"):
                row.label = self.names.intern(text + first, last_bar - first)
        elif bar < size and (phase == ord("H") or (phase == ord("G") and bar < last_bar)):
            row.place = self.place(True, pid, text + first, bar - first)
            row.key = mixed_text(2 * row.place + 1, text + last_bar, size - last_bar)
            if phase == ord("G"):
                row.label = self.names.intern(text + bar + 1, last_bar - bar - 1)
        elif phase == ord("C"):
            return self.marker_counter(time_ns, pid, Span(text + first, text + size))
        elif phase == ord("I"):
            return self.instant(time_ns, ATRACE, tid, pid, Span(text, text), Span(text + first, text + size))
        elif bar < size and phase == ord("N"):
            track: Span = Span(text + first, text + bar)
            return self.instant(time_ns, ATRACE_TRACK, 0, pid, track, Span(track.end + 1, text + size))
        else:
            self.others += 1
            return 0
        return self.markers.append(cython.address(row), cython.sizeof(Marker))

    def marker_counter(self, time_ns: int64_t, pid: int32_t, text: Span) -> cython.int:
        """`name|value`. The name may have bars too, and Chrome adds `|category`."""
        rest: Span = text
        name: Span = take_until(cython.address(rest), b"|")
        value: cython.double = 0
        while take(cython.address(rest), b"|"):
            if read_decimal(take_until(cython.address(rest), b"|"), cython.address(value)):
                return self.points.add_value(time_ns, 0, self.points.named(Subject(0, ATRACE, 0, pid, 0), name), value)
            name.end = rest.at
        self.others += 1
        return 0

    def instant(
        self, time_ns: int64_t, source: int32_t, tid: int32_t, pid: int32_t, track: Span, name: Span
    ) -> cython.int:
        return self.marks.add_text(time_ns, 0, self.marks.named(Subject(tid, source, 0, pid, 0), track), 0, name)

    def place(self, is_async: cython.bint, id: int32_t, name: cython.p_const_uchar, size: int64_t) -> int32_t:
        self.scratch.size = 0
        self.scratch.append_byte(is_async)
        self.scratch.append_int32(id)
        self.scratch.append(name, size)
        place: int32_t = self.places.intern(self.scratch.data, self.scratch.size)
        if 4 * place == self.marker_pids.size:
            self.marker_pids.append_int32(UNKNOWN_PID)
        return place


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def read_decimal(text: Span, value: cython.p_double) -> cython.bint:
    """Whether all of the text is a number of up to 19 digits, which may have a sign and a point."""
    divisor: cython.double = -1 if take(cython.address(text), b"-") else 1
    whole: cython.ulonglong = 0
    digits: cython.int = 0
    has_point: cython.bint = False
    while text.at < text.end:
        if is_digit(text.at[0]):
            whole, digits = 10 * whole + (text.at[0] - ord("0")), digits + 1
            divisor *= 10 if has_point else 1
        elif text.at[0] == ord(".") and not has_point:
            has_point = True
        else:
            return False
        text.at += 1
    value[0] = whole / divisor
    return 0 < digits <= 19
