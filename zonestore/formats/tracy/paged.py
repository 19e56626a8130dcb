"""Arrays that grow with the trace, and so are kept in temporary files."""

import mmap
import os
from collections.abc import Iterator
from contextlib import ExitStack
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from zonestore.runtime.scratch import nameless_file

_PIECE_BYTES = 1 << 20


class Paged:
    """Each view maps the file anew, so only the pages that one batch touches are in memory."""

    def __init__(self, dtype: DTypeLike, cleanup: ExitStack) -> None:
        self._dtype = np.dtype(dtype)
        self._file = cleanup.enter_context(nameless_file())

    def __len__(self) -> int:
        return self._file.seek(0, os.SEEK_END) // self._dtype.itemsize

    def append(self, values: Any) -> int:
        """Returns the row of the first value."""
        row = len(self)
        self._file.write(values)
        return row

    def put(self, row: int, values: Any) -> None:
        self._file.seek(row * self._dtype.itemsize)
        self._file.write(values)

    def view(self) -> NDArray[Any]:
        if not self._file.size():
            return np.zeros(0, self._dtype)
        return np.frombuffer(mmap.mmap(self._file.fileno(), 0, access=mmap.ACCESS_READ), self._dtype)

    def pieces(self, row: int, rows: int) -> Iterator[bytes]:
        """The bytes of some rows."""
        end = (row + rows) * self._dtype.itemsize
        for at in range(row * self._dtype.itemsize, end, _PIECE_BYTES):
            yield self._file.read_at(min(end - at, _PIECE_BYTES), at)
