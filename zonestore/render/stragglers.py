"""The verdict on a job's stragglers in words, and in a terminal."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import pyarrow as pa

from zonestore.analysis.ranks.stragglers import PIPELINE
from zonestore.render import units
from zonestore.render.terminal import columns_of, layout
from zonestore.runtime.text import printable, ranges_text

_MOST_EXPLAINED = 5
_MOST_RANGES = 12


class Finding(NamedTuple):
    sentences: list[str]
    # The zones that the last sentence leads up to.
    zones: Sequence[dict[str, Any]] = ()


def findings(table: pa.Table) -> list[Finding]:
    """The verdict, as the command and the report give it. `table` has all ranks."""
    rows = table.to_pylist()
    named, unknown = ([row for row in rows if row["straggler"] is answer] for answer in (True, None))
    found = list(map(_finding, named[:_MOST_EXPLAINED]))
    if more := named[_MOST_EXPLAINED:]:
        found.append(Finding([f"The others also wait for {_several(more)}."]))
    if unknown:
        whom = "any rank" if len(unknown) == len(rows) else _several(unknown)
        found.append(Finding([f"The trace does not show whether the others wait for {whom}."]))
    return found or [_without_stragglers(rows)]


def straggler_lines(whole: pa.Table, shown: pa.Table) -> list[str]:
    """The verdict, and then the ranks that are shown."""
    lines = []
    for sentences, zones in findings(whole):
        lines += [*map(printable, sentences), *(layout(columns_of(pa.Table.from_pylist(zones))) if zones else ()), ""]
    hidden = ["steps", "zones", "worst_step", "worst_step_ns", "explained_ns", "late_in"]
    hidden += [] if shown["rank"].null_count else ["context"]
    hidden += [name for name in ("rank", "host") if shown[name].null_count == shown.num_rows]
    marks = pa.array([{True: "yes", False: "", None: "unknown"}[answer] for answer in shown["straggler"].to_pylist()])
    ranks = shown.set_column(shown.column_names.index("straggler"), "straggler", marks).drop_columns(hidden)
    return [*lines, *layout(columns_of(ranks))]


def lateness_text(row: dict[str, Any], most_ranges: int = _MOST_RANGES) -> str:
    late, who, steps = units.duration(row["late_ns"]), _who(row), row["steps"]
    when = f", in {'step' if len(steps) == 1 else 'steps'} {ranges_text(steps, most_ranges)}" if steps else ""
    if row["late_in"] == PIPELINE:
        return f"In the pipeline, {who} worked {late} longer than the median stage{when}."
    return f"The others waited {late} for {who}{when}."


def _finding(row: dict[str, Any]) -> Finding:
    verdict = lateness_text(row)
    if not row["zones"]:
        return Finding([verdict, "No zone explains that: of those compared, none takes notably longer there."])
    share = f"{units.duration(row['explained_ns'])} of that ({row['explained_ns'] / row['late_ns']:.0%})"
    return Finding([verdict, f"These zones take longer there, and explain {share}:"], row["zones"])


def _who(row: dict[str, Any]) -> str:
    who = row["context"] if row["rank"] is None else f"rank {row['rank']}"
    return f"{who} on {row['host']}" if row["host"] else who


def _several(rows: Sequence[dict[str, Any]]) -> str:
    if len(rows) == 1 or any(row["rank"] is None for row in rows):
        return _who(rows[0]) + (f" and {len(rows) - 1:,} more" if rows[1:] else "")
    return f"ranks {ranges_text(sorted(row['rank'] for row in rows), _MOST_RANGES)}"


def _without_stragglers(rows: Sequence[dict[str, Any]]) -> Finding:
    """Ranks may still take turns at being late."""
    sentences = ["No rank is much later than the others."]
    row = max(rows, key=lambda row: row["worst_step_ns"])
    if waited_ns := row["worst_step_ns"]:
        sentences.append(
            f"The longest wait was {units.duration(waited_ns)} for {_who(row)}, in step {row['worst_step']}."
        )
    return Finding(sentences)
