"""Writes columns as CSV. Fields that many rows share are escaped once, and copied into each row.

This is our own code for speed: see the exports in `docs/performance.md`.
"""

import json
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from zonestore.formats.csv import _lines
from zonestore.model.zone_event import TEXT
from zonestore.native.arrays import contiguous, text_ends, to_numpy
from zonestore.runtime.pool import ordered_map
from zonestore.runtime.text import spreadsheet_safe

# Few enough rows for their text to stay in the processor's cache until it is written.
_PIECE_ROWS = 1 << 14


class Fields(NamedTuple):
    """One column, or several neighbouring columns whose values vary together."""

    values: pa.Array
    # For several columns: the result of `escaped`. Each of the `values` is then a position in it.
    texts: pa.Array | None = None


def escaped(columns: Iterable[pa.Array | pa.ChunkedArray]) -> pa.Array:
    """For each row, its values as they stand in the file, with commas between them."""
    return _joined([_cells(column) for column in columns])


def fields_of_batch(batch: pa.RecordBatch) -> list[Fields]:
    """Neighbouring dictionary columns that share one array of indices are merged."""

    def indices_of(numbered: tuple[int, pa.Array]) -> object:
        number, column = numbered
        return (column.buffers()[1].address, column.offset) if pa.types.is_dictionary(column.type) else number

    runs = ([column for _, column in run] for _, run in groupby(enumerate(batch.columns), indices_of))
    return [
        Fields(run[0].indices, escaped(column.dictionary for column in run))
        if pa.types.is_dictionary(run[0].type)
        else Fields(run[0])
        for run in runs
    ]


def pieces(names: Sequence[str], batches: Iterable[list[Fields]]) -> Iterator[bytes | memoryview]:
    """The header, and then the rows."""
    yield ",".join(_cells(pa.array(names, TEXT)).to_pylist()).encode() + b"\n"
    slices = (
        [Fields(values.slice(first, _PIECE_ROWS), texts) for values, texts in columns]
        for columns in batches
        for first in range(0, len(columns[0].values), _PIECE_ROWS)
    )
    yield from ordered_map(_text_of, slices)


def _text_of(columns: list[Fields]) -> memoryview:
    joiner = _lines.LineJoiner(len(columns[0].values))
    for column, texts in columns:
        if column.null_count == len(column):
            joiner.add_empty()
        elif texts is not None:
            joiner.add_texts(*_buffers(texts), to_numpy(column))
        elif pa.types.is_signed_integer(column.type):
            valid = to_numpy(column.is_valid()).view(np.uint8) if column.null_count else b""
            joiner.add_integers(to_numpy(column).astype(np.int64, copy=False), valid)
        elif pa.types.is_boolean(column.type):
            joiner.add_texts(*_buffers(pa.array(["false", "true", ""], TEXT)), to_numpy(column.cast(pa.int32()), 2))
        elif column.type == TEXT:
            # Arguments repeat, and escaping costs more than hashing.
            coded = column.dictionary_encode(null_encoding="encode")
            joiner.add_texts(*_buffers(_cells(coded.dictionary)), to_numpy(coded.indices))
        else:
            joiner.add_texts(*_buffers(_cells(column)), np.arange(len(column), dtype=np.int32))
    return joiner.text()


def _buffers(texts: pa.Array) -> tuple[Any, Any]:
    return text_ends(texts), np.frombuffer(texts.buffers()[2], np.uint8)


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
