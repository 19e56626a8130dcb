# mypy: disable-error-code="valid-type, untyped-decorator, attr-defined, index, has-type, operator"
"""Reads the counters of track events and of GPUs."""

import cython
from cython.cimports.libc.stdint import int32_t, int64_t, uint32_t, uint64_t
from cython.cimports.zonestore.formats.ftrace._entries import Entries
from cython.cimports.zonestore.formats.ftrace.records import ATRACE, Subject
from cython.cimports.zonestore.formats.perfetto import wire
from cython.cimports.zonestore.formats.perfetto._sequences import Sequences
from cython.cimports.zonestore.formats.perfetto.records import COUNTER_TRACK, GPU_COUNTER
from cython.cimports.zonestore.formats.perfetto.repeated import Repeated, next_value, repeated
from cython.cimports.zonestore.formats.perfetto.values import as_double
from cython.cimports.zonestore.native._buffers import Buffer
from cython.cimports.zonestore.native._maps import PairMap
from cython.cimports.zonestore.native._protobuf import FIXED64, Fields, fields_of, find, inside, next_field
from cython.cimports.zonestore.native.spans import Span

# The sum of an incremental counter's steps on one sequence, since that was last cleared.
Total = cython.struct(value=cython.double, generation=int32_t)
Point = cython.struct(time=int64_t, value=cython.double, clock=int32_t, subject=int32_t)


class CounterReader:
    """A point takes its time from `sequences`."""

    def __cinit__(self, sequences: Sequences) -> None:
        self.sequences, self.points = sequences, Entries()
        self.incremental, self.total_offsets, self.totals = PairMap(), PairMap(), Buffer()
        self.specifications, self.latest_offsets, self.latest, self.scratch = PairMap(), PairMap(), Buffer(), Buffer()

    def describe(self, track: Fields) -> cython.int:
        counter: Fields = find(track, wire.TRACK_COUNTER)
        if find(inside(cython.address(counter)), wire.COUNTER_INCREMENTAL).value:
            self.incremental.slot(self.sequences.current.machine, find(track, wire.TRACK_UUID).value)[0] = True
        return 0

    def add(self, uuid: uint64_t, value: cython.double) -> cython.int:
        if not uuid:
            self.trackless += 1
            return 0
        machine: int32_t = self.sequences.current.machine
        if self.incremental.slot(machine, uuid)[0] > 0:
            offset: cython.pointer[int64_t] = self.total_offsets.slot(self.sequences.current.number, uuid)
            if offset[0] < 0:
                offset[0] = self.totals.size
                cython.cast(cython.pointer[Total], self.totals.extend(cython.sizeof(Total)))[0] = Total(0, 0)
            total = cython.cast(cython.pointer[Total], self.totals.data + offset[0])
            value += total.value if total.generation == self.sequences.current.generation else 0
            total[0] = Total(value, self.sequences.current.generation)
        subject: int32_t = self.points.subject(Subject(uuid, COUNTER_TRACK, 0, 0, machine))
        return self.points.add_value(self.sequences.time, self.sequences.clock, subject, value)

    def add_extra(self, event: Fields, values_tag: uint64_t, tracks_tag: uint64_t) -> cython.int:
        """Any event may have values for further tracks, which it lists or which the sequence's defaults do."""
        values: Repeated = repeated(event, values_tag)
        tracks: Repeated = repeated(event, tracks_tag)
        has_track: cython.bint = next_value(cython.address(tracks))
        if not has_track:
            tracks = repeated(self.sequences.message(self.sequences.current.event_defaults, event.faults), tracks_tag)
            has_track = next_value(cython.address(tracks))
        while next_value(cython.address(values)):
            self.add(
                tracks.value if has_track else 0,
                as_double(values.value) if values_tag & 7 == FIXED64 else cython.cast(int64_t, values.value),
            )
            has_track = next_value(cython.address(tracks))
        return 0

    def add_legacy(
        self, pid: int32_t, name: int32_t, key: int32_t, value: cython.pointer[cython.const[Fields]]
    ) -> cython.int:
        """Each annotation of a legacy counter is a series of its process."""
        number: cython.double
        if value.tag == wire.ANNOTATION_DOUBLE:
            number = as_double(value.value)
        elif value.tag == wire.ANNOTATION_INT:
            number = cython.cast(int64_t, value.value)
        elif value.tag == wire.ANNOTATION_UINT:
            number = value.value
        else:
            self.trackless += 1
            return 0
        self.scratch.size = 0
        self.sequences.append_to(self.scratch, name)
        self.scratch.append_byte(ord(" "))
        self.sequences.append_to(self.scratch, key)
        both: Span = Span(self.scratch.data, self.scratch.data + self.scratch.size)
        subject: int32_t = self.points.named(Subject(0, ATRACE, 0, pid, self.sequences.current.machine), both)
        return self.points.add_value(self.sequences.time, self.sequences.clock, subject, number)

    def gpu_counters(self, event: Fields) -> cython.int:
        """The counters' ids hold on their machine, or else within the interned descriptor that the event names."""
        machine: int32_t = self.sequences.current.machine
        scope: uint64_t = machine
        gpu: int32_t = find(event, wire.GPU_COUNTERS_GPU).value
        descriptor: Fields = find(event, wire.GPU_COUNTERS_DESCRIPTOR)
        interned: int32_t = self.sequences.interned(wire.GPU_DESCRIPTORS, find(event, wire.GPU_COUNTERS_IID).value)
        if interned:
            # Interning moves the strings.
            self.scratch.size = 0
            self.sequences.append_to(self.scratch, interned)
            entry: Fields = fields_of(self.scratch.data, self.scratch.size, event.faults)
            descriptor, scope = find(entry, wire.ENTRY_TEXT), cython.cast(uint64_t, interned) << 32
            gpu = find(entry, wire.GPU_COUNTERS_GPU).value
        self.specify(inside(cython.address(descriptor)), scope)
        while next_field(cython.address(event)):
            if event.tag != wire.GPU_COUNTER:
                continue
            counter: Fields = inside(cython.address(event))
            id: uint32_t = find(counter, wire.GPU_COUNTER_ID).value
            real: Fields = find(counter, wire.GPU_COUNTER_DOUBLE)
            whole: int64_t = find(counter, wire.GPU_COUNTER_INT).value
            value: cython.double = as_double(real.value) if real.tag else whole
            specified: int64_t = max(self.specifications.slot(scope, id)[0], 0)
            subject: int32_t = self.points.subject(Subject(id, GPU_COUNTER, specified >> 1, gpu, machine))
            if specified & 1:
                self.points.add_value(self.sequences.time, self.sequences.clock, subject, value)
            else:
                self.add_backwards(subject, value)
        return 0

    def specify(self, descriptor: Fields, scope: uint64_t) -> cython.int:
        """Notes each counter's specification as a string, and in the lowest bit whether its values look forwards."""
        while next_field(cython.address(descriptor)):
            if descriptor.tag == wire.GPU_SPECIFICATION:
                own: Fields = inside(cython.address(descriptor))
                specified: int64_t = self.sequences.string(descriptor)
                specified = specified << 1 | (find(own, wire.GPU_COUNTER_DIRECTION).value == wire.LOOKS_FORWARDS)
                self.specifications.slot(scope, cython.cast(uint32_t, find(own, wire.GPU_COUNTER_ID).value))[0] = (
                    specified
                )
        return 0

    def add_backwards(self, subject: int32_t, value: cython.double) -> cython.int:
        """The value was measured since the reading before, so its point lies there."""
        offset: cython.pointer[int64_t] = self.latest_offsets.slot(0, subject)
        is_first: cython.bint = offset[0] < 0
        if is_first:
            offset[0] = self.latest.size
            self.latest.extend(cython.sizeof(Point))
        latest = cython.cast(cython.pointer[Point], self.latest.data + offset[0])
        if not is_first:
            self.points.add_value(latest.time, latest.clock, subject, value)
        latest[0] = Point(self.sequences.time, value, self.sequences.clock, subject)
        return 0

    def finish(self) -> None:
        """Ends each series that looks backwards at its last reading."""
        latest = cython.cast(cython.pointer[Point], self.latest.data)
        count: int64_t = self.latest.size // cython.sizeof(Point)
        at: int64_t
        for at in range(count):
            self.points.add_value(latest[at].time, latest[at].clock, latest[at].subject, latest[at].value)
