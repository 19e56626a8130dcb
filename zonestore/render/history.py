"""A history as text."""

from collections.abc import Iterator, Sequence
from os.path import commonprefix
from pathlib import PurePath

import numpy as np

from zonestore.analysis.compare.policy import Thresholds
from zonestore.analysis.history import LEAST_RUNS, Change, History, Series
from zonestore.render import units
from zonestore.render.compare import kind_of
from zonestore.render.names import shorten
from zonestore.render.terminal import Column, layout
from zonestore.runtime.text import printable

_NAME_CELLS = 60
_SPARK_CELLS = 24
_HEIGHTS = "▁▂▃▄▅▆▇█"


def run_labels(sources: Sequence[str]) -> list[str]:
    """Just what tells the runs apart, such as `12-04` for `nightly/12-04/run.zones`. A page shows no more of a path."""
    paths = [PurePath(source).parts for source in sources]
    if len(set(paths)) < 2:
        return [PurePath(source).name for source in sources]
    first, last = (len(commonprefix(own)) for own in (paths, [path[::-1] for path in paths]))  # noqa: RUF071
    labels = ["/".join(path[first : len(path) - last] or path[-1:]) for path in paths]
    return [label.removesuffix(".zones") for label in labels]


def change_text(change: Change, labels: Sequence[str]) -> str:
    """Times are those of one call."""
    (before, after), since = map(units.duration, change.call_times_ns), labels[change.run]
    if not change.calls_before:
        return f"new at {after}, from {since}"
    if not change.calls_after:
        return f"gone, from {since}"
    text = f"{before} to {after}"
    if Thresholds(share=0).passed(np.array(change.calls_before), np.array(change.calls_after)):
        text += f" and {change.count_ratio:.3g} times the calls"
    return (
        f"{text}, from {since}" if change.until is None else f"{text}, gradually from {since} to {labels[change.until]}"
    )


def headline(found: History) -> str:
    changed, labels = sum(bool(own.changes) for own in found.series), run_labels(found.sources)
    runs = f"{len(labels):,} runs, {labels[0]} to {labels[-1]}" if len(labels) > 1 else f"1 run, {labels[0]}"
    if len(labels) <= LEAST_RUNS:
        return printable(f"{runs}: it takes {LEAST_RUNS + 1} runs to tell a change from noise")
    return printable(
        f"{runs}: {changed:,} of {len(found.series):,} names changed" if changed else f"{runs}: no name changed"
    )


def history_lines(found: History, limit: int | None) -> Iterator[str]:
    series, rows, labels = found.series[:limit], found.names.slice(0, limit).to_pylist(), run_labels(found.sources)
    if rows:
        kinds = [kind_of(row) for row in rows]
        ends = [[_call_time(own, at) for own in series] for at in (0, -1)]
        yield from layout(
            [
                Column("kind", kinds, text=True),
                Column("name", [row["name"] for row in rows], text=True),
                Column("over the runs", [_spark(own, len(labels)) for own in series]),
                *map(Column, ("first", "last"), ends),
            ]
        )
        yield ""
    names = shorten([row["name"] for row in rows], _NAME_CELLS)
    for row, own in zip(rows, series, strict=True):
        yield from (f"{names[row['name']]}: {printable(change_text(change, labels))}" for change in own.changes)
    yield headline(found)


def _call_time(own: Series, at: int) -> str:
    return units.duration(round(own.self_ns[at] / own.counts[at]) if own.is_timed else None)


def _spark(own: Series, run_count: int) -> str:
    """A cell shows the median of its runs. The full height is at least a quarter, so that noise looks small."""
    cells = min(run_count, _SPARK_CELLS)
    values, places = (own.self_ns if own.is_timed else own.counts) * own.factors, own.runs * cells // run_count
    medians = {cell: float(np.median(values[places == cell])) for cell in set(places.tolist())}
    low = min(medians.values())
    span = max(max(medians.values()) - low, low / 4, 1e-9)
    heights = {cell: _HEIGHTS[round((value - low) / span * (len(_HEIGHTS) - 1))] for cell, value in medians.items()}
    return "".join(heights.get(cell, " ") for cell in range(cells))
