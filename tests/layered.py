"""Small traces with every layer, and what their rows should be."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from building import importing
from hypothesis import strategies as st

import zonestore
from zonestore.ingest.series import UNKNOWN, WOKEN

# On the thread `main` of the process `game`. The thread `io` of `daemon` has no zones.
ZONES = [("frame", 0, 60), ("draw", 10, 15), ("load", 30, 10), ("draw", 70, 10)]
FRAMES = [(0, 0, 25), (1, 25, 50), (2, 50, 75), (3, 75, 100)]
THREADS = ("main", "io")
STATES = ("running", "runnable", "sleeping", "blocked")
POOLS, SERIES, FUNCTIONS = ("heap", "vram"), ("fps", "heat"), ("f", "g", "malloc")

_times, _two = st.integers(-5, 105), st.integers(0, 1)
_stacks = st.lists(st.sampled_from(FUNCTIONS), max_size=3).map(tuple)


@dataclass
class Records:
    # Series, time, value.
    points: list = ()
    # Thread, time, state.
    changes: list = ()
    # Pool, time, address, bytes or None for a free, stack. All are on `main`.
    events: list = ()
    # Thread, time, stack.
    samples: list = ()


records = st.builds(
    Records,
    st.lists(st.tuples(_two, _times, st.sampled_from([-2.5, 0.0, 1.0, 7.25, 1e9])), max_size=12),
    st.lists(st.tuples(_two, _times, st.integers(0, UNKNOWN)), max_size=14),
    st.lists(st.tuples(_two, _times, st.integers(1, 4), st.none() | st.integers(0, 50), _stacks), max_size=16),
    st.lists(st.tuples(_two, _times, _stacks.filter(len)), max_size=10),
)


def build(path, given, budget):
    with importing(path, budget) as ingest:
        game = ingest.context("game", "cpu")
        main = ingest.lane(ingest.track(game, "main", "1"))
        for name, start, duration in ZONES:
            ingest.add_zones(main.id, ingest.add_labels(name), start, duration)
        ingest.add_frames("Frames", *map(list, zip(*FRAMES, strict=True)))
        io = ingest.states.track(ingest.states.context("daemon", "cpu"), "io", "2")

        def threads(layer):
            layer.place_beside(own := layer.lane(), main)
            return own.id, layer.lane(io).id

        def call(layer, stack):
            return layer.calls.add_stacks(pa.array([[layer.add_labels(name) for name in stack]], pa.list_(pa.int32())))

        series = [ingest.counters.series(name, "units") for name in SERIES]
        for one in series:
            ingest.counters.place(one, game)
        for number, time, value in given.points:
            ingest.counters.add_points(series[number].lane.id, time, value)
        lanes = threads(ingest.states)
        for thread, time, state in given.changes:
            ingest.states.add_changes(
                lanes[thread], time, state, waker_lane=lanes[1 - thread] if state == WOKEN else -1
            )
        blocks = ingest.allocations
        lanes, first = threads(blocks), blocks.add_labels(list(POOLS))
        for pool, time, address, size, stack in given.events:
            blocks.add_events(
                lanes[0], first + pool, time, address, size is None, bytes=size, caller=call(blocks, stack)
            )
        lanes = threads(samples := ingest.layer("samples"))
        for thread, time, stack in given.samples:
            label, caller = samples.calls.split(call(samples, stack))
            samples.add_zones(lanes[thread], label, np.array([time]), 0, caller=caller)
    return zonestore.open(path)


def zone_stack(time):
    return tuple(name for name, start, duration in ZONES if start <= time < start + duration)


def _in_turn(records, key):
    """Each record of one key, in order of time, with the one that follows it."""
    for own in {key(record) for record in records}:
        ordered = sorted((record for record in records if key(record) == own), key=lambda record: record[1])
        yield from zip(ordered, [*ordered[1:], None], strict=True)


def points(given):
    """Name, start, duration, value."""
    turns = _in_turn(given.points, lambda point: point[0])
    return [(SERIES[series], time, later[1] - time if later else 0, value) for (series, time, value), later in turns]


def states(given):
    """Track, name, start, duration, waker."""
    effective, current = [], {}
    for thread, time, state in sorted(given.changes, key=lambda change: change[1]):
        if state != WOKEN or current.get(thread) not in (0, 1, WOKEN):
            effective.append((thread, time, state))
            current[thread] = state
    names = (*STATES, "runnable")
    return [
        (
            THREADS[thread],
            names[state],
            time,
            later and later[1] - time,
            THREADS[1 - thread] if state == WOKEN else None,
        )
        for (thread, time, state), later in _in_turn(effective, lambda change: change[0])
        if state != UNKNOWN
    ]


def blocks(given):
    """Pool, start, end, bytes, stack. The end is None if never freed, and `lost` if the address came again."""
    return [
        (POOLS[pool], time, later and (later[1] if later[3] is None else "lost"), size, stack or zone_stack(time))
        for (pool, time, _, size, stack), later in _in_turn(given.events, lambda event: (event[0], event[2]))
        if size is not None
    ]
