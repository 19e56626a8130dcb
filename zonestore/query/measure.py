"""A numeric column or argument that a query adds up in place of time."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from zonestore.model.errors import QueryError
from zonestore.native.arrays import Ints, sums_by, to_numpy, totals_by
from zonestore.query import arguments
from zonestore.query.query import Query
from zonestore.query.rows import Rows

# Whole numbers for as long as all values, and their sums, fit an int64. Otherwise floats.
Amounts = NDArray[Any]

_SURELY_INT64 = 2.0**62


@dataclass(frozen=True)
class Measure:
    field: pa.Field

    @classmethod
    def named(cls, query: Query, column: str) -> Self:
        if not isinstance(column, str):
            raise QueryError(f"measure: {column!r} is not the name of a column")
        field = query.field(column)
        if not (pa.types.is_integer(field.type) or pa.types.is_floating(field.type) or _is_argument(field)):
            raise QueryError(f"{column} holds no numbers, so it cannot be a measure")
        return cls(field)

    def of(self, rows: Rows) -> tuple[Rows, Amounts]:
        """Those that have a finite value, and their values."""
        if self == DURATION:
            rows = rows if rows.part.blocks.all_timed else rows.where(rows.durations_ns >= 0)
            return rows, rows.durations_ns
        column = rows.column(self.field)
        column = _numbers(column) if _is_argument(self.field) else column
        values, known = to_numpy(column), to_numpy(column.is_valid())
        if values.dtype.kind == "f" or values.max(initial=0) >= 2**63:
            values = values.astype(np.float64, copy=False)
            known = known & np.isfinite(values)
        else:
            values = values.astype(np.int64, copy=False)
        return (rows, values) if known.all() else (rows.where(known), values[known])


DURATION = Measure(pa.field("duration_ns", pa.int64()))


def amounts_by(groups: Ints, values: Amounts, count: int) -> Amounts:
    """The sum of each of `count` groups."""
    if values.dtype.kind == "f" or np.abs(values, dtype=np.float64).sum() >= _SURELY_INT64:
        return sums_by(groups, values, count)
    return totals_by(groups, values, count)


def _is_argument(field: pa.Field) -> bool:
    return field.name.startswith(arguments.PREFIX) and pa.types.is_large_string(field.type)


def _numbers(texts: pa.Array) -> pa.Array:
    import pyarrow.compute as pc

    from zonestore.query.conditions import NUMBER

    texts = pc.if_else(pc.match_substring_regex(texts, NUMBER), texts, None)
    try:
        return texts.cast(pa.int64())
    except pa.ArrowInvalid:
        return texts.cast(pa.float64())
