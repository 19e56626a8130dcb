import json

import pytest
from chrome_events import by_name, flow, named, stacks, zone

import zonestore


@pytest.fixture
def read(tmp_path):
    def read(content):
        (tmp_path / "t.json").write_text(content if isinstance(content, str) else json.dumps(content))
        return zonestore.open(tmp_path / "t.json", strict=True)

    return read


@pytest.fixture
def kineto(read):
    events = [
        zone("ProfilerStep#7", 0, 100, "user_annotation", **{"External id": 5}),
        zone("model.py(12): forward", 1, 20, "python_function"),
        zone("aten::mm", 2, 10, "cpu_op", **{"External id": 6}),
        zone("cudaLaunchKernel", 3, 2, "cuda_runtime", correlation=5, cbid=211),
        zone("MmBackward0", 40, 10, "cpu_op", tid=2),
        zone("cuLaunchKernel", 41, 2, "cuda_driver", tid=2, correlation=6),
        zone("cudaStreamSynchronize", 60, 9, "cuda_runtime", correlation=7),
        flow("s", "fwdbwd", 1, 2),
        flow("f", "fwdbwd", 1, 40, tid=2, bp="e"),
        flow("f", "ac2g", 7, 60, bp="e"),
        zone("ProfilerStep#7", 10, 45, "gpu_user_annotation", 0, 7, **{"External id": 5}),
        zone("gemm", 10, 40, "kernel", 0, 7, correlation=5),
        zone("ncclDevKernel_AllReduce", 45, 3, "kernel", 0, 7, correlation=6),
        zone("Memcpy HtoD", 50, 5, "gpu_memcpy", 0, 7, correlation=1),
        zone("Stream Sync", 60, 9, "cuda_sync", 0, 7, correlation=7),
        zone("PyTorch Profiler (0)", 0, 200, "Trace", "Spans", "PyTorch Profiler"),
        named("process", "python3", 100),
        named("process", "python3", 0),
        named("process", "python3", 1),
    ]
    facts = {"baseTimeNanoseconds": 1790857026000000001, "distributedInfo": {"rank": 3}, "host_name": "node7"}
    return read({"schemaVersion": 1, "traceEvents": events, **facts})


def test_pytorch_contexts_know_their_rank_host_and_epoch(kineto):
    assert kineto.info()["format"] == "pytorch"
    assert [(c.name, c.kind, c.api) for c in kineto.contexts] == [
        ("python3", "cpu", None),
        ("Spans", "cpu", None),
        ("GPU 0", "gpu", "CUDA"),
    ]
    assert {(c.rank, c.host, c.epoch_ns) for c in kineto.contexts} == {(3, "node7", 1790857026000000001)}


def test_only_steps_on_the_cpu_are_frames(kineto):
    assert kineto.frames.select("number", "start_ns", "end_ns").rows() == [(7, 0, 100_000)]


def test_kernels_nest_in_annotations_alone(kineto):
    assert by_name(kineto, "role", "activity", "depth", "launch_delay_ns", kind="gpu") == {
        "ProfilerStep#7": ("annotation", None, 0, 10_000),
        "gemm": ("work", "compute", 1, 7000),
        "ncclDevKernel_AllReduce": ("work", "communication", 1, 4000),
        "Memcpy HtoD": ("work", "memory", 1, None),
        "Stream Sync": ("wait", None, 0, 0),
    }


def test_a_backward_kernel_leads_to_the_step_and_on_request_to_its_forward_operator(kineto):
    stack = kineto.search(match="nccl", stack=True)["stack"][0].to_list()
    assert stack[:3] == ["ProfilerStep#7", "MmBackward0", "cuLaunchKernel"]
    (stack,) = kineto.flame(match="nccl", under_forward=True)["path"].to_list()
    assert stack[:5] == ["ProfilerStep#7", "model.py(12): forward", "aten::mm", "MmBackward0", "cuLaunchKernel"]


def test_calls_and_python_frames_are_taken_apart(kineto):
    found = by_name(kineto, "role", "api_kind", "file", "line", "function", kind="cpu")
    assert found["model.py(12): forward"] == ("work", None, "model.py", 12, "forward")
    assert found["cuLaunchKernel"][:2] == ("work", "CUDA_DRIVER_API")
    assert found["cudaStreamSynchronize"][:2] == ("wait", "CUDA_RUNTIME_API")
    assert found["PyTorch Profiler (0)"][0] == "profiler"
    assert kineto.kinds["cuda"].operation_name(2, 211) == "cudaLaunchKernel"


def test_xla_devices_show_only_in_metadata_that_comes_last(read):
    trace = read(
        [
            zone("cuGraphLaunch", 0, 5, correlation_id="4"),
            zone("fusion", 6, 4, pid=1, tid=13, correlation_id="4"),
            zone("copy", 7, 1, pid=1, tid=13, correlation_id="4"),
            zone("jit_step", 6, 4, pid=1, tid=14),
            named("process", "/host:CPU", 100),
            named("process", "/device:GPU:0", 1),
            named("thread", "Stream #13(Compute)", 1, 13),
            named("thread", "XLA Modules", 1, 14),
        ]
    )
    assert stacks(trace) == [["cuGraphLaunch", "fusion"], ["cuGraphLaunch", "copy"]]
    assert by_name(trace, "kind", role="annotation") == {"jit_step": ("gpu",)}


@pytest.mark.parametrize("times", [("1700000000000000001", "1700000000000002001"), ("5.001", "7.001")])
def test_sycl_prof_has_nanoseconds_or_a_point_and_unescaped_names(read, times):
    name = 'kernel<"a\\b">'
    events = (
        f'{{"name": "{name}", "cat": "SYCL", "ph": "{phase}", "pid": "1", "tid": "{2**63}", "ts": "{time}"}},\n'
        for phase, time in zip("BE", times, strict=True)
    )
    trace = read(f'{{\n  "traceEvents": [\n{"".join(events)}],\n"displayTimeUnit":"ns"\n}}\n')
    assert by_name(trace, "kind", "start_ns", "duration_ns") == {name: ("cpu", int(times[0].replace(".", "")), 2000)}


def test_onetrace_links_work_to_the_call_that_appended_it(read):
    events = [
        named("process", "app", 9),
        {"ph": "M", "name": "start_time", "pid": 9, "tid": 0, "args": {"CLOCK_REALTIME": "1700000000000000000"}},
        zone("zeCommandListAppendLaunchKernel", 0, 1, pid="9", tid="9", id="3"),
        zone("zeCommandQueueExecuteCommandLists", 2, 1, pid="9", tid="9", id="3.1"),
        zone("gemm (Submitted)", 3, 2, pid="9", tid="0x55d0.0", id="3.1"),
        zone("gemm (Executed)", 5, 0, pid="9", tid="0x55d0.0", id="3.1"),
    ]
    trace = read("[\n" + "".join(f"{json.dumps(event)},\n" for event in events))
    assert stacks(trace) == [["zeCommandListAppendLaunchKernel", "gemm (Executed)"]]
    assert {context.epoch_ns for context in trace.contexts} == {1700000000000000000}


def test_merged_unitrace_ranks_keep_their_own_launches(read):
    events = []
    for rank in (0, 1):
        device, category = 2**32 - 1 - rank, f"Flow_H2D_1_{rank}"
        events += [
            zone(f"append {rank}", rank, 2, "cpu_op", pid=rank),
            flow("s", category, 1, rank, pid=rank),
            zone(f"kernel {rank}", 10 + rank, 2, "gpu_op", device, id="1"),
            flow("t", category, 1, 10 + rank, pid=device),
        ]
    assert stacks(read({"traceEvents": events})) == [["append 0", "kernel 0"], ["append 1", "kernel 1"]]


def test_unitrace_work_on_several_tiles_has_no_flow_step_and_goes_by_its_id(read):
    events = [named("process", "RANK 2 HOST<n1>", 100), zone("append", 0, 2, "cpu_op"), flow("s", "Flow_H2D_7_2", 7, 0)]
    for tile in (0, 1):
        events += [
            named("process", f"RANK 2 DEVICE<n1>[Max 1550] 0:1a:0:0 #0.{tile}", tile),
            zone("gemm", 10, 2, "gpu_op", tile, id="7"),
        ]
    trace = read(events)
    assert stacks(trace) == 2 * [["append", "gemm"]]
    assert [(c.rank, c.host, c.device) for c in trace.contexts if c.kind == "gpu"] == [
        (2, "n1", "pci:0000:1a:00.0.0"),
        (2, "n1", "pci:0000:1a:00.0.1"),
    ]


def test_a_category_that_kineto_may_add_is_a_gpus_on_its_streams_alone(read):
    # In a container, the program's pid can be a GPU's number.
    events = [
        zone("cudaGraphLaunch", 0, 5, "cuda_runtime", 1, 1, correlation=3),
        zone("hook", 6, 1, "future_host", 1, 9),
        zone("node", 6, 1, "future_device", 1, 7, correlation=3),
        zone("gemm", 8, 1, "kernel", 1, 7, correlation=3),
        {"ph": "M", "name": "process_labels", "pid": 1, "args": {"labels": "GPU 1"}},
        named("thread", "thread 9 (python3)", 1, 9),
    ]
    trace = read({"schemaVersion": 1, "traceEvents": events})
    assert stacks(trace) == [["cudaGraphLaunch", "node"], ["cudaGraphLaunch", "gemm"]]
    assert by_name(trace, "correlation_id") == {"cudaGraphLaunch": (None,), "hook": (None,), "node": (3,), "gemm": (3,)}


@pytest.mark.parametrize("prefixes", [("TP00", "TP01", "TP02"), ("TP00-PP00", "TP01-PP00", "TP00-PP01")])
def test_sglangs_ranks_keep_their_own_launches_and_flows(read, prefixes):
    events = []
    for rank, prefix in enumerate(prefixes):
        host, gpu = f"[{prefix}] 8", f"[{prefix}] 0"
        events += [
            zone(f"forward {rank}", rank, 4, "cpu_op", host),
            zone(f"MmBackward{rank}", 10 + rank, 4, "cpu_op", host, 2),
            zone("cudaLaunchKernel", 11 + rank, 1, "cuda_runtime", host, 2, correlation=1),
            zone("gemm", 20, 1, "kernel", gpu, 7, correlation=1),
            flow("s", "fwdbwd", 1, rank, host),
            flow("f", "fwdbwd", 1, 10 + rank, host, 2, bp="e"),
        ]
    trace = read({"traceEvents": events, "distributedInfo": {"rank": 0}, "host_name": "first"})
    for rank in range(3):
        (path,) = trace.flame(kind="gpu", rank=rank, under_forward=True)["path"].to_list()
        assert path == [f"forward {rank}", f"MmBackward{rank}", "cudaLaunchKernel", "gemm"]
    assert {context.host for context in trace.contexts} == {None}


def xla(*events, device="/device:TPU:0"):
    lines = [named("thread", name, 1, tid) for tid, name in enumerate(("XLA Ops", "Steps"), 1)]
    return [named("process", "/host:CPU", 100), named("process", device, 1), *lines, *events]


def test_xlas_frames_are_the_hosts_steps_or_else_those_of_its_devices(read):
    of_devices = [zone("4", 2, 5, pid=1, tid=2), zone("4", 3, 5, pid=2, tid=2), zone("train 5", 9, 2, pid=1, tid=2)]
    of_devices += [named("process", "/device:TPU:1", 2), named("thread", "Steps", 2, 2)]
    columns = "number", "start_ns", "end_ns"
    assert read(xla(*of_devices)).frames.select(columns).rows() == [(4, 2000, 8000), (5, 9000, 11000)]
    assert read(xla(zone("train", 0, 3, step_num="4"), *of_devices)).frames.select(columns).rows() == [(4, 0, 3000)]


def test_a_tpus_loop_holds_its_operations_and_is_no_work(read):
    operations = [("while.3", 0, 9), ("fusion.1", 1, 2), ("all-reduce.2", 4, 3)]
    trace = read(
        xla(*(zone(*operation, pid=1) for operation in operations), zone("op", 8, 1, pid=1, hlo_category="copy"))
    )
    assert by_name(trace, "role", "activity", "depth") == {
        "while.3": ("annotation", None, 0),
        "fusion.1": ("work", "compute", 1),
        "all-reduce.2": ("work", "communication", 1),
        "op": ("work", "memory", 1),
    }


def test_a_json_of_xla_with_as_many_events_as_its_cap_is_truncated(tmp_path):
    (tmp_path / "t.json").write_text(json.dumps(xla()).removesuffix("]") + 10**6 * ',{"ph":"X","ts":1}' + ",{}]")
    with zonestore.open(tmp_path / "t.json") as trace:
        assert [warning.code for warning in trace.warnings if ".xplane.pb" in str(warning)] == ["truncated"]


def test_tensorflows_timeline_counts_a_stream_once(read):
    rows = "/job:localhost/replica:0/task:0/device:GPU:0", "/device:GPU:0/stream:14", "/device:GPU:0/stream:all"
    events = [named("process", f"{row} Compute", pid) for pid, row in enumerate(rows)]
    trace = read(events + [zone(f"MatMul {pid}", 0, 2, "Op", pid) for pid in range(3)])
    assert [*by_name(trace, "kind", "role").values()] == [("cpu", "work"), ("gpu", "work"), ("gpu", "annotation")]


def test_paddles_zones_start_by_their_arguments_and_nest_also_where_those_have_lost_digits(read):
    def paddle(name, ts, dur, start, end):
        return zone(
            f"{name}[{dur:.3f} us]",
            10**15 + ts,
            dur,
            "Operator",
            start_time=f"{start:.3f} us",
            end_time=f"{end:.3f} us",
        )

    events = [
        paddle("op", 0, 2.2, 0, 2.2),
        paddle("op", 10, 5.2, 10.9, 16.1),
        paddle("inner", 13, 3.0, 13.0, 16.0),
        # After 27 s a float counts in steps of 2 us.
        paddle("late", 27_004_359, 5.479, 27_004_356, 27_004_364),
        paddle("short", 27_004_448, 0.361, 27_004_448, 27_004_448),
        paddle("next", 27_004_448, 5.088, 27_004_448, 27_004_452),
        paddle("last", 27_004_452, 1.5, 27_004_452, 27_004_452),
    ]
    zones = read({"span_indx": "0", "traceEvents": events}).search()
    assert zones.select("name", zones["start_ns"] - 10**18, "duration_ns", "depth").rows() == [
        ("op", 0, 2200, 0),
        ("op", 10_900, 5200, 0),
        ("inner", 13_000, 3000, 1),
        ("late", 27_004_359_000, 5479, 0),
        ("short", 27_004_448_000, 361, 0),
        ("next", 27_004_448_000, 5088, 0),
        ("last", 27_004_452_000, 1500, 1),
    ]


@pytest.mark.parametrize("zero_ns", [0, 5_000_000])
def test_rocprof_has_the_nanoseconds_of_its_arguments_and_the_launchers_of_its_flows(read, zero_ns):
    def row(name, pid, start_ns, end_ns):
        times = {"BeginNs": str(zero_ns + start_ns), "EndNs": str(zero_ns + end_ns)}
        return zone(name, start_ns // 1000, max((end_ns - start_ns) // 1000, 1), pid=pid, **times)

    events = [named("process", name, pid) for pid, name in ((2, "CPU HIP API"), (3, "CPU HSA API"), (6, "GPU0"))]
    events += [row("hipLaunchKernel", 2, 10_000, 14_500), row("a", 6, 20_250, 20_750)]
    events += [row("hsa_dispatch", 3, 30_400, 30_400), row("b", 6, 40_000, 42_001)]
    for id, (pid, start, arrival) in enumerate([(2, 12, 20), (3, 30, 40)]):
        events += [flow("s", "DataFlow", id, start, pid), flow("t", "DataFlow", id, arrival, 6)]
    trace = read(events)
    assert stacks(trace) == [["hipLaunchKernel", "a"], ["hsa_dispatch", "b"]]
    assert by_name(trace, "start_ns", "duration_ns", kind="gpu") == {"a": (20_250, 500), "b": (40_000, 2001)}


def test_rocprofv2_has_a_gpu_as_a_thread_and_its_correlation_as_cid(read):
    events = [named("process", name, pid) for pid, name in enumerate(("CPU", "GPU", "COPY", "HIPBLITKERNELS"), 1)]
    events += [zone("hipLaunchKernel", 0, 2, "CPU", 1, cid=4), zone("range", 2, 9, "CPU", 1, cid=4)]
    events += [zone("gemm", 5, 1, "GPU", 2, 2, cid=4), zone("FillBuffer", 7, 1, "HIPBLITKERNELS", 4, 1, cid=5)]
    trace = read(events)
    assert stacks(trace) == [["hipLaunchKernel", "gemm"], ["FillBuffer"]]
    assert [context.name for context in trace.contexts if context.kind == "gpu"] == ["GPU 1"]
    assert "hip" not in trace.kinds


def test_rpds_graphs_and_ranges_on_a_queue_are_annotations(read):
    events = [named("process", "GPU2", 2), named("thread", "Hip 1", 100, 1), zone("hipGraphLaunch", 0, 4, desc="")]
    events += [zone("gemm", 10, 5, pid=2, desc="KernelExecution"), zone("Graph 0x7", 10, 5, pid=2, kernels="1")]
    events += [zone(name, ts, 6, pid=2, desc="UserMarker frame: 1 ops") for name, ts in (("attention", 9), ("mlp", 14))]
    trace = read([*events, flow("s", "api_op", 1, 2), flow("f", "api_op", 1, 10, 2, bp="e")])
    assert by_name(trace, "launch_delay_ns", kind="gpu", role="work") == {"gemm": (10_000,)}
    assert by_name(trace, role="annotation").keys() == {"Graph 0x7", "attention", "mlp"}


def test_ascends_collectives_share_the_npu_and_the_operator_is_the_launcher(read):
    events = [zone("aten::mm", 0, 3, "cpu_op"), zone("Node@launch", 4, 1, pid=5)]
    for pid, name, threads in ((7, "Ascend Hardware", ["Stream 2"]), (8, "HCCL", ["Group 1 Communication", "Plane 0"])):
        events += [
            named("process", name, pid),
            {"ph": "M", "name": "process_labels", "pid": pid, "args": {"labels": "NPU 3"}},
        ]
        events += [named("thread", thread, pid, tid) for tid, thread in enumerate(threads)]
    events += [
        zone("MatMul", 10, 4, pid=7, tid=0),
        zone("allReduce", 12, 6, pid=8, tid=0),
        zone("RDMASend", 12, 1, pid=8),
    ]
    for category, id, start, pid, arrival, device in (
        ("HostToDevice", str(2**81), 4, 5, 10, 7),
        ("HostToDevice", str(2**81 + 1), 4, 5, 12, 8),
        ("async_npu", 1, 0, 100, 10, 7),
    ):
        events += [flow("s", category, id, start, pid), flow("f", category, id, arrival, device, 0, bp="e")]
    trace = read(events)
    assert stacks(trace) == [["aten::mm", "MatMul"], ["Node@launch", "allReduce"]]
    assert trace.gpu().contexts.select("name", "busy_ns", "hidden_communication_ns").rows() == [("NPU 3", 8000, 2000)]


def test_the_stages_of_opencl_commands_lie_on_their_queue(read):
    events = [{"ph": "M", "name": "clintercept_start_time", "pid": 100}]
    for queue in (1, 2):
        events.append(named("thread", f"IOQ 0x{queue}0.0.{queue} Arc (CL_DEVICE_TYPE_GPU)", 100, queue + 0.1))
    for count, queue in enumerate((2, 1, 1)):
        events.append(zone(f"clEnqueueNDRangeKernel( k{count} )", count, 1, id=count))
        for ts, stage in enumerate(("Queued", "Submitted", "Execution"), 5):
            events.append(zone(f"k{count} ({stage})", ts, 1, tid=f"{count}.{queue}", id=count))
    trace = read(events)
    assert by_name(trace, "context", "launch_delay_ns", kind="gpu", role="work") == {
        "k0 (Execution)": ("Arc (0.2)", 7000),
        "k1 (Execution)": ("Arc (0.1)", 6000),
        "k2 (Execution)": ("Arc (0.1)", 5000),
    }
    assert [track.zones for track in trace.tracks] == [3, 6, 3]
    assert trace.search(kind="cpu")["operation"].to_list() == 3 * ["clEnqueueNDRangeKernel"]


def test_protons_scopes_within_a_warp_are_gpu_zones_that_nest(read):
    ids = {"pid": "gemm Core0 CTA1", "tid": "warp 3 (line 0)"}
    trace = read([zone("loop", 0, 9, "gemm", **ids), zone("load", 1, 2, "gemm", **ids)])
    assert by_name(trace, "kind", "depth") == {"loop": ("gpu", 0), "load": ("gpu", 1)}


@pytest.mark.parametrize(
    ("category", "args"),
    [("cmake", {"location": "C:\\src\\a.txt:3"}), ("py-spy", {"filename": "C:\\src\\a.txt", "line": 3})],
)
def test_a_place_in_the_source_is_taken_from_the_arguments(read, category, args):
    trace = read([{"ph": "B", "cat": category, "name": "f", "ts": 1, "args": args}, {"ph": "E", "ts": 2}])
    assert by_name(trace, "file", "line") == {"f": ("C:\\src\\a.txt", 3)}


def test_xlas_steps_of_another_name_that_repeat_numbers_make_a_set_of_their_own(read):
    steps = [("train", 0), ("train", 1), ("eval", 0)]
    trace = read(xla(*(zone(name, 2 * at, 1, step_num=str(number)) for at, (name, number) in enumerate(steps))))
    assert trace.frames.select("set", "number").rows() == [("Steps", 0), ("Steps", 1), ("eval", 0)]


def test_a_copy_of_rocprof_is_on_the_gpu_that_it_names(read):
    events = [named("process", name, pid) for pid, name in ((2, "CPU HIP API"), (1, "COPY"))]
    events += [zone("hipMemcpy", 0, 9, pid=2), flow("s", "DataFlow", 0, 2, 2), flow("t", "DataFlow", 0, 3, 1)]
    events += [zone("CopyHostToDevice", 3, 1, pid=1, **{"dev-id": "4"}), zone("async-copy", 5, 1, pid=1)]
    assert by_name(read(events), "context", "activity", "launch_delay_ns", kind="gpu") == {
        "CopyHostToDevice": ("GPU 4", "memory", 3000),
        "async-copy": ("COPY", "memory", None),
    }


def test_caliper_without_its_members_shows_by_its_row_of_device_work(read):
    trace = read([zone("gemm", 0, 9, "KernelExecution", 0, "rocm"), zone("copy", 1, 2, "CopyHostToDevice", 0, "rocm")])
    assert by_name(trace, "kind", "depth") == {"gemm": ("gpu", 0), "copy": ("gpu", 0)}


@pytest.mark.parametrize(
    "lookalike",
    [
        named("thread", "GPU Stream 7", 0, 7),
        zone("upload", 20, 1, "HostToDevice"),
        zone("call", 20, 1, "api_op"),
        {"ph": "M", "name": "process_labels", "pid": 100, "args": {"labels": "RANK 0"}},
    ],
)
def test_a_word_that_another_producer_uses_does_not_change_how_a_file_is_read(read, lookalike):
    events = [
        zone("cudaMemcpy", 0, 5, "cuda_runtime", correlation=1),
        zone("copy", 2, 1, "gpu_memcpy", 0, 7, correlation=1),
    ]
    assert stacks(read([*events, zone("job", 0, 1, tid=2), lookalike])) == [["cudaMemcpy", "copy"]]
