# mypy: disable-error-code="valid-type, untyped-decorator, attr-defined, index, has-type, operator"
"""Tells a trace from other files. It has no magic number, and many other protobuf messages also repeat field 1."""

import re

import cython
from cython.cimports.libc.stdint import int64_t, uint64_t
from cython.cimports.zonestore.formats.perfetto import wire
from cython.cimports.zonestore.native._protobuf import BYTES, Fields, fields_of, next_field, read_varint

from zonestore.formats.source import HEAD_BYTES
from zonestore.formats.unpacking import ZSTD_MAGICS

_PACKETS_TO_DETECT = 1024
_DAMAGED_TO_REFUSE = 3
# These hold bytes that are no message. The first is the marker by which a reader finds packets again.
_RAW_TAGS = 36 << 3 | BYTES, wire.ZLIB_PACKETS, wire.ZSTD_PACKETS
# Every other field of a packet is a message or bytes.
_NUMBER_TAGS = frozenset(
    (
        *(wire.TRUSTED_UID, wire.TIMESTAMP, wire.SEQUENCE_ID, wire.SEQUENCE_FLAGS, wire.STATE_CLEARED),
        *(wire.PREVIOUS_DROPPED, wire.TIMESTAMP_CLOCK, wire.TRUSTED_PID, wire.FIRST_ON_SEQUENCE, wire.MACHINE_ID),
    )
)
# Tags and lengths are control characters, which text does not have.
_BINARY = re.compile(rb"[\0-\x08\x0e-\x1a]")


def are_packets(head: bytes) -> bool:
    """Whether a file starts with packets, up to a sound one whose payload only a trace has.

    Without such a payload, all of the head must be sound packets, and one must be as a tracing session stamps them.
    """
    data: cython.p_const_uchar = head
    faults: int64_t = 0
    rest: Fields = fields_of(data, len(head), cython.address(faults))
    is_stamped, damaged = False, 0
    for _ in range(_PACKETS_TO_DETECT):
        rest.at += rest.at < rest.end and not rest.at[0]
        if rest.at == rest.end:
            break
        if rest.at[0] != wire.PACKET:
            return False
        rest.at += 1
        if not read_varint(cython.address(rest), cython.address(rest.value)):
            break
        size: uint64_t = min(rest.value, cython.cast(uint64_t, rest.end - rest.at))
        is_cut = size < rest.value
        if is_cut and len(head) < HEAD_BYTES:
            break
        packet = _fields(rest.at[:size], is_cut)
        rest.at += size
        if packet is None or not all(_is_packet_field(tag, value, is_cut) for tag, value in packet.items()):
            damaged += 1
            if damaged > _DAMAGED_TO_REFUSE:
                return False
        elif any(_is_payload(tag, value, is_cut) for tag, value in packet.items() if tag & 7 == BYTES):
            return bool(_BINARY.search(head, 1, 4096))
        else:
            is_stamped |= wire.SEQUENCE_ID in packet and len(packet) > 1
    return is_stamped and not damaged and bool(_BINARY.search(head, 1, 4096))


def _is_packet_field(tag: int, value: object, may_be_cut: bool) -> bool:
    if tag > wire.ZSTD_PACKETS or tag in _NUMBER_TAGS or tag in _RAW_TAGS:  # the first: newer than this reader
        return True
    return isinstance(value, bytes) and tag - BYTES not in _NUMBER_TAGS and _fields(value, may_be_cut) is not None


def _is_payload(tag: int, value: bytes, is_cut: bool) -> bool:
    if tag == wire.ZLIB_PACKETS:
        return value.startswith(b"x")
    if tag == wire.ZSTD_PACKETS:
        return value.startswith(tuple(ZSTD_MAGICS))

    message = _fields(value, is_cut) or {}

    def holds(inner: int, *tags: int) -> bool:
        return inner in message and set(tags) <= set(_fields(message[inner], is_cut) or ())

    if tag == wire.TRACK_EVENT:
        return wire.TYPE_BEGIN <= message.get(wire.EVENT_TYPE, 0) <= wire.TYPE_COUNTER or holds(
            wire.EVENT_LEGACY, wire.LEGACY_PHASE
        )
    if tag == wire.TRACK_DESCRIPTOR:
        return wire.TRACK_UUID in message
    if tag == wire.CLOCK_SNAPSHOT:
        is_plain = set(message) <= {wire.SNAPSHOT_CLOCK, wire.SNAPSHOT_TRACE_CLOCK}
        return is_plain and holds(wire.SNAPSHOT_CLOCK, wire.CLOCK_ID, wire.CLOCK_READING)
    if tag == wire.FTRACE_EVENTS:
        return holds(wire.BUNDLE_EVENT, wire.FTRACE_TIMESTAMP, wire.FTRACE_TID) or (
            wire.BUNDLE_CPU in message and holds(wire.BUNDLE_COMPACT, wire.COMPACT_NAME)
        )
    if tag == wire.INTERNED_DATA:
        return holds(wire.EVENT_NAMES, wire.ENTRY_IID, wire.ENTRY_TEXT)
    return tag == wire.RENDER_STAGE and (wire.STAGE_EVENT_ID in message or wire.STAGE_SPECIFICATIONS in message)


def _fields(message: bytes, may_be_cut: bool) -> dict | None:  # type: ignore[type-arg]
    """The first value of each tag, or None if the message is malformed. Bytes that are cut count as far as they go."""
    faults: int64_t = 0
    data: cython.p_const_uchar = message
    field: Fields = fields_of(data, len(message), cython.address(faults))
    last: Fields = field
    values: dict[int, object] = {}
    while next_field(cython.address(field)):
        value: object = field.data[: field.value] if field.tag & 7 == BYTES else cython.cast(object, field.value)
        values.setdefault(field.tag, value)
        last = field
    if faults and may_be_cut:
        has_tag: cython.bint = read_varint(cython.address(last), cython.address(last.tag))
        if has_tag and last.tag & 7 == BYTES and read_varint(cython.address(last), cython.address(last.value)):
            values.setdefault(last.tag, last.at[: last.end - last.at])
    return values if may_be_cut or not faults else None
