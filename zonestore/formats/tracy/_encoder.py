# mypy: disable-error-code="valid-type, untyped-decorator, attr-defined, index, has-type"
"""Lays zones out on timelines that Tracy accepts, and encodes them.

On a timeline siblings are in order and apart, and children lie within their parent. A zone that does not fit under
its parent becomes a root of the first timeline of its lane that is free, and takes its children along.
That is the rule of `_sublanes`, but Tracy also keeps zones without a start, and those without an end fit anywhere.
"""

from typing import Any

import cython
import numpy as np
from cython.cimports.libc.stdint import int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t
from cython.cimports.libc.stdlib import calloc, free, realloc
from cython.cimports.libc.string import memcpy
from cython.cimports.zonestore.native._buffers import Buffer

from zonestore.formats.tracy import layout
from zonestore.model import times
from zonestore.model.errors import OutputError

LATEST = cython.declare(int64_t, times.LATEST)
NEVER = cython.declare(int64_t, layout.NEVER)
# Each timeline has a thread, and threads are numbered from 1 in 16 bits.
MOST_TIMELINES = cython.declare(int32_t, 65535)
MOST_LEVELS = cython.declare(int64_t, layout.MOST_LEVELS)
NONE = cython.declare(int32_t, -1)
TOO_MANY = "Tracy holds at most 65,535 threads, and these tracks and their overlaps need more; select fewer zones"

# What is the same for all zones of a call path.
Path = cython.struct(lane=int32_t, depth=int32_t, location=uint16_t, holds=uint16_t)
PATH = np.dtype([("lane", "i4"), ("depth", "i4"), ("location", "u2"), ("holds", "u2")])

# When and by which thread a GPU zone was recorded. Thread 0 stands for the timeline's own.
Recording = cython.struct(start=int64_t, end=int64_t, thread=int32_t, query_id=int32_t)
RECORDING = np.dtype([("start_ns", "i8"), ("end_ns", "i8"), ("thread", "i4"), ("query_id", "i4")])

Timeline = cython.struct(
    data=cython.p_uchar,  # the records since the last `drain`
    size=int64_t,
    room=int64_t,
    offset=int64_t,  # where the last `drain` put them
    time=int64_t,  # the running times
    cpu_time=int64_t,
    free_from=int64_t,  # the last time that is known
    top=int64_t,  # the innermost open zone's place on the stack
    levels=int64_t,  # how many zones are open
    lane=int64_t,
    roots=int64_t,
    zones=int64_t,
    parents=int64_t,
)

Open = cython.struct(
    timeline=int32_t,
    depth=int32_t,
    below=int64_t,  # the timeline's `top` before this zone
    end=int64_t,
    limit=int64_t,  # the latest end of a child
    children=int64_t,
    count_at=int64_t,  # where `children` belongs: in the timeline's data, or once drained in the file
    drained=cython.bint,
    recording=Recording,
)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(-1, check=False)
def put(timeline: cython.pointer[Timeline], value: uint64_t, width: cython.int) -> cython.int:
    if timeline.size + 8 > timeline.room:
        data: cython.p_void = realloc(timeline.data, 2 * timeline.room + 64)
        if not data:
            raise MemoryError
        timeline.data, timeline.room = cython.cast(cython.p_uchar, data), 2 * timeline.room + 64
    memcpy(timeline.data + timeline.size, cython.address(value), 8)
    timeline.size += width
    return 0


@cython.final
@cython.cclass
class Encoder:
    """Takes a lane after another, and appends the records of their timelines to `file`, a `Paged` of bytes."""

    file: object
    paths: cython.const[Path][::1]
    timelines: cython.pointer[Timeline]
    count: int32_t
    # For each timeline, the offset and size of each of its pieces in the file.
    extents: list  # type: ignore[type-arg]
    gpu: cython.bint
    lane: int32_t
    first_of_lane: int32_t
    first_undrained: int32_t
    # Where this lane's CPU zones go whose end is lost: Tracy's viewer takes them to hide what follows.
    lost: int32_t
    stack: Buffer
    height: int64_t
    late: Buffer

    def __init__(self, file: Any, paths: Any) -> None:
        self.file, self.paths, self.extents, self.lane = file, paths, [], NONE
        self.stack, self.late = Buffer(), Buffer()
        self.timelines = cython.cast(cython.pointer[Timeline], calloc(MOST_TIMELINES, cython.sizeof(Timeline)))
        if not self.timelines:
            raise MemoryError

    def __dealloc__(self) -> None:
        number: int32_t
        for number in range(self.count):
            free(self.timelines[number].data)
        free(self.timelines)

    def add(
        self,
        paths: cython.const[int64_t][::1],
        starts: cython.const[int64_t][::1],
        durations: cython.const[int64_t][::1],
        gives_way: cython.const[uint8_t][::1],
        extras: cython.const[uint32_t][::1],
        recordings: cython.const[Recording][::1],
    ) -> Any:
        """CPU zones come with `extras` and GPU zones with `recordings`; the other is empty.

        An unknown time is `NEVER`. Returns the number of each zone's thread, which is its timeline's plus 1.
        """
        threads: uint16_t[::1] = np.empty(paths.shape[0], np.uint16)
        gpu: cython.bint = recordings.shape[0] > 0
        recording: Recording = Recording(0, 0, 0, 0)
        row: int64_t
        with cython.nogil:
            for row in range(paths.shape[0]):
                path: cython.pointer[cython.const[Path]] = cython.address(self.paths[paths[row]])
                if path.lane != self.lane:
                    self.close_all()
                    self.lane, self.gpu, self.first_of_lane, self.lost = path.lane, gpu, self.count, NONE
                if gpu:
                    recording = recordings[row]
                end: int64_t = NEVER if durations[row] < 0 else starts[row] + durations[row]
                number: int32_t = self.place(path, starts[row], end, gives_way[row])
                self.open(number, path, starts[row], end, 0 if gpu else extras[row], recording)
                threads[row] = number + 1
                if not path.holds:
                    self.close()
        self.drain()
        return threads.base

    def finish(self) -> list[dict[str, Any]]:
        """For each timeline: its `lane`, how many `roots`, `zones` and `parents` it has, and its `extents`."""
        self.close_all()
        self.drain()
        done = []
        number: int32_t
        for number in range(self.count):
            timeline: cython.pointer[Timeline] = self.timelines + number
            counts = {"roots": timeline.roots, "zones": timeline.zones, "parents": timeline.parents}
            done.append({"lane": timeline.lane, "extents": self.extents[number]} | counts)
        return done

    def drain(self) -> None:
        self.extents += [[] for _ in range(len(self.extents), self.count)]
        number: int32_t
        for number in range(self.first_undrained, self.count):
            timeline: cython.pointer[Timeline] = self.timelines + number
            if timeline.size:
                timeline.offset = self.file.append(timeline.data[: timeline.size])
                self.extents[number].append((timeline.offset, timeline.size))
            free(timeline.data)
            timeline.data, timeline.size, timeline.room = cython.NULL, 0, 0
        self.first_undrained = self.first_of_lane
        for place in range(self.height):
            zone: cython.pointer[Open] = self.at(place)
            if not zone.drained:
                zone.count_at, zone.drained = self.timelines[zone.timeline].offset + zone.count_at, True
        # Only the low half of a GPU zone's count can be other than 0.
        for count_at, children in self.late.take(np.int64).reshape(-1, 2).tolist():
            self.file.put(count_at, children.to_bytes(4, "little"))

    @cython.cfunc
    @cython.inline
    @cython.nogil
    @cython.exceptval(check=False)
    def at(self, place: int64_t) -> cython.pointer[Open]:
        return cython.cast(cython.pointer[Open], self.stack.data) + place

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(-1, check=False)
    def new_timeline(self) -> int32_t:
        if self.count == MOST_TIMELINES:
            raise OutputError(TOO_MANY)
        self.timelines[self.count].lane, self.timelines[self.count].top = self.lane, NONE
        self.count += 1
        return self.count - 1

    @cython.cfunc
    @cython.inline
    @cython.nogil
    @cython.exceptval(-1, check=False)
    def place(
        self, path: cython.pointer[cython.const[Path]], start: int64_t, end: int64_t, gives_way: cython.bint
    ) -> int32_t:
        """Closes the zones that can have no more children, and chooses the timeline of this one."""
        # A zone that holds nothing does not end those around it: a later zone may still be their child.
        while self.height and self.at(self.height - 1).depth >= path.depth:
            if not path.holds and start != NEVER and start < self.at(self.height - 1).limit:
                break
            self.close()
        if end == NEVER and not path.holds and not self.gpu:
            if self.lost == NONE:
                self.lost = self.new_timeline()
            return self.lost
        timeline: cython.pointer[Timeline]
        if self.height and self.at(self.height - 1).depth < path.depth and not gives_way:
            parent: cython.pointer[Open] = self.at(self.height - 1)
            timeline = self.timelines + parent.timeline
            fits: cython.bint = start == NEVER or (timeline.free_from <= start and max(start, end) <= parent.limit)
            if fits and timeline.levels < MOST_LEVELS:
                return parent.timeline
        number: int32_t
        for number in range(self.first_of_lane, self.count):
            timeline = self.timelines + number
            if timeline.top == NONE and (start == NEVER or timeline.free_from <= start) and number != self.lost:
                return number
        return self.new_timeline()

    @cython.cfunc
    @cython.inline
    @cython.nogil
    @cython.exceptval(-1, check=False)
    def open(
        self,
        number: int32_t,
        path: cython.pointer[cython.const[Path]],
        start: int64_t,
        end: int64_t,
        extra: uint32_t,
        recording: Recording,
    ) -> cython.int:
        timeline: cython.pointer[Timeline] = self.timelines + number
        limit: int64_t = LATEST
        if timeline.top == NONE:
            timeline.roots += 1
        else:
            self.at(timeline.top).children += 1
            limit = self.at(timeline.top).limit
        timeline.zones += 1
        timeline.levels += 1
        timeline.free_from = max(timeline.free_from, start)
        if self.gpu:
            put(timeline, recording.start - timeline.cpu_time, 8)
            put(timeline, start - timeline.time, 8)
            # The location, and no call stack.
            put(timeline, path.location, 5)
            put(timeline, recording.thread or number + 1, 2)
        else:
            start = timeline.free_from if start == NEVER else start
            put(timeline, path.location, 2)
            put(timeline, start - timeline.time, 8)
            put(timeline, extra, 4)
        if self.stack.size <= self.height * cython.cast(int64_t, cython.sizeof(Open)):
            self.stack.extend(cython.sizeof(Open))
        self.at(self.height)[0] = Open(
            timeline=number,
            depth=path.depth,
            below=timeline.top,
            end=end,
            limit=limit if end == NEVER else end,
            children=0,
            count_at=timeline.size,
            drained=False,
            recording=recording,
        )
        put(timeline, 0, 8 if self.gpu else 4)
        timeline.time, timeline.cpu_time, timeline.top = start, recording.start, self.height
        self.height += 1
        return 0

    @cython.cfunc
    @cython.inline
    @cython.nogil
    @cython.exceptval(-1, check=False)
    def close(self) -> cython.int:
        self.height -= 1
        zone: cython.pointer[Open] = self.at(self.height)
        timeline: cython.pointer[Timeline] = self.timelines + zone.timeline
        timeline.levels -= 1
        if zone.children:
            timeline.parents += 1
            if zone.drained:
                self.late.append_int64(zone.count_at)
                self.late.append_int64(zone.children)
            else:
                memcpy(timeline.data + zone.count_at, cython.address(zone.children), 4)
        if self.gpu:
            put(timeline, zone.recording.end - timeline.cpu_time, 8)
            put(timeline, zone.end - timeline.time, 8)
            put(timeline, zone.recording.query_id, 2)
        else:
            put(timeline, zone.end - timeline.time, 8)
        timeline.time, timeline.cpu_time, timeline.top = zone.end, zone.recording.end, zone.below
        timeline.free_from = max(timeline.free_from, zone.end)
        return 0

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(-1, check=False)
    def close_all(self) -> cython.int:
        while self.height:
            self.close()
        return 0
