import json
import sqlite3
import sys
from contextlib import closing

import pytest
from building import TINY

import zonestore
from zonestore.formats import sqlite
from zonestore.formats.nsight import stacks
from zonestore.ingest import limits
from zonestore.model.errors import InputError

ON_GPU = {"deviceId": 0, "streamId": 7, "correlationId": 0, "globalPid": 1 << 48 | 50 << 24}
STRINGS = ["cudaLaunchKernel_v7000", "cuLaunchKernel", "cudaStreamGetCaptureInfo_v2_v11030", "scan", "read", "SECRET"]


def thread(pid=50, tid=51):
    return 1 << 48 | pid << 24 | tid


def call(name, start, end, correlation=0, **more):
    row = {"start": start, "end": end, "globalTid": thread(), "correlationId": correlation, "returnValue": 0}
    return "CUPTI_ACTIVITY_KIND_RUNTIME", row | {"nameId": STRINGS.index(name), "eventClass": 0} | more


def kernel(start, end, **more):
    return "CUPTI_ACTIVITY_KIND_KERNEL", ON_GPU | {"start": start, "end": end, "demangledName": 3, "gridX": 64} | more


def nvtx(type, text, start, end=None, **more):
    row = {"start": start, "end": end, "eventType": type, "text": text, "globalTid": thread()}
    return "NVTX_EVENTS", row | dict.fromkeys(("textId", "domainId", "category", "doubleValue")) | more


def rows(trace, layer, *columns):
    return trace.search(of=layer).select(columns).sort(columns).rows()


@pytest.fixture
def export(tmp_path, monkeypatch):
    monkeypatch.setattr(sqlite, "BATCH_ROWS", 2)

    def opened(*rows):
        strings = [("StringIds", {"id": id, "value": value}) for id, value in enumerate(STRINGS)]
        with closing(sqlite3.connect(tmp_path / "export.sqlite")) as database:
            for table, row in [*strings, *rows]:
                columns = ", ".join(f"[{name}]" for name in row)
                database.execute(f"CREATE TABLE IF NOT EXISTS {table} ({columns})")
                database.execute(
                    f"INSERT INTO {table} ({columns}) VALUES ({', '.join('?' * len(row))})", [*row.values()]
                )
            database.commit()
        return zonestore.open(tmp_path / "export.sqlite")

    return opened


def test_a_kernel_is_linked_to_the_earliest_call_of_its_own_process(export):
    trace = export(
        call("cudaLaunchKernel_v7000", 1, 9, 5, globalTid=thread(pid=60)),
        call("cuLaunchKernel", 12, 18, 5),
        call("cudaLaunchKernel_v7000", 10, 20, 5),
        call("cudaLaunchKernel_v7000", 21, 22, 0),
        *(kernel(30 + i, 40, correlationId=id) for i, id in enumerate([5, 5, 0, None, 6])),
    )
    assert trace.search(kind="gpu")["launch_delay_ns"].to_list() == [20, 21, None, None, None]


def test_calls_lose_their_version_and_carry_their_kind_and_status(export):
    trace = export(call("cudaStreamGetCaptureInfo_v2_v11030", 1, 2, returnValue=900), call("cuLaunchKernel", 3, 4))
    assert trace.scan().select("operation", "api_kind", "status").collect().rows() == [
        ("cudaStreamGetCaptureInfo_v2", "CUDA_RUNTIME_API", "900"),
        ("cuLaunchKernel", "CUDA_DRIVER_API", "0"),
    ]
    kinds = trace.kinds["cuda"]
    assert kinds.operation_name(kinds.number("CUDA_DRIVER_API"), 0) == "cuLaunchKernel"


def test_only_push_pop_ranges_nest_and_only_ranges_are_incomplete(export):
    trace = export(
        nvtx(34, "mark", 1),
        nvtx(60, "request", 2, 100),
        nvtx(70, "never popped", 3),
        nvtx(59, None, 4, 9, textId=3),
        nvtx(71, "never ended", 5),
    )
    assert trace.search().select("name", "depth", "complete").rows() == [
        ("request", 0, True),
        ("never popped", 0, False),
        ("scan", 1, True),
        ("never ended", 0, False),
    ]


def test_a_range_has_its_domain_category_and_payload_as_arguments(export):
    trace = export(
        nvtx(59, "step", 5, 6, domainId=1, category=2, doubleValue=0.5),
        nvtx(75, "solver", 1, domainId=1),
        nvtx(75, "of another process", 1, domainId=1, globalTid=thread(pid=60)),
        nvtx(33, "io", 2, domainId=1, category=2),
    )
    assert json.loads(trace.scan().collect()["args"].item()) == {"domain": "solver", "category": "io", "value": 0.5}


def test_copies_and_fills_share_the_track_of_their_stream(export):
    timed = ON_GPU | {"start": 1, "end": 5, "bytes": 64}
    trace = export(
        ("CUPTI_ACTIVITY_KIND_MEMCPY", timed | {"copyKind": 11, "streamId": 0}),
        ("CUPTI_ACTIVITY_KIND_MEMCPY", timed | {"copyKind": 99}),
        ("CUPTI_ACTIVITY_KIND_MEMSET", timed),
        kernel(2, 3),
    )
    assert set(trace.scan().select("track", "name", "activity", "depth").collect().rows()) == {
        ("stream 0", "[CUDA memcpy Unified Host-to-Device]", "memory", 0),
        ("stream 7", "[CUDA memcpy Unknown]", "memory", 0),
        ("stream 7", "[CUDA memset]", "memory", 0),
        ("stream 7", "scan", "compute", 0),
    }
    assert [warning.code for warning in trace.warnings] == ["unknown_name"]


def test_only_what_has_zones_is_named_and_without_its_command_line(export):
    trace = export(
        ("PROCESSES", {"globalPid": thread(tid=0), "name": "/home/SECRET/train --key /SECRET"}),
        ("PROCESSES", {"globalPid": thread(pid=9, tid=0), "name": "SECRET"}),
        ("ThreadNames", {"globalTid": thread(), "nameId": 4}),
        ("TARGET_INFO_GPU", {"id": 0, "name": "H100"}),
        ("TARGET_INFO_SESSION_START_TIME", {"utcEpochNs": 1_780_000_000_000_000_001}),
        call("cuLaunchKernel", 1, 2),
        kernel(3, 4),
    )
    assert trace.search().select("context", "track").rows() == [
        ("train 50", "read"),
        ("GPU 0 (H100), process 50", "stream 7"),
    ]
    assert [context.epoch_ns for context in trace.contexts] == [1_780_000_000_000_000_001] * 2


@pytest.mark.parametrize(
    ("column", "stored", "value"),
    [
        ("uint64Value", -1, 2**64 - 1),
        ("uint64Value", 0, 0),
        ("int64Value", -(2**63), -(2**63)),
        ("uint32Value", 2**32 - 1, 2**32 - 1),
        ("int32Value", -5, -5),
        ("doubleValue", 0.1 + 0.2, 0.30000000000000004),
        ("doubleValue", 3.0, 3.0),
        ("doubleValue", 5e-324, 5e-324),
        ("doubleValue", sys.float_info.max, sys.float_info.max),
        ("doubleValue", float("-inf"), "-inf"),
        ("floatValue", 0.10000000149011612, 0.10000000149011612),
    ],
)
def test_a_payload_is_exact(export, column, stored, value):
    trace = export(nvtx(59, "with", 1, 2, **{column: stored}), nvtx(59, "without", 3, 4))
    payload, none = trace.search()["args"]
    assert (repr(json.loads(payload)["value"]), none) == (repr(value), None)


def test_a_graph_is_work_unless_its_nodes_were_recorded_too(export):
    def graph(start, correlation, **more):
        row = ON_GPU | {"start": start, "end": start + 50, "correlationId": correlation}
        return "CUPTI_ACTIVITY_KIND_GRAPH_TRACE", row | more

    trace = export(
        call("cuLaunchKernel", 1, 2, 5),
        call("cuLaunchKernel", 3, 4, 6),
        graph(100, 5),
        graph(200, 6),
        graph(300, 6, globalPid=thread(pid=60, tid=0)),
        kernel(210, 220, correlationId=6, graphNodeId=1),
    )
    assert trace.search(name="[CUDA graph]").select("role", "launch_delay_ns").rows() == [
        ("work", 99),
        ("annotation", 197),
        ("work", None),
    ]
    assert trace.gpu().contexts["busy_ns"].sum() == 110
    assert not trace.warnings


@pytest.mark.parametrize("table", ["META_DATA_EXPORT", "EXPORT_META_DATA"])
@pytest.mark.parametrize(
    ("normalize", "shift", "epoch_ns"),
    [("false", "0", 9000), ("", "", 9000), ("false", "-70", 9070), ("true", "9000", 0), ("true", "8930", 0)],
)
def test_what_the_export_added_to_its_times_is_not_added_again(export, table, normalize, shift, epoch_ns):
    trace = export(
        ("TARGET_INFO_SESSION_START_TIME", {"utcEpochNs": 9000}),
        (table, {"name": "EXPORT_PARAM_TIME_NORMALIZE", "value": normalize}),
        (table, {"name": "EXPORT_CONFIG_TIME_SHIFT", "value": shift}),
        kernel(1, 2),
    )
    assert trace.contexts[0].epoch_ns == epoch_ns


def gpu(id, **more):
    return "TARGET_INFO_GPU", {
        "id": id,
        "name": f"model {id}",
        "uuid": f"A{id}-ff",
        "busLocation": f"0000:4B:0{id}.0",
    } | more


def ordinal(pid, number, id, uuid=None):
    return "TARGET_INFO_CUDA_DEVICE", {"pid": pid, "cudaId": number, "gpuId": id, "uuid": uuid}


@pytest.mark.parametrize(("own", "rest"), [(108, (108, 80 << 30, None, 2039)), (14, (14,))])
def test_a_gpu_has_its_properties_and_a_partition_only_its_own(export, own, rest):
    stated = gpu(0, computeMajor=8, computeMinor=0, smCount=108, totalMemory=80 << 30, memoryBandwidth=2039 * 10**9)
    table, row = ordinal(50, 0, 0)
    trace = export(stated, (table, row | {"numMultiprocessors": own}), kernel(1, 2))
    assert trace.contexts[0].device_properties == zonestore.DeviceProperties("model 0", "8.0", *rest)


@pytest.mark.parametrize(
    ("listed", "second_uses", "devices"),
    [
        ([gpu(0), gpu(1), ordinal(50, 0, 1), ordinal(60, 0, 0)], 0, ["uuid:a1-ff", "uuid:a0-ff"]),
        ([gpu(0), gpu(1), ordinal(50, 0, 1), ordinal(60, 1, 1)], 1, ["uuid:a1-ff"] * 2),
        ([gpu(0), ordinal(50, 0, 0, "MIG-b1"), ordinal(60, 0, 0, "MIG-b2")], 0, ["uuid:b1", "uuid:b2"]),
        ([gpu(0, cuDevice=1), gpu(1, cuDevice=0)], 1, ["uuid:a1-ff", "uuid:a0-ff"]),
        ([gpu(0, uuid="0000-00")], 0, ["pci:0000:4b:00.0"] * 2),
        ([gpu(0), gpu(1)], 0, [None, None]),
        ([], 1, ["GPU 0", "GPU 1"]),
    ],
)
def test_a_processes_number_of_a_gpu_leads_to_the_physical_one(export, listed, second_uses, devices):
    trace = export(*listed, kernel(1, 2), kernel(1, 2, globalPid=thread(pid=60, tid=0), deviceId=second_uses))
    assert [context.device for context in trace.contexts] == devices


def test_the_host_is_kept(export):
    settings = [
        ("TARGET_INFO_SYSTEM_ENV", {"name": name, "value": value})
        for name, value in {"DeviceEnvironment": "SECRET", "Hostname": "node7"}.items()
    ]
    trace = export(*settings, call("cuLaunchKernel", 1, 2), kernel(3, 4))
    assert [context.host for context in trace.contexts] == ["node7", "node7"]


def test_a_mark_lies_in_the_zone_of_its_own_thread(export):
    trace = export(
        nvtx(59, "step", 1, 9),
        nvtx(34, "tick", 2, doubleValue=0.5),
        nvtx(65, None, 9, textId=3),
        nvtx(34, "elsewhere", 3, globalTid=thread(pid=60, tid=61)),
    )
    assert rows(trace, "marks", "name", "context", "track", "zone_id", "args") == [
        ("elsewhere", "process 60", "thread 61", None, None),
        ("scan", "process 50", "thread 51", None, None),
        ("tick", "process 50", "thread 51", 0, '{"value":0.5}'),
    ]
    assert (len(trace.contexts), trace.info()["skipped"]) == (1, {})


def test_messages_are_put_on_the_clock_of_the_zones(export):
    def message(text, time, clock, severity, pid):
        row = {"timestamp": time, "timestampType": clock, "severity": severity, "text": text}
        return "DIAGNOSTIC_EVENT", row | {"globalPid": thread(pid, 0)}

    trace = export(
        ("META_DATA_EXPORT", {"name": "EXPORT_CONFIG_TIME_SHIFT", "value": "1000"}),
        message("a", -5, 1, 4, 0),
        message("b", 70, 1, 2, 50),
        message("c", 3, 2, 3, 50),
        message("d", 8, 1, 0, 50),
    )
    assert rows(trace, "marks", "name", "start_ns", "severity", "context", "args") == [
        ("a", 995, "debug", "Nsight Systems", None),
        ("b", 1070, "warning", "process 50", None),
        ("c", 1070, "error", "process 50", '{"host_timestamp":3}'),
        ("d", 1008, None, "process 50", None),
    ]


def test_a_metric_is_known_by_its_gpu_and_its_id(export):
    clock, busy = "GPC Clock Frequency [MHz]", "SMs Active [Throughput %]"
    names = [(0, 0, clock), (1, 0, busy), (1, 1, clock)]
    points = [(5, 0, 0, 2_500_000_000 - 2**32), (5, 1, 0, 40), (5, 1, 1, 900), (2, 1, 0, 30), (5, 0, 9, -1)]
    trace = export(
        gpu(1),
        *(("TARGET_INFO_GPU_METRICS", {"typeId": 1 << 48 | g, "metricId": m, "metricName": n}) for g, m, n in names),
        *(("GPU_METRICS", {"timestamp": t, "typeId": 1 << 48 | g, "metricId": m, "value": v}) for t, g, m, v in points),
    )
    assert rows(trace, "counters", "context", "name", "start_ns", "duration_ns", "value", "unit") == [
        ("GPU 0", clock, 5, 0, 2.5e9, "hertz"),
        ("GPU 0", "metric 9", 5, 0, -1, None),
        ("GPU 1 (model 1)", clock, 5, 0, 900, "hertz"),
        ("GPU 1 (model 1)", busy, 2, 3, 30, "percent"),
        ("GPU 1 (model 1)", busy, 5, 0, 40, "percent"),
    ]
    assert [warning.code for warning in trace.warnings] == ["unknown_name"]


def test_of_the_generic_events_only_nvtx_counters_are_kept(export):
    def event(id, type, *values):
        yield "GENERIC_EVENTS", {"genericEventId": id, "timestamp": id, "typeId": type, "globalTid": thread()}
        for field, value in enumerate(values):
            blank = dict.fromkeys(("intVal", "uintVal", "floatVal", "doubleVal"))
            yield "GENERIC_EVENT_DATA", {"genericEventId": id, "fieldIdx": field} | blank | value

    trace = export(
        ("StringIds", {"id": 9, "value": "GenericCounters"}),
        *(("GENERIC_EVENT_SOURCES", {"sourceId": id, "nameId": id}) for id in (9, 5)),
        *(("GENERIC_EVENT_TYPES", {"typeId": id, "sourceId": of, "nameId": 3}) for id, of in ((1, 9), (2, 5))),
        *(
            ("GENERIC_EVENT_TYPE_FIELDS", {"typeId": type, "fieldIdx": field, "fieldNameId": 3 + field})
            for type, field in ((1, 0), (1, 1), (2, 0))
        ),
        *event(1, 1, {"uintVal": -(2**63)}, {"doubleVal": 0.1}),
        *event(2, 2, {"intVal": 7}),
    )
    assert rows(trace, "counters", "context", "name", "value") == [
        ("process 50", "scan", 2.0**63),
        ("process 50", "scan read", 0.1),
    ]
    assert trace.info()["skipped"] == {"rows of GENERIC_EVENTS": 1}


def memory(start, address, correlation, *, frees=False, kind=2, device=0, pid=50, name=None):
    row = {"start": start, "globalPid": thread(pid, 0), "deviceId": device, "address": address, "bytes": 10 * start}
    more = {"memKind": kind, "memoryOperationType": int(frees), "correlationId": correlation, "name": name}
    return "CUDA_GPU_MEMORY_USAGE_EVENTS", row | more


def chain(table, id, *outermost_first):
    for depth, name in reversed(list(enumerate(reversed(outermost_first)))):
        yield table, {"id": id, "symbol": STRINGS.index(name), "module": 9, "stackDepth": depth}


@pytest.mark.parametrize("budget", [TINY, limits.DEFAULT])
def test_a_block_lies_on_the_thread_of_its_call_in_the_pool_of_its_kind(export, monkeypatch, budget):
    monkeypatch.setattr(limits, "DEFAULT", budget)
    trace = export(
        call("cuLaunchKernel", 1, 5, 7, callchainId=0),
        call("cuLaunchKernel", 1, 4, 7),
        call("cuLaunchKernel", 1, 5, 7, globalTid=thread(60, 61)),
        call("cuLaunchKernel", 6, 8, 8, globalTid=thread(50, 52)),
        *chain("CUDA_CALLCHAINS", 0, "scan", "read"),
        memory(20, 64, 9, frees=True),
        memory(2, 64, 7, device=1),
        memory(3, 64, 7, pid=60),
        memory(7, -8, 8, kind=1, device=1),
        memory(9, 32, 0, kind=5, name="table"),
        memory(30, 16, 9, frees=True),
    )
    assert rows(
        trace, "allocations", "name", "track", "duration_ns", "bytes", "address", "zone_id", "depth", "args"
    ) == [
        ("GPU 0", "thread 61", None, 30, 64, 3, 0, None),
        ("GPU 0 static", "process", None, 90, 32, None, 0, '{"name":"table"}'),
        ("GPU 1", "thread 51", 18, 20, 64, 1, 2, None),
        ("pinned host", "thread 52", None, 70, 2**64 - 8, 2, 0, None),
    ]
    assert trace.info()["skipped"] == {"frees of blocks from before the recording": 1}


def test_a_sample_has_its_chain_as_its_path(export, monkeypatch):
    monkeypatch.setattr(stacks, "_CHAINS_AT_ONCE", 1)
    taken = [(1, ["read", "scan"]), (1, ["read"]), (0, ["read", "scan"]), (1, []), (1, ["scan", "read", "scan"])]
    trace = export(
        ("StringIds", {"id": 9, "value": "/home/SECRET/libm.so"}),
        nvtx(59, "step", 1, 3),
        *(
            ("COMPOSITE_EVENTS", {"id": id, "start": id, "globalTid": thread(), "cpuCycles": one[0]})
            for id, one in enumerate(taken)
        ),
        *(row for id, (_, names) in enumerate(taken) for row in chain("SAMPLING_CALLCHAINS", id, *names)),
    )
    assert rows(trace, "samples", "start_ns", "name", "depth", "role", "category", "zone_id") == [
        (0, "scan", 1, "work", "libm.so", None),
        (1, "read", 0, "work", "libm.so", 0),
        (2, "scan", 1, "wait", "libm.so", 0),
        (3, "[no stack]", 0, "work", None, None),
        (4, "scan", 2, "work", "libm.so", None),
    ]
    assert trace.info()["skipped"] == {}


@pytest.mark.parametrize(
    ("stated", "between"),
    [({}, []), ({"threadState": 0}, []), ({"threadState": 3}, [(4, 3, "blocked", None), (9, None, "blocked", None)])],
)
def test_a_thread_off_its_processor_has_a_state_only_if_the_export_states_one(export, stated, between):
    switches = [(7, 1, 1, 51), (1, 0, 1, 51), (4, 0, 0, 51), (4, 0, 1, 0), (9, 1, 0, 51)]
    trace = export(
        *(
            ("SCHED_EVENTS", {"start": time, "cpu": cpu, "isSchedIn": is_in, "globalTid": thread(tid=tid)} | stated)
            for time, cpu, is_in, tid in switches
        )
    )
    running = [(1, 3, "running", 0), (7, 2, "running", 1)]
    assert rows(trace, "states", "start_ns", "duration_ns", "name", "cpu") == sorted(running + between)
    assert trace.info()["skipped"] == {"scheduling events": 1}


def test_a_table_that_lacks_a_column_is_counted_as_skipped(export):
    trace = export(kernel(1, 2), ("GPU_METRICS", {"timestamp": 1}), ("SCHED_EVENTS", {"start": 1}))
    assert trace.info()["skipped"] == {"counters": 1, "scheduling events": 1}


def test_intervals_of_other_libraries_are_reported(export):
    trace = export(("MPI_P2P_EVENTS", {"start": 1, "end": 2}), ("PROFILER_OVERHEAD", {"start": 1, "end": 2}))
    assert [(w.code, w.count, w.example) for w in trace.warnings] == [("unread_table", 1, "MPI_P2P_EVENTS")]


@pytest.mark.parametrize(("name", "start"), [("run.nsys-rep", b"\0\1"), ("run", b"NVIDIA Tegra Profiler Report 2025")])
def test_a_report_is_refused_with_the_command_that_exports_it(tmp_path, name, start):
    (tmp_path / name).write_bytes(start)
    with pytest.raises(InputError, match=f"nsys export -t sqlite {name}"):
        zonestore.open(tmp_path / name)


def test_a_report_beside_its_export_does_not_fail_the_folder(export, tmp_path):
    export(kernel(1, 2))
    (tmp_path / "export.nsys-rep").write_bytes(b"NVIDIA Tegra Profiler Report 2025")
    assert len(zonestore.open(tmp_path).search()) == 1
