# mypy: disable-error-code="valid-type, untyped-decorator, attr-defined, index"
"""Single passes over columns, where numpy would take several."""

from typing import Any

import cython
import numpy as np
from cython.cimports.libc.stdint import int32_t, int64_t, uint8_t, uint32_t, uint64_t
from cython.cimports.libc.string import memcmp
from cython.cimports.zonestore.native._hashing import mixed_text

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


def text_codes(
    ends: cython.const[int64_t][::1], data: cython.const[uint8_t][::1], valid: cython.const[uint8_t][::1]
) -> tuple[Any, Any]:
    """The same for texts, of which `dictionary_encode` would copy each distinct one. `valid` is empty if all are."""
    size: int64_t = ends.shape[0] - 1
    of_row: int32_t[::1] = np.empty(size, np.int32)
    firsts: int64_t[::1] = np.empty(size, np.int64)
    # A bucket has 32 bits of a text's hash, and below them its number plus 1. Pages that stay empty take no memory.
    mask: uint64_t = (2 << int(size).bit_length()) - 1
    buckets: uint64_t[::1] = np.zeros(mask + 1, np.uint64)
    text: cython.p_const_uchar = cython.address(data[0])
    count: int32_t = 0
    of_null: int32_t = -1
    row: int64_t
    with cython.nogil:
        for row in range(size):
            number: int32_t = count
            if valid.shape[0] and not valid[row]:
                number = of_null = count if of_null < 0 else of_null
            else:
                length: int64_t = ends[row + 1] - ends[row]
                hashed: uint64_t = mixed_text(0, text + ends[row], length)
                at: uint64_t = hashed & mask
                while buckets[at]:
                    known: int32_t = cython.cast(uint32_t, buckets[at]) - 1
                    first: int64_t = firsts[known]
                    may_be: cython.bint = not (buckets[at] ^ hashed) >> 32 and ends[first + 1] - ends[first] == length
                    if may_be and not memcmp(text + ends[first], text + ends[row], length):
                        number = known
                        break
                    at = (at + 1) & mask
                buckets[at] = hashed >> 32 << 32 | (number + 1)
            if number == count:
                firsts[count] = row
                count += 1
            of_row[row] = number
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
