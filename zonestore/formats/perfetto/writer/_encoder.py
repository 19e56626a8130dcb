# mypy: disable-error-code="valid-type, untyped-decorator, attr-defined, index, has-type, operator, call-arg"
"""Turns zones into the packets of their begins and ends.

Slices of one uuid must nest, so each sublane has its own. Packets need not be in time order across uuids, so an end
is written as soon as the zone's last child is.
"""

from typing import Any

import cython
import numpy as np
from cython.cimports.libc.stdint import INT64_MAX, int32_t, int64_t, uint32_t, uint64_t
from cython.cimports.libc.string import memcpy
from cython.cimports.zonestore.formats.perfetto import wire
from cython.cimports.zonestore.formats.perfetto.writer._arguments import Arguments
from cython.cimports.zonestore.formats.perfetto.writer._interning import Interning
from cython.cimports.zonestore.native._buffers import Buffer, TextView
from cython.cimports.zonestore.native._protobuf import (
    close_message,
    open_message,
    put_bytes,
    put_fixed,
    put_number,
)

from zonestore.native.arrays import to_numpy

SEQUENCE = cython.declare(uint32_t, 1)
NEVER = cython.declare(int64_t, INT64_MAX)
EXACT_IN_DOUBLE = cython.declare(cython.double, 2.0**53)

# `flags` has a bit for each of zonestore's own categories.
PATH = np.dtype([(name, "i4") for name in ("lane", "label", "flags")])
Path = cython.struct(lane=int32_t, label=int32_t, flags=int32_t)
# A label's ids: 0 for what it lacks, and `name` is 0 until they are interned.
Ids = cython.struct(name=int32_t, category=int32_t, location=int32_t)
IDS = np.dtype([(name, "i4") for name in ("name", "category", "location")])
# A zone whose end is still to be written.
Slice = cython.struct(end_ns=int64_t, uuid=int64_t)


@cython.final
@cython.cclass
class Encoder:
    """Takes zones in order of id.

    `lanes` has, for each lane: the `uuid` of its first sublane, or 0 if that needs a descriptor too; the fields of
    that `descriptor`; and a `stream` to annotate its zones with. New uuids follow `last_uuid`.
    """

    startless = cython.declare(int64_t, visibility="readonly")
    last_uuid = cython.declare(int64_t, visibility="readonly")
    out: Buffer
    scratch: Buffer
    stack: Buffer
    uuids: Buffer
    interning: Interning
    arguments: Arguments
    paths: cython.const[Path][::1]
    ids: Ids[::1]
    flags: TextView
    names: TextView
    categories: TextView
    files: TextView
    functions: TextView
    lines: cython.const[int32_t][::1]
    first_uuids: cython.const[int64_t][::1]
    descriptors: TextView
    streams: TextView
    lane: int32_t
    most_interned_bytes: int64_t

    def __cinit__(
        self, paths: Any, labels: Any, flags: Any, lanes: Any, last_uuid: int64_t, most_interned_bytes: int64_t
    ) -> None:
        self.out, self.scratch, self.stack, self.uuids = Buffer(), Buffer(), Buffer(), Buffer()
        self.arguments = Arguments(self.out)
        self.paths = paths
        self.flags, self.names, self.categories = (
            TextView(flags),
            TextView(labels["name"]),
            TextView(labels["category"]),
        )
        self.files, self.functions = TextView(labels["file"]), TextView(labels["function"])
        self.lines, self.first_uuids = to_numpy(labels["line"]), to_numpy(lanes["uuid"])
        self.descriptors, self.streams = TextView(lanes["descriptor"]), TextView(lanes["stream"])
        self.last_uuid, self.lane, self.most_interned_bytes = last_uuid, -1, most_interned_bytes
        self.clear_state()

    def add(
        self,
        paths: cython.const[int32_t][::1],
        sublanes: cython.const[int32_t][::1],
        heights: cython.const[int32_t][::1],
        starts_ns: cython.const[int64_t][::1],
        durations_ns: cython.const[int64_t][::1],
        args: Any,
        flow_rows: cython.const[int64_t][::1],
        flow_ids: cython.const[int64_t][::1],
    ) -> Any:
        """Returns the packets so far. An unknown duration is negative, as is the id of a flow that ends at its row."""
        if self.interning.held_bytes() > self.most_interned_bytes:
            self.clear_state()
        json: TextView = TextView(args)
        flow: int64_t = 0
        row: int64_t
        with cython.nogil:
            for row in range(paths.shape[0]):
                path: Path = self.paths[paths[row]]
                first_flow: int64_t = flow
                while flow < flow_rows.shape[0] and flow_rows[flow] == row:
                    flow += 1
                self.close_to(heights[row])
                if sublanes[row] < 0:
                    self.startless += 1
                    continue
                if 8 * cython.cast(int64_t, sublanes[row]) > self.uuids.size:
                    raise IndexError("sublanes must be numbered as they are first used")
                if 8 * cython.cast(int64_t, sublanes[row]) == self.uuids.size:
                    self.add_sublane(path.lane)
                start_ns: int64_t = starts_ns[row]
                uuid: int64_t = cython.cast(cython.pointer[int64_t], self.uuids.data)[sublanes[row]]
                slice: Slice = Slice(start_ns + durations_ns[row] if durations_ns[row] >= 0 else NEVER, uuid)
                cython.cast(cython.pointer[Slice], self.stack.extend(cython.sizeof(Slice)))[0] = slice

                packet: int64_t = self.open_packet(start_ns)
                put_number(self.out, wire.SEQUENCE_FLAGS, wire.FLAG_NEEDS_STATE)
                event: int64_t = self.open_event(wire.TYPE_BEGIN, uuid)
                self.put_label(path)
                self.put_arguments(json.text(row), json.size(row))
                while first_flow < flow:
                    id: int64_t = flow_ids[first_flow]
                    put_fixed(self.out, wire.EVENT_FLOW if id > 0 else wire.EVENT_LAST_FLOW, id if id > 0 else -id)
                    first_flow += 1
                close_message(self.out, event)
                self.interning.flush(self.out)
                close_message(self.out, packet)
        return self.out.take(np.uint8)

    def add_instants(
        self,
        uuids: cython.const[int32_t][::1],
        times_ns: cython.const[int64_t][::1],
        names: Any,
        categories: Any,
        args: Any,
    ) -> Any:
        """Returns the packets so far. Names seldom repeat, and are not interned."""
        if self.interning.held_bytes() > self.most_interned_bytes:
            self.clear_state()
        name: TextView = TextView(names)
        category: TextView = TextView(categories)
        json: TextView = TextView(args)
        row: int64_t
        with cython.nogil:
            for row in range(uuids.shape[0]):
                packet: int64_t = self.open_packet(times_ns[row])
                put_number(self.out, wire.SEQUENCE_FLAGS, wire.FLAG_NEEDS_STATE)
                event: int64_t = self.open_event(wire.TYPE_INSTANT, uuids[row])
                put_bytes(self.out, wire.EVENT_NAME, name.text(row), name.size(row))
                if category.size(row):
                    put_bytes(self.out, wire.EVENT_CATEGORY, category.text(row), category.size(row))
                if json.size(row):
                    self.arguments.add(json.text(row), json.size(row))
                close_message(self.out, event)
                self.interning.flush(self.out)
                close_message(self.out, packet)
        return self.out.take(np.uint8)

    def add_points(
        self,
        uuids: cython.const[int32_t][::1],
        times_ns: cython.const[int64_t][::1],
        values: cython.const[cython.double][::1],
    ) -> Any:
        """Returns the packets so far. A whole number takes fewer bytes as an integer."""
        bits: uint64_t = 0
        row: int64_t
        with cython.nogil:
            for row in range(uuids.shape[0]):
                packet: int64_t = self.open_packet(times_ns[row])
                event: int64_t = self.open_event(wire.TYPE_COUNTER, uuids[row])
                value: cython.double = values[row]
                if 0 <= value < EXACT_IN_DOUBLE and value == cython.cast(int64_t, value):
                    put_number(self.out, wire.EVENT_COUNTER_INT, cython.cast(int64_t, value))
                else:
                    memcpy(cython.address(bits), cython.address(value), 8)
                    put_fixed(self.out, wire.EVENT_COUNTER_DOUBLE, bits)
                close_message(self.out, event)
                close_message(self.out, packet)
        return self.out.take(np.uint8)

    def finish(self) -> Any:
        self.close_to(0)
        return self.out.take(np.uint8)

    @cython.cfunc
    def clear_state(self) -> cython.int:
        """Forgets all interned ids, which bounds the memory of writer and reader. The flags get the first ones."""
        self.interning = self.arguments.interning = Interning()
        self.ids = np.zeros(self.lines.shape[0], IDS)
        flag: int64_t
        for flag in range(len(self.flags)):
            self.interning.text(wire.CATEGORIES, self.flags.text(flag), self.flags.size(flag))
        packet: int64_t = open_message(self.out, wire.PACKET)
        put_number(self.out, wire.SEQUENCE_ID, SEQUENCE)
        put_number(self.out, wire.SEQUENCE_FLAGS, wire.FLAG_CLEARED)
        self.interning.flush(self.out)
        return close_message(self.out, packet)

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(-1)
    def close_to(self, height: int32_t) -> cython.int:
        while self.stack.size > max(height, 0) * cython.cast(int64_t, cython.sizeof(Slice)):
            self.stack.size -= cython.sizeof(Slice)
            slice: Slice = cython.cast(cython.pointer[Slice], self.stack.data + self.stack.size)[0]
            if slice.end_ns != NEVER:
                packet: int64_t = self.open_packet(slice.end_ns)
                close_message(self.out, self.open_event(wire.TYPE_END, slice.uuid))
                close_message(self.out, packet)
        return 0

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(-1)
    def add_sublane(self, lane: int32_t) -> cython.int:
        if lane != self.lane:
            self.lane = lane
            if self.first_uuids[lane]:
                return self.uuids.append_int64(self.first_uuids[lane])
        self.last_uuid += 1
        self.uuids.append_int64(self.last_uuid)
        packet: int64_t = open_message(self.out, wire.PACKET)
        put_number(self.out, wire.SEQUENCE_ID, SEQUENCE)
        descriptor: int64_t = open_message(self.out, wire.TRACK_DESCRIPTOR)
        put_number(self.out, wire.TRACK_UUID, self.last_uuid)
        self.out.append(self.descriptors.text(self.lane), self.descriptors.size(self.lane))
        close_message(self.out, descriptor)
        return close_message(self.out, packet)

    @cython.cfunc
    @cython.inline
    @cython.nogil
    @cython.exceptval(-1)
    def open_packet(self, time_ns: int64_t) -> int64_t:
        packet: int64_t = open_message(self.out, wire.PACKET)
        put_number(self.out, wire.TIMESTAMP, time_ns)
        put_number(self.out, wire.SEQUENCE_ID, SEQUENCE)
        return packet

    @cython.cfunc
    @cython.inline
    @cython.nogil
    @cython.exceptval(-1)
    def open_event(self, type: int64_t, uuid: int64_t) -> int64_t:
        event: int64_t = open_message(self.out, wire.TRACK_EVENT)
        put_number(self.out, wire.EVENT_TYPE, type)
        put_number(self.out, wire.EVENT_TRACK, uuid)
        return event

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(-1)
    def put_label(self, path: Path) -> cython.int:
        ids: cython.pointer[Ids] = cython.address(self.ids[path.label])
        if not ids.name:
            self.intern_label(path.label, ids)
        put_number(self.out, wire.EVENT_NAME_IID, ids.name)
        if ids.category:
            put_number(self.out, wire.EVENT_CATEGORY_IID, ids.category)
        flag: int32_t = 0
        while path.flags >> flag:
            if path.flags >> flag & 1:
                put_number(self.out, wire.EVENT_CATEGORY_IID, flag + 1)
            flag += 1
        return put_number(self.out, wire.EVENT_LOCATION_IID, ids.location) if ids.location else 0

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(-1)
    def intern_label(self, label: int32_t, ids: cython.pointer[Ids]) -> cython.int:
        ids.name = self.interning.text(wire.EVENT_NAMES, self.names.text(label), self.names.size(label))
        if self.categories.size(label):
            ids.category = self.interning.text(
                wire.CATEGORIES, self.categories.text(label), self.categories.size(label)
            )
        if self.files.size(label) or self.functions.size(label) or self.lines[label]:
            self.scratch.size = 0
            put_bytes(self.scratch, wire.LOCATION_FILE, self.files.text(label), self.files.size(label))
            put_bytes(self.scratch, wire.LOCATION_FUNCTION, self.functions.text(label), self.functions.size(label))
            put_number(self.scratch, wire.LOCATION_LINE, cython.cast(uint32_t, self.lines[label]))
            ids.location = self.interning.entry(wire.LOCATIONS, self.scratch.data, self.scratch.size)
        return 0

    @cython.cfunc
    @cython.inline
    @cython.nogil
    @cython.exceptval(-1)
    def put_arguments(self, json: cython.p_const_uchar, size: int64_t) -> cython.int:
        if size:
            self.arguments.add(json, size)
        if self.streams.size(self.lane) and not (size and self.arguments.has_stream):
            self.arguments.add_text(b"stream", 6, self.streams.text(self.lane), self.streams.size(self.lane))
        return 0
