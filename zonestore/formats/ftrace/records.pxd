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


cdef struct Change:
    int64_t time_ns
    int32_t thread
    int32_t waker
    int32_t cpu
    int32_t state


cdef struct Thread:
    int64_t named_ns
    int64_t ended_ns
    int32_t tid
    int32_t relative
    int64_t name_size
    char name[32]


cdef struct MemoryUser:
    int64_t since_ns
    int64_t memory
    int64_t tid


cdef struct Subject:
    int64_t owner
    int32_t source
    int32_t item
    int32_t pid
    int32_t machine


cdef struct Entry:
    int64_t time
    int64_t detail
    int32_t subject
    int32_t clock


cdef enum:  # Source
    ATRACE = 1
    ATRACE_TRACK = 2
    CPU_FREQUENCY = 3
    CPU_LEAST_FREQUENCY = 4
    CPU_MOST_FREQUENCY = 5
    CPU_IDLE = 6
    CLOCK_RATE = 7
    GPU_FREQUENCY = 8
    GPU_MEMORY = 9
    OOM_SCORE = 10
    OWN_MEMORY = 11
    OTHER_MEMORY = 12
