from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t
from libc.string cimport memcpy


# Under AddressSanitizer, a buffer's spare room counts as out of bounds until it is handed out.
cdef extern from *:
    """
    #ifdef ZONESTORE_SANITIZE
    #include <sanitizer/asan_interface.h>
    #else
    #define ASAN_POISON_MEMORY_REGION(first, size)
    #define ASAN_UNPOISON_MEMORY_REGION(first, size)
    #endif
    """
    void forbid "ASAN_POISON_MEMORY_REGION" (void* first, size_t size) noexcept nogil
    void allow "ASAN_UNPOISON_MEMORY_REGION" (void* first, size_t size) noexcept nogil


cdef class Buffer:
    cdef uint8_t* data
    cdef readonly int64_t size
    cdef int64_t room

    cdef int grow(self, int64_t size) except -1 nogil
    cdef uint8_t* extend(self, int64_t size) except NULL nogil
    cdef int append(self, const void* data, int64_t size) except -1 nogil
    cdef int append_byte(self, uint8_t value) except -1 nogil
    cdef int append_int32(self, int32_t value) except -1 nogil
    cdef int append_int64(self, int64_t value) except -1 nogil
    cdef int append_decimal(self, int64_t value) except -1 nogil


# Room for `size` more bytes, which the caller may fill and then add to the size. It lasts until the buffer grows.
cdef inline uint8_t* reserve(Buffer buffer, int64_t size) except NULL nogil:
    if <uint64_t>size >= <uint64_t>(buffer.room - buffer.size):
        buffer.grow(size)
    allow(buffer.data + buffer.size, size)
    return buffer.data + buffer.size


cdef enum:
    DECIMAL_BYTES = 20


# The eight digits of a number below 10^8, each as a byte from 0 to 9 and the first lowest. Each step halves all parts.
cdef inline uint64_t eight_digits(uint64_t value) noexcept nogil:
    cdef uint64_t parts = value // 10000 | (value % 10000) << 32
    cdef uint64_t high = (parts * 5243 >> 19) & 0x0000007F0000007FULL
    parts = high | (parts - 100 * high) << 16
    high = (parts * 103 >> 10) & 0x000F000F000F000FULL
    return high | (parts - 10 * high) << 8


cdef inline uint8_t* write_digits(uint8_t* out, uint64_t digits, int count) noexcept nogil:
    digits = (digits | 0x3030303030303030ULL) >> (64 - 8 * count)
    memcpy(out, &digits, 8)
    return out + count


# Returns the end of the number. It may overwrite `DECIMAL_BYTES` bytes, even for a short one.
cdef inline uint8_t* write_decimal(uint8_t* out, int64_t value) noexcept nogil:
    cdef uint64_t whole = 0 - <uint64_t>value if value < 0 else <uint64_t>value
    cdef uint64_t first = whole, eight = 100000000
    cdef int more = 0
    out[0] = c'-'
    out += value < 0
    if whole >= eight * eight:
        first, more = whole // (eight * eight), 2
    elif whole >= eight:
        first, more = whole // eight, 1
    cdef int count = 1 + (first >= 10) + (first >= 100) + (first >= 1000) + (first >= 10000)
    out = write_digits(out, eight_digits(first), count + (first >= 100000) + (first >= 1000000) + (first >= 10000000))
    if more == 2:
        out = write_digits(out, eight_digits(whole // eight % eight), 8)
    return write_digits(out, eight_digits(whole % eight), 8) if more else out


cdef class Texts:
    cdef Buffer bytes
    cdef Buffer ends

    cdef int end_row(self) except -1 nogil


cdef class TextView:
    cdef const int64_t[::1] ends
    cdef const uint8_t[::1] data

    cdef const uint8_t* text(self, int64_t row) except NULL nogil
    cdef int64_t size(self, int64_t row) except -1 nogil


cdef class Interner:
    cdef Texts texts
    cdef readonly int32_t count
    cdef uint64_t* buckets
    cdef uint64_t mask

    cdef int32_t intern(self, const void* text, int64_t size) except -1 nogil
    cdef int grow(self) except -1 nogil
