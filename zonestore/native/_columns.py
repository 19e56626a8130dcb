# mypy: disable-error-code="valid-type, untyped-decorator, attr-defined, index"
"""Single passes over columns, where numpy would take several."""

from typing import Any

import cython
import numpy as np
from cython.cimports.libc.stdint import int32_t, int64_t, uint32_t

Code = cython.fused_type(int32_t, uint32_t, int64_t)


def first_appearances(codes: cython.const[Code][::1], size: int64_t) -> tuple[Any, Any]:
    """Numbers codes below `size` as they first appear. Returns each row's number, and each number's first row."""
    numbers: int64_t[::1] = np.full(size, -1, np.int64)
    of_row: int64_t[::1] = np.empty(codes.shape[0], np.int64)
    firsts: int64_t[::1] = np.empty(min(size, codes.shape[0]), np.int64)
    count: int64_t = 0
    row: int64_t
    with cython.nogil:
        for row in range(codes.shape[0]):
            code: int64_t = codes[row]
            if numbers[code] < 0:
                numbers[code], firsts[count] = count, row
                count += 1
            of_row[row] = numbers[code]
    return of_row.base, firsts.base[:count]


def ties_if_sorted(keys: cython.const[Code][::1], minors: cython.const[int64_t][::1]) -> Any:
    """The rows that equal the one before them in both columns. None if the rows are not in order."""
    ties: int64_t[::1] = np.empty(keys.shape[0], np.int64)
    count: int64_t = 0
    row: int64_t
    with cython.nogil:
        for row in range(1, keys.shape[0]):
            if keys[row] == keys[row - 1] and minors[row] > minors[row - 1]:
                continue
            if keys[row] < keys[row - 1] or (keys[row] == keys[row - 1] and minors[row] < minors[row - 1]):
                count = -1
                break
            ties[count] = row
            count += keys[row] == keys[row - 1]
    return ties.base[:count].copy() if count >= 0 else None
