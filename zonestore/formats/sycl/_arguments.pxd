from zonestore.native._buffers cimport Buffer
from zonestore.native.spans cimport Span


cdef enum Style:
    NAMED     # lines of `name: value`
    TYPED     # lines of `type : value`, and of `[out]type : value`
    MEMBERS   # `.a = 1, .b = 2)`
    SOURCE    # the text between the parentheses in an adapter's source


cdef int append_arguments(Buffer json, Span text, Style style) except -1
cdef Span take_member_name(Span* text) noexcept
