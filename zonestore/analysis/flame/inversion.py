"""Inverted call trees. Roots are the names that took time themselves, and children their callers.

Each node of the top-down tree starts a *climb* to its root, so the inverted tree can be as many times as large as the
stacks are deep. It is built a level at a time, and only as far as it will be shown.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from zonestore.native.arrays import Ints, Mask, group_rows, slices_of
from zonestore.query.trees import (
    FIGURES,
    OWN,
    SELF_NS,
    TIMED,
    CallTree,
    added_up,
    in_reading_order,
    reading_places,
)

# So many nodes may be built in vain before those that will not be shown are dropped.
_SPARE_NODES = 20_000
_NODES_A_PIECE = 250_000


class Shown(NamedTuple):
    """Some nodes of a tree: those with the highest scores, and of equal ones the first in reading order."""

    most: int
    # No node may score more than its parent, nor may its score depend on whether its children are there.
    scores: Callable[[CallTree], NDArray[Any]] = lambda tree: np.zeros(len(tree.parents))

    def of(self, tree: CallTree) -> Ints:
        """For a tree in reading order."""
        return np.sort(np.argsort(-self.scores(tree), kind="stable")[: self.most])


class _Climbs(NamedTuple):
    # The top-down node that each has reached, and the inverted node below which it goes on.
    at: Ints
    below: Ints
    figures: Ints

    def take(self, chosen: Mask) -> "_Climbs":
        return _Climbs(*(column[chosen] for column in self))


def inverted(tree: CallTree, max_depth: int, shown: Shown | None) -> Iterator[CallTree]:
    """One tree with at least the nodes that are shown, or else all nodes, in trees of some roots each.

    Totals are of the self time that the climbs began with. Each further set of figures is treated as the first.
    """
    sets = np.arange(0, tree.figures.shape[1], FIGURES)[:, None]
    at = np.flatnonzero(tree.figures[:, sets.ravel() + OWN].any(axis=1))
    figures = tree.figures[at[:, None], np.add(sets, [OWN, OWN, TIMED, SELF_NS, SELF_NS]).ravel()]
    if tree.depths.max(initial=0) >= max_depth:
        alike, firsts = group_rows([_same_climbs(tree, max_depth)[at]])
        at, figures = at[firsts], added_up(alike, len(firsts), figures)
    climbs = _Climbs(at, np.full(len(at), -1), figures)
    if shown or not len(at):
        yield in_reading_order(_grown(tree, climbs, max_depth, shown))
        return
    roots, nodes = _level(tree, climbs)
    places = reading_places(roots)[nodes]
    for some in slices_of(np.bincount(places, np.minimum(tree.depths[at] + 1, max_depth)), _NODES_A_PIECE):
        own = climbs.take((places >= some.start) & (places < some.stop))
        yield in_reading_order(_grown(tree, own, max_depth, None))


def _same_climbs(tree: CallTree, steps: int) -> Ints:
    """A number that nodes share only if they have the same names on so many steps up, as in a deep recursion."""
    codes, above = group_rows([tree.name_codes, tree.on_gpu.view(np.int8)])[0], np.append(tree.parents, -1)
    # Each round doubles the steps that a code stands for.
    for _ in range((steps - 1).bit_length()):
        codes, above = group_rows([codes, np.append(codes, -1)[above[:-1]]])[0], above[above]
    return codes


def _level(tree: CallTree, climbs: _Climbs) -> tuple[CallTree, Ints]:
    """The nodes that the climbs reach next, and which each of them does."""
    nodes, firsts = group_rows([climbs.below, tree.name_codes[climbs.at], tree.on_gpu[climbs.at].view(np.int8)])
    at, sums = climbs.at[firsts], added_up(nodes, len(firsts), climbs.figures)
    parents = climbs.below[firsts].astype(np.int32)
    return CallTree(parents, tree.name_codes[at], tree.names, tree.on_gpu[at], sums, is_inverted=True), nodes


def _grown(tree: CallTree, climbs: _Climbs, max_depth: int, shown: Shown | None) -> CallTree:
    levels, size, room, is_whole = list[CallTree](), 0, _SPARE_NODES, True
    for depth in range(1, max_depth + 1):
        level, nodes = _level(tree, climbs)
        climbs = _Climbs(tree.parents[climbs.at], size + nodes, climbs.figures)
        climbs = climbs.take((climbs.at >= 0) & (depth < max_depth))
        # A climb leaves its self time in the last node that it reaches.
        selves = level.figures[:, SELF_NS::FIGURES]
        selves -= added_up(climbs.below - size, len(selves), climbs.figures[:, SELF_NS::FIGURES])
        levels.append(level)
        size += len(level.parents)
        if not len(climbs.at):
            break
        if shown and size > room + shown.most:
            grown = _joined(levels)
            wanted = np.zeros(size, bool)
            wanted[np.lexsort((reading_places(grown), -shown.scores(grown)))[: shown.most]] = True
            # All roots stay, since shares are of their sum.
            kept, climbs = wanted | (grown.parents < 0), climbs.take(wanted[climbs.below])
            climbs = climbs._replace(below=np.cumsum(kept)[climbs.below] - 1)
            levels, size, is_whole = [grown.keep(kept)], int(kept.sum()), False
            room = 2 * size + _SPARE_NODES
    return replace(_joined(levels), is_whole=is_whole)


def _joined(levels: list[CallTree]) -> CallTree:
    columns = ((level.parents, level.name_codes, level.on_gpu, level.figures) for level in levels)
    parents, codes, on_gpu, figures = map(np.concatenate, zip(*columns, strict=True))
    return CallTree(parents, codes, levels[0].names, on_gpu, figures, is_inverted=True)
