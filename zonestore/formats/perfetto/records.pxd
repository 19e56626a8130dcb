# What the compiled reader keeps. `records.py` explains the records that Python reads.

from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t


cdef struct Row:
    int64_t time
    int64_t detail
    int32_t place
    int32_t label
    int32_t clock
    int32_t kind


cdef struct Place:
    uint64_t owner
    int64_t latest_begin
    int32_t owner_type
    int32_t machine
    int32_t pid
    int32_t work
    int32_t base
    int32_t part
    int32_t first_label
    int32_t nests_by_time
    int32_t has_edges
    int32_t needs_sorting
    int32_t is_interleaved
    int32_t ends_early
    int32_t height
    int32_t top
    int32_t waiting
    int32_t follows_end


cdef struct Label:
    int32_t name
    int32_t category
    int32_t location
    int32_t work


cdef struct Location:
    int32_t file
    int32_t function
    int32_t line


cdef struct Reading:
    int64_t snapshot
    int64_t clock
    int64_t time_ns


cdef struct Clock:
    int64_t id
    int64_t machine
    int64_t unit_ns
    int64_t reading
    int64_t total
    int32_t generation
    int32_t is_incremental


cdef struct Sequence:
    uint64_t default_track
    int64_t tid
    int64_t legacy_us
    int64_t session  # in which its last packet came
    int32_t pid
    uint32_t id
    uint32_t machine_id
    int32_t machine  # counted from 0, the host, in the order of appearance
    int32_t number  # unique across machines, as `id` is not
    uint32_t default_clock
    int32_t generation  # goes up with each clearing, which makes all interned ids stale
    bint is_valid
    bint has_thread
    bint has_legacy_time
    int32_t event_defaults  # their message, as a string


cdef struct MarkLabel:
    int32_t category
    int32_t location
    int32_t severity


cdef struct Frame:
    uint64_t address
    int32_t function
    int32_t file
    int32_t line
    int32_t module
    int32_t build
    int32_t padding


cdef struct Call:
    int32_t frame
    int32_t caller


cdef struct FlowEvent:
    int64_t time
    int64_t id
    int32_t to
    int32_t clock
    int32_t role
    int32_t binding


cdef enum:  # FlowRole
    ARRIVES = 1
    LEAVES = 2
    ENDS = 4


cdef enum:  # Binding
    ENCLOSING = 0
    NEXT = 1
    GPU = 2


cdef enum:  # PacketSource
    COUNTER_TRACK = 16
    GPU_COUNTER = 17
    SYSTEM = 18
    CPU_TIME = 19
    PROCESS = 20
    BATTERY = 21
    POWER_RAIL = 22
