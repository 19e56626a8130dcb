"""The call tree of a selection: top-down, inverted, or with GPU work under its launch."""

from dataclasses import dataclass, replace

import numpy as np

from zonestore.native.arrays import Ints, Mask, group_rows
from zonestore.query import _trees
from zonestore.query.dataset import Dataset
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

    @property
    def key(self) -> str:
        return "stem" if self.group_names else "name"


def flame(
    dataset: Dataset, selection: Selection, shape: Shape, *, inverted: bool = False, max_depth: int = DEFAULT_MAX_DEPTH
) -> CallTree:
    """The tree in reading order: each node before its children, the widest sibling first."""
    check_count("the maximum depth", max_depth, 1)
    tree = call_tree(dataset, selection, shape)
    if (levels := tree.depths.max(initial=0) + 1) > max_depth:
        note(f"the call tree has {levels} levels; those past {max_depth} are folded into level {max_depth}")
    return arranged(tree, inverted=inverted, max_depth=max_depth)


def call_tree(dataset: Dataset, selection: Selection, shape: Shape) -> CallTree:
    """The whole tree, top-down and in no particular order."""
    return dataset.reduce(merge_trees, _part_tree, Query.of(dataset, selection), shape)


def arranged(tree: CallTree, *, inverted: bool = False, max_depth: int = DEFAULT_MAX_DEPTH) -> CallTree:
    return in_reading_order(_inverted(tree, max_depth) if inverted else _folded(tree, max_depth))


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


def _folded(tree: CallTree, max_depth: int) -> CallTree:
    """The deepest level that is left takes the self time of all below it."""
    last = tree.depths == max_depth - 1
    figures = tree.figures.copy()
    figures[last, SELF_NS] = _trees.sum_below(tree.parents, figures[:, SELF_NS])[last]
    # Where the last level has no zones of its own, as under a filter, those below must not vanish.
    empty = last & (figures[:, OWN] == 0)
    for column in (COUNT, OWN, TIMED):
        figures[empty, column] = _trees.sum_below(tree.parents, tree.figures[:, column])[empty]
    figures[empty, TOTAL_NS] = figures[empty, SELF_NS]
    return replace(tree, figures=figures).keep(tree.depths < max_depth)


def _inverted(tree: CallTree, max_depth: int) -> CallTree:
    """Roots are the names that took time themselves, and children their callers. Totals are of that self time."""
    at = np.flatnonzero(tree.figures[:, OWN])
    figures = tree.figures[at][:, [OWN, OWN, TIMED, SELF_NS, SELF_NS]]
    # A name's code is doubled, and one more on a GPU.
    codes, names = 2 * tree.name_codes + tree.on_gpu, 2 * len(tree.names)
    above = np.full(len(at), -1, np.int64)
    levels = [(np.zeros(0, np.int64), np.zeros(0, np.int64), figures[:0])]
    size = 0
    while len(at):
        keys, nodes = np.unique((above + 1) * names + codes[at], return_inverse=True)
        at = tree.parents[at].astype(np.int64)
        goes_on = (at >= 0) & (len(levels) < max_depth)
        sums = added_up(nodes, len(keys), figures)
        np.subtract.at(sums[:, SELF_NS], nodes[goes_on], figures[goes_on, SELF_NS])
        levels.append((keys // names - 1, keys % names, sums))
        at, above, figures = at[goes_on], size + nodes[goes_on], figures[goes_on]
        size += len(keys)
    parents, codes, figures = map(np.concatenate, zip(*levels, strict=True))
    return CallTree(parents.astype(np.int32), (codes // 2).astype(np.int32), tree.names, codes % 2 == 1, figures)
