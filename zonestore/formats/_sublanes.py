# mypy: disable-error-code="valid-type, untyped-decorator, attr-defined, index, has-type, operator"
"""For writers: spreads each lane over *sublanes* on which zones nest strictly, as viewers need them to.

A zone goes inside its parent if it lies within it and after its siblings. Or else it goes on the first free sublane
of its lane, and takes its children along.
"""

from typing import Any

import cython
import numpy as np
from cython.cimports.libc.stdint import INT32_MAX, int32_t, int64_t, uint8_t
from cython.cimports.zonestore.native._buffers import Buffer

from zonestore.formats.export import Export
from zonestore.model import times
from zonestore.native.arrays import Mask, to_numpy

NO_START = cython.declare(int64_t, times.NO_START)
# The end of a zone that has none.
NEVER = cython.declare(int64_t, 2**63 - 1)

# A zone that may yet get children. `level` is its depth on its sublane; a further child starts at `free_ns`.
Open = cython.struct(start_ns=int64_t, end_ns=int64_t, free_ns=int64_t, sublane=int32_t, depth=int32_t, level=int32_t)


def holding_paths(export: Export) -> Mask:
    """The call paths whose zones can have children."""
    leaf = to_numpy(export.labels["leaf"].take(export.paths["label_id"]))
    return ~leaf & (to_numpy(export.paths["ending"]) != times.LOST)


def giving_way(
    depths: cython.const[int32_t][::1],
    holds: cython.const[uint8_t][::1],
    starts_ns: cython.const[int64_t][::1],
    durations_ns: cython.const[int64_t][::1],
) -> Any:
    """The children in which a longer sibling starts. Moving them, not it, keeps stacks and self times most whole.

    In PyTorch every `record_function` range starts within the short frame of its `__enter__`.
    """
    array = np.zeros(depths.shape[0], np.uint8)
    gives_way: uint8_t[::1] = array
    last_at: int64_t[::1] = np.full(np.max(depths, initial=0) + 2, -1, np.int64)
    row: int64_t
    with cython.nogil:
        for row in range(depths.shape[0]):
            if not holds[row]:
                continue
            before: int64_t = last_at[depths[row]]
            if depths[row] and before >= 0 and 0 <= durations_ns[before] < durations_ns[row]:
                gives_way[before] = starts_ns[row] < starts_ns[before] + durations_ns[before]
            last_at[depths[row]], last_at[depths[row] + 1] = row, -1
    return array


@cython.final
@cython.cclass
class FreeTimes:
    """Finds the first sublane that is free at a time, also among very many.

    A binary tree in an array. Each leaf has the time from which a sublane is free, each node its children's least.
    """

    nodes: Buffer
    tree: cython.pointer[int64_t]
    width: int64_t

    def __init__(self) -> None:
        self.nodes = Buffer()

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(-1)
    def first_free(self, time_ns: int64_t) -> int64_t:
        if not self.width or self.tree[1] > time_ns:
            self.widen()
        node: int64_t = 1
        while node < self.width:
            node = 2 * node + (self.tree[2 * node] > time_ns)
        return node - self.width

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(-1, check=False)
    def occupy(self, sublane: int64_t, until_ns: int64_t) -> cython.int:
        node: int64_t = self.width + sublane
        self.tree[node] = until_ns
        while node > 1:
            self.tree[node >> 1] = min(self.tree[node], self.tree[node ^ 1])
            node >>= 1
        return 0

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(-1)
    def widen(self) -> cython.int:
        old: int64_t = self.width
        self.width = max(2 * old, 1)
        self.nodes.extend(max(16 * self.width - self.nodes.size, 0))
        self.tree = cython.cast(cython.pointer[int64_t], self.nodes.data)
        node: int64_t
        for node in range(self.width):
            self.tree[self.width + node] = self.tree[old + node] if node < old else NO_START
        for node in range(self.width - 1, 0, -1):
            self.tree[node] = min(self.tree[2 * node], self.tree[2 * node + 1])
        return 0


@cython.final
@cython.cclass
class Spreader:
    """Takes the zones of an export in order. One that would lie more than `most_levels` deep moves too.

    With `endless_last`, the viewer sorts a zone without an end behind others of the same start, so it cannot hold them.
    """

    most_levels: int32_t
    endless_last: cython.bint
    path_lanes: Any
    path_depths: Any
    path_holds: Any
    stack: Buffer
    free_times: FreeTimes
    sublane_lanes: Buffer
    lane: int32_t
    first_of_lane: int32_t

    def __init__(self, export: Export, most_levels: int = INT32_MAX, *, endless_last: bool = False) -> None:
        self.path_lanes, self.path_depths = to_numpy(export.paths["lane_id"]), to_numpy(export.paths["depth"])
        self.path_holds = holding_paths(export).view(np.uint8)
        self.stack, self.sublane_lanes, self.free_times = Buffer(), Buffer(), FreeTimes()
        self.most_levels, self.endless_last, self.lane = most_levels, endless_last, -1

    def spread(
        self, paths: Any, starts_ns: cython.const[int64_t][::1], durations_ns: cython.const[int64_t][::1]
    ) -> tuple[Any, Any]:
        """Each zone's sublane, and how many zones are open when it begins. Zones end in the reverse of their order.

        Sublanes are numbered as they are first used. A zone with `NO_START` is passed over, and gets -1. One with a
        negative duration never ends.
        """
        lanes: cython.const[int32_t][::1] = self.path_lanes.take(paths)
        depths: cython.const[int32_t][::1] = self.path_depths.take(paths)
        holds: cython.const[uint8_t][::1] = self.path_holds.take(paths)
        gives_way: uint8_t[::1] = giving_way(depths, holds, starts_ns, durations_ns)
        sublanes: int32_t[::1] = np.full(len(paths), -1, np.int32)
        heights: int32_t[::1] = np.empty(len(paths), np.int32)
        row: int64_t
        with cython.nogil:
            for row in range(lanes.shape[0]):
                if lanes[row] != self.lane:
                    self.lane, self.stack.size, self.free_times.width = lanes[row], 0, 0
                    self.first_of_lane = self.sublane_lanes.size // 4
                start_ns: int64_t = starts_ns[row]
                # A zone that holds nothing does not end those around it: a later zone may still be their child.
                while (
                    self.stack.size
                    and self.top().depth >= depths[row]
                    and (holds[row] or self.top().end_ns <= start_ns)
                ):
                    self.close()
                heights[row] = self.stack.size // cython.sizeof(Open)
                if start_ns != NO_START:
                    end_ns: int64_t = NEVER if durations_ns[row] < 0 else start_ns + durations_ns[row]
                    zone: Open = Open(
                        start_ns=start_ns, end_ns=end_ns, free_ns=start_ns, sublane=0, depth=depths[row], level=0
                    )
                    sublanes[row] = self.open(zone, gives_way[row])
                    if not holds[row]:
                        self.close()
        return sublanes.base, heights.base

    def lanes(self) -> Any:
        """The lane of each sublane."""
        return self.sublane_lanes.copy(np.int32)

    @cython.cfunc
    @cython.inline
    @cython.nogil
    @cython.exceptval(check=False)
    def top(self) -> cython.pointer[Open]:
        return cython.cast(cython.pointer[Open], self.stack.data + self.stack.size) - 1

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(-1)
    def open(self, zone: Open, gives_way: cython.bint) -> int32_t:
        if self.stack.size and not gives_way:
            parent: cython.pointer[Open] = self.top()
            fits: cython.bint = parent.free_ns <= zone.start_ns and zone.end_ns <= parent.end_ns
            if self.endless_last and parent.end_ns == NEVER and parent.start_ns == zone.start_ns:
                fits = fits and (zone.end_ns == NEVER or zone.end_ns == zone.start_ns)
            if fits and parent.depth < zone.depth:
                zone.sublane, zone.level = parent.sublane, (parent.level + 1) % self.most_levels
        if not zone.level:
            zone.sublane = self.free_times.first_free(zone.start_ns)
            self.free_times.occupy(zone.sublane, NEVER)
            if self.first_of_lane + zone.sublane == self.sublane_lanes.size // 4:
                self.sublane_lanes.append_int32(self.lane)
        cython.cast(cython.pointer[Open], self.stack.extend(cython.sizeof(Open)))[0] = zone
        return self.first_of_lane + zone.sublane

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(-1, check=False)
    def close(self) -> cython.int:
        zone: Open = self.top()[0]
        self.stack.size -= cython.sizeof(Open)
        if zone.level:
            self.top().free_ns = zone.end_ns
        else:
            self.free_times.occupy(zone.sublane, zone.end_ns)
        return 0
