"""Writes `frozen.zones` for a new format version. The file of a released version is never written again."""

from pathlib import Path

import pyarrow as pa

from zonestore.ingest import Context, Ingest, Lane, Nesting, Track, limits
from zonestore.ingest.further import FurtherLayer
from zonestore.ingest.series import WOKEN
from zonestore.model.layers import State
from zonestore.model.stamps import stamp_of
from zonestore.model.times import LOST, NO_START, OPEN
from zonestore.model.warnings import Problem
from zonestore.model.zone_event import API
from zonestore.store import pyramid, writer
from zonestore.store.versions import FORMAT_VERSION

# Beyond what a float holds exactly.
T = 2**60


def add_training(ingest: Ingest) -> None:
    facts = {"host": "node1", "rank": 3, "epoch_ns": 1000, "producer": "rocprofv3"}
    facts |= {"world_size": 4, "process_groups": '{"0":[0,1,2,3]}'}
    process = ingest.context("trainer", "cpu", extensions=API, **facts)
    facts["device_properties"] = (
        '{"name":"AMD Instinct MI300X","compute_capability":"9.4","multiprocessors":304,'
        '"memory_bytes":206158430208,"peak_tflops_per_s":1307.4,"peak_gb_per_s":5300.0}'
    )
    gpu = ingest.context(
        "GPU 0", "gpu", api="HIP", device="pci:0000:03:00.0", extensions=[pa.field("occupancy", pa.float32())], **facts
    )
    main, worker, queue = (
        ingest.track(process, "main", "71"),
        ingest.track(process, "wörker"),
        ingest.track(gpu, "queue"),
    )
    lanes = [ingest.lane(main), ingest.lane(worker), ingest.lane(worker, Nesting.DETACHED)]
    first, second = ingest.lane(queue, stream="0x1"), ingest.lane(queue, Nesting.STATED, "0x2")
    ingest.kinds["buffer"].declare(6, "HIP_RUNTIME_API", ["hipMalloc", "hipLaunchKernel"])

    step = ingest.add_labels("step", category="user", file="train.py", line=12, function="train")
    call = ingest.add_labels("hipLaunchKernel", api_kind="HIP_RUNTIME_API", operation="hipLaunchKernel", status="0")
    sync = ingest.add_labels("sync", role="wait", operation="hipDeviceSynchronize")
    flush = ingest.add_labels("flush", role="profiler")
    backward, load = ingest.add_labels("backward"), ingest.add_labels("load")
    region = ingest.add_labels("region", role="annotation")
    blur = ingest.add_labels("blur", activity="compute", leaf=True)
    copy = ingest.add_labels("copy", pa.array(['{"bytes":8}']), activity="memory", leaf=True)

    ingest.add_zones(
        lanes[0].id,
        [step, call, call, sync, sync, flush],
        [T, T + 10, T + 30, T + 35, T + 70, T + 100],
        [100, 5, 10, 25, LOST, OPEN],
        args=['{"n":900,"text":"a\\u0001b"}', '{"n":905}', '{"n":7,"grid":[1,-2],"x":0.5}', None, None, None],
        link=pa.array([None, 1, 2, 4, None, None]),
    )
    ingest.add_zones([lanes[1].id, lanes[2].id, lanes[2].id], [backward, load, load], [T + 50, T, T + 5], [0, 20, 5])
    ingest.add_zones(
        first.id,
        [region, blur, copy, blur],
        [T + 20, T + 22, T + 30, T + 50],
        [50, 20, 15, 10],
        link=pa.array([None, 1, 2, None]),
        correlation_id=[None, 1, 2, 3],
        occupancy=[None, 0.5, None, 0.25],
    )
    recorded = {"cpu_start_ns": T + 11, "cpu_end_ns": T + 12, "query_id": 4}
    ingest.add_zones(second.id, blur, NO_START, LOST, depth=0, **recorded)
    ingest.add_flows(9, [lanes[0].id, lanes[1].id], [T + 1, T + 50], [False, True])
    ingest.syncs.place(first.id, stream=1, device=0)
    marks = ingest.layer("marks")
    on_main = marks.lane(nesting=Nesting.DETACHED)
    logger = marks.lane(marks.track(process, "logger", "72"), Nesting.DETACHED)
    marks.place_beside(on_main, lanes[0])
    texts = {"name": ["out of memory", "started"], "severity": ["error", None], "args": ['{"bytes":64}', None]}
    marks.add_zones([on_main.id, logger.id], marks.add_labels("", category="log"), [T + 12, T - 2000], 0, **texts)
    add_layers(ingest, lanes[0], logger.track, gpu)
    ingest.add_frames(["steps", "steps", "audio"], [1, 2, 0], [T, T + 60, T], [T + 60, T + 100, T + 40])


def add_layers(ingest: Ingest, main: Lane, logger: Track | None, gpu: Context) -> None:
    def lanes_of(layer: FurtherLayer) -> list[int]:
        layer.place_beside(own := layer.lane(), main)
        return [own.id, layer.lane(logger).id]

    power = ingest.counters.series("power", "watts")
    ingest.counters.place(power, gpu)
    ingest.counters.add_points(power.lane.id, [T, T + 1, T + 40], [300, 80.5, 120])
    queued = ingest.counters.series("queued")
    ingest.counters.place_beside(queued.lane, main)
    ingest.counters.add_points(queued.lane.id, [T + 12], [2.0])
    blocks = ingest.allocations
    stack = blocks.calls.add_stacks(pa.array([[blocks.add_labels("train"), blocks.add_labels("malloc")]]))[0]
    sizes = {"bytes": [64, 8], "address": [2**63, 16], "caller": [stack, -1]}
    blocks.add_zones(lanes_of(blocks)[0], blocks.add_labels("heap"), [T + 1, T + 11], [OPEN, 9], **sizes)
    lanes = lanes_of(locks := ingest.layer("locks"))
    held = {"state": ["wait", "hold"], "holder_lane": [lanes[1], -1]}
    locks.add_zones(lanes, locks.add_labels("mutex"), [T + 36, T + 30], [4, 10], **held)
    lanes, changes = lanes_of(ingest.states), [State.SLEEPING, WOKEN, State.RUNNING]
    ingest.states.add_changes(lanes[1], [T, T + 5, T + 7], changes, cpu=[None, None, 3], waker_lane=[-1, lanes[0], -1])
    ingest.states.add_changes(lanes[0], [T + 12], [State.RUNNING], cpu=[1], waker_lane=[-1])
    samples = ingest.layer("samples")
    caller = samples.calls.add_stacks(pa.array([[samples.add_labels("train")]]))
    samples.add_zones(
        lanes_of(samples)[0], samples.add_labels("memcpy", file="copy.c", line=7), T + 3, 0, caller=caller
    )


def add_log(ingest: Ingest) -> None:
    log = ingest.context("log", "cpu", recording=1, timed=False)
    outer, inner = ingest.add_labels("urQueueFinish"), ingest.add_labels("zeFenceReset")
    ingest.add_zones(ingest.lane(ingest.track(log, "thread")).id, [outer, inner], [0, 1], [3, 1])


if __name__ == "__main__":
    # Row groups of a few zones, so that parents lie in earlier groups.
    limits.DEFAULT = limits.Budget(group_rows=3)
    # Sizes at which even this file has a pyramid of two levels, and side tables in the form of Parquet.
    pyramid.DENSITY = pyramid.Density(zones_a_bucket=1, most_buckets=2, least_zones=2)
    writer._BATCH_ROWS = 12
    path = Path(__file__).parent / f"v{FORMAT_VERSION}" / "frozen.zones"
    with path.open("x+b") as file, Ingest(file, "frozen", "writer") as ingest:
        add_training(ingest)
        add_log(ingest)
        ingest.report.warn(Problem.END_WITHOUT_BEGIN, 2, example="step", position="at 5 ns")
        ingest.report.skip("frame images", 4)
        ingest.stamp = stamp_of(["/frozen"], ["/frozen"])
        ingest.finish(origin_ns=T - 1000)
