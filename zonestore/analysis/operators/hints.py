"""What the names of a call's kernels show, and its arguments do not."""

import re
from enum import IntFlag, auto

import numpy as np
import pyarrow as pa

from zonestore.analysis.operators.arguments import TYPES, Rank, Type
from zonestore.model.conventions import matching
from zonestore.native.arrays import Ints


class Hint(IntFlag):
    # How float32 is multiplied.
    TF32 = auto()
    FULL_FLOAT32 = auto()
    SPARSE = auto()
    # A copy to or from the host or another GPU.
    TRANSFER = auto()
    GRAPH = auto()


# The profiler does not record the type of a list's tensors, but the kernel's template has it, or at least its size.
_LIST_TYPES = {
    **{type: "|".join(re.escape(name) for name in TYPES if TYPES[name] == type) for type in TYPES.values()},
    **{Type("", size, Rank.REAL): rf"[\w:() ]*OpaqueType<{size}u?>" for size in (1, 2, 4, 8, 16)},
}
# Each has a further bit among the hints.
_LIST_TYPE_BITS = {type: 1 << at for at, type in enumerate(_LIST_TYPES, len(Hint))}
LIST_TYPE_HINTS = sum(_LIST_TYPE_BITS.values())
# What comes before that type: it is the template's first argument, and in a copy also the second.
_BEFORE_LIST_TYPE = (
    r"CatArrayBatchedCopy\w*<|multi_tensor_apply_kernel<.*?TensorList\w*Metadata<[^>]*>, [\w:() ]+Functor<"
    r"|multi_tensor_apply.*CopyFunctor<[^,]+, "
)
_PATTERNS: dict[int, str] = {
    Hint.TF32: r"(?i)tf32|tensorop_s\d+[a-z]+_\d|^nvjet_(?:\w+_)?sss_|^Cijk_.*_MX_",
    Hint.FULL_FLOAT32: r"(?i)sgemm|simt|ffma|scudnn|f32f32_f32f32|gemv|dot_kernel|^Cijk_[a-z]+_[a-z]+_S_?B_",
    Hint.SPARSE: r"(?i)cusparse|rocsparse|csrmm|spmm",
    Hint.TRANSFER: r"(?i)HtoD|DtoH|PtoP|host.to.device|device.to.host|peer",
    **{_LIST_TYPE_BITS[type]: f"(?:{_BEFORE_LIST_TYPE})(?:{names})," for type, names in _LIST_TYPES.items()},
}


def hints_of(labels: pa.Table) -> Ints:
    return np.sum([matching(labels, "name", pattern) * int(hint) for hint, pattern in _PATTERNS.items()], axis=0)


def list_types(hints: int) -> list[Type]:
    """Those of a call's lists, in no order. One of which only the size is known has no name."""
    return [type for type, bit in _LIST_TYPE_BITS.items() if hints & bit]
