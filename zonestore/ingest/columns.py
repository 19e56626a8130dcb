"""Brings the columns that a reader hands over into one form."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from zonestore.ingest._times import are_in_range
from zonestore.ingest.report import Report
from zonestore.model.times import EARLIEST, LATEST, LONGEST, LOST, NO_START, OPEN
from zonestore.model.warnings import Problem
from zonestore.native.arrays import nulls, to_numpy

# A numpy array, an Arrow array, a list, or one value for all rows.
Column = Any

_ARROW = (pa.Array, pa.ChunkedArray)
_MANY = (*_ARROW, np.ndarray, list)


def as_table(columns: Mapping[str, Column], types: Mapping[str, pa.DataType | None]) -> pa.Table:
    rows = next((len(column) for column in columns.values() if isinstance(column, _MANY)), 1)
    return pa.table({name: _as_array(column, types[name], rows) for name, column in columns.items()})


def _as_array(column: Column, type: pa.DataType | None, rows: int) -> pa.Array:
    if column is None:
        return nulls(rows, type)
    if not isinstance(column, _MANY):
        return pa.repeat(pa.scalar(column, type), rows)
    if isinstance(column, list):
        return pa.array(column, type)
    array = column if isinstance(column, _ARROW) else pa.array(column)
    return array if type is None or array.type == type else array.cast(type)


def checked_times(zones: pa.Table, report: Report) -> pa.Table:
    """Makes a zone incomplete if its times are out of range, so that no sum of times can overflow."""
    starts, durations = to_numpy(zones["start_ns"]), to_numpy(zones["duration_ns"])
    if are_in_range(starts, durations):
        return zones
    no_start = (starts <= EARLIEST) | (starts >= LATEST - LONGEST)
    impossible = (no_start & (starts != NO_START)) | (durations >= LONGEST)
    negative = durations < LOST
    for problem, mask in ((Problem.IMPOSSIBLE_TIME, impossible), (Problem.NEGATIVE_DURATION, negative)):
        report.warn(problem, int(mask.sum()), position=f"at {starts[mask.argmax()]} ns")
    # A zone with a stated depth may have children, so it must go on holding them.
    unknown = OPEN if "depth" in zones.column_names else LOST
    durations = np.where(impossible | negative | (no_start & (durations >= 0)), unknown, durations)
    for name, values in (("start_ns", np.where(no_start, NO_START, starts)), ("duration_ns", durations)):
        zones = zones.set_column(zones.column_names.index(name), name, pa.array(values))
    return zones


def types_of(schema: pa.Schema) -> dict[str, pa.DataType]:
    return dict(zip(schema.names, schema.types, strict=True))
