"""How often each tracing kind and operation occurs."""

from collections import Counter
from typing import Any

import numpy as np
import pyarrow as pa

from zonestore.model.kinds import kinds_from_rows
from zonestore.model.zone_event import TEXT
from zonestore.query.dataset import Dataset
from zonestore.query.part import Part
from zonestore.query.query import Query
from zonestore.query.scan import Scan
from zonestore.query.selection import Selection
from zonestore.query.totals import path_totals

_COUNTS = pa.schema(
    {
        "numbering": TEXT,
        "kind_number": pa.int64(),
        "api_kind": TEXT,
        "operation_number": pa.int64(),
        "operation": TEXT,
        "count": pa.int64(),
    }
)

# The names of a kind and of an operation.
_Operation = tuple[str, str | None]


def operation_counts(dataset: Dataset, selection: Selection, *, unused: bool = False) -> pa.Table:
    """A row for each operation that has complete zones, in the order of the numbers. Undeclared ones have none.

    With `unused`, also a row for every other declared operation, and for each kind that would have no row.
    """
    counts: Counter[_Operation] = sum(dataset.each(_count, Query.of(dataset, selection)), Counter())
    rows: list[tuple[Any, ...]] = []
    # A zone states names, not numbers, and counts once: under `buffer`, whose records rocprofv3 writes, not `callback`.
    for numbering, kinds in sorted(kinds_from_rows(dataset.rows_of("kinds")).items()):
        for number in kinds:
            kind = kinds.name(number)
            declared = [(operation, kinds.operation_name(number, operation)) for operation in kinds.operations(number)]
            own: list[tuple[Any, ...]] = [(*operation, counts.pop((kind, operation[1]), 0)) for operation in declared]
            own += [(None, key[1], counts.pop(key)) for key in _ordered(counts) if key[0] == kind]
            rows += [(numbering, number, kind, *row) for row in own or [(None, None, 0)] if unused or row[-1]]
    rows += [(None, None, kind, None, name, counts[kind, name]) for kind, name in _ordered(counts)]
    return pa.Table.from_pylist([dict(zip(_COUNTS.names, row, strict=True)) for row in rows], _COUNTS)


def _ordered(counts: Counter[_Operation]) -> list[_Operation]:
    return sorted(counts, key=lambda key: (key[0], key[1] or ""))


def _count(part: Part, query: Query) -> Counter[_Operation]:
    scan = Scan(part, query)
    scan.paths &= part.path_complete
    zones = path_totals(scan)["count"]
    paths = np.flatnonzero(zones)
    kinds, operations = (part.path_column(name).take(paths) for name in ("api_kind", "operation"))
    counts: Counter[_Operation] = Counter()
    calls = pa.table([kinds, operations, zones[paths]], ["kind", "operation", "zones"]).filter(kinds.is_valid())
    for kind, operation, count in zip(*(column.to_pylist() for column in calls.columns), strict=True):
        counts[kind, operation] += count
    return counts
