"""The table of operators that have a model. To add one, give its name and a formula under its family."""

import re
from enum import IntEnum, auto
from functools import partial
from typing import NamedTuple

from zonestore.analysis.operators import formulas
from zonestore.analysis.operators.arguments import BFLOAT16, INT32
from zonestore.analysis.operators.formulas import (
    Attention,
    Convolution,
    ConvolutionBackward,
    Elementwise,
    ForEach,
    Formula,
    Normalisation,
    Product,
    Reduction,
)
from zonestore.analysis.operators.result_types import Rule, fraction, index, magnitude, same, total, truth


class Family(IntEnum):
    """A call that holds another of its family only passes the work on. Any other call within it is one of its steps."""

    PRODUCT = auto()
    CONVOLUTION = auto()
    ATTENTION = auto()
    ELEMENTWISE = auto()
    REDUCTION = auto()
    NORMALISATION = auto()
    COPY = auto()
    FILL = auto()
    COMPILED = auto()


# These run on a GPU's matrix units, so its peak of arithmetic applies to them.
MATRIX_FAMILIES = (Family.PRODUCT, Family.CONVOLUTION, Family.ATTENTION)


class Model(NamedTuple):
    family: Family
    formula: Formula


def _elementwise(names: str, operands: int, result: Rule = same, *, may_square: bool = False) -> dict[str, Formula]:
    """Each of these also works in place, and on lists."""
    formula = partial(Elementwise, operands, result=result, may_square=may_square)
    return {
        names: formula(),
        " ".join(f"{name}_" for name in names.split()): formula(is_in_place=True),
        " ".join(f"_foreach_{name} _foreach_{name}_" for name in names.split()): ForEach(may_square=may_square),
    }


# A name without a namespace is of `aten`, and numbers are positions in the operator's schema.
_TABLE: dict[Family, dict[str, Formula]] = {
    Family.PRODUCT: {
        "mm bmm": Product(dtype=2),
        "mv dot vdot": Product(),
        "addmm baddbmm": Product(left=1, dtype=3),
        "addmm_ _addmm_activation baddbmm_ addmv addmv_": Product(left=1),
        "addbmm addbmm_": Product(left=1, sums_batch=True),
        "_int_mm": Product(result=INT32),
        "_scaled_mm": Product(reads=(2, 3, 4), dtype=6),
        "_scaled_mm_v2": Product(reads=(8,), dtype=9),
        "_grouped_mm": Product(reads=(3,), dtype=4, offsets=2),
        "_scaled_grouped_mm": Product(reads=(2, 3, 5), dtype=7, result=BFLOAT16, offsets=4),
    },
    Family.CONVOLUTION: {
        "convolution _convolution convolution_overrideable": Convolution(
            bias=2, stride=3, padding=4, dilation=5, transposed=6, output_padding=7, groups=8
        ),
        "cudnn_convolution": Convolution(padding=2, stride=3, dilation=4, groups=5),
        "cudnn_convolution_transpose": Convolution(padding=2, output_padding=3, stride=4, dilation=5, groups=6),
        "cudnn_convolution_relu miopen_convolution_relu": Convolution(
            bias=2, stride=3, padding=4, dilation=5, groups=6
        ),
        "miopen_convolution miopen_depthwise_convolution": Convolution(
            bias=2, padding=3, stride=4, dilation=5, groups=6
        ),
        "convolution_backward": ConvolutionBackward(transposed=7, output_mask=10),
    },
    Family.ATTENTION: {
        "_scaled_dot_product_flash_attention": Attention(causal=4, aligns_ends=True),
        "_scaled_dot_product_efficient_attention _scaled_dot_product_cudnn_attention": Attention(causal=6, bias=3),
        "_scaled_dot_product_fused_attention_overrideable": Attention(causal=5, bias=3),
        # Its overload for FP8 has a tensor at 10, and the further arguments elsewhere.
        "_flash_attention_forward": Attention(
            causal=8, lengths=(3, 4, 10, 13), window_sides=11, heads_first=False, aligns_ends=True
        ),
        "_efficient_attention_forward": Attention(
            causal=9, bias=3, lengths=(4, 5, 12), window_size=13, heads_first=False, has_mask_type=True
        ),
        "_cudnn_attention_forward": Attention(causal=10, bias=3, lengths=(4, 5)),
        "_scaled_dot_product_flash_attention_backward": Attention(
            causal=11, lengths=(6, 7), is_backward=True, aligns_ends=True
        ),
        "_scaled_dot_product_efficient_attention_backward": Attention(causal=11, bias=4, is_backward=True),
        "_scaled_dot_product_fused_attention_overrideable_backward": Attention(causal=13, bias=4, is_backward=True),
        "_flash_attention_backward": Attention(
            causal=11, lengths=(6, 7), window_sides=15, is_backward=True, heads_first=False, aligns_ends=True
        ),
        "_efficient_attention_backward": Attention(
            causal=14, bias=4, lengths=(6, 7), window_size=18, is_backward=True, heads_first=False, has_mask_type=True
        ),
        "_cudnn_attention_backward _scaled_dot_product_cudnn_attention_backward": Attention(
            causal=14, bias=8, lengths=(9, 10), is_backward=True
        ),
        "flash_attn::_flash_attn_forward": Attention(causal=5, window_sides=6, heads_first=False, aligns_ends=True),
        "flash_attn::_flash_attn_backward": Attention(
            causal=11, window_sides=12, is_backward=True, heads_first=False, aligns_ends=True
        ),
    },
    Family.ELEMENTWISE: {
        **_elementwise("abs", 1, magnitude),
        **_elementwise("neg sign ceil floor round trunc frac bitwise_not nan_to_num", 1),
        **_elementwise("relu gelu silu mish elu leaky_relu hardswish hardsigmoid hardtanh softplus threshold", 1),
        **_elementwise("exp exp2 expm1 log log2 log10 log1p sqrt rsqrt reciprocal", 1, fraction),
        **_elementwise("sin cos tan tanh sigmoid erf erfc erfinv logit", 1, fraction),
        **_elementwise("logical_not", 1, truth),
        **_elementwise("add sub mul pow remainder fmod floor_divide maximum minimum clamp_min clamp_max", 2),
        **_elementwise("bitwise_and bitwise_or bitwise_xor masked_fill", 2),
        **_elementwise("div atan2", 2, fraction),
        **_elementwise("eq ne lt le gt ge logical_and logical_or logical_xor", 2, truth),
        **_elementwise("addcmul", 3, may_square=True),
        **_elementwise("addcdiv lerp clamp where", 3),
        "gelu_backward silu_backward mish_backward sigmoid_backward tanh_backward threshold_backward": Elementwise(2),
        "leaky_relu_backward hardswish_backward hardsigmoid_backward hardtanh_backward": Elementwise(2),
        "softplus_backward native_dropout_backward": Elementwise(2),
        "mse_loss_backward": Elementwise(3),
        "native_dropout": formulas.dropout,
        # The parameters, their gradients and two averages. All but the gradients are written.
        "_fused_adam_ _fused_adamw_": ForEach(lists=4, written=3, flops_each=12),
    },
    Family.REDUCTION: {
        "sum nansum prod": Reduction(results=(total,), typed_arguments=(2, 4)),
        "mean": Reduction(typed_arguments=(2, 4)),
        "var std": Reduction(results=(magnitude,)),
        "var_mean std_mean": Reduction(results=(magnitude, same)),
        "amax amin": Reduction(whole_arguments=1),
        "any all": Reduction(whole_arguments=1, results=(truth,)),
        "logsumexp": Reduction(whole_arguments=1, results=(fraction,)),
        "max min": Reduction(whole_arguments=1, has_indices=True, takes_two=True),
        "argmax argmin": Reduction(results=(index,)),
        "norm linalg_vector_norm": Reduction(dim=2, whole_arguments=3, results=(magnitude,), typed_arguments=(3, 5)),
        "cumsum cumprod": Elementwise(1, result=total, dtype=2),
        "cumsum_ cumprod_": Elementwise(1, is_in_place=True),
        "_foreach_norm _foreach_max": ForEach(written=0),
    },
    Family.NORMALISATION: {
        "native_layer_norm": Normalisation(flops_each=7, reads=4),
        "native_layer_norm_backward": Normalisation(flops_each=12, reads=6),
        "_fused_rms_norm": Normalisation(flops_each=4, reads=3),
        "_fused_rms_norm_backward": Normalisation(flops_each=8, reads=5),
        "native_group_norm": Normalisation(flops_each=7, reads=3),
        "native_group_norm_backward": Normalisation(flops_each=12, reads=5),
        "native_batch_norm cudnn_batch_norm miopen_batch_norm": Normalisation(flops_each=7, reads=5),
        "native_batch_norm_backward cudnn_batch_norm_backward miopen_batch_norm_backward": Normalisation(
            flops_each=12, reads=7
        ),
        "_softmax _log_softmax": formulas.softmax,
        "_softmax_backward_data _log_softmax_backward_data": formulas.softmax_backward,
    },
    Family.COPY: {
        "copy_": formulas.copy,
        "_foreach_copy_": ForEach(overwrites=True, flops_each=0),
        "cat _cat": formulas.concatenation,
        "index_select": formulas.index_select,
        "gather": formulas.gather,
    },
    Family.FILL: {
        "fill_ zero_": formulas.fill,
        "_foreach_zero_": ForEach(overwrites=True, flops_each=0),
    },
}
# Inductor names a kernel by its sort, and then by the operators that it fused.
_COMPILED: dict[str, Formula] = {
    "triton_poi_": partial(formulas.triton_kernel, reduces=False),
    "triton_(?:red|per)_": partial(formulas.triton_kernel, reduces=True),
    "triton_(?:tem|for|spl)_": formulas.stated_kernel,
}

MODELS = {
    name if "::" in name else f"aten::{name}": Model(family, formula)
    for family, entries in _TABLE.items()
    for names, formula in entries.items()
    for name in names.split()
}


def model_of(op: str) -> Model | None:
    if op in MODELS:
        return MODELS[op]
    return next((Model(Family.COMPILED, one) for pattern, one in _COMPILED.items() if re.match(pattern, op)), None)
