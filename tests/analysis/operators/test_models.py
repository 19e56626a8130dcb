import json
from itertools import product

import pytest
from expected import SAMPLES
from hypothesis import given
from hypothesis import strategies as st
from operator_calls import Kernel, Op, mm, rows_of, t, write_ops

import zonestore
from zonestore.analysis.operators.arguments import Signature
from zonestore.analysis.operators.costs import costs_of
from zonestore.analysis.operators.models import MODELS
from zonestore.analysis.operators.tallies import Variant

FLOAT, LONG, FP8 = {"type": "float"}, {"type": "long int"}, {"type": "c10::Float8_e4m3fn"}
BOOL, COMPLEX = {"type": "bool"}, {"type": "c10::complex<float>"}
IMAGE, STRIDE_PADDING_DILATION = t(2, 6, 11, 9), ([2, 1], [1, 0], [1, 2])
QUERY, KEY, VALUE, RESULT = t(2, 8, 5, 16), t(2, 2, 7, 16), t(2, 2, 7, 24), t(2, 8, 5, 24)
CAT = "void CatArrayBatchedCopy<at::native::(anonymous namespace)::OpaqueType<2u>, int>"
FOREACH = "void multi_tensor_apply_kernel<TensorListMetadata<2>, at::native::BinaryOpListAlphaFunctor<float, 2, 2, 0>>"


def convolution_backward(gradient, weight, mask, transposed=False, groups=1):
    arguments = [gradient, IMAGE, weight, [8], *STRIDE_PADDING_DILATION, transposed, [0, 0], groups, mask]
    return Op("aten::convolution_backward", arguments)


# The first figure is that of PyTorch 2.13's FlopCounterMode on meta tensors. Bytes are worked out from the sizes.
COUNTED = [
    (mm(3, 5, 7), 210, 2 * (15 + 35 + 21)),
    (Op("aten::baddbmm", [t(7), t(2, 3, 5), t(2, 5, 7), 1, 1]), 420, 2 * (7 + 30 + 70 + 42)),
    (Op("aten::baddbmm", [t(2, 3, 7), t(2, 3, 5), t(2, 5, 7), 0, 1]), 420, 2 * (30 + 70 + 42)),
    (Op("aten::_scaled_mm", [t(3, 5, **FP8), t(5, 7, **FP8), t(**FLOAT), t(**FLOAT), None, None, 6]), 210, 50 + 4 * 21),
    (
        Op("aten::convolution", [IMAGE, t(8, 3, 3, 2), t(8), *STRIDE_PADDING_DILATION, False, [0, 0], 2]),
        24192,
        2 * (1188 + 144 + 8 + 2 * 8 * 6 * 7),
    ),
    (
        Op("aten::convolution", [IMAGE, t(6, 4, 3, 2), None, *STRIDE_PADDING_DILATION, True, [1, 0], 2]),
        57024,
        2 * (1188 + 144 + 2 * 8 * 22 * 11),
    ),
    (convolution_backward(t(2, 8, 6, 7), t(8, 6, 3, 2), [True, True, False]), 2 * 48384, 2 * (672 + 2 * (1188 + 288))),
    (
        convolution_backward(t(2, 8, 6, 7), t(8, 3, 3, 2), [True, False, True], groups=2),
        24192,
        2 * (672 + 144 + 1188 + 8),
    ),
    (convolution_backward(t(2, 4, 22, 11), t(6, 4, 3, 2), [False, True, False], True), 57024, 2 * (1936 + 1188 + 144)),
    (
        Op("aten::_scaled_dot_product_cudnn_attention", [QUERY, KEY, VALUE, None, True, 0.0, False]),
        44800,
        2 * (1280 + 448 + 672 + 1920),
    ),
    (
        Op("aten::_cudnn_attention_backward", [RESULT, QUERY, KEY, VALUE, RESULT, *[None] * 6, 5, 7, 0.0, False]),
        107520,
        4 * (1280 + 448 + 672 + 1920),
    ),
]
# The counter has no formula for these.
UNCOUNTED = [
    (Op("aten::mv", [t(3, 5), t(5)]), 30, 2 * (15 + 5 + 3)),
    (Op("aten::addbmm", [t(3, 7), t(2, 3, 5), t(2, 5, 7), 1, 1]), 420, 2 * (21 + 30 + 70 + 21)),
    (mm(3, 5, 7, **COMPLEX), 8 * 105, 8 * (15 + 35 + 21)),
    # As a `dtype`, 3 is int32, 6 float32 and 10 complex128.
    (Op("aten::addmm", [t(7), t(3, 5), t(5, 7), 6, 0, 1]), 210, 2 * (15 + 35) + 4 * 21),
    (Op("aten::addmm", [t(7), t(3, 5), t(5, 7), 6, 0, t(3, 7)]), 210, 2 * (7 + 15 + 35 + 21)),
    (Op("aten::cumsum", [t(4, 6, **BOOL), 1, None]), 24, 24 + 8 * 24),
    (Op("aten::cumsum", [t(4, 6, **BOOL), 1, 3]), 24, 24 + 4 * 24),
    (Op("aten::cumsum_", [t(4, 6, type="int"), 1, None]), 24, 4 * 24 + 4 * 24),
    (Op("aten::sum", [t(4, 6, **BOOL), [1], False, None]), 24, 24 + 8 * 4),
    (Op("aten::sum", [t(4, 6, **BOOL), 3]), 24, 24 + 4),
    (Op("aten::sum", [t(4, 6), [1], False, None, t(4, **FLOAT)]), 24, 2 * 24 + 4 * 4),
    (Op("aten::mean", [t(4, 6), [1], False, 6]), 24, 2 * 24 + 4 * 4),
    (Op("aten::linalg_vector_norm", [t(4, 6, **COMPLEX), 2, [1], False, 10]), 24, 8 * 24 + 8 * 4),
    (Op("aten::var_mean", [t(4, 6, **COMPLEX), [1], 1, False]), 24, 8 * 24 + (4 + 8) * 4),
    (Op("aten::any", [t(4, 6), 1, False]), 24, 2 * 24 + 4),
    (Op("aten::max", [t(4, 6)]), 24, 2 * 24 + 2),
    (Op("aten::max", [t(4, 6), 1, False]), 24, 2 * 24 + (2 + 8) * 4),
    (Op("aten::abs", [t(24, **COMPLEX)]), 24, (8 + 4) * 24),
    (Op("aten::mul", [t(24, **COMPLEX), t(24, type="double")]), 24, (8 + 8 + 16) * 24),
    (Op("aten::mul", [t(24, **BOOL), t(**LONG)]), 24, (1 + 8) * 24),
    (Op("aten::add", [t(4, 1), t(6, **FLOAT), 1]), 24, 2 * 4 + 4 * 6 + 4 * 24),
    (Op("aten::add", [t(4, 6), t(4, 6, strides=[0, 1]), 1, t(0, **FLOAT)]), 24, 2 * 24 + 2 * 6 + 4 * 24),
    (Op("aten::add_", [t(4, 6), t(6, **FLOAT), 1]), 24, 2 * 24 + 4 * 6 + 2 * 24),
    (Op("aten::mul", [t(24), t(type="double")]), 24, 2 * 24 + 2 * 24),
    (Op("aten::div", [t(24, **LONG), 2]), 24, 8 * 24 + 4 * 24),
    (Op("aten::gt", [t(24), 0]), 24, 2 * 24 + 24),
    (Op("aten::sum", [t(4, 6, 5), [0, -1], False, None]), 120, 2 * (120 + 6)),
    (Op("aten::sum", [t(4, 6), None]), 24, 2 * (24 + 1)),
    (Op("aten::argmax", [t(4, 6), 1, False]), 24, 2 * 24 + 8 * 4),
    (Op("aten::max", [t(4, 6), t(6)]), 24, 2 * (24 + 6 + 24)),
    (Op("aten::native_layer_norm", [t(4, 6), [6], t(6), t(6), 1e-5]), 7 * 24, 2 * (24 + 12 + 24)),
    (Op("aten::_softmax", [t(4, 6), 1, True]), 5 * 24, (2 + 4) * 24),
    (Op("aten::copy_", [t(24, **FLOAT), t(24), False]), 0, (4 + 2) * 24),
    (Op("aten::copy_", [t(24), t(24), False], [Kernel(1, "Memcpy HtoD", "gpu_memcpy", "cudaMemcpyAsync")]), 0, 2 * 24),
    (Op("aten::index_select", [t(1000, 6), 0, t(4, **LONG)]), 0, 2 * 24 + 8 * 4 + 2 * 24),
    (Op("aten::cat", [(t(4, 6), t(1, 6)), 0], [Kernel(1, CAT)]), 0, 2 * 2 * 30),
    (Op("aten::_foreach_add_", [(t(4), t(6)), (t(4), t(6)), 1], [Kernel(1, FOREACH)]), 10, 3 * 4 * 10),
    # It reads 24 elements of a large table.
    (Op("triton_poi_fused_embedding_0", [t(1000, 6), t(4, 6), 24], more={"kernel_kwargs": "XBLOCK=8"}), None, 2 * 48),
    (Op("triton_tem_fused_mm_1", [t(4, 6)], more={"kernel_flop": 4096, "kernel_num_gb": 1.5e-06}), 4096, 1500),
]
UNKNOWN = [
    (Op("aten::mm"), "shapes"),
    (Op("vllm::moe_forward", [t(4, 6)]), "model"),
    (mm(3, 5, 7, Kernel(name="cusparse::csrmm_kernel")), "model"),
    (Op("aten::mm", [t(3, 5, strides=[]), t(5, 7)]), "arguments"),
    (Op("aten::_grouped_mm", [t(8, 5), t(2, 5, 7), t(2, type="int")]), "arguments"),
    (Op("aten::_foreach_add_", [(), (), 1], [Kernel(1, FOREACH)]), "arguments"),
    (Op("aten::cudnn_convolution", [IMAGE, t(8, 6, 3, 2), 1, 1, 1, 1], more={"Concrete Inputs": None}), "arguments"),
    # Packed sequences, and the schema of PyTorch 2.4, whose flag at this place is not `is_causal`.
    (Op("aten::_cudnn_attention_forward", [QUERY, KEY, VALUE, None, t(3), t(3), 5, 7, True, 0.0, False]), "arguments"),
    (Op("aten::_scaled_dot_product_cudnn_attention", [QUERY, KEY, VALUE, True, 0.0, True, False]), "arguments"),
]


@pytest.mark.parametrize(("op", "flops", "bytes"), COUNTED + UNCOUNTED, ids=lambda one: getattr(one, "name", ""))
def test_a_call_has_the_arithmetic_and_the_traffic_of_its_arguments(tmp_path, op, flops, bytes):
    (row,) = rows_of(tmp_path, op)
    assert (row["flops"], row["bytes"], row["lacks"]) == (flops, bytes, None)


@pytest.mark.parametrize(("op", "lacks"), UNKNOWN, ids=lambda one: getattr(one, "name", ""))
def test_what_the_arguments_do_not_show_is_null(tmp_path, op, lacks):
    (row,) = rows_of(tmp_path, op)
    assert [row[key] for key in ("flops", "bytes", "tflops_per_s", "gb_per_s", "lacks")] == [*[None] * 4, lacks]


@pytest.mark.parametrize(
    ("op", "cells"),
    [
        (
            Op("aten::_foreach_add_", [(t(40, 60), t(60), t(), t(7))] * 2 + [t(type="double")], [Kernel(1, FOREACH)]),
            "2 x [4 tensors, 2,468 elements]  float32 ",
        ),
        (Op("aten::_foreach_unheard_of", [(t(), t(4, 6))], [Kernel(1, FOREACH)]), "[[] [4,6]]  float32 "),
    ],
)
def test_the_table_sums_up_a_long_list_and_has_its_type_from_the_kernel(tmp_path, cli, op, cells):
    assert f"{op.name}  {cells}" in cli("ops", write_ops(tmp_path / "t.json", op)).out


@given(st.integers(1, 6), st.integers(1, 6), st.booleans(), st.integers(-1, 7), st.integers(-1, 7))
def test_attention_counts_the_pairs_that_its_mask_leaves(queries, keys, is_causal, left, right):
    def is_seen(query, key):
        ahead = key - (query + keys - queries)
        return (left < 0 or -ahead <= left) and (ahead <= 0 if is_causal else right < 0 or ahead <= right)

    shape = [[1, queries, 1, 1], [1, keys, 1, 1], [1, keys, 1, 1], *[[]] * 5]
    values = ["", "", "", "0.", "0.5", str(is_causal), str(left), str(right)]
    signature = Signature(json.dumps(shape), json.dumps(["signed char"] * 3), None, json.dumps(values))
    costs = costs_of(Variant("flash_attn::_flash_attn_forward", signature, 0, None))
    seen = [pair for pair in product(range(queries), range(keys)) if is_seen(*pair)]
    assert (costs.flops, costs.bytes) == (4 * len(seen), 2 * queries + 2 * len({key for _, key in seen}))


sizes = st.recursive(st.sampled_from([-1, 0, 1, 3, 2**70]), lambda inner: st.lists(inner, max_size=4), max_leaves=8)
texts = st.sampled_from(["", "float", "bool", "TensorList", "0", "-1", "True", "1e999", "nan", "[1, 0]", "[[1]]", "{}"])


@given(st.lists(st.tuples(sizes, texts, sizes, texts), max_size=12), st.booleans())
def test_no_arguments_make_a_model_fail(arguments, has_strides):
    shape, types, strides, values = (json.dumps([one[at] for one in arguments]) for at in range(4))
    signature = Signature(shape, types, strides if has_strides else None, values, "XBLOCK=1")
    for op in [*{model.formula: op for op, model in MODELS.items()}.values(), "triton_red_0"]:
        costs = costs_of(Variant(op, signature, 0, None))
        assert all(figure is None or 0 <= figure < 2**63 for figure in (costs.flops, costs.bytes))


@pytest.fixture(scope="module")
def recorded():
    with zonestore.open(SAMPLES / "pytorch/operators.pt.trace.json.gz") as trace:
        yield trace


def test_a_recording_has_the_counts_of_pytorchs_counter(recorded):
    counted = json.loads((SAMPLES / "pytorch/operators.flops.json").read_text())["flops"]
    # Causal attention leaves a triangle. For g groups, the counter takes one of three equal products g times.
    differences = {f"{kernel} causal": 2049 / 4096 for kernel in ("flash", "eff", "cudnn")}
    differences |= {"eff cross causal": 513 / 4096, "conv groups": 3 / (2 + 4), "depthwise": 3 / (2 + 128)}
    for case, flops in counted.items():
        rows = recorded.ops(under=case).drop_nulls("peak_tflops_per_s")
        assert (rows["flops"] * rows["calls"]).sum() == pytest.approx(flops * differences.get(case, 1), rel=1e-12), case


def test_no_rate_of_a_recording_passes_the_peak(recorded):
    rows = recorded.ops()
    assert 0.8 < rows["compute_share"].max() < 1
    # The sample gives one tensor to `dot` twice.
    assert 0.9 < rows.filter(rows["op"] != "aten::dot")["bandwidth_share"].max() < 1
    assert rows.drop_nulls("lacks")["gpu_ns"].sum() < 0.05 * rows["gpu_ns"].sum()


@pytest.mark.parametrize(
    ("device", "op", "peaks"),
    [
        ({"name": "NVIDIA H100 PCIe", "numSms": 114}, mm(3, 5, 7), (756, 2000)),
        (
            {"name": "NVIDIA A100-SXM4-80GB"},
            mm(3, 5, 7, Kernel(name="sm80_xmma_gemm_f32f32_tf32f32"), **FLOAT),
            (156, 2039),
        ),
        ({"name": "NVIDIA A100-SXM4-80GB"}, mm(3, 5, 7, Kernel(name="ampere_sgemm_128x64_nn"), **FLOAT), (19.5, 2039)),
        ({"name": "NVIDIA A100-SXM4-80GB"}, mm(3, 5, 7, **FLOAT), (None, 2039)),
        (
            {"computeMajor": 9, "computeMinor": 4, "numSms": 304, "totalGlobalMem": 192 << 30},
            mm(3, 5, 7),
            (1307.4, 5300),
        ),
        ({"name": "NVIDIA A100-SXM4-40GB MIG 1g.5gb"}, mm(3, 5, 7), (None, None)),
        ({"name": "AMD Instinct MI300X", "numSms": 38}, mm(3, 5, 7), (None, None)),
        ({"name": "NVIDIA RTX A4000"}, mm(3, 5, 7), (None, None)),
    ],
)
def test_a_known_gpu_has_the_peak_of_its_data_sheet(tmp_path, device, op, peaks):
    (row,) = rows_of(tmp_path, op, device={"id": 0} | device)
    assert (row["peak_tflops_per_s"], row["peak_gb_per_s"]) == peaks


def test_the_user_may_state_the_peaks(tmp_path, cli):
    path = write_ops(tmp_path / "t.json", mm(1000, 1000, 1000), device={})
    (row,) = cli("ops", path, "--peak-tflops", 80, "--peak-gb-per-s", 600, "--format", "json").json
    assert [row[key] for key in ("tflops_per_s", "compute_share", "gb_per_s", "bandwidth_share")] == [20, 0.25, 60, 0.1]
    assert "must be a number above 0" in cli("ops", path, "--peak-tflops", 0).err
    assert "is not a number" in cli("ops", path, "--peak-tflops", "nan").err
