cimport cython
from libc.stdint cimport int32_t, int64_t, uint8_t

from zonestore.formats.ftrace._entries cimport Entries
from zonestore.formats.ftrace._scheduler cimport Scheduler
from zonestore.native._buffers cimport Buffer, Interner
from zonestore.native._maps cimport PairMap
from zonestore.native.spans cimport Span


@cython.final
cdef class Events:
    cdef readonly Buffer markers
    cdef readonly Buffer batch_events
    cdef readonly Interner names
    cdef readonly Interner places
    cdef readonly Buffer marker_pids
    cdef Buffer scratch
    cdef readonly Scheduler scheduler
    cdef readonly Entries points, marks
    cdef readonly Buffer memory_users
    cdef PairMap user_offsets
    cdef readonly int64_t others, gaps

    cdef int64_t held_bytes(self) noexcept nogil
    cdef int lose(self, int32_t cpu) except -1 nogil
    cdef int counter(self, int64_t time_ns, int32_t source, int64_t owner, int64_t value) except -1 nogil
    cdef int clock_rate(self, int64_t time_ns, Span name, int64_t rate) except -1 nogil
    cdef int gpu_memory(self, int64_t time_ns, int64_t gpu, int32_t pid, int64_t size) except -1 nogil
    cdef int memory(self, int64_t time_ns, int32_t tid, int64_t memory, int32_t sort, int64_t size) except -1 nogil
    cdef int use_memory(self, int64_t time_ns, int32_t tid, int64_t memory) except -1 nogil
    cdef int marker_counter(self, int64_t time_ns, int32_t pid, Span text) except -1 nogil
    cdef int instant(self, int64_t time_ns, int32_t source, int32_t tid, int32_t pid, Span track, Span name) except -1 nogil
    cdef int marker(self, int64_t time_ns, int32_t tid, const uint8_t* text, int64_t size) except -1 nogil
    cdef int32_t place(self, bint is_async, int32_t id, const uint8_t* name, int64_t size) except -1 nogil
