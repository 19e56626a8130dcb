"""A cut keeps the blocks that are alive in its window, but not the earlier zones that allocated them."""

from dataclasses import replace

import numpy as np

from zonestore.ingest.further import FurtherLayer
from zonestore.native.arrays import Ints, unique
from zonestore.query import _trees
from zonestore.query.layer_stacks import Above
from zonestore.query.part import Part
from zonestore.query.query import Query
from zonestore.query.rows import Rows
from zonestore.query.scan import Scan


class CutStacks:
    """Gives such a block the names of those zones as its recorded stack, so that it keeps its owner."""

    def __init__(self, zones: Part, query: Query, blocks: FurtherLayer) -> None:
        self._blocks = blocks
        at_any_time = Scan(zones, replace(query, selection=query.selection.without_window))
        may_be_private = ~at_any_time.paths | at_any_time.undecided
        # By path of zones, with a last one for none: whether the other filters take its whole stack.
        self._is_shown = zones.innermost(may_be_private) < 0

    def callers(self, rows: Rows) -> Ints:
        """For blocks that lose their zone and have no recorded stack. It is -1 where a name must not be passed on."""
        above = Above.of(rows)
        tree, nodes = above.tree(rows.part)
        nodes = np.where(self._is_shown[above.zone] & self._is_shown[above.caller], nodes, -1)
        if nodes.max() < 0:
            return nodes
        on_stacks = _trees.sum_below(tree.parents, np.isin(np.arange(len(tree.parents)), nodes)) > 0
        used = unique(tree.name_codes[on_stacks])
        labels = self._blocks.add_labels(tree.names.take(used)) + used.searchsorted(tree.name_codes[on_stacks])
        calls = np.append(self._blocks.calls.count + np.cumsum(on_stacks) - 1, -1)
        self._blocks.calls.add(labels, calls[tree.parents[on_stacks]])
        return calls[nodes]
