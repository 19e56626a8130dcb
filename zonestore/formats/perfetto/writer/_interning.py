# mypy: disable-error-code="valid-type, untyped-decorator, attr-defined, index, has-type, operator"
"""Numbers the strings and source locations of a sequence. Each is defined in the first packet that uses it."""

import cython
from cython.cimports.libc.stdint import int32_t, int64_t, uint64_t
from cython.cimports.zonestore.formats.perfetto import wire
from cython.cimports.zonestore.native._buffers import Buffer, Interner
from cython.cimports.zonestore.native._protobuf import (
    close_message,
    open_message,
    put_bytes,
    put_number,
)

ENTRY_OVERHEAD = cython.declare(int64_t, 32)


class Interning:
    """A table is given by its tag in `InternedData`. Ids count from 1 across all tables."""

    def __cinit__(self) -> None:
        self.entries, self.key, self.pending = Interner(), Buffer(), Buffer()

    def held_bytes(self) -> int64_t:
        return self.entries.texts.bytes.size + ENTRY_OVERHEAD * self.entries.count

    def text(self, table: uint64_t, text: cython.p_const_uchar, size: int64_t) -> int32_t:
        self.key.size = 0
        put_bytes(self.key, wire.ENTRY_TEXT, text, size)
        return self.look_up(table)

    def entry(self, table: uint64_t, fields: cython.p_const_uchar, size: int64_t) -> int32_t:
        """The id of an entry that has these fields beside it."""
        self.key.size = 0
        self.key.append(fields, size)
        return self.look_up(table)

    def look_up(self, table: uint64_t) -> int32_t:
        known: int32_t = self.entries.count
        self.key.append_byte(table)
        iid: int32_t = self.entries.intern(self.key.data, self.key.size) + 1
        if iid > known:
            entry: int64_t = open_message(self.pending, table)
            put_number(self.pending, wire.ENTRY_IID, iid)
            self.pending.append(self.key.data, self.key.size - 1)
            close_message(self.pending, entry)
        return iid

    def flush(self, out: Buffer) -> cython.int:
        """Adds the new entries to the packet that is being written."""
        if self.pending.size:
            put_bytes(out, wire.INTERNED_DATA, self.pending.data, self.pending.size)
            self.pending.size = 0
        return 0
