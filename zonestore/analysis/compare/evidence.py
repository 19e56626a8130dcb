"""All that is read from the runs of a comparison."""

from collections.abc import Sequence
from dataclasses import replace

from zonestore.analysis.compare import tallies
from zonestore.analysis.compare.cells import line_up
from zonestore.analysis.compare.figures import Sides
from zonestore.analysis.compare.runs import Run, lengths_of
from zonestore.analysis.compare.tallies import Plan, tally
from zonestore.analysis.compare.workload import Inputs, Workload
from zonestore.native.arrays import to_numpy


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
        # For the first run of each side, the keys of its tally and their labels.
        self.firsts = [(runs[at], found[0][at].keys, owners[at]) for at in (0, len(base))]
        self.by_rank, self.by_input = cells[0], cells[-1]
        self.inputs = Inputs.SAME
        if len(cells) > 1 and not same_inputs:
            self.inputs = Workload(cells[1], to_numpy(self.labels["gpu"]), self.sides, lengths).inputs()

    @property
    def has_same_calls(self) -> bool:
        """Whether a row is one name, with the same inputs on both sides."""
        return self.is_by_name and self.inputs is Inputs.SAME
