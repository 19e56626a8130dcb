"""Correlation ids count only within a process, also where a file holds several."""

import random

import polars as pl
import pytest

import zonestore

# Both ranks use the id 7, and the other's call is the later one before each kernel.
CALLS = {"name": ["call 0", "call 1"], "start_ns": [10, 20], "duration_ns": [5, 5]}
KERNELS = {"name": ["kernel 0", "kernel 1"], "start_ns": [30, 15], "duration_ns": [5, 5]}
RIGHT = {"kernel 0": "call 0", "kernel 1": "call 1"}


def launchers(trace):
    names = dict(trace.search()["id", "name"].rows())
    return {
        name: id if id is None else names[id] for name, id in trace.search(kind="gpu")["name", "launcher_id"].rows()
    }


def written(path, facts):
    with zonestore.Writer(path) as out:
        for kind, zones in (("cpu", CALLS), ("gpu", KERNELS)):
            for rank, zone in enumerate(pl.DataFrame(zones).to_dicts()):
                out.context(f"{kind} {rank}", kind, **facts(rank)).track("t").add(**zone, correlation_id=7)
    return zonestore.open(path)


def table(**columns):
    sides = [pl.DataFrame(zones | columns | {"kind": kind}) for kind, zones in (("cpu", CALLS), ("gpu", KERNELS))]
    return pl.concat(sides).with_columns(correlation_id=7)


@pytest.mark.parametrize("facts", [lambda n: {"rank": n}, lambda n: {"host": f"node{n}"}], ids=["rank", "host"])
def test_a_writer_ties_a_kernel_to_its_own_process(tmp_path, facts):
    assert launchers(written(tmp_path / "t.zones", facts)) == RIGHT


@pytest.mark.parametrize("column", ["rank", "Host", "pid", "context"])
def test_a_table_ties_a_kernel_to_its_own_process(column):
    assert launchers(zonestore.open(table(**{column: [0, 1]}))) == RIGHT


def test_a_pid_beside_a_contexts_name_tells_whose_a_gpu_is():
    rows = table(pid=[100, 200]).with_columns(context=pl.col("kind"))
    assert launchers(zonestore.open(rows)) == RIGHT


def test_joined_exports_of_two_ranks_stay_apart(tmp_path):
    for rank in (0, 1):
        zonestore.open(table(rank=[0, 1])).filter(rank=rank).save(tmp_path / f"{rank}.parquet")
    assert launchers(zonestore.open(pl.read_parquet(tmp_path / "*.parquet"))) == RIGHT


def test_an_id_that_several_processes_may_own_is_not_guessed(tmp_path):
    trace = written(tmp_path / "t.zones", lambda _: {})
    assert launchers(trace) == dict.fromkeys(RIGHT)
    assert [(warning.code, warning.count) for warning in trace.warnings] == [("ambiguous_launcher", 2)]


@pytest.mark.parametrize("disorder", [0, 40, 1000])
def test_each_kernel_finds_its_call_however_far_that_is_from_the_last(tmp_path, disorder):
    chance, ids = random.Random(1), range(300)
    with zonestore.Writer(tmp_path / "t.zones") as out:
        calls, kernels = (out.context(kind, kind).track("t") for kind in ("cpu", "gpu"))
        for id in ids:
            calls.add(name=f"call {id}", start_ns=id, duration_ns=1, correlation_id=id)
        for at, id in enumerate(sorted(ids, key=lambda id: id + chance.uniform(0, disorder))):
            kernels.add(name=f"kernel {id}", start_ns=1000 + at, duration_ns=1, correlation_id=id)
    assert launchers(zonestore.open(tmp_path / "t.zones")) == {f"kernel {id}": f"call {id}" for id in ids}
