"""The times of the zones that a name or a pattern chooses, for use as frames or as a window."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from zonestore.model.times import LATEST, NO_START, OPEN
from zonestore.native.arrays import Ints, Mask, split_by
from zonestore.native.covers import Cover
from zonestore.query import _trees
from zonestore.query.lookup import groups_with
from zonestore.query.part import Part
from zonestore.runtime.pool import ordered_map
from zonestore.store.window import Window


class Spans(NamedTuple):
    """Zones of one recording, in order of start. One that never ended does so at `LATEST`."""

    paths: Ints
    starts_ns: Ints
    ends_ns: Ints


NO_SPANS = Spans(*np.zeros((3, 0), np.int64))


class NamedSpans:
    """Get it with `part.zones.shared(NamedSpans)`."""

    def __init__(self, part: Part) -> None:
        self._part = part
        self._known: dict[tuple[str, ...], dict[int, Spans]] = {}

    def of(self, names: tuple[str, ...], recording: int) -> Spans:
        """The outermost zones with these names."""
        if names not in self._known:
            paths = self._part.paths_called(names)
            outermost = paths & (_trees.sum_above(self._part.path_parents, paths) == 1)
            self._known[names] = dict(spans_of(self._part, outermost))
        return self._known[names].get(recording, NO_SPANS)


def window_during(part: Part, recording: int, names: tuple[str, ...]) -> Window:
    return Window.of(Cover.of(*part.zones.shared(NamedSpans).of(names, recording)[1:]))


def spans_of(part: Part, paths: Mask) -> Iterator[tuple[int, Spans]]:
    """By recording. A GPU's annotation repeats a CPU zone, so GPU zones count only where there are no others."""
    if not paths.any():
        return
    recordings = part.store.array("contexts", "recording")[part.path_contexts]
    paths = paths & ~(part.path_on_gpu & np.isin(recordings, recordings[paths & ~part.path_on_gpu]))

    def read(group: int) -> Ints:
        block = part.blocks[group]
        rows = paths[block.path] & (block.start_ns != NO_START) & (block.duration_ns >= OPEN)
        starts_ns, durations_ns = block.start_ns[rows], block.duration_ns[rows]
        return np.stack([block.path[rows], starts_ns, np.where(durations_ns < 0, LATEST, starts_ns + durations_ns)])

    found = np.hstack(list(ordered_map(read, groups_with(part, paths))))
    order = np.lexsort((-found[2], found[1]))
    for rows in split_by(recordings[found[0, order]], order):
        yield int(recordings[found[0, rows[0]]]), Spans(*found[:, rows])
