cimport cython
from libc.stdint cimport int32_t, int64_t, uint64_t

from zonestore.formats.ftrace._entries cimport Entries
from zonestore.formats.ftrace.records cimport Subject
from zonestore.formats.perfetto._sequences cimport Sequences
from zonestore.native._buffers cimport Interner
from zonestore.native._maps cimport PairMap
from zonestore.native._protobuf cimport Fields


@cython.final
cdef class SampleReader:
    cdef Sequences sequences
    cdef readonly Entries entries
    cdef readonly Interner frames, calls
    cdef readonly int64_t stackless, lost
    cdef PairMap known

    cdef int perf_sample(self, Fields sample) except -1 nogil
    cdef int streaming_profile(self, Fields profile) except -1 nogil
    cdef int add(self, Subject thread, uint64_t stack_iid, int64_t* faults) except -1 nogil
    cdef int32_t innermost_call(self, int32_t stack, int64_t* faults) except -2 nogil
    cdef int32_t frame(self, uint64_t iid, int64_t* faults) except -1 nogil
    cdef int64_t* cached(self, uint64_t table, int32_t entry) except NULL nogil
