"""Allocations: pairs each with its free, in order of time or, if very many are alive at once, in order of address."""

from itertools import chain

import numpy as np
import pyarrow as pa

from zonestore.ingest._nesting import next_equal
from zonestore.ingest.columns import Column, checked_times
from zonestore.ingest.further import FurtherLayer, Places
from zonestore.ingest.report import Report
from zonestore.model.layers import ALLOCATIONS
from zonestore.model.times import LOST, OPEN
from zonestore.native.arrays import Ints, concat, to_numpy
from zonestore.runtime.sort import as_keys

# Sets the addresses of two pools further apart than any address space reaches.
_POOL_STRIDE = np.uint64(0x9E3779B97F4A7C15)
# A sort needs a first key. This one is equal for all events.
_ALL = "all"
_OF_EVENTS = ["stack", "is_end", _ALL]


class Allocations(FurtherLayer):
    """A label is a pool of one process. A reader that knows each block's life uses `add_zones`."""

    def __init__(self, report: Report, places: Places) -> None:
        super().__init__(ALLOCATIONS, report, places)
        self._by_time = self.budget.sorter(_ALL)

    def close(self) -> None:
        self._by_time.close()
        super().close()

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
        events = events.append_column("stack", [as_keys(keys.view(np.int64))])
        self._by_time.add(events.append_column(_ALL, [np.zeros(len(keys), np.int32)]))

    def _pair(self) -> None:
        batches, alive = self._by_time.sorted(), list[pa.Table]()
        for events in batches:
            alive = [self._add_freed([*alive, events])]
            if len(alive[0]) > self.budget.group_rows:
                break
        else:
            self._add_unfreed(alive)
            return self._by_time.close()
        for events in chain(alive, batches):
            self._edges.add(events)
        self._by_time.close()
        alive = []
        for events in self._edges.sorted():
            unfreed = self._add_freed([*alive, events])
            may_be_freed = to_numpy(unfreed["stack"]) == events["stack"][-1].as_py()
            alive = [unfreed.filter(may_be_freed)]
            self._add_unfreed([unfreed.filter(~may_be_freed)])
        self._add_unfreed(alive)
        return self._edges.close()

    def _add_freed(self, pieces: list[pa.Table]) -> pa.Table:
        """Adds the blocks whose address comes again, and returns the other allocations. Each address's are in order."""
        events = concat(pieces)
        keys, times, is_free = (to_numpy(events[name]) for name in ("stack", "start_ns", "is_end"))
        following = next_equal(keys)
        rows = np.flatnonzero(~is_free & (following >= 0))
        is_freed = is_free[following[rows]]
        self.report.skip("frees of blocks from before the recording", int(is_free.sum() - is_freed.sum()))
        self.report.skip("missing frees of addresses that were allocated again", int((~is_freed).sum()))
        durations = np.where(is_freed, times[following[rows]] - times[rows], LOST)
        self._add_blocks(events.drop_columns(_OF_EVENTS).take(rows), durations)
        return events.take(np.flatnonzero(~is_free & (following < 0)))

    def _add_unfreed(self, pieces: list[pa.Table]) -> None:
        for events in pieces:
            self._add_blocks(events.drop_columns(_OF_EVENTS), np.full(len(events), OPEN))

    def _add_blocks(self, blocks: pa.Table, durations_ns: Ints) -> None:
        if len(blocks):
            self._zones.add(checked_times(blocks.append_column("duration_ns", [durations_ns]), self.report))
