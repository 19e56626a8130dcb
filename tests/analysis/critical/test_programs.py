"""Generated programs, in which a zone is on the critical path exactly if making it longer makes the step longer."""

from unittest import mock

import polars as pl
import simulation
from building import TINY
from hypothesis import given, settings
from hypothesis import strategies as st

import zonestore
from zonestore.analysis.critical import graph, segments
from zonestore.ingest import limits


def step_ns(job):
    return max(rank.now for rank in job) - 10**9


def deciding(program, ranks, seed):
    """By name, the durations of the zones that lengthen the step, one to one."""
    job, found = simulation.run(program, ranks, simulation.Durations(seed)), {}
    for name in (name for rank in job for name in rank.names):
        longer = simulation.Durations(seed)
        longer[name] += 1
        if step_ns(simulation.run(program, ranks, longer)) > step_ns(job):
            found[name] = longer[name] - 1
    return job, found


def on_path(path, job):
    names = {name for rank in job for name in rank.names}
    return {name: ns for name, ns in path.by_name.select("name", "critical_ns").rows() if name in names}


def assert_tiles(path, since_ns, until_ns):
    starts, ends = path.segments["start_ns"], path.segments["start_ns"] + path.segments["duration_ns"]
    assert [*starts, until_ns] == [since_ns, *ends]
    assert path.segments["duration_ns"].min() > 0
    assert path.length_ns == until_ns - since_ns == path.by_name["critical_ns"].sum()


@settings(max_examples=60)
@given(simulation.programs, st.integers(1, 3), st.integers(0, 1000), st.booleans())
def test_the_path_has_the_zones_that_decide_the_step(tmp_path_factory, program, ranks, seed, states_waits):
    job, expected = deciding(program, ranks, seed)
    folder = simulation.save(job, tmp_path_factory.mktemp("job"), states_waits=states_waits)
    path = zonestore.open(folder, jobs=1).critical_path(frame=1)
    assert on_path(path, job) == expected
    assert_tiles(path, 10**9, 10**9 + step_ns(job))


@settings(max_examples=15)
@given(simulation.programs, st.integers(1, 2), st.integers(0, 1000))
def test_a_few_zones_at_a_time_give_the_same_path(tmp_path_factory, program, ranks, seed):
    job = simulation.run(program, ranks, simulation.Durations(seed))
    folder = simulation.save(job, tmp_path_factory.mktemp("job"), states_waits=False)
    whole = zonestore.open(folder, jobs=1).critical_path(frame=1).segments
    with (
        mock.patch.object(limits, "DEFAULT", TINY),
        mock.patch.object(graph, "EXCERPT_ROWS", 5),
        mock.patch.object(segments, "_BATCH_ROWS", 3),
    ):
        pieced = zonestore.open(folder, jobs=1).critical_path(frame=1).segments
    # The usual delays decide between causes that are microseconds apart, and are those of each excerpt.
    assert [*pieced.filter(pl.col("duration_ns") > 10**6).rows()] == whole.filter(pl.col("duration_ns") > 10**6).rows()


def test_ranks_on_clocks_that_nothing_relates_give_the_same_path(tmp_path):
    program = [("work",), ("launch", 9), ("reduce",), ("sync_device",)] * 4
    job, expected = deciding(program, 3, seed=1)
    path = zonestore.open(simulation.save(job, tmp_path, states_waits=False, ahead_ns=10**10), jobs=1).critical_path(
        frame=1
    )
    assert on_path(path, job) == expected
    assert len({name[-1] for name in expected}) > 1
    assert path.length_ns == step_ns(job)
