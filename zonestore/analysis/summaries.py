"""The figures of each distinct value of some columns, added up over all parts."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from zonestore.model.times import MOST_TOTAL_NS
from zonestore.native.arrays import Floats, Ints, Mask, group_rows, picked, to_numpy
from zonestore.query.dataset import Dataset
from zonestore.query.part import COUNTED, Part
from zonestore.query.query import Query
from zonestore.query.scan import Scan
from zonestore.query.totals import key_totals, path_totals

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


def summary(dataset: Dataset, query: Query, keys: pa.Schema, *, with_spread: bool = False) -> Summary:
    """In no particular order. `excess_squares` holds only `with_spread`, for which a version 1 file must be read."""

    def merge(parts: list[Summary]) -> Summary:
        return merge_summaries(parts) if parts[1:] else parts[0]

    return dataset.reduce(merge, _summarise, query, keys, with_spread)


def ranking(found: Summary, totals: NDArray[Any] | None = None) -> Ints:
    """Counted rows come first, and within that the largest total. The default total is the time without idle time."""
    import pyarrow.compute as pc

    if totals is None:
        active_ns = to_numpy(found.figures["total_ns"]) - to_numpy(found.figures["idle_ns"])
        totals = np.where(overflowed(found.figures), MOST_TOTAL_NS, active_ns)
    falling = [*([found.keys[COUNTED]] if COUNTED in found.keys.column_names else []), totals, found.figures["count"]]
    columns = {str(at): column for at, column in enumerate([*falling, *found.keys.columns])}
    order = [(name, "descending" if at < len(falling) else "ascending") for at, name in enumerate(columns)]
    return to_numpy(pc.sort_indices(pa.table(columns), order))


def overflowed(figures: pa.Table) -> Mask:
    """The rows whose durations add up to more than an int64 holds."""
    return np.abs(to_numpy(figures["rough_sum_ns"]) - to_numpy(figures["sum_ns"])) > MOST_TOTAL_NS


def deviations(figures: pa.Table, means_ns: Floats | None = None) -> Floats:
    """The sample standard deviation of each row's durations, about their mean or about these. 0 for a single zone."""
    counts, shortest_ns = to_numpy(figures["timed"]), to_numpy(figures["min_ns"])
    excess_ns = (to_numpy(figures["sum_ns"]) - counts * shortest_ns).astype(np.float64)
    centres_ns = excess_ns / np.maximum(counts, 1) if means_ns is None else means_ns - shortest_ns
    squares = to_numpy(figures["excess_squares"]) + centres_ns * (counts * centres_ns - 2 * excess_ns)
    return np.sqrt(np.maximum(squares, 0) / np.maximum(counts - 1, 1))


def merge_summaries(pieces: Sequence[Summary]) -> Summary:
    keys, figures = (pa.concat_tables(tables) for tables in zip(*pieces, strict=True))
    groups, firsts = group_rows(keys := keys.combine_chunks())
    columns = dict(zip(figures.column_names, map(to_numpy, figures.columns), strict=True))
    return Summary(picked(keys, firsts), _added_up(groups, len(firsts), columns))


def merged_as_they_come(merge: Callable[[Sequence[Summary]], Summary], pieces: Iterable[Summary]) -> Summary:
    held: list[Summary] = []
    for piece in pieces:
        held.append(piece)
        if len(held) > _PIECES_BEFORE_MERGING and sum(len(one.keys) for one in held) > 2 * len(held[0].keys):
            held = [merge(held)]
    return merge(held)


def _added_up(groups: Ints, count: int, figures: Mapping[str, NDArray[Any]]) -> pa.Table:
    sums = {name: np.zeros(count, values.dtype) for name, values in figures.items()}
    for name in figures.keys() - {"min_ns"}:
        (np.maximum if name == "max_ns" else np.add).at(sums[name], groups, figures[name])
    timed = figures["timed"] > 0
    sums["min_ns"] = sums["max_ns"].copy()
    np.minimum.at(sums["min_ns"], groups[timed], figures["min_ns"][timed])
    # Each piece's squares count from its own shortest duration.
    rows = np.flatnonzero(timed & (figures["min_ns"] > sums["min_ns"][groups]))
    counts, shortest_ns = figures["timed"][rows], figures["min_ns"][rows]
    lower_ns = (shortest_ns - sums["min_ns"][groups[rows]]).astype(np.float64)
    gains = lower_ns * (counts * lower_ns + 2.0 * (figures["sum_ns"][rows] - counts * shortest_ns))
    np.add.at(sums["excess_squares"], groups[rows], gains)
    return pa.table(sums)


def _summarise(part: Part, query: Query, keys: pa.Schema, with_spread: bool) -> Summary:
    scan = Scan(part, query)
    scan.undecided |= with_spread and bool(part.store.table("totals")["excess_squares"].null_count)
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
        idle = np.maximum(totals["total_ns"] - totals["self_ns"], 0) * part.path_idles
        figures = _added_up(row_of_path, len(examples), totals.columns() | {"idle_ns": idle})
        rows = np.flatnonzero(to_numpy(figures["count"]))
        return Summary(part.path_table(keys, examples[rows]), picked(figures, rows))

    pieces = (
        Summary(distinct, pa.table(totals.columns() | {"idle_ns": 0 * totals["timed"]}))
        for distinct, totals in key_totals(scan, keys)
    )
    return merged_as_they_come(merge_summaries, pieces)
