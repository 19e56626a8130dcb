# mypy: disable-error-code="valid-type, untyped-decorator, attr-defined, index"
"""The loops that add up what a GPU's work covers, and lay a thread's zones over the gaps in it."""

from typing import Any

import cython
import numpy as np
from cython.cimports.libc.stdint import int32_t, int64_t, uint8_t

# `earlier_ns` is the length of all gaps before it.
Gap = cython.struct(start=int64_t, end=int64_t, earlier_ns=int64_t)
GAP = np.dtype([(name, "i8") for name in ("start_ns", "end_ns", "earlier_ns")])


def cover(
    keys: cython.const[int32_t][::1],
    starts: cython.const[int64_t][::1],
    ends: cython.const[int64_t][::1],
    taken: cython.const[uint8_t][::1],
    reached: int64_t[::1],
    covered: int64_t[::1],
) -> Any:
    """Adds the intervals that are taken to the union of their key, and returns how far that had reached before each."""
    before: int64_t[::1] = np.empty(keys.shape[0], np.int64)
    row: int64_t
    with cython.nogil:
        for row in range(keys.shape[0]):
            key: int32_t = keys[row]
            before[row] = reached[key]
            if taken[row] and ends[row] > reached[key]:
                covered[key] += ends[row] - max(starts[row], reached[key])
                reached[key] = ends[row]
    return before.base


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def significant_overlap(gap: Gap, start: int64_t, end: int64_t, parts: int64_t) -> int64_t:
    shared: int64_t = min(end, gap.end) - max(start, gap.start)
    return shared if shared >= (gap.end - gap.start) // parts else 0


def overlap_gaps(
    paths: cython.const[int32_t][::1],
    depths: cython.const[int32_t][::1],
    starts: cython.const[int64_t][::1],
    ends: cython.const[int64_t][::1],
    gaps: cython.const[Gap][::1],
    parts: int64_t,
    taken_until: int64_t[::1],
    overlaps: int64_t[::1],
) -> None:
    """Adds to each path the time that its zones share with gaps, where that is at least one in `parts` of the gap.

    Zones are those of one lane in call order. `taken_until` is the state, by depth, that keeps siblings which overlap
    from both counting the same time.
    """
    first: int64_t = 0
    row: int64_t
    with cython.nogil:
        for row in range(paths.shape[0]):
            depth: int32_t = depths[paths[row]]
            start: int64_t = max(starts[row], taken_until[depth])
            end: int64_t = ends[row]
            taken_until[depth], taken_until[depth + 1] = max(end, start), start
            while first and gaps[first - 1].end > start:
                first -= 1
            while first < gaps.shape[0] and gaps[first].end <= start:
                first += 1
            if first == gaps.shape[0] or end <= max(start, gaps[first].start):
                continue
            last: int64_t = first
            reach: int64_t = 1
            while reach:
                if last + reach < gaps.shape[0] and gaps[last + reach].start < end:
                    last += reach
                    reach *= 2
                else:
                    reach //= 2
            overlaps[paths[row]] += significant_overlap(gaps[first], start, end, parts)
            if last > first:
                between: int64_t = gaps[last].earlier_ns - gaps[first + 1].earlier_ns
                overlaps[paths[row]] += between + significant_overlap(gaps[last], start, end, parts)
