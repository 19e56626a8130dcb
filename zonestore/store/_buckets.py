# mypy: disable-error-code="valid-type, untyped-decorator, attr-defined, index"
"""Puts zones into buckets of time. A bucket is 2^shift ns long, and belongs to one *row*: a depth of a lane."""

from typing import Any

import cython
import numpy as np
from cython.cimports.libc.stdint import int32_t, int64_t, uint64_t
from cython.cimports.libc.string import memcpy

from zonestore.model import times

NO_START = cython.declare(int64_t, times.NO_START)
OPEN = cython.declare(int64_t, times.OPEN)
WIDEST_SHIFT = 62


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def bit_length(bits: uint64_t) -> int64_t:
    """From the exponent of a float, which may round it up by one."""
    number: cython.double = cython.cast(int64_t, bits >> 1) + 0.5
    exponent: uint64_t = 0
    memcpy(cython.address(exponent), cython.address(number), 8)
    return (exponent >> 52) - 1021 if bits else 0


def finest_shift(rows: cython.const[int32_t][::1], starts: cython.const[int64_t][::1], most: int64_t) -> int | None:
    """The least with which there are at most so many buckets."""
    last: int64_t[::1] = np.full(np.max(rows, initial=0) + 1, NO_START, np.int64)
    # By the number of low bits in which a start differs from the one before it in its row. The last is for firsts.
    steps: int64_t[::1] = np.zeros(67, np.int64)
    at: int64_t
    with cython.nogil:
        for at in range(rows.shape[0]):
            if starts[at] != NO_START:
                steps[66 if last[rows[at]] == NO_START else bit_length(starts[at] ^ last[rows[at]])] += 1
                last[rows[at]] = starts[at]
    buckets = np.cumsum(steps.base[::-1])[::-1][1 : WIDEST_SHIFT + 2]
    return int(np.argmax(buckets <= most)) if buckets[WIDEST_SHIFT] <= most else None


def bucketed(
    rows: cython.const[int32_t][::1],
    starts: cython.const[int64_t][::1],
    durations: cython.const[int64_t][::1],
    shift: cython.int,
    counts: cython.const[int64_t][::1] = None,
) -> tuple[Any, Any]:
    """The first of each bucket's longest zones, and how many zones start in it. Without `counts`, each counts 1.

    Zones share a bucket only if no other of their row comes between them. One that never ends is the longest.
    """
    current: int64_t[::1] = np.full(np.max(rows, initial=0) + 1, -1, np.int64)
    # Pages that no bucket reaches take no memory.
    longest: int64_t[::1] = np.empty(rows.shape[0], np.int64)
    sums: int64_t[::1] = np.empty(rows.shape[0], np.int64)
    size: int64_t = 0
    is_counted: cython.bint = counts is not None
    at: int64_t
    with cython.nogil:
        for at in range(rows.shape[0]):
            if starts[at] == NO_START:
                continue
            bucket: int64_t = current[rows[at]]
            if bucket < 0 or (starts[longest[bucket]] ^ starts[at]) >> shift:
                bucket = current[rows[at]] = size
                longest[bucket], sums[bucket], size = at, 0, size + 1
            elif durations[longest[bucket]] != OPEN and (
                durations[at] > durations[longest[bucket]] or durations[at] == OPEN
            ):
                longest[bucket] = at
            sums[bucket] += counts[at] if is_counted else 1
    return longest.base[:size].copy(), sums.base[:size].copy()
