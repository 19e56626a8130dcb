"""A histogram of durations as SVG."""

from collections.abc import Sequence

import pyarrow as pa

from zonestore.model.warnings import TraceWarning
from zonestore.render import units
from zonestore.render.templating import fill

_WIDTH = 680
_HEIGHT = 240
_LOWEST_BAR = 2
_MOST_LABELS = 8
_MOST_GRID_LINES = 5


def histogram_svg(bins: pa.Table, layer: str, measure: str | None, title: str, warnings: Sequence[TraceWarning]) -> str:
    """Bins are drawn equally wide, and labelled at their edges."""
    rows = bins.to_pylist()
    step, most = _WIDTH / max(len(rows), 1), max((row["count"] for row in rows), default=0)
    edges = units.distinct_amounts([*bins[0].to_pylist(), *bins[1].to_pylist()[-1:]], measure)
    bars = [
        row
        | {
            "x": at * step,
            "range": f"{edges[at]} to {edges[at + 1]}",
            "height": max(row["count"] / most * _HEIGHT, _LOWEST_BAR),
        }
        for at, row in enumerate(rows)
        if row["count"]
    ]
    labelled = range(0, len(edges), max(-(-len(rows) // _MOST_LABELS), 1))
    strides = (factor * 10**exponent for exponent in range(19) for factor in (1, 2, 5))
    stride = next(stride for stride in strides if most // stride < _MOST_GRID_LINES)
    return fill(
        "plots/templates/histogram.svg",
        title=title,
        warnings=warnings,
        plot_width=_WIDTH,
        plot_height=_HEIGHT,
        bars=bars,
        bar_width=step - 1 if step > 4 else step,
        subject=f"{layer.capitalize()} by {measure or 'duration'}",
        zones=sum(row["count"] for row in rows),
        edges=[(at * step, edges[at]) for at in labelled],
        levels=[(_HEIGHT - count / max(most, 1) * _HEIGHT, count) for count in range(0, most + 1, stride)],
    )
