"""Gives a device's zone and its launcher the same key, and passes the flows between host zones on."""

import numpy as np
import pyarrow as pa

from zonestore.formats import xla
from zonestore.formats.xspace.batches import Batch
from zonestore.ingest import Ingest
from zonestore.native.arrays import Ints, to_arrow


class Links:
    """For one plane."""

    def __init__(self, ingest: Ingest) -> None:
        self._ingest = ingest
        # The starts, ends and keys of the runs of programs, in order of start.
        self._programs = np.zeros((3, 0), np.int64)

    def columns(self, batch: Batch, lanes: Ints) -> dict[str, pa.Array]:
        """`link` and `correlation_id` for the zones."""
        facts, zones, held = batch.facts, batch.zones, batch.held
        correlated = facts["correlation_key"] != 0
        keys = np.zeros(len(lanes), np.int64)
        keys[facts["row"]] = np.where(correlated, facts["correlation_key"], facts["consumer_key"] * held.on_device)
        columns = {}
        if not held.on_device:
            # The start of a flow also offers its key to the consumers on a device.
            self._add_flows(batch, lanes, facts["producer_key"], is_finish=False)
            self._add_flows(batch, lanes, facts["consumer_key"], is_finish=True)
        elif correlated.any():
            ids = np.full(len(lanes), -1, np.int64)
            ids[facts["row"]] = facts["correlation"]
            columns["correlation_id"] = to_arrow(ids, ids >= 0)
        if held.programs:
            programs = np.hstack([self._programs, [zones.start_ns, zones.start_ns + zones.duration_ns, keys]])
            self._programs = programs[:, np.lexsort(programs[1::-1])]
        elif held == xla.OPERATIONS and self._programs.size:
            keys = np.where(keys, keys, self._keys_of_programs(zones.start_ns))
        return columns | ({"link": to_arrow(keys, keys != 0)} if keys.any() else {})

    def _add_flows(self, batch: Batch, lanes: Ints, keys: Ints, *, is_finish: bool) -> None:
        if len(found := np.flatnonzero(keys)):
            rows = batch.facts["row"][found]
            self._ingest.add_flows(keys[found], lanes[rows], batch.zones.start_ns[rows], is_finish)

    def _keys_of_programs(self, times_ns: Ints) -> Ints:
        starts, ends, keys = self._programs
        found = starts.searchsorted(times_ns, "right") - 1
        return np.where((found >= 0) & (times_ns <= ends[found]), keys[found], 0)
