# Matching on spans of bytes. Nothing here reads outside its span, and a `take` moves the span's start.

from libc.stdint cimport int64_t, uint8_t
from libc.string cimport memcmp, strlen


cdef struct Span:
    const uint8_t* at
    const uint8_t* end


cdef inline bint is_digit(uint8_t byte) noexcept nogil:
    return c'0' <= byte <= c'9'


cdef inline bint is_space(uint8_t byte) noexcept nogil:
    return byte == c' ' or c'\t' <= byte <= c'\r'


cdef inline bint is_word(uint8_t byte) noexcept nogil:
    return c'a' <= (byte | 32) <= c'z' or is_digit(byte) or byte == c'_'


# The value of a hexadecimal digit of either case, or -1.
cdef inline int hex_value(uint8_t byte) noexcept nogil:
    return byte - c'0' if is_digit(byte) else (byte | 32) - c'a' + 10 if c'a' <= (byte | 32) <= c'f' else -1


# The digit for the lowest four bits.
cdef inline uint8_t hex_digit(int64_t value) noexcept nogil:
    return (c'0' if (value & 15) < 10 else c'a' - 10) + (value & 15)


cdef inline int64_t size(Span text) noexcept nogil:
    return text.end - text.at


cdef inline bint starts(Span text, const char* literal) noexcept nogil:
    return size(text) >= <int64_t>strlen(literal) and memcmp(text.at, literal, strlen(literal)) == 0


cdef inline bint ends(Span text, const char* literal) noexcept nogil:
    return size(text) >= <int64_t>strlen(literal) and starts(Span(text.end - strlen(literal), text.end), literal)


cdef inline bint equals(Span text, const char* literal) noexcept nogil:
    return size(text) == <int64_t>strlen(literal) and starts(text, literal)


cdef inline bint take(Span* text, const char* literal) noexcept nogil:
    if not starts(text[0], literal):
        return False
    text.at += strlen(literal)
    return True


cdef inline Span take_word(Span* text) noexcept nogil:
    cdef const uint8_t* first = text.at
    while text.at < text.end and is_word(text.at[0]):
        text.at += 1
    return Span(first, text.at)


cdef inline Span take_digits(Span* text) noexcept nogil:
    cdef const uint8_t* first = text.at
    while text.at < text.end and is_digit(text.at[0]):
        text.at += 1
    return Span(first, text.at)


# Takes digits as a number, which wraps if it is too large. Returns how many there were.
cdef inline int64_t take_number(Span* text, int64_t* value) noexcept nogil:
    cdef const uint8_t* first = text.at
    value[0] = 0
    while text.at < text.end and is_digit(text.at[0]):
        value[0] = 10 * value[0] + (text.at[0] - c'0')
        text.at += 1
    return text.at - first


# Takes what precedes the literal, or all of the text.
cdef inline Span take_until(Span* text, const char* literal) noexcept nogil:
    cdef const uint8_t* first = text.at
    while text.at < text.end and (text.at[0] != literal[0] or not starts(text[0], literal)):
        text.at += 1
    return Span(first, text.at)


cdef inline Span stripped(Span text) noexcept nogil:
    while text.at < text.end and is_space(text.at[0]):
        text.at += 1
    while text.at < text.end and is_space((text.end - 1)[0]):
        text.end -= 1
    return text


cdef inline bint is_integer(Span text) noexcept nogil:
    take(&text, b"-")
    return size(take_digits(&text)) > 0 and not size(text)
