"""Whole lanes of a file as a trace of their own, without the copy that any other selection needs."""

from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa

from zonestore.native.arrays import nulls, run_starts, to_arrow, to_numpy
from zonestore.query.part import Part
from zonestore.query.query import Query
from zonestore.query.scan import Scan


def takes_whole(part: Part, query: Query) -> bool:
    """Whether the selection takes all zones of each lane, or none."""
    scan, lanes = Scan(part, query), part.store.array("paths", "lane_id")
    return scan.indexed and not np.isin(lanes[~scan.paths], lanes[scan.paths]).any()


def renumbered(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """Whole lanes in order of id, with ids from 0. A link to a zone that is left out is dropped."""
    # For each run of consecutive ids, its first as it was and as it becomes. The first run is empty.
    old, new = np.array([-1]), np.array([0])
    count = 0
    for batch in batches:
        ids = to_numpy(batch["id"])
        counted = np.arange(count, count + len(ids))
        shifts = counted - ids
        firsts = run_starts(shifts)
        old, new, count = np.append(old, ids[firsts]), np.append(new, counted[firsts]), count + len(ids)
        parents = to_numpy(batch["parent_id"], -1)
        columns = {"id": pa.array(counted), "parent_id": to_arrow(parents + shifts, parents >= 0)}
        if "launcher_id" in batch.column_names and batch["launcher_id"].null_count < len(batch):
            launchers = to_numpy(batch["launcher_id"], -1)
            columns["launcher_id"] = nulls(len(batch), pa.int64())
            if launchers.max() >= old[1]:
                runs = old.searchsorted(launchers, "right") - 1
                launchers = launchers - old[runs] + new[runs]
                columns["launcher_id"] = to_arrow(launchers, launchers < np.append(new[1:], count)[runs])
        yield pa.record_batch([columns.get(name, batch[name]) for name in batch.column_names], schema=batch.schema)
