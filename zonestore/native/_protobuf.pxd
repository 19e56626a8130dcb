# Protobuf's wire format. A tag is a field's number, shifted left by 3, and its wire type.

from libc.stdint cimport int64_t, uint8_t, uint64_t
from libc.string cimport memmove

from zonestore.native._buffers cimport Buffer, reserve


cdef enum:
    VARINT = 0
    FIXED64 = 1
    BYTES = 2
    FIXED32 = 5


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


# The next field that `inside` can enter.
cdef inline bint next_message(Fields* fields) noexcept nogil:
    while next_field(fields):
        if fields.tag & 7 == BYTES:
            return True
    return False


# The last field with this tag. Its `tag` is 0 if there is none, and it then reads as 0 or as empty.
cdef inline Fields find(Fields fields, uint64_t tag) noexcept nogil:
    cdef Fields found = fields_of(fields.at, 0, fields.faults)
    while next_field(&fields):
        if fields.tag == tag:
            found = fields
    return found


cdef inline uint8_t* write_varint(uint8_t* at, uint64_t value) noexcept nogil:
    while value > 127:
        at[0] = value | 128
        value >>= 7
        at += 1
    at[0] = value
    return at + 1


cdef inline int put_number(Buffer out, uint64_t tag, uint64_t value) except -1 nogil:
    cdef uint8_t* at = reserve(out, 20)
    out.size = write_varint(write_varint(at, tag), value) - out.data
    return 0


cdef inline int put_fixed(Buffer out, uint64_t tag, uint64_t value) except -1 nogil:
    cdef uint8_t* at = write_varint(reserve(out, 18), tag)
    cdef int byte
    for byte in range(8):
        at[byte] = value >> (8 * byte)
    out.size = at + 8 - out.data
    return 0


cdef inline int put_bytes(Buffer out, uint64_t tag, const uint8_t* data, int64_t size) except -1 nogil:
    put_number(out, tag, size)
    return out.append(data, size)


# Returns where the message's content starts, which `close_message` takes.
cdef inline int64_t open_message(Buffer out, uint64_t tag) except -1 nogil:
    put_number(out, tag, 0)
    return out.size


# One byte was left for the length. Few messages need more, and those are moved.
cdef inline int close_message(Buffer out, int64_t first) except -1 nogil:
    cdef uint8_t length[10]
    cdef int64_t size = out.size - first
    cdef int64_t more
    if size > 127:
        more = write_varint(length, size) - <uint8_t*>length - 1
        out.extend(more)
        memmove(out.data + first + more, out.data + first, size)
    write_varint(out.data + first - 1, size)
    return 0
