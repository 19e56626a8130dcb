cimport cython
from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t, uint64_t

from zonestore.native._buffers cimport Buffer, Interner
from zonestore.native._maps cimport PairMap
from zonestore.formats.perfetto.records cimport Sequence
from zonestore.native._protobuf cimport Fields
from zonestore.native.spans cimport Span


@cython.final
cdef class Sequences:
    cdef Sequence* current
    cdef Buffer sequences, meanings
    cdef PairMap machine_numbers, sequence_ids, interned_ids, clock_ids
    cdef readonly Interner strings, locations
    cdef readonly Buffer machine_ids, clocks, readings
    cdef readonly int64_t trace_clock, snapshots, unknown_ids
    cdef int64_t time
    cdef int32_t clock

    cdef int select(self, uint32_t machine_id, uint32_t id) except -1 nogil
    cdef int32_t machine_of(self, uint32_t id) except -1 nogil
    cdef void clear(self) noexcept nogil
    cdef int set_defaults(self, Fields defaults) except -1 nogil
    cdef void set_thread(self, Fields thread, bint is_legacy) noexcept nogil
    cdef int add_interned(self, Fields data) except -1 nogil
    cdef int32_t interned(self, uint64_t table, uint64_t iid) except -1 nogil
    cdef int32_t string(self, Fields field) except -1 nogil
    cdef const uint8_t* text(self, int32_t string, int64_t* size) noexcept nogil
    cdef Span span(self, int32_t string) noexcept nogil
    cdef Fields message(self, int32_t string, int64_t* faults) noexcept nogil
    cdef int append_to(self, Buffer out, int32_t string) except -1 nogil
    cdef int32_t location(self, Fields location) except -1 nogil
    cdef int32_t clock_of(self, uint32_t id, bint anew) except -1 nogil
    cdef int add_snapshot(self, Fields snapshot) except -1 nogil
    cdef int set_time(self, uint64_t timestamp, uint32_t clock_id) except -1 nogil
    cdef int set_legacy_time(self, uint64_t time_us) except -1 nogil


cdef inline uint8_t meaning_of(Sequences sequences, int32_t string) noexcept nogil:
    return sequences.meanings.data[string] if string < sequences.meanings.size else 0
