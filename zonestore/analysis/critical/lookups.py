"""Look-ups on whole columns, in which the row -1 stands for none."""

import numpy as np

from zonestore.analysis.critical import _walk
from zonestore.model.times import LATEST
from zonestore.native.arrays import Ints


def at(values: Ints, rows: Ints, missing: int = -1) -> Ints:
    return np.where(rows >= 0, values[rows], missing) if len(values) else np.full(len(rows), missing)


class Keyed:
    """Times that are looked up by a key, such as the ends of the work on each stream."""

    def __init__(self, keys: Ints, times_ns: Ints) -> None:
        self._order = np.lexsort((times_ns, keys))
        self._keys, self._times_ns = keys[self._order].astype(np.int64), times_ns[self._order]

    def last(self, keys: Ints, times_ns: Ints | int = LATEST) -> Ints:
        """For each key, its last row that is not after the time."""
        return at(self._order, self._places(keys, times_ns))

    def count(self, keys: Ints, times_ns: Ints) -> Ints:
        """How many such rows there are."""
        return np.maximum(self._places(keys, times_ns) + 1 - self._keys.searchsorted(keys), 0)

    def _places(self, keys: Ints, times_ns: Ints | int) -> Ints:
        asked_ns = np.broadcast_to(times_ns, len(keys)).astype(np.int64)
        return _walk.last_up_to(self._keys, self._times_ns, keys.astype(np.int64), asked_ns)
