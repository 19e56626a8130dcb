"""Each memory pool's peak and growth, who holds it at the peak, and what is never freed."""

from dataclasses import dataclass
from typing import Generic, TypeVar

import pyarrow as pa

from zonestore.analysis.memory.levels import FRAMES, PoolLevels, pool_levels
from zonestore.analysis.memory.owners import LEAKS, OWNERS, owners_of
from zonestore.model.errors import QueryError
from zonestore.model.layers import ALLOCATIONS
from zonestore.model.zone_event import TEXT
from zonestore.query.dataset import Dataset
from zonestore.query.query import Query
from zonestore.query.selection import Selection

T = TypeVar("T")

POOLS = pa.schema(
    {"name": TEXT, "context": TEXT, "rank": pa.int32(), "peak_bytes": pa.int64(), "peak_offset_ns": pa.int64()}
    | {"peak_stack": pa.large_list(TEXT), "end_bytes": pa.int64(), "growth_bytes_per_frame": pa.int64()}
)


@dataclass(frozen=True)
class MemoryTables(Generic[T]):
    pools: T
    owners: T
    leaks: T
    frames: T


def memory(dataset: Dataset, selection: Selection) -> MemoryTables[pa.Table]:
    """A pool is measured whole. Filters on other things than pools and time choose only the owners and the leaks."""
    if selection.layers and selection.layer != ALLOCATIONS:
        raise QueryError(f"memory reads only allocations, not {selection.layer}")
    blocks = dataset.of_layer(ALLOCATIONS)
    query = Query.of(blocks, selection.on_layer(ALLOCATIONS))
    pools = sorted(pool_levels(dataset, query), key=lambda one: -one.peak_bytes)
    peaks = {one.pool: (one.peak_offset_ns, one.peak_bytes) for one in pools}
    found = {pool: owners for of_part in blocks.each(owners_of, query, peaks) for pool, owners in of_part.items()}
    rows = [_row(one) | {"peak_stack": found[one.pool].peak_stack if one.pool in found else None} for one in pools]
    known = [found[one.pool] for one in pools if one.pool in found]
    leaks = pa.Table.from_pylist([row for one in known for row in one.leaks], LEAKS)
    return MemoryTables(
        pools=pa.Table.from_pylist(rows, POOLS),
        owners=pa.Table.from_pylist([row for one in known for row in one.at_peak], OWNERS),
        leaks=leaks.sort_by([("bytes", "descending")]),
        frames=pa.concat_tables([FRAMES.empty_table(), *(one.frames for one in pools)]),
    )


def _row(levels: PoolLevels) -> dict[str, object]:
    return levels._asdict() | levels.pool._asdict()
