"""An S3 server on loopback."""

import signal
import socketserver
import subprocess
import sys
import threading
from itertools import count

import boto3
import numpy as np
import pyarrow as pa
import pytest
from expected import SAMPLES, figures
from jobs import answers, closed_port
from programs import run_program
from rocm_outputs import Call, Process, broken_off, write_rocpd

import zonestore


def test_a_folder_in_a_bucket_answers_like_one_on_disk(remote_job, job):
    with zonestore.open(remote_job) as remote, zonestore.open(job) as local:
        assert answers(remote) == answers(local)


@pytest.mark.parametrize(
    ("pattern", "ranks"),
    [("*.json", {0, 1, 2, 3}), ("**/trace-[02].json", {0, 2}), ("trace?1.json?region=us-east-1", {1})],
)
def test_a_pattern_matches_as_on_disk(remote_job, pattern, ranks):
    with zonestore.open(f"{remote_job}/{pattern}") as trace:
        assert {context.rank for context in trace.contexts} == ranks


@pytest.mark.parametrize("sample", ["rocm/pipeline_csv", "rocm/pipeline_results.db", "tracy/rich-0.12.2.tracy"])
def test_other_formats_are_read_from_a_bucket(upload, sample):
    path = SAMPLES / sample
    for file in path.iterdir() if path.is_dir() else [path]:
        upload(file.relative_to(SAMPLES).as_posix(), file.read_bytes())
    with zonestore.open(f"s3://traces/{sample}") as remote, zonestore.open(path) as local:
        assert figures(remote) == figures(local)


@pytest.mark.parametrize("output", ["all [ü].zones", "all.pftrace.gz", "each/"])
def test_an_output_goes_to_a_bucket(served, job, cli, output):
    url = f"s3://traces/out/{output}"
    assert cli("convert", job, url).status == 0
    with zonestore.open(url) as remote, zonestore.open(job) as local:
        assert figures(remote) == figures(local)
    assert "never overwritten" in cli("convert", url, url).err


def test_a_query_fetches_only_the_ranges_that_it_needs(served, upload, tmp_path, cli):
    durations = np.random.default_rng(0).integers(1, 1000, 600_000)
    with zonestore.Writer(tmp_path / "long.zones") as out:
        table = pa.table({"name": ["a"] * 600_000, "start_ns": np.arange(600_000) * 1000, "duration_ns": durations})
        out.context("CPU").track("main").add_table(table)
    url = upload("long.zones", content := (tmp_path / "long.zones").read_bytes())
    assert "intact, 600,000 zones" in cli("verify", url).out
    served.clear()
    with zonestore.open(url) as trace:
        assert trace.stats()["total_ns"].item() == durations.sum()
        assert sum(served) < len(content) / 20
        assert len(served) <= 8
        assert trace.stats(since="300ms", until="301ms")["total_ns"].item() == durations[300_000:301_000].sum()
        assert sum(served) < len(content) / 3


@pytest.mark.parametrize("url", ["s3://traces/absent.zones", "s3://absent/job"])
def test_what_is_absent_is_named(served, cli, url):
    outcome = cli("stats", url)
    assert (outcome.status, outcome.err) == (2, f"zonestore: error: {url}: no such file or folder\n")


def test_an_absent_bucket_is_refused_before_the_import(served, cli):
    assert "there is no such bucket" in cli("convert", "absent.json", "s3://absent/all.zones").err


def test_an_unreachable_bucket_is_one_error_without_the_secret(aws, cli, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{closed_port()}")
    outcome = cli("stats", "s3://user:hush@traces/job", "--skip-bad")
    assert (outcome.status, outcome.err.count("\n"), "hush" in outcome.err) == (2, 1, False)
    assert "s3://traces/job: cannot be read" in outcome.err


def test_a_server_that_hangs_up_is_tried_three_times(aws, cli, monkeypatch):
    """Each attempt at a silent server takes seconds."""
    attempts = []
    with socketserver.TCPServer(("127.0.0.1", 0), lambda connection, *_: attempts.append(connection)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{server.server_address[1]}")
        outcome = cli("stats", "s3://traces/job")
        server.shutdown()
    assert (outcome.status, len(attempts)) == (2, 3)


def first(times, status, test):
    """A meddler that fails the first few requests which pass a test."""
    left = iter(range(times))
    return lambda request: test(request) and next(left, None) is not None and status


@pytest.mark.parametrize("status", [403, 500])
@pytest.mark.parametrize("method", ["PUT", "POST"], ids=["a part", "the completion"])
def test_a_failed_upload_is_an_error_and_leaves_the_old_object(meddle, upload, job, cli, method, status):
    url = upload("kept.folded", b"old")
    meddle(lambda request: request.method == method and "uploadId" in request.args and status)
    outcome = cli("convert", job, url)
    assert (outcome.status, f"{url}: cannot be written" in outcome.err) == (2, True)
    assert boto3.client("s3").get_object(Bucket="traces", Key="kept.folded")["Body"].read() == b"old"


def test_a_capture_in_a_bucket_is_not_replaced(remote_job, cli):
    assert "--force" in cli("convert", f"{remote_job}/trace-0.json", f"{remote_job}/trace-1.json").err


@pytest.mark.parametrize("size", [200, 20_000])
def test_one_503_is_tried_again_however_little_is_read(meddle, upload, cli, size):
    url = upload("small.json", b'[{"ph": "X", "name": "a", "pid": 1, "tid": 1, "ts": 1, "dur": 1}]'.ljust(size))
    meddle(first(1, 503, lambda request: request.method == "GET"))
    assert cli("stats", url, "--format", "json").json[0]["count"] == 1


def test_a_service_that_fails_costs_no_rank(meddle, remote_job, cli):
    meddle(lambda request: request.method == "GET" and request.path.endswith("trace-2.json") and 503)
    outcome = cli("stats", remote_job, "--skip-bad")
    assert (outcome.status, "trace-2.json: cannot be read from the storage service" in outcome.err) == (2, True)


def test_an_object_that_is_replaced_during_its_import_is_an_error(meddle, upload, job, cli):
    old = (job / "trace-0.json").read_bytes().ljust(8500)
    url, readings = upload("changing.json", old), count()

    def replace(request):
        # The first reading only tells the format.
        if request.headers.get("Range", "").startswith("bytes=0-8") and next(readings) == 1:
            upload("changing.json", old.replace(b"gemm", b"conv"))

    meddle(replace)
    outcome = cli("stats", url, "--skip-bad")
    assert (outcome.status, "changed or replaced" in outcome.err) == (2, True)


def test_an_open_object_that_is_replaced_is_not_called_damaged(upload, tmp_path):
    for name, zones in (("old", 50_000), ("new", 1)):
        with zonestore.Writer(tmp_path / name) as out:
            durations = np.random.default_rng(0).integers(1, 1000, zones)
            table = pa.table({"name": ["a"] * zones, "start_ns": np.arange(zones) * 1000, "duration_ns": durations})
            out.context("CPU").track("main").add_table(table)
    with zonestore.open(upload("open.zones", (tmp_path / "old").read_bytes())) as trace:
        upload("open.zones", (tmp_path / "new").read_bytes())
        with pytest.raises(zonestore.StorageError, match="changed or replaced"):
            trace.search()


def test_an_empty_object_does_not_hide_the_folder_of_its_name(upload, job):
    for key in ("marked", "marked/rank0"):
        upload(key, b"")
    upload("marked/rank0/t.json", (job / "trace-0.json").read_bytes())
    for url in ("s3://traces/marked", "s3://traces/marked/", "s3://traces/mark*", "s3://traces/marked/*"):
        assert zonestore.open(url).stats(name="gemm")["count"].item() == 4


def test_a_key_that_pyarrow_cannot_fetch_is_named_with_the_cause(served, cli):
    boto3.client("s3").put_object(Bucket="traces", Key="doubled//r.json", Body=b"[]")
    outcome = cli("stats", "s3://traces/doubled")
    assert (outcome.status, "s3://traces/doubled//r.json: pyarrow cannot fetch" in outcome.err) == (2, True)


def test_a_policy_for_one_prefix_is_enough(meddle, job, cli):
    meddle(lambda r: not (r.path.startswith("/traces/mine/") or r.args.get("prefix", "").startswith("mine/")) and 403)
    assert [cli("convert", job, "s3://traces/mine/all.zones").status for _ in range(2)] == [0, 0]
    assert cli("stats", "s3://traces/mine", "--name", "gemm", "--format", "json").json[0]["count"] == 16
    assert "ACCESS_DENIED" in cli("stats", "s3://traces/theirs/all.zones").err


def test_a_page_goes_to_a_url_with_options(served, job, cli):
    assert cli("report", job, "-o", "s3://traces/page.html?region=us-east-1").status == 0
    assert boto3.client("s3").get_object(Bucket="traces", Key="page.html")["Body"].read(9) == b"<!DOCTYPE"


@pytest.mark.parametrize(("mode", "duration_ns"), [("WAL", 25), ("DELETE", 10)])
def test_a_database_is_read_with_its_log(upload, tmp_path, mode, duration_ns):
    for name, content in broken_off(write_rocpd(tmp_path, Process(1, [Call("hipFree", 10, 20, 1)])), mode).items():
        upload(f"{mode}/{name}", content)
    assert zonestore.open(f"s3://traces/{mode}/results.db").search()["duration_ns"].to_list() == [duration_ns]


@pytest.mark.parametrize("ending", ["import atexit; atexit.register(out.close)", "pass"], ids=["closed", "left open"])
def test_a_writer_reaches_its_bucket_while_the_program_exits(served, tmp_path, ending):
    url = f"s3://traces/{tmp_path.name}.zones"
    start = f"import zonestore; out = zonestore.Writer({url!r}); out.context('p').track('t').add('kept', 0, 1)"
    assert run_program(tmp_path, start, ending).returncode == 0
    with zonestore.open(url) as trace:
        assert (trace.search()["name"].to_list(), bool(trace.warnings)) == (["kept"], ending == "pass")


def test_a_signal_during_an_upload_leaves_no_part_of_an_object(meddle, served, job, cli, tmp_path):
    url = f"s3://traces/{tmp_path.name}.zones"
    with subprocess.Popen([sys.executable, "-m", "zonestore", "convert", job, url]) as process:
        meddle(lambda request: request.method == "POST" and "uploads" in request.args and process.terminate())
    assert process.returncode == 128 + signal.SIGTERM
    outcome = cli("verify", url)
    assert "intact" in outcome.out or "no such file" in outcome.err
