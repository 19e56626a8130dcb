# mypy: disable-error-code="valid-type, untyped-decorator, attr-defined, index, has-type, operator"
"""What a packet inherits from earlier ones of its sequence: interned strings, defaults, a thread and clocks."""

import cython
from cython.cimports.libc.stdint import int32_t, int64_t, uint32_t, uint64_t
from cython.cimports.libc.string import memset
from cython.cimports.zonestore.formats.perfetto import wire
from cython.cimports.zonestore.formats.perfetto.records import Clock, Location, Reading, Sequence
from cython.cimports.zonestore.native._buffers import Buffer, Interner
from cython.cimports.zonestore.native._maps import PairMap
from cython.cimports.zonestore.native._protobuf import Fields, fields_of, find, inside, next_field
from cython.cimports.zonestore.native.spans import Span

from zonestore.formats.perfetto.records import KNOWN_STRINGS
from zonestore.model.errors import InputError

MOST_MACHINES = cython.declare(int64_t, 4096)


class Sequences:
    """All methods but `select` act on the selected sequence. Strings, locations and clocks are numbered per file."""

    def __cinit__(self) -> None:
        self.sequences, self.clocks, self.readings = Buffer(), Buffer(), Buffer()
        self.meanings, self.machine_ids, self.machine_numbers = Buffer(), Buffer(), PairMap()
        self.sequence_ids, self.interned_ids, self.clock_ids = PairMap(), PairMap(), PairMap()
        self.strings, self.locations = Interner(), Interner()
        for known, meaning in KNOWN_STRINGS.items():
            text: bytes = known.encode()
            self.strings.intern(cython.cast(cython.p_char, text), len(text))
            self.meanings.append_byte(meaning)
        self.location(fields_of(cython.NULL, 0, cython.NULL))
        self.select(0, 0)
        self.clock_of(0, False)

    def select(self, machine_id: uint32_t, id: uint32_t) -> cython.int:
        number: cython.pointer[int64_t] = self.sequence_ids.slot(machine_id, id)
        if number[0] < 0:
            number[0] = self.sequences.size // cython.sizeof(Sequence)
            new = cython.cast(cython.pointer[Sequence], self.sequences.extend(cython.sizeof(Sequence)))
            memset(new, 0, cython.sizeof(Sequence))
            new.id, new.machine_id, new.machine, new.number = id, machine_id, self.machine_of(machine_id), number[0]
        self.current = cython.cast(cython.pointer[Sequence], self.sequences.data) + number[0]
        return 0

    def machine_of(self, id: uint32_t) -> int32_t:
        number: cython.pointer[int64_t] = self.machine_numbers.slot(0, id)
        if number[0] < 0:
            number[0] = self.machine_ids.size // 8
            self.machine_ids.append_int64(id)
        if number[0] >= MOST_MACHINES:
            with cython.gil:
                raise InputError(f"the trace has more than {MOST_MACHINES:,} machines")
        return number[0]

    def clear(self) -> cython.void:
        sequence: cython.pointer[Sequence] = self.current
        sequence.default_track = sequence.default_clock = sequence.legacy_us = sequence.pid = sequence.tid = 0
        sequence.has_thread = sequence.has_legacy_time = False
        sequence.event_defaults = 0
        sequence.generation, sequence.is_valid = sequence.generation + 1, True

    def set_defaults(self, defaults: Fields) -> cython.int:
        for_events: Fields = find(defaults, wire.TRACK_EVENT)
        self.current.default_clock = find(defaults, wire.TIMESTAMP_CLOCK).value
        self.current.default_track = find(inside(cython.address(for_events)), wire.EVENT_TRACK).value
        self.current.event_defaults = self.string(for_events)
        return 0

    def set_thread(self, thread: Fields, is_legacy: cython.bint) -> cython.void:
        """Of the threads that track descriptors tell of, a sequence describes its own first."""
        if is_legacy or not self.current.has_thread:
            self.current.pid, self.current.tid = (
                find(thread, wire.THREAD_PID).value,
                find(thread, wire.THREAD_TID).value,
            )
            self.current.has_thread = True
        if is_legacy:
            self.current.legacy_us, self.current.has_legacy_time = find(thread, wire.THREAD_REFERENCE_US).value, True

    def add_interned(self, data: Fields) -> cython.int:
        value: uint32_t
        while next_field(cython.address(data)):
            if data.tag == wire.LOCATIONS:
                value = self.location(inside(cython.address(data)))
            elif data.tag == wire.GRAPHICS_CONTEXTS:
                value = find(inside(cython.address(data)), wire.ENTRY_PID).value & 0x7FFFFFFF
            elif data.tag in (
                wire.CATEGORIES,
                wire.EVENT_NAMES,
                wire.ANNOTATION_NAMES,
                wire.ANNOTATION_STRINGS,
                wire.TYPE_NAMES,
                wire.GPU_SPECIFICATIONS,
                wire.LAUNCH_ARG_NAMES,
                wire.MESSAGE_BODIES,
                wire.FUNCTION_NAMES,
                wire.SOURCE_PATHS,
                wire.MAPPING_PATHS,
                wire.BUILD_IDS,
            ):
                value = self.string(find(inside(cython.address(data)), wire.ENTRY_TEXT))
            elif data.tag in (wire.STACKS, wire.FRAMES, wire.MAPPINGS, wire.GPU_DESCRIPTORS):
                value = self.string(data)
            else:
                continue
            iid: uint64_t = find(inside(cython.address(data)), wire.ENTRY_IID).value
            slot: cython.pointer[int64_t] = self.interned_ids.slot(data.tag << 32 | self.current.number, iid)
            slot[0] = cython.cast(int64_t, self.current.generation) << 32 | value
        return 0

    def interned(self, table: uint64_t, iid: uint64_t) -> int32_t:
        """What an id stands for in the table with this tag. An unknown one gives 0, the empty string."""
        entry: int64_t = self.interned_ids.slot(table << 32 | self.current.number, iid)[0]
        if entry >> 32 == self.current.generation:
            return cython.cast(int32_t, entry)
        self.unknown_ids += iid != 0 and table != wire.GRAPHICS_CONTEXTS
        return 0

    def string(self, field: Fields) -> int32_t:
        return self.strings.intern(field.data, field.value)

    def text(self, string: int32_t, size: cython.pointer[int64_t]) -> cython.p_const_uchar:
        ends: cython.pointer[int64_t] = cython.cast(cython.pointer[int64_t], self.strings.texts.ends.data)
        size[0] = ends[string + 1] - ends[string]
        return self.strings.texts.bytes.data + ends[string]

    def span(self, string: int32_t) -> Span:
        """It lasts until the next string is interned."""
        size: int64_t = 0
        text: cython.p_const_uchar = self.text(string, cython.address(size))
        return Span(text, text + size)

    def message(self, string: int32_t, faults: cython.pointer[int64_t]) -> Fields:
        """Likewise, for a message that is kept as a string."""
        text: Span = self.span(string)
        return fields_of(text.at, text.end - text.at, faults)

    def append_to(self, out: Buffer, string: int32_t) -> cython.int:
        text: Span = self.span(string)
        return out.append(text.at, text.end - text.at)

    def location(self, location: Fields) -> int32_t:
        parts: Location = Location(
            file=self.string(find(location, wire.LOCATION_FILE)),
            function=self.string(find(location, wire.LOCATION_FUNCTION)),
            line=find(location, wire.LOCATION_LINE).value,
        )
        return self.locations.intern(cython.address(parts), cython.sizeof(Location))

    def clock_of(self, id: uint32_t, anew: cython.bint) -> int32_t:
        is_private: cython.bint = wire.FIRST_PRIVATE_CLOCK <= id <= wire.LAST_PRIVATE_CLOCK
        number: cython.pointer[int64_t] = self.clock_ids.slot(
            id, self.current.number if is_private else self.current.machine
        )
        if number[0] < 0 or (anew and is_private):
            number[0] = self.clocks.size // cython.sizeof(Clock)
            clock: Clock = Clock(
                id=id,
                machine=self.current.machine,
                unit_ns=id == 0,
                reading=0,
                total=0,
                generation=0,
                is_incremental=False,
            )
            self.clocks.append(cython.address(clock), cython.sizeof(Clock))
        return number[0]

    def add_snapshot(self, snapshot: Fields) -> cython.int:
        while next_field(cython.address(snapshot)):
            if snapshot.tag == wire.SNAPSHOT_TRACE_CLOCK:
                self.trace_clock = self.trace_clock or snapshot.value
            if snapshot.tag != wire.SNAPSHOT_CLOCK:
                continue
            entry: Fields = inside(cython.address(snapshot))
            reading: int64_t = find(entry, wire.CLOCK_READING).value
            stated: Clock = Clock(
                id=cython.cast(uint32_t, find(entry, wire.CLOCK_ID).value),
                machine=self.current.machine,
                unit_ns=find(entry, wire.CLOCK_UNIT_NS).value or 1,
                reading=reading,
                total=reading,
                generation=self.current.generation,
                is_incremental=find(entry, wire.CLOCK_INCREMENTAL).value != 0,
            )
            if not stated.id:
                continue
            number: int32_t = self.clock_of(stated.id, False)
            old: Clock = cython.cast(cython.pointer[Clock], self.clocks.data)[number]
            # A private clock that starts over, as in files joined end to end, has nothing to do with its past.
            if old.unit_ns and (old.is_incremental or old.generation != stated.generation or reading < old.reading):
                number = self.clock_of(stated.id, True)
            cython.cast(cython.pointer[Clock], self.clocks.data)[number] = stated
            taken: Reading = Reading(snapshot=self.snapshots, clock=number, time_ns=reading * stated.unit_ns)
            self.readings.append(cython.address(taken), cython.sizeof(Reading))
        self.snapshots += 1
        return 0

    def set_time(self, timestamp: uint64_t, clock_id: uint32_t) -> cython.int:
        """Sets `time` and `clock` as a row has them, and moves an incremental clock."""
        self.time, self.clock = timestamp, 0
        if not clock_id and not self.current.machine:
            return 0
        self.clock = self.clock_of(clock_id, False)
        clock: cython.pointer[Clock] = cython.cast(cython.pointer[Clock], self.clocks.data) + self.clock
        if clock.is_incremental:
            clock.total += self.time
            self.time = clock.total
        if clock.unit_ns:
            self.time *= clock.unit_ns
        else:
            self.clock = ~self.clock
        return 0

    def set_legacy_time(self, time_us: uint64_t) -> cython.int:
        self.time, self.clock = time_us * 1000, self.clock_of(wire.MONOTONIC, False)
        return 0
