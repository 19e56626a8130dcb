"""A copy of a trace in which polars expressions add columns or change them."""

from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import replace
from functools import partial

import numpy as np
import polars as pl
import pyarrow as pa

from zonestore.ingest import values
from zonestore.ingest.labelling import RESERVED_COLUMNS
from zonestore.inputs.importing import temporary_store
from zonestore.model.errors import QueryError
from zonestore.model.layers import ZONES
from zonestore.model.zone_event import ROLES, TEXT, ZONE_EVENT
from zonestore.native.arrays import contiguous
from zonestore.native.id_sets import IdSet
from zonestore.outputs.copying import copy_trace
from zonestore.outputs.edits import Edit
from zonestore.query import arguments, expressions
from zonestore.query.dataset import Dataset
from zonestore.query.hosts import OF_CONTEXT
from zonestore.query.part import Part
from zonestore.query.query import Query
from zonestore.query.rows import COLUMNS, Rows
from zonestore.query.scan import Scan
from zonestore.query.selection import AMONG, BOUNDED, Selection

_CHANGEABLE = ("name", "category", "args", "file", "line", "function")
# No change to another column reaches these.
_SETTLED = {*OF_CONTEXT, *BOUNDED, "kind", "track", "native_id", "stream", "depth", "role", "complete"}


def with_columns(dataset: Dataset, selection: Selection, new: Mapping[str, pl.Expr]) -> tuple[Dataset, Selection]:
    """All zones are copied, so that the selected ones keep their ids, self times and launchers."""
    if selection.layer != ZONES:
        raise QueryError(f"with_columns changes zones, not {selection.layer}")
    if selection.during and "name" in new:
        raise QueryError("new names would move the window of `during`; change the names first, and then filter")
    edit = _NewColumns(Query.of(dataset, selection), new)
    with ExitStack() as resources:
        write = partial(copy_trace, dataset, Query.of(dataset, Selection()), None, edit=edit)
        # The copy has its streams merged already.
        reading = dataset.reading._replace(merge_streams=False)
        result = Dataset.of(temporary_store(dataset.name, write, resources), reading=reading)
        result.clocks, result.aligned_on, result.inputs = dataset.clocks, dataset.aligned_on, dataset.inputs
        result.resources = resources.pop_all()
    is_known = any(name in (*COLUMNS.names, *dataset.extensions.names) for name in new)
    return result, _pinned(selection, edit.chosen) if is_known else selection


def _pinned(selection: Selection, chosen: IdSet) -> Selection:
    """Filters that the new values might fail give way to the ids that passed them."""
    settled = tuple(condition for condition in selection.conditions if condition.column in _SETTLED)
    pinned = replace(selection, conditions=settled, expressions=(), under=())
    if not (selection.expressions or selection.under) and settled == selection.conditions:
        return selection
    return (pinned.having("role", "in", ROLES) if selection.asks_for_uncounted else pinned).having("id", AMONG, chosen)


class _NewColumns(Edit):
    def __init__(self, query: Query, new: Mapping[str, pl.Expr]) -> None:
        self._query, self._new, self.chosen = query, new, IdSet()
        self._read = query.schema_of(dict.fromkeys(n for one in new.values() for n in expressions.columns_of(one)))
        self._scans: dict[int, Scan] = {}
        self.changed = pa.schema(map(self._field, new))
        self.needed = tuple(self._read.names)

    def values(self, rows: Rows) -> dict[str, pa.Array]:
        """A zone that is not selected keeps its value, or has none."""
        chosen = self._scan(rows.part).takes(rows)
        taken = rows.where(chosen)
        self.chosen.add(taken.ids + rows.part.placement.first_id)
        read = Rows(rows.part, rows.block, taken.index, frame_set=self._query.selection.frame_set).table(self._read)
        found = {field.name: self._column(field, read) for field in self.changed}
        if chosen.all():
            return found
        places = np.where(chosen, len(rows) + np.cumsum(chosen) - 1, np.arange(len(rows)))
        return {
            field.name: pa.concat_arrays([self._old(rows, field), found[field.name]]).take(places)
            for field in self.changed
        }

    def _scan(self, part: Part) -> Scan:
        """Parts are copied in turn, so only the last is kept."""
        if (scan := self._scans.get(part.placement.number)) is None:
            self._scans = {part.placement.number: (scan := Scan(part, self._query))}
        return scan

    def _old(self, rows: Rows, field: pa.Field) -> pa.Array:
        is_known = field.name in (*COLUMNS.names, *self._query.extensions.names)
        is_alike = is_known and self._query.field(field.name).type == field.type
        return rows.column(field) if is_alike else pa.nulls(len(rows), field.type)

    def _field(self, name: str) -> pa.Field:
        if name.startswith(arguments.PREFIX):
            raise QueryError(f"{name} is one argument; give the new column another name, or replace all of `args`")
        if name not in _CHANGEABLE and (name in RESERVED_COLUMNS or name in (*_SETTLED, "frame", "")):
            raise QueryError(f"the column {name!r} cannot be changed; add one, or change {', '.join(_CHANGEABLE)}")
        for other in {*COLUMNS.names, *self._query.extensions.names, *self._new} - {name}:
            if other.lower() == name.lower():
                raise QueryError(f"SQL could not tell the column {name!r} from {other!r}; give it another name")
        expression, empty = self._new[name], self._read.empty_table()
        type = expressions.evaluate(expression, empty).to_arrow().type
        expressions.require_row_wise(expression, self._read)
        if name in _CHANGEABLE:
            return pa.field(name, ZONE_EVENT.field(name).type)
        if name in COLUMNS.names:
            return COLUMNS.field(name)
        type = TEXT if pa.types.is_dictionary(type) or pa.types.is_null(type) else type
        if not values.is_storable(type):
            raise QueryError(f"the column {name!r} cannot have the type {type}")
        return pa.field(name, values.stored_type(type))

    def _column(self, field: pa.Field, read: pa.Table) -> pa.Array:
        column = contiguous(expressions.evaluate(self._new[field.name], read).to_arrow())
        try:
            if field.name == "name" and column.null_count:
                raise ValueError("it has nulls; `otherwise(pl.col('name'))` keeps the old names")
            return values.args_column(column) if field.name == "args" else values.fitted(column, field.type)
        except values.UNFIT as error:
            raise QueryError(f"the result does not fit the column {field.name!r}: {error}") from None
