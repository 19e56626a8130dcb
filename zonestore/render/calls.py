"""API calls as the lines of a tree."""

import json
import sys
from typing import Any

import pyarrow as pa

from zonestore.render import terminal, units
from zonestore.runtime.text import printable

_INDENT = "  "
_DEEPEST_INDENT = 40
_FEWEST_ARGUMENT_CELLS = 24


def call_lines(table: pa.Table, *, verbose: bool = False) -> list[str]:
    """`name(arguments) -> result`. On a terminal a compact line is cut to fit, and its arguments give way."""
    calls = table.to_pylist()
    margins = [_margins(calls, verbose), *([_threads(calls)] if verbose else [])]
    width = terminal.width() if sys.stdout.isatty() and not verbose else None
    lines = []
    for call, *cells in zip(calls, *margins, strict=True):
        head = "".join(cells) + _INDENT * min(call["level"], _DEEPEST_INDENT) + printable(call["name"])
        tail = _result(call) + (_location(call) if verbose else "")
        arguments = _arguments(call["args"])
        room = max(width - len(head) - len(tail) - 2, _FEWEST_ARGUMENT_CELLS) if width else len(arguments)
        if len(arguments) > room:
            arguments = arguments[: room - 1] + "\N{HORIZONTAL ELLIPSIS}"
        lines.append(head + (f"({arguments})" if call["api_kind"] else "") + tail)
    return lines


def _margins(calls: list[dict[str, Any]], verbose: bool) -> list[str]:
    """When each call began, where the trace has a clock, and under `verbose` its layer."""
    starts = _aligned(["" if call["offset_ns"] is None else units.offset(call["offset_ns"]) for call in calls], ">")
    layers = _aligned([printable(call["api_kind"] or "") if verbose else "" for call in calls], "<")
    return [start + layer for start, layer in zip(starts, layers, strict=True)]


def _threads(calls: list[dict[str, Any]]) -> list[str]:
    several = len({call["context"] for call in calls}) > 1
    return _aligned([printable(f"{call['context']} / " * several + call["track"]) for call in calls], "<")


def _aligned(cells: list[str], side: str) -> list[str]:
    width = max(map(len, cells), default=0)
    return [f"{cell:{side}{width}}  " if width else "" for cell in cells]


def _arguments(args: str | None) -> str:
    try:
        members = json.loads(args or "{}").items()
        texts = {key: value if isinstance(value, str) else json.dumps(value) for key, value in members}
    except (ValueError, RecursionError, AttributeError):
        # Python takes less nesting and fewer digits than a trace may have.
        return printable(args or "")
    return printable(", ".join(f"{key}={text}" for key, text in texts.items()))


def _result(call: dict[str, Any]) -> str:
    if not call["complete"]:
        return " -> never returned" if call["api_kind"] else ""
    status = "" if call["status"] is None else f" -> {printable(call['status'])}"
    return status + ("" if call["duration_ns"] is None else f"  [{units.duration(call['duration_ns'])}]")


def _location(call: dict[str, Any]) -> str:
    if not call["file"]:
        return ""
    return f"  at {printable(call['file'])}" + (f":{call['line']}" if call["line"] else "")
