"""Small traces, each with one way in which a thread or a stream waits."""

from unittest import mock

import pytest
from building import TINY, Zone, budgets, build, importing, nest, zone_lists
from chrome_events import flow, zone
from hypothesis import given
from hypothesis import strategies as st
from jobs import write_mpi, write_trace

import zonestore
from zonestore.analysis.critical import graph
from zonestore.ingest.series import WOKEN
from zonestore.model.layers import State


def chain(trace, **filters):
    """Names and microseconds."""
    return [(name, ns / 1000) for name, ns in trace.critical_path(**filters).segments["name", "duration_ns"].rows()]


def opened(folder, *events):
    return zonestore.open(write_trace(folder / "trace.json", list(events), schemaVersion=1))


def call(name, ts, dur, correlation):
    return zone(name, ts, dur, "cuda_runtime", correlation=correlation)


def kernel(name, ts, dur, correlation, stream=7):
    return zone(name, ts, dur, "kernel", 0, stream, correlation=correlation, stream=stream, device=0)


@pytest.fixture
def waiting(tmp_path):
    """The thread waits for `long`, while `short` runs beside it."""
    return opened(
        tmp_path,
        zone("ProfilerStep#1", 0, 1200, "user_annotation"),
        zone("prepare", 0, 100, "cpu_op"),
        *[call("cudaLaunchKernel", 100, 5, 1), kernel("long", 110, 900, 1)],
        *[call("cudaLaunchKernel", 200, 5, 2), kernel("short", 210, 100, 2, stream=8)],
        call("cudaDeviceSynchronize", 300, 712, 3),
    )


BEFORE_THE_KERNEL = [("prepare", 100), ("cudaLaunchKernel", 5), ("(launch delay)", 5)]


def test_each_segment_has_its_zone_and_its_reason(waiting):
    path, ids = waiting.critical_path(frame=1), dict(waiting.search().unique("name", keep="first")["name", "id"].rows())
    assert path.segments["zone_id", "kind", "reason", "offset_ns"].rows() == [
        (ids["prepare"], "cpu", "work", 0),
        (ids["prepare"] + 1, "cpu", "work", 100_000),
        (None, None, "launch", 105_000),
        (ids["long"], "gpu", "work", 110_000),
        (ids["cudaDeviceSynchronize"], "cpu", "wait", 1_010_000),
        (ids["ProfilerStep#1"], "cpu", "work", 1_012_000),
    ]
    assert path.by_name.row(0) == ("gpu", "long", 900_000)
    assert dict(path.by_reason.filter(kind="cpu")["reason", "critical_ns"].rows()) == {"work": 293_000, "wait": 2000}


def test_a_window_that_ends_within_a_wait_follows_the_awaited_work(waiting):
    assert chain(waiting, since="50us", until="500us") == [("prepare", 50), *BEFORE_THE_KERNEL[1:], ("long", 390)]


def test_a_filter_hides_zones_and_leaves_the_path_as_it_is(waiting):
    assert chain(waiting, frame=1, name="long") == [
        ("(filtered out)", 105),
        ("(launch delay)", 5),
        ("long", 900),
        *[("(filtered out)", us) for us in (2, 188)],
    ]


def test_the_zones_of_during_make_one_stretch_each(waiting):
    assert chain(waiting, during="cudaLaunchKernel") == [("cudaLaunchKernel", 5)] * 2


def test_the_command_prints_the_same_in_each_format(cli, waiting, tmp_path):
    path, arguments = waiting.critical_path(), ("critical-path", tmp_path / "trace.json")
    printed = cli(*arguments, "--format", "json").json
    assert printed == {name: value if name == "length_ns" else value.to_dicts() for name, value in vars(path).items()}
    assert cli(*arguments, "--format", "json", "--limit", 2).json["segments"] == printed["segments"][:2]
    assert cli(*arguments, "--format", "csv").out == path.segments.write_csv()
    assert "900 us  75.0%" in cli(*arguments).out
    assert cli(*arguments, "--since", "1s", "--format", "json").json["segments"] == []


def test_work_that_seems_to_start_after_the_wait_for_it_is_on_another_clock(tmp_path):
    trace = opened(
        tmp_path,
        *[call("cudaLaunchKernel", 0, 5, 1), kernel("long", 10, 1000, 1)],
        *[call("cudaLaunchKernel", 5, 5, 2), kernel("tiny", 1011, 1, 2)],
        call("cudaStreamSynchronize", 10, 995, 3),
        zone("after", 1005, 100, "cpu_op"),
    )
    assert chain(trace)[-2:] == [("long", 995), ("after", 100)]


def test_a_launch_into_a_full_queue_waits_for_the_stream(tmp_path):
    events = [call("cudaLaunchKernel", n, 1, n + 1) for n in range(300)] + [call("cudaLaunchKernel", 300, 712, 301)]
    events += [kernel(f"k{n}", 10 + 1000 * n, 1000, n + 1) for n in range(301)]
    assert chain(opened(tmp_path, *events), until="1012us")[-2:] == [("k0", 1000), ("cudaLaunchKernel", 2)]


def test_a_slow_launch_beside_a_short_queue_is_the_threads_own_time(tmp_path):
    events = [call("cudaLaunchKernel", 0, 1, 1), call("cudaLaunchKernel", 1, 1011, 2), zone("after", 1012, 2000)]
    trace = opened(tmp_path, *events, kernel("first", 10, 1000, 1), kernel("second", 1020, 10, 2))
    assert [name for name, _ in chain(trace)] == ["cudaLaunchKernel", "cudaLaunchKernel", "after"]


@pytest.mark.parametrize(("name", "is_wait"), [("WaitForFence", True), ("physics", False)])
def test_a_zone_of_the_user_waits_for_the_gpu_only_if_its_name_says_so(tmp_path, name, is_wait):
    trace = opened(tmp_path, call("cudaLaunchKernel", 0, 5, 1), kernel("draw", 10, 1000, 1), zone(name, 20, 995))
    assert (("draw", 1000) in chain(trace)) == is_wait


@pytest.mark.parametrize("busy_until", [40, 118])
def test_a_flow_counts_unless_its_thread_was_busy_anyway(tmp_path, busy_until):
    events = [zone("post", 0, 100), zone("earlier", 0, busy_until, tid=2), zone("task", 120, 50, tid=2)]
    trace = opened(tmp_path, *events, flow("s", "task", 1, 90), flow("f", "task", 1, 120, tid=2, bp="e"))
    before = (
        [("post", 100), ("(gap between threads)", 20)] if busy_until < 100 else [("earlier", 118), ("(no zone)", 2)]
    )
    assert chain(trace) == [*before, ("task", 50)]


def test_tasks_that_were_queued_long_ago_follow_each_other(tmp_path):
    events = [zone("post", 0, 2500), *(zone("task", 20 + 1002 * n, 1000, tid=2) for n in range(3))]
    events += [flow("s", "task", n, 5 + n) for n in range(3)]
    events += [flow("f", "task", n, 20 + 1002 * n, tid=2, bp="e") for n in range(3)]
    assert [step for step in chain(opened(tmp_path, *events)) if step[1] > 2] == [("post", 20), *[("task", 1000)] * 3]


@pytest.mark.parametrize("wake_up_us", [2, 300])
def test_a_wait_for_a_stream_does_not_end_with_work_in_the_middle_of_another(tmp_path, wake_up_us):
    events = [call("cudaLaunchKernel", 0, 5, 1), kernel("awaited", 10, 10_000, 1)]
    for n in range(120):
        events += [call("cudaLaunchKernel", 5 + n, 1, n + 2), kernel("other", 20 + 100 * n, 99, n + 2, stream=8)]
    events += [call("cudaStreamSynchronize", 200, 9810 + wake_up_us, 200), zone("after", 10_010 + wake_up_us, 5000)]
    assert ("awaited", 10_000) in chain(opened(tmp_path, *events))


def test_a_slow_launch_is_usual_if_all_are_slow(tmp_path):
    events = [call("cudaLaunchKernel", 0, 5, 1), kernel("beside", 105, 5090, 1, stream=8), zone("prepare", 5, 5095)]
    events += [call("cudaLaunchKernel", 5100, 5, 2), kernel("last", 5205, 1000, 2)]
    assert chain(opened(tmp_path, *events))[1:] == [
        ("prepare", 5095),
        ("cudaLaunchKernel", 5),
        ("(launch delay)", 100),
        ("last", 1000),
    ]


def write_threads(path, add_layer):
    """The thread of `draw` is held up by that of `load` until 600 us, and not by that of `audio`."""
    with importing(path, TINY) as ingest:
        game, threads = ingest.context("game", "cpu"), []
        for number, (name, length_us) in enumerate([("draw", 1000), ("load", 700), ("audio", 900)]):
            threads.append(ingest.lane(ingest.track(game, f"thread {number}", str(number))))
            ingest.add_zones(threads[-1].id, ingest.add_labels(name), 0, length_us * 1000)

        def lanes_of(layer):
            lanes = [layer.lane() for _ in threads]
            for lane, thread in zip(lanes, threads, strict=True):
                layer.place_beside(lane, thread)
            return [lane.id for lane in lanes]

        add_layer(ingest, lanes_of)
    return zonestore.open(path)


def test_a_wait_for_a_lock_leads_to_its_last_holder(tmp_path):
    def add_locks(ingest, lanes_of):
        locks = ingest.layer("locks")
        (draw, load, audio), queue, other = lanes_of(locks), locks.add_labels("queue"), locks.add_labels("other")
        locks.add_zones(
            [audio, load, audio], [queue, queue, other], [0, 200_000, 0], [200_000, 400_000, 605_000], state="hold"
        )
        locks.add_zones(draw, queue, 100_000, 510_000, state="wait", holder_lane=audio)

    assert chain(write_threads(tmp_path / "locks.zones", add_locks)) == [
        ("load", 600),
        ("(lock hand-over)", 10),
        ("draw", 390),
    ]


def test_a_thread_that_was_woken_leads_to_its_waker(tmp_path):
    def add_states(ingest, lanes_of):
        draw, load, _ = lanes_of(ingest.states)
        changes = [(0, State.RUNNING, -1), (100, State.SLEEPING, -1), (600, WOKEN, load), (630, State.RUNNING, -1)]
        for time_us, state, waker in changes:
            ingest.states.add_changes(draw, time_us * 1000, int(state), waker_lane=waker)

    trace = write_threads(tmp_path / "states.zones", add_states)
    assert chain(trace) == [("load", 600), ("(waiting for a CPU)", 30), ("draw", 370)]


def test_a_barrier_leads_to_the_rank_that_came_last(tmp_path):
    works_ns = [[100_000, 700_000] * 4, [600_000, 200_000] * 4]
    for rank, work_ns in enumerate(works_ns):
        write_mpi(tmp_path, rank, work_ns, [10**6 * step for step in range(1, 9)])
    trace = zonestore.open(tmp_path, jobs=1)
    solving = trace.critical_path().segments.filter(name="solve")
    assert solving["rank", "duration_ns"].rows() == [(1, 600_000), (0, 700_000)] * 4
    assert trace.critical_path(rank=0).segments.filter(name="solve")["duration_ns"].to_list() == works_ns[0]


def test_a_collective_on_a_thread_of_its_own_holds_up_the_thread_that_began_it(tmp_path):
    for rank, work in enumerate([1000, 5000]):
        events = [zone("aten::mm", 0, work), zone("c10d::allreduce_", work, 10), zone("aten::add", 6020, 100)]
        events += [zone("gloo:all_reduce", work + 20, 5980 - work, tid=2), zone("ProfilerStep#1", 0, 6200 - rank)]
        write_trace(tmp_path / f"rank{rank}.json", events)
    segments = zonestore.open(tmp_path, jobs=1).critical_path(frame=1).segments
    assert segments.filter(segments["duration_ns"] > 500_000)["name", "rank", "duration_ns"].rows() == [
        ("aten::mm", 1, 5_000_000),
        ("gloo:all_reduce", 0, 980_000),
    ]


@given(zone_lists(as_imported=True), budgets, st.integers(0, 30), st.integers(1, 60), st.sampled_from([2, 1000]))
def test_any_zones_give_segments_that_tile_the_window(tmp_path_factory, zones, budget, since, length, rows):
    trace = build(tmp_path_factory.mktemp("any") / "any.zones", zones, budget)
    with mock.patch.object(graph, "EXCERPT_ROWS", rows):
        path = trace.critical_path(since=since, until=since + length)
    found, time = {row["id"]: row for row in trace.search().to_dicts()}, since
    for segment in path.segments.to_dicts():
        assert (segment["offset_ns"], segment["duration_ns"] > 0) == (time, True)
        time += segment["duration_ns"]
        if own := found.get(segment["zone_id"]):
            assert own["offset_ns"] <= segment["offset_ns"]
            assert own["duration_ns"] is None or time <= own["offset_ns"] + own["duration_ns"]
    assert time - since == path.length_ns <= length


@given(zone_lists(incomplete=False), budgets)
def test_on_one_thread_the_path_has_each_zones_self_time(tmp_path_factory, zones, budget):
    zones = nest([Zone(zone.name, zone.start, zone.duration) for zone in zones])
    path = build(tmp_path_factory.mktemp("one") / "one.zones", zones, budget).critical_path()
    expected = {name: sum(zone.clipped()[1] for zone in zones if zone.name == name) for name in "abcd"}
    assert dict(path.by_name.filter(kind="cpu")["name", "critical_ns"].rows()) == {
        k: v for k, v in expected.items() if v
    }
