"""The one stack of a zone: through the launcher of its GPU work, and through the thread that autograd works for."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from zonestore.model import conventions
from zonestore.model.zone_event import TEXT
from zonestore.native.arrays import Ints, Mask, group_rows, run_starts
from zonestore.query import _trees
from zonestore.query.autograd import Autograd
from zonestore.query.launches import Launches
from zonestore.query.part import Part
from zonestore.query.rows import Rows
from zonestore.query.trees import CallTree, path_tree

NO_LAUNCHER = "(no launcher)"


class Routes(NamedTuple):
    """The stacks of some zones, each as up to three paths that follow one another. An absent one is -1."""

    # On another thread, or the forward operator.
    caller: Ints
    # That of the CPU zone or the launcher, and the depth from which it follows the caller.
    cpu: Ints
    from_depth: Ints
    gpu: Ints


def routes_of(rows: Rows, *, under_forward: bool = False) -> Routes:
    """With `under_forward`, a backward node follows its forward operator."""
    part, nothing = rows.part, np.full(len(rows), -1, np.int64)
    ids, paths = (
        map(rows.pick, part.shared(Launches).of_outermost(rows.block)) if rows.on_gpu else (rows.ids, rows.paths)
    )
    autograd = part.shared(Autograd)
    callers, depths = autograd.callers(ids, paths), np.zeros(len(rows), np.int64)
    if under_forward:
        forward = autograd.forward_paths(ids, paths)
        depths = np.where(forward >= 0, part.store.array("paths", "depth")[autograd.node_above[paths]], 0)
        callers = np.where(forward >= 0, forward, callers)
    return Routes(callers, paths, depths, rows.paths if rows.on_gpu else nothing)


def tree_of(part: Part, routes: Routes, key: str = "name", unlaunched: str | None = None) -> tuple[CallTree, Ints]:
    """The part's paths with these routes grafted on, and the node at which each route ends.

    Routes without a CPU zone go under a root named `unlaunched`, or stay where they are.
    """
    of_route, firsts = group_rows(routes)
    callers, cpu, from_depth, gpu = (column[firsts].astype(np.int64) for column in routes)
    tree = path_tree(part, key)
    tree, nodes = grafted(tree, callers, cpu, from_depth, np.zeros(len(tree.parents), bool))
    if unlaunched:
        nodes[cpu < 0] = len(tree.parents)
        tree = tree.extended(np.array([-1]), np.array([0]), pa.array([unlaunched], TEXT))
    # An annotation repeats a range that the launcher's stack already has.
    onto = np.where(gpu >= 0, nodes, -1)
    tree, on_gpu = grafted(tree, onto, gpu, np.zeros_like(gpu), part.paths_with("role", "annotation"))
    return tree, np.where(gpu >= 0, on_gpu, nodes)[of_route]


class Under:
    """Which zones have one of some paths on their stack, above themselves."""

    def __init__(self, part: Part, named: Mask) -> None:
        parents, on_gpu, autograd = part.path_parents, part.path_on_gpu, part.shared(Autograd)
        self._within = part.innermost(named) >= 0
        # An annotation gives way to the launcher's stack where a CPU zone has its name.
        names = part.path_column("name").distinct_codes()
        repeats = named & on_gpu & part.paths_with("role", "annotation") & np.isin(names, names[named & ~on_gpu])
        self._above = (part.innermost(named & ~repeats) >= 0)[parents]
        self._above_unlaunched = self._within[parents]
        lanes = part.store.array("paths", "lane_id")
        linked = np.bincount(lanes, part.store.array("totals", "linked"))[lanes] > 0
        # The paths for which it takes more than the path to tell.
        self.undecided = linked & (named & ~on_gpu).any()
        if (self._within[:-1] & autograd.caller_paths).any():
            self.undecided |= autograd.thread_paths
        self.possible = self._above_unlaunched | self.undecided

    def holds(self, rows: Rows) -> Mask:
        routes = routes_of(rows)
        if not rows.on_gpu:
            return self._above[rows.paths] | self._within[routes.caller]
        launched = self._above[rows.paths] | self._within[routes.cpu] | self._within[routes.caller]
        return np.where(routes.cpu >= 0, launched, self._above_unlaunched[rows.paths])


def grafted(tree: CallTree, onto: Ints, paths: Ints, from_depth: Ints, passed_over: Mask) -> tuple[CallTree, Ints]:
    """Copies each path, from a depth on, below a node. A path whose node is -1 stays as it is."""
    moved = np.flatnonzero(onto >= 0)
    lengths = tree.depths[paths[moved]] + 1
    ends = np.cumsum(lengths)
    steps = _trees.paths_of(tree.parents, paths[moved], ends)
    owners = np.repeat(moved, lengths)
    kept = (tree.depths[steps] >= from_depth[owners]) & ~passed_over[steps]
    kept[ends - 1] = True
    steps, owners = steps[kept], owners[kept]
    new = len(tree.parents) + np.arange(len(steps))
    parents, firsts = new - 1, run_starts(owners)
    parents[firsts] = onto[moved]
    nodes = paths.copy()
    nodes[owners] = new  # the last step of each path is assigned last
    return tree.extended(parents, tree.name_codes[steps]), nodes


def telling_callers(part: Part) -> Ints:
    """For each path, the nearest at or above it that is work and no API call or the like. Use `part.shared`."""
    return part.innermost(~part.cpu_paths(conventions.says_little) & part.paths_with("role", "work"))
