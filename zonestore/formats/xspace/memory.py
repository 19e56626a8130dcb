"""What XLA's allocators record: each allocation and free, with the pool's totals after it."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from zonestore.formats.records import Distinct
from zonestore.formats.xspace.batches import Batch
from zonestore.formats.xspace.outline import Plane
from zonestore.formats.xspace.tracks import Tracks
from zonestore.ingest import Ingest
from zonestore.model.layers import ALLOCATIONS, BYTES, POOL_TOTAL, allocated
from zonestore.native.arrays import Ints, to_arrow, to_numpy

_ALLOCATION, _FREE = "MemoryAllocation", "MemoryDeallocation"


class Memory:
    def __init__(self, ingest: Ingest, tracks: Tracks) -> None:
        self._ingest = ingest
        self._tracks = tracks
        self._labels: dict[tuple[str, int | None, str], int] = {}

    def add(self, plane: Plane, batch: Batch, names: pa.Array) -> None:
        """`names` are those of the plane's event metadata."""
        rows = batch.addressed
        is_allocation, is_free = (to_numpy(pc.equal(names, name))[rows.metadata] for name in (_ALLOCATION, _FREE))
        if not (wanted := is_allocation | is_free).any():
            return
        blocks, times_ns = batch.blocks[wanted], rows.start_ns[wanted]
        pools = Distinct(pa.table({name: blocks[name] for name in ("allocator", "device")}), "allocator", "device")
        labels = []
        for code, (allocator, device) in enumerate(pools.tuples()):
            pool = batch.strings.get(allocator) or (f"device {device}" if device >= 0 else "memory")
            labels.append(self._label(plane, pool))
            own = pools.codes == code
            self._add_totals(plane, allocated(pool), POOL_TOTAL, times_ns[own], blocks["allocated"][own])
            # Only a TPU's allocator, which has no name, sets memory aside for the programs that run.
            if allocator < 0:
                self._add_totals(plane, f"{pool} reserved", None, times_ns[own], blocks["reserved"][own])
        self._ingest.allocations.add_events(
            self._tracks.lanes_beside(ALLOCATIONS, plane, batch, rows, wanted)[wanted],
            np.array(labels, np.int32)[pools.codes],
            times_ns,
            blocks["address"],
            is_free[wanted],
            bytes=to_arrow(blocks["bytes"], blocks["bytes"] >= 0),
            args=self._ingest.text(rows.args.filter(wanted)),
        )

    def _label(self, plane: Plane, pool: str) -> int:
        if (key := (plane.name, plane.process, pool)) not in self._labels:
            self._labels[key] = self._ingest.allocations.add_labels(pool)
        return self._labels[key]

    def _add_totals(self, plane: Plane, name: str, category: str | None, times_ns: Ints, totals: Ints) -> None:
        if (stated := totals >= 0).any():
            lane = self._tracks.lane_of_series(plane, name, BYTES, category)
            self._ingest.counters.add_points(lane, times_ns[stated], totals[stated].astype(np.float64))
