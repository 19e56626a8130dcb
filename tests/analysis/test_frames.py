"""Frames: those that a file marks, a server's steps, and any zone's."""

import csv
import io

import pytest
from building import Zone, budgets, build, nest
from expected import SHARED
from hypothesis import given
from hypothesis import strategies as st
from jobs import event, write_job, write_trace

import zonestore

MS = 1_000_000
# For each frame: how long it updates, draws and does nothing, and how long the kernel that it launches runs.
frame_lists = st.lists(st.tuples(*[st.integers(1, 30)] * 4), min_size=1, max_size=9)


@given(frame_lists, budgets)
def test_a_frames_figures_equal_plain_sums(tmp_path_factory, lengths, budget):
    zones, frames, now = [], [], 0
    for number, (update, draw, idle, kernel) in enumerate(lengths):
        zones += [Zone("update", now, update), Zone("draw", now + update + idle, draw, link=number)]
        zones += [Zone("shade", now + 40, kernel, "queue", "gpu", leaf=True, link=number)]
        frames.append((number, now, now := now + update + idle + draw))
    durations = [end - start for _, start, end in frames]
    median = sorted(range(len(frames)), key=durations.__getitem__)[(len(frames) - 1) // 2]
    with build(tmp_path_factory.mktemp("frames") / "t.zones", nest(zones), budget, frames=frames) as trace:
        found = trace.frame_times().to_dicts()
        assert trace.frame_times(sort="duration", limit=2)["duration_ns"].to_list() == sorted(durations)[::-1][:2]
    for row, own, (number, start, end) in zip(found, lengths, frames, strict=True):
        gains = {
            name: own[at] - lengths[median][at] for at, name in enumerate(["update", "draw", "(no zone)", "shade"])
        }
        assert (row["frame"], row["offset_ns"], row["duration_ns"]) == (number, start, end - start)
        assert (row["ratio"], row["outside_ns"], row["gpu_ns"]) == ((end - start) / durations[median], *own[2:])
        assert gains.get(row["cause"], 0) == max(0, *gains.values())
        assert row["cause"] is None or gains[row["cause"]] > 0


def test_a_zone_around_all_frames_hides_no_time_in_no_zone(tmp_path, cli):
    zones = [Zone("main", 0, 500), *(Zone("tick", start, 90) for start in (0, 100, 200, 400))]
    build(tmp_path / "t.zones", zones, frames=[(0, 0, 100), (1, 100, 200), (2, 200, 400), (3, 400, 500)]).close()
    lines = cli("frames", tmp_path / "t.zones", "--sort", "duration", "--limit", "1").out.splitlines()
    assert " ".join(lines[1].split()).endswith("200 ns 2.00x 110 ns (no zone)")
    assert lines[-1] == "4 frames: p50 100 ns, p90 200 ns, p99 200 ns, max 200 ns"


@pytest.mark.skipif(not SHARED.exists(), reason="the shared inputs are absent")
def test_the_hitches_of_a_real_capture_lie_in_no_zone(cli):
    rows = cli("frames", SHARED / "corpus/tracy/pair-base.tracy", "--sort", "duration", "--format", "json").json[:3]
    assert [(row["frame"], row["cause"]) for row in rows] == [(number, "(no zone)") for number in (316, 88, 266)]
    assert all(row["outside_ns"] > 0.97 * row["duration_ns"] for row in rows)


def test_a_step_of_a_job_is_that_of_its_slowest_rank(tmp_path):
    for rank, lengths in enumerate([(5, 9, 5), (6, 5, 5)]):
        steps = [event(f"ProfilerStep#{n}", n * 10 * MS, own * MS, "user_annotation") for n, own in enumerate(lengths)]
        write_trace(tmp_path / f"rank{rank}.json", steps)
    with zonestore.open(tmp_path, jobs=1) as job:
        assert job.frame_times()["rank", "duration_ns"].rows()[:2] == [(1, 6 * MS), (0, 9 * MS)]
        assert job.frame_times(rank=1, longer_than="5ms")["frame"].to_list() == [0]


@pytest.mark.parametrize(
    ("names", "steps"),
    [
        (
            ["execute_context_2(600)_generation_0(0)", "execute_context_1(90)_generation_3(3)"],
            [("prefill", 2, 600), ("mixed", 4, 93)],
        ),
        (["execute_5_context_0(sq0sk0)_generation_5(sq5sk812)"], [("decode", 5, 5)]),
        (["step[EXTEND bs=2 toks=147]", "step[DECODE bs=64]"], [("prefill", 2, 147), ("decode", 64, 64)]),
    ],
    ids=["vllm", "vllm in full", "sglang"],
)
def test_a_servers_steps_are_frames_with_the_gpu_time_that_they_launched(tmp_path, names, steps):
    """Each kernel runs after its step has ended."""
    events = []
    for number, name in enumerate(names):
        events += [event(name, number * MS, MS // 2, "user_annotation")]
        events += [event("cudaLaunchKernel", number * MS + 1000, 1000, "cuda_runtime", number + 1)]
        events += [event("gemm", (number + 1) * MS + 5000, 7000 * (number + 1), "kernel", number + 1)]
    expected = [(*step, 7000 * (number + 1)) for number, step in enumerate(steps)]
    with zonestore.open(write_trace(tmp_path / "t.json", events, schemaVersion=1)) as trace:
        trace.save(tmp_path / "t.zones", columns="op")
    for path in ("t.json", "t.zones"):
        with zonestore.open(tmp_path / path) as trace:
            by = ["step_kind", "batch_size", "tokens"]
            assert trace.frame_times().select(*by, "gpu_ns").rows() == expected
            assert trace.stats(kind="gpu", by=by).select(*by, "total_ns").rows() == expected[::-1]
            assert trace.frames["number"].to_list() == list(range(len(names)))


def test_any_zone_can_stand_for_the_frame(tmp_path):
    zones = [
        Zone("tick 17", 0, 10),
        Zone("draw", 2, 3),
        Zone("tick 18", 20, 30),
        Zone("draw", 22, 7),
        Zone("draw", 60, 1),
    ]
    with build(tmp_path / "t.zones", zones) as trace:
        by_frame = trace.stats(name="draw", by="frame", frame_set="tick")
        assert by_frame["frame", "total_ns"].rows() == [(1, 7), (0, 3), (None, 1)]
        assert trace.filter(frame_set="tick").search(frame=1)["name"].to_list() == ["tick 18", "draw"]
        assert trace.frame_times(frame_set="tick")["duration_ns"].to_list() == [10, 30]
        with pytest.raises(zonestore.QueryError, match="marks no frames; --frame-set"):
            trace.frame_times()


def test_requests_that_overlap_keep_the_work_of_their_own_thread(tmp_path):
    zones = [Zone("request", 0, 100), Zone("parse", 15, 2, link=1), Zone("parse", 60, 30), Zone("log", 70, 1, "third")]
    zones += [Zone("request", 10, 10, "other"), Zone("kernel", 16, 5, "queue", "gpu", link=1)]
    with build(tmp_path / "t.zones", zones).filter(frame_set="request") as trace:
        assert trace.search(columns="frame")["frame"].to_list() == [0, 1, 0, 0, 0, 0]
        assert trace.frame_times()["outside_ns", "gpu_ns"].rows() == [(0, 5), (0, 0)]


def test_two_captures_each_keep_their_frames_and_lose_their_start_up(tmp_path):
    for name, start in (("a", 0), ("b", 500)):
        frames = [(0, 0, start), (1, start, start + 10), (2, start + 10, start + 30)]
        build(tmp_path / f"{name}.zones", [Zone("tick", start, 9), Zone("tick", start + 10, 19)], frames=frames).close()
    with zonestore.open(tmp_path, jobs=1) as both:
        rows = both.frame_times()["frame", "source", "duration_ns"].rows()
    assert rows == [(1, "a.zones", 10), (1, "b.zones", 10), (2, "a.zones", 20), (2, "b.zones", 20)]


def test_steps_are_chosen_by_their_kind_and_their_names_are_no_cause(tmp_path):
    events = []
    for n, name in enumerate(["EXTEND bs=1 toks=9", "DECODE bs=1", "DECODE bs=2"]):
        events += [event(f"step[{name}]", n * MS, MS // 2, "user_annotation")]
        events += [event("cudaLaunchKernel", n * MS + 1000, 1000, "cuda_runtime", n + 1)]
        events += [event("gemm", n * MS + 5000, 7000 + 1000 * (n == 2), "kernel", n + 1)]
    with zonestore.open(write_trace(tmp_path / "t.json", events, schemaVersion=1)) as trace:
        assert trace.frame_times(where="step_kind=decode")["frame", "cause"].rows() == [(1, None), (2, "gemm")]


def test_under_takes_a_stem(tmp_path):
    with zonestore.open(write_job(tmp_path, 1)) as trace:
        assert trace.stats(under="ProfilerStep", name="gemm")["count"].item() == 4
        assert trace.stats(under="ProfilerStep#1", name="gemm")["count"].item() == 1


def test_a_writer_marks_frames(tmp_path):
    with zonestore.Writer(tmp_path / "t.zones") as out:
        out.context("game").track("main").add("draw", 12, 3)
        out.frame(0, 10, number=7)
        out.frame(0, 50, set="physics")
        out.frame(10, 10)
        with pytest.raises(zonestore.OutputError, match="duration_ns"):
            out.frame(20, -1)
    with zonestore.open(tmp_path / "t.zones") as trace:
        assert trace.frames["set", "number", "end_ns"].rows() == [
            ("Frames", 7, 10),
            ("Frames", 8, 20),
            ("physics", 0, 50),
        ]
        assert trace.search(columns="frame")["frame"].item() == 8


def test_tracys_columns_have_its_figures(tmp_path, cli):
    with zonestore.Writer(tmp_path / "t.zones") as out:
        main = out.context("game").track("main")
        for start, length in [(0, 10), (2, 5), (20, 16), (40, 0)]:
            main.add("draw, late", start, length, file="a.cpp", line=3, args={"text": "sky"})
        out.context("GPU", "gpu").track("queue").add("shade", 0, 50)

    def rows(command):
        return list(csv.reader(io.StringIO(cli(command, tmp_path / "t.zones", "--format", "tracy-csv").out)))

    assert list(map(",".join, rows("stats"))) == [
        "name,src_file,src_line,total_ns,total_perc,counts,mean_ns,min_ns,max_ns,std_ns",
        "draw, late,a.cpp,3,31,62.000000,3,10,5,16,5.522681",
    ]
    assert rows("search")[:2] == [
        ["name", "src_file", "src_line", "ns_since_start", "exec_time_ns", "thread", "value"],
        ["draw, late", "a.cpp", "3", "0", "10", "main", "sky"],
    ]


def test_a_search_shows_what_tells_zones_of_one_name_apart(tmp_path, cli):
    zones = [Zone("Source", 10 * n, 5, args={"pid": 1, "detail": name}) for n, name in enumerate(["a.h", "b.h"])]
    build(tmp_path / "t.zones", zones).close()
    assert [line.split()[-1] for line in cli("search", tmp_path / "t.zones").out.splitlines()[1:]] == ["a.h", "b.h"]


@pytest.mark.parametrize(
    ("sort", "names"), [("count", "bac"), ("max", "cab"), ("std", "abc"), ("p50", "cba"), ("name", "abc")]
)
def test_stats_sorts_by_any_of_its_columns(tmp_path, sort, names):
    lengths = [("a", 1), ("a", 9), ("b", 2), ("b", 3), ("b", 4), ("c", 20)]
    with build(tmp_path / "t.zones", [Zone(name, 30 * n, ns) for n, (name, ns) in enumerate(lengths)]) as trace:
        assert "".join(trace.stats(sort=sort)["name"]) == names


def test_frames_that_share_a_number_do_not_take_the_time_between_them(tmp_path):
    zones = [Zone("first", 0, 10), Zone("between", 20, 10), Zone("second", 40, 10)]
    trace = build(tmp_path / "twice.zones", zones, frames=[(0, 0, 10), (0, 40, 50)])
    assert trace.search(frame=0)["name"].to_list() == ["first", "second"]


def test_frames_without_any_zones_have_their_lengths(tmp_path):
    trace = build(tmp_path / "marks.zones", [], frames=[(0, 0, 10), (1, 10, 40)])
    assert trace.frame_times(pace=True)["duration_ns", "cause"].rows() == [(10, None), (30, None)]
