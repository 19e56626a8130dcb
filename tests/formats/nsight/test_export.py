import json
import sqlite3
import sys
from contextlib import closing

import pytest

import zonestore
from zonestore.formats import sqlite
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
