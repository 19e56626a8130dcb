cimport cython
from libc.stdint cimport int32_t, int64_t, uint64_t

from zonestore.formats.ftrace.records cimport Thread
from zonestore.native._buffers cimport Buffer
from zonestore.native._maps cimport Numbering
from zonestore.native.spans cimport Span


# In place of a thread's id.
cdef enum:
    IDLE = 0
    NOT_KNOWN = -1


# The thread that a CPU runs.
cdef struct Turn:
    int64_t since_ns
    int32_t tid


@cython.final
cdef class Scheduler:
    cdef readonly Buffer changes, threads
    cdef Buffer turns
    cdef Numbering thread_numbers, cpu_numbers

    cdef Thread* thread(self, int32_t tid) except NULL nogil
    cdef Turn* turn(self, int32_t cpu) except NULL nogil
    cdef int32_t number(self, int32_t tid) except -2 nogil
    cdef int name_thread(self, int64_t time_ns, int32_t tid, Span name) except -1 nogil
    cdef int create(self, int64_t time_ns, int32_t tid, int32_t parent, uint64_t clone_flags) except -1 nogil
    cdef int switch_to(self, int64_t time_ns, int32_t cpu, int32_t tid, int32_t state, int32_t next_tid) except -1 nogil
    cdef int wake(self, int64_t time_ns, int32_t tid, int32_t waker) except -1 nogil
    cdef int lose(self, int32_t cpu) except -1 nogil
    cdef int change(self, int64_t time_ns, int32_t tid, int32_t state, int32_t cpu, int32_t waker) except -1 nogil


cdef int32_t state_of_bits(uint64_t bits) noexcept nogil
cdef int32_t state_of_letters(Span letters) noexcept nogil
