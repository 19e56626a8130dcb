cimport cython
from libc.stdint cimport int32_t, int64_t

from zonestore.formats.ftrace.records cimport Subject
from zonestore.native._buffers cimport Buffer, Interner, Texts
from zonestore.native.spans cimport Span


@cython.final
cdef class Entries:
    cdef readonly Buffer rows
    cdef readonly Interner subjects
    cdef readonly Texts names, args
    cdef Buffer scratch

    cdef int64_t held_bytes(self) noexcept nogil
    cdef int32_t subject(self, Subject subject) except -1 nogil
    cdef int32_t named(self, Subject subject, Span name) except -1 nogil
    cdef int add(self, int64_t time, int32_t clock, int32_t subject, int64_t detail) except -1 nogil
    cdef int add_value(self, int64_t time, int32_t clock, int32_t subject, double value) except -1 nogil
    cdef int add_text(self, int64_t time, int32_t clock, int32_t subject, int64_t detail, Span name) except -1 nogil
