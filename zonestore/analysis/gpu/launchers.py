"""GPU time by the names on the stacks that launched it."""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from zonestore.analysis import _loops
from zonestore.analysis.gpu.work import Work
from zonestore.analysis.launches import NO_LAUNCHER
from zonestore.analysis.part import Part
from zonestore.analysis.trees import COUNT, FIGURES, SELF_NS, in_reading_order, merge_trees, path_tree
from zonestore.model.arrays import to_numpy
from zonestore.model.zone_event import TEXT

_SCHEMA = pa.schema({"name": TEXT, "gpu_ns": pa.int64(), "direct_gpu_ns": pa.int64(), "zones": pa.int64()})


def of_work(part: Part, work: Work, key: str) -> pa.Table:
    """Self time is what counts, so that work which nests is not counted again for each level."""
    tree = path_tree(part, key)
    # The extra last row is where the path -1, of work without a launcher, adds up.
    figures = np.zeros((len(tree.parents) + 1, FIGURES), np.int64)
    np.add.at(figures[:, COUNT], work.launch_path, work.inside.astype(np.int64))
    np.add.at(figures[:, SELF_NS], work.launch_path, work.self_ns)
    tree = in_reading_order(merge_trees([replace(tree, figures=figures[:-1])]))

    # In reading order a node's descendants follow it, so it repeats a name if an earlier namesake reaches past it.
    size = len(tree.parents)
    nodes = np.argsort(tree.name_codes, kind="stable")
    places = tree.name_codes[nodes].astype(np.int64) * size + nodes
    reach = np.maximum.accumulate(places + _loops.sum_below(tree.parents, np.ones(size, np.int64))[nodes])
    outermost = places >= np.append(0, reach)[:-1]
    gpu_ns, zones = (_loops.sum_below(tree.parents, tree.figures[:, c])[nodes] * outermost for c in (SELF_NS, COUNT))
    names = tree.names.take(tree.name_codes[nodes])
    launched = pa.table([names, gpu_ns, tree.figures[nodes, SELF_NS], zones], schema=_SCHEMA)
    count, time = figures[-1, [COUNT, SELF_NS]]
    return merge(pa.concat_tables([launched, pa.table([[NO_LAUNCHER], [time], [time], [count]], schema=_SCHEMA)]))


def merge(table: pa.Table) -> pa.Table:
    sums = table.group_by("name", use_threads=False).aggregate([(name, "sum") for name in _SCHEMA.names[1:]])
    sums = sums.rename_columns(_SCHEMA.names)
    return sums.filter(to_numpy(sums["zones"]) > 0).sort_by([("gpu_ns", "descending"), ("name", "ascending")])
