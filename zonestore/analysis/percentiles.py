"""Exact nearest-rank percentiles, in two passes and little memory.

The first pass counts the durations of each row of a summary in cells about 1% wide, which shows the cell that
holds each wanted rank. The second collects the durations in those cells alone.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from decimal import Decimal, InvalidOperation
from fractions import Fraction

import numpy as np
import pyarrow as pa

from zonestore.analysis.summaries import Summary
from zonestore.model.errors import DamagedFileError, QueryError
from zonestore.native.arrays import Ints, Mask, positions_in, run_starts, to_arrow, to_numpy
from zonestore.query.dataset import Dataset
from zonestore.query.part import Part
from zonestore.query.query import Query
from zonestore.query.rows import Rows
from zonestore.query.scan import Scan
from zonestore.store.checks import within

_FINEST_SHIFT = 16  # leaves 7 of a float32's 23 fraction bits
_ZONES_A_CELL = 8
_CONTRADICTION = "the file is damaged: its zones are not those that the table 'totals' describes"


@dataclass(frozen=True)
class _Cells:
    """Cells for each row of a summary. The leading bits of a duration as a float rise with it, and name its cell."""

    keys: pa.Table
    shifts: Ints
    bases: Ints
    size: int

    def finder(self, part: Part) -> Callable[[Rows], Ints]:
        """A function that gives the cell of each zone."""
        if not all(map(part.by_path, self.keys.column_names)):
            return lambda rows: self._cells(positions_in(self.keys, rows.table(self.keys.schema)), rows)
        of_path = part.paths_among(self.keys)
        return lambda rows: self._cells(of_path.take(rows.paths), rows)

    def _cells(self, summary_rows: Ints, rows: Rows) -> Ints:
        return (_float_bits(rows.durations_ns) >> self.shifts.take(summary_rows)) + self.bases.take(summary_rows)


def percentile_columns(
    dataset: Dataset, query: Query, summary: Summary, percentiles: Sequence[float | str]
) -> dict[str, pa.Array]:
    """Columns such as `p99_ns` for the rows of a summary."""
    shares = dict(map(_parsed, percentiles))
    counts = to_numpy(summary.figures["timed"])
    timed = counts > 0
    if not timed.any():
        return {name: pa.nulls(len(counts), pa.int64()) for name in shares}
    cells = _lay_out(*summary)
    in_cell = np.zeros(cells.size, np.int64)
    for filled, found in dataset.each(_count, query, cells):
        in_cell[filled] += found
    up_to = np.cumsum(in_cell)
    if up_to[-1] != counts.sum():
        raise DamagedFileError(f"{dataset.name}: {_CONTRADICTION}")
    # Ranks count from 1 through all rows, one row after another, as the cells do.
    before = np.cumsum(counts) - counts
    ranks = {name: (before + _ranks(counts, share))[timed] for name, share in shares.items()}
    wanted = np.zeros(cells.size, bool)
    for rank in ranks.values():
        wanted[up_to.searchsorted(rank)] = True

    found_cells, durations, repeats = dataset.reduce(lambda found: _distinct(*found), _collect, query, cells, wanted)
    passed_over = np.cumsum(in_cell * ~wanted)
    reached = np.cumsum(repeats) + passed_over[found_cells]
    columns = {}
    for name, rank in ranks.items():
        values = np.zeros(len(counts), np.int64)
        values[timed] = durations[reached.searchsorted(rank)]
        columns[name] = to_arrow(values, timed)
    return columns


def _parsed(percentile: float | str) -> tuple[str, Fraction]:
    try:
        number = Decimal(str(percentile).strip().removeprefix("p"))
        if 0 <= number <= 100 and number == round(number, 9):
            return f"p{number.normalize():f}_ns", Fraction(number) / 100
    except InvalidOperation:
        pass
    raise QueryError(f"{percentile!r} is not a percentile: give a number from 0 to 100")


def _ranks(counts: Ints, share: Fraction) -> Ints:
    distinct, rows = np.unique(counts, return_inverse=True)
    return np.array([max(1, -(-count * share // 1)) for count in distinct.tolist()], np.int64)[rows]


def _float_bits(durations: Ints) -> Ints:
    return durations.astype(np.float32).view(np.int32)


def _lay_out(keys: pa.Table, summary: pa.Table) -> _Cells:
    lowest, highest = (_float_bits(to_numpy(summary[name])) for name in ("min_ns", "max_ns"))
    # A row with few zones gets few cells, so that a million rare names do not take a billion.
    most_cells = np.maximum(to_numpy(summary["timed"]) // _ZONES_A_CELL, 1)
    shifts = np.clip(np.frexp((highest - lowest) // most_cells)[1], _FINEST_SHIFT, 31).astype(np.int32)
    sizes = (highest >> shifts) - (lowest >> shifts) + 1
    bases = np.cumsum(sizes, dtype=np.int64) - sizes - (lowest >> shifts)
    return _Cells(keys, shifts, bases, int(sizes.sum()))


def _timed_scan(part: Part, query: Query) -> Scan:
    scan = Scan(part, query)
    scan.paths &= part.path_timed
    return scan


def _count(part: Part, query: Query, cells: _Cells) -> tuple[Ints, Ints]:
    """The cells in which the part has zones, and how many."""
    counts = np.zeros(cells.size, np.int64)
    for found in _timed_scan(part, query).map(cells.finder(part), cells.keys.column_names):
        if not within(found, 0, cells.size):
            raise DamagedFileError(f"{part.store.name}: {_CONTRADICTION}")
        np.add.at(counts, found, 1)
    return np.flatnonzero(counts), counts[counts > 0]


def _collect(part: Part, query: Query, cells: _Cells, wanted: Mask) -> Ints:
    find = cells.finder(part)

    def of_group(rows: Rows) -> Ints:
        found = find(rows)
        kept = np.flatnonzero(wanted.take(found))
        return np.stack([found[kept], rows.durations_ns[kept], np.ones(len(kept), np.int64)])

    pieces: list[Ints] = [np.empty((3, 0), np.int64)]
    held = 0
    for piece in _timed_scan(part, query).map(of_group, cells.keys.column_names):
        pieces.append(piece)
        held += piece.size
        if held > max(pieces[0].size, 1 << 22):
            pieces, held = [_distinct(*pieces)], 0
    return _distinct(*pieces)


def _distinct(*pieces: Ints) -> Ints:
    """Merges arrays of cells, durations and how often each occurs, in ascending order."""
    joined = np.concatenate(pieces, axis=1)
    cells, durations, repeats = joined[:, np.lexsort((joined[1], joined[0]))]
    firsts = run_starts(cells, durations)
    return np.stack([cells[firsts], durations[firsts], np.add.reduceat(repeats, firsts) if len(firsts) else repeats])
