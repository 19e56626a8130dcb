"""Tables and trees in the form that the scripts read."""

from typing import Any

import numpy as np
import pyarrow as pa

from zonestore.analysis.report.pruning import PrunedTree
from zonestore.model.layers import LAYERS
from zonestore.query.trees import COUNT, OWN, SELF_NS, TIMED, TOTAL_NS
from zonestore.render import units
from zonestore.render.pages.document import NameTable

Json = dict[str, Any]


def records(table: pa.Table, names: NameTable, *named: str) -> list[Json]:
    """An object for each row, in which the `named` columns refer to the table of names."""
    return [row | {column: names(row[column]) for column in named} for row in table.to_pylist()]


def tree_columns(kind: str, pruned: PrunedTree, names: NameTable) -> Json:
    tree = pruned.tree
    used, of_node = np.unique(tree.name_codes, return_inverse=True)
    positions = np.array([names(name) for name in tree.names.take(used).to_pylist()], np.int64)
    columns = {"parents": tree.parents.tolist(), "name": positions[of_node].tolist(), "width": pruned.widths.tolist()}
    facts = {
        "of_kind": kind,
        "whole": pruned.whole,
        "timed": pruned.timed,
        "unit": _unit_of(pruned.unit),
        "left_out": pruned.left_out,
        "folded": pruned.folded,
    }
    if pruned.sides is not None:
        sides = dict(zip(("base", "candidate", "delta"), pruned.sides.tolist(), strict=True))
        return columns | facts | {"wholes": {side: values.pop() for side, values in sides.items()}} | sides
    count, own, timed = tree.figures[:, [COUNT, OWN, TIMED]].T
    kinds = np.where(own > 0, kind, "")
    times = {
        key: [
            ns if known and pruned.timed else None
            for ns, known in zip(tree.figures[:, column].tolist(), timed, strict=True)
        ]
        for key, column in (("total_ns", TOTAL_NS), ("self_ns", SELF_NS))
    }
    return columns | facts | times | {"kind": kinds.tolist(), "count": count.tolist()}


def _unit_of(unit: str | None) -> str:
    """As `amount` in units.js takes it."""
    return "ns" if units.is_time(unit) else "bytes" if units.is_size(unit) else unit if unit in LAYERS else ""
