"""Sync edges: small GPU programs are simulated, written as each profiler would, and searched backwards by hand."""

import json
import sqlite3
from contextlib import closing
from dataclasses import dataclass
from unittest import mock

import pytest
from building import TINY, budgets
from chrome_events import zone
from hypothesis import given, settings
from hypothesis import strategies as st
from rocm_outputs import Call, Process, Work, write_json

import zonestore
from zonestore.ingest import limits

LAUNCH, RECORD, HOLD = "LaunchKernel", "EventRecord", "StreamWaitEvent"
STREAM, EVENT, DEVICE = "StreamSynchronize", "EventSynchronize", "DeviceSynchronize"
NO_ID = 2**32 - 1


@dataclass
class Op:
    type: str
    # Streams from 10 on are those of a second GPU.
    stream: int = 0
    event: int = 0
    duration: int = 5
    id = start = end = run = 0
    record: "Op | None" = None

    @property
    def device(self):
        return self.stream // 10


def simulated(ops):
    """Gives each call its id and times, and each kernel the time at which it runs."""
    now, free, events = 100, {}, {}
    for id, op in enumerate(ops, 1):
        op.id, op.start, op.end = id, now, now + 1
        op.record, fired = events.get(op.event, (None, 0))
        ready = free.get(op.stream, 0)
        if op.type == LAUNCH:
            op.run = max(ready, op.end)
            free[op.stream] = op.run + op.duration
        elif op.type == RECORD:
            events[op.event] = op, ready
        elif op.type == HOLD:
            free[op.stream] = max(ready, fired)
        else:
            device = max((time for stream, time in free.items() if stream // 10 == op.device), default=0)
            op.end = max(op.end, {STREAM: ready, EVENT: fired, DEVICE: device}[op.type])
        now = op.end + 1
    return ops


def awaited(ops, stream, before):
    """The kernels that end a stream's queue: its last, and what it was since told to wait for."""
    for op in reversed(ops[: before.id - 1]):
        if op.stream == stream and op.type == LAUNCH:
            yield op
            return
        if op.stream == stream and op.type == HOLD and op.record:
            yield from awaited(ops, op.record.stream, op.record)


def expected_edges(ops):
    """By start times."""
    for op in ops:
        streams = {other.stream for other in ops if other.type == LAUNCH and other.device == op.device}
        found = {
            LAUNCH: [kernel for kernel in awaited(ops, op.stream, op) if kernel.stream != op.stream],
            STREAM: awaited(ops, op.stream, op),
            EVENT: awaited(ops, op.record.stream, op.record) if op.record else [],
            DEVICE: [kernel for stream in streams for kernel in awaited(ops, stream, op)],
        }.get(op.type, [])
        for kernel in {kernel.stream: kernel for kernel in sorted(found, key=lambda kernel: kernel.id)}.values():
            yield (kernel.stream, kernel.run), (op.stream, op.run) if op.type == LAUNCH else (None, op.start)


def programs(streams):
    types = st.sampled_from([LAUNCH, LAUNCH, LAUNCH, RECORD, RECORD, HOLD, HOLD, STREAM, EVENT, DEVICE])
    op = st.builds(Op, types, st.sampled_from(streams), st.integers(1, 2), st.integers(1, 30))
    return st.lists(op, min_size=12, max_size=30).map(simulated)


def sync_edges(trace, unit=1, context=""):
    zones = trace.scan().select("id", "kind", "native_id", "start_ns", "context").collect().rows()
    places = {id: (int(track) if kind == "gpu" else None, start // unit) for id, kind, track, start, _ in zones}
    own = {id for id, *_, name in zones if context in name}
    edges = [(source, target) for source, target, type in trace.edges.rows() if type == "sync" and target in own]
    assert all(source in own for source, _ in edges)
    return sorted(((places[source], places[target]) for source, target in edges), key=str)


def kineto_events(ops, *, records=True, prefix=""):
    kinds = {HOLD: "Stream Wait Event", STREAM: "Stream Sync", EVENT: "Event Sync", DEVICE: "Context Sync"}
    for op in ops:
        gpu, times = f"{prefix}{op.device}", (op.start, op.end - op.start)
        yield zone(f"cuda{op.type}", *times, "cuda_runtime", f"{prefix}100", correlation=op.id)
        if op.type == LAUNCH:
            yield zone("kernel", op.run, op.duration, "kernel", gpu, op.stream, correlation=op.id)
        elif op.type in kinds and records:
            stream = op.stream if op.type in (HOLD, STREAM) else -1
            args = {"cuda_sync_kind": kinds[op.type], "stream": stream % 2**32, "correlation": op.id}
            if op.type in (HOLD, EVENT):
                args["wait_on_stream"] = op.record.stream if op.record else -1
                args["wait_on_cuda_event_record_corr_id"] = op.record.id if op.record else -1
            yield zone(kinds[op.type], *times, "cuda_sync", gpu, stream, **args)


def write_chrome(folder, events, name="trace.json"):
    (folder / name).write_text(json.dumps({"schemaVersion": 1, "traceEvents": list(events)}))
    return folder / name


def write_nsight(folder, processes):
    names = [f"cuda{type}_v3020" for type in (LAUNCH, RECORD, HOLD, STREAM, EVENT, DEVICE)]
    ids = "globalPid, correlationId, contextId, deviceId, streamId"
    with closing(sqlite3.connect(folder / "export.sqlite")) as database:
        database.executescript(f"""
            PRAGMA synchronous = OFF;
            CREATE TABLE StringIds (id, value);
            CREATE TABLE CUPTI_ACTIVITY_KIND_RUNTIME (start, [end], globalTid, correlationId, nameId);
            CREATE TABLE CUPTI_ACTIVITY_KIND_KERNEL ({ids}, start, [end], demangledName);
            CREATE TABLE CUPTI_ACTIVITY_KIND_CUDA_EVENT ({ids}, eventId);
            CREATE TABLE CUPTI_ACTIVITY_KIND_SYNCHRONIZATION ({ids}, eventId);""")
        database.executemany("INSERT INTO StringIds VALUES (?, ?)", enumerate(names))

        def add(table, *row):
            database.execute(f"INSERT INTO CUPTI_ACTIVITY_KIND_{table} VALUES ({','.join('?' * len(row))})", row)

        for pid, ops in processes.items():
            for op in ops:
                add("RUNTIME", op.start, op.end, pid << 24 | 1, op.id, names.index(f"cuda{op.type}_v3020"))
                owner = pid << 24, op.id, op.device + 1
                if op.type == LAUNCH:
                    add("KERNEL", *owner, op.device, op.stream, op.run, op.run + op.duration, 0)
                elif op.type == RECORD:
                    add("CUDA_EVENT", *owner, 0, op.stream, op.event)
                else:
                    stream = op.stream if op.type in (HOLD, STREAM) else NO_ID
                    add("SYNCHRONIZATION", *owner, 0, stream, op.event if op.type in (HOLD, EVENT) else NO_ID)
        database.commit()
    return folder / "export.sqlite"


def write_rocm(folder, ops, address=lambda op: hex(0x5500 + op.stream)):
    process = Process(100)
    for op in ops:
        args = {"stream": address(op)} if op.type in (LAUNCH, RECORD, HOLD, STREAM) else {}
        args |= {"event": hex(0x7700 + op.event)} if op.type in (RECORD, HOLD, EVENT) else {}
        process.calls.append(Call(f"hip{op.type}", op.start, op.end, op.id, args=args))
        if op.type == LAUNCH:
            process.work.append(Work("kernel", op.run, op.run + op.duration, op.id, op.device + 1, op.stream))
    return write_json(folder, process)


def opened(path, budget=limits.DEFAULT):
    with mock.patch.object(limits, "DEFAULT", budget):
        return zonestore.open(path)


def unresolved(ops):
    return sum(op.type in (HOLD, EVENT) and not op.record for op in ops)


@settings(max_examples=15)
@given(programs([1, 2, 3]), budgets)
def test_pytorchs_records_give_the_work_that_each_wait_was_for(tmp_path_factory, ops, budget):
    with opened(write_chrome(tmp_path_factory.mktemp("kineto"), kineto_events(ops)), budget) as trace:
        assert sync_edges(trace, 1000) == sorted(expected_edges(ops), key=str)
        assert trace.info()["skipped"].get("unresolved waits", 0) == unresolved(ops)


@settings(max_examples=15)
@given(programs([1, 2, 11]), programs([1, 2, 11]), budgets)
def test_nsights_records_are_followed_across_gpus_and_never_across_processes(tmp_path_factory, one, other, budget):
    with opened(write_nsight(tmp_path_factory.mktemp("nsight"), {50: one, 60: other}), budget) as trace:
        for pid, ops in ((50, one), (60, other)):
            assert sync_edges(trace, context=f"process {pid}") == sorted(expected_edges(ops), key=str)
        used = sum(len({op.record.id for op in ops if op.type in (HOLD, EVENT) and op.record}) for ops in (one, other))
        skipped = trace.info()["skipped"]
        assert skipped.get("unresolved waits", 0) == unresolved(one + other)
        assert skipped.get("GPU events without a wait", 0) == sum(op.type == RECORD for op in one + other) - used


@settings(max_examples=15)
@given(programs([1, 2, 3]))
def test_the_arguments_of_hip_calls_give_the_work_that_each_wait_was_for(tmp_path_factory, ops):
    with opened(write_rocm(tmp_path_factory.mktemp("rocm"), ops)) as trace:
        assert sync_edges(trace) == sorted(expected_edges(ops), key=str)


@pytest.mark.parametrize(("second", "edges"), [(1, 1), (11, 0)])
def test_the_default_stream_is_only_known_in_a_process_with_one_gpu(tmp_path, second, edges):
    ops = simulated([Op(LAUNCH, 1), Op(LAUNCH, second), Op(STREAM, second)])
    trace = opened(write_rocm(tmp_path, ops, lambda _: "0"))
    assert (len(sync_edges(trace)), trace.info()["skipped"].get("unresolved waits", 0)) == (edges, 1 - edges)


@pytest.mark.parametrize(("second", "edges", "skipped"), [(2, 2, 1), (11, 0, 2)])
def test_a_call_without_a_record_is_only_resolved_if_it_waits_for_the_only_device(tmp_path, second, edges, skipped):
    ops = simulated([Op(LAUNCH, 1), Op(LAUNCH, second), Op(STREAM, 1), Op(DEVICE, second)])
    trace = opened(write_chrome(tmp_path, kineto_events(ops, records=False)))
    assert (len(sync_edges(trace)), trace.info()["skipped"]) == (edges, {"unresolved waits": skipped})


def test_a_wait_for_a_device_without_work_has_no_edge_from_another(tmp_path):
    ops = simulated([Op(LAUNCH, 1), Op(STREAM, 1), Op(DEVICE, 11)])
    assert sync_edges(opened(write_nsight(tmp_path, {50: ops}))) == [((1, 101), (None, 102))]


def test_merged_ranks_keep_their_edges_apart_and_processes_that_share_ids_get_none(tmp_path):
    ops = simulated([Op(LAUNCH, 1), Op(DEVICE)])
    ranks = [event for rank in "01" for event in kineto_events(ops, records=False, prefix=f"[TP0{rank}] ")]
    trace = opened(write_chrome(tmp_path, ranks))
    assert sync_edges(trace, 1000, "TP00") == sync_edges(trace, 1000, "TP01") == [((1, 101), (None, 102))]
    events = [*kineto_events(ops), zone("cudaMalloc", 90, 1, "cuda_runtime", pid=200, correlation=1)]
    trace = opened(write_chrome(tmp_path, events, "shared.json"))
    assert (sync_edges(trace), trace.info()["skipped"]) == ([], {"unresolved waits": 1})


def test_a_graph_waits_with_its_first_kernel_and_is_waited_for_until_its_last_on_any_stream(tmp_path):
    ops = simulated([Op(LAUNCH, 2), Op(RECORD, 2), Op(HOLD, 1), Op(LAUNCH, 1, duration=50), Op(STREAM, 1)])
    events = [event for event in kineto_events(ops) if (event["cat"], event["tid"]) != ("kernel", 1)]
    nodes = [(108, 1), (107, 9), (120, 1), (130, 9)]
    events += [zone("node", start, 5, "kernel", "0", stream, correlation=4) for start, stream in nodes]
    assert sync_edges(opened(write_chrome(tmp_path, events), TINY), 1000) == [
        ((2, 101), (9, 107)),
        ((9, 130), (None, 108)),
    ]


def test_work_is_waited_for_even_if_its_launch_was_not_recorded(tmp_path):
    ops = simulated([Op(LAUNCH, 1, duration=20), Op(LAUNCH, 1), Op(STREAM, 1)])
    events = [event for event in kineto_events(ops) if event["name"] != "cudaLaunchKernel"]
    assert sync_edges(opened(write_chrome(tmp_path, events)), 1000) == [((1, 121), (None, 104))]


def test_work_that_ends_after_its_wait_and_a_query_give_no_edge(tmp_path):
    ops = simulated([Op(LAUNCH, 1), Op(STREAM, 1), Op(STREAM, 1)])
    ops[1].end -= 1
    events = list(kineto_events(ops))
    events[-2]["name"] = "cudaStreamQuery"
    trace = opened(write_chrome(tmp_path, events))
    skipped = {"sync edges that point back in time": 1, "synchronisation records without a waiting call": 1}
    assert (sync_edges(trace), trace.info()["skipped"]) == ([], skipped)


def test_a_new_stream_in_each_iteration_does_not_give_quadratically_many_edges(tmp_path):
    events = []
    for step in range(200):
        events.append(zone("kernel", 10 * step, 2, "kernel", 0, step, correlation=2 * step))
        events.append(zone("cudaDeviceSynchronize", 10 * step + 1, 2, "cuda_runtime", correlation=2 * step + 1))
    edges = sync_edges(opened(write_chrome(tmp_path, events)), 1000)
    assert {((step, 10 * step), (None, 10 * step + 1)) for step in range(200)} <= set(edges)
    assert len(edges) < 200 * 16
