# The one hash. It is quick, and no defence against keys that were made to collide.

from libc.stdint cimport int64_t, uint8_t, uint64_t
from libc.string cimport memcpy


# Fibonacci hashing: the high bits of the product depend on all bits of the key.
cdef inline uint64_t scattered(uint64_t key) noexcept nogil:
    return key * 0x9E3779B97F4A7C15ULL


# Adds a number to a hash. For a given hash, different numbers give different results.
cdef inline uint64_t mixed(uint64_t hashed, uint64_t value) noexcept nogil:
    hashed = scattered(scattered(hashed + 1) ^ value)
    return hashed ^ (hashed >> 32)


# Adds a text to a hash, with its length, so that it matters where one text ends and the next begins.
cdef inline uint64_t mixed_text(uint64_t hashed, const uint8_t* text, int64_t size) noexcept nogil:
    cdef uint64_t word = 0
    hashed = mixed(hashed, size)
    while size >= 8:
        memcpy(&word, text, 8)
        hashed = scattered(hashed ^ word)
        hashed ^= hashed >> 29
        text += 8
        size -= 8
    word = 0
    while size:
        size -= 1
        word = word << 8 | text[size]
    return mixed(hashed, word)
