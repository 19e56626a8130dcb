# mypy: disable-error-code="valid-type, untyped-decorator, attr-defined, index"
"""Derives the call tree of a row group as it is read.

The file stores neither parents nor self times. Rows are in call order, so a zone's parent is the last zone one
level up that can hold others.
"""

from typing import Any, NamedTuple

import cython
import numpy as np
from cython.cimports.libc.stdint import int8_t, int32_t, int64_t
from cython.cimports.zonestore.store.open_zones import Carried, Open, cover, push

from zonestore.store import tables

OPEN_ZONE = np.dtype(
    [
        (name, "i8")
        for name in ("id", "start", "end", "run_start", "run_end", "covered", "path", "cover_row", "overlap_row")
    ]
)
CARRIED = np.dtype([(name, "i8") for name in tables.CARRIED.names])


class Walked(NamedTuple):
    parents: Any
    # The time that children in this group cover: of each of its zones, and of each carried zone.
    covered_ns: Any
    carried_covered_ns: Any


def derive(
    first_id: int64_t,
    paths: cython.const[int32_t][::1],
    starts: cython.const[int64_t][::1],
    durations: cython.const[int64_t][::1],
    path_depths: cython.const[int32_t][::1],
    path_holds: cython.const[int8_t][::1],
    levels: int64_t,
    carried: cython.const[Carried][::1],
    since: int64_t,
    until: int64_t,
    first: int64_t,
    end_row: int64_t,
) -> Walked:
    """Only time between `since` and `until` counts. All paths are less than `levels` deep.

    The answer is for the rows from `first` up to `end_row`. It is right for the carried zones only if those are all.
    """
    size: int64_t = paths.shape[0]
    parents: int64_t[::1] = np.empty(size, np.int64)
    # The carried zones follow the group's own.
    covered: int64_t[::1] = np.zeros(size + carried.shape[0], np.int64)
    stack: Open[::1] = np.zeros(levels, OPEN_ZONE)
    zone: cython.pointer[Open]
    row: int64_t
    with cython.nogil:
        for row in range(carried.shape[0]):
            earlier: Carried = carried[row]
            zone = cython.address(stack[earlier.depth])
            push(zone, earlier.id, max(earlier.start, since), min(earlier.end, until))
            zone.run_start, zone.run_end, zone.cover_row = earlier.run_start, earlier.run_end, size + row
        for row in range(first):
            if path_holds[paths[row]]:
                stack[path_depths[paths[row]]].id = first_id + row
        shallowest: int64_t = levels
        for row in range(first, size):
            depth: int32_t = path_depths[paths[row]]
            holds: cython.bint = path_holds[paths[row]]
            if row < end_row:
                shallowest = min(shallowest, depth)
            elif depth <= shallowest and holds:
                break
            start: int64_t = max(starts[row], since)
            end: int64_t = min(starts[row] + max(durations[row], 0), until)
            parents[row] = -1
            if depth:
                zone = cython.address(stack[depth - 1])
                parents[row] = zone.id
                covered[zone.cover_row] += cover(zone, start, end)
            if holds:
                zone = cython.address(stack[depth])
                push(zone, first_id + row, start, end)
                zone.cover_row = row
    return Walked(parents.base, covered.base[:size], covered.base[size:])


def children_ns(
    paths: cython.const[int32_t][::1],
    durations: cython.const[int64_t][::1],
    path_depths: cython.const[int32_t][::1],
    path_holds: cython.const[int8_t][::1],
    levels: int64_t,
) -> Any:
    """For each zone, the plain sum of the durations of its children in this group."""
    size: int64_t = paths.shape[0]
    # The last takes what belongs to no zone of this group.
    sums: int64_t[::1] = np.zeros(size + 1, np.int64)
    parents: int64_t[::1] = np.full(levels + 1, size, np.int64)
    row: int64_t
    with cython.nogil:
        for row in range(size):
            depth: int32_t = path_depths[paths[row]]
            sums[parents[depth]] += max(durations[row], 0)
            if path_holds[paths[row]]:
                parents[depth + 1] = row
    return sums.base[:size]
