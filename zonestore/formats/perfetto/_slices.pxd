cimport cython
from libc.stdint cimport int32_t, int64_t, uint64_t

from zonestore.native._buffers cimport Buffer, Texts
from zonestore.native._maps cimport PairMap
from zonestore.formats.perfetto._sequences cimport Sequences
from zonestore.formats.perfetto.records cimport Place, Row


@cython.final
cdef class Slices:
    cdef Sequences sequences
    cdef readonly Buffer rows, extra_rows, places, labels, unpaired
    cdef readonly Texts args, links
    cdef readonly int64_t count, most_links
    cdef readonly bint has_named_ends
    cdef PairMap track_ids, part_ids, label_ids, kernel_ids
    cdef Buffer opened, kernels
    cdef int32_t free, last_track

    cdef Place* place(self, int32_t place) noexcept nogil
    cdef int32_t new_place(self, int32_t owner_type, uint64_t owner, int32_t pid) except -1 nogil
    cdef int32_t track(self, int32_t owner_type, uint64_t owner, int32_t pid) except -1 nogil
    cdef int32_t part(self, int32_t track, int32_t work, int32_t part) except -1 nogil
    cdef int32_t label(self, int32_t name, int32_t category, int32_t location, int32_t work) except -1 nogil
    cdef int add(self, int32_t kind, int32_t place, int32_t label, int64_t detail) except -1 nogil
    cdef int begin(self, int32_t place, int32_t label, int32_t name) except -1 nogil
    cdef int begin_kernel(self, int32_t place, int32_t label, int64_t correlation) except -1 nogil
    cdef int end(self, int32_t track, int32_t name) except -1 nogil
    cdef int64_t settle_kernel(self, int32_t track, bint by_end) except -2 nogil
    cdef Row* last_row(self) noexcept nogil
    cdef int link(self, uint64_t sort, uint64_t id) except -1 nogil


# The sorts of id by which a zone is tied to the render stages that it submitted.
cdef enum:
    BY_STAGE = 1
    BY_CORRELATION = 2
