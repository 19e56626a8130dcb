"""The rows of a layer other than the zones."""

from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, field, replace
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from zonestore.ingest.assembly import Assembly, Linking
from zonestore.ingest.calls import Calls
from zonestore.ingest.layer import BATCH_TYPES, LayerIngest
from zonestore.ingest.layout import Context, Lane, Nesting, Track
from zonestore.ingest.links import Linker
from zonestore.ingest.report import Report
from zonestore.model.layers import LAYERS, OTHER_THREADS
from zonestore.model.times import OPEN
from zonestore.model.zone_event import undocumented
from zonestore.native.arrays import Ints, contiguous, to_arrow, to_numpy
from zonestore.runtime.spill import Spill
from zonestore.store.segments import CALLER, Flat, SegmentWriter
from zonestore.store.writer import StoreWriter


@dataclass
class Places:
    """The contexts and tracks that have no zones. All further layers share them."""

    contexts: list[Context] = field(default_factory=list)
    tracks: list[Track] = field(default_factory=list)

    def follow(self, contexts: list[Context], tracks: list[Track]) -> None:
        """Puts those of the zones before them."""
        for first, own in ((contexts, self.contexts), (tracks, self.tracks)):
            _follow(first, own)


class WrittenZones(NamedTuple):
    store: StoreWriter
    lanes: list[Lane]
    linker: Linker


class FurtherLayer(LayerIngest):
    """Get it from `Ingest`. Its rows are added with `add_zones`, and never hold each other.

    A lane lies beside a lane of zones, on a track of the zones, or on a track that a further layer declared. Besides
    the layer's own columns, `add_zones` takes:

    - `caller`: one of `calls`, or -1. The row's path is that call's stack, followed by the row's own label.
    - `holder_lane` or `waker_lane`: a lane of this layer, or -1. It becomes the two columns that name its thread.
    """

    _batch_types = MappingProxyType(
        BATCH_TYPES | dict.fromkeys([CALLER, *(f"{name}_lane" for name in OTHER_THREADS)], pa.int32())
    )

    def __init__(self, name: str, report: Report, places: Places) -> None:
        super().__init__(report)
        self.name = name
        self.calls = Calls()
        self._contexts, self._tracks = places.contexts, places.tracks
        self.declare(undocumented(LAYERS[name].extensions))
        # By lane, the lane of zones of the same thread.
        self._beside: dict[int, Lane] = {}
        self._store: StoreWriter | None = None

    def lane(self, track: Track | None = None, nesting: Nesting = Nesting.DETACHED, stream: str | None = None) -> Lane:
        return super().lane(track, Nesting.DETACHED, stream)

    def place_beside(self, lane: Lane, zones: Lane) -> None:
        """Puts a lane on the track of some zones. Each of its rows gets the innermost of them as its `zone_id`."""
        lane.track, lane.stream, self._beside[lane.id] = zones.track, zones.stream, zones

    def write(self, zones: WrittenZones) -> int | None:
        """Returns the earliest start. The shared places must already follow those of the zones."""
        self._store = zones.store
        self._contexts = [replace(context, extensions=list(self._extensions)) for context in self._contexts]
        threads = self._threads(zones.lanes)
        self._settle_lanes()
        # A row that never ends is in every later window. So those come last, and stretch no other row group.
        with closing(Spill(self.budget.link_bytes)) as spill:
            unended = []
            for rows in self._timed(self._trees().of_lanes(self._zones, self._describe()[0].placed)):
                rows = self.complete(self._with_threads(_with_zones(rows, threads, zones.linker)))
                if (is_open := to_numpy(rows["duration_ns"]) == OPEN).any():
                    unended.append(spill.put_now(rows.filter(is_open)))
                    rows = rows.filter(~is_open)
                self._assembly.add(rows)
            self._assembly.settle(self.report)
            for load in unended:
                self._assembly.add(load())
            self._assembly.settle(self.report)
        zones.store.add_segment(self.name, *self._segment())
        return self._assembly.writer.earliest_ns

    def _timed(self, batches: Iterable[pa.Table]) -> Iterator[pa.Table]:
        """For a layer whose rows get their durations once they are in order."""
        return iter(batches)

    def _threads(self, zone_lanes: list[Lane]) -> Ints:
        """For each lane, the lane of zones that it lies beside, or -1."""
        threads = np.full(len(self._lanes), -1, np.int32)
        for id, zones in self._beside.items():
            threads[id] = zones.id
            if zones.heirs:
                heirs = [self.lane(zone_lanes[heir].track).id for heir in zones.heirs.lanes]
                self._lanes[id].heirs = zones.heirs._replace(lanes=heirs)
        return threads

    def _with_threads(self, rows: pa.Table) -> pa.Table:
        for name in (name for name in OTHER_THREADS if f"{name}_lane" in rows.column_names):
            layout, lanes = self._describe()[0], to_numpy(rows[f"{name}_lane"], -1)
            tracks = contiguous(layout.lanes["track_id"]).take(to_arrow(lanes, lanes >= 0))
            rows = rows.drop_columns(f"{name}_lane").append_column(name, layout.tracks["name"].take(tracks))
            rows = rows.append_column(f"{name}_id", layout.tracks["native_id"].take(tracks))
        return rows

    def _built_in_columns(self, context: Context) -> list[pa.Field]:
        return []

    def _start(self) -> Assembly:
        assert self._store
        flat = Flat(*self.calls.tree(self.label_of), LAYERS[self.name].measure)
        writer = SegmentWriter(self._store, pa.schema(self._extensions), flat)
        linking = Linking(earliest=False, by_process=False)
        return Assembly(writer, self._describe, self.budget, linking, self.sparse, self._label_args)


def _with_zones(rows: pa.Table, threads: Ints, linker: Linker) -> pa.Table:
    if "zone_id" in rows.column_names or (lanes := threads[to_numpy(rows["lane"])]).max(initial=-1) < 0:
        return rows
    ids = linker.by_time(lanes, to_numpy(rows["start_ns"]), half_open=True)
    return rows.append_column("zone_id", to_arrow(ids, ids >= 0))


def _follow(first: list[Any], own: list[Any]) -> None:
    for id, one in enumerate(own, len(first)):
        one.id = id
    own[:0] = first
