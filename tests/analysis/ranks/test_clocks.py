"""Clocks, in jobs where their offsets are planted."""

import tempfile
from pathlib import Path

import pytest
from building import Zone, build
from hypothesis import given, settings
from hypothesis import strategies as st
from jobs import EPOCH_NS, event, write_job, write_mpi, write_pairs, write_trace
from parallel_jobs import ParallelJob

import zonestore


def starts(trace, **filters):
    return trace.search(**filters)["offset_ns"].to_list()


@settings(max_examples=8)
@given(st.lists(st.integers(-(10**11), 10**11), min_size=2, max_size=4), st.sampled_from([0, 900]))
def test_planted_offsets_are_recovered_and_no_duration_changes(ahead_ns, jitter_ns):
    with tempfile.TemporaryDirectory() as folder:
        job = write_job(Path(folder), len(ahead_ns), 5, slow={(1, 2): 300_000}, ahead_ns=ahead_ns, jitter_ns=jitter_ns)
        with zonestore.open(job) as raw, zonestore.open(job, align_on="AllReduce") as aligned:
            for clock in aligned.clocks.to_dicts():
                assert abs(clock["shift_ns"] - (ahead_ns[0] - ahead_ns[clock["rank"]])) <= jitter_ns
                assert clock["error_ns"] <= clock["max_error_ns"] <= 2 * jitter_ns
                assert (clock["max_error_ns"] > 0) == (jitter_ns > 0 and clock["rank"] > 0)
            assert max(starts(aligned, name="ProfilerStep#0")) <= 2 * jitter_ns
            kept = ["id", "duration_ns", "self_ns", "launch_delay_ns"]
            assert aligned.search().sort("id")[kept].equals(raw.search().sort("id")[kept])


def test_epochs_relate_files_in_any_order(tmp_path):
    build(tmp_path / "a.zones", [Zone("a", 500, 1)], epoch_ns=EPOCH_NS).close()
    build(tmp_path / "b.zones", [Zone("b", 0, 1)], epoch_ns=EPOCH_NS + 700).close()
    build(tmp_path / "c.zones", [Zone("c", EPOCH_NS + 600, 1)]).close()
    for names in ("abc", "cba"):
        with zonestore.open([tmp_path / f"{name}.zones" for name in names]) as trace:
            assert trace.search()["name", "offset_ns"].rows() == [("a", 0), ("c", 100), ("b", 200)]
            assert trace.search(since=150)["name"].to_list() == ["b"]


def test_clocks_that_cannot_be_related_are_noted(tmp_path, cli):
    for rank in (0, 1):
        write_mpi(tmp_path, rank, [1000], [10**7])
    assert "the clocks cannot be related" in cli("stats", tmp_path).err
    assert cli("stats", tmp_path, "--offset", "1=0").err == ""


@pytest.mark.parametrize(("whose", "moved"), [("2", [2]), ("node1", [2, 3]), ("trace-1.json", [1])])
def test_an_offset_moves_a_rank_a_host_or_a_file(tmp_path, cli, whose, moved):
    outcome = cli("info", write_job(tmp_path, 4, 1), "--offset", f"{whose}=-250us", "--format", "json")
    assert [clock["shift_ns"] for clock in outcome.json["clocks"]] == [-250_000 * (rank in moved) for rank in range(4)]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--offset", "7=1ms"], "no such rank, file or host"),
        (["--offset", "1ms"], "RANK=TIME"),
        (["--offset", "1=5"], "not a time"),
        (["--align-on", ""], "is empty"),
        (["--align-on", "lod"], "did you mean 'load'"),
    ],
)
def test_an_alignment_that_cannot_be_done_is_an_error(tmp_path, cli, options, cause):
    outcome = cli("stats", write_job(tmp_path, 2, 1), *options)
    assert (outcome.status, cause in outcome.err) == (2, True)


def test_a_merged_file_keeps_an_alignment_and_can_get_one_later(tmp_path):
    job = write_job(tmp_path / "job", 3, ahead_ns=[0, 5000, -9000])
    for name, align_on in (("aligned", "AllReduce"), ("raw", None)):
        with zonestore.open(job, align_on=align_on) as trace:
            trace.save(tmp_path / f"{name}.zones")
    for name, align_on, expected in (("aligned", None, 0), ("raw", None, 14_000), ("raw", "AllReduce", 0)):
        with zonestore.open(tmp_path / f"{name}.zones", align_on=align_on) as trace:
            assert max(starts(trace, name="ProfilerStep#0")) == expected


def test_a_rank_that_began_to_record_late_is_aligned(tmp_path):
    ends = [10**7 + 10**6 * n + 7000 * n * n for n in range(12)]
    write_mpi(tmp_path, 0, [1000] * 12, ends)
    write_mpi(tmp_path, 1, [1000] * 9, ends[3:], ahead_ns=123_456)
    with zonestore.open(tmp_path, align_on="MPI_Barrier") as trace:
        assert trace.clocks["shift_ns"].to_list() == [0, -123_456]


def test_collectives_are_matched_in_order_of_their_launch(tmp_path):
    """Rank 1 starts its second one first, on another stream."""
    for rank, first_start_ns in enumerate([1000, 8000]):
        with zonestore.Writer(tmp_path / f"rank{rank}.zones") as out:
            host, gpu = out.context("process").track("main"), out.context("GPU", "gpu")
            for id, (start_ns, end_ns) in enumerate([(first_start_ns, 9000), (2000, 3000)], 1):
                host.add("launch", 100 * id, 10, correlation_id=id)
                gpu.track(f"stream {id}").add("all_reduce", start_ns, end_ns - start_ns, correlation_id=id)
    with zonestore.open(tmp_path, align_on="all_reduce") as trace:
        assert trace.clocks["shift_ns", "max_error_ns"].rows() == [(0, 0), (0, 0)]


def shifts(trace):
    return trace.clocks.sort("rank")["shift_ns"].to_list()


@pytest.mark.parametrize("layout", [(8, 3, 1), (2, 4, 3), (8, 1, 3)], ids=str)
@pytest.mark.parametrize("interleaved", [False, True])
def test_hosts_are_aligned_on_the_groups_that_span_them(tmp_path, layout, interleaved):
    job = ParallelJob(*layout, steps=2, jitter=0.02, interleaved=interleaved, skew_ns=50_000_000)
    job.write(tmp_path)
    with zonestore.open(tmp_path) as trace:
        assert shifts(trace) == [-job.ahead_ns(rank) for rank in range(24)]
        assert set(trace.search(until="1us", name="ProfilerStep#0", columns="rank")["rank"]) == set(range(24))


def test_hosts_are_aligned_on_unstated_groups_whose_ends_prove_them(tmp_path):
    job = ParallelJob(data=16, steps=12, microbatches=1, jitter=0.05, states_groups=False, skew_ns=50_000_000)
    job.write(tmp_path)
    with zonestore.open(tmp_path) as trace:
        assert shifts(trace) == [-job.ahead_ns(rank) for rank in range(16)]


def test_the_only_group_of_a_job_spans_its_hosts(tmp_path):
    for rank in range(2):
        events = [event("gloo:all_reduce", 10**6 * n + rank * 7_000_000, 1000) for n in range(3)]
        job = {"rank": rank, "world_size": 2, "pg_config": [{"pg_name": "0", "pg_size": 2, "ranks": [0, 1]}]}
        write_trace(tmp_path / f"{rank}.json", events, distributedInfo=job, host_name=f"node{rank}")
    with zonestore.open(tmp_path) as trace:
        assert shifts(trace) == [0, -7_000_000]


def test_recordings_that_name_no_hosts_keep_their_times(tmp_path):
    ParallelJob(data=16, steps=2, states_hosts=False, skew_ns=50_000_000).write(tmp_path)
    with zonestore.open(tmp_path) as trace:
        assert shifts(trace) == [0] * 16


def test_an_offset_counts_in_place_of_the_default_and_stays_in_a_merged_file(tmp_path):
    job = ParallelJob(data=24, steps=2, microbatches=1, skew_ns=50_000_000)
    job.write(tmp_path / "job")
    with zonestore.open(tmp_path / "job", offset={"node1": 5}) as trace:
        assert shifts(trace)[::8] == [0, 5, -job.ahead_ns(16)]
        trace.save(tmp_path / "job.zones")
        expected = starts(trace, name="ProfilerStep#0")
    with zonestore.open(tmp_path / "job.zones") as trace:
        assert starts(trace, name="ProfilerStep#0") == expected


def test_a_folder_of_conversions_is_aligned_like_its_inputs(tmp_path, cli):
    job = ParallelJob(data=16, steps=2, microbatches=1, skew_ns=50_000_000)
    job.write(tmp_path / "job")
    assert cli("convert", tmp_path / "job", f"{tmp_path}/zones/").status == 0
    with zonestore.open(tmp_path / "zones") as trace:
        assert shifts(trace)[::8] == [0, -job.ahead_ns(8)]


def test_other_hosts_follow_a_first_one_that_is_set_by_hand(tmp_path):
    job = ParallelJob(data=16, steps=2, microbatches=1, skew_ns=50_000_000)
    job.write(tmp_path)
    with zonestore.open(tmp_path, offset={"node0": 700}) as trace:
        assert shifts(trace)[::8] == [700, 700 - job.ahead_ns(8)]


def write_hosts(folder, ahead_ns, **facts):
    """Two hosts that run the same steps and do not communicate."""
    for rank in range(2):
        events = [
            event(f"ProfilerStep#{n}", 10**7 * n + rank * ahead_ns, 9_000_000, "user_annotation") for n in range(8)
        ]
        write_trace(folder / f"rank{rank}.json", events, schemaVersion=1, host_name=f"node{rank}", **facts)
    return folder


@pytest.mark.parametrize(
    ("ahead_ns", "facts", "cause"),
    [(50_000_000, {"baseTimeNanoseconds": EPOCH_NS}, "their steps lie 50,000,000 ns apart"), (0, {}, "no wall time")],
)
def test_a_window_across_hosts_whose_clocks_cannot_be_related_is_refused(tmp_path, cli, ahead_ns, facts, cause):
    command = "stats", write_hosts(tmp_path, ahead_ns, **facts), "--by", "rank", "--format", "json"
    outcome = cli(*command, "--until", "5ms")
    assert (outcome.status, cause in outcome.err) == (2, True)
    ways_out = [("--frame", 0), ("--until", "5ms", "--offset", f"node1=-{ahead_ns}ns")]
    assert all([row["count"] for row in cli(*command, *way).json] == [1, 1] for way in ways_out)
    assert [row["rank"] for row in cli(*command, "--until", "5ms", "--host", "node0").json] == [0]


def test_a_window_across_hosts_whose_wall_clocks_agree_takes_both(tmp_path, cli):
    outcome = cli("stats", write_hosts(tmp_path, 0, baseTimeNanoseconds=EPOCH_NS), "--until", "5ms", "--format", "json")
    assert (outcome.json[0]["count"], "aligned only by their wall clocks" in outcome.err) == (2, True)


@pytest.mark.parametrize("states_groups", [False, True])
def test_aligning_on_a_name_keeps_groups_apart(tmp_path, states_groups):
    ahead_ns = [0, 3000, 0, -4000]
    write_pairs(tmp_path, [10_000_000, 2_000_000], 0, states_groups=states_groups, ahead_ns=ahead_ns)
    with zonestore.open(tmp_path, align_on="AllReduce") as trace:
        assert shifts(trace) == [-ns for ns in ahead_ns]


def test_a_tracy_capture_is_aligned_on_a_name_that_pytorch_has_on_both_kinds(tmp_path):
    ends_ns = [10**7 + 10**6 * n + 7000 * n * n for n in range(5)]
    events = [event(f"ProfilerStep#{n + 7}", end - 9000, 10_000, "user_annotation") for n, end in enumerate(ends_ns)]
    for end_ns in ends_ns:
        events += [event("load_batch", end_ns - 5000, 5000, "user_annotation")]
        events += [event("load_batch", end_ns + 100, 50, "gpu_user_annotation") | {"pid": 0, "tid": 7}]
    write_trace(tmp_path / "train.json", events, schemaVersion=1)
    loads = [Zone("load_batch", end_ns - 4000 + 123_456, 4000) for end_ns in ends_ns]
    with build(tmp_path / "engine.zones", loads) as engine:
        engine.save(tmp_path / "engine.tracy")
    with zonestore.open([tmp_path / "train.json", tmp_path / "engine.tracy"], align_on="load_batch") as trace:
        found = trace.search(name="load_batch", kind="cpu", columns="end_ns")
    assert sorted(found["end_ns"]) == sorted(ends_ns * 2)
