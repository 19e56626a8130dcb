"""Makes a context of each plane and a track of each line."""

from collections import defaultdict
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from zonestore.formats.thread_lanes import ThreadLanes
from zonestore.formats.xspace.batches import Batch, Rows
from zonestore.formats.xspace.outline import Line, Outline, Plane
from zonestore.ingest import Ingest, Lane, Nesting
from zonestore.ingest.layer import LayerIngest
from zonestore.ingest.layout import Context, Track
from zonestore.ingest.series import Series
from zonestore.native.arrays import Ints, Mask

_APIS = {"Nvidia": "CUDA", "AMD": "HIP"}


class _Place(NamedTuple):
    """Planes with one name and process are one context, and its lines with one id are one track."""

    plane: str
    process: int | None
    line: int


class Tracks:
    def __init__(self, ingest: Ingest, outline: Outline) -> None:
        self._ingest = ingest
        self._outline = outline
        self._contexts: dict[tuple[str, int | None], Context] = {}
        self._tracks: dict[tuple[_Place, bool], Track] = {}
        self._lanes: defaultdict[Nesting, dict[_Place, Lane]] = defaultdict(dict)
        self._further = ThreadLanes[_Place](ingest)
        self._lines: dict[_Place, tuple[Plane, Line]] = {}
        self._series: dict[tuple[str, int | None, str], tuple[Series, Plane]] = {}

    def lanes_of_zones(self, plane: Plane, batch: Batch) -> Ints:
        """Some zones lie apart from those that nest: a thread's async ones, and a device's that have no length.

        A TPU gives many of the latter one time, and they would seem to hold each other.
        """
        zones, facts = batch.zones, batch.facts
        apart = (zones.duration_ns == 0) & batch.held.on_device
        apart[facts["row"]] |= (facts["is_async"] > 0) & (not batch.held.on_device)
        lanes = _by_line(batch, zones, ~apart, lambda line: self._lane(plane, line, Nesting.CONTAINED))
        if apart.any():
            lanes[apart] = _by_line(batch, zones, apart, lambda line: self._lane(plane, line, Nesting.DETACHED))[apart]
        return lanes

    def lanes_beside(self, layer: str, plane: Plane, batch: Batch, rows: Rows, wanted: Mask) -> Ints:
        """For rows of a further layer."""

        def lane_of(line: Line) -> Lane:
            self._lines.setdefault(_place(plane, line), (plane, line))
            return self._further.lane(layer, _place(plane, line))

        return _by_line(batch, rows, wanted, lane_of)

    def lane_of_series(self, plane: Plane, name: str, unit: str | None = None, category: str | None = None) -> int:
        if (key := (plane.name, plane.process, name)) not in self._series:
            self._series[key] = self._ingest.counters.series(name, unit, category), plane
        return self._series[key][0].lane.id

    def finish(self) -> None:
        """Places the further layers, now that it is known which planes and lines have zones."""

        def new_track(layer: LayerIngest, place: _Place) -> Track:
            plane, line = self._lines[place]
            return layer.track(self._context(layer, plane), _name(plane, line), str(line.id))

        self._further.place(self._lanes[Nesting.CONTAINED], new_track)
        for series, plane in self._series.values():
            self._ingest.counters.place(series, self._context(self._ingest.counters, plane))

    def _lane(self, plane: Plane, line: Line, nesting: Nesting) -> Lane:
        place, lanes = _place(plane, line), self._lanes[nesting]
        if place not in lanes:
            is_async = nesting is Nesting.DETACHED and not plane.device
            if (place, is_async) not in self._tracks:
                name = _name(plane, line) + " (async)" * is_async
                context = self._context(self._ingest, plane)
                self._tracks[place, is_async] = self._ingest.track(context, name, str(line.id))
            lanes[place] = self._ingest.lane(self._tracks[place, is_async], nesting)
        return lanes[place]

    def _context(self, layer: LayerIngest, plane: Plane) -> Context:
        if (key := (plane.name, plane.process)) not in self._contexts:
            self._contexts[key] = layer.context(
                plane.name or "plane",
                "gpu" if plane.device else "cpu",
                host=self._outline.host,
                epoch_ns=self._outline.epoch_ns,
                device=plane.device,
                device_properties=plane.device and plane.properties,
                api=_APIS.get(plane.stats.get("device_vendor", "")),
            )
        return self._contexts[key]


def _place(plane: Plane, line: Line) -> _Place:
    return _Place(plane.name, plane.process, line.id)


def _name(plane: Plane, line: Line) -> str:
    return line.display_name or line.name or f"{'stream' if plane.device else 'thread'} {line.id}"


def _by_line(batch: Batch, rows: Rows, wanted: Mask, lane_of: Callable[[Line], Lane]) -> Ints:
    """Each row's lane. A line gets one only if some of its rows are wanted."""
    starts = [0, *rows.ends[:-1]]
    lines = zip(batch.lines, starts, rows.ends, strict=True)
    lanes = [lane_of(line).id if wanted[start:end].any() else -1 for line, start, end in lines]
    return np.repeat(np.array(lanes, np.int32), np.subtract(rows.ends, starts))
