import json
from collections import Counter
from contextlib import ExitStack
from unittest import mock

import pytest
from building import TINY, Zone, budgets, build, zone_lists
from expected import CORPUS
from hypothesis import given
from hypothesis import strategies as st

import zonestore
from zonestore.analysis.gpu import activity, gaps
from zonestore.analysis.gpu import work as gpu_work
from zonestore.runtime.sort import Sizes

needs_corpus = pytest.mark.skipif(not CORPUS.exists(), reason="the corpus is not there")


def kernel(name, start, duration, link=None, track="stream", role="work"):
    return Zone(name, start, duration, track, "gpu", leaf=role != "annotation", role=role, link=link)


def column(table, key, value):
    return dict(table.select(key, value).rows())


@given(zone_lists(), budgets, st.integers(0, 20), st.integers(0, 100))
def test_busy_time_is_the_union_of_work_and_gaps_share_out_the_rest(tmp_path_factory, zones, budget, since, length):
    start = min((zone.start for zone in zones), default=0) + since
    end = start + length
    work = [zone for zone in zones if zone.kind == "gpu" and zone.complete]
    with build(tmp_path_factory.mktemp("gpu") / "t.zones", zones, budget) as trace:
        usage = trace.gpu(since=since, until=since + length)

    def figures(chosen):
        whole = range(min((zone.start for zone in chosen), default=0), max((zone.end for zone in chosen), default=0))
        span = sum(ns in whole for ns in range(start, end))
        busy = sum(any(zone.start <= ns < zone.end for zone in chosen) for ns in range(start, end))
        return (
            sum(zone.start < end and (zone.end > start or zone.start >= start) for zone in chosen),
            span,
            busy,
            span - busy,
        )

    columns = "zones", "span_ns", "busy_ns", "idle_ns"
    tracks = {track: figures([zone for zone in work if zone.track == track]) for track in {zone.track for zone in work}}
    assert usage.contexts.select(columns).rows() == ([figures(work)] if any(figures(work)) else [])
    assert {row[0]: row[1:] for row in usage.tracks.select("name", *columns).rows()} == {
        track: row for track, row in tracks.items() if row[0]
    }
    assert usage.gaps["idle_ns"].sum() == usage.contexts["idle_ns"].sum()
    assert usage.launchers["zones"].to_numpy().max(initial=0) <= figures(work)[0]


@given(zone_lists(incomplete=False), budgets)
def test_work_counts_once_for_each_name_on_its_launchers_stack(tmp_path_factory, zones, budget):
    with build(tmp_path_factory.mktemp("gpu") / "t.zones", zones, budget) as trace:
        rows = {row["id"]: row for row in trace.search(stack=True).to_dicts()}
        found = column(trace.gpu().launchers, "name", "gpu_ns")
        tree = trace.flame(kind="gpu", under_launch=True)

    def path(id):
        return () if id is None else (*path(rows[id]["parent_id"]), rows[id]["name"])

    by_name, by_path = Counter(), Counter()
    for row in rows.values():
        outermost = row
        while outermost["parent_id"] is not None:
            outermost = rows[outermost["parent_id"]]
        launch = path(outermost.get("launcher_id"))
        assert tuple(row["stack"]) == (*launch, *path(row["id"]))
        if row["kind"] == "gpu":
            by_name.update(dict.fromkeys(launch or ["(no launcher)"], row["self_ns"]))
            by_path[*(launch or ["(no launcher)"]), *path(row["id"])] += row["self_ns"]
    assert found == by_name
    assert {tuple(names): own for names, own in tree.select("path", "self_ns").rows()} == by_path


def test_annotations_and_waits_are_not_busy_time(tmp_path):
    zones = [
        kernel("range", 0, 100, role="annotation"),
        kernel("a", 10, 20),
        kernel("sync", 30, 40, role="wait"),
        kernel("b", 70, 10),
    ]
    with build(tmp_path / "t.zones", zones) as trace:
        assert trace.gpu().contexts.select("span_ns", "busy_ns", "idle_ns").rows() == [(70, 30, 40)]


def test_a_gap_names_the_loader_not_its_small_parts_nor_the_step(tmp_path):
    zones = [
        Zone("profiler", 0, 5000, role="profiler"),
        Zone("step", 0, 2000),
        Zone("launch", 0, 10, link=1),
        Zone("loader", 100, 900),
        *(Zone("decode", start, 40) for start in range(100, 500, 50)),
        Zone("<built-in function sleep>", 500, 500),
        Zone("launch", 1090, 10, link=2),
        Zone("elsewhere", 0, 5000, track="other"),
        kernel("k", 20, 80, link=1),
        kernel("k", 1100, 50, link=2),
    ]
    with build(tmp_path / "t.zones", zones) as trace:
        gaps = trace.gpu().gaps
    assert gaps.rows() == [("loader", 900, "<built-in function sleep>", 500), ("step", 100, None, None)]


@pytest.mark.parametrize("folder", ["", "/usr/lib/python3.12/"])
def test_a_gap_in_pythons_own_library_names_its_caller(tmp_path, folder):
    frames = [("next", "torch/utils/data/dataloader.py"), ("poll", f"{folder}multiprocessing/connection.py")]
    with zonestore.Writer(tmp_path / "t.zones") as out:
        main, stream = out.context("python").track("main"), out.context("GPU", kind="gpu").track("stream")
        for name, file in [*frames, ("select", f"{folder}selectors.py")]:
            main.add(name, 100, 900, file=file)
        for start in (0, 1000):
            stream.add("k", start, 100)
    with zonestore.open(tmp_path / "t.zones") as trace:
        assert trace.gpu().gaps.rows() == [("next", 900, "select", 900)]


def test_a_window_keeps_the_idle_time_at_its_edges(tmp_path, cli):
    zones = [
        Zone("launch", 0, 10, link=1),
        Zone("loader", 100, 800),
        Zone("<built-in function sleep>", 100, 800),
        Zone("launch", 900, 10, link=2),
        kernel("k", 20, 80, link=1),
        kernel("k", 1000, 50, link=2),
    ]
    with build(tmp_path / "t.zones", zones) as trace:
        usage = trace.gpu(since=400, until=2000)
    assert usage.contexts.select("zones", "span_ns", "busy_ns").rows() == [(1, 650, 50)]
    assert usage.tracks["host_wait_ns"].to_list() == [600]
    assert column(usage.gaps, "host_zone", "idle_ns") == {"loader": 500, "(no zone)": 100}
    idle = cli("gpu", tmp_path / "t.zones", "--since", "200ns", "--until", "500ns").out
    assert "idle 300 ns" in idle
    assert "loader" in idle


def test_a_stall_by_the_profiler_is_named_as_the_call_of_no_zone(tmp_path, cli):
    zones = [
        Zone("recording", 0, 5000, role="profiler"),
        Zone("launch", 0, 10, link=1),
        Zone("flush", 200, 700, role="profiler"),
        kernel("k", 20, 80, link=1),
        kernel("k", 1000, 50, link=1),
    ]
    with build(tmp_path / "t.zones", zones) as trace:
        assert trace.gpu().gaps.rows() == [("(no zone)", 900, "flush", 700)]
    assert cli("gpu", tmp_path / "t.zones", "--table", "gaps").out.splitlines()[0].endswith("call time")


def test_a_thread_that_rests_leaves_its_gaps_to_the_other_that_launches(tmp_path):
    zones = [
        Zone("forward, op_id = 1", 0, 10, link=1),
        Zone("forward, op_id = 2", 20, 130),
        Zone("backward", 150, 750),
        Zone("tiny", 300, 10, track="autograd"),
        Zone("MmBackward", 700, 150, track="autograd"),
        Zone("MmBackward", 1000, 10, track="autograd", link=2),
        kernel("k", 5, 45, link=1),
        kernel("k", 1050, 50, link=2),
    ]
    with build(tmp_path / "t.zones", zones) as trace:
        gaps = column(trace.gpu().gaps, "host_zone", "idle_ns")
    assert gaps == {"backward": 600, "MmBackward": 150, "(no zone)": 150, "forward": 100}


def test_a_filter_chooses_what_is_reported_and_not_what_it_is_measured_against(tmp_path):
    with zonestore.Writer(tmp_path / "t.zones") as out:
        gpu = out.context("GPU", kind="gpu")
        compute, network = gpu.track("compute"), gpu.track("network")
        compute.add("gemm", 0, 100)
        compute.add("gemm", 300, 100)
        network.add("ncclDevKernel_AllReduce", 60, 100)
    with zonestore.open(tmp_path / "t.zones") as trace:
        usage = trace.gpu(match="AllReduce")
    columns = "zones", "span_ns", "busy_ns", "idle_ns", "compute_ns", "hidden_communication_ns"
    assert usage.contexts.select(columns).rows() == [(1, 400, 100, 140, 0, 40)]
    assert usage.tracks["name"].to_list() == ["network"]


def test_a_frame_takes_its_work_whole_and_the_frames_share_out_the_idle_time(tmp_path):
    zones = [Zone("launch", 10 + 100 * frame, 5, link=frame) for frame in range(3)]
    zones += [kernel("k", 50, 200, link=0), kernel("k", 260, 200, link=1), kernel("k", 500, 10, link=2)]
    with build(tmp_path / "t.zones", zones, frames=[(n, 100 * n, 100 * n + 100) for n in range(3)]) as trace:
        found = [trace.gpu(frame=frame).contexts.select("zones", "busy_ns", "idle_ns").row(0) for frame in range(3)]
    assert found == [(1, 200, 0), (1, 200, 10), (1, 10, 40)]


def test_what_only_launches_can_tell_is_null_without_them(tmp_path):
    with build(tmp_path / "t.zones", [kernel("a", 0, 10), kernel("b", 50, 10)]) as trace:
        usage = trace.gpu()
    assert usage.tracks.select("idle_ns", "host_wait_ns", "kernel_wait_ns").rows() == [(40, None, None)]
    assert usage.contexts["shorter_than_launch"].to_list() == [None]


def test_a_kernel_of_a_graph_is_not_shorter_than_its_launch(tmp_path):
    zones = [Zone("cudaGraphLaunch", 0, 100, link=1), Zone("cudaLaunchKernel", 100, 100, link=2)]
    zones += [kernel("k", 50, 5, link=1), kernel("k", 60, 5, link=1), kernel("k", 250, 5, link=2)]
    with build(tmp_path / "t.zones", zones) as trace:
        assert trace.gpu().contexts["shorter_than_launch"].to_list() == [1]


def test_work_that_is_still_queued_when_the_host_ends_is_no_suspect(tmp_path):
    second = 10**9
    zones = [Zone("launch", 0, 1000, link=1), *(kernel("short", 10 * n, 10, link=1) for n in range(9))]
    zones += [kernel("long", 100 + 3 * second * n, 3 * second, link=1) for n in range(2)]
    with build(tmp_path / "t.zones", zones) as trace:
        usage = trace.gpu()
    assert (usage.suspects.height, usage.contexts["busy_ns"][0]) == (0, 6 * second + 90)


def test_a_table_shows_the_gpu_time_under_each_launching_zone(tmp_path, cli):
    zones = [
        Zone("step", 0, 50),
        Zone("launch", 0, 10, link=1),
        kernel("a", 20, 80, link=1),
        kernel("b", 100, 7, link=1),
    ]
    build(tmp_path / "t.zones", zones).close()
    lines = cli("flame", tmp_path / "t.zones", "--kind", "gpu", "--under-launch").out.splitlines()
    assert lines[1].split()[2:] == ["87", "ns", "-", "-", "step"]


def test_impossible_times_are_flagged(tmp_path, cli):
    ms = 10**6
    zones = [
        Zone("launch", 10 * ms, ms, link=1),
        Zone("main", 0, 20 * ms),
        kernel("early", 2 * ms, ms, link=1),
        kernel("fine", 12 * ms, ms, link=1),
        kernel("endless", 14 * ms, 10**14, link=1),
    ]
    build(tmp_path / "t.zones", zones).close()
    outcome = cli("gpu", tmp_path / "t.zones", "--format", "json")
    assert outcome.json["contexts"][0]["busy_ns"] == 2 * ms
    assert [(row["count"], row["counted"]) for row in outcome.json["suspects"]] == [(1, False), (1, True)]
    assert "left out" in outcome.err
    assert "before their launch" in outcome.err


def test_a_trace_without_gpu_zones_gets_a_plain_message(tmp_path, cli):
    build(tmp_path / "t.zones", [Zone("a", 0, 1)]).close()
    outcome = cli("gpu", tmp_path / "t.zones")
    assert (outcome.status, outcome.out) == (0, "")
    assert "has no GPU zones" in outcome.err


@needs_corpus
def test_the_figures_of_holistic_trace_analysis_are_reproduced():
    reference = json.loads((CORPUS / "chrome/hta_reference.json").read_text())["all_steps"]
    with zonestore.open(CORPUS / "chrome/kineto-two-ranks") as trace:
        usage = trace.gpu()
    ranks = {row["rank"]: row for row in usage.contexts.to_dicts()}
    names = {"kernel_time": "span_ns", "idle_time": "idle_ns", "compute_time": "compute_ns"}
    names |= {"overlap": "hidden_communication_ns", "communication": "communication_ns"}
    for row in reference["temporal_breakdown"] + reference["overlap_terms_recomputed"]:
        for theirs, ours in names.items():
            assert f"{theirs}(us)" not in row or ranks[row["rank"]][ours] == row[f"{theirs}(us)"] * 1000
    tracks = {(row["context"], row["name"].split()[-1]): row for row in usage.tracks.to_dicts()}
    for row in reference["idle_time_breakdown"]:
        track = tracks[ranks[row["rank"]]["name"], str(row["stream"])]
        assert track[row["idle_category"].removesuffix("_wait") + "_wait_ns"] == row["idle_time"] * 1000


@needs_corpus
def test_gpu_time_per_operator_equals_pytorchs_own():
    averages = json.loads((CORPUS / "pytorch/train_base.key_averages.json").read_text())
    with zonestore.open(CORPUS / "pytorch/train_base.pt.trace.json.gz") as trace:
        found = column(trace.gpu().launchers, "name", "gpu_ns")
        recursive = {path[-1] for path in trace.flame()["path"].to_list() if path[-1] in path[:-1]}
    operators = [
        row
        for row in averages
        if row["device"] == "CPU"
        and row["name"] not in recursive
        # PyTorch gives API calls nothing, and a range nothing of what the autograd thread launches for it.
        and not row["name"].startswith(("cu", "ProfilerStep", "backward"))
    ]
    assert len(operators) > 100
    assert {row["name"]: found.get(row["name"], 0) for row in operators} == {
        row["name"]: round(row["device_total_us"] * 1000) for row in operators
    }


@needs_corpus
def test_the_slow_loader_is_the_first_gap():
    with zonestore.open(CORPUS / "pytorch/train_slow_loader.pt.trace.json.gz") as trace:
        assert trace.gpu().gaps["host_zone"][0] == "load_batch"
        assert trace.gpu(frame=5).gaps["host_zone"][0] == "load_batch"


def in_small_batches(gaps_a_pass=1):
    stack = ExitStack()
    stack.enter_context(mock.patch.object(gpu_work, "_SIZES", Sizes(run_bytes=100, piece_rows=2, piece_bytes=1000)))
    stack.enter_context(mock.patch.object(gaps, "_GAPS_A_PASS", gaps_a_pass))
    stack.enter_context(mock.patch.object(activity, "_EDGES_A_ROUND", 2))
    return stack


@given(zone_lists(as_imported=True), st.sampled_from([{}, {"name": "a"}, {"since": 9, "until": 30}, {"frame": 1}]))
def test_the_size_of_its_batches_changes_nothing(tmp_path_factory, zones, filters):
    zones = [*zones, Zone("main", 0, 1), *(kernel("far", 10**12 + n, 1) for n in range(len(zones) % 3))]
    with build(tmp_path_factory.mktemp("gpu") / "t.zones", zones, TINY, frames=[(1, 5, 25)]) as trace:
        whole, delays = trace.gpu(**filters), trace.search(kind="gpu", role="work", where="complete=true")
        for gaps_a_pass in (1, 1000):
            with in_small_batches(gaps_a_pass):
                pieces = trace.gpu(**filters)
            for name, table in vars(whole).items():
                assert getattr(pieces, name).equals(table), name
    if not filters and whole.suspects.is_empty() and (known := sorted(delays["launch_delay_ns"].drop_nulls())):
        ranked = pieces.contexts.select("median_launch_delay_ns", "max_launch_delay_ns").row(0)
        assert ranked == (known[(len(known) - 1) // 2], known[-1])
