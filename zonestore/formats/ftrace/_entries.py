# mypy: disable-error-code="valid-type, untyped-decorator, attr-defined, index, has-type, operator"
"""Collects counter points, marks, samples or flow events, whose tracks are known only at the end of the file."""

import cython
from cython.cimports.libc.stdint import int32_t, int64_t
from cython.cimports.libc.string import memcpy
from cython.cimports.zonestore.formats.ftrace.records import Entry, Subject
from cython.cimports.zonestore.native._buffers import Buffer, Interner, Texts, reserve
from cython.cimports.zonestore.native.spans import Span


class Entries:
    """An entry's *subject* is what the file says of its track or its series: a `Subject`, and perhaps a name."""

    def __cinit__(self) -> None:
        self.rows, self.scratch, self.subjects = Buffer(), Buffer(), Interner()
        self.names, self.args = Texts(), Texts()

    def held_bytes(self) -> int64_t:
        return self.rows.size + self.names.bytes.size + self.args.bytes.size

    def subject(self, subject: Subject) -> int32_t:
        return self.subjects.intern(cython.address(subject), cython.sizeof(Subject))

    def named(self, subject: Subject, name: Span) -> int32_t:
        self.scratch.size = 0
        self.scratch.append(cython.address(subject), cython.sizeof(Subject))
        self.scratch.append(name.at, name.end - name.at)
        return self.subjects.intern(self.scratch.data, self.scratch.size)

    def add(self, time: int64_t, clock: int32_t, subject: int32_t, detail: int64_t) -> cython.int:
        row = cython.cast(cython.pointer[Entry], reserve(self.rows, cython.sizeof(Entry)))
        row[0] = Entry(time=time, detail=detail, subject=subject, clock=clock)
        self.rows.size += cython.sizeof(Entry)
        return 0

    def add_value(self, time: int64_t, clock: int32_t, subject: int32_t, value: cython.double) -> cython.int:
        bits: int64_t = 0
        memcpy(cython.address(bits), cython.address(value), 8)
        return self.add(time, clock, subject, bits)

    def add_text(self, time: int64_t, clock: int32_t, subject: int32_t, detail: int64_t, name: Span) -> cython.int:
        """For all entries or for none. It also gets whatever was appended to `args` since the last one."""
        self.names.bytes.append(name.at, name.end - name.at)
        self.names.end_row()
        self.args.end_row()
        return self.add(time, clock, subject, detail)
