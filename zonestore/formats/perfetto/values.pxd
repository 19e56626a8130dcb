# A field's value as another type than the wire's.

from libc.stdint cimport uint32_t, uint64_t
from libc.string cimport memcpy

from zonestore.native._protobuf cimport BYTES, Fields
from zonestore.native.spans cimport Span


cdef inline double as_double(uint64_t bits) noexcept nogil:
    cdef double value = 0
    memcpy(&value, &bits, 8)
    return value


cdef inline float as_float(uint32_t bits) noexcept nogil:
    cdef float value = 0
    memcpy(&value, &bits, 4)
    return value


# Empty unless the field holds bytes.
cdef inline Span as_text(Fields field) noexcept nogil:
    return Span(field.data, field.data + (field.value if field.tag & 7 == BYTES else 0))
