"""The inputs that mutation starts from, made from the samples and the examples."""

import gzip
import json
import tempfile
from functools import cache
from pathlib import Path
from unittest import mock

import zonestore
from fuzz.forging import Contents
from tests.perfetto_traces import from_text
from tests.rocm_outputs import TO_HOST, Call, Memory, Process, Work, as_json
from tests.xspaces import Event, Gzipped, Text, plane, xspace
from zonestore.formats.source import Source
from zonestore.formats.tracy import container
from zonestore.ingest import limits

ROOT = Path(__file__).parents[1]
SAMPLES, EXAMPLES = ROOT / "tests" / "samples", ROOT / "examples"
_SEED_BYTES = 6000


def files(pattern: str) -> list[Path]:
    return [path for path in sorted(SAMPLES.glob(pattern)) if not path.name.endswith(".expected.json")]


def heads(pattern: str) -> list[bytes]:
    """A short seed lets more mutations hit what matters."""
    return [path.read_bytes()[:_SEED_BYTES] for path in files(pattern)]


def _saved(source: Path, suffix: str, most_zones: int) -> bytes:
    with tempfile.TemporaryDirectory() as folder, zonestore.open(source) as trace:
        zones = trace.info()["zones"]
        middle = max(zones["cpu"] - most_zones // 2, 0)
        trace.filter(where=[f"id>={middle}", f"id<{middle + most_zones}"]).save(Path(folder, f"seed{suffix}"))
        return Path(folder, f"seed{suffix}").read_bytes()


def chrome_seeds() -> list[bytes]:
    trace = json.loads(gzip.decompress((EXAMPLES / "train.pt.trace.json.gz").read_bytes()))
    one_of_each = list({(event["ph"], event.get("cat")): event for event in trace["traceEvents"]}.values())
    begins_and_ends = [
        {"ph": phase, "name": "a\n\u00e9", "cat": "API", "id": "0x1", "pid": 1, "tid": "2", "ts": f"{time}.5"}
        for time, phase in enumerate("BbBSnEFeEiC")
    ]
    block = {"Device Type": 1, "Device Id": 0, "Addr": 64, "Total Allocated": 9, "Total Reserved": 99}
    nodes = [{"id": 1, "children": [2]}, {"id": 2, "parent": 1, "callFrame": {"functionName": "f", "lineNumber": 3}}]
    further = [
        {"ph": phase, "name": name, "id": 1, "pid": 1, "ts": time, "args": args}
        for time, (phase, name, args) in enumerate(
            [
                ("i", "[memory]", block | {"Bytes": 8}),
                ("i", "[memory]", block | {"Bytes": -8}),
                ("C", "heap", {"used": "1.5e3", "free": 2}),
                ("P", "Profile", {"data": {"startTime": 1}}),
                ("P", "ProfileChunk", {"data": {"cpuProfile": {"nodes": nodes, "samples": [2]}, "timeDeltas": [5]}}),
            ]
        )
    ]
    return [
        json.dumps({"schemaVersion": 1, "traceEvents": further}).encode(),
        json.dumps(trace | {"traceEvents": one_of_each}).encode(),
        json.dumps(begins_and_ends, indent=1).encode(),
        _saved(EXAMPLES / "cuda-base.tracy", ".json", 10),
        *heads("cases/chrome-*.json"),
    ]


def perfetto_seeds() -> list[bytes]:
    """The samples have few records other than slices."""
    start = """sequence_flags: 1 thread_descriptor { pid: 1 tid: 2 } interned_data {
        callstacks { iid: 1 frame_ids: [1, 2] } frames { iid: 1 function_name_id: 1 } frames { iid: 2 mapping_id: 1 }
        mappings { iid: 1 path_string_ids: 1 } mapping_paths { iid: 1 str: "c" } function_names { iid: 1 str: "f" }
        log_message_body { iid: 1 body: "b" }
        gpu_counter_descriptors { iid: 1 counter_descriptor { specs { counter_id: 1 numerator_units: BYTE } } }
    } trace_packet_defaults { track_event_defaults { extra_counter_track_uuids: 3 } }"""
    kernel = """ftrace_events { lost_events: true
        compact_sched { intern_table: "t" switch_timestamp: [1, 4] switch_prev_state: [0, 16] switch_next_pid: [2, 3]
            switch_next_comm_index: [0, 0] waking_timestamp: 2 waking_pid: 3 waking_comm_index: 0 }
        event { timestamp: 6 pid: 3 task_newtask { pid: 4 clone_flags: 65536 } }
        event { timestamp: 7 pid: 4 rss_stat { size: 1 mm_id: 1 curr: 1 } }
        event { timestamp: 8 pid: 3 rss_stat { size: 2 mm_id: 1 curr: 0 } }
    }"""
    of_tracks = [
        "track_descriptor { uuid: 3 counter { is_incremental: true unit_multiplier: 2 } }",
        "track_event { type: TYPE_SLICE_BEGIN flow_ids: 1 extra_counter_values: 1 log_message { body_iid: 1 } }",
        'track_event { type: TYPE_INSTANT terminating_flow_ids: 1 debug_annotations { name: "a" int_value: 1 } }',
        'track_event { legacy_event { phase: 67 } debug_annotations { name: "a" int_value: 1 } }',
        "track_event { legacy_event { phase: 102 unscoped_id: 1 } }",
    ]
    sampled = [
        "perf_sample { pid: 1 tid: 2 callstack_iid: 1 }",
        "streaming_profile_packet { callstack_iid: 1 timestamp_delta_us: 1 }",
        'module_symbols { path: "c" address_symbols { lines { function_name: "g" } lines { function_name: "h" } } }',
    ]
    polled = [
        "sys_stats { meminfo { key: MEMINFO_ZRAM value: 1 } cpu_stat { cpu_id: 1 idle_ns: 1 } cpufreq_khz: 1 }",
        "process_stats { processes { pid: 1 vm_rss_kb: 1 } }",
        "battery { capacity_percent: 1 }",
        'power_rails { rail_descriptor { index: 1 rail_name: "r" } energy_data { index: 1 timestamp_ms: 1 } }',
        "gpu_counter_event { counter_descriptor_iid: 1 counters { counter_id: 1 int_value: 1 } }",
        'android_log { events { tid: 2 tag: "t" args { name: "a" float_value: 1 } } }',
    ]
    return [*heads("perfetto/*"), *(from_text(start, *packets) for packets in ([kernel], of_tracks, sampled, polled))]


def ftrace_seeds() -> list[bytes]:
    events = [
        "sched_switch: prev_comm=a prev_pid=1 prev_prio=1 prev_state=D|K ==> next_comm=b next_pid=2 next_prio=1",
        "sched_switch: b:2 [120] X ==> a:1 [120]",
        "sched_waking: comm=b pid=2",
        "task_newtask: pid=3 comm=c clone_flags=10000",
        "rss_stat: mm_id=1 curr=0 type=MM_ANONPAGES size=1B",
        "clock_set_rate: bus state=1",
        "gpu_mem_total: gpu_id=0 pid=1 size=1",
        "tracing_mark_write: N|1|track|name",
    ]
    lines = "".join(f"a-1 [0] 1.{time}: {event}\n" for time, event in enumerate(events))
    return [*heads("ftrace/*.txt"), f"{lines}CPU:0 [LOST 1 EVENTS]\n".encode()]


def rocm_json_seeds() -> list[bytes]:
    calls = [Call("hipFree", 10, 20, 1, args={"ptr": "0x1"}, status=2), Call("step", 5, 50, 2, is_range=True)]
    work = [Work("scan", 30, 40, 1, counters={"SQ_WAVES": [1, 0.5]}), Work(TO_HOST, 41, 45, 1)]
    run = as_json(Process(9, calls, work, [Memory(calls[1], 8, 1, 64), Memory(calls[0], 8)]))
    return [json.dumps(run).encode(), json.dumps(run, sort_keys=True, separators=",:").encode()]


def xspace_seeds() -> list[bytes]:
    """Whole files, since a plane's tables come last."""
    values = {"f": 0.1, "big": 2**64 - 1, "text": Text('"\n'), "zipped": Gzipped("z"), "blob": b"\xff", "_a": 1}
    host = [
        Event("train", 0, 9000, {"step_num": 3, "_r": 1}),
        Event("cuLaunchKernel", 1000, 500, {"correlation_id": 1, "_pt": 12, "_p": 7}),
        Event("$a.py:1 f", 2000, 100, values | {"_ct": 12, "_c": 7}),
        Event("MemoryAllocation", 2500, 0, {"allocator_name": Text("bfc"), "addr": 8, "allocation_bytes": 4}),
        Event("MemoryDeallocation", 2600, 0, {"index_on_host": 0, "addr": 8, "bytes_allocated": 4, "shape": "[1]"}),
    ]
    stream = [Event("scan", 3000, 1500, {"correlation_id": 1}), Event("sum", None, 10)]
    loop = Event("while.1", 4000, 900, long_name="%while.1 = ()", shared={"hlo_category": Text("while")})
    tpu = {
        "XLA Ops": [loop, Event("copy.2", 4100, 0)],
        "XLA Modules": [Event("jit_f(1)", 4000, 1000, {"_ct": 12, "_c": 7})],
        "Steps": [Event("0", 4000, 1000, {"step_name": "train 4"})],
        "_counters_": [Event("power", 4000, 0, {"watts": 0.5}), Event("cycles", 4000, 0, {"counter_value": 9})],
    }
    return [
        xspace(plane("/host:CPU", {"python": host}, process_id=5), plane("/device:GPU:0", {"Stream #7": stream})),
        xspace(plane("/device:TPU:0", tpu), plane("Task Environment", profile_start_time=10**18), errors=["lost"]),
    ]


def _tracy_body(path: Path) -> bytes:
    with path.open("rb") as file, container.Blocks(file, Source(path)) as blocks:
        return b"".join(block for some in blocks for block in some)


def tracy_seeds() -> list[bytes]:
    with tempfile.TemporaryDirectory() as folder:
        small = Path(folder, "small.tracy")
        small.write_bytes(_saved(EXAMPLES / "cuda-base.tracy", ".tracy", 20))
        return [_tracy_body(path) for path in (small, *files("tracy/*.tracy"))]


def table_seeds() -> list[bytes]:
    typed = '\ufeffName;Thread;Start (ms);Duration (us);load\r\nblur;1;1,5;250;0,5\r\n"a;""b";2;2.000,25;1e3;n/a\r\n'
    return [_saved(EXAMPLES / "cuda-base.tracy", ".csv", 10), typed.encode(), *heads("table/*.csv")]


@cache
def stores() -> list[Contents]:
    """Small files in several row groups, which between them have rows in every side table."""
    sources = EXAMPLES / "train.pt.trace.json.gz", SAMPLES / "rocm/pipeline_csv", SAMPLES / "sycl/made_pi_l0_crash.log"
    found = []
    with tempfile.TemporaryDirectory() as folder:
        for source in sources:
            small, split = Path(folder, "small.zones"), Path(folder, "split.zones")
            with zonestore.open(source) as trace:
                starts = trace.search(kind="gpu")["offset_ns"]
                busy = {"since": starts[0] - 100_000, "until": starts[2] + 1} if source.suffix == ".gz" else {}
                trace.filter(**busy).save(small)
            with zonestore.open(small) as trace, mock.patch.object(limits, "DEFAULT", limits.Budget(group_rows=24)):
                trace.filter(where="id>=0").save(split)
            found.append(Contents.of(split))
    return [*found, Contents.of(ROOT / "schema/v2/frozen.zones")]


def packed_args_seeds() -> list[bytes]:
    """A zone's arguments a line."""
    rare = '{"text":"a\\n\\u00e9\\ud83d\\ude00","value":7,"colour":"#ff0000","o":{"l":[1,-2.5e3,true,null,{}]}}'
    columns = [[args or b"" for args in store.tables["zones"]["packed_args"].to_pylist()] for store in stores()]
    return [b"\n".join([rare.encode()] * 20), *(b"\n".join(column)[:_SEED_BYTES] for column in columns)]
