"""GPU work belongs to what launched it: its stack, its frame, and the columns that name its code."""

import polars as pl
import pytest
from building import Zone, build
from expected import GPT
from jobs import event, write_trace

import zonestore

MAIN, AUTOGRAD = 100, 101
COLUMNS = ["op", "shape", "module", "source_line", "phase", "direction", "kernel_class"]


def zone(name, start_us, end_us, category="cpu_op", tid=MAIN, **args):
    made = event(name, start_us * 1000, (end_us - start_us) * 1000, category)
    return made | {"args": args} | ({} if category == "kernel" else {"tid": tid})


def launch(kernel, at_us, tid=MAIN):
    """The kernel runs long after, and takes as many microseconds as the time of its launch."""
    return [
        zone("cudaLaunchKernel", at_us, at_us + 1, "cuda_runtime", tid, correlation=at_us),
        zone(kernel, 1000 * at_us, 1001 * at_us, "kernel", correlation=at_us),
    ]


@pytest.fixture(scope="module")
def step(tmp_path_factory):
    events = [
        zone("ProfilerStep#1", 0, 100, "user_annotation"),
        zone("train_step", 1, 99, "user_annotation"),
        zone("forward", 2, 40, "user_annotation"),
        zone("model.py(12): run", 3, 39, "python_function"),
        zone("nn.Module: Linear_0", 4, 30, "python_function"),
        zone("torch/nn/modules/linear.py(130): forward", 5, 29, "python_function"),
        zone("aten::mm", 6, 20, **{"Input Dims": [[8, 4], [4, 2]], "Sequence number": 7}),
        *launch("sm90_gemm", 10),
        zone("backward", 50, 90, "user_annotation"),
        zone("autograd::engine::evaluate_function: MmBackward0", 55, 80, tid=AUTOGRAD, **{"Sequence number": 7}),
        zone("aten::sum", 58, 70, tid=AUTOGRAD, **{"Input Dims": [[8, 2]]}),
        *launch("reduce_kernel", 60, AUTOGRAD),
        zone("orphan", 70_000, 70_001, "kernel"),
    ]
    with zonestore.open(write_trace(tmp_path_factory.mktemp("derived") / "t.json", events, schemaVersion=1)) as trace:
        yield trace


def test_a_kernel_has_the_columns_of_its_launcher(step):
    assert step.search(kind="gpu", columns=COLUMNS).select(COLUMNS).rows() == [
        ("aten::mm", "[[8,4],[4,2]]", "Linear_0", "model.py:12", "forward", "forward", "gemm"),
        ("aten::sum", "[[8,2]]", "Linear_0", "model.py:12", "backward", "backward", "reduction"),
        (None, None, None, None, None, None, "other"),
    ]


def test_the_columns_work_in_every_query_and_are_listed_only_on_request(step, tmp_path):
    assert step.stats(kind="gpu", where="phase=backward")["name"].to_list() == ["reduce_kernel"]
    assert step.search(kind="gpu", where=pl.col("op") == "aten::mm")["name"].to_list() == ["sm90_gemm"]
    assert step.scan().filter(name="aten::sum").select("phase").collect().item() == "backward"
    assert set(COLUMNS).isdisjoint(step.search().columns)
    step.filter(kind="gpu").save(tmp_path / "kernels.parquet", columns="op")
    assert pl.read_parquet(tmp_path / "kernels.parquet")["op"].to_list() == ["aten::mm", "aten::sum", None]


def test_a_stored_column_wins():
    trace = zonestore.open(pl.DataFrame({"name": "a", "start_ns": 0, "duration_ns": 5, "phase": ["warm-up"]}))
    assert trace.stats(by="phase")["phase"].to_list() == ["warm-up"]


def test_the_autograd_thread_hangs_under_the_zone_that_it_works_for(step):
    stack = ["ProfilerStep#1", "train_step", "backward", "autograd::engine::evaluate_function: MmBackward0"]
    stack += ["aten::sum", "cudaLaunchKernel", "reduce_kernel"]
    assert step.search(name="reduce_kernel", stack=True)["stack"].to_list() == [stack]
    assert step.flame(kind="gpu", under="backward", under_launch=True)["path"].to_list() == [stack]
    assert step.gpu().launchers.filter(name="backward")["gpu_ns"].item() == 60_000


def test_a_backward_kernel_hangs_under_its_forward_code_on_request(step):
    (path,) = step.flame(name="reduce_kernel", under_forward=True)["path"].to_list()
    assert (path[2], path[6:8]) == ("forward", ["aten::mm", "autograd::engine::evaluate_function: MmBackward0"])


def test_a_frame_holds_the_work_that_it_launched_however_late_that_ran(tmp_path):
    zones = [Zone("launch", 10 * n, 1, link=n) for n in range(3)]
    zones += [Zone("kernel", 25 + 20 * n, 11 + n, kind="gpu", link=n) for n in range(3)]
    trace = build(tmp_path / "t.zones", zones, frames=[(n, 10 * n, 10 * n + 10) for n in range(3)])
    assert trace.stats(kind="gpu", by="frame").select("frame", "total_ns").rows() == [(2, 13), (1, 12), (0, 11)]
    trace.filter(frame=1).save(tmp_path / "cut.zones")
    cut = zonestore.open(tmp_path / "cut.zones")
    assert cut.search(kind="gpu", frame=1).select("duration_ns", "launch_delay_ns").rows() == [(12, 35)]


def test_a_kernel_keeps_its_frame_when_its_launcher_is_filtered_out(tmp_path):
    zones = [Zone("launch", 5, 1, link=1), Zone("kernel", 15, 2, kind="gpu", link=1)]
    build(tmp_path / "t.zones", zones, frames=[(0, 0, 10), (1, 10, 20)]).filter(kind="gpu").save(tmp_path / "g.zones")
    assert zonestore.open(tmp_path / "g.zones").stats(by="frame")["frame"].to_list() == [0]


@pytest.mark.parametrize(
    ("ranges", "phase"),
    [
        ([("forward", 1, 99), ("nccl:all_reduce", 9, 12)], "forward"),
        ([("serve", 1, 99), ("sample", 9, 12)], "serve"),
        ([("forward", 1, 96), ("attention", 2, 90), ("sample", 97, 99)], "forward"),
        ([("optimizer_step", 1, 60), ("clip", 9, 12), ("data", 70, 99)], "optimizer_step"),
        ([("train", 1, 99), ("forward", 2, 40), ("backward", 41, 98)], "forward"),
        ([("iteration 7", 1, 80), ("forward", 2, 20), ("log", 81, 99)], "forward"),
    ],
)
def test_a_range_is_a_phase_unless_it_only_wraps_a_step(tmp_path, ranges, phase):
    events = [zone(*marked, "user_annotation") for marked in [("ProfilerStep#1", 0, 100), *ranges]]
    trace = zonestore.open(write_trace(tmp_path / "t.json", [*events, *launch("kernel", 10)], schemaVersion=1))
    assert trace.stats(kind="gpu", by="phase")["phase"].item() == phase


def test_a_backward_node_finds_its_range_among_those_of_other_threads(tmp_path):
    events = [zone("ProfilerStep#1", 0, 100, "user_annotation"), zone("bwd", 50, 79, "user_annotation")]
    events += [zone("prefetch_backward_weights", 40, 90, "user_annotation", tid=102)]
    events += [zone("autograd::engine::evaluate_function: MmBackward0", 55, 80, tid=AUTOGRAD)]
    trace = zonestore.open(write_trace(tmp_path / "t.json", [*events, *launch("k", 60, AUTOGRAD)], schemaVersion=1))
    assert trace.stats(kind="gpu", by="phase")["phase"].item() == "bwd"


@pytest.mark.parametrize(
    ("inner", "source_line"),
    [
        (f"inductor/bc/c{'b2' * 25}x.py(1027): call", "main.py:3"),
        ("cuGraphLaunch (CudaGraph:18)", "main.py:3"),
        ("<ipython-input-3-abc>(7): run", "<ipython-input-3-abc>:7"),
    ],
)
def test_a_source_line_is_in_code_that_the_user_wrote(tmp_path, inner, source_line):
    events = [zone("main.py(3): run", 0, 30, "python_function"), zone(inner, 5, 20, "python_function")]
    trace = zonestore.open(write_trace(tmp_path / "t.json", [*events, *launch("k", 10)], schemaVersion=1))
    assert trace.stats(kind="gpu", by="source_line")["source_line"].item() == source_line


@pytest.mark.parametrize(
    ("name", "kernel_class"),
    [
        ("nvjet_sm90_tst_256x128_64x4_1x2_h_bz_coopA_NNT", "gemm"),
        ("Cijk_Ailk_Bljk_SB_MT128x128x16", "gemm"),
        ("cudnn_generated_fort_native_sdpa_sm90_flash_fprop_wgmma", "attention"),
        ("sm90_xmma_wgrad_implicit_gemm_indexed_f16f16", "convolution"),
        ("vectorized_layer_norm_kernel<float>", "reduction"),
        ("triton_poi_fused_addmm_gelu_3", "elementwise"),
        ("ncclDevKernel_AllReduce_Sum_f32_RING_LL", "collective"),
        ("vllm::cross_device_reduce_1stage<half, 2>", "collective"),
        ("Memcpy HtoD (Pageable -> Device)", "copy"),
        ("convert_tiles", "other"),
    ],
)
def test_a_kernels_class_follows_from_its_name(name, kernel_class):
    trace = zonestore.open(pl.DataFrame({"kind": "gpu", "name": [name], "start_ns": 0, "duration_ns": 5}))
    assert trace.stats(by="kernel_class")["kernel_class"].item() == kernel_class


@pytest.mark.skipif(not GPT.exists(), reason="the corpus is absent")
@pytest.mark.parametrize(
    ("run", "times_ns"),
    [("eager", (17_500_888, 35_372_079, 1_791_666)), ("graphs", (11_907_514, 22_867_354, 1_753_622))],
)
def test_every_view_gives_a_phase_of_a_real_run_the_same_time(run, times_ns):
    with zonestore.open(GPT / f"train_{run}.pt.trace.json.gz", strict=True) as trace:
        phases, launchers = trace.stats(kind="gpu", by="phase"), trace.gpu().launchers
        tree = trace.flame(kind="gpu", under_launch=True)
        for phase, time_ns in zip(("forward", "backward", "Optimizer.step#AdamW.step"), times_ns, strict=True):
            assert phases.filter(phase=phase)["total_ns"].item() == time_ns
            assert trace.stats(kind="gpu", by="kind", under=phase)["total_ns"].item() == time_ns
            assert launchers.filter(name=phase)["gpu_ns"].item() == time_ns
            assert tree.filter(pl.col("path").list.contains(phase))["self_ns"].sum() == time_ns
        assert not zonestore.compare(trace.filter(frame=3, kind="gpu"), trace.filter(frame=5, kind="gpu")).regressed
