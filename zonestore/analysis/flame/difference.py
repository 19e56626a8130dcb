"""The call trees of two runs, laid over each other."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pyarrow as pa

from zonestore.native.arrays import Ints, to_arrow
from zonestore.query import _trees
from zonestore.query.trees import (
    COUNT,
    FIGURES,
    OWN,
    SELF_NS,
    TIMED,
    TOTAL_NS,
    CallTree,
    in_reading_order,
    merge_trees,
)


@dataclass(frozen=True)
class TreeDifference:
    """Two trees with the same nodes. Each node comes before its children, and the sibling that changed most first."""

    base: CallTree
    candidate: CallTree
    # False if either side is a log without timestamps, so that only counts can be compared.
    timed: bool

    @cached_property
    def deltas(self) -> Ints:
        """For each node, the self time that was added in and below it, or else the calls."""
        return _trees.sum_below(self.base.parents, self._own_deltas)

    @cached_property
    def movements(self) -> Ints:
        """Like `deltas`, but a loss does not cancel a gain. No node has more than its parent."""
        return _trees.sum_below(self.base.parents, np.abs(self._own_deltas))

    def table(self) -> pa.Table:
        """A row for each node that has zones on either side."""
        both = replace(self.base, figures=self.base.figures + self.candidate.figures)
        nodes = np.flatnonzero(both.figures[:, COUNT])
        base, candidate = self.base.figures[nodes].T.copy(), self.candidate.figures[nodes].T.copy()
        table = both.table()
        columns = {"path": table["path"]}
        for prefix, figures in (("", candidate), ("base_", base), ("delta_", candidate - base)):
            sides = {"": [candidate], "base_": [base]}.get(prefix, [base, candidate])
            # A side without zones on a timed path took no time there.
            known = np.all([(side[TIMED] > 0) | ((side[COUNT] == 0) & self.timed) for side in sides], axis=0)
            known &= both.figures[nodes, TIMED] > 0
            columns[f"{prefix}count"] = figures[COUNT]
            columns[f"{prefix}total_ns"] = to_arrow(figures[TOTAL_NS], known)
            columns[f"{prefix}self_ns"] = to_arrow(figures[SELF_NS], known)
        return pa.table(columns | {"kind": table["kind"]})

    @cached_property
    def _own_deltas(self) -> Ints:
        figure = SELF_NS if self.timed else OWN
        return self.candidate.figures[:, figure] - self.base.figures[:, figure]


def difference(base: CallTree, candidate: CallTree) -> TreeDifference:
    timed = all(tree.figures[:, TIMED].any() or not len(tree.parents) for tree in (base, candidate))
    # Merging and ordering look at the first figures only, and carry along those of each side that follow.
    tree = merge_trees([_carrying(base, 0), _carrying(candidate, 1)])
    first, before, after = np.split(tree.figures, 3, axis=1)
    first[:, SELF_NS if timed else OWN] = np.abs(after - before)[:, SELF_NS if timed else OWN]
    first[:, TIMED] = timed
    tree = in_reading_order(tree)
    _, before, after = np.split(tree.figures, 3, axis=1)
    return TreeDifference(replace(tree, figures=before), replace(tree, figures=after), timed)


def _carrying(tree: CallTree, side: int) -> CallTree:
    figures = np.zeros((len(tree.parents), 3, FIGURES), np.int64)
    figures[:, 0] = figures[:, 1 + side] = tree.figures
    return replace(tree, figures=figures.reshape(-1, 3 * FIGURES))
