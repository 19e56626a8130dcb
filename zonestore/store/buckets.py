"""What a timeline draws: for each lane, depth and bucket of time, the longest zone that starts there, and a count."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from zonestore.model.times import LATEST, NO_START, OPEN
from zonestore.native.arrays import Floats, Ints, Mask
from zonestore.store import _buckets


class Buckets(NamedTuple):
    """Buckets are fixed to the clock's zero, so that they stay the same while a view moves."""

    # Equal for one depth of one lane.
    rows: Ints
    paths: Ints
    starts_ns: Ints
    durations_ns: Ints
    # None where each is a single zone.
    counts: Ints | None = None
    # For counters, as three rows: the lowest, the highest and the last value. A bucket then shows its last point.
    values: Floats | None = None

    @classmethod
    def joined(cls, pieces: Sequence["Buckets"]) -> "Buckets":
        if not (pieces := [piece for piece in pieces if piece.size]):
            return NO_BUCKETS
        columns = (np.concatenate(column) for column in zip(*(piece[:4] for piece in pieces), strict=True))
        values = None if pieces[0].values is None else np.hstack([piece.values for piece in pieces])  # type: ignore[misc]
        return cls(*columns, np.concatenate([piece.zones for piece in pieces]), values)  # type: ignore[call-arg]

    @property
    def size(self) -> int:
        return len(self.paths)

    @property
    def zones(self) -> Ints:
        return np.ones(self.size, np.int64) if self.counts is None else self.counts

    @property
    def ends_ns(self) -> Ints:
        return np.where(self.durations_ns == OPEN, LATEST, self.starts_ns + np.maximum(self.durations_ns, 0))

    def take(self, chosen: Ints | Mask) -> "Buckets":
        at = np.flatnonzero(chosen) if chosen.dtype == bool else chosen
        return Buckets(*(None if column is None else column.take(at, axis=-1) for column in self))  # type: ignore[arg-type]

    def head(self, size: int) -> "Buckets":
        return Buckets(*(None if column is None else column[..., :size] for column in self))  # type: ignore[arg-type]

    def finest_shift(self, most: int) -> int | None:
        """The least that leaves at most so many buckets."""
        return _buckets.finest_shift(self._row_numbers(), self.starts_ns, most)

    def merged(self, shift: int) -> "Buckets":
        """Into buckets of 2^shift ns, which must be no shorter than these."""
        if self.values is None or not self.size:
            longest, counts = _buckets.bucketed(
                self._row_numbers(), self.starts_ns, self.durations_ns, shift, self.counts
            )
            return self._replace(counts=None).take(longest)._replace(counts=counts)
        points = self.take(self.starts_ns != NO_START)
        assert points.values is not None
        sizes = _buckets.bucketed(points._row_numbers(), points.starts_ns, points.durations_ns, shift)[1]
        firsts, (lowest, highest, last) = np.cumsum(sizes) - sizes, points.values
        values = np.stack(
            [np.fmin.reduceat(lowest, firsts), np.fmax.reduceat(highest, firsts), last[firsts + sizes - 1]]
        )
        return points.take(firsts + sizes - 1)._replace(counts=np.add.reduceat(points.zones, firsts), values=values)

    def _row_numbers(self) -> Ints:
        is_dense = self.rows.max(initial=0) <= 4 * self.size
        return (self.rows if is_dense else np.unique(self.rows, return_inverse=True)[1]).astype(np.int32, copy=False)


def values_of_points(values: Floats) -> Floats:
    return np.broadcast_to(values, (3, len(values)))


_NOTHING = np.zeros(0, np.int64)
NO_BUCKETS = Buckets(_NOTHING, _NOTHING, _NOTHING, _NOTHING)
