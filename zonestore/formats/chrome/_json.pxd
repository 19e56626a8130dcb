cimport cython
from libc.stdint cimport uint8_t


cdef enum:
    BACKSLASH = 1
    BARE_VALUE = 2
    DECIMAL_COMMA = 4


cdef inline uint8_t* past_space(uint8_t* at) noexcept nogil:
    while at[0] == c' ' or at[0] == c'\n' or at[0] == c'\r' or at[0] == c'\t':
        at += 1
    return at


@cython.final
cdef class Lexer:
    cdef uint8_t* end
    cdef uint8_t* out
    cdef bint starved
    cdef int repairs

    cdef uint8_t* fail(self, uint8_t* at) noexcept nogil
    cdef void put(self, uint8_t byte) noexcept nogil
    cdef void put_character(self, int code, bint quoted) noexcept nogil
    cdef uint8_t* escape(self, uint8_t* at, bint quoted) noexcept nogil
    cdef uint8_t* string(self, uint8_t* at, bint quoted) noexcept nogil
    cdef uint8_t* key(self, uint8_t* at) noexcept nogil
    cdef uint8_t* separator(self, uint8_t* at) noexcept nogil
    cdef uint8_t* number(self, uint8_t* at, bint is_member) noexcept nogil
    cdef uint8_t* word(self, uint8_t* at) noexcept nogil
    cdef uint8_t* nested(self, uint8_t* at) noexcept nogil
    cdef uint8_t* value(self, uint8_t* at, bint quoted) noexcept nogil
    cdef void close(self, uint8_t bracket) noexcept nogil
