"""What the names of a call's kernels show, and its arguments do not."""

import re
from enum import IntFlag, auto

import numpy as np
import pyarrow as pa

from zonestore.analysis.operators.arguments import TYPES, Type
from zonestore.model.conventions import matching
from zonestore.native.arrays import Ints


class Hint(IntFlag):
    # How float32 is multiplied.
    TF32 = auto()
    FULL_FLOAT32 = auto()
    SPARSE = auto()
    # A copy to or from the host or another GPU.
    TRANSFER = auto()
    # The size of the elements of a list's tensors.
    ONE_BYTE = auto()
    TWO_BYTES = auto()
    FOUR_BYTES = auto()
    EIGHT_BYTES = auto()
    GRAPH = auto()


_ELEMENT_BYTES = {Hint.ONE_BYTE: 1, Hint.TWO_BYTES: 2, Hint.FOUR_BYTES: 4, Hint.EIGHT_BYTES: 8}


def _of_element(size: int) -> str:
    """A type among the first two arguments of the template."""
    types = "|".join(re.escape(name) for name, type in TYPES.items() if type.size == size)
    template = r"CatArrayBatchedCopy\w*<|multi_tensor_apply_kernel<.*?TensorList\w*Metadata<[^>]*>, [\w:() ]+Functor<"
    return (
        rf"(?:{template})(?:{types}|[\w:() ]*OpaqueType<{size}u?>),|multi_tensor_apply.*CopyFunctor<[^,]+, (?:{types}),"
    )


_PATTERNS = {
    Hint.TF32: r"(?i)tf32|tensorop_s\d+[a-z]+_\d|^nvjet_(?:\w+_)?sss_|^Cijk_.*_MX_",
    Hint.FULL_FLOAT32: r"(?i)sgemm|simt|ffma|scudnn|f32f32_f32f32|gemv|dot_kernel|^Cijk_[a-z]+_[a-z]+_S_?B_",
    Hint.SPARSE: r"(?i)cusparse|rocsparse|csrmm|spmm",
    Hint.TRANSFER: r"(?i)HtoD|DtoH|PtoP|host.to.device|device.to.host|peer",
    **{hint: _of_element(size) for hint, size in _ELEMENT_BYTES.items()},
}


def hints_of(labels: pa.Table) -> Ints:
    return np.sum([matching(labels, "name", pattern) * hint.value for hint, pattern in _PATTERNS.items()], axis=0)


def list_type(hints: Hint) -> Type | None:
    """Only its size is known. A kernel that converts has two sizes, and which list has which is not shown."""
    sizes = [size for hint, size in _ELEMENT_BYTES.items() if hint in hints]
    return Type("", sizes[0], 2) if len(sizes) == 1 else None
