# mypy: disable-error-code="valid-type, untyped-decorator, attr-defined, index, has-type, operator"
"""Scans ftrace text: `task-tid (pid) [cpu] flags seconds: event: fields`."""

import cython
from cython.cimports.libc.stdint import int32_t, int64_t, uint8_t
from cython.cimports.libc.string import memchr, memset
from cython.cimports.zonestore.formats.ftrace._events import Events
from cython.cimports.zonestore.formats.ftrace._fields import read_counter, read_scheduling
from cython.cimports.zonestore.formats.ftrace.records import BatchEvent
from cython.cimports.zonestore.native._buffers import Buffer, Interner
from cython.cimports.zonestore.native.spans import Span, is_digit, take, take_number

from zonestore.formats.ftrace import records

UNKNOWN_PID = cython.declare(int32_t, records.UNKNOWN_PID)
QUEUED = cython.declare(int32_t, records.Step.QUEUED)
SUBMITTED = cython.declare(int32_t, records.Step.SUBMITTED)
SYNC = cython.declare(int32_t, records.Step.SYNC)
RETIRED = cython.declare(int32_t, records.Step.RETIRED)
# The kernel pads a task's name to 16 characters, and trace-cmd may put a buffer's name before it.
LAST_CPU_COLUMN = cython.declare(int64_t, 160)
TICKS_PER_SECOND = cython.declare(int64_t, 19_200_000)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def before(at: cython.p_const_uchar) -> uint8_t:
    return (at - 1)[0]


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def skip_spaces(text: cython.pointer[Span]) -> cython.void:
    while text.at < text.end and (text.at[0] == ord(" ") or text.at[0] == ord("\t")):
        text.at += 1


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def skip_word(text: cython.pointer[Span]) -> cython.void:
    while text.at < text.end and text.at[0] != ord(" ") and text.at[0] != ord("\t"):
        text.at += 1
    skip_spaces(text)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def take_time(text: cython.pointer[Span], time_ns: cython.pointer[int64_t]) -> cython.bint:
    rest: Span = text[0]
    seconds: int64_t = 0
    if not 0 < take_number(cython.address(rest), cython.address(seconds)) <= 10 or not take(cython.address(rest), b"."):
        return False
    decimals: int64_t = take_number(cython.address(rest), time_ns)
    if not 0 < decimals <= 9 or not take(cython.address(rest), b":"):
        return False
    while decimals < 9:
        time_ns[0] *= 10
        decimals += 1
    time_ns[0] += seconds * 1_000_000_000
    text[0] = rest
    return True


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def take_ids(task: cython.pointer[Span], tid: cython.pointer[int64_t], pid: cython.pointer[int64_t]) -> cython.bint:
    """Takes `-tid (pid)` off the end of what precedes the CPU column, and leaves the task's name."""
    ids: Span = Span(task.end, task.end)
    while ids.at > task.at and before(ids.at) == ord(" "):
        ids.at -= 1
    pid[0] = UNKNOWN_PID
    if ids.at > task.at and before(ids.at) == ord(")"):
        while ids.at > task.at and before(ids.at) != ord("("):
            ids.at -= 1
        column: Span = ids
        skip_spaces(cython.address(column))
        if not take_number(cython.address(column), pid):
            pid[0] = UNKNOWN_PID
        ids.at -= ids.at > task.at
        while ids.at > task.at and before(ids.at) == ord(" "):
            ids.at -= 1
    while ids.at > task.at and is_digit(before(ids.at)):
        ids.at -= 1
    if ids.at == task.at or before(ids.at) != ord("-"):
        return False
    task.end = ids.at - 1
    return take_number(cython.address(ids), tid) > 0


@cython.final
@cython.cclass
class Scanner:
    """Feeds `events`. Each key in `tasks` is a tid and a pid, as int32, and the name that a line gave them."""

    events: Events
    key: Buffer
    tasks = cython.declare(Interner, visibility="readonly")
    # When each of them first appears.
    task_times = cython.declare(Buffer, visibility="readonly")
    lines = cython.declare(int64_t, visibility="readonly")
    bad_lines = cython.declare(int64_t, visibility="readonly")
    first_bad_line = cython.declare(int64_t, visibility="readonly")
    # Whatever precedes the header or the first event is a preamble.
    in_preamble = cython.declare(cython.bint, visibility="public")

    def __cinit__(self, events: Events) -> None:
        self.events, self.key, self.tasks, self.task_times = events, Buffer(), Interner(), Buffer()
        self.in_preamble = True

    def scan(self, data: bytes) -> None:
        """Reads whole lines. Only the last of a file may lack its line end."""
        first: cython.p_const_uchar = data
        rest: Span = Span(first, first + len(data))
        with cython.nogil:
            while rest.at < rest.end:
                newline: cython.p_const_uchar = cython.cast(
                    cython.p_uchar, memchr(rest.at, ord("\n"), rest.end - rest.at)
                )
                line: Span = rest
                line.end = newline if newline else rest.end
                rest.at = newline + 1 if newline else rest.end
                self.lines += 1
                self.line(line, newline != cython.NULL)

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(-1)
    def line(self, line: Span, whole: cython.bint) -> cython.int:
        text: cython.pointer[Span] = cython.address(line)
        while line.end > line.at and before(line.end) in (ord("\r"), ord(" "), ord("\t")):
            line.end -= 1
        take(text, b"\xef\xbb\xbf")
        if take(text, b"#"):
            self.in_preamble &= not take(text, b" tracer: ")
            return 0
        skip_spaces(text)
        column: int64_t
        for column in range(min(line.end - line.at, LAST_CPU_COLUMN)):
            if line.at[column] == ord("[") and self.event(line, column, whole):
                self.in_preamble = False
                return 0
        if take(text, b"CPU:"):  # CPU:2 [LOST 345 EVENTS]
            cpu: int64_t = 0
            take_number(text, cython.address(cpu))
            self.events.lose(cpu)
        elif not (
            self.in_preamble
            or line.at == line.end
            or take(text, b"#")
            or take(text, b"TRACE:")
            or take(text, b"capturing trace")
            or take(text, b"cpus=")
            or take(text, b"CPU ")
        ):
            self.first_bad_line = self.first_bad_line or self.lines
            self.bad_lines += 1
        return 0

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(-1)
    def event(self, line: Span, bracket: int64_t, whole: cython.bint) -> cython.int:
        """Returns whether the line is an event that has its CPU column at this bracket."""
        task: Span = Span(line.at, line.at + bracket)
        rest: Span = Span(task.end + 1, line.end)
        text: cython.pointer[Span] = cython.address(rest)
        cpu: int64_t = 0
        tid: int64_t = 0
        pid: int64_t = 0
        time_ns: int64_t = 0
        if not take_number(text, cython.address(cpu)) or not take(text, b"]"):
            return False
        skip_spaces(text)
        if not take_time(text, cython.address(time_ns)):
            skip_word(text)
            if not take_time(text, cython.address(time_ns)):
                return False
        if not take_ids(cython.address(task), cython.address(tid), cython.address(pid)):
            return False
        self.key.size = 0
        self.key.append_int32(tid)
        self.key.append_int32(pid)
        self.key.append(task.at, task.end - task.at)
        if 8 * self.tasks.intern(self.key.data, self.key.size) == self.task_times.size:
            self.task_times.append_int64(time_ns)

        skip_spaces(text)
        if take(text, b"print:"):  # trace-cmd goes on with the writing function, or with its address
            skip_spaces(text)
            skip_word(text)
        elif take(text, b"tracing_mark_write:") or take(text, b"0:"):
            skip_spaces(text)
        elif take(text, b"adreno_cmdbatch_") and self.batch_event(rest, time_ns, tid, whole):
            return True
        else:
            # A line that the file ends in may have lost digits.
            if not whole or not (
                read_scheduling(self.events.scheduler, rest, time_ns, cpu, tid)
                or read_counter(self.events, rest, time_ns, tid)
            ):
                self.events.others += 1
            return True
        self.events.marker(time_ns, tid, rest.at, rest.end - rest.at)
        return True

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(-1)
    def batch_event(self, rest: Span, time_ns: int64_t, tid: int32_t, whole: cython.bint) -> cython.int:
        text: cython.pointer[Span] = cython.address(rest)
        event = cython.declare(BatchEvent)
        memset(cython.address(event), 0, cython.sizeof(BatchEvent))
        event.time_ns, event.tid = time_ns, tid
        if take(text, b"queued:"):
            event.step = QUEUED
        elif take(text, b"sync:"):
            event.step = SYNC
        elif take(text, b"submitted:"):
            event.step = SUBMITTED
        elif take(text, b"retired:"):
            event.step = RETIRED
        else:
            return False
        while rest.at < rest.end:
            if take(text, b"ctx="):
                take_number(text, cython.address(event.context))
            elif take(text, b"ts="):
                take_number(text, cython.address(event.number))
            elif take(text, b"ctx_prio="):
                take_number(text, cython.address(event.priority))
            elif take(text, b"start=") if event.step == RETIRED else take(text, b"ticks="):
                take_number(text, cython.address(event.ticks))
            elif take(text, b"active="):
                take_number(text, cython.address(event.active))
            elif take(text, b"retire="):
                take_number(text, cython.address(event.retire))
                # A number that the file ends in may have lost digits. If so it is below `start`, unless the counter
                # has only just begun.
                event.retire *= whole or rest.at < rest.end or event.retire >= event.ticks > TICKS_PER_SECOND
            skip_word(text)
        self.events.batch_events.append(cython.address(event), cython.sizeof(BatchEvent))
        return True
