"""The flow ids that each zone carries. An id is positive where its flow starts, and negative where it ends."""

import numpy as np
import pyarrow as pa

from zonestore.formats.export import Export
from zonestore.formats.omissions import sync_edges
from zonestore.ingest import limits
from zonestore.native.arrays import Ints, Mask, to_numpy


class Flows:
    """Each flow has an id of its own: with one for a whole launch, Perfetto would chain a graph's kernels."""

    def __init__(self, export: Export) -> None:
        # The sorter's second key, `start_ns`, here holds the flow's id.
        self._ends = limits.DEFAULT.sorter("zone")
        self._count = 0
        # A flow to or from a GPU zone would be read back as its launch.
        between_cpus = ~_touch_gpus(export)
        self.left_out = sync_edges(export) + ([] if between_cpus.all() else ["flows of GPU zones"])
        self._add(*(to_numpy(export.flows[end])[between_cpus] for end in ("source_id", "target_id")))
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


def _touch_gpus(export: Export) -> Mask:
    if not export.flows.num_rows:
        return np.zeros(0, bool)
    # The zones of a batch have consecutive ids.
    bounds = [
        (ids[0].as_py(), ids[-1].as_py() + 1) for (ids,) in (b.columns for b in export.batches(["id"], kind="gpu"))
    ]
    ends = np.stack([to_numpy(column) for column in export.flows.columns])
    sources, targets = np.searchsorted(np.ravel(bounds), ends, "right") % 2 == 1
    return sources | targets
