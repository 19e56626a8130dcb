"""Lists zones: the first or the longest of a selection."""

from typing import Literal

import numpy as np
import pyarrow as pa

from zonestore.analysis.dataset import Dataset
from zonestore.analysis.part import Part
from zonestore.analysis.query import Query
from zonestore.analysis.rows import Rows
from zonestore.analysis.scan import Scan
from zonestore.analysis.selection import Selection
from zonestore.analysis.threads import threaded
from zonestore.analysis.zones import extension_columns, fetch
from zonestore.model.arrays import Ints, to_numpy
from zonestore.model.errors import QueryError
from zonestore.model.times import LATEST, NO_START

Sort = Literal["start", "duration", "self"]
SORTS = ("start", "duration", "self")

_COLUMNS = (
    *("id", "parent_id", "kind", "context", "track", "name", "role", "complete", "start_ns", "offset_ns"),
    *("duration_ns", "self_ns", "depth", "launch_delay_ns", "args", "category", "file", "line", "function"),
)


def search(
    dataset: Dataset, selection: Selection, sort: Sort = "start", limit: int | None = None, *, stack: bool = False
) -> pa.Table:
    """Zones in order of start, or longest first. Equal ones are in order of id, and unknown times come last."""
    query = Query.of(dataset, selection)
    return describe(dataset, query, first_ids(dataset, query, sort, limit), stack=stack)


def first_ids(dataset: Dataset, query: Query, sort: Sort, limit: int | None) -> Ints:
    if sort not in SORTS:
        raise QueryError(f"{sort!r} is not an order; choose from {', '.join(SORTS)}")
    if limit is not None and limit < 0:
        raise QueryError(f"the limit cannot be negative, as {limit} is")
    return dataset.reduce(lambda found: _best(np.concatenate(found, axis=1), limit), _candidates, query, sort, limit)[1]


def search_schema(dataset: Dataset, query: Query) -> pa.Schema:
    return query.schema_of([*_COLUMNS, *extension_columns(dataset, query)])


def describe(dataset: Dataset, query: Query, ids: Ints, *, stack: bool = False) -> pa.Table:
    """The zones with these ids, in the columns of a search."""
    table = fetch(dataset, ids, search_schema(dataset, query))
    if not stack:
        return table
    from zonestore.analysis.stacks import stacks

    return table.append_column("stack", stacks(dataset, ids))


def _best(found: Ints, limit: int | None) -> Ints:
    """The first columns in order, of an array whose two rows are sort keys and ids."""
    if limit and found.shape[1] > limit:
        found = found[:, found[0] <= np.partition(found[0], limit - 1)[limit - 1]]
    return found[:, np.lexsort((found[1], found[0]))[:limit]]


def _candidates(part: Part, query: Query, sort: Sort, limit: int | None) -> Ints:
    """The part's best zones. Row groups are read from the most promising on, until none can improve on them."""
    scan = Scan(part, query)
    pieces: list[Ints] = [np.zeros((2, 0), np.int64)]

    def of_rows(rows: Rows) -> Ints:
        return np.stack([sort_keys(rows, sort), rows.ids + part.placement.first_id])

    if limit is None:
        return np.concatenate([*pieces, *scan.map(of_rows)], axis=1)
    promise = lowest_keys(scan, sort)
    best = pieces[0]

    def may_improve(group: int) -> bool:
        if best.shape[1] < limit or not limit:
            return bool(limit)
        return (promise[group], part.placement.first_id + part.store.first_ids[group]) < tuple(best[:, -1])

    by_promise = scan.groups[np.argsort(promise[scan.groups], kind="stable")]
    groups = (group for group in by_promise if may_improve(group))
    for found in threaded(lambda group: _best(of_rows(scan.rows(group)), limit), groups):
        best = _best(np.concatenate([best, found], axis=1), limit)
    return best


def lowest_keys(scan: Scan, sort: Sort) -> Ints:
    """For each row group, a sort key that none of its selected zones is below."""
    if sort != "start":
        return -scan.longest_ns
    part = scan.part
    shifts = [part.shift_ns(number) for number in part.store.array("groups", "recording").tolist()]
    return np.minimum(part.store.array("groups", "start_ns") + np.array(shifts, np.int64), LATEST)


def sort_keys(rows: Rows, sort: Sort) -> Ints:
    if sort == "duration":
        return -np.maximum(rows.durations_ns, -1)
    if sort == "self":
        return np.where(rows.durations_ns < 0, 1, -rows.pick(rows.block.self_ns()))
    starts = rows.starts_ns
    unknown = starts == NO_START
    if not unknown.any():
        return starts
    # The zones of a log have no start, but they do have an order.
    places = to_numpy(rows.column(pa.field("sequence", pa.int64())))
    return np.where(unknown, LATEST + places, starts)
