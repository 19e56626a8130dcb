"""The rows of a comparison as a table, worst regression first."""

from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from zonestore.analysis.compare import verdicts as words
from zonestore.analysis.compare.ranks import OnRank
from zonestore.analysis.compare.rows import Rows
from zonestore.analysis.compare.tallies import COUNT, SELF_NS, TIMED, TOTAL_NS
from zonestore.analysis.compare.verdicts import VERDICTS, Judgement
from zonestore.model.zone_event import KINDS, ROLES, TEXT
from zonestore.native.arrays import Floats, Ints, to_arrow, to_numpy

# What fails the gate or may, what else grew, what shrank or has another name, and what stayed.
_TIERS = (
    (words.UNSURE, words.SHIFTED),
    (words.SLOWER, words.MORE_CALLS, words.NEW),
    (words.FASTER, words.FEWER_CALLS, words.GONE, words.RENAMED),
    (words.OTHER_INPUTS,),
    (words.SAME,),
)
_TITLES = ("verdict", "regressed", "delta_ns", "ratio", "compared_ratio", "ranks", "rank_ratio", "base_name")


def key_titles(by: Sequence[str]) -> dict[str, str]:
    """For the columns of a table that tell its rows apart, their titles and those among the labels."""
    keys = [key for key in by if key not in ("kind", "role")]
    return {f"by_{key}" if key in _TITLES else key: key if key == "name" else f"by {key}" for key in keys}


def table_of(rows: Rows, judgement: Judgement, ranks: Mapping[int, Sequence[OnRank]]) -> pa.Table:
    evidence, totals, measured, compared = rows.evidence, rows.totals, rows.measured, rows.comparable
    sorts, sides = measured.sorts, measured.sides
    if evidence.lengths.per is None:
        counts = tuple(totals[COUNT]) if measured.runs == 2 else measured.counts
        selves, wholes = ([_exact_mean(totals[figure][side]) for side in sides] for figure in (SELF_NS, TOTAL_NS))
    else:
        factors = np.where(totals[SELF_NS], measured.self_ns, measured.count)
        factors /= np.where(totals[SELF_NS], totals[SELF_NS], totals[COUNT].clip(1))
        counts = measured.counts
        selves, wholes = (
            [np.rint(side).astype(np.int64) for side in sides.means(times)]
            for times in (measured.self_ns, totals[TOTAL_NS] * factors)
        )
    before, after = np.where(sorts.has_times, selves, counts)
    old, new = np.where(sorts.has_times, compared.times_ns, compared.counts)
    keys = {title: rows.keys[column] for title, column in key_titles(evidence.plan.by).items()}
    columns = {"kind": pa.array(KINDS, TEXT).take(sorts.on_gpu.view(np.int8))} | keys
    columns |= {
        "verdict": pa.array(VERDICTS, TEXT).take(judgement.verdicts),
        "regressed": judgement.regressed,
        "delta_ns": to_arrow(selves[1] - selves[0], sorts.has_times),
        "ratio": _ratios(before, after),
        "role": pa.array(ROLES, TEXT).take(rows.keys["role"]),
    }
    for position, (title, side) in enumerate(sides._asdict().items()):
        known = sorts.has_times | totals[TIMED][side].any(axis=0)
        columns[f"{title}_count"] = counts[position]
        columns[f"{title}_self_ns"] = to_arrow(selves[position], known)
        columns[f"{title}_total_ns"] = to_arrow(wholes[position], known)
    places = pc.index_in(np.arange(len(rows)), pa.array(ranks, pa.int64()))
    worst = np.array([max(one.ratio for one in own) for own in ranks.values()], float)
    columns |= {
        "compared_ratio": _ratios(old, new),
        "ranks": pa.array([[one.rank for one in own] for own in ranks.values()], pa.list_(pa.int32())).take(places),
        "rank_ratio": to_arrow(worst, np.isfinite(worst)).take(places),
        "base_name": rows.keys["base_name"],
    }
    sorted_as = np.where((judgement.verdicts == words.SHIFTED) & (new < old), words.FASTER, judgement.verdicts)
    tiers = np.select([judgement.regressed, *(np.isin(sorted_as, own) for own in _TIERS)], range(1 + len(_TIERS)))
    changes = np.abs(np.where(judgement.verdicts == words.OTHER_INPUTS, after - before, new - old).round())
    alphabetical = [to_numpy(pc.rank(column)) for column in reversed(keys.values())]
    return pa.table(columns).take(np.lexsort((*alphabetical, -changes, ~sorts.has_times, ~sorts.work, tiers)))


def _exact_mean(runs: Ints) -> Ints:
    return (runs.sum(axis=0) + len(runs) // 2) // len(runs)


def _ratios(before: Floats, after: Floats) -> pa.Array:
    return to_arrow(after / np.where(before > 0, before, 1), before > 0)
