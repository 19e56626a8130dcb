"""Readers from other packages, with the example package installed into a folder of the test's."""

import gzip
import json
import logging
import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import distributed
import pytest

import zonestore
from zonestore.cli import COMMANDS
from zonestore.inputs import caching
from zonestore.runtime import builds

EXAMPLE = Path(__file__).parents[2] / "examples/ticks-reader"


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """The package's own build makes a wheel, which is unpacked as an installer would."""
    folder = tmp_path_factory.mktemp("site")
    source = shutil.copytree(EXAMPLE, folder / "source")
    build = "from setuptools.build_meta import build_wheel; build_wheel('.')"
    subprocess.run([sys.executable, "-c", build], cwd=source, check=True, capture_output=True)
    zipfile.ZipFile(next(source.glob("*.whl"))).extractall(folder / "packages")
    return folder / "packages"


@pytest.fixture
def installed(site, monkeypatch):
    monkeypatch.syspath_prepend(site)
    monkeypatch.setenv("PYTHONPATH", str(site), prepend=os.pathsep)


def write_ranks(folder):
    """Rank 1 works 3 ms longer in each frame."""
    for rank in range(2):
        lines = ["# ticks 1"]
        for start in range(0, 60_000_000, 10_000_000):
            work = 2_000_000 + 3_000_000 * rank
            lines += [f"frame {start} 10000000", f"work {start} {work}", f"barrier {start + work} {9_000_000 - work}"]
        (folder / f"rank{rank}.ticks.gz").write_bytes(gzip.compress("\n".join(lines).encode()))
    return folder


def add_reader(folder, monkeypatch, name, code):
    (folder / f"{name}-1.dist-info").mkdir(parents=True)
    (folder / f"{name}-1.dist-info/METADATA").write_text(f"Name: {name}\nVersion: 1\n")
    (folder / f"{name}-1.dist-info/entry_points.txt").write_text(f"[zonestore.readers]\n{name} = {name}_reader\n")
    (folder / f"{name}_reader.py").write_text(code)
    monkeypatch.syspath_prepend(folder)
    monkeypatch.delitem(sys.modules, f"{name}_reader", raising=False)


@pytest.mark.parametrize("command", sorted(COMMANDS.keys() - {"verify", "cache", "view"}))
def test_every_command_reads_the_format(installed, tmp_path, cli, command):
    job = write_ranks(tmp_path)
    more = {"convert": [job / "out.json"], "compare": [job], "report": ["-o", job / "r.html"], "sql": ["FROM zones"]}
    outcome = cli(command, job, *more.get(command, []), "--jobs", "1")
    assert (outcome.status, "skipped" in outcome.err) == (0, False), outcome.err


def test_a_folder_of_ranks_gives_one_answer_here_in_processes_and_on_dask(installed, tmp_path):
    def answers(**where):
        with zonestore.open(tmp_path, **where) as job:
            late = job.stragglers().filter("straggler")["rank", "late_ns"].rows()
            return job.info()["format"], job.stats(name="work", by="rank")["total_ns"].to_list(), late, len(job.frames)

    write_ranks(tmp_path)
    loopback = {"host": "127.0.0.1", "dashboard_address": None, "worker_dashboard_address": None}
    loopback |= {"scheduler_kwargs": {"dashboard": False, "dashboard_address": "127.0.0.1:0"}}
    with (
        distributed.LocalCluster(n_workers=1, silence_logs=logging.CRITICAL, **loopback) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        for where in ({"jobs": 1}, {"jobs": 2}, {"scheduler": client}):
            assert answers(**where) == ("ticks", [30_000_000, 12_000_000], [(1, 18_000_000)], 12)


def test_what_a_reader_drops_is_a_warning(installed, tmp_path, cli):
    (path := tmp_path / "t").write_text("# ticks 1\ndraw 0 5\ndraw soon 5\n")
    assert "unreadable_row, once; first: draw soon 5" in cli("stats", path).err
    assert cli("stats", path, "--strict").status == 2


@pytest.mark.parametrize(
    ("statement", "cause"),
    [
        ("1 / 0", "the reader odd failed: ZeroDivisionError"),
        ("raise SystemExit(0)", "the reader odd failed: SystemExit"),
        ("raise zonestore.InputError('it has no header')", "t.json: it has no header"),
        ("track.add('a', 0, -1)", "the reader odd failed: -1 does not fit the column 'duration_ns'"),
    ],
)
def test_a_reader_that_fails_gets_one_line_and_leaves_no_output(tmp_path, monkeypatch, cli, statement, cause):
    code = "import zonestore\nsniff = lambda head: b'odd' in head\ndef read(file, out):\n"
    code += f"    track = out.context('p').track('t')\n    track.add('a', 0, 1)\n    {statement}\n"
    add_reader(tmp_path / "site", monkeypatch, "odd", code)
    (tmp_path / "t.json").write_text('{"odd": []}')
    outcome = cli("convert", tmp_path / "t.json", tmp_path / "out.zones")
    assert (outcome.status, cause in outcome.err, outcome.err.count("\n")) == (2, True, 1)
    assert not (tmp_path / "out.zones").exists()


@pytest.mark.parametrize("code", ["import what_is_missing", "def sniff(head): 1 / 0"])
def test_a_broken_reader_keeps_no_other_format_from_being_read(tmp_path, monkeypatch, cli, code):
    add_reader(tmp_path / "site", monkeypatch, name := f"broken{len(code)}x{code[0]}", code)
    (tmp_path / "t.json").write_text(json.dumps([{"ph": "X", "name": "a", "ts": 0, "dur": 1}]))
    outcome = cli("stats", tmp_path / "t.json", "--format", "json")
    assert (outcome.json[0]["name"], f"the reader {name}" in outcome.err) == ("a", True)


def test_a_changed_reader_is_not_answered_from_the_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("ZONESTORE_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(caching, "WORTH_KEEPING_S", 0)
    (tmp_path / "t").write_text("mine")
    for name in ("first", "second"):
        code = "sniff = lambda head: head == b'mine'\n"
        code += f"read = lambda _, out: out.context('p').track('t').add({name!r}, 0, 1)"
        add_reader(tmp_path / name, monkeypatch, "mine", code)
        builds._reader_build.cache_clear()
        with zonestore.open(tmp_path / "t") as trace:
            assert trace.search()["name"].item() == name
