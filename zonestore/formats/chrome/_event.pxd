cimport cython
from libc.stdint cimport int64_t, uint8_t

from zonestore.native._json cimport Lexer


# The copy of a value, as the lexer left it.
cdef struct Token:
    uint8_t* text
    int64_t size


# The members of an event, and of its `args`, that reading needs. Those before LABEL_FIELDS make its label.
cdef enum:
    NAME, CATEGORY, LOCATION, LINE, FUNCTION, OPERATION, DETAIL, FACTS, LABEL_FIELDS
    PHASE, TS, DUR, PID, TID, ID, LOCAL_ID, SCOPE, BINDING, BIND_ID, FLOW_IN, FLOW_OUT, ARGS
    CORRELATION, EXTERNAL_ID, TRACE_EVENTS, OTHER, FIELDS


cdef bint spells(Token token, const char* word) noexcept nogil
cdef int64_t scaled(Token token, int decimals) noexcept nogil


@cython.final
cdef class Event:
    cdef Lexer lexer
    cdef Token fields[FIELDS]
    cdef bint unescaped_names

    cdef uint8_t* parse(self, uint8_t* at) noexcept nogil
    cdef uint8_t* unescaped_name(self, uint8_t* at) noexcept nogil
    cdef uint8_t* inner(self, uint8_t* at, int owner) noexcept nogil
