"""Counters, marks, samples and flows of Perfetto's own packets."""

import json
from collections import Counter

import pytest
from building import TINY
from expected import SAMPLES
from hypothesis import given, settings
from hypothesis import strategies as st
from perfetto_traces import field, from_text, packet, rows, rows_of, warnings_of

import zonestore

CLEARED = "sequence_flags: 1"
APP = [
    f'{CLEARED} track_descriptor {{ uuid: 9 process {{ pid: 10 process_name: "app" }} }}',
    'track_descriptor { uuid: 1 parent_uuid: 9 thread { pid: 10 tid: 11 thread_name: "main" } }',
    'track_descriptor { uuid: 2 parent_uuid: 9 thread { pid: 10 tid: 12 thread_name: "worker" } }',
]


def event(time, type, fields="", track=1):
    return f"timestamp: {time} track_event {{ type: TYPE_{type} track_uuid: {track} {fields} }}"


def zone(name, start, end, fields="", track=1):
    return event(start, "SLICE_BEGIN", f'name: "{name}" {fields}', track), event(end, "SLICE_END", track=track)


def legacy(time, phase, fields="", outer="", track=1):
    own = f"legacy_event {{ phase: {ord(phase)} {fields} }}"
    return f"timestamp: {time} track_event {{ track_uuid: {track} {outer} {own} }}"


def flows(trace):
    names = dict(rows(trace, "id", "name"))
    edges = trace.edges.filter(type="flow").select("source_id", "target_id").lazy().collect()
    return Counter((names[source], names[target]) for source, target in edges.rows())


def test_a_counter_has_the_unit_the_multiplier_and_the_owner_of_its_track(read):
    trace = read(
        from_text(
            *APP,
            'track_descriptor { uuid: 3 parent_uuid: 9 name: "heap"'
            " counter { unit: UNIT_SIZE_BYTES unit_multiplier: 4 } }",
            'track_descriptor { uuid: 4 parent_uuid: 1 name: "load" counter { unit_name: "ms" categories: "app" } }',
            *zone("work", 0, 9),
            event(7, "COUNTER", "counter_value: -2", track=3),
            event(1, "COUNTER", "counter_value: 5", track=3),
            event(2, "COUNTER", "double_counter_value: 0.5", track=4),
        ),
        strict=True,
    )
    assert rows_of(trace, "counters", "name", "value", "unit", "duration_ns", "track", "category", "zone_id") == [
        ("heap", 20, "bytes", 6, "heap", None, None),
        ("load", 0.5, "ms", 0, "main", "app", 0),
        ("heap", -8, "bytes", 0, "heap", None, None),
    ]
    assert [context.name for context in trace.contexts] == ["app"]


def test_extra_counters_add_up_until_their_sequence_is_cleared(read):
    counter = "counter { type: COUNTER_THREAD_TIME_NS is_incremental: true unit_multiplier: 1000 }"
    start = [
        f"{CLEARED} trace_packet_defaults {{ track_event_defaults {{ extra_counter_track_uuids: 3 }} }}",
        f"track_descriptor {{ uuid: 3 parent_uuid: 1 {counter} }}",
        'track_descriptor { uuid: 4 name: "other" counter {} }',
    ]
    trace = read(
        from_text(
            *APP,
            *start,
            event(1, "SLICE_BEGIN", 'name: "a" extra_counter_values: 5'),
            event(2, "INSTANT", "extra_double_counter_track_uuids: 4 extra_double_counter_values: 1.5"),
            event(3, "SLICE_END", "extra_counter_values: 2"),
            *start,
            event(4, "INSTANT", "extra_counter_values: 9"),
        )
    )
    assert rows_of(trace, "counters", "name", "value", "unit") == [
        ("thread_time", 5000, "ns"),
        ("other", 1.5, None),
        ("thread_time", 7000, "ns"),
        ("thread_time", 9000, "ns"),
    ]


def test_polled_counters_have_the_names_of_the_trace_processor(read):
    system = """
        meminfo { key: MEMINFO_CMA_FREE value: 2 } vmstat { key: VMSTAT_PGMAJFAULT value: 3 } num_forks: 4
        cpu_stat { cpu_id: 1 io_wait_ns: 5 } num_softirq { irq: 3 count: 6 } devfreq { key: "bus" value: 7 }
        cpufreq_khz: [8, 9] psi { resource: PSI_RESOURCE_IO_FULL total_ns: 10 } thermal_zone { type: "skin" temp: 40 }
        collection_end_timestamp: 1 disk_stat { device_name: "sda" }
    """
    trace = read(
        from_text(
            f"timestamp: 1 sys_stats {{ {system} }}",
            "process_stats { processes { pid: 5 vm_hwm_kb: 1 oom_score_adj: -9 is_peak_rss_resettable: 1 } }",
            "timestamp: 1 battery { capacity_percent: 12.5 current_ua: -7 }",
            'power_rails { rail_descriptor { index: 2 rail_name: "A" } energy_data { index: 2 energy: 11 } }',
        ),
        strict=True,
    )
    assert dict(rows_of(trace, "counters", "name", "value")) == {
        "CmaFree": 2048,
        "pgmajfault": 3,
        "num_forks": 4,
        "cpu.times.io_wait_ns (CPU 1)": 5,
        "num_softirq (id: 3)": 6,
        "bus Frequency": 7,
        "cpufreq (CPU 0)": 8,
        "cpufreq (CPU 1)": 9,
        "psi.io.full": 10,
        "skin": 40,
        "mem.rss.watermark": 1024,
        "oom_score_adj": -9,
        "batt.capacity_pct": 12.5,
        "batt.current_ua": -7,
        "power.A_uws": 11,
    }
    assert trace.info()["skipped"] == {"counters": 1}


@pytest.mark.parametrize("is_interned", [False, True])
def test_a_gpu_counter_tells_of_the_time_before_its_reading_unless_it_looks_forwards(read, is_interned):
    descriptor = """counter_descriptor {
        specs { counter_id: 1 name: "read" numerator_units: BYTE denominator_units: SECOND }
        specs { counter_id: 2 name: "busy" numerator_units: PERCENT value_direction: VALUE_DIRECTION_FORWARDS_LOOKING }
    }"""
    first, own = f"gpu_counter_event {{ {descriptor} gpu_id: 1 }}", "gpu_id: 1"
    if is_interned:
        first, own = (
            f"interned_data {{ gpu_counter_descriptors {{ iid: 3 gpu_id: 1 {descriptor} }} }}",
            "counter_descriptor_iid: 3",
        )
    values = "counters {{ counter_id: 1 int_value: {0} }} counters {{ counter_id: 2 double_value: {0}.5 }}"
    readings = (f"timestamp: {time} gpu_counter_event {{ {own} {values.format(time)} }}" for time in (10, 30))
    trace = read(from_text(f"{CLEARED} timestamp: 1 {first}", *readings), strict=True)
    assert rows_of(trace, "counters", "name", "value", "duration_ns", "unit", "context", "kind") == [
        ("busy", 10.5, 20, "percent", "GPU 1", "gpu"),
        ("read", 30, 20, "bytes/s", "GPU 1", "gpu"),
        ("busy", 30.5, 0, "percent", "GPU 1", "gpu"),
        ("read", 30, 0, "bytes/s", "GPU 1", "gpu"),
    ]


def test_each_annotation_of_a_legacy_counter_is_a_series(read):
    values = (
        'name: "pool" debug_annotations { name: "used" int_value: 3 } debug_annotations { name: "s" string_value: "" }'
    )
    trace = read(from_text(*APP, legacy(1, "C", outer=values)))
    assert rows_of(trace, "counters", "context", "name", "value") == [("app", "pool used", 3)]
    assert trace.info()["skipped"] == {"counters": 1}


def test_instants_and_messages_lie_on_their_tracks(read):
    interned = (
        'log_message_body { iid: 1 body: "disk full" } source_locations { iid: 1 file_name: "a.cc" line_number: 7 }'
    )
    trace = read(
        from_text(
            *APP,
            f'interned_data {{ {interned} event_names {{ iid: 1 name: "old" }} }}',
            event(1, "INSTANT", 'name: "early"', track=2),
            *zone("work", 2, 9),
            event(
                3,
                "INSTANT",
                'name: "tick" categories: "ui" debug_annotations { name: "severity" string_value: "info" }',
            ),
            event(4, "INSTANT", "log_message { body_iid: 1 source_location_iid: 1 prio: PRIO_ERROR }"),
            legacy(5, "R", "name_iid: 1"),
            event(6, "INSTANT", 'name: "whole"', track=9),
        ),
        strict=True,
    )
    assert rows_of(trace, "marks", "name", "track", "zone_id", "severity", "category", "line", "args") == [
        ("early", "worker", None, None, None, None, None),
        ("tick", "main", 0, None, "ui", None, '{"severity":"info"}'),
        ("disk full", "main", 0, "error", None, 7, None),
        ("old", "main", 0, None, None, None, None),
        ("whole", "Instants", None, None, None, None, None),
    ]


def test_the_log_of_android_is_on_the_real_time_clock(read):
    snapshot = "clock_snapshot { clocks { clock_id: 1 timestamp: 1000 } clocks { clock_id: 6 timestamp: 0 } }"
    log = """android_log {
        events { pid: 10 tid: 11 timestamp: 1003 tag: "Net" prio: PRIO_VERBOSE message: "up" }
        events { pid: 70 tid: 71 timestamp: 1004 tag: "am_kill"
                 args { name: "n" int_value: -1 } args { name: "f" float_value: 0.5 } }
    }"""
    trace = read(from_text(snapshot, *APP, *zone("work", 2, 9), log), strict=True)
    found = rows_of(trace, "marks", "start_ns", "name", "category", "severity", "native_id", "zone_id", "args")
    assert [row[:-1] for row in found] == [
        (3, "up", "Net", "trace", "11", 0),
        (4, "am_kill", "am_kill", "info", "71", None),
    ]
    assert json.loads(found[1][-1]) == {"n": -1, "f": 0.5}


def stacks(inner):
    return f"""interned_data {{
        callstacks {{ iid: 1 frame_ids: [1, 2] }} callstacks {{ iid: 2 frame_ids: [1, 3] }}
        frames {{ iid: 1 function_name_id: 1 mapping_id: 1 }} frames {{ iid: 2 function_name_id: 2 mapping_id: 1 }}
        frames {{ iid: 3 mapping_id: 1 rel_pc: 255 }} mappings {{ iid: 1 path_string_ids: [1, 2] build_id: 1 }}
        mapping_paths {{ iid: 1 str: "lib" }} mapping_paths {{ iid: 2 str: "c.so" }} build_ids {{ iid: 1 str: "id" }}
        function_names {{ iid: 1 str: "main" }} function_names {{ iid: 2 str: "{inner}" }}
    }}"""


def samples_of(trace, *columns):
    return trace.search(of="samples", stack=True).sort("start_ns").select(columns).rows()


def sample(time, stack, tid=11):
    return f"timestamp: {time} perf_sample {{ pid: 10 tid: {tid} callstack_iid: {stack} }}"


def test_a_sample_has_the_stack_that_its_id_stood_for_at_the_time(read):
    lost = "timestamp: 7 perf_sample { kernel_records_lost: 3 }"
    samples = [sample(3, 1), sample(4, 2, tid=12), f"{CLEARED} {stacks('b')} {sample(5, 1)}", sample(6, 0), lost]
    trace = read(from_text(*APP, *zone("work", 2, 9), stacks("a"), *samples))
    assert samples_of(trace, "name", "stack", "track", "zone_id") == [
        ("a", ["main", "a"], "main", 0),
        ("c.so+0xff", ["main", "c.so+0xff"], "worker", None),
        ("b", ["main", "b"], "main", 0),
    ]
    assert (trace.info()["skipped"], warnings_of(trace)) == ({"samples without a stack": 1}, {"events_lost": 1})


def test_symbols_that_were_appended_name_a_frame_and_what_it_inlines(read):
    lines = (
        'lines { function_name: "inlined" source_file_name: "a.h" line_number: 4 } lines { function_name: "holder" }'
    )
    symbols = f'module_symbols {{ path: "/lib/c.so" build_id: "id" address_symbols {{ address: 255 {lines} }} }}'
    trace = read(from_text(*APP, stacks("a"), sample(3, 2), sample(4, 1), symbols), strict=True)
    assert samples_of(trace, "stack", "file", "line") == [
        (["main", "holder", "inlined"], "a.h", 4),
        (["main", "a"], None, None),
    ]


def test_the_samples_of_chrome_count_their_time_in_steps(read):
    thread = f"{CLEARED} thread_descriptor {{ pid: 10 tid: 11 reference_timestamp_us: 100 }}"
    profile = "streaming_profile_packet { callstack_iid: [1, 2] timestamp_delta_us: [5, 2] }"
    # The same with packed fields.
    trace = read(
        from_text(thread, stacks("a"), profile), packet(field(54, field(1, b"\1"), field(2, b"\3"))), strict=True
    )
    assert rows_of(trace, "samples", "start_ns", "name") == [(105_000, "a"), (107_000, "c.so+0xff"), (110_000, "a")]


@settings(max_examples=25)
@given(
    st.lists(
        st.tuples(st.integers(1, 2), st.sets(st.integers(1, 3)), st.sets(st.integers(1, 3), max_size=1)), max_size=30
    )
)
def test_a_flow_passes_through_each_zone_with_its_id_until_one_ends_it(read, zones):
    packets, expected, last = [], Counter(), {}
    for number, (track, ids, ending) in enumerate(zones):
        fields = f"flow_ids: {sorted(ids - ending)} terminating_flow_ids: {sorted(ending)}"
        begin, end = zone(number, 10 * number, 10 * number + 5, fields, track)
        packets.append([begin, *zone("starts with it", 10 * number, 10 * number + 1, track=track), end])
        expected.update((last.pop(id), str(number)) for id in ids | ending if id in last)
        last |= dict.fromkeys(ids - ending, str(number))
    by_track = sorted(zip(zones, packets, strict=True), key=lambda one: one[0][0])
    with read(from_text(*APP, *(one for _, own in by_track for one in own)), budget=TINY, strict=True) as trace:
        assert flows(trace).keys() == expected.keys()


def test_legacy_flows_and_those_of_instants_bind_to_zones(read):
    trace = read(
        from_text(
            *APP,
            event(0, "SLICE_BEGIN", 'name: "post"'),
            legacy(1, "s", "unscoped_id: 7"),
            event(2, "INSTANT", "flow_ids: [7, 8]"),
            event(3, "SLICE_END"),
            legacy(4, "f", "unscoped_id: 7", track=2),
            *zone("run", 5, 6, track=2),
            *zone("see", 7, 8, "terminating_flow_ids: 7", track=2),
            legacy(10, "X", "duration_us: 1 bind_id: 3 flow_direction: FLOW_OUT", 'name: "out"'),
            legacy(2000, "X", "duration_us: 1 bind_id: 3 flow_direction: FLOW_IN", 'name: "in"'),
            legacy(4000, "X", "duration_us: 1 bind_id: 3 flow_direction: FLOW_IN", 'name: "in too"'),
        )
    )
    assert sorted(flows(trace).elements()) == [("out", "in"), ("out", "in too"), ("post", "run"), ("post", "see")]
    assert trace.info()["skipped"] == {"unbound flows": 1}


def test_an_export_is_read_back_with_its_marks_and_counters(tmp_path):
    with zonestore.Writer(tmp_path / "in.zones") as writer:
        app, gpu = writer.context("app", "cpu"), writer.context("card", "gpu")
        main, stream = app.track("main"), gpu.track("stream")
        main.add("work", 0, 9)
        stream.add("kernel", 0, 9)
        main.mark("failed", 1, severity="error", args={"code": 2})
        app.track("idle").mark("plain", 2, args={"severity": "info"})
        stream.mark("fence", 3)
        gpu.counter("power", unit="watts").add(4, 0.5)
    with zonestore.open(tmp_path / "in.zones") as trace:
        trace.save(tmp_path / "out.pftrace")
    with zonestore.open(tmp_path / "out.pftrace", strict=True) as copy:
        assert rows_of(copy, "marks", "name", "context", "track", "severity", "args", "zone_id") == [
            ("failed", "app", "main", "error", '{"code":2}', 0),
            ("plain", "app", "idle", None, '{"severity":"info"}', None),
            ("fence", "card", "stream", None, None, None),
        ]
        assert rows_of(copy, "counters", "name", "kind", "context", "value", "unit") == [
            ("power", "gpu", "card", 0.5, "watts")
        ]
        assert [context.name for context in copy.contexts] == ["app", "card"]


def test_an_export_is_read_back_with_each_edge_once(tmp_path):
    def edges(trace):
        zones = {id: rest for id, *rest in rows(trace, "id", "name", "start_ns", "track")}
        return sorted(
            (zones[source], zones[target], type)
            for source, target, type in trace.edges.lazy().collect().rows()
            if type != "sync"
        )

    with zonestore.open(SAMPLES.parents[1] / "examples/train.pt.trace.json.gz") as trace:
        trace.save(tmp_path / "out.pftrace")
        with zonestore.open(tmp_path / "out.pftrace") as copy:
            assert {type for *_, type in edges(trace)} == {"flow", "launch"}
            assert edges(copy) == edges(trace)
            assert copy.info()["skipped"] == {}
