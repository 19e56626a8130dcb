"""The result of a query, and the list of its tables, in a terminal."""

from itertools import groupby

import pyarrow as pa

from zonestore.render import units
from zonestore.render.terminal import Column, layout
from zonestore.runtime.text import printable


def result_lines(table: pa.Table) -> list[str]:
    """Titles and values stay as the query gave them, since only its author knows their units."""
    columns = []
    for name, values in zip(table.column_names, table.columns, strict=True):
        is_number = any(test(values.type) for test in (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal))
        cells = [units.NO_VALUE if value is None else str(value) for value in values.to_pylist()]
        columns.append(Column(name, cells, text=not is_number))
    return layout(columns)


def schema_lines(columns: pa.Table) -> list[str]:
    """A column that an earlier table has too is only named."""
    lines: list[str] = []
    seen: dict[tuple[str, ...], str] = {}
    for table, rows in groupby(columns.to_pylist(), lambda row: row["table"]):
        own = [(printable(row["column"]), printable(row["type"]), row["meaning"]) for row in rows]
        shared = [row for row in own if row in seen]
        lines += ["", table]
        if 2 * len(shared) > len(own):
            lines.append(f"  the {len(shared)} columns that it shares with {seen[shared[0]]}, and")
            own = [row for row in own if row not in seen]
        width = max((len(name) for name, *_ in own), default=0)
        lines += [f"  {name:<{width}}  {type:<7}  {meaning}" for name, type, meaning in own]
        seen |= dict.fromkeys(own, table)
    return lines[1:]
