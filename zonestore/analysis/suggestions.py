"""Explains why a selection took nothing, or less than was asked for."""

import difflib
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

import numpy as np
import pyarrow as pa

from zonestore.analysis.summaries import summary
from zonestore.model.layers import LAYERS, ZONES
from zonestore.model.zone_event import DERIVED, TEXT
from zonestore.native.arrays import contiguous, unique
from zonestore.query import arguments
from zonestore.query.conditions import holds
from zonestore.query.dataset import Dataset
from zonestore.query.naming import stems
from zonestore.query.part import Part
from zonestore.query.query import Query
from zonestore.query.rows import Rows
from zonestore.query.scan import Scan, further_layers, selects_any
from zonestore.query.selection import Condition, Selection

_MOST_COMPARED = 20_000
_MOST_CHECKED = 1000
_SUGGESTED = 5
_SHOWN_CHARACTERS = 80
# Enough for a name of the same family, as `cudaMemsetAsync` is to `cudaMalloc`.
_LOOSE_LIKENESS = 0.45


def hints(dataset: Dataset, selection: Selection, answer: pa.Table, measure: str | None = None) -> Iterator[str]:
    """Names what a query asked for that the trace does not have: a name, or an argument that was to be a column."""
    dataset = dataset.of_layer(selection.layer)
    if not answer.num_rows:
        yield from [why_nothing(dataset, selection, measure)] if measure else islice(_misses(dataset, selection), 1)
        return
    yield from _missing_names(dataset, selection, of_several=True)
    for column in answer.column_names:
        if column.startswith(arguments.PREFIX) and answer[column].null_count == answer.num_rows:
            yield from _missing_argument(dataset, selection, column)


def why_nothing(dataset: Dataset, selection: Selection, measure: str | None = None) -> str:
    """Names the first filter that no zone passes, with the nearest names that there are."""
    dataset = dataset.of_layer(selection.layer)
    if not dataset.zone_count:
        if dataset.layer in dataset.never_kept:
            return f"format version 1 did not keep {dataset.layer}; convert the capture again"
        return f"the trace has no {dataset.layer}"
    for miss in _misses(dataset, selection):
        return miss
    if measure and any(dataset.each(selects_any, Query.of(dataset, selection.counted()))):
        absent = _missing_argument(dataset, selection, measure) if measure.startswith(arguments.PREFIX) else iter(())
        return next(absent, f"none of the {dataset.layer} has a number in {measure}")
    if any(dataset.each(_has_uncounted, Query.of(dataset, selection))):
        return "only annotations, waits or the profiler's own zones match, which are not counted; --role selects them"
    if not selection:
        return f"the trace has no {dataset.layer} with a duration"
    columns = {condition.column for condition in selection.conditions}
    if (selection.windowed or "duration_ns" in columns) and not any(dataset.each(_has_times)):
        return "no zone matches: the trace has no times"
    return f"no {LAYERS[dataset.layer].noun} matches the filters"


def _misses(dataset: Dataset, selection: Selection) -> Iterator[str]:
    nothing = f"no {LAYERS[dataset.layer].noun} matches"
    for miss in _missing_names(dataset, selection, of_several=False):
        layers = further_layers(dataset, Query.of(dataset, selection))
        yield f"{nothing}, but {layers[0]} do; --of {layers[0]} selects them" if layers else f"{nothing}: {miss}"
    for condition in selection.conditions:
        if condition.column.startswith(arguments.PREFIX):
            yield from _missing_argument(dataset, Selection(layers=selection.layers), condition.column)
        elif condition.column in DERIVED and condition.operator == "=":
            query = Query.of(dataset, Selection(layers=selection.layers))
            values = summary(dataset, query, query.schema_of([condition.column])).keys[0].drop_null()
            if not holds(condition, contiguous(values)).any():
                yield f"{nothing}: {_miss(condition, values)}"


def _missing_names(dataset: Dataset, selection: Selection, *, of_several: bool) -> Iterator[str]:
    """The filters on a path's columns that take nothing; or the single names that do so in a list."""
    zones, called = dataset.of_layer(ZONES), [*(caller.names for caller in selection.under), *selection.during]
    holders = [(zones, Condition("name", "~", one.pattern)) for one in selection.under if one.pattern is not None]
    for names in called:
        # A name may stand for a stem.
        missing = tuple(name for name in names[:_MOST_CHECKED] if not any(dataset.each(_has_called, name)))
        if missing and (of_several or missing == names):
            values = zones.reduce(lambda found: pa.chunked_array(found).unique(), _values, "name").drop_null()
            yield _miss(Condition("name", "in", missing), values)
    for rows, condition in (*((dataset, condition) for condition in selection.conditions), *holders):
        listed = condition.operator in ("in", "has")
        if not (listed and len(condition.value) > 1 if of_several else listed or condition.operator in ("~", "=")):
            continue
        if not next(rows.each(Part.by_path, condition.column, among=[0])):
            continue
        values = rows.reduce(lambda found: pa.chunked_array(found).unique(), _values, condition.column).drop_null()
        if of_several and condition.column in ("kind", "role"):
            continue
        tests = (
            [replace(condition, value=(one,)) for one in condition.value[:_MOST_CHECKED]] if of_several else [condition]
        )
        yield from islice((_miss(test, values) for test in tests if not holds(test, values).any()), _SUGGESTED)


def _miss(condition: Condition, values: pa.Array) -> str:
    asked = [*map(str, condition.value)] if isinstance(condition.value, tuple) else [str(condition.value)]
    verb = "matches" if condition.operator == "~" else "is"
    near = _nearest("".join(asked[:1])[:_SHOWN_CHARACTERS], values.cast(TEXT).to_pylist())
    return f"no {condition.column} {verb} {' or '.join(map(repr, asked))}{_offered(near)}"


def _missing_argument(dataset: Dataset, selection: Selection, column: str) -> Iterator[str]:
    found = dataset.map(_argument_paths, Query.of(dataset, selection), column)
    if None not in found:
        known = sorted({f"{arguments.PREFIX}{path}" for paths in found for path in paths or ()})
        noun = "selected " * bool(replace(selection, layers=())) + LAYERS[dataset.layer].noun
        yield f"no {noun} has {column}{_offered(_nearest(column, known))}"


def _argument_paths(part: Part, query: Query, column: str) -> set[str] | None:
    """None if a zone has this argument. Otherwise those that there are, going by one zone of each call path."""

    def of_group(rows: Rows) -> set[str] | None:
        if rows.column(query.field(column)).null_count < len(rows):
            return None
        examples = rows.take(np.unique(rows.paths, return_index=True)[1][:_MOST_CHECKED])
        texts = examples.column(query.field("args")).drop_null().to_pylist()
        return {path for text in texts for path in arguments.paths_in(text)}

    known: set[str] = set()
    for paths in Scan(part, query).map(of_group):
        if paths is None:
            return None
        known |= paths
    return known


def _offered(names: list[str]) -> str:
    return f"; did you mean {', '.join(repr(name[:_SHOWN_CHARACTERS]) for name in names)}?" if names else ""


def _has_uncounted(part: Part, query: Query) -> bool:
    scan = Scan(part, query)
    return not query.selection.asks_for_uncounted and any(scan.only(~part.path_counted & part.path_complete).map(len))


def _has_called(part: Part, name: str) -> bool:
    return any(own.paths_called([name]).any() for own in (part, part.zones))


def _has_times(part: Part) -> bool:
    return bool(part.path_timed.any())


def _values(part: Part, column: str) -> pa.Array:
    coded = part.path_column(column)
    return coded.values.take(unique(coded.codes)).unique()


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
