# mypy: disable-error-code="valid-type, untyped-decorator, attr-defined, index"
"""The ways in which events become trees: by pairing begins with ends, by stated parents, and by time."""

from typing import Any, NamedTuple

import cython
import numpy as np
from cython.cimports.libc.stdint import int8_t, int32_t, int64_t, uint8_t
from cython.cimports.zonestore.native._maps import Numbering, number_of

from zonestore.ingest.layout import Nesting
from zonestore.model import times

LATEST = cython.declare(int64_t, times.LATEST)
OPEN = cython.declare(int64_t, times.OPEN)
LOST = cython.declare(int64_t, times.LOST)
DETACHED = cython.declare(int8_t, Nesting.DETACHED)
CONTAINED = cython.declare(int8_t, Nesting.CONTAINED)
ROUGHLY = cython.declare(int8_t, Nesting.ROUGHLY)

Open = cython.struct(start=int64_t, end=int64_t, label=int64_t)
OPEN_ZONE = np.dtype([(name, "i8") for name in ("start_ns", "end_ns", "label")])
# A zone that partly overlaps an earlier one, and how far an edge would have to move for the two to nest.
Crossing = cython.struct(row=int64_t, by_ns=int64_t, earlier_label=int64_t)
CROSSING = np.dtype([(name, "i8") for name in ("row", "by_ns", "earlier_label")])


class CallOrder(NamedTuple):
    places: Any
    depths: Any
    roots: Any


def pair(
    stacks: cython.const[int64_t][::1],
    is_end: cython.const[uint8_t][::1],
    matches: cython.const[int32_t][::1],
    must_match: cython.bint,
) -> tuple[Any, Any]:
    """Each edge's partner, or -1, and each begin's depth. Edges are sorted by stack, then by time.

    An end closes the innermost open begin with its `match`, or else the innermost of all. A match is a small
    number, or -1 for none. With `must_match`, the innermost of all is closed only if it or the end has none.
    """
    size: int64_t = stacks.shape[0]
    partners: int64_t[::1] = np.full(size, -1, np.int64)
    depths: int32_t[::1] = np.zeros(size, np.int32)
    # Open begins are chained twice: all of them, and those of each match. Closed ones are skipped when met.
    below: int64_t[::1] = np.empty(size, np.int64)
    below_same: int64_t[::1] = np.empty(size, np.int64)
    top_of: int64_t[::1] = np.full(np.asarray(matches).max(initial=-1) + 2, -1, np.int64)
    top: int64_t = -1
    first: int64_t = 0
    height: int32_t = 0
    row: int64_t
    begin: int64_t
    with cython.nogil:
        for row in range(size):
            if stacks[row] != stacks[first]:
                first, top, height = row, -1, 0
            chain: int64_t = max(matches[row], -1) + 1
            if not is_end[row]:
                depths[row], below[row], below_same[row] = height, top, top_of[chain]
                top = top_of[chain] = row
                height += 1
                continue
            begin = top_of[chain]
            while begin >= first and partners[begin] >= 0:
                begin = below_same[begin]
            top_of[chain] = begin
            if chain == 0:
                begin = top
            elif begin < first:
                begin = -1 if must_match and top >= 0 and matches[top] >= 0 else top
            if begin >= 0:
                partners[row], partners[begin] = begin, row
                height -= 1
                while top >= 0 and partners[top] >= 0:
                    top = below[top]
    return partners.base, depths.base


def next_equal(keys: cython.const[int64_t][::1]) -> Any:
    """For each row, the next that has its key, or -1."""
    following: int64_t[::1] = np.full(keys.shape[0], -1, np.int64)
    last_rows: int64_t[::1] = np.empty(keys.shape[0], np.int64)
    numbers: Numbering = Numbering()
    row: int64_t
    with cython.nogil:
        for row in range(keys.shape[0]):
            known: int32_t = numbers.count
            number: int32_t = number_of(numbers, keys[row])
            if number < known:
                following[last_rows[number]] = row
            last_rows[number] = row
    return following.base


def walk(parents: cython.const[int64_t][::1], by_start: cython.const[int64_t][::1]) -> CallOrder:
    """Each row's place in call order, its depth and its root. The place is -1 for a row that leads to no root."""
    size: int64_t = parents.shape[0]
    places: int64_t[::1] = np.full(size, -1, np.int64)
    depths: int32_t[::1] = np.zeros(size, np.int32)
    roots: int64_t[::1] = np.zeros(size, np.int64)
    # The last is the first root.
    first_child: int64_t[::1] = np.full(size + 1, -1, np.int64)
    next_sibling: int64_t[::1] = np.empty(size, np.int64)
    place: int64_t
    with cython.nogil:
        for place in range(size - 1, -1, -1):
            row: int64_t = by_start[place]
            above: int64_t = parents[row] if parents[row] >= 0 else size
            next_sibling[row], first_child[above] = first_child[above], row
        row, place = first_child[size], 0
        while row >= 0:
            above = parents[row]
            places[row], place = place, place + 1
            depths[row], roots[row] = depths[above] + 1 if above >= 0 else 0, roots[above] if above >= 0 else row
            following: int64_t = first_child[row]
            while following < 0 <= row:
                following, row = next_sibling[row], parents[row]
            row = following
    return CallOrder(places.base, depths.base, roots.base)


@cython.final
@cython.cclass
class Nester:
    """Gives depths to zones that are sorted by lane and start, one batch after another."""

    stack: Open[::1]
    height: int64_t
    lane: int32_t

    def __cinit__(self) -> None:
        self.stack = np.empty(0, OPEN_ZONE)
        self.lane = -1

    def nest(
        self,
        lanes: cython.const[int32_t][::1],
        labels: cython.const[int32_t][::1],
        stated: cython.const[int32_t][::1],
        starts: cython.const[int64_t][::1],
        durations: cython.const[int64_t][::1],
        nesting: cython.const[int8_t][::1],
        leaf_labels: cython.const[uint8_t][::1],
    ) -> tuple[Any, Any]:
        """The depths, and a `CROSSING` for each earlier zone that one partly overlaps."""
        size: int64_t = lanes.shape[0]
        if self.height + size >= self.stack.shape[0]:
            self.stack = np.concatenate([self.stack.base[: self.height], np.empty(2 * size + 1, OPEN_ZONE)])
        depths: int32_t[::1] = np.zeros(size, np.int32)
        # Each zone leaves the stack once. Pages that no row reaches take no memory.
        crossings: Crossing[::1] = np.empty(self.height + size, CROSSING)
        count: int64_t = 0
        row: int64_t
        depth: int64_t
        # As locals, these can stay in registers. The stack has room for all rows.
        stack: cython.pointer[Open] = cython.address(self.stack[0])
        height: int64_t = self.height
        lane: int32_t = self.lane
        with cython.nogil:
            for row in range(size):
                if lanes[row] != lane:
                    lane, height = lanes[row], 0
                if nesting[lane] == DETACHED:
                    continue
                start: int64_t = starts[row]
                duration: int64_t = durations[row]
                end: int64_t = LATEST if duration == OPEN else start + max(duration, 0)
                holds: cython.bint = not leaf_labels[labels[row]] and duration != LOST
                if nesting[lane] == CONTAINED:
                    # A zone that only touches the one before is its sibling, unless both are the same instant.
                    while height and stack[height - 1].end <= start and stack[height - 1].start != end:
                        height -= 1
                    depth = height
                    while depth and stack[depth - 1].end < end:
                        depth -= 1
                        if holds and end != LATEST:
                            other: cython.pointer[Open] = stack + depth
                            by_ns: int64_t = min(start - other.start, other.end - start, end - other.end)
                            crossings[count] = Crossing(row=row, by_ns=by_ns, earlier_label=other.label)
                            count += 1
                elif nesting[lane] == ROUGHLY:
                    while height and (
                        stack[height - 1].end <= start + (end - start) // 2
                        or stack[height - 1].end - stack[height - 1].start < end - start
                    ):
                        height -= 1
                    depth = height
                else:
                    depth = min(max(stated[row], 0), height)
                depths[row] = depth
                if holds:
                    stack[depth].start, stack[depth].end, stack[depth].label = start, end, labels[row]
                    height = depth + 1
        self.height, self.lane = height, lane
        return depths.base, crossings.base[:count]
