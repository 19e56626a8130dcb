"""Instants that report an allocation or a free, as blocks and as the totals of their pools."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from zonestore.formats.chrome.arguments import Arguments
from zonestore.formats.chrome.marks import Instants
from zonestore.formats.chrome.metadata import Process, Thread, loads, text
from zonestore.formats.chrome.places import Places
from zonestore.formats.chrome.producer import Memory, Producer
from zonestore.formats.chrome.producers import own
from zonestore.formats.chrome.threads import Threads
from zonestore.formats.records import Distinct, Numbers, where
from zonestore.ingest import Ingest
from zonestore.model.layers import ALLOCATIONS, BYTES, POOL_TOTAL, allocated
from zonestore.native.arrays import Mask, to_numpy


class Pools:
    def __init__(self, ingest: Ingest, threads: Threads, places: Places) -> None:
        self._ingest = ingest
        self._threads = threads
        self._places = places
        self._labels: dict[tuple[Process, str, str | None], int] = {}
        # By label: the pool's name, and the first thread that used it.
        self._pools: dict[int, tuple[str, Thread]] = {}
        self._allocated, self._reserved = Numbers(self._allocated_series), Numbers(self._reserved_series)

    def take_from(self, producer: Producer, instants: Instants) -> Instants:
        """Returns the others. One that does not state its block is among those."""
        if not (memory := producer.memory):
            return instants
        is_taken = to_numpy(pc.equal(instants.text("name"), memory.name)).copy()
        if named := instants.take(np.flatnonzero(is_taken)):
            add = self._add_own_blocks if producer is own.PRODUCER else self._add_events
            is_taken[is_taken] = add(memory, named)
        return instants.take(np.flatnonzero(~is_taken))

    def _add_events(self, memory: Memory, instants: Instants) -> Mask:
        arguments, needed = Arguments(instants.text("args")), (memory.bytes, memory.address, *memory.pool)
        stated = {key: arguments.integer(key) for key in (*needed, memory.allocated, memory.reserved)}
        is_usable = np.all(
            [to_numpy(stated[memory.bytes]) != 0, *(to_numpy(stated[key].is_valid()) for key in needed)], 0
        )
        events = pa.table({"thread": instants.rows["thread"], "time_ns": instants.rows["time_ns"], **stated})
        if not (events := where(events, is_usable)):
            return is_usable
        distinct = Distinct(events, "thread", *memory.pool)
        labels = np.array(
            [self._label(thread, memory.pool_name(*pool)) for thread, *pool in distinct.tuples()], np.int32
        )
        layer, sizes, pools = self._ingest.allocations, to_numpy(events[memory.bytes]), labels[distinct.codes]
        # A block lies on the thread that allocated it, so a free needs no lane.
        lanes = np.zeros(len(events), np.int32)
        lanes[sizes > 0] = self._places.lanes(ALLOCATIONS, to_numpy(events["thread"])[sizes > 0])
        addresses = to_numpy(events[memory.address]).view(np.uint64)
        layer.add_events(lanes, pools, events["time_ns"], addresses, sizes < 0, bytes=sizes)

        has_reserve = np.array([self._pools[label][0] not in memory.pools_without_reserve for label in labels])
        reserves = np.where(has_reserve[distinct.codes], to_numpy(events[memory.reserved], -1), -1)
        for series, totals in ((self._allocated, to_numpy(events[memory.allocated], -1)), (self._reserved, reserves)):
            points = pa.table({"pool": pools, "time_ns": events["time_ns"], "value": totals.astype(np.float64)})
            if points := where(points, totals >= 0):
                self._ingest.counters.add_points(series.of(points, "pool"), points["time_ns"], points["value"])
        return is_usable

    def _add_own_blocks(self, memory: Memory, instants: Instants) -> Mask:
        """There an allocation states its lifetime, and the frees are only for viewers."""
        arguments, rows = Arguments(instants.text("args")), instants.rows
        pools, lifetimes = arguments.json(own.POOL), arguments.integer(own.LIFETIME)
        args = arguments.json(own.ARGUMENTS)
        columns = {
            "bytes": arguments.integer(memory.bytes),
            "address": arguments.integer(memory.address).view(pa.uint64()),
            "args": pc.if_else(pc.starts_with(args, '{"'), args, None),
        }
        keys = {"thread": rows["thread"], "pool": pools, "category": instants.text("category")}
        blocks = pa.table({**keys, "start_ns": rows["time_ns"], "duration_ns": lifetimes, **columns})
        is_own = to_numpy(pools.is_valid())
        if blocks := where(blocks, is_own & to_numpy(lifetimes.is_valid())):
            distinct, layer = Distinct(blocks, *keys), self._ingest.allocations
            labels = [self._label(thread, _text_of(pool), category) for thread, pool, category in distinct.tuples()]
            lanes = self._places.lanes(ALLOCATIONS, to_numpy(blocks["thread"]))
            rest = {name: blocks[name] for name in ("start_ns", "duration_ns", *columns)}
            layer.add_zones(lanes, np.array(labels)[distinct.codes], **rest)
        return is_own

    def _label(self, number: int, name: str, category: str | None = None) -> int:
        thread = self._threads.all[number]
        if (key := (thread.process, name, category)) not in self._labels:
            self._labels[key] = self._ingest.allocations.add_labels(name, category=category)
            self._pools[self._labels[key]] = name, thread
        return self._labels[key]

    def _allocated_series(self, label: tuple[int]) -> int:
        name, thread = self._pools[label[0]]
        return self._places.series(thread, allocated(name), BYTES, POOL_TOTAL)

    def _reserved_series(self, label: tuple[int]) -> int:
        name, thread = self._pools[label[0]]
        return self._places.series(thread, f"{name} reserved", BYTES)


def _text_of(json: str) -> str:
    return text(loads(f'{{"":{json}}}'.encode()).get("")) or ""
