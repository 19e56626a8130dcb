# mypy: disable-error-code="valid-type, untyped-decorator, attr-defined, index, has-type, name-defined, operator"
# ruff: noqa: F821
"""A plane's stats: the table of their names, and those of one event at a time, which become its arguments."""

import zlib

import cython
from cython.cimports.libc.stdint import int32_t, int64_t, uint8_t, uint64_t
from cython.cimports.libc.stdio import snprintf
from cython.cimports.libc.string import memcpy
from cython.cimports.zonestore.formats.xspace import wire
from cython.cimports.zonestore.native._buffers import Buffer, Interner
from cython.cimports.zonestore.native._hashing import scattered
from cython.cimports.zonestore.native._json import append_double, append_string
from cython.cimports.zonestore.native._maps import Numbering, bucket_of, number_of
from cython.cimports.zonestore.native._protobuf import Fields, fields_of, find, inside, next_field, next_message

from zonestore.formats import xla

# Interned before any string of the file, so that compiled code knows them by number.
KNOWN_NAMES = (
    *("long_name", xla.OPERATION_CATEGORY, "correlation_id", "_pt", "_p", "_ct", "_c", "_pid"),
    *(xla.STEP_NUMBER, "_r", "_a", xla.COUNTER_VALUE),
    *("addr", "allocation_bytes", "allocator_name", "index_on_host", "device_ordinal"),
    *("bytes_allocated", "bytes_reserved", "requested_bytes", "tf_op", "region_type", "shape"),
)
# A reference repeats a text at little cost to the file, so an event's arguments need a limit of their own.
MOST_BYTES = cython.declare(int64_t, 16 << 20)
STAT_BYTES = cython.declare(int64_t, cython.sizeof(Stat))
_GZIP_OR_ZLIB = 32 + zlib.MAX_WBITS


class Stats:
    def __cinit__(self) -> None:
        self.strings, self.ids = Interner(), Numbering()
        self.string_of_id, self.quoted, self.held, self.places = Buffer(), Buffer(), Buffer(), Buffer()
        text: bytes
        for text in map(str.encode, KNOWN_NAMES):
            self.string(text, len(text))

    def add_names(self, entries: cython.const[uint8_t][::1]) -> None:
        """Takes whole fields of the table."""
        if not entries.shape[0]:
            return
        entry: Fields = fields_of(cython.address(entries[0]), entries.shape[0], cython.address(self.damaged))
        with cython.nogil:
            while next_message(cython.address(entry)):
                metadata: Fields = find(inside(cython.address(entry)), wire.ENTRY_VALUE)
                name: Fields = find(inside(cython.address(metadata)), wire.METADATA_NAME)
                id: uint64_t = find(inside(cython.address(entry)), wire.ENTRY_KEY).value
                self.define(id, self.string(name.data, name.value))

    def as_json(self, stats: cython.const[uint8_t][::1]) -> bytes:
        """Takes whole fields that are stats."""
        if not stats.shape[0]:
            return b""
        out: Buffer = Buffer()
        stat: Fields = fields_of(cython.address(stats[0]), stats.shape[0], cython.address(self.damaged))
        self.held.size = 0
        while next_message(cython.address(stat)):
            self.add(cython.address(stat))
        self.write(out, 0)
        return out.take("u1").tobytes()

    def spelled(self, string: int32_t) -> bytes:
        """As JSON."""
        out: Buffer = Buffer()
        self.write_string(out, string)
        return out.take("u1").tobytes()

    def string(self, text: cython.p_const_uchar, size: int64_t) -> int32_t:
        self.quoted.size = 0
        append_string(self.quoted, text, size)
        return self.interned()

    def interned(self) -> int32_t:
        """The number of the string that is in `quoted`."""
        string: int32_t = self.strings.intern(self.quoted.data, self.quoted.size)
        if self.places.size == 8 * cython.cast(int64_t, string):
            self.places.append_int64(0)
        return string

    def define(self, id: uint64_t, string: int32_t) -> int32_t:
        row: int64_t = number_of(self.ids, id)
        if self.string_of_id.size == 4 * row:
            self.string_of_id.extend(4)
        cython.cast(cython.pointer[int32_t], self.string_of_id.data)[row] = string
        return string

    def named(self, id: uint64_t) -> int32_t:
        """The string of an id."""
        row: int32_t = bucket_of(self.ids, id)[0] - 1
        return cython.cast(cython.pointer[int32_t], self.string_of_id.data)[row] if row >= 0 else self.substitute(id)

    def substitute(self, id: uint64_t) -> int32_t:
        text = cython.declare(cython.char[32])
        self.unnamed += 1
        size: cython.int = snprintf(text, 32, b"stat %lld", cython.cast(cython.longlong, id))
        return self.define(id, self.string(cython.cast(cython.p_const_uchar, text), size))

    def add(self, field: cython.pointer[cython.const[Fields]]) -> cython.int:
        """Holds the stat that is the current field of some message."""
        message: Fields = inside(field)
        id: uint64_t = 0
        stat: Stat = Stat(0, 0, 0, cython.NULL)
        while next_field(cython.address(message)):
            if message.tag == wire.STAT_METADATA_ID:
                id = message.value
            elif message.tag in (
                wire.STAT_DOUBLE,
                wire.STAT_UNSIGNED,
                wire.STAT_SIGNED,
                wire.STAT_TEXT,
                wire.STAT_BYTES,
                wire.STAT_REFERENCE,
                wire.STAT_GZIPPED_TEXT,
            ):
                stat.tag, stat.value, stat.data = message.tag, message.value, message.data
        if not stat.tag:
            return 0
        if stat.tag == wire.STAT_BYTES:
            self.binary += 1
            return 0
        stat.name = self.named(id)
        if stat.tag == wire.STAT_REFERENCE:
            stat.value = self.named(stat.value)
        return self.hold(stat)

    def hold(self, stat: Stat) -> cython.int:
        """It replaces one of the same name."""
        place: cython.pointer[Stat] = self.held_as(stat.name)
        if place:
            self.replaced = True
        else:
            cython.cast(cython.pointer[int64_t], self.places.data)[stat.name] = self.held.size
            place = cython.cast(cython.pointer[Stat], extended(self.held, cython.sizeof(Stat)))
        place[0] = stat
        return 0

    def held_as(self, name: int32_t) -> cython.pointer[Stat]:
        place: int64_t = cython.cast(cython.pointer[int64_t], self.places.data)[name]
        if place < self.held.size and cython.cast(cython.pointer[Stat], self.held.data + place).name == name:
            return cython.cast(cython.pointer[Stat], self.held.data + place)
        return cython.NULL

    def number(self, name: int32_t, value: cython.pointer[uint64_t]) -> cython.bint:
        """Whether an integer of that name is held. Otherwise the value is 0."""
        stat: cython.pointer[Stat] = self.held_as(name)
        is_held: cython.bint = stat != cython.NULL and stat.tag in (wire.STAT_UNSIGNED, wire.STAT_SIGNED)
        value[0] = stat.value if is_held else 0
        return is_held

    def amount(self, name: int32_t) -> int64_t:
        """The integer of that name, or -1."""
        value: uint64_t = 0
        return cython.cast(int64_t, value) if self.number(name, cython.address(value)) else -1

    def text(self, stat: cython.pointer[Stat]) -> int32_t:
        """The number of a stat's string, or -1 if it has none. The stat becomes a reference to it."""
        if stat and stat.tag in (wire.STAT_TEXT, wire.STAT_GZIPPED_TEXT):
            self.quoted.size = 0
            self.write_value(self.quoted, stat)
            stat.tag, stat.value = wire.STAT_REFERENCE, self.interned()
        return cython.cast(int32_t, stat.value) if stat and stat.tag == wire.STAT_REFERENCE else -1

    def hold_only(self, first_name: int32_t, last_name: int32_t) -> cython.void:
        stats: cython.pointer[Stat] = cython.cast(cython.pointer[Stat], self.held.data)
        count: int64_t = 0
        row: int64_t
        for row in range(self.held.size // STAT_BYTES):
            if first_name <= stats[row].name <= last_name:
                cython.cast(cython.pointer[int64_t], self.places.data)[stats[row].name] = count * STAT_BYTES
                stats[count] = stats[row]
                count += 1
        self.held.size = count * STAT_BYTES

    def keep(self, kept: Buffer) -> cython.int:
        """Appends the held stats in a form that outlasts the bytes which they were read from."""
        stats: cython.pointer[Stat] = cython.cast(cython.pointer[Stat], self.held.data)
        row: int64_t
        for row in range(self.held.size // STAT_BYTES):
            self.text(stats + row)
        return kept.append(stats, self.held.size)

    def write(self, out: Buffer, first_byte: int64_t) -> cython.int:
        """Appends the held stats from this byte on as a JSON object, unless there are none."""
        if first_byte == self.held.size:
            return 0
        stats: cython.pointer[Stat] = cython.cast(cython.pointer[Stat], self.held.data + first_byte)
        first: int64_t = out.size
        row: int64_t
        for row in range((self.held.size - first_byte) // STAT_BYTES):
            if out.size - first > MOST_BYTES:
                self.cut += 1
                break
            extended(out, 1)[0] = ord(",") if row else ord("{")
            self.write_string(out, stats[row].name)
            extended(out, 1)[0] = ord(":")
            self.write_value(out, stats + row)
        return out.append_byte(ord("}"))

    def write_value(self, out: Buffer, stat: cython.pointer[cython.const[Stat]]) -> cython.int:
        if stat.tag == wire.STAT_REFERENCE:
            return self.write_string(out, stat.value)
        if stat.tag == wire.STAT_SIGNED or (stat.tag == wire.STAT_UNSIGNED and not stat.value >> 63):
            return out.append_decimal(stat.value)
        if stat.tag == wire.STAT_UNSIGNED:
            out.append_decimal(stat.value // 10)
            return out.append_byte(ord("0") + stat.value % 10)
        if stat.tag == wire.STAT_DOUBLE:
            return self.write_double(out, stat.value)
        if stat.tag == wire.STAT_TEXT:
            return append_string(out, stat.data, stat.value)
        with cython.gil:
            return self.write_gzipped(out, stat)

    def write_double(self, out: Buffer, bits: uint64_t) -> cython.int:
        known: cython.pointer[Digits] = cython.address(self.doubles[scattered(bits) >> 56])
        if known.size and known.bits == bits:
            return out.append(known.text, known.size)
        first: int64_t = out.size
        append_double(out, bits)
        known.bits, known.size = bits, out.size - first
        memcpy(known.text, out.data + first, known.size)
        return 0

    def write_string(self, out: Buffer, string: int32_t) -> cython.int:
        ends: cython.pointer[int64_t] = cython.cast(cython.pointer[int64_t], self.strings.texts.ends.data) + string
        memcpy(extended(out, ends[1] - ends[0]), self.strings.texts.bytes.data + ends[0], ends[1] - ends[0])
        return 0

    def write_gzipped(self, out: Buffer, stat: cython.pointer[cython.const[Stat]]) -> cython.int:
        inflater = zlib.decompressobj(_GZIP_OR_ZLIB)
        try:
            text: bytes = inflater.decompress(stat.data[: stat.value], MOST_BYTES)
        except zlib.error:
            text = b""
        if inflater.eof:
            return append_string(out, text, len(text))
        if len(text) < MOST_BYTES:
            self.damaged += 1
        else:
            self.cut += 1
        return out.append(b"null", 4)
