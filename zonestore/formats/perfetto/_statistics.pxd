cimport cython
from libc.stdint cimport int32_t, int64_t

from zonestore.formats.ftrace._entries cimport Entries
from zonestore.formats.perfetto._sequences cimport Sequences
from zonestore.native._maps cimport PairMap
from zonestore.native._protobuf cimport Fields
from zonestore.native.spans cimport Span


@cython.final
cdef class StatisticsReader:
    cdef Sequences sequences
    cdef Entries points
    cdef PairMap rail_names
    cdef readonly int64_t others

    cdef int system(self, Fields statistics) except -1 nogil
    cdef int processes(self, Fields statistics) except -1 nogil
    cdef int battery(self, Fields counters) except -1 nogil
    cdef int rails(self, Fields rails) except -1 nogil
    cdef int add_numbers(self, Fields message, int32_t source) except -1 nogil
    cdef int add(self, int32_t source, int64_t owner, int32_t item, double value) except -1 nogil
    cdef int add_named(self, int32_t source, Span name, int32_t item, double value) except -1 nogil
