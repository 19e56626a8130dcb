"""Call trees: the selected zones merged by the names on their paths."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pyarrow as pa

from zonestore.analysis import _loops
from zonestore.analysis.dataset import Dataset
from zonestore.analysis.part import Part
from zonestore.analysis.query import Query
from zonestore.analysis.scan import Scan
from zonestore.analysis.selection import Selection
from zonestore.analysis.totals import path_totals
from zonestore.model.arrays import Ints, Mask, contiguous, to_arrow, to_numpy
from zonestore.model.errors import QueryError
from zonestore.model.notes import note
from zonestore.model.zone_event import TEXT

DEFAULT_MAX_DEPTH = 1000

# The columns of `CallTree.figures`. `GPU` and `TIMED` count the zones that are on a GPU and that have a duration.
COUNT, GPU, TIMED, TOTAL_NS, SELF_NS = range(5)


@dataclass(frozen=True)
class CallTree:
    """A node's parent is an earlier node, or -1. A node without zones is there only to hold others."""

    parents: Ints
    name_codes: Ints
    names: pa.Array
    figures: Ints

    @cached_property
    def depths(self) -> Ints:
        return _loops.sum_above(self.parents, np.ones(len(self.parents), np.int64)) - 1

    @cached_property
    def widths(self) -> Ints:
        """What a picture makes of each node: the self time in and below it, or in a log the number of calls."""
        timed = self.figures[:, TIMED].any()
        return _loops.sum_below(self.parents, self.figures[:, SELF_NS if timed else COUNT])

    def keep(self, nodes: Mask) -> "CallTree":
        """The tree with only these nodes, which must include their ancestors."""
        numbers = np.append(np.cumsum(nodes, dtype=np.int32) - 1, np.int32(-1))
        return CallTree(numbers[self.parents[nodes]], self.name_codes[nodes], self.names, self.figures[nodes])

    def table(self) -> pa.Table:
        """A row for each node that has zones, with its whole path."""
        nodes = np.flatnonzero(self.figures[:, COUNT])
        count, gpu, timed, total, own = self.figures[nodes].T.copy()
        kinds = pa.array(["cpu", None, "gpu"], TEXT).take((gpu > 0).astype(np.int8) + (gpu == count))
        times = {"total_ns": to_arrow(total, timed > 0), "self_ns": to_arrow(own, timed > 0)}
        return pa.table({"path": self.paths(nodes), "count": count} | times | {"kind": kinds})

    def paths(self, nodes: Ints) -> pa.Array:
        ends = np.cumsum(self.depths[nodes] + 1, dtype=np.int64)
        steps = _loops.paths_of(self.parents, nodes.astype(np.int64), ends)
        return pa.LargeListArray.from_arrays(np.append(0, ends), self.names.take(self.name_codes[steps]))


def flame(
    dataset: Dataset, selection: Selection, *, inverted: bool = False, max_depth: int = DEFAULT_MAX_DEPTH
) -> CallTree:
    """The tree in reading order: each node before its children, the widest sibling first."""
    if max_depth < 1:
        raise QueryError(f"the maximum depth must be at least 1, not {max_depth}")
    tree = merge_trees(dataset.map(_part_tree, Query.of(dataset, selection)))
    if (levels := tree.depths.max(initial=0) + 1) > max_depth:
        note(f"the call tree has {levels} levels; those past {max_depth} are folded into level {max_depth}")
    return _in_reading_order(_inverted(tree, max_depth) if inverted else _folded(tree, max_depth))


def path_tree(part: Part) -> CallTree:
    """A node for each path of a part, without figures."""
    names = part.path_column("name")
    return CallTree(part.store.array("paths", "parent_id"), *names, np.zeros((len(names.codes), 5), np.int64))


def merge_trees(trees: Sequence[CallTree]) -> CallTree:
    """One tree in which each path of names occurs once, without the branches that have no zones."""
    trees = [tree.keep(_loops.sum_below(tree.parents, tree.figures[:, COUNT]) > 0) for tree in trees]
    names = contiguous(pa.chunked_array([tree.names for tree in trees], TEXT)).dictionary_encode()
    parents, codes = [], []
    first_node = first_name = 0
    for tree in trees:
        parents.append(np.where(tree.parents < 0, -1, tree.parents + first_node))
        codes.append(to_numpy(names.indices)[tree.name_codes + first_name])
        first_node, first_name = first_node + len(tree.parents), first_name + len(tree.names)
    all_parents, all_codes = np.concatenate(parents), np.concatenate(codes)
    merged, firsts = _loops.merge_nodes(all_parents, all_codes)
    figures = _added(merged, len(firsts), np.concatenate([tree.figures for tree in trees]))
    return CallTree(np.append(merged, np.int32(-1))[all_parents[firsts]], all_codes[firsts], names.dictionary, figures)


def _added(groups: Ints, size: int, figures: Ints) -> Ints:
    sums = np.zeros((figures.shape[1], size), np.int64)
    for column, values in zip(sums, figures.T, strict=True):
        np.add.at(column, groups, values)
    return sums.T


def _part_tree(part: Part, query: Query) -> CallTree:
    totals = path_totals(Scan(part, query))
    count = totals["count"] * part.path_complete
    figures = [count, count * part.path_on_gpu, count * part.path_timed, totals["total_ns"], totals["self_ns"]]
    return merge_trees([replace(path_tree(part), figures=np.column_stack(figures))])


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
        sums = _added(nodes, len(keys), figures)
        np.subtract.at(sums[:, SELF_NS], nodes[goes_on], figures[goes_on, SELF_NS])
        levels.append((keys // len(tree.names) - 1, keys % len(tree.names), sums))
        at, above, figures = at[goes_on], size + nodes[goes_on], figures[goes_on]
        size += len(keys)
    parents, codes, figures = map(np.concatenate, zip(*levels, strict=True))
    return CallTree(parents.astype(np.int32), codes.astype(np.int32), tree.names, figures)


def _in_reading_order(tree: CallTree) -> CallTree:
    import pyarrow.compute as pc

    alphabetical = to_numpy(pc.rank(tree.names))[tree.name_codes]
    siblings = np.lexsort((alphabetical, -tree.widths, tree.parents))
    sizes = _loops.sum_below(tree.parents, np.ones(len(siblings), np.int64))[siblings]
    before = np.cumsum(sizes) - sizes
    # A node's place is its parent's, plus 1, plus the sizes of the siblings before it.
    steps = np.empty(len(siblings), np.int64)
    steps[siblings] = 1 + before - before[tree.parents[siblings].searchsorted(tree.parents[siblings])]
    places = np.append(_loops.sum_above(tree.parents, steps) - 1, -1).astype(np.int32)
    order = np.argsort(places[:-1])
    return CallTree(places[tree.parents[order]], tree.name_codes[order], tree.names, tree.figures[order])
