# mypy: disable-error-code="valid-type, untyped-decorator, attr-defined, index, has-type, operator"
"""Reads bundles of ftrace events: atrace markers, Adreno command batches, scheduling and counters."""

import cython
from cython.cimports.libc.stdint import int32_t, int64_t, uint64_t
from cython.cimports.libc.string import memset
from cython.cimports.zonestore.formats.ftrace import records
from cython.cimports.zonestore.formats.ftrace._events import Events
from cython.cimports.zonestore.formats.ftrace._scheduler import state_of_bits
from cython.cimports.zonestore.formats.ftrace.records import BatchEvent
from cython.cimports.zonestore.formats.perfetto import wire
from cython.cimports.zonestore.formats.perfetto.values import as_text
from cython.cimports.zonestore.native._buffers import Buffer
from cython.cimports.zonestore.native._protobuf import (
    BYTES,
    VARINT,
    Fields,
    fields_of,
    find,
    inside,
    next_field,
    read_varint,
)
from cython.cimports.zonestore.native.spans import Span, equals, take

# The next of the switches, or of the wakings, in packed columns.
Cursor = cython.struct(times=Fields, tids=Fields, names=Fields, time_ns=int64_t, has_event=cython.bint)


class BundleReader:
    """For the bundles of one machine."""

    def __cinit__(self, events: Events) -> None:
        self.events, self.scheduler, self.compact_names = events, events.scheduler, Buffer()

    def read(self, bundle: Fields) -> cython.int:
        """A bundle on another clock than boot time relates the two, or else relies on the last one that did."""
        clock: uint64_t = 0
        boot: Fields = fields_of(bundle.at, 0, bundle.faults)
        ftrace_ns: int64_t = 0
        follows_loss: cython.bint = False
        head: Fields = bundle
        self.cpu = 0
        while next_field(cython.address(head)):
            if head.tag == wire.BUNDLE_CPU:
                self.cpu = head.value
            elif head.tag == wire.BUNDLE_LOST:
                follows_loss = head.value != 0
            elif head.tag == wire.BUNDLE_CLOCK:
                clock = head.value
            elif head.tag == wire.BUNDLE_BOOT_NS:
                boot = head
            elif head.tag == wire.BUNDLE_FTRACE_NS:
                ftrace_ns = head.value
        if clock and boot.tag:
            self.last_shift_ns = boot.value - ftrace_ns
        shift_ns: int64_t = self.last_shift_ns if clock else 0
        if follows_loss:
            self.events.lose(self.cpu)
        while next_field(cython.address(bundle)):
            if bundle.tag == wire.BUNDLE_EVENT:
                self.event(bundle.data, bundle.value, bundle.faults, shift_ns)
            elif bundle.tag == wire.BUNDLE_COMPACT:
                self.compact(inside(cython.address(bundle)), shift_ns)
        return 0

    def event(
        self, data: cython.p_const_uchar, size: int64_t, faults_so_far: cython.pointer[int64_t], shift_ns: int64_t
    ) -> cython.int:
        event: Fields = fields_of(data, size, faults_so_far)
        faults: int64_t = faults_so_far[0]
        tag: uint64_t = 0
        time_ns: int64_t = shift_ns
        tid: int32_t = 0
        while next_field(cython.address(event)):
            if event.tag == wire.FTRACE_TIMESTAMP:
                time_ns = event.value + shift_ns
            elif event.tag == wire.FTRACE_TID:
                tid = event.value
            elif event.tag & 7 == BYTES:
                tag, data, size = event.tag, event.data, event.value
        if faults_so_far[0] != faults:
            return 0
        # From here on, the payload.
        event.at, event.end = data, data + size
        if tag == wire.FTRACE_PRINT:
            size = 0
            while next_field(cython.address(event)):
                if event.tag == wire.PRINT_TEXT:
                    data, size = event.data, event.value
            return self.events.marker(time_ns, tid, data, size)

        batch = cython.declare(BatchEvent)
        if wire.FTRACE_QUEUED <= tag <= wire.FTRACE_RETIRED or tag == wire.FTRACE_GENERIC:
            batch = generic_batch_event(event) if tag == wire.FTRACE_GENERIC else batch_event(event, tag)
            batch.time_ns, batch.tid = time_ns, tid
            if batch.step:
                return self.events.batch_events.append(cython.address(batch), cython.sizeof(BatchEvent))
        elif tag in (wire.FTRACE_SWITCH, wire.FTRACE_WAKING, wire.FTRACE_WAKEUP, wire.FTRACE_WAKEUP_NEW):
            return self.scheduling(cython.address(event), tag, time_ns, tid)
        elif tag == wire.FTRACE_NEW_TASK:
            child: int32_t = find(event, wire.TASK_TID).value
            self.scheduler.name_thread(time_ns, child, as_text(find(event, wire.TASK_NAME)))
            return self.scheduler.create(time_ns, child, tid, find(event, wire.TASK_CLONE_FLAGS).value)
        elif tag == wire.FTRACE_RENAME:
            # Some kernels leave the id out.
            named: int32_t = find(event, wire.TASK_TID).value
            return self.scheduler.name_thread(time_ns, named or tid, as_text(find(event, wire.TASK_NEW_NAME)))
        elif is_counter(tag):
            return self.counter(event, tag, time_ns, tid)
        self.events.others += 1
        return 0

    def counter(self, event: Fields, tag: uint64_t, time_ns: int64_t, tid: int32_t) -> cython.int:
        numbers = cython.declare(int64_t[5], [0, 0, 0, 0, 0])  # by field
        field: Fields = event
        while next_field(cython.address(field)):
            if field.tag & 7 == VARINT and field.tag >> 3 < 5:
                numbers[field.tag >> 3] = field.value
        if tag == wire.FTRACE_CPU_IDLE:  # state, cpu_id
            self.events.counter(time_ns, records.CPU_IDLE, numbers[2], numbers[1])
        elif tag == wire.FTRACE_CPU_FREQUENCY:  # state, cpu_id
            self.events.counter(time_ns, records.CPU_FREQUENCY, numbers[2], numbers[1])
        elif tag == wire.FTRACE_CPU_LIMITS:  # min_freq, max_freq, cpu_id
            self.events.counter(time_ns, records.CPU_LEAST_FREQUENCY, numbers[3], numbers[1])
            self.events.counter(time_ns, records.CPU_MOST_FREQUENCY, numbers[3], numbers[2])
        elif tag == wire.FTRACE_CLOCK_RATE:  # name, state
            self.events.clock_rate(time_ns, as_text(find(event, wire.PAIR_NAME)), numbers[2])
        elif tag == wire.FTRACE_GPU_FREQUENCY:  # gpu_id, state
            self.events.counter(time_ns, records.GPU_FREQUENCY, numbers[1], numbers[2])
        elif tag == wire.FTRACE_GPU_MEMORY:  # gpu_id, pid, size
            self.events.gpu_memory(time_ns, numbers[1], numbers[2], numbers[3])
        elif tag == wire.FTRACE_OOM_SCORE:  # comm, oom_score_adj, pid. Old recorders did not extend the score's sign.
            self.events.counter(
                time_ns, records.OOM_SCORE, cython.cast(int32_t, numbers[3]), cython.cast(cython.short, numbers[2])
            )
        elif tag == wire.FTRACE_RSS:  # member, size, curr, mm_id. Old kernels lack the last two.
            is_own: cython.bint = numbers[3] or not find(event, wire.RSS_IS_OWN).tag
            self.events.memory(time_ns, tid if is_own else 0, numbers[4], numbers[1], numbers[2])
        else:  # curr, member, mm_id, size
            self.events.memory(time_ns, tid if numbers[1] else 0, numbers[3], numbers[2], numbers[4])
        return 0

    def scheduling(
        self, event: cython.pointer[Fields], tag: uint64_t, time_ns: int64_t, running: int32_t
    ) -> cython.int:
        """A switch names the thread that leaves and the next one. A wake-up has the same fields for the first."""
        name: Span = Span(event.at, event.at)
        next_name: Span = name
        tid: int32_t = 0
        next_tid: int32_t = 0
        state: uint64_t = 0
        while next_field(event):
            if event.tag == wire.SCHED_NAME:
                name = Span(event.data, event.at)
            elif event.tag == wire.SCHED_TID:
                tid = event.value
            elif event.tag == wire.SCHED_STATE:
                state = event.value
            elif event.tag == wire.SCHED_NEXT_NAME:
                next_name = Span(event.data, event.at)
            elif event.tag == wire.SCHED_NEXT_TID:
                next_tid = event.value
        self.scheduler.name_thread(time_ns, tid, name)
        if tag != wire.FTRACE_SWITCH:
            return self.scheduler.wake(time_ns, tid, running)
        self.scheduler.name_thread(time_ns, next_tid, next_name)
        return self.scheduler.switch_to(time_ns, self.cpu, tid, state_of_bits(state), next_tid)

    def compact(self, compact: Fields, shift_ns: int64_t) -> cython.int:
        """Switches and wakings as packed columns, with their names in a table.

        Neither says which thread was running. That follows from the switches before, so the two are merged by time.
        """
        columns = cython.declare(Fields[12])  # by field number
        memset(columns, 0, cython.sizeof(columns))
        self.compact_names.size = 0
        while next_field(cython.address(compact)):
            if compact.tag == wire.COMPACT_NAME:
                self.compact_names.append(cython.address(compact), cython.sizeof(Fields))
            elif compact.tag & 7 == BYTES and compact.tag <= wire.COMPACT_WAKING_NAMES:
                columns[compact.tag >> 3] = inside(cython.address(compact))
        switch: Cursor = cursor_of(
            columns, wire.COMPACT_SWITCH_TIMES, wire.COMPACT_SWITCH_TIDS, wire.COMPACT_SWITCH_NAMES, shift_ns
        )
        waking: Cursor = cursor_of(
            columns, wire.COMPACT_WAKING_TIMES, wire.COMPACT_WAKING_TIDS, wire.COMPACT_WAKING_NAMES, shift_ns
        )
        states: cython.pointer[Fields] = cython.address(columns[wire.COMPACT_SWITCH_STATES >> 3])
        table = cython.cast(cython.pointer[Fields], self.compact_names.data)
        count: uint64_t = self.compact_names.size // cython.sizeof(Fields)
        while switch.has_event or waking.has_event:
            is_switch: cython.bint = switch.has_event and (not waking.has_event or switch.time_ns <= waking.time_ns)
            event: cython.pointer[Cursor] = cython.address(switch) if is_switch else cython.address(waking)
            running: int32_t = self.scheduler.turn(self.cpu).tid
            if event.names.value < count:
                self.scheduler.name_thread(event.time_ns, event.tids.value, as_text(table[event.names.value]))
            if is_switch:
                read_varint(states, cython.address(states.value))
                self.scheduler.switch_to(
                    event.time_ns, self.cpu, running, state_of_bits(states.value), event.tids.value
                )
            else:
                self.scheduler.wake(event.time_ns, event.tids.value, running)
            advance(event)
        return 0


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def cursor_of(
    columns: cython.pointer[Fields], times: uint64_t, tids: uint64_t, names: uint64_t, shift_ns: int64_t
) -> Cursor:
    cursor: Cursor = Cursor(columns[times >> 3], columns[tids >> 3], columns[names >> 3], shift_ns, False)
    advance(cython.address(cursor))
    return cursor


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def advance(cursor: cython.pointer[Cursor]) -> cython.void:
    """Each time is a step from the one before."""
    cursor.has_event = (
        read_varint(cython.address(cursor.times), cython.address(cursor.times.value))
        and read_varint(cython.address(cursor.tids), cython.address(cursor.tids.value))
        and read_varint(cython.address(cursor.names), cython.address(cursor.names.value))
    )
    cursor.time_ns += cursor.times.value


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def is_counter(tag: uint64_t) -> cython.bint:
    return tag in (
        wire.FTRACE_CPU_IDLE,
        wire.FTRACE_CPU_FREQUENCY,
        wire.FTRACE_CPU_LIMITS,
        wire.FTRACE_CLOCK_RATE,
        wire.FTRACE_GPU_FREQUENCY,
        wire.FTRACE_GPU_MEMORY,
        wire.FTRACE_OOM_SCORE,
        wire.FTRACE_RSS,
        wire.FTRACE_RSS_THROTTLED,
    )


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def batch_event(batch: Fields, tag: uint64_t) -> BatchEvent:
    event = cython.declare(BatchEvent)
    memset(cython.address(event), 0, cython.sizeof(BatchEvent))
    event.step = tag >> 3
    event.context, event.number = find(batch, wire.BATCH_CONTEXT).value, find(batch, wire.BATCH_NUMBER).value
    if tag == wire.FTRACE_SYNC:
        event.ticks = find(batch, wire.SYNC_TICKS).value
    elif tag == wire.FTRACE_SUBMITTED:
        event.ticks = find(batch, wire.SUBMITTED_TICKS).value
    elif tag == wire.FTRACE_RETIRED:
        event.ticks, event.retire = find(batch, wire.RETIRED_START).value, find(batch, wire.RETIRED_END).value
        event.priority, event.active = find(batch, wire.RETIRED_PRIORITY).value, find(batch, wire.RETIRED_ACTIVE).value
    return event


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def generic_batch_event(generic: Fields) -> BatchEvent:
    """Before v47, Perfetto records the driver's events with their fields by name. Any other event has the step 0."""
    event = cython.declare(BatchEvent)
    memset(cython.address(event), 0, cython.sizeof(BatchEvent))
    name: Span = name_of(generic)
    if not take(cython.address(name), b"adreno_cmdbatch_"):
        return event
    if equals(name, b"queued"):
        event.step = wire.FTRACE_QUEUED >> 3
    elif equals(name, b"submitted"):
        event.step = wire.FTRACE_SUBMITTED >> 3
    elif equals(name, b"sync"):
        event.step = wire.FTRACE_SYNC >> 3
    elif equals(name, b"retired"):
        event.step = wire.FTRACE_RETIRED >> 3
    is_retired: cython.bint = event.step == wire.FTRACE_RETIRED >> 3
    while next_field(cython.address(generic)):
        if generic.tag != wire.GENERIC_FIELD:
            continue
        field: Fields = inside(cython.address(generic))
        value: int64_t = find(field, wire.GENERIC_UINT).value | find(field, wire.GENERIC_INT).value
        name = name_of(field)
        if equals(name, b"id"):
            event.context = value
        elif equals(name, b"timestamp"):
            event.number = value
        elif equals(name, b"start") if is_retired else equals(name, b"ticks"):
            event.ticks = value
        elif equals(name, b"retire"):
            event.retire = value
        elif equals(name, b"prio"):
            event.priority = value
        elif equals(name, b"active"):
            event.active = value
    return event


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def name_of(generic: Fields) -> Span:
    """Of a generic event, or of one of its fields."""
    name: Fields = find(generic, wire.GENERIC_NAME)
    return Span(name.data, name.data + name.value)
