import gzip
import json
from collections import Counter, defaultdict
from decimal import Decimal
from itertools import combinations

import pyarrow as pa
import pytest
import zstandard
from building import Zone, budgets, build, importing, zone_lists
from expected import SAMPLES
from hypothesis import given
from hypothesis import strategies as st

import zonestore
from zonestore.ingest import Nesting
from zonestore.model.times import LOST, NO_START, OPEN

EPOCH_NS = 1_700_000_000_123_456_789
TRAINING = SAMPLES.parents[1] / "examples/train.pt.trace.json.gz"


@pytest.fixture
def through_json(tmp_path):
    def through(trace):
        trace.save(tmp_path / "out.json")
        return zonestore.open(tmp_path / "out.json", strict=True)

    return through


def rows(trace, *columns):
    return Counter(trace.scan().select(columns).collect().rows())


def assert_viewers_lose_nothing(path):
    """Strict JSON, no negative time, and on each thread zones that are apart or nest, the outer one first."""
    threads = defaultdict(list)
    for event in json.loads(path.read_bytes(), parse_float=Decimal)["traceEvents"]:
        if event["ph"] in "XB":
            assert event["ts"] >= 0
            end = event["ts"] + event["dur"] if event["ph"] == "X" else Decimal("inf")
            threads[event["pid"], event["tid"]].append((event["ts"], end))
    for intervals in threads.values():
        for (start, end), (later_start, later_end) in combinations(intervals, 2):
            assert start <= later_start
            assert later_end <= end or end <= later_start


@given(
    st.sampled_from([0, EPOCH_NS]).flatmap(lambda base: zone_lists(base=base, names=["", "a", '"\\\n\0\N{ROCKET}'])),
    budgets,
)
def test_any_zones_come_back(tmp_path, through_json, zones, budget):
    trace = build(tmp_path / "in.zones", zones, budget)
    back = through_json(trace)
    assert rows(back, "kind", "track", "name", "start_ns", "duration_ns") == Counter(
        (zone.kind, zone.track, zone.name, zone.start, zone.duration if zone.complete else None) for zone in zones
    )
    assert Counter(back.search().select("start_ns", "args").rows()) == Counter(
        (zone.start, zone.args and json.dumps(zone.args, separators=(",", ":"))) for zone in zones
    )
    assert back.info()["linked"] == trace.info()["linked"]
    assert_viewers_lose_nothing(tmp_path / "out.json")


@given(st.lists(st.tuples(st.integers(0, 30), st.integers(1, 20)), min_size=1, max_size=30))
def test_concurrent_kernels_take_as_few_threads_as_they_need(tmp_path, through_json, intervals):
    kernels = [Zone("k", start, duration, kind="gpu", leaf=True) for start, duration in intervals]
    back = through_json(build(tmp_path / "in.zones", kernels))
    assert len(rows(back, "lane_id")) == max(sum(k.start <= ns < k.end for k in kernels) for ns in range(50))
    assert (len(back.tracks), rows(back, "depth")) == (1, {(0,): len(kernels)})


def test_a_stated_tree_that_breaks_the_rules_of_time_is_spread(tmp_path, through_json):
    with importing(tmp_path / "in.zones") as ingest:
        lane = ingest.lane(ingest.track(ingest.context("GPU", "gpu"), "queue"), Nesting.STATED)
        ingest.add_labels(["pass", "early", "late", "unstarted", "inner"])
        ingest.stream_zones(lane.id, [0, 1, 2, 3, 4], [10, 5, 15, NO_START, 30], [10, 7, 9, LOST, 1], [0, 1, 1, 0, 1])
    back = through_json(zonestore.open(tmp_path / "in.zones"))
    assert set(rows(back, "name", "duration_ns")) == {("pass", 10), ("early", 7), ("late", 9), ("inner", 1)}
    assert_viewers_lose_nothing(tmp_path / "out.json")


def test_a_begin_shares_its_thread_and_start_with_no_complete_event(tmp_path):
    zones = [Zone("main", 0, OPEN), Zone("loop", 0, OPEN), Zone("first", 0, 5), Zone("later", 9, 5)]
    build(tmp_path / "in.zones", zones).save(tmp_path / "out.json")
    tids = {event["name"]: event["tid"] for event in json.loads((tmp_path / "out.json").read_bytes())["traceEvents"]}
    assert tids["main"] == tids["loop"] == tids["later"] != tids["first"]


def test_a_pytorch_trace_keeps_its_stacks_frames_and_facts(through_json):
    trace = zonestore.open(TRAINING)
    back = through_json(trace)
    columns = "kind context track name category role start_ns duration_ns file line function activity stream args"
    assert rows(back, *columns.split()) == rows(trace, *columns.split())
    assert back.frames["number", "start_ns", "end_ns"].equals(trace.frames["number", "start_ns", "end_ns"])
    assert dict(back.gpu().launchers.select("name", "gpu_ns").rows()) == dict(
        trace.gpu().launchers.select("name", "gpu_ns").rows()
    )
    facts = [[(c.name, c.host, c.rank, c.api, c.epoch_ns, c.tracks) for c in t.contexts] for t in (back, trace)]
    assert facts[0] == facts[1]


def test_a_capture_keeps_its_source_locations(through_json):
    trace = zonestore.open(SAMPLES / "tracy/rich-0.14.0.tracy").filter(kind="cpu")
    columns = ("track", "name", "start_ns", "duration_ns", "file", "line", "function")
    assert rows(through_json(trace), *columns) == rows(trace, *columns)


@pytest.mark.parametrize(
    ("suffix", "decompress"), [(".gz", gzip.decompress), (".zst", lambda data: zstandard.decompress(data, 1 << 24))]
)
def test_the_suffix_compresses(tmp_path, suffix, decompress):
    trace = build(tmp_path / "in.zones", [Zone("a", 1, 2)])
    for name in ("out.json", f"out.json{suffix}"):
        trace.save(tmp_path / name)
    assert decompress((tmp_path / f"out.json{suffix}").read_bytes()) == (tmp_path / "out.json").read_bytes()


def test_recordings_on_distant_clocks_each_start_at_the_origin(tmp_path, through_json):
    for name, start in (("a", 7), ("b", EPOCH_NS)):
        build(tmp_path / f"{name}.zones", [Zone(name, start, 3)])
    back = through_json(zonestore.open([tmp_path / "a.zones", tmp_path / "b.zones"]))
    assert set(rows(back, "name", "start_ns", "duration_ns")) == {("a", 7, 3), ("b", 7, 3)}


def test_one_note_says_what_is_left_out(tmp_path, cli):
    with zonestore.Writer(tmp_path / "in.zones") as out:
        out.context("CPU", extensions={"sizes": pa.list_(pa.int64())}).track("main").add("a", 0, 1, sizes=[1, 2])
    outcome = cli("convert", tmp_path / "in.zones", tmp_path / "out.json")
    assert (outcome.status, outcome.err.count("\n")) == (0, 1)
    assert "cannot hold them: the column sizes" in outcome.err
