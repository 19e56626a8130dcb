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


# Returns the end of the number. It always overwrites `DECIMAL_BYTES` bytes, even for a short one.
cdef inline uint8_t* write_decimal(uint8_t* out, int64_t value) noexcept nogil:
    cdef const char* pairs = (
        b"00010203040506070809101112131415161718192021222324252627282930313233343536373839404142434445464748"
        b"495051525354555657585960616263646566676869707172737475767778798081828384858687888990919293949596979899"
    )
    cdef uint8_t digits[48]
    cdef int first = 24
    cdef uint64_t rest = 0 - <uint64_t>value if value < 0 else <uint64_t>value
    while rest >= 100:
        first -= 2
        memcpy(&digits[first], pairs + 2 * (rest % 100), 2)
        rest //= 100
    memcpy(&digits[first - 2], pairs + 2 * rest, 2)
    first -= 1 + (rest >= 10)
    if value < 0:
        first -= 1
        digits[first] = c'-'
    memcpy(out, &digits[first], DECIMAL_BYTES)
    return out + 24 - first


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
