"""Lists of timed records, which can be longer than memory holds."""

from collections.abc import Iterator
from contextlib import ExitStack
from typing import Any, Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

from zonestore.formats.tracy._body import Body
from zonestore.formats.tracy.paged import Paged

Owner = TypeVar("Owner")
Records = NDArray[Any]


def timed(body: Body, record: np.dtype[Any], count: int) -> Iterator[Records]:
    """Pieces of a list. In the file each value of the field `time` is a step from the one before; here it is a time."""
    now = 0
    for records in body.pieces(record, count):
        times = np.cumsum(records["time"]) + now
        records["time"], now = times.reshape(records["time"].shape), times[-1]
        yield records


def uint24(fields: NDArray[np.uint8]) -> NDArray[np.int32]:
    return fields[:, :2].view("<u2")[:, 0] | fields[:, 2].astype(np.int32) << 16


class Waiting(Generic[Owner]):
    """Pieces of lists that refer to a later section of the file. They wait for it on disk."""

    def __init__(self, cleanup: ExitStack) -> None:
        self._bytes = Paged(np.uint8, cleanup)
        self._pieces: list[tuple[Owner, slice, np.dtype[Any]]] = []

    def __len__(self) -> int:
        return len(self._pieces)

    def __iter__(self) -> Iterator[tuple[Owner, Records]]:
        return ((owner, self._bytes.view()[extent].view(record)) for owner, extent, record in self._pieces)

    def add(self, owner: Owner, records: Records) -> None:
        first = self._bytes.append(records.view(np.uint8))
        self._pieces.append((owner, slice(first, first + records.nbytes), records.dtype))
