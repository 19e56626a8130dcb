"""How a table of the file is declared. Its checks and its page in `schema/` follow from that."""

from collections.abc import Collection
from typing import NamedTuple

import pyarrow as pa

from zonestore.model.zone_event import column as field
from zonestore.model.zone_event import undocumented

# In place of a table's name: the rows of the segment itself.
OWN_ROWS = "zones"


class Column(NamedTuple):
    field: pa.Field
    optional: bool = False
    # Its values are ids: row numbers of this table.
    row_of: str | None = None
    # From the first up to, but without, the second.
    between: tuple[int, int] | None = None
    choices: Collection[str] | None = None


def column(
    name: str,
    type: pa.DataType,
    doc: str,
    *,
    optional: bool = False,
    row_of: str | None = None,
    between: tuple[int, int] | None = None,
    choices: Collection[str] | None = None,
) -> Column:
    return Column(field(name, type, doc), optional, row_of, between, choices)


class Table:
    def __init__(self, *columns: Column) -> None:
        self.columns = columns
        self.documented = pa.schema(each.field for each in columns)
        self.schema = undocumented(self.documented)
        self.names: list[str] = self.schema.names
        self.types = dict(zip(self.names, self.schema.types, strict=True))
        self.empty = pa.Table.from_batches([], self.schema)
        self.is_numeric = all(pa.types.is_integer(type) or pa.types.is_floating(type) for type in self.schema.types)

    def of_rows(self, rows: list[dict[str, object]]) -> pa.Table:
        return pa.Table.from_pylist(rows, self.schema) if rows else self.empty
