"""What `convert` may replace, and how."""

import os
import shutil
import stat
import subprocess
import sys
from pathlib import Path

import pytest
from expected import SAMPLES, figures
from jobs import event, write_job, write_trace

import zonestore
from zonestore import formats

ROOT = Path(__file__).parents[2]
TRACY = SAMPLES / "tracy/rich-0.12.2.tracy"
READABLE = [".zones", ".json", ".json.gz", ".pftrace", ".tracy", ".parquet", ".arrow"]
posix = pytest.mark.skipif(sys.platform == "win32", reason="uses modes and descriptors")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_trace(tmp_path / "in.json", [event("a", 0, 1000)])


def record(path, name="a"):
    with zonestore.Writer(path) as out:
        out.context("p").track("t").add(name, 0, 1)


def refused(cli, *arguments):
    before = Path(arguments[-1]).read_bytes()
    outcome = cli("convert", *arguments)
    assert (outcome.status, Path(arguments[-1]).read_bytes()) == (2, before)
    return "--force" in outcome.err.splitlines()[-1]


def test_a_forgotten_output_costs_no_capture(cli):
    ranks = sorted(write_job(Path("job"), 2).iterdir())
    record("client.zones")
    record("server.zones")
    Path("own.csv").write_text("name,start_ns,duration_ns\na,0,1\n")
    Path("cut.zones").write_bytes(Path("client.zones").read_bytes()[:-20])
    shutil.copy(TRACY, "other.tracy")
    shutil.copy(ROOT / "schema/v1/frozen.zones", "released.zones")
    assert refused(cli, *ranks)
    assert refused(cli, TRACY, ranks[1])
    assert refused(cli, "client.zones", "server.zones")
    assert all(refused(cli, "in.json", name) for name in ("own.csv", "cut.zones", "other.tracy", "released.zones"))
    assert cli("convert", *ranks, "--force").status == 0
    assert ranks[1].read_text().startswith('{"otherData"')


@pytest.mark.parametrize(
    "suffix", [output.suffixes[0] for output in formats.WRITERS.values()] + [".zones", ".zones.gz"]
)
def test_a_conversion_is_replaced_by_one_from_another_format(cli, suffix):
    assert cli("convert", "in.json", f"out{suffix}").status == 0
    before = Path(f"out{suffix}").read_bytes()
    assert cli("convert", SAMPLES / "rocm/pipeline_results.db", f"out{suffix}").status == 0
    assert Path(f"out{suffix}").read_bytes() != before


@pytest.mark.parametrize("suffix", READABLE)
def test_one_in_an_inputs_format_is_replaced_only_from_the_same_inputs(cli, suffix):
    first, second, out = (f"{name}{suffix}" for name in ("a", "b", "out"))
    assert [cli("convert", "in.json", name).status for name in (first, second)] == [0, 0]
    assert refused(cli, first, second)
    assert cli("convert", first, out).status == 0
    write_trace(Path("in.json"), [event("tonight", 0, 1000)])
    assert [cli("convert", *names).status for names in (("in.json", first), (Path(first).absolute(), out))] == [0, 0]
    assert figures(zonestore.open(out)) == {("cpu", "tonight"): (1, 1000)}
    assert refused(cli, second, out)


def test_a_folder_with_new_files_is_the_same_input(cli):
    for night in ("monday", "tuesday"):
        shutil.rmtree("job", ignore_errors=True)
        write_trace(Path("job", f"{night}.json"), [event(night, 0, 1000)])
        assert cli("convert", "job", "all.json").status == 0


def test_a_copy_of_a_recording_is_a_conversion_and_the_recording_is_not(cli):
    record("mine.zones")
    assert [cli("convert", "mine.zones", "copy.zones").status for _ in range(2)] == [0, 0]
    assert cli("verify", "copy.zones").status == 0
    assert refused(cli, "copy.zones", "mine.zones")


def test_a_released_conversion_is_known_by_its_source_format(cli):
    shutil.copy(SAMPLES / "released/converted.zones", "old.zones")
    record("mine.zones")
    assert refused(cli, "mine.zones", "old.zones")
    assert cli("convert", "in.json", "old.zones").status == 0


@pytest.mark.parametrize("content", ["", "{}", '{"lr": 0.1}', "notes\n"])
def test_what_is_no_trace_is_replaced(cli, content):
    Path("out.json").write_text(content)
    assert cli("convert", "in.json", "out.json").status == 0


def test_a_folder_of_outputs_spares_its_recordings(cli):
    write_job(Path("job"), 2)
    assert [cli("convert", "job", "out/").status for _ in range(2)] == [0, 0]
    record("out/trace-1.zones", "precious")
    assert "--force" in cli("convert", "job", "out/").err
    assert zonestore.open("out/trace-1.zones").search()["name"].to_list() == ["precious"]


@posix
@pytest.mark.parametrize("name", ["/dev/stdout", "/dev/fd/1"])
def test_standard_output_is_appended_to(name):
    Path("log.txt").write_text("earlier\n")
    with Path("log.txt").open("a") as log:
        subprocess.run([sys.executable, "-m", "zonestore", "convert", "in.json", name, "--to", "folded"], stdout=log)
    assert Path("log.txt").read_text() == "earlier\na 1000\n"


@posix
@pytest.mark.parametrize(
    "command", [["convert", "in.json", "o.zones"], ["convert", "in.json", "o.csv"], ["flame", "in.json", "-o", "o.svg"]]
)
def test_an_output_keeps_its_mode_and_a_protected_one_is_refused(cli, command):
    out = Path(command[-1])
    out.write_text("old")
    out.chmod(0o440)
    outcome = cli(*command)
    assert (outcome.status, "write-protected" in outcome.err, out.read_text()) == (2, True, "old")
    out.chmod(0o600)
    os.utime(out, (0, 0))
    assert cli(*command).status == 0
    assert (stat.S_IMODE(out.stat().st_mode), out.stat().st_mtime > 0) == (0o600, True)
