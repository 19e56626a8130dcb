"""For thread states, `under` is a window on each thread: a thread runs across the edges of its zones."""

from collections.abc import Iterator
from itertools import pairwise, starmap

import numpy as np
import pyarrow.compute as pc

from zonestore.native.arrays import Ints, Mask, run_starts, split_by, to_numpy
from zonestore.native.covers import Cover
from zonestore.query import _trees
from zonestore.query.part import Part
from zonestore.query.spans import spans_of
from zonestore.store.window import NEVER, Window


class ThreadWindows:
    def __init__(self, part: Part) -> None:
        self._part = part
        # Each filter's zones by track, and whether it excludes them.
        self._filters: list[tuple[dict[int, Cover], bool]] = []
        self._known: dict[tuple[int, Window], Window] = {}

    def narrow(self, zone_paths: Mask, *, is_excluded: bool) -> Mask:
        """Keeps only the time in these zones, or outside them. Returns the paths that may have any left."""
        zones = self._part.zones
        is_async = to_numpy(pc.equal(zones.lanes["nesting"], "concurrent"), False)
        paths = zone_paths & ~zones.path_on_gpu & ~is_async[zones.store.array("paths", "lane_id")]
        covers = {}
        for _, spans in spans_of(zones, paths & (_trees.sum_above(zones.path_parents, paths) == 1)):
            for rows in split_by(tracks := zones.path_tracks[spans.paths]):
                covers[int(tracks[rows[0]])] = Cover.of(spans.starts_ns[rows], spans.ends_ns[rows])
        self._filters.append((covers, is_excluded))
        return np.isin(self._part.path_tracks, list(covers)) | is_excluded

    def of(self, paths: Ints, window: Window) -> Iterator[tuple[slice, Window]]:
        """For each run of rows on one thread, the part of a window that is left to it."""
        tracks = self._part.path_tracks[paths]
        for rows in starmap(slice, pairwise([*run_starts(tracks).tolist(), len(tracks)])):
            if (key := (int(tracks[rows.start]), window)) not in self._known:
                self._known[key] = self._narrowed(*key)
            yield rows, self._known[key]

    def _narrowed(self, track: int, window: Window) -> Window:
        for covers, is_excluded in self._filters:
            if track in covers:
                window = _outside(window, covers[track]) if is_excluded else window & Window.of(covers[track])
            elif not is_excluded:
                return NEVER
        return window


def _outside(window: Window, cover: Cover) -> Window:
    return Window(window.since_ns, window.until_ns, Cover.joined([cover, *filter(None, [window.pauses])]))
