"""The arithmetic and the memory traffic of one call, for each sort of operator.

Bytes are the least that a call must move: it reads each input once, and writes each output once. They are given as
a function, because a trace may have the sizes and lack the types.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from math import prod
from typing import NamedTuple, TypeVar

from zonestore.analysis.operators.arguments import (
    FLOAT4,
    FLOAT32,
    INT64,
    Arguments,
    NotRecordedError,
    Rank,
    Tensor,
    Type,
)
from zonestore.analysis.operators.result_types import Rule, promoted, same

T = TypeVar("T")

_FROM_BOTTOM_RIGHT = 2


class Cost(NamedTuple):
    flops: int | None
    bytes: Callable[[], int]


Formula = Callable[[Arguments], Cost]


def _bytes(tensors: Iterable[Tensor]) -> int:
    """A tensor of no dimensions is mostly a Python number, which stays on the host."""
    return sum(tensor.bytes for tensor in tensors if tensor.sizes)


def _require(holds: object) -> None:
    if not holds:
        raise ValueError


@dataclass(frozen=True)
class Product:
    """Of two matrices, vectors or batches of matrices, which are the arguments `left` and `left + 1`."""

    left: int = 0
    # Further tensors that it reads, such as scales.
    reads: Sequence[int] = ()
    # The argument that may name the result's type, and the type that it has otherwise, if not that of the factors.
    dtype: int | None = None
    result: Type | None = None
    # Whether it adds up the products of a batch.
    sums_batch: bool = False
    # A grouped product shares its rows out by offsets. They are not recorded, and may leave rows unused.
    offsets: int | None = None

    def __call__(self, call: Arguments) -> Cost:
        left, right = call[self.left], call[self.left + 1]
        *batch, rows, inner = left.sizes if len(left.sizes) > 1 else (1, *left.sizes)
        *right_batch, right_inner, columns = right.sizes if len(right.sizes) > 1 else (*right.sizes, 1)
        if call.present(self.offsets):
            raise NotRecordedError
        _require(batch == right_batch and inner == right_inner)
        results = (1 if self.sums_batch else prod(batch)) * rows * columns

        def moved() -> int:
            added, dtype = self._addend(call) if self.left else ([], self.dtype)
            type = call.named_type(dtype) or self.result or left.known_type
            return _bytes([left, right, *added, *call.present(*self.reads)]) + results * type.size

        return Cost(_multiply_add_flops(left.type) * prod(batch) * rows * columns * inner, moved)

    def _addend(self, call: Arguments) -> tuple[list[Tensor], int | None]:
        """What is read to be added, which is nothing if `beta` is 0; and the place of `dtype` in this overload."""
        # `beta` and `alpha` follow the factors, or else the `dtype` that does.
        dtype = self.dtype if self.dtype and call.inputs > self.dtype + 2 else None
        is_ignored = call.signature.values and call.value(dtype + 1 if dtype else self.left + 2) == 0
        return [] if is_ignored else list(call.tensors(0, self.left)), dtype


def _multiply_add_flops(type: Type | None) -> int:
    """A complex one takes four real ones, and an element of float4 holds two values."""
    return 8 if type and type.rank == Rank.COMPLEX else 4 if type == FLOAT4 else 2


@dataclass(frozen=True)
class Convolution:
    """The input and the weight come first. Each field is the position of that argument."""

    stride: int
    padding: int
    dilation: int
    groups: int
    bias: int | None = None
    # An operator that has `output_padding` and not `transposed` is always transposed.
    transposed: int | None = None
    output_padding: int | None = None

    def __call__(self, call: Arguments) -> Cost:
        input, weight = call[0], call[1]
        batch, _, *extent = input.sizes
        channels, group_channels, *window = weight.sizes

        def for_each_dimension(at: int | None) -> list[int]:
            numbers = [0] if at is None else call.integers(at)
            return numbers * len(window) if len(numbers) == 1 else numbers

        settings = map(for_each_dimension, (self.stride, self.padding, self.dilation, self.output_padding))
        dimensions = list(zip(extent, window, *settings, strict=True))
        if self.output_padding is not None and (self.transposed is None or call.value(self.transposed)):
            channels = group_channels * call.integers(self.groups)[0]
            out = [(n - 1) * step - 2 * pad + gap * (k - 1) + more + 1 for n, k, step, pad, gap, more in dimensions]
            places, share_read = extent, 1.0
        else:
            places = out = [(n + 2 * pad - gap * (k - 1) - 1) // step + 1 for n, k, step, pad, gap, _ in dimensions]
            share_read = _share_read(extent, window, out)
        _require(min(out) >= 0)

        def moved() -> int:
            read = round(input.bytes * share_read) + weight.bytes + _bytes(call.present(self.bias))
            return read + batch * channels * prod(out) * input.element_bytes

        return Cost(2 * batch * prod(places) * weight.elements, moved)


def _share_read(extent: Sequence[int], window: Sequence[int], out: Sequence[int]) -> float:
    """A stride that is longer than the window passes over some of the input."""
    return prod(min(1.0, places * size / length) for length, size, places in zip(extent, window, out, strict=True))


@dataclass(frozen=True)
class ConvolutionBackward:
    """The gradients of the input and of the weight each take the arithmetic of the forward pass."""

    transposed: int
    output_mask: int

    def __call__(self, call: Arguments) -> Cost:
        gradient, input, weight = call[0], call[1], call[2]
        of_input, of_weight, of_bias = map(bool, call.integers(self.output_mask))
        is_transposed = call.value(self.transposed)
        batch, _, *places = (input if is_transposed else gradient).sizes

        def moved() -> int:
            share_read = 1 if is_transposed else _share_read(input.sizes[2:], weight.sizes[2:], places)
            read = gradient.bytes + of_input * weight.bytes + of_weight * round(input.bytes * share_read)
            written = of_input * input.elements + of_weight * weight.elements + of_bias * gradient.sizes[1]
            return read + written * gradient.element_bytes

        return Cost((of_input + of_weight) * 2 * batch * prod(places) * weight.elements, moved)


@dataclass(frozen=True)
class Attention:
    """It counts the pairs of a query and a key that a causal mask and a window leave, as kernels skip the rest.

    Each number is the position of that argument.
    """

    causal: int
    bias: int | None = None
    # Those with which the sequences of a batch have lengths of their own.
    lengths: Sequence[int] = ()
    # `window_size_left`, which `window_size_right` follows; or `window_size`, which includes the query's own key.
    window_sides: int | None = None
    window_size: int | None = None
    is_backward: bool = False
    heads_first: bool = True
    # With more keys than queries, whether a causal mask lets the last query see all keys. Else the first sees one.
    aligns_ends: bool = False
    # Whether `causal` is a `custom_mask_type`, which says that too.
    has_mask_type: bool = False

    def __call__(self, call: Arguments) -> Cost:
        query, key, value = (call[self.is_backward + at] for at in range(3))
        if any(one.sizes and one.elements for one in call.present(*self.lengths)):
            raise NotRecordedError
        batch, heads, queries, depth = self._sizes(query)
        *_, keys, value_depth = self._sizes(value)
        _require(self._sizes(key)[2:] == (keys, depth))
        first, last = self._diagonals(call, queries, keys)
        pairs = batch * heads * (_pairs_up_to(last, queries, keys) - _pairs_up_to(first - 1, queries, keys))
        results = batch * heads * queries * value_depth

        def moved() -> int:
            keys_seen = max(min(queries + last, keys) - max(first, 0), 0)
            read = _bytes([query, *call.present(self.bias)]) + _bytes([key, value]) * keys_seen // keys
            # The backward pass reads the result and its gradient, and writes a gradient for each input.
            others = 2 * results + query.elements + key.elements + value.elements if self.is_backward else results
            return read + others * query.element_bytes

        # The backward pass computes the scores again, and then four products.
        return Cost(2 * pairs * (3 * depth + 2 * value_depth if self.is_backward else depth + value_depth), moved)

    def _sizes(self, tensor: Tensor) -> tuple[int, int, int, int]:
        batch, second, third, depth = tensor.sizes
        return (batch, second, third, depth) if self.heads_first else (batch, third, second, depth)

    def _diagonals(self, call: Arguments, queries: int, keys: int) -> tuple[int, int]:
        """The least and the most by which the number of a key may be above that of its query."""

        def reach(at: int | None) -> int | None:
            return next((number for number in ([] if at is None else call.integers(at)) if number >= 0), None)

        (causal,) = call.integers(self.causal)
        # Earlier releases had fewer arguments, which puts another flag here or just before.
        _require(isinstance(causal, bool) != self.has_mask_type and not isinstance(call.value(self.causal - 1), bool))
        before, after = reach(self.window_sides), 0 if causal else reach(self.window_sides and self.window_sides + 1)
        if size := reach(self.window_size):
            before = size - 1
        own = keys - queries if self.aligns_ends or causal == _FROM_BOTTOM_RIGHT else 0
        return -queries if before is None else own - before, keys if after is None else own + after


def _pairs_up_to(diagonal: int, queries: int, keys: int) -> int:
    """How many pairs have a key whose number is at most `diagonal` above that of the query."""

    def triangle(side: int) -> int:
        return max(side, 0) * (side + 1) // 2

    corner = diagonal + queries
    return triangle(corner) - triangle(corner - queries) - triangle(corner - keys) + triangle(corner - queries - keys)


@dataclass(frozen=True)
class Elementwise:
    """One operation for each element of the result. A tensor that follows the operands is `out`."""

    operands: int
    is_in_place: bool = False
    result: Rule = same
    # The argument that may name the result's type.
    dtype: int | None = None
    may_square: bool = False

    def __call__(self, call: Arguments) -> Cost:
        operands = _without_twin(list(call.tensors(0, self.operands)), self.may_square)
        elements = _broadcast(operands)

        def moved() -> int:
            target = call[0] if self.is_in_place else next(call.tensors(self.operands), None)
            type = target.known_type if target else call.named_type(self.dtype) or self.result(promoted(operands))
            return _bytes(operands) + elements * type.size

        return Cost(elements, moved)


def _without_twin(operands: list[T], may_square: bool) -> list[T]:
    """Adam squares its gradient by giving it to `addcmul` twice, and that cannot be told from two tensors."""
    return operands[:-1] if may_square and operands[-1] == operands[-2] else operands


def _broadcast(tensors: Sequence[Tensor]) -> int:
    """The elements of their common shape."""
    columns = zip_longest(*(reversed(tensor.sizes) for tensor in tensors), fillvalue=1)
    return prod(max(sizes) if min(sizes) else 0 for sizes in columns)


def dropout(call: Arguments) -> Cost:
    """It also writes a mask, with a byte for each element."""
    input = call[0]
    return Cost(input.elements, lambda: input.bytes + input.elements * (input.element_bytes + 1))


@dataclass(frozen=True)
class ForEach:
    """The same operation on each tensor of some lists."""

    # How many of the lists it writes.
    written: int = 1
    # Whether the first list is only written.
    overwrites: bool = False
    flops_each: int = 1
    # How many it has, if further ones do not count.
    lists: int | None = None
    may_square: bool = False

    def __call__(self, call: Arguments) -> Cost:
        first = call.tensor_list(0)
        read = [call.tensor_list(at) for at in range(self.overwrites, self.lists or len(call)) if call.is_list(at)]
        touched = _without_twin(read, self.may_square) + [first] * self.written

        def moved() -> int:
            return sum(tensor.bytes for tensors in touched for tensor in tensors)

        return Cost(self.flops_each * sum(tensor.elements for tensor in first), moved)


@dataclass(frozen=True)
class Reduction:
    """One operation for each element of the input."""

    # The position of `dim`, in the overloads that have more arguments than `whole_arguments`.
    dim: int = 1
    whole_arguments: int = 2
    # One for each tensor of values that it returns.
    results: Sequence[Rule] = (same,)
    # Whether it also returns indices if it is given a `dim`.
    has_indices: bool = False
    # The overloads with this many arguments end with a `dtype`.
    typed_arguments: Sequence[int] = ()
    # Whether an overload compares two tensors instead.
    takes_two: bool = False

    def __call__(self, call: Arguments) -> Cost:
        input = call[0]
        if self.takes_two and (other := call.get(1)) and other.sizes:
            return Elementwise(2)(call)

        def moved() -> int:
            has_dim = call.inputs > self.whole_arguments
            dims = call.integers(self.dim) if has_dim and input.sizes else []
            reduced = {dim % len(input.sizes) for dim in dims} or range(len(input.sizes))
            results = prod(size for dim, size in enumerate(input.sizes) if dim not in reduced)
            return input.bytes + results * sum(type.size for type in self._types(call, has_dim))

        return Cost(input.elements, moved)

    def _types(self, call: Arguments, has_dim: bool) -> list[Type]:
        if outs := list(call.tensors(call.inputs)):
            return [out.known_type for out in outs]
        named = call.named_type(call.inputs - 1) if call.inputs in self.typed_arguments else None
        # A sum has the very type that is named, and a norm the real part of it.
        types = [
            named if named and named.rank < Rank.REAL else rule(named or call[0].known_type) for rule in self.results
        ]
        return [*types, INT64] if self.has_indices and has_dim else types


@dataclass(frozen=True)
class Normalisation:
    """It writes one tensor like its first. The statistics that it writes are small beside that, and are left out."""

    flops_each: int
    # It reads the tensors among this many first arguments.
    reads: int

    def __call__(self, call: Arguments) -> Cost:
        first = call[0]
        return Cost(
            self.flops_each * first.elements,
            lambda: _bytes(call.tensors(0, self.reads)) + first.elements * first.element_bytes,
        )


def softmax(call: Arguments) -> Cost:
    """With `half_to_float` the result is twice as wide."""
    input = call[0]

    def moved() -> int:
        widens = call.signature.values and call.value(2)
        return input.bytes + input.elements * (FLOAT32.size if widens else input.element_bytes)

    return Cost(5 * input.elements, moved)


def softmax_backward(call: Arguments) -> Cost:
    gradient = call[0]

    def moved() -> int:
        named = call.named_type(3) if call.signature.values else None
        return gradient.bytes + call[1].bytes + gradient.elements * (named or gradient.known_type).size

    return Cost(4 * gradient.elements, moved)


def copy(call: Arguments) -> Cost:
    return Cost(0, lambda: call[0].bytes + call[1].bytes)


def transfer(call: Arguments) -> Cost:
    """The bytes cross the link once. A conversion may happen on either side of it."""
    return Cost(0, lambda: min(call[0].bytes, call[1].bytes))


def fill(call: Arguments) -> Cost:
    return Cost(0, lambda: call[0].bytes)


def concatenation(call: Arguments) -> Cost:
    tensors = call.tensor_list(0)
    return Cost(0, lambda: sum(tensor.bytes + tensor.elements * tensor.element_bytes for tensor in tensors))


def index_select(call: Arguments) -> Cost:
    source, index = call[0], call[2]

    def moved() -> int:
        return _looked_up(source, index, index.elements * source.elements // source.sizes[call.integers(1)[0]])

    return Cost(0, moved)


def gather(call: Arguments) -> Cost:
    return Cost(0, lambda: _looked_up(call[0], call[2], call[2].elements))


def _looked_up(source: Tensor, index: Tensor, elements: int) -> int:
    written = elements * source.element_bytes
    return min(source.bytes, written) + index.bytes + written


def triton_kernel(call: Arguments, *, reduces: bool) -> Cost:
    """Inductor passes the tensors, and last the extent of each loop. No more of a tensor than that can be touched."""
    signature = call.signature
    flops = None if signature.stated_flops is None else round(float(signature.stated_flops)) or None

    def moved() -> int:
        if signature.stated_gb is not None:
            return round(float(signature.stated_gb) * 1e9)
        if signature.blocks is None:
            raise NotRecordedError
        loops = 1 + reduces + sum(block in signature.blocks for block in ("YBLOCK", "ZBLOCK", "R1_BLOCK"))
        reach = prod(call.integers(at)[0] for at in range(len(call))[-loops:])
        _require(reach >= 0)
        return sum(min(tensor.bytes, reach * tensor.element_bytes) for tensor in call.tensors())

    return Cost(flops, moved)


def stated_kernel(call: Arguments) -> Cost:
    """One whose loops its arguments do not show, as a template's."""
    if call.signature.stated_gb is None:
        raise NotRecordedError
    return triton_kernel(call, reduces=False)
