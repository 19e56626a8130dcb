cimport cython
from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t

from zonestore.native._buffers cimport Buffer
from zonestore.formats.perfetto._annotations cimport Annotations
from zonestore.formats.ftrace.records cimport Subject
from zonestore.formats.perfetto._counters cimport CounterReader
from zonestore.formats.perfetto._flows cimport FlowReader
from zonestore.formats.perfetto._marks cimport MarkReader
from zonestore.native._maps cimport PairMap
from zonestore.formats.perfetto._sequences cimport Sequences
from zonestore.formats.perfetto._slices cimport Slices
from zonestore.native._protobuf cimport Fields
from zonestore.native.spans cimport Span


@cython.final
cdef class EventReader:
    cdef Sequences sequences
    cdef readonly Slices slices
    cdef readonly Annotations annotations
    cdef readonly CounterReader counters
    cdef readonly MarkReader marks
    cdef readonly FlowReader flows
    cdef PairMap joined
    cdef Buffer scratch
    cdef int32_t category, work
    cdef bint work_is_stated
    cdef readonly int64_t others, timeless

    cdef int track_event(self, const uint8_t* data, int64_t size, int64_t* faults_so_far) except -1 nogil
    cdef int slice(self, int64_t phase, int32_t place, int32_t name, int32_t location, Fields* legacy) except -1 nogil
    cdef int add_category(self, int32_t category) except -1 nogil
    cdef int add_extras(self, Span extras, int64_t* faults) except -1 nogil
    cdef int add_submissions(self, Fields correlation) except -1 nogil
    cdef int legacy_flow(self, Fields legacy, int64_t phase, Subject track, int32_t name) except -1 nogil
    cdef int legacy_counter(self, Fields event, Fields legacy, int32_t name) except -1 nogil
    cdef Subject track_of(self, uint64_t uuid) noexcept nogil
    cdef Subject legacy_track_of(self, uint64_t uuid, Fields legacy) noexcept nogil
    cdef int async_event(self, Fields legacy, int64_t phase, int32_t track, int32_t name, int32_t label) except -1 nogil
