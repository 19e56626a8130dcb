"""Figures for each kind and name, or for each kind and the values of any other columns."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from zonestore.analysis.percentiles import percentile_columns
from zonestore.analysis.summaries import summary
from zonestore.model.errors import QueryError
from zonestore.native.arrays import to_arrow, to_numpy
from zonestore.query.dataset import Dataset
from zonestore.query.part import COUNTED
from zonestore.query.query import Query
from zonestore.query.selection import Selection

_FIGURES = ("count", "total_ns", "self_ns", "min_ns", "mean_ns", "max_ns", "sum_ns")


def stats(
    dataset: Dataset,
    selection: Selection,
    by: str | Sequence[str] = "name",
    percentiles: Sequence[float | str] = (),
    *,
    group_names: bool = False,
) -> pa.Table:
    """A row for each kind and keys, largest total first. By name, the zones that are not counted follow."""
    dataset = dataset.of_layer(selection.layer)
    asked = dataset.columns_named(by, "by")
    if not asked:
        raise QueryError("there is nothing to group by: name a column")
    columns = ["stem" if group_names and key == "name" else key for key in asked]
    by_name = not {"name", "stem"}.isdisjoint(columns)
    query = Query.of(dataset, selection if by_name or "role" in columns else selection.counted())
    keys = query.schema_of(dict.fromkeys(["kind", *columns, *(["role", COUNTED] if by_name else [])]))
    if nested := [key.name for key in keys if pa.types.is_nested(key.type)]:
        raise QueryError(f"zones cannot be grouped by {nested[0]!r}, whose values are lists or records")
    found = summary(dataset, query, keys)
    counts, timed, sums = (to_numpy(found.figures[name]) for name in ("count", "timed", "sum_ns"))
    figures = {name: to_numpy(found.figures[name]) for name in _FIGURES if name != "mean_ns"}
    figures["mean_ns"] = (sums + timed // 2) // np.maximum(timed, 1)

    # A key that is also the name of a figure, such as `self_ns`, must not take that figure's place.
    titles = [f"by_{key}" if key in (*_FIGURES, *["counted"] * by_name) else key for key in asked]
    table = {"kind": found.keys["kind"]} | {t: found.keys[column] for t, column in zip(titles, columns, strict=True)}
    table |= {name: counts if name == "count" else to_arrow(figures[name], timed > 0) for name in _FIGURES}
    if by_name:
        table |= {"role": found.keys["role"], "counted": found.keys[COUNTED]}
    if percentiles:
        table |= percentile_columns(dataset, query, found, percentiles)
    return pa.table(table)
