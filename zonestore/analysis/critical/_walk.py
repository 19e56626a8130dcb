# mypy: disable-error-code="valid-type, untyped-decorator, attr-defined, index"
"""The loops that find what each actor does at each moment, and follow the hand-overs back in time."""

from typing import Any

import cython
import numpy as np
from cython.cimports.libc.stdint import INT64_MIN, int64_t

# From `times[n]` on, an actor is in the zone `rows[n]`, or in none if that is -1.
Changes = tuple[Any, Any, Any]
# So many hand-overs that take no time can only be a circle, which a file with odd edges may hold.
MOST_STALLS = cython.declare(int64_t, 16)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(-2)
def last_of(
    keys: cython.const[int64_t][::1], times: cython.const[int64_t][::1], key: int64_t, time: int64_t
) -> int64_t:
    low: int64_t = 0
    high: int64_t = keys.shape[0]
    while low < high:
        middle: int64_t = (low + high) // 2
        if keys[middle] < key or (keys[middle] == key and times[middle] <= time):
            low = middle + 1
        else:
            high = middle
    return low - 1 if low and keys[low - 1] == key else -1


def last_up_to(
    keys: cython.const[int64_t][::1],
    times: cython.const[int64_t][::1],
    asked_keys: cython.const[int64_t][::1],
    asked_times: cython.const[int64_t][::1],
) -> Any:
    """Among rows in order of key and time: the last one with each key that is not after each time, or -1."""
    found: int64_t[::1] = np.empty(asked_keys.shape[0], np.int64)
    row: int64_t
    with cython.nogil:
        for row in range(asked_keys.shape[0]):
            found[row] = last_of(keys, times, asked_keys[row], asked_times[row])
    return found.base


def changes(
    actors: cython.const[int64_t][::1], starts: cython.const[int64_t][::1], ends: cython.const[int64_t][::1]
) -> Changes:
    """Takes zones in order of actor and start. A moment belongs to the running zone that started last."""
    count: int64_t = actors.shape[0]
    found: int64_t[:, ::1] = np.empty((3, 2 * count), np.int64)
    running: int64_t[::1] = np.empty(count, np.int64)
    size: int64_t = 0
    height: int64_t = 0
    row: int64_t
    with cython.nogil:
        for row in range(count + 1):
            goes_on: cython.bint = 0 < row < count and actors[row] == actors[row - 1]
            while height and not (goes_on and ends[running[height - 1]] > starts[row]):
                time: int64_t = ends[running[height - 1]]
                while height and ends[running[height - 1]] <= time:
                    height -= 1
                size = note(found, size, actors[row - 1], time, running[height - 1] if height else -1)
            if row < count:
                running[height] = row
                height += 1
                size = note(found, size, actors[row], starts[row], row)
    return tuple(column[:size].copy() for column in np.asarray(found))


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(-1)
def note(found: int64_t[:, ::1], size: int64_t, actor: int64_t, time: int64_t, row: int64_t) -> int64_t:
    """A change replaces an earlier one at the same time."""
    if size and found[0, size - 1] == actor and found[1, size - 1] == time:
        size -= 1
    found[0, size], found[1, size], found[2, size] = actor, time, row
    return size + 1


def walk(zones: Changes, handovers: Any, actor: int64_t, time: int64_t, since: int64_t) -> Any:
    """Goes back to `since`, or to a hand-over that has no source here or reaches back further.

    Returns the segments, latest first, as rows of their starts, actors, zones and hand-overs; the actor and the time
    that it came to; and the hand-over there, or -1.
    """
    actors: cython.const[int64_t][::1] = zones[0]
    times: cython.const[int64_t][::1] = zones[1]
    rows: cython.const[int64_t][::1] = zones[2]
    targets: cython.const[int64_t][::1] = handovers.target
    resumed: cython.const[int64_t][::1] = handovers.resumed_ns
    sources: cython.const[int64_t][::1] = handovers.source
    released: cython.const[int64_t][::1] = handovers.released_ns
    # Each segment starts at a change, at one end of a hand-over, or at `since`.
    found: int64_t[:, ::1] = np.empty((times.shape[0] + 2 * targets.shape[0] + 1, 4), np.int64)
    size: int64_t = 0
    stalls: int64_t = 0
    handover: int64_t = -1
    with cython.nogil:
        while time > since:
            entered: int64_t = time
            handover = last_of(targets, resumed, actor, time - (stalls >= MOST_STALLS))
            until: int64_t = max(resumed[handover] if handover >= 0 else INT64_MIN, since)
            change: int64_t = last_of(actors, times, actor, time - 1)
            while time > until:
                has_begun: cython.bint = change >= 0 and actors[change] == actor
                time = max(times[change], until) if has_begun else until
                size = add(found, size, time, actor, rows[change] if has_begun else -1, -1)
                change -= 1
            if time == since or sources[handover] < 0 or released[handover] < since:
                break
            if released[handover] < time:
                size = add(found, size, released[handover], actor, -1, handover)
            actor, time = sources[handover], released[handover]
            stalls = stalls + 1 if time == entered else 0
    return np.asarray(found)[:size].T.copy(), actor, time, handover if time > since else -1


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(-1)
def add(found: int64_t[:, ::1], size: int64_t, start: int64_t, actor: int64_t, row: int64_t, by: int64_t) -> int64_t:
    found[size, 0], found[size, 1], found[size, 2], found[size, 3] = start, actor, row, by
    return size + 1
