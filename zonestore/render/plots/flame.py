"""A flame graph as SVG."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from rich.cells import cell_len, set_cell_size

from zonestore.analysis.report.pruning import PrunedTree
from zonestore.model.layers import LAYERS
from zonestore.model.warnings import TraceWarning
from zonestore.query.trees import COUNT, OWN, SELF_NS, TIMED, TOTAL_NS
from zonestore.render import units
from zonestore.render.names import shorten
from zonestore.render.templating import fill

_WIDTH = 1176
_ROW_HEIGHT = 20
_CELL_WIDTH = 6.6
_NARROWEST = 0.3
_LABEL_CELLS = 170
_LONGEST_TOOLTIP = 2000
# The change, as a share of a node's time, that has the full colour; and the share of that from which it has any.
_STRONGEST_CHANGE = 0.5
_WEAKEST = 0.04


def flame_svg(trees: Mapping[str, PrunedTree], title: str, warnings: Sequence[TraceWarning]) -> str:
    """A graph for each kind, one below the other and each at the full width, since their times do not add up."""
    nodes: list[dict[str, Any]] = []
    top = 0
    for kind, pruned in trees.items():
        nodes += _boxes(kind, pruned, top)
        top = max((node["y"] for node in nodes), default=0) + 2 * _ROW_HEIGHT
    compared = any(pruned.sides is not None for pruned in trees.values())
    wholes = {
        kind.upper(): f"both sides: {_compared(pruned, -1)[0]}" if compared else _size(pruned, pruned.whole)
        for kind, pruned in trees.items()
    }
    return fill(
        "plots/templates/flame.svg",
        title=title,
        warnings=warnings,
        nodes=nodes,
        plot_height=max(top - _ROW_HEIGHT, _ROW_HEIGHT),
        whole=" and ".join(f"{whole} on the {kind}" for kind, whole in wholes.items()),
        left_out=sum((pruned.left_out or 0) + len(pruned.widths) for pruned in trees.values()) - len(nodes),
        uncounted=any(pruned.left_out is None for pruned in trees.values()),
        folded=any(pruned.folded for pruned in trees.values()),
        legend={"better": "Less", "worse": "More"} if compared else {"cpu": "CPU", "gpu": "GPU"},
    )


def _boxes(kind: str, pruned: PrunedTree, top: int) -> Iterator[dict[str, Any]]:
    tree, scale = pruned.tree, _WIDTH / (pruned.whole or 1)
    names = tree.names.take(tree.name_codes).to_pylist()
    labels = shorten(set(names), _LABEL_CELLS)
    # Where the next child of each node begins. The last place is that of the roots.
    free = [0] * (len(names) + 1)
    for node, (parent, width) in enumerate(zip(tree.parents.tolist(), pruned.widths.tolist(), strict=True)):
        free[node] = left = free[parent]
        free[parent] += width
        if width * scale >= _NARROWEST:
            facts, style, strength = _described(kind, pruned, node) if pruned.sides is None else _compared(pruned, node)
            yield {
                "x": left * scale,
                "y": top + int(tree.depths[node]) * _ROW_HEIGHT,
                "width": width * scale,
                "label": _fitted(labels[names[node]], int(width * scale / _CELL_WIDTH) - 1),
                "tooltip": f"{names[node][:_LONGEST_TOOLTIP]}: {facts}",
                "style": style,
                "strength": strength,
            }


def _described(kind: str, pruned: PrunedTree, node: int) -> tuple[str, str, float]:
    """A node's figures in words, its colour, and how strong that is."""
    figures = pruned.tree.figures[node].tolist()
    if not figures[OWN]:
        return f"holds {_size(pruned, pruned.widths[node].item())}", "plain", 0.3
    facts = f"count {figures[COUNT]:,.0f}"
    if figures[TIMED] and pruned.timed:
        facts += f", total {_size(pruned, figures[TOTAL_NS])}, self {_size(pruned, figures[SELF_NS])}"
    facts += f", {pruned.widths[node] / pruned.whole:.1%} of the {kind.upper()}'s"
    # Neighbours differ a little, and a name looks the same wherever it is.
    return facts, kind, 0.35 + int(pruned.tree.name_codes[node]) * 7 % 5 * 0.06


def _compared(pruned: PrunedTree, node: int) -> tuple[str, str, float]:
    """The same for a node of a difference."""
    assert pruned.sides is not None
    base, candidate, delta = pruned.sides[:, node].tolist()
    strength = min(abs(delta) / (max(base, candidate) or 1) / _STRONGEST_CHANGE, 1)
    style = "plain" if strength < _WEAKEST else "worse" if delta > 0 else "better"
    return f"{_size(pruned, base)} to {_size(pruned, candidate)}", style, 0.15 + 0.65 * strength


def _size(pruned: PrunedTree, width: float) -> str:
    if pruned.unit in LAYERS or not pruned.timed:
        return f"{width:,} {pruned.unit or 'calls'}"
    return units.amount(width, pruned.unit)


def _fitted(label: str, cells: int) -> str:
    if cell_len(label) <= cells:
        return label
    return set_cell_size(label, cells - 1) + "\N{HORIZONTAL ELLIPSIS}" if cells > 2 else ""
