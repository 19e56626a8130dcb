# mypy: disable-error-code="valid-type, untyped-decorator, attr-defined, index, has-type, name-defined"
# ruff: noqa: F821
"""Hashes whole columns. `_hashing.pxd` has the hash itself."""

from typing import Any

import cython
import numpy as np
from cython.cimports.libc.stdint import int64_t


def hash_rows(*columns: Any) -> Any:
    """For integer columns, an int64 that is equal for equal rows."""
    hashes: int64_t[::1] = np.zeros(len(columns[0]), np.int64)
    row: int64_t
    for column in columns:
        # A field of a packed record may lie at any address.
        values: cython.const[int64_t][:] = np.require(column, np.int64, ["ALIGNED"])
        with cython.nogil:
            for row in range(hashes.shape[0]):
                hashes[row] = mixed(hashes[row], values[row])
    return hashes.base
