"""Flow events, which wait in a temporary file until the zones that they bind to are written."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from zonestore.ingest._flows import FINISH, LAUNCH, REPEAT, START, STEP, Joiner
from zonestore.ingest.limits import Budget
from zonestore.ingest.links import Linker, edge_table
from zonestore.ingest.report import Report
from zonestore.model.times import NO_START
from zonestore.native.arrays import Ints, Mask, concat, split_by, to_numpy, unique
from zonestore.runtime.spill import Spill, Spilled

FLOW_EVENTS = {"key": pa.int64(), "lane": pa.int32(), "time_ns": pa.int64()} | dict.fromkeys(
    ("is_finish", "is_step", "binds_to_next"), pa.bool_()
)
# For `Report.skip`: those that lack a half, or whose half finds no zone.
UNBOUND = "unbound flows"
# Each batch reads the row groups around it back, so it should span several.
_GROUPS_A_BATCH = 2


class Flows:
    def __init__(self, budget: Budget, report: Report) -> None:
        self._budget = budget
        self._report = report
        self._spill = Spill(budget.link_bytes)
        self._batches: list[Spilled] = []
        self._pending: list[pa.Table] = []
        self._pending_rows = self._sorted_rows = 0
        self._repeats: list[Spilled] = []
        self._by_key = budget.sorter("key")
        # By the first id of a row group of GPU zones: their launchers, and the keys that led to those.
        self._launchers: dict[int, Spilled] = {}
        self._launch_keys: dict[int, Spilled] = {}

    def __bool__(self) -> bool:
        return bool(self._batches or self._pending_rows or self._repeats)

    def add(self, events: pa.Table) -> None:
        self._pending.append(events)
        self._pending_rows += events.num_rows
        if self._pending_rows >= _GROUPS_A_BATCH * self._budget.group_rows:
            self._set_aside()

    def add_repeats(self, links: Ints) -> None:
        """For flows that lead from a launcher to its work, the `link` of both. They are only counted if it fails."""
        self._repeats.append(self._spill.put(pa.table({"key": unique(links)})))

    def offer_starts(self, linker: Linker, next_group: int, on_gpu: Mask) -> None:
        """Once the CPU zones are written. Starts offer their keys in order, which narrows a search."""
        self._set_aside()
        self._bind(linker, on_gpu, to_gpu=False)
        for rows in self._by_key.sorted() if on_gpu.any() else ():
            keys, times, kinds, zones = _columns(rows)
            offered = (kinds != FINISH) & (zones >= 0)
            linker.offer(next_group, keys[offered], times[offered], zones[offered])

    def note_launches(self, first_id: int, launchers: Ints, keys: Ints) -> None:
        """Several tasks may call it at once."""
        self._launch_keys[first_id] = self._spill.put_now(pa.table({"key": unique(keys)}))
        if self._batches:
            self._launchers[first_id] = self._spill.put_now(pa.table({"id": launchers}))

    def resolve(self, linker: Linker, on_gpu: Mask) -> pa.Table:
        """Once all zones are written: the pairs of them that flows join."""
        if on_gpu.any():
            self._bind(linker, on_gpu, to_gpu=True)
        self._note(LAUNCH, [load for _, load in sorted(self._launch_keys.items())])
        self._note(REPEAT, self._repeats)
        return edge_table((self._kept(linker, pairs) for pairs in self._pairs()), self._budget)

    def close(self) -> None:
        self._by_key.close()
        self._spill.close()

    def _set_aside(self) -> None:
        if self._pending_rows:
            self._batches.append(self._spill.put(concat(self._pending)))
        self._pending, self._pending_rows = [], 0

    def _bind(self, linker: Linker, on_gpu: Mask, *, to_gpu: bool) -> None:
        wanted = np.append(on_gpu, False) == to_gpu
        for events in (load() for load in self._batches):
            own = events.filter(wanted[to_numpy(events["lane"], -1)])
            keys, lanes, times, is_finish, is_step, to_next = map(to_numpy, own.columns)
            zones = linker.by_time(lanes, times, on_gpu=to_gpu)
            zones[to_next] = linker.next_to_start(lanes[to_next], times[to_next], on_gpu=to_gpu)
            self._sort(keys, times, np.select([is_step, is_finish], [STEP, FINISH], START), zones)

    def _note(self, kind: int, batches: list[Spilled]) -> None:
        """Each kind has a time of its own before all events, since equal times are slow to sort."""
        for keys in (to_numpy(load()["key"]) for load in batches):
            self._sort(keys, np.full(len(keys), NO_START + kind), np.full(len(keys), kind), np.full(len(keys), -1))

    def _sort(self, keys: Ints, times_ns: Ints, kinds: Ints, zones: Ints) -> None:
        order = self._sorted_rows + np.arange(len(keys))
        self._sorted_rows += len(keys)
        rows = {"key": keys, "start_ns": times_ns, "kind": kinds.astype(np.int8), "zone": zones, "order": order}
        self._by_key.add(pa.table(rows))

    def _pairs(self) -> Iterator[NDArray[Any]]:
        joiner = Joiner()
        for rows in self._by_key.sorted():
            yield joiner.join(*_columns(rows))
        yield joiner.rest()
        self._report.skip(UNBOUND, joiner.halves)

    def _kept(self, linker: Linker, pairs: NDArray[Any]) -> Ints:
        """The ids of sources and of targets, as two rows. What only repeats a launch is left out without a word."""
        sources, targets = pairs["source"], pairs["target"]
        bound = (sources >= 0) & (targets >= 0)
        early = np.flatnonzero(bound & (pairs["is_early"] != 0))
        possible = bound.copy()
        possible[early] = linker.times_of(sources[early])[0] <= linker.times_of(targets[early])[1]
        repeats = bound & ((self._launchers_of(targets) == sources) | (self._launchers_of(sources) == targets))
        self._report.skip(UNBOUND, (~possible & ~repeats & (pairs["is_launch"] == 0)).sum())
        self._report.skip("flows within one zone", (possible & (sources == targets)).sum())
        return np.stack([sources, targets])[:, possible & ~repeats & (sources != targets)]

    def _launchers_of(self, ids: Ints) -> Ints:
        found, first_ids = np.full(len(ids), -1, np.int64), sorted(self._launchers)
        groups = np.searchsorted(first_ids, ids, "right") - 1
        for rows in split_by(groups[groups >= 0], np.flatnonzero(groups >= 0)):
            first_id = first_ids[groups[rows[0]]]
            launchers = np.append(to_numpy(self._launchers[first_id]()["id"]), -1)
            found[rows] = launchers.take(ids[rows] - first_id, mode="clip")
        return found


def _columns(rows: pa.Table) -> Iterator[Ints]:
    return map(to_numpy, rows.select(["key", "start_ns", "kind", "zone"]).columns)
