"""The difference between two call trees, for a terminal."""

from zonestore.analysis.flame.difference import TreeDifference
from zonestore.native.arrays import Ints
from zonestore.query.trees import COUNT, SELF_NS
from zonestore.render import units
from zonestore.render.terminal import Column, bar, layout
from zonestore.render.views import kind_column, tree_column


def difference_lines(trees: TreeDifference, nodes: Ints, unit: str | None = None) -> list[str]:
    """Some nodes with their ancestors, indented by depth."""
    base, candidate = trees.base.figures[nodes], trees.candidate.figures[nodes]
    deltas = trees.deltas[nodes].tolist()
    largest = max(map(abs, deltas), default=0) or 1

    def show(delta: float) -> str:
        return "+" * (delta > 0) + units.amount(delta, unit) if trees.timed else f"{delta:+,}"

    columns = [Column("", [bar(abs(delta) / largest, 10) for delta in deltas]), Column("delta", [*map(show, deltas)])]
    if trees.timed:
        widths = zip(trees.base.widths[nodes].tolist(), trees.candidate.widths[nodes].tolist(), strict=True)
        columns += [
            Column("change", [units.change(after / before if before else None) for before, after in widths]),
            Column("self delta", [*map(show, (candidate - base)[:, SELF_NS].tolist())]),
        ]
    counts = zip(base[:, COUNT].astype(int).tolist(), candidate[:, COUNT].astype(int).tolist(), strict=True)
    calls = [" -> ".join(map(units.count, dict.fromkeys(pair))) if any(pair) else units.NO_VALUE for pair in counts]
    return layout([*kind_column(trees.base, nodes), *columns, Column("calls", calls), tree_column(trees.base, nodes)])
