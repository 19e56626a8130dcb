# mypy: disable-error-code="valid-type, untyped-decorator, attr-defined, index, has-type, operator"
"""Walks the packets of a trace, and hands each payload to its reader."""

import re
from enum import Enum, auto

import cython
from cython.cimports.libc.stdint import int32_t, int64_t, uint32_t, uint64_t
from cython.cimports.libc.string import memset
from cython.cimports.zonestore.formats.ftrace._events import Events
from cython.cimports.zonestore.formats.ftrace.records import BatchEvent
from cython.cimports.zonestore.formats.perfetto import wire
from cython.cimports.zonestore.formats.perfetto._events import EventReader
from cython.cimports.zonestore.formats.perfetto._sequences import Sequences
from cython.cimports.zonestore.native._buffers import Buffer, Interner
from cython.cimports.zonestore.native._protobuf import BYTES, Fields, fields_of, find, inside, next_field, read_varint

from zonestore.formats.source import HEAD_BYTES

PACKETS_TO_DETECT = cython.declare(int64_t, 1024)
MOST_PACKET_BYTES = cython.declare(uint64_t, 128 << 20)
LONGEST_VARINT = cython.declare(int64_t, 10)


class Stop(Enum):
    """Why parsing stopped."""

    NEEDS_DATA = auto()
    FULL = auto()
    DAMAGED = auto()
    ZLIB = auto()
    ZSTD = auto()


def are_packets(head: bytes) -> bool:
    """Whether a file starts with packets. It has no magic number, and text or another protobuf may start alike."""
    faults: int64_t = 0
    data: cython.p_const_uchar = head
    rest: Fields = fields_of(data, len(head), cython.address(faults))
    packets: int64_t = 0
    is_familiar: cython.bint = False
    while packets < PACKETS_TO_DETECT and rest.at < rest.end and rest.at[0] == wire.PACKET:
        rest.at += 1
        if not read_varint(cython.address(rest), cython.address(rest.value)) or rest.value > MOST_PACKET_BYTES:
            break
        size: int64_t = min(rest.value, cython.cast(uint64_t, rest.end - rest.at))
        packet: Fields = fields_of(rest.at, size, rest.faults)
        if packet.at < packet.end and size < cython.cast(int64_t, rest.value):
            # Of a packet that outlasts the head, the first fields and the one that is cut can still tell.
            field: Fields = packet
            while next_field(cython.address(field)) and not is_perfetto_field(field.tag):
                packet = field
            read_varint(cython.address(packet), cython.address(packet.tag))
            is_familiar |= len(head) >= HEAD_BYTES and is_perfetto_field(packet.tag)
            break
        while next_field(cython.address(packet)):
            is_familiar |= is_perfetto_field(packet.tag)
        if faults:
            break
        rest.at += size
        rest.at += rest.at < rest.end and not rest.at[0]
        packets += 1
    # Text passes for a packet now and then, but has none of the control characters that tags and lengths are.
    return is_familiar and bool(re.search(rb"[\0-\x08\x0e-\x1a]", head[: min(rest.at - data + 16, 4096)]))


@cython.cfunc
def is_perfetto_field(tag: uint64_t) -> cython.bint:
    return tag in (
        wire.SEQUENCE_ID,
        wire.TRACK_EVENT,
        wire.TRACK_DESCRIPTOR,
        wire.CLOCK_SNAPSHOT,
        wire.RENDER_STAGE,
        wire.FTRACE_EVENTS,
        wire.ZLIB_PACKETS,
        wire.ZSTD_PACKETS,
    )


@cython.cfunc
@cython.nogil
@cython.exceptval(-1)
def read_bundle(bundle: Fields, events: Events, last_shift_ns: cython.pointer[int64_t]) -> cython.int:
    """A bundle on another clock than boot time relates the two, or else relies on the last one that did."""
    shift_ns: int64_t = 0
    if find(bundle, wire.BUNDLE_CLOCK).value:
        boot: Fields = find(bundle, wire.BUNDLE_BOOT_NS)
        if boot.tag:
            last_shift_ns[0] = boot.value - find(bundle, wire.BUNDLE_FTRACE_NS).value
        shift_ns = last_shift_ns[0]
    while next_field(cython.address(bundle)):
        events.gaps += bundle.tag == wire.BUNDLE_LOST and bundle.value != 0
        if bundle.tag != wire.BUNDLE_EVENT:
            continue
        faults: int64_t = bundle.faults[0]
        event: Fields = inside(cython.address(bundle))
        payload: Fields = event
        time_ns: int64_t = shift_ns
        tid: int32_t = 0
        while next_field(cython.address(event)):
            if event.tag == wire.FTRACE_TIMESTAMP:
                time_ns = event.value + shift_ns
            elif event.tag == wire.FTRACE_TID:
                tid = event.value
            elif event.tag & 7 == BYTES:
                payload = event
        if bundle.faults[0] != faults:
            continue
        if payload.tag == wire.FTRACE_PRINT:
            payload = find(inside(cython.address(payload)), wire.PRINT_TEXT)
            events.marker(time_ns, tid, payload.data, payload.value)
        elif wire.FTRACE_QUEUED <= payload.tag <= wire.FTRACE_RETIRED:
            read_batch_event(payload, time_ns, tid, events.batch_events)
        else:
            events.others += 1
    return 0


@cython.cfunc
@cython.nogil
@cython.exceptval(-1)
def read_batch_event(payload: Fields, time_ns: int64_t, tid: int32_t, out: Buffer) -> cython.int:
    batch: Fields = inside(cython.address(payload))
    event = cython.declare(BatchEvent)
    memset(cython.address(event), 0, cython.sizeof(BatchEvent))
    event.time_ns, event.tid, event.step = time_ns, tid, payload.tag >> 3
    event.context, event.number = find(batch, wire.BATCH_CONTEXT).value, find(batch, wire.BATCH_NUMBER).value
    if payload.tag == wire.FTRACE_SYNC:
        event.ticks = find(batch, wire.SYNC_TICKS).value
    elif payload.tag == wire.FTRACE_SUBMITTED:
        event.ticks = find(batch, wire.SUBMITTED_TICKS).value
    elif payload.tag == wire.FTRACE_RETIRED:
        event.ticks, event.retire = find(batch, wire.RETIRED_START).value, find(batch, wire.RETIRED_END).value
        event.priority, event.active = find(batch, wire.RETIRED_PRIORITY).value, find(batch, wire.RETIRED_ACTIVE).value
    return out.append(cython.address(event), cython.sizeof(BatchEvent))


@cython.final
@cython.cclass
class Parser:
    """Descriptors are few but often repeated: each distinct one is kept as a field number (one byte) and a message."""

    sequences = cython.declare(Sequences, visibility="readonly")
    events = cython.declare(EventReader, visibility="readonly")
    descriptors = cython.declare(Interner, visibility="readonly")
    stray_bytes = cython.declare(int64_t, visibility="readonly")
    damaged = cython.declare(int64_t, visibility="readonly")
    stateless = cython.declare(int64_t, visibility="readonly")
    others = cython.declare(int64_t, visibility="readonly")
    kernel: Events
    scratch: Buffer
    batch_bytes: int64_t
    ftrace_shift_ns: int64_t
    faults: int64_t
    compressed: Fields

    def __cinit__(self, kernel: Events, batch_bytes: int64_t) -> None:
        self.sequences, self.descriptors, self.scratch = Sequences(), Interner(), Buffer()
        self.events, self.kernel, self.batch_bytes = EventReader(self.sequences), kernel, batch_bytes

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
        return Stop.DAMAGED if is_damaged else Stop.FULL if self.is_full() else Stop.NEEDS_DATA, rest.at - first, b""

    @cython.cfunc
    @cython.inline
    @cython.nogil
    @cython.exceptval(check=False)
    def is_full(self) -> cython.bint:
        held: int64_t = self.kernel.markers.size + self.kernel.batch_events.size + self.events.slices.rows.size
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
        flags: uint64_t = 0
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
            elif packet.tag in (wire.TRACK_EVENT, wire.RENDER_STAGE, wire.FTRACE_EVENTS):
                payload_tag, payload, payload_size = packet.tag, packet.data, packet.value
            elif packet.tag == wire.ZLIB_PACKETS or packet.tag == wire.ZSTD_PACKETS:
                self.compressed.tag, self.compressed.data, self.compressed.value = packet.tag, packet.data, packet.value
                return 0
            elif packet.tag in (
                wire.INTERNED_DATA,
                wire.PACKET_DEFAULTS,
                wire.CLOCK_SNAPSHOT,
                wire.TRACK_DESCRIPTOR,
                wire.THREAD_DESCRIPTOR,
                wire.PROCESS_DESCRIPTOR,
                wire.PROCESS_TREE,
            ):
                changes_state = True
        if self.faults:
            return 0

        if sequence != self.sequences.current.id:
            self.sequences.select(sequence)
        if flags & wire.FLAG_CLEARED:
            self.sequences.clear()
        elif follows_loss:
            self.sequences.current.is_valid = False
        if flags & wire.FLAG_NEEDS_STATE and not self.sequences.current.is_valid:
            self.stateless += 1
            return 0
        if changes_state:
            self.apply_state(fields_of(data, size, packet.faults))
        self.sequences.set_time(timestamp, clock or self.sequences.current.default_clock)
        if payload_tag == wire.TRACK_EVENT:
            return self.events.track_event(payload, payload_size, packet.faults)
        if payload_tag == wire.RENDER_STAGE:
            return self.events.render_stage(fields_of(payload, payload_size, packet.faults))
        if payload_tag == wire.FTRACE_EVENTS:
            bundle: Fields = fields_of(payload, payload_size, packet.faults)
            return read_bundle(bundle, self.kernel, cython.address(self.ftrace_shift_ns))
        self.others += not changes_state and not flags & wire.FLAG_CLEARED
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
                thread: Fields = find(inside(field), wire.TRACK_THREAD)
                if thread.tag:
                    self.sequences.set_thread(inside(cython.address(thread)), False)
            if packet.tag in (
                wire.TRACK_DESCRIPTOR,
                wire.THREAD_DESCRIPTOR,
                wire.PROCESS_DESCRIPTOR,
                wire.PROCESS_TREE,
            ):
                self.scratch.size = 0
                self.scratch.append_byte(packet.tag >> 3)
                self.scratch.append(packet.data, packet.value)
                self.descriptors.intern(self.scratch.data, self.scratch.size)
        return 0
