from libc.stdint cimport int32_t, int64_t

from zonestore.native._buffers cimport Buffer, Interner, Texts
from zonestore.formats.sycl._arguments cimport Style
from zonestore.formats.sycl._openings cimport Layer
from zonestore.native.spans cimport Span


# Texts are numbers in `Calls.words`, or -1 for none.
cdef struct Label:
    int32_t layer
    int32_t name
    int32_t status
    int32_t file
    int32_t line


cdef class Call:
    cdef Label label
    cdef int32_t thread
    cdef int32_t depth
    cdef int64_t sequence
    cdef int64_t place
    cdef int64_t children
    cdef Style style
    cdef Buffer arguments
    cdef bint shortened


cdef class Calls:
    cdef readonly int64_t count
    cdef readonly Interner words
    cdef readonly Interner threads
    cdef int64_t line_number
    cdef object report
    cdef Interner labels
    cdef list plugin
    cdef list backend
    cdef list returned
    cdef Buffer rows
    cdef Texts json

    cdef int32_t word(self, Span text) except -1
    cdef Call begin(self, Label label, Span thread, Style style)
    cdef Call caller(self, int32_t thread)
    cdef Call latest(self)
    cdef bint resume(self, Span name) except -1
    cdef bint end(self, bint in_backend, Span status) except -1
    cdef int fail(self, Span name, Span status) except -1
    cdef int add_output(self, Span text) except -1
    cdef int add_text(self, Call call, Span text) except -1
    cdef int warn(self, object problem, Span example) except -1
    cdef int write(self, Call call, int64_t duration) except -1
    cdef int finish(self) except -1
