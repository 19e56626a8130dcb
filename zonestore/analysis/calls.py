"""API calls in the order in which they were made, each followed by those that it made in turn."""

import re
from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from zonestore.analysis.search import first_zones
from zonestore.model.errors import QueryError
from zonestore.model.times import LATEST
from zonestore.model.zone_event import TEXT
from zonestore.native.arrays import Ints, to_numpy, unique
from zonestore.query import zones
from zonestore.query.dataset import Dataset
from zonestore.query.query import Query
from zonestore.query.selection import Selection

_COLUMNS = (
    *("id", "parent_id", "context", "track", "api_kind", "name", "status", "complete"),
    *("start_ns", "offset_ns", "duration_ns", "depth", "file", "line", "args"),
)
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
) -> pa.Table:
    """The CPU zones that have a tracing kind, or one of `layers`. `level` is a row's depth among these rows.

    With `failed`, only calls that returned an error or never returned, and the zones that hold them.
    """
    selection = selection.having("kind", "=", "cpu").having("api_kind", "in", _layers(dataset, layers))
    faults = tuple(status for status in _label_values(dataset, "status") if not _NO_FAULT.fullmatch(status))
    wanted = [selection.having("status", "in", faults), selection.having("complete", "=", "false")]
    queries = [Query.of(dataset, chosen) for chosen in (wanted if failed else [selection])]
    found = (first_zones(dataset, query, "start", limit, query.schema_of(["id"])) for query in queries)
    ids = unique(np.concatenate([to_numpy(zones["id"]) for zones in found]))
    everyone = np.union1d(ids, zones.ancestors(dataset, ids))
    table = zones.fetch(dataset, everyone, queries[0].schema_of(_COLUMNS))
    shown = np.ones(len(everyone), bool) if failed else np.isin(everyone, ids)
    levels, roots = _tree(everyone, to_numpy(table["parent_id"], -1), shown)
    order = np.lexsort((everyone, *(key[roots] for key in reversed(_order_keys(dataset, table)))))
    fault = pc.or_(pc.is_in(table["status"], pa.array(faults, TEXT)), pc.invert(table["complete"]))
    table = table.add_column(2, "level", pa.array(levels, pa.int32()))
    table = table.add_column(
        table.column_names.index("complete"), "failed", pc.and_(fault, table["api_kind"].is_valid())
    )
    return table.take(order[shown[order]][:limit])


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


def _tree(ids: Ints, parent_ids: Ints, shown: np.ndarray) -> tuple[Ints, Ints]:
    """For each row, how many shown rows hold it, and the outermost shown row of it and those."""
    above = np.where(parent_ids < 0, -1, ids.searchsorted(parent_ids))
    levels = (shown[above] & (above >= 0)).astype(np.int64)
    # Each round doubles the ancestors that a row has counted.
    while len(rows := np.flatnonzero(above >= 0)):
        levels[rows] += levels[above[rows]]
        above[rows] = above[above[rows]]
    # Ids are in call order, so a row's root is the last one before it.
    return levels, np.maximum.accumulate(np.where(shown & (levels == 0), np.arange(len(ids)), 0))


def _order_keys(dataset: Dataset, table: pa.Table) -> list[Ints]:
    """By start. Logs have none, so they come last, one after another and each in its own order."""
    ids, keys = to_numpy(table["id"]), [to_numpy(table["start_ns"], LATEST)]
    if "sequence" in dataset.extensions.names:
        places = zones.fetch(dataset, ids, pa.schema([dataset.extensions.field("sequence"), ("context", TEXT)]))
        keys += [to_numpy(places["context"].combine_chunks().dictionary_encode().indices), to_numpy(places["sequence"])]
    return keys
