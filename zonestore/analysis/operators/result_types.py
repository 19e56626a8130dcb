"""PyTorch's rules for the type of a result, where no argument names it."""

from collections.abc import Callable, Sequence

from zonestore.analysis.operators.arguments import (
    BFLOAT16,
    BOOL,
    FLOAT16,
    FLOAT32,
    INT8,
    INT16,
    INT64,
    UINT8,
    NotRecordedError,
    Rank,
    Tensor,
    Type,
)

# From the type of the input.
Rule = Callable[[Type], Type]

# Neither of the two holds the other.
_WIDENED = {frozenset((FLOAT16, BFLOAT16)): FLOAT32, frozenset((UINT8, INT8)): INT16}
_OF_NUMBERS = {Rank.INTEGER: INT64, Rank.REAL: FLOAT32, Rank.COMPLEX: FLOAT32.complex}


def same(type: Type) -> Type:
    return type


def truth(_: Type) -> Type:
    return BOOL


def index(_: Type) -> Type:
    return INT64


def total(type: Type) -> Type:
    """Of a sum, a product or a scan."""
    return INT64 if type.rank < Rank.REAL else type


def fraction(type: Type) -> Type:
    return FLOAT32 if type.rank < Rank.REAL else type


def magnitude(type: Type) -> Type:
    return type.real


def promoted(operands: Sequence[Tensor]) -> Type:
    """Their common type. A number changes it only if that is of a higher rank."""
    types = {one.type for one in operands if one.type}
    if not types:
        raise NotRecordedError
    sized = {one.type for one in operands if one.type and one.sizes} or types
    parts = frozenset(type.real for type in sized)
    highest = max(type.rank for type in parts)
    candidates = frozenset(type for type in parts if type.rank == highest)
    widest = _WIDENED.get(candidates) or max(candidates, key=lambda type: type.size)
    rank = max(type.rank for type in types)
    if rank == widest.rank:
        return widest
    return widest.complex if widest.rank == Rank.REAL else _OF_NUMBERS[rank]
