"""The last stage of an import: nested zones are cut into row groups, linked and handed to the store."""

from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from zonestore.ingest.label_args import LabelArgs
from zonestore.ingest.layout import Layout
from zonestore.ingest.limits import Budget
from zonestore.ingest.links import Linker
from zonestore.ingest.report import Report
from zonestore.ingest.sparse import SparseColumns
from zonestore.ingest.trees import stored_lanes
from zonestore.model.times import NO_START, UNTIMED
from zonestore.model.warnings import Problem
from zonestore.native.arrays import (
    Ints,
    Runs,
    chained,
    contiguous,
    run_starts,
    slices_of,
    text_sizes,
    to_arrow,
    to_numpy,
    unique,
)
from zonestore.runtime.sort import widened
from zonestore.store.segments import Catalogue, RowGroup, SegmentWriter

_TREE_COLUMNS = ("lane", "label", "depth", "start_ns", "duration_ns")
_LINK_COLUMNS = ("link", "end_link", "launch_lane", "launch_ns", "stored lane")
_FULL = 0.75
# The arguments of labels take memory only in the few queries that read arguments, and none in the import.
_LABEL_ARGS_DISCOUNT = 8
# A reader makes whole columns of the sparse ones.
_MOST_SPARSE_CELLS = 1 << 24


class Linking(NamedTuple):
    """See the attributes `earliest_launcher` and `links_by_process` of `Ingest`."""

    earliest: bool
    by_process: bool


class Cut(NamedTuple):
    """The zones of one row group."""

    group: int
    first_id: int
    zones: pa.Table
    layout: Layout
    catalogue: Catalogue


class Assembly:
    def __init__(
        self,
        writer: SegmentWriter,
        describe: Callable[[], tuple[Layout, Catalogue]],
        budget: Budget,
        linking: Linking,
        sparse: SparseColumns,
        label_args: LabelArgs,
    ) -> None:
        self._sparse = sparse
        self._label_args = label_args
        self._linking = linking
        self.writer = writer
        self._describe = describe
        self._budget = budget
        self.linker = Linker(writer, budget.link_bytes)
        self._pending: list[pa.Table] = []
        self._pending_rows = self._pending_bytes = 0
        self._next_group = self._next_id = 0
        self._last_on_gpu = False
        # By row group and context: how many zones have several possible launchers, and the key of one.
        self._doubts: dict[tuple[int, int], tuple[int, int]] = {}
        # Is shown each row group in turn.
        self.on_cut: Callable[[Cut], None] | None = None
        # Tasks tell it the first id of a group of GPU zones, their launchers, and the keys of those that have one.
        self.on_launches: Callable[[int, Ints, Ints], None] | None = None

    def add(self, zones: pa.Table) -> None:
        self._pending.append(zones)
        self._pending_rows += zones.num_rows
        self._pending_bytes += zones.nbytes + self._label_args.bytes_of(zones) // _LABEL_ARGS_DISCOUNT
        # A batch that nearly fills a row group becomes one without being copied.
        if self._pending_groups() >= _FULL:
            self._flush()

    def settle(self, report: Report) -> None:
        """Waits until all zones so far are in the file."""
        self._flush()
        self.writer.wait()
        for _, (count, key) in sorted(self._doubts.items()):
            report.warn(Problem.AMBIGUOUS_LAUNCHER, count, example=f"id {key}")
        self._doubts.clear()

    def close(self) -> None:
        self.writer.close()
        self.linker.close()

    def _pending_groups(self) -> float:
        room = widened(self._budget.group_bytes, self._pending[-1])
        cells = self._pending_rows * self._sparse.count
        return max(self._pending_rows / self._budget.group_rows, self._pending_bytes / room, cells / _MOST_SPARSE_CELLS)

    def _flush(self) -> None:
        if not self._pending_rows:
            return
        zones = chained(self._pending)
        groups = max(int(self._pending_groups()), 1)
        self._pending, self._pending_rows, self._pending_bytes = [], 0, 0
        layout, catalogue = self._describe()
        cuts = {zones.num_rows * group // groups for group in range(groups + 1)}
        cuts |= self._cuts_by_names(to_numpy(zones["label"]), catalogue.labels["name"])
        # A group is of one recording, so that it has one clock, and of one kind, so that launchers precede it.
        lanes = to_numpy(zones["lane"])
        firsts = run_starts(lanes)
        cuts |= set(firsts[run_starts(layout.recording[lanes[firsts]], layout.gpu[lanes[firsts]])].tolist())
        for first, end in pairwise(sorted(cuts)):
            on_gpu = layout.gpu[lanes[first]]
            # No group is prepared beside one of the other kind: it would find launchers or not, as the threads run.
            if on_gpu != self._last_on_gpu:
                self.writer.wait()
            self._last_on_gpu = on_gpu
            cut = Cut(self._next_group, self._next_id, zones.slice(first, end - first), layout, catalogue)
            self.writer.write(partial(self._prepare, cut))
            if self.on_cut:
                self.on_cut(cut)
            self._next_group, self._next_id = self._next_group + 1, self._next_id + end - first

    def _cuts_by_names(self, labels: Ints, names: pa.ChunkedArray) -> set[int]:
        """A row group holds each of its names, for other Parquet readers."""
        most = self._budget.name_bytes
        if names.nbytes > most and (sizes := text_sizes(names))[unique(labels)].sum() > most:
            return {rows.start for rows in slices_of(sizes[labels], most)}
        return set()

    def _prepare(self, cut: Cut) -> RowGroup:
        zones, layout = cut.zones, cut.layout
        lanes, labels, depths, starts, durations = (to_numpy(zones[name]) for name in _TREE_COLUMNS)
        columns = {
            name: contiguous(zones[name]) for name in zones.column_names if name not in (*_TREE_COLUMNS, *_LINK_COLUMNS)
        }
        launchers = self._launchers(cut, lanes, starts)
        if launchers is not None:
            columns["launcher_id"] = to_arrow(launchers, launchers >= 0)
        if layout.untimed.any():
            untimed = layout.untimed[lanes]
            columns.setdefault("sequence", to_arrow(starts, untimed))
            starts = np.where(untimed, NO_START, starts)
            durations = np.where(untimed & (durations >= 0), UNTIMED, durations)
        runs = Runs.of(lanes)
        self.linker.remember(cut.group, cut.first_id, runs, durations, on_gpu=bool(layout.gpu[lanes[0]]))
        stored = Runs.of(stored_lanes(zones)) if "stored lane" in zones.column_names else runs
        recording = int(layout.recording[lanes[0]])
        return RowGroup(
            cut.catalogue,
            recording,
            stored,
            labels,
            depths,
            starts,
            durations,
            layout.is_thread,
            self._sparse.unpacked(columns),
        )

    def _launchers(self, cut: Cut, lanes: Ints, starts: Ints) -> Ints | None:
        """CPU zones offer their keys, and GPU zones find their launcher by key or by time."""
        zones, launchers, gpu = cut.zones, None, cut.layout.gpu[lanes[0]]
        rows = keys = np.empty(0, np.int64)
        if pairs := [_keys(contiguous(zones[name])) for name in ("link", "end_link") if name in zones.column_names]:
            rows, keys = map(np.concatenate, zip(*pairs, strict=True))
            if self._linking.by_process:
                launchers = self._link_by_process(cut, rows, keys, cut.layout.context[lanes[rows]], starts)
            elif gpu:
                at = np.full_like(starts, NO_START) if self._linking.earliest else starts
                launchers = self.linker.by_key(rows, keys, at)
            else:
                self.linker.offer(cut.group, keys, starts[rows], cut.first_id + rows)
        if gpu and "launch_ns" in zones.column_names:
            found = self.linker.by_time(to_numpy(zones["launch_lane"], -1), to_numpy(zones["launch_ns"], NO_START))
            launchers = found if launchers is None else np.where(launchers >= 0, launchers, found)
        if self.on_launches and launchers is not None:
            self.on_launches(cut.first_id, launchers, keys[launchers[rows] >= 0])
        return launchers

    def _link_by_process(self, cut: Cut, rows: Ints, keys: Ints, contexts: Ints, starts: Ints) -> Ints | None:
        launchers = np.full(len(starts), -1, np.int64)
        for context in unique(contexts).tolist():
            own_rows, own_keys = rows[contexts == context], keys[contexts == context]
            if (processes := cut.layout.processes_of(context)) is None:
                self.linker.offer(cut.group, own_keys, starts[own_rows], cut.first_id + own_rows, context)
                continue
            launchers[own_rows], doubtful = self.linker.by_key_among(processes, own_keys, starts[own_rows])
            self._doubts[cut.group, context] = int(doubtful.sum()), int(own_keys[doubtful.argmax()])
        return launchers if launchers.max() >= 0 else None


def _keys(column: pa.Array) -> tuple[Ints, Ints]:
    """The rows that have keys, and those keys. A row has at most one, or a list."""
    if pa.types.is_integer(column.type):
        return np.flatnonzero(to_numpy(column.is_valid())), to_numpy(column.drop_null())
    return to_numpy(pc.list_parent_indices(column)), to_numpy(column.flatten())
