"""Sorts more rows than fit in memory, on all threads.

Rows are gathered into runs, each of which is sorted and spilled. Samples of the runs then divide the order into
pieces, and each piece is merged on its own, from a slice of each run that has rows in it. Rows that are already in
order are only copied.
"""

from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from zonestore.native._columns import ties_if_sorted
from zonestore.native.arrays import Ints, Mask, Runs, chained, concat, contiguous, run_starts, to_numpy
from zonestore.runtime.order import Order, TieBreak, in_slices, sorting, taken
from zonestore.runtime.pool import Task, in_work, ordered_map, submit
from zonestore.runtime.spill import Spill, Spilled

_LAST_KEY = np.iinfo(np.int64).max - 1
_SAMPLES_A_RUN = 256
_COLUMNS_A_SIZE, _MOST_WIDENING = 200, 6
# Runs stay in memory up to this many times the size of one.
_RUNS_IN_MEMORY = 4
# The system may map all of a run into memory when a slice is touched. So beyond this, a piece copies its slices.
_MOST_MAPPED_BYTES = 24 << 20


class Sizes(NamedTuple):
    run_bytes: int
    # A table of the result reaches about one of these.
    piece_rows: int
    piece_bytes: int
    # If pieces have more slices than this, it pays to merge the runs into longer ones first.
    fan_in: int = 128


def as_keys(numbers: Ints) -> Ints:
    """For hashes and ids, which may be any int64. The sort keeps the largest for itself."""
    return np.minimum(numbers, _LAST_KEY)


def widened(size: int, table: pa.Table) -> int:
    """Each column has a fixed cost in each batch, so a table with thousands is passed on in larger ones."""
    return size * min(max(table.num_columns // _COLUMNS_A_SIZE, 1), _MOST_WIDENING)


class _Run(NamedTuple):
    load: Spilled
    # Some of its rows, from the first on, and what share of a piece lies between each and the next.
    keys: Ints
    minors: Ints
    shares: Ints


class _Piece(NamedTuple):
    # No key lies outside these.
    first_key: int
    last_key: int
    slices: list[tuple[Spilled, int, int]]


class Sorter:
    def __init__(self, order: Order, sizes: Sizes) -> None:
        self._order = order
        self._sizes = sizes
        self._spill = Spill()
        self._room = _RUNS_IN_MEMORY * sizes.run_bytes
        self._pending: list[pa.Table] = []
        self._pending_bytes = 0
        self._sorting: deque[Task[_Run]] = deque()
        self._runs: list[_Run] = []
        self._pieces: list[_Piece] | None = None

    def add(self, table: pa.Table) -> None:
        # A large table is often in order, and a few rows from another would spoil that.
        if table.num_rows and (size := table.nbytes) > self._sizes.run_bytes // 2:
            self._start_run([table], size)
        elif table.num_rows:
            self._pending.append(table)
            self._pending_bytes += size
        if self._pending_bytes > self._sizes.run_bytes:
            self._start_pending()

    def sorted(self, wanted: Mask | None = None, tie_break: TieBreak | None = None) -> Iterator[pa.Table]:
        """The rows in order, or only those whose key is true in `wanted`. It can be asked more than once."""
        order = replace(self._order, tie_break=tie_break)
        if not (self._runs or self._sorting):
            self._pending = [concat(self._pending)] if self._pending else []
            for table in (_wanted_rows(table, order, wanted) for table in self._pending):
                yield from in_slices(table, order.argsort(table), self._sizes.piece_rows)
            return
        self._start_pending()
        self._wait(0)
        self._pieces = self._pieces or self._plan()
        pieces = [p for p in self._pieces if wanted is None or wanted[p.first_key : p.last_key + 1].any()]
        with closing(ordered_map(partial(self._merge, order, wanted), pieces)) as merged:
            yield from chain.from_iterable(merged)

    def close(self) -> None:
        while self._sorting:
            self._sorting.pop().cancel()
        self._pending, self._runs, self._pieces = [], [], None
        self._spill.close()

    def _start_pending(self) -> None:
        tables, size, self._pending, self._pending_bytes = self._pending, self._pending_bytes, [], 0
        if tables:
            self._start_run(tables, size)

    def _start_run(self, tables: list[pa.Table], size: int) -> None:
        self._wait(in_work() - 1)
        self._room, self._pieces = self._room - size, None
        self._sorting.append(submit(self._run_of, tables, self._room >= 0))

    def _wait(self, unfinished: int) -> None:
        while len(self._sorting) > unfinished:
            self._runs.append(self._sorting[0].result())
            self._sorting.popleft()

    def _run_of(self, tables: list[pa.Table], in_memory: bool) -> _Run:
        table = concat(tables)
        tables.clear()
        if ties_if_sorted(*(columns := self._order.columns(table))) is None:
            table = taken(table, sorting(*columns))
        keys, minors = self._order.columns(table)
        bounds = np.append(np.arange(0, len(table), len(table) // _SAMPLES_A_RUN + 1), len(table))
        shares = np.maximum(
            np.diff(bounds) / self._sizes.piece_rows,
            _bytes_between(table, bounds) / widened(self._sizes.piece_bytes, table),
        )
        return _Run(
            (lambda: table) if in_memory else self._spill.put_now(table), keys[bounds[:-1]], minors[bounds[:-1]], shares
        )

    def _plan(self) -> list[_Piece]:
        pieces, width = self._divide(self._runs), self._sizes.fan_in
        while sum(len(piece.slices) for piece in pieces) > self._sizes.fan_in * len(pieces) and width < len(self._runs):
            spill, runs = self._spill, self._runs
            with closing(spill):
                self._spill, self._runs = Spill(), []
                for first in range(0, len(runs), width):
                    self._runs += ordered_map(self._as_run, self._divide(runs[first : first + width]))
            pieces, width = self._divide(self._runs), width * self._sizes.fan_in
        return pieces

    def _as_run(self, piece: _Piece) -> _Run:
        return self._run_of(_loaded(piece, self._order, None), False)

    def _divide(self, runs: Sequence[_Run]) -> list[_Piece]:
        """Equal rows are never parted."""
        keys, minors, shares = (np.concatenate([run[column] for run in runs]) for column in (1, 2, 3))
        samples = sorting(keys, minors)
        firsts = samples[run_starts((np.cumsum(shares[samples]) - shares[samples]).astype(np.int64))]
        keys, minors = keys[firsts], minors[firsts]
        slices = defaultdict(list)
        for run, cuts in zip(runs, ordered_map(partial(self._cuts, keys, minors), runs), strict=True):
            for piece in np.flatnonzero(np.diff(cuts)).tolist():
                slices[piece].append((run.load, int(cuts[piece]), int(cuts[piece + 1])))
        bounds = [*keys.tolist(), _LAST_KEY]
        return [_Piece(bounds[piece], bounds[piece + 1], own) for piece, own in sorted(slices.items())]

    def _cuts(self, keys: Ints, minors: Ints, run: _Run) -> Ints:
        """How many of a run's rows come before each of some sorted places, and last how many it has."""
        own_keys, own_minors = self._order.columns(run.load())
        cuts, (distinct, counts) = own_keys.searchsorted(keys), Runs.of(keys)
        starts, ends = np.cumsum(counts) - counts, own_keys.searchsorted(distinct, "right")
        for at in np.flatnonzero(cuts[starts] < ends).tolist():
            places = slice(starts[at], starts[at] + counts[at])
            cuts[places] += own_minors[cuts[places.start] : ends[at]].searchsorted(minors[places])
        return np.append(cuts, len(own_keys))

    def _merge(self, order: Order, wanted: Mask | None, piece: _Piece) -> list[pa.Table]:
        is_all_wanted = wanted is None or wanted[piece.first_key : piece.last_key + 1].all()
        if not (tables := _loaded(piece, order, None if is_all_wanted else wanted)):
            return []
        table = chained(sorted(tables, key=lambda table: order.place(table, 0)))
        tables.clear()
        return [own.combine_chunks() for own in in_slices(table, order.argsort(table), 2 * self._sizes.piece_rows - 1)]


def _loaded(piece: _Piece, order: Order, wanted: Mask | None) -> list[pa.Table]:
    tables, room = [], _MOST_MAPPED_BYTES
    for load, first, end in piece.slices:
        run = load()
        if len(table := _wanted_rows(run[first:end], order, wanted)):
            room -= run.get_total_buffer_size()
            tables.append(table if room >= 0 else pa.table(pa.concat_batches(table.to_batches())))
    return tables


def _wanted_rows(table: pa.Table, order: Order, wanted: Mask | None) -> pa.Table:
    if wanted is None:
        return table
    keys = Runs.of(to_numpy(table[order.key]))
    kept = wanted[keys.values]
    if kept.all():
        return table
    return taken(table, np.flatnonzero(np.repeat(kept, keys.lengths))) if kept.any() else table[:0]


def _bytes_between(table: pa.Table, bounds: Ints) -> Ints:
    """The size of the rows between each two bounds. Only texts are measured; other columns are taken to be even."""
    sizes = np.zeros(len(bounds) - 1, np.int64)
    for texts in (contiguous(column) for column in table.columns if pa.types.is_large_string(column.type)):
        sizes += np.diff(np.frombuffer(texts.buffers()[1], np.int64)[texts.offset + bounds])
    return sizes + np.diff(bounds) * (table.nbytes - sizes.sum()) // len(table)
