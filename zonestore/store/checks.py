"""What a side table must satisfy before it is used.

A checksum shows only that a table is as it was written, by whatever program. Compiled loops take its ids as
positions in memory, so each id is checked here, once and on whole columns. A fault raises `ValueError`.
What a single column must satisfy stands in its declaration, in `tables`.
"""

from collections.abc import Callable
from typing import Any, Protocol

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from zonestore.model.layers import LAYERS, ZONES
from zonestore.model.times import EARLIEST, LATEST, LONGEST, NO_START
from zonestore.model.zone_event import EXTENSIONS, ZONE_EVENT
from zonestore.native.arrays import Ints, to_numpy
from zonestore.store import tables
from zonestore.store.declarations import OWN_ROWS, Column

_BUILT_IN = {field.name: field.type for fields in EXTENSIONS.values() for field in fields}


class SideTables(Protocol):
    """The other tables of the file, each checked before it is handed out."""

    layer: str

    @property
    def extensions(self) -> pa.Schema: ...

    @property
    def first_ids(self) -> Ints: ...

    def table(self, name: str) -> pa.Table: ...

    def array(self, table: str, column: str) -> NDArray[Any]: ...

    def group_bounds(self, counts: str) -> Ints: ...


def check_table(name: str, table: pa.Table, store: SideTables) -> None:
    """Reads from `store` the tables that this one refers to."""
    if (declared := tables.DECLARED.get(name)) and table is not declared.empty:
        require(
            (table.schema.names, table.schema.types) == (declared.names, declared.schema.types), "its columns are wrong"
        )
        for column, values in zip(declared.columns, table.columns, strict=True) if table.num_rows else ():
            _check_column(column, values, store)
    if name in _CHECKS:
        _CHECKS[name](table, store)


def require(holds: object, fault: str) -> None:
    if not holds:
        raise ValueError(fault)


def within(values: Ints, lowest: int, end: int) -> bool:
    return not len(values) or bool(lowest <= values.min() and values.max() < end)


def _check_column(column: Column, values: pa.ChunkedArray, store: SideTables) -> None:
    name, between = column.field.name, column.between
    require(column.optional or not values.null_count, f"`{name}` has a null")
    if column.row_of:
        between = 0, int(store.first_ids[-1]) if column.row_of == OWN_ROWS else store.table(column.row_of).num_rows
    if between:
        require(
            within(to_numpy(values.drop_null() if values.null_count else values), *between), f"`{name}` is out of range"
        )
    if column.choices:
        require(
            set(values.to_pylist()) <= {*column.choices, None}, f"`{name}` is not one of {', '.join(column.choices)}"
        )


def _extensions(table: pa.Table, store: SideTables) -> None:
    names = table.schema.names
    taken = {*ZONE_EVENT.names, *tables.ZONES.names}
    require(len(set(names) - taken) == len(names), "a column name is already in use")
    types = _BUILT_IN | {field.name: field.type for field in LAYERS[store.layer].extensions}
    require(all(types.get(field.name, field.type) == field.type for field in table.schema), "a type is wrong")


def _contexts(table: pa.Table, store: SideTables) -> None:
    listed = {name for names in table["extensions"].to_pylist() for name in names}
    require(listed <= set(store.extensions.names), "it lists an extension that the file lacks")


def _label_args(table: pa.Table, _: SideTables) -> None:
    require((np.diff(to_numpy(table["label_id"])) > 0).all(), "its labels do not ascend")


def _paths(table: pa.Table, store: SideTables) -> None:
    labels = store.table("labels")
    for column, ids in (
        (store.table("lanes")["track_id"], table["lane_id"]),
        (labels["name"], table["label_id"]),
        (labels["role"], table["label_id"]),
    ):
        require(not column.null_count or not column.take(ids).null_count, "a path has no track, name or role")
    parents, depths = to_numpy(table["parent_id"]), to_numpy(table["depth"])
    require(within(parents, -1, table.num_rows), "`parent_id` is out of range")
    require((parents < np.arange(len(parents), dtype=np.int32)).all(), "a parent does not come before its child")
    # The last element stands for the parent of a root.
    above = np.append(depths, np.int32(-1)).take(parents)
    require(np.array_equal(above + 1, depths), "a depth is not one more than the parent's")


def _totals(table: pa.Table, store: SideTables) -> None:
    require(table.num_rows == store.table("paths").num_rows, "it does not have one row for each path")
    zones, counts = int(store.first_ids[-1]), to_numpy(table["count"])
    require(counts.max(initial=0) <= zones == counts.sum(), "its counts do not add up to the zones")
    require(store.layer != ZONES or counts.all(), "a path has no zones")
    require((to_numpy(table["min_ns"]) <= to_numpy(table["max_ns"])).all(), "a minimum lies above its maximum")


def _measures(table: pa.Table, store: SideTables) -> None:
    paths = to_numpy(table["path_id"])
    require((np.diff(paths) > 0).all(), "its paths do not ascend")
    require((to_numpy(table["count"]) <= store.array("totals", "count")[paths]).all(), "a path has too many values")
    least, greatest = to_numpy(table["min"]), to_numpy(table["max"])
    require(((-np.inf < least) & (least <= greatest) & (greatest < np.inf)).all(), "its extremes disagree")


def _groups(table: pa.Table, store: SideTables) -> None:
    recordings = set(store.table("contexts")["recording"].to_pylist())
    require(set(table["recording"].to_pylist()) <= recordings, "a recording has no context")


def _presence(table: pa.Table, store: SideTables) -> None:
    require(table.num_rows == store.group_bounds("paths")[-1], "its rows are not those that `groups` counts")


def _carried(table: pa.Table, store: SideTables) -> None:
    require(table.num_rows == store.group_bounds("carried")[-1], "its rows are not those that `groups` counts")
    later = np.repeat(store.first_ids[:-1], store.array("groups", "carried"))
    require((to_numpy(table["id"]) < later).all(), "a zone is not earlier")
    deepest = int(store.array("paths", "depth").max(initial=0))
    require(within(to_numpy(table["depth"]), 0, deepest), "`depth` is out of range")
    for column in ("start_ns", "end_ns"):
        times = to_numpy(table[column])
        require(within(times[times != NO_START], EARLIEST, LATEST), f"`{column}` is out of range")


def _overlaps(table: pa.Table, _: SideTables) -> None:
    require((np.diff(to_numpy(table["id"])) > 0).all(), "its ids do not ascend")
    times = [to_numpy(table[f"{name}_ns"]) for name in ("start", "ceded_start", "ceded_end", "end")]
    require((np.diff(times, axis=0) >= 0).all() and within(times[3] - times[0], 0, LONGEST), "its times disagree")


def _buckets(table: pa.Table, _: SideTables) -> None:
    require(within(np.cumsum(to_numpy(table["step_ns"])), EARLIEST, LATEST), "a start is out of range")


def _kinds(table: pa.Table, _: SideTables) -> None:
    for numbers, names in zip(*(table[f"operation_{part}"].to_pylist() for part in ("numbers", "names")), strict=True):
        require(len(numbers) == len(names) and None not in (*numbers, *names), "operations and their numbers differ")


# What holds between columns, and between tables.
_CHECKS: dict[str, Callable[[pa.Table, SideTables], None]] = {
    "extensions": _extensions,
    "contexts": _contexts,
    "label_args": _label_args,
    "paths": _paths,
    "totals": _totals,
    "measures": _measures,
    "groups": _groups,
    "presence": _presence,
    "carried": _carried,
    "overlaps": _overlaps,
    "buckets": _buckets,
    "kinds": _kinds,
}
