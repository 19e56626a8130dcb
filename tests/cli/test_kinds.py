import json
from pathlib import Path

import pytest
from building import Zone, build
from expected import SAMPLES
from rocm_outputs import Call, Process, Work, write_csv, write_json

EXAMPLES = Path(__file__).parents[2] / "examples"
CALLS = [Call("hipMalloc", 1, 2), Call("hipMalloc", 3, 4), Call("hipFree", 5, 6, thread=2)]
RUN = Process(1, CALLS, [Work("scan", 7, 8)])


def rows(outcome):
    return [tuple(row.values()) for row in outcome.json]


def test_lists_the_operations_that_occur_under_their_numbers(cli, tmp_path):
    assert rows(cli("kinds", write_json(tmp_path, RUN), "--format", "json")) == [
        ("buffer", 1, "HIP_RUNTIME_API_EXT", 0, "hipFree", 1),
        ("buffer", 1, "HIP_RUNTIME_API_EXT", 1, "hipMalloc", 2),
        (None, None, "KERNEL_DISPATCH", None, "KERNEL_DISPATCH_COMPLETE", 1),
    ]


def test_all_adds_what_is_declared_and_counts_each_zone_once(cli, tmp_path):
    listed = rows(cli("kinds", write_csv(tmp_path, RUN), "--all", "--format", "json"))
    assert ("buffer", 0, "NONE", None, None, 0) in listed
    assert ("buffer", 21, "HIP_RUNTIME_API_EXT", 1, "hipMalloc", 2) in listed
    assert ("callback", 12, "KERNEL_DISPATCH", 2, "KERNEL_DISPATCH_COMPLETE", 0) in listed
    assert sum(row[-1] for row in listed) == 4


def test_filters_choose_the_zones_that_count(cli, tmp_path):
    listed = rows(cli("kinds", write_json(tmp_path, RUN), "--since", "2ns", "--track", "thread 1", "--format", "json"))
    assert [row[-2:] for row in listed] == [("hipMalloc", 1)]


def test_a_kinds_line_counts_all_its_operations_whatever_the_limit(cli, tmp_path):
    lines = cli("kinds", write_json(tmp_path, RUN), "--limit", "1").out.splitlines()
    assert [line.split() for line in lines[1:]] == [["buffer", "1", "3", "HIP_RUNTIME_API_EXT"], ["0", "1", "hipFree"]]


@pytest.mark.parametrize(("format", "out"), [("json", "[]"), ("table", "")])
def test_a_trace_without_kinds_gives_an_empty_list(cli, tmp_path, format, out):
    build(tmp_path / "plain.zones", [Zone("step", 1, 2)]).close()
    outcome = cli("kinds", tmp_path / "plain.zones", "--format", format)
    assert (outcome.status, outcome.out.strip()) == (0, out)
    assert "no zone has a tracing kind" in outcome.err


@pytest.mark.parametrize(
    ("path", "numbering", "number", "kind"),
    [
        (EXAMPLES / "cuda-base.tracy", "cuda", 2, "CUDA_RUNTIME_API"),
        (EXAMPLES / "train.pt.trace.json.gz", "cuda", 2, "CUDA_RUNTIME_API"),
        (SAMPLES / "perfetto" / "hip-two-ranks.pftrace", "buffer", 5, "HIP_RUNTIME_API"),
        (SAMPLES / "sycl" / "made_ur_l0.log", "sycl", 2, "L0"),
    ],
    ids=["tracy", "pytorch", "perfetto", "sycl"],
)
def test_every_format_declares_the_kinds_of_its_calls(cli, path, numbering, number, kind):
    listed = {row[:3] for row in rows(cli("kinds", path, "--format", "json"))}
    assert (numbering, number, kind) in listed
    assert {row[0] for row in listed} == {numbering}


def test_a_sycl_timeline_has_the_numbering_of_a_log(cli, tmp_path):
    events = [{"name": "zeInit", "cat": "API", "ph": ph, "pid": "1", "tid": "1", "ts": "5"} for ph in "BE"]
    (tmp_path / "run.json").write_text(json.dumps({"traceEvents": events}))
    assert rows(cli("kinds", tmp_path / "run.json", "--format", "json")) == [("sycl", 2, "L0", 0, "zeInit", 1)]
