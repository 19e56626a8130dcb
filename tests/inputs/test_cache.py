import errno
import gzip
import json
import os
import shutil
import sqlite3
import stat
import subprocess
import sys
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import polars as pl
import pytest
from building import TINY

import zonestore
from zonestore.ingest import limits
from zonestore.inputs import caching, importing
from zonestore.inputs.cache import folder
from zonestore.runtime.scratch import ScratchFile

SAMPLES = Path(__file__).parents[1] / "samples"
posix_only = pytest.mark.skipif(sys.platform == "win32", reason="it needs owners and modes")


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    """Every import counts as slow."""
    monkeypatch.setenv("ZONESTORE_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(caching, "WORTH_KEEPING_S", 0)
    return tmp_path / "cache"


@pytest.fixture
def imports(monkeypatch):
    """The names of the files that are imported in this process."""
    names, real = [], importing._import_foreign

    def counted(recording, file):
        names.append(Path(recording.name).name)
        return real(recording, file)

    monkeypatch.setattr(importing, "_import_foreign", counted)
    return names


def trace_of(path, duration=5, zones=1):
    path.parent.mkdir(exist_ok=True)
    events = [{"ph": "X", "name": "a", "pid": 1, "tid": 1, "ts": 10 * n, "dur": duration} for n in range(zones)]
    path.write_text(json.dumps(events))
    return path


def total_us(inputs, **options):
    with zonestore.open(inputs, **options) as trace:
        return trace.search()["duration_ns"].sum() // 1000


def sources(cli):
    return [Path(row["source"]).name for row in cli("cache", "--format", "json").json]


def test_the_second_question_needs_no_import_and_only_the_first_has_a_note(cli, tmp_path, imports, cache):
    path = trace_of(tmp_path / "t.json")
    first, second = cli("stats", path), cli("stats", path)
    assert first.err.count("note:") == 1
    assert str(cache) in first.err
    assert (second.out, second.err) == (first.out, "")
    assert total_us(path) == 5
    assert imports == ["t.json"]


def test_a_quick_import_is_not_kept(tmp_path, monkeypatch, cache):
    monkeypatch.setattr(caching, "WORTH_KEEPING_S", 1000)
    assert total_us(trace_of(tmp_path / "t.json")) == 5
    assert not cache.exists()


def test_the_files_of_a_job_count_together(cli, tmp_path, monkeypatch, imports):
    counted = importing._import_foreign
    monkeypatch.setattr(importing, "_import_foreign", lambda *given: counted(*given)._replace(seconds=0.2))
    monkeypatch.setattr(caching, "WORTH_KEEPING_S", 0.5)
    for rank in range(3):
        trace_of(tmp_path / "job" / f"rank{rank}.json", rank + 1)
    assert total_us(tmp_path / "job/rank0.json") == 1
    assert sources(cli) == []
    assert cli("stats", tmp_path / "job").err.count("is cached") == 1
    assert total_us(tmp_path / "job") == total_us(tmp_path / "job", jobs=2) == 6
    assert len(imports) == 4


@pytest.mark.parametrize("sample", sorted(SAMPLES.rglob("*.expected.json")), ids=lambda path: path.name)
def test_a_kept_import_answers_and_warns_as_a_fresh_one(cli, sample, monkeypatch):
    stem = sample.name.removesuffix(".expected.json")
    inputs = [path for path in sample.parent.glob(f"{stem}*") if "expected" not in path.name] or [sample.parent]
    cli("info", *inputs)
    kept = cli("info", *inputs, "--format", "json"), cli("search", *inputs, "--format", "csv")
    monkeypatch.setenv("ZONESTORE_CACHE", "off")
    assert kept == (cli("info", *inputs, "--format", "json"), cli("search", *inputs, "--format", "csv"))


def test_the_notes_of_an_import_are_repeated_under_the_name_that_is_given(cli, tmp_path, imports, monkeypatch):
    (tmp_path / "t.csv").write_text("name,start_ns,duration_ns\na,0,1000\nb,500,1000\n")
    assert f"{tmp_path / 't.csv'}: some rows partly overlap" in cli("stats", tmp_path / "t.csv").err
    monkeypatch.chdir(tmp_path)
    assert cli("stats", "t.csv").err.startswith("note: t.csv: some rows partly overlap")
    assert len(imports) == 1


def test_strict_refuses_a_kept_import_that_has_a_warning(cli, tmp_path):
    path = trace_of(tmp_path / "t.json", zones=3)
    path.write_text(path.read_text()[:-20])
    assert [cli("stats", path, *strict).status for strict in ([], ["--strict"], [])] == [0, 2, 0]


def test_a_change_shows_although_size_and_modification_time_stay(cli, tmp_path):
    before = trace_of(path := tmp_path / "t.json", 5).stat()
    assert total_us(path) == 5
    while trace_of(path, 7).stat().st_ctime_ns == before.st_ctime_ns:
        pass
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert total_us(path) == 7
    assert sources(cli) == ["t.json"]


def test_a_log_that_grows_during_its_import_is_not_kept(cli, tmp_path, monkeypatch):
    path, real = trace_of(tmp_path / "t.json"), importing._import_foreign

    def growing(*given):
        imported = real(*given)
        trace_of(path, zones=2)
        return imported

    monkeypatch.setattr(importing, "_import_foreign", growing)
    assert total_us(path) == 5
    assert sources(cli) == []


def test_the_unit_and_the_build_are_part_of_the_key(tmp_path, imports, monkeypatch):
    (path := tmp_path / "t.csv").write_text("name,start,duration\na,0,3\n")
    assert [total_us(path, time_unit=unit) for unit in ("us", "ms", "us", "ms")] == [3, 3000, 3, 3000]
    assert len(imports) == 2
    monkeypatch.setattr(caching, "build", lambda: "another")
    total_us(path, time_unit="us")
    assert len(imports) == 3


@posix_only
def test_a_link_has_its_own_name_and_follows_its_target(tmp_path):
    link = tmp_path / "latest.json"
    for duration in (1, 2):
        target = trace_of(tmp_path / f"{duration}.json", duration)
        assert total_us(target) == duration
        link.unlink(missing_ok=True)
        link.symlink_to(target)
        with zonestore.open(link) as trace:
            assert (trace.contexts[0].source, trace.stats()["total_ns"].item()) == ("latest.json", 1000 * duration)


def test_a_commit_in_a_write_ahead_log_shows(tmp_path, imports):
    path = Path(shutil.copy(SAMPLES / "rocm/two_ranks_results.db", tmp_path))
    with closing(sqlite3.connect(path)) as database:
        database.execute("PRAGMA journal_mode = WAL")
        tables = [name for (name,) in database.execute("SELECT name FROM sqlite_master WHERE type = 'table'")]
        before = total_us(path)
        assert (total_us(path), len(imports)) == (before, 1)
        for table in (name for name in tables if name.startswith("rocpd_kernel_dispatch")):
            database.execute(f'UPDATE "{table}" SET "end" = "end" + 1000000')
        database.commit()
        assert total_us(path) >= before + 1000


def test_a_compressed_file_is_not_even_recognised_again(tmp_path, monkeypatch):
    (path := tmp_path / "t.gz").write_bytes(gzip.compress(trace_of(tmp_path / "t.json").read_bytes()))
    assert total_us(path) == 5
    monkeypatch.setattr(zonestore.formats, "detect", None)
    assert total_us(path) == 5


@pytest.mark.parametrize("inputs", ["job/rank0.json", "job"])
@pytest.mark.parametrize("suffix", [".zones", ".record"])
def test_damage_anywhere_in_an_entry_gives_the_right_answer(tmp_path, cache, monkeypatch, inputs, suffix):
    monkeypatch.setattr(limits, "DEFAULT", TINY)
    for rank in range(2):
        trace_of(tmp_path / "job" / f"rank{rank}.json", zones=7)
    right = total_us(tmp_path / inputs)
    for share in (*(n / 12 for n in range(12)), 0.999, None):
        total_us(tmp_path / inputs)
        damaged = list(cache.glob(f"*{suffix}"))
        assert damaged
        for path in damaged:
            data = bytearray(path.read_bytes())
            if share is not None:
                data[int(share * len(data))] ^= 1
            path.write_bytes(data[: len(data) // 2] if share is None else data)
        assert total_us(tmp_path / inputs) == right


def test_damage_that_cannot_be_mended_is_an_error(tmp_path, cache):
    total_us(path := trace_of(tmp_path / "t.json"))
    with zonestore.open(path) as trace:
        with next(cache.glob("*.zones")).open("r+b") as file:
            file.write(b"PAR1 damage")
        trace_of(path, 600)
        with pytest.raises(zonestore.StorageError, match="changed or replaced"):
            trace.search()


@posix_only
@pytest.mark.parametrize("inputs", ["job/rank0.json", "job"])
def test_an_open_trace_outlasts_its_entries_and_its_sources(cli, tmp_path, inputs):
    for rank in range(2):
        trace_of(tmp_path / "job" / f"rank{rank}.json")
    right = total_us(tmp_path / inputs)
    with zonestore.open(tmp_path / inputs) as trace:
        shutil.rmtree(tmp_path / "job")
        cli("cache", "--clear")
        assert trace.search()["duration_ns"].sum() == 1000 * right


def test_any_command_removes_an_entry_whose_source_is_gone(cli, tmp_path, cache):
    total_us(path := trace_of(tmp_path / "t.json"))
    cli("convert", path, tmp_path / "t.zones")
    path.unlink()
    assert list(cache.iterdir())
    cli("stats", tmp_path / "t.zones")
    assert not list(cache.iterdir())


def test_a_conversion_uses_an_entry_and_adds_none(cli, tmp_path, imports):
    path = trace_of(tmp_path / "t.json")
    cli("convert", path, tmp_path / "fresh.zones")
    cli("convert", path, tmp_path / "packed.zones.zst")
    assert sources(cli) == []
    total_us(path)
    cli("convert", path, tmp_path / "kept.zones")
    assert len(imports) == 3
    assert (tmp_path / "kept.zones").read_bytes() == (tmp_path / "fresh.zones").read_bytes()


def test_a_table_in_memory_is_not_kept(cache):
    assert total_us(pl.DataFrame({"name": ["a"], "start_ns": [0], "duration_ns": [2000]})) == 2
    assert not cache.exists()


@pytest.mark.parametrize("bound", ["MOST_BYTES", "MOST_ENTRIES"])
def test_the_least_recently_used_goes_first(cli, tmp_path, cache, monkeypatch, bound):
    old, middle, new = (trace_of(tmp_path / f"{name}.json") for name in "abc")
    total_us(old), total_us(middle)
    for record in cache.glob("*.record"):
        os.utime(record, (0, 0))
    room = sum(row["bytes"] for row in cli("cache", "--format", "json").json) + 100
    monkeypatch.setattr(*((folder, bound, room) if bound == "MOST_BYTES" else (caching, bound, 2)))
    total_us(old), total_us(new)
    assert sorted(sources(cli)) == ["a.json", "c.json"]


@pytest.mark.parametrize("trouble", ["full", "nearly full", "no folder"])
def test_trouble_with_the_folder_costs_only_a_note(cli, tmp_path, cache, monkeypatch, trouble):
    class Full(ScratchFile):
        def write(self, data):
            if len(data) > 1000:
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
            return super().write(data)

    if trouble == "full":
        monkeypatch.setattr(folder, "ScratchFile", Full)
    elif trouble == "nearly full":
        monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=100))
    else:
        cache.write_text("a file")
    outcome = cli("stats", trace_of(tmp_path / "t.json"), "--format", "json")
    assert outcome.json[0]["total_ns"] == 5000
    assert "cannot cache the imported trace" in outcome.err
    assert not list(cache.glob("*"))


@posix_only
def test_the_folder_is_private_and_a_shared_one_is_left_as_it_is(cli, tmp_path, cache, monkeypatch):
    total_us(path := trace_of(tmp_path / "t.json"))
    assert {stat.S_IMODE(one.stat().st_mode) for one in (cache, *cache.iterdir())} == {0o700, 0o600}
    (shared := tmp_path / "shared").mkdir()
    shared.chmod(0o777)
    monkeypatch.setenv("ZONESTORE_CACHE", str(shared))
    total_us(path)
    assert [stat.S_IMODE(one.stat().st_mode) for one in (shared, *shared.iterdir())] == [0o777, 0o700]
    assert sources(cli) == ["t.json"]


@posix_only
@pytest.mark.parametrize(("before", "after"), [(0o700, 0o750), (0o755, 0o700), (0o755, 0o755)])
def test_a_change_of_mode_strands_no_entry(cli, tmp_path, cache, before, after):
    cache.mkdir()
    cache.chmod(before)
    total_us(path := trace_of(tmp_path / "t.json"))
    for one in (cache, *cache.glob("zonestore-*")):
        one.chmod(after)
    assert sources(cli) == []
    assert not list(cache.rglob("import-*"))
    total_us(path)
    assert sources(cli) == ["t.json"]


def test_clear_removes_only_entries(cli, tmp_path, cache):
    total_us(trace_of(tmp_path / "t.json"))
    (cache / "mine.zones").write_text("the user's")
    assert "t.json" in cli("cache").out
    assert "removed 1 import" in cli("cache", "--clear").err
    assert [path.name for path in cache.iterdir()] == ["mine.zones"]


def test_off_and_the_usual_place(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for variable in ("XDG_CACHE_HOME", "LOCALAPPDATA"):
        monkeypatch.setenv(variable, str(tmp_path / "caches"))
    monkeypatch.setenv("ZONESTORE_CACHE", "OFF")
    total_us(path := trace_of(tmp_path / "t.json"))
    assert list(tmp_path.iterdir()) == [path]
    assert "the cache is off" in cli("cache").err
    monkeypatch.delenv("ZONESTORE_CACHE")
    total_us(path)
    assert len(list((tmp_path / "caches/zonestore").glob("*.zones"))) == 1


def test_processes_that_keep_and_clear_at_once_all_answer(tmp_path):
    program = """
import sys, zonestore
from zonestore import cli
from zonestore.inputs import caching
caching.WORTH_KEEPING_S = 0
for turn in range(12):
    with zonestore.open(sys.argv[1]) as trace:
        assert trace.search()["duration_ns"].sum() == 50_000
    assert turn % 3 or cli.main(["cache", "--clear"]) == 0
"""
    command = [sys.executable, "-c", program, trace_of(tmp_path / "t.json", zones=10)]
    processes = [subprocess.Popen(command, stderr=subprocess.PIPE, text=True) for _ in range(3)]
    for process in processes:
        errors = process.communicate()[1]
        assert process.returncode == 0, errors
