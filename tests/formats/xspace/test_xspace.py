import gzip
import json
from collections import Counter
from unittest import mock

import pytest
from building import TINY, budgets
from expected import SAMPLES, SHARED, check, expected_of, figures, inputs_in, short_name
from hypothesis import given, settings
from hypothesis import strategies as st
from xspaces import Event, Gzipped, Line, Text, number, plane, sized, xspace

import zonestore
from fuzz.forging import Contents
from zonestore.formats.xspace import messages
from zonestore.ingest import limits

HOST, GPU, TPU = "/host:CPU", "/device:GPU:0", "/device:TPU:0"
CUDA = SAMPLES / "xspace" / "jax-cuda-graphs.xplane.pb"


def at(name, start_ns, duration_ns, **stats):
    return Event(name, 1000 * start_ns, 1000 * duration_ns, stats)


def operation(name, start_ns, duration_ns, category):
    return Event(name, 1000 * start_ns, 1000 * duration_ns, long_name=f"%{name}", shared={"hlo_category": category})


@pytest.fixture
def read(tmp_path):
    def read(*planes, data=None, **more):
        (tmp_path / "t.xplane.pb").write_bytes(xspace(*planes, **more) if data is None else data)
        return zonestore.open(tmp_path / "t.xplane.pb")

    return read


def codes(trace):
    return {warning.code: warning.count for warning in trace.warnings}


def launchers(trace):
    zones = trace.search()
    names = dict(zones.select("id", "name").rows())
    return {name: names.get(id) for name, id in zones.filter(kind="gpu").select("name", "launcher_id").rows()}


def frames(trace):
    return trace.frames.select("set", "number", "start_ns", "duration_ns").rows()


texts = st.text('ab"\\\n\0é/', max_size=40)
values = st.one_of(
    st.integers(-(2**63), 2**64 - 1),
    st.floats(allow_nan=False, allow_infinity=False),
    st.binary(max_size=3),
    *(texts.map(sort) for sort in (str, Text, Gzipped)),
)
stats = st.dictionaries(st.sampled_from(["a", 'b"', "flops", "long_name"]), values, max_size=3)
picoseconds = st.integers(0, 5000)
events = st.builds(
    Event, st.sampled_from("xyz"), st.none() | st.integers(-3000, 10**6), st.just(0) | picoseconds, stats, texts, stats
)
lines = st.lists(
    st.builds(
        Line, st.integers(-1, 1), st.just("Stream"), st.lists(events, max_size=6), st.sampled_from([0, 7, 2**60])
    ),
    max_size=3,
)


@settings(max_examples=settings().max_examples // 3)
@given(lines, lines, budgets, st.sampled_from([1, 64, messages.WINDOW_BYTES]))
def test_gives_every_event_its_times_and_arguments(tmp_path_factory, host, device, budget, window):
    expected = Counter()
    for kind, own in (("cpu", host), ("gpu", device)):
        for line, event in ((one, each) for one in own for each in one.events if each.offset_ps is not None):
            start, end = (line.timestamp_ns + (event.offset_ps + ps) // 1000 for ps in (0, event.duration_ps))
            stated = [("long_name", event.long_name)] * bool(event.long_name) + [
                *event.shared.items(),
                *event.stats.items(),
            ]
            args = {name: value for name, value in stated if not isinstance(value, bytes)}
            layer = "marks" if kind == "cpu" and not event.duration_ps else "zones"
            expected[layer, kind, event.name, start, end - start, json.dumps(args)] += 1
    path = tmp_path_factory.mktemp("xspace") / "t"
    path.write_bytes(xspace(plane(GPU, device), plane(HOST, host)))
    with mock.patch.object(limits, "DEFAULT", budget), mock.patch.object(messages, "WINDOW_BYTES", window):
        trace = zonestore.open(path)
    found = Counter(
        (layer, *row, json.dumps(json.loads(args or "{}")))
        for layer in ("zones", "marks")
        for *row, args in trace.search(of=layer).select("kind", "name", "start_ns", "duration_ns", "args").rows()
    )
    assert found == expected
    assert set(codes(trace)) <= {"partial_overlap"}


@pytest.mark.parametrize(
    "path", [*inputs_in(SAMPLES / "xspace"), *inputs_in(SHARED / "open" / "xplane")], ids=short_name
)
def test_real_recordings(path):
    expected = expected_of(path)
    with zonestore.open(path) as trace:
        zones = trace.search()
        others = zones.filter(role="annotation")
        assert Counter(others["track"]) == expected.get("other_lines", {})
        check(trace.filter(where="role!=annotation") if others.height else trace, expected)
        assert trace.info()["layers"]["marks"] == expected["instants"]
        assert trace.frames.height == expected["steps"] or "Steps" in expected["other_lines"]
        assert zones.filter(kind="gpu", role="work", depth=1).is_empty()
        assert not trace.warnings


def test_jax_on_cuda_names_its_code_its_calls_and_its_machine():
    with zonestore.open(CUDA) as trace:
        assert {(one.name, one.host, one.api, one.device) for one in trace.contexts} == {
            (HOST, "vm", None, None),
            (GPU, "vm", "CUDA", "GPU:0"),
        }
        assert trace.search(name="cuGraphLaunch (CudaGraph:86)")["operation"].unique().to_list() == ["cuGraphLaunch"]
        assert trace.search(name="$train.py:16 run").select("file", "line", "function").rows() == [
            ("train.py", 16, "run")
        ]
        assert trace.search(name="<UNKNOWN>")["role"].unique().to_list() == ["profiler"]
        assert "jit(step)/jvp()" in trace.stats(kind="gpu", by="module")["module"]
        assert trace.stats(kind="gpu", by="frame").sort("frame").select("frame", "count").rows() == [(0, 68), (1, 68)]


def test_a_tpus_operation_has_the_launcher_of_the_program_in_which_it_starts(read):
    host = [at("first", 0, 5, _pt=12, _p=-2), at("other type", 6, 1, _pt=7, _p=-2), at("second", 8, 5, _pt=12, _p=3)]
    programs = [at("p", 100, 50, _ct=12, _c=2**64 - 2), at("q", 150, 50, _ct=12, _c=3), at("r", 300, 9, _ct=12, _c=4)]
    operations = [at("a", 100, 10), at("b", 140, 10), at("c", 150, 70), at("d", 250, 5), at("e", 301, 1)]
    with mock.patch.object(limits, "DEFAULT", TINY):
        trace = read(plane(TPU, {"XLA Ops": operations, "XLA Modules": programs}), plane(HOST, {"main": host}))
    assert launchers(trace) == dict.fromkeys("pab", "first") | dict.fromkeys("qc", "second") | dict.fromkeys("rde")


def test_a_loop_on_a_tpu_holds_its_body_and_hides_no_communication(read):
    operations = [
        operation("while.1", 0, 100, "while"),
        operation("fusion.2", 10, 30, "loop fusion"),
        operation("psum.3", 40, 20, "all-reduce"),
        operation("copy-done.4", 60, 5, "copy-done"),
        *(operation("copy-start.5", 200, 0, "copy-start") for _ in range(2)),
    ]
    trace = read(plane(TPU, {"XLA Ops": operations}))
    assert trace.search().sort("start_ns").select("role", "activity", "depth").rows() == [
        ("annotation", None, 0),
        *(("work", activity, 1) for activity in ("compute", "communication", "memory")),
        *[("work", "memory", 0)] * 2,
    ]
    assert trace.gpu().contexts.select("busy_ns", "communication_ns", "hidden_communication_ns").rows() == [(55, 20, 0)]


def test_only_a_gpus_streams_are_work(read):
    names = "Stream #1(Compute)", "XLA Ops", "CUPTI overhead", "_counters_", "Novel"
    trace = read(plane(GPU, {name: [at("k", 0, 10), at("k", 2, 3)] for name in names}))
    assert trace.search().filter(start_ns=2).select("track", "role", "depth").rows() == [
        ("Stream #1(Compute)", "work", 0),
        ("XLA Ops", "annotation", 1),
        ("CUPTI overhead", "profiler", 0),
        ("Novel", "annotation", 1),
    ]
    assert (codes(trace), trace.info()["skipped"]) == ({"unknown_line": 2}, {"counters without a value": 2})


def test_each_number_on_a_counter_line_is_a_point_of_its_device(read):
    sampled = [
        at("cycles", 9, 0, cycles=2.5),
        at("cycles", 1, 0, cycles=2**63),
        at("link", 2, 0, rx=-1, tx=2, to="peer"),
        at("link", 3, 0, rx=float("nan")),
    ]
    hardware = [at("stalls", 4, 0, performance_counter_id=77, counter_value=6)]
    trace = read(plane(GPU, {"_counters_": sampled}), plane(TPU, {"counters_0": hardware}))
    assert sorted(trace.search(of="counters").select("context", "name", "start_ns", "duration_ns", "value").rows()) == [
        (GPU, "cycles", 1, 8, 2.0**63),
        (GPU, "cycles", 9, 0, 2.5),
        (GPU, "link rx", 2, 0, -1),
        (GPU, "link tx", 2, 0, 2),
        (TPU, "stalls", 4, 0, 6),
    ]
    assert trace.info()["skipped"] == {"counters without a value": 1}


POOLS = [("bfc", {"allocator_name": "bfc"}), ("bfc", {"allocator_name": Text("bfc")})]
POOLS += [("device 0", {"index_on_host": 0}), ("device 1", {"device_ordinal": 1})]


@settings(max_examples=10)
@given(st.lists(st.tuples(*map(st.sampled_from, (POOLS, [8, 2**63], "ab"))), min_size=8), budgets)
def test_a_block_lives_from_its_allocation_to_the_next_free_in_its_pool(tmp_path_factory, uses, budget):
    threads = {"a": [at("step", 0, 1000, addr=8)], "b": []}
    alive, blocks, totals = {}, [], []
    for time, ((pool, naming), address, thread) in enumerate(uses, 1):
        stated = naming | {"addr": address, "bytes_allocated": 100 + time, "bytes_reserved": time}
        totals += [(f"{pool} allocated", "pool total", time, 100 + time)]
        totals += [(f"{pool} reserved", None, time, time)] * (pool != "bfc")
        if block := alive.pop((pool, address), None):
            block[3] = time - block[2]
            threads[thread].append(at("MemoryDeallocation", time, 0, **stated))
        else:
            alive[pool, address] = [pool, thread, time, None, address, 2 * time, {"a": 0}.get(thread), '{"tf_op":"x"}']
            blocks.append(alive[pool, address])
            threads[thread].append(at("MemoryAllocation", time, 0, tf_op="x", allocation_bytes=2 * time, **stated))
    path = tmp_path_factory.mktemp("xspace") / "t"
    path.write_bytes(xspace(plane(HOST, threads)))
    with mock.patch.object(limits, "DEFAULT", budget):
        trace = zonestore.open(path)

    def rows(layer, *columns):
        return Counter(trace.search(of=layer).select(columns).rows())

    columns = "name", "track", "start_ns", "duration_ns", "address", "bytes", "zone_id", "args"
    assert rows("allocations", *columns) == Counter(map(tuple, blocks))
    assert rows("counters", "name", "category", "start_ns", "value") == Counter(totals)


def test_correlation_ids_count_within_a_process(read):
    hosts = (plane(HOST, {"t": [at(f"launch {n}", n, 1, correlation_id=1)]}, process_id=n) for n in (1, 2))
    gpus = (plane(GPU, {"Stream": [at(f"k{n}", 9, 1, correlation_id=1)]}, process_id=n) for n in (1, 2))
    assert launchers(read(*hosts, *gpus)) == {"k1": "launch 1", "k2": "launch 2"}


@pytest.mark.parametrize("budget", [TINY, limits.DEFAULT])
def test_a_consumer_follows_the_latest_producer_of_its_type_and_id(read, tmp_path, budget):
    producers = [at("make", 10 * n, 5, _pt=0, _p=n % 7) for n in range(20)]
    consumers = [at("use", 10 * n + 1 + again, 1, _ct=0, _c=n % 7) for n in range(20) for again in (0, 2)]
    with mock.patch.object(limits, "DEFAULT", budget):
        trace = read(plane(HOST, {"a": producers, "b": [*consumers, at("stray", 900, 5, _ct=1, _c=1)]}))
    trace.save(tmp_path / "t.zones")
    flows = Contents.of(tmp_path / "t.zones").tables["flows"]
    assert flows.to_pydict() == {"source_id": [n // 2 for n in range(40)], "target_id": list(range(20, 60))}


def test_lines_with_one_id_are_one_thread_and_async_events_lie_beside_it(read):
    first = Line(-5, "main", [at("outer", 0, 100), at("fetch", 50, 100, _a=1), at("alloc", 25, 0)], 1000)
    trace = read(
        plane(HOST, [first, Line(-5, "main", [at("inner", 10, 10)], 1010), Line(6, "idle", [at("tick", 0, 0)])])
    )
    zones = [("main", "outer", 0), ("main", "inner", 1), ("main (async)", "fetch", 0)]
    assert trace.search().select("track", "name", "depth").rows() == zones
    marks = trace.search(of="marks").sort("name").select("track", "name", "zone_id")
    assert marks.rows() == [("main", "alloc", 1), ("idle", "tick", None)]
    assert not trace.warnings


def test_steps_are_those_of_the_host_or_else_of_a_device(read):
    device = plane(TPU, {"Steps": [at("0", 50, 10, step_name="train 7"), at("8", 60, 10)]})
    host = [at("train", 0, 9, step_num=0, _r=1), at("within", 1, 2, step_num=5), at("train", 10, 9, step_num=1, _r=1)]
    assert frames(read(device, plane(HOST, {"t": host}))) == [("Steps", 0, 0, 9), ("Steps", 1, 10, 9)]
    assert frames(read(device)) == [("Steps", 7, 50, 10), ("Steps", 8, 60, 10)]
    second = plane("/device:TPU:1", {"Steps": [at("8", 62, 10)]})
    assert frames(read(device, second)) == [("Steps", 7, 50, 10), ("Steps", 8, 60, 12)]


def test_steps_that_repeat_the_numbers_of_others_are_a_set_of_their_own(read):
    steps = [at("eval", 0, 9, step_num=0), at("train", 10, 9, step_num=0), at("train", 20, 9, step_num=1)]
    assert frames(read(plane(HOST, {"t": steps}))) == [("Steps", 0, 10, 9), ("Steps", 1, 20, 9), ("eval", 0, 0, 9)]


@pytest.mark.parametrize(("timestamp_ns", "epoch_ns"), [(5, 17 * 10**17), (17 * 10**17 + 5, 0)])
def test_times_count_from_the_start_of_the_recording_or_from_1970(read, timestamp_ns, epoch_ns):
    environment = plane("Task Environment", profile_start_time=17 * 10**17)
    trace = read(plane(HOST, [Line(1, "t", [at("a", 2, 1)], timestamp_ns)]), environment)
    assert (trace.contexts[0].epoch_ns, trace.search()["start_ns"].item()) == (epoch_ns, timestamp_ns + 2)


def test_what_the_profiler_lost_is_reported(read):
    trace = read(plane(TPU, {"XLA Ops": [at("a", 0, 1)]}, dropped_traces=5), errors=["no CUPTI"])
    assert [(w.code, w.count, w.example) for w in trace.warnings] == [("profiler_error", 2, f"{TPU} dropped 5 entries")]


def test_times_that_no_clock_gives_leave_a_zone_incomplete(read):
    lines = [Line(1, "t", [at("early", 5, -1, step_num=1)]), Line(2, "u", [at("late", 5, 1, step_num=2)], 2**63 - 1)]
    trace = read(plane(HOST, lines))
    assert codes(trace) == {"negative_duration": 1, "impossible_time": 1}
    assert (trace.info()["incomplete"], frames(trace)) == (2, [])


def test_a_cut_file_keeps_its_whole_events(read):
    first = plane(GPU, {"Stream": [at("k", 5, 1)]})
    data = first + plane(HOST, {"t": [at("a", 0, 1), at("b", 2, 1, n=1)]})
    seen = []
    for size in range(len(first) + 1, len(data), 3):
        trace = read(data=data[:size])
        assert "truncated" in codes(trace)
        assert set(codes(trace)) <= {"truncated", "unknown_name"}
        seen.append(" ".join(trace.search(kind="cpu")["name"]) if trace.info()["zones"]["cpu"] else "")
    assert list(dict.fromkeys(seen)) == ["", "event 1", "event 1 event 2", "a event 2", "a b"]
    with pytest.raises(zonestore.InputError, match="cut short before its first event"):
        read(data=data[:20])


def test_damage_costs_an_event_or_the_rest_of_a_line(read):
    data = xspace(plane(HOST, {"t": [at("a", 1, 1), at("b", 2, 1), at("c", 3, 1)], "u": [at("d", 4, 1)]}))
    second = sized(4, number(1, 2), number(2, 2000), number(3, 1000))
    for broken, names, code in (
        (second[:2] + b"\x07" + second[3:], "acd", "packet_damaged"),
        (second[:1] + b"\x7f" + second[2:], "ad", "framing_damaged"),
    ):
        trace = read(data=data.replace(second, broken))
        assert ("".join(trace.search()["name"]), codes(trace)) == (names, {code: 1})


def test_text_that_is_no_utf8_is_replaced(read):
    trace = read(data=xspace(plane(HOST, {"t?": [at("a?", 0, 1, n="b?")]})).replace(b"?", b"\xff"))
    assert trace.search().select("track", "name", "args").rows() == [("t\ufffd", "a\ufffd", '{"n":"b\ufffd"}')]
    assert set(codes(trace)) == {"invalid_utf8"}


def test_a_compressed_file_under_another_name_reads_the_same(tmp_path):
    (tmp_path / "trace.json").write_bytes(gzip.compress(CUDA.read_bytes()))
    assert figures(zonestore.open(tmp_path / "trace.json")) == figures(zonestore.open(CUDA))


def test_a_profile_in_a_bucket_reads_the_same(upload):
    upload("profile/vm.trace.json.gz", as_json("copy"))
    folder = upload("profile/vm.xplane.pb", CUDA.read_bytes()).removesuffix("vm.xplane.pb")
    assert figures(zonestore.open(folder)) == figures(zonestore.open(CUDA))


def as_json(name):
    process = {"ph": "M", "pid": 1, "name": "process_name", "args": {"name": HOST}}
    return gzip.compress(
        json.dumps([process, {"ph": "X", "pid": 1, "tid": 1, "ts": 0, "dur": 1, "name": name}]).encode()
    )


def test_a_profile_folder_counts_each_host_once(tmp_path, cli):
    files = {
        "a.xplane.pb": xspace(plane(HOST, {"t": [at("in full", 0, 1000)]}), host="a"),
        "a.trace.json.gz": as_json("copy"),
        "b.1.xplane.pb": xspace(plane(HOST, {"t": [at("in full", 0, 1000)]}), host="b.1"),
        "b.1.trace.json.gz": as_json("cut")[:30],
        "c.trace.json.gz": as_json("alone"),
        "perfetto_trace.json.gz": as_json("copy"),
        "a.kernel_stats.pb": b"",
        "jit_f(1).hlo_proto.pb": sized(1, sized(1, "jit_f"), sized(2, "main")),
        "a.memory_profile.json.gz": gzip.compress(b"{}"),
    }
    (run := tmp_path / "plugins" / "profile" / "2026_01_01").mkdir(parents=True)
    for name, content in files.items():
        (run / name).write_bytes(content)
    (tmp_path / "events.out.tfevents.1.a.profile-empty").write_bytes(b"\x18" + bytes(39))
    outcome = cli("stats", tmp_path, "--format", "json")
    assert {row["name"]: row["count"] for row in outcome.json} == {"in full": 2, "alone": 1}
    assert "a.trace.json.gz: skipped, as it holds the same recording" in outcome.err
    assert zonestore.open(run / "a.trace.json.gz").search()["name"].to_list() == ["copy"]


def test_without_the_xspace_the_json_for_perfetto_adds_nothing(tmp_path):
    for name in ("a.trace.json.gz", "perfetto_trace.json.gz"):
        (tmp_path / name).write_bytes(as_json("step"))
    assert [context.source for context in zonestore.open(tmp_path).contexts] == ["a.trace.json.gz"]


def test_the_first_plane_may_have_any_name(tmp_path):
    (tmp_path / "t").write_bytes(xspace(plane("Other", {}), plane(HOST, {"t": [at("a", 0, 1000)]})))
    assert zonestore.open(tmp_path / "t").search()["name"].to_list() == ["a"]
