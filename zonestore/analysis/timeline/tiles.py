"""A trace as a timeline asks for it: the *tile* of each strip in a span of time."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from zonestore.analysis.memory.levels import levels_over_time
from zonestore.analysis.timeline._levels import levels_of
from zonestore.analysis.timeline.outline import PLOTS, SHOWN_LAYERS, Outline
from zonestore.analysis.timeline.reading import MOST_LEVELS, PathRows, Progress, Span, Zoomable
from zonestore.model.layers import ALLOCATIONS, COUNTERS, LOCKS, MARKS, ZONES
from zonestore.model.times import LATEST
from zonestore.model.zone_event import TEXT
from zonestore.native.arrays import Ints, Mask, split_by, to_numpy
from zonestore.query.dataset import MOST_PARTS_KEPT
from zonestore.query.part import Part
from zonestore.query.query import Query
from zonestore.query.scan import Scan
from zonestore.store.buckets import NO_BUCKETS, Buckets, values_of_points

FRAMES = -1
SEARCHED_LAYERS = (ZONES, MARKS)

# A lane of up to so many zones that may run side by side is read whole, to give each zone a level of its own.
_MOST_LAID_OUT = 150_000
_LANES_KEPT = 64
# A pool's level is kept in up to twice as many buckets.
_POOL_BUCKETS = 1 << 19

# Runs a slow piece of work once for each key, and returns whether it is done.
Prepare = Callable[[Hashable, Callable[[Progress], object]], bool]


class Strip(NamedTuple):
    part: int
    layer: str
    lane: int
    recording: int
    levels: int
    rows: int


class Tile(NamedTuple):
    """Its times are offsets from the trace's origin, and its `rows` are the levels on which zones are drawn."""

    strip: int
    buckets: Buckets
    levels: int


class Mixed(NamedTuple):
    """The buckets of several strips, and the strip of each."""

    strips: Ints
    buckets: Buckets


def at_once(_: Hashable, work: Callable[[Progress], object]) -> bool:
    work(lambda _: None)
    return True


class Timeline:
    def __init__(self, outline: Outline) -> None:
        self.outline = outline
        self.origin_ns = next(iter(outline.datasets.values())).origin_ns
        self._pools: dict[int, dict[int, Buckets]] = {}
        self._zoomable = lru_cache(4 * MOST_PARTS_KEPT)(self._find_zoomable)
        self.laid_out = lru_cache(_LANES_KEPT)(self._lay_out)

    def strip(self, id: int) -> Strip:
        part, layer, *others = (int(column[id]) for column in self._facts)
        return Strip(part, SHOWN_LAYERS[layer], *others)

    def scan(self, part: int, layer: str, text: str = "") -> Scan:
        """Of what it shows or, given a text, of what a search for that finds."""
        return self._zoomable(part, layer, text).scan

    def query(self, layer: str, text: str = "") -> Query:
        query = self.outline.queries[layer]
        literal = "".join(c if c.isalnum() else f"\\x{{{ord(c):x}}}" for c in text)
        return query.having("name", "~", f"(?i){literal}") if text else query

    def tiles(self, strips: Sequence[int], span: Span, prepare: Prepare, text: str = "") -> Iterator[Tile]:
        """`span` is on the trace's clock. With a text, only its matches. Strips that are not prepared are left out."""
        ids = np.array([id for id in strips if id != FRAMES], np.int64)
        if FRAMES in strips and not text:
            yield self._tile(FRAMES, span.cut(self._frames), 0, 1)
        for together in self._by_source(ids):
            if not text or self.strip(together[0]).layer in SEARCHED_LAYERS:
                yield from self._of_layer(together, span, prepare, text)

    def untiled(self, strips: Ints, span: Span) -> Iterator[Mixed]:
        """What `tiles` has, in few pieces however many the strips are."""
        for together in self._by_source(strips):
            is_apart = self.overlapping(together) | (self.strip(together[0]).layer in PLOTS)
            if is_apart.any():
                for id, found, _ in self._of_layer(together[is_apart], span, at_once, ""):
                    yield Mixed(np.full(found.size, id), found)
            if not is_apart.all() and (stacked := self._stacked(together[~is_apart], span, at_once, "")):
                yield stacked._replace(buckets=self._as_offsets(stacked.buckets, self._shift_ns(together[0])))

    def may_overlap(self, id: int) -> bool:
        """Whether a strip is one whose zones are laid out."""
        return bool(self.overlapping(np.array([id]))[0])

    def overlapping(self, ids: Ints) -> Mask:
        """The same for several strips, which must be of one layer of one part."""
        number, layer, *_ = self.strip(ids[0])
        if layer in PLOTS:
            return np.zeros(len(ids), bool)
        lanes, rows = (self.outline.column(name)[ids] for name in ("lane", "rows"))
        return self.scan(number, layer).part.shared(_overlapping_lanes)[lanes] & (rows <= _MOST_LAID_OUT)

    def _by_source(self, ids: Ints) -> list[Ints]:
        part, layer, _, recording, *_ = (column[ids] for column in self._facts)
        return split_by((part * len(SHOWN_LAYERS) + layer) << 20 | recording, ids)

    def _of_layer(self, ids: Ints, span: Span, prepare: Prepare, text: str) -> Iterator[Tile]:
        number, layer, *_ = self.strip(ids[0])
        zoomable, shift_ns = self._zoomable(number, layer, text), self._shift_ns(ids[0])
        own_span = span.earlier(shift_ns)
        if layer == ALLOCATIONS:
            if number in self._pools or prepare((self, number), lambda _: self._sum_pools(number)):
                for id in ids.tolist():
                    yield self._tile(id, own_span.cut(self._pools[number][self.strip(id).lane]), shift_ns, 1)
            return
        overlaps = self.overlapping(ids)
        for id in ids[overlaps].tolist():
            zones = self.laid_out(id)
            found = own_span.cut(zones.take(zoomable.scan.paths[zones.paths]) if text else zones)
            yield self._tile(id, found, shift_ns, int(zones.rows.max(initial=0)) + 1)
        if overlaps.all() or not (stacked := self._stacked(ids[~overlaps], span, prepare, text)):
            return
        strips, found = stacked
        of_strip = {int(strips[own[0]]): found.take(own) for own in split_by(strips)}
        for id in ids[~overlaps].tolist():
            _, _, lane, _, levels, _ = self.strip(id)
            own = of_strip.get(id, NO_BUCKETS)
            if layer == COUNTERS and not text:
                own = own if own.size else self._last_point(zoomable, lane, own_span)
            yield self._tile(id, own, shift_ns, levels)

    def _stacked(self, ids: Ints, span: Span, prepare: Prepare, text: str) -> Mixed | None:
        """Of strips whose levels are their zones' depths, on their own clock. None until they are prepared."""
        number, layer, *_ = self.strip(ids[0])
        zoomable, lanes = self._zoomable(number, layer, text), self.outline.column("lane")[ids]
        if not (zoomable.is_ready or prepare(zoomable, zoomable.build)):
            return None
        found, rows = zoomable.buckets(lanes, span.earlier(self._shift_ns(ids[0]))), zoomable.scan.part.shared(PathRows)
        order = np.argsort(lanes)
        strips = ids[order[lanes.searchsorted(rows.lanes[found.paths], sorter=order)]]
        return Mixed(strips, found._replace(rows=rows.levels[found.paths]))

    def _shift_ns(self, id: int) -> int:
        """What turns a strip's own times into the trace's."""
        number, layer, _, recording, *_ = self.strip(id)
        return self.scan(number, layer).part.shift_ns(recording)

    def _as_offsets(self, buckets: Buckets, shift_ns: int) -> Buckets:
        return buckets._replace(starts_ns=buckets.starts_ns + (shift_ns - self.origin_ns))

    def _tile(self, strip: int, buckets: Buckets, shift_ns: int, levels: int) -> Tile:
        return Tile(strip, self._as_offsets(buckets, shift_ns), levels)

    @staticmethod
    def _last_point(zoomable: Zoomable, lane: int, span: Span) -> Buckets:
        """A series' last value holds after its end."""
        earlier = zoomable.buckets(np.array([lane]), Span(-LATEST, span.since_ns, 61))
        last = earlier.take(np.arange(earlier.size)[-1:])
        values = None if last.values is None else values_of_points(last.values[2])
        return last._replace(rows=0 * last.rows, counts=None, values=values)

    def _find_zoomable(self, part: int, layer: str, text: str) -> Zoomable:
        own = self.scan(part, layer).part if text else self.outline.datasets[layer].parts[part]
        return Zoomable(Scan(own, self.query(layer, text)))

    def _lay_out(self, id: int) -> Buckets:
        number, layer, lane, *_ = self.strip(id)
        zoomable = self._zoomable(number, layer, "")
        part, zones = zoomable.scan.part, zoomable.whole(lane)
        depths, holds = part.shared(PathRows).levels[zones.paths], part.blocks.holds[zones.paths].view(np.uint8)
        return zones._replace(rows=levels_of(depths, holds, zones.starts_ns, zones.ends_ns, MOST_LEVELS), counts=None)

    def _sum_pools(self, part: int) -> None:
        pools: dict[int, Buckets] = {}
        for pool, times_ns, levels in levels_over_time(self.scan(part, ALLOCATIONS).part, self.query(ALLOCATIONS)):
            nothing = np.zeros(len(levels), np.int64)
            points = Buckets(nothing, nothing, times_ns, nothing, None, values_of_points(levels.astype(float)))
            points = Buckets.joined([pools.get(pool, NO_BUCKETS), points])
            is_large = points.size > 2 * _POOL_BUCKETS
            pools[pool] = points.merged(points.finest_shift(_POOL_BUCKETS) or 0) if is_large else points
        parts, layers, lanes, *_ = self._facts
        lanes = lanes[(parts == part) & (layers == SHOWN_LAYERS.index(ALLOCATIONS))].tolist()
        self._pools[part] = {lane: _until_the_next(pools.get(lane, NO_BUCKETS)) for lane in lanes}

    @cached_property
    def _facts(self) -> list[Ints]:
        return list(map(self.outline.column, Strip._fields))

    @cached_property
    def _frames(self) -> Buckets:
        """A path is a frame's position."""
        frames = self.outline.frames
        starts_ns, durations_ns = frames["offset_ns"] + self.origin_ns, frames["duration_ns"].copy()
        return Buckets(np.zeros(len(frames), np.int32), np.arange(len(frames), dtype=np.int32), starts_ns, durations_ns)


def _until_the_next(points: Buckets) -> Buckets:
    return points._replace(durations_ns=np.diff(points.starts_ns, append=points.starts_ns[-1:] + (1 << 59)))


def _overlapping_lanes(part: Part) -> np.ndarray:
    """Those in which two zones of one depth may run at once. On a thread, the one that began later has the time."""
    lanes = part.store.array("paths", "lane_id")
    if part.blocks.is_flat:
        return np.full(part.lanes.num_rows, part.store.layer == LOCKS)
    found = ~to_numpy(pc.is_in(part.lanes["nesting"], pa.array(["stated", "contained"], TEXT)))
    found[lanes[part.path_on_gpu]] = True
    return found
