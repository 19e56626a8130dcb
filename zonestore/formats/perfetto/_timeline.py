# mypy: disable-error-code="valid-type, untyped-decorator, attr-defined, index, has-type"
"""The two loops over all rows once the file is read: to the trace clock, and whether tracks are in time order."""

from typing import Any

import cython
import numpy as np
from cython.cimports.libc.stdint import int32_t, int64_t, uint8_t

from zonestore.formats.perfetto.records import RowKind

END = cython.declare(int32_t, RowKind.END)


def convert(
    times: cython.const[int64_t][:],
    clocks: cython.const[int32_t][:],
    units_ns: cython.const[int64_t][::1],
    targets: cython.const[int32_t][::1],
    bounds: cython.const[int64_t][::1],
    readings: cython.const[int64_t][::1],
    offsets: cython.const[int64_t][::1],
    used: uint8_t[::1],
) -> Any:
    """Follows each time from clock to target clock until there is none, and marks the last one as `used`.

    A clock's sorted `readings`, and the `offsets` to its target, lie between its bound and the next.
    """
    array = np.empty(times.shape[0], np.int64)
    converted: int64_t[::1] = array
    row: int64_t
    with cython.nogil:
        for row in range(times.shape[0]):
            time: int64_t = times[row]
            clock: int32_t = clocks[row]
            if clock < 0:
                clock = ~clock
                time *= units_ns[clock]
            while targets[clock] >= 0:
                low: int64_t = bounds[clock]
                high: int64_t = bounds[clock + 1]
                while high - low > 1:
                    middle: int64_t = (low + high) >> 1
                    if readings[middle] <= time:
                        low = middle
                    else:
                        high = middle
                time += offsets[low]
                clock = targets[clock]
            converted[row], used[clock] = time, True
    return array


def mark_disorder(
    times: cython.const[int64_t][::1],
    kinds: cython.const[int32_t][:],
    places: cython.const[int32_t][:],
    stacks: cython.const[int32_t][::1],
    latest: int64_t[::1],
    disordered: uint8_t[::1],
) -> None:
    """Marks each stack on which a begin or an end is earlier than the `latest` before it."""
    row: int64_t
    with cython.nogil:
        for row in range(times.shape[0]):
            if kinds[row] <= END:
                stack: int32_t = stacks[places[row]]
                disordered[stack] |= times[row] < latest[stack]
                latest[stack] = times[row]
