# mypy: disable-error-code="valid-type, untyped-decorator, attr-defined, index, has-type, name-defined"
# ruff: noqa: F821
"""Sorts events into columns by their phase."""

import cython
import numpy as np
from cython.cimports.libc.stdint import int32_t, int64_t, uint8_t, uint64_t
from cython.cimports.libc.string import memchr, memcpy, memset, strchr
from cython.cimports.zonestore.formats.chrome import _event as member
from cython.cimports.zonestore.formats.chrome._event import Token, scaled, spells
from cython.cimports.zonestore.native._buffers import Buffer, Interner, Texts, reserve
from cython.cimports.zonestore.native._hashing import mixed_text
from cython.cimports.zonestore.native.spans import Span, starts

from zonestore.formats.chrome import batch
from zonestore.model import times

NO_NUMBER = cython.declare(int64_t, times.NO_START)
LOST = cython.declare(int64_t, times.LOST)
IMPOSSIBLE = cython.declare(int64_t, times.LONGEST)
SIGN = cython.declare(uint64_t, 1 << 63)
BINDS_TO_NEXT = cython.declare(int32_t, batch.BINDS_TO_NEXT)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def mixed(hashed: uint64_t, token: Token) -> uint64_t:
    return mixed_text(hashed, token.text, token.size)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def identity(fields: cython.pointer[Token], named: cython.bint) -> int64_t:
    """What async events and flows match on. It is a hash, as a table of all ids would grow with the trace."""
    hashed: uint64_t = mixed(mixed(0, fields[member.CATEGORY]), fields[member.SCOPE])
    if fields[member.LOCAL_ID].text:
        hashed = mixed(mixed(hashed, fields[member.PID]), fields[member.LOCAL_ID])
    else:
        hashed = mixed(hashed, fields[member.ID])
    return (mixed(hashed, fields[member.NAME]) if named else hashed) | SIGN


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def is_of_profile(phase: uint8_t, fields: cython.pointer[Token]) -> cython.bint:
    name: Token = fields[member.NAME]
    if phase == ord("P"):
        return spells(name, b"Profile") or spells(name, b"ProfileChunk")
    if phase | 32 != ord("i") or not spells(name, b"CpuProfile"):
        return False
    args: Token = fields[member.ARGS]
    return starts(Span(args.text, args.text + args.size), b'{"data":{"cpuProfile":')


class PhaseTable:
    def __init__(self) -> None:
        self.rows, self.texts = Buffer(), Texts()

    def add(self, row: cython.pointer[Row], text: Token) -> cython.int:
        self.rows.append(row, cython.sizeof(Row))
        return self.add_text(text)

    def add_text(self, text: Token) -> cython.int:
        self.texts.bytes.append(text.text, text.size)
        return self.texts.end_row()

    def add_with_heading(self, row: cython.pointer[Row], fields: cython.pointer[Token]) -> cython.int:
        """The texts are a `batch.Heading` and the arguments."""
        id: cython.int = member.LOCAL_ID if fields[member.LOCAL_ID].text else member.ID
        parts: cython.int[4] = [member.PID, member.TID, id, member.CATEGORY]
        part: cython.int
        for part in range(4):
            self.texts.bytes.append(fields[parts[part]].text, fields[parts[part]].size)
            self.texts.bytes.append_byte(0)
        self.add(row, fields[member.NAME])
        return self.add_text(fields[member.ARGS])

    def take(self) -> batch.Events:
        return batch.Events(self.rows.take(batch.ROW), self.texts.take(empty_is_null=True))


class EventTables:
    """With `whole_is_ns`, a time without a point counts nanoseconds. With `bound`, `bind_id` is the correlation."""

    def __init__(self, whole_is_ns: bool, bound: bool) -> None:
        self.zones, self.edges, self.flows = PhaseTable(), PhaseTable(), PhaseTable()
        self.marks, self.metadata, self.labels = PhaseTable(), PhaseTable(), PhaseTable()
        self.counters, self.profiles = PhaseTable(), PhaseTable()
        self.threads, self.label_ids, self.names = Interner(), Interner(), Interner()
        self.key = Buffer()
        self.whole_is_ns, self.bound = whole_is_ns, bound

    def thread(self, fields: cython.pointer[Token]) -> int32_t:
        self.key.size = 0
        field: cython.int
        for field in range(member.PID, member.TID + 1):
            if not fields[field].text:
                fields[field].text, fields[field].size = cython.cast(cython.p_uchar, b"0"), 1
            out: cython.p_uchar = reserve(self.key, fields[field].size + 1)
            memcpy(out, fields[field].text, fields[field].size)
            out[fields[field].size] = 0
            self.key.size += fields[field].size + 1
        return self.threads.intern(self.key.data, self.key.size - 1)

    def label(self, fields: cython.pointer[Token], row: cython.pointer[Row]) -> int32_t:
        """A label belongs to one thread, because what a name means can depend on metadata that comes last."""
        field: cython.int
        # It goes on from the thread's key, which `thread` has just left.
        thread_bytes: int64_t = self.key.size
        for field in range(member.LABEL_FIELDS):
            if fields[field].size:
                out: cython.p_uchar = reserve(self.key, fields[field].size + 4)
                header: int32_t = 8 * fields[field].size + field
                memcpy(out, fields[field].text, fields[field].size)
                memcpy(out + fields[field].size, cython.address(header), 4)
                self.key.size += fields[field].size + 4
        self.key.append_int32(2 * thread_bytes + (row.key < 0))
        known: int32_t = self.label_ids.count
        label: int32_t = self.label_ids.intern(self.key.data, self.key.size)
        if label == known:
            self.labels.rows.append(row, cython.sizeof(Row))
            for field in range(member.LABEL_FIELDS):
                self.labels.add_text(fields[field])
        return label

    def nanoseconds(self, time: Token) -> int64_t:
        return scaled(time, 0 if self.whole_is_ns and time.size and not memchr(time.text, ord("."), time.size) else 3)

    def add(self, fields: cython.pointer[Token]) -> cython.int:
        """Takes an event that has a phase. Returns 0 if it lacks a time."""
        row = cython.declare(Row)
        memset(cython.address(row), 0, cython.sizeof(Row))
        phase: uint8_t = fields[member.PHASE].text[0] if fields[member.PHASE].size == 1 else ord("?")
        row.phase, row.order = phase, self.events
        self.events += 1
        row.time_ns = self.nanoseconds(fields[member.TS])
        if phase == ord("M"):
            row.thread = self.thread(fields)
            self.metadata.add(cython.address(row), fields[member.NAME])
            self.metadata.add_text(fields[member.ARGS])
            return 1
        if row.time_ns == NO_NUMBER:
            return 0
        if phase == ord("C"):
            self.counters.add_with_heading(cython.address(row), fields)
            return 1
        if is_of_profile(phase, fields):
            self.profiles.add_with_heading(cython.address(row), fields)
            return 1
        if phase == 0 or not strchr(b"XBEbeSFstfiInR", phase):
            self.phases[phase] += 1
            return 1
        row.thread = self.thread(fields)
        if fields[member.BIND_ID].size and not self.bound and strchr(b"XBEiI", phase):
            self.add_bound_flow(fields, row)
        if strchr(b"iInR", phase):
            self.marks.add(cython.address(row), fields[member.NAME])
            self.marks.add_text(fields[member.CATEGORY])
            self.marks.add_text(fields[member.ARGS])
            return 1
        if strchr(b"stf", phase):
            row.key, row.correlation = identity(fields, False), scaled(fields[member.ID], 0)
            if phase == ord("f") and not spells(fields[member.BINDING], b"e"):
                row.phase = BINDS_TO_NEXT
            self.flows.add(cython.address(row), fields[member.CATEGORY])
            return 1

        row.correlation = scaled(fields[member.BIND_ID if self.bound else member.CORRELATION], 0)
        row.external_id = scaled(fields[member.EXTERNAL_ID], 0)
        if phase == ord("X"):
            duration: int64_t = self.nanoseconds(fields[member.DUR])
            if duration == NO_NUMBER and fields[member.DUR].size:
                duration = IMPOSSIBLE
            # Small negative durations stand for unknown ones, so a stated one must lie below them to be reported.
            row.duration_ns = LOST if duration == NO_NUMBER else duration if duration >= 0 else LOST - 1
            row.label = self.label(fields, cython.address(row))
            self.zones.add(cython.address(row), fields[member.ARGS])
            return 1
        name: Token = fields[member.NAME]
        on_thread: cython.bint = phase == ord("B") or phase == ord("E")
        row.key = row.thread if on_thread else identity(fields, True)
        row.duration_ns = 0 if on_thread else identity(fields, False)
        row.match = self.names.intern(name.text, name.size) if on_thread and name.size else -1
        row.label = self.label(fields, cython.address(row)) if strchr(b"BbS", phase) else -1
        self.edges.add(cython.address(row), fields[member.ARGS])
        return 1

    def add_bound_flow(self, fields: cython.pointer[Token], row: Row) -> cython.int:
        """An event with a `bind_id` is also a flow event, which matches on nothing else."""
        arrives: cython.bint = spells(fields[member.FLOW_IN], b"true")
        leaves: cython.bint = spells(fields[member.FLOW_OUT], b"true")
        if arrives or leaves:
            row.phase = ord("s") if not arrives else ord("t") if leaves else ord("f")
            row.key = mixed(0, fields[member.BIND_ID]) | SIGN
            self.flows.add(cython.address(row), Token(cython.NULL, 0))
        return 0

    def take(self) -> batch.Scanned | None:
        """Empties the tables, and numbers afresh. None if they had no event."""
        if not self.events:
            return None
        tables = (
            self.labels,
            self.metadata,
            self.zones,
            self.edges,
            self.flows,
            self.marks,
            self.counters,
            self.profiles,
        )
        scanned = batch.Scanned(
            batch.Batch(self.threads.values(), *[table.take() for table in tables]),
            self.names.values(),
            self.events,
            {chr(phase): self.phases[phase] for phase in np.flatnonzero(self.phases).tolist()},
        )
        self.threads, self.label_ids, self.names, self.events = Interner(), Interner(), Interner(), 0
        memset(self.phases, 0, cython.sizeof(self.phases))
        return scanned
