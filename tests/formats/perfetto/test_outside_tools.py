"""Perfetto's own protobuf classes and trace processor find in an export what the trace holds."""

import gzip
import json
from collections import Counter
from unittest import mock

import pytest
from building import TINY, Zone, build, zone_lists
from expected import SAMPLES, short_name, timed_inputs
from hypothesis import Phase, example, given, settings
from hypothesis import strategies as st
from json_values import json_values
from perfetto_exports import packets_of, query, slices_of, trace_processor
from perfetto_traces import field, packet
from sweeps import one_in

import zonestore
from zonestore.formats.perfetto import writer

EPOCH_NS = 1_700_000_000_123_456_789
TRAINING = SAMPLES.parents[1] / "examples/train.pt.trace.json.gz"
TRACES = [TRAINING, TRAINING.with_name("cuda-base.tracy")]
TRACES += one_in(2, [path for path in timed_inputs() if path.is_relative_to(SAMPLES)])


def zones_of(trace, of="zones"):
    """By id, each zone that has a start, with its name and times as an export must have them."""
    shift_ns = max(-trace.origin_ns, 0)
    return {
        zone["id"]: zone | {"slice": (zone["name"], zone["start_ns"] + shift_ns, zone["duration_ns"])}
        for zone in trace.search(of=of).drop_nulls("start_ns").to_dicts()
    }


def marks_of(trace):
    return Counter(mark["slice"] for mark in zones_of(trace, "marks").values())


def arguments_of(zone):
    """A zone names its stream where its track does not."""
    args = json.loads(zone["args"] or "{}")
    if zone.get("stream") not in (None, zone["track"]):
        args.setdefault("stream", zone["stream"])
    return args


def launches_of(zones):
    launched = (zone for zone in zones.values() if zone.get("launcher_id") in zones)
    return Counter((zones[zone["launcher_id"]]["slice"], zone["slice"]) for zone in launched)


def check_with_protobuf(trace, path):
    def key(slice):
        return slice.name, slice.start_ns, slice.duration_ns

    trace.save(path)
    zones, events = zones_of(trace), slices_of(path)
    slices = [slice for slice in events if not slice.is_instant]
    assert Counter(key(event) for event in events if event.is_instant) == marks_of(trace)
    for slice in slices:
        slice.args.pop("zonestore_columns", None)
    # As text, 1 differs from 1.0 and from true.
    assert Counter((key(slice), json.dumps(slice.args)) for slice in slices) == Counter(
        (zone["slice"], json.dumps(arguments_of(zone))) for zone in zones.values()
    )
    sources = {flow: slice for slice in slices for flow in slice.flows_out}
    assert sorted(sources) == sorted(flow for slice in slices for flow in slice.flows_in)
    on_gpu = (slice for slice in slices if "zonestore.gpu" in slice.categories)
    assert Counter((key(sources[flow]), key(slice)) for slice in on_gpu for flow in slice.flows_in) == launches_of(
        zones
    )


def check_with_trace_processor(trace, path):
    trace.save(path)
    slices, flows, points, errors = query(
        path,
        "select json_array(id, coalesce(name, ''), ts, nullif(dur, -1)) as row from slice",
        "select json_array(slice_out, slice_in) as row from flow join slice on slice_in = slice.id"
        " where category glob '*zonestore.gpu*'",
        "select json_array(name, ts) as row from counter join counter_track on counter_track.id = track_id",
        "select json_array(name) as row from stats where value > 0 and severity in ('error', 'data_loss')",
    )
    zones, by_id = zones_of(trace), {row[0]: row[1:] for row in slices}
    assert errors == []
    assert Counter(by_id.values()) == Counter(zone["slice"] for zone in zones.values()) + marks_of(trace)
    assert Counter(points) == Counter(point["slice"][:2] for point in zones_of(trace, "counters").values())
    # It keeps no flow that leads back in time.
    forward = Counter(pair for pair in launches_of(zones).elements() if pair[0][1] <= pair[1][1])
    assert Counter((by_id[source], by_id[target]) for source, target in flows) == forward


needs_trace_processor = pytest.mark.skipif(not trace_processor(), reason="no trace processor is on PATH")
each_tool = pytest.mark.parametrize(
    "check",
    [
        pytest.param(check_with_protobuf, id="protobuf"),
        pytest.param(check_with_trace_processor, id="trace_processor", marks=needs_trace_processor),
    ],
)


@each_tool
@pytest.mark.parametrize("path", TRACES, ids=short_name)
def test_agrees_on_a_real_trace(check, path, tmp_path):
    with zonestore.open(path) as trace:
        check(trace, tmp_path / "out.pftrace")


@each_tool
@settings(max_examples=15, phases=[Phase.explicit, Phase.generate])
@example(zones=[], args={"": None, "dims": [[], {}, None, [1]]})
@given(zones=zone_lists(max_size=60), args=st.dictionaries(st.text(max_size=2), json_values))
def test_agrees_on_any_zones_while_interned_strings_are_dropped(check, tmp_path, zones, args):
    trace = build(tmp_path / "in.zones", [*zones, Zone("", 0, 1, args=args)], TINY, epoch_ns=EPOCH_NS)
    with mock.patch.object(writer, "_MOST_INTERNED_BYTES", 0):
        check(trace, tmp_path / "out.pftrace")


@each_tool
def test_agrees_on_a_deep_stack(check, tmp_path):
    check(build(tmp_path / "in.zones", [Zone("a", n, 3000 - 2 * n) for n in range(1200)]), tmp_path / "out.pftrace")


@needs_trace_processor
def test_trace_processor_agrees_on_many_traces_with_merged_streams(tmp_path):
    with zonestore.open([TRAINING, SAMPLES / "rocm/two_ranks_results.db"], merge_streams=True, jobs=1) as trace:
        check_with_trace_processor(trace, tmp_path / "out.pftrace")


@needs_trace_processor
def test_trace_processor_shows_the_arguments(tmp_path):
    args = {"n": -3, "share": 0.5, "launch": {"grid": [8, 1], "queue": "copy"}}
    build(tmp_path / "in.zones", [Zone("a", 0, 1, args=args)]).save(path := tmp_path / "out.pftrace")
    value = "coalesce(int_value, real_value, string_value)"
    (shown,) = query(path, f"select json_array(key, {value}) as row from args where key glob 'debug.*'")
    assert dict(shown) == {
        "debug.n": -3,
        "debug.share": 0.5,
        "debug.launch.grid[0]": 8,
        "debug.launch.grid[1]": 1,
        "debug.launch.queue": "copy",
    }


def test_each_flow_of_pytorch_from_forward_to_backward_is_written(tmp_path):
    events = json.loads(gzip.decompress(TRAINING.read_bytes()))["traceEvents"]
    ends = [event["ts"] for event in events if (event.get("cat"), event["ph"]) == ("fwdbwd", "f")]
    zonestore.open(TRAINING).save(path := tmp_path / "out.pftrace")
    on_cpu = (slice for slice in slices_of(path) if "zonestore.gpu" not in slice.categories)
    found = sorted(slice.start_ns / 1000 for slice in on_cpu for _ in slice.flows_in)
    assert found == pytest.approx(sorted(ends), abs=0.01)


def test_a_field_that_perfetto_does_not_define_is_noticed(tmp_path):
    (path := tmp_path / "out.pftrace").write_bytes(packet(field(11, field(4, field(500_000, 1)))))
    with pytest.raises(AssertionError, match="does not define"):
        packets_of(path)
