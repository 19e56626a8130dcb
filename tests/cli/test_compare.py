import csv
import io
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from building import Zone, build
from expected import SAMPLES
from runs import US, loop, run


@pytest.fixture(scope="module")
def base(tmp_path_factory):
    return run(tmp_path_factory.mktemp("base"))


@pytest.fixture(scope="module")
def slow(tmp_path_factory):
    return run(tmp_path_factory.mktemp("slow"), {"k0": (50, 30 * US)})


def test_only_a_gate_fails_on_a_regression(cli, base, slow):
    pairs = [(base, slow), (base, slow, "--gate"), (slow, base, "--gate"), (base, slow, "--gate", "--threshold", "60%")]
    assert [cli("compare", *pair).status for pair in pairs] == [0, 1, 0, 0]


def test_each_format_leads_with_the_regression(cli, base, slow):
    lines = cli("compare", base, slow).out.splitlines()
    assert lines[1].split() == ["!", "slower", "gpu", "k0", "1.00", "ms", "1.50", "ms", "+500", "us", "+50.0%", "50"]
    assert lines[-1] == "Regression in 1 name"
    result = cli("compare", base, slow, "--also-base", base, "--format", "json").json
    assert result["regressed"] and len(result["base"]) == 2 and len(result["rows"]) == 16
    assert result["rows"][0].items() >= {"kind": "gpu", "name": "k0", "verdict": "slower", "delta_ns": 500 * US}.items()
    assert next(csv.DictReader(io.StringIO(cli("compare", base, slow, "--format", "csv").out)))["delta_ns"] == "500000"
    markdown = cli("compare", base, slow, "--format", "markdown").out.splitlines()
    assert markdown[0] == "### Regression in 1 name"
    assert [line for line in markdown if line.startswith("|")][2:] == [
        "| **slower** | gpu | `k0` | 1.00 ms | 1.50 ms | +500 us | +50.0% | 50 |"
    ]


def test_text_from_a_trace_stays_text_in_markdown(cli, base, tmp_path):
    nasty = run(tmp_path, {"k`` | @all <b>\n# [x](y)`": (50, 30 * US)})
    (row,) = [line for line in cli("compare", base, nasty, "--format", "markdown").out.splitlines() if "@all" in line]
    assert row.split(" | ")[2] == "``` k`` \N{BROKEN BAR} @all <b>\\n# [x](y)` ```"


def test_a_gate_never_passes_if_nothing_was_compared(cli, base, tmp_path):
    build(tmp_path / "empty.zones", []).close()
    strange = run(tmp_path, program={"c": (1, US)})
    for arguments in ([base, "--name", "absent"], [tmp_path / "empty.zones"], [strange], [base, "--since", "5s"]):
        outcome = cli("compare", base, *arguments, "--gate")
        assert outcome.status == 2 and "nothing was compared" in outcome.err
        assert cli("compare", base, *arguments).status == 0


def test_a_gate_never_passes_on_a_cut_input_even_once_converted(cli, tmp_path):
    cut, converted = SAMPLES / "perfetto" / "cut-short.pftrace", tmp_path / "cut.zones"
    cli("convert", cut, converted)
    for path in (cut, converted):
        outcome = cli("compare", path, path, "--gate", "--format", "json")
        assert outcome.status == 2 and "cut short" in json.loads(outcome.out)["inconclusive"]


def test_a_gate_never_passes_without_a_skipped_file(cli, base, tmp_path):
    (tmp_path / "good.zones").write_bytes(base.read_bytes())
    (tmp_path / "bad.zones").write_bytes(base.read_bytes()[:200])
    outcome = cli("compare", base, tmp_path, "--gate", "--skip-bad")
    assert outcome.status == 2 and "bad.zones was skipped, so" in outcome.err


def test_two_frames_or_windows_of_one_trace(cli, tmp_path):
    path = tmp_path / "frames.zones"
    zones = [Zone("blur", 1000 * n, 300 if n >= 10 else 100, kind="gpu") for n in range(20)]
    build(path, zones, frames=[(1, 0, 10_000), (2, 10_000, 20_000)]).close()
    for parts in (["--base-frame=1", "--candidate-frame=2"], ["--base-until=10us", "--candidate-since=10us"]):
        (row,) = cli("compare", path, *parts, "--format", "json").json["rows"]
        assert (row["verdict"], row["delta_ns"]) == ("slower", 2000)
    assert "give a second trace" in cli("compare", path).err


def test_folders_give_the_same_verdicts_on_several_processes(cli, tmp_path):
    for side, scale in (("old", 1), ("new", 1.3)):
        (tmp_path / side).mkdir()
        for _ in range(2):
            run(tmp_path / side, {"k0": (12, [scale * US, scale * 200 * US])})
    one, two = (
        cli("compare", tmp_path / "old", tmp_path / "new", "--jobs", n, "--format", "json").json for n in (1, 2)
    )
    assert one == two and one["regressed"]


def test_a_shift_of_a_kind_puts_the_names_that_carry_it_first(cli, base, tmp_path):
    result = cli("compare", base, run(tmp_path, cpu=1.3, gpu=1.15), "--format", "json").json
    assert result["regressed"]
    assert [row["name"] for row in result["rows"][:2]] == ["k7", "k6"]


@pytest.mark.parametrize("format", ["table", "markdown"])
def test_one_stalled_call_passes_the_gate_but_is_mentioned(cli, base, tmp_path, format):
    stalled = run(tmp_path, {"k0": (50, [20 * US] * 49 + [2020 * US])})
    outcomes = [cli("compare", base, other, "--gate", "--format", format) for other in (stalled, base)]
    assert [outcome.status for outcome in outcomes] == [0, 0]
    assert ["took 3.00 times as long" in outcome.out for outcome in outcomes] == [True, False]


def test_a_narrowed_gate_is_a_gate(cli, base, slow):
    choices = ("time", "waits,frames", "Frames, TIME", "memory")
    assert [cli("compare", base, slow, "--gate-on", on).status for on in choices] == [1, 0, 1, 2]


def test_groups_are_shown_under_their_keys(cli, base, tmp_path):
    slow = run(tmp_path, {"k0": (50, 60 * US)})
    lines = cli("compare", base, slow, "--by", "context").out.splitlines()
    assert lines[0].split()[:3] == ["verdict", "kind", "context"] and lines[1].split()[:4] == [
        "!",
        "slower",
        "gpu",
        "GPU",
    ]
    assert lines[-1].startswith("Regression in 1 group")
    assert "there is no column 'opp'" in cli("compare", base, slow, "--by", "opp").err


@pytest.mark.skipif(sys.platform == "win32", reason="the job is for bash")
@pytest.mark.parametrize(
    ("time", "status", "title"),
    [(200, 0, "No regression"), (300, 1, "Regression in 1 name"), (0, 2, "The comparison failed")],
)
def test_the_job_in_the_manual_gates_and_comments(tmp_path, time, status, title):
    manual = (Path(__file__).parents[2] / "docs/gate.md").read_text(encoding="utf-8")
    job = yaml.safe_load(re.search(r"```yaml\n(.*?)```", manual, re.DOTALL)[1])["jobs"]["gate"]
    scripts = {step["name"]: step["run"] for step in job["steps"] if "run" in step}
    programs = {"bin/gh": 'echo "$@"; cat "$5"', "bin/zonestore": f'exec {sys.executable} -m zonestore "$@"'}
    for side, own in (("base", 200), ("candidate", time)):
        programs[f"{side}/benchmark.sh"] = f'cp {loop(stages={"cull": own}).save(tmp_path) if own else __file__} "$1"'
    for name, script in programs.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / name).chmod(0o755)
    variables = {"PATH": f"{tmp_path / 'bin'}:{os.environ['PATH']}", "RUNNER_TEMP": str(tmp_path), "PULL_REQUEST": "7"}
    variables = os.environ | variables | {"GITHUB_STEP_SUMMARY": str(tmp_path / "summary")}
    recorded, compared, commented = (
        subprocess.run(
            ["bash", "-ec", scripts[name]], cwd=tmp_path, env=variables, capture_output=True, text=True, check=False
        )
        for name in ("Record", "Compare", "Comment")
    )
    assert (recorded.returncode, compared.returncode) == (0, status)
    assert commented.stdout.startswith("pr comment 7 ") and f"### {title}" in commented.stdout
