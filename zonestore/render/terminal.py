"""Tables, bars and trees as text."""

import shutil
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
from rich.cells import cell_len

from zonestore.render import units
from zonestore.render.names import shorten
from zonestore.runtime.text import printable

_GAP = "  "
_WIDTH_WHEN_PIPED = 160
_NARROWEST_TEXT = 16
_EIGHTHS = " ▏▎▍▌▋▊▉█"


@dataclass(frozen=True)
class Column:
    title: str
    cells: Sequence[str]
    # Text is aligned left and shortened to fit. Figures are aligned right and always whole.
    text: bool = False
    # Put before each cell, and never shortened: the branches of a tree.
    prefixes: Sequence[str] | None = None


def width() -> int:
    return shutil.get_terminal_size().columns if sys.stdout.isatty() else _WIDTH_WHEN_PIPED


def columns_of(table: pa.Table, *, sizes: bool = False) -> list[Column]:
    """A table's columns in readable units, which a name that ends in `_ns` asks for, or with `sizes` in `bytes`."""
    columns = []
    for field, values in zip(table.schema, table.columns, strict=True):
        numeric = pa.types.is_integer(field.type) or pa.types.is_floating(field.type)
        timed = field.name.endswith("_ns") and pa.types.is_integer(field.type)
        show: Callable[[Any], str] = units.duration if timed else _plain
        sized = sizes and units.is_size(field.name) and pa.types.is_integer(field.type)
        show = {"offset_ns": units.offset, "count": units.count}.get(field.name, units.size if sized else show)
        title = field.name.removesuffix("_ns" if timed else "_bytes" if sized else "")
        title += " time" if timed and title in table.column_names else ""
        columns.append(Column(title.replace("_", " "), [show(value) for value in values.to_pylist()], not numeric))
    return columns


def layout(columns: Sequence[Column]) -> list[str]:
    """The lines of a table that fits the terminal. The widest text gives way first."""
    widths = [max(map(cell_len, [column.title, *_joined(column, column.cells)])) for column in columns]
    room = width() - len(_GAP) * (len(columns) - 1)
    most = room
    while (
        most > _NARROWEST_TEXT
        and sum(min(w, most) if c.text else w for c, w in zip(columns, widths, strict=True)) > room
    ):
        most -= 1
    padded = [_padded(column, max(most, _NARROWEST_TEXT)) for column in columns]
    return [_GAP.join(cells).rstrip() for cells in zip(*padded, strict=True)]


def bar(share: float, cells: int) -> str:
    """A bar of exactly `cells` cells, at least faintly visible unless the share is 0."""
    eighths = max(round(share * cells * 8), share > 0)
    return (_EIGHTHS[-1] * (eighths // 8) + _EIGHTHS[eighths % 8].strip()).ljust(cells)


def _plain(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.6g}"
    return units.NO_VALUE if value is None else str(value)


def _joined(column: Column, cells: Sequence[str]) -> list[str]:
    return [prefix + cell for prefix, cell in zip(column.prefixes or [""] * len(cells), cells, strict=True)]


def _padded(column: Column, most: int) -> list[str]:
    cells = list(column.cells)
    if column.text:
        indent = max(map(cell_len, column.prefixes or [""]))
        shown = shorten(cells, max(most - indent, _NARROWEST_TEXT))
        cells = [shown[cell] for cell in cells]
    cells = [printable(column.title), *_joined(column, cells)]
    size = max(map(cell_len, cells))
    return [
        cell + " " * (size - cell_len(cell)) if column.text else " " * (size - cell_len(cell)) + cell for cell in cells
    ]
