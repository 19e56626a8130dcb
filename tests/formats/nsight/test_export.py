import json
import sqlite3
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
