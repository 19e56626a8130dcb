"""The profiler's own messages, as marks."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from zonestore.formats.arguments import arguments_from_columns
from zonestore.formats.nsight.export import Export
from zonestore.formats.nsight.target import shift_of
from zonestore.formats.nsight.tracks import PROCESS_BITS
from zonestore.model.layers import MARKS
from zonestore.model.zone_event import TEXT
from zonestore.native.arrays import contiguous, to_numpy

MESSAGES = "DIAGNOSTIC_EVENT"

_SEVERITIES = {1: "info", 2: "warning", 3: "error", 4: "debug"}
_ON_HOST = "timestampType IS 2"


def read_messages(export: Export) -> None:
    if not export.has(MESSAGES, "timestamp", "timestampType", "severity", "text", "globalPid"):
        return
    database, ingest = export.database, export.ingest
    # The host writes its messages as it makes the report, by a clock that has no known relation to the target's.
    last = f"(SELECT max(timestamp) FROM {MESSAGES} WHERE NOT {_ON_HOST})"
    columns = {
        "time": f"iif({_ON_HOST}, coalesce({last}, timestamp), timestamp)",
        "host_timestamp": f"iif({_ON_HOST}, timestamp, NULL)",
        "owner": f"iif(globalPid & {PROCESS_BITS}, globalPid, 0)",
        "severity": "severity",
    }
    # The export shifts the times of every table but this one.
    shift_ns = np.int64(shift_of(database))
    for messages in export.batches(MESSAGES, "WHERE timestamp NOT NULL", columns, {"text": "text"}):
        levels = pc.index_in(messages["severity"], pa.array(_SEVERITIES.keys()))
        ingest.layer(MARKS).add_zones(
            export.tracks.beside(MARKS, messages),
            ingest.layer(MARKS).add_labels("", category="DIAGNOSTIC"),
            to_numpy(messages["time"]) + shift_ns,
            0,
            name=ingest.text(contiguous(messages["text"])),
            severity=pa.array(_SEVERITIES.values(), TEXT).take(levels),
            args=arguments_from_columns(messages, ["host_timestamp"]),
        )
