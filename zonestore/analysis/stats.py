"""Figures for each kind and name, or for each kind and the values of any other columns."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from zonestore.analysis.amounts import amounts
from zonestore.analysis.percentiles import percentile_columns
from zonestore.analysis.summaries import deviations, overflowed, ranking, summary
from zonestore.model.errors import QueryError
from zonestore.model.zone_event import TEXT
from zonestore.native.arrays import Ints, slices_of, text_sizes, to_arrow, to_numpy
from zonestore.query.dataset import Dataset
from zonestore.query.measure import Measure
from zonestore.query.part import COUNTED
from zonestore.query.query import Query
from zonestore.query.selection import Selection

_TIMES = ("total_ns", "self_ns", "min_ns", "mean_ns", "max_ns", "sum_ns", "std_ns")


class Ranked(NamedTuple):
    """Rows, and their order. They may have hundreds of megabytes of names, of which often only the first are wanted."""

    rows: pa.Table
    order: Ints

    def first(self, count: int | None = None) -> pa.Table:
        return self.rows.take(self.order[:count])

    def tables(self) -> Iterator[pa.Table]:
        """All rows in order, in at least one table."""
        texts = (text_sizes(column) for column in self.rows.columns if column.type == TEXT)
        sizes = sum(texts, np.full(len(self.order), 8 * self.rows.num_columns))
        return (self.rows.take(self.order[some]) for some in slices_of(sizes[self.order]) or [slice(0)])


def stats(
    dataset: Dataset,
    selection: Selection,
    by: str | Sequence[str] = "name",
    percentiles: Sequence[float | str] = (),
    *,
    group_names: bool = False,
    sort: str = "total",
    measure: str | None = None,
) -> Ranked:
    """A row for each kind and keys, by default largest total first. By name, the zones that are not counted follow."""
    dataset = dataset.of_layer(selection.layer)
    asked = dataset.grouping_columns(by)
    columns = ["stem" if group_names and key == "name" else key for key in asked]
    by_name = not {"name", "stem"}.isdisjoint(columns)
    query = Query.of(dataset, selection if by_name or "role" in columns else selection.counted())
    keys = query.grouping_schema(dict.fromkeys(["kind", *columns, *(["role", COUNTED] if by_name else [])]))
    measured = None if measure is None else Measure.named(query, measure)
    if measured:
        found = amounts(dataset, query, keys, measured)
        figures, order = _of_amounts(found.figures), ranking(found, to_numpy(found.figures["total"]))
    else:
        found = summary(dataset, query, keys, with_spread=True)
        figures, order = _of_times(found.figures), ranking(found)

    # A key that is also the name of a figure, such as `self_ns`, must not take that figure's place.
    titles = [f"by_{key}" if key in (*figures, *["counted"] * by_name) else key for key in asked]
    table = {"kind": found.keys["kind"]} | {t: found.keys[column] for t, column in zip(titles, columns, strict=True)}
    table |= figures
    if by_name:
        table |= {"role": found.keys["role"], "counted": found.keys[COUNTED]}
    if (share := re.fullmatch(r"p([\d.]+)(?:_ns)?", sort) if isinstance(sort, str) else None) and sort not in titles:
        percentiles = [*percentiles, share[1]]
    if percentiles:
        table |= percentile_columns(dataset, query, found, percentiles, measured)
    rows = pa.table(table)
    return Ranked(rows, _sorted(rows, order, sort, titles, by_name=by_name))


def _of_times(figures: pa.Table) -> dict[str, pa.Array]:
    timed, sums_ns, fits = to_numpy(figures["timed"]), to_numpy(figures["sum_ns"]), ~overflowed(figures)
    rough_means_ns = np.rint(to_numpy(figures["rough_sum_ns"]) / np.maximum(timed, 1)).astype(np.int64)
    derived = {
        "mean_ns": np.where(fits, (sums_ns + timed // 2) // np.maximum(timed, 1), rough_means_ns),
        "std_ns": np.rint(deviations(figures) * fits).astype(np.int64),
    }
    known = dict.fromkeys(("min_ns", "mean_ns", "max_ns"), timed > 0) | {"std_ns": fits & (timed > 1)}
    return {"count": figures["count"]} | {
        name: to_arrow(
            derived[name] if name in derived else to_numpy(figures[name]), known.get(name, fits & (timed > 0))
        )
        for name in _TIMES
    }


def _of_amounts(figures: pa.Table) -> dict[str, pa.Array]:
    means = pa.array(to_numpy(figures["total"]) / to_numpy(figures["count"]))
    return {name: means if name == "mean" else figures[name] for name in ("count", "total", "min", "mean", "max")}


def _sorted(rows: pa.Table, by_total: Ints, sort: str, keys: Sequence[str], *, by_name: bool) -> Ints:
    """A key ascends. A figure puts the largest first, among the counted rows and then among the others."""
    figures = [name for name in rows.column_names if name not in ("kind", "role", "counted", *keys)]
    column = next((name for name in (sort, f"{sort}_ns") if name in (*keys, *figures)), None)
    if column is None:
        choices = ", ".join([*(name.removesuffix("_ns") for name in figures), *keys])
        raise QueryError(f"{sort!r} is not a sort order; choose from {choices}")
    if column in ("total_ns", "total") and column not in keys:
        return by_total
    import pyarrow.compute as pc

    order = (
        [(column, "ascending")] if column in keys else [*[("counted", "descending")] * by_name, (column, "descending")]
    )
    return by_total[to_numpy(pc.sort_indices(rows.select([name for name, _ in order]).take(by_total), order))]
