"""The index of a layer's own measure, such as the bytes of allocations."""

from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from zonestore.native.arrays import Floats, Ints, sums_by, to_numpy
from zonestore.store import tables


class Measures:
    def __init__(self) -> None:
        # By path: how many values it has, their sum, the least and the greatest.
        self._figures: Floats = _no_values(0)

    def add(self, paths: Ints, slots: Ints, column: pa.Array) -> None:
        """A row group has these paths, and each row's slot among them. Only finite values count."""
        values = to_numpy(column).astype(np.float64, copy=False)
        if column.null_count or not np.isfinite(values).all():
            known = to_numpy(column.is_valid()) & np.isfinite(values)
            slots, values = slots[known], values[known]
        if (lacking := int(paths.max()) + 1 - self._figures.shape[1]) > 0:
            self._figures = np.hstack([self._figures, _no_values(max(lacking, self._figures.shape[1]))])
        counts, totals, least, greatest = self._figures
        counts[paths] += np.bincount(slots, minlength=len(paths))
        with np.errstate(over="ignore", invalid="ignore"):
            totals[paths] += sums_by(slots, values, len(paths))
        np.minimum.at(least, of_rows := paths[slots], values)
        np.maximum.at(greatest, of_rows, values)

    def table(self) -> dict[str, NDArray[Any]]:
        paths = np.flatnonzero(self._figures[0])
        counts, *others = self._figures[:, paths].copy()
        return dict(zip(tables.MEASURES.names, [paths.astype(np.int32), counts.astype(np.int64), *others], strict=True))


def _no_values(paths: int) -> Floats:
    return np.repeat([[0], [0], [np.inf], [-np.inf]], paths, axis=1)
