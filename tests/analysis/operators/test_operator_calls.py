import json
from collections import defaultdict
from dataclasses import replace
from unittest import mock

import pytest
from building import TINY
from chrome_events import zone
from expected import SAMPLES
from hypothesis import given, settings
from hypothesis import strategies as st
from operator_calls import Kernel, Op, mm, rows_of, t, write_ops
from xspaces import Event, plane, xspace

import zonestore
from zonestore.analysis.operators import overlaps
from zonestore.ingest import limits

GPT = SAMPLES.parents[1] / "examples/gpt.pt.trace.json.gz"
FAMILIES = {"aten::mm": "product", "aten::bmm": "product", "aten::copy_": "copy", "aten::linear": None}
kernels = st.builds(Kernel, st.integers(1, 9))
ops = st.recursive(
    kernels, lambda inner: st.builds(Op, st.sampled_from([*FAMILIES]), body=st.lists(inner, max_size=3)), max_leaves=10
)


def keys(rows, *names):
    return [tuple(row[name] for name in names) for row in rows]


def owners(item, above=()):
    """Each kernel with the call that it counts for."""

    def passes_on(op):
        return any(FAMILIES[inner.name] == FAMILIES[op.name] for stack in stacks(op.body) for inner in stack)

    def stacks(body):
        for one in body:
            yield from [()] if isinstance(one, Kernel) else ((one, *rest) for rest in stacks(one.body))

    if isinstance(item, Op):
        return [pair for inner in item.body for pair in owners(inner, (*above, item))]
    doing = (op for op in above if FAMILIES[op.name] and not passes_on(op))
    return [(item, next(doing, above[-1] if above else None))]


@settings(max_examples=40)
@given(st.lists(ops, min_size=1, max_size=4))
def test_a_kernel_counts_for_the_outermost_call_that_does_the_work(tmp_path_factory, program):
    calls, times = defaultdict(set), defaultdict(int)
    for kernel, owner in (pair for op in program for pair in owners(op)):
        calls[owner and owner.name].add(id(owner))
        times[owner and owner.name] += 1000 * kernel.us
    with mock.patch.object(limits, "DEFAULT", TINY):
        rows = rows_of(tmp_path_factory.mktemp("ops"), *program)
    assert {row["op"]: (row["calls"], row["gpu_ns"]) for row in rows} == {
        name: (name and len(calls[name]), time) for name, time in times.items()
    }
    assert [row["gpu_ns"] for row in rows] == sorted(times.values(), reverse=True)


def test_autocasts_outer_call_gets_no_rate_from_its_conversions(tmp_path):
    cast = Op("aten::to", body=[Op("aten::copy_", [t(10, 10), t(10, 10, type="float"), False], [Kernel(1)])])
    rows = rows_of(tmp_path, mm(10, 10, 10, cast, Kernel(2), mm(10, 10, 10), type="float"))
    assert keys(rows, "op", "types", "call_ns") == [
        ("aten::mm", "bfloat16", 100_000),
        ("aten::mm", "float32", None),
        ("aten::copy_", "bfloat16,float32", 1000),
    ]


@pytest.mark.parametrize(
    ("filters", "calls", "gpu_us"),
    [
        ({}, 2, 200),
        ({"name": "aten::mm"}, 2, 200),
        ({"name": "reduce"}, 2, 20),
        ({"match": "::mm", "where": "name!=reduce"}, 2, 180),
        ({"until": "1000030us"}, 1, 30),
        ({"since": "1000095us"}, 2, 105),
    ],
)
def test_a_filter_that_cuts_a_call_leaves_its_rate(tmp_path, filters, calls, gpu_us):
    call = mm(1000, 1000, 1000, Kernel(90), Kernel(10, "reduce"))
    rows = rows_of(tmp_path, call, call, **filters)
    assert keys(rows, "calls", "gpu_ns", "tflops_per_s") == [(calls, 1000 * gpu_us, 20)]


MEMSET = Kernel(1, "Memset (Device)", "gpu_memset", "cudaMemsetAsync")


@pytest.mark.parametrize(
    ("bodies", "rate"),
    [
        ([[Kernel(10), Kernel(None)]], None),
        ([[MEMSET]], None),
        ([[Kernel(10), Kernel(90)], [Kernel(10), Kernel(None)]], 20),
        ([[Kernel(10), Kernel(90)], [Kernel(10)]], 20),
        ([[MEMSET, Kernel(99, "tf32_gemm")], [MEMSET]], 20),
    ],
)
def test_a_call_that_lacks_some_of_its_work_enters_no_rate(tmp_path, bodies, rate):
    (row,) = rows_of(tmp_path, *(mm(1000, 1000, 1000, *body, type="float") for body in bodies))
    assert (row["calls"], row["tflops_per_s"], row["lacks"]) == (len(bodies), rate, None if rate else "kernels")


def test_a_copy_from_the_host_is_no_cut_copy_on_the_gpu(tmp_path):
    upload = Kernel(10, "Memcpy HtoD (Pageable -> Device)", "gpu_memcpy", "cudaMemcpyAsync")
    copies = (Op("aten::copy_", [t(1000), t(1000, type="float")], [work]) for work in (Kernel(1), Kernel(1), upload))
    assert keys(rows_of(tmp_path, *copies), "calls", "gb_per_s", "peak_gb_per_s") == [(1, 0.2, None), (2, 6, 4800)]


@pytest.mark.parametrize(
    ("name", "calls", "gpu_us"), [(None, 3, 60), ("ProfilerStep#N", 3, 60), ("ProfilerStep#2", 1, 20)]
)
def test_zones_that_differ_by_a_counter_share_a_row(tmp_path, name, calls, gpu_us):
    steps = (Op(f"ProfilerStep#{n}", body=[Kernel(10 * n)]) for n in (1, 2, 3))
    assert keys(rows_of(tmp_path, *steps, name=name), "op", "calls", "gpu_ns") == [
        ("ProfilerStep#N", calls, 1000 * gpu_us)
    ]


def test_ranks_add_up_and_other_makes_of_gpu_stay_apart(tmp_path):
    for rank, (name, us) in enumerate([("NVIDIA H200", 50), ("NVIDIA H200", 150), ("NVIDIA L4", 400)]):
        call = mm(1000, 1000, 1000, Kernel(us))
        write_ops(tmp_path / f"{rank}.json", call, device={"id": 0, "name": name}, distributedInfo={"rank": rank})
    rows = zonestore.open(tmp_path, jobs=1).ops().to_dicts()
    assert keys(rows, "device", "calls", "tflops_per_s") == [("NVIDIA L4", 1, 5), ("NVIDIA H200", 2, 20)]


@pytest.mark.parametrize(
    ("op", "bytes"),
    [
        (zone("aten::mm", 0, 9, "Operator", **{"Input dims": [[3, 5], [5, 7]], "Input type": ["float"] * 2}), 4 * 71),
        (zone("aten::mm, seq = 4, op_id = 9, sizes = [[3, 5], [5, 7]], input_op_ids = [(0,0)]", 0, 9, "nvtx"), None),
    ],
)
def test_old_kineto_and_emit_nvtx_have_sizes_too(tmp_path, op, bytes):
    launch = zone("cudaLaunchKernel", 1, 2, "Runtime", correlation=5)
    (tmp_path / "t.json").write_text(json.dumps([op, launch, zone("gemm", 20, 1, "Kernel", pid=0, correlation=5)]))
    rows = zonestore.open(tmp_path / "t.json").ops().to_dicts()
    assert keys(rows, "op", "shape", "flops", "bytes") == [("aten::mm", "[[3,5],[5,7]]", 210, bytes)]


def test_a_tpu_has_its_own_figures_and_none_for_half_a_transfer(tmp_path):
    def operation(name, start_us, category, flops):
        text = (
            f"%{name} = f32[8,4]{{1,0:T(8,128)}} fusion(f32[8,2]{{1,0:T(8,128)}} %a, bf16[2,4]{{1,0}} %b), kind=kOutput"
        )
        stats = {"hlo_category": category, "flops": flops, "bytes_accessed": 500_000}
        return Event(name, start_us * 10**6, 10**6, long_name=text, shared=stats)

    events = [operation("fusion.1", 0, "convolution", 10**8), operation("fusion.1", 1, "convolution", 10**8)]
    events += [operation("copy-start", 2, "copy-start", 0), operation("pallas", 3, "custom-call", 0)]
    peaks = {"peak_teraflops_per_second": 400.0, "peak_hbm_bw_gigabytes_per_second": 1000.0}
    (tmp_path / "t.xplane.pb").write_bytes(xspace(plane("/device:TPU:0", {"XLA Ops": events}, **peaks)))
    rows = zonestore.open(tmp_path / "t.xplane.pb").ops().to_dicts()
    assert keys(rows, "op", "shape", "calls", "flops", "compute_share", "bandwidth_share") == [
        ("fusion.1", "[[8,2],[2,4]]", 2, 10**8, 0.25, 0.5),
        ("copy-start", "[[8,2],[2,4]]", 1, 0, None, None),
        ("pallas", "[[8,2],[2,4]]", 1, None, None, 0.5),
    ]


@pytest.mark.parametrize(
    ("op", "advice"),
    [
        (Op("aten::mm"), "record_shapes=True"),
        (Op("CompiledFunction", body=[Kernel(launch="cudaGraphLaunch")]), "graphs turned off"),
        (Kernel(), "emit_nvtx"),
    ],
)
def test_a_trace_without_the_facts_has_its_times_and_says_how_to_record_them(tmp_path, cli, op, advice):
    outcome = cli("ops", write_ops(tmp_path / "t.json", op))
    assert "100 us" in outcome.out
    assert advice in outcome.err


def test_the_layer_of_odd_width_is_pointed_out(cli):
    """A script over the raw JSON gave 5 calls in 3,800,427 ns, and 15 in 1,484,053 ns for the even width."""
    rows = cli("ops", GPT, "--format", "json").json
    assert keys(rows[:1], "op", "shape", "calls", "gpu_ns", "faster_shape") == [
        (
            "aten::addmm",
            "[[4099],[8192,1024],[1024,4099],[],[]]",
            5,
            3_800_427,
            "[[4096],[8192,1024],[1024,4096],[],[]]",
        )
    ]
    assert rows[0]["excess_ns"] == round(3_800_427 - 5 * 1_484_053 / 15 * 4099 / 4096)
    assert (round(rows[0]["tflops_per_s"]), round(rows[0]["faster_tflops_per_s"])) == (90, 695)
    assert all((row["excess_ns"] is not None) == ("4099" in row["shape"] and "mm" in row["op"]) for row in rows)


def beside(work, name="gemm"):
    return [work, mm(4096, 4096, 4099, Kernel(900, name))]


ALL_REDUCE = Kernel(800, "ncclDevKernel_AllReduce", stream=20)


def repeated(n, *times_us, **more):
    return [mm(4096, 4096, n, Kernel(us), **more) for us in times_us]


@pytest.mark.parametrize(
    ("other", "is_slow"),
    [
        (repeated(4099, 900, 900, 900), True),
        ([mm(4096, 4096, 4099, Kernel(900, "unaligned_gemm"))], True),
        # Other work explains the time, unless it is brief, a transfer or elsewhere, or other calls are slow too.
        (beside(ALL_REDUCE) * 3, False),
        (beside(ALL_REDUCE, "another_gemm") * 3, False),
        (beside(ALL_REDUCE) * 3 + repeated(4099, 900), False),
        (beside(ALL_REDUCE) + repeated(4099, 900, 900, 900), True),
        (beside(replace(ALL_REDUCE, us=20)) * 3, True),
        (beside(replace(ALL_REDUCE, gpu=1)) * 3, True),
        (beside(Kernel(800, "Memcpy HtoD", "gpu_memcpy", "cudaMemcpyAsync", stream=20)) * 3, True),
        # One call that something held up; a call that was fast once; too small a gap; too different a shape.
        (repeated(4099, 900), False),
        (repeated(4099, 900, 900, 210), False),
        (repeated(4099, 390, 390, 390), False),
        (repeated(3000, 900, 900, 900), False),
        (repeated(4099, 900, 900, 900, type="float"), False),
        (repeated(4099, 900, 900, 900, strides=[1, 4096]), False),
        ([mm(64, 64, 64, Kernel(2))] * 3 + [mm(64, 64, 65, Kernel(9))] * 3, False),
    ],
)
def test_a_shape_is_slow_only_beside_one_that_is_comparable(tmp_path, other, is_slow):
    rows = rows_of(tmp_path, *repeated(4096, 200, 200, 200), *other, since="1000600us")
    assert [row["faster_shape"] for row in rows if row["excess_ns"]] == ["[[4096,4096],[4096,4096]]"] * is_slow


def test_no_overlap_is_missed_where_there_are_too_many_to_hold(tmp_path):
    with mock.patch.object(overlaps, "_MOST_OVERLAPS", 2), mock.patch.object(limits, "DEFAULT", TINY):
        rows = rows_of(tmp_path, *repeated(4096, 200), *beside(ALL_REDUCE, "another_gemm") * 9)
    assert keys(rows, "op", "excess_ns") == [("aten::mm", None), (None, None), ("aten::mm", None)]
