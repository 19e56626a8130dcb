"""What one call of a variant computes and moves, or why that is not known."""

from collections.abc import Callable
from enum import StrEnum
from typing import NamedTuple, TypeVar

from zonestore.analysis.operators import formulas
from zonestore.analysis.operators.arguments import FLOAT32, Arguments, NotRecordedError
from zonestore.analysis.operators.hints import Hint, list_types
from zonestore.analysis.operators.models import MATRIX_FAMILIES, Family, Model, model_of
from zonestore.analysis.operators.peaks import UNSURE_FLOAT32
from zonestore.analysis.operators.tallies import Variant

T = TypeVar("T")


class Lack(StrEnum):
    """What is missing for a rate."""

    OPERATOR = "operator"
    GRAPH = "graph"
    MODEL = "model"
    SHAPES = "shapes"
    ARGUMENTS = "arguments"
    KERNELS = "kernels"


class Costs(NamedTuple):
    # Of its tensors.
    types: str | None = None
    flops: int | None = None
    bytes: int | None = None
    lack: Lack | None = None
    # Whether the device's peak of arithmetic applies, and for which type.
    on_matrix_units: bool = False
    matrix_type: str | None = None
    # Whether the bytes are those of the device's memory, and not of a link.
    in_memory: bool = True


def costs_of(variant: Variant) -> Costs:
    hints = Hint(variant.hints)
    if variant.stated and any(figure is not None for figure in variant.stated):
        return Costs(None, *variant.stated, on_matrix_units=bool(variant.stated.flops))
    if Hint.GRAPH in hints or variant.op is None:
        return Costs(lack=Lack.GRAPH if Hint.GRAPH in hints else Lack.OPERATOR)
    model, call = model_of(variant.op), _attempt(lambda: Arguments(variant.signature, list_types(hints)))
    types = _attempt(lambda: _types(call, model, hints)) if call else None
    if model is None or (Hint.SPARSE in hints and model.family is Family.PRODUCT):
        return Costs(types, lack=Lack.MODEL)
    if variant.signature.shape is None:
        return Costs(lack=Lack.SHAPES)
    is_transfer = Hint.TRANSFER in hints and model.formula is formulas.copy
    formula = formulas.transfer if is_transfer else model.formula
    if call is None or (cost := _attempt(lambda: formula(call))) is None:
        return Costs(types, lack=Lack.ARGUMENTS)
    flops, bytes = (None if one is None or not 0 <= one < 2**63 else one for one in (cost.flops, _attempt(cost.bytes)))
    lack = Lack.ARGUMENTS if bytes is None else None
    if model.family not in MATRIX_FAMILIES:
        return Costs(types, flops, bytes, lack, in_memory=not is_transfer)
    return Costs(types, flops, bytes, lack, True, _attempt(lambda: _matrix_type(call, hints)))


def _attempt(compute: Callable[[], T]) -> T | None:
    """A formula unpacks the sizes that it expects, so those of another overload or of a damaged trace raise."""
    try:
        return compute()
    except (NotRecordedError, ValueError, LookupError, ArithmeticError):
        return None


def _types(call: Arguments, model: Model | None, hints: Hint) -> str | None:
    """A tensor of no dimensions is mostly a Python number, and is named only if there is nothing else."""
    tensors, has_lists = list(call.tensors()), any(map(call.is_list, range(len(call))))
    sized = [one.type for one in tensors if one.sizes]
    types = [*list_types(hints), *sized] if has_lists else sized or [one.type for one in tensors]
    names = (type.name for type in types if type and type.name)
    is_tf32 = model and model.family in MATRIX_FAMILIES and Hint.TF32 in hints
    return ",".join("tf32" if is_tf32 and name == FLOAT32.name else name for name in dict.fromkeys(names)) or None


def _matrix_type(call: Arguments, hints: Hint) -> str | None:
    """Its second argument is a factor in every schema, while the first may be a bias."""
    type = call[1].type
    if type != FLOAT32:
        return type and type.name
    return "tf32" if Hint.TF32 in hints else FLOAT32.name if Hint.FULL_FLOAT32 in hints else UNSURE_FLOAT32
