# mypy: disable-error-code="valid-type, untyped-decorator, attr-defined, index"
"""The call tree of a row group: indexed as it is written, and derived again as it is read.

The file stores neither parents nor self times. Rows are in call order, so a zone's parent is the last zone one
level up that can hold others, and both directions walk the rows with the same stack of open zones.
"""

from typing import Any, NamedTuple

import cython
import numpy as np
from cython.cimports.libc.stdint import int8_t, int32_t, int64_t, uint8_t, uint64_t
from cython.cimports.libc.string import memset
from cython.cimports.zonestore.native._buffers import Buffer
from cython.cimports.zonestore.native._maps import Numbering, number_of

from zonestore.model import times
from zonestore.store import tables

NO_START = cython.declare(int64_t, times.NO_START)
EARLIEST = cython.declare(int64_t, times.EARLIEST)
LATEST = cython.declare(int64_t, times.LATEST)
OPEN = cython.declare(int64_t, times.OPEN)
LOST = cython.declare(int64_t, times.LOST)

# A zone on the stack. The run is the last stretch of it that its children covered. `cover_row` is the row in which
# this group adds up what they cover, and `overlap_row` its row of `overlaps`; either is -1 while there is none.
Open = cython.struct(
    id=int64_t,
    start=int64_t,
    end=int64_t,
    run_start=int64_t,
    run_end=int64_t,
    covered=int64_t,
    path=int64_t,
    cover_row=int64_t,
    overlap_row=int64_t,
)
OPEN_ZONE = np.dtype(
    [
        (name, "i8")
        for name in ("id", "start", "end", "run_start", "run_end", "covered", "path", "cover_row", "overlap_row")
    ]
)

# Rows of the tables `carried` and `overlaps`.
Carried = cython.struct(
    id=int64_t, depth=int64_t, start=int64_t, end=int64_t, run_start=int64_t, run_end=int64_t, covered=int64_t
)
CARRIED = np.dtype([(name, "i8") for name in tables.CARRIED.names])
Overlap = cython.struct(id=int64_t, path=int64_t, start=int64_t, end=int64_t, ceded_start=int64_t, ceded_end=int64_t)
OVERLAP = np.dtype([(name, "i8") for name in tables.OVERLAPS.names])

# A row of the tables `totals` and `paths`. `slot` is its place among the paths of the last group that had it.
Path = cython.struct(
    count=int64_t,
    linked=int64_t,
    total=int64_t,
    self_total=int64_t,
    shortest=int64_t,
    longest=int64_t,
    self_squares=cython.double,
    parent=int32_t,
    lane=int32_t,
    label=int32_t,
    depth=int32_t,
    ending=int32_t,
    slot=int32_t,
)
PATH = np.dtype(
    [(name, "i8") for name in ("count", "linked", "total_ns", "self_ns", "min_ns", "max_ns")]
    + [("self_squares", "f8")]
    + [(name, "i4") for name in ("parent_id", "lane_id", "label_id", "depth", "ending", "slot")]
)

# A path that a row group has, with its longest zone there.
Present = cython.struct(path=int32_t, label=int32_t, longest=int64_t)
PRESENT = np.dtype([("path_id", "i4"), ("label_id", "i4"), ("max_ns", "i8")])


class GroupIndex(NamedTuple):
    # For each zone: its path, and that path's row in `present`.
    paths: Any
    slots: Any
    present: Any
    carried: Any
    start_ns: int
    end_ns: int


class Walked(NamedTuple):
    parents: Any
    # The time that children in this group cover: of each of its zones, and of each carried zone.
    covered_ns: Any
    carried_covered_ns: Any


class TreeError(ValueError):
    """The zones that are to be written form no tree."""


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def cover(parent: cython.pointer[Open], start: int64_t, end: int64_t) -> int64_t:
    """Returns how much of its parent a child covers that the children just before it did not."""
    start, end = max(start, parent.start), min(end, parent.end)
    if end <= start:
        return 0
    shared: int64_t = min(end, parent.run_end) - max(start, parent.run_start)
    if shared < 0:
        parent.run_start, parent.run_end = start, end
        return end - start
    parent.run_start, parent.run_end = min(start, parent.run_start), max(end, parent.run_end)
    return end - start - shared


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def push(zone: cython.pointer[Open], id: int64_t, start: int64_t, end: int64_t) -> cython.void:
    zone.id, zone.start, zone.end = id, start, end
    zone.run_start, zone.run_end, zone.covered, zone.cover_row, zone.overlap_row = EARLIEST, EARLIEST, 0, -1, -1


@cython.final
@cython.cclass
class Indexer:
    """Gives each zone its call path, and adds up each path's zones, one row group after another."""

    paths: Buffer
    path_ids: Numbering
    overlaps: Buffer
    stack: Buffer
    height: int64_t
    lane: int32_t
    next_id: int64_t
    all_ns: int64_t
    # The latest end of this lane's zones that left the stack before it.
    overlapped_until: int64_t

    def __cinit__(self) -> None:
        self.paths, self.path_ids, self.overlaps, self.stack = Buffer(), Numbering(), Buffer(), Buffer()
        self.lane = -1

    @cython.cfunc
    @cython.inline
    @cython.nogil
    @cython.exceptval(check=False)
    def path(self, id: int64_t) -> cython.pointer[Path]:
        return cython.cast(cython.pointer[Path], self.paths.data) + id

    @cython.cfunc
    @cython.inline
    @cython.nogil
    @cython.exceptval(check=False)
    def open_at(self, depth: int64_t) -> cython.pointer[Open]:
        return cython.cast(cython.pointer[Open], self.stack.data) + depth

    @cython.cfunc
    @cython.inline
    @cython.nogil
    @cython.exceptval(-1, check=False)
    def intern(self, parent: int32_t, label: int32_t, depth: int32_t, ending: int32_t) -> int32_t:
        above: int64_t = parent if parent >= 0 else -1 - self.lane
        known: int32_t = self.path_ids.count
        id: int32_t = number_of(
            self.path_ids, cython.cast(uint64_t, above) << 33 | cython.cast(uint64_t, label) << 2 | -ending
        )
        if id == known:
            memset(self.paths.extend(cython.sizeof(Path)), 0, cython.sizeof(Path))
            path: cython.pointer[Path] = self.path(id)
            path.parent, path.lane, path.label, path.depth, path.ending = parent, self.lane, label, depth, ending
        return id

    @cython.cfunc
    @cython.inline
    @cython.nogil
    @cython.exceptval(check=False)
    def add_self(self, path: int64_t, self_ns: int64_t) -> cython.void:
        if self_ns > 0:
            self.path(path).self_total += self_ns
            self.path(path).self_squares += cython.cast(cython.double, self_ns) * self_ns

    @cython.cfunc
    @cython.inline
    @cython.nogil
    @cython.exceptval(check=False)
    def close_to(self, height: int64_t) -> cython.void:
        while self.height > height:
            self.height -= 1
            zone: cython.pointer[Open] = self.open_at(self.height)
            self.add_self(zone.path, zone.end - zone.start - zone.covered)

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(-1, check=False)
    def overlap_row_of(self, zone: cython.pointer[Open]) -> int64_t:
        """The zone's row of `overlaps`, which is added if there is none."""
        if zone.overlap_row < 0:
            zone.overlap_row = self.overlaps.size // cython.sizeof(Overlap)
            added: Overlap = Overlap(
                id=zone.id, path=zone.path, start=zone.start, end=zone.end, ceded_start=zone.end, ceded_end=zone.end
            )
            self.overlaps.append(cython.address(added), cython.sizeof(Overlap))
        return zone.overlap_row

    @cython.cfunc
    @cython.inline
    @cython.nogil
    @cython.exceptval(-1, check=False)
    def take_over(self, depth: int64_t, start: int64_t, end: int64_t) -> cython.int:
        """Takes a new zone's time from the self time of those that it pushes off the stack while they still last."""
        level: int64_t
        for level in range(depth, self.height):
            zone: cython.pointer[Open] = self.open_at(level)
            if zone.start <= start < zone.end and start < end:
                row: int64_t = self.overlap_row_of(zone)
                overlap: cython.pointer[Overlap] = cython.cast(cython.pointer[Overlap], self.overlaps.data) + row
                overlap.ceded_end = min(end, zone.end)
                overlap.ceded_start = min(max(start, zone.run_end), overlap.ceded_end)
                zone.covered += overlap.ceded_end - overlap.ceded_start
                self.overlapped_until = max(self.overlapped_until, zone.end)
        return 0

    def index(
        self,
        lanes: cython.const[int32_t][::1],
        labels: cython.const[int32_t][::1],
        depths: cython.const[int32_t][::1],
        starts: cython.const[int64_t][::1],
        durations: cython.const[int64_t][::1],
        launchers: cython.const[int64_t][::1],
        leaf_labels: cython.const[uint8_t][::1],
        thread_lanes: cython.const[uint8_t][::1],
    ) -> GroupIndex:
        """Indexes one row group. `launchers` is negative for a zone without one, or is empty.

        In `thread_lanes`, each moment is the self time of one zone.
        """
        size: int64_t = lanes.shape[0]
        paths: int32_t[::1] = np.empty(size, np.int32)
        slots: int32_t[::1] = np.empty(size, np.int32)
        present: Present[::1] = np.empty(size, PRESENT)
        carried: Carried[::1] = np.empty(min(size, self.height), CARRIED)
        present_count: int32_t = 0
        carried_count: int64_t = 0
        earliest: int64_t = LATEST
        latest: int64_t = EARLIEST
        row: int64_t
        with cython.nogil:
            for row in range(self.height):
                self.open_at(row).cover_row = -1
            for row in range(size):
                label: int32_t = labels[row]
                depth: int32_t = depths[row]
                if lanes[row] != self.lane:
                    self.close_to(0)
                    self.lane, self.overlapped_until = lanes[row], EARLIEST
                if self.lane < 0 or self.lane >= thread_lanes.shape[0]:
                    raise TreeError("a zone has an unknown lane")
                if depth < 0 or depth > self.height or label < 0 or label >= leaf_labels.shape[0]:
                    raise TreeError("a zone has no parent at the depth above it, or an unknown label")
                start: int64_t = starts[row]
                duration: int64_t = max(durations[row], 0)
                ending: int32_t = min(durations[row], 0)
                if start != NO_START:
                    earliest = min(earliest, start)
                    latest = max(latest, LATEST if ending == OPEN else start + duration)

                parent_path: int32_t = -1
                if depth:
                    parent: cython.pointer[Open] = self.open_at(depth - 1)
                    parent_path = parent.path
                    if parent.id < self.next_id and parent.cover_row < 0:
                        carried[carried_count] = Carried(
                            id=parent.id,
                            depth=depth - 1,
                            start=parent.start,
                            end=parent.end,
                            run_start=parent.run_start,
                            run_end=parent.run_end,
                            covered=0,
                        )
                        parent.cover_row = carried_count
                        carried_count += 1
                    covered: int64_t = cover(parent, start, start + duration)
                    parent.covered += covered
                    if parent.cover_row >= 0:
                        carried[parent.cover_row].covered += covered

                id: int32_t = self.intern(parent_path, label, depth, ending)
                path: cython.pointer[Path] = self.path(id)
                if path.slot >= present_count or present[path.slot].path != id:
                    path.slot = present_count
                    present[present_count] = Present(path=id, label=label, longest=0)
                    present_count += 1
                paths[row], slots[row] = id, path.slot
                in_group: cython.pointer[Present] = cython.address(present[path.slot])
                in_group.longest = max(in_group.longest, duration)
                path.shortest = min(path.shortest, duration) if path.count else duration
                path.longest = max(path.longest, duration)
                path.count += 1
                path.total += duration
                if launchers.shape[0] and launchers[row] >= 0:
                    path.linked += 1
                self.all_ns += duration
                if self.all_ns < 0:
                    raise OverflowError("the durations add up to more than 292 years")

                if leaf_labels[label] or ending == LOST:
                    self.add_self(id, duration)
                    continue
                if thread_lanes[self.lane]:
                    self.take_over(depth, start, LATEST if ending == OPEN else start + duration)
                self.close_to(depth)
                if self.stack.size == depth * cython.cast(int64_t, cython.sizeof(Open)):
                    self.stack.extend(cython.sizeof(Open))
                zone: cython.pointer[Open] = self.open_at(depth)
                push(zone, self.next_id + row, start, start + duration)
                zone.path = id
                self.height += 1
                if start < self.overlapped_until and duration:
                    self.overlap_row_of(zone)
        self.next_id += size
        return GroupIndex(
            paths=paths.base,
            slots=slots.base,
            present=present.base[:present_count].copy(),
            carried=carried.base[:carried_count].copy(),
            start_ns=earliest,
            end_ns=latest,
        )

    def finish(self) -> tuple[Any, Any]:
        """Hands over the arrays of `PATH` and of `OVERLAP`, and starts afresh."""
        self.close_to(0)
        self.path_ids = Numbering()
        overlaps = self.overlaps.detach(OVERLAP)
        return self.paths.detach(PATH), overlaps[np.argsort(overlaps["id"])]


def derive(
    first_id: int64_t,
    paths: cython.const[int32_t][::1],
    starts: cython.const[int64_t][::1],
    durations: cython.const[int64_t][::1],
    path_depths: cython.const[int32_t][::1],
    path_holds: cython.const[int8_t][::1],
    levels: int64_t,
    carried: cython.const[Carried][::1],
    since: int64_t,
    until: int64_t,
    first: int64_t,
    end_row: int64_t,
) -> Walked:
    """Only time between `since` and `until` counts. All paths are less than `levels` deep.

    The answer is for the rows from `first` up to `end_row`. It is right for the carried zones only if those are all.
    """
    size: int64_t = paths.shape[0]
    parents: int64_t[::1] = np.empty(size, np.int64)
    # The carried zones follow the group's own.
    covered: int64_t[::1] = np.zeros(size + carried.shape[0], np.int64)
    stack: Open[::1] = np.zeros(levels, OPEN_ZONE)
    zone: cython.pointer[Open]
    row: int64_t
    with cython.nogil:
        for row in range(carried.shape[0]):
            earlier: Carried = carried[row]
            zone = cython.address(stack[earlier.depth])
            push(zone, earlier.id, max(earlier.start, since), min(earlier.end, until))
            zone.run_start, zone.run_end, zone.cover_row = earlier.run_start, earlier.run_end, size + row
        for row in range(first):
            if path_holds[paths[row]]:
                stack[path_depths[paths[row]]].id = first_id + row
        shallowest: int64_t = levels
        for row in range(first, size):
            depth: int32_t = path_depths[paths[row]]
            holds: cython.bint = path_holds[paths[row]]
            if row < end_row:
                shallowest = min(shallowest, depth)
            elif depth <= shallowest and holds:
                break
            start: int64_t = max(starts[row], since)
            end: int64_t = min(starts[row] + max(durations[row], 0), until)
            parents[row] = -1
            if depth:
                zone = cython.address(stack[depth - 1])
                parents[row] = zone.id
                covered[zone.cover_row] += cover(zone, start, end)
            if holds:
                zone = cython.address(stack[depth])
                push(zone, first_id + row, start, end)
                zone.cover_row = row
    return Walked(parents.base, covered.base[:size], covered.base[size:])
