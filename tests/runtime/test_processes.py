"""The library in a program that forks, outlives its main thread, or ends in the midst of a stream."""

import copy
import pickle
import sys

import numpy as np
import pyarrow as pa
import pytest
from jobs import write_job
from programs import output_of

import zonestore

forks = pytest.mark.skipif(sys.platform != "linux", reason="forks")
ZONES = 1_500_000


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Has `long.zones`, of many row groups, and a `job` of 3 ranks with 4 gemms each."""
    folder = tmp_path_factory.mktemp("processes")
    with zonestore.Writer(folder / "long.zones") as out:
        table = pa.table(
            {"name": pa.repeat("a", ZONES), "start_ns": np.arange(ZONES) * 9, "duration_ns": pa.repeat(5, ZONES)}
        )
        out.context("CPU").track("main").add_table(table)
    write_job(folder / "job")
    return folder


ASK = """
    import zonestore

    def ask(job=None):
        job = job or zonestore.open("job", jobs=2)
        print(zonestore.open("long.zones").stats(since=1)["count"].item(), job.stats(name="gemm")["count"].item())
"""


@pytest.mark.parametrize(
    "when",
    [
        "import threading; threading.Thread(target=lambda: (threading.main_thread().join(), ask())).start()",
        "import atexit; atexit.register(lambda: ask(job)); job = zonestore.open('job', jobs=2)",
    ],
    ids=["after the main thread", "at exit"],
)
def test_queries_work_while_the_interpreter_shuts_down(folder, when):
    assert output_of(folder, ASK, when) == [str(ZONES), "12"]


@forks
def test_a_forked_worker_answers_after_its_parent_has_asked(folder):
    program = """
        import multiprocessing, zonestore

        def counts(_):
            return [one.stats(since=1, match="^(a|gemm)$").filter(kind=kind)["count"].item() for one, kind in traces]

        traces = [(zonestore.open("long.zones"), "cpu"), (zonestore.open("job", jobs=2, offset={"node1": 0}), "gpu")]
        traces.append((zonestore.open("job/trace-0.json"), "gpu"))
        [trace.stats(since=1) for trace, _ in traces]
        with multiprocessing.get_context("fork").Pool(2) as workers:
            print(*workers.map(counts, range(2))[1])
    """
    assert output_of(folder, program) == [str(ZONES), "12", "4"]


@forks
def test_a_worker_that_was_forked_from_running_polars_is_told_to_spawn(folder):
    program = """
        import multiprocessing, zonestore

        def ask(_):
            try:
                trace.stats()
            except zonestore.EngineError as error:
                return "spawn" in str(error)

        trace = zonestore.open("job")
        trace.scan().group_by("name").len().collect()
        with multiprocessing.get_context("fork").Pool(1) as workers:
            print(*workers.map(ask, [0]))
    """
    assert output_of(folder, program) == ["True"]


@forks
@pytest.mark.parametrize("jobs", [1, 2])
def test_a_forked_child_that_closes_a_trace_leaves_its_parents_imports(folder, jobs):
    program = f"""
        import os, sys, zonestore

        trace = zonestore.open("job", jobs={jobs})
        if not os.fork():
            trace.close()
            sys.exit()
        print(os.wait()[1], trace.search(name="gemm").height)
    """
    assert output_of(folder, program) == ["0", "12"]


@pytest.mark.parametrize("duplicate", [pickle.dumps, copy.deepcopy])
def test_a_trace_says_why_it_cannot_be_pickled(folder, duplicate):
    with zonestore.open(folder / "long.zones") as trace, pytest.raises(zonestore.ZonestoreError, match="send the path"):
        duplicate(trace)


@pytest.mark.parametrize(
    "batches",
    [
        "trace.scan().collect_batches()",
        "pyarrow.dataset.Scanner.from_batches(pyarrow.RecordBatchReader.from_stream(trace)).to_batches()",
        "pyarrow.RecordBatchReader.from_stream(trace)",
    ],
    ids=["polars", "dataset", "reader"],
)
def test_a_program_may_end_after_one_batch(folder, batches):
    import polars as pl

    if "collect_batches" in batches and not hasattr(pl.LazyFrame, "collect_batches"):
        pytest.skip("this polars has no batches")
    program = f"""
        import pyarrow.dataset, zonestore

        trace = zonestore.open("long.zones")
        batches = iter({batches})
        print(len(next(batches)) > 0)
    """
    assert output_of(folder, program) == ["True"]
