cimport cython
from libc.stdint cimport int64_t, uint64_t

from zonestore.formats.perfetto.records cimport Entry


@cython.final
cdef class PairMap:
    cdef Entry* entries
    cdef uint64_t mask
    cdef uint64_t count

    cdef int64_t* slot(self, uint64_t first, uint64_t second) except NULL nogil
    cdef int grow(self) except -1 nogil
