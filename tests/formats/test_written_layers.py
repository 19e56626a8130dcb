"""Counters and allocations in Chrome JSON and Perfetto exports."""

import json
import math
from collections import Counter

import numpy as np
import pyarrow as pa
import pytest
from building import importing
from hypothesis import given, settings
from hypothesis import strategies as st
from perfetto.protos.perfetto.trace.perfetto_trace_pb2 import CounterDescriptor, TrackEvent
from perfetto_exports import packets_of, query, trace_processor

import zonestore
from zonestore.model.times import LOST, OPEN

PLACE = ("kind", "context", "rank", "track", "native_id", "name", "category", "start_ns", "duration_ns")
COLUMNS = {"counters": (*PLACE, "value", "unit"), "allocations": (*PLACE, "bytes", "address", "zone_id", "args")}
PLACES = ("process", "thread", "idle thread", "GPU")


def built(path, series=(), blocks=(), *, has_zones=True):
    """A series is a place, a name, a unit and points. A block is a place, a pool and the columns of its row."""
    with importing(path) as ingest:
        layer = ingest if has_zones else ingest.counters
        process = layer.context("app", "cpu", rank=3)
        main = layer.track(process, "main", "7")
        zones = ingest.lane(main if has_zones else None)
        ingest.add_zones(zones.id, ingest.add_labels("run"), 10, 20)
        contexts = {"process": process, "GPU": ingest.counters.context("GPU 0", "gpu")}
        idle = ingest.counters.track(process, "idle", "8")

        def put(layer, lane, place):
            if place == "thread" and has_zones:
                layer.place_beside(lane, zones)
            else:
                lane.track = main if place == "thread" else idle

        for place, name, unit, points in series:
            one = ingest.counters.series(name, unit, unit and "of a kind")
            ingest.counters.place(one, contexts[place]) if place in contexts else put(ingest.counters, one.lane, place)
            ingest.counters.add_points(one.lane.id, *map(list, zip(*points, strict=True)))
        for place, pool, row in blocks:
            put(ingest.allocations, lane := ingest.allocations.lane(), place)
            ingest.allocations.add_zones(lane.id, ingest.allocations.add_labels(pool), **row)
    return zonestore.open(path)


def rows(trace, layer):
    return Counter(
        trace.scan(of=layer).select(COLUMNS[layer]).collect().rows() if trace.info()["layers"][layer] else []
    )


names, times = st.sampled_from(["a", "", '"\\\n\N{ROCKET}', "12", "cuda:1"]), st.integers(-5, 40)
points = st.lists(st.tuples(times, st.floats(-1e300, 1e300)), min_size=1, max_size=3)
series = st.lists(st.tuples(st.sampled_from(PLACES), names, st.sampled_from([None, "bytes", "Hz"]), points), max_size=4)
block = {
    "start_ns": times,
    "duration_ns": st.sampled_from([0, 3, OPEN, LOST]),
    "address": st.sampled_from([None, 8, 2**64 - 1]),
    "bytes": st.sampled_from([None, 0, 2**62 + 1]),
    "args": st.sampled_from([None, '{"Bytes":[1,"}"]}']),
}
blocks = st.lists(st.tuples(st.sampled_from(PLACES[1:3]), names, st.fixed_dictionaries(block)), max_size=4)


@settings(max_examples=settings().max_examples // 2)
@given(series, blocks, st.booleans())
def test_any_counters_and_blocks_come_back_from_json(tmp_path, series, blocks, has_zones):
    trace = built(tmp_path / "in.zones", series, blocks, has_zones=has_zones)
    trace.save(tmp_path / "out.json")
    back = zonestore.open(tmp_path / "out.json", strict=True)
    assert (rows(back, "counters").total(), back.info()["layers"]) == (
        sum(len(points) for *_, points in series),
        trace.info()["layers"],
    )
    for layer in COLUMNS:
        assert rows(back, layer) == rows(trace, layer)
    assert all(event.get("ts", 0) >= 0 for event in json.loads((tmp_path / "out.json").read_bytes())["traceEvents"])


def test_json_has_a_block_as_pytorch_writes_it(tmp_path):
    row = {"start_ns": 1010, "duration_ns": 2000, "address": 64, "bytes": 512}
    built(tmp_path / "in.zones", blocks=[("thread", "cuda:1", row)]).save(tmp_path / "out.json")
    events = [event for event in json.loads((tmp_path / "out.json").read_bytes())["traceEvents"] if event["ph"] == "i"]
    keys = "Device Type", "Device Id", "Addr", "Bytes"
    assert [(event["name"], event["ts"], *map(event["args"].get, keys)) for event in events] == [
        ("[memory]", 1, 1, 1, 64, 512),
        ("[memory]", 3, 1, 1, 64, -512),
    ]


SERIES = [
    ("process", "heap", "bytes", [(2, 4096.0), (15, 8192.0), (35, -1.0)]),
    ("thread", "heap", "ns", [(12, 2.0**70)]),
    ("GPU", "power", "watts", [(11, 0.5)]),
]


def test_perfetto_has_counter_tracks_with_units_in_their_process_or_thread(tmp_path):
    built(tmp_path / "in.zones", SERIES).save(tmp_path / "out.pftrace")
    packets = packets_of(tmp_path / "out.pftrace")
    tracks = {packet.track_descriptor.uuid: packet.track_descriptor for packet in packets}

    def point(packet):
        event, track = packet.track_event, tracks[packet.track_event.track_uuid]
        owner = tracks[track.parent_uuid].thread.thread_name or tracks[track.parent_uuid].process.process_name
        value = getattr(event, event.WhichOneof("counter_value_field"))
        return owner, track.name, track.counter.unit_name or track.counter.unit, packet.timestamp, value

    assert {point(packet) for packet in packets if packet.track_event.type == TrackEvent.TYPE_COUNTER} == {
        *(("app", "heap", CounterDescriptor.UNIT_SIZE_BYTES, *point) for point in SERIES[0][3]),
        ("main", "heap", CounterDescriptor.UNIT_TIME_NS, 12, 2.0**70),
        ("GPU 0", "power", "watts", 11, 0.5),
    }


@pytest.mark.skipif(not trace_processor(), reason="needs Perfetto's trace processor")
@pytest.mark.parametrize(("suffix", "shift_ns"), [(".json", 2), (".pftrace", 0)])
def test_trace_processor_finds_each_series_and_its_value_at_the_start_of_a_cut(tmp_path, suffix, shift_ns):
    built(tmp_path / "in.zones", SERIES).filter(since=1, until=20).save(out := tmp_path / f"out{suffix}")
    (points,) = query(out, "select json_array(ts, value, track_id) as row from counter")
    assert {ts + shift_ns: value for ts, value, _ in points} == pytest.approx({2: 4096, 11: 0.5, 12: 2.0**70, 15: 8192})
    assert len({track for *_, track in points}) == 3


@pytest.mark.parametrize(
    ("suffix", "left_out"),
    [
        (".json", "the arguments of counter points, counter values that are not finite, the stacks of allocations"),
        (".pftrace", "allocations, the arguments of counter points"),
    ],
)
def test_the_note_names_what_the_rows_lose(tmp_path, caplog, suffix, left_out):
    with importing(tmp_path / "in.zones") as ingest:
        counters, blocks = ingest.counters, ingest.allocations
        counters.place(one := counters.series("ratio"), context := counters.context("app", "cpu"))
        counters.add_points(one.lane.id, [1, 2], np.array([math.inf, 1]), args='{"a":1}')
        stack = blocks.calls.add_stacks(pa.array([[blocks.add_labels("main")]]))
        blocks.add_zones(blocks.lane(blocks.track(context, "main")).id, blocks.add_labels("heap"), 1, 1, caller=stack)
    zonestore.open(tmp_path / "in.zones").save(tmp_path / f"out{suffix}")
    assert caplog.text.rstrip().endswith(f"cannot hold them: {left_out}")
