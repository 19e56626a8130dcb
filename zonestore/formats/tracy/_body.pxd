from libc.stdint cimport int64_t, uint8_t, uint64_t

from zonestore.native._buffers cimport Buffer


cdef class Body:
    cdef const uint8_t* at
    cdef const uint8_t* end
    cdef object rounds, blocks
    cdef Buffer spans  # of the blocks that are still to come in this round, the next one last
    cdef int64_t passed
    cdef int64_t most_bytes, most_list_bytes
    cdef uint8_t[64] joined
    cdef readonly dict skipped

    cdef int next_block(self) except -1 nogil
    cdef int next_round(self) except -1
    cdef int move(self, uint8_t* out, int64_t size) except -1 nogil
    cpdef uint64_t uint(self, int width=*) except? 0
    cpdef int64_t count(self, int64_t item_bytes, int width=*) except -1
    cdef int64_t checked(self, uint64_t count, int64_t item_bytes) except -1
    cdef void append_to(self, Buffer out, int64_t size)
    cpdef skip(self, tuple shape)


# A record of 1 to 64 bytes in one piece, which lasts until the next read. It stands here so that it can be inlined.
cdef inline const uint8_t* take(Body body, int64_t size) except NULL nogil:
    if body.end - body.at >= size:
        body.at += size
        return body.at - size
    body.move(body.joined, size)
    return body.joined
