"""Perfetto packets and ftrace lines for tests, spelled out field by field."""

import struct

from google.protobuf import text_format
from perfetto.protos.perfetto.trace.perfetto_trace_pb2 import Trace

BEGIN, END, INSTANT, COUNTER = 1, 2, 3, 4
SEQUENCE = "trusted_packet_sequence_id: 1"


def varint(value):
    value %= 2**64
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + varint(value >> 7)


def field(number, *values):
    """A varint for a number, and else a string or a message made of the values. Nothing for None."""
    if values == (None,):
        return b""
    if len(values) == 1 and isinstance(values[0], int):
        return varint(number << 3) + varint(values[0])
    data = b"".join(value.encode() if isinstance(value, str) else value for value in values)
    return varint(number << 3 | 2) + varint(len(data)) + data


def fixed(number, value):
    return varint(number << 3 | 1) + struct.pack("<d" if isinstance(value, float) else "<Q", value)


def packet(*fields, time=None, sequence=1, clock=None, flags=None, machine=None):
    return field(
        1, field(8, time), field(58, clock), field(10, sequence), field(13, flags), field(98, machine), *fields
    )


def event(type, time, name=None, *fields, track=1, **options):
    return packet(field(11, field(9, type), field(11, track), field(23, name), *fields), time=time, **options)


def slices(name, start, end, *fields, **options):
    return event(BEGIN, start, name, *fields, **options) + event(END, end, **options)


def descriptor(uuid, *fields, name=None, parent=None, **options):
    return packet(field(60, field(1, uuid), field(2, name), field(5, parent), *fields), **options)


def thread(uuid, pid, tid, name=None, **options):
    return descriptor(uuid, field(4, field(1, pid), field(2, tid), field(5, name)), **options)


def annotation(name, value):
    return field(4, field(10, name), field(4 if isinstance(value, int) else 6, value))


def clocks(readings):
    return b"".join(field(1, field(1, id), field(2, time)) for id, time in readings.items())


def snapshot(readings, *fields, **options):
    return packet(field(6, clocks(readings), *fields), **options)


def ftrace(time, tid, *payload):
    """An event of a bundle."""
    return field(2, field(1, time), field(2, tid), *payload)


def marked(name, start, end, tid):
    return ftrace(start, tid, field(3, field(2, f"B|{tid}|{name}"))) + ftrace(end, tid, field(3, field(2, "E")))


def rows(trace, *columns):
    return trace.scan().select(columns).collect().rows()


def warnings_of(trace):
    return {warning.code: warning.count for warning in trace.warnings}


def from_text(*packets):
    """A trace of packets in protobuf's text format, with the field numbers of Perfetto's own classes."""
    text = "".join(
        f"packet {{ {one} }}" if "sequence_id" in one else f"packet {{ {SEQUENCE} {one} }}" for one in packets
    )
    return text_format.Parse(text, Trace()).SerializeToString()


def rows_of(trace, layer, *columns):
    return (
        trace.filter(of=layer)
        .scan()
        .sort("start_ns", *(one for one in columns if one != "start_ns"))
        .select(columns)
        .collect()
        .rows()
    )
