"""Finds zones by their ids within a part, and by their paths, reading each row group once."""

from collections.abc import Iterator

import numpy as np

from zonestore.native.arrays import Ints, Mask, run_starts, unique
from zonestore.query.part import Part
from zonestore.runtime.pool import ordered_map
from zonestore.store.block import Block


def locate(part: Part, ids: Ints) -> Iterator[tuple[Ints, Block, Ints]]:
    """For each row group with some of these zones: their positions in `ids`, the group, and their rows in it.

    Negative ids are passed over.
    """
    order = np.argsort(ids, kind="stable")
    order = order[ids[order] >= 0]
    groups = part.store.first_ids.searchsorted(ids[order], "right") - 1
    firsts = run_starts(groups)
    for group, positions in zip(groups[firsts], np.split(order, firsts[1:]), strict=False):
        block = part.blocks[group]
        yield positions, block, ids[positions] - block.first_id


def gather(part: Part, ids: Ints, *attributes: str) -> Ints:
    """Integer attributes of `Block`, a row for each, of the zones with these ids; -1 for id -1."""

    def read(found: tuple[Ints, Block, Ints]) -> tuple[Ints, list[Ints]]:
        positions, block, rows = found
        return positions, [getattr(block, attribute)[rows] for attribute in attributes]

    values = np.full((len(attributes), len(ids)), -1, np.int64)
    for positions, columns in ordered_map(read, locate(part, ids)):
        values[:, positions] = columns
    return values


def groups_with(part: Part, paths: Mask) -> list[int]:
    """The row groups that have a zone on one of these paths."""
    present = np.flatnonzero(paths[part.store.array("presence", "path_id")])
    return unique(part.store.group_bounds("paths").searchsorted(present, "right") - 1).tolist()


class Ancestry:
    """Some zones, among which the ancestors of others are found. An ancestor is the last zone before on its path."""

    def __init__(self, part: Part, ids: Ints, paths: Ints) -> None:
        self._zones = part.zone_count
        keys = paths.astype(np.int64) * self._zones + ids
        self._order = np.argsort(keys)
        self._keys = keys[self._order]

    def find(self, ids: Ints, ancestor_paths: Ints) -> Ints:
        """Which of the zones is each one's ancestor on that path, or itself; -1 where the path is -1."""
        at = self._keys.searchsorted(ancestor_paths.astype(np.int64) * self._zones + ids, "right") - 1
        return np.append(self._order, -1)[np.where(ancestor_paths >= 0, at, -1)]
