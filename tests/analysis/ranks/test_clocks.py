"""Clocks and stragglers, in jobs where the offsets and the slow rank are planted."""

import csv
import tempfile
from pathlib import Path

import pytest
from building import Zone, build
from hypothesis import given, settings
from hypothesis import strategies as st
from jobs import EPOCH_NS, event, write_job, write_trace

import zonestore


def starts(trace, **filters):
    return trace.search(**filters)["offset_ns"].to_list()


def write_mpi(folder, rank, work_ns, ends_ns, ahead_ns=0):
    """Work, and then a barrier, before each of these ends. There are no steps, no epoch and no stated rank."""
    events = []
    for start, work, end in zip([ends_ns[0] - 10**6, *ends_ns], work_ns, ends_ns, strict=False):
        events += [
            event("solve", start + ahead_ns, work),
            event("MPI_Barrier", start + work + ahead_ns, end - start - work),
        ]
    write_trace(folder / f"rank{rank}.json", events)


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
        (["--offset", "7=1ms"], "no rank, file or host"),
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


@settings(max_examples=8)
@given(st.data(), st.integers(2, 5), st.sets(st.integers(0, 5), min_size=1), st.integers(100_000, 5_000_000))
def test_a_planted_slow_rank_is_named_with_its_steps_and_its_zone(data, ranks, steps, delay_ns):
    slow = data.draw(st.integers(0, ranks - 1))
    ahead_ns = data.draw(st.lists(st.integers(0, 10**10), min_size=ranks, max_size=ranks))
    with tempfile.TemporaryDirectory() as folder:
        delays = {(slow, step): delay_ns for step in steps}
        with zonestore.open(write_job(Path(folder), ranks, 6, slow=delays, ahead_ns=ahead_ns, jitter_ns=500)) as trace:
            first, *others = trace.stragglers().to_dicts()
    assert (first["rank"], first["straggler"], first["steps"]) == (slow, True, sorted(steps))
    assert first["zones"][0]["name"] == "load"
    assert first["late_ns"] == pytest.approx(delay_ns * len(steps), abs=10_000)
    assert first["zones"][0]["excess_ns"] == pytest.approx(delay_ns * len(steps), abs=10_000)
    assert all(not row["straggler"] and row["collective_ns"] > first["collective_ns"] for row in others)


def test_jitter_makes_no_straggler(tmp_path, cli):
    assert cli("stragglers", write_job(tmp_path, 4, jitter_ns=900)).out.startswith("No rank")


def test_one_hitch_in_a_long_run_is_named(tmp_path):
    with zonestore.open(write_job(tmp_path, 3, 150, slow={(1, 77): 900_000})) as trace:
        assert trace.stragglers().filter("straggler")["rank", "steps"].rows() == [(1, [77])]


def test_ranks_that_take_turns_each_have_their_worst_step(tmp_path, cli):
    job = write_job(tmp_path, 2, 6, slow={(0, 1): 400_000, (1, 3): 500_000})
    rows = cli("stragglers", job, "--format", "json").json
    assert [(row["worst_step"], round(row["worst_step_ns"], -4)) for row in rows] == [(3, 500_000), (1, 400_000)]
    outcome = cli("stragglers", job)
    assert ("for rank 1 on node0, in step 3." in outcome.out, outcome.err) == (True, "")


def test_collectives_that_do_not_belong_together_and_a_rank_without_any_are_noted(tmp_path, cli):
    ends = [10**7 * n * n for n in range(1, 9)]
    for rank, own in enumerate([ends, ends[:5] + ends[6:]]):
        write_trace(tmp_path / f"rank{rank}.json", [event("MPI_Barrier", end - 5000, 5000) for end in own])
    write_trace(tmp_path / "rank2.json", [event("solve", 0, 5000)])
    notes = cli("stragglers", tmp_path).err
    assert "2 of 7 collectives do not end with their counterpart" in notes
    assert "rank 2: left out" in notes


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


def test_names_with_a_counter_are_compared_across_ranks(tmp_path):
    for rank, work_ns in enumerate([1000, 9000]):
        events = [event(f"aten::mm, op_id = {rank}", 0, work_ns), event("barrier", work_ns, 10_000 - work_ns)]
        write_trace(tmp_path / f"rank{rank}.json", events)
    with zonestore.open(tmp_path) as trace:
        (zone,) = trace.stragglers()["zones"][0]
    assert (zone["name"], zone["excess_ns"]) == ("aten::mm", 8000)


def test_filters_choose_the_ranks_and_steps_to_compare(tmp_path):
    with zonestore.open(write_job(tmp_path, 4, slow={(1, 0): 300_000, (3, 2): 500_000})) as trace:

        def named(**filters):
            return trace.stragglers(**filters).filter("straggler")["rank"].to_list()

        assert (named(), named(host="node0"), named(frame=2), named(frame=3)) == ([3, 1], [1], [3], [])
        with pytest.raises(zonestore.QueryError, match="two ranks or more"):
            trace.stragglers(rank=1)


def test_barriers_on_a_cpu_show_a_straggler_in_every_format(tmp_path, cli):
    ends = [10**7 + 10**6 * n for n in range(4)]
    for rank in range(3):
        write_mpi(tmp_path, rank, [1000, 1000, 801_000 if rank == 2 else 1000, 1000], ends, ahead_ns=rank * 10**9)
    assert cli("stragglers", tmp_path).out.startswith("The others waited 800 us for rank 2, in step 2.")
    zone = {"kind": "cpu", "name": "solve", "self_ns": 804_000, "others_ns": 4000, "excess_ns": 800_000}
    assert cli("stragglers", tmp_path, "--format", "json").json[0]["zones"] == [zone]
    first = next(csv.DictReader(cli("stragglers", tmp_path, "--format", "csv").out.splitlines()))
    assert (first["rank"], first["late_ns"], "solve" in first["zones"]) == ("2", "800000", True)
