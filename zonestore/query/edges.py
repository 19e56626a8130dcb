"""What caused what: launches, flows and synchronisation as one table."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from zonestore.model.layers import ZONES
from zonestore.model.zone_event import TEXT, column, undocumented
from zonestore.native.arrays import Ints
from zonestore.query.dataset import Dataset
from zonestore.query.query import Query
from zonestore.query.rows import Rows
from zonestore.query.scan import Scan
from zonestore.query.selection import Selection

EDGES = pa.schema(
    [
        column("source_id", pa.int64(), "The zone that caused another, or that another waited for."),
        column("target_id", pa.int64(), "The zone that it caused, or that waited."),
        column("type", TEXT, "`launch` of GPU work, a `flow` that the file states, or `sync` from awaited GPU work."),
    ]
)
# By type. Launches are a column of the zones.
EDGE_TABLES = {"flow": "flows", "sync": "syncs"}
_TYPES = pa.array(["launch", *EDGE_TABLES], TEXT)


def all_edges(dataset: Dataset, selection: Selection) -> pa.Table:
    return pa.concat_tables([EDGES.empty_table(), *edges(dataset, selection)]).cast(undocumented(EDGES))


def edges(dataset: Dataset, selection: Selection) -> Iterator[pa.Table]:
    """Those that lead to a selected zone, in its order. A selection of another layer's rows leaves out no zone."""
    zones = dataset.of_layer(ZONES)
    query = Query.of(zones, selection if selection.layer == ZONES else Selection())
    for part in zones.parts:
        scan = Scan(part, query)
        only_launches = not any(part.store.table(table).num_rows for table in EDGE_TABLES.values())
        yield from (scan.only(part.path_on_gpu) if only_launches else scan).map(_edges_to)


def _edges_to(rows: Rows) -> pa.Table:
    launches = np.stack([rows.launchers, rows.ids])[:, rows.launchers >= 0]
    by_type = [launches, *(_stored(rows, table) for table in EDGE_TABLES.values())]
    ends, types = np.hstack(by_type), np.repeat(range(len(by_type)), [own.shape[1] for own in by_type])
    order = np.argsort(ends[1], kind="stable")
    return pa.table([*ends[:, order] + rows.part.placement.first_id, _TYPES.take(types[order])], schema=EDGES)


def _stored(rows: Rows, table: str) -> Ints:
    """The ids of sources and of targets, as two rows."""
    sources, targets = (rows.part.store.array(table, end) for end in ("source_id", "target_id"))
    near = np.flatnonzero((targets >= rows.block.first_id) & (targets < rows.block.first_id + len(rows.block)))
    found = near[np.isin(targets[near], rows.ids)]
    return np.stack([sources[found], targets[found]])
