import json
import zlib
from collections import Counter

import pytest
import zstandard
from building import budgets
from hypothesis import given, settings
from hypothesis import strategies as st
from perfetto_traces import (
    BEGIN,
    COUNTER,
    END,
    INSTANT,
    annotation,
    descriptor,
    event,
    field,
    fixed,
    packet,
    rows,
    slices,
    snapshot,
    thread,
    warnings_of,
)

MAIN = thread(1, 10, 11, "main")
KERNEL = field(22, "device_hip")
TIMES = "name", "start_ns", "duration_ns"


def legacy(phase, time, name=None, *fields, category="c", **options):
    inner = field(6, field(2, ord(phase)), *fields)
    return packet(field(11, field(11, options.pop("track", 1)), field(22, category), field(23, name), inner), time=time)


edges = st.lists(st.tuples(st.integers(1, 3), st.integers(0, 20), st.booleans(), st.booleans()), max_size=30)


@given(edges | edges.map(lambda edges: sorted(edges, key=lambda edge: edge[1])), budgets)
def test_an_end_closes_the_innermost_begin_in_time_order(read, edges, budget):
    """Uuids 1 and 2 are the same thread."""
    packets = [
        event(BEGIN if begins else END, time, f"z{n}" if begins else None, annotation(f"a{n}", n) * noted, track=uuid)
        for n, (uuid, time, begins, noted) in enumerate(edges)
    ]
    expected, stacks, strays = {}, {False: [], True: []}, 0
    for n, (uuid, time, begins, noted) in sorted(enumerate(edges), key=lambda edge: edge[1][1]):
        stack, args = stacks[uuid == 3], {f"a{n}": n} if noted else {}
        if begins:
            expected[f"z{n}"] = [time, None, len(stack), args]
            stack.append(expected[f"z{n}"])
        elif stack:
            zone = stack.pop()
            zone[1], zone[3] = time - zone[0], zone[3] | args
        else:
            strays += 1
    trace = read(MAIN, *packets, thread(2, 10, 11), budget=budget)
    found = rows(trace, *TIMES, "depth", "args")
    assert {name: [*figures, json.loads(args or "{}")] for name, *figures, args in found} == expected
    assert warnings_of(trace) == ({"end_without_begin": strays} if strays else {})


kernels = st.lists(st.tuples(st.integers(0, 1), st.integers(0, 3), st.integers(0, 30), st.integers(0, 30)), max_size=20)


@settings(max_examples=30)
@given(kernels, st.sampled_from(["thread", "device", "stream"]), budgets)
def test_work_on_any_streams_keeps_its_durations_split_or_merged(read, monkeypatch, kernels, layout, budget):
    packets = [MAIN, slices("main", 0, 100)]
    for n, (device, stream, start, duration) in enumerate(kernels):
        uuid = {"thread": 1, "device": 100 + device, "stream": 200 + 10 * device + stream}[layout]
        if layout != "thread":
            packets.append(descriptor(uuid, name=f"HIP Activity Device {device}", parent=1))
        where = annotation("device", device), annotation("stream", f"0x7f{stream}")
        packets.append(slices(f"k{n}", start, start + duration, KERNEL, *where, track=uuid, sequence=2))
    expected = {(f"k{n}", start, duration, duration, 0) for n, (_, _, start, duration) in enumerate(kernels)}

    monkeypatch.setenv("ZONESTORE_MERGE_STREAMS", "1")
    merged, split = read(*packets, budget=budget), read(*packets, budget=budget, merge_streams=False)
    for trace, tracks in ((split, {kernel[:2] for kernel in kernels}), (merged, {kernel[0] for kernel in kernels})):
        assert not trace.warnings
        assert rows(trace.filter(kind="cpu"), *TIMES, "self_ns") == [("main", 0, 100, 100)]
        assert sum(track.kind == "gpu" for track in trace.tracks) == len(tracks)
        if kernels:
            work = trace.filter(kind="gpu")
            assert set(rows(work, *TIMES, "self_ns", "depth")) == expected
            for name, context, stream in rows(work, "name", "context", "stream"):
                device, number = kernels[int(name[1:])][:2]
                assert context.startswith(f"GPU {device}")
                assert stream.endswith(f"0x7f{number}")


def test_only_the_exact_category_makes_gpu_work(read):
    categories = ["gpu", "rocm_hip", "hip_api", "device_hip2", "kernel_dispatch", "rocm_memory_copy"]
    trace = read(descriptor(1, name="GPU"), *(slices(name, 0, 0, field(22, name)) for name in categories))
    assert {name for name, kind in rows(trace, "name", "kind") if kind == "gpu"} == set(categories[4:])


@pytest.mark.parametrize(
    "flow",
    [fixed(47, 9), fixed(48, 9), field(36, 9), field(42, 9), field(47, (9).to_bytes(8, "little")), field(36, b"\x09")],
)
def test_the_launcher_is_the_latest_zone_with_the_flow_that_is_not_later(read, flow):
    launches = [slices(f"at {time}", time, time + 1, flow) for time in (10, 20, 30)]
    trace = read(MAIN, *launches, *(slices("k", time, time + 2, KERNEL, flow, track=2) for time in (5, 20, 29)))
    assert trace.search(kind="gpu")["launch_delay_ns"].to_list() == [-5, 0, 9]


def test_ids_belong_to_their_sequence_until_it_is_cleared(read):
    def named(name, time, sequence):
        table = field(12, field(2, field(1, 1), field(2, name))) if name else b""
        begin = packet(
            field(11, field(9, BEGIN), field(11, 1), field(10, 1)),
            table,
            time=time,
            sequence=sequence,
            flags=3 if name else 2,
        )
        return begin + event(END, time + 1, sequence=sequence)

    trace = read(MAIN, named("a", 0, 1), named("b", 2, 2), named(None, 4, 1), named("c", 6, 1), named(None, 8, 2))
    assert [name for (name,) in rows(trace, "name")] == ["a", "b", "a", "c", "b"]


def test_packets_that_need_lost_state_are_skipped_until_it_is_cleared(read):
    trace = read(
        packet(field(42, 1), flags=1),
        slices("kept", 0, 1, flags=2),
        packet(field(42, 1)),
        slices("lost", 2, 3, flags=2),
        slices("free of state", 4, 5),
        packet(field(41, 1)),
        slices("kept again", 6, 7, flags=2),
    )
    assert [name for (name,) in rows(trace, "name")] == ["kept", "free of state", "kept again"]
    assert warnings_of(trace) == {"events_lost": 1, "packet_without_state": 2}


def test_a_begin_and_an_end_take_their_own_snapshots(read):
    base = 2**60 + 1
    trace = read(
        slices("early", 50, 60, clock=3),
        slices("suspended", 150, 250, clock=3),
        snapshot({3: 100, 6: base}),
        snapshot({3: 200, 6: base + 1100}),
    )
    assert rows(trace, *TIMES) == [("early", base - 50, 10), ("suspended", base + 50, 1100)]


def test_every_packet_on_an_incremental_clock_moves_it(read):
    private = field(1, field(1, 64), field(2, 7), field(3, 1), field(4, 1000))
    trace = read(
        snapshot({3: 500, 6: 10_500}),
        packet(field(6, private, field(1, field(1, 3), field(2, 1000))), field(59, field(58, 64)), flags=1),
        event(BEGIN, 1, "a"),
        packet(field(60, field(1, 1)), time=2),
        event(INSTANT, 99_999, "elsewhere", clock=6),
        event(END, 4),
    )
    assert rows(trace, *TIMES) == [("a", 12_000, 6000)]


def test_times_are_on_the_primary_trace_clock(read):
    assert rows(read(snapshot({3: 100, 6: 900}, field(2, 3)), slices("a", 950, 960, clock=6)), *TIMES) == [
        ("a", 150, 10)
    ]


def test_an_async_end_closes_the_zone_of_its_name(read):
    id = field(6, 5)
    trace = read(
        MAIN,
        legacy("b", 0, "a", id),
        legacy("b", 1, "b", id),
        legacy("b", 2, "other id", field(6, 6)),
        legacy("b", 3, "other category", id, category="d"),
        legacy("e", 4, "a", id),
        legacy("e", 9, None, id),
        legacy("X", 3, "whole", field(3, 2)),
    )
    assert dict(rows(trace, "name", "duration_ns")) == {
        "a": 4,
        "b": 8,
        "other id": None,
        "other category": None,
        "whole": 2000,
    }


def test_annotations_keep_their_types(read):
    values = [
        field(2, 1),
        field(3, 2**64 - 1),
        field(4, -3),
        fixed(5, 0.1),
        field(6, 'a"\n'),
        field(7, 255),
        field(12, field(4, 1)) + field(12, field(11, field(10, "k"), fixed(5, float("inf")))),
    ]
    trace = read(slices("a", 0, 1, *(field(4, field(10, "v"), value) for value in values)))
    args = json.loads(rows(trace, "args")[0][0])
    assert list(args) == ["v", *(f"v #{n}" for n in range(2, 8))]
    assert list(args.values()) == [True, 2**64 - 1, -3, 0.1, 'a"\n', "0xff", [1, {"k": "inf"}]]


def test_other_events_are_counted_and_no_warning(read):
    trace = read(MAIN, event(9, 1, "a later type"), event(COUNTER, 2, track=None), packet(field(37, b"")), strict=True)
    assert trace.info()["skipped"] == {"other events": 1, "counters": 1, "other packets": 1}


@given(st.integers(0, 2**62 - 2**60 - 2), st.integers(0, 4))
def test_a_number_reads_the_same_however_it_is_padded(read, time, padding):
    *digits, last = field(8, time)
    padding = min(padding, 10 - len(digits))
    padded = bytes([*digits, last | 128, *[128] * (padding - 1), 0]) if padding else bytes([*digits, last])
    trace = read(packet(padded, field(11, field(9, BEGIN), field(11, 1), field(23, "a"))), event(END, time + 1))
    assert rows(trace, *TIMES) == [("a", time, 1)]


def test_compressed_packets_take_their_place_in_the_order(read):
    inner = packet(field(133, zstandard.compress(event(BEGIN, 5, "c"))))
    deflated = packet(field(50, zlib.compress(event(BEGIN, 5, "b") + inner + b"\0")))
    trace = read(event(BEGIN, 5, "a"), deflated, event(END, 6), event(END, 7), event(END, 8))
    assert rows(trace, "name", "duration_ns") == [("a", 3), ("b", 2), ("c", 1)]


def test_joined_files_are_one_trace(read):
    def rank(pid):
        return packet(flags=1) + thread(pid, pid, 7, f"rank {pid}") + slices("step", 0, pid, track=pid, flags=2)

    assert Counter(rows(read(rank(1), rank(2), strict=True), "track", "duration_ns")) == {
        ("rank 1", 1): 1,
        ("rank 2", 2): 1,
    }


def test_a_bundle_without_readings_of_its_clock_takes_those_of_the_last(read):
    def bundle(time, text, *readings):
        marker = field(2, field(1, time), field(2, 5), field(3, field(2, text)))
        return packet(field(1, field(5, 2), *readings, marker))

    trace = read(bundle(1000, "B|5|draw", field(6, 100), field(7, 5100)), bundle(1700, "E"))
    assert rows(trace, "start_ns", "duration_ns") == [(6000, 700)]


def test_a_trace_is_recognised_past_packets_that_any_protobuf_could_hold(read):
    trees = [packet(field(2, field(1, field(1, pid))), sequence=None) for pid in range(1, 100)]
    assert rows(read(*trees, b"\0", slices("draw", 1, 3)), "name", "duration_ns") == [("draw", 2)]


named_edges = st.lists(st.tuples(st.integers(0, 12), st.booleans(), st.sampled_from(["a", "b", None])), max_size=16)


@settings(max_examples=40)
@given(named_edges | named_edges.map(lambda edges: sorted(edges, key=lambda edge: edge[0])), budgets)
def test_an_end_with_a_name_closes_only_a_zone_of_that_name(read, edges, budget):
    edges = [(time, begins, name or ("c" if begins else None)) for time, begins, name in edges]
    zones, stack, strays = [], [], 0
    for time, begins, name in sorted(edges, key=lambda edge: edge[0]):
        if begins:
            zones.append([name, time, None])
            stack.append(zones[-1])
        elif found := [at for at, zone in enumerate(stack) if name in (None, zone[0])]:
            zone = stack.pop(found[-1])
            zone[2] = time - zone[1]
        else:
            strays += 1
    trace = read(MAIN, *(event(BEGIN if begins else END, time, name) for time, begins, name in edges), budget=budget)
    assert Counter(rows(trace, *TIMES)) == Counter(map(tuple, zones))
    assert warnings_of(trace).get("end_without_begin", 0) == strays


def test_a_loss_is_reported_also_where_the_state_is_cleared(read):
    start = packet(field(42, 1), flags=1)
    assert warnings_of(read(start, slices("a", 0, 1), start, slices("b", 2, 3))) == {"events_lost": 1}


@pytest.mark.parametrize(
    "sign", [packet(field(33, b""), sequence=9) + packet(field(42, 1)), packet(field(42, 1), field(87, 1))]
)
def test_the_start_of_a_joined_file_is_no_loss(read, sign):
    assert not read(sign, slices("a", 0, 1), sign, slices("b", 2, 3)).warnings


def test_siblings_are_one_track_unless_they_say_otherwise(read):
    tracks = {
        1: ("io", 100, b""),
        2: ("io", 100, b""),
        3: ("io", 200, b""),
        4: ("io", 100, field(15, 2)),
        5: ("x", 100, field(15, 3) + field(17, 0)),
        6: ("y", 100, field(15, 3) + field(17, 0)),
        7: ("x", 100, field(15, 3) + field(16, "0")),
        8: (None, 100, b""),
        9: (None, 100, b""),
    }
    described = (descriptor(uuid, more, name=name, parent=parent) for uuid, (name, parent, more) in tracks.items())
    trace = read(*described, *(slices("work", uuid, 20 + uuid, track=uuid) for uuid in tracks))
    assert [(track.name, track.zones) for track in trace.tracks] == [
        *(("io", 2), ("io", 1), ("io", 1), ("x", 2), ("x", 1), ("work", 2))
    ]
    assert set(rows(trace, "duration_ns", "self_ns", "depth")) == {(20, 20, 0)}


def test_a_sequence_keeps_all_64_bits_of_its_thread(read):
    tids = [7, 2**32 + 7, -7]
    own = (
        thread(None, 1, tid, sequence=n) + slices("a", n, 9, track=None, sequence=n) for n, tid in enumerate(tids, 1)
    )
    assert [track.native_id for track in read(*own).tracks] == list(map(str, tids))
