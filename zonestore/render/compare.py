"""A comparison as text: for a terminal, and as Markdown for a pull request."""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from zonestore.analysis.compare import Result, Shift
from zonestore.model.zone_event import KINDS
from zonestore.render import units
from zonestore.render.names import shorten
from zonestore.render.terminal import Column, layout
from zonestore.runtime.text import printable

_NAME_CELLS = 80
# From this much of its own time and of its kind's, a name's growth is mentioned even if it may be noise.
_STALL_RATIO = 1.5
_STALL_SHARE = 0.1


def headline(result: Result) -> str:
    if result.inconclusive:
        return f"Inconclusive: {printable(result.inconclusive)}"
    if not result.regressed:
        return "No regression"
    names = pc.sum(result.rows["regressed"]).as_py()
    causes = [f"{names:,} {'name' if names == 1 else 'names'}"] if names else []
    causes += [f"all {shift.kind.upper()} work" for shift in result.shifts if shift.regressed]
    return f"Regression in {' and '.join(causes)}"


def shift_text(shift: Shift) -> str:
    text = (
        f"{shift.kind.upper()} work: {units.duration(shift.base_self_ns)} -> {units.duration(shift.candidate_self_ns)}"
    )
    if shift.verdict == "same":
        return f"{text}, noise {shift.noise:.0%}"
    text += f"; as a whole it is {shift.verdict}, at {shift.ratio:.2f} times the time"
    if shift.verdict == "slower" and shift.ratio < shift.limit and not shift.regressed:
        text += f" (a regression from {shift.limit:g})"
    return text


def _caveats(result: Result, show: Callable[[str], str]) -> list[str]:
    """What the verdicts pass over, and a reader would not want to miss."""
    # Names can take hundreds of megabytes, and only a few are shown.
    numbered = result.rows.drop_columns("name").append_column("row", [np.arange(len(result.rows))])
    rows, lines = numbered.filter(pc.equal(numbered["role"], "work")), []
    for kind in KINDS:
        own = rows.filter(pc.equal(rows["kind"], kind))
        if not result.inconclusive and len(own) and not pc.sum(own["candidate_count"]).as_py():
            lines.append(f"The candidate has no {kind.upper()} work at all. Was it recorded?")
    for shift in result.shifts:
        same = rows.filter(pc.and_(pc.equal(rows["kind"], shift.kind), pc.equal(rows["verdict"], "same")))
        large = pc.greater_equal(same["delta_ns"], round(_STALL_SHARE * shift.base_self_ns))
        stalled = same.filter(pc.and_(large, pc.greater_equal(same["ratio"], _STALL_RATIO * max(shift.ratio, 1))))
        for row in stalled.slice(0, 1).to_pylist():
            whole = result.rows["name"][row["row"]].as_py()
            name = show(shorten([whole], _NAME_CELLS)[whole])
            lines.append(f"{name} took {row['ratio']:.2f} times as long, but that may be noise. More runs would tell.")
    return lines


def compare_lines(result: Result, limit: int | None) -> list[str]:
    rows = result.rows.slice(0, limit).to_pylist()
    table = [*layout([Column("", ["!" * row["regressed"] for row in rows]), *_columns(rows)]), ""] if rows else []
    return [*table, *map(shift_text, result.shifts), *_caveats(result, str), f"{headline(result)}{_basis(result)}"]


def markdown_lines(result: Result, limit: int | None) -> list[str]:
    """Only the names that changed. Text from a trace is set as code, in which Markdown and mentions do nothing."""
    title = "Inconclusive" if result.inconclusive else headline(result)
    base, candidate = (", ".join(map(_code, names)) for names in (result.base, result.candidate))
    per = f", per {_code(result.per)}" if result.per else ""
    lines = [f"### {title}", "", *([_code(result.inconclusive), ""] if result.inconclusive else [])]
    lines += [f"{candidate} against {base}{per}.", ""]
    changed: pa.Table = result.rows.filter(pc.not_equal(result.rows["verdict"], "same"))
    if rows := changed.slice(0, limit).to_pylist():
        lines += [*_markdown_table(rows), ""]
    lines += [f"- {line}" for line in (*map(shift_text, result.shifts), *_caveats(result, _code))]
    more = f"Changed but not shown: {len(changed) - len(rows):,}. " if len(changed) > len(rows) else ""
    least = f"{result.thresholds.change * 100:g}% of a name and {result.thresholds.share * 100:g}% of its kind"
    return [*lines, f"- {more}Unchanged: {len(result.rows) - len(changed):,}. A regression is at least {least}."]


def _basis(result: Result) -> str:
    runs = len(result.base), len(result.candidate)
    facts = [f"means of {runs[0]} and {runs[1]} runs"] if max(runs) > 1 else []
    facts += [f"per {printable(result.per)}"] if result.per else []
    return f" ({', '.join(facts)})" if facts else ""


def _columns(rows: Sequence[Mapping[str, Any]]) -> list[Column]:
    kinds = [row["kind"] if row["role"] == "work" else f"{row['kind']} {row['role']}" for row in rows]
    columns = [
        Column("verdict", [row["verdict"] for row in rows], text=True),
        Column("kind", kinds, text=True),
        Column("name", [row["name"] for row in rows], text=True),
    ]
    if any(row["delta_ns"] is not None for row in rows):
        columns += [
            Column("base self", [units.duration(row["base_self_ns"] if row["base_count"] else None) for row in rows]),
            Column(
                "now", [units.duration(row["candidate_self_ns"] if row["candidate_count"] else None) for row in rows]
            ),
            Column("delta", [units.signed_duration(row["delta_ns"]) for row in rows]),
        ]
    calls = [" -> ".join(dict.fromkeys([_count(row["base_count"]), _count(row["candidate_count"])])) for row in rows]
    return [*columns, Column("change", [units.change(row["ratio"]) for row in rows]), Column("calls", calls)]


def _count(count: float) -> str:
    return f"{count:,.0f}" if count >= 100 else f"{count:.3g}"


def _markdown_table(rows: Sequence[Mapping[str, Any]]) -> list[str]:
    verdicts, kinds, names, *figures = columns = _columns(rows)
    shown = shorten(names.cells, _NAME_CELLS)
    cells = [
        [f"**{cell}**" if row["regressed"] else cell for cell, row in zip(verdicts.cells, rows, strict=True)],
        kinds.cells,
        # A bar ends a cell even within code.
        [_code(shown[name]).replace("|", "\N{BROKEN BAR}") for name in names.cells],
        *(column.cells for column in figures),
    ]
    head = [column.title for column in columns], ["---" if column.text else "--:" for column in columns]
    return [f"| {' | '.join(line)} |" for line in (*head, *zip(*cells, strict=True))]


def _code(text: str) -> str:
    text = printable(text)
    fence = "`" * (max(map(len, re.findall("`+", text)), default=0) + 1)
    return f"{fence} {text} {fence}" if len(fence) > 1 or not text else f"`{text}`"
