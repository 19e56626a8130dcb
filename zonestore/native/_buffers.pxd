from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t


cdef class Buffer:
    cdef uint8_t* data
    cdef readonly int64_t size
    cdef int64_t room

    cdef uint8_t* extend(self, int64_t size) except NULL nogil
    cdef int append(self, const void* data, int64_t size) except -1 nogil
    cdef int append_byte(self, uint8_t value) except -1 nogil
    cdef int append_int32(self, int32_t value) except -1 nogil
    cdef int append_int64(self, int64_t value) except -1 nogil
    cdef int append_decimal(self, int64_t value) except -1 nogil
    cdef int append_json_string(self, const uint8_t* text, int64_t size) except -1 nogil


cdef class Texts:
    cdef Buffer bytes
    cdef Buffer ends

    cdef int end_row(self) except -1 nogil


cdef class Interner:
    cdef Texts texts
    cdef readonly int32_t count
    cdef uint64_t* buckets
    cdef uint64_t mask

    cdef int32_t intern(self, const void* text, int64_t size) except -1 nogil
    cdef int grow(self) except -1 nogil
