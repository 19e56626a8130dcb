# mypy: disable-error-code="valid-type, untyped-decorator, attr-defined, index, has-type, operator"
"""Reads instants, log messages and Android's log."""

import cython
from cython.cimports.libc.stdint import int32_t, uint64_t
from cython.cimports.libc.string import memcpy
from cython.cimports.zonestore.formats.ftrace._entries import Entries
from cython.cimports.zonestore.formats.ftrace.records import Subject
from cython.cimports.zonestore.formats.perfetto import wire
from cython.cimports.zonestore.formats.perfetto._annotations import Annotations
from cython.cimports.zonestore.formats.perfetto._sequences import Sequences
from cython.cimports.zonestore.formats.perfetto.records import MarkLabel
from cython.cimports.zonestore.formats.perfetto.values import as_float, as_text
from cython.cimports.zonestore.native._buffers import Interner
from cython.cimports.zonestore.native._protobuf import Fields, fields_of, find, inside, next_field
from cython.cimports.zonestore.native.spans import Span

from zonestore.formats.perfetto.records import Owner

THREAD = cython.declare(int32_t, Owner.THREAD)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def severity_of(priority: uint64_t) -> int32_t:
    """A message that states none is for information."""
    return (
        priority if wire.PRIORITY_VERBOSE <= priority <= wire.PRIORITY_FATAL else wire.PRIORITY_INFO
    ) - wire.PRIORITY_VERBOSE


class MarkReader:
    """An entry's subject is its track, and its detail one of `labels`."""

    def __cinit__(self, sequences: Sequences) -> None:
        self.sequences, self.entries, self.labels = sequences, Entries(), Interner()
        self.annotations = Annotations(sequences, self.entries.args.bytes)

    def annotate(self, event: Fields) -> cython.int:
        """Gives the next mark the event's annotations."""
        self.annotations.start()
        while next_field(cython.address(event)):
            if event.tag == wire.EVENT_ANNOTATION:
                self.annotations.add(inside(cython.address(event)), False)
        return self.annotations.end()

    def message(self, track: Subject, message: Fields, category: int32_t, location: int32_t) -> cython.int:
        body: int32_t = self.sequences.interned(wire.MESSAGE_BODIES, find(message, wire.MESSAGE_BODY_IID).value)
        location = self.sequences.interned(wire.LOCATIONS, find(message, wire.MESSAGE_LOCATION_IID).value) or location
        severity: int32_t = severity_of(find(message, wire.MESSAGE_PRIORITY).value)
        return self.add(track, self.sequences.span(body), category, location, severity)

    def android_log(self, packet: Fields) -> cython.int:
        """The entries of the binary log of events have no message, but arguments."""
        while next_field(cython.address(packet)):
            if packet.tag != wire.LOG_ENTRY:
                continue
            entry: Fields = inside(cython.address(packet))
            thread: Subject = Subject(0, THREAD, 0, 0, self.sequences.current.machine)
            text: Span = Span(entry.at, entry.at)
            time_ns: uint64_t = 0
            priority: uint64_t = 0
            tag: int32_t = 0
            self.annotations.start()
            while next_field(cython.address(entry)):
                if entry.tag == wire.LOG_PID:
                    thread.pid = entry.value
                elif entry.tag == wire.LOG_TID:
                    thread.owner = entry.value
                elif entry.tag == wire.LOG_TIME:
                    time_ns = entry.value
                elif entry.tag == wire.LOG_TAG:
                    tag = self.sequences.string(entry)
                elif entry.tag == wire.LOG_PRIORITY:
                    priority = entry.value
                elif entry.tag == wire.LOG_MESSAGE:
                    text = as_text(entry)
                elif entry.tag == wire.LOG_ARGUMENT:
                    self.add_argument(inside(cython.address(entry)))
            self.annotations.end()
            self.sequences.set_time(time_ns, wire.REALTIME)
            self.add(thread, text if text.at < text.end else self.sequences.span(tag), tag, 0, severity_of(priority))
        return 0

    def add_argument(self, argument: Fields) -> cython.int:
        name: int32_t = self.sequences.string(find(argument, wire.PAIR_NAME))
        value: Fields = fields_of(argument.at, 0, argument.faults)
        while next_field(cython.address(argument)):
            if argument.tag == wire.LOG_INT or argument.tag == wire.LOG_STRING:
                value = argument
                value.tag = wire.ANNOTATION_INT if argument.tag == wire.LOG_INT else wire.ANNOTATION_STRING
            elif argument.tag == wire.LOG_FLOAT:
                real: cython.double = as_float(argument.value)
                value.tag = wire.ANNOTATION_DOUBLE
                memcpy(cython.address(value.value), cython.address(real), 8)
        return self.annotations.scalar(cython.address(value)) if self.annotations.key(name) else 0

    def add(self, track: Subject, name: Span, category: int32_t, location: int32_t, severity: int32_t) -> cython.int:
        label: MarkLabel = MarkLabel(category, location, severity)
        number: int32_t = self.labels.intern(cython.address(label), cython.sizeof(MarkLabel))
        return self.entries.add_text(
            self.sequences.time, self.sequences.clock, self.entries.subject(track), number, name
        )
