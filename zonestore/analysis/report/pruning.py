"""Call trees cut down to what a picture can show."""

from dataclasses import dataclass, replace

import numpy as np

from zonestore.analysis.flame import DEFAULT_MAX_DEPTH, arranged
from zonestore.analysis.flame.difference import difference
from zonestore.native.arrays import Ints, Mask
from zonestore.query.trees import COUNT, OWN, TIMED, CallTree


@dataclass(frozen=True)
class PrunedTree:
    """The widest nodes of a tree of one kind. Their widths still hold those of the nodes that were left out."""

    tree: CallTree
    widths: Ints
    whole: int
    # False where widths are numbers of calls, and the times in `tree` mean nothing.
    timed: bool
    left_out: int
    # Whether its last level stands for deeper ones too.
    folded: bool
    # For a comparison, whose widths are those of both sides together: the base's, the candidate's and the change, as
    # three rows. The last column is for the whole.
    sides: Ints | None = None


def pruned(whole: CallTree, most_nodes: int, *, inverted: bool, max_depth: int = DEFAULT_MAX_DEPTH) -> PrunedTree:
    timed = _has_times(whole)
    tree = arranged(whole if timed else _by_calls(whole), inverted=inverted, max_depth=max_depth)
    return _keeping(tree, _widest(tree, most_nodes), timed=timed, folded=bool((whole.depths >= max_depth).any()))


def pruned_difference(
    base: CallTree, candidate: CallTree, most_nodes: int, *, inverted: bool, max_depth: int = DEFAULT_MAX_DEPTH
) -> PrunedTree:
    """As wide as both sides together, so that what is gone shows as well as what is new."""
    timed = _has_times(base) and _has_times(candidate)
    folded = any((side.depths >= max_depth).any() for side in (base, candidate))
    measured = (side if timed else _by_calls(side) for side in (base, candidate))
    trees = difference(*(arranged(side, inverted=inverted, max_depth=max_depth) for side in measured))
    both = replace(trees.base, figures=trees.base.figures + trees.candidate.figures)
    kept = _widest(both, most_nodes)
    sides = np.stack([trees.base.widths, trees.candidate.widths, trees.deltas])
    sides = np.column_stack([sides[:, kept], sides[:, both.parents < 0].sum(axis=1)])
    return replace(_keeping(both, kept, timed=timed, folded=folded), sides=sides)


def _has_times(tree: CallTree) -> bool:
    return bool(tree.figures[:, TIMED].any()) or not len(tree.parents)


def _by_calls(tree: CallTree) -> CallTree:
    """Each call stands in for a nanosecond of self time, so that inverting and folding keep the whole width."""
    return replace(tree, figures=tree.figures[:, [COUNT, OWN, COUNT, OWN, OWN]])


def _widest(tree: CallTree, most_nodes: int) -> Mask:
    # A node is never wider than its parent and comes after it, so the widest nodes form a tree.
    kept = np.zeros(len(tree.parents), bool)
    kept[np.argsort(-tree.widths, kind="stable")[:most_nodes]] = True
    return kept


def _keeping(tree: CallTree, kept: Mask, *, timed: bool, folded: bool) -> PrunedTree:
    whole = int(tree.widths[tree.parents < 0].sum())
    return PrunedTree(tree.keep(kept), tree.widths[kept], whole, timed, int((~kept).sum()), folded)
