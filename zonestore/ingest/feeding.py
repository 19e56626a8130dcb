"""Adds the zones of a `Writer`, which are already checked, to its import."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from zonestore.ingest.interface import Ingest
from zonestore.ingest.labelling import LABEL_COLUMNS, Labeller
from zonestore.ingest.layout import Context
from zonestore.ingest.sparse import Cells
from zonestore.model.times import OPEN
from zonestore.model.zone_event import API, GPU, TEXT
from zonestore.native.arrays import Ints, Mask, to_arrow, to_numpy

CPU_TYPES = {field.name: field.type for field in LABEL_COLUMNS if field.name != "activity"} | {
    "start_ns": pa.int64(),
    "duration_ns": pa.int64(),
    "args": TEXT,
    "correlation_id": pa.int64(),
}
GPU_TYPES = CPU_TYPES | {field.name: field.type for field in GPU if field.name not in ("launcher_id", "stream")}
# Further extension columns take memory and time only where they have values.
_WHOLE_EXTENSIONS = 16
_API_NAMES = API.names


class Lane(NamedTuple):
    id: int
    context: Context
    # Whether its zones hold those that lie within them.
    nested: bool


class Feeder:
    def __init__(self, ingest: Ingest) -> None:
        self._ingest = ingest
        self._labeller = Labeller(ingest)
        self._types = GPU_TYPES | {"order": pa.int64(), "holds": pa.bool_()}
        self._extensions = 0
        self._sparse: set[str] = set()

    def declare(self, extensions: pa.Schema) -> None:
        for field in (field for field in extensions if field.name not in self._types):
            self._types[field.name], self._extensions = field.type, self._extensions + 1
            if self._extensions > _WHOLE_EXTENSIONS:
                self._sparse.add(field.name)

    def add_zones(self, zones: Sequence[tuple[dict[str, Any], Lane]]) -> None:
        """Single zones of any lanes, as one batch for each kind."""
        for gpu in (False, True):
            if own := [(zone, lane) for zone, lane in zones if (lane.context.kind == "gpu") == gpu]:
                self._declare_api(lane.context for zone, lane in own if not zone.keys().isdisjoint(_API_NAMES))
                cells = self._cells(zone for zone, _ in own)
                sparse = {name: cells.pop(name) for name in list(cells) if name in self._sparse}
                columns = {name: _whole(one, len(own)) for name, one in cells.items()}
                ids, nested = np.array([lane.id for _, lane in own]), np.array([lane.nested for _, lane in own])
                self._add(columns, sparse, ids, nested, gpu=gpu)

    def add_columns(self, columns: dict[str, pa.Array], lane: Lane) -> None:
        self._declare_api([] if columns.keys().isdisjoint(_API_NAMES) else [lane.context])
        sparse = {name: _cells_of(columns.pop(name)) for name in list(columns) if name in self._sparse}
        self._add(columns, sparse, lane.id, np.full(len(columns["name"]), lane.nested), gpu=lane.context.kind == "gpu")

    def forget_labels(self) -> None:
        """Once all zones are in: frees the copy of each name by which its label was found."""
        self._labeller = Labeller(self._ingest)

    def _cells(self, zones: Iterable[dict[str, Any]]) -> dict[str, Cells]:
        rows, values = defaultdict(list), defaultdict(list)
        for row, zone in enumerate(zones):
            for name, value in zone.items():
                rows[name].append(row)
                values[name].append(value)
        return {name: Cells(np.array(rows[name]), pa.array(values[name], self._types[name])) for name in rows}

    def _declare_api(self, contexts: Iterable[Context]) -> None:
        for context in contexts:
            if _API_NAMES[0] not in context.extensions:
                self._ingest.declare(API)
                context.extensions += _API_NAMES

    def _add(
        self, columns: dict[str, pa.Array], sparse: dict[str, Cells], lanes: Ints | int, holds: Mask, *, gpu: bool
    ) -> None:
        rows = len(holds)
        if "holds" in columns:
            holds |= to_numpy(columns.pop("holds"))
        if "role" in columns:
            holds |= to_numpy(pc.equal(columns["role"], "annotation"))
        labels = self._labeller.ids(columns, leaf=_flags(~holds), gpu=_flags(np.full(rows, gpu)))
        others = {name: column for name, column in columns.items() if name not in LABEL_COLUMNS.names}
        others["link"] = others.get("correlation_id") if gpu else others.pop("correlation_id", None)
        others["duration_ns"] = to_numpy(others.get("duration_ns", pa.nulls(rows, pa.int64())), OPEN)
        self._ingest.add_zones(lanes, labels, **others, **self._ingest.sparse.packed(sparse, rows))


def _whole(cells: Cells, rows: int) -> pa.Array:
    if len(cells.rows) == rows:
        return cells.values
    places = np.full(rows, -1)
    places[cells.rows] = np.arange(len(cells.rows))
    return cells.values.take(to_arrow(places, places >= 0))


def _cells_of(column: pa.Array) -> Cells:
    return Cells(np.flatnonzero(to_numpy(column.is_valid())), column.drop_null())


def _flags(mask: Mask) -> pa.Array:
    return pa.Array.from_buffers(pa.bool_(), len(mask), [None, pa.py_buffer(np.packbits(mask, bitorder="little"))])
