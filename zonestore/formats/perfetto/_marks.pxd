cimport cython
from libc.stdint cimport int32_t, int64_t, uint64_t

from zonestore.formats.ftrace._entries cimport Entries
from zonestore.formats.ftrace.records cimport Subject
from zonestore.formats.perfetto._annotations cimport Annotations
from zonestore.formats.perfetto._sequences cimport Sequences
from zonestore.native._buffers cimport Interner
from zonestore.native._protobuf cimport Fields
from zonestore.native.spans cimport Span


@cython.final
cdef class MarkReader:
    cdef Sequences sequences
    cdef readonly Annotations annotations
    cdef readonly Entries entries
    cdef readonly Interner labels

    cdef int annotate(self, Fields event) except -1 nogil
    cdef int message(self, Subject track, Fields message, int32_t category, int32_t location) except -1 nogil
    cdef int android_log(self, Fields packet) except -1 nogil
    cdef int add_argument(self, Fields argument) except -1 nogil
    cdef int add(self, Subject track, Span name, int32_t category, int32_t location, int32_t severity) except -1 nogil
