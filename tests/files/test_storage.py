"""An S3 server on loopback."""

import socketserver
import threading

import numpy as np
import pyarrow as pa
import pytest
from expected import SAMPLES, figures
from jobs import answers, closed_port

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
