# mypy: disable-error-code="valid-type, untyped-decorator, attr-defined, index, has-type, operator"
"""Walks the packets of a trace, and hands each payload to its reader."""

from enum import Enum, auto

import cython
from cython.cimports.libc.stdint import int32_t, int64_t, uint8_t, uint32_t, uint64_t
from cython.cimports.zonestore.formats.ftrace._events import Events
from cython.cimports.zonestore.formats.perfetto import wire
from cython.cimports.zonestore.formats.perfetto._bundles import BundleReader
from cython.cimports.zonestore.formats.perfetto._events import EventReader
from cython.cimports.zonestore.formats.perfetto._samples import SampleReader
from cython.cimports.zonestore.formats.perfetto._sequences import Sequences
from cython.cimports.zonestore.formats.perfetto._stages import StageReader
from cython.cimports.zonestore.formats.perfetto._statistics import StatisticsReader
from cython.cimports.zonestore.native._buffers import Buffer, Interner
from cython.cimports.zonestore.native._protobuf import (
    Fields,
    fields_of,
    find,
    inside,
    next_field,
    put_bytes,
    put_number,
    read_varint,
)

MOST_PACKET_BYTES = cython.declare(uint64_t, 128 << 20)
LONGEST_VARINT = cython.declare(int64_t, 10)


class Stop(Enum):
    """Why parsing stopped."""

    NEEDS_DATA = auto()
    FULL = auto()
    DAMAGED = auto()
    ZLIB = auto()
    ZSTD = auto()


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def is_descriptor(tag: uint64_t) -> cython.bint:
    return tag in (
        wire.TRACK_DESCRIPTOR,
        wire.THREAD_DESCRIPTOR,
        wire.PROCESS_DESCRIPTOR,
        wire.PROCESS_TREE,
        wire.SYSTEM_INFO,
        wire.GPU_INFO,
        wire.EXTENSION_DESCRIPTOR,
        wire.REMOTE_CLOCK_SYNC,
        wire.MODULE_SYMBOLS,
    )


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def is_payload(tag: uint64_t) -> cython.bint:
    return tag in (
        wire.TRACK_EVENT,
        wire.RENDER_STAGE,
        wire.FTRACE_EVENTS,
        wire.PERF_SAMPLE,
        wire.STREAMING_PROFILE,
        wire.ANDROID_LOG,
        wire.GPU_COUNTERS,
        wire.SYSTEM_STATISTICS,
        wire.PROCESS_STATISTICS,
        wire.BATTERY_COUNTERS,
        wire.POWER_RAILS,
    )


@cython.final
@cython.cclass
class Parser:
    """Descriptors are few but often repeated: each distinct one is kept as a packet, with its machine's number as id.

    `bundles` has a reader for each machine with ftrace events, by its number. The host's fills `kernel`.
    """

    sequences = cython.declare(Sequences, visibility="readonly")
    events = cython.declare(EventReader, visibility="readonly")
    descriptors = cython.declare(Interner, visibility="readonly")
    stray_bytes = cython.declare(int64_t, visibility="readonly")
    damaged = cython.declare(int64_t, visibility="readonly")
    stateless = cython.declare(int64_t, visibility="readonly")
    others = cython.declare(int64_t, visibility="readonly")
    losses = cython.declare(int64_t, visibility="readonly")
    bundles = cython.declare(dict, visibility="readonly")
    samples = cython.declare(SampleReader, visibility="readonly")
    statistics = cython.declare(StatisticsReader, visibility="readonly")
    stages: StageReader
    # That of the last bundle, and its machine.
    bundle_reader: BundleReader
    bundle_machine: int32_t
    scratch: Buffer
    batch_bytes: int64_t
    kernel_bytes: int64_t
    session: int64_t
    faults: int64_t
    compressed: Fields
    has_field = cython.declare(uint8_t[256])

    def __cinit__(self, kernel: Events, batch_bytes: int64_t) -> None:
        self.sequences, self.descriptors, self.scratch = Sequences(), Interner(), Buffer()
        self.events, self.batch_bytes, self.session = EventReader(self.sequences), batch_bytes, 1
        self.stages = StageReader(self.sequences, self.events.slices, self.events.annotations)
        self.samples = SampleReader(self.sequences)
        self.statistics = StatisticsReader(self.sequences, self.events.counters.points)
        self.bundle_reader = BundleReader(kernel)
        self.bundles = {0: self.bundle_reader}

    def unread_fields(self) -> set[int]:
        """The numbers of the fields that packets had and that were passed over."""
        return {number for number in range(1, 256) if self.has_field[number]}

    def parse(self, data: bytes, at: int64_t) -> tuple[Stop, int, bytes]:
        """Reads packets from `at`. Returns why it stopped, where to go on, and any compressed packets."""
        first: cython.p_const_uchar = data
        rest: Fields = fields_of(first + at, len(data) - at, cython.address(self.faults))
        is_damaged: cython.bint = False
        self.compressed.tag = 0
        with cython.nogil:
            while rest.at < rest.end and not self.compressed.tag and not self.is_full():
                if not rest.at[0]:
                    self.stray_bytes += 1
                    rest.at += 1
                    continue
                packet: Fields = fields_of(rest.at + 1, rest.end - rest.at - 1, rest.faults)
                has_size: cython.bint = read_varint(cython.address(packet), cython.address(packet.value))
                is_damaged = rest.at[0] != wire.PACKET or (
                    packet.value > MOST_PACKET_BYTES if has_size else packet.end - packet.at >= LONGEST_VARINT
                )
                if is_damaged or not has_size or packet.value > cython.cast(uint64_t, packet.end - packet.at):
                    break
                rest.at = packet.at + packet.value
                self.faults = 0
                self.packet(packet.at, packet.value)
                self.damaged += self.faults != 0
        if self.compressed.tag:
            stop = Stop.ZLIB if self.compressed.tag == wire.ZLIB_PACKETS else Stop.ZSTD
            return stop, rest.at - first, self.compressed.data[: self.compressed.value]
        if self.is_full() and not is_damaged:
            self.kernel_bytes = 0
            return Stop.FULL, rest.at - first, b""
        return Stop.DAMAGED if is_damaged else Stop.NEEDS_DATA, rest.at - first, b""

    @cython.cfunc
    @cython.inline
    @cython.nogil
    @cython.exceptval(check=False)
    def is_full(self) -> cython.bint:
        held: int64_t = self.kernel_bytes + self.events.slices.rows.size + self.events.flows.rows.size
        held += self.events.counters.points.rows.size + self.samples.entries.rows.size
        held += self.events.marks.entries.held_bytes()
        return held + self.events.slices.args.bytes.size + self.events.slices.links.bytes.size >= self.batch_bytes

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(-1)
    def packet(self, data: cython.p_const_uchar, size: int64_t) -> cython.int:
        # Here and for each event, messages are passed as a pointer and a size. Copying `Fields` stalls the processor.
        packet: Fields = fields_of(data, size, cython.address(self.faults))
        payload_tag: uint64_t = 0
        payload: cython.p_const_uchar = data
        payload_size: int64_t = 0
        timestamp: uint64_t = 0
        clock: uint32_t = 0
        sequence: uint32_t = 0
        machine: uint32_t = 0
        flags: uint64_t = 0
        is_first: cython.bint = False
        has_snapshot: cython.bint = False
        follows_loss: cython.bint = False
        changes_state: cython.bint = False
        while next_field(cython.address(packet)):
            if packet.tag == wire.TIMESTAMP:
                timestamp = packet.value
            elif packet.tag == wire.TIMESTAMP_CLOCK:
                clock = packet.value
            elif packet.tag == wire.SEQUENCE_ID:
                sequence = packet.value
            elif packet.tag == wire.SEQUENCE_FLAGS:
                flags |= packet.value
            elif packet.tag == wire.STATE_CLEARED:
                flags |= wire.FLAG_CLEARED if packet.value else 0
            elif packet.tag == wire.PREVIOUS_DROPPED:
                follows_loss = packet.value != 0
            elif is_payload(packet.tag):
                payload_tag, payload, payload_size = packet.tag, packet.data, packet.value
            elif packet.tag == wire.ZLIB_PACKETS or packet.tag == wire.ZSTD_PACKETS:
                self.compressed.tag, self.compressed.data, self.compressed.value = packet.tag, packet.data, packet.value
                return 0
            elif packet.tag == wire.CLOCK_SNAPSHOT:
                changes_state = has_snapshot = True
            elif packet.tag == wire.INTERNED_DATA or packet.tag == wire.PACKET_DEFAULTS or is_descriptor(packet.tag):
                changes_state = True
            elif packet.tag == wire.MACHINE_ID:
                machine = packet.value
            elif packet.tag == wire.FIRST_ON_SEQUENCE:
                is_first = packet.value != 0
            elif packet.tag == wire.TRACE_CONFIG:
                self.session += 1
            elif packet.tag >> 3 < 256:
                self.has_field[packet.tag >> 3] = True
        if self.faults:
            return 0

        if sequence != self.sequences.current.id or machine != self.sequences.current.machine_id:
            self.sequences.select(machine, sequence)
        # A sequence's first packet also says that it follows a loss. In joined files, each session has such a first.
        if follows_loss and not is_first and self.sequences.current.session == self.session:
            self.losses += 1
        self.sequences.current.session = self.session
        if flags & wire.FLAG_CLEARED:
            self.sequences.clear()
        elif follows_loss:
            self.sequences.current.is_valid = False
        if flags & wire.FLAG_NEEDS_STATE and not self.sequences.current.is_valid:
            self.stateless += 1
            return 0
        if changes_state:
            self.apply_state(fields_of(data, size, packet.faults))
        if payload_tag or not has_snapshot:  # a snapshot's own timestamp moves no incremental clock
            self.sequences.set_time(timestamp, clock or self.sequences.current.default_clock)
        if payload_tag == wire.TRACK_EVENT:
            return self.events.track_event(payload, payload_size, packet.faults)
        if payload_tag:
            return self.payload(payload_tag, fields_of(payload, payload_size, packet.faults))
        self.others += not changes_state and not flags & wire.FLAG_CLEARED
        return 0

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(-1)
    def payload(self, tag: uint64_t, payload: Fields) -> cython.int:
        if tag == wire.RENDER_STAGE:
            self.stages.render_stage(payload)
        elif tag == wire.FTRACE_EVENTS:
            self.bundle(payload)
        elif tag == wire.PERF_SAMPLE:
            self.samples.perf_sample(payload)
        elif tag == wire.STREAMING_PROFILE and self.sequences.current.has_legacy_time:
            self.samples.streaming_profile(payload)
        elif tag == wire.STREAMING_PROFILE:
            self.stateless += 1
        elif tag == wire.ANDROID_LOG:
            self.events.marks.android_log(payload)
        elif tag == wire.GPU_COUNTERS:
            self.events.counters.gpu_counters(payload)
        elif tag == wire.SYSTEM_STATISTICS:
            self.statistics.system(payload)
        elif tag == wire.PROCESS_STATISTICS:
            self.statistics.processes(payload)
        elif tag == wire.BATTERY_COUNTERS:
            self.statistics.battery(payload)
        else:
            self.statistics.rails(payload)
        return 0

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(-1)
    def bundle(self, bundle: Fields) -> cython.int:
        if self.sequences.current.machine != self.bundle_machine:
            self.bundle_machine = self.sequences.current.machine
            with cython.gil:
                if self.bundle_machine not in self.bundles:
                    self.bundles[self.bundle_machine] = BundleReader(Events())
                self.bundle_reader = self.bundles[self.bundle_machine]
        self.kernel_bytes -= self.bundle_reader.events.held_bytes()
        self.bundle_reader.read(bundle)
        self.kernel_bytes += self.bundle_reader.events.held_bytes()
        return 0

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(-1)
    def apply_state(self, packet: Fields) -> cython.int:
        field: cython.pointer[Fields] = cython.address(packet)
        while next_field(field):
            if packet.tag == wire.INTERNED_DATA:
                self.sequences.add_interned(inside(field))
            elif packet.tag == wire.PACKET_DEFAULTS:
                self.sequences.set_defaults(inside(field))
            elif packet.tag == wire.CLOCK_SNAPSHOT:
                self.sequences.add_snapshot(inside(field))
            elif packet.tag == wire.THREAD_DESCRIPTOR:
                self.sequences.set_thread(inside(field), True)
            elif packet.tag == wire.TRACK_DESCRIPTOR:
                self.events.counters.describe(inside(field))
                thread: Fields = find(inside(field), wire.TRACK_THREAD)
                if thread.tag:
                    self.sequences.set_thread(inside(cython.address(thread)), False)
            if is_descriptor(packet.tag):
                self.scratch.size = 0
                put_number(self.scratch, wire.MACHINE_ID, self.sequences.current.machine)
                put_bytes(self.scratch, packet.tag, packet.data, packet.value)
                self.descriptors.intern(self.scratch.data, self.scratch.size)
        return 0
