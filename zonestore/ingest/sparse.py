"""Extension columns of which there are many, while each zone sets few.

On their way through the sort, all those of one type are one column, which lists for each zone the values that it sets.
"""

from collections import ChainMap, defaultdict
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from zonestore.native.arrays import Ints, to_arrow, to_numpy


class Cells(NamedTuple):
    """The values of one column, and the rows that have them."""

    rows: Ints
    values: pa.Array


class SparseColumns:
    def __init__(self) -> None:
        self._numbers: dict[str, int] = {}
        # By type, the column that holds them.
        self._holders: dict[pa.DataType, str] = {}

    @property
    def count(self) -> int:
        return len(self._numbers)

    @property
    def types(self) -> dict[str, None]:
        return dict.fromkeys(self._holders.values())

    def packed(self, columns: Mapping[str, Cells], rows: int) -> dict[str, pa.Array]:
        """Columns to add with the zones. A column must be given either always or never in this way."""
        by_type = defaultdict(list)
        for name, cells in columns.items():
            by_type[cells.values.type].append((self._numbers.setdefault(name, len(self._numbers)), *cells))
        packed = {}
        for type, members in by_type.items():
            numbers, owners, values = zip(*members, strict=True)
            every = np.concatenate(owners)
            fields = np.repeat(np.array(numbers, np.int32), list(map(len, owners))), pa.concat_arrays(values)
            cells = pa.StructArray.from_arrays(fields, ["column", "value"]).take(np.argsort(every, kind="stable"))
            ends = np.cumsum(np.bincount(every + 1, minlength=rows + 1))
            holder = self._holders.setdefault(type, f"(sparse) {len(self._holders)}")
            packed[holder] = pa.LargeListArray.from_arrays(ends, cells)
        return packed

    def unpacked(self, columns: dict[str, pa.Array]) -> Mapping[str, pa.Array]:
        holders = [columns.pop(name) for name in list(self._holders.values()) if name in columns]
        return ChainMap(columns, *(_Unpacked(holder, self._numbers) for holder in holders)) if holders else columns  # type: ignore[arg-type]


class _Unpacked(Mapping[str, pa.Array]):
    """Makes each whole column when it is asked for, so that only one at a time takes memory."""

    def __init__(self, holder: pa.Array, numbers: Mapping[str, int]) -> None:
        columns, self._values = holder.flatten().flatten()
        self._size, self._numbers = len(holder), numbers
        self._rows = np.repeat(np.arange(len(holder)), to_numpy(pc.list_value_length(holder)))
        self._order = np.argsort(to_numpy(columns), kind="stable")
        self._columns = to_numpy(columns)[self._order]

    def __getitem__(self, name: str) -> pa.Array:
        if not len(cells := self._cells(name)):
            raise KeyError(name)
        places = np.full(self._size, -1, np.int32)
        places[self._rows[cells]] = cells
        return self._values.take(to_arrow(places, places >= 0))

    def __iter__(self) -> Iterator[str]:
        return (name for name in list(self._numbers) if len(self._cells(name)))

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def _cells(self, name: Any) -> Ints:
        number = self._numbers.get(name, -1)
        return self._order[slice(*self._columns.searchsorted(np.array([number, number + 1], np.int32)))]
