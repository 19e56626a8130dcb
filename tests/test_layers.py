"""Counters, allocations, states and samples, from ingest through the queries to a copy."""

import json
from collections import Counter
from unittest import mock

import layered
import numpy as np
import pyarrow as pa
import pytest
from building import budgets, importing
from hypothesis import given, settings
from hypothesis import strategies as st
from layered import Records, records

import zonestore
from zonestore.ingest import limits
from zonestore.ingest.series import WOKEN
from zonestore.model.times import OPEN

few = settings(max_examples=20)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("layers")


def rows(trace, layer, *columns, **filters):
    return Counter(trace.search(of=layer, columns=columns, **filters).select(columns).rows())


def selves(tree, column="self"):
    return {tuple(path): own for path, own, count in tree.select("path", column, "count").rows() if count}


def added_up(pairs):
    sums = Counter()
    for key, amount in pairs:
        sums[key] += amount
    return dict(sums)


@few
@given(records, budgets)
def test_rows_and_stacks_are_those_of_the_records_also_in_a_copy(folder, given, budget):
    with layered.build(folder / "t.zones", given, budget) as trace:
        trace.filter(since=-1000).save(folder / "copy.zones")
        for one in (trace, zonestore.open(folder / "copy.zones")):
            assert one.origin_ns == 0
            assert rows(one, "counters", "name", "start_ns", "duration_ns", "value") == Counter(layered.points(given))
            found = rows(one, "states", "track", "name", "start_ns", "duration_ns", "waker")
            assert found == Counter(layered.states(given))
            found = one.search(of="allocations", stack=True, columns="end_ns").select(
                "start_ns", "end_ns", "bytes", "stack"
            )
            assert Counter((*row[:3], tuple(row[3])) for row in found.rows()) == Counter(
                (start, None if end == "lost" else end, size, (*stack, pool))
                for pool, start, end, size, stack in layered.blocks(given)
            )
            assert selves(one.flame(of="samples")) == Counter(stack for _, _, stack in given.samples)
            assert selves(one.flame(of="allocations", measure="bytes")) == added_up(
                ((pool, *stack), size) for pool, _, _, size, stack in layered.blocks(given)
            )


@few
@given(records, budgets, st.sampled_from([{}, {"where": "start_ns>=-99"}]))
def test_a_measure_is_the_same_from_the_index_and_from_the_rows(folder, given, budget, filters):
    with layered.build(folder / "t.zones", given, budget) as trace:
        for layer, measure, values in (
            ("counters", "value", [(name, value) for name, _, _, value in layered.points(given)]),
            ("allocations", "bytes", [(pool, size) for pool, _, _, size, _ in layered.blocks(given)]),
        ):
            found = trace.stats(of=layer, measure=measure, percentiles=50, **filters)
            expected = {name: sorted(value for own, value in values if own == name) for name, _ in values}
            assert {row[0]: row[1:] for row in found.select("name", "count", "total", "min", "max", "p50").rows()} == {
                name: (len(own), sum(own), own[0], own[-1], own[(len(own) - 1) // 2]) for name, own in expected.items()
            }
            bins = trace.histogram(of=layer, measure=measure, bins=3, **filters).rows()
            assert [count for _, _, count in bins] == [sum(low <= v < high for _, v in values) for low, high, _ in bins]
            assert sum(count for _, _, count in bins) == len(values)


@few
@given(records, budgets, st.sampled_from(["under", "not_under"]), st.integers(0, 40))
def test_states_under_a_zone_are_clipped_to_it(folder, given, budget, filter, since):
    expected = added_up(
        (name, 1)
        for track, name, start, duration, _ in layered.states(given)
        for time in range(max(start, since), start + (duration or 0))
        if (track == "main" and "draw" in layered.zone_stack(time)) == (filter == "under")
    )
    with layered.build(folder / "t.zones", given, budget) as trace:
        found = trace.stats(of="states", since=since, **{filter: "draw"}).select("name", "total_ns").rows()
    assert {name: total for name, total in found if total} == expected


@few
@given(records, budgets)
def test_a_cut_keeps_the_values_and_the_blocks_of_its_start(folder, given, budget):
    with layered.build(folder / "t.zones", given, budget) as trace:
        trace.filter(frame=2).save(folder / "cut.zones")
    last = {name: (name, start, value) for name, start, _, value in layered.points(given)}
    with zonestore.open(folder / "cut.zones") as cut:
        assert set(rows(cut, "counters", "name", "start_ns", "value")) == {
            (name, start, value)
            for name, start, duration, value in layered.points(given)
            if start < 75 and (start >= 50 or start + duration > 50 or last[name] == (name, start, value))
        }
        assert rows(cut, "allocations", "start_ns", "bytes") == Counter(
            (start, size)
            for _, start, end, size, _ in layered.blocks(given)
            if start < 75 and (start >= 50 or end is None or (end != "lost" and end > 50))
        )


@pytest.mark.parametrize(
    ("filters", "stacks"),
    [
        ({}, [["frame", "draw"], ["frame", "load"], ["f"]]),
        ({"context": "game"}, [["frame", "draw"], ["frame", "load"], ["f"]]),
        ({"where": "name!=load"}, [["frame", "draw"], ["f"]]),
        ({"where": "name!=frame"}, [[], ["f"]]),
        ({"of": "allocations"}, [[], ["f"]]),
    ],
)
def test_a_cut_keeps_the_owners_of_earlier_blocks_unless_a_filter_hides_them(tmp_path, filters, stacks):
    events = [(0, 12, 1, 300, ()), (0, 31, 2, 200, ()), (0, 13, 3, 100, ("f",))]
    with layered.build(tmp_path / "t.zones", Records(events=events), limits.DEFAULT) as trace:
        trace.filter(frame=3, **filters).save(tmp_path / "cut.zones")
    with zonestore.open(tmp_path / "cut.zones") as cut:
        assert cut.memory().owners["stack"].to_list() == stacks


@few
@given(records, budgets, st.sampled_from([(-50, 200), (20, 60)]))
def test_memory_follows_the_blocks_that_are_alive(folder, given, budget, window):
    lives = [block for block in layered.blocks(given) if block[2] != "lost"]

    def alive(pool, time):
        """A block of no length is there for its moment."""
        own = (one for one in lives if one[0] == pool and one[1] <= time)
        return [one for one in own if one[2] is None or time < one[2] or time == one[1]]

    with layered.build(folder / "t.zones", given, budget) as trace:
        found = trace.memory(since=window[0], until=window[1])
    levels = {pool: [sum(one[3] for one in alive(pool, time)) for time in range(*window)] for pool in layered.POOLS}
    peaks = {name: peak for name, peak in found.pools.select("name", "peak_bytes").rows() if peak}
    assert peaks == {pool: max(own) for pool, own in levels.items() if any(own)}
    for pool, offset in found.pools.filter(found.pools["peak_bytes"] > 0).select("name", "peak_offset_ns").rows():
        assert offset == window[0] + levels[pool].index(peaks[pool])
        assert dict(found.owners.filter(pool=pool).select("name", "bytes").rows()) == added_up(
            (([name for name in stack if name != "malloc"] or stack or ["(no zone)"])[-1], size)
            for *_, size, stack in alive(pool, offset)
        )


def test_memory_names_growth_and_what_is_never_freed(tmp_path):
    kept = [(0, time, time, 100, ()) for time in (12, 72)] + [(0, 35, 35, 100, ("f", "malloc"))]
    events = [*kept, (0, 31, 1, 1000, ()), (0, 33, 1, None, ()), (0, 90, 2, 5, ("g",))]
    with layered.build(tmp_path / "t.zones", Records(events=events), limits.DEFAULT) as trace:
        found, under = trace.memory(), trace.memory(under="draw")
    assert found.pools.drop("context", "rank").rows() == [("heap", 1100, 31, ["frame", "load"], 305, 68)]
    assert found.frames.drop("pool", "context").rows() == [
        (0, 100, 100, None),
        (1, 1100, 200, 100),
        (2, 300, 300, 100),
        (3, 305, 305, 5),
    ]
    leaks = found.leaks.select("name", "blocks", "bytes", "first_frame", "last_frame")
    assert leaks.rows() == [("draw", 2, 200, 0, 2), ("f", 1, 100, 1, 1)]
    assert under.pools.equals(found.pools)
    assert under.owners.select("name", "bytes").rows() == [("draw", 100)]


@pytest.mark.parametrize(
    ("stack", "owner"),
    [
        (("load", "hipMalloc", "hsa_amd_memory_pool_allocate"), "load"),
        (("hipMalloc", "hsa_amd_memory_pool_allocate"), "hipMalloc"),
        (("Execute", "DeferredTpuAllocator::Allocate"), "Execute"),
    ],
)
def test_an_allocator_owns_a_block_only_if_nothing_called_it(tmp_path, stack, owner):
    with layered.build(tmp_path / "t.zones", Records(events=[(0, 1, 1, 8, stack)]), limits.DEFAULT) as trace:
        assert trace.memory().owners["name"].to_list() == [owner]


def test_memory_in_a_window_without_blocks(tmp_path):
    def change(time, device, size, total):
        args = {"Addr": 8, "Bytes": size, "Device Type": device, "Device Id": 0, "Total Allocated": total}
        return {"ph": "i", "name": "[memory]", "pid": 1, "tid": 1, "ts": time, "args": args}

    changes = [change(1, 0, 64, 64), change(2, 0, -64, 0), change(3, 1, 100, 600), change(4, 1, -100, 500)]
    zone = {"ph": "X", "name": "step", "cat": "cpu_op", "pid": 1, "tid": 1, "ts": 0, "dur": 20}
    (tmp_path / "t.json").write_text(
        json.dumps({"schemaVersion": 1, "deviceProperties": [], "traceEvents": [zone, *changes]})
    )
    with zonestore.open(tmp_path / "t.json") as trace:
        found = trace.memory(since="10us")
    assert found.pools.select("name", "peak_bytes", "peak_offset_ns").rows() == [("cuda:0", 500, 10_000)]
    assert found.owners.select("name", "bytes").rows() == [("(before the recording)", 500)]


def test_memory_refuses_another_layer(copies):
    with pytest.raises(zonestore.QueryError, match="memory reads only allocations, not zones"):
        zonestore.open(copies).memory(of="zones")


def test_a_filter_leaves_nothing_of_an_excluded_process(tmp_path):
    given = Records(
        changes=[(0, 1, 2), (0, 5, WOKEN), (0, 7, 0), (1, 0, 0)], samples=[(0, 3, ("f",)), (1, 3, ("g", "f"))]
    )
    with layered.build(tmp_path / "t.zones", given, limits.DEFAULT) as trace:
        assert rows(trace, "states", "waker", "waker_id", name="runnable") == {("io", "2"): 1}
        trace.filter(context="game").save(tmp_path / "game.zones")
    with zonestore.open(tmp_path / "game.zones") as copy:
        assert set(rows(copy, "states", "track", "waker", "waker_id")) == {("main", None, None)}
        assert selves(copy.flame(of="samples")) == {("f",): 1}
        store = copy._dataset.parts[0].store.of("samples")
        assert (store.table("labels")["name"].to_pylist(), store.table("tracks")["name"].to_pylist()) == (
            ["f"],
            ["main"],
        )


@pytest.mark.parametrize(("filters", "waker"), [({"name": "runnable"}, "io"), ({"track": "main"}, None)])
def test_a_copy_of_one_layer_names_a_waker_unless_threads_are_chosen(tmp_path, filters, waker):
    given = Records(changes=[(0, 1, 2), (0, 5, WOKEN), (0, 7, 0), (1, 0, 0)])
    with layered.build(tmp_path / "t.zones", given, limits.DEFAULT) as trace:
        trace.filter(of="states", **filters).save(tmp_path / "copy.zones")
    with zonestore.open(tmp_path / "copy.zones") as copy:
        assert rows(copy, "states", "waker", name="runnable") == {(waker,): 1}


def test_under_also_finds_the_frames_of_a_recorded_stack(tmp_path):
    samples = [(0, 12, ("f", "g")), (0, 50, ("g",)), (1, 12, ("f", "g", "malloc"))]
    with layered.build(tmp_path / "t.zones", Records(samples=samples), limits.DEFAULT) as trace:
        assert rows(trace, "samples", "name", "parent", under="f") == {("g", "f"): 1, ("malloc", "g"): 1}
        assert rows(trace, "samples", "start_ns", "track", under="draw") == {(12, "main"): 1}
        assert trace.flame(of="samples", inverted=True).select("path", "total").row(0) == (["g"], 2)


def test_lives_may_add_up_to_more_than_292_years(tmp_path):
    with importing(tmp_path / "t.zones") as ingest:
        blocks = ingest.allocations
        lane = blocks.lane(blocks.track(blocks.context("p", "cpu"), "t")).id
        labels = blocks.add_labels(["old", "young"]) + np.repeat([0, 1], [20, 2])
        blocks.add_zones(lane, labels, 7, np.where(labels == 0, 2**59, 5), bytes=2**53 + 1)
    with zonestore.open(tmp_path / "t.zones") as trace:
        assert trace.origin_ns == 7
        found = trace.stats(of="allocations").select("name", "count", "total_ns", "mean_ns", "max_ns")
        assert found.rows() == [("old", 20, None, 2**59, 2**59), ("young", 2, 10, 5, 5)]
        assert trace.stats(of="allocations", measure="bytes")["total"].to_list() == [20 * (2**53 + 1), 2 * (2**53 + 1)]


def test_a_block_that_is_never_freed_does_not_stretch_the_row_groups_of_others(tmp_path):
    with importing(tmp_path / "t.zones", limits.Budget(group_rows=10)) as ingest:
        blocks, starts = ingest.allocations, np.arange(100)
        lane = blocks.lane(blocks.track(blocks.context("p", "cpu"), "t")).id
        blocks.add_zones(lane, blocks.add_labels("heap"), starts, np.where(starts % 20, 1, OPEN), bytes=1)
    with zonestore.open(tmp_path / "t.zones") as trace:
        store = type(trace._dataset.parts[0].store)
        with mock.patch.object(store, "open_group", autospec=True, side_effect=store.open_group) as opened:
            assert trace.stats(of="allocations", measure="bytes", since=500)["count"].to_list() == [5]
        assert opened.call_count == 1


@pytest.fixture
def copies(tmp_path):
    with zonestore.Writer(tmp_path / "t.zones") as writer:
        track = writer.context("p").track("main")
        track.add("step", 0, 100, args={"n": "many"})
        track.add("copy", 10, 5, args={"n": 2**60 + 1, "x": 0.25, "low": -1})
        track.add("copy", 20, None, args={"n": 2, "x": 1})
    with zonestore.open(tmp_path / "t.zones") as trace:
        yield trace


def test_an_argument_is_a_measure_where_it_is_a_number(copies, caplog):
    assert copies.stats(measure="args.n").select("name", "count", "total", "min").rows() == [("copy", 2, 2**60 + 3, 2)]
    assert copies.stats(measure="args.x", by="track").select("total", "mean").rows() == [(1.25, 0.625)]
    assert sum(selves(copies.flame(measure="args.x")).values()) == 1.25
    assert "1.25 on the CPU" in copies.plot_flame(measure="args.x").svg()
    assert "Zones by args.x, 2 in all" in copies.plot_histogram(measure="args.x").svg()
    assert copies.stats(measure="args.y").is_empty()
    assert "no zone has args.y" in caplog.text.replace("selected ", "")
    with pytest.raises(zonestore.QueryError, match="name holds no numbers"):
        copies.stats(measure="name")
    with pytest.raises(zonestore.QueryError, match="negative values"):
        copies.flame(measure="args.low")


def test_a_writer_records_marks_counters_and_allocations(tmp_path):
    with zonestore.Writer(tmp_path / "t.zones") as writer:
        process = writer.context("p")
        main, other, queue = process.track("main"), process.track("other"), process.counter("queue", unit="jobs")
        main.add("load", 0, 100)
        main.mark("late", 50, severity="error", args={"by": 3})
        queue.add(30, 2)
        queue.add_table(pa.table({"time_ns": [10, 40], "value": [1, 3]}))
        other.free(0x10, 70)
        main.allocate(0x10, 64, 20)
        main.allocate(0x10, 8, 25, pool="gpu")
        with pytest.raises(zonestore.OutputError, match="severity"):
            main.mark("x", 1, severity="bad")
        with pytest.raises(zonestore.OutputError, match="'time_ns': it has nulls"):
            queue.add_table(pa.table({"time_ns": [1, None], "value": [1, 3]}))
    with zonestore.open(tmp_path / "t.zones") as trace:
        assert rows(trace, "marks", "name", "severity", "args", "zone_id") == {("late", "error", '{"by":3}', 0): 1}
        assert [*rows(trace, "counters", "value", "duration_ns", "unit")] == [
            (1, 20, "jobs"),
            (2, 10, "jobs"),
            (3, 0, "jobs"),
        ]
        assert [*rows(trace, "allocations", "name", "duration_ns", "bytes", "op")] == [
            ("heap", 50, 64, "load"),
            ("gpu", None, 8, "load"),
        ]


def test_a_column_of_the_zones_may_have_the_name_of_a_layers(tmp_path):
    with zonestore.Writer(tmp_path / "t.zones") as writer:
        track = writer.context("p", extensions={"bytes": pa.string()}).track("main")
        track.add("load", 0, 9, bytes="many")
        track.allocate(1, 1, 5)
    with zonestore.open(tmp_path / "t.zones") as trace:
        trace.filter(where="bytes=many").save(tmp_path / "copy.zones")
    with zonestore.open(tmp_path / "copy.zones") as copy:
        assert (len(copy.search()), len(copy.search(of="allocations"))) == (1, 0)


def test_another_layer_is_not_called_work(cli, tmp_path):
    path = run(tmp_path / "t.zones", block=1)
    assert "CPU allocations: " in cli("compare", path, path, "--of", "allocations").out
    assert " 1 byte " in cli("memory", path).out


def run(path, *, steps=10, kept=0, block=1000, errors=0):
    with zonestore.Writer(path) as writer:
        track = writer.context("p").track("main")
        for step in range(steps):
            writer.frame(1000 * step, 1000)
            track.add("step", 1000 * step, 900)
            track.allocate(0, block, 1000 * step + 1)
            track.allocate(step + 1, kept, 1000 * step + 2)
            track.free(0, 1000 * step + 3)
            for text in ["tick", *["error"] * errors]:
                track.mark(text, 1000 * step + 4)
    return path


@pytest.mark.parametrize(
    ("base", "candidate", "verdict"),
    [
        ({}, {"block": 1050}, "same"),
        ({}, {"block": 1100}, "larger"),
        ({}, {"block": 500}, "smaller"),
        ({}, {"kept": 100}, "larger"),
        ({"kept": 100}, {"kept": 100, "steps": 30}, "same"),
    ],
)
def test_a_gate_fails_on_a_higher_peak(tmp_path, base, candidate, verdict):
    runs = run(tmp_path / "a.zones", **base), run(tmp_path / "b.zones", **candidate)
    found = zonestore.compare(*runs)
    assert (found.memory["verdict"].to_list(), found.regressed) == ([verdict], verdict == "larger")
    assert not zonestore.compare(*runs, gate_on="time").regressed
    assert zonestore.compare(*runs, of="allocations").memory["verdict"].to_list() == [verdict]


def test_a_gate_on_memory_does_not_pass_without_allocations(copies):
    assert "no memory was compared" in zonestore.compare(copies, copies, gate_on="memory").inconclusive


def test_marks_are_compared_by_their_number(tmp_path):
    found = zonestore.compare(run(tmp_path / "a.zones", errors=1), run(tmp_path / "b.zones", errors=4), of="marks")
    assert found.rows.select("name", "base_count", "candidate_count", "verdict").rows() == [
        ("error", 10, 40, "more_calls"),
        ("tick", 10, 10, "same"),
    ]
    assert found.regressed
    assert "Regression in 1 name" in found.report().html()


def test_severities_compare_by_how_bad_they_are(tmp_path):
    with zonestore.Writer(tmp_path / "t.zones") as writer:
        track = writer.context("p").track("main")
        for time, severity in enumerate(["trace", "debug", "info", "warning", "error", "fatal", None]):
            track.mark("text", time, severity=severity)
    with zonestore.open(tmp_path / "t.zones") as trace:
        assert trace.search(of="marks", where="severity>=warning")["start_ns"].to_list() == [3, 4, 5]
        assert trace.search(of="marks", where="severity<info")["start_ns"].to_list() == [0, 1]


@pytest.mark.filterwarnings("error")
def test_values_near_the_largest_float(tmp_path):
    with zonestore.Writer(tmp_path / "t.zones") as writer:
        series = writer.context("p").counter("huge")
        for time, value in enumerate([1.7e308, 1.7e308, 1.0]):
            series.add(time, value)
    with zonestore.open(tmp_path / "t.zones") as whole:
        trace = whole.filter(of="counters")
        assert trace.stats(measure="value").select("count", "min", "max").rows() == [(3, 1.0, 1.7e308)]
        assert trace.histogram(bins=2, measure="value")["count"].to_list() == [1, 2]
        with pytest.raises(zonestore.QueryError, match="more than a float can hold"):
            trace.flame(measure="value")
