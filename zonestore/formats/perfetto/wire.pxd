# Protobuf's wire format, and the fields of Perfetto's messages.
# A tag is a field's number and its wire type, so a field of an unexpected type is simply unknown.

from libc.stdint cimport int64_t, uint8_t, uint64_t


cdef enum:
    VARINT = 0
    FIXED64 = 1
    BYTES = 2
    FIXED32 = 5

    # Trace
    PACKET = 1 << 3 | BYTES

    # TracePacket, and TracePacketDefaults
    FTRACE_EVENTS = 1 << 3 | BYTES
    PROCESS_TREE = 2 << 3 | BYTES
    CLOCK_SNAPSHOT = 6 << 3 | BYTES
    TIMESTAMP = 8 << 3
    SEQUENCE_ID = 10 << 3
    TRACK_EVENT = 11 << 3 | BYTES
    INTERNED_DATA = 12 << 3 | BYTES
    SEQUENCE_FLAGS = 13 << 3
    STATE_CLEARED = 41 << 3
    PREVIOUS_DROPPED = 42 << 3
    PROCESS_DESCRIPTOR = 43 << 3 | BYTES
    THREAD_DESCRIPTOR = 44 << 3 | BYTES
    ZLIB_PACKETS = 50 << 3 | BYTES
    RENDER_STAGE = 53 << 3 | BYTES
    TIMESTAMP_CLOCK = 58 << 3
    PACKET_DEFAULTS = 59 << 3 | BYTES
    TRACK_DESCRIPTOR = 60 << 3 | BYTES
    ZSTD_PACKETS = 133 << 3 | BYTES
    FLAG_CLEARED = 1
    FLAG_NEEDS_STATE = 2

    # TrackEvent, and TrackEventDefaults
    EVENT_DELTA_US = 1 << 3
    EVENT_CATEGORY_IID = 3 << 3
    EVENT_CATEGORY_IIDS = 3 << 3 | BYTES
    EVENT_ANNOTATION = 4 << 3 | BYTES
    EVENT_LEGACY = 6 << 3 | BYTES
    EVENT_TYPE = 9 << 3
    EVENT_NAME_IID = 10 << 3
    EVENT_TRACK = 11 << 3
    EVENT_ABSOLUTE_US = 16 << 3
    EVENT_CATEGORY = 22 << 3 | BYTES
    EVENT_NAME = 23 << 3 | BYTES
    EVENT_LOCATION = 33 << 3 | BYTES
    EVENT_LOCATION_IID = 34 << 3
    EVENT_OLD_FLOW = 36 << 3
    EVENT_OLD_FLOWS = 36 << 3 | BYTES
    EVENT_OLD_LAST_FLOW = 42 << 3
    EVENT_OLD_LAST_FLOWS = 42 << 3 | BYTES
    EVENT_FLOW = 47 << 3 | FIXED64
    EVENT_FLOWS = 47 << 3 | BYTES
    EVENT_LAST_FLOW = 48 << 3 | FIXED64
    EVENT_LAST_FLOWS = 48 << 3 | BYTES
    TYPE_BEGIN = 1
    TYPE_END = 2
    TYPE_INSTANT = 3
    TYPE_COUNTER = 4

    # LegacyEvent
    LEGACY_NAME_IID = 1 << 3
    LEGACY_PHASE = 2 << 3
    LEGACY_DURATION_US = 3 << 3
    LEGACY_UNSCOPED_ID = 6 << 3
    LEGACY_ID_SCOPE = 7 << 3 | BYTES
    LEGACY_LOCAL_ID = 10 << 3
    LEGACY_GLOBAL_ID = 11 << 3
    LEGACY_PID = 18 << 3
    LEGACY_TID = 19 << 3

    # TrackDescriptor and ThreadDescriptor
    TRACK_UUID = 1 << 3
    TRACK_THREAD = 4 << 3 | BYTES
    THREAD_PID = 1 << 3
    THREAD_TID = 2 << 3
    THREAD_REFERENCE_US = 6 << 3

    # InternedData, its entries, and SourceLocation
    CATEGORIES = 1 << 3 | BYTES
    EVENT_NAMES = 2 << 3 | BYTES
    ANNOTATION_NAMES = 3 << 3 | BYTES
    LOCATIONS = 4 << 3 | BYTES
    GRAPHICS_CONTEXTS = 23 << 3 | BYTES
    GPU_SPECIFICATIONS = 24 << 3 | BYTES
    ANNOTATION_STRINGS = 29 << 3 | BYTES
    ENTRY_IID = 1 << 3
    ENTRY_TEXT = 2 << 3 | BYTES
    ENTRY_PID = 2 << 3
    LOCATION_FILE = 2 << 3 | BYTES
    LOCATION_FUNCTION = 3 << 3 | BYTES
    LOCATION_LINE = 4 << 3

    # DebugAnnotation
    ANNOTATION_NAME_IID = 1 << 3
    ANNOTATION_BOOL = 2 << 3
    ANNOTATION_UINT = 3 << 3
    ANNOTATION_INT = 4 << 3
    ANNOTATION_DOUBLE = 5 << 3 | FIXED64
    ANNOTATION_STRING = 6 << 3 | BYTES
    ANNOTATION_POINTER = 7 << 3
    ANNOTATION_JSON = 9 << 3 | BYTES
    ANNOTATION_NAME = 10 << 3 | BYTES
    ANNOTATION_MEMBER = 11 << 3 | BYTES
    ANNOTATION_ELEMENT = 12 << 3 | BYTES
    ANNOTATION_TYPE_NAME = 16 << 3 | BYTES
    ANNOTATION_STRING_IID = 17 << 3

    # ClockSnapshot and its clocks
    SNAPSHOT_CLOCK = 1 << 3 | BYTES
    SNAPSHOT_TRACE_CLOCK = 2 << 3
    CLOCK_ID = 1 << 3
    CLOCK_READING = 2 << 3
    CLOCK_INCREMENTAL = 3 << 3
    CLOCK_UNIT_NS = 4 << 3
    MONOTONIC = 3
    FIRST_PRIVATE_CLOCK = 64
    LAST_PRIVATE_CLOCK = 127

    # GpuRenderStageEvent, its specifications and its extra data
    STAGE_EVENT_ID = 1 << 3
    STAGE_DURATION = 2 << 3
    STAGE_QUEUE_INDEX = 3 << 3
    STAGE_INDEX = 4 << 3
    STAGE_CONTEXT = 5 << 3
    STAGE_EXTRA = 6 << 3 | BYTES
    STAGE_SPECIFICATIONS = 7 << 3 | BYTES
    STAGE_SUBMISSION = 10 << 3
    STAGE_GPU = 11 << 3
    STAGE_QUEUE_IID = 13 << 3
    STAGE_IID = 14 << 3
    STAGE_NAME = 17 << 3 | BYTES
    STAGE_NAME_IID = 20 << 3
    SPECIFIED_QUEUE = 2 << 3 | BYTES
    SPECIFIED_STAGE = 3 << 3 | BYTES
    SPECIFIED_NAME = 1 << 3 | BYTES
    EXTRA_NAME = 1 << 3 | BYTES
    EXTRA_VALUE = 2 << 3 | BYTES

    # FtraceEventBundle, FtraceEvent, and the events that make zones
    BUNDLE_EVENT = 2 << 3 | BYTES
    BUNDLE_LOST = 3 << 3
    BUNDLE_CLOCK = 5 << 3
    BUNDLE_FTRACE_NS = 6 << 3
    BUNDLE_BOOT_NS = 7 << 3
    FTRACE_TIMESTAMP = 1 << 3
    FTRACE_TID = 2 << 3
    FTRACE_PRINT = 3 << 3 | BYTES
    FTRACE_QUEUED = 534 << 3 | BYTES
    FTRACE_SUBMITTED = 535 << 3 | BYTES
    FTRACE_SYNC = 536 << 3 | BYTES
    FTRACE_RETIRED = 537 << 3 | BYTES
    PRINT_TEXT = 2 << 3 | BYTES
    BATCH_CONTEXT = 1 << 3
    BATCH_NUMBER = 2 << 3
    SYNC_TICKS = 3 << 3
    SUBMITTED_TICKS = 5 << 3
    RETIRED_START = 6 << 3
    RETIRED_END = 7 << 3
    RETIRED_PRIORITY = 8 << 3
    RETIRED_ACTIVE = 17 << 3


# Walks a message. The current field is `tag` and `value`; for bytes, that is their size, and they are at `data`.
cdef struct Fields:
    const uint8_t* at
    const uint8_t* end
    const uint8_t* data
    uint64_t tag
    uint64_t value
    int64_t* faults  # counts malformed messages, for the whole file


cdef inline Fields fields_of(const uint8_t* data, int64_t size, int64_t* faults) noexcept nogil:
    return Fields(data, data + size, data, 0, 0, faults)


cdef inline Fields inside(const Fields* outer) noexcept nogil:
    return fields_of(outer.data, outer.value, outer.faults)


# Compilers make one load of this.
cdef inline uint64_t little_endian(const uint8_t* at) noexcept nogil:
    return (
        <uint64_t>at[0] | <uint64_t>at[1] << 8 | <uint64_t>at[2] << 16 | <uint64_t>at[3] << 24
        | <uint64_t>at[4] << 32 | <uint64_t>at[5] << 40 | <uint64_t>at[6] << 48 | <uint64_t>at[7] << 56
    )


cdef inline bint read_varint(Fields* fields, uint64_t* value) noexcept nogil:
    cdef const uint8_t* at = fields.at
    cdef uint64_t total = 0
    cdef uint64_t mask
    cdef int shift = 0
    if at < fields.end and at[0] < 128:
        value[0], fields.at = at[0], at + 1
        return True
    if fields.end - at >= 8:
        # Timestamps and padded lengths: all bytes at once, up to the first whose high bit is clear.
        total = little_endian(at)
        mask = ~total & 0x8080808080808080ULL
        if mask:
            mask ^= mask - 1
            fields.at = at + ((mask & 0x0101010101010101ULL) * 0x0101010101010101ULL >> 56)
            total &= mask
            total = total & 0x007F007F007F007FULL | (total & 0x7F007F007F007F00ULL) >> 1
            total = total & 0x00003FFF00003FFFULL | (total & 0x3FFF00003FFF0000ULL) >> 2
            value[0] = total & 0x000000000FFFFFFFULL | (total & 0x0FFFFFFF00000000ULL) >> 4
            return True
        total = 0
    while at < fields.end and shift < 64:
        total |= <uint64_t>(at[0] & 127) << shift
        shift += 7
        if at[0] < 128:
            value[0], fields.at = total, at + 1
            return True
        at += 1
    return False


cdef inline bint read_fixed(Fields* fields, int size) noexcept nogil:
    cdef int byte
    if fields.end - fields.at < size:
        return False
    fields.value = 0
    for byte in range(size):
        fields.value |= <uint64_t>fields.at[byte] << (8 * byte)
    fields.at += size
    return True


# Small enough to be inlined. Most fields have one byte of tag and one of value.
cdef inline bint next_field(Fields* fields) noexcept nogil:
    cdef const uint8_t* at = fields.at
    if at == fields.end:
        return False
    if fields.end - at >= 2 and not (at[0] & 0x87 | at[1] & 0x80) and at[0]:
        fields.tag, fields.value, fields.at = at[0], at[1], at + 2
        return True
    return next_long_field(fields)


cdef inline bint next_long_field(Fields* fields) noexcept nogil:
    if read_varint(fields, &fields.tag) and fields.tag > 7:
        if fields.tag & 7 == VARINT:
            if read_varint(fields, &fields.value):
                return True
        elif fields.tag & 7 == BYTES:
            if read_varint(fields, &fields.value) and fields.value <= <uint64_t>(fields.end - fields.at):
                fields.data = fields.at
                fields.at += fields.value
                return True
        elif fields.tag & 7 == FIXED64:
            if read_fixed(fields, 8):
                return True
        elif fields.tag & 7 == FIXED32 and read_fixed(fields, 4):
            return True
    fields.faults[0] += 1
    fields.at, fields.tag, fields.value = fields.end, 0, 0
    return False


# The last field with this tag. Its `tag` is 0 if there is none, and it then reads as 0 or as empty.
cdef inline Fields find(Fields fields, uint64_t tag) noexcept nogil:
    cdef Fields found = fields_of(fields.at, 0, fields.faults)
    while next_field(&fields):
        if fields.tag == tag:
            found = fields
    return found
