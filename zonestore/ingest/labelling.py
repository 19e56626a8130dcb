"""Finds the labels of zones that come as flat rows, each with its own name, category and source location."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from zonestore.ingest.layer import LayerIngest
from zonestore.ingest.roles import activities_of
from zonestore.model.zone_event import API, GPU, TEXT, ZONE_EVENT, undocumented
from zonestore.native.arrays import Ints, contiguous, group_rows

# The columns of a zone that its label holds.
LABEL_COLUMNS = undocumented(
    pa.schema(
        [
            *(ZONE_EVENT.field(name) for name in ("name", "category", "role", "file", "line", "function")),
            GPU.field("activity"),
            *API,
        ]
    )
)
# Names that an extension column cannot have, for a zone, a batch or the file has a column of that name.
RESERVED_COLUMNS = frozenset(
    (
        *ZONE_EVENT.names,
        *GPU.names,
        *API.names,
        *("sequence", "track_id", "label_id", "packed_args", "lane", "label", "order", "time_ns"),
        *("link", "end_link", "launch_lane", "launch_ns", "stack", "is_end", "match"),
    )
)
_KEY = pa.schema([*LABEL_COLUMNS, pa.field("leaf", pa.bool_()), pa.field("gpu", pa.bool_())])


class Labeller:
    """Adds each distinct label to an import once."""

    def __init__(self, ingest: LayerIngest) -> None:
        self._ingest = ingest
        self._ids: dict[tuple[object, ...], int] = {}

    def ids(self, columns: Mapping[str, pa.Array], *, leaf: pa.Array, gpu: pa.Array) -> Ints:
        """Each row's label, from those of `LABEL_COLUMNS` that are there. They may be dictionary-encoded."""
        given = {name: columns[name] for name in LABEL_COLUMNS.names if name in columns} | {"leaf": leaf, "gpu": gpu}
        groups, examples = group_rows(list(given.values()))
        absent = pa.nulls(len(examples))
        distinct = pa.table({name: given[name].take(examples) if name in given else absent for name in _KEY.names})
        distinct = distinct.cast(_KEY)
        keys = list(zip(*(column.to_pylist() for column in distinct.columns), strict=True))
        new = {key: row for row, key in enumerate(keys) if key not in self._ids}
        if new:
            first = self._add(distinct.take(list(new.values())))
            self._ids.update(zip(new, range(first, first + len(new)), strict=True))
        return np.array([self._ids[key] for key in keys], np.int32).take(groups)

    def _add(self, labels: pa.Table) -> int:
        columns = {name: contiguous(labels[name]) for name in labels.column_names}
        columns["role"] = columns["role"].fill_null("work")
        gpu_work = pc.and_(columns.pop("gpu"), pc.equal(columns["role"], "work"))
        activity = pc.coalesce(columns["activity"], activities_of(columns["name"]))
        columns["activity"] = pc.if_else(gpu_work, activity, pa.scalar(None, TEXT))
        return self._ingest.add_labels(**columns)
