cimport cython
from libc.stdint cimport int32_t, int64_t, uint8_t

from zonestore.native._buffers cimport Buffer, Interner


@cython.final
cdef class Events:
    cdef readonly Buffer markers
    cdef readonly Buffer batch_events
    cdef readonly Interner names
    cdef readonly Interner places
    cdef readonly Buffer marker_pids
    cdef Buffer scratch
    cdef readonly int64_t counters, instants, others, gaps

    cdef int marker(self, int64_t time_ns, int32_t tid, const uint8_t* text, int64_t size) except -1 nogil
    cdef int32_t place(self, bint is_async, int32_t id, const uint8_t* name, int64_t size) except -1 nogil
