"""A comparison as text: for a terminal, and as Markdown for a pull request."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from zonestore.analysis.compare import FrameChange, Result, Shift
from zonestore.analysis.compare.policy import LARGE, REPLACED, STALLED
from zonestore.model.layers import ZONES
from zonestore.render import units
from zonestore.render.names import shorten
from zonestore.render.terminal import Column, layout
from zonestore.runtime.text import printable

_NAME_CELLS = 80
_MOST_RANKS = 8
_UNCHANGED = ("same", "other_inputs")


def headline(result: Result, *, names_inputs: bool = True) -> str:
    if reason := result.inconclusive:
        return f"Inconclusive: {printable(str(reason) if names_inputs else reason.unnamed)}"
    if not result.regressed:
        return "No regression"
    failing = result.rows.select(["regressed", "ranks"]).filter(result.rows["regressed"])
    noun = "name" if result.keys == ["name"] else "group"
    causes = [f"{len(failing):,} {noun}{'s' * (len(failing) > 1)}"] if len(failing) else []
    if causes and not failing["ranks"].null_count:
        causes[0] += f" on {_ranks_text(sorted(set(pc.list_flatten(failing['ranks']).to_pylist())))}"
    causes += [f"all {_subject(result, shift)}" for shift in result.shifts if shift.regressed]
    if result.frames and result.frames.regressed:
        causes.append("the slowest frames" if result.frames.verdict == "hitches" else "the frame time")
    causes += ["peak memory"] * any(change.regressed for change in result.memory)
    return f"Regression in {' and '.join(causes)}"


def findings(result: Result, show: Callable[[str], str] = str) -> Iterator[str]:
    """What holds for the runs as a whole. `show` is given any text from a trace."""
    yield from (_shift_text(_subject(result, shift), shift) for shift in result.shifts)
    for name, ratio in (stall for shift in result.shifts for stall in _stalls(result, shift)):
        yield f"{show(name)} took {ratio:.2f} times as long, but in a single call, which may be noise"
    if result.keys == ["name"] and _has_many_new_kernels(result):
        yield "Many kernels are new. --by op compares the operators that launch them"
    if result.frames:
        yield _frames_text(result.frames)
    for change in (one for one in result.memory if one.verdict != "same" or one is result.memory[0]):
        peaks = " -> ".join(map(units.size, (change.base_peak_bytes, change.candidate_peak_bytes)))
        yield f"Peak memory of {show(printable(change.pool))}: {peaks}"
    if result.compared is not None:
        shares = " and ".join(f"{share:.0%} of the {kind.upper()} time" for kind, share in result.compared.items())
        yield f"The inputs differ, so only calls of the same operator and size were compared: {shares}"


def _has_many_new_kernels(result: Result) -> bool:
    rows = result.rows.select(["kind", "verdict", "candidate_self_ns"])
    new = rows.filter(pc.and_(pc.equal(rows["kind"], "gpu"), pc.equal(rows["verdict"], "new")))
    new_ns = pc.sum(new["candidate_self_ns"]).as_py() or 0
    return len(new) > 1 and any(
        one.kind == "gpu" and new_ns >= REPLACED * one.candidate_self_ns for one in result.shifts
    )


def _stalls(result: Result, shift: Shift) -> Iterator[tuple[str, float]]:
    """A row that took far longer, but in a single call, which a reader would still want to know."""
    rows = result.rows
    large = pc.greater_equal(rows["delta_ns"], round(STALLED * shift.base_self_ns))
    large = pc.and_(large, pc.greater_equal(rows["compared_ratio"], LARGE * max(shift.ratio, 1)))
    for row in rows.filter(large).to_pylist():
        if (row["kind"], row["role"], row["verdict"]) == (shift.kind, "work", "same"):
            label = label_of(row, result.keys)
            yield shorten([label], _NAME_CELLS)[label], row["compared_ratio"]


def ranks_of(row: Mapping[str, Any]) -> str:
    """The ranks on which a row fails, with its largest change there."""
    change = f": {units.change(row['rank_ratio'])}" if row["rank_ratio"] else ""
    return _ranks_text(row["ranks"]) + change if row["ranks"] else ""


def _ranks_text(ranks: Sequence[int]) -> str:
    more = f" and {len(ranks) - _MOST_RANKS:,} more" if len(ranks) > _MOST_RANKS else ""
    return f"rank{'s' * (len(ranks) > 1)} {', '.join(map(str, ranks[:_MOST_RANKS]))}{more}"


def kind_of(row: Mapping[str, Any]) -> str:
    return row["kind"] if row["role"] == "work" else f"{row['kind']} {row['role']}"


def label_of(row: Mapping[str, Any], keys: Sequence[str]) -> str:
    return ", ".join(_key(row[key]) for key in keys) or row["role"]


def _key(value: object) -> str:
    return units.NO_VALUE if value is None else str(value)


def _both(before: int, after: int) -> str:
    return f"{units.duration(before)} -> {units.duration(after)}"


def _subject(result: Result, shift: Shift) -> str:
    return f"{shift.kind.upper()} {'work' if result.layer == ZONES else result.layer}"


def _shift_text(subject: str, shift: Shift) -> str:
    text = f"{subject}: {_both(shift.base_self_ns, shift.candidate_self_ns)}"
    if shift.verdict == "same":
        return f"{text}, noise {shift.noise:.0%}"
    text += f"; the typical name takes {shift.ratio:.2f} times as long"
    return text + (
        ", as it can in a rerun"
        if shift.verdict == "slower" and shift.ratio < shift.limit * shift.interference and not shift.regressed
        else ""
    )


def _frames_text(frames: FrameChange) -> str:
    text = f"Frames: median {_both(frames.base_median_ns, frames.candidate_median_ns)}"
    text += f", p99 {_both(frames.base_p99_ns, frames.candidate_p99_ns)}"
    if frames.slow_ns:
        text += (
            f"; {frames.candidate_slow:,} of {frames.candidate_count:,} take {units.duration(frames.slow_ns)} or more"
        )
        text += f", against {frames.base_slow:,} of {frames.base_count:,}"
    return text


def compare_lines(result: Result, limit: int | None) -> list[str]:
    rows = result.rows.slice(0, limit).to_pylist()
    table = (
        [*layout([Column("", ["!" * row["regressed"] for row in rows]), *_columns(rows, result)]), ""] if rows else []
    )
    return [*table, *findings(result), f"{headline(result)}{_basis(result)}"]


def markdown_lines(result: Result, limit: int | None) -> list[str]:
    """Only the names that changed. Text from a trace is set as code, in which Markdown and mentions do nothing."""
    title = "Inconclusive" if result.inconclusive else headline(result)
    base, candidate = (", ".join(map(_code, names)) for names in (result.base, result.candidate))
    per = f", per {_code(result.per)}" if result.per else ""
    lines = [f"### {title}", "", *([_code(str(result.inconclusive)), ""] if result.inconclusive else [])]
    lines += [f"{candidate} against {base}{per}.", ""]
    changed: pa.Table = result.rows.filter(pc.invert(pc.is_in(result.rows["verdict"], pa.array(_UNCHANGED))))
    if rows := changed.slice(0, limit).to_pylist():
        lines += [*_markdown_table(rows, result), ""]
    lines += [f"- {line}" for line in findings(result, _code)]
    more = f"Changed but not shown: {len(changed) - len(rows):,}. " if len(changed) > len(rows) else ""
    least = f"{result.thresholds.change * 100:g}% of a name and {result.thresholds.share * 100:g}% of its kind"
    same = pc.sum(pc.equal(result.rows["verdict"], "same")).as_py() or 0
    more += f"Changed with the inputs: {mixed:,}. " if (mixed := len(result.rows) - len(changed) - same) else ""
    return [*lines, f"- {more}Unchanged: {same:,}. A regression is at least {least}."]


def _basis(result: Result) -> str:
    runs = len(result.base), len(result.candidate)
    facts = [f"means of {runs[0]} and {runs[1]} runs"] if max(runs) > 1 else []
    facts += [f"per {printable(result.per)}"] if result.per else []
    return f" ({', '.join(facts)})" if facts else ""


def _columns(rows: Sequence[Mapping[str, Any]], result: Result) -> list[Column]:
    kinds = [kind_of(row) for row in rows]
    columns = [
        Column("verdict", [row["verdict"] for row in rows], text=True),
        Column("kind", kinds, text=True),
        *(Column(key, [_key(row[key]) for row in rows], text=True) for key in result.keys),
    ]
    if any(row["base_name"] is not None for row in rows):
        columns.append(Column("was", [row["base_name"] or "" for row in rows], text=True))
    if any(row["ranks"] for row in rows):
        columns.append(Column("only on", list(map(ranks_of, rows))))
    if any(row["delta_ns"] is not None for row in rows):
        columns += [
            Column("base self", [units.duration(row["base_self_ns"] if row["base_count"] else None) for row in rows]),
            Column(
                "now", [units.duration(row["candidate_self_ns"] if row["candidate_count"] else None) for row in rows]
            ),
            Column("delta", [units.signed_duration(row["delta_ns"]) for row in rows]),
        ]
    calls = [" -> ".join(dict.fromkeys([_count(row["base_count"]), _count(row["candidate_count"])])) for row in rows]
    columns.append(Column("change", [units.change(row["ratio"]) for row in rows]))
    if result.compared is not None:
        columns.append(Column("like for like", [units.change(row["compared_ratio"]) for row in rows]))
    return [*columns, Column("calls", calls)]


def _count(count: float) -> str:
    return f"{count:,.0f}" if count >= 100 else f"{count:.3g}"


def _markdown_table(rows: Sequence[Mapping[str, Any]], result: Result) -> list[str]:
    def of_trace(cells: Sequence[str]) -> list[str]:
        shown = shorten(cells, _NAME_CELLS)
        return [_code_in_cell(shown[cell]) if cell else "" for cell in cells]

    verdicts, kinds, *others = columns = _columns(rows, result)
    cells = [
        [f"**{cell}**" if row["regressed"] else cell for cell, row in zip(verdicts.cells, rows, strict=True)],
        kinds.cells,
        *(of_trace(column.cells) if column.text else column.cells for column in others),
    ]
    head = [_title(column.title) for column in columns], ["---" if column.text else "--:" for column in columns]
    return [f"| {' | '.join(line)} |" for line in (*head, *zip(*cells, strict=True))]


def _title(text: str) -> str:
    """A column can be named by the trace."""
    return text if re.fullmatch(r"[\w .]+", text) else _code_in_cell(text)


def _code_in_cell(text: str) -> str:
    """A bar ends a cell even within code."""
    return _code(text).replace("|", "\N{BROKEN BAR}")


def _code(text: str) -> str:
    text = printable(text)
    fence = "`" * (max(map(len, re.findall("`+", text)), default=0) + 1)
    return f"{fence} {text} {fence}" if len(fence) > 1 or not text else f"`{text}`"
