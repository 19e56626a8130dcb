"""Pages with one picture."""

from collections.abc import Mapping, Sequence

import pyarrow as pa

from zonestore.analysis.report.pruning import PrunedTree
from zonestore.model.warnings import TraceWarning
from zonestore.render import units
from zonestore.render.pages.document import NameTable, document
from zonestore.render.pages.encoding import tree_columns


def flame_page(trees: Mapping[str, PrunedTree], title: str, warnings: Sequence[TraceWarning]) -> str:
    names = NameTable()
    data = {"trees": [tree_columns(kind, tree, names) for kind, tree in trees.items()]}
    return document("picture.html", "flame_page", title, data, names, warnings=warnings)


def histogram_page(
    bins: pa.Table, layer: str, measure: str | None, title: str, warnings: Sequence[TraceWarning], *, linear: bool
) -> str:
    edges = [*bins[0].to_pylist(), *bins[1].to_pylist()[-1:]]
    data = {"edges_ns": edges, "counts": bins["count"].to_pylist(), "linear": linear, "label": layer.capitalize()}
    data["edge_labels"] = measure and units.distinct_amounts(edges, measure)
    return document("picture.html", "histogram_page", title, data, NameTable(), warnings=warnings)
