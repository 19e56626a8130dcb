"""Call trees cut down to what a picture can show."""

from dataclasses import dataclass, replace

import numpy as np

from zonestore.analysis.flame import Layout, arranged, widest
from zonestore.analysis.flame.difference import differences, split
from zonestore.analysis.flame.inversion import Shown
from zonestore.native.arrays import Ints
from zonestore.query.trees import COUNT, OWN, TIMED, CallTree


@dataclass(frozen=True)
class PrunedTree:
    """The widest nodes of a tree of one kind. Their widths still hold those of the nodes that were left out."""

    tree: CallTree
    widths: Ints
    whole: float
    # False where widths are numbers of calls, and the times in `tree` mean nothing.
    timed: bool
    # None for more than were counted.
    left_out: int | None
    # Whether its last level stands for deeper ones too.
    folded: bool
    # For a comparison, whose widths are those of both sides together: the base's, the candidate's and the change, as
    # three rows. The last column is for the whole.
    sides: Ints | None = None
    # See `Shape.unit`.
    unit: str | None = None


def pruned(whole: CallTree, most_nodes: int, layout: Layout) -> PrunedTree:
    timed, shown = _has_times(whole), widest(most_nodes)
    (tree,) = arranged(whole if timed else _by_calls(whole), layout, shown)
    return _keeping(tree, shown.of(tree), timed=timed, folded=bool((whole.depths >= layout.max_depth).any()))


def pruned_difference(base: CallTree, candidate: CallTree, most_nodes: int, layout: Layout) -> PrunedTree:
    """As wide as both sides together, so that what is gone shows as well as what is new."""
    timed = _has_times(base) and _has_times(candidate)
    folded = any((side.depths >= layout.max_depth).any() for side in (base, candidate))
    base, candidate = (side if timed else _by_calls(side) for side in (base, candidate))
    (trees,) = differences(base, candidate, layout, Shown(most_nodes, lambda tree: split(tree).both.widths))
    kept = widest(most_nodes).of(trees.both)
    sides = np.stack([trees.base.widths, trees.candidate.widths, trees.deltas])
    sides = np.column_stack([sides[:, kept], sides[:, trees.both.parents < 0].sum(axis=1)])
    return replace(_keeping(trees.both, kept, timed=timed, folded=folded), sides=sides)


def _has_times(tree: CallTree) -> bool:
    return bool(tree.figures[:, TIMED].any()) or not len(tree.parents)


def _by_calls(tree: CallTree) -> CallTree:
    """Each call stands in for a nanosecond of self time, so that inverting and folding keep the whole width."""
    return replace(tree, figures=tree.figures[:, [COUNT, OWN, COUNT, OWN, OWN]])


def _keeping(tree: CallTree, nodes: Ints, *, timed: bool, folded: bool) -> PrunedTree:
    whole, kept = tree.widths[tree.parents < 0].sum().item(), np.bincount(nodes, minlength=len(tree.parents)) > 0
    left_out = len(kept) - len(nodes) if tree.is_whole else None
    return PrunedTree(tree.keep(kept), tree.widths[kept], whole, timed, left_out, folded)
