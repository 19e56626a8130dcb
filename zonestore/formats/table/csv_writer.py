"""CSV export."""

from collections import defaultdict
from itertools import groupby
from typing import IO

import numpy as np
import pyarrow as pa

from zonestore.formats.csv.writer import Fields, escaped, pieces
from zonestore.formats.export import Export
from zonestore.formats.omissions import side_tables
from zonestore.formats.table.columns import CONTEXT_FACTS
from zonestore.formats.table.writers import flat_schema
from zonestore.model.devices import holds_across_recordings
from zonestore.model.zone_event import EXTENSIONS, TEXT, ZONE_EVENT


def write(export: Export, file: IO[bytes]) -> list[str]:
    schema = flat_schema(export)
    tracks = export.tracks.take(export.lanes["track_id"])
    contexts = _as_one_recording(export.contexts).take(tracks["context_id"])
    lanes = {"kind": contexts["kind"], "context": contexts["name"], "track": tracks["name"]}
    lanes |= {"lane_id": pa.array(np.arange(len(tracks)))} | _by_name(export.lanes.drop_columns("nesting"))
    # Parquet and Arrow files keep these facts in their manifest. CSV has none, so they become columns.
    facts = {title: contexts[name] for title, name in CONTEXT_FACTS.items() if title not in schema.names}
    facts = {title: column for title, column in facts.items() if column.take(export.paths["lane_id"]).drop_null()}
    lanes |= facts
    titles = [*schema.names, *facts]
    shared = {
        "lane_id": lanes,
        "label_id": _by_name(export.labels.drop_columns(["leaf", "name"][: 1 + export.names_by_row])),
    }

    def key_of(name: str) -> str:
        return next((key for key, columns in shared.items() if name in columns), name)

    # For each run of neighbouring columns: the zone's column, and the texts that it picks from, if any.
    runs = [
        (key, escaped(shared[key][name] for name in names) if key in shared else None)
        for key, names in groupby(titles, key_of)
    ]
    batches = export.batches(list(dict.fromkeys(key for key, _ in runs)))
    rows = ([Fields(batch[key], texts) for key, texts in runs] for batch in batches)
    file.writelines(pieces(titles, rows))
    built_in = {"track_id", *ZONE_EVENT.names, *(name for fields in EXTENSIONS.values() for name in fields.names)}
    lost = [what for what in side_tables(export) if what not in ("hosts", "ranks")]
    return [*lost, *(["the types of extension columns"] if set(schema.names) - built_in else [])]


def _as_one_recording(contexts: pa.Table) -> pa.Table:
    """The file is read as one recording, so a name that several give to a GPU of their own must tell them apart."""
    rows = contexts.select(["host", "device", "recording"]).to_pylist()
    recordings: defaultdict[tuple[str, str], set[int]] = defaultdict(set)
    for row in rows:
        if row["device"] and not holds_across_recordings(row["device"], row["host"]):
            recordings[row["host"], row["device"]].add(row["recording"])
    devices = [
        "{device} of recording {recording}".format(**row)
        if len(recordings[row["host"], row["device"]]) > 1
        else row["device"]
        for row in rows
    ]
    return contexts.set_column(contexts.column_names.index("device"), "device", pa.array(devices, TEXT))


def _by_name(table: pa.Table) -> dict[str, pa.ChunkedArray]:
    return dict(zip(table.column_names, table.columns, strict=True))
