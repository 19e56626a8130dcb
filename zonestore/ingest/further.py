"""The rows of a layer other than the zones, such as marks."""

from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from zonestore.ingest.assembly import Assembly, Linking
from zonestore.ingest.layer import LayerIngest
from zonestore.ingest.layout import Context, Lane, Nesting, Track
from zonestore.ingest.links import Linker
from zonestore.ingest.report import Report
from zonestore.model.layers import LAYERS
from zonestore.model.zone_event import undocumented
from zonestore.native.arrays import to_arrow, to_numpy
from zonestore.store.segments import SegmentWriter
from zonestore.store.writer import StoreWriter


class FurtherLayer(LayerIngest):
    """Get it with `Ingest.layer`. Its rows are added like zones, but cannot be streamed.

    Its lanes may lie on the contexts and tracks of the zones, or on its own, which the zones do not get.
    """

    def __init__(self, name: str, report: Report) -> None:
        super().__init__(report)
        self.name = name
        self.declare(undocumented(LAYERS[name].extensions))
        # By lane, the lane of zones of the same thread.
        self._beside: dict[int, Lane] = {}
        self._store: StoreWriter | None = None

    def place_beside(self, lane: Lane, zones: Lane) -> None:
        """Puts a lane on the track of some zones. Each of its rows gets the innermost of them as its `zone_id`."""
        lane.track, lane.stream, self._beside[lane.id] = zones.track, zones.stream, zones

    def write(
        self, store: StoreWriter, contexts: list[Context], tracks: list[Track], lanes: list[Lane], linker: Linker
    ) -> None:
        """Takes the declarations of the zones, which must all be in the file."""
        self._store = store
        _follow(contexts, self._contexts)
        _follow(tracks, self._tracks)
        self._contexts[:0] = [replace(context, extensions=list(self._extensions)) for context in contexts]
        self._tracks[:0] = tracks
        threads = np.full(len(self._lanes), -1, np.int32)
        for id, zones in self._beside.items():
            threads[id] = zones.id
            if zones.heirs:
                heirs = [self.lane(lanes[heir].track, Nesting.DETACHED).id for heir in zones.heirs.lanes]
                self._lanes[id].heirs = zones.heirs._replace(lanes=heirs)

        def with_zones(rows: pa.Table) -> pa.Table:
            if "zone_id" in rows.column_names or not self._beside:
                return rows
            ids = linker.by_time(threads[to_numpy(rows["lane"])], to_numpy(rows["start_ns"]), half_open=True)
            return rows.append_column("zone_id", to_arrow(ids, ids >= 0))

        self._settle_lanes()
        self._nest(self._describe()[0].placed, with_zones)
        store.add_segment(self.name, *self._segment())

    def _built_in_columns(self, context: Context) -> list[pa.Field]:
        return list(undocumented(LAYERS[self.name].extensions))

    def _start(self) -> Assembly:
        assert self._store
        writer = SegmentWriter(self._store, pa.schema(self._extensions))
        linking = Linking(earliest=False, by_process=False)
        return Assembly(writer, self._describe, self.budget, linking, self.sparse, self._label_args)


def _follow(first: list[Any], own: list[Any]) -> None:
    for id, one in enumerate(own, len(first)):
        one.id = id
