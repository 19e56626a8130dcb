# The stack of open zones, with which a row group is walked both as it is written and as it is read.

from libc.stdint cimport int64_t


# The run is the last stretch of the zone that its children covered. `cover_row` is the row in which this group adds up
# what they cover, and `overlap_row` its row of `overlaps`; either is -1 while there is none.
cdef struct Open:
    int64_t id
    int64_t start
    int64_t end
    int64_t run_start
    int64_t run_end
    int64_t covered
    int64_t path
    int64_t cover_row
    int64_t overlap_row


# A row of the table `carried`.
cdef struct Carried:
    int64_t id
    int64_t depth
    int64_t start
    int64_t end
    int64_t run_start
    int64_t run_end
    int64_t covered


cdef inline void push(Open* zone, int64_t id, int64_t start, int64_t end) noexcept nogil:
    zone.id, zone.start, zone.end = id, start, end
    # `times.EARLIEST`: an empty run that no child touches.
    zone.run_start = zone.run_end = -(<int64_t>1 << 62)
    zone.covered, zone.cover_row, zone.overlap_row = 0, -1, -1


# Returns how much of its parent a child covers that the children just before it did not.
cdef inline int64_t cover(Open* parent, int64_t start, int64_t end) noexcept nogil:
    start, end = max(start, parent.start), min(end, parent.end)
    if end <= start:
        return 0
    cdef int64_t shared = min(end, parent.run_end) - max(start, parent.run_start)
    if shared < 0:
        parent.run_start, parent.run_end = start, end
        return end - start
    parent.run_start, parent.run_end = min(start, parent.run_start), max(end, parent.run_end)
    return end - start - shared


# What a further duration adds to the sum of the squares of each one's excess over the shortest. Squares of the
# durations themselves would lose the spread of long zones that hardly differ.
cdef inline double squares_gained(int64_t count, int64_t total, int64_t shortest, int64_t duration) noexcept nogil:
    if not count:
        return 0
    cdef double excess = duration - shortest
    return excess * excess if excess >= 0 else excess * (count * excess - 2.0 * (total - count * shortest))
