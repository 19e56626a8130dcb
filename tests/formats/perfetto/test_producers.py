"""Each trace here is laid out as its producer's source writes it."""

import json
from collections import Counter

import pytest
from building import budgets
from hypothesis import given, settings
from hypothesis import strategies as st
from perfetto_traces import BEGIN, END, annotation, descriptor, event, field, packet, rows, slices, thread, warnings_of

MAIN = thread(1, 10, 11, "main")
SYSTEM = packet(field(45, field(2, "google/coral"), field(4, "Perfetto v25.0")))


def work(category, name, track_name, start=0, **annotations):
    uuid = 100 + sum(track_name.encode())
    noted = (annotation(key, value) for key, value in annotations.items())
    return descriptor(uuid, name=track_name, parent=1) + slices(
        name, start, start + 5, field(22, category), *noted, track=uuid
    )


def gpus(trace):
    return {name: context.split(" (")[0] for name, context in rows(trace.filter(kind="gpu"), "name", "context")}


@pytest.mark.parametrize(
    ("signs", "producer"),
    [
        (b"", None),
        (packet(field(45, field(4, "Perfetto v46.0"))), "Perfetto"),
        (SYSTEM, "Android"),
        (SYSTEM + packet(field(51, b"")), "Chrome"),
        (descriptor(2, field(6, field(1, 1))), "Chrome"),
        (SYSTEM + slices("hipFree", 2, 3, field(22, "rocm_hip")), "omnitrace"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_the_producer_is_named_where_the_file_shows_it(read, signs, producer):
    assert read(slices("a", 0, 1), signs).info()["producer"] == producer


def test_streams_of_the_only_gpu_join_its_queues(read):
    trace = read(
        MAIN,
        work("rocm_kernel_dispatch", "null", "GPU Kernel Dispatch [0] Queue 1", stream_id=0, queue=1),
        work("rocm_hip_stream", "k", "HIP Activity Stream 1", stream_id=1, queue=2),
        work("rocm_hip_stream", "MEMORY_COPY_DEVICE_TO_HOST", "HIP Activity Stream 1", 9, src_agent=4, dst_agent=0),
    )
    assert set(gpus(trace).values()) == {"GPU 0"}
    assert [context.device for context in trace.contexts if context.kind == "gpu"] == ["GPU 0"]
    assert rows(trace, "track", "activity")[1:] == [
        ("HIP Activity Stream 1", "compute"),
        ("HIP Activity Stream 1", "memory"),
    ]


def test_a_stream_has_the_gpu_of_its_queue_or_of_its_copies(read):
    def on_stream(name, stream, **annotations):
        return work("rocm_hip_stream", name, f"HIP Activity Stream {stream}", stream_id=stream, **annotations)

    trace = read(
        MAIN,
        work("rocm_kernel_dispatch", "first", "GPU Kernel Dispatch [0] Queue 1", stream_id=0, queue=1),
        work("rocm_kernel_dispatch", "second", "GPU Kernel Dispatch [1] Queue 2", stream_id=0, queue=2),
        on_stream("by queue", 1, queue=2),
        on_stream("1 HOST_TO_DEVICE", 1, src_agent=0, dst_agent=5),
        on_stream("2 DEVICE_TO_HOST", 2, src_agent=5, dst_agent=0),
        on_stream("2 DEVICE_TO_DEVICE", 2, src_agent=5, dst_agent=4),
        on_stream("by copy", 2, queue=3),
        on_stream("3 HOST_TO_DEVICE", 3, src_agent=0, dst_agent=6),
        on_stream("only an agent", 3, queue=4),
        on_stream("unknown", 4, queue=5),
    )
    on_second = "second", "by queue", "1 HOST_TO_DEVICE", "2 DEVICE_TO_HOST", "2 DEVICE_TO_DEVICE", "by copy"
    assert gpus(trace) == {
        "first": "GPU 0",
        **dict.fromkeys(on_second, "GPU 1"),
        **dict.fromkeys(("3 HOST_TO_DEVICE", "only an agent"), "GPU agent 6"),
        "unknown": "GPU",
    }


def test_a_copy_of_rocprofv3_is_on_the_gpu_of_its_direction(read):
    def copy(name, source, target):
        return work("memory_copy", name, 'STREAM [" 0 "] ', src_agent=source, dst_agent=target, stream_ID=0)

    trace = read(
        MAIN,
        work("kernel_dispatch", "k", 'STREAM [" 0 "] ', agent="Agent-2", stream_ID=0),
        copy("HOST_TO_DEVICE", "Agent-0", "Agent-3"),
        copy("DEVICE_TO_HOST", "Agent-2", "Agent-0"),
    )
    assert gpus(trace) == {"k": "GPU 2", "HOST_TO_DEVICE": "GPU 3", "DEVICE_TO_HOST": "GPU 2"}


def test_processes_of_joined_files_are_not_taken_to_share_a_gpu(read):
    kernel = field(22, "kernel_dispatch"), annotation("agent", 2)
    trace = read(*(thread(pid, pid, pid) + slices("k", 0, 5, *kernel, track=pid) for pid in (1, 2)))
    assert [context.device for context in trace.contexts] == [None, None]


def test_rocprofv2_names_the_gpu_of_a_barrier_by_its_track(read):
    def operation(name, uuid, *agent):
        return descriptor(uuid, name="HipStream 0", parent=1) + slices(
            name, 0, 5, field(22, "HIP_OPS"), *agent, track=uuid
        )

    kernels = (operation(f"k{gpu}", 2 + gpu, annotation("Agent ID", gpu)) for gpu in (0, 1))
    trace = read(MAIN, *kernels, operation("Marker", 3), work("MEM_COPIES", "Copy", "MEM COPIES(11): "))
    assert gpus(trace) == {"k0": "GPU 0", "k1": "GPU 1", "Marker": "GPU 1", "Copy": "GPU"}
    assert rows(trace.filter(name="Copy"), "activity") == [("memory",)]


def test_every_library_of_rocprofv3_has_its_tracing_kind(read):
    expected = [
        ("hip_api", "__hipPushCallConfiguration", "HIP_COMPILER_API"),
        ("hsa_api", "hsa_amd_memory_fill", "HSA_AMD_EXT_API"),
        ("rccl_api", "ncclAllReduce", "RCCL_API"),
        ("rocdecode_api", "rocDecDecodeFrame", "ROCDECODE_API"),
        ("rocjpeg_api", "rocJpegDecode", "ROCJPEG_API"),
        ("rocshmem_api", "putmem_on_stream", "ROCSHMEM_API"),
        ("hipfile_api", "hipFileRead", "HIPFILE_API"),
        ("openmp", "omp_parallel_begin", "OMPT"),
        ("marker_api", "roctxProfilerPause", "MARKER_CONTROL_API"),
        ("marker_api", "forward", "MARKER_CORE_API"),
        ("none", "hipFree", None),
    ]
    trace = read(MAIN, *(slices(name, n, n, field(22, category)) for n, (category, name, _) in enumerate(expected)))
    assert rows(trace, "category", "name", "api_kind") == expected
    assert rows(trace.filter(name="forward"), "operation") == [(None,)]
    kinds = trace.kinds["buffer"]
    assert kinds.operation_name(kinds.number("ROCJPEG_API"), 0) == "rocJpegDecode"


def in_turn(category, zones, track=1):
    """As PyTorch writes a group of zones: all begins, and then all ends."""
    begins = (event(BEGIN, start, name, field(22, category), *more, track=track) for name, start, _, *more in zones)
    return b"".join([*begins, *(event(END, zone[2], track=track) for zone in zones)])


@settings(max_examples=30)
@given(st.lists(st.lists(st.integers(0, 3), min_size=1, max_size=3), min_size=2, max_size=5), budgets)
def test_zones_of_pytorch_that_touch_keep_their_durations(read, operators, budget):
    outer, inner, now = [("before", 0, 1)], [], 2
    for durations in operators:
        outer.append(("operator", now, now + sum(durations) + 1))
        for duration in durations:
            inner.append(("cudaMalloc", now, now + duration))
            now += duration
        now += 1
    inner.append(("cudaFree", now + 1, now + 2))
    trace = read(MAIN, in_turn("cpu_op", outer), in_turn("cuda_runtime", inner), budget=budget, strict=True)
    expected = Counter((name, start, end - start) for name, start, end in outer + inner)
    assert Counter(rows(trace, "name", "start_ns", "duration_ns")) == expected
    assert {own for (own,) in rows(trace.filter(name="operator"), "self_ns")} == {1}


def test_the_export_of_pytorch_reads_as_its_json_would(read):
    kinds = {1: "Kernel", 2: "Memcpy", 4: "Annotation", 100: "[07] stream 7"}
    specifications = (field(24, field(1, iid), field(2, name)) for iid, name in kinds.items())
    grid = field(21, field(1, field(1, 8), field(2, 1), field(3, 1)), field(3, field(1, 1), field(4, 32)))

    def stage(id, kind, name, start, duration, *more):
        correlation = field(6, field(1, "correlation"), field(2, "40")) * (kind != 4)
        fields = field(1, id), field(2, duration), field(11, 3), field(13, 100), field(14, kind), field(17, name)
        return packet(field(53, *fields, correlation, *more), time=start)

    launch = "cudaGraphLaunch", 10, 20, field(3000, field(1, 1)), annotation("correlation", 40)
    trace = read(
        MAIN,
        thread(2, 3, 7, "stream 7"),
        thread(3, 2**31 - 1, 0, "Overhead"),
        packet(field(12, *specifications, field(1001, field(1, 1), field(2, "registers_per_thread")))),
        in_turn("user_annotation", [("ProfilerStep#4", 0, 100), ("ProfilerStep#5", 100, 200)]),
        in_turn("cuda_runtime", [launch]),
        in_turn(None, [("Stream Sync", 25, 90)], track=2),
        in_turn(None, [("Buffer Flush", 1, 2)], track=3),
        stage(1, 1, "root", 30, 20, grid),
        stage(2, 1, "within", 35, 5),
        stage(3, 2, None, 60, 10),
        stage(4, 4, "ProfilerStep#4", 29, 42),
        packet(field(128, field(1, b"") * 3, field(1, field(7, "0000:1B:00.0")))),
        strict=True,
    )
    assert set(rows(trace.filter(kind="gpu"), "name", "track", "role", "activity", "depth")) == {
        ("ProfilerStep#4", "stream 7", "annotation", None, 0),
        ("root", "stream 7", "work", "compute", 1),
        ("within", "stream 7", "work", "compute", 1),
        ("Memcpy", "stream 7", "work", "memory", 1),
        ("Stream Sync", "stream 7", "wait", None, 0),
    }
    assert trace.search(kind="gpu", role="work")["launch_delay_ns"].to_list() == [20, 25, 50]
    assert rows(trace.filter(role="profiler"), "name") == [("Buffer Flush",)]
    assert trace.frames.select("number", "start_ns", "end_ns").rows() == [(4, 0, 100), (5, 100, 200)]
    assert [(gpu.name, gpu.api, gpu.device) for gpu in trace.contexts if gpu.kind == "gpu"] == [
        ("GPU 3", "CUDA", "pci:0000:1b:00.0")
    ]
    args = json.loads(rows(trace.filter(name="root"), "args")[0][0])
    assert args == {"correlation": "40", "grid": [8, 1, 1], "registers_per_thread": 32}


def test_a_call_of_omnitrace_spells_the_null_stream_as_its_track_does(read):
    call = slices("hipMemcpyAsync", 0, 1, field(22, "rocm_hip"), annotation("stream", "0"), annotation("size", "0"))
    trace = read(MAIN, call, work("device_hip", "copy", "HIP Activity Device 0", stream="0x0"))
    assert rows(trace.filter(kind="cpu"), "args") == [('{"stream":"0x0","size":"0"}',)]
    assert [track.native_id for track in trace.tracks if track.kind == "gpu"] == ["0x0"]


def test_scratch_memory_is_a_wait_and_a_stack_id_is_the_correlation(read):
    trace = read(
        MAIN,
        work("rocm_hip_stream", "SCRATCH_MEMORY_ALLOC", "HIP Activity Stream 1", corr_id=8),
        work("rocm_hip_stream", "k", "HIP Activity Stream 1", 9, stack_id=8),
        work("rocm_scratch_memory", "SCRATCH_MEMORY_FREE", "GPU Scratch Memory (S) Events Thread 0", 20, corr_id=9),
    )
    assert rows(trace, "kind", "role", "correlation_id") == [("gpu", "wait", 8), ("gpu", "work", 8), ("gpu", "wait", 9)]


def test_copies_that_nothing_ties_to_one_of_several_gpus_are_reported(read):
    kernels = (work("rocm_kernel_dispatch", f"k{gpu}", f"GPU Kernel Dispatch [{gpu}] Queue {gpu}") for gpu in (0, 1))
    trace = read(MAIN, *kernels, work("rocm_memory_copy", "copy", "GPU Memory Copy to Agent [4] Thread 0"))
    assert gpus(trace) == {"k0": "GPU 0", "k1": "GPU 1", "copy": "GPU agent 4"}
    assert warnings_of(trace) == {"unknown_device": 1}


def test_omnitraces_track_names_its_device(read):
    assert rows(read(MAIN, work("device_hip", "k", "Stream 0x0", device=0)), "track") == [("Stream 0x0, Device 0",)]


def test_rocprofv2s_ranges_are_calls_and_its_barriers_waits(read):
    trace = read(MAIN, work("ROCTX_RANGE_PUSH_POP", "fwd", "Ranges"), work("HIP_OPS", "Marker", "HipStream 0", 9))
    assert rows(trace, "api_kind", "role") == [("MARKER_CORE_API", "work"), (None, "wait")]
