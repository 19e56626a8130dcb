# mypy: disable-error-code="valid-type, untyped-decorator, attr-defined, index, has-type"
"""Gives each zone its call path as it is written, and adds up each path's figures.

Row groups must take turns here, so this loop bounds the speed of an import on many cores.
"""

from typing import Any, NamedTuple

import cython
import numpy as np
from cython.cimports.libc.stdint import INT32_MAX, INT64_MAX, int8_t, int32_t, int64_t, uint8_t, uint64_t
from cython.cimports.libc.string import memset
from cython.cimports.zonestore.native._buffers import Buffer
from cython.cimports.zonestore.native._maps import Numbering, bucket_of, number_of
from cython.cimports.zonestore.store.open_zones import Carried, Open, cover, push, squares_gained

from zonestore.model import times
from zonestore.store import tables
from zonestore.store._tree import CARRIED

NO_START = cython.declare(int64_t, times.NO_START)
EARLIEST = cython.declare(int64_t, times.EARLIEST)
LATEST = cython.declare(int64_t, times.LATEST)
OPEN = cython.declare(int64_t, times.OPEN)
LOST = cython.declare(int64_t, times.LOST)

# A row of the table `overlaps`.
Overlap = cython.struct(id=int64_t, path=int64_t, start=int64_t, end=int64_t, ceded_start=int64_t, ceded_end=int64_t)
OVERLAP = np.dtype([(name, "i8") for name in tables.OVERLAPS.names])

# What the tables `totals` and `paths` are made from. `above` is the parent, or for a root -1 less its lane. `step` is
# the label and the ending. `slot` is its place among the paths of the row group in work, or -1.
Path = cython.struct(
    count=int64_t,
    total=int64_t,
    self_total=int64_t,
    shortest=int64_t,
    longest=int64_t,
    self_squares=cython.double,
    excess_squares=cython.double,
    above=int32_t,
    step=int32_t,
    slot=int32_t,
    last_child=int32_t,
    earlier_sibling=int32_t,
    depth=int32_t,
)
_FIGURES = [(name, "i8") for name in ("count", "total_ns", "self_ns", "min_ns", "max_ns")]
_FIGURES += [("self_squares", "f8"), ("excess_squares", "f8")]
_PATH = np.dtype(
    _FIGURES + [(name, "i4") for name in ("above", "step", "slot", "last_child", "earlier_sibling", "depth")]
)
ENDING_BITS = cython.declare(cython.int, 2)
# A hash table of millions of paths would miss the cache at each zone. So beyond this many, the first few children of a
# path are found in a list, which lies close to it.
HASHED_PARENTS = cython.declare(int32_t, 1 << 15)
LISTED_CHILDREN = cython.declare(cython.int, 4)

# A path that a row group has, with its longest zone there.
Present = cython.struct(path=int32_t, label=int32_t, longest=int64_t)
PRESENT = np.dtype([("path_id", "i4"), ("label_id", "i4"), ("max_ns", "i8")])

# The columns of a row group, and what is made of them.
Rows = cython.struct(
    labels=cython.pointer[cython.const[int32_t]],
    depths=cython.pointer[cython.const[int32_t]],
    starts=cython.pointer[cython.const[int64_t]],
    durations=cython.pointer[cython.const[int64_t]],
    leaf_labels=cython.pointer[cython.const[uint8_t]],
    label_count=int64_t,
    callers=cython.pointer[cython.const[int32_t]],
    slots=cython.pointer[int32_t],
    present=cython.pointer[Present],
    present_count=int32_t,
    first_start=int64_t,
    last_start=int64_t,
    last_end=int64_t,
    all_timed=cython.bint,
)


# A frame of a recorded stack, with the path that it has in the lane in which it was last met.
Call = cython.struct(label=int32_t, caller=int32_t, lane=int32_t, path=int32_t)
_CALL = np.dtype([(name, "i4") for name in ("label", "caller", "lane", "path")])


class GroupIndex(NamedTuple):
    # For each zone, its path's row in `present`.
    slots: Any
    present: Any
    carried: Any
    start_ns: int
    last_start_ns: int
    end_ns: int
    # Whether each zone has a start and a duration.
    all_timed: bool


class TreeError(ValueError):
    """The zones that are to be written form no tree."""


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def add_self(path: cython.pointer[Path], self_ns: int64_t) -> cython.void:
    self_ns = max(self_ns, 0)
    path.self_total += self_ns
    path.self_squares += cython.cast(cython.double, self_ns) * self_ns


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def key_of(above: int64_t, step: int32_t) -> uint64_t:
    return cython.cast(uint64_t, above) << 32 | step


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def widen(rows: cython.pointer[Rows], start: int64_t, reach: int64_t) -> cython.void:
    if start != NO_START:
        rows.first_start, rows.last_start = min(rows.first_start, start), max(rows.last_start, start)
        rows.last_end = max(rows.last_end, reach)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def counted(
    rows: cython.pointer[Rows], path: cython.pointer[Path], id: int32_t, label: int32_t, duration: int64_t
) -> int32_t:
    """Adds a row to its path, and returns the path's slot."""
    if path.slot < 0:
        rows.present[rows.present_count] = Present(path=id, label=label, longest=path.longest)
        path.slot, path.longest = rows.present_count, 0
        rows.present_count += 1
    path.excess_squares += squares_gained(path.count, path.total, path.shortest, duration)
    path.shortest, path.longest = min(path.shortest, duration), max(path.longest, duration)
    path.count += 1
    path.total += duration
    return path.slot


@cython.final
@cython.cclass
class Indexer:
    """A zone stays in the stack's memory until another takes its place. Only then is its self time added."""

    paths: Buffer
    path_count: int32_t
    # The paths that are not in a list: their keys, and by the number of each its id.
    keys: Numbering
    ids: Buffer
    overlaps: Buffer
    carried: Buffer
    stack: Buffer
    height: int64_t
    lane: int32_t
    first_id: int64_t
    all_ns: int64_t
    # The latest ends of this lane's zones that outlast their parent, and of those that left the stack before their end.
    protrudes_until: int64_t
    overlapped_until: int64_t
    calls: Call[::1]
    climbed: Buffer

    def __cinit__(self) -> None:
        self.paths, self.keys, self.ids, self.overlaps = Buffer(), Numbering(), Buffer(), Buffer()
        self.carried, self.stack = Buffer(), Buffer()
        self.lane = -1
        self.calls, self.climbed = np.empty(0, _CALL), Buffer()

    def take_calls(self, labels: Any, callers: Any) -> None:
        if ((callers < -1) | (callers >= np.arange(len(callers))) | (labels < 0)).any():
            raise TreeError("a frame of a stack does not follow its caller")
        calls = np.empty(len(labels), _CALL)
        calls["label"], calls["caller"], calls["lane"] = labels, callers, -1
        self.calls = calls

    def index(
        self,
        lanes: cython.const[int32_t][::1],
        lane_rows: cython.const[int64_t][::1],
        labels: cython.const[int32_t][::1],
        depths: cython.const[int32_t][::1],
        starts: cython.const[int64_t][::1],
        durations: cython.const[int64_t][::1],
        leaf_labels: cython.const[uint8_t][::1],
        thread_lanes: cython.const[uint8_t][::1],
        callers: cython.const[int32_t][::1] = None,
    ) -> GroupIndex:
        """Indexes one row group: some lanes in turn, each with this many rows.

        In `thread_lanes`, each moment is the self time of one zone. Rows with `callers` never hold each other.
        """
        size: int64_t = labels.shape[0]
        if not depths.shape[0] == starts.shape[0] == durations.shape[0] == np.sum(lane_rows) == size:
            raise IndexError("the columns differ in length")
        if callers is not None and callers.shape[0] != size:
            raise IndexError("the columns differ in length")
        if not 0 < leaf_labels.shape[0] < 1 << (31 - ENDING_BITS) or np.min(lane_rows) < 0:
            raise TreeError("a zone has an unknown label or lane")
        slots: int32_t[::1] = np.empty(size, np.int32)
        present: Present[::1] = np.empty(size, PRESENT)
        rows: Rows = Rows(
            labels=cython.address(labels[0]),
            depths=cython.address(depths[0]),
            starts=cython.address(starts[0]),
            durations=cython.address(durations[0]),
            leaf_labels=cython.address(leaf_labels[0]),
            label_count=leaf_labels.shape[0],
            callers=cython.NULL,
            slots=cython.address(slots[0]),
            present=cython.address(present[0]),
            present_count=0,
            first_start=LATEST,
            last_start=EARLIEST,
            last_end=EARLIEST,
            all_timed=True,
        )
        if callers is not None:
            rows.callers = cython.address(callers[0])
        first: int64_t = 0
        at: int64_t
        with cython.nogil:
            for at in range(self.height):
                self.open_at(at).cover_row = -1
            for at in range(lanes.shape[0]):
                if not 0 <= lanes[at] < thread_lanes.shape[0]:
                    raise TreeError("a zone has an unknown lane")
                if lanes[at] != self.lane:
                    self.close_all()
                    self.lane = lanes[at]
                if rows.callers:
                    self.index_flat(cython.address(rows), first, first + lane_rows[at])
                else:
                    self.index_lane(cython.address(rows), first, first + lane_rows[at], thread_lanes[self.lane])
                first += lane_rows[at]
            for at in range(rows.present_count):
                path: cython.pointer[Path] = self.path(rows.present[at].path)
                rows.present[at].longest, path.longest = path.longest, max(path.longest, rows.present[at].longest)
                path.slot = -1
        self.first_id += size
        return GroupIndex(
            slots=slots.base,
            present=present.base[: rows.present_count].copy(),
            carried=self.carried.take(CARRIED),
            start_ns=rows.first_start,
            last_start_ns=rows.last_start,
            end_ns=rows.last_end,
            all_timed=rows.all_timed,
        )

    def finish(self) -> tuple[dict[str, Any], Any]:
        """The columns of `paths` and `totals` other than `linked`, and the array of `OVERLAP`. It starts afresh."""
        self.close_all()
        parents: int32_t[::1] = np.empty(self.path_count, np.int32)
        lanes: int32_t[::1] = np.empty(self.path_count, np.int32)
        labels: int32_t[::1] = np.empty(self.path_count, np.int32)
        endings: int8_t[::1] = np.empty(self.path_count, np.int8)
        id: int32_t
        with cython.nogil:
            for id in range(self.path_count):
                path: cython.pointer[Path] = self.path(id)
                parents[id], lanes[id] = max(path.above, -1), lanes[path.above] if path.above >= 0 else -1 - path.above
                path.shortest = min(path.shortest, path.longest)
                labels[id], endings[id] = path.step >> ENDING_BITS, -(path.step & ((1 << ENDING_BITS) - 1))
        paths, overlaps = self.paths.detach(_PATH), self.overlaps.detach(OVERLAP)
        self.path_count, self.keys, self.ids = 0, Numbering(), Buffer()
        columns = {name: paths[name] for name in (*dict(_FIGURES), "depth")}
        columns |= {"parent_id": parents.base, "lane_id": lanes.base, "label_id": labels.base, "ending": endings.base}
        return columns, overlaps[np.argsort(overlaps["id"])]

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(-1, check=False)
    def index_lane(
        self, shared: cython.pointer[Rows], first: int64_t, end_row: int64_t, is_thread: cython.bint
    ) -> cython.int:
        """While a group is in work, `longest` of a path is that within the group, and `present` has the one before."""
        # As locals, these can stay in registers.
        rows: Rows = shared[0]
        height: int64_t = self.height
        all_ns: int64_t = self.all_ns
        first_id: int64_t = self.first_id
        row: int64_t
        for row in range(first, end_row):
            label: int32_t = rows.labels[row]
            depth: int64_t = rows.depths[row]
            if not (0 <= depth <= height and 0 <= label < rows.label_count):
                raise TreeError("a zone has no parent at the depth above it, or an unknown label")
            start: int64_t = rows.starts[row]
            duration: int64_t = rows.durations[row]
            ending: int64_t = 0
            if duration < 0 or start == NO_START:
                ending, duration, rows.all_timed = min(duration, 0), max(duration, 0), False
            end: int64_t = start + duration
            reach: int64_t = LATEST if ending == OPEN else end
            widen(cython.address(rows), start, reach)

            above: int64_t = -1 - self.lane
            protrudes: cython.bint = False
            if depth:
                parent: cython.pointer[Open] = self.open_at(depth - 1)
                above, protrudes = parent.path, end > parent.end
                if parent.id < first_id:
                    self.cover_earlier(parent, depth - 1, start, end)
                else:
                    parent.covered += cover(parent, start, end)

            step: int32_t = label << ENDING_BITS | -ending
            number: int32_t = bucket_of(self.keys, key_of(above, step))[0] if above < HASHED_PARENTS else 0
            id: int32_t = self.id_of(number - 1) if number else self.find_path(above, step, depth)
            path: cython.pointer[Path] = self.path(id)
            rows.slots[row] = counted(cython.address(rows), path, id, label, duration)
            all_ns += duration
            if all_ns < 0:
                raise OverflowError("the durations add up to more than 292 years")

            if rows.leaf_labels[label] or ending == LOST:
                add_self(path, duration)
                continue
            if self.stack.size == depth * cython.cast(int64_t, cython.sizeof(Open)):
                memset(self.stack.extend(cython.sizeof(Open)), 0, cython.sizeof(Open))
            zone: cython.pointer[Open] = self.open_at(depth)
            if (start < zone.end or start < self.protrudes_until) and is_thread:
                self.take_over(depth, height, start, reach)
            add_self(self.path(zone.path), zone.end - zone.start - zone.covered)
            push(zone, first_id + row, start, end)
            zone.path, height = id, depth + 1
            if protrudes:
                self.protrudes_until = max(self.protrudes_until, end)
            if start < self.overlapped_until and duration:
                self.overlap_row_of(zone)
        shared[0], self.height, self.all_ns = rows, height, all_ns
        return 0

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(-1, check=False)
    def index_flat(self, rows: cython.pointer[Rows], first: int64_t, end_row: int64_t) -> cython.int:
        """Blocks of memory live side by side, so their durations may add up to more than a total can hold."""
        row: int64_t
        for row in range(first, end_row):
            label: int32_t = rows.labels[row]
            if not 0 <= label < rows.label_count:
                raise TreeError("a row has an unknown label")
            start: int64_t = rows.starts[row]
            ending: int64_t = min(rows.durations[row], 0)
            duration: int64_t = max(rows.durations[row], 0)
            rows.all_timed &= not ending and start != NO_START
            widen(rows, start, LATEST if ending == OPEN else start + duration)
            id: int32_t = self.below(self.path_of_call(rows.callers[row], rows), label << ENDING_BITS | -ending)
            path: cython.pointer[Path] = self.path(id)
            rows.slots[row] = counted(rows, path, id, label, duration)
            add_self(path, duration)
            if path.total < 0 or path.total == INT64_MAX:
                path.total = path.self_total = INT64_MAX
                path.self_squares = path.excess_squares = 0
        return 0

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(-2, check=False)
    def path_of_call(self, call: int32_t, rows: cython.pointer[Rows]) -> int32_t:
        """-1 for none."""
        while call >= 0 and self.calls[call].lane != self.lane:
            self.climbed.append_int32(call)
            call = self.calls[call].caller
        id: int32_t = self.calls[call].path if call >= 0 else -1
        while self.climbed.size:
            self.climbed.size -= cython.sizeof(int32_t)
            call = cython.cast(cython.pointer[int32_t], self.climbed.data + self.climbed.size)[0]
            if self.calls[call].label >= rows.label_count:
                raise TreeError("a frame of a stack has an unknown label")
            id = self.below(id, self.calls[call].label << ENDING_BITS)
            self.calls[call].lane, self.calls[call].path = self.lane, id
        return id

    @cython.cfunc
    @cython.inline
    @cython.nogil
    @cython.exceptval(-1, check=False)
    def below(self, parent: int32_t, step: int32_t) -> int32_t:
        if parent < 0:
            return self.find_path(-1 - self.lane, step, 0)
        return self.find_path(parent, step, self.path(parent).depth + 1)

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
    @cython.nogil
    @cython.exceptval(-1, check=False)
    def find_path(self, above: int32_t, step: int32_t, depth: int32_t) -> int32_t:
        """Adds it, if it is new."""
        listed: cython.int = 0 if above >= HASHED_PARENTS else LISTED_CHILDREN
        id: int32_t = self.path(above).last_child if not listed else -1
        while id >= 0:
            if self.path(id).step == step:
                return id
            id, listed = self.path(id).earlier_sibling, listed + 1
        if listed == LISTED_CHILDREN:
            known: int32_t = self.keys.count
            number: int32_t = number_of(self.keys, key_of(above, step))
            if number < known:
                return self.id_of(number)
            self.ids.append_int32(self.path_count)
        if self.path_count == INT32_MAX:
            raise MemoryError
        path: cython.pointer[Path] = cython.cast(cython.pointer[Path], self.paths.extend(cython.sizeof(Path)))
        memset(path, 0, cython.sizeof(Path))
        path.above, path.step, path.depth = above, step, depth
        path.shortest, path.slot, path.last_child = LATEST, -1, -1
        if listed < LISTED_CHILDREN:
            path.earlier_sibling, self.path(above).last_child = self.path(above).last_child, self.path_count
        self.path_count += 1
        return self.path_count - 1

    @cython.cfunc
    @cython.inline
    @cython.nogil
    @cython.exceptval(check=False)
    def id_of(self, number: int32_t) -> int32_t:
        return cython.cast(cython.pointer[int32_t], self.ids.data)[number]

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(-1, check=False)
    def cover_earlier(self, parent: cython.pointer[Open], depth: int64_t, start: int64_t, end: int64_t) -> cython.int:
        """For a parent in an earlier row group, which gets a row of `carried`."""
        if parent.cover_row < 0:
            parent.cover_row = self.carried.size // cython.sizeof(Carried)
            added: Carried = Carried(
                id=parent.id,
                depth=depth,
                start=parent.start,
                end=parent.end,
                run_start=parent.run_start,
                run_end=parent.run_end,
                covered=0,
            )
            self.carried.append(cython.address(added), cython.sizeof(Carried))
        covered: int64_t = cover(parent, start, end)
        parent.covered += covered
        cython.cast(cython.pointer[Carried], self.carried.data)[parent.cover_row].covered += covered
        return 0

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def close_all(self) -> cython.void:
        level: int64_t
        for level in range(self.stack.size // cython.cast(int64_t, cython.sizeof(Open))):
            zone: cython.pointer[Open] = self.open_at(level)
            add_self(self.path(zone.path), zone.end - zone.start - zone.covered)
        self.stack.size = self.height = 0
        self.protrudes_until = self.overlapped_until = EARLIEST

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
    @cython.nogil
    @cython.exceptval(-1, check=False)
    def take_over(self, depth: int64_t, height: int64_t, start: int64_t, end: int64_t) -> cython.int:
        """Takes a new zone's time from the self time of those that it pushes off the stack while they still last."""
        level: int64_t
        for level in range(depth, height):
            zone: cython.pointer[Open] = self.open_at(level)
            if zone.start <= start < zone.end and start < end:
                row: int64_t = self.overlap_row_of(zone)
                overlap: cython.pointer[Overlap] = cython.cast(cython.pointer[Overlap], self.overlaps.data) + row
                overlap.ceded_end = min(end, zone.end)
                overlap.ceded_start = min(max(start, zone.run_end), overlap.ceded_end)
                zone.covered += overlap.ceded_end - overlap.ceded_start
                self.overlapped_until = max(self.overlapped_until, zone.end)
        return 0
