"""Allocations: pairs each with its free, through the external sort."""

from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa

from zonestore.ingest.columns import Column, checked_times
from zonestore.ingest.further import FurtherLayer, Places
from zonestore.ingest.report import Report
from zonestore.model.layers import ALLOCATIONS
from zonestore.model.times import LOST, OPEN
from zonestore.model.warnings import Problem
from zonestore.native.arrays import concat, to_numpy

# Sets the addresses of two pools further apart than any address space reaches.
_POOL_STRIDE = np.uint64(0x9E3779B97F4A7C15)


class Allocations(FurtherLayer):
    """A label is a pool of one process. A reader that knows each block's life uses `add_zones`."""

    def __init__(self, report: Report, places: Places) -> None:
        super().__init__(ALLOCATIONS, report, places)

    def add_events(
        self,
        lane: Column,
        pool: Column,
        time_ns: Column,
        address: Column,
        is_free: Column,
        space: Column = None,
        **columns: Column,
    ) -> None:
        """Allocations and frees in any order. A block has the lane, the pool and the columns of its allocation.

        Where a free does not say which pool it is of, `space` numbers the sets of pools that share their addresses.
        """
        own = {"lane": lane, "label": pool, "start_ns": time_ns, "address": address, "is_end": is_free}
        events = self._numbered(self._batch(own | columns))
        spaces = to_numpy(events["label"]) if space is None else space
        keys = to_numpy(events["address"]) + spaces.astype(np.uint64) * _POOL_STRIDE
        # The sort keeps the largest int64 for itself.
        self._edges.add(events.append_column("stack", [np.minimum(keys.view(np.int64), 2**63 - 2)]))

    def _pair(self) -> None:
        for blocks in _blocks(self._edges.sorted(), self.report):
            self._zones.add(checked_times(blocks, self.report))
        self._edges.close()


def _blocks(batches: Iterable[pa.Table], report: Report) -> Iterator[pa.Table]:
    """From events that are sorted by address and time."""
    waiting: pa.Table | None = None
    for batch in batches:
        events = concat([waiting, batch]) if waiting else batch
        is_settled = events["is_end"][-1].as_py()
        waiting = None if is_settled else events[-1:]
        yield _paired(events, len(events) - (not is_settled), report)
    if waiting:
        yield _paired(waiting, 1, report)


def _paired(events: pa.Table, count: int, report: Report) -> pa.Table:
    """The blocks of the first events."""
    keys, times, is_free = (to_numpy(events[name]) for name in ("stack", "start_ns", "is_end"))
    rows = np.flatnonzero(~is_free[:count])
    following = np.minimum(rows + 1, len(keys) - 1)
    has_next = (following > rows) & (keys[following] == keys[rows])
    is_freed = has_next & is_free[following]
    report.skip("frees of blocks from before the recording", int(is_free.sum() - is_freed.sum()))
    if len(lost := rows[has_next & ~is_freed]):
        report.warn(Problem.FREE_LOST, len(lost), position=f"at {times[lost[0]]} ns")
    durations = np.select([is_freed, has_next], [times[following] - times[rows], LOST], OPEN)
    return events.drop_columns(["stack", "is_end"]).take(rows).append_column("duration_ns", [durations])
