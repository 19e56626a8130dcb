"""Evaluates one condition on one column."""

from decimal import Decimal, InvalidOperation
from math import ceil, floor
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from zonestore.model.errors import QueryError
from zonestore.model.layers import SEVERITIES
from zonestore.model.times import parse_time
from zonestore.model.zone_event import TEXT
from zonestore.native.arrays import Mask, to_numpy
from zonestore.query import arguments
from zonestore.query.selection import Condition

_COMPARISONS = {"=": "equal", "!=": "not_equal", "<": "less", "<=": "less_equal", ">": "greater", ">=": "greater_equal"}
NUMBER = r"^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$"
_INTEGER = r"^-?\d{1,20}$"
_WIDE_INTEGER = pa.decimal128(38, 0)


def holds(condition: Condition, values: pa.Array) -> Mask:
    """Where the condition is true. As in SQL, it is never true of a null."""
    try:
        return to_numpy(_evaluate(condition, values), False)
    except (pa.ArrowException, OverflowError) as error:
        if condition.operator in ("~", "!~"):
            raise QueryError(f"{condition.value!r}: {error}") from error
        raise QueryError(
            f"{condition.column} holds {values.type}, and cannot be compared with {condition.value!r}"
        ) from error


def number_in(condition: Condition) -> Decimal | None:
    """The number that a condition compares with. For a column of nanoseconds it may be typed as a time."""
    try:
        number = Decimal(condition.value)
    except (InvalidOperation, TypeError, ValueError):
        return Decimal(parse_time(condition.value)) if condition.column.endswith("_ns") else None
    return number if number.is_finite() and number.adjusted() < 37 else None


def _evaluate(condition: Condition, values: pa.Array) -> pa.Array:
    operator, value = condition.operator, condition.value
    if operator == "in":
        return pc.is_in(values, pa.array(value).cast(values.type))
    if operator == "has":
        lists = pc.split_pattern(values, ",")
        found = np.array(pc.is_in(values, pa.array(value, TEXT)))
        hits = pc.is_in(pc.utf8_trim_whitespace(lists.flatten()), pa.array(value, TEXT))
        found[to_numpy(pc.list_parent_indices(lists).filter(hits))] = True
        return pa.array(found)
    if operator in ("~", "!~"):
        # RE2 takes time linear in the text, so no pattern can hang a query.
        found = pc.match_substring_regex(values.cast(TEXT), value)
        return found if operator == "~" else pc.invert(found)
    if condition.column == "severity" and operator not in ("=", "!=") and value in SEVERITIES and values.type == TEXT:
        return _compare(operator, pc.index_in(values, pa.array(SEVERITIES, TEXT)), SEVERITIES.index(value))
    number = number_in(condition)
    if pa.types.is_integer(values.type) and number is not None:
        return _compare_integers(operator, values, number)
    # Arguments and statuses have no type of their own: they compare as numbers where both sides are numbers.
    untyped = condition.column.startswith(arguments.PREFIX) or condition.column == "status"
    if untyped and number is None and operator not in ("=", "!="):
        # As text, 5 would be more than 1MB.
        values = pc.if_else(pc.match_substring_regex(values, NUMBER), None, values)
    if untyped and number is not None:
        whole, numeric = (pc.match_substring_regex(values, pattern) for pattern in (_INTEGER, NUMBER))
        exact = _compare_integers(operator, pc.if_else(whole, values, None).cast(_WIDE_INTEGER), number)
        rounded = _compare(operator, pc.if_else(numeric, values, None).cast(pa.float64()), float(number))
        return pc.coalesce(exact, rounded, pc.and_(values.is_valid(), operator == "!="))
    return _compare(operator, values, pa.scalar(value).cast(values.type))


def _compare_integers(operator: str, values: pa.Array, number: Decimal) -> pa.Array:
    if operator in ("=", "!=") and number != floor(number):
        return pc.if_else(values.is_valid(), operator == "!=", None)
    bound = ceil(number) if operator in ("<", ">=") else floor(number)
    if pa.types.is_signed_integer(values.type) and abs(bound) < 2**63:
        return _compare(operator, values, pa.scalar(bound, pa.int64()))
    return _compare(operator, values.cast(_WIDE_INTEGER), pa.scalar(bound, _WIDE_INTEGER))


def _compare(operator: str, values: pa.Array, value: Any) -> pa.Array:
    return pc.call_function(_COMPARISONS[operator], [values, value])
