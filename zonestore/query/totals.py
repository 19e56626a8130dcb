"""Counts and times added up, from the indexes where they suffice and from the zones otherwise.

A *row* is a set of zones whose figures are added. Its `total_ns` counts time once: a zone adds nothing to it under
another of the same row, nor for a moment that another of the row and of its thread has too.
"""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from zonestore.model.times import MOST_TOTAL_NS
from zonestore.native.arrays import Ints, Mask, group_rows
from zonestore.query import _totals, _trees
from zonestore.query.part import Part
from zonestore.query.rows import Rows
from zonestore.query.scan import Scan

_INDEXED = ("count", "total_ns", "self_ns", "min_ns", "max_ns", "sum_ns", "self_squares", "excess_squares")


class Totals:
    """The figures of some groups of zones, by the names in `_totals.SUMS`. Times are 0 for zones without a duration."""

    def __init__(self, groups: int) -> None:
        self._sums = np.zeros(groups, _totals.SUMS)

    def __getitem__(self, figure: str) -> NDArray[Any]:
        return self._sums[figure]

    def add(self, groups: Ints, durations_ns: Ints, totals_ns: Ints, selves_ns: Ints) -> None:
        _totals.add_up(groups, durations_ns, totals_ns, selves_ns, self._sums)

    def columns(self, rows: Ints | slice = slice(None)) -> dict[str, NDArray[np.generic]]:
        return {name: self[name][rows] for name in (*_INDEXED, "timed", "rough_sum_ns")}


def path_totals(scan: Scan, row_of_path: Ints | None = None) -> Totals:
    """The figures of each path's selected zones, the incomplete ones included.

    Those of the paths of a row add up to the row's. Without rows, `total_ns` is a plain sum within the window.
    """
    part, store = scan.part, scan.part.store
    undecided = scan.undecided | (store.array("totals", "total_ns") == MOST_TOTAL_NS)
    totals, whole = Totals(len(scan.paths)), scan.paths & ~undecided
    for name in _INDEXED:
        totals[name][:] = store.array("totals", name.replace("sum", "total")) * whole
    totals["timed"][:] = totals["count"] * part.path_timed
    totals["rough_sum_ns"][:] = totals["sum_ns"]
    rest = scan.only(undecided)
    if row_of_path is None:
        for zones in rest.map(lambda rows: (rows.paths, rows.durations_ns, *rows.clipped_ns)):
            totals.add(*zones)
        return totals

    row_of_path = row_of_path.astype(np.int32)
    nested = _trees.repeats_above(part.path_parents, row_of_path, (scan.paths & part.path_timed).view(np.uint8))
    totals["total_ns"][nested] = 0
    paths, starts, ends = (store.array("overlaps", name) for name in ("path_id", "start_ns", "end_ns"))
    overlapping = [np.stack([paths, starts, ends])[:, (whole & ~nested)[paths]]]
    holders = _Holders(part) if (nested & rest.paths).any() else None
    for rows, paths, durations, (times, selves) in rest.map(lambda r: (r, r.paths, r.durations_ns, r.clipped_ns)):
        outermost = holders.outermost(rows, row_of_path[paths], holders.rows) if holders else np.True_
        totals.add(paths, durations, times * outermost, selves)
        overlapping.append(_overlapping(rows, outermost)[1])
    paths, starts, ends = np.hstack(overlapping)
    np.subtract.at(totals["total_ns"], paths, _shared_ns(part, row_of_path[paths], paths, starts, ends))
    return totals


def key_finder(part: Part, keys: pa.Schema) -> Callable[[Rows], tuple[Ints, Ints]]:
    """`group_rows` for these columns of any rows of a part."""
    of_zones = pa.schema(field for field in keys if not part.by_path(field.name))
    examples, row_of_path = part.path_rows(dict.fromkeys(["kind", *filter(part.by_path, keys.names)]))

    def find(rows: Rows) -> tuple[Ints, Ints]:
        # One number stands for all the keys that the path decides, so that their text is never compared.
        of_paths = pa.DictionaryArray.from_arrays(row_of_path[rows.paths], examples, safe=False)
        return group_rows([of_paths, *rows.table(of_zones)])

    return find


def key_totals(scan: Scan, keys: pa.Schema) -> Iterator[tuple[pa.Table, Totals]]:
    """Distinct values of some columns, with figures. Those of equal values add up to the figures of their row."""
    find = key_finder(scan.part, keys)

    def read(rows: Rows) -> tuple[Rows, Ints, pa.Table, tuple[Ints, Ints]]:
        codes, firsts = find(rows)
        return rows, codes.astype(np.int32), rows.take(firsts).table(keys), rows.clipped_ns

    holders, open_keys = _Holders(scan.part), keys.empty_table()
    overlapping, overlapping_keys = [np.empty((3, 0), np.int64)], [open_keys]
    for rows, codes, distinct, (times, selves) in scan.map(read, keys.names):
        # Rows are numbered as they first appear, so the distinct ones keep their numbers.
        known = pa.concat_tables([distinct, open_keys])
        numbers, firsts = group_rows(known) if len(open_keys) else (np.arange(len(known)),) * 2
        outermost = holders.outermost(rows, codes, numbers[len(distinct) :])
        open_keys = known.take(firsts[holders.rows])
        totals = Totals(len(distinct))
        totals.add(codes, rows.durations_ns, times * outermost, selves)
        yield distinct, totals
        positions, spans = _overlapping(rows, outermost)
        overlapping.append(spans)
        overlapping_keys.append(distinct.take(codes[positions]))
    table = pa.concat_tables(overlapping_keys)
    corrections = Totals(len(table))
    corrections["total_ns"][:] = -_shared_ns(scan.part, group_rows(table)[0], *np.hstack(overlapping))
    yield table, corrections


class _Holders:
    """Follows a scan through its row groups, with the selected zones that later ones may still lie under."""

    def __init__(self, part: Part) -> None:
        self._part = part
        self._depths = np.zeros(0, np.int32)
        self.rows = np.zeros(0, np.int32)
        self._next_group = 0

    def outermost(self, rows: Rows, codes: Ints, open_codes: Ints) -> Mask:
        """Which zones lie under no other with the same code. `open_codes` stand for `self.rows` among these."""
        part, block = self._part, rows.block
        still_open = self._depths < part.blocks.closing_depth(self._next_group, block.group)
        self._next_group = block.group + 1
        every = np.full(len(block), -1, np.int32)
        every[rows.ids - block.first_id] = np.where(rows.durations_ns >= 0, codes, -1)
        nested, self._depths, self.rows = _totals.nested_in_own_group(
            part.store.array("paths", "depth")[block.path],
            part.blocks.holds[block.path].view(np.uint8),
            every,
            self._depths[still_open],
            open_codes[still_open].astype(np.int32),
        )
        return ~rows.pick(nested)


def _overlapping(rows: Rows, counted: Mask | np.bool_) -> tuple[Ints, Ints]:
    """The positions of the counted zones that may overlap another of their thread, and their paths, starts and ends."""
    ids = rows.part.store.array("overlaps", "id")
    ids = ids[slice(*ids.searchsorted([rows.block.first_id, rows.block.first_id + len(rows.block)]))]
    positions = np.flatnonzero(np.isin(rows.ids, ids) & counted) if len(ids) else ids
    some = rows.take(positions)
    starts = some.pick(some.block.start_ns)
    return positions, np.stack([some.paths, *rows.window.folded(np.stack([starts, starts + some.durations_ns]))])


def _shared_ns(part: Part, rows: Ints, paths: Ints, starts: Ints, ends: Ints) -> Ints:
    """For each zone, the time that it shares with those of its row and lane that started before it."""
    lanes = part.store.array("paths", "lane_id")[paths]
    order = np.lexsort((starts, rows, lanes))
    shared = np.empty(len(order), np.int64)
    shared[order] = _totals.shared_with_earlier(
        (lanes.astype(np.int64) << 32 | rows)[order], starts[order], ends[order]
    )
    return shared
