"""Sorts more rows than fit in memory, by two integer columns.

`merged` takes blocks of rows for each of which a lower bound is known. `Sorter` makes such blocks from any rows.
"""

import heapq
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import count, pairwise
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from zonestore.native.arrays import Ints, Mask, run_starts, to_numpy
from zonestore.runtime.pool import Strand, prefetched
from zonestore.runtime.spill import Spill, Spilled

# A row's values in the two columns.
Place = tuple[int, int]
# Given a table and some of its rows, the keys that order those rows, the most significant first.
TieBreak = Callable[[pa.Table, Ints], Sequence[NDArray[Any]]]


class Sizes(NamedTuple):
    # Rows are gathered up to this size, then sorted and spilled in blocks. A merge holds back at most twice as much.
    run_bytes: int = 16 << 20
    block_rows: int = 1 << 14
    # Of each table of the result, at most.
    result_rows: int = 1 << 17


class SortBlock(NamedTuple):
    """Some rows in any order, of which none comes before `floor`."""

    floor: Place
    load: Spilled
    # No row has a higher key.
    last_key: int = np.iinfo(np.int64).max


@dataclass(frozen=True)
class Order:
    """By `key` and then by `minor_key`. Rows that are equal in both go by `tie_break`, and then by `final_key`."""

    key: str
    minor_key: str
    final_key: str | None = None
    tie_break: TieBreak | None = None
    # Rows whose key is false here are left out.
    wanted: Mask | None = None

    def columns(self, table: pa.Table) -> tuple[Ints, Ints]:
        return to_numpy(table[self.key]), to_numpy(table[self.minor_key])

    def place(self, table: pa.Table, row: int) -> Place:
        return table[self.key][row].as_py(), table[self.minor_key][row].as_py()

    def argsort(self, table: pa.Table) -> Ints:
        """The numbers of the rows, in this order."""
        keys, minors = self.columns(table)
        if _ascend(keys, minors) and (self.wanted is None or self.wanted[keys[run_starts(keys)]].all()):
            order = np.arange(len(keys))
        else:
            rows = np.arange(len(keys)) if self.wanted is None else np.flatnonzero(self.wanted[keys])
            order = rows[_sorting(keys[rows], minors[rows])]
            keys, minors = keys[order], minors[order]
        if self.final_key and (same := (keys[1:] == keys[:-1]) & (minors[1:] == minors[:-1])).any():
            tied = np.flatnonzero(np.append(same, False) | np.append(False, same))
            rows = order[tied]
            finer = (*(self.tie_break(table, rows) if self.tie_break else ()), to_numpy(table[self.final_key])[rows])
            order[tied] = rows[np.lexsort((*reversed(finer), minors[tied], keys[tied]))]
        return order


def merged(blocks: Sequence[SortBlock], order: Order, sizes: Sizes) -> Iterator[pa.Table]:
    """The rows of all blocks in order. Blocks are loaded by their floors, and those of one floor as they are listed.

    A row is passed on once no block that is still to come can precede it. If too many rows wait, they become blocks.
    """
    numbers = count()
    waiting = sorted((block.floor, next(numbers), block.load) for block in blocks)
    held: list[pa.Table] = []
    room = sizes.run_bytes // 4
    with closing(Spill()) as spill:
        while waiting:
            *_, load = heapq.heappop(waiting)
            held.append(load())
            room -= held[-1].nbytes
            if waiting and room > 0:
                continue
            table = _chained(held)
            held.clear()
            rows = order.argsort(table)
            ready, tied = _counts_up_to(waiting[0][0], rows, *order.columns(table)) if waiting else (len(rows),) * 2
            yield from _slices(table, rows[:ready], sizes)
            # The rows at the floor stay, so that the floor rises.
            if (len(rows) - tied) * table.nbytes > 2 * sizes.run_bytes * len(table):
                for block in _spilled(_taken(table, rows[tied:]), None, order, sizes, spill):
                    heapq.heappush(waiting, (block.floor, next(numbers), block.load))
                rows = rows[:tied]
            held.append(_taken(table, rows[ready:]))
            # Loading at least as much as is held back keeps the sorting linear.
            room = max(sizes.run_bytes // 4, held[0].nbytes)


class Sorter:
    def __init__(self, order: Order, sizes: Sizes) -> None:
        self._order = order
        self._sizes = sizes
        self._spill = Spill()
        # One run is sorted while the next is gathered.
        self._runs = Strand(backlog=1)
        self._has_runs = False
        self._pending: list[pa.Table] = []
        self._pending_bytes = 0
        self._blocks: list[SortBlock] = []

    def add(self, table: pa.Table) -> None:
        if table.num_rows:
            self._pending.append(table)
            self._pending_bytes += table.nbytes
        if self._pending_bytes > self._sizes.run_bytes:
            self._start_run()

    def sorted(self, wanted: Mask | None = None, tie_break: TieBreak | None = None) -> Iterator[pa.Table]:
        """The rows in order, or only those whose key is true in `wanted`. It can be asked more than once."""
        order = replace(self._order, wanted=wanted, tie_break=tie_break)
        if not self._has_runs:
            if self._pending:
                self._pending = [concat(self._pending)]
                yield from _slices(self._pending[0], order.argsort(self._pending[0]), self._sizes)
            return
        self._start_run()
        self._runs.wait()
        blocks = [b for b in self._blocks if wanted is None or wanted[b.floor[0] : b.last_key + 1].any()]
        with closing(prefetched(merged(blocks, order, self._sizes), 2)) as tables:
            yield from tables

    def close(self) -> None:
        self._runs.close()
        self._pending.clear()
        self._blocks.clear()
        self._spill.close()

    def _start_run(self) -> None:
        if self._pending:
            self._runs.submit(self._spill_run, self._pending)
            self._pending, self._pending_bytes, self._has_runs = [], 0, True

    def _spill_run(self, tables: list[pa.Table]) -> None:
        if self._arrange(tables):
            table, rows = _chained(tables), None
        else:
            table = concat(tables)
            tables.clear()
            rows = _sorting(*self._order.columns(table))
        self._blocks += _spilled(table, rows, self._order, self._sizes, self._spill)

    def _arrange(self, tables: list[pa.Table]) -> bool:
        """Whether putting whole tables in order has sorted their rows, as it does for most that programs record."""
        if not all(_ascend(*self._order.columns(table)) for table in tables):
            return False
        place = self._order.place
        tables.sort(key=lambda table: place(table, 0))
        return all(place(one, -1) <= place(following, 0) for one, following in pairwise(tables))


def concat(tables: Sequence[pa.Table]) -> pa.Table:
    """Tables as one contiguous table, with nulls where one of them lacks a column."""
    return _chained(tables).combine_chunks()


def _chained(tables: Sequence[pa.Table]) -> pa.Table:
    return pa.concat_tables(tables, promote_options="default")


def _block_bounds(keys: Ints, size: int) -> list[int]:
    """Where to cut sorted rows into blocks of at most `size`, from 0 to their number.

    A key with many rows gets blocks of its own, which mostly follow those of the run before and need no merging.
    """
    bounds = np.append(run_starts(keys), len(keys))
    many = np.flatnonzero(np.diff(bounds) > size // 4)
    stretches = np.unique([0, len(keys), *bounds[many], *bounds[many + 1]]).tolist()
    return [*(cut for first, end in pairwise(stretches) for cut in range(first, end, size)), len(keys)]


def _sorting(keys: Ints, minors: Ints) -> Ints:
    # numpy sorts 16-bit numbers in linear time.
    narrow = len(keys) and keys.min() >= 0 and keys.max() < 1 << 16
    return np.lexsort((minors, keys.astype(np.uint16) if narrow else keys))


def _ascend(keys: Ints, minors: Ints) -> bool:
    return bool(((keys[1:] > keys[:-1]) | ((keys[1:] == keys[:-1]) & (minors[1:] >= minors[:-1]))).all())


def _taken(table: pa.Table, rows: Ints) -> pa.Table:
    return table.slice(rows[0], len(rows)) if len(rows) and (np.diff(rows) == 1).all() else table.take(rows)


def _spilled(table: pa.Table, rows: Ints | None, order: Order, sizes: Sizes, spill: Spill) -> Iterator[SortBlock]:
    """Cuts a sorted run into blocks: these rows of the table, or all of them as they stand."""
    keys = to_numpy(table[order.key])
    keys = keys if rows is None else keys[rows]
    # A block is at most a 32nd of its run, so that wide rows make short blocks.
    for first, end in pairwise(_block_bounds(keys, min(sizes.block_rows, len(keys) // 32 + 1))):
        block = table.slice(first, end - first) if rows is None else table.take(rows[first:end])
        yield SortBlock(order.place(block, 0), spill.put(block), int(keys[end - 1]))


def _counts_up_to(floor: Place, rows: Ints, keys: Ints, minors: Ints) -> tuple[int, int]:
    """How many of the sorted rows come before the floor, and how many do not come after it."""

    def place(row: int) -> Place:
        return keys[row], minors[row]

    return bisect_left(rows, floor, key=place), bisect_right(rows, floor, key=place)


def _slices(table: pa.Table, rows: Ints, sizes: Sizes) -> Iterator[pa.Table]:
    for first in range(0, len(rows), sizes.result_rows):
        yield _taken(table, rows[first : first + sizes.result_rows])
