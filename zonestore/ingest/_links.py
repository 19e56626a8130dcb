# mypy: disable-error-code="valid-type, untyped-decorator, attr-defined, index"
"""The two searches that find a launcher: by a shared key, and by time."""

import cython
import numpy as np
from cython.cimports.libc.stdint import int64_t

from zonestore.model import times

OPEN = cython.declare(int64_t, times.OPEN)
# Keys mostly count up, so the next one lies within this many offers of the last.
NEAR = cython.declare(int64_t, 32)


def best_offers(
    keys: cython.const[int64_t][::1],
    starts: cython.const[int64_t][::1],
    ids: cython.const[int64_t][::1],
    wanting: cython.const[int64_t][::1],
    wanted_keys: cython.const[int64_t][::1],
    at: cython.const[int64_t][::1],
    best_ids: int64_t[::1],
    best_starts: int64_t[::1],
) -> None:
    """Improves the `best` of each `wanting` row from offers that are sorted by key and start.

    The best offer of a key is the latest that starts no later than the row's time `at`, or else the first.
    """
    want: int64_t
    low: int64_t = 0
    with cython.nogil:
        for want in range(wanting.shape[0]):
            row: int64_t = wanting[want]
            key: int64_t = wanted_keys[want]
            high: int64_t = keys.shape[0]
            if key < keys[0] or key > keys[high - 1]:
                continue
            high = low + NEAR if low + NEAR < high and key < keys[low + NEAR] else high
            low = low - NEAR if low > NEAR and keys[low - NEAR] < key else 0
            while low < high:
                middle: int64_t = (low + high) >> 1
                if keys[middle] < key or (keys[middle] == key and starts[middle] <= at[row]):
                    low = middle + 1
                else:
                    high = middle
            in_time: cython.bint = best_ids[row] >= 0 and best_starts[row] <= at[row]
            if low and keys[low - 1] == key:
                if not in_time or starts[low - 1] >= best_starts[row]:
                    best_ids[row], best_starts[row] = ids[low - 1], starts[low - 1]
            elif low < keys.shape[0] and keys[low] == key and (best_ids[row] < 0 or starts[low] < best_starts[row]):
                best_ids[row], best_starts[row] = ids[low], starts[low]


def innermost(
    starts: cython.const[int64_t][::1],
    durations: cython.const[int64_t][::1],
    first_id: int64_t,
    at: cython.const[int64_t][::1],
    ids: int64_t[::1],
    exactly: cython.bint,
) -> None:
    """For each of the sorted times `at` whose id is still -1: the last zone to start of those that cover it.

    With `exactly`, that zone must also start then.
    """
    stack: int64_t[::1] = np.empty(starts.shape[0], np.int64)
    height: int64_t = 0
    row: int64_t = 0
    query: int64_t
    with cython.nogil:
        for query in range(at.shape[0]):
            time: int64_t = at[query]
            while row < starts.shape[0] and starts[row] <= time:
                stack[height] = row
                height += (durations[row] == OPEN) | (starts[row] + durations[row] >= time)
                row += 1
            while height:
                top: int64_t = stack[height - 1]
                if durations[top] == OPEN or starts[top] + durations[top] >= time:
                    if ids[query] < 0 and (starts[top] == time or not exactly):
                        ids[query] = first_id + top
                    break
                height -= 1
