# The rows that the compiled readers fill. `records.py` describes the same layouts to numpy.

from libc.stdint cimport int32_t, int64_t


cdef struct Marker:
    int64_t time_ns
    int64_t key
    int32_t place
    int32_t label


cdef struct BatchEvent:
    int64_t time_ns
    int64_t context
    int64_t number
    int64_t ticks
    int64_t retire
    int64_t active
    int64_t priority
    int32_t tid
    int32_t step
