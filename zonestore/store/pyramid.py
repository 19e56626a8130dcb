"""The pyramid: coarse pictures of a segment, so that a timeline of any span reads about the same amount.

A *node* of level n has the buckets of 4^n consecutive row groups, as fine as its size allows. A view that needs
finer buckets goes down to the node's children, and below level 0 to the zones themselves.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from zonestore.native.arrays import nulls, to_numpy
from zonestore.store import tables
from zonestore.store.buckets import NO_BUCKETS, Buckets
from zonestore.store.directory import Extent
from zonestore.store.writer import first_frame

CHILDREN = 4
_SAMPLE_SHARE = 8
_VALUES = ("lowest", "highest", "last")


class Density(NamedTuple):
    # At level 0. It doubles with each level.
    zones_a_bucket: int = 64
    most_buckets: int = 2048
    # Fewer zones are quick enough to read.
    least_zones: int = 4096


DENSITY = Density()


class Node(NamedTuple):
    zones: int
    # None if it has too many rows to be summed up.
    buckets: Buckets | None
    shift: int = 0
    # None if it is not worth storing.
    data: bytes | None = None


NO_NODE = Node(0, NO_BUCKETS)


def node_of(
    buckets: Buckets,
    zones: int,
    level: int = 0,
    least_shift: int = 0,
    renumbered: Callable[[Buckets], Buckets] = lambda same: same,
) -> Node:
    """`zones` counts the rows that would be read in its place. `renumbered` gives buckets their rows and paths."""
    most = min(zones // (DENSITY.zones_a_bucket << level), DENSITY.most_buckets)
    if buckets.size >= _SAMPLE_SHARE * DENSITY.least_zones:
        # A sample tells how fine it can be, which spares one of two passes over all zones.
        sample = buckets.head(buckets.size // _SAMPLE_SHARE)
        if guess := sample.finest_shift(most // _SAMPLE_SHARE):
            buckets = buckets.merged(least_shift := max(guess - 1, least_shift))
    shift = buckets.finest_shift(most) if zones >= DENSITY.least_zones else None
    if shift is None:
        is_small = buckets.size <= max(DENSITY.least_zones, DENSITY.most_buckets)
        return Node(zones, renumbered(buckets) if is_small else None, least_shift)
    buckets = renumbered(buckets.merged(shift := max(shift, least_shift)))
    return Node(zones, buckets, shift, first_frame(_batch_of(buckets)))


class PyramidWriter:
    def __init__(self, append: Callable[[bytes], Extent]) -> None:
        self._append = append
        self._rows: list[tuple[int, ...]] = []
        # By level: how many nodes there were, and those that wait for their siblings.
        self._counts: list[int] = []
        self._waiting: list[list[Node]] = []

    def add(self, node: Node, level: int = 0) -> None:
        """Takes the node of each row group in turn."""
        if level == len(self._counts):
            self._counts.append(0)
            self._waiting.append([])
        if node.data is not None:
            self._rows.append((level, self._counts[level], node.shift, *self._append(node.data)))
        self._counts[level] += 1
        self._waiting[level].append(node._replace(data=None))
        if len(self._waiting[level]) == CHILDREN:
            self._join(level)

    def finish(self) -> pa.Table:
        """The table `pyramid`."""
        level = 0
        while level < len(self._counts) and self._counts[level] > 1:
            if self._waiting[level]:
                self._join(level)
            level += 1
        return tables.PYRAMID.of_rows([dict(zip(tables.PYRAMID.names, row, strict=True)) for row in self._rows])

    def _join(self, level: int) -> None:
        children, self._waiting[level] = self._waiting[level], []
        zones, known = sum(child.zones for child in children), [c.buckets for c in children if c.buckets is not None]
        if len(known) < len(children):
            return self.add(Node(zones, None), level + 1)
        shift = max(child.shift for child in children)
        return self.add(node_of(Buckets.joined(known), zones, level + 1, shift), level + 1)


def buckets_in(table: pa.Table) -> Buckets:
    """Of a stored node. Its `rows` are still to be found from its paths."""
    paths, steps_ns, durations_ns, counts = (to_numpy(column) for column in table.columns[:4])
    values = None
    if table["last"].null_count < table.num_rows:
        values = np.stack([table[name].to_numpy() for name in _VALUES])
    return Buckets(paths, paths, np.cumsum(steps_ns), durations_ns, counts, values)


def _batch_of(buckets: Buckets) -> pa.RecordBatch:
    floats = [nulls(buckets.size, pa.float64())] * 3 if buckets.values is None else buckets.values
    steps_ns = buckets.starts_ns.copy()
    steps_ns[1:] -= buckets.starts_ns[:-1]
    columns = [buckets.paths.astype(np.int32, copy=False), steps_ns, buckets.durations_ns, buckets.zones, *floats]
    return pa.record_batch(columns, schema=tables.BUCKETS.schema)
