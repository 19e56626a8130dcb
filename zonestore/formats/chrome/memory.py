"""Instants that report an allocation or a free, as blocks and as the totals of their pools."""

from functools import cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from zonestore.formats.chrome.arguments import Arguments, by_distinct
from zonestore.formats.chrome.marks import Instants
from zonestore.formats.chrome.metadata import Process, Thread
from zonestore.formats.chrome.places import Places
from zonestore.formats.chrome.producer import Memory, Producer
from zonestore.formats.chrome.threads import Threads
from zonestore.ingest import Ingest
from zonestore.model.layers import BYTES, POOL_TOTAL, allocated
from zonestore.native.arrays import Ints, Mask, to_numpy


class Pools:
    def __init__(self, ingest: Ingest, threads: Threads, places: Places) -> None:
        self._ingest = ingest
        self._threads = threads
        self._places = places
        self._labels: dict[tuple[Process, str], int] = {}
        # By label: the pool's name, and the first thread that used it.
        self._pools: dict[int, tuple[str, Thread]] = {}
        self._series = cache(self._new_series)

    def take_from(self, producer: Producer, instants: Instants) -> Instants:
        """Returns the others. One that does not state its block is among those."""
        if not (memory := producer.memory):
            return instants
        is_taken = to_numpy(pc.equal(instants.text("name"), memory.name)).copy()
        if named := instants.take(np.flatnonzero(is_taken)):
            is_taken[is_taken] = self._add_events(memory, named)
        return instants.take(np.flatnonzero(~is_taken))

    def _add_events(self, memory: Memory, instants: Instants) -> Mask:
        arguments = Arguments(instants.text("args"))
        needed = (memory.bytes, memory.address, *memory.pool)
        events = pa.table({key: arguments.integer(key) for key in (*needed, memory.allocated, memory.reserved)})
        is_usable = to_numpy(events[memory.bytes]) != 0
        for key in needed:
            is_usable &= to_numpy(events[key].is_valid())
        if not is_usable.any():
            return is_usable
        events, rows = events.filter(is_usable), instants.rows.compress(is_usable)
        threads, times_ns, sizes = rows["thread"], rows["time_ns"].copy(), to_numpy(events[memory.bytes])
        pools = by_distinct(
            lambda thread, *pool: self._label(thread, memory.pool_name(*pool)),
            threads,
            *(events[key].combine_chunks() for key in memory.pool),
        )
        layer, is_free = self._ingest.allocations, sizes < 0
        # A block lies on the thread that allocated it, so a free needs no lane.
        lanes = np.zeros(len(rows), np.int32)
        lanes[~is_free] = self._places.lanes(layer, threads[~is_free])
        layer.add_events(lanes, pools, times_ns, to_numpy(events[memory.address]).view(np.uint64), is_free, bytes=sizes)
        bare = [label for label, (name, _) in self._pools.items() if name in memory.pools_without_reserve]
        self._add_totals(pools, times_ns, to_numpy(events[memory.allocated], -1), reserved=False)
        reserves = np.where(np.isin(pools, bare), -1, to_numpy(events[memory.reserved], -1))
        self._add_totals(pools, times_ns, reserves, reserved=True)
        return is_usable

    def _add_totals(self, pools: Ints, times_ns: Ints, totals: Ints, *, reserved: bool) -> None:
        if (is_stated := totals >= 0).any():
            lanes = by_distinct(lambda pool: self._series(pool, reserved), pools[is_stated])
            self._ingest.counters.add_points(lanes, times_ns[is_stated], totals[is_stated].astype(np.float64))

    def _label(self, number: int, name: str) -> int:
        thread = self._threads.all[number]
        if (key := (thread.process, name)) not in self._labels:
            self._labels[key] = self._ingest.allocations.add_labels(name)
            self._pools[self._labels[key]] = name, thread
        return self._labels[key]

    def _new_series(self, pool: int, reserved: bool) -> int:
        name, thread = self._pools[pool]
        name, category = (f"{name} reserved", None) if reserved else (allocated(name), POOL_TOTAL)
        self._places.put_in_process(series := self._ingest.counters.series(name, BYTES, category), thread)
        return series.lane.id
