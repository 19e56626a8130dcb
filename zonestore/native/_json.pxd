cimport cython
from libc.stdint cimport int64_t, uint8_t, uint64_t

from zonestore.native._buffers cimport Buffer


# The bits of `Lexer.repairs`.
cdef enum:
    BACKSLASH = 1
    BARE_VALUE = 2
    DECIMAL_COMMA = 4


# How far a skim has come. It starts as all zeros.
cdef struct Skim:
    int64_t depth
    int64_t deepest
    bint in_string
    bint escaped


cdef uint8_t* skim_value(Skim* skim, uint8_t* at, uint8_t* end) noexcept nogil
cdef int append_double(Buffer out, uint64_t bits) except -1 nogil
cdef int append_string(Buffer out, const uint8_t* text, int64_t size) except -1 nogil


# Only for a lexer's text, where the padding stops it.
cdef inline uint8_t* past_space(uint8_t* at) noexcept nogil:
    while at[0] == c' ' or at[0] == c'\n' or at[0] == c'\r' or at[0] == c'\t':
        at += 1
    return at


@cython.final
cdef class Lexer:
    cdef Buffer text, copies
    cdef uint8_t* end
    cdef uint8_t* out
    cdef bint starved, keeps_utf8
    cdef int repairs
    cdef bint was_lenient  # with a spare comma or a raw control character, which need no report

    cdef uint8_t* start(self) except NULL nogil
    cdef uint8_t* load(self, const uint8_t* json, int64_t size) except NULL nogil
    cdef void drop_before(self, uint8_t* at) noexcept nogil
    cdef void clear_copies(self) noexcept nogil
    cdef uint8_t* fail(self, uint8_t* at) noexcept nogil
    cdef void put(self, uint8_t byte) noexcept nogil
    cdef void put_character(self, int code, bint quoted) noexcept nogil
    cdef uint8_t* escape(self, uint8_t* at, bint quoted) noexcept nogil
    cdef uint8_t* string(self, uint8_t* at, bint quoted) noexcept nogil
    cdef uint8_t* key(self, uint8_t* at) noexcept nogil
    cdef uint8_t* separator(self, uint8_t* at) noexcept nogil
    cdef uint8_t* number(self, uint8_t* at, bint is_member) noexcept nogil
    cdef uint8_t* word(self, uint8_t* at) noexcept nogil
    cdef uint8_t* plain_array(self, uint8_t* at) noexcept nogil
    cdef uint8_t* nested(self, uint8_t* at) noexcept nogil
    cdef uint8_t* value(self, uint8_t* at, bint quoted) noexcept nogil
    cdef void close(self, uint8_t bracket) noexcept nogil
