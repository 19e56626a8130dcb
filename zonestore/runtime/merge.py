"""Merges blocks of rows for each of which a lower bound is known. The first rows come before most blocks are read."""

import heapq
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from contextlib import closing
from itertools import count
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from zonestore.native.arrays import Ints, chained
from zonestore.runtime.order import Order, Place, in_slices, taken
from zonestore.runtime.spill import Spill, Spilled


class MergeSizes(NamedTuple):
    # A merge holds back about twice as much, and spills the rest in blocks.
    held_bytes: int = 12 << 20
    block_rows: int = 1 << 12
    # Of each table of the result, at most.
    result_rows: int = 1 << 17


class Unsorted(NamedTuple):
    """Some rows in any order, of which none comes before `floor`."""

    floor: Place
    load: Spilled


def merged(blocks: Sequence[Unsorted], order: Order, sizes: MergeSizes) -> Iterator[pa.Table]:
    """The rows of all blocks in order. Blocks are loaded by their floors, and those of one floor as they are listed.

    A row is passed on once no block that is still to come can precede it. If too many rows wait, they become blocks.
    """
    numbers = count()
    waiting = sorted((block.floor, next(numbers), block.load) for block in blocks)
    held: list[pa.Table] = []
    room = sizes.held_bytes // 4
    with closing(Spill()) as spill:
        while waiting:
            *_, load = heapq.heappop(waiting)
            held.append(load())
            room -= held[-1].nbytes
            if waiting and room > 0:
                continue
            table = chained(held)
            held.clear()
            if (rows := order.argsort(table)) is None:
                rows = np.arange(len(table))
            ready, tied = _counts_up_to(waiting[0][0], rows, *order.columns(table)) if waiting else (len(rows),) * 2
            yield from in_slices(table, rows[:ready], sizes.result_rows)
            # The rows at the floor stay, so that the floor rises.
            if (len(rows) - tied) * table.nbytes > 2 * sizes.held_bytes * len(table):
                # Wide rows make short blocks.
                for block in in_slices(table, rows[tied:], min(sizes.block_rows, (len(rows) - tied) // 32 + 1)):
                    heapq.heappush(waiting, (order.place(block, 0), next(numbers), spill.put(block)))
                rows = rows[:tied]
            held.append(taken(table, rows[ready:]))
            # Loading at least as much as is held back keeps the sorting linear.
            room = max(sizes.held_bytes // 4, held[0].nbytes)


def _counts_up_to(floor: Place, rows: Ints, keys: Ints, minors: Ints) -> tuple[int, int]:
    """How many of the sorted rows come before the floor, and how many do not come after it."""

    def place(row: int) -> Place:
        return keys[row], minors[row]

    return bisect_left(rows, floor, key=place), bisect_right(rows, floor, key=place)
