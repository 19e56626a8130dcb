"""The names that lead to a zone, through its launcher if it has one."""

import numpy as np
import pyarrow as pa

from zonestore.analysis.dataset import Dataset
from zonestore.analysis.launches import Routes
from zonestore.analysis.part import Part
from zonestore.analysis.rows import gather, in_order
from zonestore.analysis.zones import ids_within
from zonestore.model.arrays import Ints
from zonestore.model.zone_event import TEXT

_SCHEMA = pa.schema({"stack": pa.large_list(TEXT)})


def stacks(dataset: Dataset, ids: Ints) -> pa.ChunkedArray:
    """For each zone, the names from the outermost to its own."""
    return in_order(_SCHEMA, list(dataset.each(_stacks, ids, among=dataset.holders(ids))))["stack"]


def _stacks(part: Part, ids: Ints) -> tuple[Ints, pa.Table]:
    own = ids_within(part, ids)
    positions = np.flatnonzero(own >= 0)
    routes = Routes(part)
    paths, launchers = gather(part, own[positions], "paths", "launchers")
    tree, nodes = routes.tree(routes.of(own[positions], paths, launchers), None)
    return positions, pa.table([tree.paths(nodes)], schema=_SCHEMA)
