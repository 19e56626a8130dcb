"""CSV export. What a label or a lane has in common is spelled once, and copied into each of its rows."""

import json
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import groupby
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from zonestore.formats.omissions import side_tables
from zonestore.formats.table import _rows
from zonestore.formats.table.writers import flat_schema
from zonestore.model.arrays import contiguous, to_numpy
from zonestore.model.export import Export
from zonestore.model.text import spreadsheet_safe
from zonestore.model.zone_event import EXTENSIONS, TEXT, ZONE_EVENT

_PIECE_ROWS = 1 << 14
_THREADS = 2


def write(export: Export, file: IO[bytes]) -> list[str]:
    schema = flat_schema(export)
    tracks = export.tracks.take(export.lanes["track_id"])
    contexts = export.contexts.take(tracks["context_id"])
    lanes = {"kind": contexts["kind"], "context": contexts["name"], "track": tracks["name"]}
    lanes |= {"lane_id": pa.array(np.arange(len(tracks)))} | _by_name(export.lanes)
    shared = {"lane_id": lanes, "label_id": _by_name(export.labels.drop_columns("leaf"))}

    def key_of(name: str) -> str:
        return next((key for key, columns in shared.items() if name in columns), name)

    # For each run of neighbouring columns: the zone's column, and the texts that it picks from, if any.
    runs = [
        (key, _joined([_cells(shared[key][name]) for name in names]) if key in shared else None)
        for key, names in groupby(schema.names, key_of)
    ]
    file.write(",".join(_cells(pa.array(schema.names, TEXT)).to_pylist()).encode() + b"\n")
    with ThreadPoolExecutor(_THREADS, "zonestore-csv") as pool:
        pending: deque[Future[memoryview]] = deque()
        for piece in _pieces(export, list(dict.fromkeys(key for key, _ in runs))):
            pending.append(pool.submit(_lines, piece, runs))
            if len(pending) > 2 * _THREADS:
                file.write(pending.popleft().result())
        for lines in pending:
            file.write(lines.result())
    built_in = {"track_id", *ZONE_EVENT.names, *(name for fields in EXTENSIONS.values() for name in fields.names)}
    return [*side_tables(export), *(["the types of extension columns"] if set(schema.names) - built_in else [])]


def _by_name(table: pa.Table) -> dict[str, pa.ChunkedArray]:
    return dict(zip(table.column_names, table.columns, strict=True))


def _pieces(export: Export, columns: list[str]) -> Iterator[pa.RecordBatch]:
    for batch in export.batches(columns):
        for first in range(0, len(batch), _PIECE_ROWS):
            yield batch.slice(first, _PIECE_ROWS)


def _lines(batch: pa.RecordBatch, runs: list[tuple[str, pa.Array | None]]) -> memoryview:
    rows = _rows.Rows(len(batch))
    for key, texts in runs:
        column = batch[key]
        if column.null_count == len(column):
            rows.add_empty()
        elif texts is not None:
            rows.add_texts(*_parts(texts), to_numpy(column))
        elif pa.types.is_signed_integer(column.type):
            valid = to_numpy(column.is_valid()).view(np.uint8) if column.null_count else b""
            rows.add_integers(to_numpy(column.cast(pa.int64())), valid)
        elif pa.types.is_boolean(column.type):
            rows.add_texts(*_parts(pa.array(["false", "true", ""], TEXT)), to_numpy(column.cast(pa.int32()), 2))
        elif column.type == TEXT:
            # Arguments repeat, and escaping costs more than hashing.
            coded = column.dictionary_encode(null_encoding="encode")
            rows.add_texts(*_parts(_cells(coded.dictionary)), to_numpy(coded.indices))
        else:
            rows.add_texts(*_parts(_cells(column)), np.arange(len(column), dtype=np.int32))
    return rows.text()


def _parts(texts: pa.Array) -> tuple[Any, Any]:
    _, offsets, data = texts.buffers()
    return np.frombuffer(offsets, np.int64, len(texts) + 1, 8 * texts.offset), np.frombuffer(data, np.uint8)


def _joined(cells: list[pa.Array | pa.Scalar], separator: str = ",") -> pa.Array:
    return pc.binary_join_element_wise(*cells, pa.scalar(separator, TEXT))


def _cells(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    """Each value as it stands in the file. A null is nothing, and an empty text is a pair of quotes."""
    values = contiguous(column)
    if pa.types.is_nested(values.type):
        values = pa.array([None if v is None else json.dumps(v, default=str) for v in values.to_pylist()], TEXT)
    elif pa.types.is_binary(values.type) or pa.types.is_large_binary(values.type):
        values = pa.array([None if value is None else f"0x{value.hex()}" for value in values.to_pylist()], TEXT)
    texts = values.cast(TEXT)
    if pa.types.is_floating(values.type):
        # With a point, a whole number reads back as a float.
        texts = pc.replace_substring_regex(texts, r"^-?\d+$", r"\0.0")
    elif pa.types.is_string(values.type) or values.type == TEXT:
        texts = spreadsheet_safe(texts)
        quote = pa.scalar('"', TEXT)
        quoted = _joined([quote, pc.replace_substring(texts, '"', '""'), quote], "")
        # Spreadsheets in many countries split at semicolons, and what follows one could be a formula.
        texts = pc.if_else(pc.match_substring_regex(texts, r'[",;\t\r\n]|^$|^ | $'), quoted, texts)
    return texts.fill_null("")
