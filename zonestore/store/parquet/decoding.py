"""Reads the columns that most queries need, in the form that `columns` gives them, several times as fast as pyarrow.

Those are integers without nulls, and columns that are all null. For any other, and for any flaw, the answer is None.
"""

from collections.abc import Iterator
from itertools import chain
from operator import length_hint
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from zonestore.native.arrays import nulls
from zonestore.store.compression import decompressed
from zonestore.store.parquet import _encodings, _thrift
from zonestore.store.parquet.columns import DATA_PAGE, DICTIONARY_PAGE, Encoding, even_levels

_MOST_HEADER_BYTES = 64
_MOST_BYTES_A_VALUE, _MOST_OTHER_BYTES = 8, 1024
_DTYPES = {pa.int32(): np.int32, pa.int64(): np.int64}


class _Page(NamedTuple):
    is_dictionary: bool
    rows: int
    encoding: int
    data: memoryview


def decoded(field: pa.Field, rows: int, chunk: memoryview, *, is_compressed: bool) -> pa.Array | None:
    try:
        pages = _pages(chunk, rows, is_compressed)
        if field.type in _DTYPES:
            return _integers(field, rows, pages)
        if field.nullable and len(chunk) < _MOST_HEADER_BYTES and _is_null(next(pages), rows):
            return nulls(rows, field.type)
    except (ValueError, TypeError, LookupError, StopIteration):
        pass
    return None


def _pages(chunk: memoryview, most_rows: int, is_compressed: bool) -> Iterator[_Page]:
    while chunk:
        head = bytes(chunk[:_MOST_HEADER_BYTES])
        header = _thrift.decode(rest := iter(head))
        first, own = len(head) - length_hint(rest), header[{DATA_PAGE: 5, DICTIONARY_PAGE: 7}[header[1]]]
        if not (
            0 < own[1] <= most_rows
            and 0 < header[2] <= _MOST_BYTES_A_VALUE * own[1] + _MOST_OTHER_BYTES
            and header[3] > 0
        ):
            raise ValueError
        data, chunk = chunk[first : first + header[3]], chunk[first + header[3] :]
        if is_compressed:
            data = memoryview(decompressed(data, header[2]))
        yield _Page(header[1] == DICTIONARY_PAGE, own[1], own[2], data)


def _is_null(page: _Page, rows: int) -> bool:
    return not page.is_dictionary and page.rows == rows and page.data == even_levels(rows, valid=False)


def _integers(field: pa.Field, rows: int, pages: Iterator[_Page]) -> pa.Array | None:
    first = next(pages)
    if field.nullable and _is_null(first, rows):
        return nulls(rows, field.type)
    if first.is_dictionary:
        page, values = next(pages), np.empty(rows, np.int32)
        data, header = _past_levels(field, page), _encodings.packed_header(-(-rows // 8))
        is_ours = field.type == pa.int32() and (page.rows, page.encoding) == (rows, Encoding.RLE_DICTIONARY)
        if not is_ours or data[0] % 8 or data[1 : 1 + len(header)] != header:
            return None
        dictionary = np.frombuffer(first.data, np.int32, first.rows).copy()
        return (
            pa.array(values)
            if _encodings.read_codes(data[1 + len(header) :], data[0] // 8, dictionary, values)
            else None
        )
    if (first.rows, first.encoding) == (rows, Encoding.PLAIN):
        return pa.array(np.frombuffer(_past_levels(field, first), _DTYPES[field.type], rows).copy())
    wide, done = np.empty(rows, np.int64), 0
    for page in chain([first], pages):
        if page.encoding != Encoding.DELTA_BINARY_PACKED or done + page.rows > rows:
            return None
        if not _encodings.read_deltas(_past_levels(field, page), wide[done : done + page.rows]):
            return None
        done += page.rows
    return pa.array(wide.astype(_DTYPES[field.type], copy=False)) if done == rows else None


def _past_levels(field: pa.Field, page: _Page) -> memoryview:
    levels = even_levels(page.rows, valid=True) if field.nullable else b""
    if page.data[: len(levels)] != levels:
        raise ValueError
    return page.data[len(levels) :]
