"""What holds for all three outputs of rocprofv3."""

import json
from collections import Counter

import pytest
from building import budgets
from expected import SAMPLES
from hypothesis import given, settings
from hypothesis import strategies as st
from rocm_outputs import COUNTERS, TO_DEVICE, TO_HOST, Call, Memory, Process, Work, write_csv, write_json, write_rocpd

import zonestore
from zonestore.formats import sqlite
from zonestore.formats.csv import reader as csv_reader
from zonestore.formats.rocm import json_stream
from zonestore.ingest import limits

every_output = pytest.mark.parametrize("write", [write_csv, write_json, write_rocpd])


@st.composite
def processes(draw, pid):
    def times():
        start = 2**53 + draw(st.integers(1, 50))
        return start, start + draw(st.integers(0, 20))

    calls = []
    for correlation in range(1, draw(st.integers(1, 6)) + 1):
        name = draw(st.sampled_from(["hipMalloc", "hipLaunchKernel", 'say "a, b"', "two\nlines", "[{\\é"]))
        calls.append(Call(name, *times(), correlation, draw(st.integers(7, 8)), not name.startswith("hip")))
    streams = draw(st.sampled_from([st.none(), st.integers(0, 2)]))
    names = st.sampled_from(["blur<5, float>(int)", "scan", TO_DEVICE, TO_HOST])
    work = [
        Work(
            draw(names),
            *times(),
            draw(st.integers(0, 7)),
            draw(st.integers(1, 2)),
            draw(streams),
            draw(st.integers(1, 2)),
        )
        for _ in range(draw(st.integers(0, 6)))
    ]
    return Process(pid, calls, work)


def expected_zones(process):
    calls = {call.correlation: call for call in process.calls if call.end > call.start}
    for call in calls.values():
        yield f"process {process.pid}", f"thread {call.thread}", call.name, call.start, call.end - call.start, None
    for work in process.work:
        track = f"stream {work.stream}"
        if work.stream is None:
            track = "copies" if work in process.copies else f"queue {work.queue}"
        delay = work.start - calls[work.correlation].start if work.correlation in calls else None
        context = f"GPU {work.agent - 1} (MI300X), process {process.pid}"
        yield context, track, work.name, work.start, work.end - work.start, delay


@every_output
@settings(max_examples=10, deadline=None)
@given(run=st.tuples(processes(40), processes(41)))
def test_each_output_gives_the_zones_and_links_of_the_run(write, tmp_path_factory, run):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sqlite, "BATCH_ROWS", 3)
        patch.setattr(csv_reader, "BLOCK_BYTES", 190)
        patch.setattr(json_stream, "BLOCK_BYTES", 301)
        zones = zonestore.open(write(tmp_path_factory.mktemp("run"), *run)).search()
    found = zones.select("context", "track", "name", "start_ns", "duration_ns", "launch_delay_ns").rows()
    assert Counter(found) == Counter(zone for process in run for zone in expected_zones(process))


@st.composite
def processes_with_layers(draw, pid):
    """A process, and the rows that it must give."""
    process, host, alive = Process(pid), f"process {pid}", {}
    marks, blocks, points = [], [], []
    for step in range(1, draw(st.integers(4, 9))):
        time, thread, agent = 100 * step, draw(st.integers(7, 8)), draw(st.integers(1, 2))
        call = Call("hipMalloc", time, time + 10, 2 * step, thread)
        process.calls += [call, Call(f"at, {step}", time + 50, time + 50, 2 * step + 1, thread + 1, is_range=True)]
        marks.append((host, f"thread {thread + 1}", f"at, {step}", time + 50))
        address, is_virtual = key = draw(st.sampled_from([8, 2**63])), draw(st.booleans())
        if block := alive.pop(key, None):
            block[4] = time - block[3]
            process.memory.append(Memory(call, address, is_virtual=is_virtual))
        else:
            owner = draw(st.integers(0, 2))
            alive[key] = [host, f"thread {thread}", ("CPU 0", "GPU 0", "GPU 1")[owner], time + 9, None, address, step]
            blocks.append(alive[key])
            process.memory.append(Memory(call, address, owner, step, is_virtual))
        instances = st.lists(st.sampled_from([0.5, 3, 2.0**40]), min_size=1, max_size=3)
        counters = draw(st.dictionaries(st.sampled_from(COUNTERS), instances, min_size=1))
        process.work.append(Work("scan<1, 2>", time + 20, time + 30, 2 * step, agent, counters=counters))
        gpu = f"GPU {agent - 1} (MI300X), {host}"
        points += [(gpu, name, time + 20, sum(own), '{"kernel":"scan<1, 2>"}') for name, own in counters.items()]
    return process, {"marks": marks, "allocations": list(map(tuple, blocks)), "counters": points}


LAYER_COLUMNS = {
    "marks": ("context", "track", "name", "start_ns"),
    "allocations": ("context", "track", "name", "start_ns", "duration_ns", "address", "bytes"),
    "counters": ("context", "name", "start_ns", "value", "args"),
}


@every_output
@settings(max_examples=3, deadline=None)
@given(run=st.tuples(processes_with_layers(40), processes_with_layers(41)), budget=budgets)
def test_each_output_gives_the_marks_blocks_and_counters_of_the_run(write, tmp_path_factory, run, budget):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(limits, "DEFAULT", budget)
        trace = zonestore.open(write(tmp_path_factory.mktemp("run"), *(process for process, _ in run)))
    for layer, columns in LAYER_COLUMNS.items():
        expected = Counter(row for _, rows in run for row in rows[layer])
        assert Counter(trace.search(of=layer).select(columns).rows()) == expected
    assert trace.search(of="allocations")["zone_id"].null_count() == 0
    assert (trace.info()["skipped"], list(trace.warnings)) == ({}, [])


@pytest.mark.parametrize("name", ["csv", "results.json", "results.db", "v4_results.db"])
def test_the_sample_has_its_marks_and_blocks_in_every_output(name):
    trace = zonestore.open(SAMPLES / "rocm" / f"pipeline_{name}")
    assert trace.search(of="marks", under="step")["name"].to_list() == ["checkpoint"] * 4
    blocks = trace.search(of="allocations").select("track", "name", "start_ns", "bytes")
    assert sorted(blocks.rows()) == [("thread 4100", "GPU 0", 912345678000000 + end, 1 << 20) for end in (10423, 17788)]


@every_output
def test_of_calls_with_equal_times_the_one_entered_first_is_the_parent(write, tmp_path):
    run = Process(1, [Call("hipFree", 10, 20, 2), Call("step", 10, 20, 1, is_range=True)])
    zones = zonestore.open(write(tmp_path, run)).search()
    assert dict(zones.select("name", "depth").rows()) == {"step": 0, "hipFree": 1}


@every_output
def test_overlapping_kernels_do_not_nest(write, tmp_path):
    trace = zonestore.open(write(tmp_path, Process(1, [], [Work("outer", 10, 90), Work("inner", 20, 30)])))
    assert trace.search().select("depth", "self_ns").rows() == [(0, 80), (0, 10)]
    assert not trace.warnings


@every_output
def test_roles_activities_and_kinds_follow_from_the_records(write, tmp_path):
    calls = [Call("hipDeviceSynchronize", 1, 2, 1), Call("hipDeviceSynchronize", 3, 4, 2, is_range=True)]
    work = [Work("ncclDevKernel_Generic", 5, 6), Work(TO_HOST, 7, 8), Work("scan", 9, 10)]
    zones = zonestore.open(write(tmp_path, Process(1, calls, work))).scan().sort("start_ns").collect()
    assert zones.select("role", "activity", "api_kind").rows() == [
        ("wait", None, "HIP_RUNTIME_API_EXT"),
        ("work", None, "MARKER_CORE_RANGE_API"),
        ("work", "communication", "KERNEL_DISPATCH"),
        ("work", "memory", "MEMORY_COPY"),
        ("work", "compute", "KERNEL_DISPATCH"),
    ]


@every_output
def test_a_call_that_ends_just_before_it_starts_is_reported(write, tmp_path):
    trace = zonestore.open(write(tmp_path, Process(1, [Call("hipFree", 10, 9, 1)])))
    assert [warning.code for warning in trace.warnings] == ["negative_duration"]


@pytest.mark.parametrize("write", [write_json, write_rocpd])
def test_arguments_keep_their_order_and_their_call(write, tmp_path, monkeypatch):
    monkeypatch.setattr(sqlite, "BATCH_ROWS", 2)
    arguments = [{}, {"z": "0x7f", "a": "64", "m": 'say "\n"'}, {}, {}, {"n": "007"}, {}, {}]
    calls = [Call("hipMalloc", 10 * i, 10 * i + 1, i + 1, args=args) for i, args in enumerate(arguments)]
    found = zonestore.open(write(tmp_path, Process(1, calls))).scan().collect()["args"]
    assert [text and list(json.loads(text).items()) for text in found] == [
        *(None, [("z", "0x7f"), ("a", 64), ("m", 'say "\n"')]),
        *(None, None, [("n", "007")], None, None),
    ]


@pytest.mark.parametrize("write", [write_csv, write_rocpd])
@pytest.mark.parametrize(("stream", "twelfth", "count"), [(0, "SCRATCH_MEMORY", 33), (None, "PAGE_MIGRATION", 16)])
def test_outputs_without_tables_get_the_kinds_of_their_release(write, stream, twelfth, count, tmp_path):
    kinds = zonestore.open(write(tmp_path, Process(1, [], [Work("scan", 1, 2, stream=stream)]))).kinds
    assert (kinds["buffer"].name(12), len(kinds["buffer"])) == (twelfth, count)
    assert (kinds["buffer"].number("KERNEL_DISPATCH"), kinds["callback"].number("KERNEL_DISPATCH")) == (11, 12)
    assert kinds["buffer"].operation_name(11, 2) == "KERNEL_DISPATCH_COMPLETE"


@pytest.mark.parametrize("write", [write_csv, write_rocpd])
def test_a_kind_has_the_operations_that_were_called(write, tmp_path):
    calls = [Call("hipMalloc", 1, 2), Call("hipFree", 3, 4), Call("step", 5, 6, is_range=True)]
    numberings = zonestore.open(write(tmp_path, Process(1, calls))).kinds

    def operations(numbering, name):
        kinds = numberings[numbering]
        return [kinds.operation_name(kinds.number(name), number) for number in kinds.operations(kinds.number(name))]

    assert (
        operations("buffer", "HIP_RUNTIME_API_EXT")
        == operations("callback", "HIP_RUNTIME_API")
        == ["hipFree", "hipMalloc"]
    )
    assert operations("buffer", "MARKER_CORE_RANGE_API")[1] == "roctxThreadRangeA"
    assert operations("buffer", "HSA_CORE_API") == []


@pytest.mark.parametrize(("write", "host"), [(write_csv, None), (write_json, "node7"), (write_rocpd, "node7")])
def test_a_gpu_is_known_by_its_host_and_pci_address(write, host, tmp_path):
    run = Process(1, [Call("hipFree", 1, 2)], [Work("scan", 1, 2, agent=1), Work("scan", 1, 2, agent=2)])
    contexts = zonestore.open(write(tmp_path, run)).contexts
    assert [context.device for context in contexts] == [None, "pci:0001:75:00.0", "pci:0001:e5:01.1"]
    assert {(context.host, context.producer) for context in contexts} == {(host, "rocprofv3")}


@pytest.mark.parametrize(("other_pid", "calls"), [(1, 1), (2, 2)])
def test_two_outputs_of_one_run_in_a_folder_are_read_once(cli, tmp_path, other_pid, calls):
    write_json(tmp_path, Process(1, [Call("hipFree", 10, 20)]))
    write_rocpd(tmp_path, Process(other_pid, [Call("hipFree", 10, 20)]))
    outcome = cli("stats", tmp_path, "--format", "json")
    assert (outcome.json[0]["count"], "the same recording" in outcome.err) == (calls, calls == 1)


@pytest.mark.parametrize(("other_pid", "points"), [(1, 1), (2, 2)])
def test_so_are_two_outputs_of_which_one_has_only_counters(tmp_path, other_pid, points):
    work = [Work("scan", 10, 20, counters={"SQ_WAVES": [4]})]
    for trace in write_csv(tmp_path, Process(1, [], work)).glob("*_trace.csv"):
        trace.unlink()
    write_rocpd(tmp_path, Process(other_pid, [], work))
    assert zonestore.open(tmp_path).search(of="counters").height == points
