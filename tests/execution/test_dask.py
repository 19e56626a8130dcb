"""A real scheduler and worker processes on loopback."""

import io
import logging
import os
import shutil
import socket
import subprocess
import sys
import threading

import distributed
import pytest
from jobs import answers, closed_port, write_job
from parallel_jobs import ParallelJob

import zonestore
from zonestore.execution import dask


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


def test_a_parallel_job_on_skewed_hosts_is_judged_by_the_workers(client, tmp_path, monkeypatch):
    ParallelJob(2, 3, 2, slow={7: 1.5}, jitter=0.01, skew_ns=50_000_000).write(tmp_path)

    def verdicts(trace):
        return [table.to_dicts() for table in (trace.stragglers(since="1ms"), trace.collectives(), trace.clocks)]

    with zonestore.open(tmp_path) as here:
        expected = verdicts(here)
    monkeypatch.setattr("zonestore.store.reader.Store.__init__", lambda *_: pytest.fail("a part was opened here"))
    with zonestore.open(tmp_path, scheduler=client) as there:
        assert (verdicts(there), expected[0][0]["rank"]) == (expected, 7)


def test_a_comparison_equals_the_local_one(client, job, tmp_path, cli):
    command = "compare", job, write_job(tmp_path, 4, kernel_ns=200_000), "--format", "json"
    there = cli(*command, "--scheduler", client.scheduler.address).json
    assert there == cli(*command).json
    assert {row["name"]: row["verdict"] for row in there["rows"]}["gemm"] == "slower"


@pytest.mark.parametrize("format", ["zip", "gztar"])
def test_an_archive_is_read_as_its_folder(client, job, tmp_path, format):
    path = shutil.make_archive(str(tmp_path / "job"), format, job)
    with zonestore.open(job) as here, zonestore.open(path, scheduler=client) as there:
        assert there.stats(by="rank,name").equals(here.stats(by="rank,name"))


def test_a_gpu_that_two_files_share_is_one_device(client, tmp_path):
    for rank in range(2):
        with zonestore.Writer(tmp_path / f"{rank}.zones") as out:
            out.context("GPU", "gpu", rank=rank, device="uuid:1", epoch_ns=0).track("stream").add("k", 5 * rank, 10)
    with zonestore.open(tmp_path, scheduler=client) as trace:
        assert trace.gpu().devices.select("contexts", "busy_ns").rows() == [(2, 15)]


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
    monkeypatch.setattr(dask, "_CONNECT_TIMEOUT_S", 0.2)
    address = f"tcp://127.0.0.1:{closed_port()}"
    outcome = cli("stats", job, "--scheduler", address)
    assert (outcome.status, outcome.err.count("\n")) == (2, 1)
    assert f"{address}: no Dask scheduler can be reached" in outcome.err


def test_an_open_port_that_is_no_scheduler_is_one_error(client, job, cli, monkeypatch):
    worker = next(iter(client.nthreads()))
    assert "it is the address of a worker" in cli("stats", job, "--scheduler", worker).err
    monkeypatch.setattr(dask, "_CONNECT_TIMEOUT_S", 0.2)
    with socket.create_server(("127.0.0.1", 0)) as mute:
        outcome = cli("stats", job, "--scheduler", f"tcp://127.0.0.1:{mute.getsockname()[1]}")
    assert (outcome.status, outcome.err.count("\n"), "no answer" in outcome.err) == (2, 1, True)


def test_without_dask_the_error_says_how_to_install_it(job, cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    outcome = cli("stats", job, "--scheduler", f"tcp://127.0.0.1:{closed_port()}")
    assert (outcome.status, 'pip install "zonestore[dask]"' in outcome.err) == (2, True)


def test_a_worker_with_another_build_is_refused(client, job, cli):
    def claim(version):
        zonestore.__version__ = version

    # One that an earlier test killed may still be starting again.
    client.wait_for_workers(2)
    worker = [next(iter(client.nthreads()))]
    with zonestore.open(job, scheduler=client) as trace:
        client.run(claim, "0.0.1")
        try:
            with pytest.raises(zonestore.EngineError, match=r"has zonestore 0\.0\.1"):
                trace.stats()
            client.run(claim, zonestore.__version__, workers=worker)
            outcome = cli("stats", job, "--scheduler", client.scheduler.address)
        finally:
            client.run(claim, zonestore.__version__)
    assert (outcome.status, outcome.err.count("\n"), "this same build" in outcome.err) == (2, 1, True)


@pytest.fixture
def start():
    """Starts a scheduler or a worker, with or without zonestore."""
    processes = []

    def start(role, *arguments, installed):
        hide = "" if installed else "import sys; sys.modules['zonestore'] = None; "
        options = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
        command = [sys.executable, "-c", f"{hide}from distributed.cli.dask_{role} import main; main()"]
        processes.append(subprocess.Popen([*command, *options, *arguments], stderr=subprocess.DEVNULL))
        return processes[-1]

    yield start
    for process in processes:
        process.kill()
        process.wait()


def test_workers_that_come_and_go_never_hang_a_command(start, job, cli, monkeypatch, caplog):
    monkeypatch.setattr(dask, "_WAIT_FOR_WORKER_S", 0.5)
    address = f"tcp://127.0.0.1:{(port := closed_port())}"
    start("scheduler", "--port", str(port), installed=False)
    worker = start("worker", address, "--no-nanny", installed=True)
    with distributed.Client(address, timeout=60, set_as_default=False) as client:
        client.wait_for_workers(1, timeout=60)
        with zonestore.open(job, scheduler=client) as trace:
            assert trace.stats(name="gemm")["count"].item() == 16
            worker.kill()
            with pytest.raises(zonestore.EngineError, match="the last worker is gone"):
                trace.stats()
        assert "waiting 0.5 s for another" in caplog.text
        start("worker", address, "--no-nanny", installed=False)
        outcome = cli("stats", job, "--scheduler", address)
    assert (outcome.status, "has no zonestore" in outcome.err) == (2, True), outcome.err
