"""GPU time by the names on the stacks that launched it."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from zonestore.analysis.gpu.work import Work
from zonestore.model import conventions
from zonestore.model.zone_event import TEXT
from zonestore.native.arrays import Ints, Mask, group_rows, to_numpy
from zonestore.query import _trees
from zonestore.query.part import Part
from zonestore.query.stacks import NO_LAUNCHER, Routes, tree_of
from zonestore.query.trees import COUNT, SELF_NS, CallTree, added_up, merge_trees

_FIGURES = ("gpu_ns", "direct_gpu_ns", "zones")
# `listed` counts the places at which a name does more than pass work on.
_SCHEMA = pa.schema({"name": TEXT} | dict.fromkeys((*_FIGURES, "listed"), pa.int64()))


class Stacks:
    """The distinct callers and launchers of the chosen work.

    Self time is what counts, so that work which nests is not counted again for each level.
    """

    def __init__(self) -> None:
        # The two paths, and the count and the self time of their work, as four rows.
        self.sums = np.empty((4, 0), np.int64)

    def add(self, work: Work) -> None:
        rows = np.stack([work.caller_path, work.stack_path, work.chosen, work.self_ns])
        every = np.hstack([self.sums, rows if work.chosen.all() else rows[:, work.chosen]])
        stacks, firsts = group_rows(list(every[:2]))
        self.sums = np.vstack([every[:2, firsts], added_up(stacks, len(firsts), every[2:].T).T])


def of_stacks(part: Part, stacks: Stacks, key: str) -> pa.Table:
    callers, launchers, counts, times = stacks.sums
    routes = Routes(callers, launchers, np.zeros_like(callers), np.full_like(callers, -1))
    tree, nodes = tree_of(part, routes, key, NO_LAUNCHER)
    np.add.at(tree.figures[:, COUNT], nodes, counts)
    np.add.at(tree.figures[:, SELF_NS], nodes, times)
    tree = merge_trees([replace(tree, on_gpu=np.ones_like(tree.on_gpu))])

    outermost = ~_trees.repeats_above(tree.parents, tree.name_codes, np.ones(len(tree.parents), np.uint8))
    gpu_ns, zones = (_trees.sum_below(tree.parents, tree.figures[:, c]) * outermost for c in (SELF_NS, COUNT))
    of_names = added_up(tree.name_codes, len(tree.names), np.column_stack([gpu_ns, zones]))
    listed = _worth_listing(part, tree, key, group_rows(list(map(pa.array, of_names.T)))[0][tree.name_codes])
    columns = [tree.names.take(tree.name_codes), gpu_ns, tree.figures[:, SELF_NS], zones, listed.astype(np.int64)]
    return merge(pa.table(columns, schema=_SCHEMA))


def merge(table: pa.Table) -> pa.Table:
    sums = table.group_by("name", use_threads=False).aggregate([(name, "sum") for name in _SCHEMA.names[1:]])
    return sums.rename_columns(_SCHEMA.names)


def in_order(merged: pa.Table) -> pa.Table:
    shown = merged.filter(pc.field("listed") > 0).drop_columns("listed")
    return shown.sort_by([("gpu_ns", "descending"), ("name", "ascending")])


def _worth_listing(part: Part, tree: CallTree, key: str, figures: Ints) -> Mask:
    """A Python frame is worth a row where it launches work itself, or is the user's and the work divides in it.

    Even then it may only repeat a name above it. `figures` is equal for the nodes of names with equal figures.
    """

    def named_like(paths: Mask) -> Mask:
        return to_numpy(pc.is_in(tree.names, part.path_column(key).take(np.flatnonzero(paths))))[tree.name_codes]

    def is_frame(labels: pa.Table) -> Mask:
        return conventions.python_frames(labels) & ~conventions.matching(labels, "name", r"^nn\.Module: ")

    frames = part.cpu_paths(is_frame)
    own = frames & part.cpu_paths(lambda labels: to_numpy(labels["file"].is_valid()) & ~conventions.in_library(labels))
    scripts = part.cpu_paths_named("<module>")
    divides = np.bincount(tree.parents + 1, minlength=len(tree.parents) + 1)[1:] > 1
    always, perhaps = ~named_like(frames) | (tree.figures[:, COUNT] > 0), divides & named_like(own & ~scripts)
    return always | (
        perhaps & ~_trees.repeats_above(tree.parents, figures.astype(np.int32), (always | perhaps).view(np.uint8))
    )
