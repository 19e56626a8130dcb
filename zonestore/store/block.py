"""The zones of a row group as arrays, with what the file leaves out derived again."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa

from zonestore.model.layers import ZONES
from zonestore.model.times import LATEST, LONGEST, LOST, NO_START
from zonestore.model.zone_event import TEXT
from zonestore.native.arrays import Ints, nulls, to_numpy, unique
from zonestore.store import _tree
from zonestore.store.args import unpack_args, with_label_args
from zonestore.store.checks import require, within
from zonestore.store.reader import Store
from zonestore.store.window import ALWAYS, Window

T = TypeVar("T")


# A report takes several frames in one pass.
_WINDOWS_KEPT = 16

# Some rows of a block in any order, or `ALL`.
Positions = Ints | slice
ALL = slice(None)


class Blocks:
    """Decodes the row groups of one file."""

    def __init__(self, store: Store) -> None:
        self.store = store
        # In a layer other than the zones, a path is a recorded stack, and no row holds another.
        self.is_flat = store.layer != ZONES
        self._later: dict[Window, tuple[Ints, Ints]] = {}

    def __getitem__(self, group: int) -> "Block":
        return Block(self, group)

    @cached_property
    def holds(self) -> Any:
        """For each path, whether its zones can have children."""
        leaf = self.store.array("labels", "leaf")[self.store.array("paths", "label_id")]
        return ~leaf & (self.store.array("paths", "ending") != LOST) & (not self.is_flat)

    @cached_property
    def all_timed(self) -> bool:
        return not self.store.array("paths", "ending").any()

    @cached_property
    def levels(self) -> int:
        return int(self.store.array("paths", "depth").max(initial=0)) + 1

    @cached_property
    def nest_plainly(self) -> Any:
        """For each group, whether all children lie within their parents, one after another.

        Then self times need no starts. The index shows it, since any overlap would leave a path more self time.
        """
        store = self.store
        totals, selves = (store.array("totals", name) for name in ("total_ns", "self_ns"))
        left = np.append(totals, 0)
        np.subtract.at(left, store.array("paths", "parent_id"), totals)
        plain = (left[:-1] == selves) | (store.array("paths", "ending") != 0)
        plain[store.array("overlaps", "path_id")] = False
        return np.logical_and.reduceat(plain[store.array("presence", "path_id")], store.group_bounds("paths")[:-1])

    def closing_depth(self, first: int, end: int) -> int:
        """Zones that were open before these row groups, at this depth or deeper, hold none after them."""
        return int(self._closing_depths[first:end].min(initial=self.levels))

    @cached_property
    def _closing_depths(self) -> Ints:
        store = self.store
        present = np.where(self.holds, store.array("paths", "depth"), self.levels)[store.array("presence", "path_id")]
        return np.minimum.reduceat(present, store.group_bounds("paths")[:-1]) if len(present) else present

    @cached_property
    def carried(self) -> tuple[Any, Ints]:
        """The table `carried` as records, and where each group's rows begin."""
        table = self.store.table("carried")
        records = np.rec.fromarrays(list(map(to_numpy, table.columns)), _tree.CARRIED)
        return np.asarray(records), self.store.group_bounds("carried")

    def covered_later(self, window: Window) -> tuple[Ints, Ints]:
        """The zones with children in later row groups, in order, and the time that those cover in the window."""
        if (known := self._later.get(window)) is not None:
            return known
        rows, bounds = self.carried
        ids, starts, ends, covered = rows["id"], rows["start_ns"], rows["end_ns"], rows["covered_ns"].copy()
        groups = np.repeat(np.arange(len(bounds) - 1), np.diff(bounds))
        firsts, lasts = (self.store.array("groups", name)[groups] for name in ("start_ns", "end_ns"))
        firsts, lasts = np.maximum(firsts, starts), np.minimum(lasts, ends)
        covered[(firsts >= window.until_ns) | (lasts <= window.since_ns)] = 0
        cut = (covered > 0) & ~window.holds(firsts, lasts)
        for group in unique(groups[cut]):
            block = self[group]
            covered[bounds[group] : bounds[group + 1]] = block.walk(window, 0, len(block)).carried_covered_ns
        order = np.argsort(ids, kind="stable")
        if len(self._later) >= _WINDOWS_KEPT:
            self._later = {ALWAYS: self._later[ALWAYS]} if ALWAYS in self._later else {}
        known = self._later[window] = ids[order], covered[order]
        return known


class Block:
    """One row group. Each column is decoded when first used. See `model.times` for unknown times."""

    def __init__(self, blocks: Blocks, group: int) -> None:
        self._blocks = blocks
        self._store = blocks.store
        self._decode = self._store.open_group(int(group))
        self._known: dict[object, Any] = {}
        self.group = group
        self.first_id = int(self._store.first_ids[group])
        self.recording = int(self._store.array("groups", "recording")[group])

    def __len__(self) -> int:
        return int(self._store.array("groups", "zones")[self.group])

    @property
    def path(self) -> Ints:
        def read() -> Ints:
            paths = to_numpy(self._decode("path_id"), -1)
            self._require(within(paths, 0, self._store.table("paths").num_rows), "it names a path that does not exist")
            return paths

        return self._once("path", read)

    @property
    def start_ns(self) -> Ints:
        def read() -> Ints:
            column = self._decode("start_ns")
            starts = known = to_numpy(column, NO_START)
            if column.null_count:
                known = to_numpy(column.drop_null())
                self._require(self._endings[starts == NO_START].all(), "a zone has a duration but no start")
            first, last = (int(self._store.array("groups", name)[self.group]) for name in ("start_ns", "end_ns"))
            self._require(within(known, first, min(last + 1, LATEST)), "a start lies outside the group's times")
            return starts

        return self._once("start_ns", read)

    @property
    def duration_ns(self) -> Ints:
        def read() -> Ints:
            column = self._decode("duration_ns")
            durations = to_numpy(column)
            self._require(within(durations, 0, LONGEST), "a duration is out of range")
            if not column.null_count and self._blocks.all_timed:
                return durations
            endings = self._endings
            self._require(np.array_equal(endings == 0, to_numpy(column.is_valid())), "durations and endings differ")
            return durations + endings

        return self._once("duration_ns", read)

    @property
    def reach_ns(self) -> int:
        """The last known start or end. The index does not show it if one of the zones never ended."""
        return int((self.start_ns + np.maximum(self.duration_ns, 0)).max())

    @property
    def launcher_id(self) -> Ints:
        """-1 for a zone without a launcher."""

        def read() -> Ints:
            stored = "launcher_id" in self._store.extensions.names
            return to_numpy(self.column("launcher_id"), -1) if stored else np.full(len(self), -1, np.int64)

        return self._once("launcher_id", read)

    def parent_id(self, rows: Positions = ALL) -> Ints:
        """-1 at depth 0."""
        return (np.full(len(self), -1) if self._blocks.is_flat else self.derived(ALWAYS, rows)[0])[rows]

    def total_ns(self, window: Window, rows: Positions = ALL) -> Ints:
        """The part of each zone's duration that lies in the window; 0 where it has none."""
        durations = np.maximum(self.duration_ns[rows], 0)
        if window == ALWAYS:
            return durations
        return window.lengths_ns(self.start_ns[rows], self.start_ns[rows] + durations)

    def self_ns(self, window: Window = ALWAYS, rows: Positions = ALL) -> Ints:
        """The part of each zone's self time that lies in the window; 0 where it has none."""
        if self._blocks.is_flat:
            return self.total_ns(window, rows)
        if window == ALWAYS and self._blocks.nest_plainly[self.group]:
            covered_ns = self._once("children_ns", self._children_ns)
        else:
            _, covered_ns = self.derived(window, rows)
        own = self.total_ns(window, rows) - covered_ns[rows]
        return np.maximum(own, 0, out=own)

    def column(self, name: str) -> pa.Array:
        """`args`, `name`, or an extension column that is stored for each zone."""

        def read() -> pa.Array:
            with self._store.checking(f"row group {self.group}"):
                column = self._decode("packed_args" if name == "args" else name)
                type = TEXT if name in ("args", "name") else self._store.extensions.field(name).type
                if column.null_count == len(column):
                    column = nulls(len(column), type)
                else:
                    column = unpack_args(column.cast(pa.large_binary())) if name == "args" else column.cast(type)
                if name == "args" and (label_args := self._store.table("label_args")).num_rows:
                    column = with_label_args(column, self._store.array("paths", "label_id")[self.path], label_args)
                if column.null_count == len(column):
                    return column
                column.validate(full=True)
                if name == "launcher_id":
                    require(within(to_numpy(column), 0, self._store.first_ids[-1]), "a launcher does not exist")
                elif name == "zone_id" and self._blocks.is_flat:
                    require(within(to_numpy(column), 0, self._store.of(ZONES).first_ids[-1]), "a zone does not exist")
            return column

        return self._once(("column", name), read)

    def derived(self, window: Window, rows: Positions = ALL) -> tuple[Ints, Ints]:
        """For at least these rows, their parents and how much of their time is not their own."""
        span = (0, len(self)) if isinstance(rows, slice) else (rows.min(initial=len(self)), rows.max(initial=-1) + 1)

        def compute() -> tuple[Ints, Ints]:
            parents, covered, _ = self.walk(window, *span)
            self._add_covered_later(covered, window)
            ids, since, until = (self._store.array("overlaps", n) for n in ("id", "ceded_start_ns", "ceded_end_ns"))
            own = slice(*ids.searchsorted([self.first_id, self.first_id + len(self)]))
            covered[ids[own] - self.first_id] += window.lengths_ns(since[own], until[own])
            return parents, covered

        return self._once((window, span), compute)

    def walk(self, window: Window, first: int, end: int) -> _tree.Walked:
        carried, bounds = self._blocks.carried
        carried, times = carried[bounds[self.group] : bounds[self.group + 1]], (self.start_ns, self.duration_ns)
        if window.pauses:
            carried, times = carried.copy(), (window.folded(self.start_ns), self.total_ns(window))
            for name in ("start_ns", "end_ns", "run_start_ns", "run_end_ns"):
                carried[name] = window.folded(carried[name])
        return _tree.derive(
            self.first_id,
            self.path,
            *times,
            self._store.array("paths", "depth"),
            self._blocks.holds.view(np.int8),
            self._blocks.levels,
            carried,
            window.since_ns,
            window.until_ns,
            first,
            end,
        )

    def _children_ns(self) -> Ints:
        depths, holds = self._store.array("paths", "depth"), self._blocks.holds.view(np.int8)
        covered = _tree.children_ns(self.path, self.duration_ns, depths, holds, self._blocks.levels)
        self._add_covered_later(covered, ALWAYS)
        return covered

    def _add_covered_later(self, covered: Ints, window: Window) -> None:
        ids, later = self._blocks.covered_later(window)
        first, end = ids.searchsorted([self.first_id, self.first_id + len(self)])
        np.add.at(covered, ids[first:end] - self.first_id, later[first:end])

    @property
    def _endings(self) -> Ints:
        return self._store.array("paths", "ending")[self.path]

    def _require(self, holds: object, fault: str) -> None:
        with self._store.checking(f"row group {self.group}"):
            require(holds, fault)

    def _once(self, key: object, compute: Callable[[], T]) -> T:
        # Not `cached_property`: in Python 3.11 its one lock would let only one thread decode at a time.
        if key not in self._known:
            self._known[key] = compute()
        return self._known[key]
