"""Writes results as JSON, and prepares their values for CSV. Both work on whole columns."""

import json
import math
import re
from collections.abc import Collection, Iterable, Iterator
from functools import partial
from itertools import chain
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from zonestore.model.zone_event import TEXT
from zonestore.native.arrays import each_text
from zonestore.runtime.pool import ordered_map
from zonestore.runtime.text import printable

_PIECE_ROWS = 1 << 13
_NOT_PLAIN_ASCII = r"[^ -~]"


def json_pieces(rows: pa.Table | Iterable[pa.RecordBatch], embedded: Collection[str] = ("args",)) -> Iterator[bytes]:
    """An array with an object a line, in ASCII. The `embedded` columns already hold JSON objects."""
    batches = filter(len, rows.to_batches() if isinstance(rows, pa.Table) else rows)
    prepared = map(_with_json_dictionaries, batches)
    slices = (batch.slice(first, _PIECE_ROWS) for batch in prepared for first in range(0, len(batch), _PIECE_ROWS))
    opening = b"[\n"
    for text in ordered_map(partial(_objects, embedded), slices):
        yield opening + text
        opening = b",\n"
    yield b"[]\n" if opening == b"[\n" else b"\n]\n"


def csv_values(batch: pa.RecordBatch, *, for_terminal: bool = False) -> pa.RecordBatch:
    """Turns nested values into JSON text. For a terminal, it also escapes control characters."""
    return pa.record_batch([_csv_values(column, for_terminal) for column in batch.columns], batch.column_names)


def _with_json_dictionaries(batch: pa.RecordBatch) -> pa.RecordBatch:
    """Each dictionary's values are turned into JSON once, for all slices."""
    columns = [
        pa.DictionaryArray.from_arrays(column.indices, _json_values(column.dictionary), safe=False)
        if pa.types.is_dictionary(column.type)
        else column
        for column in batch.columns
    ]
    return pa.record_batch(columns, batch.column_names)


def _objects(embedded: Collection[str], batch: pa.RecordBatch) -> bytes:
    pieces: list[Any] = []
    constant = "{"
    for name, column in zip(batch.column_names, batch.columns, strict=True):
        constant += f"{json.dumps(name)}:"
        if column.null_count == len(column) and pieces:
            constant += "{}," if name in embedded else "null,"
            continue
        if pa.types.is_dictionary(column.type):
            values = column.dictionary_decode().fill_null("null")
        else:
            values = _embedded(column) if name in embedded else _json_values(column)
        pieces, constant = [*pieces, _text(constant), values], ","
    return _joined(pc.binary_join_element_wise(*pieces, _text(f"{constant[:-1]}}}"), _text("")), ",\n")


def _text(text: str) -> pa.Scalar:
    return pa.scalar(text, TEXT)


def _joined(rows: pa.Array, separator: str) -> bytes:
    return (
        pc.binary_join(pa.LargeListArray.from_arrays([0, len(rows)], rows), _text(separator))[0]
        .as_buffer()
        .to_pybytes()
    )


def _json_value(value: Any) -> str:
    return "null" if isinstance(value, float) and not math.isfinite(value) else json.dumps(value, default=str)


def _json_values(column: pa.Array) -> pa.Array:
    if pa.types.is_dictionary(column.type):
        values = _json_values(column.dictionary).take(column.indices)
    elif pa.types.is_large_list(column.type) or pa.types.is_list(column.type):
        lists = column.cast(pa.large_list(column.type.value_type))
        offsets = pc.subtract(lists.offsets, lists.offsets[0])
        items = pc.binary_join(pa.LargeListArray.from_arrays(offsets, _json_values(lists.flatten())), _text(","))
        values = pc.if_else(
            column.is_valid(), pc.binary_join_element_wise(_text("["), items, _text("]"), _text("")), None
        )
    elif pa.types.is_struct(column.type) and column.type.num_fields:
        openings = (_text(f"{',' if at else '{'}{json.dumps(field.name)}:") for at, field in enumerate(column.type))
        members = chain.from_iterable(zip(openings, map(_json_values, column.flatten()), strict=True))
        values = pc.if_else(column.is_valid(), pc.binary_join_element_wise(*members, _text("}"), _text("")), None)
    elif pa.types.is_struct(column.type):
        values = pa.array(map(_json_value, column.to_pylist()), TEXT)
    elif pa.types.is_integer(column.type) or pa.types.is_boolean(column.type) or column.type == pa.decimal128(38):
        values = column.cast(TEXT)
    else:
        values = each_text(column, _json_value)
    return values.fill_null("null")


def _embedded(column: pa.Array) -> pa.Array:
    def escaped(text: str) -> str:
        # Outside its strings, JSON has nothing but white space that is not plain ASCII.
        return re.sub(_NOT_PLAIN_ASCII, lambda odd: " " if odd[0] < " " else json.dumps(odd[0])[1:-1], text)

    odd = pc.match_substring_regex(column, _NOT_PLAIN_ASCII)
    return pc.coalesce(each_text(pc.if_else(odd, column, None), escaped), column, _text("{}"))


def _csv_values(column: pa.Array, for_terminal: bool) -> pa.Array:
    if pa.types.is_nested(column.type):
        return _json_values(column)
    if for_terminal and pa.types.is_dictionary(column.type):
        return _csv_values(column.dictionary_decode(), for_terminal)
    is_text = pa.types.is_large_string(column.type) or pa.types.is_string(column.type)
    return each_text(column, printable) if for_terminal and is_text else column
