from zonestore.native.spans cimport Span


# The runtime calls a plugin layer, PI or its successor UR, and that calls a backend.
cdef enum Layer:
    PI, UR, L0, CU


cdef enum Form:
    TAGGED    # [PI] piX(
    HEADER    # [PI:TID 1403:file.cpp:12], with the name on the next line
    ARROW     # ---> piX(  or  ---> urX
    RETURN    # <--- urX(
    DEBUG     # ZE ---> zeX(source text)


cdef struct Opening:
    Form form
    Layer layer
    Span whole
    Span name
    Span thread
    Span file
    int line
    Span source


cdef bint find_opening(Span line, Opening* opening) noexcept
cdef bint is_function(Span name, Layer layer) noexcept
