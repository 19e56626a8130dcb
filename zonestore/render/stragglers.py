"""The stragglers of a job in a terminal."""

from collections.abc import Sequence
from itertools import groupby
from typing import Any

import pyarrow as pa

from zonestore.render import units
from zonestore.render.terminal import columns_of, layout
from zonestore.runtime.text import printable

_MOST_EXPLAINED = 5
_MOST_RUNS_OF_STEPS = 12


def straggler_lines(table: pa.Table) -> list[str]:
    """What is known of each straggler, and then all ranks."""
    lines = []
    for row in table.filter(table["straggler"]).to_pylist()[:_MOST_EXPLAINED]:
        steps = f", in {'step' if len(row['steps']) == 1 else 'steps'} {_runs(row['steps'])}" if row["steps"] else ""
        lines.append(printable(f"The others waited {units.duration(row['late_ns'])} for {_who(row)}{steps}."))
        if row["zones"]:
            lines += [
                "Its zones that took longer than theirs:",
                *layout(columns_of(pa.Table.from_pylist(row["zones"]))),
            ]
        lines.append("")
    unranked = table["rank"].null_count > 0
    hidden = ["steps", "zones", "worst_step", "worst_step_ns", *(() if unranked else ["context"])]
    hidden += [name for name in ("rank", "host") if table[name].null_count == table.num_rows]
    marks = pa.array(["yes" if straggler else "" for straggler in table["straggler"].to_pylist()])
    ranks = table.set_column(table.column_names.index("straggler"), "straggler", marks).drop_columns(hidden)
    return [*(lines or _without_stragglers(table)), *layout(columns_of(ranks))]


def _who(row: dict[str, Any]) -> str:
    who = row["context"] if row["rank"] is None else f"rank {row['rank']}"
    return f"{who} on {row['host']}" if row["host"] else who


def _without_stragglers(table: pa.Table) -> list[str]:
    """Ranks may still take turns at being late."""
    lines = ["No rank is much later than the others."]
    for row in table.sort_by([("worst_step_ns", "descending")]).slice(0, 1).to_pylist():
        if waited_ns := row["worst_step_ns"]:
            waited = f"{units.duration(waited_ns)} for {_who(row)}, in step {row['worst_step']}"
            lines.append(printable(f"The longest wait was {waited}."))
    return [*lines, ""]


def _runs(steps: Sequence[int]) -> str:
    """`3, 7..9`, as `--frame` takes them."""
    runs = [[step for _, step in run] for _, run in groupby(enumerate(steps), lambda pair: pair[1] - pair[0])]
    shown = ", ".join(str(run[0]) if len(run) == 1 else f"{run[0]}..{run[-1]}" for run in runs[:_MOST_RUNS_OF_STEPS])
    more = sum(map(len, runs[_MOST_RUNS_OF_STEPS:]))
    return f"{shown} and {more:,} more" if more else shown
