"""Finds the buckets of some lanes in a span of time: in the pyramid where that is fine enough, or in the zones."""

import weakref
from collections.abc import Callable, Iterator
from functools import cached_property, lru_cache, partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from zonestore.model.layers import COUNTERS
from zonestore.model.times import LATEST
from zonestore.native.arrays import Ints, Mask, group_rows
from zonestore.query.part import Part
from zonestore.query.scan import Scan
from zonestore.runtime.pool import ordered_map
from zonestore.runtime.scratch import nameless_file
from zonestore.store import pyramid
from zonestore.store.buckets import Buckets, values_of_points
from zonestore.store.directory import Extent

# Deeper zones are drawn on the last level.
MOST_LEVELS = 256

# So few zones are read for each view, and need no pyramid.
_FEW_ZONES = 2_000_000
_GROUPS_KEPT, _NODES_KEPT = 14, 192

Progress = Callable[[float], None]


class Span(NamedTuple):
    """Whole buckets of 2^shift ns."""

    since_ns: int
    until_ns: int
    shift: int

    @classmethod
    def around(cls, since_ns: int, until_ns: int, shift: int) -> "Span":
        return cls(since_ns >> shift << shift, -(-until_ns >> shift) << shift, shift)

    def earlier(self, by_ns: int) -> "Span":
        return self.around(self.since_ns - by_ns, self.until_ns - by_ns, self.shift)

    def cut(self, buckets: Buckets) -> Buckets:
        """Those that start in it, and the earlier ones that reach into it."""
        starts_ns = buckets.starts_ns
        taken = (starts_ns < self.until_ns) & ((starts_ns >= self.since_ns) | (buckets.ends_ns > self.since_ns))
        return buckets.take(taken).merged(self.shift)


class PathRows:
    """The row of each path. Get it with `part.shared(PathRows)`."""

    def __init__(self, part: Part) -> None:
        self.lanes = part.store.array("paths", "lane_id")
        self.levels = np.minimum(part.store.array("paths", "depth"), 0 if part.blocks.is_flat else MOST_LEVELS - 1)
        self.of_path = group_rows([self.lanes, self.levels])[0].astype(np.int32)


class _Node(NamedTuple):
    shift: int
    read: Callable[[], pa.Table]


class Zoomable:
    """The selected rows of a part. Unless it `is_ready`, `build` must make the pyramid that the file lacks."""

    def __init__(self, scan: Scan) -> None:
        self.scan, self._part, store = scan, scan.part, scan.part.store
        self._nodes: dict[tuple[int, int], _Node] = {}
        is_needed = store.array("groups", "zones")[scan.groups].sum() > _FEW_ZONES
        has_own = store.table("pyramid").num_rows > 0 and self._takes_whole_rows()
        if has_own:
            self._index(store.table("pyramid"), store.node)
        self.is_ready = has_own or not is_needed

    def build(self, progress: Progress) -> None:
        store, file, selected = self._part.store, nameless_file(), set(self.scan.groups.tolist())
        weakref.finalize(self, file.close)
        sizes = store.array("groups", "zones").tolist()

        def node_of(group: int) -> pyramid.Node:
            return pyramid.node_of(_zones(self.scan, group), sizes[group]) if group in selected else pyramid.NO_NODE

        writer = pyramid.PyramidWriter(lambda data: Extent(file.tell(), file.write(data), 0))
        for group, node in enumerate(ordered_map(node_of, range(len(sizes)))):
            writer.add(node)
            progress(group / len(sizes))
        table = writer.finish()
        places = list(zip(table["length"].to_pylist(), table["offset"].to_pylist(), strict=True))
        self._index(table, lambda row: store.file.decoded("buckets", file.read_at(*places[row]), ""))
        self.is_ready = True

    def buckets(self, lanes: Ints, span: Span) -> Buckets:
        """On the file's own clock."""
        is_wanted = np.zeros(self._part.lanes.num_rows, bool)
        is_wanted[lanes] = True
        paths = is_wanted[self._part.shared(PathRows).lanes] & self.scan.paths
        starts_ns, ends_ns = (self._part.store.array("groups", name) for name in ("start_ns", "end_ns"))
        groups = self.groups_of(lanes) & (starts_ns < span.until_ns) & (ends_ns >= span.since_ns)

        def cut(piece: Buckets | int) -> Buckets:
            found = _kept_zones(self, piece) if isinstance(piece, int) else piece
            return span.cut(found if paths[found.paths].all() else found.take(paths[found.paths]))

        pieces = list(self._pieces((max(len(groups) - 1, 1).bit_length() + 1) // 2, 0, groups, paths, span))
        return Buckets.joined(list(ordered_map(cut, pieces))).merged(span.shift)

    def groups_of(self, lanes: Ints) -> Mask:
        """The row groups that may have selected rows of these lanes."""
        firsts, lasts = self._lane_groups
        known = lanes[firsts[lanes] <= lasts[lanes]]
        size = len(self._selected_groups) + 1
        opened = np.bincount(firsts[known], minlength=size) - np.bincount(lasts[known] + 1, minlength=size)
        found = np.cumsum(opened)[:-1] > 0
        return (found | self._unended_groups) & self._selected_groups

    def whole(self, lane: int) -> Buckets:
        """Each selected zone of a lane, in call order."""
        lanes = self._part.shared(PathRows).lanes
        groups = (_kept_zones(self, group) for group in np.flatnonzero(self.groups_of(np.array([lane]))).tolist())
        return Buckets.joined([zones.take(lanes[zones.paths] == lane) for zones in groups])

    def _pieces(self, level: int, number: int, groups: Mask, paths: Mask, span: Span) -> Iterator[Buckets | int]:
        """Buckets of the pyramid, and the numbers of the row groups that must be read."""
        width = pyramid.CHILDREN**level
        if not groups[number * width : (number + 1) * width].any():
            return
        if node := self._nodes.get((level, number)):
            buckets = _kept_node(self, level, number)
            if node.shift <= span.shift or not _is_near(buckets, paths, node.shift, span):
                yield buckets
                return
        if not level:
            yield number
        for child in range(pyramid.CHILDREN) if level else ():
            yield from self._pieces(level - 1, number * pyramid.CHILDREN + child, groups, paths, span)

    def _index(self, nodes: pa.Table, read: Callable[[int], pa.Table]) -> None:
        facts = zip(*(nodes[name].to_pylist() for name in ("level", "number", "shift")), strict=True)
        self._nodes = {(level, n): _Node(shift, partial(read, row)) for row, (level, n, shift) in enumerate(facts)}

    def _takes_whole_rows(self) -> bool:
        """Otherwise a bucket might show a zone that is not selected, in place of one that is."""
        scan, rows = self.scan, self._part.shared(PathRows).of_path
        left_out = self._part.path_has_rows & ~scan.paths
        return scan.indexed and not (left_out.any() and np.isin(rows[left_out], rows[scan.paths]).any())

    @cached_property
    def _selected_groups(self) -> Mask:
        return np.bincount(self.scan.groups, minlength=self._part.store.table("groups").num_rows) > 0

    @cached_property
    def _unended_groups(self) -> Mask:
        """In a further layer, the rows of all lanes that never end lie in the last groups."""
        return (self._part.store.array("groups", "end_ns") == LATEST) & self._part.blocks.is_flat

    @cached_property
    def _lane_groups(self) -> tuple[Ints, Ints]:
        """The first and the last row group of each lane, apart from those."""
        store = self._part.store
        bounds, of_path = store.group_bounds("paths"), self._part.shared(PathRows).lanes
        firsts, lasts = np.full((2, self._part.lanes.num_rows), [[LATEST], [-1]])
        for group in np.flatnonzero(~self._unended_groups).tolist():
            lanes = of_path[store.array("presence", "path_id")[bounds[group] : bounds[group + 1]]]
            firsts[lanes], lasts[lanes] = np.minimum(firsts[lanes], group), group
        return firsts, lasts


def _is_near(buckets: Buckets, paths: Mask, shift: int, span: Span) -> bool:
    """Whether a zone that these buckets stand for, other than their longest, may lie in the span."""
    firsts_ns = buckets.starts_ns >> shift << shift
    last_ends_ns = firsts_ns + (1 << shift) + np.minimum(buckets.ends_ns - buckets.starts_ns, 1 << shift)
    hides = paths[buckets.paths] & (buckets.zones > 1)
    return bool((hides & (firsts_ns < span.until_ns) & (last_ends_ns > span.since_ns)).any())


def _zones(scan: Scan, group: int) -> Buckets:
    rows, values = scan.rows(group), None
    if scan.part.store.layer == COUNTERS:
        values = values_of_points(rows.column(pa.field("value", pa.float64())).to_numpy(zero_copy_only=False))
    row_of_path = scan.part.shared(PathRows).of_path
    return Buckets(row_of_path[rows.paths], rows.paths, rows.pick(rows.block.start_ns), rows.durations_ns, None, values)


@lru_cache(_GROUPS_KEPT)
def _kept_zones(owner: Zoomable, group: int) -> Buckets:
    return _zones(owner.scan, group)


@lru_cache(_NODES_KEPT)
def _kept_node(owner: Zoomable, level: int, number: int) -> Buckets:
    buckets = pyramid.buckets_in(owner._nodes[level, number].read())
    return buckets._replace(rows=owner.scan.part.shared(PathRows).of_path[buckets.paths])


def forget_views() -> None:
    _kept_zones.cache_clear()
    _kept_node.cache_clear()
