cimport cython
from libc.stdint cimport int64_t, uint8_t

from zonestore.native._buffers cimport Buffer, Texts
from zonestore.formats.chrome._event cimport Event
from zonestore.native._json cimport Lexer, Skim
from zonestore.formats.chrome._rows cimport EventTables


cdef enum:
    PROBLEM_KINDS = 6
    EXAMPLE_BYTES = 240


# An event of a scout's piece that must be reported.
cdef struct Repaired:
    int64_t first
    int64_t end
    int problems


@cython.final
cdef class Scout:
    cdef EventTables rows
    cdef Event event
    cdef Buffer text  # the lexer's
    cdef int64_t first, end  # of the events that it has read
    cdef Buffer repaired

    cdef uint8_t* plain_event(self, uint8_t* at) except? NULL nogil


@cython.final
cdef class Scanner:
    cdef EventTables rows
    cdef readonly bint listed  # there was a `traceEvents` array
    cdef readonly int64_t non_events  # objects that were no events
    cdef readonly int64_t offset  # of `text` in the file
    cdef readonly int64_t system_trace_offset  # of the text of `systemTraceEvents`, or 0
    cdef Event event
    cdef Lexer lexer
    cdef Buffer text  # the lexer's
    cdef Texts headers
    cdef int64_t awaited
    cdef int state
    cdef bint wrapped  # inside the top-level object
    cdef bint in_array
    cdef bint has_events

    cdef Skim skim  # of a long member
    # While passing over damage
    cdef int64_t depth
    cdef uint8_t previous

    cdef int64_t counts[PROBLEM_KINDS]
    cdef int64_t positions[PROBLEM_KINDS]
    cdef int64_t example_sizes[PROBLEM_KINDS]
    cdef uint8_t examples[PROBLEM_KINDS][EXAMPLE_BYTES]

    cdef object adopt(self, Scout scout)
    cdef int feed(self, uint8_t* piece, int64_t size, bint at_once) except -1
    cdef void note_at(self, int problems, uint8_t* first, uint8_t* end, int64_t offset) noexcept nogil
    cdef void note(self, int problems, uint8_t* first, uint8_t* end) noexcept nogil
    cdef uint8_t* step(self, uint8_t* at) except? NULL nogil
    cdef uint8_t* event_or_wrapper(self, uint8_t* at) except? NULL nogil
    cdef uint8_t* header(self, uint8_t* at) except? NULL nogil
    cdef uint8_t* pass_header(self, uint8_t* at) noexcept nogil
    cdef uint8_t* damaged(self, uint8_t* at) noexcept nogil
    cdef uint8_t* pass_damage(self, uint8_t* at) noexcept nogil
