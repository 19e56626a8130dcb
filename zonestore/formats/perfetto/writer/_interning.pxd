cimport cython
from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t

from zonestore.native._buffers cimport Buffer, Interner


@cython.final
cdef class Interning:
    cdef Interner entries
    cdef Buffer key, pending

    cdef int64_t held_bytes(self) noexcept nogil
    cdef int32_t text(self, uint64_t table, const uint8_t* text, int64_t size) except -1 nogil
    cdef int32_t entry(self, uint64_t table, const uint8_t* fields, int64_t size) except -1 nogil
    cdef int32_t look_up(self, uint64_t table) except -1 nogil
    cdef int flush(self, Buffer out) except -1 nogil
