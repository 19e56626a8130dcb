"""Exact nearest-rank percentiles, in two passes and little memory.

The first pass counts the durations of each row of a summary in cells about 1% wide, which shows the cell that
holds each wanted rank. The second collects the durations in those cells alone. A measure takes the place of durations.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from decimal import Decimal, InvalidOperation
from fractions import Fraction
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa

from zonestore.analysis.summaries import Summary
from zonestore.model.errors import DamagedFileError, QueryError
from zonestore.native.arrays import Ints, Mask, positions_in, run_starts, to_arrow, to_numpy
from zonestore.query.dataset import Dataset
from zonestore.query.measure import DURATION, Amounts, Measure
from zonestore.query.part import Part
from zonestore.query.query import Query
from zonestore.query.rows import Rows
from zonestore.query.scan import Scan
from zonestore.store.checks import within

T = TypeVar("T")

_FINEST_SHIFT = 16  # leaves 7 of a float32's 23 fraction bits
_ZONES_A_CELL = 8
_CONTRADICTION = "the file is damaged: its zones are not those that the table 'totals' describes"


@dataclass(frozen=True)
class _Cells:
    """Cells for each row of a summary. The leading bits of a value as a float rise with it, and name its cell."""

    keys: pa.Table
    measure: Measure
    # That of all values. Some row groups of an argument may have only whole numbers.
    dtype: np.dtype[Any]
    shifts: Ints
    bases: Ints
    size: int

    def scan(self, part: Part, query: Query, task: Callable[[Ints, Amounts], T]) -> Iterator[T]:
        """`task(cells, values)` for each row group."""
        scan, by_path = Scan(part, query), all(map(part.by_path, self.keys.column_names))
        scan.paths &= part.path_timed | (self.measure != DURATION)
        of_path = part.paths_among(self.keys) if by_path else None

        def of_group(rows: Rows) -> T:
            rows, values = self.measure.of(rows)
            values = values.astype(self.dtype, copy=False)
            own = positions_in(self.keys, rows.table(self.keys.schema)) if of_path is None else of_path.take(rows.paths)
            return task((_float_bits(values) >> self.shifts.take(own)) + self.bases.take(own), values)

        return scan.map(of_group, [*self.keys.column_names, self.measure.field.name])


def percentile_columns(
    dataset: Dataset, query: Query, summary: Summary, percentiles: Sequence[float | str], measure: Measure | None = None
) -> dict[str, pa.Array]:
    """Columns such as `p99_ns` for the rows of a summary, or such as `p99` for one of `amounts`."""
    shares = {name if measure else f"{name}_ns": share for name, share in map(_parsed, percentiles)}
    names = ("count", "min", "max") if measure else ("timed", "min_ns", "max_ns")
    counts, least, greatest = (to_numpy(summary.figures[name]) for name in names)
    timed = counts > 0
    if not timed.any():
        return {name: pa.nulls(len(counts), pa.int64()) for name in shares}
    cells = _Cells(summary.keys, measure or DURATION, least.dtype, *_lay_out(counts, least, greatest))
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
        columns[name] = to_arrow(_in_order(values).view(np.float64) if least.dtype.kind == "f" else values, timed)
    return columns


def _parsed(percentile: float | str) -> tuple[str, Fraction]:
    try:
        number = Decimal(str(percentile).strip().removeprefix("p"))
        if 0 <= number <= 100 and number == round(number, 9):
            return f"p{number.normalize():f}", Fraction(number) / 100
    except InvalidOperation:
        pass
    raise QueryError(f"{percentile!r} is not a percentile: give a number from 0 to 100")


def _ranks(counts: Ints, share: Fraction) -> Ints:
    distinct, rows = np.unique(counts, return_inverse=True)
    return np.array([max(1, -(-count * share // 1)) for count in distinct.tolist()], np.int64)[rows]


def _float_bits(values: Amounts) -> Ints:
    with np.errstate(over="ignore"):
        bits = values.astype(np.float32).view(np.int32)
    return _in_order(bits) if bits.min(initial=0) < 0 else bits


def _in_order(bits: Ints) -> Ints:
    """The bits of floats as integers that rise with them, and back. Both zeros become one."""
    return np.where(bits < 0, np.iinfo(bits.dtype).min - bits, bits)


def _lay_out(counts: Ints, least: Amounts, greatest: Amounts) -> tuple[Ints, Ints, int]:
    lowest, highest = (_float_bits(values).astype(np.int64) for values in (least, greatest))
    # A row with few zones gets few cells, so that a million rare names do not take a billion.
    most_cells = np.maximum(counts // _ZONES_A_CELL, 1)
    shifts = np.clip(np.frexp((highest - lowest) // most_cells)[1], _FINEST_SHIFT, 31).astype(np.int32)
    sizes = (highest >> shifts) - (lowest >> shifts) + 1
    bases = np.cumsum(sizes, dtype=np.int64) - sizes - (lowest >> shifts)
    return shifts, bases, int(sizes.sum())


def _count(part: Part, query: Query, cells: _Cells) -> tuple[Ints, Ints]:
    """The cells in which the part has zones, and how many."""
    counts = np.zeros(cells.size, np.int64)
    for found in cells.scan(part, query, lambda found, _: found):
        if not within(found, 0, cells.size):
            raise DamagedFileError(f"{part.store.name}: {_CONTRADICTION}")
        np.add.at(counts, found, 1)
    return np.flatnonzero(counts), counts[counts > 0]


def _collect(part: Part, query: Query, cells: _Cells, wanted: Mask) -> Ints:
    def of_group(found: Ints, values: Amounts) -> Ints:
        kept = np.flatnonzero(wanted.take(found))
        ordered = _in_order(values[kept].view(np.int64)) if values.dtype.kind == "f" else values[kept]
        return np.stack([found[kept], ordered, np.ones(len(kept), np.int64)])

    pieces: list[Ints] = [np.empty((3, 0), np.int64)]
    held = 0
    for piece in cells.scan(part, query, of_group):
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
