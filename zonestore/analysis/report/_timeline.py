# mypy: disable-error-code="valid-type, untyped-decorator, attr-defined, index"
"""The loops that sort zones into slots of time. Times are on the file's own clock."""

import cython
import numpy as np
from cython.cimports.libc.stdint import int32_t, int64_t

# The zones that start in a slot.
Slot = cython.struct(count=int64_t, total=int64_t, longest=int64_t)
SLOT = np.dtype([(name, "i8") for name in ("count", "total_ns", "max_ns")])
Zone = cython.struct(duration=int64_t, id=int64_t, path=int64_t, start=int64_t)
ZONE = np.dtype([(name, "i8") for name in ("duration_ns", "id", "path", "start_ns")])


def spread(
    paths: cython.const[int32_t][::1],
    starts: cython.const[int64_t][::1],
    durations: cython.const[int64_t][::1],
    ids: cython.const[int64_t][::1],
    row_of_path: cython.const[int32_t][::1],
    lower_edges: cython.const[int64_t][:, ::1],
    since: int64_t,
    until: int64_t,
    step: int64_t,
    bins: int64_t[:, ::1],
    slots: Slot[:, ::1],
    longest: Zone[:, ::1],
) -> None:
    """Adds each zone to its row of three results. The number of bins must be a power of two.

    `bins` counts durations. The first of the `slots` also takes the zones that reach into it. `longest` is in order,
    longest first, and its durations must start out negative.
    """
    zone: int64_t
    slot: int64_t = 0
    with cython.nogil:
        for zone in range(paths.shape[0]):
            row: int64_t = row_of_path[paths[zone]]
            duration: int64_t = durations[zone]
            at: int64_t = 0
            half: int64_t = bins.shape[1] >> 1
            while half:
                at += half * (lower_edges[row, at + half] <= duration)
                half >>= 1
            bins[row, at] += 1

            if starts[zone] <= until and starts[zone] + duration >= since:
                offset: int64_t = max(starts[zone], since) - since
                # Most zones start in the same slot as the one before, and a division takes long.
                if not 0 <= offset - slot * step < step:
                    slot = min(offset // step, slots.shape[1] - 1)
                started: cython.pointer[Slot] = cython.address(slots[row, slot])
                started.count += 1
                started.total += duration
                started.longest = max(started.longest, duration)

            at = longest.shape[1] - 1
            if duration > longest[row, at].duration:
                while at and duration > longest[row, at - 1].duration:
                    longest[row, at] = longest[row, at - 1]
                    at -= 1
                longest[row, at] = Zone(duration=duration, id=ids[zone], path=paths[zone], start=starts[zone])


def cover(
    paths: cython.const[int32_t][::1],
    starts: cython.const[int64_t][::1],
    durations: cython.const[int64_t][::1],
    row_of_path: cython.const[int32_t][::1],
    zero: int64_t,
    since: int64_t,
    until: int64_t,
    step: int64_t,
    reached: int64_t[::1],
    covered: int64_t[:, ::1],
) -> None:
    """Adds the union of each row's zones, which come in order of start, to its slots. Row -1 is passed over.

    The slots begin at `zero`, and must hold all from `since` to `until`. `reached` is how far each row was counted.
    """
    zone: int64_t
    with cython.nogil:
        for zone in range(paths.shape[0]):
            row: int64_t = row_of_path[paths[zone]]
            if row < 0:
                continue
            start: int64_t = max(starts[zone], reached[row], since)
            end: int64_t = min(starts[zone] + durations[zone], until)
            while start < end:
                slot: int64_t = (start - zero) // step
                reached[row] = min(end, zero + (slot + 1) * step)
                covered[row, slot] += reached[row] - start
                start = reached[row]
