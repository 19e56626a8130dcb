"""The launchers of a part's GPU zones, looked up once and shared by all that ask."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from zonestore.model.times import NO_START
from zonestore.native.arrays import Ints, Mask, to_numpy
from zonestore.query import _trees
from zonestore.query.lookup import gather, groups_with
from zonestore.query.part import Part
from zonestore.runtime.pool import ordered_map
from zonestore.store.block import Block

# The launchers of this many zones are found in one pass over the CPU's row groups, and twice as many are kept.
_ZONES_A_PASS = 1 << 20


class Launchers(NamedTuple):
    """A row for each zone of a row group, with -1 throughout where it has no launcher. Times are the file's own."""

    id: Ints
    path: Ints
    start_ns: Ints
    duration_ns: Ints


class Launches:
    """Get it with `part.shared(Launches)`."""

    def __init__(self, part: Part) -> None:
        self._part = part
        self._known: dict[int, Launchers] = {}

    def ahead(self, groups: Sequence[int]) -> Iterator[int]:
        """The same row groups, with their launchers looked up, several groups at a time, just before."""
        sizes = self._part.store.array("groups", "zones")[groups] * self._part.group_on_gpu[groups]
        passes = np.cumsum(sizes) // _ZONES_A_PASS
        for chunk in np.split(np.array(groups, np.int64), np.flatnonzero(np.diff(passes)) + 1):
            missing = [group for group in chunk.tolist() if self._part.group_on_gpu[group] and group not in self._known]
            if len(missing) > 1:
                self._look_up(missing, list(ordered_map(lambda group: self._part.blocks[group].launcher_id, missing)))
            yield from chunk.tolist()

    def own(self, block: Block) -> Launchers:
        return self._known.get(block.group) or self._look_up([block.group], [block.launcher_id])[0]

    def of_outermost(self, block: Block) -> tuple[Ints, Ints]:
        """The id and the path of the launcher of the outermost GPU work around each zone, or of the zone itself."""
        own, inner = self.own(block), self._inner[block.path]
        if not inner.any():
            return own.id, own.path
        # Rows are in call order, so that work is the last before a zone that can hold others and lies in none.
        last = np.maximum.accumulate(np.where(self._outer[block.path], np.arange(len(block)), -1))
        rows = np.where(inner, last, np.arange(len(block)))
        id, path = self._last_before(block.group) if rows.min() < 0 else (-1, -1)
        return np.append(own.id, id)[rows], np.append(own.path, np.int32(path))[rows]

    def issued_ns(self, block: Block) -> Ints:
        """The time that decides a zone's frame: that of its launch, or else of its recording, or else its own."""
        if not self._part.group_on_gpu[block.group]:
            return block.start_ns
        own, times = self.own(block), block.start_ns
        if self._part.stores("cpu_start_ns"):
            recorded = to_numpy(block.column("cpu_start_ns"), NO_START)
            times = np.where(recorded == NO_START, times, recorded)
        return np.where((own.id >= 0) & (own.start_ns != NO_START), own.start_ns, times)

    @cached_property
    def _inner(self) -> Mask:
        """The paths that lie within GPU work."""
        work = self._part.path_on_gpu & self._part.paths_with("role", "work")
        return _trees.sum_above(self._part.path_parents, work) > work

    @cached_property
    def _outer(self) -> Mask:
        return self._part.path_on_gpu & self._part.paths_with("role", "work") & self._part.blocks.holds & ~self._inner

    @cached_property
    def _outer_groups(self) -> list[int]:
        return groups_with(self._part, self._outer)

    def _last_before(self, group: int) -> tuple[int, int]:
        if not (earlier := bisect_left(self._outer_groups, group)):
            return -1, -1
        block = self._part.blocks[self._outer_groups[earlier - 1]]
        launcher = block.launcher_id[self._outer[block.path]][-1:]
        return int(launcher.max(initial=-1)), int(gather(self._part, launcher, "path").max(initial=-1))

    def _look_up(self, groups: list[int], ids: list[Ints]) -> list[Launchers]:
        facts = gather(self._part, np.concatenate(ids), "path", "start_ns", "duration_ns")
        pieces = np.split(facts, np.cumsum([len(own) for own in ids])[:-1], axis=1)
        found = [
            Launchers(own, paths.astype(np.int32), starts.copy(), durations.copy())
            for own, (paths, starts, durations) in zip(ids, pieces, strict=True)
        ]
        # Other threads read the dictionary meanwhile, so it is replaced and not changed.
        known = list((self._known | dict(zip(groups, found, strict=True))).items())
        held = np.cumsum([len(launchers.id) for _, launchers in reversed(known)])
        self._known = dict(known[-max(int(held.searchsorted(2 * _ZONES_A_PASS, "right")), len(groups)) :])
        return found
