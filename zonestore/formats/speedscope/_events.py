# mypy: disable-error-code="valid-type, untyped-decorator, attr-defined, index"
"""Turns zones that are spread over profiles into opening and closing events."""

from typing import Any

import cython
import numpy as np
from cython.cimports.libc.stdint import int32_t, int64_t
from cython.cimports.zonestore.native._buffers import Buffer

Event = cython.struct(profile=int64_t, frame=int64_t, time_ns=int64_t, closes=int64_t)
EVENT = np.dtype([(name, "i8") for name in ("profile", "frame", "time_ns", "closes")])


@cython.final
@cython.cclass
class Encoder:
    """Gives arrays of `EVENT`."""

    events: Buffer
    # The closing event of each open zone.
    stack: Buffer

    def __init__(self) -> None:
        self.events, self.stack = Buffer(), Buffer()

    def add(
        self,
        profiles: cython.const[int32_t][::1],
        heights: cython.const[int32_t][::1],
        frames: cython.const[int64_t][::1],
        starts_ns: cython.const[int64_t][::1],
        durations_ns: cython.const[int64_t][::1],
    ) -> Any:
        row: cython.Py_ssize_t
        for row in range(profiles.shape[0]):
            self.close_to(heights[row])
            if profiles[row] >= 0:
                event: Event = Event(profiles[row], frames[row], starts_ns[row], False)
                self.events.append(cython.address(event), cython.sizeof(Event))
                event.time_ns, event.closes = starts_ns[row] + durations_ns[row], True
                self.stack.append(cython.address(event), cython.sizeof(Event))
        return self.events.take(EVENT)

    def finish(self) -> Any:
        self.close_to(0)
        return self.events.take(EVENT)

    @cython.cfunc
    def close_to(self, height: int32_t) -> cython.int:
        while self.stack.size > max(height, 0) * cython.cast(int64_t, cython.sizeof(Event)):
            self.stack.size -= cython.sizeof(Event)
            self.events.append(self.stack.data + self.stack.size, cython.sizeof(Event))
        return 0
