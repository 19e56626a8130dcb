cimport cython
from libc.stdint cimport int32_t, int64_t, uint64_t

from zonestore.formats.ftrace._entries cimport Entries
from zonestore.formats.perfetto._sequences cimport Sequences
from zonestore.native._buffers cimport Buffer
from zonestore.native._maps cimport PairMap
from zonestore.native._protobuf cimport Fields


@cython.final
cdef class CounterReader:
    cdef Sequences sequences
    cdef readonly Entries points
    cdef readonly int64_t trackless
    cdef PairMap incremental, total_offsets, specifications, latest_offsets
    cdef Buffer totals, latest, scratch

    cdef int describe(self, Fields track) except -1 nogil
    cdef int add(self, uint64_t uuid, double value) except -1 nogil
    cdef int add_extra(self, Fields event, uint64_t values_tag, uint64_t tracks_tag) except -1 nogil
    cdef int add_legacy(self, int32_t pid, int32_t name, int32_t key, const Fields* value) except -1 nogil
    cdef int gpu_counters(self, Fields event) except -1 nogil
    cdef int specify(self, Fields descriptor, uint64_t scope) except -1 nogil
    cdef int add_backwards(self, int32_t subject, double value) except -1 nogil
