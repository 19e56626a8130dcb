"""A capture's allocations, in pools. Each record has the whole life of a block."""

from functools import partial

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from zonestore.formats.tracy import layout as wire
from zonestore.formats.tracy._body import Body
from zonestore.formats.tracy.lists import Records, timed, uint24
from zonestore.formats.tracy.preamble import Preamble
from zonestore.formats.tracy.stacks import Stacks
from zonestore.formats.tracy.threads import Threads
from zonestore.ingest import Ingest
from zonestore.model.layers import ALLOCATIONS
from zonestore.model.times import OPEN
from zonestore.native.arrays import Ints, to_numpy


class Memory:
    """The stacks come later in the file. Until a block is written, its `caller` is the number of its stack."""

    def __init__(self, ingest: Ingest, preamble: Preamble, threads: Threads) -> None:
        self._ingest = ingest
        self._preamble = preamble
        self._threads = threads
        self._has_blocks = False
        self._is_used_stack = np.zeros(wire.STACK_NUMBERS, bool)

    def read(self, body: Body) -> None:
        pools = body.count(wire.BLOCK.itemsize)
        # The number of all blocks.
        body.skip((8,))
        for _ in range(pools):
            key, count = body.uint(), body.count(wire.BLOCK.itemsize)
            # How many are alive, and how many freed.
            body.skip((16,))
            if count:
                name = self._preamble.strings.literal(key) if key else wire.DEFAULT_POOL
                pool = self._ingest.allocations.add_labels(self._preamble.originals.pools.get(key, name))
                for blocks in timed(body, wire.BLOCK, count):
                    self._add(pool, blocks)
            # The highest and the lowest address, the bytes in use, and the key again.
            body.skip((32,))

    def add_stacks(self, stacks: Stacks) -> None:
        if self._has_blocks:
            calls, _ = stacks.add_to(self._ingest.allocations, [np.flatnonzero(self._is_used_stack)])
            self._ingest.allocations.complete = partial(_with_calls, calls)

    def _add(self, pool: int, blocks: Records) -> None:
        stacks = uint24(blocks["stack"])
        self._has_blocks = self._is_used_stack[stacks] = True
        self._ingest.allocations.add_zones(
            self._lanes(blocks["thread"]),
            pool,
            blocks["time"],
            np.maximum(blocks["lifetime"], OPEN),
            bytes=blocks["size"] & wire.MOST_BLOCK_BYTES,
            address=blocks["address"],
            caller=stacks,
        )

    def _lanes(self, places: NDArray[np.uint16]) -> Ints:
        table, counts = self._preamble.threads, np.bincount(indexes := places.astype(np.intp))
        lanes = np.zeros(len(counts), np.int32)
        for place in np.flatnonzero(counts).tolist():
            lanes[place] = self._threads.lane(ALLOCATIONS, int(table[place]) if place < len(table) else None)
        return lanes.take(indexes)


def _with_calls(calls: Ints, blocks: pa.Table) -> pa.Table:
    callers = calls.take(to_numpy(blocks["caller"]), mode="clip")
    return blocks.set_column(blocks.column_names.index("caller"), "caller", [callers])
