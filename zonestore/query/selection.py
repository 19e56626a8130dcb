"""Which zones a query is about. One `Selection` serves every query, export and command."""

import numbers
from collections.abc import Iterable
from dataclasses import dataclass, fields, replace
from typing import TYPE_CHECKING, Any, Self

from zonestore.model.errors import QueryError
from zonestore.model.layers import ZONES
from zonestore.query.part import COUNTED

if TYPE_CHECKING:
    import polars as pl

_LENGTHS = ("duration_ns", "self_ns")
# A row group's index bounds these, so a comparison with a number can rule the group out.
BOUNDED = ("id", "start_ns", "offset_ns", "end_ns", *_LENGTHS)
AMONG = "among"


@dataclass(frozen=True)
class Condition:
    """A test of one column.

    The operator is a comparison, `in` (the value is a tuple), `has` (one of a tuple is in a comma-separated list)
    or `~` and `!~` (a regular expression). With `AMONG`, the value is the `IdSet` of some zones.
    """

    column: str
    operator: str
    value: Any


@dataclass(frozen=True)
class Frames:
    # The first and the last number of each range. They ascend, and do not touch.
    ranges: tuple[tuple[int, int], ...]
    set: str | None


@dataclass(frozen=True)
class Caller:
    """A zone that must be on the stack, or must not. It is called by one of some names, or matches a pattern."""

    names: tuple[str, ...] = ()
    pattern: str | None = None
    is_excluded: bool = False


@dataclass(frozen=True)
class Selection:
    """Each member of each field must hold. `since` and `until` count from the trace's origin."""

    conditions: tuple[Condition, ...] = ()
    expressions: tuple["pl.Expr", ...] = ()
    under: tuple[Caller, ...] = ()
    since_ns: tuple[int, ...] = ()
    until_ns: tuple[int, ...] = ()
    frames: tuple[Frames, ...] = ()
    during: tuple[tuple[str, ...], ...] = ()
    layers: tuple[str, ...] = ()
    # They select nothing. The last is the one that frames are counted in.
    frame_sets: tuple[str, ...] = ()

    def __and__(self, other: Self) -> Self:
        frames = (replace(one, set=self.frame_set) if one.set is None else one for one in other.frames)
        other = replace(other, frames=tuple(frames))
        return type(self)(*(getattr(self, f.name) + getattr(other, f.name) for f in fields(self)))

    def __bool__(self) -> bool:
        return any(getattr(self, f.name) for f in fields(self) if f.name != "frame_sets")

    @property
    def frame_set(self) -> str | None:
        return self.frame_sets[-1] if self.frame_sets else None

    @property
    def layer(self) -> str:
        if len(set(self.layers)) > 1:
            raise QueryError(f"a query can read only one layer, not {' and '.join(dict.fromkeys(self.layers))}")
        return self.layers[0] if self.layers else ZONES

    def on_layer(self, layer: str) -> Self:
        return replace(self, layers=(layer,))

    @property
    def exclusions(self) -> Self:
        """The filters that leave zones out without asking for anything that a mark has."""
        conditions = (one for one in self.conditions if one.operator in ("!=", "!~") or one.column in _LENGTHS)
        return type(self)(tuple(conditions), self.expressions)

    @property
    def windowed(self) -> bool:
        return bool(self.since_ns or self.until_ns or self.frames or self.during)

    @property
    def only_window(self) -> Self:
        return replace(self, conditions=(), expressions=(), under=())

    @property
    def without_window(self) -> Self:
        return replace(self, since_ns=(), until_ns=(), frames=(), during=())

    @property
    def asks_for_uncounted(self) -> bool:
        """Whether it names roles or zones, which then count whatever their role."""
        return any(
            condition.column == "role" or (condition.column in ("name", "stem") and condition.operator in ("in", "="))
            for condition in self.conditions
        ) or any("role" in expression.meta.root_names() for expression in self.expressions)

    def counted(self) -> Self:
        """The zones that enter a sum across names."""
        return self if self.asks_for_uncounted else self.having(COUNTED, "in", (True,))

    def having(self, column: str, operator: str, value: Any) -> Self:
        return self & type(self)((Condition(column, operator, value),))


def check_count(what: str, count: object, least: int, most: int | None = None) -> None:
    """For an argument such as a limit, which the library may be given in any type."""
    if not isinstance(count, numbers.Integral) or int(count) < least or (most is not None and int(count) > most):
        reach = "up" if most is None else f"to {most}"
        raise QueryError(f"{what} must be a whole number from {least} {reach}, not {count!r}")


def listed(value: Any) -> tuple[Any, ...]:
    """An argument that may be one value, several, or None."""
    if value is None:
        return ()
    return tuple(value) if isinstance(value, Iterable) and not isinstance(value, str) else (value,)
