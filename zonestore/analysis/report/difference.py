"""What the page of a comparison shows beside the verdicts: both sides' histograms, and their call trees."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from zonestore.analysis.axis import Axis
from zonestore.analysis.compare import Result, Run
from zonestore.analysis.flame import Layout, Shape, call_tree
from zonestore.analysis.report.pruning import PrunedTree, pruned_difference
from zonestore.analysis.report.spreads import Subjects, spreads
from zonestore.analysis.summaries import summary
from zonestore.model.zone_event import TEXT
from zonestore.native.arrays import Ints
from zonestore.query.query import Query
from zonestore.query.trees import TOTAL_NS, CallTree, merge_trees

MOST_ROWS = 5000
_MOST_CHARTED = 2000
_MOST_NODES = 8000


class Histograms(NamedTuple):
    """The zones of all runs of each side, in the same bins."""

    edges_ns: Ints
    base: Ints
    candidate: Ints


@dataclass(frozen=True)
class Difference:
    # By kind and name, for the first rows of the result.
    histograms: dict[tuple[str, str], Histograms]
    # By kind, and by whether they are inverted.
    trees: dict[tuple[str, bool], PrunedTree]


def difference(base: Sequence[Run], candidate: Sequence[Run], result: Result, *, group_names: bool) -> Difference:
    base, candidate = ([run.on_its_layer() for run in side] for side in (base, candidate))
    unit = Shape().unit(base[0].selection.layer)
    key = "stem" if group_names else "name"
    units = np.split(result.units, [len(base)])
    kinds = sorted(result.rows["kind"].unique().to_pylist())
    trees = {}
    for kind in kinds:
        sides = [_mean_tree(runs, kind, key, own.sum()) for runs, own in zip((base, candidate), units, strict=True)]
        for inverted in (False, True) if any(len(side.parents) for side in sides) else ():
            trees[kind, inverted] = replace(
                pruned_difference(sides[0], sides[1], _MOST_NODES, Layout(inverted)), unit=unit
            )
    histograms: dict[tuple[str, str], Histograms] = {}
    # A name with a number that is no counter is not its own stem.
    for column in dict.fromkeys([key, "name"]) if result.keys == ["name"] and not unit else ():
        rows = result.rows.select(["kind", "name", "base_name"]).slice(0, _MOST_CHARTED).to_pylist()
        wanted = {(row["kind"], row["name"]): row["base_name"] or row["name"] for row in rows}
        if missing := {row: former for row, former in wanted.items() if row not in histograms}:
            histograms |= _histograms(base, candidate, column, missing)
    return Difference(histograms, trees)


def _histograms(
    base: Sequence[Run], candidate: Sequence[Run], key: str, base_names: Mapping[tuple[str, str], str]
) -> dict[tuple[str, str], Histograms]:
    """Takes, by kind and name, what the base calls a row."""
    sides = [(run, {(kind, former): (kind, name) for (kind, name), former in base_names.items()}) for run in base]
    sides += [(run, {row: row for row in base_names}) for run in candidate]
    ranges: dict[tuple[str, str], tuple[int, int]] = {}
    for run, rows in sides:
        query = Query.of(*run).having(key, "in", tuple(name for _, name in rows))
        keys, figures = summary(run.dataset, query, query.schema_of(["kind", key]))
        for own, found in zip(keys.to_pylist(), figures.to_pylist(), strict=True):
            if found["timed"] and (row := rows.get((own["kind"], own[key]))):
                shortest, longest = ranges.get(row, (found["min_ns"], 0))
                ranges[row] = min(shortest, found["min_ns"]), max(longest, found["max_ns"])
    if not ranges:
        return {}
    spread = []
    for number, (run, _) in enumerate(sides):
        names = [base_names[row] if number < len(base) else row[1] for row in ranges]
        keys = pa.table([pa.array([kind for kind, _ in ranges], TEXT), pa.array(names, TEXT)], ["kind", key])
        spread.append(
            spreads(run.dataset, Query.of(*run), Subjects(keys, *np.array([*ranges.values()]).T.copy()), Axis(0, 0))
        )
    histograms = {}
    for at, row in enumerate(ranges):
        counts = np.array([run.counts[at] for run in spread])
        histograms[row] = Histograms(spread[0].edges_ns[at], counts[: len(base)].sum(0), counts[len(base) :].sum(0))
    return histograms


def _mean_tree(runs: Sequence[Run], kind: str, key: str, units: float) -> CallTree:
    trees = []
    for dataset, selection in runs:
        trees.append(call_tree(dataset, selection.having("kind", "in", (kind,)), Shape(group_names=key == "stem")))
    tree = merge_trees(trees)
    if units == 1:
        return tree
    # Counts are rounded up, since a path without zones would vanish with its time.
    counts, times = np.split(tree.figures / units, [TOTAL_NS], axis=1)
    return replace(tree, figures=np.hstack([np.ceil(counts), np.rint(times)]).astype(np.int64))
