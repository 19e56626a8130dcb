"""Time is counted once: every grouping, view and export adds up to the same, on any trace."""

from collections import Counter

import polars as pl
import pytest
from building import Zone, budgets, build, zone_lists
from expected import CORPUS, GPT, readable_inputs, short_name
from hypothesis import given, settings
from sweeps import one_in

import zonestore
from zonestore.analysis.report import report
from zonestore.query.filters import select

TRAIN = "examples/train.pt.trace.json.gz"
KEYS = ["context", "track", "frame", "category", "depth", "op,shape", "phase,direction", "module", "kernel_class"]
needs_shared = pytest.mark.skipif(not GPT.exists(), reason="the corpus is absent")


def by_kind(table):
    return +Counter(dict(table.group_by("kind").agg(pl.sum("self_ns")).rows()))


def check_sums(trace, folder):
    """Returns the self time of each kind, on which all views agree."""
    whole = by_kind(trace.stats().filter("counted"))
    for key in KEYS:
        assert by_kind(trace.stats(by=key)) == whole, key
    for shape in ("inverted", "under_launch", "under_forward", "group_names"):
        assert by_kind(trace.flame(**{shape: True})) == whole, shape
    assert trace.gpu().launchers["direct_gpu_ns"].sum() == whole["gpu"]

    trace.save(folder / "out.folded")
    lines = [line.rsplit(" ", 1) for line in (folder / "out.folded").read_text().split("\n")[:-1]]
    assert sum(int(weight) for _, weight in lines) == whole.total()
    if len(whole) == 2:
        assert sum(int(weight) for path, weight in lines if path.startswith("gpu;")) == whole["gpu"]

    for (kind, _, _), pruned in report(trace._dataset, select()).scopes[0].trees.items():
        assert pruned.whole == whole[kind]
    return whole


def lane_nestings(part):
    return part.store.table("lanes")["nesting"].to_pylist()


def check_threads(trace):
    """No thread has more time than its span."""
    zones = trace.scan().filter(pl.col("kind") == "cpu", pl.col("duration_ns").is_not_null())
    ends = pl.col("start_ns") + pl.col("duration_ns")
    spans = dict(zones.group_by("lane_id").agg(ends.max() - pl.min("start_ns")).collect().rows())
    nestings = [n for lanes in trace._dataset.map(lane_nestings) for n in lanes]
    for lane, total, own in trace.stats(by="lane_id", kind="cpu").select("lane_id", "total_ns", "self_ns").rows():
        assert nestings[lane] == "concurrent" or own <= total <= spans[lane]


def counted_self_times(zones):
    """By kind. The waits of a thread that does little else, and is not the busiest, do not count."""
    times = Counter()
    for zone in (zone for zone in zones if zone.complete and zone.is_counted):
        times[zone.kind, zone.track, zone.role] += zone.clipped()[1]
    busiest = max(times["cpu", track, "work"] for track in ("main", "other"))
    expected = Counter()
    for (kind, track, role), ns in times.items():
        working = times[kind, track, "work"]
        expected[kind] += 0 if role == "wait" and ns > 9 * working and working < busiest else ns
    return expected


@settings(max_examples=20)
@given(zones=zone_lists(as_imported=True), budget=budgets)
def test_all_views_add_up_to_the_self_time_of_the_counted_zones(tmp_path, zones, budget):
    expected = counted_self_times(zones)
    with build(tmp_path / "t.zones", zones, budget, frames=[(1, 0, 20)]) as trace:
        assert check_sums(trace, tmp_path) == expected
        check_threads(trace)


@pytest.mark.parametrize("path", [*one_in(3, readable_inputs()), *sorted(GPT.glob("train_*.gz"))], ids=short_name)
def test_all_views_of_a_real_trace_agree(path, tmp_path):
    with zonestore.open(path) as trace:
        if trace.stats()["total_ns"].is_not_null().any():
            check_sums(trace, tmp_path)
            check_threads(trace)


def test_a_zone_that_is_not_counted_keeps_its_row_and_enters_no_sum(tmp_path):
    zones = [
        Zone("forward", 0, 90, kind="gpu", role="annotation"),
        Zone("gemm", 10, 20, kind="gpu", leaf=True),
        Zone("sync", 0, 70, "other", "gpu", leaf=True, role="wait"),
    ]
    trace = build(tmp_path / "t.zones", zones)
    assert trace.stats().select("name", "role").rows() == [
        ("gemm", "work"),
        ("forward", "annotation"),
        ("sync", "wait"),
    ]
    assert trace.stats(by="context")["total_ns"].item() == 20
    assert trace.flame().select("path", "total_ns", "self_ns").rows() == [
        (["forward"], 20, 0),
        (["forward", "gemm"], 20, 20),
    ]
    assert trace.stats(by="role")["total_ns"].to_list() == [90, 70, 20]
    assert trace.stats(by="context", role="wait")["total_ns"].item() == 70
    assert trace.stats(by="context", name="forward")["total_ns"].item() == 90


def test_a_moment_belongs_to_the_zone_that_started_last(tmp_path):
    trace = build(tmp_path / "t.zones", [Zone("enter", 0, 30), Zone("range", 20, 50)])
    assert trace.search().select("duration_ns", "self_ns").rows() == [(30, 20), (50, 50)]
    assert trace.stats(by="track").select("total_ns", "sum_ns").rows() == [(70, 80)]


def test_a_name_on_both_kinds_is_two_nodes(tmp_path):
    trace = build(tmp_path / "t.zones", [Zone("blur", 0, 100), Zone("blur", 0, 3000, kind="gpu")])
    assert sorted(trace.flame().select("kind", "total_ns").rows()) == [("cpu", 100), ("gpu", 3000)]


def test_a_window_holds_a_zone_of_no_length_at_its_start_but_not_at_its_end(tmp_path):
    trace = build(tmp_path / "t.zones", [Zone(name, start, 0) for name, start in (("a", 0), ("b", 5), ("c", 9))])
    assert trace.search(since=5, until=9)["name"].to_list() == ["b"]


def test_the_sample_has_its_true_times():
    with zonestore.open(TRAIN, strict=True) as trace:
        assert round(trace.stats(kind="gpu", by="context")["total_ns"].item(), -4) == 9_710_000
        assert [round(ns, -4) for ns in trace.stats(kind="gpu", by="frame")["total_ns"]] == [4_860_000] * 2
        assert trace.stats(by="track")["total_ns"].max() < 54_100_000
        assert trace.flame()["path"][0].to_list() == ["torch_runs.py(79): <module>"]
        assert trace.search(where="args.grid[0]>100").height == 222


@needs_shared
def test_recursion_is_counted_once():
    with zonestore.open(CORPUS / "chrome/viztracer.json.gz") as trace:
        assert trace.stats(match="^fib ").select("total_ns", "sum_ns").rows() == [(237_259, 1_144_254)]
