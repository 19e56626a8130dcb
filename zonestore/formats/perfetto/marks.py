"""Instants and log messages as marks."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from zonestore.formats.ftrace.entries import HeldEntries
from zonestore.formats.perfetto.labels import described
from zonestore.formats.perfetto.whole import Whole
from zonestore.formats.severities import out_of_args
from zonestore.ingest import Ingest
from zonestore.model.layers import MARKS, SEVERITIES
from zonestore.model.zone_event import TEXT
from zonestore.native.arrays import to_arrow


def add_marks(ingest: Ingest, marks: HeldEntries, labels: NDArray[Any], whole: Whole) -> None:
    layer = ingest.layer(MARKS)
    lanes = np.array([whole.places.lane_in(layer, track) for track in marks.subjects()], np.int32)
    first_label = layer.add_labels("", **described(ingest, labels, whole.locations, whole.strings))
    severities = pa.array(SEVERITIES, TEXT).take(to_arrow(labels["severity"], labels["severity"] >= 0))
    for rows, names, raw_args in marks.with_texts():
        own = rows["detail"].astype(np.int32)
        columns = {"severity": severities.take(own), "args": whole.final_args(ingest.text(raw_args))}
        if whole.is_own:
            stated = out_of_args(columns["args"])
            columns = stated | {"severity": pc.coalesce(stated["severity"], columns["severity"])}
        layer.add_zones(
            lanes[rows["subject"]],
            first_label + own,
            whole.clocks.convert(rows["time"], rows["clock"]),
            0,
            name=ingest.text(names),
            **{name: column for name, column in columns.items() if column.null_count < len(column)},
        )
