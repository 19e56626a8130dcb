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
