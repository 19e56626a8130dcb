"""The arguments of many events at once, for events whose arguments are their content."""

import json
from collections.abc import Callable

import numpy as np
import pyarrow as pa

from zonestore.formats.chrome._members import members_of
from zonestore.model.zone_event import TEXT
from zonestore.native.arrays import Floats, Ints, group_rows, to_arrow, to_numpy


class Arguments:
    """Each has the row of its event in `rows`, and its position among the distinct `keys` in `key_codes`."""

    def __init__(self, args: pa.Array) -> None:
        self._events = len(args)
        self._members, values, keys = members_of(args)
        self._values = values.view(TEXT)
        self.rows, self.key_codes = self._members["row"], self._members["key"]
        self.keys: list[str] = [json.loads(b'"%b"' % key) for key in keys.to_pylist()]

    def numbers(self) -> Floats:
        """The value of each argument, or NaN."""
        is_number, values = self._members["is_number"], np.full(len(self._members), np.nan)
        values[is_number] = to_numpy(self._values.filter(is_number).cast(pa.float64()))
        return values

    def integer(self, key: str | None) -> pa.Array:
        """For each event, or null. One of 2^63 or more is negative."""
        found = self._positions(key)
        has_it = np.flatnonzero(found >= 0)
        values, is_valid = np.zeros(self._events, np.int64), np.zeros(self._events, bool)
        values[has_it], is_valid[has_it] = (self._members[name][found[has_it]] for name in ("integer", "is_integer"))
        return to_arrow(values, is_valid)

    def json(self, key: str) -> pa.Array:
        """For each event, or null."""
        found = self._positions(key)
        return self._values.take(to_arrow(found, found >= 0))

    def _positions(self, key: str | None) -> Ints:
        found = np.full(self._events, -1)
        if key in self.keys:
            own = np.flatnonzero(self.key_codes == self.keys.index(key))
            found[self.rows[own]] = own
        return found


def by_distinct(id_of: Callable[..., object], *columns: pa.Array | Ints) -> Ints:
    """Calls a function once for each distinct row of some columns. It gives an id, or a tuple of them."""
    groups, firsts = group_rows(columns)
    distinct = zip(*(column.take(firsts).tolist() for column in columns), strict=True)
    return np.array([id_of(*row) for row in distinct], np.int32)[groups]
