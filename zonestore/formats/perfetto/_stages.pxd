cimport cython
from libc.stdint cimport int32_t, int64_t, uint64_t

from zonestore.formats.perfetto._annotations cimport Annotations
from zonestore.formats.perfetto._sequences cimport Sequences
from zonestore.formats.perfetto._slices cimport Slices
from zonestore.native._maps cimport PairMap
from zonestore.native._protobuf cimport Fields


@cython.final
cdef class StageReader:
    cdef Sequences sequences
    cdef Slices slices
    cdef Annotations annotations
    cdef PairMap specified

    cdef int render_stage(self, Fields stage) except -1 nogil
    cdef int specify(self, Fields specifications) except -1 nogil
    cdef int32_t specification(self, Fields stage, uint64_t iid_tag, uint64_t index_tag) except -1 nogil
    cdef int add_extra(self, Fields extra) except -1 nogil
    cdef int add_launch(self, Fields launch) except -1 nogil
    cdef int add_argument(self, Fields argument) except -1 nogil
    cdef int add_number(self, const char* name, int64_t value) except -1 nogil
    cdef int key(self, const char* name) except -1 nogil
