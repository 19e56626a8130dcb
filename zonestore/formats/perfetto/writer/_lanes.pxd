cimport cython
from libc.stdint cimport int64_t


@cython.final
cdef class FreeLanes:
    cdef int64_t* tree
    cdef int64_t width

    cdef int64_t first_free(self, int64_t time_ns) except -1 nogil
    cdef void occupy(self, int64_t lane, int64_t until_ns) noexcept nogil
    cdef int clear(self) except -1 nogil
    cdef int widen(self) except -1 nogil
