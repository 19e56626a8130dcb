import json

import pytest
from rocm_outputs import Call, Process, Work, as_json, write_json

import zonestore
from zonestore.model.errors import InputError

RUN = Process(9, [Call("hipFree", 10, 20, 1), Call("step", 5, 50, 2, is_range=True)], [Work("scan", 30, 40, 1)])


def opened(tmp_path, text):
    (tmp_path / "edited.json").write_text(text, encoding="utf-8")
    return zonestore.open(tmp_path / "edited.json")


def test_the_files_own_tables_win(tmp_path):
    kinds = zonestore.open(write_json(tmp_path, RUN)).kinds
    assert list(kinds["buffer"]) == [0, 1, 2, 3]
    assert kinds["buffer"].operation_name(1, 0) == "hipFree"
    assert kinds["callback"].name(1) == "CODE_OBJECT"


def test_a_file_saved_with_a_bom_indents_and_sorted_keys_reads_the_same(tmp_path):
    edited = opened(tmp_path, "\ufeff" + json.dumps(as_json(RUN), indent=2, sort_keys=True))
    assert (
        edited.search()
        .drop("id", "parent_id")
        .equals(zonestore.open(write_json(tmp_path, RUN)).search().drop("id", "parent_id"))
    )


def test_numbers_outside_the_tables_keep_their_zone_and_warn(tmp_path):
    document = as_json(RUN)
    records = document["rocprofiler-sdk-tool"][0]["buffer_records"]
    records["hip_api"] += [records["hip_api"][0] | {"operation": 77}, records["hip_api"][0] | {"kind": 50}]
    records["kernel_dispatch"][0]["dispatch_info"]["kernel_id"] = 8
    trace = opened(tmp_path, json.dumps(document))
    assert set(trace.stats()["name"]) == {"step", "hipFree", "kind 1 operation 77", "kind 50 operation 0", "kernel 8"}
    assert [(warning.code, warning.count) for warning in trace.warnings] == [("unknown_name", 3)]


def test_only_functions_that_return_an_error_code_have_a_status(tmp_path):
    calls = [
        Call("hipMalloc", 1, 2, status=2),
        Call("hipFree", 3, 4, status=0),
        Call("hipGetErrorString", 5, 6, status=99),
    ]
    zones = zonestore.open(write_json(tmp_path, Process(1, calls))).scan().collect()
    assert zones["status"].to_list() == ["2", "0", None]


def test_a_cut_file_keeps_its_whole_records(tmp_path):
    text = json.dumps(as_json(Process(1, [Call("hipFree", start, start + 1) for start in (100, 200, 300)])))
    trace = opened(tmp_path, text[: text.index(": 300,")])
    assert trace.search()["start_ns"].to_list() == [100, 200]
    assert [warning.code for warning in trace.warnings] == ["truncated"]


@pytest.mark.parametrize(
    ("process", "cause"),
    [
        ("7", "expected `{` at byte 25"),
        ('{"agents": [{"type": "GPU"}]}', "records after byte 37 are damaged"),
        ('{"agents": [7]}', "damaged"),
        ('{"agents": [{"a": ' + "[" * 200 + "]" * 200 + "}]}", "nested more than 100 deep"),
    ],
)
def test_other_shapes_are_refused_with_their_place(tmp_path, process, cause):
    with pytest.raises(InputError, match=cause):
        opened(tmp_path, f'{{"rocprofiler-sdk-tool":[{process}]}}')


def test_text_above_the_json_is_named(tmp_path):
    with pytest.raises(InputError, match="JSON starts on line 2"):
        opened(tmp_path, '// from Monday\n{"rocprofiler-sdk-tool": []}')
