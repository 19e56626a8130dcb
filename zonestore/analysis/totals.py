"""Counts and times added up, from the indexes where they suffice and from the zones otherwise."""

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from zonestore.analysis import _loops
from zonestore.analysis.rows import Rows
from zonestore.analysis.scan import Scan
from zonestore.model.arrays import Ints

# `whole_ns` is the sum of the zones' own durations, which no window clips.
_SUMS = ("count", "total_ns", "self_ns", "min_ns", "max_ns", "whole_ns")


class Totals:
    """The figures of some groups of zones. Times are 0 for zones without a duration."""

    def __init__(self, groups: int) -> None:
        self._sums = np.zeros((groups, len(_SUMS)), np.int64)
        self.self_squares = np.zeros(groups)

    def __getitem__(self, figure: str) -> Ints:
        return self._sums[:, _SUMS.index(figure)]

    def add(self, groups: Ints, durations_ns: Ints, totals_ns: Ints, selves_ns: Ints) -> None:
        _loops.add_up(groups, durations_ns, totals_ns, selves_ns, self._sums, self.self_squares)

    def columns(self, rows: Ints) -> dict[str, NDArray[np.generic]]:
        return {name: self[name][rows] for name in _SUMS} | {"self_squares": self.self_squares[rows]}


def path_totals(scan: Scan) -> Totals:
    """The figures of each path's selected zones, the incomplete ones included."""
    totals = Totals(len(scan.paths))
    if scan.indexed:
        store = scan.part.store
        for name in _SUMS:
            totals[name][:] = store.array("totals", name.replace("whole", "total")) * scan.paths
        totals.self_squares[:] = store.array("totals", "self_squares") * scan.paths
    else:
        for zones in scan.map(lambda rows: (rows.paths, rows.durations_ns, *rows.clipped_ns)):
            totals.add(*zones)
    return totals


def key_totals(rows: Rows, key: pa.Field) -> tuple[pa.Array, Totals]:
    """The distinct values of a column among these zones, and the figures of each."""
    coded = rows.column(key).dictionary_encode(null_encoding="encode")
    totals = Totals(len(coded.dictionary))
    totals.add(coded.indices.to_numpy(), rows.durations_ns, *rows.clipped_ns)
    return coded.dictionary, totals
