"""The call trees of two runs, laid over each other."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pyarrow as pa

from zonestore.analysis.flame import Layout, arranged, folded
from zonestore.analysis.flame.inversion import Shown
from zonestore.native.arrays import Ints, picked, to_arrow, unique
from zonestore.query.naming import moved_functions, renamed
from zonestore.query.trees import (
    COUNT,
    FIGURES,
    OWN,
    SELF_NS,
    TIMED,
    TOTAL_NS,
    CallTree,
    merge_trees,
)


@dataclass(frozen=True)
class TreeDifference:
    """Two trees with the same nodes. Each node comes before its children, and the sibling that changed most first."""

    base: CallTree
    candidate: CallTree
    # False if either side is a log without timestamps, so that only counts can be compared.
    timed: bool
    # For each node, all that was gained and all that was lost in and below it. No node has more than its parent.
    movements: Ints

    @cached_property
    def deltas(self) -> Ints:
        """For each node, the self time that was added in and below it, or else the calls."""
        return self.candidate.in_and_below(timed=self.timed) - self.base.in_and_below(timed=self.timed)

    @cached_property
    def both(self) -> CallTree:
        return replace(self.base, figures=self.base.figures + self.candidate.figures)

    def tables(self) -> Iterator[pa.Table]:
        """A row for each node that has zones on either side."""
        return map(self._table, self.both.row_batches())

    def _table(self, nodes: Ints) -> pa.Table:
        base, candidate = self.base.figures[nodes].T.copy(), self.candidate.figures[nodes].T.copy()
        table = self.both.table(nodes)
        columns = {"path": table["path"]}
        for prefix, figures in (("", candidate), ("base_", base), ("delta_", candidate - base)):
            sides = {"": [candidate], "base_": [base]}.get(prefix, [base, candidate])
            # A side without zones on a timed path took no time there.
            known = np.all([(side[TIMED] > 0) | ((side[COUNT] == 0) & self.timed) for side in sides], axis=0)
            known &= self.both.figures[nodes, TIMED] > 0
            columns[f"{prefix}count"] = figures[COUNT].astype(np.int64)
            columns[f"{prefix}total_ns"] = to_arrow(figures[TOTAL_NS], known)
            columns[f"{prefix}self_ns"] = to_arrow(figures[SELF_NS], known)
        return pa.table(columns | {"kind": table["kind"]})


def differences(
    base: CallTree, candidate: CallTree, layout: Layout, shown: Shown | None = None
) -> Iterator[TreeDifference]:
    """As `arranged`, for two top-down trees. `shown` scores a tree whose widths are the movements."""
    timed = all(tree.figures[:, TIMED].any() or not len(tree.parents) for tree in (base, candidate))
    sides = zip((base, candidate), moved_functions([_used_names(base), _used_names(candidate)]), strict=True)
    base, candidate = (replace(tree, names=renamed(tree.names, moves)) for tree, moves in sides)
    if not layout.inverted:
        base, candidate = (folded(tree, layout.max_depth) for tree in (base, candidate))
    # Merging and ordering look at the first figures only, and carry along those of each side that follow.
    tree = merge_trees([_carrying(base, 0), _carrying(candidate, 1)])
    first, before, after = np.split(tree.figures, 3, axis=1)
    figure = SELF_NS if timed else OWN
    first[:, figure], first[:, TIMED] = np.abs(after[:, figure] - before[:, figure]), timed
    return (split(piece, timed) for piece in arranged(tree, layout, shown))


def split(tree: CallTree, timed: bool = True) -> TreeDifference:
    _, before, after = np.split(tree.figures, 3, axis=1)
    return TreeDifference(replace(tree, figures=before), replace(tree, figures=after), timed, tree.widths)


def _used_names(tree: CallTree) -> pa.Array:
    return picked(tree.names, unique(tree.name_codes))


def _carrying(tree: CallTree, side: int) -> CallTree:
    figures = np.zeros((len(tree.parents), 3, FIGURES), tree.figures.dtype)
    figures[:, 0] = figures[:, 1 + side] = tree.figures
    return replace(tree, figures=figures.reshape(-1, 3 * FIGURES))
