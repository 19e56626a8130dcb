"""The events of a device's counter lines, as points."""

import pyarrow as pa

from zonestore.formats import xla
from zonestore.formats.records import Numbers
from zonestore.formats.xspace.batches import Batch
from zonestore.formats.xspace.outline import Plane
from zonestore.formats.xspace.tracks import Tracks
from zonestore.ingest import Ingest


def add_points(ingest: Ingest, tracks: Tracks, plane: Plane, batch: Batch, names: pa.Array) -> None:
    """`names` are those of the plane's event metadata."""

    def lane_of(key: tuple[int, int]) -> int:
        event, stat = names[key[0]].as_py(), batch.strings[key[1]]
        return tracks.lane_of_series(plane, event if stat in (event, xla.COUNTER_VALUE) else f"{event} {stat}")

    points = pa.table({name: batch.points[name] for name in ("metadata", "stat", "time_ns", "value")})
    ingest.counters.add_points(Numbers(lane_of).of(points, "metadata", "stat"), points["time_ns"], points["value"])
