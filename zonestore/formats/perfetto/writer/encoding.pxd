# Appends protobuf fields to a buffer. Tags are those of `wire.pxd`.

from libc.stdint cimport int64_t, uint8_t, uint64_t
from libc.string cimport memmove

from zonestore.native._buffers cimport Buffer


cdef inline uint8_t* write_varint(uint8_t* at, uint64_t value) noexcept nogil:
    while value > 127:
        at[0] = value | 128
        value >>= 7
        at += 1
    at[0] = value
    return at + 1


cdef inline int put_number(Buffer out, uint64_t tag, uint64_t value) except -1 nogil:
    if out.size + 20 >= out.room:
        out.extend(20)
        out.size -= 20
    out.size = write_varint(write_varint(out.data + out.size, tag), value) - out.data
    return 0


cdef inline int put_fixed(Buffer out, uint64_t tag, uint64_t value) except -1 nogil:
    cdef uint8_t* at = write_varint(out.extend(18), tag)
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
