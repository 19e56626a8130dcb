# mypy: disable-error-code="valid-type, untyped-decorator, attr-defined, index"
"""The two ways in which sorted events become trees: pairing begins with ends, and nesting by time."""

from typing import Any

import cython
import numpy as np
from cython.cimports.libc.stdint import int8_t, int32_t, int64_t, uint8_t

from zonestore.ingest.layout import Nesting
from zonestore.model import times

LATEST = cython.declare(int64_t, times.LATEST)
OPEN = cython.declare(int64_t, times.OPEN)
LOST = cython.declare(int64_t, times.LOST)
STATED = cython.declare(int8_t, Nesting.STATED)
CONTAINED = cython.declare(int8_t, Nesting.CONTAINED)


def pair(
    stacks: cython.const[int64_t][::1],
    is_end: cython.const[uint8_t][::1],
    matches: cython.const[int32_t][::1],
) -> tuple[Any, Any]:
    """Each edge's partner, or -1, and each begin's depth. Edges are sorted by stack, then by time.

    An end closes the innermost open begin with its `match`, or else the innermost of all. A match is a small
    number, or -1 for none.
    """
    size: int64_t = stacks.shape[0]
    arrays = np.full(size, -1, np.int64), np.zeros(size, np.int32)
    partners: int64_t[::1] = arrays[0]
    depths: int32_t[::1] = arrays[1]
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
            if chain == 0 or begin < first:
                begin = top
            if begin >= 0:
                partners[row], partners[begin] = begin, row
                height -= 1
                while top >= 0 and partners[top] >= 0:
                    top = below[top]
    return arrays


@cython.final
@cython.cclass
class Nester:
    """Gives depths to zones that are sorted by lane and start, one batch after another."""

    stack: int64_t[:, ::1]  # start and end of each open zone
    height: int64_t
    lane: int32_t

    def __cinit__(self) -> None:
        self.stack = np.empty((0, 2), np.int64)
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
    ) -> tuple[Any, int, int]:
        """The depths, how many zones partly overlap an earlier one, and the first row that does."""
        size: int64_t = lanes.shape[0]
        if self.height + size > self.stack.shape[0]:
            self.stack = np.concatenate([self.stack[: self.height], np.empty((2 * size, 2), np.int64)])
        array = np.zeros(size, np.int32)
        depths: int32_t[::1] = array
        overlaps: int64_t = 0
        first_overlap: int64_t = -1
        row: int64_t
        depth: int64_t
        with cython.nogil:
            for row in range(size):
                if lanes[row] != self.lane:
                    self.lane, self.height = lanes[row], 0
                start: int64_t = starts[row]
                end: int64_t = LATEST if durations[row] == OPEN else start + max(durations[row], 0)
                holds: cython.bint = not leaf_labels[labels[row]] and durations[row] != LOST
                if nesting[self.lane] == STATED:
                    depth = min(max(stated[row], 0), self.height)
                elif nesting[self.lane] == CONTAINED:
                    # A zone that only touches the one before is its sibling, unless both are the same instant.
                    while self.height and self.stack[self.height - 1, 1] <= start:
                        if self.stack[self.height - 1, 0] == end:
                            break
                        self.height -= 1
                    depth = self.height
                    while depth and self.stack[depth - 1, 1] < end:
                        depth -= 1
                    if holds and depth < self.height and end != LATEST:
                        first_overlap = first_overlap if overlaps else row
                        overlaps += 1
                else:
                    continue
                depths[row] = depth
                if holds:
                    self.stack[depth, 0], self.stack[depth, 1] = start, end
                    self.height = depth + 1
        return array, overlaps, first_overlap
