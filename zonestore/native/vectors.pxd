# Searching 16 bytes at once: with SSE2, which every x86-64 has, and elsewhere with two words.

from libc.stdint cimport uint8_t


cdef extern from *:
    """
    #include <stdint.h>
    #include <string.h>
    #if (defined(__SSE2__) || defined(_M_X64)) && !defined(ZONESTORE_PORTABLE)
    #include <emmintrin.h>
    #ifdef _MSC_VER
    #include <intrin.h>
    static inline int zonestore_lowest_bit(unsigned bits) { unsigned long at; _BitScanForward(&at, bits); return at; }
    #else
    #define zonestore_lowest_bit __builtin_ctz
    #endif
    static inline int zonestore_bytes_before(const uint8_t* at, uint8_t one, uint8_t other, uint8_t below) {
        __m128i text = _mm_loadu_si128((const __m128i*)at);
        __m128i named = _mm_or_si128(_mm_cmpeq_epi8(text, _mm_set1_epi8(one)), _mm_cmpeq_epi8(text, _mm_set1_epi8(other)));
        __m128i low = _mm_cmpeq_epi8(_mm_min_epu8(text, _mm_set1_epi8(below - 1)), text);
        return zonestore_lowest_bit(_mm_movemask_epi8(_mm_or_si128(named, low)) | 1 << 16);
    }
    #else
    static inline int zonestore_bytes_before(const uint8_t* at, uint8_t one, uint8_t other, uint8_t below) {
        const uint64_t ones = 0x0101010101010101;
        int count = 0;
        for (int half = 0; half < 2 && count == 8 * half; half++) {
            uint64_t word, stops;
            memcpy(&word, at + count, 8);
            /* Subtracting sets the top bit of each byte that is too small. The lowest is never a false alarm. */
            stops = (((word ^ ones * one) - ones) | ((word ^ ones * other) - ones) | (word - ones * below)) & ~word;
            stops &= ones << 7;
            count += (((stops - 1) & ~stops) >> 7 & ones) * ones >> 56;
        }
        return count;
    }
    #endif
    """
    # How many of the next 16 bytes come before `one`, `other` or any that is `below`. All three are from 1 to 127.
    int bytes_before "zonestore_bytes_before" (const uint8_t* at, uint8_t one, uint8_t other, uint8_t below) noexcept nogil


cdef enum:
    VECTOR_BYTES = 16
