"""Several machines in one trace, and what the kernel's events say about threads."""

from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from perfetto_traces import (
    clocks,
    field,
    ftrace,
    marked,
    packet,
    rows,
    slices,
    snapshot,
    thread,
    varint,
    warnings_of,
)

import zonestore


def sync(machine, *pairs):
    both = (field(1, field(2, clocks({6: own})), field(3, clocks({6: host}))) for own, host in pairs)
    return packet(field(107, *both), machine=machine)


def test_sequences_uuids_and_threads_of_two_machines_stay_apart(read):
    def machine(id, name, start):
        table = packet(field(12, field(2, field(1, 1), field(2, name))), flags=1, machine=id)
        return table + thread(1, 5, 5, name, machine=id), slices(None, start, start + 10, field(10, 1), machine=id)

    (host, on_host), (guest, on_guest) = machine(None, "host", 0), machine(7, "guest", 5)
    trace = read(host, guest, on_host, on_guest, packet(field(45, field(17, "phone"))))
    assert rows(trace, "name", "track", "duration_ns", "depth") == [("host", "host", 10, 0), ("guest", "guest", 10, 0)]
    assert [context.host for context in trace.contexts] == ["phone", "machine 7"]
    assert warnings_of(trace) == {"unrelated_clock": 1}


def test_all_times_of_a_guest_are_moved_by_the_mean_offset(read):
    """Messages take 10 ns. The guest is 1,000 ns behind in the first round, and 1,200 ns a minute later."""
    minute = 60 * 10**9
    trace = read(
        slices("host", 1, 2),
        snapshot({3: 50, 6: 100}, machine=7),
        slices("no clock", 200, 201, machine=7),
        slices("monotonic", 200, 201, clock=3, machine=7),
        packet(field(1, marked("marker", 300, 301, 5)), machine=7),
        sync(7, (100, 1110), (120, 1130), (minute, minute + 1210), (minute + 20, minute + 1230)),
        strict=True,
    )
    assert dict(rows(trace, "name", "start_ns")) == {"host": 1, "no clock": 1300, "monotonic": 1350, "marker": 1400}


def test_machines_without_a_sync_agree_on_the_time_of_day(read):
    day = 17 * 10**17
    host = snapshot({1: day, 6: 1000}) + slices("host", 1000, 1001)
    guest = snapshot({1: day + 30, 6: 50}, machine=7) + slices("guest", 60, 61, machine=7)
    trace = read(host, guest, strict=True)
    assert dict(rows(trace, "name", "start_ns")) == {"host": 1000, "guest": 1040}
    assert {context.epoch_ns for context in trace.contexts} == {day - 1000}


def test_a_trace_of_one_remote_machine_keeps_its_times(read):
    trace = read(snapshot({1: 900, 6: 50}, machine=7), slices("a", 60, 61, machine=7), strict=True)
    assert (rows(trace, "start_ns"), trace.contexts[0].epoch_ns) == ([(60,)], 850)


def test_each_machine_has_its_own_markers_and_adreno(read):
    def generic(time, step, **values):
        fields = (
            field(2, field(1, name), field(4, value)) for name, value in {"id": 3, "timestamp": 9, **values}.items()
        )
        return ftrace(time, 5, field(327, field(1, f"adreno_cmdbatch_{step}"), *fields))

    batch = generic(15, "queued") + generic(16, "sync", ticks=1200) + generic(900, "retired", start=1212, retire=1236)
    trace = read(*(packet(field(1, marked("draw", 10, 20, 5), batch), machine=id) for id in (None, 7)))
    assert Counter(rows(trace, "name", "start_ns", "duration_ns")) == {("draw", 10, 10): 2, ("GPU", 641, 1250): 2}
    assert trace.info()["linked"] == 2
    gpus = {(context.host, context.device) for context in trace.contexts if context.kind == "gpu"}
    assert gpus == {(None, "Adreno"), ("machine 7", "Adreno")}


def test_too_many_machines_are_refused(read):
    with pytest.raises(zonestore.InputError, match="more than 4,096 machines"):
        read(slices("a", 0, 1), *(packet(machine=id) for id in range(1, 4097)))


def compact(first_field, time, tid, name):
    """Behind an event of the idle task, so that its time is a step."""
    times, tids, names = {1: (1, 3, 6), 7: (7, 8, 11)}[first_field]
    columns = field(times, varint(1) + varint(time - 1)), field(tids, b"\0" + varint(tid)), field(names, b"\0\1")
    return field(4, field(5, "swapper"), field(5, name), *columns)


NAMINGS = [
    lambda time, tid, name: ftrace(time, tid, field(4, field(1, name), field(2, tid), field(5, "idle"), field(6, 0))),
    lambda time, tid, name: ftrace(time, 0, field(4, field(1, "idle"), field(2, 0), field(5, name), field(6, tid))),
    lambda time, tid, name: ftrace(time, 1, field(20, field(1, name), field(2, tid), field(5, 3))),
    lambda time, tid, name: ftrace(time, 1, field(235, field(1, tid), field(2, name))),
    lambda time, tid, name: ftrace(time, 1, field(236, field(1, tid), field(2, "old"), field(3, name))),
    lambda time, tid, name: ftrace(time, tid, field(236, field(2, "old"), field(3, name))),
    lambda time, tid, name: compact(1, time, tid, name),
    lambda time, tid, name: compact(7, time, tid, name),
]


@settings(max_examples=40)
@given(st.dictionaries(st.integers(1, 99), st.tuples(st.integers(5, 7), st.sampled_from(NAMINGS)), max_size=8))
def test_a_thread_has_the_latest_name_that_the_scheduler_saw(read, namings):
    bundles = (packet(field(1, naming(time, tid, f"at {time}"))) for time, (tid, naming) in namings.items())
    trace = read(packet(field(1, *(marked("a", 0, 1, tid) for tid in (5, 6, 7)))), *bundles)
    expected = {tid: f"Thread {tid}" for tid in (5, 6, 7)}
    expected |= {tid: f"at {time}" for time, (tid, _) in sorted(namings.items())}
    assert {int(track.native_id): track.name for track in trace.tracks} == expected


def test_the_process_tree_knows_a_name_better_than_the_scheduler(read):
    tree = field(
        2, field(1, field(1, 5), field(3, "com.example.game")), field(2, field(1, 6), field(2, "audio"), field(3, 5))
    )
    names = NAMINGS[0](9, 5, "om.example.game") + NAMINGS[0](9, 6, "Thread-2")
    trace = read(packet(tree), packet(field(1, marked("a", 0, 1, 5), marked("b", 0, 1, 6), names)))
    assert rows(trace, "context", "track") == [("com.example.game", "om.example.game"), ("com.example.game", "audio")]
