"""Sorts more rows than fit in memory."""

from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from zonestore.ingest.limits import Budget
from zonestore.native.arrays import Ints, Mask, run_starts, to_numpy
from zonestore.runtime.pool import Strand, prefetched
from zonestore.runtime.spill import Spill, Spilled

# Given a table and some of its rows, the keys that order those rows, the most significant first.
TieBreak = Callable[[pa.Table, Ints], Sequence[NDArray[Any]]]


@dataclass(frozen=True)
class _Block:
    first: tuple[int, int]
    last_key: int
    load: Spilled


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


def _sorting(keys: Ints, starts: Ints) -> Ints:
    # numpy sorts 16-bit numbers in linear time.
    narrow = len(keys) and keys.min() >= 0 and keys.max() < 1 << 16
    return np.lexsort((starts, keys.astype(np.uint16) if narrow else keys))


def _ascend(keys: Ints, starts: Ints) -> bool:
    return bool(((keys[1:] > keys[:-1]) | ((keys[1:] == keys[:-1]) & (starts[1:] >= starts[:-1]))).all())


def _taken(table: pa.Table, rows: Ints) -> pa.Table:
    return table.slice(rows[0], len(rows)) if len(rows) and (np.diff(rows) == 1).all() else table.take(rows)


class Sorter:
    """Orders rows by a key column, then by `start_ns`, then by `order`.

    Sorted runs are spilled in blocks. Merging loads the blocks in the order of their first rows, and passes on
    every row that precedes the next block, so it holds back at most one block of each run.
    """

    def __init__(self, key: str, budget: Budget) -> None:
        self._key = key
        self._budget = budget
        self._spill = Spill()
        # One run is sorted while the next is gathered.
        self._runs = Strand(backlog=1)
        self._has_runs = False
        self._pending: list[pa.Table] = []
        self._pending_bytes = 0
        self._blocks: list[_Block] = []

    def add(self, table: pa.Table) -> None:
        if table.num_rows:
            self._pending.append(table)
            self._pending_bytes += table.nbytes
        if self._pending_bytes > self._budget.sort_bytes:
            self._start_run()

    def sorted(self, wanted: Mask | None = None, tie_break: TieBreak | None = None) -> Iterator[pa.Table]:
        """The rows in order, or only those whose key is true in `wanted`."""
        if not self._has_runs:
            if self._pending:
                self._pending = [concat(self._pending)]
                yield from self._slices(self._pending[0], self._order(self._pending[0], wanted, tie_break))
            return
        self._start_run()
        self._runs.wait()
        with closing(prefetched(self._merged(wanted, tie_break), 2)) as tables:
            yield from tables

    def close(self) -> None:
        self._runs.close()
        self._pending.clear()
        self._blocks.clear()
        self._spill.close()

    def _merged(self, wanted: Mask | None, tie_break: TieBreak | None) -> Iterator[pa.Table]:
        blocks = sorted(
            (b for b in self._blocks if wanted is None or wanted[b.first[0] : b.last_key + 1].any()),
            key=lambda block: block.first,
        )
        held: list[pa.Table] = []
        room = self._budget.sort_bytes // 4
        for block, following in zip(blocks, [*blocks[1:], None], strict=False):
            held.append(block.load())
            room -= held[-1].nbytes
            if following and room > 0:
                continue
            table = _chained(held)
            held.clear()
            order = self._order(table, wanted, tie_break)
            ready = self._count_before(table, order, following.first) if following else len(order)
            yield from self._slices(table, order[:ready])
            held.append(_taken(table, order[ready:]))
            # Loading at least as much as is held back keeps the sorting linear.
            room = max(self._budget.sort_bytes // 4, held[0].nbytes)

    def _keys(self, table: pa.Table) -> tuple[Ints, Ints]:
        return to_numpy(table[self._key]), to_numpy(table["start_ns"])

    def _start_run(self) -> None:
        if self._pending:
            self._runs.submit(self._spill_run, self._pending)
            self._pending, self._pending_bytes, self._has_runs = [], 0, True

    def _spill_run(self, tables: list[pa.Table]) -> None:
        order = None
        if self._arrange(tables):
            table = _chained(tables)
        else:
            table = concat(tables)
            tables.clear()
            order = _sorting(*self._keys(table))
        # A block is at most a 32nd of its run, so that wide rows make short blocks.
        size = min(self._budget.block_rows, len(table) // 32 + 1)
        keys = to_numpy(table[self._key])
        for first, end in pairwise(_block_bounds(keys if order is None else keys[order], size)):
            block = table.slice(first, end - first) if order is None else table.take(order[first:end])
            self._blocks.append(_Block(self._place(block, 0), self._place(block, -1)[0], self._spill.put(block)))

    def _place(self, table: pa.Table, row: int) -> tuple[int, int]:
        return table[self._key][row].as_py(), table["start_ns"][row].as_py()

    def _arrange(self, tables: list[pa.Table]) -> bool:
        """Whether putting whole tables in order has sorted their rows, as it does for most that programs record."""
        if not all(_ascend(*self._keys(table)) for table in tables):
            return False
        tables.sort(key=lambda table: self._place(table, 0))
        return all(self._place(one, -1) <= self._place(following, 0) for one, following in pairwise(tables))

    def _order(self, table: pa.Table, wanted: Mask | None, tie_break: TieBreak | None) -> Ints:
        keys, starts = self._keys(table)
        if _ascend(keys, starts) and (wanted is None or wanted[keys[run_starts(keys)]].all()):
            order = np.arange(len(keys))
        else:
            rows = np.arange(len(keys)) if wanted is None else np.flatnonzero(wanted[keys])
            order = rows[_sorting(keys[rows], starts[rows])]
            keys, starts = keys[order], starts[order]
        same = (keys[1:] == keys[:-1]) & (starts[1:] == starts[:-1])
        if same.any():
            tied = np.flatnonzero(np.append(same, False) | np.append(False, same))
            rows = order[tied]
            finer = (*(tie_break(table, rows) if tie_break else ()), to_numpy(table["order"])[rows])
            order[tied] = rows[np.lexsort((*reversed(finer), starts[tied], keys[tied]))]
        return order

    def _count_before(self, table: pa.Table, order: Ints, bound: tuple[int, int]) -> int:
        keys, starts = self._keys(table)
        return bisect_left(order, bound, key=lambda row: (keys[row], starts[row]))

    def _slices(self, table: pa.Table, order: Ints) -> Iterator[pa.Table]:
        for first in range(0, len(order), self._budget.group_rows):
            yield _taken(table, order[first : first + self._budget.group_rows])
