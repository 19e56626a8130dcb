ctypedef const unsigned char* Place


cdef struct Span:
    Place at
    Place end


cdef bint starts(Span text, const char* literal) noexcept
cdef bint ends(Span text, const char* literal) noexcept
cdef bint equals(Span text, const char* literal) noexcept
cdef bint take(Span* text, const char* literal) noexcept
cdef Span take_word(Span* text) noexcept
cdef Span take_digits(Span* text) noexcept
cdef Span take_until(Span* text, const char* literal) noexcept
cdef Span stripped(Span text) noexcept
cdef Py_ssize_t size(Span text) noexcept
cdef bint is_word(unsigned char byte) noexcept
cdef bint is_integer(Span text) noexcept
