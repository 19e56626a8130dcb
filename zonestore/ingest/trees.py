"""Turns the sorted zones of an import into trees: gives each its depth, and the lane in which it is stored."""

from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import pairwise, starmap
from typing import Any

import numpy as np
import pyarrow as pa

from zonestore.ingest import _nesting
from zonestore.ingest.layout import Lane, Layout, Nesting
from zonestore.ingest.report import Report
from zonestore.model import conventions
from zonestore.model.times import LATEST, OPEN
from zonestore.model.warnings import Problem
from zonestore.native.arrays import Ints, Mask, run_starts, to_numpy, unique
from zonestore.runtime.sort import Sorter

TREE_KEY = "tree key"
# Bazel writes one zone for many short ones, across whatever lay between them.
_MERGED_EVENTS = r"^merged \d+ events$"


def placed_by_tree(zones: pa.Table, tree_starts_ns: Ints) -> pa.Table:
    """Zones that sort by the start of their root, so that trees which overlap are not shuffled together."""
    own = zones.append_column("own start", zones["start_ns"])
    return own.set_column(own.column_names.index("start_ns"), "start_ns", pa.array(tree_starts_ns))


def stored_lanes(zones: pa.Table) -> Ints:
    return to_numpy(zones["stored lane" if "stored lane" in zones.column_names else "lane"])


def in_call_order(parents: Ints, starts_ns: Ints) -> tuple[Ints, Ints, Ints]:
    """For rows with parents, or -1: each one's place, depth and root. A place is -1 where parents form a circle."""
    return _nesting.walk(parents, np.argsort(starts_ns, kind="stable"))


class Trees:
    def __init__(
        self, layout: Layout, lanes: list[Lane], labels: pa.Table, label_of: Ints | None, report: Report
    ) -> None:
        self._lanes = lanes
        self._labels = labels
        self._report = report
        self._nesting = layout.nesting
        self._reported = layout.reports_overlaps
        self._label_of = label_of
        # By the numbers that the zones were added with.
        self._leaf = to_numpy(labels["leaf"])[slice(None) if label_of is None else label_of]

    def of_keys(self, zones: Sorter) -> Iterator[pa.Table]:
        """Nests the zones that share a key by time. They are left to be sorted into their lanes."""
        nester, count, last_key, parity = _nesting.Nester(), 0, None, 0
        root_start_ns = root_order = 0
        by_time = np.full(2, Nesting.CONTAINED, np.int8)
        for batch in zones.sorted(None, lambda table, rows: [_longest_first(to_numpy(table["duration_ns"])[rows])]):
            keys, starts = to_numpy(batch[TREE_KEY]), to_numpy(batch["start_ns"])
            # To the nester, each key is another lane than the one before.
            changes = np.append(keys[0] != last_key, keys[1:] != keys[:-1])
            lanes = ((parity + np.cumsum(changes)) % 2).astype(np.int32)
            depths, _ = self._nest(nester, batch, lanes, by_time)
            roots = np.maximum.accumulate(np.where(depths == 0, np.arange(len(keys)), -1))
            root_starts = np.where(roots >= 0, starts[roots], root_start_ns)
            # Keys are hashes, so trees that start together go by the order of their roots in the file.
            root_orders = np.where(roots >= 0, to_numpy(batch["order"])[roots], root_order)
            batch = batch.drop_columns([TREE_KEY, "order", "depth"]).append_column("depth", pa.array(depths))
            batch = batch.append_column("root order", [root_orders])
            yield placed_by_tree(batch.append_column("order", [count + np.arange(len(keys))]), root_starts)
            count, last_key, parity = count + len(keys), keys[-1], lanes[-1]
            root_start_ns, root_order = root_starts[-1], root_orders[-1]

    def detach_crossing(self, zones: Sorter) -> None:
        """Rows that were only presumed to share a thread cannot, if they cross each other."""
        presumed = np.array([lane.precision_ns is not None for lane in self._lanes], bool)
        if not presumed.any():
            return
        nester, deepest = _nesting.Nester(), np.zeros(len(self._lanes), np.int64)
        for batch in zones.sorted(presumed, self._outer_first):
            lanes = to_numpy(batch["lane"])
            _, crossings = self._nest(nester, batch, lanes, self._nesting)
            np.maximum.at(deepest, lanes[crossings["row"]], crossings["by_ns"])
        crossed = [lane for lane in self._lanes if lane.precision_ns and deepest[lane.id] > lane.precision_ns]
        for lane in crossed:
            lane.nesting = Nesting.DETACHED
        if crossed:
            self._report.notes.append("some rows partly overlap and there is no thread column, so no rows are nested")

    def of_lanes(self, zones: Sorter, wanted: Mask) -> Iterator[pa.Table]:
        """The zones of some lanes in call order, with `depth`, and with `stored lane` where a thread was replaced."""
        nested = self._nested(zones.sorted(wanted, self._outer_first))
        for batch in self._handed_on(nested) if any(lane.heirs for lane in self._lanes) else nested:
            yield batch.drop_columns("order")

    def _nested(self, batches: Iterable[pa.Table]) -> Iterator[pa.Table]:
        nester = _nesting.Nester()
        for batch in batches:
            if "own start" in batch.column_names:
                own = batch["own start"].fill_null(batch["start_ns"])
                batch = batch.set_column(batch.column_names.index("start_ns"), "start_ns", own)
            depths, crossings = self._nest(nester, batch, to_numpy(batch["lane"]), self._nesting)
            crossed = crossings["earlier_label"]
            if self._label_of is not None:
                labels, crossed = self._label_of[to_numpy(batch["label"])], self._label_of[crossed]
                batch = batch.set_column(batch.column_names.index("label"), "label", [labels])
            if len(crossings):
                self._report_overlaps(batch, crossings["row"], crossed)
            kept = [name for name in batch.column_names if name not in ("own start", "root order", "depth")]
            yield batch.select(kept).append_column("depth", pa.array(depths))

    def _nest(self, nester: _nesting.Nester, zones: pa.Table, lanes: Ints, nesting: Ints) -> tuple[Ints, Any]:
        labels, starts, durations = (to_numpy(zones[name]) for name in ("label", "start_ns", "duration_ns"))
        stated = to_numpy(zones["depth"]) if "depth" in zones.column_names else np.zeros(len(lanes), np.int32)
        return nester.nest(lanes, labels, stated, starts, durations, nesting, self._leaf.view(np.uint8))

    def _outer_first(self, zones: pa.Table, rows: Ints) -> list[Ints | Mask]:
        lanes, labels, durations = (to_numpy(zones[name])[rows] for name in ("lane", "label", "duration_ns"))
        by_time = self._nesting[lanes] == Nesting.CONTAINED
        roots = [to_numpy(zones["root order"])[rows]] if "root order" in zones.column_names else []
        return [_longest_first(durations) * by_time, self._leaf[labels] & by_time, *roots]

    @cached_property
    def _overlap_by_design(self) -> Mask:
        """A range begins and ends within Python calls. Annotations are made up afterwards, and often padded."""
        made_up = (("name", _MERGED_EVENTS), ("role", "^annotation$"))
        found = [conventions.matching(self._labels, *pattern) for pattern in made_up]
        return np.logical_or.reduce([conventions.python_frames(self._labels), *found])

    def _report_overlaps(self, zones: pa.Table, rows: Ints, crossed_labels: Ints) -> None:
        lanes, labels, starts = (to_numpy(zones[name])[rows] for name in ("lane", "label", "start_ns"))
        usual = self._overlap_by_design[labels] | self._overlap_by_design[crossed_labels] | ~self._reported[lanes]
        if len(found := unique(rows[~usual])):
            first = usual.argmin()
            name = self._labels["name"][labels[first]].as_py()
            self._report.warn(Problem.PARTIAL_OVERLAP, len(found), example=name, position=f"at {starts[first]} ns")

    def _handed_on(self, batches: Iterable[pa.Table]) -> Iterator[pa.Table]:
        """A thread's heir takes over at a zone that nothing holds, other than zones which never ended."""
        # By lane: the number of its current heir, the levels of zones that never end, and those from before that heir.
        reached: dict[int, tuple[int, int, int]] = {}
        for batch in batches:
            lanes, depths = to_numpy(batch["lane"]), to_numpy(batch["depth"]).copy()
            stored, is_open = lanes.copy(), to_numpy(batch["duration_ns"]) == OPEN
            for rows in starmap(slice, pairwise([*run_starts(lanes).tolist(), len(lanes)])):
                if heirs := (lane := self._lanes[lanes[rows.start]]).heirs:
                    turn, opened, inherited = reached.get(lane.id, (0, 0, 0))
                    levels = np.maximum.accumulate(np.append(opened, (depths[rows] + 1) * is_open[rows]))
                    turns = np.searchsorted(heirs.since, to_numpy(batch[heirs.column])[rows], "right") - 1
                    # Names that come after the zones say nothing about when they applied.
                    turns[turns < 0] = len(heirs.since) - 1 if heirs.column == "order" else 0
                    turns = np.maximum.accumulate(np.append(turn, turns * (depths[rows] <= levels[:-1])))
                    left = np.maximum.accumulate(np.where(np.diff(turns) > 0, depths[rows], inherited))
                    stored[rows], depths[rows] = np.array(heirs.lanes)[turns[1:]], np.maximum(depths[rows] - left, 0)
                    reached[lane.id] = int(turns[-1]), int(levels[-1]), int(left[-1])
            yield batch.drop_columns("depth").append_column("depth", [depths]).append_column("stored lane", [stored])


def _longest_first(durations_ns: Ints) -> Ints:
    return np.where(durations_ns == OPEN, -LATEST, -durations_ns)
