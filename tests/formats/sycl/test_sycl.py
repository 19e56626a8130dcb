import gzip
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import zonestore
from zonestore.formats.sycl import log


@pytest.fixture(scope="module")
def open_log(tmp_path_factory):
    path = tmp_path_factory.mktemp("sycl") / "run.log"

    def open_log(text):
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return zonestore.open(path)

    return open_log


def zones(trace):
    return trace.scan().sort("sequence").collect()


def calls(trace, *columns):
    return zones(trace).select("name", *columns).rows()


def arguments(trace):
    return [json.loads(text or "{}") for text in zones(trace)["args"]]


FORMS = {
    "compact": ("[PI] piGo(\n    a: 1\n) ---> PI_SUCCESS\n", "piGo", "PI", "PI_SUCCESS", {"a": 1}),
    "verbose": ("[PI:TID 7:a.cpp:3]\npiGo(\n    a: 0x1\n) ---> PI_SUCCESS", "piGo", "PI", "PI_SUCCESS", {"a": "0x1"}),
    "braces": ("[PI] piextGo(\n) {\n} ---> PI_INVALID_VALUE\n", "piextGo", "PI", "PI_INVALID_VALUE", {}),
    "level zero": ("[L0] zeGo(\n   a: 007\n) ---> ZE_RESULT_X (a (b))\n", "zeGo", "L0", "ZE_RESULT_X", {"a": "007"}),
    "cuda": ("*  [CU] cuGo_v2(\n*     a: -1\n*  ) ---> UNKNOWN ERROR\n", "cuGo_v2", "CU", "UNKNOWN ERROR", {"a": -1}),
    "classic": (
        "---> piGo(\n\t<unknown> : 4\n\t<nullptr>\n) ---> 0\n",
        "piGo",
        "PI",
        "0",
        {"arg0": 4, "arg1": "<nullptr>"},
    ),
    "pi variable": (
        "---> piGo(\n\tpi_mem : 0x1\n) ---> \tpi_result : -61\n\t[out]void * : 0x2\n",
        *("piGo", "PI", "-61", {"arg0": "pi_mem : 0x1", "out0": "void * : 0x2"}),
    ),
    "ur": (
        "[UR] urGo(\n .a = 1, .b = 2)\n---> UR_RESULT_SUCCESS\n",
        "urGo",
        "UR",
        "UR_RESULT_SUCCESS",
        {"a": 1, "b": 2},
    ),
    "ur braces": ("[UR] urGo(\n {\n} .a = 1)\n---> UR_RESULT_X\n", "urGo", "UR", "UR_RESULT_X", {"a": 1}),
    "ur classic": ("---> urGo(\n.a = 1)\n---> UR_RESULT_X\n", "urGo", "UR", "UR_RESULT_X", {"a": 1}),
    "ur variable": ("   ---> urGo\n   <--- urGo(.a = 1) -> UR_RESULT_X;\n", "urGo", "UR", "UR_RESULT_X", {"a": 1}),
    "ur one line": ("---> urGo() -> UR_RESULT_X;\n", "urGo", "UR", "UR_RESULT_X", {}),
    "debug": ("ZE ---> zeGo(f(a), &b)\n", "zeGo", "L0", None, {"source": "f(a), &b"}),
    "debug error": ("ZE ---> zeGo()\nError (ZE_RESULT_X) in zeGo\n", "zeGo", "L0", "ZE_RESULT_X", {}),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_each_form_gives_one_complete_call_without_times(open_log, form, line_end):
    text, name, layer, status, args = FORMS[form]
    trace = open_log(text.replace("\n", line_end))
    columns = "api_kind", "operation", "status", "complete", "start_ns", "duration_ns"
    assert calls(trace, *columns) == [(name, layer, name, status, True, None, None)]
    assert arguments(trace) == [args]
    assert not trace.warnings


def test_a_header_gives_thread_file_and_line(open_log):
    trace = open_log(
        "[PI:TID 18446744073709551615:C:\\src\\a:b.cpp:12]\npiA(\n) ---> PI_SUCCESS\n"
        "[PI:TID 2:<unknown>:0]\nprogram output\npiB(\n) ---> PI_SUCCESS\n"
    )
    assert calls(trace, "track", "file", "line") == [
        ("piA", "thread 18446744073709551615", "C:\\src\\a:b.cpp", 12),
        ("piB", "thread 2", None, None),
    ]


def test_messages_and_program_output_are_no_calls_and_no_results(open_log):
    trace = open_log(
        "SYCL_PI_TRACE[all]: x\n---> piA(\n\t<unknown> : 1\n[SYCL] Task begin\n\t  queue_id : 1\nPI ---> piInner(a)\n"
        "UR ---> urInner(a)\nUR <--- urInner(a)(UR_RESULT_SUCCESS)\nstep 3 ---> 5\n---> done\n---> pivot(3)\n"
        "[PI] 3.14\n) ---> 0\n"
    )
    assert calls(trace, "status") == [("piA", "0")]
    assert arguments(trace) == [{"arg0": 1}]


def test_ur_arguments_are_split_only_outside_brackets(open_log):
    inner = "0x1 ((struct s){.a = 1, .b = {2, 3}})"
    trace = open_log(f'---> urA(.p = {inner}, .log = 0x2 (a, "b"\nc (d)\ne), .n = 3) -> UR_RESULT_SUCCESS;\n')
    assert arguments(trace) == [{"p": inner, "log": '0x2 (a, "b"\nc (d)\ne)', "n": 3}]
    assert calls(trace, "status") == [("urA", "UR_RESULT_SUCCESS")]


def test_a_return_line_closes_the_call_of_its_name(open_log):
    trace = open_log("   ---> urA\n   ---> urB\n   <--- urA(.a = 1) -> UR_RESULT_X;\n")
    assert calls(trace, "status", "complete", "depth") == [("urA", "UR_RESULT_X", True, 0), ("urB", None, False, 0)]


def test_debug_lines_may_split_a_one_line_call(open_log):
    trace = open_log("---> urAZE ---> zeB(x)\n(.a = 1) -> UR_RESULT_SUCCESS;\n")
    assert calls(trace, "status", "depth") == [("urA", "UR_RESULT_SUCCESS", 0), ("zeB", None, 1)]


@pytest.mark.parametrize("chunk_bytes", [7, log.CHUNK_BYTES])
@settings(max_examples=30)
@given(
    events=st.lists(st.tuples(st.sampled_from(["pi", "ze", "pi end", "ze end"]), st.integers(1, 3))), ids=st.booleans()
)
def test_interleaved_threads_nest_and_close_as_the_rules_say(open_log, chunk_bytes, events, ids):
    text, expected, stacks = "", [], {"pi": [], "ze": []}
    for number, (event, thread) in enumerate([("pi", 1), *events]):
        layer = event[:2]
        if event == layer:
            callers = [call for call in stacks["pi"] if layer == "ze" and (not ids or call["thread"] == thread)]
            call = {"name": f"{layer}F{number}", "thread": thread, "status": None}
            call["parent"] = callers[-1]["name"] if callers else None
            stacks[layer].append(call)
            expected.append(call)
            tag = "PI" if layer == "pi" else "L0"
            text += (f"[{tag}:TID {thread}:a.cpp:1]\n" if ids else f"[{tag}] ") + f"{call['name']}(\n"
            text += ")" if layer == "pi" else "*  "
        elif stacks[layer]:
            stacks[layer].pop()["status"] = status = f"{layer.upper()}_STATUS_{number}"
            text += f" ---> {status}\n"
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(log, "CHUNK_BYTES", chunk_bytes)
        rows = zones(open_log(text))
    names = dict(rows.select("id", "name").rows())
    found = [(name, names.get(parent), status) for name, parent, status in rows["name", "parent_id", "status"].rows()]
    assert found == [(call["name"], call["parent"], call["status"]) for call in expected]


def test_the_first_call_may_lie_far_down_a_compressed_log(open_log):
    trace = open_log(gzip.compress(b"output\n" * 400_000 + b"[PI] piA(\n) ---> PI_SUCCESS\n", 1))
    assert calls(trace) == [("piA",)]


def test_the_extensions_of_pi_are_calls(open_log):
    text = "[PI] piclProgramCreateWithSource(\n) ---> PI_SUCCESS\n---> piextUSMFree(\n) ---> 0\n---> pickle(\n"
    assert calls(open_log(text)) == [("piclProgramCreateWithSource",), ("piextUSMFree",)]


def test_layers_are_tracing_kinds(open_log):
    kinds = open_log("[UR] urB(\n[L0] zeA(\n[UR] urA(\n").kinds["sycl"]
    assert [kinds.name(kind) for kind in kinds] == ["PI", "UR", "L0", "CU", "CL"]
    assert [kinds.operation_name(1, number) for number in kinds.operations(1)] == ["urA", "urB"]


@pytest.mark.parametrize(
    ("text", "code"),
    [
        (b") ---> PI_SUCCESS\n[PI] piA(\n", "end_without_begin"),
        (b"[PI] piA(\n    a: \xff\n", "invalid_utf8"),
        (b"[PI] piA(\n[PI:TID 1:a:1]\n", "truncated"),
        (b"[PI] piA(\n" * 4097, "too_many_open_calls"),
        (b"[PI] piA(\n    a: " + b"x" * 300_000, "long_arguments"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_losses_are_reported_and_lose_no_call(open_log, text, code):
    trace = open_log(text)
    assert [(warning.code, warning.count) for warning in trace.warnings] == [(code, 1)]
    assert len(calls(trace)) == text.count(b"piA")


def test_a_log_cut_anywhere_still_reads(open_log):
    text = FORMS["pi variable"][0] + FORMS["ur variable"][0] + FORMS["verbose"][0]
    for end in range(len("---> piGo("), len(text), 5):
        assert calls(open_log(text[:end]))[0] == ("piGo",)


@pytest.mark.parametrize(
    ("text", "status"),
    [
        ("[PI] piA(\n) ---> PI_SUCC", None),
        ("[PI] piA(\n) {\n*  [L0] zeB(\n*  ) ---> ZE", None),
        ("---> piA(\n) ---> \tpi_res", None),
        ("---> urA(.a = 1) -> UR_RESULT_SUCCES", None),
        ("[PI] piA(\n) ---> PI_SUCCESS", "PI_SUCCESS"),
        ("[PI] piA(\n) ---> PI_ERROR_UNKNOWN", "PI_ERROR_UNKNOWN"),
    ],
)
def test_a_cut_makes_no_failure_of_a_success(open_log, text, status):
    trace = open_log(text)
    assert set(zones(trace).select("status", "complete").rows()) == {(status, status is not None)}
    assert [warning.code for warning in trace.warnings] == ([] if status else ["truncated"])


def test_a_log_of_messages_alone_says_how_to_record_calls(open_log):
    with pytest.raises(zonestore.InputError, match="SYCL_PI_TRACE=2"):
        open_log("SYCL_PI_TRACE[basic]: Plugin found and successfully loaded: libpi_opencl.so\n")


def test_colours_and_no_break_spaces_hide_no_result(tmp_path):
    (tmp_path / "run.log").write_bytes("[PI] piA(\n)\N{NO-BREAK SPACE}---> \x1b[31mPI_ERROR_X\x1b[0m\n".encode())
    assert zonestore.open(tmp_path / "run.log").calls().select("name", "status").rows() == [("piA", "PI_ERROR_X")]


@pytest.mark.parametrize(
    ("text", "producer"),
    [
        ("[UR] urQueueFinish(\n .hQueue = 0x1)\n---> UR_RESULT_SUCCESS\n", "sycl-trace"),
        ("[PI:TID 7:a.cpp:3]\npiQueueFinish(\n) ---> PI_SUCCESS\n", "sycl-trace"),
        ("SYCL_PI_TRACE[basic]: Plugin found\n---> piQueueFinish(\n) ---> \tpi_result : PI_SUCCESS\n", "SYCL runtime"),
        ("---> piQueueFinish(\n) ---> 0\n", None),
    ],
)
def test_the_producer_is_named_where_the_log_shows_it(open_log, text, producer):
    assert open_log(text).info()["producer"] == producer
