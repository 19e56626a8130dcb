"""A real scheduler and worker processes on loopback."""

import io
import logging
import os
import shutil
import socket
import sys
import threading

import distributed
import pytest
from jobs import answers, closed_port, write_job

import zonestore
from zonestore.files import dask_engine


@pytest.fixture(scope="module")
def client(served):
    """The workers inherit the settings that lead to the S3 server."""
    with (
        distributed.LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            worker_dashboard_address=None,
            # Without a dashboard, the scheduler still serves its health over HTTP.
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
            silence_logs=logging.CRITICAL,
        ) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client


def test_every_query_equals_the_local_one_and_no_zones_come_back(client, job, tmp_path, monkeypatch):
    with zonestore.open(job, align_on="AllReduce") as here:
        expected = answers(here)
    monkeypatch.setattr("zonestore.store.reader.Store.__init__", lambda *_: pytest.fail("a part was opened here"))
    with zonestore.open(job, align_on="AllReduce", scheduler=client) as there:
        assert answers(there) == expected
    with zonestore.open(job, scheduler=client) as there:
        there.save(f"{tmp_path}/")
    with zonestore.open(tmp_path, scheduler=client) as converted:
        assert converted.flame(under_launch=True).to_dicts() == expected["flame"]


def test_a_comparison_equals_the_local_one(client, job, tmp_path, cli):
    command = "compare", job, write_job(tmp_path, 4, kernel_ns=200_000), "--format", "json"
    there = cli(*command, "--scheduler", client.scheduler.address).json
    assert there == cli(*command).json
    assert {row["name"]: row["verdict"] for row in there["rows"]}["gemm"] == "slower"


def test_a_report_equals_the_local_one(client, job):
    with zonestore.open(job, jobs=1) as here, zonestore.open(job, scheduler=client) as there:
        assert there.report().html() == here.report().html()


def test_a_merged_file_equals_the_local_one(client, job, tmp_path, cli):
    assert cli("convert", job, tmp_path / "there.zones", "--scheduler", client.scheduler.address).status == 0
    assert cli("convert", job, tmp_path / "here.zones").status == 0
    assert (tmp_path / "there.zones").read_bytes() == (tmp_path / "here.zones").read_bytes()


def test_workers_read_and_write_a_bucket(client, job, remote_job):
    with zonestore.open(remote_job, scheduler=client) as there:
        there.save("s3://traces/converted/")
    with zonestore.open("s3://traces/converted", scheduler=client) as there, zonestore.open(job) as here:
        assert there.stats().equals(here.stats())


def test_standard_input_is_sent_to_the_cluster(client, job, cli, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO((job / "trace-1.json").read_bytes())))
    there = cli("stats", job / "trace-0.json", "-", "--format", "json", "--scheduler", client.scheduler.address)
    assert there.json == cli("stats", job / "trace-[01].json", "--format", "json").json


def test_a_bad_file_is_named_or_skipped(client, job, tmp_path):
    folder = shutil.copytree(job, tmp_path / "job")
    (folder / "trace-2.json").write_text('{"traceEv')
    with pytest.raises(zonestore.InputError, match=r"trace-2\.json"):
        zonestore.open(folder, scheduler=client)
    with zonestore.open(folder, scheduler=client, skip_bad=True) as trace:
        assert sorted(trace.stats(by="rank", kind="gpu")["rank"]) == [0, 1, 3]


def test_a_worker_that_is_killed_in_mid_job_changes_nothing(client, job):
    with zonestore.open(job) as here, zonestore.open(job, scheduler=client) as there:
        began, killed = distributed.Queue("began", client), distributed.Event("killed", client)

        def count_once_killed(part):
            began.put(os.getpid())
            killed.wait(60)
            return os.getpid(), part.zone_count

        def kill():
            os.kill(victim := began.get(60), 9)
            victims.append(victim)
            killed.set()

        victims, killer = [], threading.Thread(target=kill)
        killer.start()
        pids, counts = zip(*there._dataset.map(count_once_killed), strict=True)
        killer.join()
        assert (counts, len(victims), victims[0] in pids) == ((28,) * 4, 1, False)
        assert there.stats(percentiles=99).equals(here.stats(percentiles=99))


def test_an_unreachable_scheduler_is_one_error(job, cli, monkeypatch):
    monkeypatch.setattr(dask_engine, "_CONNECT_TIMEOUT_S", 0.2)
    address = f"tcp://127.0.0.1:{closed_port()}"
    outcome = cli("stats", job, "--scheduler", address)
    assert (outcome.status, outcome.err.count("\n")) == (2, 1)
    assert f"{address}: no Dask scheduler can be reached" in outcome.err


def test_an_open_port_that_is_no_scheduler_is_one_error(client, job, cli, monkeypatch):
    worker = next(iter(client.nthreads()))
    assert "it is the address of a worker" in cli("stats", job, "--scheduler", worker).err
    monkeypatch.setattr(dask_engine, "_CONNECT_TIMEOUT_S", 0.2)
    with socket.create_server(("127.0.0.1", 0)) as mute:
        outcome = cli("stats", job, "--scheduler", f"tcp://127.0.0.1:{mute.getsockname()[1]}")
    assert (outcome.status, outcome.err.count("\n"), "no answer" in outcome.err) == (2, 1, True)


def test_without_dask_the_error_says_how_to_install_it(job, cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    outcome = cli("stats", job, "--scheduler", f"tcp://127.0.0.1:{closed_port()}")
    assert (outcome.status, 'pip install "zonestore[dask]"' in outcome.err) == (2, True)
