"""Call trees cut down to what a picture can show."""

from dataclasses import dataclass

import numpy as np

from zonestore.analysis.flame import DEFAULT_MAX_DEPTH, arranged
from zonestore.analysis.trees import TIMED, CallTree
from zonestore.model.arrays import Ints


@dataclass(frozen=True)
class PrunedTree:
    """The widest nodes of a tree. Their widths still hold those of the nodes that were left out."""

    tree: CallTree
    widths: Ints
    whole: int
    # False where widths are numbers of calls.
    timed: bool
    left_out: int
    # Whether its last level stands for deeper ones too.
    folded: bool
    # For a comparison, the part of each width that is the base's, and the candidate's.
    sides_ns: tuple[Ints, Ints] | None = None


def pruned(whole_tree: CallTree, most_nodes: int, *, inverted: bool, max_depth: int = DEFAULT_MAX_DEPTH) -> PrunedTree:
    tree = arranged(whole_tree, inverted=inverted, max_depth=max_depth)
    # A node is never wider than its parent and comes after it, so the widest nodes form a tree.
    kept = np.zeros(len(tree.parents), bool)
    kept[np.argsort(-tree.widths, kind="stable")[:most_nodes]] = True
    whole, timed = int(tree.widths[tree.parents < 0].sum()), bool(tree.figures[:, TIMED].any())
    folded = bool((whole_tree.depths >= max_depth).any())
    return PrunedTree(tree.keep(kept), tree.widths[kept], whole, timed, int((~kept).sum()), folded)
