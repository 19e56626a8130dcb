"""A selection that has been checked against a trace."""

import difflib
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, Self

import pyarrow as pa

from zonestore.model.errors import QueryError
from zonestore.model.layers import LAYERS, ZONES
from zonestore.model.zone_event import TEXT
from zonestore.query import arguments
from zonestore.query.dataset import Dataset
from zonestore.query.frames import check_frames
from zonestore.query.part import COUNTED
from zonestore.query.rows import COLUMNS
from zonestore.query.selection import AMONG, Condition, Selection

_ON_ANY_LAYER = "search, stats, histogram, flame, compare, info, sql, scan and convert"


@dataclass(frozen=True)
class Query:
    """What every task needs besides its part."""

    selection: Selection
    # The extension columns of all parts.
    extensions: pa.Schema
    # The columns that a list or an export of zones is to have besides its usual ones.
    added: tuple[str, ...] = ()
    # For another layer: a row that lies in a zone is taken only if this takes the zone.
    of_holders: "Query | None" = None
    # For counters: the last point of a series is in every later window, since its value still holds.
    keeps_last_points: bool = False

    @classmethod
    def of(cls, dataset: Dataset, selection: Selection, columns: str | Iterable[str] | None = None) -> Self:
        if selection.layer != dataset.layer:
            raise QueryError(f"this works on zones only; for {selection.layer}, use one of {_ON_ANY_LAYER}")
        query = cls(selection, dataset.extensions, dataset.columns_named(columns, "columns"))
        query.schema_of(query.added)
        for condition in (condition for condition in selection.conditions if condition.operator != AMONG):
            from zonestore.query.conditions import holds

            holds(condition, pa.nulls(1, query.field(condition.column).type))
        for expression in selection.expressions:
            from zonestore.query import expressions

            expressions.check(expression, query.schema_of(expressions.columns_of(expression)))
        for pattern in (caller.pattern for caller in selection.under if caller.pattern is not None):
            from zonestore.query.conditions import holds

            holds(Condition("name", "~", pattern), pa.nulls(1, TEXT))
        for name in dict.fromkeys([*(frames.set for frames in selection.frames), *selection.frame_sets]):
            check_frames(dataset, name, [frames for frames in selection.frames if frames.set == name])
        if selection.since_ns or selection.until_ns:
            from zonestore.query.hosts import check_window

            check_window(dataset.of_layer(ZONES), selection)
        return query

    def on(self, other: Dataset) -> Self:
        """What goes with these zones in another layer, where their own columns are null.

        A zone that is excluded may be private, and then so is what was recorded within it.
        """
        # A column of the zones may have the name of one of the layer's, and another type.
        shared = (field for field in self.extensions if field.name in other.extensions.names)
        renamed = {
            one.name: f"{one.name} of zones" for one in shared if one.type != other.extensions.field(one.name).type
        }
        own = (field.with_name(renamed.get(field.name, field.name)) for field in self.extensions)
        lacking = (field for field in own if field.name not in other.extensions.names)
        conditions = (replace(one, column=renamed.get(one.column, one.column)) for one in self.selection.conditions)
        selection = replace(self.selection, conditions=tuple(conditions)).on_layer(other.layer)
        holders = type(self)(self.selection.exclusions, self.extensions) if self.selection.exclusions else None
        return type(self)(selection, pa.schema([*other.extensions, *lacking]), (), holders)

    def having(self, column: str, operator: str, value: Any) -> Self:
        return replace(self, selection=self.selection.having(column, operator, value))

    def field(self, column: str) -> pa.Field:
        if column == COUNTED:
            return pa.field(column, pa.bool_())
        for schema in (self.extensions, COLUMNS):
            if column in schema.names:
                return schema.field(column)
        if column.startswith(arguments.PREFIX):
            return pa.field(column, TEXT)
        for name, layer in LAYERS.items():
            if column in layer.extensions.names:
                raise QueryError(f"there is no column {column!r}; the {name} have it, so add --of {name}")
        known = list(dict.fromkeys([*COLUMNS.names, *self.extensions.names]))
        near = difflib.get_close_matches(column.lower(), known, 3)
        hint = f"did you mean {' or '.join(near)}?" if near else f"the columns are {', '.join(known)} and args.KEY"
        raise QueryError(f"there is no column {column!r}; {hint}")

    def schema_of(self, columns: Iterable[str]) -> pa.Schema:
        return pa.schema(map(self.field, columns))

    def grouping_schema(self, columns: Iterable[str]) -> pa.Schema:
        keys = self.schema_of(columns)
        if nested := [key.name for key in keys if pa.types.is_nested(key.type)]:
            raise QueryError(f"zones cannot be grouped by {nested[0]!r}, whose values are lists or records")
        return keys
