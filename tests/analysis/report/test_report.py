"""The figures that only a report has, against the zones themselves."""

from collections import Counter
from unittest import mock

import pytest
from building import budgets, build, zone_lists
from hypothesis import given, settings
from hypothesis import strategies as st

import zonestore
from zonestore.analysis.axis import Axis
from zonestore.analysis.report import report, timeline
from zonestore.query.filters import select
from zonestore.query.query import Query


@settings(max_examples=25)
@given(zones=zone_lists(), budget=budgets)
def test_each_name_has_its_histogram_slots_and_longest_zones(tmp_path_factory, zones, budget):
    with build(tmp_path_factory.mktemp("report") / "t.zones", zones, budget) as trace:
        found, origin = report(trace._dataset, select()), trace.origin_ns
    axis, seen = found.axis, set()
    for group in found.names.values():
        spreads, longest = group.spreads, iter(group.spreads.longest.to_pylist())
        for at, row in enumerate(group.rows.take(group.charted).to_pylist()):
            seen.add(key := (row["kind"], row["name"]))
            own = [zone for zone in zones if zone.complete and (zone.kind, zone.name) == key]
            edges = spreads.edges_ns[at].tolist()
            bins = Counter(sum(edge <= zone.duration for edge in edges) - 1 for zone in own)
            assert spreads.counts[at].tolist() == [bins[number] for number in range(len(edges) - 1)]
            slots = [[] for _ in range(axis.slots)]
            for zone in own:
                slots[min((zone.start - origin - axis.since_ns) // axis.step_ns, axis.slots - 1)].append(zone.duration)
            assert spreads.started[at].tolist() == [len(slot) for slot in slots]
            assert spreads.max_ns[at].tolist() == [max(slot, default=0) for slot in slots]
            durations = sorted((zone.duration for zone in own), reverse=True)[:5]
            assert [next(longest)["duration_ns"] for _ in durations] == durations
    assert seen == {(zone.kind, zone.name) for zone in zones if zone.complete}


@settings(max_examples=25)
@given(zones=zone_lists(incomplete=False), budget=budgets, since=st.integers(0, 30), length=st.integers(1, 100))
def test_activity_is_the_union_of_a_tracks_zones_in_the_window(tmp_path_factory, zones, budget, since, length):
    with build(tmp_path_factory.mktemp("report") / "t.zones", zones, budget) as trace:
        found, origin = report(trace._dataset, select(since=since, until=since + length)), trace.origin_ns
    expected = {}
    for zone in zones:
        if times := set(range(zone.start - origin, zone.end - origin)) & set(range(since, since + length)):
            expected.setdefault((zone.kind, zone.track), set()).update(times)
    assert found.activity_axis.step_ns == 1
    first = found.activity_axis.since_ns
    assert {(t.kind, t.track): set((t.working_ns.nonzero()[0] + first).tolist()) for t in found.activity} == expected


@settings(max_examples=25)
@given(zones=zone_lists(), most=st.integers(1, 3))
def test_a_first_pass_over_many_threads_finds_the_same_most_active(tmp_path_factory, zones, most):
    def activity():
        tracks, left_out = timeline.activity(dataset, query, Axis(0, 120, 7), most)
        return [(one.context, one.track, one.working_ns.tolist()) for one in tracks], left_out

    with build(tmp_path_factory.mktemp("report") / "t.zones", zones) as trace:
        query = Query.of(dataset := trace._dataset, select())
        with mock.patch.object(timeline, "_LANES_WORTH_A_PASS", 0):
            in_two_passes = activity()
        assert in_two_passes == activity()


@pytest.mark.parametrize("lanes_worth_a_pass", [0, 2000])
def test_no_context_takes_the_places_of_the_others_and_its_main_thread_keeps_one(tmp_path, lanes_worth_a_pass):
    with zonestore.Writer(tmp_path / "t.zones") as out:
        browser, renderer = out.context("browser"), out.context("renderer")
        for number in range(8):
            browser.track(f"request {number}").add("load", 0, 90_000 + number)
        main = browser.track("browser main")
        main.add("task", 0, 10)
        main.add("task", 20, 10)
        renderer.track("renderer main").add("task", 0, 5)
    with zonestore.open(tmp_path / "t.zones") as trace:
        query = Query.of(dataset := trace._dataset, select())
        with mock.patch.object(timeline, "_LANES_WORTH_A_PASS", lanes_worth_a_pass):
            tracks, left_out = timeline.activity(dataset, query, Axis(0, 100_000, 7), 4)
    assert [one.track for one in tracks] == ["request 7", "request 6", "browser main", "renderer main"]
    assert +left_out == {"browser": 6}
