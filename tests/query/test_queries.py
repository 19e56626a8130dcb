"""Every query against a plain reference, with one row group or many, and with and without the indexes."""

import json
import math
import statistics
from collections import Counter, defaultdict
from dataclasses import replace

import polars as pl
import pyarrow as pa
import pytest
from building import budgets, build, nest, total_of, zone_lists
from hypothesis import given
from hypothesis import strategies as st

import zonestore
from zonestore.query.selection import listed

FRAMES = [(7, 0, 10), (8, 10, 25), (9, 30, 50)]

filters = st.one_of(
    st.fixed_dictionaries(
        {},
        optional={
            "kind": st.sampled_from(["cpu", "gpu"]),
            "under": st.sampled_from("ab"),
            "longer_than": st.integers(0, 8),
        },
    ),
    st.fixed_dictionaries({}, optional={"since": st.integers(0, 20), "until": st.integers(20, 50)}),
    st.fixed_dictionaries({"frame": st.sampled_from([7, 8, 9])}, optional={"match": st.just("[ab]")}),
    st.fixed_dictionaries({"frame": st.just([7, 9])}, optional={"not_under": st.just("a")}),
    st.fixed_dictionaries({"during": st.just("a")}, optional={"since": st.integers(0, 20)}),
    st.fixed_dictionaries({}, optional={"under_match": st.just("[bc]"), "not_under": st.sampled_from("ab")}),
    st.fixed_dictionaries({"since": st.integers(0, 40), "name": st.sampled_from("ab")}),
    st.fixed_dictionaries({"where": st.sampled_from(["args.n>=1", "self_ns>3", "depth=1", "parent~[ab]"])}),
    st.fixed_dictionaries({"track": st.just("main"), "shorter_than": st.integers(0, 20)}),
)


def frame_of(zone):
    return next((number for number, start, end in FRAMES if start <= zone.issued < end), None)


def windows_of(zones, chosen, kind):
    """Spans that do not overlap."""
    origin = min((zone.start for zone in zones), default=0)
    if "frame" in chosen and kind == "cpu":
        return [(start, end) for number, start, end in FRAMES if number in listed(chosen["frame"])]
    since, until = origin + chosen.get("since", -(10**9)), origin + chosen.get("until", 10**9)
    if "during" not in chosen:
        return [(since, until)]
    named = [zone for zone in zones if zone.name == chosen["during"]]
    named = [zone for zone in named if zone.kind == "cpu"] or named
    moments = {ns for zone in named for ns in range(max(zone.start, since), min(zone.end, 200))}
    firsts, lasts = ([ns for ns in sorted(moments) if ns + step not in moments] for step in (-1, 1))
    return [(first, last + 1) for first, last in zip(firsts, lasts, strict=True)]


def selected(zones, chosen):
    def in_window(zone):
        windows = windows_of(zones, chosen, zone.kind)
        return any(since <= zone.start < until or zone.start < since < zone.end for since, until in windows)

    tests = {
        "frame": lambda zone, frame: zone.kind == "cpu" or frame_of(zone) in listed(frame),
        "kind": lambda zone, kind: zone.kind == kind,
        "track": lambda zone, track: zone.track == track,
        "name": lambda zone, name: zone.name == name,
        "match": lambda zone, _: zone.name in "ab",
        "under": lambda zone, name: name in zone.stack[:-1],
        "under_match": lambda zone, _: not {"b", "c"}.isdisjoint(zone.stack[:-1]),
        "not_under": lambda zone, name: name not in zone.stack[:-1],
        "longer_than": lambda zone, ns: zone.complete and zone.duration > ns,
        "shorter_than": lambda zone, ns: zone.complete and zone.duration < ns,
        "where": lambda zone, text: {
            "args.n>=1": zone.args and zone.args["n"] >= 1,
            "self_ns>3": zone.complete and zone.clipped()[1] > 3,
            "depth=1": len(zone.path) == 2,
            "parent~[ab]": zone.parent and zone.parent.name in "ab",
        }[text],
    }
    return [
        zone
        for zone in zones
        if in_window(zone)
        if all(tests[key](zone, value) for key, value in chosen.items() if key in tests)
    ]


def grouped(zones, key):
    groups = defaultdict(list)
    for zone in zones:
        if zone.complete:
            groups[key(zone)].append(zone)
    return groups


def sums(group, zones, chosen):
    windows = windows_of(zones, chosen, group[0].kind)
    own = sum(zone.clipped(*window)[1] for zone in group for window in windows)
    return len(group), sum(total_of(group, *window) for window in windows), own


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("queries")


@given(
    zone_lists(),
    budgets,
    filters,
    st.lists(st.sampled_from(["name", "track", "args.n", "frame", "parent"]), min_size=1, max_size=2, unique=True),
)
def test_stats_equal_plain_sums(folder, zones, budget, chosen, by):
    keys = {
        "name": lambda zone: zone.name,
        "track": lambda zone: zone.track,
        "args.n": lambda zone: zone.args and str(zone.args["n"]),
        "frame": frame_of,
        "parent": lambda zone: zone.parent and zone.parent.name,
    }
    expected = {}
    for row, group in grouped(selected(zones, chosen), lambda z: (z.kind, *(keys[key](z) for key in by))).items():
        durations = sorted(zone.duration for zone in group)
        ranks = [durations[math.ceil(len(group) * share / 100) - 1] for share in (50, 90)]
        mean = (2 * sum(durations) + len(group)) // (2 * len(group))
        deviation = pytest.approx(statistics.stdev(durations), abs=0.501) if durations[1:] else None
        spread = durations[0], mean, durations[-1], sum(durations), deviation
        expected[row] = (*sums(group, zones, chosen), *spread, *ranks)
    with build(folder / "t.zones", zones, budget, frames=FRAMES) as trace:
        found = trace.stats(by=by, percentiles=[50, 90], **chosen)
    rows = found.drop("role", "counted", strict=False).rows()
    assert {row[: len(by) + 1]: row[len(by) + 1 :] for row in rows} == expected
    assert found["total_ns"].is_sorted(descending=True)


@given(zone_lists(), budgets, filters, st.sampled_from(["start", "duration", "self"]), st.integers(0, 6))
def test_search_lists_the_selected_zones_in_order(folder, zones, budget, chosen, sort, limit):
    def row(zone):
        times = (zone.duration, zone.clipped()[1]) if zone.complete else (None, None)
        return zone.kind, zone.track, zone.name, zone.start, *times, len(zone.path) - 1, json.dumps(zone.args)

    with build(folder / "t.zones", zones, budget, frames=FRAMES) as trace:
        found = trace.search(sort=sort, **chosen)
        first = trace.search(sort=sort, limit=limit, **chosen)
    columns = ["kind", "track", "name", "start_ns", "duration_ns", "self_ns", "depth", pl.col("args").fill_null("null")]
    assert Counter(found.select(columns).rows()) == Counter(map(row, selected(zones, chosen)))
    assert found.equals(found.sort(f"{sort}_ns", "id", descending=[sort != "start", False], nulls_last=True))
    assert first.equals(found.head(limit))


@given(zone_lists(), budgets, filters)
def test_flame_has_a_row_for_each_path(folder, zones, budget, chosen):
    groups = grouped(selected(zones, chosen), lambda zone: (zone.kind, *zone.path))
    callers = defaultdict(lambda: (0, 0, 0))
    for (kind, *path), group in groups.items():
        count, _, own = sums(group, zones, chosen)
        for length in range(1, len(path) + 1):
            before = callers[kind, *path[::-1][:length]]
            callers[kind, *path[::-1][:length]] = (
                before[0] + count,
                before[1] + own,
                before[2] + own * (length == len(path)),
            )
    with build(folder / "t.zones", zones, budget, frames=FRAMES) as trace:
        found, inverted, folded = (trace.flame(**how, **chosen) for how in ({}, {"inverted": True}, {"max_depth": 1}))
    assert {(row[4], *row[0]): row[1:4] for row in found.rows()} == {
        p: sums(group, zones, chosen) for p, group in groups.items()
    }
    assert {(row[4], *row[0]): row[1:4] for row in inverted.rows()} == callers
    assert found.height == len(groups)
    assert folded["self_ns"].sum() == found["self_ns"].sum()
    assert all(len(path) == 1 for path in folded["path"])


@given(zone_lists(), budgets, filters, st.integers(1, 30), st.sampled_from(["log", "linear"]))
def test_histogram_counts_each_duration_once(folder, zones, budget, chosen, bins, scale):
    durations = [zone.duration for zone in selected(zones, chosen) if zone.complete]
    with build(folder / "t.zones", zones, budget, frames=FRAMES) as trace:
        found = trace.histogram(bins=bins, scale=scale, **chosen)
    assert found.height == (min(bins, max(durations) + 1 - min(durations)) if durations else 0)
    assert found["count"].sum() == len(durations)
    assert found["low_ns"][1:].to_list() == found["high_ns"][:-1].to_list()
    for low, high, count in found.rows():
        assert low < high
        assert count == sum(low <= duration < high for duration in durations)


@given(zone_lists(), budgets, st.data())
def test_relatives_follow_the_parent_ids(folder, zones, budget, data):
    with build(folder / "t.zones", zones, budget) as trace:
        rows = {row["id"]: row for row in trace.search().to_dicts()}
        ids = data.draw(st.lists(st.sampled_from(sorted(rows)), max_size=3)) if rows else []
        ancestors, children = trace.ancestors(ids)["id"].to_list(), trace.children(ids)["id"].to_list()

    def chain(id):
        return [] if id is None else [*chain(rows[id]["parent_id"]), id]

    paths = Counter((row["start_ns"], tuple(rows[step]["name"] for step in chain(id))) for id, row in rows.items())
    assert paths == Counter((zone.start, zone.path) for zone in zones)
    assert ancestors == sorted({step for id in ids for step in chain(id)[:-1]})
    assert children == sorted(id for id, row in rows.items() if row["parent_id"] in ids)


@given(zone_lists(), budgets)
def test_a_gpu_zone_is_linked_to_the_latest_call_with_its_key(folder, zones, budget):
    def delay(zone):
        starts = [call.start for call in zones if call.kind == "cpu" and call.link == zone.link]
        if zone.link is None or not starts:
            return None
        return zone.start - max((start for start in starts if start <= zone.start), default=min(starts))

    with build(folder / "t.zones", zones, budget) as trace:
        found = trace.search(kind="gpu").select("start_ns", "launch_delay_ns").rows()
        linked = trace.info()["linked"]
    on_gpu = [zone for zone in zones if zone.kind == "gpu"]
    assert Counter(found) == Counter((zone.start, delay(zone)) for zone in on_gpu)
    assert linked == sum(zone.complete and delay(zone) is not None for zone in on_gpu)


@given(zone_lists(), budgets, filters)
def test_marking_a_context_gpu_changes_no_answer(folder, zones, budget, chosen):
    """Unless zones overlap in part, which only a GPU's may, or a frame clips them."""
    chosen = {key: value for key, value in chosen.items() if key not in ("kind", "frame", "during")}
    threads = nest([replace(zone, kind="cpu") for zone in zones])
    zones = [zone for zone in threads if not any(other.start < zone.end for other in zone.later)]
    answers = []
    for kind in ("cpu", "gpu"):
        with build(folder / "t.zones", [replace(zone, kind=kind) for zone in zones], budget, frames=FRAMES) as trace:
            listed = trace.search(**chosen).select("id", "parent_id", "name", "duration_ns", "self_ns", "depth")
            tables = trace.stats(**chosen).drop("kind"), trace.flame(**chosen).drop("kind"), trace.histogram(**chosen)
            answers.append([table.rows() for table in (listed, *tables)])
    assert answers[0] == answers[1]


@given(zone_lists(), budgets, filters)
def test_a_saved_selection_hangs_each_zone_under_its_nearest_kept_ancestor(folder, zones, budget, chosen):
    kept = selected(zones, chosen)

    def path(zone):
        if zone is None:
            return ()
        return (*path(zone.parent), *([zone.name] if any(zone is other for other in kept) else []))

    with build(folder / "t.zones", zones, budget, frames=FRAMES) as trace:
        trace.filter(**chosen).save(folder / "part.zones")
        origin, before = trace.origin_ns, trace.search(**chosen)
    with zonestore.open(folder / "part.zones") as saved:
        found = saved.search()
        paths = {(kind, *path): count for kind, path, count in saved.flame().select("kind", "path", "count").rows()}
        assert saved.origin_ns == origin
    same = ["kind", "context", "track", "name", "start_ns", "offset_ns", "duration_ns", "args"]
    assert found.select(same).equals(before.select(same))
    assert sorted(found["id"]) == list(range(len(kept)))
    assert paths == Counter((zone.kind, *path(zone)) for zone in kept if zone.complete)
    delays = [row["launch_delay_ns"] for row in before.to_dicts() if row.get("launcher_id") in list(before["id"])]
    assert found["launch_delay_ns"].drop_nulls().to_list() == delays


@given(zone_lists(), budgets, filters)
def test_a_trace_split_over_files_gives_the_same_answers(folder, zones, budget, chosen):
    # No link leads from one file into another, and each has its own zones to make a window of.
    chosen = {key: value for key, value in chosen.items() if key != "during"}
    zones = [replace(zone, link=None) for zone in zones]
    halves = [nest([zone for zone in zones if zone.track == track]) for track in ("main", "other")]
    for number, half in enumerate(halves):
        build(folder / f"{number}.zones", half, budget, frames=FRAMES).close()
    with (
        build(folder / "t.zones", zones, budget, frames=FRAMES) as whole,
        zonestore.open([folder / "0.zones", folder / "1.zones"]) as split,
    ):
        split.save(folder / "merged.zones")
        with zonestore.open(folder / "merged.zones") as merged:
            for other in (split, merged):
                assert other.stats(percentiles=[75], **chosen).equals(whole.stats(percentiles=[75], **chosen))
                assert other.flame(**chosen).equals(whole.flame(**chosen))
                assert other.histogram(**chosen).equals(whole.histogram(**chosen))
            assert split.search(**chosen).equals(merged.search(**chosen))


def test_grouping_by_a_column_of_lists_is_refused():
    zones = pa.table({"name": ["a"], "start_ns": [0], "duration_ns": [1], "sizes": [[1, 2]]})
    with zonestore.open(zones) as trace, pytest.raises(zonestore.QueryError, match="grouped by 'sizes'"):
        trace.stats(by="sizes")
