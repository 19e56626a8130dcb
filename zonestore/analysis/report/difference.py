"""What the page of a comparison shows beside the verdicts: both sides' histograms, and their call trees."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from zonestore.analysis.compare import Result, Run
from zonestore.analysis.compare.figures import gather
from zonestore.analysis.flame import Layout, Shape, call_tree
from zonestore.analysis.report.pruning import PrunedTree, pruned_difference
from zonestore.analysis.report.spreads import Subjects, spreads
from zonestore.analysis.report.timeline import Axis
from zonestore.analysis.summaries import merge_summaries, summary
from zonestore.native.arrays import Ints, contiguous, to_numpy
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
    key = "stem" if group_names else "name"
    units = np.split(gather(base, candidate, key, result.per).units, [len(base)])
    kinds = sorted(result.rows["kind"].unique().to_pylist())
    trees = {}
    for kind in kinds:
        sides = [_mean_tree(runs, kind, key, own.sum()) for runs, own in zip((base, candidate), units, strict=True)]
        for inverted in (False, True) if any(len(side.parents) for side in sides) else ():
            trees[kind, inverted] = pruned_difference(sides[0], sides[1], _MOST_NODES, Layout(inverted))
    return Difference(_histograms(base, candidate, key, contiguous(result.rows["name"][:_MOST_CHARTED])), trees)


def _histograms(
    base: Sequence[Run], candidate: Sequence[Run], key: str, names: pa.Array
) -> dict[tuple[str, str], Histograms]:
    asked = [(run.dataset, Query.of(*run)) for run in (*base, *candidate)]
    ranges = merge_summaries([summary(dataset, query, query.schema_of(["kind", key])) for dataset, query in asked])
    charted = to_numpy(pc.is_in(ranges.keys[key], names)) & (to_numpy(ranges.figures["timed"]) > 0)
    keys, figures = ranges.take(np.flatnonzero(charted))
    subjects = Subjects(keys, to_numpy(figures["min_ns"]), to_numpy(figures["max_ns"]))
    found = [spreads(dataset, query, subjects, Axis(0, 0)) for dataset, query in asked]
    histograms = {}
    for at, row in enumerate(keys.to_pylist()):
        counts = np.array([run.counts[at] for run in found])
        sides = counts[: len(base)].sum(axis=0), counts[len(base) :].sum(axis=0)
        histograms[row["kind"], row[key]] = Histograms(found[0].edges_ns[at], *sides)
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
