"""A set of row numbers, in a bit each."""

import numpy as np

from zonestore.native.arrays import Ints, Mask, unique


class IdSet:
    """Threads may add to it at once, if each has a range of its own."""

    def __init__(self) -> None:
        # By the first id of each range.
        self._bits: dict[int, np.ndarray] = {}

    def add(self, ids: Ints) -> None:
        """They must ascend."""
        if len(ids):
            flags = np.zeros(ids[-1] + 1 - ids[0], bool)
            flags[ids - ids[0]] = True
            self._bits[int(ids[0])] = np.packbits(flags, bitorder="little")

    def holds(self, ids: Ints) -> Mask:
        found, firsts = np.zeros(len(ids), bool), np.array(sorted(self._bits), np.int64)
        ranges = firsts.searchsorted(ids, "right") - 1
        for first in firsts[unique(ranges[ranges >= 0])].tolist():
            bits = self._bits[first]
            rows = np.flatnonzero((firsts[ranges] == first) & (ids >= first) & (ids < first + 8 * len(bits)))
            found[rows] = bits[(ids[rows] - first) >> 3] >> ((ids[rows] - first) & 7) & 1
        return found
