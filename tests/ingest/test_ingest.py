import json
from collections import Counter

import numpy as np
import polars as pl
import pyarrow as pa
import pytest
from building import TINY, Zone, budgets, build, importing
from hypothesis import given
from hypothesis import strategies as st

import zonestore
from zonestore.ingest import ANY_LANE, Nesting, limits
from zonestore.model.times import NO_START, OPEN


def lane_of(ingest, kind="cpu", nesting=Nesting.CONTAINED, **facts):
    return ingest.lane(ingest.track(ingest.context(kind, kind, **facts), "track"), nesting).id


edges = st.lists(st.tuples(st.integers(0, 1), st.integers(0, 20), st.booleans(), st.integers(-1, 2)), max_size=30)


@given(edges, budgets)
def test_an_end_closes_the_innermost_begin_of_its_name_or_else_of_all(tmp_path_factory, edges, budget):
    zones, strays, stacks = [], 0, {0: [], 1: []}
    for number, (lane, time, is_end, name) in sorted(enumerate(edges), key=lambda edge: edge[1][1]):
        if not is_end:
            stacks[lane].append((number, time, name))
        elif not stacks[lane]:
            strays += 1
        else:
            begin = ([b for b in stacks[lane] if name >= 0 and b[2] == name] or stacks[lane])[-1]
            stacks[lane].remove(begin)
            zones.append((begin[1], time - begin[1], (begin[0], number)))
    zones += [(time, None, (number,)) for stack in stacks.values() for number, time, _ in stack]

    path = tmp_path_factory.mktemp("edges") / "t.zones"
    with importing(path, budget) as ingest:
        lane_of(ingest), lane_of(ingest), ingest.add_labels("zone")
        for number, (lane, time, is_end, name) in enumerate(edges):
            ingest.add_edges(lane, 0, time, is_end, match=name, args=json.dumps({str(is_end): number}))
    with zonestore.open(path) as trace:
        rows = trace.search().select("start_ns", "duration_ns", "args").rows()
        assert sum(w.count for w in trace.warnings if w.code == "end_without_begin") == strays
    assert Counter((start, length, tuple(json.loads(args).values())) for start, length, args in rows) == Counter(zones)


@pytest.mark.parametrize("budget", [limits.Budget(group_rows=700, sort_bytes=20_000), limits.DEFAULT])
def test_five_thousand_levels_added_in_reverse_survive(tmp_path, budget):
    levels = np.arange(5000)
    with importing(tmp_path / "t.zones", budget) as ingest:
        lane, label = lane_of(ingest), ingest.add_labels("f")
        for piece in np.split(levels[::-1], 20):
            ingest.add_zones(lane, label, piece.copy(), 10_000 - 2 * piece)
    with zonestore.open(tmp_path / "t.zones") as trace:
        found = trace.search()
        assert trace.ancestors(4999)["id"].to_list() == list(range(4999))
        assert trace.flame().height == 1000
        assert trace.flame()["self_ns"].sum() == trace.flame(inverted=True)["self_ns"].sum() == 10_000
    assert found["depth"].to_list() == list(levels)
    assert set(found["self_ns"]) == {2}


def test_a_stated_tree_is_kept_whatever_the_times_say(tmp_path):
    with importing(tmp_path / "t.zones", TINY) as ingest:
        lane = lane_of(ingest, "gpu", Nesting.STATED)
        ingest.add_labels(list("abcde"))
        ingest.stream_zones(lane, [0, 1, 2, 3, 4], [10, 40, 5, NO_START, 12], [50, 100, 10, OPEN, 3], [0, 1, 1, 0, 1])
    with zonestore.open(tmp_path / "t.zones") as trace:
        found = trace.search().sort("id").select("parent_id", "start_ns", "self_ns", "complete").rows()
    assert found == [
        (None, 10, 25, True),
        (0, 40, 100, True),
        (0, 5, 10, True),
        (None, None, None, False),
        (3, 12, 3, True),
    ]


@pytest.mark.parametrize("budget", [TINY, limits.DEFAULT])
def test_a_launcher_is_found_by_lane_and_time(tmp_path, budget):
    with importing(tmp_path / "t.zones", budget) as ingest:
        first, second, gpu = lane_of(ingest), lane_of(ingest), lane_of(ingest, "gpu")
        ingest.add_labels("zone")
        ingest.add_zones([first] * 5 + [second], 0, [0, 10, 20, 30, 32, 21], [100, 5, 5, 10, 2, 3])
        ingest.add_zones(
            gpu,
            0,
            [200, 201, 202, 203, 204, 205],
            1,
            launch_lane=[first, first, first, second, ANY_LANE, ANY_LANE],
            launch_ns=[33, 36, 90, 33, 21, 22],
        )
    with zonestore.open(tmp_path / "t.zones") as trace:
        assert trace.search(kind="gpu")["launcher_id"].to_list() == [4, 3, 0, None, 5, None]


def test_a_log_has_counts_and_order_but_no_times(tmp_path):
    with importing(tmp_path / "t.zones") as ingest:
        lane = lane_of(ingest, timed=False)
        ingest.add_zones(lane, ingest.add_labels("call"), [9, 1, 2], [OPEN, 3, 1])
    with zonestore.open(tmp_path / "t.zones") as trace:
        trace.filter(name="call").save(tmp_path / "copy.zones")
    for name in ("t.zones", "copy.zones"):
        with zonestore.open(tmp_path / name) as trace:
            assert trace.stats(percentiles=50).rows() == [("cpu", "call", 2, *[None] * 7, "work", True, None)]
            found = trace.search().select("sequence", "depth", "complete", "start_ns").rows()
            assert found == [(1, 0, True, None), (2, 1, True, None), (9, 0, False, None)]


def test_times_that_no_clock_gives_make_a_zone_incomplete(tmp_path):
    zones = [Zone("from 1970", 0, 17 * 10**17), Zone("far", 2**63 - 1, 5), Zone("backwards", 5, -9), Zone("ok", 1, 2)]
    with build(tmp_path / "t.zones", zones) as trace:
        assert trace.stats()["name"].to_list() == ["ok"]
        assert {w.code: w.count for w in trace.warnings} == {"impossible_time": 2, "negative_duration": 1}


def test_only_a_contexts_own_extensions_are_shown(tmp_path):
    with importing(tmp_path / "t.zones") as ingest:
        cpu = lane_of(ingest, extensions=[pa.field("bytes", pa.uint64())])
        gpu = lane_of(ingest, "gpu", extensions=[pa.field("occupancy", pa.float32())])
        ingest.add_zones(cpu, ingest.add_labels("a"), 0, 1, bytes=2**64 - 1)
        ingest.add_zones(gpu, 0, 0, 1, occupancy=0.5)
    with zonestore.open(tmp_path / "t.zones") as trace:
        assert trace.filter(kind="cpu").schema.names == [*zonestore.ZoneEvent.names, "bytes"]
        assert "bytes" not in trace.filter(kind="gpu").schema.names
        assert trace.scan().select("bytes", "occupancy").collect().rows() == [(2**64 - 1, None), (None, 0.5)]
        assert trace.search(where="occupancy>=0.5")["kind"].to_list() == ["gpu"]
        assert trace.search(where=f"bytes={2**64 - 1}")["kind"].to_list() == ["cpu"]
        assert trace.stats(by="occupancy").schema["occupancy"] == pl.Float32
