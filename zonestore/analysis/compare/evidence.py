"""All that is read from the runs of a comparison, and the figures that it gives for any choice of rows."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from zonestore.analysis.compare import tallies
from zonestore.analysis.compare.calls import first_calls
from zonestore.analysis.compare.cells import WORK, Cells, line_up
from zonestore.analysis.compare.figures import Figures, Mix, Sides, Sorts, figures_of, scaled
from zonestore.analysis.compare.policy import FEW, Thresholds
from zonestore.analysis.compare.runs import Run, lengths_of
from zonestore.analysis.compare.tallies import COUNT, INPUT_KEYS, TIMED, Plan, tally
from zonestore.analysis.compare.verdicts import Judgement, judge
from zonestore.analysis.compare.workload import Inputs, Workload
from zonestore.native.arrays import Ints, Mask, group_rows, picked, to_numpy

_STAGED = r"^Memcpy .*Pageable|^(?:cu|cuda|hip)Memcpy"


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
    def __init__(
        self, base: Sequence[Run], candidate: Sequence[Run], plan: Plan, per: str | None, *, same_inputs: bool
    ) -> None:
        self.runs = runs = [*base, *candidate]
        self.sides = Sides(slice(len(base)), slice(len(base), None))
        self.lengths = lengths = lengths_of(runs, len(base), per)
        self.plan, self.is_by_name = plan, plan.by == ("name",)
        plans = [replace(plan, inner=lengths.inner if lengths.per and per is None else None)]
        if not self.is_by_name or (not same_inputs and all(map(tallies.states_sizes, runs))):
            plans.append(replace(plan, inner=lengths.inner, by_input=True))
        found = [[tally(run, own) for run in runs] for own in plans]
        self.labels, cells, owners = line_up(found, list(plan.others), len(base))
        self._firsts = [(runs[at], found[0][at].keys, owners[at]) for at in (0, len(base))]
        self.by_rank, self._by_input = cells[0], cells[-1]
        self.inputs = Inputs.SAME
        if len(cells) > 1 and not same_inputs:
            self.inputs = Workload(cells[1], to_numpy(self.labels["gpu"]), self.sides, lengths).inputs()

    def totals(self, rows: Rows) -> Cells:
        return self.by_rank.one_each(rows.of_label, len(rows))

    def measured(self, rows: Rows) -> Figures:
        """Of all calls."""
        totals = self.totals(rows)
        return figures_of(totals, self._sorts(rows, totals), self.sides, self.lengths)

    def workload(self, rows: Rows) -> Workload:
        return Workload(self._cells_by_input(rows), to_numpy(rows.keys["gpu"]), self.sides, self.lengths)

    def comparable(self, rows: Rows) -> Figures:
        """Of the calls that can be compared."""
        totals = self.totals(rows)
        if self.is_by_name and self.inputs is Inputs.SAME:
            cells, mix = totals, Mix.of(rows.mixed, scaled(totals, self.lengths)[0], self.sides)
        else:
            workload = self.workload(rows)
            cells, mix = workload.cells, workload.mix(self.inputs)
            if (traded := rows.mixed[cells.owners] & ~mix.cells).any():
                even = Mix.of(traded, scaled(cells, self.lengths)[0], self.sides)
                mix = Mix(mix.cells | traded, np.where(traded, even.counts, mix.counts))
        return figures_of(cells, self._sorts(rows, totals), self.sides, self.lengths, mix if mix.cells.any() else None)

    def judged(self, rows: Rows, figures: Figures, thresholds: Thresholds) -> Judgement:
        """Single calls can be paired only where both sides made the same ones."""

        def read_calls(wanted: Ints) -> Iterable[tuple[Ints, Ints]]:
            sides = (first_calls(run, self.plan, keys, rows.of_label[own], wanted) for run, keys, own in self._firsts)
            return zip(*sides, strict=True)

        return judge(figures, thresholds, read_calls if self.is_by_name and self.inputs is Inputs.SAME else None)

    def _cells_by_input(self, rows: Rows) -> Cells:
        """Where rows are names, a cell takes its row for its name, which both sides of a renamed one share."""
        if not self.is_by_name:
            return self._by_input.regrouped(rows.of_label, INPUT_KEYS)
        cells = self._by_input.regrouped(rows.of_label, [key for key in INPUT_KEYS if key != "zone"])
        return replace(cells, keys=cells.keys | {"zone": pa.array(cells.owners)})

    def _sorts(self, rows: Rows, totals: Cells) -> Sorts:
        on_gpu, timed, counts = to_numpy(rows.keys["gpu"]), totals[TIMED], totals[COUNT]
        has_times = ((timed > 0) == (counts > 0)).all(axis=0)
        for kind in (on_gpu, ~on_gpu):
            if (timed[:, kind].any(axis=1) != counts[:, kind].any(axis=1)).any():
                has_times[kind] = False
        transfers, stalls, syncs = (
            totals[sort].sum(axis=0) > 0 for sort in (tallies.TRANSFERS, tallies.STALLS, tallies.SYNCS)
        )
        steps = np.array([sum(own.counts) for own in self.lengths.steps])[:, None]
        sporadic = (2 * counts < steps).all(axis=0) & (counts[0] > 1) & (steps.min() >= 2 * FEW)
        staged = to_numpy(pc.match_substring_regex(rows.keys["name"], _STAGED))
        return Sorts(
            on_gpu,
            (to_numpy(rows.keys["role"]) == WORK) | stalls,
            transfers,
            staged,
            syncs & ~stalls,
            sporadic,
            has_times,
        )
