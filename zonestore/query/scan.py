"""Finds the zones of a selection in one part, reading only the row groups that the indexes allow."""

from collections.abc import Callable, Iterable, Iterator
from copy import copy
from dataclasses import dataclass
from functools import cached_property, partial, reduce
from math import ceil, floor
from operator import and_
from typing import TYPE_CHECKING, TypeVar

import numpy as np
import pyarrow as pa

from zonestore.model.layers import STATES, ZONES
from zonestore.model.times import LATEST, NO_START, OPEN
from zonestore.native.arrays import Ints, Mask, split_by, to_numpy
from zonestore.query import frames
from zonestore.query.dataset import Dataset
from zonestore.query.launches import Launches
from zonestore.query.lookup import locate
from zonestore.query.part import Part
from zonestore.query.query import Query
from zonestore.query.rows import LAUNCH_COLUMNS, Rows
from zonestore.query.selection import AMONG, BOUNDED, Caller, Condition, Selection
from zonestore.query.spans import window_during
from zonestore.runtime.pool import ordered_map
from zonestore.store.block import ALL, Block
from zonestore.store.window import ALWAYS, Window

if TYPE_CHECKING:
    from zonestore.query.thread_windows import ThreadWindows

T = TypeVar("T")


@dataclass(frozen=True)
class _Test:
    schema: pa.Schema
    holds: Callable[[pa.Table], Mask]


class Scan:
    """A query's plan for one part: a mask of paths, a window for each recording, and tests of single zones."""

    def __init__(self, part: Part, query: Query) -> None:
        self.part = part
        self._query = query
        self._frame_windows: dict[int, Window] = {}
        self._windows: dict[tuple[int, bool], Window] = {}
        self._zone_tests: list[_Test] = []
        self._stack_tests: list[Callable[[Rows], Mask]] = []
        self._thread_windows: ThreadWindows | None = None
        self.paths = part.path_has_rows.copy()
        selection = query.selection
        for condition in selection.conditions:
            self._plan_condition(condition)
        for expression in selection.expressions:
            from zonestore.query import expressions

            schema = query.schema_of(expressions.columns_of(expression))
            self._plan(_Test(schema, partial(expressions.holds, expression)))
        # The paths, in whole lanes, of which the selection may take only some zones or only some of their time.
        self.undecided = np.full(len(self.paths), bool(self._zone_tests) or selection.windowed)
        for caller in selection.under:
            self._plan_caller(caller)
        if query.of_holders:
            self.undecided[:] = True
            self._stack_tests.append(partial(_in_taken_zones, Scan(part.zones, query.of_holders)))

    @classmethod
    def whole(cls, part: Part) -> "Scan":
        """Of all its rows."""
        return cls(part, Query(Selection(), part.store.extensions))

    @property
    def indexed(self) -> bool:
        """Whether the selection takes whole paths, so that the indexes have its figures."""
        return not (self.paths & self.undecided).any()

    def only(self, paths: Mask) -> "Scan":
        narrower = copy(self)
        narrower.paths = self.paths & paths
        for planned in ("longest_ns", "groups"):
            vars(narrower).pop(planned, None)
        return narrower

    def window(self, recording: int, *, on_gpu: bool = False) -> Window:
        """What zones are clipped to. Frames clip no GPU zone, which belongs to its frame however late it runs."""
        if (recording, on_gpu) not in self._windows:
            selection = self._query.selection
            zero = self.part.zero_ns(recording)
            windows = [ALWAYS if on_gpu else self.frame_window(recording)]
            windows += [Window(since_ns=zero + time) for time in selection.since_ns]
            windows += [Window(until_ns=zero + time) for time in selection.until_ns]
            windows += [window_during(self.part, recording, names) for names in selection.during]
            self._windows.setdefault((recording, on_gpu), reduce(and_, windows))
        return self._windows[recording, on_gpu]

    def frame_window(self, recording: int) -> Window:
        if recording not in self._frame_windows:
            windows = (frames.window_of(self.part, recording, one) for one in self._query.selection.frames)
            self._frame_windows.setdefault(recording, reduce(and_, windows, ALWAYS))
        return self._frame_windows[recording]

    def frame_set(self, recording: int) -> frames.FrameSet:
        """All frames of the set that the query counts in."""
        return frames.frame_set(self.part, recording, self._query.selection.frame_set)

    @cached_property
    def longest_ns(self) -> Ints:
        """For each row group, the longest zone on a selected path, or -1 if it has no zone on any."""
        store = self.part.store
        longest = np.where(self.paths[store.array("presence", "path_id")], store.array("presence", "max_ns"), -1)
        return np.maximum.reduceat(longest, store.group_bounds("paths")[:-1]) if len(longest) else longest

    @cached_property
    def groups(self) -> Ints:
        """The row groups that may hold a selected zone."""
        store = self.part.store
        recordings, starts, ends = (store.array("groups", name) for name in ("recording", "start_ns", "end_ns"))
        possible = np.ones(len(starts), bool) if self.paths.all() else self.longest_ns >= 0
        if self._query.selection.windowed:
            on_gpu = self.part.group_on_gpu
            if self._query.keeps_last_points:
                ends = np.where(np.isin(np.arange(len(ends)), self.part.lane_last_groups), LATEST, ends)
            firsts, lasts = (store.array("groups", name) for name in ("first_issue_ns", "last_issue_ns"))
            for groups in split_by(2 * recordings + on_gpu):
                recording, is_gpu = int(recordings[groups[0]]), bool(on_gpu[groups[0]])
                if self._query.selection.frames and is_gpu:
                    possible[groups] &= self.frame_window(recording).takes(firsts[groups], lasts[groups] + 1)
                if (window := self.window(recording, on_gpu=is_gpu)) != ALWAYS:
                    possible[groups] &= window.takes(starts[groups], ends[groups] + 1)
        for condition in self._query.selection.conditions:
            if condition.operator in ("=", "<", "<=", ">", ">=") and self.has_bounds(condition.column):
                possible &= _may_hold(condition, *self.bounds(condition.column))
        return np.flatnonzero(possible)

    def rows(self, group: int) -> Rows:
        """The selected zones of one row group."""
        return self.rows_in(self.part.blocks[group])

    def rows_in(self, block: Block) -> Rows:
        """The same for a row group that several scans share."""
        on_gpu = bool(self.part.group_on_gpu[block.group])
        window = self.window(block.recording, on_gpu=on_gpu)
        rows = Rows(self.part, block, None, window, self._query.selection.frame_set, self._thread_windows)
        if not self._takes_all_paths(block.group):
            rows = rows.where(self.paths.take(block.path))
        if window != ALWAYS or self._thread_windows:
            rows = rows.where(self._in_window(rows))
        if on_gpu and self._query.selection.frames and len(rows):
            rows = rows.where(self.frame_window(block.recording).takes(rows.issued_ns, rows.issued_ns))
        for holds in self._stack_tests:
            if len(rows) and self.undecided[rows.paths].any():
                rows = rows.where(holds(rows))
        for test in self._zone_tests:
            if len(rows):
                rows = rows.where(test.holds(rows.table(test.schema)))
        return rows

    def takes(self, rows: Rows) -> Mask:
        """Which of some rows of its part it selects."""
        selected = np.zeros(len(rows.block), bool)
        selected[self.rows_in(rows.block).ids - rows.block.first_id] = True
        return rows.pick(selected)

    def map(self, task: Callable[[Rows], T], columns: Iterable[str] = ()) -> Iterator[T]:
        """`task(rows)` for each row group with selected zones, in order, computed on several threads.

        If the task reads `columns` that come from launchers, those are looked up for many groups at once.
        """

        def run(group: int) -> list[T]:
            rows = self.rows(group)
            return [task(rows)] if len(rows) else []

        read = {*columns, *(name for test in self._zone_tests for name in test.schema.names)}
        groups = self.groups.tolist() if self.paths.any() else []
        if groups and (self._stack_tests or self._query.selection.frames or read & LAUNCH_COLUMNS):
            groups = self.part.shared(Launches).ahead(groups)
        for results in ordered_map(run, groups):
            yield from results

    def has_bounds(self, column: str) -> bool:
        return column in BOUNDED and not self.part.stores(column)

    def bounds(self, column: str) -> tuple[Ints | int, Ints]:
        """For each row group, what the column's values are at least and at most."""
        store, placement = self.part.store, self.part.placement
        if column in ("duration_ns", "self_ns"):
            return 0, self.longest_ns
        if column == "id":
            return store.first_ids[:-1] + placement.first_id, store.first_ids[1:] + placement.first_id - 1
        zero = placement.origin_ns if column == "offset_ns" else 0
        return self.part.group_spans_ns[0] - zero, self.part.group_spans_ns[1] - zero

    def _in_window(self, rows: Rows) -> Mask:
        starts, durations = rows.pick(rows.block.start_ns), rows.durations_ns
        goes_on = durations == OPEN
        if self._query.keeps_last_points:
            lanes = self.part.store.array("paths", "lane_id")[rows.block.path]
            is_last = (np.diff(lanes, append=-1) != 0) & (self.part.lane_last_groups[lanes] == rows.block.group)
            goes_on |= rows.pick(is_last) & (durations == 0)
        ends, taken = np.where(goes_on, LATEST, starts + np.maximum(durations, 0)), starts != NO_START
        windows = self._thread_windows.of(rows.paths, rows.window) if self._thread_windows else [(ALL, rows.window)]
        for run, window in windows:
            taken[run] &= window.takes(starts[run], ends[run])
        return taken

    def _takes_all_paths(self, group: int) -> bool:
        if self.paths.all():
            return True
        first, end = self.part.store.group_bounds("paths")[group : group + 2]
        return bool(self.paths[self.part.store.array("presence", "path_id")[first:end]].all())

    def _plan_caller(self, caller: Caller) -> None:
        from zonestore.query.layer_stacks import HeldBy
        from zonestore.query.stacks import Under
        from zonestore.query.thread_windows import ThreadWindows

        def named(part: Part) -> Mask:
            pattern = Condition("name", "~", caller.pattern)
            return part.paths_called(caller.names) if caller.pattern is None else _path_mask(part, pattern)

        part = self.part
        if part.store.layer == STATES:
            self._thread_windows = self._thread_windows or ThreadWindows(part)
            self.paths &= self._thread_windows.narrow(named(part.zones), is_excluded=caller.is_excluded)
            self.undecided[:] = True
            return
        under = HeldBy(part, named(part.zones), named(part)) if part.blocks.is_flat else Under(part, named(part))
        self.paths &= (~under.possible | under.undecided) if caller.is_excluded else under.possible
        self.undecided |= under.undecided
        if under.undecided.any():
            self._stack_tests.append(lambda rows: under.holds(rows) != caller.is_excluded)

    def _plan_condition(self, condition: Condition) -> None:
        from zonestore.query.conditions import holds

        if condition.operator == AMONG:
            # A row of another layer goes with the zone that it lies in.
            column = pa.field("zone_id" if self.part.placement.zones else "id", pa.int64())
            self._zone_tests.append(_Test(pa.schema([column]), lambda ids: condition.value.holds(to_numpy(ids[0], -1))))
        elif self.part.by_path(condition.column):
            self.paths &= _path_mask(self.part, condition)
        else:
            self._plan(
                _Test(self._query.schema_of([condition.column]), lambda table: holds(condition, table[0].chunk(0)))
            )

    def _plan(self, test: _Test) -> None:
        if all(map(self.part.by_path, test.schema.names)):
            paths = np.flatnonzero(self.paths)
            self.paths[paths] = test.holds(self.part.path_table(test.schema, paths))
        else:
            self._zone_tests.append(test)


def selects_any(part: Part, query: Query) -> bool:
    scan = Scan(part, query)
    return bool(scan.paths.any()) if scan.indexed else any(scan.map(len))


def further_layers(dataset: Dataset, query: Query) -> list[str]:
    """Those that have rows which go with a query of zones."""
    others = [] if query.selection.layers else [dataset.of_layer(name) for name in dataset.layers if name != ZONES]
    return [other.layer for other in others if any(other.each(selects_any, query.on(other)))]


def _in_taken_zones(zones: Scan, rows: Rows) -> Mask:
    """Which rows of another layer lie in a zone that the scan takes, or in none."""
    ids = rows.zone_ids
    taken = ids < 0
    for positions, block, own in locate(zones.part, ids):
        taken[positions] = zones.takes(Rows(zones.part, block, own))
    return taken


def _path_mask(part: Part, condition: Condition) -> Mask:
    from zonestore.query.conditions import holds

    column = part.path_column(condition.column)
    return holds(condition, column.values)[column.codes]


def _may_hold(condition: Condition, lowest: Ints | int, highest: Ints) -> Mask:
    from zonestore.query.conditions import number_in

    possible = np.ones(len(highest), bool)
    if (number := number_in(condition)) is not None:
        if condition.operator in ("=", ">", ">="):
            possible &= highest >= floor(number) + (condition.operator == ">")
        if condition.operator in ("=", "<", "<="):
            possible &= lowest <= ceil(number)
    return possible
