"""The depths that some zones have among themselves, once all others are left out."""

import numpy as np

from zonestore.native.arrays import Ints
from zonestore.query import _trees
from zonestore.query.part import Part
from zonestore.query.rows import Rows


class KeptDepths:
    """It must be given the row groups that have such zones, in order."""

    def __init__(self, part: Part) -> None:
        self._part = part
        # By depth, how many kept zones hold the next zone that has it.
        self._above = np.zeros(part.blocks.levels + 1, np.int32)
        self._next_group = 0

    def of(self, rows: Rows) -> Ints:
        part, block = self._part, rows.block
        closed = part.blocks.closing_depth(self._next_group, block.group)
        self._above[closed:], self._next_group = self._above[closed], block.group + 1
        kept = np.zeros(len(block), np.uint8)
        kept[rows.ids - block.first_id] = 1
        depths, holds = part.store.array("paths", "depth")[block.path], part.blocks.holds[block.path]
        return rows.pick(_trees.kept_depths(depths, holds.view(np.uint8), kept, self._above))
