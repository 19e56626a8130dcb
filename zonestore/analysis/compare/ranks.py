"""Judges each rank of a job against itself, since a job is as slow as its slowest rank and a sum hides that.

Many ranks have many chances to stray, so each must pass a stricter test. Collectives are left out: they take longer on
the ranks that wait.
"""

from collections import defaultdict
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from zonestore.analysis.compare.cells import Cells
from zonestore.analysis.compare.figures import Figures, Sorts, figures_of, scaled
from zonestore.analysis.compare.noise import MAD_TO_DEVIATION
from zonestore.analysis.compare.policy import DOUBLE, FEW, LARGE, SIGNIFICANT, Thresholds
from zonestore.analysis.compare.rows import Rows
from zonestore.analysis.compare.runs import Lengths
from zonestore.analysis.compare.verdicts import MORE_CALLS, NEW, SHIFTED, SLOWER, judge
from zonestore.native.arrays import Floats, Ints, Mask, split_by, to_numpy


class OnRank(NamedTuple):
    """A row that fails the gate on one rank."""

    rank: int
    verdict: int
    # Of its self time there. It is infinite for a new name.
    ratio: float


def slower_ranks(rows: Rows, mixed: Mask, thresholds: Thresholds) -> dict[int, list[OnRank]]:
    """By row. A change that most ranks share is the whole job's, and is left out."""
    evidence, whole = rows.evidence, rows.measured
    if (count := len(evidence.by_rank.keys["rank"].drop_null().unique())) < 2:
        return {}
    cells = evidence.by_rank.regrouped(rows.of_label, ["rank"])
    ranks = to_numpy(cells.keys["rank"], -1)
    judged = (whole.sorts.work & ~whole.sorts.transfers)[cells.owners] & (ranks >= 0)
    stricter = Thresholds(DOUBLE * thresholds.change, DOUBLE * thresholds.share)
    significant = float(np.sqrt(SIGNIFICANT**2 + 2 * np.log(count)))
    before, after = whole.sides.means(scaled(cells, evidence.lengths)[1])
    failing: dict[int, int] = {}
    steady = np.flatnonzero(judged & ~mixed[cells.owners])
    for own in split_by(ranks[steady], steady):
        found, verdicts = _of_rank(cells.take(own), whole, evidence.lengths, stricter, significant)
        failing |= dict(zip(own[found].tolist(), verdicts[found].tolist(), strict=True))
    varying = np.flatnonzero(judged & mixed[cells.owners] & (before > 0) & (after > 0))
    changes = np.log(after.clip(1) / before.clip(1))
    for own in split_by((2 * ranks + whole.sorts.on_gpu[cells.owners])[varying], varying):
        # A rank that drew larger inputs is slower in all these names.
        changes[own] -= np.median(changes[own]) * (len(own) > 2)
    for own in split_by(cells.owners[varying], varying):
        kind = whole.sorts.work & (whole.sorts.on_gpu == whole.sorts.on_gpu[cells.owners[own[0]]])
        matters = stricter.passed(before[own], after[own], whole.times_ns[0][kind].sum() / count) > 0
        failing |= dict.fromkeys(own[matters & _outliers(changes[own], significant)].tolist(), SLOWER)
    by_row = defaultdict(list)
    for cell, verdict in failing.items():
        ratio = float(after[cell] / before[cell]) if before[cell] else np.inf
        by_row[int(cells.owners[cell])].append(OnRank(int(ranks[cell]), verdict, ratio))
    return {row: sorted(own) for row, own in by_row.items() if 2 * len(own) <= count}


def _of_rank(
    cells: Cells, whole: Figures, lengths: Lengths, thresholds: Thresholds, significant: float
) -> tuple[Mask, Ints]:
    sorts = Sorts(*(sort[cells.owners] for sort in whole.sorts))
    figures = figures_of(replace(cells, owners=np.arange(len(cells.owners))), sorts, whole.sides, lengths)
    judgement = judge(figures, thresholds, significant=significant)
    verdicts, failing = judgement.verdicts, judgement.regressed
    # Work that has only moved here from another rank is no regression.
    added = 2 * np.subtract(*whole.counts[::-1])[cells.owners] >= np.subtract(*figures.counts[::-1])
    failing &= added | ~np.isin(verdicts, (MORE_CALLS, NEW))
    for shift in judgement.shifts:
        failing |= shift.regressed & figures.of_kind(shift.kind) & (verdicts == SHIFTED)
    return failing & figures.count.any(axis=1).all(), np.where(verdicts == SHIFTED, SLOWER, verdicts)


def _outliers(changes: Floats, significant: float) -> Mask:
    """Where each rank has inputs of its own, the other ranks show how far those move a name."""
    strays = changes - np.median(changes)
    spread = MAD_TO_DEVIATION * np.median(np.abs(strays)) * (1 + FEW / len(changes))
    return (strays >= max(significant * spread, np.log(LARGE))) & (len(changes) >= FEW)
