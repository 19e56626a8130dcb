import json
import sqlite3
from contextlib import closing

import pytest
from rocm_outputs import Call, Process, Work, write_rocpd

import zonestore

CALLS = [Call("hipMalloc", 10 * i, 10 * i + 5, i, args={"size": str(i)}) for i in (1, 2, 3)]


@pytest.fixture
def changed(tmp_path):
    def opened(script):
        path = write_rocpd(tmp_path, Process(1, CALLS, [Work("scan", 50, 60, 1)]))
        with closing(sqlite3.connect(path)) as database:
            database.executescript(script)
        return zonestore.open(path)

    return opened


@pytest.mark.parametrize("table", ["rocpd_region", "rocpd_arg"])
def test_arguments_find_their_call_whatever_the_order_of_rows_and_indexes(changed, table):
    trace = changed(f"UPDATE {table} SET id = 10 - id; CREATE INDEX by_event ON {table} (guid, event_id)")
    assert [json.loads(args) for args in trace.scan().collect()["args"][:3]] == [{"size": 1}, {"size": 2}, {"size": 3}]


def test_processes_that_share_a_guid_keep_their_arguments(changed):
    trace = changed("UPDATE rocpd_region SET pid = 77 WHERE start = 20")
    assert trace.search(kind="cpu")["args"].to_list() == ['{"size":1}', '{"size":2}', '{"size":3}']


def test_a_renamed_kernel_keeps_its_own_name(changed):
    trace = changed(
        "ALTER TABLE rocpd_kernel_dispatch ADD region_name_id DEFAULT 99;"
        "INSERT INTO rocpd_string VALUES (99, 'guid 1', 'layer 3')"
    )
    assert trace.search(where="args.range=layer 3")["name"].to_list() == ["scan"]


def test_rows_without_their_event_or_symbol_are_kept(changed):
    trace = changed("DELETE FROM rocpd_event; DELETE FROM rocpd_info_kernel_symbol")
    assert trace.search()["name"].to_list() == ["hipMalloc"] * 3 + ["kernel 1"]
    assert [warning.code for warning in trace.warnings] == ["unknown_name"]


def test_page_migrations_among_the_regions_are_no_zones(changed):
    trace = changed("UPDATE rocpd_string SET string = 'KFD_PAGE_MIGRATE' WHERE string LIKE 'HIP_RUNTIME%'")
    assert trace.search()["name"].to_list() == ["scan"]


def test_a_database_of_rocprofiler_systems_is_known_by_its_kinds(changed):
    trace = changed("UPDATE rocpd_string SET string = 'rocm_hip_api' WHERE string LIKE 'HIP_RUNTIME%'")
    assert trace.info()["producer"] == "rocprofiler-systems"


def test_a_gpu_without_an_address_goes_by_its_number(changed):
    assert changed("UPDATE rocpd_info_agent SET extdata = 'no JSON'").contexts[-1].device == "GPU 0"


def test_a_sample_that_times_a_counter_is_no_mark(changed):
    trace = changed(
        """ALTER TABLE rocpd_pmc_event ADD sample_id;
        INSERT INTO rocpd_track VALUES (1, 'guid 1', 1, 1);
        INSERT INTO rocpd_info_pmc VALUES (1, 'guid 1', 'power', 'W', 'GPU', 2), (2, 'guid 1', 'faults', '', 'CPU', 1);
        INSERT INTO rocpd_sample VALUES (1, 'guid 1', 1, 11, 91), (2, 'guid 1', 1, 12, 92), (3, 'guid 1', 1, 13, 93);
        INSERT INTO rocpd_pmc_event VALUES
            (1, 'guid 1', 91, 1, 0.5, NULL), (2, 'guid 1', 92, 2, 7, NULL), (3, 'guid 1', 4, 1, 9, 3)"""
    )
    points = trace.search(of="counters").select("context", "track", "start_ns", "value", "unit", "zone_id")
    assert sorted(points.rows()) == [
        ("GPU 0 (MI300X), process 1", "power", 11, 0.5, "W", None),
        ("process 1", "thread 1", 12, 7, None, 0),
    ]
    assert (trace.info()["layers"]["marks"], trace.info()["skipped"]) == (0, {"counter values": 1, "instants": 1})


def test_scratch_memory_is_no_allocation(changed):
    trace = changed(
        "INSERT INTO rocpd_memory_allocate VALUES (1, 'guid 1', 1, 1, 2, 'ALLOC', 'SCRATCH', 5, 6, 8, 64, 1)"
    )
    assert (trace.info()["layers"]["allocations"], trace.info()["skipped"]) == (0, {"scratch memory events": 1})
