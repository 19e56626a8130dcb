"""The figures that verdicts rest on: for each run and row, a count, a self time and the error of that time."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from zonestore.analysis.compare.cells import Cells
from zonestore.analysis.compare.policy import PRIOR_WEIGHT
from zonestore.analysis.compare.runs import Lengths
from zonestore.analysis.compare.tallies import BUCKET_COUNTS, BUCKET_NS, COUNT, EDGE_COUNT, EDGE_NS, SELF_NS
from zonestore.native.arrays import Floats, Ints, Mask, sums_by


class Sorts(NamedTuple):
    """What each row is."""

    on_gpu: Mask
    # That includes a wait for a lock on a thread that is not idle. Unlike a wait for the GPU, it repeats no other time.
    work: Mask
    # Copies, fills and collectives, as opposed to kernels that compute.
    transfers: Mask
    # A CPU's waits for a GPU.
    syncs: Mask
    # False for the rows that can only be counted, because some run is a log without timestamps.
    has_times: Mask


class Sides(NamedTuple):
    """Which runs are whose. Those of the base come first."""

    base: slice
    candidate: slice

    def means(self, figure: Ints | Floats) -> tuple[Floats, Floats]:
        return figure[self.base].mean(axis=0), figure[self.candidate].mean(axis=0)

    def on_both(self, counts: Ints | Floats | Mask) -> Mask:
        return np.logical_and(counts[self.base].any(axis=0), counts[self.candidate].any(axis=0))


@dataclass(frozen=True)
class Figures:
    """Counts and times are brought to one length of run. `calls` are those that were really seen."""

    sides: Sides
    sorts: Sorts
    count: Floats
    self_ns: Floats
    calls: Floats
    # Of a call's self time, relative to the square of its mean.
    variances: Floats

    @property
    def runs(self) -> int:
        return len(self.count)

    @cached_property
    def counts(self) -> tuple[Floats, Floats]:
        """The mean of each side."""
        return self.sides.means(self.count)

    @cached_property
    def times_ns(self) -> tuple[Floats, Floats]:
        return self.sides.means(self.self_ns)

    def of_kind(self, kind: str) -> Mask:
        return self.sorts.on_gpu == (kind == "gpu")


def scaled(cells: Cells, lengths: Lengths) -> tuple[Floats, Floats]:
    """The counts and self times of cells, for each of `lengths.per`."""
    inner, edge = lengths.inner_factors[:, None], lengths.edge_factors[:, None]
    counts, times = (
        (cells[whole] - cells[of_edge]) * inner + cells[of_edge] * edge
        for whole, of_edge in ((COUNT, EDGE_COUNT), (SELF_NS, EDGE_NS))
    )
    return counts.round(12), times


def figures_of(cells: Cells, sorts: Sorts, sides: Sides, lengths: Lengths, mixed: Mask | None = None) -> Figures:
    """The cells' owners are the rows.

    How often a `mixed` cell occurs depends on the input. It gets the same count in every run, so that only the time
    of a call can differ. It is left out unless both sides have it.
    """

    def of_rows(values: Floats) -> Floats:
        return np.stack([sums_by(cells.owners, run, len(sorts.work)) for run in values])

    calls, (counts, times) = cells[COUNT].astype(float), scaled(cells, lengths)
    means = cells[SELF_NS] / np.maximum(calls, 1)
    variances = np.maximum(cells.squares - calls * means**2, 0) / np.maximum(calls - 1, 1)
    shared = sides.on_both(calls)
    if mixed is not None:
        for side in sides:
            means[side] = np.where(calls[side], means[side], cells[SELF_NS][side].sum(0) / calls[side].sum(0).clip(1))
        counts = np.where(mixed, np.minimum(*sides.means(counts)), counts)
        times, calls = np.where(mixed, counts * means, times), calls * (shared | ~mixed)
    errors = of_rows(counts**2 * variances / np.maximum(calls, 1))
    if cells[BUCKET_NS].size:
        # A few calls cannot show their own spread. How far they stray from the change of their row stands for it.
        before, after = (of_rows(side[None] * shared)[0] for side in sides.means(times))
        usual, (old, new) = (after / np.maximum(before, 1e-9))[cells.owners], sides.means(times)
        errors += of_rows(shared * (calls <= PRIOR_WEIGHT) * (new - usual * old) ** 2 / 2)
    if cells[BUCKET_NS].size and mixed is not None:
        # The calls of one step share its input, even where the trace does not show that.
        strays = (cells[BUCKET_NS] - cells[BUCKET_COUNTS] * means[..., None]) * (counts / calls.clip(1))[..., None]
        errors = np.maximum(errors, sum(of_rows(bucket) ** 2 for bucket in np.moveaxis(strays, 2, 0)))
    counts, times, calls = map(of_rows, (counts, times, calls))
    return Figures(sides, sorts, counts, times, calls, errors * calls / np.maximum(times, 1e-9) ** 2)
