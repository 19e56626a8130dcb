# mypy: disable-error-code="valid-type, untyped-decorator, attr-defined, index, has-type, name-defined, operator"
"""Turns the events of a plane into columns."""

from typing import Any

import cython
import numpy as np
from cython.cimports.libc.math import NAN, isnan
from cython.cimports.libc.stdint import int32_t, int64_t, uint8_t, uint64_t
from cython.cimports.libc.stdio import snprintf
from cython.cimports.libc.string import memcpy
from cython.cimports.zonestore.formats.xspace import _stats, wire
from cython.cimports.zonestore.formats.xspace._stats import Stat, Stats, extended
from cython.cimports.zonestore.native._buffers import Buffer, Texts
from cython.cimports.zonestore.native._hashing import mixed
from cython.cimports.zonestore.native._maps import Numbering, bucket_of, number_of
from cython.cimports.zonestore.native._protobuf import Fields, fields_of, find, inside, next_field, next_message

from zonestore.model import times

# Below all the values that stand for an unknown duration.
NEGATIVE = cython.declare(int64_t, times.UNTIMED - 1)
LATEST = cython.declare(int64_t, times.LATEST)
# What a row takes besides its arguments, once it is a zone.
ROW_BYTES = cython.declare(int64_t, 40)

# An entry of the table of event metadata: its row among the names, and the bytes of `kept` that hold its stats.
Metadata = cython.struct(row=int64_t, first=int64_t, end=int64_t)
# What the stats of a zone say about it. A key is 0 where there is none, and the two numbers are -1.
Facts = cython.struct(
    row=int64_t,
    correlation=int64_t,
    correlation_key=uint64_t,
    producer_key=uint64_t,
    consumer_key=uint64_t,
    step=int64_t,
    is_root=int32_t,
    is_async=int32_t,
)
FACTS = np.dtype(
    [
        *((name, "i8") for name in ("row", "correlation", "correlation_key", "producer_key", "consumer_key", "step")),
        *((name, "i4") for name in ("is_root", "is_async")),
    ]
)
# What an event with an address says about that block and its pool. `allocator` is a string. What it lacks is -1.
Block = cython.struct(
    address=uint64_t, bytes=int64_t, allocator=int64_t, device=int64_t, allocated=int64_t, reserved=int64_t
)
BLOCK = np.dtype(
    [("address", "u8"), *((name, "i8") for name in ("bytes", "allocator", "device", "allocated", "reserved"))]
)
# A value of a counter. `metadata` is a row among the names, and `stat` a string.
Point = cython.struct(metadata=int32_t, stat=int32_t, time_ns=int64_t, value=cython.double)
POINT = np.dtype([("metadata", "i4"), ("stat", "i4"), ("time_ns", "i8"), ("value", "f8")])


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def key_of(process: uint64_t, type: uint64_t, id: uint64_t) -> uint64_t:
    """Ids that are close give keys that are close, so that a search for some reads few row groups."""
    return mixed(mixed(process, type), 1) + id


@cython.final
@cython.cclass
class Rows:
    count = cython.declare(int64_t, visibility="readonly")
    metadata: Buffer
    shares: Buffer
    starts: Buffer
    durations: Buffer
    args: Texts

    def __cinit__(self) -> None:
        self.metadata, self.shares, self.starts, self.durations = Buffer(), Buffer(), Buffer(), Buffer()
        self.args = Texts()

    def take(self) -> tuple[Any, ...]:
        """The columns of `batches.Rows`."""
        self.count = 0
        numbers = (
            self.metadata.take(np.int32),
            self.shares.take(bool),
            self.starts.take(np.int64),
            self.durations.take(np.int64),
        )
        return *numbers, self.args.take(empty_is_null=True)


@cython.final
@cython.cclass
class Events:
    """Takes the plane's event metadata, and then its events. Keys of different `process` never match."""

    zones = cython.declare(Rows, visibility="readonly")
    # The events without a length, unless the plane is a device's.
    instants = cython.declare(Rows, visibility="readonly")
    facts = cython.declare(Buffer, visibility="readonly")
    # The host's events with an address once more, and a `Block` for each.
    addressed = cython.declare(Rows, visibility="readonly")
    blocks = cython.declare(Buffer, visibility="readonly")
    # While this is set, events become points and nothing else.
    are_counters = cython.declare(cython.bint, visibility="public")
    points = cython.declare(Buffer, visibility="readonly")
    # A row for each entry of the event metadata.
    names = cython.declare(Texts, visibility="readonly")
    categories = cython.declare(Texts, visibility="readonly")
    shared_args = cython.declare(Texts, visibility="readonly")
    damaged = cython.declare(int64_t, visibility="readonly")
    unnamed = cython.declare(int64_t, visibility="readonly")
    sums = cython.declare(int64_t, visibility="readonly")
    valueless = cython.declare(int64_t, visibility="readonly")
    stats: Stats
    ids: Numbering
    entries: Buffer
    kept: Buffer
    rows: int64_t
    on_device: cython.bint
    process: uint64_t

    def __cinit__(self, stats: Stats, on_device: bool, process: int) -> None:
        self.stats, self.on_device, self.process = stats, on_device, process
        self.zones, self.instants, self.names = Rows(), Rows(), Texts()
        self.categories, self.shared_args = Texts(), Texts()
        self.addressed, self.blocks, self.points = Rows(), Buffer(), Buffer()
        self.ids, self.entries, self.kept, self.facts = Numbering(), Buffer(), Buffer(), Buffer()

    def add_metadata(self, entries: cython.const[uint8_t][::1]) -> None:
        """Takes whole fields of the table."""
        if not entries.shape[0]:
            return
        entry: Fields = fields_of(cython.address(entries[0]), entries.shape[0], cython.address(self.damaged))
        with cython.nogil:
            while next_message(cython.address(entry)):
                metadata: Fields = find(inside(cython.address(entry)), wire.ENTRY_VALUE)
                self.hold_metadata(inside(cython.address(metadata)))
                self.define(find(inside(cython.address(entry)), wire.ENTRY_KEY).value)

    def add_events(self, events: cython.const[uint8_t][::1], timestamp_ns: int64_t, most_bytes: int64_t) -> int:
        """Takes whole fields of a line until the columns have this size, and returns how many bytes it took."""
        event: Fields = fields_of(cython.address(events[0]), events.shape[0], cython.address(self.damaged))
        # Far enough out to be reported, and near enough for an offset to be added.
        timestamp_ns = min(max(timestamp_ns, -LATEST - LATEST // 2), LATEST + LATEST // 2)
        with cython.nogil:
            while self.size() < most_bytes and next_message(cython.address(event)):
                self.add_event(cython.address(event), timestamp_ns)
        return event.at - cython.address(events[0])

    @cython.cfunc
    @cython.inline
    @cython.nogil
    @cython.exceptval(check=False)
    def size(self) -> int64_t:
        texts: int64_t = self.zones.args.bytes.size + self.instants.args.bytes.size
        return texts + self.blocks.size + self.points.size + ROW_BYTES * (self.zones.count + self.instants.count)

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(-1)
    def hold_metadata(self, metadata: Fields) -> cython.int:
        """Starts its name, and holds its stats. A name that is not the displayed one is the first of those."""
        name: Fields = find(metadata, wire.METADATA_NAME)
        shown: Fields = find(metadata, wire.METADATA_DISPLAY_NAME)
        self.stats.held.size = 0
        if not shown.value:
            shown = name
        elif name.value:
            self.stats.hold(Stat(_stats.LONG_NAME, wire.STAT_TEXT, name.value, name.data))
        self.names.bytes.append(shown.data, shown.value)
        while next_field(cython.address(metadata)):
            if metadata.tag == wire.METADATA_STAT:
                self.stats.add(cython.address(metadata))
        return 0

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(-1)
    def define(self, id: uint64_t) -> int32_t:
        """Makes an entry of the name that was started and the stats that are held."""
        first: int64_t = self.kept.size
        self.stats.keep(self.kept)
        category: cython.pointer[Stat] = self.stats.held_as(_stats.CATEGORY)
        if category and category.tag == wire.STAT_REFERENCE:
            self.stats.write_string(self.categories.bytes, category.value)
        self.stats.write(self.shared_args.bytes, 0)
        self.shared_args.end_row()
        self.names.end_row()
        self.categories.end_row()
        number: int32_t = number_of(self.ids, id)
        if self.entries.size == number * cython.cast(int64_t, cython.sizeof(Metadata)):
            self.entries.extend(cython.sizeof(Metadata))
        cython.cast(cython.pointer[Metadata], self.entries.data)[number] = Metadata(self.rows, first, self.kept.size)
        self.rows += 1
        return number

    @cython.cfunc
    @cython.inline
    @cython.nogil
    @cython.exceptval(-1)
    def entry_of(self, id: uint64_t) -> int32_t:
        """An id that the table lacks gets a substitute."""
        text = cython.declare(cython.char[32])
        number: int32_t = bucket_of(self.ids, id)[0] - 1
        if number < 0:
            self.unnamed += 1
            self.names.bytes.append(text, snprintf(text, 32, b"event %lld", cython.cast(cython.longlong, id)))
            return self.define(id)
        return number

    @cython.cfunc
    @cython.inline
    @cython.nogil
    @cython.exceptval(-1)
    def add_event(self, field: cython.pointer[cython.const[Fields]], timestamp_ns: int64_t) -> cython.int:
        id: uint64_t = 0
        offset_ps: int64_t = 0
        duration_ps: int64_t = 0
        is_sum: cython.bint = False
        damaged: int64_t = self.damaged
        event: Fields = inside(field)
        # Its own stats are held after those of its metadata, so they are read last, from here on.
        stats: cython.p_const_uchar = event.at
        has_stats: cython.bint = False
        while next_field(cython.address(event)):
            if event.tag == wire.EVENT_METADATA_ID:
                id = event.value
            elif event.tag == wire.EVENT_OFFSET_PS:
                offset_ps, is_sum = event.value, False
            elif event.tag == wire.EVENT_DURATION_PS:
                duration_ps = event.value
            elif event.tag == wire.EVENT_OCCURRENCES:
                is_sum = True
            elif event.tag == wire.EVENT_STAT:
                has_stats = True
            if not has_stats:
                stats = event.at
        self.sums += is_sum
        if is_sum or self.damaged > damaged:
            return 0

        self.stats.held.size = 0
        entry: int32_t = self.entry_of(id)
        metadata: Metadata = cython.cast(cython.pointer[Metadata], self.entries.data)[entry]
        at: int64_t = metadata.first
        while at < metadata.end:
            self.stats.hold(cython.cast(cython.pointer[Stat], self.kept.data + at)[0])
            at += cython.sizeof(Stat)
        event.at, self.stats.replaced = stats, False
        while next_field(cython.address(event)):
            if event.tag == wire.EVENT_STAT:
                self.stats.add(cython.address(event))

        # Both edges are rounded down, so that rounding makes no zones overlap.
        start_ns: int64_t = offset_ps // 1000 - (offset_ps % 1000 < 0)
        duration_ns: int64_t = duration_ps // 1000 + (duration_ps % 1000 + (offset_ps - start_ns * 1000)) // 1000
        start_ns += timestamp_ns
        if self.are_counters:
            return self.add_points(metadata.row, start_ns)
        if not duration_ps and not self.on_device:
            self.add_row(self.instants, cython.address(metadata), start_ns, 0)
        else:
            if self.stats.held.size:
                self.add_facts()
            self.add_row(self.zones, cython.address(metadata), start_ns, NEGATIVE if duration_ps < 0 else duration_ns)
        if self.stats.held.size and not self.on_device:
            self.add_block(cython.address(metadata), start_ns)
        return 0

    @cython.cfunc
    @cython.inline
    @cython.nogil
    @cython.exceptval(-1)
    def add_row(
        self, rows: Rows, metadata: cython.pointer[Metadata], start_ns: int64_t, duration_ns: int64_t
    ) -> cython.int:
        rows.count += 1
        cython.cast(cython.pointer[int32_t], extended(rows.metadata, 4))[0] = metadata.row
        shares: cython.bint = self.on_device and metadata.end > metadata.first and not self.stats.replaced
        extended(rows.shares, 1)[0] = shares
        cython.cast(cython.pointer[int64_t], extended(rows.starts, 8))[0] = start_ns
        cython.cast(cython.pointer[int64_t], extended(rows.durations, 8))[0] = duration_ns
        if self.stats.held.size:
            self.stats.write(rows.args.bytes, metadata.end - metadata.first if shares else 0)
        cython.cast(cython.pointer[int64_t], extended(rows.args.ends, 8))[0] = rows.args.bytes.size
        return 0

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(-1)
    def add_facts(self) -> cython.int:
        facts: Facts = Facts(self.zones.count, -1, 0, 0, 0, -1, False, False)
        number: uint64_t = 0
        type: uint64_t = 0
        process: uint64_t = 0
        if self.stats.number(_stats.CORRELATION, cython.address(number)):
            # No type of producer is -1.
            facts.correlation, facts.correlation_key = number, key_of(self.process, -1, number)
        if self.stats.number(_stats.PRODUCER_ID, cython.address(number)):
            self.stats.number(_stats.PRODUCER_TYPE, cython.address(type))
            facts.producer_key = key_of(self.process, type, number)
        if self.stats.number(_stats.CONSUMER_ID, cython.address(number)):
            self.stats.number(_stats.CONSUMER_TYPE, cython.address(type))
            if not (self.process and self.stats.number(_stats.CONSUMER_PROCESS, cython.address(process))):
                process = self.process
            facts.consumer_key = key_of(process, type, number)
        if self.stats.number(_stats.STEP_NUMBER, cython.address(number)):
            facts.step = number
            facts.is_root = self.stats.number(_stats.IS_ROOT, cython.address(number)) and number != 0
        facts.is_async = self.stats.number(_stats.IS_ASYNC, cython.address(number)) and number != 0
        if facts.correlation_key or facts.producer_key or facts.consumer_key or facts.step >= 0 or facts.is_async:
            self.facts.append(cython.address(facts), cython.sizeof(Facts))
        return 0

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(-1)
    def add_block(self, metadata: cython.pointer[Metadata], time_ns: int64_t) -> cython.int:
        address: uint64_t = 0
        if not self.stats.number(_stats.ADDRESS, cython.address(address)):
            return 0
        block: Block = Block(
            address,
            self.stats.amount(_stats.BLOCK_BYTES),
            self.stats.text(self.stats.held_as(_stats.ALLOCATOR)),
            max(self.stats.amount(_stats.INDEX_ON_HOST), self.stats.amount(_stats.DEVICE_ORDINAL)),
            self.stats.amount(_stats.BYTES_ALLOCATED),
            self.stats.amount(_stats.BYTES_RESERVED),
        )
        self.blocks.append(cython.address(block), cython.sizeof(Block))
        self.stats.hold_only(_stats.REQUESTED_BYTES, _stats.SHAPE)
        return self.add_row(self.addressed, metadata, time_ns, 0)

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(-1)
    def add_points(self, metadata: int32_t, time_ns: int64_t) -> cython.int:
        """One for each number. The other numbers of a hardware counter only describe it."""
        if self.stats.held_as(_stats.COUNTER_VALUE):
            self.stats.hold_only(_stats.COUNTER_VALUE, _stats.COUNTER_VALUE)
        stats: cython.pointer[Stat] = cython.cast(cython.pointer[Stat], self.stats.held.data)
        before: int64_t = self.points.size
        row: int64_t
        for row in range(self.stats.held.size // cython.cast(int64_t, cython.sizeof(Stat))):
            point: Point = Point(metadata, stats[row].name, time_ns, NAN)
            if stats[row].tag == wire.STAT_DOUBLE:
                memcpy(cython.address(point.value), cython.address(stats[row].value), 8)
            elif stats[row].tag == wire.STAT_SIGNED:
                point.value = cython.cast(int64_t, stats[row].value)
            elif stats[row].tag == wire.STAT_UNSIGNED:
                point.value = stats[row].value
            if not isnan(point.value):
                self.points.append(cython.address(point), cython.sizeof(Point))
        self.valueless += self.points.size == before
        return 0
