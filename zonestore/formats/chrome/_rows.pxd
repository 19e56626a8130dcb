cimport cython
from libc.stdint cimport int32_t, int64_t, uint8_t

from zonestore.native._buffers cimport Buffer, Interner, Texts
from zonestore.formats.chrome._event cimport Token


cdef struct Row:
    int64_t order
    int64_t time_ns
    int64_t duration_ns
    int64_t key
    int64_t correlation
    int64_t external_id
    int32_t thread
    int32_t label
    int32_t match
    int32_t phase


@cython.final
cdef class PhaseTable:
    cdef Buffer rows
    cdef Texts texts

    cdef int add(self, Row* row, Token text) except -1 nogil
    cdef int add_text(self, Token text) except -1 nogil
    cdef int add_with_heading(self, Row* row, Token* fields) except -1 nogil


@cython.final
cdef class EventTables:
    cdef PhaseTable zones, edges, flows, marks, counters, profiles, metadata, labels
    cdef Interner threads, label_ids, names
    cdef Buffer key
    cdef int64_t phases[256]
    cdef readonly int64_t events
    cdef bint whole_is_ns, bound

    cdef int32_t thread(self, Token* fields) except -1 nogil
    cdef int32_t label(self, Token* fields, Row* row) except -1 nogil
    cdef inline int64_t nanoseconds(self, Token time) noexcept nogil
    cdef int add(self, Token* fields) except -1 nogil
    cdef int add_bound_flow(self, Token* fields, Row row) except -1 nogil
