cimport cython
from libc.stdint cimport int32_t, int64_t, uint64_t

from zonestore.native._buffers cimport Buffer
from zonestore.native._hashing cimport scattered


cdef struct Entry:
    uint64_t first
    uint64_t second
    int64_t value


@cython.final
cdef class PairMap:
    cdef Entry* entries
    cdef uint64_t mask
    cdef uint64_t count

    cdef int64_t* slot(self, uint64_t first, uint64_t second) except NULL nogil
    cdef int grow(self) except -1 nogil


@cython.final
cdef class Numbering:
    cdef Buffer keys
    cdef readonly int32_t count
    cdef int32_t* buckets  # a key's number plus 1, or 0 where there is none
    cdef int bits

    cdef int32_t add(self, uint64_t key) except -1 nogil
    cdef int resize(self, int bits) except -1 nogil


cdef inline int32_t* bucket_of(Numbering known, uint64_t key) noexcept nogil:
    cdef uint64_t at = scattered(key) >> (64 - known.bits)
    while known.buckets[at] and (<uint64_t*>known.keys.data)[known.buckets[at] - 1] != key:
        at = (at + 1) & ((<uint64_t>1 << known.bits) - 1)
    return known.buckets + at


# A new key gets the next number.
cdef inline int32_t number_of(Numbering known, uint64_t key) except -1 nogil:
    cdef int32_t found = bucket_of(known, key)[0]
    return found - 1 if found else known.add(key)
