"""What lies above the rows of a further layer: their recorded stack, or else the stack of their zone."""

from typing import NamedTuple

import numpy as np

from zonestore.model.layers import SAMPLES
from zonestore.native.arrays import Ints, Mask
from zonestore.query.autograd import Autograd
from zonestore.query.lookup import gather
from zonestore.query.part import Part
from zonestore.query.rows import Rows
from zonestore.query.stacks import Routes, tree_of
from zonestore.query.trees import CallTree


class Above(NamedTuple):
    """Paths, with -1 for none. A row has either the first or the other two."""

    # In the row's own layer.
    recorded: Ints
    # Its zone's, and that of the zone on another thread which that one works for.
    zone: Ints
    caller: Ints

    @classmethod
    def of(cls, rows: Rows) -> "Above":
        recorded, part = rows.part.path_parents[rows.paths].astype(np.int64), rows.part
        needs_zone = (recorded < 0) & (part.store.layer != SAMPLES)
        ids = np.where(needs_zone, rows.zone_ids, -1) if needs_zone.any() else np.full(len(rows), -1)
        return cls(recorded, *_zone_paths(part.zones, ids))

    def tree(self, part: Part, key: str = "name") -> tuple[CallTree, Ints]:
        """A tree that has all these stacks, and the node at which each ends, or -1."""
        nothing = np.full(len(self.zone), -1)
        tree, nodes = tree_of(part.zones, Routes(self.caller, self.zone, nothing + 1, nothing), key)
        first, parents = len(tree.parents), part.path_parents
        tree = tree.extended(np.where(parents >= 0, parents + first, -1), *part.path_column(key))
        return tree, np.where(self.recorded >= 0, self.recorded + first, nodes)


class HeldBy:
    """As `stacks.Under`. A row is under a zone that holds it, and under a frame of its recorded stack."""

    def __init__(self, part: Part, zone_paths: Mask, own_paths: Mask) -> None:
        self._within = part.zones.innermost(zone_paths) >= 0
        self._recorded = (part.innermost(own_paths) >= 0)[part.path_parents]
        self.undecided = ~self._recorded & zone_paths.any()
        self.possible = self._recorded | self.undecided

    def holds(self, rows: Rows) -> Mask:
        paths, callers = _zone_paths(rows.part.zones, rows.zone_ids)
        return self._recorded[rows.paths] | self._within[paths] | self._within[callers]


def _zone_paths(zones: Part, ids: Ints) -> tuple[Ints, Ints]:
    if ids.max(initial=-1) < 0:
        return ids, ids
    paths = gather(zones, ids, "path")[0]
    return paths, zones.shared(Autograd).callers(ids, paths)
