# mypy: disable-error-code="valid-type, untyped-decorator, attr-defined, index, has-type, operator"
"""Reads track events into rows."""

import cython
from cython.cimports.libc.stdint import int32_t, int64_t, uint8_t, uint64_t
from cython.cimports.zonestore.formats.perfetto import wire
from cython.cimports.zonestore.formats.perfetto._annotations import Annotations
from cython.cimports.zonestore.formats.perfetto._sequences import Sequences, meaning_of
from cython.cimports.zonestore.formats.perfetto._slices import BY_CORRELATION, BY_STAGE, Slices
from cython.cimports.zonestore.formats.perfetto.records import Sequence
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
COMPLETE = cython.declare(int32_t, RowKind.COMPLETE)
MOST_CATEGORY_BYTES = cython.declare(int64_t, 1024)


class EventReader:
    def __cinit__(self, sequences: Sequences) -> None:
        self.sequences, self.slices = sequences, Slices(sequences)
        self.annotations = Annotations(sequences, self.slices.args.bytes)
        self.joined, self.scratch = PairMap(), Buffer()

    def track_event(
        self, data: cython.p_const_uchar, size: int64_t, faults_so_far: cython.pointer[int64_t]
    ) -> cython.int:
        event: Fields = fields_of(data, size, faults_so_far)
        sequence: cython.pointer[Sequence] = self.sequences.current
        field: cython.pointer[Fields] = cython.address(event)
        faults: int64_t = event.faults[0]
        legacy: Fields = fields_of(event.at, 0, event.faults)
        # From the first annotation or flow to the last. They wait until the event is known to be a slice.
        extras: Span = Span(data, data)
        previous: cython.p_const_uchar = event.at
        uuid: uint64_t = sequence.default_track
        type: uint64_t = 0
        name: int32_t = 0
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
                name = self.sequences.string(event)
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
                self.sequences.time = event.value * 1000
                self.sequences.clock = self.sequences.clock_of(wire.MONOTONIC, False)
            else:
                extras.at, extras.end = previous if extras.at == extras.end else extras.at, event.at
            previous = event.at

        phase: int64_t = 0
        if type == wire.TYPE_BEGIN or type == wire.TYPE_END:
            phase = ord("B") if type == wire.TYPE_BEGIN else ord("E")
        elif not type:
            phase = find(legacy, wire.LEGACY_PHASE).value
        is_async: cython.bint = phase in (ord("b"), ord("e"), ord("S"), ord("F"))
        if event.faults[0] != faults:
            return 0
        if not is_async and phase not in (ord("B"), ord("E"), ord("X")):
            if type == wire.TYPE_COUNTER or phase == ord("C"):
                self.counters += 1
            elif type == wire.TYPE_INSTANT or phase in (ord("i"), ord("I"), ord("n"), ord("R")):
                self.instants += 1
            else:
                self.others += 1
            return 0
        if not is_timed:
            self.timeless += 1
            return 0

        self.work = CPU if is_async else self.work
        self.add_extras(extras, event.faults)
        place: int32_t = self.track_of(uuid) if legacy.at == legacy.end else self.legacy_track_of(uuid, legacy)
        if not name and legacy.at != legacy.end:
            name = self.sequences.interned(wire.EVENT_NAMES, find(legacy, wire.LEGACY_NAME_IID).value)
        if phase == ord("E"):
            return self.slices.end(place, name)
        label: int32_t = self.slices.label(name, self.category, location, self.work)
        if is_async:
            return self.async_event(legacy, phase, place, name, label)
        if self.work != CPU:
            locators: int32_t = self.sequences.strings.intern(
                self.annotations.locators.data, self.annotations.locators.size
            )
            place = self.slices.part(place, self.work, locators)
        if phase == ord("X"):
            return self.slices.add(COMPLETE, place, label, find(legacy, wire.LEGACY_DURATION_US).value * 1000)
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
        return self.annotations.end()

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

    def legacy_track_of(self, uuid: uint64_t, legacy: Fields) -> int32_t:
        sequence: cython.pointer[Sequence] = self.sequences.current
        if uuid in (0, sequence.default_track):
            pid: Fields = find(legacy, wire.LEGACY_PID)
            tid: Fields = find(legacy, wire.LEGACY_TID)
            if pid.tag or tid.tag:
                thread: int64_t = cython.cast(int32_t, tid.value if tid.tag else pid.value)
                return self.slices.track(THREAD, thread, cython.cast(int32_t, pid.value) if pid.tag else sequence.pid)
        return self.track_of(uuid)

    def track_of(self, uuid: uint64_t) -> int32_t:
        sequence: cython.pointer[Sequence] = self.sequences.current
        if not uuid and sequence.has_thread:
            return self.slices.track(THREAD, sequence.tid, sequence.pid)
        if uuid or sequence.default_track:
            return self.slices.track(UUID, uuid or sequence.default_track, 0)
        return self.slices.track(SEQUENCE, sequence.id, 0)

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
