"""The time that some zones cover together."""

from collections.abc import Iterable
from functools import cached_property
from typing import Self

import numpy as np

from zonestore.native.arrays import Ints, Mask


class Cover:
    """Intervals that neither touch nor overlap, in order."""

    def __init__(self, starts_ns: Ints, ends_ns: Ints) -> None:
        self.starts_ns, self.ends_ns = starts_ns, ends_ns

    @classmethod
    def of(cls, starts_ns: Ints, ends_ns: Ints) -> Self:
        order = np.argsort(starts_ns, kind="stable")
        starts_ns, reach_ns = starts_ns[order], np.maximum.accumulate(ends_ns[order])
        return cls(starts_ns, reach_ns).keeping_gaps(starts_ns[1:] > reach_ns[:-1])

    @classmethod
    def joined(cls, covers: Iterable[Self]) -> Self:
        pieces = (np.stack([cover.starts_ns, cover.ends_ns]) for cover in covers)
        return cls.of(*np.hstack([np.zeros((2, 0), np.int64), *pieces]))

    def keeping_gaps(self, kept: Mask) -> Self:
        """Closes all other gaps between neighbours."""
        if not len(self.starts_ns):
            return self
        return type(self)(self.starts_ns[np.append(True, kept)], self.ends_ns[np.append(kept, True)])

    def touching(self, other: Self) -> Self:
        """The intervals that share time with another cover."""
        shared = other.within(self.starts_ns, self.ends_ns) > 0
        return type(self)(self.starts_ns[shared], self.ends_ns[shared])

    def without(self, other: Self) -> Self:
        edges_ns = np.sort(np.concatenate([self.starts_ns, self.ends_ns, other.starts_ns, other.ends_ns]))
        starts_ns, ends_ns = edges_ns[:-1], edges_ns[1:]
        left = (self.within(starts_ns, ends_ns) > 0) & (other.within(starts_ns, ends_ns) == 0)
        return self.of(starts_ns[left], ends_ns[left])

    def before(self, times_ns: Ints) -> Ints:
        """How much is covered up to each time."""
        if not len(self.starts_ns):
            return np.zeros_like(times_ns)
        last = np.maximum(self.starts_ns.searchsorted(times_ns) - 1, 0)
        return self._earlier_ns[last] + times_ns.clip(self.starts_ns[last], self.ends_ns[last]) - self.starts_ns[last]

    def within(self, starts_ns: Ints, ends_ns: Ints) -> Ints:
        return self.before(ends_ns) - self.before(starts_ns)

    @cached_property
    def _earlier_ns(self) -> Ints:
        return np.append(0, np.cumsum(self.ends_ns - self.starts_ns))
