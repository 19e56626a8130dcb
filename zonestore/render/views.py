"""What the core queries look like in a terminal."""

from collections.abc import Mapping, Sequence
from typing import Any

import pyarrow as pa

from zonestore.model.layers import LAYERS, ZONES
from zonestore.model.zone_event import KINDS
from zonestore.native.arrays import Ints
from zonestore.query.trees import COUNT, OWN, SELF_NS, TIMED, TOTAL_NS, CallTree
from zonestore.render import units
from zonestore.render.details import telling_arguments
from zonestore.render.names import shorten
from zonestore.render.terminal import Column, bar, columns_of, layout, width
from zonestore.runtime.text import printable

_DEEPEST_INDENT = 20


def stats_lines(table: pa.Table, measure: str | None = None, layer: str = ZONES) -> list[str]:
    """The plain sum, the deviation and the role appear only where they tell something."""
    figures = table.column_names[table.column_names.index("count") + 1 :]
    figures, hidden = [name for name in figures if name not in ("role", "counted")], []
    if measure is None and LAYERS[layer].has_instants:
        hidden += figures
    elif measure is None:
        hidden += ["sum_ns"] * table["sum_ns"].equals(table["total_ns"]) + ["self_ns"] * (layer != ZONES)
        hidden += ["std_ns"] * (table["std_ns"].null_count == table.num_rows)
    if table.column_names.count("counted") and table.column_names.index("counted") > table.column_names.index("count"):
        roles = zip(table["role"].to_pylist(), table["counted"].to_pylist(), strict=True)
        told = [role if counted or role != "wait" else "wait (not counted)" for role, counted in roles]
        table = table.set_column(table.column_names.index("role"), "role", pa.array(told))
        hidden += ["counted", *["role"] * (set(told) == {"work"})]
    table = table.drop_columns(hidden)
    return layout(
        [
            Column(name, [units.amount(value, measure) for value in table[name].to_pylist()])
            if measure and name in figures
            else column
            for name, column in zip(table.column_names, columns_of(table), strict=True)
        ]
    )


def search_lines(table: pa.Table, added: Sequence[str] = ()) -> list[str]:
    """The context, the launch delay and an argument appear only where they tell something."""
    names = ["id", "kind", "context", "track", "name", "offset_ns", "duration_ns", "self_ns", "depth"]
    if len(table["context"].unique()) == 1:
        names.remove("context")
    if table["launch_delay_ns"].null_count < table.num_rows:
        names.append("launch_delay_ns")
    columns = columns_of(table.select(list(dict.fromkeys([*names, *added]))))
    columns[names.index("duration_ns")] = _durations(table)
    if "args" not in added and any(details := telling_arguments(table["name"].to_pylist(), table["args"].to_pylist())):
        columns.append(Column("detail", details, text=True))
    return _with_stacks(table, layout(columns))


def layer_lines(table: pa.Table, layer: str, added: Sequence[str] = ()) -> list[str]:
    """The context and the layer's own columns appear only where they tell something."""
    own = [name for name in LAYERS[layer].extensions.names if not name.endswith("_id")]
    names = ["id", *["context"] * (len(table["context"].unique()) > 1)]
    names += [*["track"] * (not table["track"].equals(table["name"])), "offset_ns"]
    names += ["duration_ns"] * (not LAYERS[layer].has_instants)
    names += [name for name in own if table[name].null_count < table.num_rows]
    names = list(dict.fromkeys([*names, *added, "name"]))
    shown = dict(zip(names, columns_of(table.select(names), sizes=True), strict=True))
    special = {"duration_ns": _durations, "address": _addresses}
    return _with_stacks(table, layout([special[n](table) if n in special else shown[n] for n in names]))


def stack_lines(stack: Sequence[str]) -> list[str]:
    """Innermost first."""
    shown = shorten(stack, max(width() - 12, 20))
    return [f"      in {shown[name]}" for name in reversed(stack)]


def _durations(table: pa.Table) -> Column:
    rows = zip(table["duration_ns"].to_pylist(), table["complete"].to_pylist(), strict=True)
    return Column("duration", [units.duration(ns) if is_complete else "incomplete" for ns, is_complete in rows])


def _addresses(table: pa.Table) -> Column:
    return Column("address", [units.NO_VALUE if one is None else hex(one) for one in table["address"].to_pylist()])


def _with_stacks(table: pa.Table, lines: list[str]) -> list[str]:
    if "stack" not in table.column_names:
        return lines
    stacked = lines[:1]
    for row, stack in zip(lines[1:], table["stack"].to_pylist(), strict=True):
        stacked += [row, *stack_lines(stack[:-1])]
    return stacked


def histogram_lines(table: pa.Table, measure: str | None = None) -> list[str]:
    counts = table["count"].to_pylist()
    cells, most = max(min(width() - 40, 60), 10), max(counts)
    edges = units.distinct_amounts([*table[0].to_pylist(), table[1][-1].as_py()], measure)
    columns = [Column("from", edges[:-1]), Column("to", edges[1:]), *columns_of(table.select(["count"]))]
    return layout([*columns, Column("", [bar(count / most, cells) for count in counts])])


def flame_lines(tree: CallTree, nodes: Ints, unit: str | None = None) -> list[str]:
    """Some nodes with their ancestors, indented by depth."""
    figures = tree.figures[nodes].tolist()
    shares = tree.shares(tree.widths)[nodes].tolist()
    # A node that only holds selected zones, as a launch holds its kernels, shows their time.
    below = tree.widths[nodes].tolist() if tree.figures[:, TIMED].any() else [None] * len(nodes)
    totals = [
        row[TOTAL_NS] if row[TIMED] else None if row[COUNT] else ns for row, ns in zip(figures, below, strict=True)
    ]
    return layout(
        [
            *kind_column(tree, nodes),
            Column("share", [f"{bar(share, 10)} {share:6.1%}" for share in shares]),
            Column("total", [units.amount(total, unit) for total in totals]),
            Column("self", [units.amount(row[SELF_NS] if row[TIMED] and row[OWN] else None, unit) for row in figures]),
            *[Column("count", [units.count(int(row[COUNT]) or None) for row in figures])] * (unit not in LAYERS),
            tree_column(tree, nodes),
        ]
    )


def kind_column(tree: CallTree, nodes: Ints) -> list[Column]:
    """None for a tree of one kind."""
    return [Column("kind", [KINDS[gpu] for gpu in tree.on_gpu[nodes].tolist()], text=True)] * (len(tree.kinds) > 1)


def tree_column(tree: CallTree, nodes: Ints) -> Column:
    indents = [
        "  " * depth if depth <= _DEEPEST_INDENT else f"{depth} ".rjust(2 * _DEEPEST_INDENT)
        for depth in tree.depths[nodes].tolist()
    ]
    return Column("name", tree.names.take(tree.name_codes[nodes]).to_pylist(), text=True, prefixes=indents)


def info_lines(info: Mapping[str, Any], limit: int | None) -> list[str]:
    zones = f"{info['zones']['cpu']:,} CPU, {info['zones']['gpu']:,} GPU ({info['linked']:,} with a launcher)"
    facts = {
        "format": info["format"],
        "producer": info["producer"],
        "zones": zones if info["layers"][ZONES] or not any(info["layers"].values()) else None,
        **{layer: rows and units.count(rows) for layer, rows in info["layers"].items() if layer != ZONES},
        "not kept": info["never_kept"] and f"{', '.join(info['never_kept'])}, which format version 1 could not hold",
        "incomplete": info["incomplete"] and units.count(info["incomplete"]),
        "frames": ", ".join(f"{row['set']} {row['first']}..{row['last']}" for row in info["frames"]),
        "skipped": units.counts(info["skipped"]),
        "warnings": ", ".join(f"{row['code']} ({row['count']:,})" for row in info["warnings"]),
    }
    lines = [f"{label:<12}{printable(fact)}" for label, fact in facts.items() if fact]
    tracks = [track for context in info["contexts"] for track in context["tracks"]][:limit]
    if not tracks:
        return lines
    titles = {"kind": "kind", "context": "context", "name": "track", "native_id": "id"}
    columns = [Column(title, [track[key] or "" for track in tracks], text=True) for key, title in titles.items()]
    return [
        *lines,
        "",
        *layout(
            [
                *columns,
                Column(
                    "zones" if any(info["zones"].values()) or info["incomplete"] else "rows",
                    [units.count(track["zones"]) for track in tracks],
                ),
            ]
        ),
    ]
