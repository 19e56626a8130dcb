"""What sort of work a kernel does, by its name."""

import numpy as np
import pyarrow as pa

from zonestore.model.communication import communicates
from zonestore.model.conventions import matching
from zonestore.native.arrays import Ints

# The first pattern that matches decides. Attention and convolutions are built of matrix products, and so come first.
_PATTERNS = (
    # Inductor lists the operators that it fused after a prefix which says what the kernel is.
    ("attention", r"^triton_tem_.*attention"),
    ("convolution", r"^triton_tem_.*convolution"),
    ("gemm", r"^triton_tem_"),
    ("elementwise", r"^triton_(?:poi|for)_"),
    ("reduction", r"^triton_(?:red|per|spl)_"),
    ("elementwise", r"elementwise_kernel|multi_tensor_apply"),
    ("attention", r"flash|fmha|sdpa|attention|attn|(?:^|[^a-z])mha(?:_|$)|compute_dot_do_o|convert_dq_to"),
    ("convolution", r"conv(?:[^e]|$)|fprop|dgrad|wgrad|winograd|implicit_gemm|igemm_(?:fwd|bwd|wrw)|im2col|col2im"),
    ("gemm", r"gemm|gemv|matmul|nvjet|^Cijk_|tensorop|xmma|marlin|fused_moe|(?:^|[^a-z])(?:b?mm|dot)(?:[^a-z]|$)"),
    ("reduction", r"reduc|soft_?max|norm(?:[^a]|aliz|$)|GammaBeta|argm(?:ax|in)|topk|pool|scan|(?:^|[^a-z])sum(?:_|$)"),
    ("copy", r"copy|memcpy|memset|transpose"),
    ("elementwise", r"elementwise|pointwise|(?:^|[^a-z])(?:gelu|relu|silu|s?axpy|add|mul|fill)(?:[^a-z]|$)|^loop_"),
)
_BY_ACTIVITY = (("collective", "^communication$"), ("copy", "^memory$"))
CLASSES = (*(name for name, _ in (*_BY_ACTIVITY, *_PATTERNS)), "other")


def kernel_classes(labels: pa.Table) -> Ints:
    """For each label, a position in `CLASSES`."""
    found = [matching(labels, "activity", pattern) for _, pattern in _BY_ACTIVITY]
    # A file of an earlier release may hold a collective as compute.
    found[0] = found[0] | communicates(labels["name"])
    found += [matching(labels, "name", f"(?i){pattern}") for _, pattern in _PATTERNS]
    return np.select(found, range(len(found)), len(found))
