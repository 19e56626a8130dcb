"""What a capture holds beside zones and messages."""

import json
from collections import Counter
from unittest import mock

import pytest
from building import TINY, budgets
from expected import SAMPLES
from hypothesis import given, settings
from hypothesis import strategies as st
from tracy_captures import Node, body, packed

import zonestore
from zonestore.formats.tracy import _body
from zonestore.ingest import limits

WAIT, OBTAIN, RELEASE, WAIT_SHARED, OBTAIN_SHARED, RELEASE_SHARED = range(6)
ONLY_WOKEN, FIBER, NO_REASON = -2, 99, 100
DISK, PREEMPTED, ASLEEP, DEAD = 101, 103, 104, 108
THREADS = {1: [Node("frame", 10, 90)], 2: []}
KERNEL = 0x3FFF_FFFF_8100_0000
SYMBOLS = {
    1: [("main", "main.cpp", 3)],
    2: [("dot", "vec.h", 7), ("draw", "draw.cpp", 9)],
    3: [("Callstack", "client/TracyCallstack.hpp", 1), ("grow", "vec.h", 2)],
}
STACKS = [[2, 1], [KERNEL, 1], [3, 1], [], [1]]


@pytest.fixture
def read(tmp_path):
    def read(content, budget=limits.DEFAULT):
        (path := tmp_path / "capture.tracy").write_bytes(packed(content))
        with mock.patch.object(limits, "DEFAULT", budget), mock.patch.object(_body, "PIECE_ROWS", 3):
            return zonestore.open(path)

    return read


def rows(trace, layer, columns):
    return trace.scan(of=layer).select(columns.split()).collect().rows() if trace.info()["layers"].get(layer) else []


def codes(trace):
    return [warning.code for warning in trace.warnings]


def test_plots_become_counters_in_order_of_time(read):
    plots = [(2, 2, None, [(5, 50.0)]), (0, 1, "heap", [(9, 3.0), (2, 1.0), (4, 2.0), (20, 4.0)]), (0, 0, "unused", [])]
    plots += [(3, 3, "package", [(1, 9.5)]), (0, 0, "fps", [(1, 60.0)])]
    assert rows(read(body(THREADS, plots=plots)), "counters", "name unit start_ns duration_ns value") == [
        ("CPU usage", "percent", 5, 0, 50),
        *(("heap", "bytes", *point) for point in [(2, 2, 1), (4, 5, 2), (9, 11, 3), (20, 0, 4)]),
        ("package", "watts", 1, 0, 9.5),
        ("fps", None, 1, 0, 60),
    ]


def test_allocations_have_their_pool_thread_life_and_stack(read):
    pools = {None: [(20, 25, 1, 64, 8, 3), (30, None, 2, 64, 16, 1)], "gpu": [(95, 95, 1, 2**63, 1, 0)]}
    trace = read(body(THREADS, pools=pools, stacks=STACKS, symbols=SYMBOLS))
    assert rows(trace, "allocations", "native_id start_ns duration_ns address bytes zone_id") == [
        ("1", 20, 5, 64, 8, 0),
        ("1", 95, 0, 2**63, 1, None),
        ("2", 30, None, 64, 16, None),
    ]
    assert trace.search(of="allocations", stack=True)["stack"].to_list() == [
        ["main", "grow", "Default allocator"],
        ["main", "draw", "dot", "Default allocator"],
        ["gpu"],
    ]
    assert trace.info()["skipped"] == {"call stacks": 3}


def test_samples_have_inlined_and_unresolved_frames_and_waits_are_marked(read):
    samples = {1: ([(40, 2), (12, 1)], [(11, 1), (12, 1), (40, 2), (95, 4), (96, 77)])}
    trace = read(body(THREADS, samples=samples, stacks=STACKS, symbols=SYMBOLS))
    assert rows(trace, "samples", "start_ns role file line category zone_id") == [
        (11, "work", "vec.h", 7, "game.so", 0),
        (12, "wait", "vec.h", 7, "game.so", 0),
        (40, "wait", None, None, None, 0),
        (95, "work", None, None, None, None),
        (96, "work", None, None, None, None),
    ]
    assert trace.search(of="samples", stack=True)["stack"].to_list() == [
        *[["main", "draw", "dot"]] * 2,
        ["main", "0xffffffff81000000"],
        *[["???"]] * 2,
    ]


def test_samples_without_times_are_told_from_waits_by_their_stack(read):
    trace = read(body(THREADS, samples={2: ([(0, 5)], [(0, 1), (0, 5), (0, 1)])}, stacks=STACKS, symbols=SYMBOLS))
    assert trace.stats(of="samples").select("name", "count").rows() == [("dot", 2), ("main", 1)]
    assert rows(trace, "samples", "role") == [("work",), ("wait",), ("work",)]


def test_a_capture_that_is_cut_before_its_stacks_keeps_the_samples_and_allocations(read):
    records = {"samples": {1: ([], [(11, 1)])}, "pools": {"gpu": [(20, 25, 1, 64, 8, 1)]}}
    content = body(THREADS, **records, stacks=[[0xABCDEF]])
    trace = read(content[: content.index(b"\xef\xcd\xab")])
    assert (rows(trace, "samples", "name"), rows(trace, "allocations", "name")) == ([("???",)], [("gpu",)])
    assert codes(trace) == ["truncated"]


def lock_rows(trace):
    return Counter(rows(trace, "locks", "native_id state category start_ns duration_ns holder_id"))


@st.composite
def lock_histories(draw):
    """Three threads use a recursive lock for readers and writers. Gives its events, and the rows that they mean."""
    events, expected, waiting, held = [], [], {}, {}

    def in_the_way(thread, shared):
        return [other for other, (shares, _, _) in held.items() if other != thread and not (shared and shares)]

    def note(thread, state, shared, start, end, holder=None):
        length = None if end is None else end - start
        expected.append((str(thread + 1), state, ["exclusive", "shared"][shared], start, length, holder))

    for now, (thread, shared, leaves) in enumerate(draw(st.lists(st.tuples(st.integers(0, 2), *[st.booleans()] * 2)))):
        if thread in waiting:
            shared, since, holders = waiting[thread]
            if in_the_way(thread, shared):
                continue
            events.append((now, thread, OBTAIN + 3 * shared))
            del waiting[thread]
            held.setdefault(thread, [shared, now, 0])[2] += 1
            if holders:
                note(thread, "wait", shared, since, now, str(holders[0] + 1))
        elif thread in held and leaves:
            events.append((now, thread, RELEASE + 3 * held[thread][0]))
            held[thread][2] -= 1
            if not held[thread][2]:
                note(thread, "hold", *held.pop(thread)[:2], now)
        else:
            shared = held[thread][0] if thread in held else shared
            events.append((now, thread, WAIT + 3 * shared))
            waiting[thread] = shared, now, []
        for waiter, (shared, _, holders) in waiting.items():
            holders += in_the_way(waiter, shared)
    for thread, (shared, since, holders) in waiting.items():
        if holders:
            note(thread, "wait", shared, since, None, str(holders[0] + 1))
    for thread, (shared, since, _) in held.items():
        note(thread, "hold", shared, since, None)
    return events, expected


@settings(max_examples=40)
@given(st.lists(lock_histories(), max_size=2), budgets)
def test_locks_give_holds_and_the_waits_that_another_thread_caused(read, histories, budget):
    trace = read(body(THREADS, locks=[(None, "mutex m", [1, 2, 3], events) for events, _ in histories]), budget)
    expected = [row for _, own in histories for row in own]
    assert lock_rows(trace) == Counter(expected)
    waits = sum(type in (WAIT, WAIT_SHARED) for events, _ in histories for *_, type in events)
    assert trace.info()["skipped"].get("uncontended lock waits", 0) == waits - sum(row[1] == "wait" for row in expected)


def test_a_release_that_is_noted_late_ends_no_other_threads_hold(read):
    events = [(1, 0, OBTAIN), (2, 1, WAIT), (5, 1, OBTAIN), (6, 1, RELEASE), (9, 1, RELEASE)]
    assert lock_rows(read(body(THREADS, locks=[(None, "m", [1, 2], events)]))).keys() == {
        ("1", "hold", "exclusive", 1, 4, None),
        ("2", "wait", "exclusive", 2, 3, "1"),
        ("2", "hold", "exclusive", 5, 4, None),
    }


def test_a_lock_has_the_name_it_was_given_or_else_its_declaration(read):
    events = [(20, 0, OBTAIN), (21, 0, RELEASE)]
    trace = read(body(THREADS, locks=[("jobs", "mutex a", [1], events), (None, "mutex b", [1], events)]))
    found = [(name, json.loads(args), zone) for name, args, zone in rows(trace, "locks", "name args zone_id")]
    assert found == [("jobs", {"lock": 0}, 0), ("mutex b", {"lock": 1}, 0)]


def test_lock_events_that_make_no_sense_are_reported(read):
    events = [(1, 0, RELEASE), (2, 1, OBTAIN), (3, 0, 6), (9, 0, OBTAIN), (8, 0, RELEASE)]
    trace = read(body(THREADS, locks=[(None, "m", [1], events)]))
    assert sorted(codes(trace)) == ["end_without_begin", "negative_duration", "unreadable_row"]


def test_switches_become_states_with_their_cpu_and_waker(read):
    turns = [
        (10, 12, 20, 0, NO_REASON, PREEMPTED, 0, 1),
        (25, 25, 30, 1, NO_REASON, DISK, 0, 1),
        (40, 41, 50, 0, NO_REASON, ASLEEP, 0, 1),
        (49, 55, -1, 0, -1, -1, 0, 0),
        (70, 70, 75, 0, NO_REASON, ASLEEP, 0, 0),
        (80, 80, -1, 0, ONLY_WOKEN, -1, 0, 1),
    ]
    cpus = [[(12, 20, 1)], [(5, 11, 2), (25, 30, 1), (35, 45, 9)]]
    trace = read(body(THREADS, names={9: (None, "irq")}, switches={1: turns}, cpus=cpus))
    assert sorted(rows(trace, "states", "start_ns name duration_ns cpu waker"), key=lambda row: row[0]) == [
        (10, "runnable", 2, None, "2"),
        (12, "running", 8, 0, None),
        (20, "runnable", 5, None, None),
        (25, "running", 5, 1, None),
        (30, "blocked", 10, None, None),
        (40, "runnable", 1, None, "irq"),
        (41, "running", 9, 0, None),
        (50, "sleeping", 0, None, None),
        (50, "runnable", 5, None, None),
        (55, "running", None, 0, None),
        (70, "running", 5, 0, None),
        (75, "sleeping", 5, None, None),
        (80, "runnable", None, None, None),
    ]
    assert trace.info()["skipped"] == {"context switches of other threads": 2}
    assert [context.name for context in trace.contexts] == ["game"]


@pytest.mark.parametrize(
    ("reason", "state", "after"),
    [(6, 5, ["sleeping"]), (9, 5, ["blocked"]), (32, 1, ["runnable"]), (22, 4, []), (NO_REASON, DEAD, [])],
)
def test_why_a_thread_stopped_gives_its_next_state(read, reason, state, after):
    trace = read(body(THREADS, switches={1: [(5, 5, 9, 0, reason, state, 0, 0)]}))
    assert [name for (name,) in rows(trace, "states", "name")] == ["running", *after]


@pytest.mark.parametrize("starts", [(5, 20), (0, 0)], ids=["0.14", "0.12"])
def test_a_fiber_runs_on_a_thread_and_on_no_known_cpu(read, starts):
    turns = [(5, starts[0], 9, 0, FIBER, -1, 1, 0), (20, starts[1], -1, 0, FIBER, -1, 2, 0)]
    assert rows(read(body(THREADS, switches={2**32: turns})), "states", "name start_ns duration_ns cpu args") == [
        ("running", 5, 4, None, '{"thread":1}'),
        ("sleeping", 9, 11, None, None),
        ("running", 20, None, None, '{"thread":2}'),
    ]


def test_switches_without_times_are_skipped(read):
    trace = read(body(THREADS, switches={1: [(-99, -99, -99, 0, NO_REASON, ASLEEP, 0, 0)] * 4}))
    assert (rows(trace, "states", "name"), trace.info()["skipped"]) == ([], {"context switches without a time": 4})


# The figures are those of Tracy's own loader.
@pytest.mark.parametrize(
    ("version", "points", "samples", "lock_rows", "states"),
    [("0.7.8", 87, 5, 221, 0), ("0.10.0", 88, 10, 221, 96), ("0.12.2", 89, 10, 221, 96), ("0.14.0", 89, 10, 222, 96)],
)
def test_reads_the_records_of_real_captures(version, points, samples, lock_rows, states):
    trace = zonestore.open(SAMPLES / "tracy" / f"rich-{version}.tracy")
    layers = trace.info()["layers"]
    assert [layers.get(name, 0) for name in ("counters", "samples", "locks", "states")] == [
        points,
        samples,
        lock_rows,
        states,
    ]
    assert set(rows(trace, "counters", "name unit")) == {("CPU usage", "percent"), ("entities", None), ("load", None)}
    assert set(rows(trace, "locks", "name")) == {("job queue",), ("assets",)}
    alive = Counter()
    for pool, size, is_freed in rows(trace, "allocations", "name bytes complete"):
        alive[pool] += 0 if is_freed else size
    assert alive == {"Default allocator": 1169, "pool": 640}


@settings(max_examples=30)
@given(st.data())
def test_any_damage_to_the_records_gives_a_trace_or_one_error(read, data):
    plain = body(THREADS)
    content = body(
        THREADS,
        locks=[("m", "m", [1, 2], [(1, 0, OBTAIN), (2, 1, WAIT), (3, 0, RELEASE)])],
        samples={1: ([(12, 1)], [(12, 1), (13, 3)])},
        plots=[(0, 1, "p", [(1, 2.0), (2, 3.0)])],
        pools={"gpu": [(20, 25, 1, 64, 8, 3)]},
        stacks=STACKS,
        symbols=SYMBOLS,
        switches={1: [(10, 12, 20, 0, NO_REASON, ASLEEP, 0, 0), (30, 32, 40, 0, FIBER, -1, 1, 0)]},
        cpus=[[(5, 11, 2)]],
    )
    # Most of the plain capture is the empty lists of CPUs at its end.
    places = st.integers(300, len(content) - len(plain) + 800)
    damaged = bytearray(content)
    for _ in range(data.draw(st.integers(1, 4))):
        damaged[data.draw(places)] = data.draw(st.sampled_from([0, 1, 0x7F, 0x80, 0xFF]))
    try:
        trace = read(bytes(damaged), TINY)
    except zonestore.InputError as error:
        assert "capture.tracy" in str(error)
    else:
        for layer, count in trace.info()["layers"].items():
            assert len(rows(trace, layer, "name")) == count
