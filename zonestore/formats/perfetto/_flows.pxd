cimport cython
from libc.stdint cimport int32_t, uint64_t

from zonestore.formats.ftrace.records cimport Subject
from zonestore.formats.perfetto._sequences cimport Sequences
from zonestore.native._buffers cimport Buffer, Interner
from zonestore.native._protobuf cimport Fields


@cython.final
cdef class FlowReader:
    cdef Sequences sequences
    cdef readonly Buffer rows
    cdef readonly Interner tracks

    cdef int32_t track(self, Subject track) except 0 nogil
    cdef int read(self, Fields event, Fields legacy, int32_t binding, int32_t to) except -1 nogil
    cdef int add(self, uint64_t id, int32_t role, int32_t binding, int32_t to) except -1 nogil
