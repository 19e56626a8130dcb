"""The figures that verdicts rest on: for each run and row, a count, a self time and the error of that time."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from zonestore.analysis.compare.cells import Cells
from zonestore.analysis.compare.policy import PRIOR_WEIGHT
from zonestore.analysis.compare.runs import Lengths
from zonestore.analysis.compare.tallies import BUCKET_COUNTS, BUCKET_NS, COUNT, EDGE_COUNT, EDGE_NS, SELF_NS
from zonestore.native.arrays import Floats, Ints, Mask, least_by, sums_by


class Sorts(NamedTuple):
    """What each row is."""

    on_gpu: Mask
    # That includes a wait for a lock on a thread that is not idle. Unlike a wait for the GPU, it repeats no other time.
    work: Mask
    # Copies, fills and collectives, as opposed to kernels that compute.
    transfers: Mask
    # Copies that the host must stage because its memory is not pinned, and the calls that may wait for a copy.
    staged: Mask
    # A CPU's waits for a GPU.
    syncs: Mask
    # Those that occur more than once, but in under half of many steps. Chance may decide how often.
    sporadic: Mask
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
    shortest_ns: Floats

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
    """The counts and self times of cells, for each of `lengths.per`.

    Mostly the edge does not grow with a run. But some work there does, and some rare work within the steps does not.
    So each cell takes the reading under which its counts agree best.
    """
    if lengths.per is None:
        return cells[COUNT].astype(float), cells[SELF_NS].astype(float)
    inner, edge, plain = lengths.inner_factors[:, None], lengths.edge_factors[:, None], 1 / lengths.units[:, None]
    counts, times = (
        np.stack(
            [(cells[whole] - cells[of_edge]) * inner + cells[of_edge] * edge, cells[whole] * plain, cells[whole] * edge]
        )
        for whole, of_edge in ((COUNT, EDGE_COUNT), (SELF_NS, EDGE_NS))
    )
    is_setup = (cells[COUNT] == cells[COUNT][0]).all(axis=0) & (cells[COUNT][0] < lengths.units.min())
    of_counts = np.where(is_setup, 2, np.ptp(counts[:2], axis=1).round(9).argmin(axis=0) * cells[COUNT].all(axis=0))
    # One zone around all steps, such as `main`, takes longer in a long run.
    of_times = np.where(is_setup & ~cells[EDGE_COUNT].any(axis=0), np.ptp(times, axis=1).argmin(axis=0), of_counts)
    every = np.arange(len(is_setup))
    return counts[of_counts, :, every].T.round(12), times[of_times, :, every].T


class Mix(NamedTuple):
    """The cells whose counts depend on the input, and the counts by run that they get in place of their own."""

    cells: Mask
    counts: Floats

    @classmethod
    def of(cls, cells: Mask, counts: Floats, sides: Sides) -> "Mix":
        """With one count in every run, only the time of a call can differ. A cell that a side lacks is left out."""
        return cls(cells, np.tile(np.minimum(*sides.means(counts)), (len(counts), 1)))


def figures_of(cells: Cells, sorts: Sorts, sides: Sides, lengths: Lengths, mix: Mix | None = None) -> Figures:
    """The cells' owners are the rows."""

    def of_rows(values: Floats) -> Floats:
        return np.stack([sums_by(cells.owners, run, len(sorts.work)) for run in values])

    calls, (counts, times) = cells[COUNT].astype(float), scaled(cells, lengths)
    means = cells[SELF_NS] / np.maximum(calls, 1)
    variances = np.maximum(cells.squares - calls * means**2, 0) / np.maximum(calls - 1, 1)
    shared = sides.on_both(calls)
    if mix:
        for side in sides:
            means[side] = np.where(calls[side], means[side], cells[SELF_NS][side].sum(0) / calls[side].sum(0).clip(1))
        counts = np.where(mix.cells, mix.counts, counts)
        times, calls = np.where(mix.cells, counts * means, times), calls * (counts > 0)
    errors = of_rows(counts**2 * variances / np.maximum(calls, 1))
    if cells[BUCKET_NS].size:
        # A few calls cannot show their own spread. How far they stray from the change of their row stands for it.
        before, after = (of_rows(side[None] * shared)[0] for side in sides.means(times))
        usual, (old, new) = (after / np.maximum(before, 1e-9))[cells.owners], sides.means(times)
        errors += of_rows(shared * (calls <= PRIOR_WEIGHT) * (new - usual * old) ** 2 / 2)
    if cells[BUCKET_NS].size and mix:
        # The calls of one step share its input, even where the trace does not show that.
        strays = (cells[BUCKET_NS] - cells[BUCKET_COUNTS] * means[..., None]) * (counts / calls.clip(1))[..., None]
        errors = np.maximum(errors, sum(of_rows(bucket) ** 2 for bucket in np.moveaxis(strays, 2, 0)))
    counts, times, calls = map(of_rows, (counts, times, calls))
    shortest = np.stack([least_by(cells.owners, run, len(sorts.work)) for run in cells.shortest_ns])
    return Figures(sides, sorts, counts, times, calls, errors * calls / np.maximum(times, 1e-9) ** 2, shortest)
