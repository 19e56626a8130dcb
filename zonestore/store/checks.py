"""What a side table must satisfy before it is used.

A checksum shows only that a table is as it was written, by whatever program. Compiled loops take its ids as
positions in memory, so each id is checked here, once and on whole columns. A fault raises `ValueError`.
"""

from collections.abc import Callable
from typing import Any, Protocol

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from zonestore.model.times import EARLIEST, LATEST, LONGEST, NO_START, UNTIMED
from zonestore.model.zone_event import EXTENSIONS, KINDS, NESTINGS, ZONE_EVENT
from zonestore.native.arrays import Ints, to_numpy
from zonestore.store import tables

# For each table that can have nulls, the columns that cannot. In the other tables none can.
_REQUIRED = {
    "contexts": ("name", "kind", "recording", "source", "timed", "extensions"),
    "tracks": ("context_id", "name"),
    "lanes": (),
    "labels": ("leaf",),
    "warnings": ("code", "count", "message", "source"),
}
_BUILT_IN = {field.name: field.type for fields in EXTENSIONS.values() for field in fields}


class SideTables(Protocol):
    """The other tables of the file, each checked before it is handed out."""

    @property
    def extensions(self) -> pa.Schema: ...

    @property
    def first_ids(self) -> Ints: ...

    def table(self, name: str) -> pa.Table: ...

    def array(self, table: str, column: str) -> NDArray[Any]: ...

    def group_bounds(self, counts: str) -> Ints: ...


def check_table(name: str, table: pa.Table, store: SideTables) -> None:
    """Reads from `store` the tables that this one refers to."""
    if name in tables.SIDE_TABLES:
        expected = tables.SIDE_TABLES[name]
        require((table.schema.names, table.schema.types) == (expected.names, expected.types), "its columns are wrong")
        table.validate(full=True)
        for column in _REQUIRED.get(name, expected.names):
            require(not table[column].null_count, f"`{column}` has a null")
    if name in _CHECKS:
        _CHECKS[name](table, store)


def require(holds: object, fault: str) -> None:
    if not holds:
        raise ValueError(fault)


def within(values: Ints, lowest: int, end: int) -> bool:
    return not len(values) or bool(lowest <= values.min() and values.max() < end)


def _ranged(table: pa.Table, column: str, lowest: int, end: int, null: int = 0) -> Ints:
    values = to_numpy(table[column], null)
    require(within(values, lowest, end), f"`{column}` is out of range")
    return values


def _extensions(table: pa.Table, _: SideTables) -> None:
    names = table.schema.names
    taken = {*ZONE_EVENT.names, *tables.ZONES.names}
    require(len(set(names) - taken) == len(names), "a name is taken")
    require(all(_BUILT_IN.get(field.name, field.type) == field.type for field in table.schema), "a type is wrong")


def _contexts(table: pa.Table, store: SideTables) -> None:
    require(set(table["kind"].to_pylist()) <= set(KINDS), "`kind` is neither cpu nor gpu")
    _ranged(table, "recording", 0, tables.MOST_RECORDINGS)
    listed = {name for names in table["extensions"].to_pylist() for name in names}
    require(listed <= set(store.extensions.names), "it lists an extension that the file lacks")


def _tracks(table: pa.Table, store: SideTables) -> None:
    _ranged(table, "context_id", 0, store.table("contexts").num_rows)


def _lanes(table: pa.Table, store: SideTables) -> None:
    # A lane without zones may have no track.
    _ranged(table, "track_id", -bool(table["track_id"].null_count), store.table("tracks").num_rows, null=-1)
    require(set(table["nesting"].unique().to_pylist()) <= {*NESTINGS, None}, "`nesting` is unknown")


def _paths(table: pa.Table, store: SideTables) -> None:
    labels = store.table("labels")
    lanes = _ranged(table, "lane_id", 0, store.table("lanes").num_rows)
    label_ids = _ranged(table, "label_id", 0, labels.num_rows)
    for column, ids in (
        (store.table("lanes")["track_id"], lanes),
        (labels["name"], label_ids),
        (labels["role"], label_ids),
    ):
        require(not column.null_count or not column.take(ids).null_count, "a path has no track, name or role")
    _ranged(table, "ending", UNTIMED, 1)
    parents, depths = _ranged(table, "parent_id", -1, table.num_rows), to_numpy(table["depth"])
    require((parents < np.arange(len(parents), dtype=np.int32)).all(), "a parent does not come before its child")
    # The last element stands for the parent of a root.
    above = np.append(depths, np.int32(-1)).take(parents)
    require(np.array_equal(above + 1, depths), "a depth is not one more than the parent's")


def _totals(table: pa.Table, store: SideTables) -> None:
    require(table.num_rows == store.table("paths").num_rows, "it has not a row for each path")
    zones = int(store.first_ids[-1])
    require(_ranged(table, "count", 1, zones + 1).sum() == zones, "its counts do not add up to the zones")
    for column, end in (("total_ns", 2**63), ("self_ns", 2**63), ("min_ns", LONGEST), ("max_ns", LONGEST)):
        _ranged(table, column, 0, end)
    require((to_numpy(table["min_ns"]) <= to_numpy(table["max_ns"])).all(), "a minimum lies above its maximum")
    require(within(to_numpy(table["self_squares"]), 0, 2**127), "`self_squares` is out of range")


def _groups(table: pa.Table, store: SideTables) -> None:
    _ranged(table, "zones", 1, tables.MOST_GROUP_ROWS + 1)
    _ranged(table, "paths", 1, tables.MOST_GROUP_ROWS + 1)
    _ranged(table, "carried", 0, tables.MOST_GROUP_ROWS + 1)
    for column in ("start_ns", "end_ns", "first_issue_ns", "last_issue_ns"):
        _ranged(table, column, EARLIEST, LATEST + 1)
    recordings = set(store.table("contexts")["recording"].to_pylist())
    require(set(table["recording"].to_pylist()) <= recordings, "a recording has no context")


def _presence(table: pa.Table, store: SideTables) -> None:
    require(table.num_rows == store.group_bounds("paths")[-1], "its rows are not those that `groups` counts")
    _ranged(table, "path_id", 0, store.table("paths").num_rows)
    _ranged(table, "max_ns", 0, LONGEST)


def _carried(table: pa.Table, store: SideTables) -> None:
    require(table.num_rows == store.group_bounds("carried")[-1], "its rows are not those that `groups` counts")
    ids = _ranged(table, "id", 0, int(store.first_ids[-1]))
    require((ids < np.repeat(store.first_ids[:-1], store.array("groups", "carried"))).all(), "a zone is not earlier")
    _ranged(table, "depth", 0, int(store.array("paths", "depth").max(initial=0)))
    _ranged(table, "covered_ns", 0, LONGEST)
    for column in ("start_ns", "end_ns"):
        times = to_numpy(table[column])
        require(within(times[times != NO_START], EARLIEST, LATEST), f"`{column}` is out of range")


def _overlaps(table: pa.Table, store: SideTables) -> None:
    require((np.diff(_ranged(table, "id", 0, int(store.first_ids[-1]))) > 0).all(), "its ids do not ascend")
    _ranged(table, "path_id", 0, store.table("paths").num_rows)
    times = [_ranged(table, f"{name}_ns", EARLIEST, LATEST) for name in ("start", "ceded_start", "ceded_end", "end")]
    require((np.diff(times, axis=0) >= 0).all() and within(times[3] - times[0], 0, LONGEST), "its times disagree")


def _flows(table: pa.Table, store: SideTables) -> None:
    for column in table.column_names:
        _ranged(table, column, 0, int(store.first_ids[-1]))


def _kinds(table: pa.Table, _: SideTables) -> None:
    for numbers, names in zip(*(table[f"operation_{part}"].to_pylist() for part in ("numbers", "names")), strict=True):
        require(len(numbers) == len(names) and None not in (*numbers, *names), "operations and their numbers differ")


_CHECKS: dict[str, Callable[[pa.Table, SideTables], None]] = {
    "extensions": _extensions,
    "contexts": _contexts,
    "tracks": _tracks,
    "lanes": _lanes,
    "paths": _paths,
    "totals": _totals,
    "groups": _groups,
    "presence": _presence,
    "carried": _carried,
    "overlaps": _overlaps,
    "flows": _flows,
    "kinds": _kinds,
}
