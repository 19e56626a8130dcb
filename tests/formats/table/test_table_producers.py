from unittest import mock

import polars as pl
import pytest
from expected import SAMPLES
from hypothesis import example, given, settings
from hypothesis import strategies as st

import zonestore
from zonestore.formats.csv import reader as csv_reader

CASES = SAMPLES / "cases"
TRACY = "name,src_file,src_line,ns_since_start,exec_time_ns,thread,value\n"


def rows(trace, *columns):
    return trace.search().select(columns).rows()


def test_nsight_rows_lie_on_their_device_and_stream(open_csv):
    migration = "7000,10,0,,,,,,,,,,0.004,1.0,Unknown,Unknown,Other GPU (1),,,,[CUDA memcpy Unified Host-to-Device]\n"
    trace = open_csv((CASES / "nsight-gpu-trace.csv").read_text() + migration)
    assert rows(trace, "context", "track", "category", "activity", "correlation_id") == [
        ("GPU 0 (Some GPU)", "stream 7", "KERNEL", "compute", 21),
        ("GPU 0 (Some GPU)", "stream 13", "MEMCPY", "memory", 22),
        ("GPU 0 (Some GPU)", "stream 14", "KERNEL", "compute", 23),
        ("GPU 1 (Other GPU)", "stream 0", "MEMCPY", "memory", 0),
    ]
    assert [context.device for context in trace.contexts] == ["GPU 0", "GPU 1"]


def test_nsight_calls_are_api_calls_and_waits(open_csv):
    trace = open_csv(
        "Start (us),Duration (us),Name,Result,CorrID,Pid,Tid,T-Pri,Thread Name\n"
        "1,2,cuLaunchKernel,0,1,7,7,20,app\n4,5,cudaDeviceSynchronize,700,2,7,7,20,app\n"
    )
    assert rows(trace, "kind", "api_kind", "role", "status") == [
        ("cpu", "CUDA_DRIVER_API", "work", "0"),
        ("cpu", "CUDA_RUNTIME_API", "wait", "700"),
    ]
    assert trace.calls().height == 2


def test_nsight_launches_give_their_kernels(open_csv):
    trace = open_csv(
        "API Start (ns),API Dur (ns),Kernel Start (ns),Kernel Dur (ns),PID,TID,DevId,API Function,Kernel Name\n"
        "1,2,10,9,7,7,1,cudaLaunchKernel,a\n3,2,11,2,7,8,1,cudaLaunchKernel,b\n"
    )
    assert rows(trace, "name", "start_ns", "duration_ns", "depth") == [("a", 10, 9, 0), ("b", 11, 2, 0)]
    assert [(track.context, track.name) for track in trace.tracks] == [("GPU 1, process 7", "kernels")]


def test_a_vulkan_context_is_no_process(open_csv):
    titles = "Start (ns),Duration (ns),Name,Event Class,Context,CorrID,Pid,Tid,T-Pri,Thread Name\n"
    trace = open_csv(titles + "1,2,vkQueueSubmit,53,1,1,7,7,20,app\n4,2,vkQueueSubmit,53,2,2,7,7,20,app\n")
    assert [(track.context, track.zones) for track in trace.tracks] == [("7", 2)]


def test_the_two_directions_of_an_mpi_call_are_one_zone(open_csv):
    titles = "Start (ns),End (ns),Duration (ns),Event,Pid,Tid,Tag,Rank,PeerRank,RootRank\n"
    trace = open_csv(titles + "1,5,4,MPI_Sendrecv,7,7,0,0,1,\n1,5,4,MPI_Sendrecv,7,7,0,0,3,\n")
    assert (rows(trace, "duration_ns"), trace.info()["skipped"]) == ([(4,)], {"second directions": 1})


def test_nvprof_has_its_units_below_its_titles(open_csv):
    trace = open_csv(
        "==7== Profiling result:\n"
        '"Start","Duration","Grid X","Grid Y","Registers Per Thread","Size","Device","Context","Stream","Name"\n'
        "s,us,,,,KB,,,,\n"
        '1.5,3.25,,,,,,,,"cudaLaunch"\n'
        '1.6,9.0,4,1,32,,"TITAN V (0)","1","7","gemm(float*, int) [218]"\n'
        '1.600001,2.0,,,,4.0,"TITAN V (0)","2","13","[CUDA memcpy HtoD]"\n'
    )
    assert rows(trace, "context", "track", "start_ns", "duration_ns", "activity", "Size (KB)") == [
        ("CPU", "main", 1_500_000_000, 3250, None, None),
        ("GPU 0 (TITAN V)", "stream 7", 1_600_000_000, 9000, "compute", None),
        ("GPU 0 (TITAN V)", "stream 13", 1_600_001_000, 2000, "memory", 4.0),
    ]
    assert rows(trace, "name", "correlation_id")[1] == ("gemm(float*, int)", 218)
    assert (trace.info()["producer"], trace.warnings) == ("nvprof", [])


def test_an_ascend_collective_is_communication_on_no_stream(open_csv):
    trace = open_csv(
        "Device_id,Stream ID,Name,Accelerator Core,Start Time(us),Duration(us)\n"
        '3,N/A,hcom_allReduce__1_0,COMMUNICATION,"1750000000000100.001\t",50\n'
        '3,2,MatMul,AI_CORE,"1750000000000110.5\t",10\n'
    )
    assert rows(trace, "context", "track", "start_ns", "depth", "activity") == [
        ("NPU 3", "no stream", 1750000000000100001, 0, "communication"),
        ("NPU 3", "stream 2", 1750000000000110500, 0, "compute"),
    ]


def test_the_dispatching_thread_does_not_split_a_queue(open_csv):
    text = (CASES / "rocm-v2-results.csv").read_text().replace("1,2,2,900,900", "1,2,1,900,901")
    assert [(track.context, track.name) for track in open_csv(text).tracks] == [("GPU 2, process 900", "queue 1")]


@pytest.mark.parametrize("block_bytes", [16, 1 << 20])
def test_a_dispatch_with_a_row_for_each_counter_is_one_zone(open_csv, monkeypatch, block_bytes):
    monkeypatch.setattr(csv_reader, "BLOCK_BYTES", block_bytes)
    lines = [f"0,{n},k,{10 * n},{10 * n + 5},{counter},1\n" for counter in ("A", "B") for n in (1, 2)]
    trace = open_csv(
        "GPU_ID,Dispatch_ID,Kernel_Name,Start_Timestamp,End_Timestamp,Counter_Name,Counter_Value\n" + "".join(lines)
    )
    assert rows(trace, "kind", "start_ns", "duration_ns") == [("gpu", 10, 5), ("gpu", 20, 5)]
    assert (trace.info()["producer"], trace.info()["skipped"]) == ("rocprof-compute", {"counter values": 2})


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        ("Index,KernelName,gpu-id,grd,wgr\n0,k,0,1,1\n", "--timestamp on"),
        ("name,src_file,src_line,total_ns,total_perc,counts\nf<a,b>,a.c,1,2,3,4\n", "`-u`"),
    ],
)
def test_a_known_table_without_times_is_refused_with_the_way_out(open_csv, text, advice):
    with pytest.raises(zonestore.InputError, match=advice):
        open_csv(text)


@pytest.mark.parametrize("case", ["nsight-gpu-trace", "rocm-v1-results", "ascend-op-summary", "tracy-csvexport-plots"])
def test_a_producer_is_known_in_a_data_frame_and_in_other_letters(folder, open_csv, case):
    path, columns = CASES / f"{case}.csv", ("kind", "context", "track", "name", "duration_ns", "activity")
    trace = zonestore.open(path)
    columns = [name for name in columns if name in trace.schema.names]
    frame = pl.read_csv(path, skip_rows=int(case.startswith("nsight")))
    trace.save(folder / "saved.parquet")
    for other in (
        zonestore.open(frame),
        open_csv(frame.rename(str.upper).write_csv()),
        zonestore.open(folder / "saved.parquet"),
    ):
        assert (rows(other, *columns), other.info()["producer"]) == (rows(trace, *columns), trace.info()["producer"])


def test_tracys_plots_are_counted():
    assert zonestore.open(CASES / "tracy-csvexport-plots.csv").info()["skipped"] == {"plots": 2}


@pytest.mark.parametrize(("file", "depth"), [("render.cpp", 1), ("/src/TracyCUDA.hpp", 0), ("", 0)])
def test_tracys_gpu_zones_nest_and_its_kernels_do_not(open_csv, file, depth):
    titles = "name,src_file,Time from start of program,GPU execution time\n"
    trace = open_csv(titles + f"f(int, int),{file},12,3\nall,{file},10,9\n")
    assert rows(trace, "name", "kind", "depth") == [("all", "gpu", 0), ("f(int, int)", "gpu", depth)]


NAMES = st.sampled_from(["tick", "f<int,float>", 'say "hi"', '"a', "G<A,Matrix<float,3,3,0,3,3>>", "a;b", "é,"])
TEXTS = st.sampled_from([None, "a,b", '5" disk', '"open', "two\nlines", "m\n1,2,3,4,5,6,7\n\nend", "x,y.c,1,2,3,4,z"])


@settings(max_examples=25)
@given(st.lists(st.tuples(NAMES, TEXTS), min_size=1, max_size=6), st.sampled_from([16, 1 << 20]), st.booleans())
@example([("G<A,Matrix<float,3,3,0,3,3>>", "m\n1,2,3,4,5,6,7\n\nend"), ('"a', '"open')], 16, True)
@example([("tick", "m\n1,2,3,4,5,6,7")], 1 << 20, False)
def test_tracys_text_has_no_quotes(open_csv, zones, block_bytes, windows):
    text = TRACY + "".join(f"{name},a.cpp,7,{10 * n},5,1,{value or ''}\n" for n, (name, value) in enumerate(zones))
    with mock.patch.object(csv_reader, "BLOCK_BYTES", block_bytes):
        trace = open_csv(text.replace("\n", "\r\n") if windows else text)
    assert rows(trace, "name", "value", "file", "start_ns") == [
        (*zone, "a.cpp", 10 * n) for n, zone in enumerate(zones)
    ]
    assert not trace.warnings


def test_tracys_table_may_have_been_saved_with_quotes(open_csv):
    trace = open_csv(TRACY + '"f<int,float>",a.cpp,7,10,5,1,"say ""a,b""\nagain"\n')
    assert rows(trace, "name", "value") == [("f<int,float>", 'say "a,b"\nagain')]


def test_a_dispatch_of_rocprofv2_that_starts_at_0_has_no_start(open_csv):
    trace = open_csv(
        "Dispatch_ID,GPU_ID,Queue_ID,PID,TID,Kernel_Name,Start_Timestamp,End_Timestamp\n0,4,1,7,7,a,0,900\n1,4,1,7,7,b,950,990\n"
    )
    assert (trace.info()["producer"], rows(trace, "name")) == ("rocprofv2", [("b",)])
    assert [warning.code for warning in trace.warnings] == ["row_without_start"]
