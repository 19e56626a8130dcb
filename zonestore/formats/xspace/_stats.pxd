cimport cython
from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t

from zonestore.native._buffers cimport Buffer, Interner, reserve
from zonestore.native._maps cimport Numbering
from zonestore.native._protobuf cimport Fields


# The numbers of the strings in `KNOWN_NAMES`.
cdef enum:
    LONG_NAME
    CATEGORY
    CORRELATION
    PRODUCER_TYPE
    PRODUCER_ID
    CONSUMER_TYPE
    CONSUMER_ID
    CONSUMER_PROCESS
    STEP_NUMBER
    IS_ROOT
    IS_ASYNC
    COUNTER_VALUE
    ADDRESS
    BLOCK_BYTES
    ALLOCATOR
    INDEX_ON_HOST
    DEVICE_ORDINAL
    BYTES_ALLOCATED
    BYTES_RESERVED
    # From here on, they say what a block of memory is for.
    REQUESTED_BYTES
    OPERATION
    REGION_TYPE
    SHAPE


# `name`, and the `value` of a reference, are numbers of strings. A text has `value` bytes at `data`.
cdef struct Stat:
    int32_t name
    int32_t tag
    uint64_t value
    const uint8_t* data


# `Buffer.extend`, inlined.
cdef inline uint8_t* extended(Buffer buffer, int64_t size) except NULL nogil:
    cdef uint8_t* added = reserve(buffer, size)
    buffer.size += size
    return added


cdef struct Digits:
    uint64_t bits
    int64_t size
    uint8_t text[32]


@cython.final
cdef class Stats:
    cdef Interner strings  # as JSON, with their quotes
    cdef Numbering ids
    cdef Buffer string_of_id, quoted
    cdef Buffer held  # the `Stat`s of the current event
    cdef Buffer places  # by string: where in `held` the stat of that name is, if it is there
    cdef bint replaced  # whether a stat has taken the place of another
    cdef Digits doubles[256]  # some that were written before; finding a double's digits is slow
    cdef readonly int64_t damaged, unnamed, binary, cut

    cdef int32_t string(self, const uint8_t* text, int64_t size) except -1 nogil
    cdef int32_t interned(self) except -1 nogil
    cdef int32_t define(self, uint64_t id, int32_t string) except -1 nogil
    cdef inline int32_t named(self, uint64_t id) except -1 nogil
    cdef int32_t substitute(self, uint64_t id) except -1 nogil
    cdef int add(self, const Fields* field) except -1 nogil
    cdef int hold(self, Stat stat) except -1 nogil
    cdef Stat* held_as(self, int32_t name) noexcept nogil
    cdef bint number(self, int32_t name, uint64_t* value) noexcept nogil
    cdef int64_t amount(self, int32_t name) noexcept nogil
    cdef int32_t text(self, Stat* stat) except -2 nogil
    cdef void hold_only(self, int32_t first_name, int32_t last_name) noexcept nogil
    cdef int keep(self, Buffer kept) except -1 nogil
    cdef int write(self, Buffer out, int64_t first_byte) except -1 nogil
    cdef inline int write_value(self, Buffer out, const Stat* stat) except -1 nogil
    cdef int write_double(self, Buffer out, uint64_t bits) except -1 nogil
    cdef inline int write_string(self, Buffer out, int32_t string) except -1 nogil
    cdef int write_gzipped(self, Buffer out, const Stat* stat) except -1
