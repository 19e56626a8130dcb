from libc.stdint cimport int32_t, int64_t

from zonestore.formats.ftrace._events cimport Events
from zonestore.formats.ftrace._scheduler cimport Scheduler
from zonestore.native.spans cimport Span


cdef int read_scheduling(Scheduler scheduler, Span event, int64_t time_ns, int32_t cpu, int32_t tid) except -1 nogil
cdef int read_counter(Events events, Span event, int64_t time_ns, int32_t tid) except -1 nogil
