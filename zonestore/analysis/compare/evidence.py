"""All that is read from the runs of a comparison, and the figures that it gives for any choice of rows."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pyarrow as pa

from zonestore.analysis.compare import tallies
from zonestore.analysis.compare.calls import first_calls
from zonestore.analysis.compare.cells import WORK, Cells, line_up
from zonestore.analysis.compare.figures import Figures, Sides, Sorts, figures_of
from zonestore.analysis.compare.policy import Thresholds
from zonestore.analysis.compare.runs import Run, lengths_of
from zonestore.analysis.compare.tallies import COUNT, EDGE_COUNT, EDGE_NS, INPUT_KEYS, SELF_NS, TIMED, Plan, tally
from zonestore.analysis.compare.verdicts import Judgement, judge
from zonestore.analysis.compare.workload import Inputs, Workload
from zonestore.native.arrays import Ints, Mask, group_rows, picked, to_numpy


@dataclass(frozen=True)
class Rows:
    """Which labels make a row."""

    of_label: Ints
    # With the columns of the labels.
    keys: pa.Table
    # The rows whose counts are put down to the input.
    mixed: Mask

    @classmethod
    def of(cls, labels: pa.Table, keys: Sequence[Ints | pa.Array]) -> Self:
        of_label, firsts = group_rows(keys)
        return cls(of_label, picked(labels, firsts), np.zeros(len(firsts), bool))

    def __len__(self) -> int:
        return len(self.keys)


class Evidence:
    def __init__(self, base: Sequence[Run], candidate: Sequence[Run], plan: Plan, per: str | None) -> None:
        self.runs = runs = [*base, *candidate]
        self.sides = Sides(slice(len(base)), slice(len(base), None))
        self.lengths = lengths = lengths_of(runs, len(base), per)
        self.plan, self.is_by_name = plan, plan.by == ("name",)
        plans = [replace(plan, inner=lengths.inner if lengths.per and per is None else None)]
        if not self.is_by_name or all(map(tallies.states_sizes, runs)):
            plans.append(replace(plan, inner=lengths.inner, by_input=True))
        found = [[tally(run, own) for run in runs] for own in plans]
        self.labels, cells, owners = line_up(found, list(plan.others), len(base))
        self._firsts = [(runs[at], found[0][at].keys, owners[at]) for at in (0, len(base))]
        if per is not None:
            self._mark_setup(cells)
        self.by_rank, self._by_input = cells[0], cells[-1]
        self.inputs = Inputs.SAME
        if len(cells) > 1:
            self.inputs = Workload(cells[1], to_numpy(self.labels["gpu"]), self.sides, lengths).inputs()

    def totals(self, rows: Rows) -> Cells:
        return self.by_rank.one_each(rows.of_label, len(rows))

    def measured(self, rows: Rows) -> Figures:
        """Of all calls."""
        totals = self.totals(rows)
        return figures_of(totals, _sorts(rows, totals), self.sides, self.lengths)

    def workload(self, rows: Rows) -> Workload:
        return Workload(self._cells_by_input(rows), to_numpy(rows.keys["gpu"]), self.sides, self.lengths)

    def comparable(self, rows: Rows) -> Figures:
        """Of the calls that can be compared."""
        totals = self.totals(rows)
        if self.is_by_name and self.inputs is Inputs.SAME:
            cells, mixed = totals, rows.mixed
        else:
            cells = self._cells_by_input(rows)
            mixed = rows.mixed[cells.owners] | self.workload(rows).mixed(self.inputs)
        return figures_of(cells, _sorts(rows, totals), self.sides, self.lengths, mixed if mixed.any() else None)

    def judged(self, rows: Rows, figures: Figures, thresholds: Thresholds) -> Judgement:
        """Single calls can be paired only where both sides made the same ones."""

        def read_calls(wanted: Ints) -> Iterable[tuple[Ints, Ints]]:
            sides = (first_calls(run, self.plan, keys, rows.of_label[own], wanted) for run, keys, own in self._firsts)
            return zip(*sides, strict=True)

        return judge(figures, thresholds, read_calls if self.is_by_name and self.inputs is Inputs.SAME else None)

    def _cells_by_input(self, rows: Rows) -> Cells:
        """A row that is a name stands for it, under whichever name a side has it."""
        if not self.is_by_name:
            return self._by_input.regrouped(rows.of_label, INPUT_KEYS)
        cells = self._by_input.regrouped(rows.of_label, [key for key in INPUT_KEYS if key != "zone"])
        return replace(cells, keys=cells.keys | {"zone": pa.array(cells.owners)})

    def _mark_setup(self, all_cells: Sequence[Cells]) -> None:
        """Where a zone gives the length, the edge is what happens as often in a short run as in a long one."""
        counts = all_cells[0].one_each(np.arange(len(self.labels)), len(self.labels))[COUNT]
        setup = (counts == counts[0]).all(axis=0) & (counts[0] < self.lengths.units.min())
        for cells in all_cells:
            cells.sums[:, :, [EDGE_COUNT, EDGE_NS]] = cells.sums[:, :, [COUNT, SELF_NS]] * setup[cells.owners, None]


def _sorts(rows: Rows, totals: Cells) -> Sorts:
    on_gpu, timed, counts = to_numpy(rows.keys["gpu"]), totals[TIMED], totals[COUNT]
    has_times = ((timed > 0) == (counts > 0)).all(axis=0)
    for kind in (on_gpu, ~on_gpu):
        if (timed[:, kind].any(axis=1) != counts[:, kind].any(axis=1)).any():
            has_times[kind] = False
    transfers, stalls, syncs = (
        totals[sort].sum(axis=0) > 0 for sort in (tallies.TRANSFERS, tallies.STALLS, tallies.SYNCS)
    )
    return Sorts(on_gpu, (to_numpy(rows.keys["role"]) == WORK) | stalls, transfers, syncs & ~stalls, has_times)
