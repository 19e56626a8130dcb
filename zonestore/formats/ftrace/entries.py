"""Holds counter points, marks, samples or flow events until the file is read."""

import struct
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from zonestore.formats.ftrace import records
from zonestore.native.arrays import contiguous, to_numpy
from zonestore.runtime.spill import Spill, Spilled

_SUBJECT = struct.Struct("=Qiiii")


class Subject(NamedTuple):
    """What the file says of an entry's track or series. Its `source` tells what the other fields mean."""

    owner: int
    source: int
    item: int
    pid: int
    machine: int
    name: str


def subjects_in(interner: Any) -> list[Subject]:
    return [
        Subject._make((*_SUBJECT.unpack_from(key), key[_SUBJECT.size :].decode(errors="replace")))
        for key in interner.values().to_pylist()
    ]


class HeldRows:
    """The records that compiled code appends to a buffer."""

    def __init__(self, buffer: Any, dtype: np.dtype[Any], spill: Spill) -> None:
        self._buffer = buffer
        self._dtype = dtype
        self._spill = spill
        self._batches: list[Spilled] = []

    def __bool__(self) -> bool:
        return bool(self._batches)

    def __iter__(self) -> Iterator[NDArray[Any]]:
        return (to_numpy(load()["bytes"]).view(self._dtype) for load in self._batches)

    def set_aside(self) -> None:
        if self._buffer.size:
            self._batches.append(self._spill.put(pa.table({"bytes": self._buffer.take(np.uint8)})))


class HeldEntries(HeldRows):
    def __init__(self, entries: Any, spill: Spill) -> None:
        super().__init__(entries.rows, records.ENTRY, spill)
        self._entries = entries
        self._texts: list[Spilled] = []

    def set_aside(self) -> None:
        if len(names := self._entries.names.take()):
            args = self._entries.args.take(empty_is_null=True)
            self._texts.append(self._spill.put(pa.table({"name": names, "args": args})))
        super().set_aside()

    def subjects(self) -> list[Subject]:
        return subjects_in(self._entries.subjects)

    def with_texts(self) -> Iterator[tuple[NDArray[Any], pa.Array, pa.Array]]:
        """Each batch with its names and its arguments, as bytes."""
        for rows, load in zip(self, self._texts, strict=True):
            names, args = map(contiguous, load().columns)
            yield rows, names, args
