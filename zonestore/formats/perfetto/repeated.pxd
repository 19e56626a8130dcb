# The numbers of a repeated field, whether they are packed or not.

from libc.stdint cimport uint64_t

from zonestore.native._protobuf cimport (
    BYTES, FIXED64, Fields, fields_of, inside, next_field, read_fixed, read_varint
)


cdef struct Repeated:
    Fields message
    Fields packed
    uint64_t tag  # of a number that is not packed
    uint64_t value


cdef inline Repeated repeated(Fields message, uint64_t tag) noexcept nogil:
    return Repeated(message, fields_of(message.at, 0, message.faults), tag, 0)


cdef inline bint next_value(Repeated* field) noexcept nogil:
    cdef Fields* packed = &field.packed
    while not (read_fixed(packed, 8) if field.tag & 7 == FIXED64 else read_varint(packed, &packed.value)):
        if not next_field(&field.message):
            return False
        if field.message.tag == field.tag:
            field.value = field.message.value
            return True
        if field.message.tag == field.tag >> 3 << 3 | BYTES:
            field.packed = inside(&field.message)
    field.value = packed.value
    return True
