"""What changed between the runs of a base and those of a candidate. docs/compare.md explains the method."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from zonestore.analysis.compare.calls import first_calls
from zonestore.analysis.compare.figures import Figures, Run, gather
from zonestore.analysis.compare.verdicts import NEW, SAME, VERDICTS, Judgement, Shift, Thresholds, judge
from zonestore.model.warnings import Problem
from zonestore.model.zone_event import KINDS, ROLES, TEXT
from zonestore.native.arrays import Ints, Mask, to_arrow, to_numpy

__all__ = ["Result", "Run", "Shift", "Thresholds", "compare"]

_NOT_WHOLE = {
    Problem.TRUNCATED.code: "is cut short",
    Problem.FRAMING_DAMAGED.code: "is cut short by damage",
    Problem.BAD_INPUT.code: "was skipped",
}


@dataclass(frozen=True)
class Result:
    """`rows` has a row for each kind and name, worst regression first.

    Its columns are `kind`, `name`, `verdict`, `regressed`, `delta_ns` and `ratio` (both of self time), `role`, and
    `count`, `self_ns` and `total_ns` after each of `base_` and `candidate_`. A side's figures are the mean of its
    runs, for each zone named `per` if that is given.
    """

    rows: pa.Table
    # One for each kind that has timed work on both sides.
    shifts: list[Shift]
    regressed: bool
    # Why a gate can neither pass nor fail, or None.
    inconclusive: str | None
    # The same for a page, which names no folder and no input that was filtered out.
    inconclusive_unnamed: str | None
    # The names of the runs.
    base: list[str]
    candidate: list[str]
    per: str | None
    thresholds: Thresholds


def compare(
    base: Sequence[Run],
    candidate: Sequence[Run],
    thresholds: Thresholds,
    *,
    per: str | None = None,
    group_names: bool = True,
) -> Result:
    key = "stem" if group_names else "name"
    figures = gather(base, candidate, key, per)

    def read_calls(columns: Ints) -> Iterable[tuple[Ints, Ints]]:
        return zip(*(first_calls(side[0], key, figures, columns) for side in (base, candidate)), strict=True)

    judgement = judge(figures, thresholds, read_calls)
    return Result(
        rows=_rows(figures, judgement),
        shifts=judgement.shifts,
        regressed=bool(judgement.regressed.any()) or any(shift.regressed for shift in judgement.shifts),
        inconclusive=_why_inconclusive([*base, *candidate], figures, str),
        inconclusive_unnamed=_why_inconclusive([*base, *candidate], figures, lambda _: "an input"),
        base=[run.dataset.name for run in base],
        candidate=[run.dataset.name for run in candidate],
        per=per,
        thresholds=thresholds,
    )


def _why_inconclusive(runs: Sequence[Run], figures: Figures, shown: Callable[[str], str]) -> str | None:
    for run in runs:
        for warning in run.dataset.warnings:
            if warning.code in _NOT_WHOLE:
                return (
                    f"{shown(warning.source)} {_NOT_WHOLE[warning.code]}, so the figures are not those of a whole run"
                )
    worked = figures.count[:, figures.work] > 0
    for run, names in zip(runs, worked, strict=True):
        if not names.any():
            passing = " that pass the filters" if run.selection else ""
            return f"nothing was compared: {shown(run.dataset.name)} has no complete zones of work{passing}"
    if not (worked[figures.base].any(axis=0) & worked[figures.candidate].any(axis=0)).any():
        return "nothing was compared: the base and the candidate have no name of work in common"
    return None


def _rows(figures: Figures, judgement: Judgement) -> pa.Table:
    timed, verdicts = figures.has_times, judgement.verdicts
    whole_counts = len(figures.units) == 2 and (figures.units == 1).all()
    counts = tuple(figures.count) if whole_counts else figures.side_means(figures.count)
    selves, totals = _side_times(figures, figures.self_ns), _side_times(figures, figures.total_ns)
    before, after = np.where(timed, selves, counts)
    delta = selves[1] - selves[0]
    columns = {
        "kind": pa.array(KINDS, TEXT).take(figures.on_gpu.view(np.int8)),
        "name": figures.names,
        "verdict": pa.array(VERDICTS, TEXT).take(verdicts),
        "regressed": judgement.regressed,
        "delta_ns": to_arrow(delta, timed),
        "ratio": to_arrow(after / np.where(before > 0, before, 1), before > 0),
        "role": pa.array(ROLES, TEXT).take(figures.roles),
    }
    for position, side in enumerate(("base", "candidate")):
        known: Mask = timed | (figures.timed[getattr(figures, side)].any(axis=0))
        columns[f"{side}_count"] = counts[position]
        columns[f"{side}_self_ns"] = to_arrow(selves[position], known)
        columns[f"{side}_total_ns"] = to_arrow(totals[position], known)
    # What fails the gate, what else grew, what shrank, and what stayed; in each the work and the largest change first.
    # Where a whole kind fails it, the names that carry the shift follow those that fail on their own.
    shifted = np.isin(figures.on_gpu, [shift.kind == "gpu" for shift in judgement.shifts if shift.regressed])
    shifted &= figures.work & (after > before)
    tiers = np.select([judgement.regressed, shifted, verdicts <= NEW, verdicts < SAME], [0, 1, 2, 3], 4)
    order = np.lexsort((to_numpy(pc.rank(figures.names)), -np.abs(after - before), ~timed, ~figures.work, tiers))
    return pa.table(columns).take(order)


def _side_times(figures: Figures, times_ns: Ints) -> list[Ints]:
    """The mean of each side, exact unless it is divided into units."""
    if (figures.units != 1).any():
        return [np.rint(side).astype(np.int64) for side in figures.side_means(times_ns)]
    sides = times_ns[figures.base], times_ns[figures.candidate]
    return [(side.sum(axis=0) + len(side) // 2) // len(side) for side in sides]
