# mypy: disable-error-code="valid-type, untyped-decorator, attr-defined, index, has-type, operator"
"""Reads track events: slices into rows, and the rest through the readers of marks, counters and flows."""

import cython
from cython.cimports.libc.stdint import int32_t, int64_t, uint8_t, uint64_t
from cython.cimports.zonestore.formats.ftrace.records import Subject
from cython.cimports.zonestore.formats.perfetto import wire
from cython.cimports.zonestore.formats.perfetto._annotations import Annotations
from cython.cimports.zonestore.formats.perfetto._counters import CounterReader
from cython.cimports.zonestore.formats.perfetto._flows import FlowReader
from cython.cimports.zonestore.formats.perfetto._marks import MarkReader
from cython.cimports.zonestore.formats.perfetto._sequences import Sequences, meaning_of
from cython.cimports.zonestore.formats.perfetto._slices import BY_CORRELATION, BY_STAGE, Slices
from cython.cimports.zonestore.formats.perfetto.records import ARRIVES, ENCLOSING, GPU, LEAVES, NEXT, Sequence
from cython.cimports.zonestore.formats.perfetto.values import as_double
from cython.cimports.zonestore.native._buffers import Buffer
from cython.cimports.zonestore.native._hashing import mixed
from cython.cimports.zonestore.native._maps import PairMap
from cython.cimports.zonestore.native._protobuf import (
    Fields,
    fields_of,
    find,
    inside,
    next_field,
    read_fixed,
    read_varint,
)
from cython.cimports.zonestore.native.spans import Span

from zonestore.formats.perfetto.records import Meaning, Owner, RowKind, Work

KERNEL_CATEGORY = cython.declare(uint8_t, Meaning.KERNEL)
OWN_CPU_CATEGORY = cython.declare(uint8_t, Meaning.OWN_CPU)
OWN_GPU_CATEGORY = cython.declare(uint8_t, Meaning.OWN_GPU)
UUID = cython.declare(int32_t, Owner.UUID)
THREAD = cython.declare(int32_t, Owner.THREAD)
SEQUENCE = cython.declare(int32_t, Owner.SEQUENCE)
CPU = cython.declare(int32_t, Work.CPU)
KERNEL = cython.declare(int32_t, Work.KERNEL)
OWN_GPU = cython.declare(int32_t, Work.OWN_GPU)
ASYNC = cython.declare(int32_t, Work.ASYNC)
LOCAL_ASYNC = cython.declare(int32_t, Work.LOCAL_ASYNC)
ASYNC_BEGIN = cython.declare(int32_t, RowKind.ASYNC_BEGIN)
ASYNC_END = cython.declare(int32_t, RowKind.ASYNC_END)
KERNEL_END = cython.declare(int32_t, RowKind.KERNEL_END)
COMPLETE = cython.declare(int32_t, RowKind.COMPLETE)
# The fields that few events have, as bits.
HAS_INTS = cython.declare(int32_t, 1)
HAS_DOUBLES = cython.declare(int32_t, 2)
HAS_MESSAGE = cython.declare(int32_t, 4)
MOST_CATEGORY_BYTES = cython.declare(int64_t, 1024)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def rare_bit(tag: uint64_t) -> int32_t:
    if tag == wire.EVENT_EXTRA_INT or tag == wire.EVENT_EXTRA_INTS:
        return HAS_INTS
    if tag == wire.EVENT_EXTRA_DOUBLE or tag == wire.EVENT_EXTRA_DOUBLES:
        return HAS_DOUBLES
    return HAS_MESSAGE if tag == wire.EVENT_MESSAGE else 0


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def phase_of(type: uint64_t) -> int64_t:
    """The legacy phase that means the same."""
    if type == wire.TYPE_BEGIN or type == wire.TYPE_END:
        return ord("B") if type == wire.TYPE_BEGIN else ord("E")
    return ord("I") if type == wire.TYPE_INSTANT else 0


class EventReader:
    def __cinit__(self, sequences: Sequences) -> None:
        self.sequences, self.slices = sequences, Slices(sequences)
        self.annotations = Annotations(sequences, self.slices.args.bytes)
        self.joined, self.scratch = PairMap(), Buffer()
        self.counters, self.marks, self.flows = CounterReader(sequences), MarkReader(sequences), FlowReader(sequences)

    def track_event(
        self, data: cython.p_const_uchar, size: int64_t, faults_so_far: cython.pointer[int64_t]
    ) -> cython.int:
        event: Fields = fields_of(data, size, faults_so_far)
        sequence: cython.pointer[Sequence] = self.sequences.current
        field: cython.pointer[Fields] = cython.address(event)
        faults: int64_t = event.faults[0]
        legacy: Fields = fields_of(event.at, 0, event.faults)
        # From the first annotation or flow to the last. They wait until the sort of event is known.
        extras: Span = Span(data, data)
        previous: cython.p_const_uchar = event.at
        uuid: uint64_t = sequence.default_track
        type: uint64_t = 0
        name: int32_t = 0
        # A name that the event spells out. That of a mark may never repeat, and is not interned.
        text: Span = Span(data, data)
        rare: int32_t = 0
        location: int32_t = 0
        is_timed: cython.bint = True
        self.category, self.work, self.work_is_stated = 0, CPU, False
        while next_field(field):
            if event.tag == wire.EVENT_TYPE:
                type = event.value
            elif event.tag == wire.EVENT_TRACK:
                uuid = event.value
            elif event.tag == wire.EVENT_NAME_IID:
                name = self.sequences.interned(wire.EVENT_NAMES, event.value)
            elif event.tag == wire.EVENT_NAME:
                text = Span(event.data, event.at)
            elif event.tag == wire.EVENT_CATEGORY_IID:
                self.add_category(self.sequences.interned(wire.CATEGORIES, event.value))
            elif event.tag == wire.EVENT_CATEGORY_IIDS:
                packed: Fields = inside(field)
                while read_varint(cython.address(packed), cython.address(packed.value)):
                    self.add_category(self.sequences.interned(wire.CATEGORIES, packed.value))
            elif event.tag == wire.EVENT_CATEGORY:
                self.add_category(self.sequences.string(event))
            elif event.tag == wire.EVENT_LOCATION_IID:
                location = self.sequences.interned(wire.LOCATIONS, event.value)
            elif event.tag == wire.EVENT_LOCATION:
                location = self.sequences.location(inside(field))
            elif event.tag == wire.EVENT_LEGACY:
                legacy = inside(field)
            elif event.tag == wire.EVENT_DELTA_US or event.tag == wire.EVENT_ABSOLUTE_US:
                if event.tag == wire.EVENT_DELTA_US:
                    sequence.legacy_us += event.value
                    event.value, is_timed = sequence.legacy_us, sequence.has_legacy_time
                self.sequences.set_legacy_time(event.value)
            else:
                rare |= rare_bit(event.tag)
                extras.at, extras.end = previous if extras.at == extras.end else extras.at, event.at
            previous = event.at

        phase: int64_t = phase_of(type) if type else find(legacy, wire.LEGACY_PHASE).value
        if event.faults[0] != faults:
            return 0
        if not is_timed:
            self.timeless += 1
            return 0
        if not name and text.at == text.end and legacy.at != legacy.end:
            name = self.sequences.interned(wire.EVENT_NAMES, find(legacy, wire.LEGACY_NAME_IID).value)
        track: Subject = self.track_of(uuid) if legacy.at == legacy.end else self.legacy_track_of(uuid, legacy)
        event.at, event.end = extras.at, extras.end
        if rare & HAS_INTS:
            self.counters.add_extra(event, wire.EVENT_EXTRA_INT, wire.EVENT_EXTRA_INT_TRACK)
        if rare & HAS_DOUBLES:
            self.counters.add_extra(event, wire.EVENT_EXTRA_DOUBLE, wire.EVENT_EXTRA_DOUBLE_TRACK)
        is_instant: cython.bint = phase in (ord("i"), ord("I"), ord("n"), ord("R"))
        if is_instant:
            self.marks.annotate(event)
            self.flows.read(event, legacy, ENCLOSING, self.flows.track(track))
        if rare & HAS_MESSAGE:
            message: Fields = find(event, wire.EVENT_MESSAGE)
            self.marks.message(track, inside(cython.address(message)), self.category, location)
        elif is_instant:
            self.marks.add(
                track, text if text.at < text.end else self.sequences.span(name), self.category, location, -1
            )
        if is_instant:
            return 0
        if type == wire.TYPE_COUNTER:
            real: Fields = find(event, wire.EVENT_COUNTER_DOUBLE)
            whole: int64_t = find(event, wire.EVENT_COUNTER_INT).value
            return self.counters.add(uuid, as_double(real.value) if real.tag else whole)

        name = self.sequences.strings.intern(text.at, text.end - text.at) if text.at < text.end else name
        if phase in (ord("B"), ord("E"), ord("X"), ord("b"), ord("e"), ord("S"), ord("F")):
            self.work = self.work if phase in (ord("B"), ord("E"), ord("X")) else CPU
            is_plain: cython.bint = extras.at == extras.end and self.work == CPU
            has_flows: cython.bint = not is_plain and self.add_extras(extras, event.faults)
            place: int32_t = self.slices.track(track.source, track.owner, track.pid)
            # The innermost zone at its start may be a child, unless that is the second to start then.
            is_first: cython.bint = phase == ord("B") and self.slices.place(place).latest_begin != self.sequences.time
            self.slice(phase, place, name, location, cython.address(legacy))
            if has_flows or legacy.at != legacy.end:
                is_gpu: cython.bint = self.work != CPU or self.slices.last_row().kind == KERNEL_END
                self.flows.read(
                    event, legacy, GPU if is_gpu else NEXT if is_first else ENCLOSING, self.slices.last_row().place
                )
        elif phase in (ord("s"), ord("t"), ord("f")):
            self.legacy_flow(legacy, phase, track, name)
        elif phase == ord("C"):
            self.legacy_counter(event, legacy, name)
        else:
            self.others += 1
        return 0

    def slice(
        self, phase: int64_t, place: int32_t, name: int32_t, location: int32_t, legacy: cython.pointer[Fields]
    ) -> cython.int:
        if phase == ord("E"):
            return self.slices.end(place, name)
        label: int32_t = self.slices.label(name, self.category, location, self.work)
        if phase != ord("B") and phase != ord("X"):
            return self.async_event(legacy[0], phase, place, name, label)
        if self.work != CPU:
            locators: int32_t = self.sequences.strings.intern(
                self.annotations.locators.data, self.annotations.locators.size
            )
            place = self.slices.part(place, self.work, locators)
        if phase == ord("X"):
            return self.slices.add(COMPLETE, place, label, find(legacy[0], wire.LEGACY_DURATION_US).value * 1000)
        if self.work == KERNEL:
            return self.slices.begin_kernel(place, label, self.annotations.correlation)
        return self.slices.begin(place, label, name)

    def add_category(self, category: int32_t) -> cython.int:
        """Joins the event's categories with commas, and notes what kind of work they stand for."""
        meaning: uint8_t = meaning_of(self.sequences, category)
        if meaning == OWN_CPU_CATEGORY or meaning == OWN_GPU_CATEGORY:
            self.work, self.work_is_stated = CPU if meaning == OWN_CPU_CATEGORY else OWN_GPU, True
        elif meaning == KERNEL_CATEGORY and not self.work_is_stated:
            self.work = KERNEL
        if not self.category:
            self.category = category
            return 0
        size: int64_t = 0
        text: cython.p_const_uchar = self.sequences.text(self.category, cython.address(size))
        if size > MOST_CATEGORY_BYTES:
            return 0
        joined: cython.pointer[int64_t] = self.joined.slot(self.category, category)
        if joined[0] < 0:
            self.scratch.size = 0
            self.scratch.append(text, size)
            self.scratch.append_byte(ord(","))
            text = self.sequences.text(category, cython.address(size))
            self.scratch.append(text, size)
            joined[0] = self.sequences.strings.intern(self.scratch.data, self.scratch.size)
        self.category = joined[0]
        return 0

    def add_extras(self, extras: Span, faults: cython.pointer[int64_t]) -> cython.int:
        """Gives the next row its arguments and links. Returns whether it has any of the latter."""
        links: int64_t = self.slices.links.bytes.size
        event: Fields = fields_of(extras.at, extras.end - extras.at, faults)
        packed = cython.declare(Fields)
        submits: cython.bint = False
        self.annotations.start()
        while next_field(cython.address(event)):
            if event.tag == wire.EVENT_ANNOTATION:
                self.annotations.add(inside(cython.address(event)), self.work == KERNEL)
            elif event.tag in (wire.EVENT_FLOW, wire.EVENT_LAST_FLOW, wire.EVENT_OLD_FLOW, wire.EVENT_OLD_LAST_FLOW):
                self.slices.links.bytes.append_int64(event.value)
            elif event.tag == wire.EVENT_FLOWS or event.tag == wire.EVENT_LAST_FLOWS:
                packed = inside(cython.address(event))
                while read_fixed(cython.address(packed), 8):
                    self.slices.links.bytes.append_int64(packed.value)
            elif event.tag == wire.EVENT_OLD_FLOWS or event.tag == wire.EVENT_OLD_LAST_FLOWS:
                packed = inside(cython.address(event))
                while read_varint(cython.address(packed), cython.address(packed.value)):
                    self.slices.links.bytes.append_int64(packed.value)
            elif event.tag == wire.EVENT_GPU_CORRELATION:
                submits = self.add_submissions(inside(cython.address(event))) or submits
        # The launch of a graph lists only the graph's roots, but all its work has the launch's correlation id.
        if submits and self.annotations.correlation > 0:
            self.slices.link(BY_CORRELATION, self.annotations.correlation)
        self.annotations.end()
        return self.slices.links.bytes.size > links

    def add_submissions(self, correlation: Fields) -> cython.int:
        """Links the event to the render stages that it submitted, and returns whether there are any."""
        before: int64_t = self.slices.links.bytes.size
        while next_field(cython.address(correlation)):
            if correlation.tag == wire.SUBMITTED_STAGE:
                self.slices.link(BY_STAGE, correlation.value)
            elif correlation.tag == wire.SUBMITTED_STAGES:
                packed: Fields = inside(cython.address(correlation))
                while read_varint(cython.address(packed), cython.address(packed.value)):
                    self.slices.link(BY_STAGE, packed.value)
        return self.slices.links.bytes.size > before

    def legacy_flow(self, legacy: Fields, phase: int64_t, track: Subject, name: int32_t) -> cython.int:
        id: uint64_t = find(legacy, wire.LEGACY_UNSCOPED_ID).value | find(legacy, wire.LEGACY_GLOBAL_ID).value
        id = mixed(mixed(self.category, name), id | find(legacy, wire.LEGACY_LOCAL_ID).value)
        role: int32_t = (ARRIVES if phase != ord("s") else 0) | (LEAVES if phase != ord("f") else 0)
        is_next: cython.bint = phase == ord("f") and not find(legacy, wire.LEGACY_BINDS_TO_ENCLOSING).value
        return self.flows.add(id, role, NEXT if is_next else ENCLOSING, self.flows.track(track))

    def legacy_counter(self, event: Fields, legacy: Fields, name: int32_t) -> cython.int:
        pid: int32_t = find(legacy, wire.LEGACY_PID).value or self.sequences.current.pid
        value = cython.declare(Fields)
        while next_field(cython.address(event)):
            if event.tag == wire.EVENT_ANNOTATION:
                key: int32_t = self.annotations.parts(inside(cython.address(event)), cython.address(value))
                self.counters.add_legacy(pid, name, key, cython.address(value))
        return 0

    def legacy_track_of(self, uuid: uint64_t, legacy: Fields) -> Subject:
        sequence: cython.pointer[Sequence] = self.sequences.current
        if uuid in (0, sequence.default_track):
            pid: Fields = find(legacy, wire.LEGACY_PID)
            tid: Fields = find(legacy, wire.LEGACY_TID)
            if pid.tag or tid.tag:
                thread: int64_t = cython.cast(int32_t, tid.value if tid.tag else pid.value)
                return Subject(
                    thread, THREAD, 0, cython.cast(int32_t, pid.value) if pid.tag else sequence.pid, sequence.machine
                )
        return self.track_of(uuid)

    def track_of(self, uuid: uint64_t) -> Subject:
        sequence: cython.pointer[Sequence] = self.sequences.current
        if not uuid and sequence.has_thread:
            return Subject(sequence.tid, THREAD, 0, sequence.pid, sequence.machine)
        if uuid or sequence.default_track:
            return Subject(uuid or sequence.default_track, UUID, 0, 0, sequence.machine)
        return Subject(sequence.id, SEQUENCE, 0, 0, sequence.machine)

    def async_event(self, legacy: Fields, phase: int64_t, track: int32_t, name: int32_t, label: int32_t) -> cython.int:
        work: int32_t = ASYNC
        id: uint64_t = 0
        scope: int32_t = 0
        while next_field(cython.address(legacy)):
            if legacy.tag in (wire.LEGACY_UNSCOPED_ID, wire.LEGACY_LOCAL_ID, wire.LEGACY_GLOBAL_ID):
                id, work = legacy.value, LOCAL_ASYNC if legacy.tag == wire.LEGACY_LOCAL_ID else ASYNC
            elif legacy.tag == wire.LEGACY_ID_SCOPE:
                scope = self.sequences.string(legacy)
        key: uint64_t = mixed(mixed(mixed(self.category, scope), self.sequences.current.machine), id)
        key = mixed(key, name + 1 if phase == ord("S") or phase == ord("F") else 0)
        kind: int32_t = ASYNC_BEGIN if phase == ord("b") or phase == ord("S") else ASYNC_END
        return self.slices.add(kind, self.slices.part(track, work, self.category), label, key)
