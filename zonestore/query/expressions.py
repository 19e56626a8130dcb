"""Filters given as polars expressions."""

import operator
from collections.abc import Iterator
from typing import Any

import polars as pl
import pyarrow as pa
from polars.io.plugins import register_io_source

from zonestore.model.errors import QueryError
from zonestore.native.arrays import Mask, to_numpy
from zonestore.query.selection import Selection
from zonestore.runtime.dataframes import require_polars

_COMPARISONS = {"=": operator.eq, "<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
# A row group's index bounds these, so a comparison with a number can rule the group out.
_BOUNDED = ("id", "start_ns", "offset_ns", "duration_ns", "self_ns")


def selection_of(expression: Any) -> Selection:
    """Splits an expression at each `&`, so that the indexes can answer the terms that they know."""
    if not isinstance(expression, pl.Expr):
        raise QueryError(f"{expression!r} is neither a condition such as 'depth>2' nor a polars expression")
    require_polars()
    operands = expression.meta.pop()
    if len(operands) == 2:
        right, left = operands
        if expression.meta.eq(left & right):
            return selection_of(left) & selection_of(right)
        if left.meta.is_column() and left.meta.output_name() in _BOUNDED and right.meta.is_literal():
            for symbol, compare in _COMPARISONS.items():
                if expression.meta.eq(compare(left, right)) and isinstance(value := pl.select(right).item(), int):
                    return Selection().having(left.meta.output_name(), symbol, value)
    return Selection(expressions=(expression,))


def columns_of(expression: pl.Expr) -> list[str]:
    return list(dict.fromkeys(expression.meta.root_names())) or ["kind"]


def check(expression: pl.Expr, schema: pa.Schema) -> None:
    """Refuses an expression that looks across zones, such as one with a mean: zones are tested a group at a time."""
    require_polars()
    pushed = []

    def source(_columns: Any, predicate: pl.Expr | None, *_: Any) -> Iterator[pl.DataFrame]:
        pushed.append(predicate is not None)
        yield from ()

    empty = pl.DataFrame(schema.empty_table())
    holds(expression, schema.empty_table())
    # polars hands a predicate to its source only if it can be decided row by row.
    register_io_source(source, schema=empty.schema).filter(expression).collect()
    if expression.meta.root_names() and not all(pushed):
        raise QueryError(f"{expression} compares zones with each other; apply it to the result of scan() instead")


def holds(expression: pl.Expr, table: pa.Table) -> Mask:
    try:
        result = pl.DataFrame(table).with_columns(expression.alias("holds"))["holds"]
    except pl.exceptions.PolarsError as error:
        raise QueryError(f"{expression}: {str(error).splitlines()[0]}") from error
    if result.dtype != pl.Boolean:
        raise QueryError(f"{expression} gives {result.dtype}, not true or false")
    return to_numpy(result.to_arrow(), False)
