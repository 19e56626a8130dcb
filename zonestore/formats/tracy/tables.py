"""The strings, source locations and extras of a capture that is being written."""

import struct
from collections.abc import Iterator
from contextlib import ExitStack
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from zonestore.formats.export import Export
from zonestore.formats.tracy import _args
from zonestore.formats.tracy import layout as wire
from zonestore.formats.tracy.layout import FREE_SLOTS
from zonestore.formats.tracy.paged import Paged
from zonestore.model.errors import OutputError
from zonestore.model.zone_event import TEXT
from zonestore.native.arrays import Ints, Mask, contiguous, to_numpy

# An index has 24 bits.
MOST_STRINGS = (1 << 24) - 1

_ZONE_COUNT = np.dtype([("slot", "<u2"), ("zones", "<u8")])
_SOURCE = ["name", "function", "file", "line"]
_SHARED_NAME = "named at run time"


def listed(records: NDArray[Any]) -> bytes:
    """A count, and then the records."""
    return struct.pack("<Q", len(records)) + records.tobytes()


def cut(text: str, most_bytes: int, left_out: set[str]) -> str:
    if len(data := text.encode(errors="replace")) > most_bytes:
        left_out.add("the ends of very long names or texts")
    return data[:most_bytes].decode(errors="ignore")


class StringTable:
    """A string's address is its index, which is its number plus 1."""

    def __init__(self, cleanup: ExitStack, left_out: set[str]) -> None:
        self._file = Paged(np.uint8, cleanup)
        self._left_out = left_out
        self._count = 0

    def add(
        self, texts: pa.Array | list[str], most_bytes: int = wire.MOST_NAME_BYTES, *, spare: int = 0
    ) -> NDArray[np.uint32]:
        """The texts' indexes, with 0 for a null. Texts that may be dropped leave room for `spare` others."""
        encoded = pa.array(texts, TEXT).dictionary_encode()
        distinct = pc.replace_substring(encoded.dictionary, "\0", "\N{REPLACEMENT CHARACTER}")
        if distinct != encoded.dictionary:
            self._left_out.add("NUL characters")
        if pc.any(pc.greater(pc.binary_length(distinct), most_bytes)).as_py():
            distinct = pa.array([cut(text, most_bytes, self._left_out) for text in distinct.to_pylist()], TEXT)
        if self._count + len(distinct) + spare > MOST_STRINGS:
            if not spare:
                raise OutputError(
                    f"Tracy holds at most {MOST_STRINGS:,} strings, and the names need more; select fewer zones"
                )
            self._left_out.add(f"texts beyond {MOST_STRINGS:,} strings")
            return np.zeros(len(texts), np.uint32)
        first = self._count + 1
        self._count += len(distinct)
        if len(distinct):
            heads = np.empty(len(distinct), wire.STRING_HEAD)
            heads["address"], heads["count"] = np.arange(first, self._count + 1), to_numpy(pc.binary_length(distinct))
            head = pa.Array.from_buffers(pa.binary(heads.itemsize), len(heads), [None, pa.py_buffer(heads)])
            binary = pa.large_binary()
            records = pc.binary_join_element_wise(head.cast(binary), distinct.cast(binary), pa.scalar(b"", binary))
            self._file.append(records.buffers()[2][: heads.nbytes + int(heads["count"].sum())])
        return (to_numpy(encoded.indices, -first) + first).astype(np.uint32)

    def encode(self) -> Iterator[bytes]:
        yield struct.pack("<Q", self._count)
        yield from self._file.pieces(0, len(self._file))


class LocationTable:
    """Gives each call path a slot. When slots run out, the rarest CPU names share one and go into extras."""

    def __init__(self, export: Export, gpu_paths: Mask, facts: Ints, strings: StringTable, left_out: set[str]) -> None:
        paths = export.labels.select(_SOURCE).take(export.paths["label_id"])
        paths = paths.append_column("gpu", pa.array(gpu_paths)).append_column("zones", export.paths["count"])
        paths = paths.append_column("path", pa.array(np.arange(len(gpu_paths))))
        paths = paths.append_column("facts", pa.array(facts))
        sources = paths.group_by([*_SOURCE, "gpu", "facts"], use_threads=False).aggregate(
            [("zones", "sum"), ("path", "list")]
        )
        sources = sources.sort_by([("gpu", "descending"), ("zones_sum", "descending")])
        members = contiguous(sources["path_list"])
        rows = np.empty(len(gpu_paths), np.int64)
        rows[to_numpy(members.flatten())] = to_numpy(pc.list_parent_indices(members))
        shared, texts = len(FREE_SLOTS) - 1, contiguous(sources["name"])
        names = np.append(strings.add(texts[:shared]), strings.add(texts[shared:], wire.MOST_RUNTIME_NAME_BYTES))
        self.slots = FREE_SLOTS[np.minimum(rows, shared)]
        # For each path, the index of the name that its zones must carry, or 0.
        self.names = np.where(rows >= shared, names[rows], 0)
        if self.names[gpu_paths].any():
            raise OutputError(
                f"Tracy holds at most {shared:,} GPU zone names, and the trace has more; select fewer zones"
            )

        own = sources.slice(0, shared)
        slots = FREE_SLOTS[: own.num_rows]
        # For the manifest: the row of facts for each of `FREE_SLOTS` that is used.
        self.facts: list[int] = own["facts"].to_pylist()
        self._records = np.zeros(wire.SLOTS, wire.LOCATION)
        self._records["line"][slots] = np.maximum(to_numpy(own["line"]), 0)
        self._refer("name", slots, names[:shared])
        for field in ("function", "file"):
            self._refer(field, slots, strings.add(contiguous(own[field])))
        if sources.num_rows > shared:
            self._refer("name", FREE_SLOTS[shared:], strings.add([_SHARED_NAME]))
            left_out.add(f"source locations beyond {shared:,}")
        self._used = FREE_SLOTS[: sources.num_rows]
        self._counts = [
            _zone_counts(self.slots[kind], to_numpy(paths["zones"])[kind]) for kind in (~gpu_paths, gpu_paths)
        ]

    def colour(self, paths: Ints, colours: NDArray[np.uint32]) -> None:
        """A GPU zone has no extra, so its colour can only be its location's."""
        self._records["colour"][self.slots[paths]] = colours

    def encode(self) -> bytes:
        is_static = self._used < wire.EMPTY_LOCATION
        keys = self._used[is_static].astype("<u8")
        static = np.rec.fromarrays([keys, self._records[keys]], wire.STATIC_LOCATION)
        order = np.insert(keys, 0, 0)
        return b"".join(map(listed, [static, order, self._records[self._used[~is_static]], *self._counts]))

    def _refer(self, field: str, slots: NDArray[np.uint16], indexes: NDArray[np.uint32]) -> None:
        known = indexes > 0
        self._records[field]["value"][slots[known]] = indexes[known] - 1
        self._records[field]["flags"][slots[known]] = wire.REF_IS_SET | wire.REF_IS_NUMBER


def _zone_counts(slots: NDArray[np.uint16], zones: Ints) -> NDArray[Any]:
    counts = np.zeros(wire.SLOTS, np.int64)
    np.add.at(counts, slots, zones)
    used = np.flatnonzero(counts)
    return np.rec.fromarrays([used, counts[used]], _ZONE_COUNT)


class ExtraTable:
    """Zones of one batch that have the same args and name share an extra."""

    def __init__(self, strings: StringTable, cleanup: ExitStack) -> None:
        self._strings = strings
        self._rows = Paged((np.uint8, wire.EXTRA_BYTES), cleanup)
        self._rows.append(bytes(wire.EXTRA_BYTES))

    def add(self, args: pa.Array, names: NDArray[np.uint32], spare_strings: int) -> NDArray[np.uint32]:
        """Each zone's extra."""
        extras = np.zeros(len(names), np.uint32)
        rows = np.flatnonzero(to_numpy(args.is_valid()) | (names > 0))
        if not len(rows):
            return extras
        encoded = args.take(rows).fill_null("{}").dictionary_encode()
        texts, colours = _args.texts_and_colours(encoded.dictionary)
        indexes = self._strings.add(texts.view(TEXT), wire.MOST_TEXT_BYTES, spare=spare_strings)
        pairs = pa.array(names[rows].astype(np.int64) << 32 | to_numpy(encoded.indices)).dictionary_encode()
        distinct_names, distinct_args = np.divmod(to_numpy(pairs.dictionary), 1 << 32)
        fields = np.zeros((len(distinct_args), 4), "<u4")
        fields[:, 1], fields[:, 2], fields[:, 3] = indexes[distinct_args], distinct_names, colours[distinct_args]
        first = self._rows.append(fields.view(np.uint8).reshape(-1, 4)[:, :3].tobytes())
        extras[rows] = first + to_numpy(pairs.indices)
        return extras

    def encode(self) -> Iterator[bytes]:
        yield struct.pack("<Q", len(self._rows))
        yield from self._rows.pieces(0, len(self._rows))
