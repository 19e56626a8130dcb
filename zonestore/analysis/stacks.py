"""The names that lead to a zone, through its launcher if it has one."""

import numpy as np
import pyarrow as pa

from zonestore.analysis.dataset import Dataset
from zonestore.analysis.flame import path_tree
from zonestore.analysis.part import Part
from zonestore.analysis.rows import gather, in_order
from zonestore.analysis.zones import ids_within
from zonestore.model.arrays import Ints
from zonestore.model.zone_event import TEXT

_SCHEMA = pa.schema({"stack": pa.large_list(TEXT)})


def stacks(dataset: Dataset, ids: Ints) -> pa.ChunkedArray:
    """For each zone, the names from the outermost to its own."""
    return in_order(_SCHEMA, dataset.map(_stacks, ids))["stack"]


def _stacks(part: Part, ids: Ints) -> tuple[Ints, pa.Table]:
    own = ids_within(part, ids)
    positions = np.flatnonzero(own >= 0)
    paths = gather(part, own[positions], "paths", -1)
    launch_paths = gather(part, gather(part, own[positions], "launchers", -1), "paths", -1)
    pairs, of_zone = np.unique(np.column_stack([launch_paths, paths]), axis=0, return_inverse=True)
    tree = path_tree(part)
    roles = part.path_column("role")
    role_paths = type(tree)(tree.parents, *roles, tree.figures)
    distinct = []
    for launch_path, path in pairs:
        names = tree.paths(np.array([path]))[0].as_py()
        if launch_path >= 0:
            # An annotation repeats a range that the launcher's stack already has.
            above = zip(names[:-1], role_paths.paths(np.array([path]))[0].as_py(), strict=False)
            launch = tree.paths(np.array([launch_path]))[0].as_py()
            names = [*launch, *(name for name, role in above if role != "annotation"), names[-1]]
        distinct.append(names)
    return positions, pa.table([pa.array(distinct, _SCHEMA.types[0]).take(of_zone.ravel())], schema=_SCHEMA)
