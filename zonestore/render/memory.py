"""Memory pools in a terminal."""

import pyarrow as pa
import pyarrow.compute as pc

from zonestore.analysis.memory import MemoryTables
from zonestore.render.terminal import columns_of, layout
from zonestore.render.views import stack_lines
from zonestore.runtime.text import printable

_STACK_LEVELS = 8
_TITLES = {"growth_bytes_per_frame": "growth_per_frame_bytes", "peak_offset_ns": "offset_ns"}


def table_lines(table: pa.Table) -> list[str]:
    """Columns that tell nothing are left out."""
    table = table.rename_columns([_TITLES.get(name, name) for name in table.column_names])
    shown = [
        field.name
        for field, column in zip(table.schema, table.columns, strict=True)
        if not (pa.types.is_nested(field.type) or field.name == "rank" or column.null_count == len(column))
        and (field.name != "context" or len(column.unique()) > 1)
    ]
    return layout(columns_of(table.select(shown), sizes=True))


def memory_lines(found: MemoryTables[pa.Table], limit: int | None) -> tuple[list[str], int]:
    """All pools and leaks, and the details of the largest pool. Also returns how many rows the limit hides."""
    (pool,) = found.pools[:1].to_pylist()

    def of_largest(table: pa.Table) -> pa.Table:
        is_own = pc.and_(pc.equal(table["pool"], pool["name"]), pc.equal(table["context"], pool["context"]))
        return table.filter(is_own).drop_columns("pool")

    name = printable(
        f"{pool['name']} of {pool['context']}" if len(found.pools["context"].unique()) > 1 else pool["name"]
    )
    lines = table_lines(found.pools.slice(0, limit).rename_columns({"name": "pool"}))
    lines += ["", f"{name} peaks at {pool['peak_bytes']:,} bytes"]
    lines += stack_lines((pool["peak_stack"] or [])[-_STACK_LEVELS:])
    sections = [
        of_largest(found.owners).rename_columns({"name": "held at the peak by"}),
        found.leaks.rename_columns({"name": "never freed, from"}),
        of_largest(found.frames)[: None if pool["growth_bytes_per_frame"] else 0],
    ]
    for table in filter(len, sections):
        lines += ["", *table_lines(table.slice(0, limit))]
    return lines, sum(len(table) - len(table.slice(0, limit)) for table in (found.pools, *sections))
