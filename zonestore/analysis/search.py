"""Lists zones: the first or the longest of a selection."""

from collections.abc import Iterable
from functools import partial
from typing import Literal

import numpy as np
import pyarrow as pa

from zonestore.model.errors import QueryError
from zonestore.model.times import LATEST, NO_START
from zonestore.native.arrays import Ints, to_numpy
from zonestore.query.dataset import Dataset
from zonestore.query.lookup import gather
from zonestore.query.part import Part
from zonestore.query.query import Query
from zonestore.query.rows import Rows, launch_delays
from zonestore.query.scan import Scan
from zonestore.query.selection import Selection, check_count
from zonestore.query.zones import extension_columns, fetch, stacks
from zonestore.runtime.pool import ordered_map

Sort = Literal["start", "duration", "self"]
SORTS = ("start", "duration", "self")

_COLUMNS = (
    *("id", "parent_id", "kind", "context", "track", "name", "role", "complete", "start_ns", "offset_ns"),
    *("duration_ns", "self_ns", "depth", "launch_delay_ns", "args", "category", "file", "line", "function"),
)
_KEY = "sort key"
# What the last columns are made from, once it is known which zones are listed.
_NOTED = pa.schema({_KEY: pa.int64(), "its path": pa.int32(), "its launcher": pa.int64(), "its start": pa.int64()})


def search(
    dataset: Dataset,
    selection: Selection,
    sort: Sort = "start",
    limit: int | None = None,
    *,
    stack: bool = False,
    columns: str | Iterable[str] | None = None,
    late_args: bool = False,
) -> pa.Table:
    """Zones in order of start, or longest first. Equal ones are in order of id, and unknown times come last.

    For few zones it is quicker to fetch their arguments once it is known which are listed.
    """
    dataset = dataset.of_layer(selection.layer)
    query = Query.of(dataset, selection, columns)
    schema = search_schema(dataset, query)
    at = schema.get_field_index("args")
    zones = first_zones(dataset, query, sort, limit, schema.remove(at) if late_args else schema)
    if late_args:
        zones = zones.add_column(at, schema[at], fetch(dataset, to_numpy(zones["id"]), pa.schema([schema[at]]))[0])
    return _with_stacks(dataset, zones, stack)


def first_zones(dataset: Dataset, query: Query, sort: Sort, limit: int | None, schema: pa.Schema) -> pa.Table:
    """The first zones in this order, with these columns, of which `id` must be one."""
    if sort not in SORTS:
        raise QueryError(f"{sort!r} is not a sort order; choose from {', '.join(SORTS)}")
    if limit is not None:
        check_count("the limit", limit, 0)
    return dataset.reduce(partial(_best, limit), _first_of_part, query, sort, limit, schema).drop_columns(_KEY)


def last_place(dataset: Dataset, query: Query, sort: Sort, limit: int) -> tuple[int, int] | None:
    """The sort key and the id of the last of the first zones, if there is any."""
    found = dataset.reduce(partial(_best, limit), _first_of_part, query, sort, limit, query.schema_of(["id"]))
    return (found[_KEY][-1].as_py(), found["id"][-1].as_py()) if len(found) else None


def search_schema(dataset: Dataset, query: Query) -> pa.Schema:
    return query.schema_of(dict.fromkeys([*_COLUMNS, *extension_columns(dataset, query), *query.added]))


def describe(dataset: Dataset, query: Query, ids: Ints, *, stack: bool = False) -> pa.Table:
    """The zones with these ids, in the columns of a search."""
    return _with_stacks(dataset, fetch(dataset, ids, search_schema(dataset, query)), stack)


def _with_stacks(dataset: Dataset, zones: pa.Table, wanted: bool) -> pa.Table:
    return zones.append_column("stack", stacks(dataset, to_numpy(zones["id"]))) if wanted else zones


def _best(limit: int | None, tables: list[pa.Table]) -> pa.Table:
    table = pa.concat_tables(tables)
    return table.take(np.lexsort((to_numpy(table["id"]), to_numpy(table[_KEY])))[:limit])


def _first_of_part(part: Part, query: Query, sort: Sort, limit: int | None, schema: pa.Schema) -> pa.Table:
    """Row groups are read from the most promising on, until none can improve on the zones that were found."""
    scan = Scan(part, query)
    own = pa.schema(field for field in schema if not part.by_path(field.name) and field.name != "launch_delay_ns")
    found = [pa.schema([*own, *_NOTED]).empty_table()]
    # The key and the id of the last zone that would be listed, once there are enough.
    last = _highest_key(scan, sort, limit), np.iinfo(np.int64).max

    def of_group(group: int) -> pa.Table | None:
        rows = scan.rows(group)
        keys = sort_keys(rows, sort)
        if limit:
            kept = np.flatnonzero(keys <= last[0])
            if len(kept) > limit:
                kept = kept[keys[kept] <= np.partition(keys[kept], limit - 1)[limit - 1]]
                kept = kept[np.argsort(keys[kept], kind="stable")[:limit]]
            rows, keys = rows.take(kept), keys[kept]
        if not len(rows):
            return None
        noted = keys, rows.paths, rows.launchers, rows.pick(rows.block.start_ns)
        return pa.table([*map(rows.column, own), *noted], schema=found[0].schema)

    groups: Iterable[int] = scan.groups
    if limit is not None:
        promise, first_ids = lowest_keys(scan, sort), part.store.first_ids + part.placement.first_id
        by_promise = scan.groups[np.argsort(promise[scan.groups], kind="stable")]
        groups = (group for group in by_promise if (promise[group], first_ids[group]) < last)
    fresh = 0
    for table in filter(None, ordered_map(of_group, groups)):
        found.append(table)
        fresh += len(table)
        if limit and fresh > limit // 4 and sum(map(len, found)) >= limit:
            found, fresh = [_best(limit, found)], 0
            last = found[0][_KEY][-1].as_py(), found[0]["id"][-1].as_py()
    table = pa.concat_tables(found) if limit is None else _best(limit, found)
    _, paths, launchers, starts = (to_numpy(table[name]) for name in _NOTED.names)

    def column(name: str) -> pa.Array | pa.ChunkedArray:
        if name == "launch_delay_ns":
            return launch_delays(launchers, gather(part, launchers, "start_ns")[0], starts)
        return part.path_column(name).take(paths) if part.by_path(name) else table[name]

    return pa.table(list(map(column, schema.names)), schema=schema).append_column(_KEY, table[_KEY])


def _highest_key(scan: Scan, sort: Sort, limit: int | None) -> int:
    """A sort key that no listed zone is above. Each row of `presence` proves that a zone of its length exists."""
    if limit == 0:
        return int(np.iinfo(np.int64).min)
    if limit and sort == "duration":
        store, whole_paths = scan.part.store, scan.paths & ~scan.undecided & scan.part.path_timed
        keys = -store.array("presence", "max_ns")[whole_paths[store.array("presence", "path_id")]]
        if len(keys) >= limit:
            return int(np.partition(keys, limit - 1)[limit - 1])
    return int(np.iinfo(np.int64).max)


def lowest_keys(scan: Scan, sort: Sort) -> Ints:
    """For each row group, a sort key that none of its selected zones is below."""
    if sort != "start":
        return -scan.longest_ns
    return np.minimum(scan.part.group_spans_ns[0], LATEST)


def sort_keys(rows: Rows, sort: Sort) -> Ints:
    if sort == "duration":
        return -np.maximum(rows.durations_ns, -1)
    if sort == "self":
        return np.where(rows.durations_ns < 0, 1, -rows.selves_ns)
    starts = rows.starts_ns
    unknown = starts == NO_START
    if not unknown.any():
        return starts
    # The zones of a log have no start, but they do have an order.
    places = to_numpy(rows.column(pa.field("sequence", pa.int64())))
    return np.where(unknown, LATEST + places, starts)
