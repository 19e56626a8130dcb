import pytest

import zonestore
from zonestore.formats.rocm.csv_header import find_header, prefix_of
from zonestore.model.errors import InputError

CALLS = "Domain,Function,Process_Id,Thread_Id,Correlation_Id,Start_Timestamp,End_Timestamp\n"
KERNELS = "Agent_Id,Queue_Id,Stream_Id,Kernel_Name,Correlation_Id,Start_Timestamp,End_Timestamp\n"
ROW = 'MARKER_CORE_API,"a, b",7,7,1,1001,1502\n'


def opened(tmp_path, text):
    (tmp_path / "trace.csv").write_bytes(text.encode())
    return zonestore.open(tmp_path / "trace.csv")


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + (CALLS + ROW).replace("\n", "\r\n"),
        (CALLS + ROW).replace("\n", "\r"),
        "My trace\n\n" + CALLS.upper() + "\n,,,,,,\n" + ROW.strip(),
        CALLS.replace(",", ";") + "MARKER_CORE_API;a, b;7;7;1;1.001;1.502\n",
        CALLS.replace(",", "\t") + "MARKER_CORE_API\ta, b\t7\t7\t1\t 1001 \t1502.0\n",
        CALLS + 'MARKER_CORE_API,"a, b",7,7,1,1.001E+03,\uff11\uff15\uff10\uff12\n',
        'End_Timestamp,Start_Timestamp,Note,Function,Domain\n"1502","1001",,"a, b",MARKER_CORE_API\n',
    ],
)
def test_a_file_as_users_save_it_reads_the_same(tmp_path, text):
    trace = opened(tmp_path, text)
    assert trace.search().select("name", "start_ns", "duration_ns").rows() == [("a, b", 1001, 501)]
    assert not trace.warnings


def test_spaces_around_a_kernels_name_make_no_other_kernel(tmp_path):
    trace = opened(tmp_path, KERNELS + '1,1,1," scan(int, int) ",1,10,20\n1,1,1,"scan(int, int)",2,30,41\n')
    assert trace.stats().select("name", "total_ns").rows() == [("scan(int, int)", 21)]


@pytest.mark.parametrize("message", ['5" nail', 'ends with "', '"', '{"a":"","b":1}', 'a",1,2', "one\n\ntwo, three"])
def test_a_message_survives_the_writers_lack_of_escaping(tmp_path, message):
    trace = opened(tmp_path, f'{CALLS}"MARKER_CORE_API","{message}",7,7,2,1,2\n{ROW}')
    assert trace.search()["name"].to_list() == [message, "a, b"]


@pytest.mark.parametrize(
    "times",
    [
        ["9.12346E+14,9.12346E+14"],
        ["912346000000000,912346000000000"] * 2,
        ["8819330200067560,8819330200116300", "8819330200187120,8819330200320460"],
    ],
)
def test_timestamps_that_a_spreadsheet_rounded_are_refused(tmp_path, times):
    with pytest.raises(InputError, match=r"lost digits.*spreadsheet"):
        opened(tmp_path, KERNELS + "".join(f"1,1,0,scan,1,{pair}\n" for pair in times))


def test_a_broken_row_is_reported_with_its_line(tmp_path):
    trace = opened(tmp_path, CALLS + ROW + "some,noise\n" + ROW)
    assert len(trace.search()) == 2
    assert [(w.code, w.count, w.position) for w in trace.warnings] == [("unreadable_row", 1, "line 3 of trace.csv")]


@pytest.mark.parametrize("row", ["Total,,,,,2002,3004", "HIP_RUNTIME_API,hipFree,7,7,#REF!,1,2"])
def test_a_row_that_is_no_record_is_dropped_and_reported(tmp_path, row):
    trace = opened(tmp_path, f"{CALLS}{ROW}{row}\n")
    assert len(trace.search()) == 1
    assert [(warning.code, warning.example) for warning in trace.warnings] == [("unreadable_row", row)]


def test_a_missing_column_is_named(tmp_path):
    with pytest.raises(InputError, match="lacks the column End_Timestamp"):
        opened(tmp_path, CALLS.replace(",End_Timestamp", ""))


@pytest.mark.parametrize("cut", [2, 12, 24])
def test_a_cut_last_row_is_dropped_and_reported(tmp_path, cut):
    trace = opened(tmp_path, CALLS + ROW + ROW[:-cut])
    assert len(trace.search()) == 1
    assert [warning.code for warning in trace.warnings] == ["truncated"]


def test_a_guid_tells_processes_apart(tmp_path):
    calls = "a,HIP_RUNTIME_API,launch,7,7,1,10,20\nb,HIP_RUNTIME_API,launch,8,8,1,13,20\n"
    (tmp_path / "out_regions_trace.csv").write_text(f"Guid,{CALLS}{calls}")
    (tmp_path / "out_kernel_trace.csv").write_text(f"Guid,{KERNELS}b,GPU 1,1,0,scan,1,30,40\n")
    kernels = zonestore.open(tmp_path).search(kind="gpu")
    assert kernels.select("context", "launch_delay_ns").rows() == [("GPU 1, process 8", 17)]


def test_side_files_do_not_fail_a_folder_but_are_no_trace_alone(tmp_path):
    (tmp_path / "7_marker_api_trace.csv").write_text(CALLS + ROW)
    (tmp_path / "7_counter_collection.csv").write_text(f"Counter_Name,Counter_Value,{KERNELS}W,1,1,1,0,scan,1,3,4\n")
    (tmp_path / "8_agent_info.csv").write_text("Logical_Node_Id,Agent_Type,Domain\n0,CPU,0\n")
    assert zonestore.open(tmp_path).search()["name"].to_list() == ["a, b"]
    with pytest.raises(InputError, match="holds agents and no zones"):
        zonestore.open(tmp_path / "8_agent_info.csv")


@pytest.mark.parametrize(("separator", "half"), [(",", "5.00000000e-01"), (";", "0,5")])
def test_a_file_of_counters_is_a_trace_by_itself(tmp_path, separator, half):
    rows = [["Agent_Id", "Counter_Name", "Counter_Value", "Start_Timestamp", "End_Timestamp"]]
    rows += [
        ["GPU 1", name, value, "3200098838431080", "3200098838483230"] for name, value in (("A", half), ("B", "-nan"))
    ]
    (tmp_path / "counters.csv").write_text("".join(separator.join(row) + "\n" for row in rows))
    trace = zonestore.open(tmp_path / "counters.csv")
    assert trace.search(of="counters").select("context", "name", "value").rows() == [("GPU 1", "A", 0.5)]
    assert trace.info()["skipped"] == {"counter values": 1}


def test_a_block_whose_call_was_not_traced_lies_on_its_process(tmp_path):
    """As `rocpd convert` writes it, with a lone quote for the agent of a free."""
    (tmp_path / "7_memory_allocation_trace.csv").write_text(
        '"Guid","Kind","Operation","Agent_Id","Allocation_Size","Address","Correlation_Id","Start_Timestamp","End_Timestamp"\n'
        '"g","MEMORY_ALLOCATION","MEMORY_ALLOCATION_ALLOCATE","Agent 2",64,"0x00000000000000F0",1,10,20\n'
        '"g","MEMORY_ALLOCATION","MEMORY_ALLOCATION_FREE","""",0,"0x00000000000000F0",2,50,60\n'
        '"g","MEMORY_ALLOCATION","MEMORY_ALLOCATION_FREE","""",0,"0x0000000000000000",3,70,80\n'
    )
    trace = zonestore.open(tmp_path)
    blocks = trace.search(of="allocations").select("context", "track", "name", "address", "duration_ns")
    assert blocks.rows() == [("process 7", "process", "agent 2", 240, 30)]
    assert (trace.info()["skipped"], list(trace.warnings)) == ({"memory allocations": 1}, [])


@pytest.mark.parametrize("prefix", ["4100", "my_run", "kernel_test", "memory"])
@pytest.mark.parametrize(
    "ending",
    [
        "hip_api_trace.csv",
        "memory_copy_trace.csv.gz",
        "agent_info.CSV",
        "domain_stats.csv",
        "counter_collection_stats.csv",
    ],
)
def test_the_files_of_a_process_share_their_prefix(prefix, ending):
    assert prefix_of(f"{prefix}_{ending}") == prefix


@pytest.mark.parametrize(
    "header",
    [
        "Index,KernelName,gpu-id,queue-id,pid,tid,BeginNs,EndNs",
        "Dispatch_ID,GPU_ID,Queue_ID,PID,TID,Kernel_Name,Start_Timestamp,End_Timestamp,Correlation_ID",
        "Dispatch_ID,GPU_ID,Kernel_Name,Start_Timestamp,End_Timestamp,Counter_Name,Counter_Value",
    ],
)
def test_the_kernels_of_earlier_profilers_are_left_to_the_table_reader(header):
    assert find_header(f"{header}\n".encode()) is None


TIMES = '"Correlation_Id","Start_Timestamp","End_Timestamp"'
# As `rocpd convert` and `rocpd summary` write them for two databases, with fewer columns.
CONVERTED = {
    "agent_info": '"Guid","Logical_Node_Id","Agent_Type","Location_Id","Domain","Gpu_Id","Product_Name"\n'
    '"a",2,"GPU",1280,0,54552,"MI300X"\n"b",2,"GPU",1280,0,54552,"MI300X"',
    "regions_trace": f'"Guid","Domain","Function","Process_Id","Thread_Id",{TIMES}\n'
    '"a","HIP_RUNTIME_API_EXT","hipGraphLaunch",7,7,1,11,19\n"b","HIP_RUNTIME_API_EXT","hipGraphLaunch",8,8,1,13,19',
    "kernel_trace": f'"Guid","Kind","Agent_Id","Stream_Id","Graph_Exec_Id","Kernel_Name",{TIMES},"Duration"\n'
    '"a","KERNEL_DISPATCH","Agent 2",0,1,"scan",1,21,32,11\n"b","KERNEL_DISPATCH","Agent 2",0,1,"scan",1,21,32,11',
    "graph_launch_trace": f'"Guid","Kind","Agent_Id",{TIMES},"Graph_Exec_Id","Kernel_Dispatch_Count"\n'
    '"a","Graph Launch","Agent 2",1,12,18,1,1',
    "hip_event_trace": f'"Guid","Kind","Operation","Agent_Id","Event_Handle","Source_Queue_Id",{TIMES}\n'
    '"a","HIP_EVENT","HIP_EVENT_RECORD","Agent 2",5,1,2,33,34',
    "spm_counter_collection": '"Guid","Kernel_Name","Counter_Name","Counter_Value","Timestamp"\n"a","scan","W",1.0,25',
    "memory_copies_summary_by_rank": '"Name","Calls","Duration (Nsec)","Percent (Inc)"\n"scan",2,22,100.0',
}


@pytest.mark.parametrize("prefix", ["out_", "my_run_", ""])
@pytest.mark.parametrize("given", ["", "*.csv"])
def test_all_files_of_rocpd_convert_are_one_recording(tmp_path, prefix, given):
    for name, text in CONVERTED.items():
        (tmp_path / f"{prefix}{name}.csv").write_text(f"{text}\n")
    trace = zonestore.open(tmp_path / given)
    assert sorted(trace.search(kind="gpu").select("context", "launch_delay_ns").rows()) == [
        ("GPU 0 (MI300X), process 7", 10),
        ("GPU 0 (MI300X), process 8", 8),
    ]
    assert trace.info()["skipped"] == dict.fromkeys(("graph launches", "HIP events", "counter values", "summaries"), 1)
    assert not trace.warnings
    # The same address may be that of another machine's GPU.
    assert {context.device for context in trace.contexts} == {None}


def test_an_agent_may_be_spelled_with_any_space(tmp_path):
    header = "Kind,Operation,Agent_Id,Allocation_Size,Address,Correlation_Id,Start_Timestamp,End_Timestamp"
    rows = (
        f"MEMORY_ALLOCATION,MEMORY_ALLOCATION_ALLOCATE,Agent{space}1,8,0x{n}0,{n},{n},9"
        for n, space in enumerate(" \xa0", 1)
    )
    (path := tmp_path / "1_memory_allocation_trace.csv").write_text("\n".join([header, *rows, ""]), "utf-8")
    with zonestore.open(path) as trace:
        assert trace.search(of="allocations")["name"].to_list() == ["agent 1"] * 2
