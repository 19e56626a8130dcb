# mypy: disable-error-code="valid-type, untyped-decorator, attr-defined, index, has-type, operator"
"""Reads bundles of ftrace events: atrace markers, Adreno command batches, and the names that threads run under."""

import cython
from cython.cimports.libc.stdint import int32_t, int64_t, uint8_t, uint64_t
from cython.cimports.libc.string import memcpy, memset
from cython.cimports.zonestore.formats.ftrace._events import Events
from cython.cimports.zonestore.formats.ftrace.records import BatchEvent
from cython.cimports.zonestore.formats.perfetto import wire
from cython.cimports.zonestore.native._buffers import Buffer
from cython.cimports.zonestore.native._maps import PairMap
from cython.cimports.zonestore.native._protobuf import BYTES, Fields, fields_of, find, inside, next_field, read_varint
from cython.cimports.zonestore.native.spans import Span, equals, take

# The name under which a thread was last seen. The kernel keeps 15 bytes of it.
Thread = cython.struct(time_ns=int64_t, tid=int32_t, size=int32_t, name=uint8_t[32])
MOST_NAME_BYTES = cython.declare(int64_t, 32)


class BundleReader:
    """For the bundles of one machine."""

    def __cinit__(self, events: Events) -> None:
        self.events, self.threads, self.compact_names, self.thread_offsets = events, Buffer(), Buffer(), PairMap()

    def thread_names(self) -> dict[int, str]:
        threads = cython.cast(cython.pointer[Thread], self.threads.data)
        names = {}
        count: int64_t = self.threads.size // cython.sizeof(Thread)
        at: int64_t
        for at in range(count):
            name: bytes = cython.cast(cython.p_char, threads[at].name)[: threads[at].size]
            names[threads[at].tid] = name.decode(errors="replace")
        return names

    def read(self, bundle: Fields) -> cython.int:
        """A bundle on another clock than boot time relates the two, or else relies on the last one that did."""
        shift_ns: int64_t = 0
        if find(bundle, wire.BUNDLE_CLOCK).value:
            boot: Fields = find(bundle, wire.BUNDLE_BOOT_NS)
            if boot.tag:
                self.last_shift_ns = boot.value - find(bundle, wire.BUNDLE_FTRACE_NS).value
            shift_ns = self.last_shift_ns
        while next_field(cython.address(bundle)):
            if bundle.tag == wire.BUNDLE_EVENT:
                self.event(bundle.data, bundle.value, bundle.faults, shift_ns)
            elif bundle.tag == wire.BUNDLE_COMPACT:
                self.compact(inside(cython.address(bundle)), shift_ns)
            elif bundle.tag == wire.BUNDLE_LOST:
                self.events.gaps += bundle.value != 0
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
            self.scheduling(cython.address(event), time_ns)
        elif tag == wire.FTRACE_NEW_TASK or tag == wire.FTRACE_RENAME:
            name: Fields = find(event, wire.TASK_NAME if tag == wire.FTRACE_NEW_TASK else wire.TASK_NEW_NAME)
            # Some kernels leave the id out of a renaming.
            named: int32_t = find(event, wire.TASK_TID).value
            self.name_thread(time_ns, named or (tid if tag == wire.FTRACE_RENAME else 0), name.data, name.value)
        self.events.others += 1
        return 0

    def scheduling(self, event: cython.pointer[Fields], time_ns: int64_t) -> cython.int:
        """A switch names the thread that leaves and the next one. A wake-up has the same fields for the first."""
        name: Span = Span(event.at, event.at)
        next_name: Span = name
        tid: int32_t = 0
        next_tid: int32_t = 0
        while next_field(event):
            if event.tag == wire.SCHED_NAME:
                name = Span(event.data, event.at)
            elif event.tag == wire.SCHED_TID:
                tid = event.value
            elif event.tag == wire.SCHED_NEXT_NAME:
                next_name = Span(event.data, event.at)
            elif event.tag == wire.SCHED_NEXT_TID:
                next_tid = event.value
        self.name_thread(time_ns, tid, name.at, name.end - name.at)
        return self.name_thread(time_ns, next_tid, next_name.at, next_name.end - next_name.at)

    def compact(self, compact: Fields, shift_ns: int64_t) -> cython.int:
        """Switches and wakings as packed columns, with their names in a table."""
        columns = cython.declare(Fields[12])  # by field number
        memset(columns, 0, cython.sizeof(columns))
        self.compact_names.size = 0
        while next_field(cython.address(compact)):
            if compact.tag == wire.COMPACT_NAME:
                self.compact_names.append(cython.address(compact), cython.sizeof(Fields))
            elif compact.tag & 7 == BYTES and compact.tag <= wire.COMPACT_WAKING_NAMES:
                columns[compact.tag >> 3] = inside(cython.address(compact))
        self.compact_events(
            columns[wire.COMPACT_SWITCH_TIMES >> 3],
            columns[wire.COMPACT_SWITCH_TIDS >> 3],
            columns[wire.COMPACT_SWITCH_NAMES >> 3],
            shift_ns,
        )
        return self.compact_events(
            columns[wire.COMPACT_WAKING_TIMES >> 3],
            columns[wire.COMPACT_WAKING_TIDS >> 3],
            columns[wire.COMPACT_WAKING_NAMES >> 3],
            shift_ns,
        )

    def compact_events(self, times: Fields, tids: Fields, names: Fields, time_ns: int64_t) -> cython.int:
        """Each time is a step from the one before."""
        table = cython.cast(cython.pointer[Fields], self.compact_names.data)
        count: uint64_t = self.compact_names.size // cython.sizeof(Fields)
        while (
            read_varint(cython.address(times), cython.address(times.value))
            and read_varint(cython.address(tids), cython.address(tids.value))
            and read_varint(cython.address(names), cython.address(names.value))
        ):
            time_ns += times.value
            self.events.others += 1
            if names.value < count:
                self.name_thread(time_ns, tids.value, table[names.value].data, table[names.value].value)
        return 0

    def name_thread(self, time_ns: int64_t, tid: int32_t, name: cython.p_const_uchar, size: int64_t) -> cython.int:
        """Bundles are per CPU, so the latest name need not be the last in the file."""
        if not tid or not size:
            return 0
        offset: cython.pointer[int64_t] = self.thread_offsets.slot(0, tid)
        is_new: cython.bint = offset[0] < 0
        if is_new:
            offset[0] = self.threads.size
            self.threads.extend(cython.sizeof(Thread))
        thread = cython.cast(cython.pointer[Thread], self.threads.data + offset[0])
        if is_new or time_ns >= thread.time_ns:
            thread.time_ns, thread.tid, thread.size = time_ns, tid, min(size, MOST_NAME_BYTES)
            memcpy(thread.name, name, thread.size)
        return 0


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
