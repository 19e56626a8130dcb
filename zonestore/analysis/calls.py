"""API calls in the order in which they were made, each followed by those that it made in turn."""

import re
from collections.abc import Iterable, Iterator
from contextlib import closing

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from zonestore.analysis.listing import ORDER, Columns
from zonestore.analysis.search import first_zones, sort_keys
from zonestore.model.errors import QueryError
from zonestore.model.times import LATEST
from zonestore.model.zone_event import TEXT
from zonestore.native.arrays import BATCH_BYTES, Ints, Mask, to_numpy, unique
from zonestore.query import zones
from zonestore.query.dataset import Dataset
from zonestore.query.depths import KeptDepths
from zonestore.query.lookup import locate
from zonestore.query.part import Part
from zonestore.query.query import Query
from zonestore.query.rows import Rows
from zonestore.query.scan import Scan
from zonestore.query.selection import Selection
from zonestore.runtime.pool import ordered_map
from zonestore.runtime.sort import Sizes, Sorter

_COLUMNS = (
    *("id", "parent_id", "level", "context", "track", "api_kind", "name", "status", "failed", "complete"),
    *("start_ns", "offset_ns", "duration_ns", "depth", "file", "line", "args"),
)
_ADDED = {"level": pa.int32(), "failed": pa.bool_()}
_SIZES = Sizes(run_bytes=BATCH_BYTES, piece_rows=1 << 16, piece_bytes=BATCH_BYTES)
_SEQUENCE_BITS = 40
# As in `0`, `PI_SUCCESS` and `hipSuccess`.
_SUCCESS = r"0|\w*(?:_SUCCESS|Success)|SUCCESS|success|OK|ok"
# The answer to a poll. CUDA and HIP both number theirs 600.
_NOT_READY = r"\w*(?:_NOT_READY|NotReady)|600"
_NO_FAULT = re.compile(f"{_SUCCESS}|{_NOT_READY}")


def calls(
    dataset: Dataset,
    selection: Selection,
    layers: Iterable[str] = (),
    *,
    failed: bool = False,
    limit: int | None = None,
) -> Iterator[pa.Table]:
    """The CPU zones that have a tracing kind, or one of `layers`. `level` is a row's depth among these rows.

    With `failed`, only calls that returned an error or never returned, and the zones that hold them.
    """
    selection = selection.having("kind", "=", "cpu").having("api_kind", "in", _layers(dataset, layers))
    faults = tuple(status for status in _label_values(dataset, "status") if not _NO_FAULT.fullmatch(status))
    ids = _chosen(dataset, selection, faults if failed else None, limit) if failed or limit is not None else None
    query = Query.of(dataset, selection)
    listed = Columns(dataset, pa.schema((name, _ADDED.get(name) or query.field(name).type) for name in _COLUMNS))
    stored = pa.schema(field for field in listed.own if field.name not in _ADDED)
    first_contexts = np.cumsum([0, *(len(part.contexts) for part in dataset.handles)])
    with closing(Sorter(ORDER, _SIZES)) as sorter:
        for number in range(len(dataset.parts)) if ids is None else dataset.holders(ids):
            listed.include(part := dataset.parts[number])
            depths, has_failed, last_key = KeptDepths(part), _failed_paths(part, faults), 0
            for rows, table in _rows_of(part, query, ids, stored):
                # A row goes by the key of its root, which is the last one before it, since ids are in call order.
                levels = depths.of(rows)
                roots = np.maximum.accumulate(np.where(levels == 0, np.arange(len(rows)), -1))
                keys = np.append(_keys(rows, first_contexts[number]), last_key)[roots]
                table = table.append_column("level", [levels]).append_column("failed", [has_failed[rows.paths]])
                sorter.add(listed.to_sort(rows, table.select(listed.own.names), keys))
                last_key = keys[-1]
        yield from listed.completed(_first(sorter.sorted(), limit))


def _first(tables: Iterator[pa.Table], limit: int | None) -> Iterator[pa.Table]:
    for table in tables:
        yield table.slice(0, limit)
        limit = limit and max(limit - len(table), 0)


def layers_of(dataset: Dataset) -> list[str]:
    """The tracing kinds that have zones."""
    return _label_values(dataset, "api_kind")


def has_statuses(dataset: Dataset) -> bool:
    return bool(_label_values(dataset, "status"))


def _label_values(dataset: Dataset, column: str) -> list[str]:
    columns = (part.store.table("labels")[column] for part in dataset.parts)
    return sorted({value for values in columns for value in values.unique().drop_null().to_pylist()})


def _layers(dataset: Dataset, asked: Iterable[str]) -> tuple[str, ...]:
    present = layers_of(dataset)
    wanted = {layer.lower(): layer for layer in asked}
    declared = {name.lower() for name in (*present, *(row["name"] for row in dataset.rows_of("kinds")))}
    for layer in wanted.keys() - declared:
        raise QueryError(
            f"{dataset.name} has no layer {wanted[layer]!r}; it has {', '.join(present) or 'no API calls'}"
        )
    return tuple(layer for layer in present if not wanted or layer.lower() in wanted)


def _chosen(dataset: Dataset, selection: Selection, faults: tuple[str, ...] | None, limit: int | None) -> Ints:
    """The first calls. With `faults` those that failed, and the zones that hold them."""
    wanted = [selection]
    if faults is not None:
        wanted = [selection.having("status", "in", faults), selection.having("complete", "=", "false")]
    queries = [Query.of(dataset, one) for one in wanted]
    found = (first_zones(dataset, query, "start", limit, query.schema_of(["id"])) for query in queries)
    ids = unique(np.concatenate([to_numpy(zones["id"]) for zones in found]))
    return ids if faults is None else unique(np.append(ids, zones.ancestors(dataset, ids)))


def _rows_of(part: Part, query: Query, ids: Ints | None, schema: pa.Schema) -> Iterator[tuple[Rows, pa.Table]]:
    if ids is None:
        return Scan(part, query).map(lambda rows: (rows, rows.table(schema)))
    chosen = (Rows(part, block, rows) for _, block, rows in locate(part, zones.ids_within(part, ids)))
    return ordered_map(lambda rows: (rows, rows.table(schema)), chosen)


def _failed_paths(part: Part, faults: tuple[str, ...]) -> Mask:
    labels, of_path = part.store.table("labels"), part.store.array("paths", "label_id")
    is_fault = to_numpy(pc.is_in(labels["status"], pa.array(faults, TEXT)))[of_path]
    return (is_fault | ~part.path_complete) & to_numpy(labels["api_kind"].is_valid())[of_path]


def _keys(rows: Rows, first_context: int) -> Ints:
    """By start. Logs have none, so they come last, one after another and each in its own order."""
    keys = sort_keys(rows, "start")
    contexts = first_context + rows.part.path_contexts[rows.paths].astype(np.int64)
    return np.where(keys < LATEST, keys, keys + (contexts << _SEQUENCE_BITS))
