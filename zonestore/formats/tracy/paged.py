"""Arrays that grow with the trace, and so are kept in temporary files."""

import mmap
import os
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

_PIECE_BYTES = 1 << 20


class Paged:
    """Each view maps the file anew, so only the pages that one batch touches are in memory."""

    def __init__(self, dtype: DTypeLike, cleanup: ExitStack) -> None:
        self._dtype = np.dtype(dtype)
        self._file = cleanup.enter_context(tempfile.TemporaryFile(prefix="zonestore-"))  # noqa: SIM115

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
        self._file.flush()
        return np.frombuffer(mmap.mmap(self._file.fileno(), 0, access=mmap.ACCESS_READ), self._dtype)

    def pieces(self, row: int, rows: int) -> Iterator[bytes]:
        """The bytes of some rows."""
        end = (row + rows) * self._dtype.itemsize
        for at in range(row * self._dtype.itemsize, end, _PIECE_BYTES):
            self._file.seek(at)
            yield self._file.read(min(end - at, _PIECE_BYTES))
