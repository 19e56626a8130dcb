cimport cython
from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t

from zonestore.formats.ftrace._events cimport Events
from zonestore.formats.ftrace._scheduler cimport Scheduler
from zonestore.native._buffers cimport Buffer
from zonestore.native._protobuf cimport Fields


@cython.final
cdef class BundleReader:
    cdef readonly Events events
    cdef Scheduler scheduler
    cdef Buffer compact_names
    cdef int32_t cpu
    cdef int64_t last_shift_ns

    cdef int read(self, Fields bundle) except -1 nogil
    cdef int event(self, const uint8_t* data, int64_t size, int64_t* faults_so_far, int64_t shift_ns) except -1 nogil
    cdef int counter(self, Fields event, uint64_t tag, int64_t time_ns, int32_t tid) except -1 nogil
    cdef int scheduling(self, Fields* event, uint64_t tag, int64_t time_ns, int32_t running) except -1 nogil
    cdef int compact(self, Fields compact, int64_t shift_ns) except -1 nogil
