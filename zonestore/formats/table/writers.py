"""The flat table that is exported, a zone a row, and its Parquet and Arrow files."""

from typing import IO, Any

import pyarrow as pa

from zonestore.formats import manifest
from zonestore.formats.export import Export
from zonestore.formats.omissions import edges
from zonestore.model import stamps
from zonestore.model.zone_event import ZONE_EVENT


def _flattened(schema: pa.Schema) -> pa.Schema:
    """`track_id` tells apart tracks of one name; `path_id` means nothing outside."""
    schema = schema.remove(schema.get_field_index("path_id"))
    return schema.insert(schema.get_field_index("lane_id"), pa.field("track_id", pa.int32()))


# What every export begins with.
FLAT_COLUMNS = _flattened(ZONE_EVENT).names


def flat_schema(export: Export) -> pa.Schema:
    """`ZoneEvent` and its extensions."""
    return _flattened(export.schema)


def _described_schema(export: Export) -> pa.Schema:
    pieces = {f"{manifest.KEY}_{number}": piece for number, piece in enumerate(manifest.manifest_of(export))}
    return flat_schema(export).with_metadata({stamps.KEY: export.stamp} | pieces)


def write_parquet(export: Export, file: IO[bytes]) -> list[str]:
    import pyarrow.parquet as pq

    schema = _described_schema(export)
    counters = {field.name: "DELTA_BINARY_PACKED" for field in schema if field.type == pa.int64()}
    others = [name for name in schema.names if name not in counters]
    out = pq.ParquetWriter(file, schema, compression="zstd", column_encoding=counters, use_dictionary=others)
    return _write(export, out)


def write_arrow(export: Export, file: IO[bytes]) -> list[str]:
    return _write(
        export, pa.ipc.new_file(file, _described_schema(export), options=pa.ipc.IpcWriteOptions(compression="lz4"))
    )


def _write(export: Export, out: Any) -> list[str]:
    names = flat_schema(export).names
    tracks = export.lanes["track_id"].combine_chunks()
    with out:
        for batch in export.batches([name for name in names if name != "track_id"]):
            out.write_batch(batch.add_column(names.index("track_id"), "track_id", tracks.take(batch["lane_id"])))
    return edges(export)
