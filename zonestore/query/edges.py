"""What caused what: launches and flows as one table."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from zonestore.model.zone_event import TEXT, column
from zonestore.query.dataset import Dataset
from zonestore.query.query import Query
from zonestore.query.rows import Rows
from zonestore.query.scan import Scan

EDGES = pa.schema(
    [
        column("source_id", pa.int64(), "The zone that caused another."),
        column("target_id", pa.int64(), "The zone that it caused."),
        column("type", TEXT, "`launch` for GPU work, or `flow`, as from a forward operator to its backward one."),
    ]
)
_TYPES = pa.array(["launch", "flow"], TEXT)


def edges(dataset: Dataset, query: Query) -> Iterator[pa.Table]:
    """Those that lead to a selected zone."""
    for part in dataset.parts:
        scan = Scan(part, query)
        yield from (scan if part.store.table("flows").num_rows else scan.only(part.path_on_gpu)).map(_edges_to)


def _edges_to(rows: Rows) -> pa.Table:
    store, ids = rows.part.store, rows.ids
    flows = np.stack([store.array("flows", end) for end in ("source_id", "target_id")])
    launches = np.stack([rows.launchers, ids])[:, rows.launchers >= 0]
    flows = flows[:, np.isin(flows[1], ids)]
    types = _TYPES.take(np.repeat([0, 1], [launches.shape[1], flows.shape[1]]))
    return pa.table([*np.hstack([launches, flows]) + rows.part.placement.first_id, types], schema=EDGES)
