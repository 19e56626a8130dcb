"""Hand-overs: the moments at which one actor could go on because of another."""

from collections.abc import Iterable
from enum import IntEnum
from typing import NamedTuple, Self

import numpy as np

from zonestore.native.arrays import Ints, Mask

NOBODY = -1


class Reason(IntEnum):
    """Why a segment is on the path. In lower case, these are the values of the column `reason`."""

    WORK = 0
    COMMUNICATION = 1
    WAIT = 2
    PROFILER = 3
    NO_ZONE = 4
    # The time from a hand-over's source to its target.
    LAUNCH = 5
    STREAM = 6
    SYNC = 7
    FLOW = 8
    LOCK = 9
    WAKE_UP = 10


class Handovers(NamedTuple):
    """The actor `target` went on at `resumed_ns`, because the actor `source` was done at `released_ns`."""

    target: Ints
    resumed_ns: Ints
    source: Ints
    released_ns: Ints
    reason: Ints

    @classmethod
    def of(cls, target: Ints, resumed_ns: Ints, source: Ints | int, released_ns: Ints, reason: Ints | int) -> Self:
        """A source that seems to end after its target goes on is cut short: their clocks may differ a little."""
        columns = np.broadcast_arrays(target, resumed_ns, source, np.minimum(released_ns, resumed_ns), reason)
        return cls(*(column.astype(np.int64) for column in columns))

    @classmethod
    def joined(cls, several: Iterable[Self]) -> Self:
        """In the order in which a walk looks them up. Of several at one moment, it takes the one released last."""
        whole = cls(*np.hstack([np.zeros((len(cls._fields), 0), np.int64), *map(np.stack, several)]))
        return whole.take(np.lexsort((whole.released_ns, whole.resumed_ns, whole.target)))

    def take(self, rows: Ints | Mask) -> Self:
        return type(self)(*(column[rows] for column in self))
