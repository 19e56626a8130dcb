"""Counters, PyTorch's allocations and V8's samples."""

import json
from collections import Counter
from itertools import accumulate, count
from unittest import mock

import pytest
from building import budgets
from chrome_events import named, zone
from hypothesis import given
from hypothesis import strategies as st

import zonestore
from zonestore.formats.chrome import scanning
from zonestore.ingest import limits

PYTORCH = {"schemaVersion": 1}
pieces = st.sampled_from([400, 1 << 20])


@pytest.fixture
def read(tmp_path):
    def read(events, piece_bytes=1 << 20, budget=limits.DEFAULT, **members):
        (tmp_path / "t.json").write_text(json.dumps({**members, "traceEvents": events}))
        with mock.patch.object(scanning, "PIECE_BYTES", piece_bytes), mock.patch.object(limits, "DEFAULT", budget):
            return zonestore.open(tmp_path / "t.json")

    return read


def rows(trace, layer, *columns):
    return trace.search(of=layer, columns=columns).select(columns).rows() if trace.info()["layers"][layer] else []


def warnings(trace):
    return {warning.code: warning.count for warning in trace.warnings}


def counter(name, ts, args, pid=100, tid=1, **members):
    return {"ph": "C", "name": name, "ts": ts, "pid": pid, "tid": tid, "args": args, **members}


numbers = st.integers(-(2**70), 2**70) | st.floats(-1e300, 1e300)
no_numbers = st.sampled_from([None, True, "", "1 MB", "0x10", "1e", "nan", "1e999", [1], {"a": 1, "b": "},"}])
readings = st.dictionaries(st.sampled_from(["a", 'b"\\']), numbers | numbers.map(str) | no_numbers, min_size=1)
small = st.integers(1, 2)


@given(st.lists(st.builds(counter, st.sampled_from("xy"), st.integers(0, 5), readings, small, small)), pieces)
def test_each_argument_of_a_counter_holds_until_its_next_in_the_process(read, events, piece_bytes):
    points, last, others = [], {}, 0
    for event in sorted(events, key=lambda event: event["ts"]):
        for key, value in event["args"].items():
            if value in (None, "", "1 MB", "0x10", "1e", "nan", "1e999") or isinstance(value, bool | list | dict):
                others += 1
                continue
            series, time_ns = (f"process {event['pid']}", f"{event['name']} {key}"), event["ts"] * 1000
            if series in last:
                last[series][3] = time_ns - last[series][2]
            last[series] = [*series, time_ns, 0, float(value)]
            points.append(last[series])
    trace = read(events, piece_bytes)
    found = rows(trace, "counters", "context", "name", "start_ns", "duration_ns", "value")
    assert Counter(found) == Counter(map(tuple, points))
    assert trace.info()["skipped"].get("counter values that are no numbers", 0) == others


def test_a_counter_is_named_by_its_name_its_id_and_a_key_that_says_something(read):
    events = [
        counter("heap", 1, {"value": 1}),
        counter("heap", 2, {"value": 2}, id=7),
        counter("heap", 3, {"used": 3}, id2={"local": "0x7"}),
        counter("power", 4, {"": 4}, cat="board"),
        counter("", 5, {"value": 5}),
    ]
    assert rows(read(events), "counters", "name", "category", "duration_ns") == [
        (name, "board" if name == "power" else None, 0)
        for name in ("heap", "heap[7]", "heap[0x7] used", "power", "value")
    ]


def test_counters_change_nothing_about_the_zones(read):
    zones = [zone("a", 5, 1, tid=1), zone("b", 5, 1, tid=2)]

    def facts(trace):
        return rows(trace, "zones", "id", "name", "lane_id", "offset_ns"), [track.name for track in trace.tracks]

    assert facts(read([counter("n", 0, {"v": 1}, tid=2), counter("n", 0, {"v": 1}, pid=3), *zones])) == facts(
        read(zones)
    )


def memory(ts, address, size, total=None, device=(1, 0), pid=100, tid=1, name="[memory]"):
    args = {"Device Type": device[0], "Device Id": device[1], "Addr": address, "Bytes": size}
    totals = {} if total is None else {"Total Allocated": total, "Total Reserved": 0 if device[0] == 0 else 4096}
    return {"ph": "i", "s": "t", "name": name, "ts": ts, "pid": pid, "tid": tid, "args": args | totals}


POOLS = {(0, -1): "cpu", (1, 0): "cuda:0", (1, 1): "cuda:1", (12, 0): "xpu:0"}
touches = st.tuples(small, st.sampled_from(list(POOLS)), st.sampled_from([16, -16, 2**63 + 16]), small)


@given(st.lists(touches, min_size=1), st.randoms(), pieces, budgets)
def test_a_block_lives_until_its_address_is_freed_in_its_pool_and_process(read, touches, random, piece_bytes, budget):
    events, blocks, totals, alive, handed_out = [], [], [], {}, Counter()
    for ts, (pid, device, address, tid) in enumerate(touches):
        if block := alive.pop((pid, device, address), None):
            size, block[-1] = -block[-3], 1000 * ts - block[-2]
        else:
            size = ts + 1
            blocks.append([f"process {pid}", str(tid), POOLS[device], address % 2**64, size, 1000 * ts, None])
            alive[pid, device, address] = blocks[-1]
        handed_out[pid, device] += size
        events.append(memory(ts, address, size, handed_out[pid, device], device, pid, tid))
        totals.append(
            (f"process {pid}", f"{POOLS[device]} allocated", "pool total", 1000 * ts, handed_out[pid, device])
        )
        totals += [(f"process {pid}", f"{POOLS[device]} reserved", None, 1000 * ts, 4096)] * (POOLS[device] != "cpu")
    random.shuffle(events)
    trace = read(events, piece_bytes, budget, **PYTORCH)
    found = rows(trace, "allocations", "context", "native_id", "name", "address", "bytes", "start_ns", "duration_ns")
    assert Counter(found) == Counter(map(tuple, blocks))
    assert Counter(rows(trace, "counters", "context", "name", "category", "start_ns", "value")) == Counter(totals)
    assert (trace.info()["layers"]["marks"], warnings(trace)) == (0, {})


def test_a_block_has_its_operator_and_what_states_no_block_stays_a_mark(read):
    events = [zone("aten::empty", 0, 5, "cpu_op"), memory(1, 16, 8), memory(2, None, 8), memory(3, 16, 0)]
    events += [memory(4, None, 2**40, name="[OutOfMemory]"), memory(6, 32, -8, tid=2)]
    trace = read(events, **PYTORCH)
    assert rows(trace, "allocations", "zone_id", "bytes", "complete") == [(0, 8, False)]
    assert rows(trace, "marks", "name", "severity") == [("[memory]", None)] * 2 + [("[OutOfMemory]", "error")]
    assert trace.info()["skipped"] == {"frees of blocks from before the recording": 1}


def test_an_address_that_is_allocated_twice_is_no_leak_and_no_warning(read):
    trace = read([zone("aten::empty", 0, 5, "cpu_op"), memory(1, 16, 8), memory(2, 16, 4)], **PYTORCH)
    assert rows(trace, "allocations", "bytes", "complete") == [(8, False), (4, False)]
    assert trace.info()["skipped"] == {"missing frees of addresses that were allocated again": 1}
    assert (trace.memory().leaks["bytes"].to_list(), warnings(trace)) == ([4], {})


def test_frees_alone_still_give_the_totals(read):
    trace = read([memory(1, 16, -8, 24, device=(0, -1))], **PYTORCH)
    assert rows(trace, "counters", "name", "unit", "value") == [("cpu allocated", "bytes", 24)]


def test_memory_instants_of_another_producer_are_marks(read):
    assert rows(read([memory(1, 16, 8)]), "marks", "name") == [("[memory]",)]


def node(id, name, parent=None, **frame):
    return {"id": id, "callFrame": {"functionName": name, **frame}} | ({"parent": parent} if parent else {})


def start(ts, start_time, id="0x1", tid=1):
    args = {"data": {"startTime": start_time}}
    return {"ph": "P", "name": "Profile", "id": id, "pid": 100, "tid": tid, "ts": ts, "args": args}


def chunk(ts, nodes, samples, deltas, id="0x1"):
    args = {"data": {"cpuProfile": {"nodes": nodes, "samples": samples}, "timeDeltas": deltas}}
    return {"ph": "P", "name": "ProfileChunk", "id": id, "pid": 100, "tid": 99, "ts": ts, "args": args}


def samples(trace):
    found = trace.search(of="samples", columns="native_id", stack=True)
    return [(tid, time_ns, *stack) for tid, time_ns, stack in found.select("native_id", "start_ns", "stack").rows()]


# Of each chunk: the names of its new nodes, and the differences of its samples' times.
chunks = st.lists(
    st.tuples(st.text("fg", min_size=1, max_size=3), st.lists(st.integers(-2, 9), min_size=1, max_size=3))
)


@given(st.lists(chunks.filter(bool), min_size=1, max_size=3), st.randoms(), pieces, budgets)
def test_samples_have_the_stacks_of_their_nodes_wherever_the_chunks_lie(read, profiles, random, piece_bytes, budget):
    events, expected, clock = [], [], count(1000)
    for tid, profile in enumerate(profiles):
        # The third has the id of the first.
        id, stacks, nodes, time = tid % 2, {1: ()}, [node(1, "(root)")], 990
        events.append(start(next(clock), time, id, tid))
        for names, deltas in profile:
            for name in names:
                nodes.append(node(len(stacks) + 1, name, parent := random.randint(1, len(stacks))))
                stacks[len(stacks) + 1] = (*stacks[parent], name)
            random.shuffle(nodes)
            sampled, (_, *times) = [random.randint(2, len(stacks)) for _ in deltas], accumulate(deltas, initial=time)
            events.append(chunk(next(clock), nodes, sampled, deltas, id))
            expected += [(str(tid), 1000 * at, *stacks[one]) for at, one in zip(times, sampled, strict=True)]
            nodes, time = [], times[-1]
    random.shuffle(events)
    assert Counter(samples(read(events, piece_bytes, budget))) == Counter(expected)


def test_a_sample_is_named_after_its_function_and_idling_is_a_wait(read):
    nodes = [node(1, "(root)"), node(2, "(idle)", 1, url="", lineNumber=-1), node(3, "(program)", 1)]
    nodes += [node(4, "", 1, url="a.js", lineNumber=0)]
    events = [named("thread", "main", 100, 1), zone("task", 2.5, 1), start(0, 0), chunk(9, nodes, [2, 3, 4], [1, 1, 1])]
    assert rows(read(events), "samples", "track", "name", "role", "file", "line", "zone_id") == [
        ("main", "(idle)", "wait", None, None, None),
        ("main", "(program)", "work", None, None, None),
        ("main", "(anonymous)", "work", "a.js", 1, 0),
    ]


def test_a_whole_profile_in_one_instant_gives_children_in_place_of_parents(read):
    nodes = [node(3, "g"), node(1, "(root)") | {"children": [2]}, node(2, "f") | {"children": [3]}]
    profile = {"nodes": nodes, "startTime": 1_700_000_000_000_001, "samples": [3, 2], "timeDeltas": [1, 0.5]}
    event = {"ph": "I", "name": "CpuProfile", "tid": 5, "ts": 1_700_000_009_000_000}
    trace = read([event | {"args": {"data": {"cpuProfile": profile}}}, event])
    assert samples(trace) == [("5", 1_700_000_000_000_002_000, "f", "g"), ("5", 1_700_000_000_000_002_500, "f")]
    assert rows(trace, "marks", "name") == [("CpuProfile",)]


def test_a_start_time_on_another_clock_gives_way_to_the_time_of_its_event(read):
    assert samples(read([start(10**7, 5), chunk(10**7, [node(1, "f")], [1], [2])])) == [("1", 10**10 + 2000, "f")]


@pytest.mark.parametrize(
    ("faulty", "last_us"),
    [
        (chunk(2, [], [7], [1]), 3),
        (chunk(2, [], [None], [1]), 3),
        (chunk(2, [], [1], [1, 1]), 4),
        (chunk(2, [], ["one"], [1]), 2),
        (chunk(2, {"id": 1}, [], []), 2),
    ],
)
def test_a_faulty_chunk_is_reported_and_spares_the_others(read, faulty, last_us):
    cycle = [node(2, "g", 3), node(3, "h", 2), {}]
    trace = read([start(0, 0), chunk(1, [node(1, "f"), *cycle], [1], [1]), faulty, chunk(3, [], [1], [1])])
    assert (samples(trace), warnings(trace)) == ([("1", 1000, "f"), ("1", 1000 * last_us, "f")], {"unreadable_row": 1})


def test_samples_whose_profile_has_no_start_are_counted(read):
    trace = read([start(0, 0), chunk(1, [node(1, "f")], [1, 1], [1, 1], id="0x2")])
    assert (trace.info()["layers"]["samples"], trace.info()["skipped"]) == (
        0,
        {"samples of profiles without a start": 2},
    )
