"""For records that name their API call but not their thread."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from zonestore.ingest.limits import Budget
from zonestore.native.arrays import concat, to_arrow, to_numpy
from zonestore.runtime.sort import as_keys

_LINK, _IS_RECORD = "link", "start_ns"


class Callers:
    """Gives each record the columns of the call with its link. Both go through the external sort, in any order."""

    def __init__(self, budget: Budget, *call_columns: str) -> None:
        self._call_columns = call_columns
        self._sorter = budget.sorter(_LINK)
        self._records = 0

    def close(self) -> None:
        self._sorter.close()

    def add_calls(self, links: pa.Array, calls: pa.Table) -> None:
        """Of several with one link, the one that has the most of the columns counts."""
        calls = calls.select(self._call_columns)
        filled = np.sum([to_numpy(column.is_valid()) for column in calls.columns], axis=0)
        self._sorter.add(_keyed(calls, links, 0, filled).filter(links.is_valid()))

    def add_records(self, links: pa.Array, records: pa.Table) -> None:
        """They get their position as the column `order`."""
        self._records += len(records)
        self._sorter.add(_keyed(records, links, 1, np.arange(self._records - len(records), self._records)))

    def records(self) -> Iterator[pa.Table]:
        """The call's columns are null where there is none."""
        last_call = pa.schema(dict.fromkeys((_LINK, _IS_RECORD, *self._call_columns), pa.int64())).empty_table()
        for batch in self._sorter.sorted():
            rows = concat([last_call, batch])
            links, is_record = to_numpy(rows[_LINK]), to_numpy(rows[_IS_RECORD]) > 0
            calls = np.maximum.accumulate(np.where(is_record, -1, np.arange(len(rows))))
            if calls[-1] >= 0:
                last_call = rows.select(last_call.column_names).slice(calls[-1], 1)
            if is_record.any():
                found = to_arrow(calls[is_record], ((calls >= 0) & (links[calls] == links))[is_record])
                records = rows.drop_columns(last_call.column_names).filter(is_record)
                for name in self._call_columns:
                    records = records.append_column(name, rows[name].take(found))
                yield records


def _keyed(rows: pa.Table, links: pa.Array, is_record: int, order: object) -> pa.Table:
    rows = rows.append_column(_LINK, [as_keys(to_numpy(links))])
    return rows.append_column(_IS_RECORD, [np.full(len(rows), is_record)]).append_column("order", [order])
