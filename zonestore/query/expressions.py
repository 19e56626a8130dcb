"""Filters given as polars expressions."""

import operator
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import combinations, product
from typing import Any

import polars as pl
import pyarrow as pa
from polars.io.plugins import register_io_source

from zonestore.model.errors import QueryError
from zonestore.native.arrays import Mask, to_numpy
from zonestore.query import arguments
from zonestore.query.selection import BOUNDED, Selection, listed
from zonestore.runtime.dataframes import require_polars

_COMPARISONS = {"=": operator.eq, "<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_NUMERIC = (operator.lt, operator.le, operator.gt, operator.ge, operator.add)
_RESULT = "(result)"
# Each mix of texts and numbers among them is tried.
_MOST_UNTYPED = 8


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
        if left.meta.is_column() and left.meta.output_name() in BOUNDED and right.meta.is_literal():
            for symbol, compare in _COMPARISONS.items():
                if expression.meta.eq(compare(left, right)) and isinstance(value := pl.select(right).item(), int):
                    return Selection().having(left.meta.output_name(), symbol, value)
    return Selection(expressions=(expression,))


def by_name(expressions: Iterable[object], named: Mapping[str, object]) -> dict[str, pl.Expr]:
    """The arguments of `with_columns`. As in polars, a text stands for a column, and any other value for itself."""
    require_polars()
    found: dict[str, pl.Expr] = {}
    unnamed = (
        (None, one) for given in expressions for one in ([given] if isinstance(given, pl.Expr) else listed(given))
    )
    for name, value in [*unnamed, *named.items()]:
        try:
            expression = (
                value if isinstance(value, pl.Expr) else pl.col(value) if isinstance(value, str) else pl.lit(value)
            )
            if expression.meta.has_multiple_outputs():
                raise TypeError("it selects several columns; name each one separately")
            name = expression.meta.output_name() if name is None else name
        except (TypeError, pl.exceptions.PolarsError) as error:
            raise QueryError(f"{value!s:.80} is not an expression for one column: {error}") from None
        if name in found:
            raise QueryError(f"the column {name!r} is given twice")
        found[name] = expression
    return found


def columns_of(expression: pl.Expr) -> list[str]:
    return list(dict.fromkeys(expression.meta.root_names())) or ["kind"]


def check(expression: pl.Expr, schema: pa.Schema) -> None:
    """Refuses a filter that gives no truth values, or that looks across zones."""
    holds(expression, schema.empty_table())
    require_row_wise(expression, schema)


def require_row_wise(expression: pl.Expr, schema: pa.Schema) -> None:
    """Zones are read a group at a time, so a mean or a shift would be that of the group."""
    pushed = []

    def source(_columns: Any, predicate: pl.Expr | None, *_: Any) -> Iterator[pl.DataFrame]:
        pushed.append(predicate is not None)
        yield from ()

    # polars hands a predicate to its source only if it can be decided row by row.
    empty = _typed(expression, schema.empty_table())
    register_io_source(source, schema=empty.schema).filter(expression.is_null() ^ pl.first().is_null()).collect()
    if not (all(pushed) or expression.meta.is_literal(allow_aliasing=True)):
        raise QueryError(f"{expression} compares zones with each other; apply it to the result of scan() instead")


def evaluate(expression: pl.Expr, table: pa.Table, *, exact: bool = False) -> pl.Series:
    """A value for each row. An argument that is used as a number is a float, unless `exact` lets it be whole."""
    require_polars()
    try:
        return _typed(expression, table, exact=exact).with_columns(expression.alias(_RESULT))[_RESULT]
    except pl.exceptions.PolarsError as error:
        raise QueryError(f"{expression}: {str(error).splitlines()[0]}") from error


def holds(expression: pl.Expr, table: pa.Table) -> Mask:
    if (result := evaluate(expression, table, exact=True)).dtype != pl.Boolean:
        raise QueryError(f"{expression} gives {result.dtype}, not true or false")
    return to_numpy(result.to_arrow(), False)


def _typed(expression: pl.Expr, table: pa.Table, *, exact: bool = False) -> pl.DataFrame:
    """An argument has no type of its own. It is text, unless the expression needs a number."""
    rows = pl.DataFrame(table)
    if not (untyped := [name for name in rows.columns if name.startswith(arguments.PREFIX)][:_MOST_UNTYPED]):
        return rows
    paired = set(_paired_as_numbers(expression))
    mixes = (names for count in range(len(untyped) + 1) for names in combinations(untyped, count))
    for names, type in product(filter(paired.issubset, mixes), (pl.Float64, pl.Int64)):
        with suppress(pl.exceptions.PolarsError):
            rows.clear(1).cast(dict.fromkeys(names, type)).select(expression)
            return rows.with_columns(_numbers(rows[name], type, exact=exact) for name in names)
    return rows


def _paired_as_numbers(expression: pl.Expr) -> Iterator[str]:
    """polars would join two arguments as texts, or order them so that 9 comes after 10."""
    operands = expression.meta.pop()
    names = [operand.meta.output_name() for operand in operands if operand.meta.is_column()]
    if len(operands) == len(names) == 2 and all(name.startswith(arguments.PREFIX) for name in names):
        yield from (name for name in names for pair in _NUMERIC if expression.meta.eq(pair(*operands[::-1])))
    for operand in operands:
        yield from _paired_as_numbers(operand)


def _numbers(texts: pl.Series, type: type[pl.DataType], *, exact: bool) -> pl.Series:
    """Null for a text that is no such number."""
    whole, numbers = (texts.cast(one, strict=False) for one in (pl.Int128, type))
    return whole if exact and type == pl.Float64 and whole.null_count() == numbers.null_count() else numbers
