"""A trace and a selection in words, so that a picture says which zones it is of."""

import os
from pathlib import PurePath

from zonestore.analysis.dataset import Dataset
from zonestore.analysis.selection import Condition, Selection
from zonestore.render import units

_OPERATORS = {"in": "=", "has": "=", "~": "matching"}


def file_name(dataset: Dataset) -> str:
    """Without its folder, which means little to the reader of a ticket."""
    return PurePath(os.path.abspath(dataset.name)).name  # noqa: PTH100


def describe(selection: Selection) -> str:
    """As in `kind = gpu, duration > 1.00 ms`."""
    words = [
        *map(_condition, selection.conditions),
        *map(str, selection.expressions),
        *(f"a caller {' or '.join(names)}" for names in selection.under),
        *(f"time from {units.offset(ns)}" for ns in selection.since_ns),
        *(f"time until {units.offset(ns)}" for ns in selection.until_ns),
    ]
    for frames in selection.frames:
        numbers = f"frame {frames.first}" if frames.first == frames.last else f"frames {frames.first}..{frames.last}"
        words.append(f"time in {numbers} of {frames.set}" if frames.set else f"time in {numbers}")
    return ", ".join(words)


def _condition(condition: Condition) -> str:
    column, value = condition.column, condition.value
    if isinstance(value, tuple):
        value = " or ".join(map(str, value))
    elif column.endswith("_ns") and isinstance(value, int):
        column, value = column.removesuffix("_ns"), units.duration(value)
    return f"{column} {_OPERATORS.get(condition.operator, condition.operator)} {value}"
