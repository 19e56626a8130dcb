"""For readers whose records come as columns: from those to the labels, lanes, times and links of zones."""

from collections.abc import Callable, Hashable, Iterator
from typing import Any, Generic, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from zonestore.ingest.layer import LayerIngest
from zonestore.ingest.links import PROCESS_SHIFT
from zonestore.ingest.report import Report
from zonestore.model.times import LOST, NO_START, OPEN
from zonestore.model.warnings import Problem
from zonestore.model.zone_event import TEXT
from zonestore.native.arrays import Ints, Mask, contiguous, group_rows, to_arrow, to_numpy

Key = TypeVar("Key", bound=Hashable)

_REMEMBERED_LABELS = 1 << 16


class Distinct:
    """The distinct rows of some columns, so that what follows from them is worked out once for each."""

    def __init__(self, table: pa.Table, *names: str) -> None:
        columns = [contiguous(table[name]) for name in names]
        # Most columns hold one value throughout, which is quicker to see than to hash.
        varying = [column for column in columns if not column[1:].equals(column[:-1])]
        # For each row of the table, its row in `rows`.
        self.codes: Ints = np.zeros(len(table), np.int64)
        examples: Ints = np.arange(min(len(table), 1))
        if varying:
            self.codes, examples = group_rows(varying)
        self.rows = table.select(names).take(examples)

    def __getitem__(self, name: str) -> pa.Array:
        return contiguous(self.rows[name])

    def tuples(self) -> list[tuple[Any, ...]]:
        return list(zip(*(column.to_pylist() for column in self.rows.columns), strict=True))


class Numbers(Generic[Key]):
    """A number for each of the few keys of a trace, such as a lane's id for each thread."""

    def __init__(self, new: Callable[[Key], int]) -> None:
        self._new = new
        self._numbers: dict[Key, int] = {}

    def of(self, table: pa.Table, *names: str) -> Ints:
        """For each row, the number of the tuple of these columns. New keys are numbered in ascending order."""
        distinct = Distinct(table, *names)
        keys: list[Any] = distinct.tuples()
        for key in sorted(set(keys) - self._numbers.keys(), key=nulls_last):
            self._numbers[key] = self._new(key)
        return np.array([self._numbers[key] for key in keys], np.int32)[distinct.codes]


class Labels:
    """Adds the labels of one type of record, each once.

    Only the first are remembered: where names are more than that, they hold a counter and do not come again.
    """

    def __init__(self, ingest: LayerIngest, *, leaf: bool = False) -> None:
        self._ingest = ingest
        self._leaf = leaf
        self._keys = pa.array([], TEXT)
        self._ids: Ints = np.empty(0, np.int32)

    def ids(self, name: pa.Array, **columns: pa.Array | str) -> Ints:
        """The label of each row. Rows should be distinct already."""
        arrays = {key: column.cast(TEXT) for key, column in columns.items() if not isinstance(column, str)}
        keys = pc.binary_join_element_wise(name, *arrays.values(), pa.scalar("\0", TEXT), null_handling="replace")
        known = to_numpy(pc.index_in(keys, self._keys), -1)
        new = np.flatnonzero(known < 0)
        ids = np.append(self._ids, np.int32(0))[known]
        if len(new):
            added = columns | {key: column.take(new) for key, column in arrays.items()}
            ids[new] = self._ingest.add_labels(name.take(new), leaf=self._leaf, **added) + np.arange(len(new))
            kept = new[: _REMEMBERED_LABELS - len(self._ids)]
            self._keys = pa.concat_arrays([self._keys, keys.take(kept)])
            self._ids = np.append(self._ids, ids[kept])
        return ids


def named(names: pa.Array, distinct: Distinct, substitute: str, report: Report) -> pa.Array:
    """The names of distinct rows. One that the file lacks is made from the row's numbers, and reported."""
    if not names.null_count:
        return names
    missing = names.is_null()
    made = [substitute.format(**row) for row in distinct.rows.filter(missing).to_pylist()]
    report.warn(Problem.UNKNOWN_NAME, to_numpy(missing)[distinct.codes].sum(), example=made[0])
    return pc.replace_with_mask(names, missing, pa.array(made, TEXT))


def nulls_last(key: tuple[Any, ...]) -> list[tuple[bool, Any]]:
    """A sort key for tuples that may hold None."""
    return [(part is None, part) for part in key]


def times_of(records: pa.Table) -> tuple[Ints, Ints]:
    """Starts and durations from the columns `start` and `end`. A record without an end is still open."""
    starts = to_numpy(records["start"], NO_START)
    durations = to_numpy(records["end"]) - starts
    # Small negative durations have meanings of their own.
    durations[durations < 0] = LOST - 1
    if records["start"].null_count or records["end"].null_count:
        durations[starts == NO_START] = LOST
        durations[to_numpy(records["end"].is_null())] = OPEN
    return starts, durations


def links_of(process: int | Ints, correlation: pa.ChunkedArray) -> pa.Array:
    """Keys that join GPU records to their launch. Each process counts from 1, and 0 means none."""
    ids = to_numpy(correlation)
    return to_arrow(ids + (np.asarray(process, np.int64) << PROCESS_SHIFT), ids != 0)


def where(table: pa.Table, mask: Mask) -> pa.Table:
    """The rows of a numpy mask, without a copy if that is all of them."""
    return table if mask.all() else table.filter(mask)


def split(table: pa.Table, *names: str) -> Iterator[tuple[tuple[Any, ...], pa.Table]]:
    """Each distinct row of some columns, with the rows that have it."""
    distinct = Distinct(table, *names)
    for code, key in enumerate(distinct.tuples()):
        yield key, where(table, distinct.codes == code)
