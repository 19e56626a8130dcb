"""Trouble of the machine's is never blamed on an input, and an input that changes is never read as a mixture."""

import errno
import gzip
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from expected import SAMPLES
from jobs import event, write_job, write_trace

import zonestore
from zonestore.formats import chrome
from zonestore.query import dataset

posix = pytest.mark.skipif(sys.platform == "win32", reason="uses resource limits")


@posix
@pytest.mark.parametrize(
    "sample", ["rocm/pipeline_results.db", "tracy/rich-0.12.2.tracy", "perfetto/hip-two-ranks.pftrace", "-"]
)
def test_a_full_temporary_folder_fails_the_command_and_is_named(tmp_path, sample):
    import resource

    write_trace(tmp_path / "job/rank0.json", [event("a", 0, 1000)])
    assert zonestore.cli.main(["convert", str(tmp_path / "job/rank0.json"), str(tmp_path / "rank0.zones")]) == 0
    content = gzip.compress(b"[" * 99_999 if sample == "-" else (SAMPLES / sample).read_bytes(), 0)
    (tmp_path / "rank1.gz").write_bytes(content)
    (tmp_path / "tmp").mkdir()
    done = subprocess.run(
        [
            sys.executable,
            "-B",
            "-m",
            "zonestore",
            "stats",
            "rank0.zones",
            "-" if sample == "-" else "rank1.gz",
            "--skip-bad",
        ],
        cwd=tmp_path,
        env=os.environ | {"TMPDIR": str(tmp_path / "tmp")},
        input=content,
        capture_output=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000)),
    )
    assert (done.returncode, done.stdout) == (2, b"")
    assert done.stderr.decode().startswith(f"zonestore: error: {tmp_path / 'tmp'}: cannot hold temporary data")


@pytest.mark.parametrize(
    ("number", "status"), [(errno.EMFILE, 2), (errno.EIO, 2), (errno.ENOMEM, 2), (errno.EACCES, 0)]
)
def test_only_a_fault_of_the_file_is_skipped(cli, job, monkeypatch, number, status):
    read = chrome.read

    def failing(source, ingest):
        if source.name.endswith("trace-1.json"):
            raise OSError(number, os.strerror(number))
        read(source, ingest)

    monkeypatch.setattr(chrome, "read", failing)
    outcome = cli("stats", job, "--skip-bad")
    assert (outcome.status, os.strerror(number) in outcome.err) == (status, True)


@pytest.mark.parametrize("parts_kept", [0, 64])
@pytest.mark.parametrize("steps", [1, 4, 9], ids=["shorter", "as long", "longer"])
def test_replacing_one_file_of_an_open_folder_is_an_error(tmp_path, monkeypatch, steps, parts_kept):
    monkeypatch.setattr(dataset, "MOST_PARTS_KEPT", parts_kept)
    zonestore.open(write_job(tmp_path / "json")).save(f"{tmp_path}/job/")
    with zonestore.open(tmp_path / "job") as trace:
        trace.stats()
        zonestore.open(write_job(tmp_path / "new", 1, steps, kernel_ns=60_000)).save(tmp_path / "job/trace-1.zones")
        with pytest.raises(zonestore.StorageError, match=r"trace-1\.zones: the file was changed or replaced"):
            trace.search()


@pytest.mark.parametrize(("change", "status"), [("replace", 2), ("append", 0)])
def test_a_file_may_grow_during_its_import_but_not_be_replaced(cli, tmp_path, monkeypatch, change, status):
    path, read = write_trace(tmp_path / "t.json", [event("a", 0, 1000)]), chrome.read

    def meanwhile(source, ingest):
        read(source, ingest)
        if change == "replace":
            Path(shutil.copy(path, tmp_path / "new")).replace(path)
        else:
            with path.open("a") as file:
                file.write("\n")

    monkeypatch.setattr(chrome, "read", meanwhile)
    assert cli("stats", path, "--skip-bad").status == status
