"""Zip and tar archives open as the folder would."""

import bz2
import gzip
import io
import json
import lzma
import shutil
import sqlite3
import sys
import tarfile
import tempfile
import zipfile
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import pytest
import zstandard
from expected import SAMPLES
from hypothesis import given, settings
from hypothesis import strategies as st

import zonestore
from zonestore.formats import source
from zonestore.inputs import archives, caching, importing


def trace(name, zones=1):
    return json.dumps([{"ph": "X", "name": name, "pid": 1, "tid": 1, "ts": n, "dur": 1} for n in range(zones)]).encode()


def zipped(members, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(content := io.BytesIO(), "w", method) as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return content.getvalue()


def tarred(members, *others):
    with tarfile.open(fileobj=(content := io.BytesIO()), mode="w") as archive:
        for name, data in members.items():
            info = tarfile.TarInfo(name)
            info.size = len(data)
            archive.addfile(info, io.BytesIO(data))
        for info in others:
            archive.addfile(info)
    return content.getvalue()


PACKERS = {
    "zip": zipped,
    "tar": tarred,
    "tar.gz": lambda members: gzip.compress(tarred(members)),
    "tar.zst": lambda members: zstandard.compress(tarred(members)),
    "nested": lambda members: zipped({"inner.tgz": gzip.compress(tarred(members))}),
}
packers = pytest.mark.parametrize("pack", PACKERS.values(), ids=PACKERS)
TWO = {"a.json": trace("a"), "b.json": trace("b")}


@pytest.fixture
def saved(tmp_path):
    def save(content, name="archive"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(content)
        return tmp_path / name

    return save


def names(inputs, **options):
    with zonestore.open(inputs, **options) as opened:
        return opened.search()["name"].sort().to_list()


def contents(path):
    with zonestore.open(path) as opened:
        return opened.search(columns="rank,source").to_dicts(), opened.info()["contexts"]


@packers
def test_an_archive_under_any_name_holds_what_its_folder_does(pack, saved, tmp_path):
    members = {f"csv/{file.name}": file.read_bytes() for file in (SAMPLES / "rocm/pipeline_csv").iterdir()}
    members |= {
        "rank-10/trace.json.gz": gzip.compress(trace("a")),
        "rank-2/trace.json.gz": gzip.compress(trace("b")),
        "frozen.zones": (SAMPLES.parents[1] / "schema/v1/frozen.zones").read_bytes(),
        "notes.txt": b"recorded on Tuesday",
    }
    for name, content in members.items():
        saved(content, f"folder/{name}")
    strays = {"__MACOSX/rank-2/trace.json.gz": b"\0\5\x16\7", "rank-2/._trace.json.gz": b"\0\5\x16\7"}
    assert contents(saved(pack(members | strays), "wrongly named.json")) == contents(tmp_path / "folder")


def test_the_tar_archive_of_perfettos_ui_needs_no_checksums(saved):
    content = bytearray(tarred(TWO))
    for header in (0, 1024):
        content[header + 148 : header + 156] = bytes(8)
    assert names(saved(content)) == ["a", "b"]


def test_a_bug_report_of_android_gives_its_trace(saved):
    members = {
        "version.txt": b"2.0",
        "bugreport-phone-2026-01-01-00-00-00.txt": b"====\n== dumpstate: 2026-01-01 00:00:00\n====\n\nBuild: x\n",
        "dumpstate_board.bin": tarred({"modem.log": b"no signal"}),
        "FS/cache/recovery/last_locale": b"",
        "FS/data/misc/settings.json": b'{"volume": 3}',
        "FS/data/misc/perfetto-traces/bugreport/systrace.pftrace": zipfile.Path(
            SAMPLES / "cases/archive.zip", "upload.pftrace"
        ).read_bytes(),
    }
    assert names(saved(zipped(members))) == ["upload"]


@pytest.mark.parametrize(
    ("suffix", "compress"),
    [
        ("", bytes),
        (".gz", gzip.compress),
        (".xz", lzma.compress),
        (".bz2", bz2.compress),
        (".zstd", zstandard.compress),
    ],
)
def test_a_database_is_read_with_its_log(saved, tmp_path, suffix, compress):
    shutil.copy(SAMPLES / "rocm/pipeline_results.db", path := tmp_path / "run.db")
    with closing(sqlite3.connect(path, isolation_level=None)) as database:
        database.execute("PRAGMA journal_mode=WAL")
        (table,) = database.execute("SELECT name FROM sqlite_master WHERE name LIKE 'rocpd_string_%'").fetchone()
        database.execute(f"UPDATE {table} SET string = 'logged' WHERE string = 'hipLaunchKernel'")
        members = {name + suffix: compress((tmp_path / name).read_bytes()) for name in ("run.db", "run.db-wal")}
    assert "logged" in names(saved(zipped(members)))


@packers
def test_an_archive_is_read_from_a_pipe_and_from_a_bucket(pack, upload, monkeypatch):
    monkeypatch.setattr(sys, "stdin", SimpleNamespace(buffer=io.BytesIO(pack(TWO))))
    assert names("-") == names(upload("archives/run", pack(TWO))) == ["a", "b"]


def test_worker_processes_read_members(saved):
    paths = [saved(zipped(TWO), "one.zip"), saved(PACKERS["tar.gz"]({"c.json": trace("c")}), "other.tgz")]
    assert names(paths, jobs=2) == ["a", "b", "c"]


def test_in_a_folder_a_checkpoint_and_what_is_also_unpacked_are_passed_over(saved, tmp_path, cli):
    saved(zipped(TWO), "run.zip")
    saved(TWO["a.json"], "run/a.json")
    saved(trace("c"), "rerun/b.json")
    saved(zipped({"data/0": trace("weights")}), "model.pt")
    outcome = cli("search", tmp_path, "--format", "json")
    assert sorted(row["name"] for row in outcome.json) == ["a", "b", "c"]
    assert "run.zip: skipped 1 of its files that are also unpacked" in outcome.err
    assert "model.pt: not a trace" in outcome.err


def test_no_link_is_followed_and_no_name_leads_outside(saved, tmp_path, cli, monkeypatch):
    outside = saved(trace("outside"), "outside.json")
    link = tarfile.TarInfo("link.json")
    link.type, link.linkname = tarfile.SYMTYPE, str(outside)
    path = saved(
        gzip.compress(tarred({"../../a.json": trace("a"), f"{tmp_path}/b.json": trace("b")}, link)), "in/t.tgz"
    )
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    before = set(tmp_path.rglob("*"))
    outcome = cli("convert", path, f"{tmp_path}/out/")
    assert "link.json: a link or a device, skipped" in outcome.err
    assert all(new.is_relative_to(tmp_path / "out") for new in set(tmp_path.rglob("*")) - before)
    assert names(tmp_path / "out") == ["a", "b"]


def test_convert_replaces_no_archive(saved, tmp_path, cli):
    path = saved(content := zipped(TWO), "in/run.json")
    assert "one of the inputs" in cli("convert", tmp_path / "in", path, "--force").err
    assert "it may be a capture" in cli("convert", saved(trace("c"), "c.json"), path).err
    assert path.read_bytes() == content


@packers
def test_the_cache_spares_a_second_import_until_the_archive_changes(pack, saved, tmp_path, monkeypatch):
    monkeypatch.setenv("ZONESTORE_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(caching, "WORTH_KEEPING_S", 0)
    path = saved(pack(TWO))
    first = contents(path)
    with monkeypatch.context() as patch:
        patch.setattr(importing, "_import_foreign", lambda *_: pytest.fail("imported again"))
        assert contents(path) == first
    assert names(saved(pack(TWO | {"a.json": trace("c")}))) == ["b", "c"]


@pytest.mark.parametrize(("size", "expected"), [(1024, ["a"]), (1100, ["a"]), (1536 + 70, ["a", "b"])])
def test_a_cut_tar_archive_keeps_what_is_there(saved, size, expected):
    path = saved(tarred({"a.json": trace("a"), "b.json": trace("b", 3)})[:size])
    with zonestore.open(path) as opened:
        assert opened.search()["name"].sort().to_list() == expected
        assert (opened.warnings[0].code, opened.warnings[0].source) == ("truncated", str(path))


def changed(content, at, byte):
    return content[:at] + bytes([byte]) + content[at + 1 :]


STORED = zipped({"a.json": trace("a")}, zipfile.ZIP_STORED)
REFUSED = {
    "is encrypted": changed(STORED, STORED.index(b"PK\1\2") + 8, 1),
    "is cut short": STORED[:-30],
    "is damaged: Bad CRC": changed(STORED, STORED.index(b'"a"') + 1, ord("b")),
    "is damaged: no header follows a.json": changed(tarred(TWO), 1024, ord("x")),
    "a method other than deflate": zipped(TWO, zipfile.ZIP_LZMA),
    "holds no trace": zipped({}),
    "more than 3 deep": zipped({"2.zip": zipped({"3.zip": zipped({"4.zip": STORED})})}),
    "more than 5 members": zipped({"one.zip": zipped(TWO), "other.zip": zipped(TWO)}),
    "longer than 64 KiB": tarred({"a" * 70_000: b""}),
    "unpacks to more than": zipped({f"{n}.json": trace("a") + b" " * 60_000 for n in range(2)}),
    "1.gz: the file unpacks to more than": zipped(
        {f"{n}.gz": gzip.compress(trace("a") + b" " * 60_000) for n in (1, 2)}
    ),
}


@pytest.mark.parametrize("cause", REFUSED)
def test_a_bad_archive_gets_one_message(saved, cli, monkeypatch, cause):
    monkeypatch.setattr(archives, "MOST_MEMBERS", 5)
    monkeypatch.setattr(source, "ANY_FILE_MAY_UNPACK_TO", 100_000)
    monkeypatch.setattr(source, "MOST_EXPANSION", 2)
    outcome = cli("stats", saved(REFUSED[cause]))
    assert (outcome.status, outcome.err.count("\n")) == (2, 1)
    assert cause in outcome.err


def test_a_bad_archive_can_be_skipped(saved):
    assert names([saved(REFUSED["is encrypted"]), saved(zipped(TWO), "good")], skip_bad=True) == ["a", "b"]


@settings(max_examples=settings().max_examples // 2)
@given(st.sampled_from(["zip", "tar"]), st.integers(0, 1200), st.integers(0, 255), st.booleans())
def test_damage_gives_zones_or_a_refusal_that_names_the_archive(tmp_path_factory, format, at, byte, is_cut):
    content = PACKERS[format](TWO)
    path = Path(tmp_path_factory.mktemp("archives"), "run")
    path.write_bytes(content[: at % len(content)] if is_cut else changed(content, at % len(content), byte))
    try:
        outcome = len(names(path)) <= 2
    except zonestore.InputError as error:
        outcome = str(error).startswith(str(path))
    assert outcome
