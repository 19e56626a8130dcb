cimport cython
from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t

from zonestore.native._buffers cimport Buffer
from zonestore.formats.perfetto._sequences cimport Sequences
from zonestore.native._protobuf cimport Fields


@cython.final
cdef class Annotations:
    cdef Sequences sequences
    cdef Buffer out, uses, locators
    cdef int64_t first, event
    cdef int64_t correlation
    cdef readonly int64_t cut, messages

    cdef void start(self) noexcept nogil
    cdef int end(self) except -1 nogil
    cdef bint is_full(self) noexcept nogil
    cdef int key(self, int32_t name) except -1 nogil
    cdef int separate(self) except -1 nogil
    cdef int add(self, Fields annotation, bint of_kernel) except -1 nogil
    cdef int32_t parts(self, Fields annotation, Fields* value) except -1 nogil
    cdef int value(self, const Fields* annotation, const Fields* value, int depth) except -1 nogil
    cdef int container(self, Fields children, uint64_t tag, int depth) except -1 nogil
    cdef int nested_value(self, Fields value, int depth) except -1 nogil
    cdef int message(self, Fields annotation, const Fields* value) except -1 nogil
    cdef int scalar(self, const Fields* value) except -1 nogil
    cdef int string(self, int32_t string) except -1 nogil
