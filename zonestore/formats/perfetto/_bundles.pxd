cimport cython
from libc.stdint cimport int32_t, int64_t, uint8_t

from zonestore.formats.ftrace._events cimport Events
from zonestore.native._buffers cimport Buffer
from zonestore.native._maps cimport PairMap
from zonestore.native._protobuf cimport Fields


@cython.final
cdef class BundleReader:
    cdef readonly Events events
    cdef Buffer threads, compact_names
    cdef PairMap thread_offsets
    cdef int64_t last_shift_ns

    cdef int read(self, Fields bundle) except -1 nogil
    cdef int event(self, const uint8_t* data, int64_t size, int64_t* faults_so_far, int64_t shift_ns) except -1 nogil
    cdef int scheduling(self, Fields* event, int64_t time_ns) except -1 nogil
    cdef int compact(self, Fields compact, int64_t shift_ns) except -1 nogil
    cdef int compact_events(self, Fields times, Fields tids, Fields names, int64_t time_ns) except -1 nogil
    cdef int name_thread(self, int64_t time_ns, int32_t tid, const uint8_t* name, int64_t size) except -1 nogil
