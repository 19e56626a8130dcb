"""The time that work covers, added up while it comes in order of start."""

import numpy as np

from zonestore.analysis.gpu import _intervals
from zonestore.analysis.gpu.work import Work
from zonestore.model.times import EARLIEST
from zonestore.native.arrays import Ints, Mask


class Unions:
    """One for each GPU, or for each stream."""

    def __init__(self, count: int) -> None:
        self.reached_ns = np.full(count, EARLIEST, np.int64)
        self.covered_ns = np.zeros(count, np.int64)

    def add(self, keys: Ints, work: Work, taken: Mask) -> None:
        self._cover(keys, work, taken)

    def add_all(self, keys: Ints, work: Work) -> tuple[Ints, Ints]:
        """Returns the gaps: the zones before which nothing ran, and since when."""
        before = self._cover(keys, work, np.ones(len(keys), bool))
        after = np.flatnonzero((work.start_ns > before) & (before > EARLIEST))
        return after, before[after]

    def _cover(self, keys: Ints, work: Work, taken: Mask) -> Ints:
        times = work.start_ns, work.end_ns
        return _intervals.cover(keys, *times, taken.view(np.uint8), self.reached_ns, self.covered_ns)
