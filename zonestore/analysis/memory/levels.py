"""How many bytes each pool has handed out over time: as the file states it, or else the sum of the live blocks."""

from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import closing
from dataclasses import replace
from itertools import pairwise, starmap
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from zonestore.analysis.memory.pools import Pool, Pools, only_window
from zonestore.model.layers import ALLOCATIONS, COUNTERS
from zonestore.model.times import LOST
from zonestore.model.zone_event import TEXT
from zonestore.native.arrays import Ints, run_starts, to_arrow, to_numpy
from zonestore.query.dataset import Dataset
from zonestore.query.frames import FrameSet, frame_sets
from zonestore.query.measure import Measure
from zonestore.query.part import Part
from zonestore.query.query import Query
from zonestore.query.rows import Rows
from zonestore.query.scan import Scan
from zonestore.runtime.order import Order
from zonestore.runtime.sort import Sizes, Sorter
from zonestore.store.window import Window

FRAMES = pa.schema(
    {"pool": TEXT, "context": TEXT} | dict.fromkeys(("frame", "peak_bytes", "end_bytes", "growth_bytes"), pa.int64())
)
BYTES = Measure(pa.field("bytes", pa.int64()))

_VALUE = Measure(pa.field("value", pa.float64()))
_SIZES = Sizes(run_bytes=8 << 20, piece_rows=1 << 18, piece_bytes=8 << 20)
_UNKNOWN = np.iinfo(np.int64).min
# In Tracy's main set, the first two frames and the last hold the program's start and end.
_TRACY_FRAMES, _STEADY, _FEW_FRAMES = "Frames", slice(2, -1), 5
# The order of changes at one moment. A block of no length is freed last, so that it was there.
_FREED, _ALLOCATED, _FREED_AT_ONCE = range(3)


class PoolLevels(NamedTuple):
    pool: Pool
    rank: int | None
    peak_bytes: int
    peak_offset_ns: int
    end_bytes: int
    growth_bytes_per_frame: int | None
    frames: pa.Table


def pool_levels(dataset: Dataset, query: Query) -> list[PoolLevels]:
    """`query` is one of allocations. A pool that is empty and unused throughout its window is left out."""
    found: list[PoolLevels] = []
    for layer in (layer for layer in (COUNTERS, ALLOCATIONS) if layer in dataset.layers):
        own = replace(query, keeps_last_points=layer == COUNTERS)
        stated = {one.pool for one in found}
        found += (one for of_part in dataset.of_layer(layer).each(_of_part, own, stated) for one in of_part)
    return found


def levels_over_time(part: Part, query: Query, passed_over: Collection[Pool] = ()) -> Iterator[tuple[int, Ints, Ints]]:
    """A pool after another, by its number among `Pools`: some times in order, and the level from each on."""
    pools, _, of_path = Pools.of(part, query)
    wanted = np.array([*(pool not in passed_over for pool in pools), False])
    reached = Counter[int]()
    for number, times_ns, amounts in _changes(Scan(part, only_window(query)).only(wanted[of_path]), of_path):
        levels = reached[number] + np.cumsum(amounts) if part.store.layer == ALLOCATIONS else amounts
        reached[number] = int(levels[-1])
        yield number, times_ns, levels


def _of_part(part: Part, query: Query, passed_over: Collection[Pool]) -> list[PoolLevels]:
    (pools, contexts, _), scan = Pools.of(part, query), Scan(part, only_window(query))
    recordings = part.store.array("contexts", "recording")[contexts].tolist()
    courses: dict[int, _Course] = {}
    for number, times_ns, levels in levels_over_time(part, query, passed_over):
        if number not in courses:
            window, frames = scan.window(recordings[number]), scan.frame_set(recordings[number])
            courses[number] = _Course(window, frames, 0 if part.store.layer == ALLOCATIONS else _UNKNOWN)
        courses[number].add(times_ns, levels)
    ranks = part.contexts["rank"].to_pylist()
    sets = [query.selection.frame_set or frame_sets(part).main_name(recording) for recording in recordings]
    found = [
        course.result(pools[number], ranks[contexts[number]], part.zero_ns(recordings[number]), sets[number])
        for number, course in courses.items()
    ]
    return [one for one in found if one.peak_bytes != _UNKNOWN]


def _changes(scan: Scan, pool_of_path: Ints) -> Iterator[tuple[int, Ints, Ints]]:
    """A pool after another, in order of time: the bytes that it gained, or its stated totals."""

    def of_group(rows: Rows) -> pa.Table:
        rows = rows.where(rows.durations_ns != LOST).with_start()
        rows, amounts = (BYTES if rows.part.store.layer == ALLOCATIONS else _VALUE).of(rows)
        pools, starts_ns, durations_ns = pool_of_path[rows.paths], rows.pick(rows.block.start_ns), rows.durations_ns
        if rows.part.store.layer != ALLOCATIONS:
            return _table(pools, starts_ns, rows.ids, amounts.astype(np.int64))
        turns = np.where(durations_ns == 0, np.int8(_FREED_AT_ONCE), np.int8(_FREED))
        frees = _table(pools, starts_ns + durations_ns, turns, -amounts).filter(durations_ns >= 0)
        return pa.concat_tables([_table(pools, starts_ns, np.full_like(turns, _ALLOCATED), amounts), frees])

    with closing(Sorter(Order("pool", "time_ns", "turn"), _SIZES)) as sorter:
        for table in scan.map(of_group):
            sorter.add(table)
        for table in sorter.sorted():
            pools, times_ns, _, amounts = map(to_numpy, table.columns)
            for rows in starmap(slice, pairwise([*run_starts(pools).tolist(), len(pools)])):
                yield int(pools[rows.start]), times_ns[rows], amounts[rows]


def _table(*columns: Ints) -> pa.Table:
    return pa.table(list(columns), ["pool", "time_ns", "turn", "amount"])


class _Course:
    """Follows one pool's level through a window."""

    def __init__(self, window: Window, frames: FrameSet, level: int) -> None:
        self._window = window
        self._frames = frames.take(np.flatnonzero(window.holds(frames.starts_ns, frames.ends_ns)))
        self._openings_ns = window.stretches.starts_ns
        # The moments whose level is wanted, in order, and the level that the last change up to each left.
        asked = (self._openings_ns, self._frames.starts_ns, self._frames.ends_ns - 1, [window.until_ns - 1])
        self._asked_ns = np.sort(np.concatenate(asked))
        self._levels = np.full(len(self._asked_ns), level)
        self._frame_peaks = np.full(len(self._frames.numbers), level)
        self._peak = _UNKNOWN, 0

    def add(self, times_ns: Ints, levels: Ints) -> None:
        later = slice(self._asked_ns.searchsorted(times_ns[0]), None)
        self._levels[later] = levels[times_ns.searchsorted(self._asked_ns[later], "right") - 1]
        inside = self._window.takes(times_ns, times_ns)
        self._reach(times_ns[inside], levels[inside])
        at = self._frames.around(times_ns)
        np.maximum.at(self._frame_peaks, at[at >= 0], levels[at >= 0])

    def result(self, pool: Pool, rank: int | None, zero_ns: int, frame_set: str | None) -> PoolLevels:
        opening = self._at(self._openings_ns)
        self._reach(self._openings_ns[opening > 0], opening[opening > 0])
        numbers, starts_ns, ends_ns = self._frames
        ends, known = self._at(ends_ns - 1), self._at(ends_ns - 1) != _UNKNOWN
        follows = np.append(False, known[:-1] & (np.diff(numbers) == 1))[: len(numbers)]
        figures = {
            "frame": numbers,
            "peak_bytes": to_arrow(np.maximum(self._frame_peaks, self._at(starts_ns)), known),
            "end_bytes": to_arrow(ends, known),
            "growth_bytes": to_arrow(np.diff(ends, prepend=0), follows),
        }
        names = [pa.repeat(pa.scalar(text, TEXT), len(numbers)) for text in (pool.name, pool.context)]
        frames = pa.table([*names, *figures.values()], schema=FRAMES)
        steady = np.flatnonzero(known)[
            _STEADY if frame_set == _TRACY_FRAMES and known.sum() > _FEW_FRAMES else slice(None)
        ]
        gained, steps = (
            int(column[steady[-1]] - column[steady[0]]) if len(steady) else 0 for column in (ends, numbers)
        )
        peak, time_ns = self._peak
        end = int(self._at(np.array([self._window.until_ns - 1]))[0])
        return PoolLevels(pool, rank, peak, time_ns - zero_ns, end, round(gained / steps) if steps else None, frames)

    def _at(self, times_ns: Ints) -> Ints:
        return self._levels[self._asked_ns.searchsorted(times_ns)]

    def _reach(self, times_ns: Ints, levels: Ints) -> None:
        """The peak is the first moment with the highest level."""
        if len(levels):
            at = levels.argmax()
            self._peak = max(self._peak, (int(levels[at]), int(times_ns[at])), key=lambda peak: (peak[0], -peak[1]))
