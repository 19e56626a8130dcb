"""Which names make one row: numbers that are no counters stay apart, and a name joins the one that replaced it."""

from collections import defaultdict
from dataclasses import replace
from difflib import SequenceMatcher
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from zonestore.analysis.compare.evidence import Evidence
from zonestore.analysis.compare.figures import Figures
from zonestore.analysis.compare.policy import ANY_CHANGE, SIMILAR, Thresholds
from zonestore.analysis.compare.rows import Rows
from zonestore.analysis.compare.runs import Run
from zonestore.analysis.compare.tallies import COUNT, Plan
from zonestore.analysis.compare.verdicts import FASTER, SLOWER
from zonestore.analysis.compare.workload import OPERATOR_MARK, Inputs
from zonestore.analysis.summaries import summary
from zonestore.native.arrays import Floats, Ints, Mask, contiguous, to_numpy
from zonestore.query.naming import stems

# These bound the work. The names with the most time are tried first.
_MOST_NAMES = 1000
_MOST_RIVALS = 8
_MOST_CHARACTERS = 300


class Matched(NamedTuple):
    rows: Rows
    renamed: Mask
    # Kernels that only took over the work of others in the same operator.
    substitutes: Mask


def matched(evidence: Evidence, thresholds: Thresholds) -> Matched:
    rows = _with_recurring_numbers(evidence, thresholds)
    if not evidence.is_by_name:
        return Matched(rows, *np.zeros((2, len(rows)), bool))
    figures = rows.comparable
    recounted = ANY_CHANGE.passed(*figures.counts) * (figures.sorts.has_times & figures.sorts.work)
    if not (recounted > 0).any() or not (recounted < 0).any():
        return Matched(rows, *np.zeros((2, len(rows)), bool))
    uses = _uses(rows, recounted)
    substitutes = _substitutes(uses, figures, thresholds)
    targets = _successors(rows, uses, thresholds)
    gone = np.flatnonzero(targets != np.arange(len(rows)))
    if not len(gone):
        return Matched(rows, np.zeros(len(rows), bool), substitutes)
    kept, origins = np.flatnonzero(targets == np.arange(len(rows))), np.full(len(rows), -1)
    origins[targets[gone]] = gone
    renamed = origins[kept] >= 0
    former = rows.keys["name"].take(pa.array(origins[kept], mask=~renamed))
    keys = rows.keys.take(kept)
    keys = keys.drop_columns("base_name").append_column("base_name", pc.coalesce(former, keys["base_name"]))
    joined = Rows(evidence, kept.searchsorted(targets)[rows.of_label], keys, rows.mixed[kept])
    return Matched(joined, renamed, substitutes[kept] & ~renamed)


def plain_numbers(stem_of_label: Ints, is_variant: Mask, mean_counts: Floats) -> Mask:
    """The stems whose numbers are no counters: each of their names recurs, and more often than there are names."""
    names, calls = np.bincount(stem_of_label), np.bincount(stem_of_label, mean_counts)
    return (np.bincount(stem_of_label, ~is_variant) == 0) & (calls >= names**2)


def _with_recurring_numbers(evidence: Evidence, thresholds: Thresholds) -> Rows:
    """`infer(batch=1)` must not hide beside `infer(batch=64)`, nor a slower loop among its `Batch 1`, `Batch 2`, ..."""
    labels = evidence.labels
    by_stem = Rows.of(evidence, labels, labels.drop_columns(["variant", "base_name"]).columns)
    stem_of, is_variant = by_stem.of_label, to_numpy(labels["variant"].is_valid())
    if not is_variant.any():
        return by_stem

    def apart(chosen: Mask) -> Rows:
        names = pc.if_else(chosen, labels["variant"], labels["name"])
        table = labels.set_column(labels.column_names.index("name"), "name", names)
        return Rows.of(evidence, table, [stem_of, names])

    def any_label(members: Mask) -> Mask:
        return np.bincount(stem_of, members) > 0

    counts = evidence.by_rank.one_each(np.arange(len(labels)), len(labels))[COUNT]
    recurring = is_variant & evidence.sides.on_both(counts)
    trial = apart(recurring)
    pooled, single = (rows.judged(thresholds) for rows in (by_stem, trial))
    retimed = any_label(recurring & np.isin(single.verdicts[trial.of_label], (SLOWER, FASTER)))
    calls = counts.sum(axis=0)
    plain = plain_numbers(stem_of, is_variant, counts.mean(axis=0)) & (
        2 * np.bincount(stem_of, calls * recurring) > np.bincount(stem_of, calls)
    )
    every = apart(is_variant)
    recounted = ANY_CHANGE.passed(*every.measured.counts)[every.of_label]
    traded = plain & any_label(recounted > 0) & any_label(recounted < 0)
    only_together = pooled.regressed & ~any_label(recurring & single.regressed[trial.of_label]) & ~traded
    rows = apart((is_variant & (plain & ~only_together)[stem_of]) | (recurring & (retimed & ~only_together)[stem_of]))
    return replace(rows, mixed=np.bincount(rows.of_label, traded[stem_of]) > 0)


class _Use(NamedTuple):
    row: int
    op: str | None
    # Negative for the base.
    self_ns: float


def _uses(rows: Rows, recounted: Ints) -> list[_Use]:
    """The operators of the kernels whose counts have changed."""
    evidence, figures = rows.evidence, rows.comparable
    chosen = _largest(figures, (recounted != 0) & figures.sorts.on_gpu)
    if evidence.inputs is not Inputs.SAME:
        cells, (before, after) = rows.workload.cells, rows.workload.judged_times(rows.mix)
        own = np.flatnonzero(np.isin(cells.owners, chosen))
        places = list(zip(cells.owners[own].tolist(), cells.keys["op"].take(own).to_pylist(), strict=True))
        return [
            _Use(*place, ns) for times in (-before, after) for place, ns in zip(places, times[own], strict=True) if ns
        ]
    row_of = dict(zip(rows.keys["name"].take(chosen).to_pylist(), chosen.tolist(), strict=True))
    uses = []
    for sign, side in zip((-1, 1), evidence.sides, strict=True):
        run = range(len(evidence.runs))[side][0]
        factor = sign * evidence.lengths.inner_factors[run]
        for name, op, self_ns in _by_operator(evidence.runs[run], evidence.plan, tuple(row_of)) if row_of else ():
            uses.append(_Use(row_of[name], op, factor * self_ns))
    return uses


def _by_operator(run: Run, plan: Plan, names: tuple[str, ...]) -> list[tuple[str, str | None, int]]:
    query = plan.query(run).having("kind", "in", ("gpu",)).having("role", "in", ("work",))
    keys, figures = summary(
        run.dataset, query.having(plan.name_column, "in", names), query.schema_of([plan.name_column, "op"])
    )
    columns = keys[0], stems(contiguous(keys["op"])), figures["self_ns"]
    return list(zip(*(column.to_pylist() for column in columns), strict=True))


def _substitutes(uses: list[_Use], figures: Figures, thresholds: Thresholds) -> Mask:
    """A framework's operator, such as `aten::mm`, does one job whichever kernels it takes. A marked range does not."""
    times: defaultdict[str | None, list[float]] = defaultdict(lambda: [0, 0])
    for use in uses:
        times[use.op][int(use.self_ns > 0)] += abs(use.self_ns)
    whole = figures.times_ns[0][figures.sorts.on_gpu & figures.sorts.work].sum()
    before, after = np.reshape(list(times.values()), (-1, 2)).T
    grown = thresholds.passed(before, after, whole) > 0
    unchanged = {
        op
        for op, old, grew in zip(times, before, grown, strict=True)
        if op and OPERATOR_MARK in op and old and not grew
    }
    substitutes = np.zeros(len(figures.sorts.work), bool)
    substitutes[[use.row for use in uses]] = True
    substitutes[[use.row for use in uses if use.self_ns > 0 and use.op not in unchanged]] = False
    return substitutes


def _successors(rows: Rows, uses: list[_Use], thresholds: Thresholds) -> Ints:
    """For each row, itself or the new one that replaced it.

    That is one with as many calls, from the same operators, which has a similar name or takes as long.
    """
    figures = rows.comparable
    targets, sorts = np.arange(len(rows)), figures.sorts
    (old_calls, new_calls), (old_ns, new_ns) = figures.counts, figures.times_ns
    possible = sorts.has_times & sorts.work & ~rows.mixed
    possible &= ~figures.sides.on_both(rows.totals[COUNT]) & (old_calls != new_calls)
    gone, new = _largest(figures, possible & (new_calls == 0)), _largest(figures, possible & (old_calls == 0))
    if not (len(gone) and len(new)):
        return targets
    ops = defaultdict(set)
    for use in uses:
        ops[use.row].add(use.op)
    numbers: dict[object, int] = {}
    places = np.array(
        [numbers.setdefault((sorts.on_gpu[row], frozenset(ops[row])), len(numbers)) for row in [*gone, *new]]
    )
    names = {row: rows.keys["name"][row].as_py()[:_MOST_CHARACTERS] for row in [*gone, *new]}
    pairs, as_much = [], Thresholds(thresholds.change, 0)
    wholes = np.bincount(sorts.on_gpu, old_ns * sorts.work, 2)
    for row, place in zip(gone, places, strict=False):
        rivals = new[(places[len(gone) :] == place) & (as_much.passed(old_calls[row], new_calls[new]) == 0)]
        rivals = rivals[np.argsort(np.abs(new_ns[rivals] - old_ns[row]), kind="stable")[:_MOST_RIVALS]]
        for rival, changed in zip(rivals, as_much.passed(old_ns[row], new_ns[rivals]), strict=True):
            likeness = _likeness(names[row], names[rival])
            if likeness >= SIMILAR or (not changed and old_ns[row] > thresholds.share * wholes[int(sorts.on_gpu[row])]):
                pairs.append((-likeness - (not changed), row, rival))
    taken: set[int] = set()
    for _, row, rival in sorted(pairs):
        if taken.isdisjoint((row, rival)):
            targets[row], taken = rival, taken | {row, rival}
    return targets


def _likeness(one: str, other: str) -> float:
    """A name is similar to one that only adds to it, however much."""
    return max(SequenceMatcher(None, one, other).ratio(), SIMILAR * (one in other or other in one))


def _largest(figures: Figures, members: Mask) -> Ints:
    rows = np.flatnonzero(members)
    return rows[np.argsort(-np.maximum(*figures.times_ns)[rows], kind="stable")[:_MOST_NAMES]]
