"""A selection in words, so that a picture says which zones it is of. It never spells out what was left out."""

from zonestore.query.selection import AMONG, Caller, Condition, Selection
from zonestore.render import units

_OPERATORS = {"in": "=", "has": "=", "~": "matching"}
# The value beside these operators may be that of a zone which was left out.
_EXCLUDING = ("!=", "!~", "<", ">")
_OWN_WORDS = ("kind", "role", "activity", "depth", "rank", "frame", "complete")


def describe(selection: Selection) -> str:
    """As in `kind = gpu, duration > 1.00 ms`."""
    words = [
        *map(_condition, selection.conditions),
        *(f"a condition on {', '.join(dict.fromkeys(one.meta.root_names()))}" for one in selection.expressions),
        *map(_caller, selection.under),
        *(f"time during {' or '.join(names)}" for names in selection.during),
        *(f"time from {units.offset(ns)}" for ns in selection.since_ns),
        *(f"time until {units.offset(ns)}" for ns in selection.until_ns),
    ]
    for frames in selection.frames:
        numbers = ", ".join(str(first) if first == last else f"{first}..{last}" for first, last in frames.ranges)
        numbers = f"frame {numbers}" if numbers.isdecimal() else f"frames {numbers}"
        words.append(f"time in {numbers} of {frames.set}" if frames.set else f"time in {numbers}")
    return ", ".join(words)


def _caller(caller: Caller) -> str:
    if caller.is_excluded:
        return "a condition on their callers"
    return f"a caller {' or '.join(caller.names)}" if caller.pattern is None else f"a caller matching {caller.pattern}"


def _condition(condition: Condition) -> str:
    column, value = condition.column, condition.value
    if condition.operator == AMONG:
        return "a condition on their earlier columns"
    if condition.operator in _EXCLUDING and column not in _OWN_WORDS and not column.endswith("_ns"):
        return f"a condition on {column}"
    if isinstance(value, tuple):
        value = " or ".join(map(str, value))
    elif column.endswith("_ns") and isinstance(value, int):
        column, value = column.removesuffix("_ns"), units.duration(value)
    return f"{column} {_OPERATORS.get(condition.operator, condition.operator)} {value}"
