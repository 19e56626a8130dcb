"""Adds the marks, counter points and allocations of a `Writer`, which are already checked, to its import."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from zonestore.ingest.interface import Ingest
from zonestore.ingest.layout import Lane
from zonestore.model.layers import ALLOCATIONS, COUNTERS, MARKS

Record = dict[str, Any]


class LayerFeeder:
    """A record has its `layer`, `time_ns` and `order`, and its `thread` or, for a counter, its `series`."""

    def __init__(self, ingest: Ingest) -> None:
        self._ingest = ingest
        self._lanes: dict[tuple[str, int], int] = {}
        self._labels: dict[tuple[object, ...], int] = {}

    def add(self, records: Iterable[Record]) -> None:
        by_layer = defaultdict(list)
        for record in records:
            by_layer[record["layer"]].append(record)
        if marks := by_layer[MARKS]:
            labels = [self._label(MARKS, 0, "", mark.get("category")) for mark in marks]
            columns = _columns(marks, "time_ns", "name", "severity", "args", "order")
            self._ingest.layer(MARKS).add_zones(self._lanes_of(marks), labels, columns.pop("time_ns"), 0, **columns)
        if points := by_layer[COUNTERS]:
            lanes = [point["series"] for point in points]
            self._ingest.counters.add_points(lanes, **_columns(points, "time_ns", "value", "order"))
        if events := by_layer[ALLOCATIONS]:
            pools = [self._label(ALLOCATIONS, one["thread"].track.context.id, one["pool"], None) for one in events]
            columns = _columns(events, "time_ns", "address", "is_free", "bytes", "order")
            self._ingest.allocations.add_events(self._lanes_of(events), pools, **columns)

    def add_points(self, series: int, times_ns: pa.Array, values: pa.Array, first_order: int) -> None:
        self._ingest.counters.add_points(series, times_ns, values, order=first_order + np.arange(len(values)))

    def _lanes_of(self, records: Sequence[Record]) -> list[int]:
        return [self._lane(record["layer"], record["thread"]) for record in records]

    def _lane(self, name: str, thread: Lane) -> int:
        if (name, thread.id) not in self._lanes:
            layer = self._ingest.layer(name)
            layer.place_beside(lane := layer.lane(), thread)
            self._lanes[name, thread.id] = lane.id
        return self._lanes[name, thread.id]

    def _label(self, layer: str, context: int, name: str, category: str | None) -> int:
        if (key := (layer, context, name, category)) not in self._labels:
            self._labels[key] = self._ingest.layer(layer).add_labels(name, category=category)
        return self._labels[key]


def _columns(records: Sequence[Record], *names: str) -> dict[str, Any]:
    return {name: [record.get(name) for record in records] for name in names}
