# mypy: disable-error-code="valid-type, untyped-decorator, attr-defined, index"
"""The quick test that every zone of an import passes through."""

import cython
from cython.cimports.libc.stdint import int64_t, uint64_t

from zonestore.model import times

LOWEST_START = cython.declare(int64_t, times.EARLIEST + 1)
HIGHEST_START = cython.declare(int64_t, times.LATEST - times.LONGEST - 1)
LOWEST_DURATION = cython.declare(int64_t, times.LOST)
HIGHEST_DURATION = cython.declare(int64_t, times.LONGEST - 1)


def are_in_range(starts: cython.const[int64_t][::1], durations: cython.const[int64_t][::1]) -> bool:
    # Outside its range, one of a value's two distances from the bounds is negative. Vector instructions can find that.
    signs: uint64_t = 0
    row: cython.size_t
    if starts.shape[0] != durations.shape[0]:
        raise IndexError("the columns differ in length")
    with cython.nogil, cython.boundscheck(False):
        for row in range(cython.cast(cython.size_t, starts.shape[0])):
            signs |= (starts[row] - LOWEST_START) | (HIGHEST_START - starts[row])
            signs |= (durations[row] - LOWEST_DURATION) | (HIGHEST_DURATION - durations[row])
    return not signs >> 63
