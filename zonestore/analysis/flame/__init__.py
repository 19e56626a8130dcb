"""The call tree of a selection: top-down, inverted, or with GPU work under its launch."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from zonestore.analysis.flame.inversion import Shown, inverted
from zonestore.analysis.flame.weighed import Weighing, weighed_tree
from zonestore.model.errors import QueryError
from zonestore.model.layers import LAYERS, ZONES
from zonestore.native.arrays import Ints, Mask, group_rows
from zonestore.query import _trees
from zonestore.query.dataset import Dataset
from zonestore.query.measure import Measure
from zonestore.query.part import Part
from zonestore.query.query import Query
from zonestore.query.rows import LAUNCH_COLUMNS, Rows
from zonestore.query.scan import Scan
from zonestore.query.selection import Selection, check_count
from zonestore.query.totals import path_totals
from zonestore.query.trees import (
    COUNT,
    OWN,
    SELF_NS,
    TIMED,
    TOTAL_NS,
    CallTree,
    added_up,
    in_reading_order,
    merge_trees,
    path_tree,
)
from zonestore.runtime.notes import note

DEFAULT_MAX_DEPTH = 1000


@dataclass(frozen=True)
class Shape:
    """What a call tree hangs its zones under, and what it calls them."""

    under_launch: bool = False
    # Also under the launch, but with backward operators under their forward ones.
    under_forward: bool = False
    group_names: bool = False
    # The column that it adds up in place of time.
    measure: str | None = None

    def unit(self, layer: str) -> str | None:
        """What the widths are, unless they are time: a measure, or a number of samples or marks."""
        return self.measure or (layer if LAYERS[layer].has_instants else None)

    @property
    def key(self) -> str:
        return "stem" if self.group_names else "name"


@dataclass(frozen=True)
class Layout:
    """How a call tree is laid out."""

    inverted: bool = False
    max_depth: int = DEFAULT_MAX_DEPTH


def flame(dataset: Dataset, selection: Selection, shape: Shape, layout: Layout) -> CallTree:
    """`call_tree`, with a note if the layout will fold it."""
    check_count("the maximum depth", most := layout.max_depth, 1)
    tree = call_tree(dataset, selection, shape, is_inverted=layout.inverted)
    if (levels := tree.depths.max(initial=0) + 1) > most:
        note(f"the call tree has {levels} levels; those past {most} are folded into level {most}")
    return tree


def call_tree(dataset: Dataset, selection: Selection, shape: Shape, *, is_inverted: bool = False) -> CallTree:
    """The whole tree, top-down and in no particular order. Pools are its roots, unless it is to be inverted."""
    dataset = dataset.of_layer(selection.layer)
    query = Query.of(dataset, selection)
    if shape.measure is None and dataset.layer == ZONES:
        return dataset.reduce(merge_trees, _part_tree, query, shape)
    measure = None if shape.measure is None else Measure.named(query, shape.measure)
    weighing = Weighing(measure, shape.key, shape.under_launch, shape.under_forward, pools_first=not is_inverted)
    tree = dataset.reduce(merge_trees, weighed_tree, query, weighing)
    if not np.isfinite(np.bincount(tree.on_gpu, tree.figures[:, SELF_NS])).all():
        raise QueryError(f"{shape.measure} adds up to more than a float can hold, which a flame graph cannot show")
    return tree


def with_unit(table: pa.Table, unit: str | None) -> pa.Table:
    """Only times have names that end in `_ns`."""
    return table.rename_columns([name.removesuffix("_ns") for name in table.column_names]) if unit else table


def arranged(tree: CallTree, layout: Layout, shown: Shown | None = None) -> Iterator[CallTree]:
    """In reading order. Given what is shown, it is one tree that has at least that; otherwise it may come in pieces."""
    if layout.inverted:
        return inverted(tree, layout.max_depth, shown)
    return iter([in_reading_order(folded(tree, layout.max_depth))])


def widest(most: int) -> Shown:
    """A node is never wider than its parent, so these form a tree."""
    return Shown(most, lambda tree: tree.shares(tree.widths))


def _part_tree(part: Part, query: Query, shape: Shape) -> CallTree:
    scan = Scan(part, query)
    counted = part.path_counted | query.selection.asks_for_uncounted
    if not (shape.under_launch or shape.under_forward):
        return _in_place(scan, counted, shape.key)
    launched = _launched(scan.only(part.path_on_gpu & part.path_complete & counted), shape)
    return merge_trees([_in_place(scan.only(~part.path_on_gpu), counted, shape.key), *launched])


def _in_place(scan: Scan, counted: Mask, key: str) -> CallTree:
    """A zone that is not counted is there only as the parent of others, with their time."""
    part, tree = scan.part, path_tree(scan.part, key)
    nodes = None
    if part.store.table("overlaps").num_rows:
        nodes = _trees.merge_nodes(tree.parents, part.path_column(key).distinct_codes())[0]
    totals = path_totals(scan, nodes)
    count, selves = totals["count"] * part.path_complete, totals["self_ns"] * counted
    own = count * counted
    count *= _trees.sum_below(tree.parents, own) > 0
    total = np.where(counted, totals["total_ns"], _trees.sum_below(tree.parents, selves) * (count > 0))
    del totals
    return merge_trees([replace(tree, figures=np.column_stack([count, own, count * part.path_timed, total, selves]))])


def _launched(scan: Scan, shape: Shape) -> list[CallTree]:
    from zonestore.query.stacks import NO_LAUNCHER, Routes, routes_of, tree_of

    def of_group(rows: Rows) -> tuple[Ints, Ints]:
        routes = routes_of(rows, under_forward=shape.under_forward)
        of_zone, firsts = group_rows(routes)
        ones = np.ones(len(rows), np.int64)
        figures = np.column_stack([ones, ones, rows.durations_ns >= 0, *rows.clipped_ns])
        return np.stack([column[firsts] for column in routes]), added_up(of_zone, len(firsts), figures)

    if not (pieces := list(scan.map(of_group, LAUNCH_COLUMNS))):
        return []
    tree, nodes = tree_of(scan.part, Routes(*np.hstack([routes for routes, _ in pieces])), shape.key, NO_LAUNCHER)
    figures = added_up(nodes, len(tree.parents), np.concatenate([figures for _, figures in pieces]))
    return [replace(tree, on_gpu=np.ones(len(tree.parents), bool), figures=figures)]


def folded(tree: CallTree, max_depth: int) -> CallTree:
    """The deepest level that is left takes the self time of all below it."""
    if tree.depths.max(initial=0) < max_depth:
        return tree
    last = tree.depths == max_depth - 1
    figures = tree.figures.copy()
    figures[last, SELF_NS] = _trees.sum_below(tree.parents, figures[:, SELF_NS])[last]
    # Where the last level has no zones of its own, as under a filter, those below must not vanish.
    empty = last & (figures[:, OWN] == 0)
    for column in (COUNT, OWN, TIMED):
        figures[empty, column] = _trees.sum_below(tree.parents, tree.figures[:, column])[empty]
    figures[empty, TOTAL_NS] = figures[empty, SELF_NS]
    return replace(tree, figures=figures).keep(tree.depths < max_depth)
