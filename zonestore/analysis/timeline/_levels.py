# mypy: disable-error-code="valid-type, untyped-decorator, attr-defined, index"
"""Lays zones that run side by side below each other."""

from typing import Any

import cython
import numpy as np
from cython.cimports.libc.stdint import INT64_MIN, int32_t, int64_t, uint8_t


def levels_of(
    depths: cython.const[int32_t][::1],
    holds: cython.const[uint8_t][::1],
    starts: cython.const[int64_t][::1],
    ends: cython.const[int64_t][::1],
    most: int32_t,
) -> Any:
    """For the zones of a lane in call order: the first level below its parent's that is free, or else the last."""
    levels: int32_t[::1] = np.empty(depths.shape[0], np.int32)
    free_from: int64_t[::1] = np.full(most, INT64_MIN, np.int64)
    # By depth, the least level of the next zone.
    least: int32_t[::1] = np.arange(np.max(depths, initial=0) + 2, dtype=np.int32)
    at: int64_t
    with cython.nogil:
        for at in range(depths.shape[0]):
            level: int32_t = min(least[depths[at]], most - 1)
            while level < most - 1 and free_from[level] > starts[at]:
                level += 1
            levels[at], free_from[level] = level, max(free_from[level], ends[at])
            if holds[at]:
                least[depths[at] + 1] = level + 1
    return levels.base
