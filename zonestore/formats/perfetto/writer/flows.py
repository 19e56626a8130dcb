"""The flow ids that each zone carries. An id is positive where its flow starts, and negative where it ends."""

import numpy as np
import pyarrow as pa

from zonestore.formats.export import Export
from zonestore.ingest import limits
from zonestore.native.arrays import Ints, to_numpy


class Flows:
    """Each flow has an id of its own: with one for a whole launch, Perfetto would chain a graph's kernels."""

    def __init__(self, export: Export) -> None:
        # The sorter's second key, `start_ns`, here holds the flow's id.
        self._ends = limits.DEFAULT.sorter("zone")
        self._count = 0
        self._add(to_numpy(export.flows["source_id"]), to_numpy(export.flows["target_id"]))
        if to_numpy(export.paths["linked"]).any():
            for zones in export.batches(["id", "launcher_id"], kind="gpu"):
                self._add(*map(to_numpy, reversed(zones.drop_null().columns)))
        self._sorted = self._ends.sorted()
        self._zones = self._ids = np.empty(0, np.int64)

    def of(self, first_zone: int, zones: int) -> tuple[Ints, Ints]:
        """The flow ids of the next zones, and for each the row of its zone."""
        end = first_zone + zones
        while (not len(self._zones) or self._zones[-1] < end) and (more := next(self._sorted, None)):
            self._zones = np.append(self._zones, to_numpy(more["zone"]))
            self._ids = np.append(self._ids, to_numpy(more["start_ns"]))
        taken = [self._zones.searchsorted(end)]
        (rows, self._zones), (ids, self._ids) = np.split(self._zones, taken), np.split(self._ids, taken)
        return rows - first_zone, ids

    def close(self) -> None:
        self._ends.close()

    def _add(self, sources: Ints, targets: Ints) -> None:
        ids = self._count + 1 + np.arange(len(sources))
        self._count += len(sources)
        self._ends.add(pa.table({"zone": np.append(sources, targets), "start_ns": np.append(ids, -ids)}))
