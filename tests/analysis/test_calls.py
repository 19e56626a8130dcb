from pathlib import Path
from unittest import mock

import pytest
from building import TINY
from expected import SAMPLES
from hypothesis import given
from hypothesis import strategies as st

import zonestore
from zonestore.analysis import calls as analysis
from zonestore.ingest import limits
from zonestore.runtime.sort import Sizes

LOG = """\
[UR:TID 1:main.cpp:10]
urFinish(
 {
[UR:TID 2:<unknown>:0]
urAlloc(
 {
*  [L0:TID 2:<unknown>:0]
*  zeAlloc(
*     size: 64
*  ) ---> ZE_RESULT_ERROR_UNSUPPORTED_SIZE (too large)
} .size = 64, .name = \x1b[2J)
---> UR_RESULT_SUCCESS
*  [L0:TID 1:<unknown>:0]
*  zeWait(
*  ) ---> ZE_RESULT_SUCCESS (success)
} .hQueue = 0x1)
---> UR_RESULT_SUCCESS
[UR:TID 1:main.cpp:12]
urCrash(
"""


@pytest.fixture(scope="module")
def log(tmp_path_factory):
    path = tmp_path_factory.mktemp("calls") / "run.log"
    path.write_text(LOG)
    return path


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, [("urFinish", 0), ("zeWait", 1), ("urAlloc", 0), ("zeAlloc", 1), ("urCrash", 0)]),
        ({"layer": "l0"}, [("zeAlloc", 0), ("zeWait", 0)]),
        ({"layer": ["UR", "CU"], "limit": 2}, [("urFinish", 0), ("urAlloc", 0)]),
        ({"failed": True}, [("urAlloc", 0), ("zeAlloc", 1), ("urCrash", 0)]),
        ({"failed": True, "layer": "L0"}, [("urAlloc", 0), ("zeAlloc", 1)]),
        ({"track": "thread 2"}, [("urAlloc", 0), ("zeAlloc", 1)]),
        ({"layer": "PI"}, []),
    ],
)
def test_calls_come_in_order_each_followed_by_its_own(log, options, expected):
    assert zonestore.open(log).calls(**options).select("name", "level").rows() == expected


def test_the_compact_tree_has_arguments_and_results_but_no_time(cli, log):
    assert cli("calls", log).out.splitlines() == [
        "urFinish(hQueue=0x1) -> UR_RESULT_SUCCESS",
        "  zeWait() -> ZE_RESULT_SUCCESS",
        "urAlloc(size=64, name=\\x1b[2J) -> UR_RESULT_SUCCESS",
        "  zeAlloc(size=64) -> ZE_RESULT_ERROR_UNSUPPORTED_SIZE",
        "urCrash() -> never returned",
    ]


def test_verbose_adds_layer_thread_and_source_location(cli, log):
    outcome = cli("calls", log, "--verbose", "--limit", 1)
    assert outcome.out == "UR  thread 1  urFinish(hQueue=0x1) -> UR_RESULT_SUCCESS  at main.cpp:10\n"


def test_json_tells_a_failed_call_from_its_caller(cli, log):
    rows = cli("calls", log, "--failed", "--layer", "L0", "--format", "json").json
    assert [(row["name"], row["failed"], row["args"]["size"]) for row in rows] == [
        ("urAlloc", False, 64),
        ("zeAlloc", True, 64),
    ]


def test_an_unknown_layer_is_refused_with_those_that_exist(cli, log):
    outcome = cli("calls", log, "--layer", "UR,HIP")
    assert outcome.status == 2
    assert "'HIP'; it has L0, UR" in outcome.err


def test_timed_calls_are_ordered_across_threads_and_skip_other_zones(cli, tmp_path):
    with zonestore.Writer(tmp_path / "run.zones") as out:
        process = out.context("app")
        main, other = process.track("main"), process.track("other")
        main.add("step", 0, 100)
        main.add("hipMalloc", 50, 20, api_kind="HIP", status="hipErrorOutOfMemory")
        main.add("helper", 51, 10)
        main.add("hsa_allocate", 52, 5, api_kind="HSA", status="0")
        other.add("hipFree", 10, 5, api_kind="HIP", status="hipSuccess")
    trace = zonestore.open(tmp_path / "run.zones")
    assert trace.calls().select("name", "level").rows() == [("hipFree", 0), ("hipMalloc", 0), ("hsa_allocate", 1)]
    assert trace.calls(failed=True).select("name", "level").rows() == [("step", 0), ("hipMalloc", 1)]
    assert "hipFree() -> hipSuccess  [5 ns]" in cli("calls", tmp_path / "run.zones").out


def test_the_hip_calls_of_a_perfetto_trace_are_calls():
    trace = zonestore.open(SAMPLES / "perfetto" / "hip-two-ranks.pftrace")
    expected = trace.search(category="hip_api")
    assert len(expected)
    assert sorted(trace.calls(layer="HIP_RUNTIME_API")["id"]) == sorted(expected["id"])
    assert "api_kind" in expected.columns


def test_the_cuda_calls_of_a_tracy_capture_are_calls():
    with zonestore.open(Path(__file__).parents[2] / "examples" / "cuda-base.tracy") as trace:
        calls = trace.calls(match="^cu(da)?LaunchKernel$")
        assert trace.calls(name="Render").is_empty()
    pair = [("CUDA_RUNTIME_API", "cudaLaunchKernel", 0), ("CUDA_DRIVER_API", "cuLaunchKernel", 1)]
    assert calls.select("api_kind", "name", "level").rows() == pair * 900


@pytest.mark.parametrize(
    ("options", "note"),
    [(["--failed"], "does not record what calls return"), (["--layer", "HIP_RUNTIME_API"], "HIP_RUNTIME_API_EXT")],
)
def test_an_empty_tree_says_what_the_trace_lacks(cli, options, note):
    outcome = cli("calls", SAMPLES / "rocm" / "pipeline_results.db", *options)
    assert (outcome.status, outcome.out.strip(), note in outcome.err) == (0, "", True)


def test_a_poll_has_not_failed_and_a_crashed_call_has(tmp_path):
    results = ["ZE_RESULT_NOT_READY", "hipErrorNotReady", "600", "ZE_RESULT_ERROR_DEVICE_LOST"]
    with zonestore.Writer(tmp_path / "t.zones") as out:
        main = out.context("app").track("main")
        for start, status in enumerate(results):
            main.add("query", start, 1, api_kind="L0", status=status)
        main.begin("crash", 9, api_kind="L0")
    assert zonestore.open(tmp_path / "t.zones").calls(failed=True)["status"].to_list() == [results[-1], None]


calls = st.tuples(st.integers(0, 1), st.integers(0, 20), st.integers(0, 20), st.booleans())


@given(st.lists(calls, min_size=1, max_size=25))
def test_each_call_follows_its_root_with_its_level_among_the_calls(tmp_path_factory, zones):
    path = tmp_path_factory.mktemp("calls") / "t.zones"
    with mock.patch.object(limits, "DEFAULT", TINY), zonestore.Writer(path) as out:
        tracks = [out.context("app").track("thread") for _ in range(2)]
        for track, start, duration, is_call in zones:
            tracks[track].add("zone", start, duration, api_kind="API" if is_call else None)
    with zonestore.open(path) as trace, mock.patch.object(analysis, "_SIZES", Sizes(100, 2, 1000)):
        rows, found = {row["id"]: row for row in trace.search().to_dicts()}, trace.calls()

    def chain(id):
        return [] if id is None else [*chain(rows[id]["parent_id"]), *[id] * bool(rows[id].get("api_kind"))]

    listed = sorted((rows[chain(id)[0]]["start_ns"], id) for id in rows if rows[id].get("api_kind"))
    assert found.select("id", "level").rows() == [(id, len(chain(id)) - 1) for _, id in listed]
