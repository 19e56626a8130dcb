"""The figures of each distinct value of some columns, added up over all parts."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from zonestore.model.zone_event import TEXT
from zonestore.native.arrays import Ints, contiguous, to_arrow, to_numpy
from zonestore.query.dataset import Dataset
from zonestore.query.part import COUNTED, Part
from zonestore.query.query import Query
from zonestore.query.scan import Scan
from zonestore.query.totals import key_totals, path_totals

# Every other figure is added up.
_EXTREMES = {"min_ns": "min", "max_ns": "max"}
_PIECES_BEFORE_MERGING = 64


class Summary(NamedTuple):
    """The figures of complete zones, with one row for each row of `keys`. Summaries can be merged.

    `timed` counts the zones with a duration, and `self_squares` gives the spread of their self times. `idle_ns` is the
    part of a name's total in which it only held the waits of an idle thread.
    """

    keys: pa.Table
    figures: pa.Table

    def take(self, rows: Ints) -> "Summary":
        return Summary(self.keys.take(rows), self.figures.take(rows))


def summary(dataset: Dataset, query: Query, keys: pa.Schema) -> Summary:
    """Counted rows come first. Within that, rows are sorted by their total without idle time, largest first."""
    import pyarrow.compute as pc

    found = dataset.reduce(merge_summaries, _summarise, query, keys)
    active = pc.subtract(found.figures["total_ns"], found.figures["idle_ns"])
    falling = [*([found.keys[COUNTED]] if COUNTED in keys.names else []), active, found.figures["count"]]
    columns = {str(at): column for at, column in enumerate([*falling, *found.keys.columns])}
    order = [(name, "descending" if at < len(falling) else "ascending") for at, name in enumerate(columns)]
    return found.take(pc.sort_indices(pa.table(columns), order))


def merge_summaries(pieces: Sequence[Summary]) -> Summary:
    keys, figures = (pa.concat_tables(tables) for tables in zip(*pieces, strict=True))
    return _grouped(keys, figures)


def _grouped(keys: pa.Table, figures: pa.Table) -> Summary:
    """Combines the figures of rows that have equal keys."""
    # Keys go by their position, because an extension column may have the name of a figure.
    positions = list(map(str, range(keys.num_columns)))
    # pyarrow groups many distinct texts much faster as dictionaries.
    coded = [contiguous(key).dictionary_encode() if key.type == TEXT else key for key in keys.columns]
    columns = dict(zip([*positions, *figures.column_names], [*coded, *figures.columns], strict=True))
    columns["min_ns"] = to_arrow(to_numpy(figures["min_ns"]), valid=to_numpy(figures["timed"]) > 0)
    operations = [(name, _EXTREMES.get(name, "sum")) for name in figures.column_names]
    groups = pa.table(columns).combine_chunks().group_by(positions, use_threads=False).aggregate(operations)
    return Summary(
        groups.select(positions).rename_columns(keys.column_names).cast(keys.schema),
        pa.table({name: to_numpy(groups[f"{name}_{operation}"]) for name, operation in operations}),
    )


def _summarise(part: Part, query: Query, keys: pa.Schema) -> Summary:
    scan = Scan(part, query)
    scan.paths &= part.path_complete
    across_names = any(condition.column == COUNTED for condition in query.selection.conditions)
    if not (across_names and part.path_idles.any()):
        return _of_scan(scan, keys)
    # Idle waits are not counted. So a zone that holds them contributes its self time, and not its total.
    around, others = (_of_scan(scan.only(paths), keys) for paths in (part.path_idles, ~part.path_idles))
    own = {"total_ns": around.figures["self_ns"], "idle_ns": np.zeros(len(around.keys), np.int64)}
    figures = pa.table({name: own.get(name, around.figures[name]) for name in around.figures.column_names})
    return merge_summaries([others, Summary(around.keys, figures)])


def _of_scan(scan: Scan, keys: pa.Schema) -> Summary:
    part = scan.part
    if all(map(part.by_path, keys.names)):
        examples, row_of_path = part.path_rows(keys.names)
        totals = path_totals(scan, row_of_path)
        paths = np.flatnonzero(totals["count"])
        idle = {"idle_ns": np.maximum(totals["total_ns"] - totals["self_ns"], 0)[paths] * part.path_idles[paths]}
        groups, figures = _grouped(pa.table([row_of_path[paths]], ["row"]), pa.table(totals.columns(paths) | idle))
        return Summary(part.path_table(keys, examples[to_numpy(groups["row"])]), figures)

    pieces: list[Summary] = []
    for distinct, totals in key_totals(scan, keys):
        pieces.append(Summary(distinct, pa.table(totals.columns() | {"idle_ns": 0 * totals["timed"]})))
        sizes = [len(piece.keys) for piece in pieces]
        if len(pieces) > _PIECES_BEFORE_MERGING and sum(sizes) > 2 * sizes[0]:
            pieces = [merge_summaries(pieces)]
    return merge_summaries(pieces)
