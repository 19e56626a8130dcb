"""Explains why a selection took nothing."""

import difflib

import numpy as np
import pyarrow as pa

from zonestore.analysis.conditions import holds
from zonestore.analysis.dataset import Dataset
from zonestore.analysis.naming import stems
from zonestore.analysis.part import Part
from zonestore.analysis.selection import Condition, Selection
from zonestore.model.zone_event import TEXT

_MOST_COMPARED = 20_000
_SUGGESTED = 5
_SHOWN_CHARACTERS = 80
# Enough for a name of the same family, as `cudaMemsetAsync` is to `cudaMalloc`.
_LOOSE_LIKENESS = 0.45


def why_nothing(dataset: Dataset, selection: Selection) -> str:
    """Names the first filter on a name that no zone passes, with the nearest names that there are."""
    if not dataset.zone_count:
        return "the trace has no zones"
    for condition in (*selection.conditions, *(Condition("name", "in", names) for names in selection.under)):
        if condition.operator not in ("in", "has", "~", "="):
            continue
        if not next(dataset.each(Part.by_path, condition.column, among=[0])):
            continue
        values = dataset.reduce(lambda found: pa.chunked_array(found).unique(), _values, condition.column).drop_null()
        if holds(condition, values).any():
            continue
        asked = [*map(str, condition.value)] if isinstance(condition.value, tuple) else [str(condition.value)]
        verb = "matches" if condition.operator == "~" else "is"
        reason = f"no zone matches: no {condition.column} {verb} {' or '.join(map(repr, asked))}"
        near = _nearest("".join(asked[:1])[:_SHOWN_CHARACTERS], values.cast(TEXT).to_pylist())
        return (
            f"{reason}; did you mean {', '.join(repr(name[:_SHOWN_CHARACTERS]) for name in near)}?" if near else reason
        )
    if not selection:
        return "the trace has no zones with a duration"
    columns = {condition.column for condition in selection.conditions}
    if (selection.windowed or "duration_ns" in columns) and not any(dataset.each(_has_times)):
        return "no zone matches: the trace has no times"
    if selection.under and Condition("kind", "in", ("gpu",)) in selection.conditions:
        return "no zone matches: a GPU zone is not under the CPU zones that launched it; see `flame --under-launch`"
    return "no zone matches the filters"


def _has_times(part: Part) -> bool:
    return bool(part.path_timed.any())


def _values(part: Part, column: str) -> pa.Array:
    coded = part.path_column(column)
    return coded.values.take(np.unique(coded.codes)).unique()


def _nearest(asked: str, names: list[str]) -> list[str]:
    if len(names) <= _SUGGESTED:
        return difflib.get_close_matches(asked, names, _SUGGESTED) or names
    wanted = asked.lower()
    # Of thousands of names that differ in a counter, one is enough.
    names = list(dict(zip(stems(pa.array(names, TEXT)).to_pylist(), names, strict=True)).values())
    containing = sorted((name for name in names if wanted in name.lower()), key=len)
    lowered = {name[:_SHOWN_CHARACTERS].lower(): name for name in names[:_MOST_COMPARED]}
    close = difflib.get_close_matches(wanted, lowered, _SUGGESTED)
    if not close and not containing:
        close = difflib.get_close_matches(wanted, lowered, _SUGGESTED, _LOOSE_LIKENESS)
    similar = [lowered[name] for name in close]
    return list(dict.fromkeys(containing + similar))[:_SUGGESTED]
