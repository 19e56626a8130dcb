"""A capture's allocations, in pools. Each record has the whole life of a block."""

from contextlib import ExitStack

import numpy as np
from numpy.typing import NDArray

from zonestore.formats.tracy import layout as wire
from zonestore.formats.tracy._body import Body
from zonestore.formats.tracy.lists import Waiting, timed, uint24
from zonestore.formats.tracy.preamble import Preamble
from zonestore.formats.tracy.stacks import Stacks
from zonestore.formats.tracy.threads import Threads
from zonestore.ingest import Ingest
from zonestore.model.layers import ALLOCATIONS
from zonestore.model.times import OPEN
from zonestore.native.arrays import Ints


class Memory:
    def __init__(self, cleanup: ExitStack) -> None:
        # By the literal key of their pool's name.
        self._blocks: Waiting[int] = Waiting(cleanup)

    def read(self, body: Body) -> None:
        pools = body.count(wire.BLOCK.itemsize)
        # The number of all blocks.
        body.skip((8,))
        for _ in range(pools):
            key, count = body.uint(), body.count(wire.BLOCK.itemsize)
            # How many are alive, and how many freed.
            body.skip((16,))
            for blocks in timed(body, wire.BLOCK, count):
                self._blocks.add(key, blocks)
            # The highest and the lowest address, the bytes in use, and the key again.
            body.skip((32,))

    def add(self, ingest: Ingest, preamble: Preamble, stacks: Stacks, threads: Threads) -> None:
        if not self._blocks:
            return
        layer = ingest.allocations
        calls, _ = stacks.add_to(layer, (uint24(blocks["stack"]) for _, blocks in self._blocks))
        pools: dict[int, int] = {}
        for key, blocks in self._blocks:
            if key not in pools:
                pools[key] = layer.add_labels(preamble.strings.literal(key) if key else wire.DEFAULT_POOL)
            layer.add_zones(
                _lanes(blocks["thread"], preamble.threads, threads),
                pools[key],
                blocks["time"],
                np.maximum(blocks["lifetime"], OPEN),
                bytes=blocks["size"] & wire.MOST_BLOCK_BYTES,
                address=blocks["address"],
                caller=calls.take(uint24(blocks["stack"]), mode="clip"),
            )


def _lanes(places: NDArray[np.uint16], table: NDArray[np.uint64], threads: Threads) -> Ints:
    counts = np.bincount(places)
    lanes = np.zeros(len(counts), np.int32)
    for place in np.flatnonzero(counts).tolist():
        lanes[place] = threads.lane(ALLOCATIONS, int(table[place]) if place < len(table) else None)
    return lanes.take(places)
