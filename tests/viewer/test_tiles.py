"""What the timeline is given to draw, against `search`."""

from collections import Counter, defaultdict
from contextlib import contextmanager
from itertools import pairwise
from unittest import mock

import layered
import numpy as np
import pytest
from building import TINY, Zone, build, importing, zone_lists
from hypothesis import given, settings
from hypothesis import strategies as st

import zonestore
from zonestore.analysis.timeline import finding, offline, reading, tiles
from zonestore.analysis.timeline.outline import outline
from zonestore.analysis.timeline.reading import Span
from zonestore.analysis.timeline.tiles import Timeline, at_once
from zonestore.ingest import Nesting, limits
from zonestore.model.times import OPEN
from zonestore.query.filters import select
from zonestore.store import pyramid

spans = st.builds(
    lambda since, length, shift: Span.around(since, since + length, shift),
    st.integers(-20, 700),
    st.integers(1, 800),
    st.integers(0, 9),
)
few = settings(max_examples=25)


@contextmanager
def tiny_pyramids():
    with (
        mock.patch.object(pyramid, "DENSITY", pyramid.Density(zones_a_bucket=2, most_buckets=12, least_zones=4)),
        mock.patch.object(reading, "_FEW_ZONES", 0),
    ):
        yield


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("tiles")


def timeline_of(trace, **filters):
    return Timeline(outline(trace._dataset, select(**filters)))


def tiles_of(timeline, span, text=""):
    strips = range(timeline.outline.strips.num_rows)
    names = timeline.outline.strips["track"].to_pylist()
    return [(names[tile.strip], tile) for tile in timeline.tiles(list(strips), span, at_once, text)]


@pytest.fixture(scope="module")
def nested(folder):
    """Three threads of trees three deep, in row groups of 16 zones. One zone never ends."""
    random = np.random.default_rng(5)
    with tiny_pyramids(), importing(folder / "nested.zones", limits.Budget(group_rows=16)) as ingest:
        context, label = ingest.context("p", "cpu"), ingest.add_labels(["outer", "draw", "wait"])
        for thread, trees in (("a", 90), ("b", 4), ("c", 40)):
            lane = ingest.lane(ingest.track(context, thread)).id
            edges = np.sort(random.choice(700, 2 * trees, replace=False))
            starts, lengths = edges[::2], np.diff(edges)[::2]
            ingest.add_zones(lane, label, -1, OPEN if thread == "c" else 800)
            ingest.add_zones(lane, label + random.integers(1, 3, trees), starts, lengths)
            ingest.add_zones(lane, label + 1, starts, lengths // 2)
    with zonestore.open(folder / "nested.zones") as trace:
        assert 3 in trace._dataset.parts[0].store.array("pyramid", "level")
        yield trace


@settings(max_examples=60)
@given(spans, st.sampled_from([{}, {"track": "c"}, {"longer_than": 2}, {"name": "draw"}]), st.sampled_from(["", "AIT"]))
def test_each_bucket_has_the_longest_zone_and_the_count_that_a_search_finds(nested, span, filters, text):
    found = nested.search(**filters, match=f"(?i){text}").select("track", "depth", "start_ns", "duration_ns").rows()
    expected, covering = defaultdict(list), set()
    for track, depth, start, duration in found:
        if span.since_ns <= start < span.until_ns:
            expected[track, depth, start >> span.shift].append(10**6 if duration is None else duration)
        elif start < span.since_ns and (duration is None or start + duration > span.since_ns + (1 << span.shift)):
            covering.add((track, depth, start))
    drawn, earlier = {}, set()
    with tiny_pyramids():
        for track, (_, buckets, _) in tiles_of(timeline_of(nested, **filters), span, text):
            starts = buckets.starts_ns + nested.origin_ns
            for depth, start, duration, count in zip(
                buckets.rows, starts, buckets.durations_ns, buckets.zones, strict=True
            ):
                if start >= span.since_ns:
                    drawn[track, depth, start >> span.shift] = 10**6 if duration == OPEN else duration, count
                else:
                    earlier.add((track, depth, start))
    assert drawn == {bucket: (max(durations), len(durations)) for bucket, durations in expected.items()}
    assert covering <= earlier <= {row[:3] for row in found}


def test_a_wide_view_reads_no_zones_and_a_narrow_one_few(nested):
    store, timeline = type(nested._dataset.parts[0].store), timeline_of(nested)
    groups = nested._dataset.parts[0].store.table("groups").num_rows
    for span, most in ((Span(-512, 1024, 9), 2), (Span(300, 310, 0), groups // 3)):
        with mock.patch.object(store, "open_group", autospec=True, side_effect=store.open_group) as opened:
            tiles_of(timeline, span)
        assert opened.call_count <= most


def test_damage_to_the_pyramid_is_found(nested, folder, cli):
    data = bytearray((folder / "nested.zones").read_bytes())
    data[nested._dataset.parts[0].store.array("pyramid", "offset")[3] + 9] ^= 1
    (folder / "damaged.zones").write_bytes(data)
    assert "node 3 of the pyramid" in cli("verify", folder / "damaged.zones").err


@few
@given(zone_lists(as_imported=True))
def test_every_zone_is_drawn_can_be_picked_and_is_stepped_to(folder, zones):
    with build(folder / "t.zones", zones, TINY) as trace, tiny_pyramids():
        timeline, found = timeline_of(trace), trace.search(columns="end_ns")
        drawn = tiles_of(timeline, Span(-64, 128, 0))
        assert sum(int(tile.buckets.zones.sum()) for _, tile in drawn) == len(zones)
        for _, (strip, buckets, _) in drawn:
            for _, path, start, duration in list(zip(*buckets[:4], strict=True))[:4]:
                row = finding.row_of(timeline, finding.drawn_at(timeline, strip, path, float(start), duration))
                assert next(finding.places_of(timeline, row))[1:5:2] == (strip, start)
            if timeline.may_overlap(strip):
                laid = timeline.laid_out(strip)
                lives = sorted(zip(laid.rows, laid.starts_ns, laid.ends_ns, strict=True))
                assert all(a[0] != b[0] or a[2] <= b[1] for a, b in pairwise(lives))
        matches = found.filter(name="a").select("offset_ns", "id").rows()
        for backwards, expected in ((False, matches), (True, matches[::-1])):
            after, visited = (10**6 if backwards else -(10**6), 0, 0), []
            while ref := finding.next_match(timeline, "A", after, backwards=backwards):
                visited.append((found.filter(id=ref.id)["offset_ns"][0], ref.id))
                after = visited[-1][0], 0, ref.id
            assert visited == expected


def test_zones_that_run_side_by_side_get_levels_of_their_own(tmp_path):
    with importing(tmp_path / "t.zones") as ingest:
        lane = ingest.lane(ingest.track(ingest.context("p", "cpu"), "async"), Nesting.DETACHED).id
        ingest.add_zones(lane, ingest.add_labels("request"), [0, 5, 6, 10], [10, 10, 1, 1])
    with zonestore.open(tmp_path / "t.zones") as trace:
        ((_, tile),) = tiles_of(timeline_of(trace), Span(0, 64, 0))
        assert (tile.levels, tile.buckets.rows.tolist()) == (3, [0, 1, 2, 0])
        with mock.patch.object(tiles, "_MOST_LAID_OUT", 3):
            assert tiles_of(timeline_of(trace), Span(0, 64, 0))[0][1].buckets.rows.tolist() == [0, 0, 0, 0]


@few
@given(layered.records, st.integers(0, 7))
def test_a_plot_has_the_extremes_and_the_last_value_of_each_bucket(folder, given, shift):
    expected = defaultdict(list)
    for series, time, value in sorted(given.points, key=lambda point: point[1]):
        expected[layered.SERIES[series], time >> shift].append(value)
    with tiny_pyramids(), layered.build(folder / "t.zones", given, limits.Budget(group_rows=4)) as trace:
        timeline = timeline_of(trace)
        drawn = {
            (name, start >> shift): tuple(values)
            for name, (_, buckets, _) in tiles_of(timeline, Span(-128, 256, shift))
            if name in layered.SERIES
            for start, values in zip(buckets.starts_ns, buckets.values.T, strict=True)
        }
        assert drawn == {bucket: (min(values), max(values), values[-1]) for bucket, values in expected.items()}
        later = {
            name: tile.buckets.values[2, -1]
            for name, tile in tiles_of(timeline, Span(512, 1024, shift))
            if tile.buckets.values is not None
        }
    last = {name: values[-1] for (name, _), values in expected.items()}
    for pool, _, end, size, _ in layered.blocks(given):
        last |= {} if end == "lost" else {pool: last.get(pool, 0) + size * (end is None)}
    assert later == last


def test_a_page_has_the_slowest_frames_in_full_and_counts_the_rest(tmp_path):
    zones = [Zone("draw", 1000 * frame + 10 * n, 5) for frame in range(20) for n in range(90 if frame == 7 else 30)]
    frames = [(frame, 1000 * frame, 1000 * frame + (900 if frame == 7 else 300)) for frame in range(20)]
    with build(tmp_path / "t.zones", zones, frames=frames) as trace:
        assert Counter(offline.offline(timeline_of(trace)).entries["count"].tolist()) == {1: 660}
        with mock.patch.multiple(offline, MOST_ZONES=200, _MOST_COARSE=100):
            carried = offline.offline(timeline_of(trace))
    entries = carried.entries
    assert carried.full_frames == [7]
    assert entries["offset_ns"][entries["id"] >= 0].tolist() == list(range(7000, 7900, 10))
    assert entries["count"].sum() == 660 and len(entries) < 200
