# mypy: disable-error-code="valid-type, untyped-decorator, attr-defined, index, has-type"
"""The loops over all rows once the file is read: to the trace clock, whether tracks are in order, and to zones."""

from typing import Any

import cython
import numpy as np
from cython.cimports.libc.stdint import INT64_MAX, INT64_MIN, int32_t, int64_t, uint8_t
from cython.cimports.zonestore.formats.perfetto.records import Row

from zonestore.formats.perfetto.records import RowKind

END = cython.declare(int32_t, RowKind.END)
KERNEL_END = cython.declare(int32_t, RowKind.KERNEL_END)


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


def spans(
    rows: cython.const[Row][::1], times: cython.const[int64_t][::1], stacks: cython.const[int32_t][::1]
) -> tuple[Any, Any, Any]:
    """For each stack: the times of its first and its last begin or end, and whether those between are out of order.

    A stack without any has `INT64_MAX` and `INT64_MIN`.
    """
    firsts: int64_t[::1] = np.full(stacks.shape[0], INT64_MAX, np.int64)
    lasts: int64_t[::1] = np.full(stacks.shape[0], INT64_MIN, np.int64)
    disordered: uint8_t[::1] = np.zeros(stacks.shape[0], np.uint8)
    row: int64_t
    with cython.nogil:
        for row in range(times.shape[0]):
            if rows[row].kind <= END:
                stack: int32_t = stacks[rows[row].place]
                disordered[stack] |= times[row] < lasts[stack]
                firsts[stack], lasts[stack] = min(firsts[stack], times[row]), times[row]
    return firsts.base, lasts.base, disordered.base.view(bool)


def plain_zones(
    rows: cython.const[Row][::1],
    first: int64_t,
    times: cython.const[int64_t][::1],
    extras: cython.const[int32_t][::1],
    lanes: cython.const[int32_t][::1],
    in_order: cython.const[uint8_t][::1],
) -> tuple[dict[str, Any], Any]:
    """The zones whose end is known, is in the same batch and adds nothing to them, by lane; and the other rows.

    `rows` are those from number `first` on. `extras` has each one's index of arguments and links, or -1.
    """
    size: int64_t = times.shape[0]
    # For a begin its end, and for that end -1.
    partners: int32_t[::1] = np.zeros(size, np.int32)
    # First how many zones each lane has, and then where its next one goes.
    cursors: int64_t[::1] = np.zeros(np.asarray(lanes).max(initial=0) + 1, np.int64)
    row: int64_t
    with cython.nogil:
        for row in range(size):
            if rows[row].kind == KERNEL_END or (rows[row].kind == END and in_order[rows[row].place]):
                begin: int64_t = rows[row].detail - first
                if begin >= 0 and extras[row] < 0 and times[row] - times[begin] >= 0:
                    partners[begin], partners[row] = row, -1
                    cursors[lanes[rows[begin].place]] += 1
    count: int64_t = cursors.base.sum()
    cursors = np.cumsum(cursors.base) - cursors.base
    zone_lanes: int32_t[::1] = np.empty(count, np.int32)
    labels: int32_t[::1] = np.empty(count, np.int32)
    depths: int32_t[::1] = np.empty(count, np.int32)
    zone_extras: int32_t[::1] = np.empty(count, np.int32)
    starts: int64_t[::1] = np.empty(count, np.int64)
    durations: int64_t[::1] = np.empty(count, np.int64)
    orders: int64_t[::1] = np.empty(count, np.int64)
    correlations: int64_t[::1] = np.empty(count, np.int64)
    others: int64_t[::1] = np.empty(size - 2 * count, np.int64)
    other: int64_t = 0
    with cython.nogil:
        for row in range(size):
            if partners[row] > 0:
                opening: Row = rows[row]
                is_kernel: cython.bint = opening.kind > END
                zone: int64_t = cursors[lanes[opening.place]]
                zone_lanes[zone], labels[zone], zone_extras[zone] = lanes[opening.place], opening.label, extras[row]
                depths[zone], correlations[zone] = (
                    0 if is_kernel else opening.detail,
                    opening.detail if is_kernel else -1,
                )
                starts[zone], durations[zone], orders[zone] = times[row], times[partners[row]] - times[row], first + row
                cursors[lanes[opening.place]] += 1
            elif not partners[row]:
                others[other] = row
                other += 1
    zones = {
        "lane": zone_lanes.base,
        "label": labels.base,
        "depth": depths.base,
        "extra": zone_extras.base,
        "start_ns": starts.base,
        "duration_ns": durations.base,
        "order": orders.base,
        "correlation_id": correlations.base,
    }
    return zones, others.base
