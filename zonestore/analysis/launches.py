"""Hangs GPU zones under the CPU stacks that launched them.

Where a launch lies in a zone that a flow leads to, as a backward operator does, the stack goes on from the flow's
source, the forward operator.
"""

from functools import cached_property

import numpy as np
import pyarrow as pa

from zonestore.analysis import _loops
from zonestore.analysis.part import Part
from zonestore.analysis.rows import gather
from zonestore.analysis.trees import FIGURES, CallTree, path_tree
from zonestore.model.arrays import Ints, Mask, distinct_rows, run_starts
from zonestore.model.zone_event import TEXT

NO_LAUNCHER = "(no launcher)"


class Routes:
    """A zone's route is four paths, each -1 if absent: a flow's source and target, the launcher, and the zone."""

    def __init__(self, part: Part) -> None:
        self._part = part

    def of(self, ids: Ints, paths: Ints, launchers: Ints) -> Ints:
        """The route of each zone, as the four rows of an array."""
        part = self._part
        on_cpu = np.where(part.path_on_gpu[paths], launchers, ids)
        routes = np.full((4, len(ids)), -1, np.int64)
        routes[3] = paths
        if not part.store.table("flows").num_rows:
            routes[2] = gather(part, launchers, "paths")[0]
            return routes
        distinct, of_zone = np.unique(on_cpu, return_inverse=True)
        places, cpu_paths = self._places(distinct)
        targets, ends = self._flows
        routes[:2] = ends[:, _loops.enclosing(targets, places)[of_zone]]
        routes[2] = np.where(launchers >= 0, cpu_paths[of_zone], -1)
        return routes

    def tree(self, routes: Ints, unlaunched: str | None, key: str = "name") -> tuple[CallTree, Ints]:
        """The part's paths with these routes grafted on, and the node at which each route ends.

        GPU zones without a launcher go under a root named `unlaunched`, or stay where they are.
        """
        part = self._part
        firsts, of_route = distinct_rows(*routes)
        sources, targets, launchers, paths = routes[:, firsts]
        on_gpu = part.path_on_gpu[paths]
        tree = path_tree(part, key)
        depths, never = np.append(tree.depths, 0), np.zeros(len(tree.parents), bool)
        tree, on_cpu = _grafted(tree, sources, np.where(on_gpu, launchers, paths), depths[targets], never)
        if unlaunched:
            on_cpu[on_gpu & (launchers < 0)] = len(tree.parents)
            names = pa.concat_arrays([tree.names, pa.array([unlaunched], TEXT)])
            tree = _extended(CallTree(tree.parents, tree.name_codes, names, tree.figures), [-1], [len(tree.names)])
        # An annotation repeats a range that the launcher's stack already has.
        onto = np.where(on_gpu, on_cpu, -1)
        tree, nodes = _grafted(tree, onto, paths, np.zeros_like(paths), part.paths_with("role", "annotation"))
        return tree, np.where(on_gpu, nodes, on_cpu)[of_route]

    @cached_property
    def _flows(self) -> tuple[Ints, Ints]:
        """The places of the flows' targets, and the paths of both ends, followed by a pair of -1."""
        sources, targets = (self._part.store.array("flows", name) for name in ("source_id", "target_id"))
        order = np.argsort(targets, kind="stable")
        places, target_paths = self._places(targets[order])
        ends = np.stack([gather(self._part, sources[order], "paths")[0], target_paths])
        return places, np.pad(ends, ((0, 0), (0, 1)), constant_values=-1)

    def _places(self, ids: Ints) -> tuple[Ints, Ints]:
        paths, starts, durations = gather(self._part, ids, "paths", "starts_ns", "durations_ns")
        lanes = self._part.store.array("paths", "lane_id")[paths]
        return np.column_stack([ids, lanes, starts, starts + np.maximum(durations, 0)]), paths


def _grafted(tree: CallTree, onto: Ints, paths: Ints, from_depth: Ints, passed_over: Mask) -> tuple[CallTree, Ints]:
    """Copies each path, from a depth on, below a node. A path whose node is -1 stays as it is."""
    moved = np.flatnonzero(onto >= 0)
    lengths = tree.depths[paths[moved]] + 1
    ends = np.cumsum(lengths)
    steps = _loops.paths_of(tree.parents, paths[moved], ends)
    owners = np.repeat(moved, lengths)
    kept = (tree.depths[steps] >= from_depth[owners]) & ~passed_over[steps]
    kept[ends - 1] = True
    steps, owners = steps[kept], owners[kept]
    new = len(tree.parents) + np.arange(len(steps))
    parents, firsts = new - 1, run_starts(owners)
    parents[firsts] = onto[moved]
    nodes = paths.copy()
    nodes[owners] = new  # the last step of each path is assigned last
    return _extended(tree, parents, tree.name_codes[steps]), nodes


def _extended(tree: CallTree, parents: Ints | list[int], name_codes: Ints | list[int]) -> CallTree:
    all_parents = np.append(tree.parents, parents).astype(np.int32)
    all_codes = np.append(tree.name_codes, name_codes).astype(np.int32)
    return CallTree(all_parents, all_codes, tree.names, np.zeros((len(all_parents), FIGURES), np.int64))
