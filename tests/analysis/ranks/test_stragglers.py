"""Stragglers, in jobs where the slow rank is planted."""

import csv
import json
import subprocess
import sys
import tempfile
from dataclasses import replace
from itertools import product
from pathlib import Path

import pytest
from expected import SHARED
from hypothesis import given, settings
from hypothesis import strategies as st
from jobs import COLLECTIVE, EPOCH_NS, event, write_job, write_mpi, write_pairs, write_trace
from parallel_jobs import ParallelJob
from sweeps import one_in

import zonestore

MS = 1_000_000


def verdict(folder, **options):
    """The ranks that are named, and those of which it cannot be told."""
    with zonestore.open(folder, jobs=1, **options) as trace:
        rows = trace.stragglers().to_dicts()
    return [sorted(row["rank"] for row in rows if row["straggler"] is answer) for answer in (True, None)]


def first_row(folder, **options):
    with zonestore.open(folder, **options) as trace:
        return trace.stragglers().row(0, named=True)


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


def test_a_lost_collective_puts_no_other_out_of_step_and_what_is_left_out_is_noted(tmp_path, cli):
    ends = [10**7 * n * n for n in range(1, 9)]
    for rank, own in enumerate([ends, ends[:5] + ends[6:]]):
        write_trace(tmp_path / f"rank{rank}.json", [event("MPI_Barrier", end - 5000, 5000) for end in own])
    write_trace(tmp_path / "rank2.json", [event("solve", 0, 5000)])
    outcome = cli("stragglers", tmp_path, "--format", "json")
    assert [(row["collectives"], row["straggler"]) for row in outcome.json] == [(7, False)] * 2
    assert "1 of 15 collectives have no match on another rank" in outcome.err
    assert "rank 2: left out" in outcome.err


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


jobs = st.builds(
    ParallelJob,
    steps=st.integers(3, 5),
    microbatches=st.sampled_from([1, 4]),
    jitter=st.sampled_from([0, 0.01]),
    end_jitter_ns=st.sampled_from([0, 2000]),
    skew_ns=st.sampled_from([0, 50 * MS]),
    seed=st.integers(0, 1000),
    **dict.fromkeys(("interleaved", "paced", "on_gpu", "one_stream"), st.booleans()),
    **dict.fromkeys(("states_groups", "states_hosts", "marks_steps"), st.booleans()),
)


@pytest.mark.parametrize(("tensor", "data", "pipeline"), list(product((1, 2), (1, 3), (1, 3)))[1:])
@settings(max_examples=8)
@given(jobs, st.none() | st.integers(0, 17), st.sampled_from([1.3, 2]))
def test_any_mix_of_parallelism_names_the_slow_rank_and_no_other(tensor, data, pipeline, job, slow, factor):
    slow = [] if slow is None else [slow % (tensor * data * pipeline)]
    job = replace(job, tensor=tensor, data=data, pipeline=pipeline, slow=dict.fromkeys(slow, factor))
    with tempfile.TemporaryDirectory() as folder:
        job.write(Path(folder))
        assert verdict(folder)[0] == slow


@pytest.mark.parametrize("states_groups", one_in(2, [False, True]))
def test_one_slow_rank_of_512_is_named_with_its_delay(tmp_path, states_groups):
    job = ParallelJob(8, 16, 4, 2, 2, {333: 1.5}, 0.01, 2000, states_groups=states_groups, skew_ns=50 * MS)
    job.write(tmp_path)
    with zonestore.open(tmp_path) as trace:
        (row,) = trace.stragglers().filter("straggler").to_dicts()
    # Half of two steps of 13.5 ms, less the last optimizer, for which nobody waits.
    assert (row["rank"], row["host"], row["late_ns"]) == (333, "node41", pytest.approx(13.25 * MS, rel=0.1))
    assert [zone["name"] for zone in row["zones"][:2]] == ["backward", "forward"]


@pytest.mark.parametrize("layout", [(4, 3, 1), (4, 1, 3)], ids=["replica", "stage"])
@pytest.mark.parametrize("states_groups", [True, False])
def test_ranks_that_are_slow_together_are_all_named(tmp_path, layout, states_groups):
    slow = dict.fromkeys(range(4, 8), 1.3)
    ParallelJob(*layout, slow=slow, jitter=0.01, states_groups=states_groups, one_stream=True).write(tmp_path)
    assert verdict(tmp_path) == [[4, 5, 6, 7], []]


@pytest.mark.parametrize("states_groups", [True, False])
@pytest.mark.parametrize("slow", [0, 3, 4])
def test_a_short_transfer_in_another_group_is_no_lateness(tmp_path, states_groups, slow):
    write_pairs(tmp_path, [10 * MS, 2 * MS, 6 * MS], slow, states_groups=states_groups)
    with zonestore.open(tmp_path) as trace:
        rows = trace.stragglers().select("rank", "straggler", "late_ns", "explained_ns").rows()
    assert rows == [(slow, True, 10 * MS, 10 * MS), *((rank, False, 0, None) for rank in range(6) if rank != slow)]


@pytest.mark.parametrize("interleaved", [False, True])
@pytest.mark.parametrize("slow", [[], [0], [2]])
def test_a_stage_is_judged_by_its_gpu_however_far_its_cpu_runs_ahead(tmp_path, interleaved, slow):
    job = ParallelJob(pipeline=4, slow=dict.fromkeys(slow, 1.5), jitter=0.01, interleaved=interleaved, runs_ahead=True)
    job.write(tmp_path)
    assert verdict(tmp_path) == [slow, []]


def test_the_partners_of_a_slow_rank_that_was_not_recorded_are_not_blamed(tmp_path):
    ParallelJob(tensor=2, data=3, slow={1: 1.5}, jitter=0.01).write(tmp_path)
    (tmp_path / "trace-1.json").unlink()
    named, unknown = verdict(tmp_path)
    assert (named, 0 in unknown) == ([], True)


@pytest.mark.parametrize("seed", range(4))
def test_the_jitter_of_a_single_step_names_nobody(tmp_path, seed):
    ParallelJob(data=8, steps=1, jitter=0.04, seed=seed).write(tmp_path)
    assert verdict(tmp_path)[0] == []


def test_a_slow_majority_is_named(tmp_path):
    ParallelJob(data=5, slow=dict.fromkeys(range(3), 2), jitter=0.01).write(tmp_path)
    assert verdict(tmp_path) == [[0, 1, 2], []]


def test_a_kernel_of_the_users_own_can_be_declared_communication(tmp_path, cli):
    write_pairs(tmp_path, [200_000], 1, kernel="ring_exchange")
    assert "has no collective" in cli("stragglers", tmp_path).err
    assert cli("stragglers", tmp_path, "--communication", "^ring_").out.startswith(
        "The others waited 10.0 ms for rank 1"
    )


def write_chain(folder, work_ms, *, receive="recv"):
    """Stages pass one batch along and then pause. No stage waits for the last, and nothing marks steps."""
    for rank, own_ms in enumerate(work_ms):
        events = []
        for start in range(0, 300 * MS, 30 * MS):
            ready = start + (sum(work_ms[:rank]) + rank) * MS
            events += [event(receive, start, ready - start)] if rank else []
            events += [event("layers", ready, own_ms * MS)]
            events += [event("send", ready + own_ms * MS, MS)] if rank + 1 < len(work_ms) else []
        write_trace(folder / f"rank{rank}.json", events)
    return folder


@pytest.mark.parametrize("slow", range(4))
@pytest.mark.parametrize("receive", ["recv", "RecvActivations", "MPI_Recv", "gloo:recv", "c10d::recv_", "recv_forward"])
def test_the_stage_whose_own_work_is_long_is_named_without_gpu_groups_or_steps(tmp_path, slow, receive):
    write_chain(tmp_path, [2 + 2 * (rank == slow) for rank in range(4)], receive=receive)
    row = first_row(tmp_path)
    assert (verdict(tmp_path), row["late_in"]) == ([[slow], []], "pipeline")
    assert [(zone["name"], zone["excess_ns"]) for zone in row["zones"]] == [("layers", 20 * MS)]


def test_an_even_pipeline_has_no_straggler(tmp_path):
    assert verdict(write_chain(tmp_path, [2] * 4)) == [[], []]


@pytest.mark.parametrize("marked_ms", [0, 2])
def test_a_stage_that_sleeps_in_no_zone_is_named_and_said_to_be_unexplained(tmp_path, cli, marked_ms):
    """All run flat out. Stage 1 takes 3 ms for a batch and the others 2 ms, of which some is in a zone."""
    for rank in range(3):
        events = []
        for start in range(3 * MS * rank, 3 * MS * (rank + 30), 3 * MS):
            own = 3 * MS if rank == 1 else 2 * MS
            events += [event("layers", start, marked_ms * MS - 20_000)] if marked_ms else []
            events += [event("MPI_Sendrecv", start + own - 10_000, 3 * MS - own + 10_000)]
        write_trace(tmp_path / f"rank{rank}.json", events)
    assert verdict(tmp_path) == [[1], []]
    assert "No zone explains that" in cli("stragglers", tmp_path).out


def write_ranks(folder, events_of, count, **job):
    for rank in range(count):
        facts = {"distributedInfo": {"rank": rank, **job}, "baseTimeNanoseconds": EPOCH_NS}
        write_trace(folder / f"{rank}.json", list(events_of(rank)), schemaVersion=1, **facts)
    return folder


def test_the_start_of_a_recording_is_no_lateness(tmp_path):
    """Rank 2's profiler holds it up for 7 ms. After that, rank 1 is 1 ms late once."""

    def events_of(rank):
        start, second = 7 * MS * (rank == 2), (10 + (rank == 1)) * MS
        yield event("ProfilerStep#1", start, 12 * MS - start, "user_annotation")
        yield event("gemm", start, MS, "kernel")
        yield event(COLLECTIVE, start + MS, 8 * MS - start, "kernel")
        yield event("gemm", 9 * MS, second - 9 * MS, "kernel")
        yield event(COLLECTIVE, second, 12 * MS - second, "kernel")

    with zonestore.open(write_ranks(tmp_path, events_of, 3)) as trace:
        assert trace.stragglers()["rank", "straggler", "late_ns"].rows() == [
            (1, True, MS),
            (0, False, 0),
            (2, False, 0),
        ]


def test_one_delay_counts_once_however_many_buckets_overlap_the_backward_pass(tmp_path):
    def events_of(rank):
        for start in range(0, 100 * MS, 25 * MS):
            yield event("load", start, (1 + 2 * rank) * MS)
            for bucket in range(4):
                ready = start + (1 + 2 * rank + 4 * (bucket + 1)) * MS
                yield event("gemm", ready - 4 * MS, 4 * MS, "kernel")
                yield event(COLLECTIVE, ready, (3 - 2 * rank) * MS, "kernel") | {"tid": 20}

    row = first_row(write_ranks(tmp_path, events_of, 2))
    assert (row["rank"], row["late_ns"], row["explained_ns"]) == (1, 8 * MS, 8 * MS)


def test_a_verdict_says_how_little_its_zones_explain(tmp_path, cli):
    def events_of(rank):
        for start in range(0, 50 * MS, 10 * MS):
            yield event("solve", start, MS + 200_000 * rank)
            yield event("tidy", start + 2 * MS, 1000 + 1000 * rank)
            yield event("MPI_Barrier", start + (3 + rank) * MS, (7 - rank) * MS)

    row = first_row(write_ranks(tmp_path, events_of, 2))
    assert (row["late_ns"], row["explained_ns"], [zone["name"] for zone in row["zones"]]) == (5 * MS, MS, ["solve"])
    assert "explain 1.00 ms of that (20%)" in cli("stragglers", tmp_path).out


def test_slight_lateness_that_no_zone_confirms_is_unknown(tmp_path):
    def events_of(rank):
        for start in range(0, 200 * MS, 10 * MS):
            yield event("solve", start, 5 * MS)
            yield event("MPI_Barrier", start + 9 * MS + 200_000 * (rank == 1), MS - 200_000 * (rank == 1))

    assert verdict(write_ranks(tmp_path, events_of, 3)) == [[], [1]]


def test_a_job_that_hung_points_to_the_rank_that_never_came(tmp_path, cli):
    def events_of(rank):
        yield from (event("MPI_Barrier", start, MS) for start in range(0, 40 * MS, 10 * MS))
        yield from [event("MPI_Barrier", 40 * MS, 0) | {"ph": "B"}] * (rank != 1)

    assert verdict(write_ranks(tmp_path, events_of, 3)) == [[], [1]]
    assert "if the job hung" in cli("stragglers", tmp_path).err


def test_a_slow_link_blames_no_rank(tmp_path, cli):
    """The first pair's transfer takes 3 ms longer, so it comes late to the barrier of all."""

    def events_of(rank):
        for start in range(0, 100 * MS, 10 * MS):
            transfer = 4 * MS if rank < 2 else MS
            yield event("solve", start, 2 * MS)
            yield event("MPI_Allreduce", start + 2 * MS, transfer)
            yield event("MPI_Barrier", start + 2 * MS + transfer, 8 * MS - transfer)

    assert verdict(write_ranks(tmp_path, events_of, 4)) == [[], [0, 1]]
    outcome = cli("stragglers", tmp_path)
    assert outcome.out.startswith("The trace does not show whether the others wait for ranks 0..1.")
    assert "a link is slow" in outcome.err


def test_ranks_of_different_groups_cannot_be_compared(tmp_path, cli):
    write_pairs(tmp_path, [10 * MS, 2 * MS], 0)
    outcome = cli("stragglers", tmp_path, "--rank", 0, "--rank", 2)
    assert outcome.out.startswith("The trace does not show whether the others wait for any rank.")


def test_ranks_that_are_missing_from_a_job_are_noted(tmp_path, cli):
    write_ranks(tmp_path, lambda _: [event("gloo:barrier", 0, 1000)], 2, world_size=128)
    assert "only 2 of the job's 128 ranks are here" in cli("stragglers", tmp_path).err


def test_a_rank_that_left_several_files_has_one_row(tmp_path):
    for rank, cycle in product(range(2), range(2)):
        events = []
        for step in range(10 * cycle, 10 * cycle + 3):
            events += [event(f"ProfilerStep#{step}", step * 5 * MS, 5 * MS, "user_annotation")]
            events += [event("gloo:barrier", (step * 5 + 1 + rank) * MS, (3 - rank) * MS)]
        write_trace(tmp_path / f"rank{rank}.{cycle}.json", events, schemaVersion=1, baseTimeNanoseconds=EPOCH_NS)
    row = first_row(tmp_path)
    assert (row["rank"], row["late_ns"], row["steps"]) == (1, 6 * MS, [0, 1, 2, 10, 11, 12])


def test_one_file_with_all_ranks_gives_the_answer_of_their_folder(tmp_path):
    ParallelJob(2, 2, 3, slow={5: 1.5}, jitter=0.01, skew_ns=50 * MS).write(tmp_path / "job")
    with zonestore.open(tmp_path / "job") as trace:
        trace.save(tmp_path / "job.zones")
        expected = trace.stragglers(), trace.collectives()
    with zonestore.open(tmp_path / "job.zones") as trace:
        assert (trace.stragglers().equals(expected[0]), trace.collectives().equals(expected[1])) == (True, True)


@pytest.mark.skipif(not SHARED.exists(), reason="the shared inputs are absent")
@pytest.mark.parametrize("seed", [1, 2, 3])
def test_the_shared_jobs_name_their_slow_rank(tmp_path, seed):
    command = [sys.executable, SHARED / "open" / "runs.py", tmp_path, str(seed)]
    slow = json.loads(subprocess.run(command, capture_output=True, check=True).stdout) | {"skewed": []}
    del slow["job_slower"]
    assert {name: verdict(tmp_path / name) for name in slow} == {name: [ranks, []] for name, ranks in slow.items()}
