# mypy: disable-error-code="valid-type, untyped-decorator, attr-defined, index"
"""The loops that add zones up so that time counts once."""

from typing import Any, NamedTuple

import cython
import numpy as np
from cython.cimports.libc.stdint import INT32_MAX, int32_t, int64_t, uint8_t
from cython.cimports.zonestore.store.open_zones import squares_gained

# `timed` counts the zones with a duration. `sum_ns` is the plain sum of their durations, which no window clips.
# `rough_sum_ns` is the same, and shows where that has overflowed.
Sums = cython.struct(
    count=int64_t,
    timed=int64_t,
    total_ns=int64_t,
    self_ns=int64_t,
    min_ns=int64_t,
    max_ns=int64_t,
    sum_ns=int64_t,
    self_squares=cython.double,
    excess_squares=cython.double,
    rough_sum_ns=cython.double,
)
SUMS = np.dtype(
    [(name, "i8") for name in ("count", "timed", "total_ns", "self_ns", "min_ns", "max_ns", "sum_ns")]
    + [("self_squares", "f8"), ("excess_squares", "f8"), ("rough_sum_ns", "f8")]
)


class Nested(NamedTuple):
    zones: Any
    open_depths: Any
    open_groups: Any


def add_up(
    groups: cython.const[int32_t][::1],
    durations: cython.const[int64_t][::1],
    totals: cython.const[int64_t][::1],
    selves: cython.const[int64_t][::1],
    sums: Sums[::1],
) -> None:
    """Adds each zone to the sums of its group."""
    zone: int64_t
    with cython.nogil:
        for zone in range(groups.shape[0]):
            group: cython.pointer[Sums] = cython.address(sums[groups[zone]])
            duration: int64_t = durations[zone]
            if duration >= 0:
                group.excess_squares += squares_gained(group.timed, group.sum_ns, group.min_ns, duration)
                group.min_ns = min(group.min_ns, duration) if group.timed else duration
                group.max_ns = max(group.max_ns, duration)
                group.sum_ns += duration
                group.rough_sum_ns += duration
                group.timed += 1
            group.count += 1
            group.total_ns += totals[zone]
            group.self_ns += selves[zone]
            group.self_squares += cython.cast(cython.double, selves[zone]) * selves[zone]


def nested_in_own_group(
    depths: cython.const[int32_t][::1],
    holds: cython.const[uint8_t][::1],
    groups: cython.const[int32_t][::1],
    open_depths: Any,
    open_groups: Any,
) -> Nested:
    """Which zones lie under another of their group. Zones are in call order, and one of the group -1 is in none.

    It takes the depths and groups of the outermost zones that are still open, and returns them for the next call.
    """
    size: int64_t = depths.shape[0]
    nested: uint8_t[::1] = np.zeros(size, np.uint8)
    stack_depths: int32_t[::1] = np.append(open_depths, np.empty(size, np.int32))
    stack_groups: int32_t[::1] = np.append(open_groups, np.empty(size, np.int32))
    height: int64_t = len(open_groups)
    by_group = np.full(max(np.max(groups, initial=0), np.max(open_groups, initial=0)) + 1, INT32_MAX, np.int32)
    by_group[open_groups] = open_depths
    open_at: int32_t[::1] = by_group
    zone: int64_t
    with cython.nogil:
        for zone in range(size):
            depth: int32_t = depths[zone]
            group: int32_t = groups[zone]
            is_holder: cython.bint = holds[zone]
            while is_holder and height and stack_depths[height - 1] >= depth:
                height -= 1
                open_at[stack_groups[height]] = INT32_MAX
            if group < 0:
                continue
            if open_at[group] < depth:
                nested[zone] = True
            elif is_holder:
                stack_depths[height], stack_groups[height], open_at[group] = depth, group, depth
                height += 1
    return Nested(nested.base.view(bool), stack_depths.base[:height].copy(), stack_groups.base[:height].copy())


def shared_with_earlier(
    keys: cython.const[int64_t][::1], starts: cython.const[int64_t][::1], ends: cython.const[int64_t][::1]
) -> Any:
    """For intervals in order of key and start, how much of each the earlier ones of its key cover."""
    array = np.zeros(keys.shape[0], np.int64)
    shared: int64_t[::1] = array
    reach: int64_t = 0
    row: int64_t
    for row in range(keys.shape[0]):
        if not row or keys[row] != keys[row - 1]:
            reach = starts[row]
        shared[row] = max(min(reach, ends[row]) - starts[row], 0)
        reach = max(reach, ends[row])
    return array
