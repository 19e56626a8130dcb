"""One column of one row group. The numbers that key each struct are those of `parquet.thrift`."""

from collections.abc import Sequence
from enum import IntEnum
from functools import lru_cache
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from zonestore.native.arrays import Ints, Mask, to_numpy
from zonestore.store.compression import compressed
from zonestore.store.parquet import _encodings, _thrift
from zonestore.store.parquet._thrift import Long

Struct = dict[int, Any]

# The physical types.
_INT32, _INT64, _DOUBLE, _BYTE_ARRAY = 1, 2, 5, 6
TYPES = {pa.int8(): _INT32, pa.int32(): _INT32, pa.int64(): _INT64, pa.float64(): _DOUBLE}
TYPES |= {pa.large_string(): _BYTE_ARRAY, pa.large_binary(): _BYTE_ARRAY}

DATA_PAGE, DICTIONARY_PAGE = 0, 2
UNCOMPRESSED, ZSTD = 0, 6
_LEAST_COMPRESSED_BYTES = 128
# Integers that would need a page of differences for fewer values than this are stored plain.
_VALUES_A_PAGE = 1024
_SAMPLE_VALUES = 2048
_SAMPLE_BYTES = 1 << 13
# The share of its size that something must shrink to, to be worth a slower encoding, and to be worth compressing.
_WORTHWHILE, _COMPRESSIBLE = 0.8, 0.92
# Most row groups have one size, and many columns do not change.
_CHUNKS_KEPT = 64
_MOST_PAGE_BYTES = (1 << 31) - 1


class Encoding(IntEnum):
    PLAIN = 0
    RLE = 3
    DELTA_BINARY_PACKED = 5
    RLE_DICTIONARY = 8


class Chunk(NamedTuple):
    pieces: Sequence[bytes]
    # A `ColumnMetaData`, whose offsets count from the chunk's first byte.
    metadata: Struct


class _Page(NamedTuple):
    rows: int
    encoding: Encoding
    data: bytes


def from_arrow(field: pa.Field, values: pa.Array) -> Chunk:
    """For any of `TYPES`."""
    valid = to_numpy(values.is_valid()) if values.null_count else None
    known = values.drop_null() if values.null_count else values
    if field.type == pa.int8():
        known = known.cast(pa.int32())
    elif pa.types.is_integer(field.type):
        return integers(field, to_numpy(known), valid)
    if pa.types.is_floating(field.type):
        data = _levels(field, valid, 0, len(values)) + to_numpy(known).tobytes()
        return _chunk(field, [_Page(len(values), Encoding.PLAIN, data)])
    encoded = known.dictionary_encode()
    return coded(
        field, encoded.dictionary, np.arange(len(encoded.dictionary), dtype=np.int32), to_numpy(encoded.indices), valid
    )


@lru_cache(_CHUNKS_KEPT)
def nulls(field: pa.Field, rows: int) -> Chunk:
    return _chunk(field, [_Page(rows, Encoding.PLAIN, even_levels(rows, valid=False))], statistics={3: Long(rows)})


@lru_cache(_CHUNKS_KEPT)
def constant(field: pa.Field, text: str, rows: int) -> Chunk:
    return repeated(field, pa.array([text], field.type), np.zeros(1, np.int32), np.array([rows]))


def integers(field: pa.Field, known: Ints, valid: Mask | None = None, bounds: tuple[int, int] | None = None) -> Chunk:
    """`known` are the values of the rows that are `valid`, and `bounds` their least and greatest, if at hand."""
    rows = len(known if valid is None else valid)
    if not len(known):
        return nulls(field, rows)
    # Other tools skip row groups by these.
    lowest, highest = (known.dtype.type(bound).tobytes() for bound in bounds or (known.min(), known.max()))
    statistics = {3: Long(rows - len(known)), 5: highest, 6: lowest}
    if not (stretches := _differences(known)):
        pages = [_Page(rows, Encoding.PLAIN, _levels(field, valid, 0, rows) + known.tobytes())]
        return _chunk(field, pages, statistics=statistics)
    firsts = list(accumulate(stretch.values for stretch in stretches[:-1]))
    cuts = [0, *(np.flatnonzero(valid)[firsts].tolist() if firsts and valid is not None else firsts), rows]
    pages = [
        _Page(end - first, Encoding.DELTA_BINARY_PACKED, _levels(field, valid, first, end) + stretch.data)
        for stretch, first, end in zip(stretches, cuts, cuts[1:], strict=False)
    ]
    return _chunk(field, pages, statistics=statistics)


def _differences(values: Ints) -> list[_encodings.Deltas]:
    """A stretch for each page. None if there would be many, or if a sample shows that zstd alone does much better.

    It does so for the few distinct durations of a coarse clock, and takes several times as long to write and read.
    """
    wide, stretches, done = values.astype(np.int64, copy=False), list[_encodings.Deltas](), 0
    while done < len(values):
        if len(stretches) > len(values) // _VALUES_A_PAGE:
            return []
        stretches.append(_encodings.deltas(wide[done:]))
        done += stretches[-1].values
    sample, size = values[:_SAMPLE_VALUES], sum(len(stretch.data) for stretch in stretches)
    if size > len(values) and len(compressed(sample)) * len(values) < _WORTHWHILE * size * len(sample):
        return []
    return stretches


def coded(field: pa.Field, dictionary: pa.Array, codes: Ints, picks: Ints, valid: Mask | None = None) -> Chunk:
    """Each row that is `valid` picks one of the `codes`, which is a position in the dictionary."""
    rows, size = len(picks if valid is None else valid), _code_bytes(dictionary)
    if not len(picks):
        return nulls(field, rows)
    if len(dictionary) == 1:
        data = _encodings.runs(codes[:1], np.array([len(picks)]), size)
    else:
        data = _encodings.packed_header(-(-len(picks) // 8)) + _encodings.packed_codes(picks, codes, size).data
    return _with_dictionary(field, dictionary, rows, valid, data)


def repeated(field: pa.Field, dictionary: pa.Array, codes: Ints, lengths: Ints) -> Chunk:
    """A run of rows for each code."""
    data = _encodings.runs(codes, lengths, _code_bytes(dictionary))
    return _with_dictionary(field, dictionary, int(lengths.sum()), None, data)


def _code_bytes(dictionary: pa.Array) -> int:
    return max(-(-(len(dictionary) - 1).bit_length() // 8), 1)


def _with_dictionary(field: pa.Field, dictionary: pa.Array, rows: int, valid: Mask | None, codes: bytes) -> Chunk:
    is_text = TYPES[field.type] == _BYTE_ARRAY
    entries = _encodings.plain_texts(dictionary) if is_text else to_numpy(dictionary).tobytes()
    data = _levels(field, valid, 0, rows) + bytes([8 * _code_bytes(dictionary)]) + codes
    pages = [_Page(rows, Encoding.RLE_DICTIONARY, data)]
    return _chunk(field, pages, _Page(len(dictionary), Encoding.PLAIN, entries))


def _levels(field: pa.Field, valid: Mask | None, first: int, end: int) -> bytes:
    """Which of a page's rows have a value."""
    if not field.nullable:
        return b""
    if valid is None:
        return even_levels(end - first, valid=True)
    bits = np.packbits(valid[first:end], bitorder="little")
    return _sized(_encodings.packed_header(len(bits)) + bits.data)


@lru_cache(_CHUNKS_KEPT)
def even_levels(rows: int, *, valid: bool) -> bytes:
    """Those of a page in which all rows have a value, or none has."""
    return _sized(_encodings.runs(np.array([valid], np.int32), np.array([rows]), 1))


def _sized(data: bytes) -> bytes:
    return len(data).to_bytes(4, "little") + data


def _chunk(
    field: pa.Field, pages: list[_Page], dictionary: _Page | None = None, statistics: Struct | None = None
) -> Chunk:
    every = [dictionary, *pages] if dictionary else pages
    plain_bytes = sum(len(page.data) for page in every)
    if plain_bytes > _MOST_PAGE_BYTES:
        raise OverflowError(f"the column {field.name!r} takes more than 2 GiB in one row group")
    codec = ZSTD if plain_bytes >= _LEAST_COMPRESSED_BYTES and not _is_noise(every[0]) else UNCOMPRESSED
    # Texts that never repeat mostly differ in numbers, which a harder search does not shrink.
    repeats = dictionary is not None and 2 * dictionary.rows < pages[0].rows
    pieces = []
    for page in every:
        data = compressed(page.data, is_text=page is dictionary and repeats) if codec == ZSTD else page.data
        header: Struct = {1: DATA_PAGE, 2: len(page.data), 3: len(data)}
        values = {1: page.rows, 2: page.encoding.value}
        levels = {3: Encoding.RLE.value, 4: Encoding.RLE.value}
        header |= {1: DICTIONARY_PAGE, 7: values} if page is dictionary else {5: values | levels}
        pieces += [_thrift.encode(header), data]
    metadata = {
        1: TYPES[field.type],
        2: sorted({Encoding.RLE.value, *(page.encoding.value for page in every)}),
        3: [field.name.encode()],
        4: codec,
        5: Long(sum(page.rows for page in pages)),
        6: Long(plain_bytes + sum(map(len, pieces[::2]))),
        7: Long(sum(map(len, pieces))),
        9: Long(sum(map(len, pieces[:2])) if dictionary else 0),
        11: Long(0) if dictionary else None,
        12: statistics,
    }
    return Chunk(pieces, metadata)


def _is_noise(page: _Page) -> bool:
    """Whether a sample does not shrink, as the differences of times hardly do."""
    if page.encoding != Encoding.DELTA_BINARY_PACKED or len(page.data) < _SAMPLE_BYTES:
        return False
    return len(compressed(page.data[:_SAMPLE_BYTES])) > _COMPRESSIBLE * _SAMPLE_BYTES
