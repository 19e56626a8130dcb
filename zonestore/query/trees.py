"""Call trees: zones merged by the names on their paths."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from zonestore.model.zone_event import KINDS, TEXT
from zonestore.native.arrays import (
    Ints,
    Mask,
    distinct_texts,
    slices_of,
    text_sizes,
    to_arrow,
    to_numpy,
    unique,
)
from zonestore.query import _trees
from zonestore.query.part import Part

# The columns of `CallTree.figures`. Of a node's zones, `OWN` have time of their own, which annotations do not, and
# `TIMED` have a duration. The amounts of a measure take the place of times, and may make all figures floats.
FIGURES = 5
COUNT, OWN, TIMED, TOTAL_NS, SELF_NS = range(FIGURES)
_BYTES_A_NAME = 16


@dataclass(frozen=True)
class CallTree:
    """A node's parent is an earlier node, or -1. A node without zones is there only to hold others."""

    parents: Ints
    name_codes: Ints
    names: pa.Array
    # Whose time a node shows. It is the same throughout a root's branch, even in the CPU zones above a kernel.
    on_gpu: Mask
    figures: Ints
    # In an inverted tree, a node's total and count hold all below it. So nodes that are not shown need not be there.
    is_inverted: bool = False
    is_whole: bool = True

    @classmethod
    def without_figures(cls, parents: Ints, name_codes: Ints, names: pa.Array, on_gpu: Mask) -> "CallTree":
        return cls(parents, name_codes, names, on_gpu, np.zeros((len(parents), FIGURES), np.int64))

    @cached_property
    def depths(self) -> Ints:
        return _trees.sum_above(self.parents, np.ones(len(self.parents), np.int64)) - 1

    @cached_property
    def widths(self) -> Ints:
        """What a picture makes of each node: the self time in and below it, or in a log the number of calls."""
        return self.in_and_below(timed=bool(self.figures[:, TIMED].any()))

    def in_and_below(self, *, timed: bool) -> Ints:
        if self.is_inverted:
            return self.figures[:, TOTAL_NS if timed else COUNT]
        return _trees.sum_below(self.parents, self.figures[:, SELF_NS if timed else OWN])

    def shares(self, widths: Ints) -> NDArray[np.float64]:
        """Each node's part of all that its kind has."""
        wholes = np.bincount(self.on_gpu, widths * (self.parents < 0), 2)
        return widths / np.where(wholes > 0, wholes, 1)[self.on_gpu.view(np.int8)]

    def of_kind(self, kind: str) -> "CallTree":
        return self.keep(self.on_gpu == (kind == "gpu"))

    @property
    def kinds(self) -> list[str]:
        return [KINDS[on_gpu] for on_gpu in unique(self.on_gpu).tolist()]

    def extended(self, parents: Ints, name_codes: Ints, names: pa.Array | None = None) -> "CallTree":
        """With further nodes, and without figures. Given names of their own, their codes count in those."""
        all_parents = np.append(self.parents, parents).astype(np.int32)
        all_codes = np.append(self.name_codes, name_codes + (0 if names is None else len(self.names))).astype(np.int32)
        all_names = self.names if names is None else pa.concat_arrays([self.names, names])
        return CallTree.without_figures(all_parents, all_codes, all_names, np.zeros(len(all_parents), bool))

    def keep(self, nodes: Mask) -> "CallTree":
        """The tree with only these nodes, which must include their ancestors."""
        if nodes.all():
            return self
        numbers = np.append(np.cumsum(nodes, dtype=np.int32) - 1, np.int32(-1))
        return self.renumbered(nodes, numbers)

    def renumbered(self, nodes: Ints | Mask, numbers: Ints) -> "CallTree":
        """These nodes. `numbers` has the new number of each old one, and a last -1."""
        columns = {"name_codes": self.name_codes[nodes], "on_gpu": self.on_gpu[nodes], "figures": self.figures[nodes]}
        return replace(self, parents=numbers[self.parents[nodes]], **columns)  # type: ignore[arg-type]

    def tables(self) -> Iterator[pa.Table]:
        """A row for each node that has zones, with its whole path."""
        return map(self.table, self.row_batches())

    def row_batches(self) -> list[Ints]:
        """The nodes that have zones, in batches whose paths take little memory. There is at least one."""
        nodes = np.flatnonzero(self.figures[:, COUNT] + self.figures[:, TIMED])
        sizes = _trees.sum_above(self.parents, text_sizes(self.names)[self.name_codes] + _BYTES_A_NAME)
        return [nodes[rows] for rows in slices_of(sizes[nodes])] or [nodes]

    def table(self, nodes: Ints) -> pa.Table:
        count, _, timed, total, own = self.figures[nodes].T.copy()
        kinds = pa.array(KINDS, TEXT).take(self.on_gpu[nodes].view(np.int8))
        times = {"total_ns": to_arrow(total, timed > 0), "self_ns": to_arrow(own, timed > 0)}
        return pa.table({"path": self.paths(nodes), "count": count.astype(np.int64)} | times | {"kind": kinds})

    def paths(self, nodes: Ints) -> pa.Array:
        ends = np.cumsum(self.depths[nodes] + 1, dtype=np.int64)
        steps = _trees.paths_of(self.parents, nodes.astype(np.int64), ends)
        return pa.LargeListArray.from_arrays(np.append(0, ends), self.names.take(self.name_codes[steps]))


def path_tree(part: Part, key: str = "name") -> CallTree:
    """A node for each path of a part, without figures. It is named by the column `name` or `stem`."""
    return CallTree.without_figures(part.path_parents, *part.path_column(key), part.path_on_gpu)


def merge_trees(trees: Sequence[CallTree]) -> CallTree:
    """One tree in which each path of names occurs once for each kind, without the branches that have no zones."""
    trees = [tree.keep(_trees.sum_below(tree.parents, tree.figures[:, COUNT]) > 0) for tree in trees]
    names, numbers = distinct_texts([tree.names for tree in trees])
    parents, codes = [], []
    first_node = first_name = 0
    for tree in trees:
        parents.append(np.where(tree.parents < 0, -1, tree.parents + first_node))
        codes.append(numbers[tree.name_codes + first_name])
        first_node, first_name = first_node + len(tree.parents), first_name + len(tree.names)
    all_parents, all_codes = np.concatenate(parents), np.concatenate(codes)
    on_gpu = np.concatenate([tree.on_gpu for tree in trees])
    merged, firsts = _trees.merge_nodes(all_parents, 2 * all_codes + on_gpu)
    every = np.concatenate([tree.figures for tree in trees]) if trees[1:] else trees[0].figures
    figures = added_up(merged, len(firsts), every)
    merged_parents = np.append(merged, np.int32(-1))[all_parents[firsts]]
    return CallTree(merged_parents, all_codes[firsts], names, on_gpu[firsts], figures)


def added_up(groups: Ints, size: int, figures: Ints) -> Ints:
    """The sum of the rows of `figures` in each of `size` groups."""
    sums = np.zeros((figures.shape[1], size), np.result_type(figures, np.int64))
    for column, values in zip(sums, figures.T, strict=True):
        np.add.at(column, groups, values)
    return sums.T


def in_reading_order(tree: CallTree) -> CallTree:
    places = reading_places(tree)
    return tree.renumbered(np.argsort(places), np.append(places, np.int32(-1)))


def reading_places(tree: CallTree) -> Ints:
    """The CPU before the GPU, each node before its children, and the widest sibling first."""
    import pyarrow.compute as pc

    alphabetical = to_numpy(pc.rank(tree.names))[tree.name_codes]
    siblings = np.lexsort((alphabetical, -tree.widths, tree.on_gpu, tree.parents))
    sizes = _trees.sum_below(tree.parents, np.ones(len(siblings), np.int64))[siblings]
    before = np.cumsum(sizes) - sizes
    # A node's place is its parent's, plus 1, plus the sizes of the siblings before it.
    steps = np.empty(len(siblings), np.int64)
    steps[siblings] = 1 + before - before[tree.parents[siblings].searchsorted(tree.parents[siblings])]
    return (_trees.sum_above(tree.parents, steps) - 1).astype(np.int32)
