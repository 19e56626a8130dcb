"""A choice of which labels make a row, and the figures that the evidence gives for it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pyarrow as pa

from zonestore.analysis.compare import tallies
from zonestore.analysis.compare.calls import first_calls
from zonestore.analysis.compare.cells import WORK, Cells
from zonestore.analysis.compare.evidence import Evidence
from zonestore.analysis.compare.figures import Figures, Mix, Sorts, figures_of, scaled
from zonestore.analysis.compare.policy import FEW, Thresholds
from zonestore.analysis.compare.tallies import COUNT, INPUT_KEYS, TIMED
from zonestore.analysis.compare.verdicts import Judgement, judge
from zonestore.analysis.compare.workload import Workload
from zonestore.model.conventions import matching
from zonestore.native.arrays import Ints, Mask, group_rows, picked, to_numpy

_STAGED = r"^Memcpy .*Pageable|^(?:cu|cuda|hip)Memcpy"


@dataclass(frozen=True)
class Rows:
    evidence: Evidence
    of_label: Ints
    # With the columns of the labels.
    keys: pa.Table
    # The rows whose counts are put down to the input.
    mixed: Mask

    @classmethod
    def of(cls, evidence: Evidence, labels: pa.Table, keys: Sequence[Ints | pa.Array]) -> Self:
        of_label, firsts = group_rows(keys)
        return cls(evidence, of_label, picked(labels, firsts), np.zeros(len(firsts), bool))

    def __len__(self) -> int:
        return len(self.keys)

    @cached_property
    def totals(self) -> Cells:
        return self.evidence.by_rank.one_each(self.of_label, len(self))

    @cached_property
    def measured(self) -> Figures:
        """Of all calls."""
        return figures_of(self.totals, self._sorts, self.evidence.sides, self.evidence.lengths)

    @cached_property
    def comparable(self) -> Figures:
        """Of the calls that can be compared."""
        sides, lengths = self.evidence.sides, self.evidence.lengths
        if self.evidence.has_same_calls:
            if not self.mixed.any():
                return self.measured
            cells, mix = self.totals, Mix.of(self.mixed, scaled(self.totals, lengths)[0], sides)
        else:
            cells, mix = self.workload.cells, self.mix
            if (traded := self.mixed[cells.owners] & ~mix.cells).any():
                even = Mix.of(traded, scaled(cells, lengths)[0], sides)
                mix = Mix(mix.cells | traded, np.where(traded, even.counts, mix.counts))
        return figures_of(cells, self._sorts, sides, lengths, mix if mix.cells.any() else None)

    @cached_property
    def workload(self) -> Workload:
        return Workload(self._cells_by_input(), to_numpy(self.keys["gpu"]), self.evidence.sides, self.evidence.lengths)

    @cached_property
    def mix(self) -> Mix:
        """Of the workload's cells."""
        return self.workload.mix(self.evidence.inputs)

    def judged(self, thresholds: Thresholds) -> Judgement:
        """Single calls can be paired only where both sides made the same ones."""
        evidence = self.evidence

        def read_calls(wanted: Ints) -> Iterable[tuple[Ints, Ints]]:
            sides = (
                first_calls(run, evidence.plan, keys, self.of_label[own], wanted) for run, keys, own in evidence.firsts
            )
            return zip(*sides, strict=True)

        return judge(self.comparable, thresholds, read_calls if evidence.has_same_calls else None)

    def _cells_by_input(self) -> Cells:
        """Where rows are names, a cell takes its row for its name, which both sides of a renamed one share."""
        if not self.evidence.is_by_name:
            return self.evidence.by_input.regrouped(self.of_label, INPUT_KEYS)
        cells = self.evidence.by_input.regrouped(self.of_label, [key for key in INPUT_KEYS if key != "zone"])
        return replace(cells, keys=cells.keys | {"zone": pa.array(cells.owners)})

    @cached_property
    def _sorts(self) -> Sorts:
        totals = self.totals
        on_gpu, timed, counts = to_numpy(self.keys["gpu"]), totals[TIMED], totals[COUNT]
        has_times = ((timed > 0) == (counts > 0)).all(axis=0)
        for kind in (on_gpu, ~on_gpu):
            if (timed[:, kind].any(axis=1) != counts[:, kind].any(axis=1)).any():
                has_times[kind] = False
        transfers, stalls, syncs = (
            totals[sort].sum(axis=0) > 0 for sort in (tallies.TRANSFERS, tallies.STALLS, tallies.SYNCS)
        )
        steps = np.array([sum(own.counts) for own in self.evidence.lengths.steps])[:, None]
        sporadic = (2 * counts < steps).all(axis=0) & (counts[0] > 1) & (steps.min() >= 2 * FEW)
        staged = matching(self.keys, "name", _STAGED)
        return Sorts(
            on_gpu,
            (to_numpy(self.keys["role"]) == WORK) | stalls,
            transfers,
            staged,
            syncs & ~stalls,
            sporadic,
            has_times,
        )
