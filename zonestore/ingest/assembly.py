"""The last stage of an import: nested zones are cut into row groups, linked and handed to the store."""

from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from zonestore.ingest.layout import Layout
from zonestore.ingest.limits import Budget
from zonestore.ingest.links import Linker
from zonestore.ingest.report import Report
from zonestore.model.times import NO_START, UNTIMED
from zonestore.model.warnings import Problem
from zonestore.native.arrays import Ints, contiguous, run_starts, to_arrow, to_numpy
from zonestore.runtime.sort import concat
from zonestore.store.writer import Catalogue, RowGroup, StoreWriter

_TREE_COLUMNS = ("lane", "label", "depth", "start_ns", "duration_ns")
_LINK_COLUMNS = ("link", "end_link", "launch_lane", "launch_ns", "stored lane")


class Linking(NamedTuple):
    """See the attributes `earliest_launcher` and `links_by_process` of `Ingest`."""

    earliest: bool
    by_process: bool


class Assembly:
    def __init__(
        self,
        writer: StoreWriter,
        describe: Callable[[], tuple[Layout, Catalogue]],
        budget: Budget,
        linking: Linking,
        report: Report,
    ) -> None:
        self._linking = linking
        self._report = report
        self.writer = writer
        self._describe = describe
        self._budget = budget
        self._linker = Linker(budget.link_bytes)
        self._pending: list[pa.Table] = []
        self._pending_rows = self._pending_bytes = 0
        self._next_id = 0

    def add(self, zones: pa.Table) -> None:
        self._pending.append(zones)
        self._pending_rows += zones.num_rows
        self._pending_bytes += zones.nbytes
        if self._pending_rows >= self._budget.group_rows or self._pending_bytes >= self._budget.group_bytes:
            self.flush()

    def flush(self) -> None:
        if not self._pending_rows:
            return
        zones = concat(self._pending)
        groups = max(self._pending_rows // self._budget.group_rows, self._pending_bytes // self._budget.group_bytes, 1)
        self._pending, self._pending_rows, self._pending_bytes = [], 0, 0
        layout, catalogue = self._describe()
        cuts = {zones.num_rows * group // groups for group in range(groups + 1)}
        # A group is of one recording, so that it has one clock, and of one kind, so that launchers precede it.
        lanes = to_numpy(zones["lane"])
        firsts = run_starts(lanes)
        cuts |= set(firsts[run_starts(layout.recording[lanes[firsts]], layout.gpu[lanes[firsts]])].tolist())
        for first, end in pairwise(sorted(cuts)):
            self._write(zones.slice(first, end - first), layout, catalogue)

    def resolve_flows(self, flows: pa.Table) -> pa.Table:
        """Binds flow events to the CPU zones written so far, and returns the pairs of zones that they join."""
        self.flush()
        keys, lanes, times, is_finish, is_step, binds_to_next = map(to_numpy, flows.columns)
        zones = self._linker.by_time(lanes, times)
        zones[binds_to_next] = self._linker.next_to_start(lanes[binds_to_next], times[binds_to_next])
        starts = np.flatnonzero((~is_finish | is_step) & (zones >= 0))
        # A step offers its key just after it has looked for it, so that it finds the event before.
        self._linker.offer(keys[starts], times[starts] + is_step[starts], zones[starts])
        finishes = np.flatnonzero(is_finish & (zones >= 0))
        finishes = finishes[np.argsort(zones[finishes], kind="stable")]
        sources = self._linker.by_key(np.arange(len(finishes)), keys[finishes], times[finishes])
        joined = (sources >= 0) & ~(is_step[finishes] & (sources == zones[finishes]))
        return pa.table({"source_id": sources[joined], "target_id": zones[finishes][joined]})

    def close(self) -> None:
        self._linker.close()
        self.writer.close()

    def _write(self, zones: pa.Table, layout: Layout, catalogue: Catalogue) -> None:
        lanes, labels, depths, starts, durations = (to_numpy(zones[name]) for name in _TREE_COLUMNS)
        columns = {
            name: contiguous(zones[name]) for name in zones.column_names if name not in (*_TREE_COLUMNS, *_LINK_COLUMNS)
        }
        launchers = self._launchers(zones, lanes, starts, layout)
        if launchers is not None:
            columns["launcher_id"] = to_arrow(launchers, launchers >= 0)
        if layout.untimed.any():
            untimed = layout.untimed[lanes]
            columns.setdefault("sequence", to_arrow(starts, untimed))
            starts = np.where(untimed, NO_START, starts)
            durations = np.where(untimed & (durations >= 0), UNTIMED, durations)
        stored = to_numpy(zones["stored lane"]) if "stored lane" in zones.column_names else lanes
        recording = int(layout.recording[lanes[0]])
        span = self.writer.write(
            RowGroup(recording, stored, labels, depths, starts, durations, layout.is_thread, columns), catalogue
        )
        if not layout.gpu[lanes[0]]:
            self._linker.remember(self._next_id, lanes, starts, durations, span)
        self._next_id += len(lanes)

    def _launchers(self, zones: pa.Table, lanes: Ints, starts: Ints, layout: Layout) -> Ints | None:
        """CPU zones offer their keys, and GPU zones find their launcher by key or by time."""
        launchers, gpu = None, layout.gpu[lanes[0]]
        if pairs := [_keys(contiguous(zones[name])) for name in ("link", "end_link") if name in zones.column_names]:
            rows, keys = map(np.concatenate, zip(*pairs, strict=True))
            if self._linking.by_process:
                launchers = self._link_by_process(rows, keys, layout.context[lanes[rows]], starts, layout)
            elif gpu:
                at = np.full_like(starts, NO_START) if self._linking.earliest else starts
                launchers = self._linker.by_key(rows, keys, at)
            else:
                self._linker.offer(keys, starts[rows], self._next_id + rows)
        if gpu and "launch_ns" in zones.column_names:
            found = self._linker.by_time(to_numpy(zones["launch_lane"], -1), to_numpy(zones["launch_ns"], NO_START))
            launchers = found if launchers is None else np.where(launchers >= 0, launchers, found)
        return launchers

    def _link_by_process(self, rows: Ints, keys: Ints, contexts: Ints, starts: Ints, layout: Layout) -> Ints | None:
        launchers = np.full(len(starts), -1, np.int64)
        for context in np.unique(contexts).tolist():
            own_rows, own_keys = rows[contexts == context], keys[contexts == context]
            if (processes := layout.processes_of(context)) is None:
                self._linker.offer(own_keys, starts[own_rows], self._next_id + own_rows, context)
                continue
            launchers[own_rows], doubtful = self._linker.by_key_among(processes, own_keys, starts[own_rows])
            self._report.warn(
                Problem.AMBIGUOUS_LAUNCHER, int(doubtful.sum()), example=f"id {own_keys[doubtful.argmax()]}"
            )
        return launchers if launchers.max() >= 0 else None


def _keys(column: pa.Array) -> tuple[Ints, Ints]:
    """The rows that have keys, and those keys. A row has at most one, or a list."""
    if pa.types.is_integer(column.type):
        return np.flatnonzero(to_numpy(column.is_valid())), to_numpy(column.drop_null())
    return to_numpy(pc.list_parent_indices(column)), to_numpy(column.flatten())
