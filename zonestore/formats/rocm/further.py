"""Turns records into marks, allocations and counters, in the same way whichever of the three outputs they came from."""

from collections.abc import Callable, Hashable
from enum import IntEnum

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from zonestore.formats.arguments import arguments_from_columns
from zonestore.formats.records import Numbers, where
from zonestore.formats.thread_lanes import ThreadLanes
from zonestore.ingest.interface import Ingest
from zonestore.ingest.layout import Context
from zonestore.ingest.series import Series
from zonestore.model.layers import ALLOCATIONS, COUNTERS, MARKS
from zonestore.model.times import NO_START, OPEN
from zonestore.model.warnings import Problem
from zonestore.native.arrays import Ints, to_numpy

# What is skipped of the records that this module takes.
OTHER_ALLOCATIONS, OTHER_VALUES = "memory allocations", "counter values"

_ADDRESS = r"^(?:0[xX][0-9a-fA-F]{1,16}|[0-9]{1,19})$"

# An agent or a thread, or neither for a counter of the process, and the counter.
_SeriesKey = tuple[Hashable, int | None, Hashable]


class MemoryOperation(IntEnum):
    """As rocprofiler-sdk numbers them. With `VMEM`, the address is a handle."""

    ALLOCATE = 1
    VMEM_ALLOCATE = 2
    FREE = 3
    VMEM_FREE = 4


class FurtherRecords:
    """Those of one process. `pool_of` gives the label of an agent's memory."""

    def __init__(self, ingest: Ingest, process: int, pool_of: Callable[[tuple[Hashable]], int]) -> None:
        self.lanes = ThreadLanes[tuple[int | None]](ingest)
        # The name and the unit of each, by the id that the records use. A record may also have the name itself.
        self.counters: dict[Hashable, tuple[str, str | None]] = {}
        self._ingest = ingest
        self._process = process
        self._pools = Numbers(pool_of)
        self._mark_labels = Numbers[tuple[str | None]](
            lambda kind: ingest.layer(MARKS).add_labels("", category=kind[0])
        )
        self._series: dict[_SeriesKey, Series] = {}
        self._series_lanes = Numbers(self._new_series)

    def add_marks(self, marks: pa.Table, names: pa.Array, kinds: pa.Array, codes: Ints) -> None:
        """With `start`, `thread` and perhaps `args`. The code of each is its row among the names and kinds."""
        self._ingest.layer(MARKS).add_zones(
            self.lanes.of(MARKS, marks, "thread"),
            self._mark_labels.of(pa.table({"kind": kinds}), "kind")[codes],
            to_numpy(marks["start"], NO_START),
            0,
            name=names.take(codes),
            args=marks["args"] if "args" in marks.column_names else None,
        )

    def add_allocations(self, records: pa.Table) -> None:
        """With `start`, `end`, `thread`, `operation`, `agent`, `address` and `bytes`. A free states no agent."""
        operations, has_address = to_numpy(records["operation"]), to_numpy(records["address"].is_valid())
        is_free = (operations == MemoryOperation.FREE) | (operations == MemoryOperation.VMEM_FREE)
        is_handle = (operations == MemoryOperation.VMEM_ALLOCATE) | (operations == MemoryOperation.VMEM_FREE)
        # The times are those of the call. Only between the two calls is the address surely this block's.
        times_ns = to_numpy(pc.if_else(is_free, records["start"], records["end"]), NO_START)
        is_known = is_free | is_handle | (operations == MemoryOperation.ALLOCATE)
        paired, unpaired = is_known & (to_numpy(records["address"]) != 0), is_known & ~is_free & ~has_address
        self._ingest.report.skip(OTHER_ALLOCATIONS, np.sum(~paired & ~unpaired))
        layer, lanes = self._ingest.allocations, self.lanes.of(ALLOCATIONS, records, "thread")
        pools, sizes = self._pools.of(records, "agent"), records["bytes"]
        if paired.any():
            layer.add_events(
                lanes[paired],
                pools[paired],
                times_ns[paired],
                records["address"].filter(paired),
                is_free[paired],
                space=2 * self._process + is_handle[paired],
                bytes=sizes.filter(paired),
            )
        if unpaired.any():
            layer.add_zones(lanes[unpaired], pools[unpaired], times_ns[unpaired], OPEN, bytes=sizes.filter(unpaired))

    def add_points(self, points: pa.Table) -> None:
        """With `start`, `counter`, `value`, an `agent` or a `thread`, and perhaps the `kernel` that was measured."""
        usable = to_numpy(points["start"].is_valid()) & ~np.isnan(to_numpy(points["value"].fill_null(np.nan)))
        self._ingest.report.skip(OTHER_VALUES, np.sum(~usable))
        if "thread" not in (points := where(points, usable)).column_names:
            points = points.append_column("thread", pa.nulls(len(points), pa.int64()))
        lanes = self._series_lanes.of(points, "agent", "thread", "counter")
        args = arguments_from_columns(points, ["kernel"])
        self._ingest.counters.add_points(lanes, points["start"], points["value"], args=args)

    def place_series(self, context_of: Callable[[Hashable], Context]) -> None:
        """`context_of` takes an agent, or None for the process."""
        for (agent, thread, counter), series in self._series.items():
            if counter in self.counters:
                series.name, series.unit = self.counters[counter]
            elif not isinstance(counter, str):
                self._ingest.report.warn(Problem.UNKNOWN_NAME, example=series.name)
            if thread is None:
                self._ingest.counters.place(series, context_of(agent))

    def _new_series(self, key: _SeriesKey) -> int:
        _, thread, counter = key
        series = self._ingest.counters.series(counter if isinstance(counter, str) else f"counter {counter}")
        if thread is not None:
            self.lanes.add(COUNTERS, (thread,), series.lane)
        self._series[key] = series
        return series.lane.id


def addresses_of(texts: pa.ChunkedArray) -> pa.ChunkedArray:
    """From `0x7f00`. A text that is no number becomes null."""
    try:
        return texts.cast(pa.uint64())
    except pa.ArrowInvalid:
        texts = pc.utf8_trim_whitespace(texts)
        return pc.if_else(pc.match_substring_regex(texts, _ADDRESS), texts, None).cast(pa.uint64())
