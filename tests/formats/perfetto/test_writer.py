import json
from collections import Counter
from unittest import mock

import pyarrow as pa
import pytest
from building import TINY, Zone, budgets, build, importing, zone_lists
from expected import SAMPLES, figures, short_name, timed_inputs
from hypothesis import given, settings
from hypothesis import strategies as st
from json_values import json_values
from perfetto_exports import packets_of, slices_of
from perfetto_traces import rows
from sweeps import one_in

import zonestore
from zonestore.formats.perfetto import writer
from zonestore.ingest import Nesting, limits
from zonestore.model.times import LOST, NO_START, OPEN

EPOCH_NS = 1_700_000_000_123_456_789


@pytest.fixture
def through_perfetto(tmp_path):
    def through(trace):
        trace.save(tmp_path / "out.pftrace")
        return zonestore.open(tmp_path / "out.pftrace", strict=True)

    return through


def stated(path, lanes, labels, starts, durations, depths, **columns):
    """Zones of one thread as a file's own tree gives them, whatever their times."""
    with importing(path, TINY) as ingest:
        track = ingest.track(ingest.context("app", "cpu"), "main")
        for _ in range(2):
            ingest.lane(track, Nesting.STATED)
        ingest.add_labels(["a", "b"], leaf=[False, True])
        ingest.stream_zones(lanes, labels, starts, durations, depths, **columns)
    return zonestore.open(path)


@settings(max_examples=30)
@given(st.sampled_from([0, 5, EPOCH_NS]).flatmap(lambda base: zone_lists(base=base)), budgets)
def test_any_zones_come_back_from_tracks_that_nest(tmp_path, through_perfetto, zones, budget):
    trace = build(tmp_path / "in.zones", zones, budget)
    with mock.patch.object(limits, "DEFAULT", budget), mock.patch.object(writer, "_MOST_INTERNED_BYTES", 0):
        back = through_perfetto(trace)
    shift = max([0, *(-zone.start for zone in zones)])
    assert Counter(rows(back, "kind", "track", "name", "start_ns", "duration_ns")) == Counter(
        (zone.kind, zone.track, zone.name, zone.start + shift, zone.duration if zone.complete else None)
        for zone in zones
    )

    def launches(trace):
        found = trace.search().to_dicts()
        keys = {zone["id"]: (zone["name"], zone["offset_ns"], zone["duration_ns"], zone["args"]) for zone in found}
        return Counter((keys[zone["id"]], keys.get(zone.get("launcher_id"))) for zone in found)

    def compact(launches):
        return Counter(str(launch).replace(" ", "") for launch in launches.elements())

    assert compact(launches(back)) == compact(launches(trace))
    assert len(slices_of(tmp_path / "out.pftrace")) == len(zones)


@given(
    st.lists(
        st.tuples(st.integers(0, 1), st.integers(0, 9), st.integers(LOST, 9), st.integers(0, 3)),
        min_size=1,
        max_size=12,
    )
)
def test_a_stated_tree_that_its_times_contradict_keeps_its_durations(tmp_path, through_perfetto, zones):
    labels, starts, durations, wanted = map(list, zip(*zones, strict=True))
    depths, height = [], 0
    for label, duration, depth in zip(labels, durations, wanted, strict=True):
        depths.append(min(depth, height))
        height = depths[-1] + 1 if label == 0 and duration != LOST else height
    trace = stated(tmp_path / "in.zones", 0, labels, starts, durations, depths)
    assert Counter(rows(through_perfetto(trace), "name", "start_ns", "duration_ns")) == Counter(
        ("ab"[label], start, duration if duration >= 0 else None) for label, start, duration, _ in zones
    )


@pytest.mark.parametrize("path", one_in(3, timed_inputs()), ids=short_name)
def test_a_trace_keeps_its_figures_tracks_and_labels(through_perfetto, path):
    with zonestore.open(path) as trace, through_perfetto(trace) as back:
        assert figures(back) == figures(trace)
        assert back.info()["linked"] == trace.info()["linked"]
        columns = "kind", "track", "name", "category", "role", "file", "line", "function"

        def labels(trace):
            zones = trace.scan().filter("complete").select(columns).collect()
            return Counter(tuple(value or None for value in row) for row in zones.rows())

        assert labels(back) == labels(trace)


def test_a_tree_comes_back_as_it_was(through_perfetto):
    old = zonestore.open(SAMPLES / "perfetto" / "hip-two-ranks.pftrace")
    columns = "kind context track name start_ns self_ns depth args stream activity launch_delay_ns"

    def zones(trace):
        return Counter(trace.search().select(columns.split()).rows())

    assert zones(through_perfetto(old)) == zones(old)


@given(st.lists(st.dictionaries(st.text(max_size=4), json_values, min_size=1, max_size=4), min_size=1, max_size=4))
def test_any_arguments_come_back(tmp_path, through_perfetto, arguments):
    trace = build(tmp_path / "in.zones", [Zone("a", start, 1, args=args) for start, args in enumerate(arguments)])
    # As text, 1 differs from 1.0 and from true.
    assert [json.dumps(json.loads(args)) for (args,) in rows(through_perfetto(trace), "args")] == [
        *map(json.dumps, arguments)
    ]


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("18446744073709551616", "18446744073709551616"),
        ("-9223372036854775809", "-9223372036854775809"),
        ("1e999", "1e999"),
        ("-Infinity", "-Infinity"),
        ("-12.5E-1", -1.25),
        (r'"\ud800a\udc00\u00E9\/"', "\ufffda\ufffd\xe9/"),
        ("[" * 500 + '"]"' + "]" * 500, json.loads("[" * 63 + json.dumps("[" * 437 + '"]"' + "]" * 437) + "]" * 63)),
    ],
    ids=lambda value: str(value)[:20],
)
def test_values_that_no_annotation_holds_become_text(tmp_path, through_perfetto, text, value):
    back = through_perfetto(stated(tmp_path / "in.zones", 0, 0, [0], 1, 0, args=f'{{"x":{text},"y":1}}'))
    assert json.loads(rows(back, "args")[0][0]) == {"x": value, "y": 1}


def test_null_is_not_written_in_the_field_on_which_trace_processor_crashes(tmp_path, through_perfetto):
    through_perfetto(build(tmp_path / "in.zones", [Zone("a", 0, 1, args={"x": None})]))
    events = [packet.track_event for packet in packets_of(tmp_path / "out.pftrace")]
    assert [annotation.string_value for event in events for annotation in event.debug_annotations] == ["null"]


def test_a_cpu_zone_with_the_category_of_a_kernel_stays_on_the_cpu(tmp_path, through_perfetto):
    with importing(tmp_path / "in.zones") as ingest:
        lane = ingest.lane(ingest.track(ingest.context("app", "cpu"), "main"))
        ingest.add_zones(lane.id, ingest.add_labels("hipDeviceSynchronize", category="memory_copy"), [0], 1)
    back = through_perfetto(zonestore.open(tmp_path / "in.zones"))
    assert rows(back, "kind", "category", "role") == [("cpu", "memory_copy", "work")]


def test_overlapping_kernels_take_the_first_free_lane_of_one_track(tmp_path, through_perfetto):
    spans = [(0, 10), (1, 3), (2, 30), (4, 20), (10, 5), (24, 1)]
    back = through_perfetto(build(tmp_path / "in.zones", [Zone("k", *span, kind="gpu", leaf=True) for span in spans]))
    assert [(track.kind, track.zones) for track in back.tracks] == [("gpu", 6)]
    assert sorted(rows(back, "start_ns", "lane_id")) == [(0, 0), (1, 1), (2, 2), (4, 1), (10, 0), (24, 0)]


def test_each_kernel_of_a_graph_has_a_flow_of_its_own(tmp_path, through_perfetto):
    kernels = [Zone("k", 10 * n, 5, kind="gpu", leaf=True, link=1) for n in range(1, 4)]
    through_perfetto(build(tmp_path / "in.zones", [Zone("launch", 0, 5, link=1), *kernels]))
    launch, *launched = slices_of(tmp_path / "out.pftrace")
    assert len(set(launch.flows_out)) == 3
    assert sorted([id] for id in launch.flows_out) == sorted(kernel.flows_in for kernel in launched)


def test_a_name_is_written_once(tmp_path, through_perfetto):
    through_perfetto(build(tmp_path / "in.zones", [Zone("a long name", n, 1, args={"k": "a value"}) for n in range(9)]))
    content = (tmp_path / "out.pftrace").read_bytes()
    assert content.count(b"a long name") == content.count(b"a value") == 1


def test_merged_streams_are_one_track_and_an_annotation(tmp_path, cli):
    zones = [Zone("k", 0, 5, f"stream {n}", "gpu", args={"stream": n} if n else None) for n in range(3)]
    build(tmp_path / "in.zones", zones)
    assert cli("convert", tmp_path / "in.zones", tmp_path / "out.pftrace", "--merge-streams").status == 0
    back = zonestore.open(tmp_path / "out.pftrace")
    assert len(back.tracks) == 1
    assert rows(back, "stream", "duration_ns", "args") == [
        ("stream 0", 5, '{"stream":"stream 0"}'),
        ("stream 1", 5, '{"stream":1}'),
        ("stream 2", 5, '{"stream":2}'),
    ]


def test_the_date_comes_back(tmp_path, through_perfetto):
    back = through_perfetto(build(tmp_path / "in.zones", [Zone("a", -7, 1)], epoch_ns=EPOCH_NS))
    assert back.contexts[0].epoch_ns + rows(back, "start_ns")[0][0] == EPOCH_NS - 7


def test_one_note_says_what_is_left_out(tmp_path, cli):
    extensions = [pa.field("occupancy", pa.float32())]
    with importing(tmp_path / "in.zones") as ingest:
        lane = ingest.lane(ingest.track(ingest.context("GPU", "gpu", extensions=extensions, rank=3), "queue"))
        ingest.stream_zones(lane.id, ingest.add_labels("a"), [NO_START, -4], [OPEN, 1], [0, 1], query_id=[None, 7])
        ingest.add_frames("frames", 1, 0, 5)
    outcome = cli("convert", tmp_path / "in.zones", tmp_path / "out.pftrace")
    (note,) = outcome.err.splitlines()
    assert note.endswith("them: negative times (all are 4 ns later), zones without a start")
    assert rows(zonestore.open(tmp_path / "out.pftrace"), "start_ns", "duration_ns") == [(0, 1)]


def test_a_log_without_timestamps_is_refused(tmp_path):
    with pytest.raises(zonestore.OutputError, match="without timestamps"):
        zonestore.open(SAMPLES / "sycl" / "made_ur_l0.log").save(tmp_path / "out.pftrace")


def test_a_deep_stack_goes_on_in_a_further_lane(tmp_path, through_perfetto):
    trace = build(tmp_path / "in.zones", [Zone("a", n, 3000 - 2 * n) for n in range(1200)])
    assert rows(through_perfetto(trace), "depth", "self_ns") == rows(trace, "depth", "self_ns")
    assert sorted(Counter(slice.track for slice in slices_of(tmp_path / "out.pftrace")).values()) == [176, 512, 512]
