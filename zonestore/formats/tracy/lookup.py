"""The two tables that zones refer to and that can grow with the capture: strings and extras."""

from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from zonestore.formats.tracy import _args
from zonestore.formats.tracy._body import Body
from zonestore.formats.tracy.layout import EXTRA_BYTES, NAMED, REF_IS_NUMBER, REF_IS_SET, STRING_HEAD, UNKNOWN
from zonestore.formats.tracy.paged import Paged
from zonestore.model.errors import InputError
from zonestore.native.arrays import to_numpy

_PIECE_ROWS = 1 << 17


class Strings:
    """Strings by *index*, which is a string's number plus 1. Index 0 is none, and `unknown` stands for a lost one."""

    def __init__(self, body: Body, decode: Callable[[pa.Array], pa.Array], cleanup: ExitStack) -> None:
        """Reads the strings and the literal map."""
        self._decode = decode
        self._addresses, self._offsets = Paged(np.uint64, cleanup), Paged(np.int64, cleanup)
        self._bytes = Paged(np.uint8, cleanup)
        self._addresses.append(np.zeros(1, np.uint64))
        self._offsets.append(np.zeros(2, np.int64))
        end = 0
        for heads, text in body.lists(STRING_HEAD, np.dtype(np.uint8)):
            self._addresses.append(heads["address"].copy())
            self._offsets.append(end + np.cumsum(heads["count"], dtype=np.int64))
            self._bytes.append(text)
            end += len(text)
        self.unknown = len(self._addresses)
        self._bytes.append(UNKNOWN.encode())
        self._offsets.append(np.array([end + len(UNKNOWN)], np.int64))
        literals = body.array(NAMED)
        self._literal_keys = literals["key"]
        self._literals = np.append(self.at_addresses(literals["address"]), self.unknown)

    def at_addresses(self, addresses: NDArray[np.uint64]) -> NDArray[np.int64]:
        """An address is a pointer of the program that saved the file."""
        wanted, rows = np.unique(addresses, return_inverse=True)
        indexes = np.full(len(wanted) + 1, self.unknown)
        for first in range(1, self.unknown, _PIECE_ROWS):
            piece = self._addresses.view()[first : first + _PIECE_ROWS]
            indexes[positions(piece, wanted)] = np.arange(first, first + len(piece))
        return indexes[rows]

    def of_literals(self, keys: NDArray[np.uint64]) -> NDArray[np.int64]:
        return self._literals[positions(keys, self._literal_keys)]

    def literal(self, key: int) -> str:
        return self.texts(self.of_literals(np.array([key], np.uint64)))[0].as_py()

    def of_refs(self, refs: NDArray[np.void]) -> NDArray[np.int64]:
        numbered = np.minimum(refs["value"], self.unknown - 1).astype(np.int64) + 1
        indexes = np.where(refs["flags"] & REF_IS_NUMBER, numbered, self.of_literals(refs["value"]))
        return np.where(refs["flags"] & REF_IS_SET, indexes, 0)

    def texts(self, indexes: NDArray[np.integer[Any]]) -> pa.Array:
        return self._decode(self.raw(indexes))

    def raw(self, indexes: NDArray[np.integer[Any]]) -> pa.Array:
        buffers = [None, pa.py_buffer(self._offsets.view()), pa.py_buffer(self._bytes.view())]
        strings = pa.Array.from_buffers(pa.large_binary(), self.unknown + 1, buffers)
        return strings.take(pa.array(np.minimum(indexes, self.unknown), mask=indexes == 0))

    def args(self, texts: NDArray[np.uint32], colours: NDArray[np.uint32], *, values_have_hex: bool) -> pa.Array:
        texts = np.minimum(texts, min(self.unknown, np.iinfo(np.uint32).max))
        return self._decode(_args.zone_args(texts, colours, self._offsets.view(), self._bytes.view(), values_have_hex))

    def sizes(self, indexes: NDArray[np.integer[Any]]) -> NDArray[np.int64]:
        offsets, known = self._offsets.view(), np.minimum(indexes, self.unknown)
        return offsets[known + 1] - offsets[known]


class Extras:
    """What single CPU zones were given at run time."""

    def __init__(self, body: Body, cleanup: ExitStack) -> None:
        self._rows = Paged((np.uint8, EXTRA_BYTES), cleanup)
        self._count = body.count(EXTRA_BYTES)
        for rows in body.pieces(np.dtype(f"V{EXTRA_BYTES}"), self._count):
            self._rows.append(rows)

    def of(self, extras: NDArray[np.uint32]) -> NDArray[np.uint32]:
        """Three rows: the zones' texts and names as indexes of strings, and their colours."""
        fields = np.zeros((3, len(extras)), np.uint32)
        rows = np.flatnonzero(extras)
        if len(rows):
            if extras.max() >= self._count:
                raise InputError(f"the file is damaged: a zone refers to extra record {extras.max()} of {self._count}")
            records = self._rows.view().take(extras[rows], axis=0)
            # Each field is read as the top three bytes of a word.
            words = np.ndarray((3, len(rows)), "<u4", records, offset=2, strides=(3, EXTRA_BYTES))
            fields[:, rows] = words >> 8
        return fields


def positions(keys: NDArray[np.uint64], among: NDArray[np.uint64]) -> NDArray[np.int32]:
    """Where each key is, or -1."""
    return to_numpy(pc.index_in(pa.array(keys), pa.array(among)), -1)
