"""Judges each rank of a job against itself, since a job is as slow as its slowest rank and a sum hides that."""

from collections import defaultdict
from dataclasses import replace

import numpy as np

from zonestore.analysis.compare.evidence import Evidence, Rows
from zonestore.analysis.compare.figures import Figures, Sorts, figures_of
from zonestore.analysis.compare.policy import DOUBLE, SIGNIFICANT, Thresholds
from zonestore.analysis.compare.verdicts import MORE_CALLS, NEW, SHIFTED, SLOWER, judge
from zonestore.native.arrays import Mask, run_starts, to_numpy


def slower_ranks(
    evidence: Evidence, rows: Rows, whole: Figures, judged: Mask, thresholds: Thresholds
) -> tuple[dict[int, dict[int, int]], int]:
    """The ranks on which each of the `judged` rows fails the gate, with its verdicts; and the number of ranks.

    Many ranks have many chances to stray, so each must pass a stricter test. A collective is left out: it takes longer
    on the ranks that wait.
    """
    found: defaultdict[int, dict[int, int]] = defaultdict(dict)
    stated = evidence.by_rank.keys["rank"]
    if len(stated.drop_null().unique()) < 2:
        return found, 0
    cells = evidence.by_rank.regrouped(rows.of_label, ["rank"])
    ranks = to_numpy(cells.keys["rank"], -1)
    chosen = np.flatnonzero((judged & whole.sorts.work & ~whole.sorts.transfers)[cells.owners] & (ranks >= 0))
    chosen = chosen[np.argsort(ranks[chosen], kind="stable")]
    of_ranks = np.split(chosen, run_starts(ranks[chosen])[1:]) if len(chosen) else []
    stricter = Thresholds(DOUBLE * thresholds.change, DOUBLE * thresholds.share)
    significant = float(np.sqrt(SIGNIFICANT**2 + 2 * np.log(max(len(of_ranks), 1))))
    for own in map(cells.take, of_ranks):
        sorts = Sorts(*(sort[own.owners] for sort in whole.sorts))
        figures = figures_of(replace(own, owners=np.arange(len(own.owners))), sorts, whole.sides, evidence.lengths)
        if not figures.count.any(axis=1).all():
            continue
        judgement = judge(figures, stricter, significant=significant)
        verdicts, failing = judgement.verdicts, judgement.regressed
        # Work that has only moved here from another rank is no regression.
        added = 2 * np.subtract(*whole.counts[::-1])[own.owners] >= np.subtract(*figures.counts[::-1])
        failing &= added | ~np.isin(verdicts, (MORE_CALLS, NEW))
        for level in judgement.levels:
            failing |= level.regressed & figures.of_kind(level.kind) & (verdicts == SHIFTED)
        for row, verdict in zip(own.owners[failing].tolist(), verdicts[failing].tolist(), strict=True):
            found[row][own.keys["rank"][0].as_py()] = SLOWER if verdict == SHIFTED else verdict
    return found, len(of_ranks)
