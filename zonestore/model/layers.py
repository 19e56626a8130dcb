"""Layers: tables of `ZoneEvent` rows with columns of their own, on the contexts and the clock of one trace."""

from typing import NamedTuple

import pyarrow as pa

from zonestore.model.zone_event import TEXT, column

ZONES, MARKS = "zones", "marks"
SEVERITIES = ("trace", "debug", "info", "warning", "error", "fatal")

_ZONE_ID = column("zone_id", pa.int64(), "The innermost zone of the row's thread at its start.")


class Layer(NamedTuple):
    # What one row is called.
    noun: str
    extensions: pa.Schema
    # Whether each row has its own name, where a zone has that of its label. Texts that never repeat need that.
    names_by_row: bool = False


LAYERS = {
    ZONES: Layer("zone", pa.schema([])),
    MARKS: Layer(
        "mark",
        pa.schema([_ZONE_ID, column("severity", TEXT, f"Of a message: {', '.join(map('`{}`'.format, SEVERITIES))}.")]),
        names_by_row=True,
    ),
}
