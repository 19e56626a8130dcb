"""Flow events, which wait in a temporary file until the zones that they bind to are written."""

from collections.abc import Iterator
from contextlib import closing

import numpy as np
import pyarrow as pa

from zonestore.ingest.limits import Budget
from zonestore.ingest.links import Linker
from zonestore.native.arrays import Ints, concat, to_numpy
from zonestore.runtime.spill import Spill, Spilled

FLOW_EVENTS = {"key": pa.int64(), "lane": pa.int32(), "time_ns": pa.int64()} | dict.fromkeys(
    ("is_finish", "is_step", "binds_to_next"), pa.bool_()
)
# Each batch reads the row groups around it back, so it should span several.
_GROUPS_A_BATCH = 2


class Flows:
    def __init__(self, budget: Budget) -> None:
        self._budget = budget
        self._spill = Spill(budget.link_bytes)
        self._batches: list[Spilled] = []
        self._pending: list[pa.Table] = []
        self._pending_rows = 0

    def __bool__(self) -> bool:
        return bool(self._batches or self._pending_rows)

    def add(self, events: pa.Table) -> None:
        self._pending.append(events)
        self._pending_rows += events.num_rows
        if self._pending_rows >= _GROUPS_A_BATCH * self._budget.group_rows:
            self._set_aside()

    def resolve(self, linker: Linker, next_group: int) -> pa.Table:
        """Binds the events to the CPU zones that are in the file, and returns the pairs of zones that they join."""
        self._set_aside()
        finishes = list(self._bind(linker, next_group))
        pairs = np.hstack([_joined(linker, load()) for load in finishes])
        order = np.argsort(pairs[1], kind="stable")
        return pa.table({"source_id": pairs[0, order], "target_id": pairs[1, order]})

    def close(self) -> None:
        self._spill.close()

    def _set_aside(self) -> None:
        if self._pending_rows:
            self._batches.append(self._spill.put(concat(self._pending)))
        self._pending, self._pending_rows = [], 0

    def _bind(self, linker: Linker, next_group: int) -> Iterator[Spilled]:
        """Yields the finishes with their zones. The starts then offer their keys in order, which narrows a search."""
        added = 0
        with closing(self._budget.sorter("key")) as offers:
            for load in self._batches:
                keys, lanes, times, is_finish, is_step, binds_to_next = map(to_numpy, load().columns)
                zones = linker.by_time(lanes, times)
                zones[binds_to_next] = linker.next_to_start(lanes[binds_to_next], times[binds_to_next])
                bound = {"key": keys, "id": zones}
                # A step offers its key just after it has looked for it, so that it finds the event before.
                starts = bound | {"start_ns": times + is_step, "order": added + np.arange(len(keys))}
                offers.add(pa.table(starts).filter((~is_finish | is_step) & (zones >= 0)))
                finishes = pa.table(bound | {"time_ns": times, "is_step": is_step})
                yield self._spill.put(finishes.filter(is_finish & (zones >= 0)))
                added += len(keys)
            for batch in offers.sorted():
                linker.offer(next_group, to_numpy(batch["key"]), to_numpy(batch["start_ns"]), to_numpy(batch["id"]))


def _joined(linker: Linker, finishes: pa.Table) -> Ints:
    """The ids of sources and of targets, as two rows."""
    keys, targets, times, is_step = map(to_numpy, finishes.columns)
    sources = linker.by_key(np.arange(len(keys)), keys, times)
    return np.array([sources, targets])[:, (sources >= 0) & ~(is_step & (sources == targets))]
