"""The arguments of a call, from what PyTorch's profiler records of it."""

import json
from collections.abc import Iterator, Sequence
from enum import IntEnum, auto
from math import prod
from typing import Any, NamedTuple

import pyarrow as pa

from zonestore.model.conventions import operator_shapes
from zonestore.native.arrays import extracted

_TEXTS = r'(?P<value>\[(?:"[^"\\]*",? ?)*\])'
_NUMBER = r'"?(?P<value>\d[\d.e+-]{0,24})'
_PATTERNS = (
    rf'"Input type": ?{_TEXTS}',
    r'"Input Strides": ?(?P<value>\[[\[\]\d, -]*\])',
    rf'"Concrete Inputs": ?{_TEXTS}',
    r'"kernel_kwargs": ?"(?P<value>[^"\\]*)"',
    rf'"kernel_flop": ?{_NUMBER}',
    rf'"kernel_num_gb": ?{_NUMBER}',
)
_MOST_DIMENSIONS = 64


class Signature(NamedTuple):
    """The texts that are equal for calls with equal arguments. Each is None if the trace does not have it."""

    shape: str | None = None
    types: str | None = None
    strides: str | None = None
    values: str | None = None
    # Of Inductor's Triton kernels.
    blocks: str | None = None
    stated_flops: str | None = None
    stated_gb: str | None = None


def signatures(args: pa.Array, names: pa.Array) -> list[pa.Array]:
    """A column for each field of `Signature`. `emit_nvtx` puts the sizes into the name, and records nothing else."""
    return [operator_shapes(args, names), *(extracted(pattern, args) for pattern in _PATTERNS)]


class Rank(IntEnum):
    """Where types are mixed, the result has the highest rank."""

    BOOL = auto()
    INTEGER = auto()
    REAL = auto()
    COMPLEX = auto()


class Type(NamedTuple):
    name: str
    size: int
    rank: Rank

    @property
    def real(self) -> "Type":
        """That of its absolute value."""
        if self.rank < Rank.COMPLEX:
            return self
        return Type(f"float{4 * self.size}", self.size // 2, Rank.REAL)

    @property
    def complex(self) -> "Type":
        """The one that holds this real or complex type. There is none for bfloat16, which takes that of float32."""
        size = 2 * (FLOAT32 if self == BFLOAT16 else self.real).size
        return Type(f"complex{8 * size}", size, Rank.COMPLEX)


BOOL = Type("bool", 1, Rank.BOOL)
UINT8 = Type("uint8", 1, Rank.INTEGER)
INT8, INT16, INT32, INT64 = (Type(f"int{8 * size}", size, Rank.INTEGER) for size in (1, 2, 4, 8))
# Two values in each element.
FLOAT4 = Type("float4", 1, Rank.REAL)
FLOAT8, FLOAT16, FLOAT32, FLOAT64 = (Type(f"float{8 * size}", size, Rank.REAL) for size in (1, 2, 4, 8))
BFLOAT16 = Type("bfloat16", 2, Rank.REAL)
# By the name that C++ has for it.
TYPES = {
    "bool": BOOL,
    "unsigned char": UINT8,
    "signed char": INT8,
    **dict.fromkeys(("short int", "short"), INT16),
    "int": INT32,
    **dict.fromkeys(("long int", "long", "long long", "__int64"), INT64),
    "c10::Float4_e2m1fn_x2": FLOAT4,
    **{f"c10::Float8_{form}": FLOAT8 for form in ("e4m3fn", "e4m3fnuz", "e5m2", "e5m2fnuz", "e8m0fnu")},
    "c10::Half": FLOAT16,
    "c10::BFloat16": BFLOAT16,
    "float": FLOAT32,
    "double": FLOAT64,
    "c10::complex<c10::Half>": FLOAT16.complex,
    "c10::complex<float>": FLOAT32.complex,
    "c10::complex<double>": FLOAT64.complex,
}
# By `c10::ScalarType`, which is how an argument such as `dtype` is recorded.
_TYPES_BY_NUMBER = {
    **dict(enumerate((UINT8, INT8, INT16, INT32, INT64, FLOAT16, FLOAT32, FLOAT64))),
    **{8: FLOAT16.complex, 9: FLOAT32.complex, 10: FLOAT64.complex, 11: BOOL, 15: BFLOAT16},
    **dict.fromkeys(range(23, 27), FLOAT8),
}


class NotRecordedError(Exception):
    """A model needs something that the trace does not have."""


class Tensor(NamedTuple):
    sizes: tuple[int, ...]
    type: Type | None
    strides: tuple[int, ...] | None = None

    @property
    def elements(self) -> int:
        return prod(self.sizes)

    @property
    def known_type(self) -> Type:
        if self.type is None:
            raise NotRecordedError
        return self.type

    @property
    def element_bytes(self) -> int:
        return self.known_type.size

    @property
    def bytes(self) -> int:
        """What it takes in memory, where an expanded or unfolded tensor repeats its elements."""
        if not self.strides or not self.elements:
            return self.elements * self.element_bytes
        steps = list(zip(self.sizes, self.strides, strict=True))
        span = 1 + sum((size - 1) * abs(stride) for size, stride in steps)
        return min(prod(size for size, stride in steps if stride), span) * self.element_bytes

    @property
    def layout(self) -> tuple[int, ...]:
        """Its dimensions from the outermost in memory to the innermost, and then whether that one has no gaps."""
        steps = [(stride, at) for at, stride in enumerate(self.strides or ()) if self.sizes[at] > 1]
        ordered = sorted(steps, key=lambda step: -step[0])
        return (*(at for _, at in ordered), *(min(stride, 2) for stride, _ in ordered[-1:]))


class Arguments:
    """By their position in the operator's schema. A malformed signature raises `ValueError` or `LookupError`."""

    def __init__(self, signature: Signature, list_types: Sequence[Type] = ()) -> None:
        self.signature = signature
        self._sizes, self._types, self._strides, self._values = (_parsed(text or "[]") for text in signature[:4])
        # A kernel that converts has two sizes, and which list has which is not shown.
        self._list_type = list_types[0] if len({type.size for type in list_types}) == 1 else None

    def __len__(self) -> int:
        return len(self._sizes)

    def __getitem__(self, at: int) -> Tensor:
        if (tensor := self.get(at)) is None:
            raise NotRecordedError
        return tensor

    def get(self, at: int) -> Tensor | None:
        """None for an argument that is absent or no tensor. Without types, one of no dimensions looks like those."""
        sizes, type = _item(self._sizes, at), TYPES.get(_item(self._types, at))
        if sizes is None or self.is_list(at) or not (sizes or type):
            return None
        return _tensor(sizes, type, _item(self._strides, at))

    def tensors(self, first: int = 0, end: int | None = None) -> Iterator[Tensor]:
        return (tensor for at in range(len(self))[first:end] if (tensor := self.get(at)) is not None)

    @property
    def inputs(self) -> int:
        """How many arguments come before the tensors at the end, which are `out` if a plain argument precedes them."""
        return next((at + 1 for at in reversed(range(len(self))) if self.get(at) is None), 1)

    def present(self, *positions: int | None) -> list[Tensor]:
        """The optional tensors that were given."""
        return [tensor for at in positions if at is not None and (tensor := self.get(at)) is not None]

    def is_list(self, at: int) -> bool:
        sizes = _item(self._sizes, at)
        return _item(self._types, at) == "TensorList" or (isinstance(sizes, list) and any(map(_is_list, sizes)))

    def tensor_list(self, at: int) -> list[Tensor]:
        """The profiler leaves out the sizes of a list of more than 30."""
        if not (self.is_list(at) and _is_list(self._sizes[at]) and self._sizes[at]):
            raise NotRecordedError
        strides = _item(self._strides, at)
        return [_tensor(sizes, self._list_type, _item(strides, n)) for n, sizes in enumerate(self._sizes[at])]

    def value(self, at: int) -> Any:
        """A number, a truth value or a list of those. None for an optional argument that was not given."""
        if at < len(self) and not self._values:
            raise NotRecordedError
        # C++ writes 1.0 as `1.`.
        return _parsed((_item(self._values, at) or "null").lower().removesuffix("."))

    def integers(self, at: int) -> list[int]:
        """One or a list, as dimensions and strides are given."""
        value = self.value(at)
        numbers = [] if value is None else value if isinstance(value, list) else [value]
        if not all(isinstance(number, int) for number in numbers):
            raise ValueError
        return numbers

    def named_type(self, at: int | None) -> Type | None:
        """The type that an argument such as `dtype` names, if it is given."""
        if at is None or self.get(at) or (self._types and not _item(self._types, at)):
            return None
        return next((_TYPES_BY_NUMBER[number] for number in self.integers(at)), None)

    @property
    def settings(self) -> tuple[object, ...]:
        """What two calls must share for their rates to be compared: the layouts, and all values but plain numbers."""
        flags = (value for value in self._values if value.startswith(("[", "True", "False")))
        return (*((len(tensor.sizes), tensor.layout) for tensor in self.tensors()), *flags)


def _parsed(text: str) -> Any:
    try:
        return json.loads(text)
    except RecursionError as error:
        raise ValueError from error


def _item(items: Any, at: int) -> Any:
    return items[at] if isinstance(items, list) and at < len(items) else None


def _is_list(value: object) -> bool:
    return isinstance(value, list)


def _tensor(sizes: Any, type: Type | None, strides: Any) -> Tensor:
    def are_counts(numbers: Any) -> bool:
        return _is_list(numbers) and all(isinstance(number, int) and 0 <= number < 2**63 for number in numbers)

    # A sparse tensor has sizes and no strides, and those sizes say nothing of its work.
    is_strided = strides is None or (are_counts(strides) and are_counts(sizes) and len(strides) == len(sizes))
    if not (are_counts(sizes) and is_strided and len(sizes) <= _MOST_DIMENSIONS):
        raise ValueError
    return Tensor(tuple(sizes), type, strides and tuple(strides))
