"""Arguments that all zones of a label have. They are stored once, however long they are."""

import numpy as np
import pyarrow as pa

from zonestore.native.arrays import Ints, chained, text_sizes, to_numpy
from zonestore.store import tables


class LabelArgs:
    def __init__(self) -> None:
        self._tables = [tables.LABEL_ARGS.empty]
        # By label. The last is 0, and stands for all later ones.
        self._sizes: Ints = np.zeros(1, np.int64)

    def add(self, first_label: int, args: pa.Array) -> None:
        labels = first_label + np.flatnonzero(to_numpy(args.is_valid()))
        self._tables.append(pa.table([labels, args.drop_null()], schema=tables.LABEL_ARGS.schema))
        self._sizes = np.pad(self._sizes, (0, first_label + len(args) + 1 - len(self._sizes)))
        self._sizes[labels] = text_sizes(self._tables[-1]["args"])

    def bytes_of(self, zones: pa.Table) -> int:
        """What they add to these zones, once those are read."""
        return int(self._sizes.take(to_numpy(zones["label"]), mode="clip").sum()) if len(self._sizes) > 1 else 0

    def table(self) -> pa.Table:
        return chained(self._tables)
