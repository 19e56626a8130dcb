"""Puts the rows of many tables in order, in bounded memory."""

import heapq
from collections.abc import Iterator
from contextlib import ExitStack
from typing import IO

import numpy as np
import pyarrow as pa

from zonestore.native.arrays import to_numpy
from zonestore.runtime.scratch import nameless_file

# The values of a row's first two columns, by which rows are ordered. No two rows have the same.
Key = tuple[int, int]

HELD_BYTES = 24 << 20
SPILLED_ROWS = 1 << 12
FEWEST_SORTED_ROWS = 1 << 16
_LAST: Key = (1 << 63) - 1, 0


def merged(floors: list[Key], tables: Iterator[pa.Table]) -> Iterator[pa.Table]:
    """The rows in order. `floors` ascend, and no row of a table is below its floor.

    Rows are held until no table that is still to come can precede them. When too many wait they go to disk, and
    return a few at a time.
    """
    upcoming = [_LAST, *reversed(floors)]
    held: list[pa.Table] = []
    waiting = fresh = 0
    with ExitStack() as resources:
        spill = _Spill(resources)
        while min(upcoming[-1], spill.floor) < _LAST:
            if spill.floor < upcoming[-1]:
                held.append(spill.pop())
            else:
                held.append(next(tables))
                upcoming.pop()
            fresh += len(held[-1])
            floor = min(upcoming[-1], spill.floor)
            # Sorting only when the new rows outnumber the old keeps the work linear.
            if fresh >= max(waiting, FEWEST_SORTED_ROWS) or floor == _LAST:
                ready, rest = _split(pa.concat_tables(held), floor)
                held, waiting, fresh = [rest], len(rest), 0
                if rest.nbytes > HELD_BYTES and len(rest) > SPILLED_ROWS:
                    spill.push(rest)
                    held, waiting = [], 0
                yield ready


def _split(table: pa.Table, floor: Key) -> tuple[pa.Table, pa.Table]:
    """The rows below `floor` and the others, both in order."""
    keys, ties = to_numpy(table[0]), to_numpy(table[1])
    if not ((keys[1:] > keys[:-1]) | ((keys[1:] == keys[:-1]) & (ties[1:] > ties[:-1]))).all():
        table = table.take(np.lexsort((ties, keys)))
    below = np.count_nonzero((keys < floor[0]) | ((keys == floor[0]) & (ties < floor[1])))
    return table.slice(0, below), table.slice(below)


class _Spill:
    """Small batches of ordered rows on disk. The one with the lowest first row comes out first."""

    def __init__(self, resources: ExitStack) -> None:
        self._resources = resources
        self._file: IO[bytes] | None = None
        self._schema = pa.schema([])
        self._batches: list[tuple[Key, int, int]] = []

    @property
    def floor(self) -> Key:
        return self._batches[0][0] if self._batches else _LAST

    def push(self, table: pa.Table) -> None:
        self._file = self._file or self._resources.enter_context(nameless_file())
        self._schema = table.schema
        for batch in table.to_batches(SPILLED_ROWS):
            if len(batch):
                key = batch[0][0].as_py(), batch[1][0].as_py()
                heapq.heappush(self._batches, (key, self._file.seek(0, 2), self._file.write(batch.serialize())))

    def pop(self) -> pa.Table:
        assert self._file
        _, offset, size = heapq.heappop(self._batches)
        self._file.seek(offset)
        return pa.Table.from_batches([pa.ipc.read_record_batch(pa.py_buffer(self._file.read(size)), self._schema)])
