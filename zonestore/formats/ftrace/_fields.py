# mypy: disable-error-code="valid-type, untyped-decorator, attr-defined, index, has-type, operator"
"""Reads the text of scheduling and counter events, from the event's name on. Each reader returns whether it was one."""

import cython
from cython.cimports.libc.stdint import int32_t, int64_t, uint64_t
from cython.cimports.zonestore.formats.ftrace import records
from cython.cimports.zonestore.formats.ftrace._events import Events
from cython.cimports.zonestore.formats.ftrace._scheduler import Scheduler, state_of_letters
from cython.cimports.zonestore.native.spans import (
    Span,
    hex_value,
    is_digit,
    starts,
    stripped,
    take,
    take_number,
    take_until,
)

# The sorts of page, as `rss_stat` numbers them.
FILE_PAGES = cython.declare(int64_t, 0)
ANONYMOUS_PAGES = cython.declare(int64_t, 1)
SWAPPED_PAGES = cython.declare(int64_t, 2)
SHARED_PAGES = cython.declare(int64_t, 3)

Task = cython.struct(name=Span, tid=int64_t)


def read_scheduling(scheduler: Scheduler, event: Span, time_ns: int64_t, cpu: int32_t, tid: int32_t) -> cython.int:
    text: cython.pointer[Span] = cython.address(event)
    task = cython.declare(Task)
    if take(text, b"sched_switch:"):
        next_task = cython.declare(Task)
        leaving: Span = take_until(text, b" ==> ")
        if not (
            take_task(cython.address(leaving), b"prev_comm=", b" prev_pid=", cython.address(task))
            and take(text, b" ==> ")
            and take_task(text, b"next_comm=", b" next_pid=", cython.address(next_task))
        ):
            return False
        state: Span = Span(leaving.end, leaving.end)
        while state.at > leaving.at and (state.at - 1)[0] not in (ord("="), ord(" ")):
            state.at -= 1
        scheduler.name_thread(time_ns, next_task.tid, next_task.name)
        scheduler.switch_to(time_ns, cpu, task.tid, state_of_letters(state), next_task.tid)
    elif take(text, b"sched_waking:") or take(text, b"sched_wakeup:") or take(text, b"sched_wakeup_new:"):
        if not take_task(text, b"comm=", b" pid=", cython.address(task)):
            return False
        scheduler.wake(time_ns, task.tid, tid)
    elif take(text, b"task_newtask:") and number(event, b" pid=", cython.address(task.tid)):
        skip_past(text, b" comm=")
        task.name = take_until(text, b" clone_flags=")
        flags: uint64_t = 0
        take(text, b" clone_flags=")
        while event.at < event.end and hex_value(event.at[0]) >= 0:
            flags = flags << 4 | hex_value(event.at[0])
            event.at += 1
        scheduler.create(time_ns, task.tid, tid, flags)
    else:
        return False
    scheduler.name_thread(time_ns, task.tid, task.name)
    return True


def read_counter(events: Events, event: Span, time_ns: int64_t, tid: int32_t) -> cython.int:
    text: cython.pointer[Span] = cython.address(event)
    value: int64_t = 0
    if take(text, b"cpu_idle:"):
        return read_value(events, event, time_ns, records.CPU_IDLE, b" cpu_id=", b" state=")
    if take(text, b"cpu_frequency:"):
        return read_value(events, event, time_ns, records.CPU_FREQUENCY, b" cpu_id=", b" state=")
    if take(text, b"cpu_frequency_limits:"):
        return (
            read_value(events, event, time_ns, records.CPU_LEAST_FREQUENCY, b" cpu_id=", b" min=")
            | read_value(events, event, time_ns, records.CPU_MOST_FREQUENCY, b" cpu_id=", b" max=")
            | read_value(events, event, time_ns, records.CPU_LEAST_FREQUENCY, b" cpu_id=", b" min_freq=")
            | read_value(events, event, time_ns, records.CPU_MOST_FREQUENCY, b" cpu_id=", b" max_freq=")
        )
    if take(text, b"gpu_frequency:"):
        return read_value(events, event, time_ns, records.GPU_FREQUENCY, b" gpu_id=", b" state=")
    if take(text, b"oom_score_adj_update:"):
        return read_value(events, event, time_ns, records.OOM_SCORE, b" pid=", b" oom_score_adj=")
    if take(text, b"rss_stat:") or take(text, b"rss_stat_throttled:"):
        return read_memory(events, event, time_ns, tid)
    if take(text, b"clock_set_rate:") and number(event, b" state=", cython.address(value)):
        events.clock_rate(time_ns, stripped(take_until(text, b" state=")), value)
        return True
    gpu: int64_t = 0
    pid: int64_t = 0
    if take(text, b"gpu_mem_total:") and number(event, b" size=", cython.address(value)):
        number(event, b" gpu_id=", cython.address(gpu))
        number(event, b" pid=", cython.address(pid))
        events.gpu_memory(time_ns, gpu, pid, value)
        return True
    return False


@cython.cfunc
@cython.nogil
@cython.exceptval(-1)
def read_value(
    events: Events,
    fields: Span,
    time_ns: int64_t,
    source: int32_t,
    owner_key: cython.p_const_char,
    key: cython.p_const_char,
) -> cython.int:
    owner: int64_t = 0
    value: int64_t = 0
    if not (number(fields, owner_key, cython.address(owner)) and number(fields, key, cython.address(value))):
        return False
    events.counter(time_ns, source, owner, value)
    return True


@cython.cfunc
@cython.nogil
@cython.exceptval(-1)
def read_memory(events: Events, fields: Span, time_ns: int64_t, tid: int32_t) -> cython.int:
    """Old kernels do not say whose memory it is, and new ones name the sort of page."""
    size: int64_t = 0
    memory: int64_t = 0
    is_own: int64_t = True
    sort: int64_t = -1
    named: Span = fields
    if not number(fields, b" member=", cython.address(sort)) and skip_past(cython.address(named), b" type=MM_"):
        if starts(named, b"FILE") or starts(named, b"ANON"):
            sort = FILE_PAGES if starts(named, b"FILE") else ANONYMOUS_PAGES
        elif starts(named, b"SWAP") or starts(named, b"SHMEM"):
            sort = SWAPPED_PAGES if starts(named, b"SWAP") else SHARED_PAGES
    if sort < 0 or not number(fields, b" size=", cython.address(size)):
        return False
    number(fields, b" mm_id=", cython.address(memory))
    number(fields, b" curr=", cython.address(is_own))
    events.memory(time_ns, tid if is_own else 0, memory, sort, size)
    return True


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def take_task(
    text: cython.pointer[Span], name_key: cython.p_const_char, tid_key: cython.p_const_char, task: cython.pointer[Task]
) -> cython.bint:
    """Takes the two fields, or `name:tid [priority]`, which trace-cmd makes of them. A name may hold anything."""
    text[0] = stripped(text[0])
    if take(text, name_key):
        task.name = take_until(text, tid_key)
        return take(text, tid_key) and take_number(text, cython.address(task.tid)) > 0
    task.name.at = text.at
    while skip_past(text, b":"):
        task.name.end = text.at - 1
        if take_number(text, cython.address(task.tid)) and take(text, b" ["):
            return True
    return False


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def skip_past(text: cython.pointer[Span], literal: cython.p_const_char) -> cython.bint:
    take_until(text, literal)
    return take(text, literal)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def number(fields: Span, key: cython.p_const_char, value: cython.pointer[int64_t]) -> cython.bint:
    """Finds the number after a key. If there is none, `value` stays as it is."""
    text: cython.pointer[Span] = cython.address(fields)
    skip_past(text, key)
    sign: int64_t = -1 if take(text, b"-") else 1
    if fields.at == fields.end or not is_digit(fields.at[0]):
        return False
    take_number(text, value)
    value[0] *= sign
    return True
