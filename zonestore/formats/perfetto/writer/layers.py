"""The packets of the further layers: marks are instants, and each series of a counter has a counter track."""

from collections.abc import Iterator
from itertools import count
from typing import Any

import numpy as np
import pyarrow as pa

from zonestore.formats.export import Export
from zonestore.formats.omissions import Omissions
from zonestore.formats.perfetto.writer.tracks import Tracks
from zonestore.formats.records import Numbers
from zonestore.formats.severities import in_args
from zonestore.model.layers import COUNTERS, MARKS
from zonestore.native.arrays import to_numpy


def layer_packets(export: Export, tracks: Tracks, encoder: Any, shift_ns: int, omissions: Omissions) -> Iterator[Any]:
    if marks := export.layers.get(MARKS):
        threads = Numbers[tuple[int]](lambda key: tracks.uuid(marks.lanes["track_id"][key[0]].as_py()))
        for rows in omissions.batches(MARKS, ["lane_id", "name", "category", "severity", "args"]):
            uuids, times_ns = threads.of(pa.table(rows), "lane_id"), to_numpy(rows["start_ns"]) + shift_ns
            yield tracks.take_packets()
            yield encoder.add_instants(uuids, times_ns, rows["name"], rows["category"], in_args(rows)).data
    if counters := export.layers.get(COUNTERS):
        unused = count(encoder.last_uuid + 1)

        def new_series(key: tuple[int, int, str | None]) -> int:
            lane, label, unit = key
            name, category = (counters.labels[column][label].as_py() for column in ("name", "category"))
            tracks.add_counter(uuid := next(unused), counters.lanes["track_id"][lane].as_py(), name, unit, category)
            return uuid

        series = Numbers(new_series)
        for rows in omissions.batches(COUNTERS, ["lane_id", "label_id", "unit", "value"]):
            uuids, values = (
                series.of(pa.table(rows), "lane_id", "label_id", "unit"),
                to_numpy(rows["value"].fill_null(np.nan)),
            )
            yield tracks.take_packets()
            yield encoder.add_points(uuids, to_numpy(rows["start_ns"]) + shift_ns, values).data
