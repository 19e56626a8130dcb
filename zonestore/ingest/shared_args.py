"""Long arguments that many zones have in common. On their way through the sort they are only a number."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from zonestore.model.zone_event import TEXT
from zonestore.native.arrays import Ints, text_sizes, to_numpy

SHARED_ARGS = "shared args"


class SharedArgs:
    def __init__(self) -> None:
        # Objects without their closing brace. The first is for zones that have none.
        self._openings = pa.array([""], TEXT)
        self._sizes: Ints = np.zeros(1, np.int64)

    def add(self, objects: pa.Array) -> int:
        """Takes texts like those of `args`, and returns the number of the first.

        A zone has such a number in the column `SHARED_ARGS`, or 0. Its own `args` must have other names.
        """
        openings = pc.binary_replace_slice(objects, -1, 1 << 62, "").fill_null("")
        self._openings = pa.concat_arrays([self._openings, openings])
        self._sizes = text_sizes(self._openings)
        return len(self._openings) - len(objects)

    def bytes_of(self, zones: pa.Table) -> int:
        return int(self._sizes[to_numpy(zones[SHARED_ARGS])].sum()) if SHARED_ARGS in zones.column_names else 0

    def unpacked(self, columns: Mapping[str, pa.Array]) -> Mapping[str, pa.Array]:
        """The same columns, with the shared arguments before each zone's own."""
        if SHARED_ARGS not in columns:
            return columns
        numbers, others = to_numpy(columns[SHARED_ARGS]), {k: v for k, v in columns.items() if k != SHARED_ARGS}
        if not (has_shared := self._sizes[numbers] > 0).any():
            return others
        own = columns.get("args", pa.nulls(len(numbers), TEXT))
        rests = pc.if_else(has_shared, pc.binary_replace_slice(own, 0, 1, ",").fill_null("}"), own)
        return others | {"args": pc.binary_join_element_wise(self._openings.take(numbers), rests, pa.scalar("", TEXT))}
