"""The call tree of a selection: top-down, inverted, or with GPU work under its launch."""

from dataclasses import replace

import numpy as np

from zonestore.analysis import _loops
from zonestore.analysis.dataset import Dataset
from zonestore.analysis.launches import NO_LAUNCHER, Routes
from zonestore.analysis.part import Part
from zonestore.analysis.query import Query
from zonestore.analysis.rows import Rows
from zonestore.analysis.scan import Scan
from zonestore.analysis.selection import Selection, check_count
from zonestore.analysis.totals import path_totals
from zonestore.analysis.trees import (
    COUNT,
    GPU,
    SELF_NS,
    TIMED,
    TOTAL_NS,
    CallTree,
    added_up,
    in_reading_order,
    merge_trees,
    path_tree,
)
from zonestore.model.arrays import Ints, distinct_rows
from zonestore.model.notes import note

DEFAULT_MAX_DEPTH = 1000


def flame(
    dataset: Dataset,
    selection: Selection,
    *,
    inverted: bool = False,
    under_launch: bool = False,
    group_names: bool = False,
    max_depth: int = DEFAULT_MAX_DEPTH,
) -> CallTree:
    """The tree in reading order: each node before its children, the widest sibling first."""
    check_count("the maximum depth", max_depth, 1)
    tree = call_tree(dataset, selection, under_launch=under_launch, group_names=group_names)
    if (levels := tree.depths.max(initial=0) + 1) > max_depth:
        note(f"the call tree has {levels} levels; those past {max_depth} are folded into level {max_depth}")
    return arranged(tree, inverted=inverted, max_depth=max_depth)


def call_tree(
    dataset: Dataset, selection: Selection, *, under_launch: bool = False, group_names: bool = False
) -> CallTree:
    """The whole tree, top-down and in no particular order."""
    task, key = _launch_tree if under_launch else _part_tree, "stem" if group_names else "name"
    return dataset.reduce(merge_trees, task, Query.of(dataset, selection), key)


def arranged(tree: CallTree, *, inverted: bool = False, max_depth: int = DEFAULT_MAX_DEPTH) -> CallTree:
    return in_reading_order(_inverted(tree, max_depth) if inverted else _folded(tree, max_depth))


def _part_tree(part: Part, query: Query, key: str) -> CallTree:
    return _scan_tree(Scan(part, query), key)


def _launch_tree(part: Part, query: Query, key: str) -> CallTree:
    """Unless a role is asked for, only work: annotations and waits would count its time again."""
    cpu, gpu = Scan(part, query), Scan(part, query)
    cpu.paths &= ~part.path_on_gpu
    gpu.paths &= part.path_on_gpu & part.path_complete
    if not query.selection.names_roles:
        gpu.paths &= part.paths_with("role", "work")
    routes = Routes(part)

    def of_group(rows: Rows) -> tuple[Ints, Ints]:
        taken = routes.of(rows.ids, rows.paths, rows.launchers)
        firsts, of_zone = distinct_rows(*taken)
        ones = np.ones(len(rows), np.int64)
        figures = np.column_stack([ones, ones, rows.durations_ns >= 0, *rows.clipped_ns])
        return taken[:, firsts], added_up(of_zone, len(firsts), figures)

    trees = [_scan_tree(cpu, key)]
    if pieces := list(gpu.map(of_group)):
        tree, nodes = routes.tree(np.concatenate([taken for taken, _ in pieces], axis=1), NO_LAUNCHER, key)
        figures = added_up(nodes, len(tree.parents), np.concatenate([figures for _, figures in pieces]))
        trees.append(replace(tree, figures=figures))
    return merge_trees(trees)


def _scan_tree(scan: Scan, key: str) -> CallTree:
    part, totals = scan.part, path_totals(scan)
    count = totals["count"] * part.path_complete
    figures = [count, count * part.path_on_gpu, count * part.path_timed, totals["total_ns"], totals["self_ns"]]
    return merge_trees([replace(path_tree(part, key), figures=np.column_stack(figures))])


def _folded(tree: CallTree, max_depth: int) -> CallTree:
    """The deepest level that is left takes the self time of all below it."""
    last = tree.depths == max_depth - 1
    figures = tree.figures.copy()
    figures[last, SELF_NS] = _loops.sum_below(tree.parents, figures[:, SELF_NS])[last]
    # Where the last level has no zones of its own, as under a filter, those below must not vanish.
    empty = last & (figures[:, COUNT] == 0)
    for column in (COUNT, GPU, TIMED):
        figures[empty, column] = _loops.sum_below(tree.parents, tree.figures[:, column])[empty]
    figures[empty, TOTAL_NS] = figures[empty, SELF_NS]
    return replace(tree, figures=figures).keep(tree.depths < max_depth)


def _inverted(tree: CallTree, max_depth: int) -> CallTree:
    """Roots are the names that took time themselves, and children their callers. Totals are of that self time."""
    at = np.flatnonzero(tree.figures[:, COUNT])
    figures = tree.figures[at][:, [COUNT, GPU, TIMED, SELF_NS, SELF_NS]]
    above = np.full(len(at), -1, np.int64)
    levels = [(np.zeros(0, np.int64), np.zeros(0, np.int64), figures[:0])]
    size = 0
    while len(at):
        keys, nodes = np.unique((above + 1) * len(tree.names) + tree.name_codes[at], return_inverse=True)
        at = tree.parents[at].astype(np.int64)
        goes_on = (at >= 0) & (len(levels) < max_depth)
        sums = added_up(nodes, len(keys), figures)
        np.subtract.at(sums[:, SELF_NS], nodes[goes_on], figures[goes_on, SELF_NS])
        levels.append((keys // len(tree.names) - 1, keys % len(tree.names), sums))
        at, above, figures = at[goes_on], size + nodes[goes_on], figures[goes_on]
        size += len(keys)
    parents, codes, figures = map(np.concatenate, zip(*levels, strict=True))
    return CallTree(parents.astype(np.int32), codes.astype(np.int32), tree.names, figures)
