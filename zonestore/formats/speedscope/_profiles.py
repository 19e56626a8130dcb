# mypy: disable-error-code="valid-type, untyped-decorator, attr-defined, index"
"""Turns zones into opening and closing events.

speedscope refuses a profile whose events do not nest strictly. A zone that overlaps a neighbour therefore moves,
with its children, to a further profile of its lane.
"""

from typing import Any

import cython
import numpy as np
from cython.cimports.libc.stdint import int32_t, int64_t
from cython.cimports.zonestore.formats._buffers import Buffer

from zonestore.model import times

LATEST = cython.declare(int64_t, times.LATEST)
NO_ZONE = cython.declare(int64_t, -1)

OpenZone = cython.struct(id=int64_t, frame=int64_t, end_ns=int64_t)
Holder = cython.struct(id=int64_t, profile=int64_t)


@cython.final
@cython.cclass
class Profile:
    number: int64_t
    events: Buffer
    stack: Buffer
    clock_ns: int64_t

    def __init__(self, number: int64_t, events: Buffer) -> None:
        self.number, self.events, self.stack, self.clock_ns = number, events, Buffer(), -LATEST

    @cython.cfunc
    def open(self, zone: OpenZone, start_ns: int64_t, parent: int64_t) -> cython.bint:
        """Opens the zone if it fits here, within its parent or after all else."""
        self.close_until(start_ns, parent)
        if start_ns < self.clock_ns or (
            self.stack.size and (self.top().id != parent or self.top().end_ns < zone.end_ns)
        ):
            return False
        self.stack.append(cython.address(zone), cython.sizeof(OpenZone))
        self.emit(zone.frame, start_ns, False)
        return True

    @cython.cfunc
    def close_until(self, time_ns: int64_t, kept: int64_t) -> cython.int:
        while self.stack.size and self.top().id != kept and self.top().end_ns <= time_ns:
            self.emit(self.top().frame, self.top().end_ns, True)
            self.stack.size -= cython.sizeof(OpenZone)
        return 0

    @cython.cfunc
    def top(self) -> cython.pointer[OpenZone]:
        return cython.cast(cython.pointer[OpenZone], self.stack.data + self.stack.size) - 1

    @cython.cfunc
    def emit(self, frame: int64_t, time_ns: int64_t, closes: cython.bint) -> cython.int:
        self.clock_ns = time_ns
        self.events.append_int64(self.number)
        self.events.append_int64(frame)
        self.events.append_int64(time_ns)
        return self.events.append_int64(closes)


@cython.final
@cython.cclass
class Profiles:
    """Events are rows of profile, frame, time, and whether they close."""

    # The lane of each profile.
    lanes = cython.declare(list, visibility="readonly")
    lane: int32_t
    of_lane: list[Profile]
    events: Buffer
    # For each depth, the nearest complete zone above it.
    holders: Buffer
    count: int64_t

    def __init__(self) -> None:
        self.lanes, self.lane, self.of_lane, self.events, self.holders = [], -1, [], Buffer(), Buffer()

    def place(
        self,
        lanes: cython.const[int32_t][::1],
        frames: cython.const[int64_t][::1],
        depths: cython.const[int32_t][::1],
        starts_ns: cython.const[int64_t][::1],
        durations_ns: cython.const[int64_t][::1],
    ) -> Any:
        """Takes zones in call order. One with a negative duration is passed over."""
        row: cython.Py_ssize_t
        for row in range(lanes.shape[0]):
            if lanes[row] != self.lane:
                self.end_lane()
                self.lane = lanes[row]
            self.holders.size = min(
                self.holders.size, max(depths[row], 0) * cython.cast(int64_t, cython.sizeof(Holder))
            )
            holder: Holder = Holder(NO_ZONE, 0)
            if self.holders.size:
                holder = (cython.cast(cython.pointer[Holder], self.holders.data + self.holders.size) - 1)[0]
            if durations_ns[row] >= 0:
                zone: OpenZone = OpenZone(self.count, frames[row], starts_ns[row] + durations_ns[row])
                holder = Holder(self.count, self.open(zone, starts_ns[row], holder))
                self.count += 1
            self.holders.append(cython.address(holder), cython.sizeof(Holder))
        return self.events.take(np.int64).reshape(-1, 4)

    def finish(self) -> Any:
        self.end_lane()
        return self.events.take(np.int64).reshape(-1, 4)

    @cython.cfunc
    def open(self, zone: OpenZone, start_ns: int64_t, parent: Holder) -> int64_t:
        """Returns which of the lane's profiles took the zone."""
        profile: Profile
        if parent.id != NO_ZONE:
            profile = self.of_lane[parent.profile]
            if profile.open(zone, start_ns, parent.id):
                return parent.profile
        index: int64_t = 0
        while True:
            if index == len(self.of_lane):
                self.of_lane.append(Profile(len(self.lanes), self.events))
                self.lanes.append(self.lane)
            profile = self.of_lane[index]
            if profile.open(zone, start_ns, parent.id):
                return index
            index += 1

    @cython.cfunc
    def end_lane(self) -> cython.int:
        profile: Profile
        for profile in self.of_lane:
            profile.close_until(2 * (LATEST - 1), NO_ZONE)
        self.of_lane, self.holders.size = [], 0
        return 0
