"""Figures for each kind and name, or for each kind and the values of any other columns."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from zonestore.analysis.percentiles import percentile_columns
from zonestore.analysis.summaries import deviations, ranking, summary
from zonestore.model.errors import QueryError
from zonestore.model.zone_event import TEXT
from zonestore.native.arrays import Ints, slices_of, text_sizes, to_arrow, to_numpy
from zonestore.query.dataset import Dataset
from zonestore.query.part import COUNTED
from zonestore.query.query import Query
from zonestore.query.selection import Selection

_FIGURES = ("count", "total_ns", "self_ns", "min_ns", "mean_ns", "max_ns", "sum_ns", "std_ns")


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
) -> Ranked:
    """A row for each kind and keys, by default largest total first. By name, the zones that are not counted follow."""
    dataset = dataset.of_layer(selection.layer)
    asked = dataset.grouping_columns(by)
    columns = ["stem" if group_names and key == "name" else key for key in asked]
    by_name = not {"name", "stem"}.isdisjoint(columns)
    query = Query.of(dataset, selection if by_name or "role" in columns else selection.counted())
    keys = query.grouping_schema(dict.fromkeys(["kind", *columns, *(["role", COUNTED] if by_name else [])]))
    found = summary(dataset, query, keys, with_spread=True)
    counts, timed, sums = (to_numpy(found.figures[name]) for name in ("count", "timed", "sum_ns"))
    figures = {name: to_numpy(found.figures[name]) for name in _FIGURES if name not in ("mean_ns", "std_ns")}
    figures["mean_ns"] = (sums + timed // 2) // np.maximum(timed, 1)
    figures["std_ns"] = np.rint(deviations(found.figures)).astype(np.int64)

    # A key that is also the name of a figure, such as `self_ns`, must not take that figure's place.
    titles = [f"by_{key}" if key in (*_FIGURES, *["counted"] * by_name) else key for key in asked]
    table = {"kind": found.keys["kind"]} | {t: found.keys[column] for t, column in zip(titles, columns, strict=True)}
    table |= {
        name: counts if name == "count" else to_arrow(figures[name], timed > (name == "std_ns")) for name in _FIGURES
    }
    if by_name:
        table |= {"role": found.keys["role"], "counted": found.keys[COUNTED]}
    if (share := re.fullmatch(r"p([\d.]+)(?:_ns)?", sort) if isinstance(sort, str) else None) and sort not in titles:
        percentiles = [*percentiles, share[1]]
    if percentiles:
        table |= percentile_columns(dataset, query, found, percentiles)
    rows = pa.table(table)
    return Ranked(rows, _sorted(rows, ranking(found), sort, titles, by_name=by_name))


def _sorted(rows: pa.Table, by_total: Ints, sort: str, keys: Sequence[str], *, by_name: bool) -> Ints:
    """A key ascends. A figure puts the largest first, among the counted rows and then among the others."""
    figures = [name for name in rows.column_names if name == "count" or (name.endswith("_ns") and name not in keys)]
    column = next((name for name in (sort, f"{sort}_ns") if name in (*keys, *figures)), None)
    if column is None:
        choices = ", ".join([*(name.removesuffix("_ns") for name in figures), *keys])
        raise QueryError(f"{sort!r} is not an order; choose from {choices}")
    if column == "total_ns":
        return by_total
    import pyarrow.compute as pc

    order = (
        [(column, "ascending")] if column in keys else [*[("counted", "descending")] * by_name, (column, "descending")]
    )
    return by_total[to_numpy(pc.sort_indices(rows.select([name for name, _ in order]).take(by_total), order))]
