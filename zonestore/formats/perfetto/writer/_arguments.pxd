cimport cython
from libc.stdint cimport int64_t, uint8_t, uint64_t

from zonestore.native._buffers cimport Buffer
from zonestore.native._json cimport Lexer
from zonestore.native.spans cimport Span
from zonestore.formats.perfetto.writer._interning cimport Interning


@cython.final
cdef class Arguments:
    cdef Buffer out, scratch
    cdef Lexer lexer
    cdef Interning interning
    cdef uint8_t* at
    cdef uint8_t* end
    cdef bint has_stream

    cdef int add(self, const uint8_t* json, int64_t size) except -1 nogil
    cdef int add_text(self, const uint8_t* name, int64_t name_size, const uint8_t* text, int64_t size) except -1 nogil
    cdef uint8_t peek(self) noexcept nogil
    cdef int children(self, uint64_t tag, int level) except -1 nogil
    cdef int value(self, int level) except -1 nogil
    cdef int as_json(self) except -1 nogil
    cdef int word(self) except -1 nogil
    cdef Span string(self) noexcept nogil
