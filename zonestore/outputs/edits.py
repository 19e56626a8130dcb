"""What a copy of a trace may change on its way."""

from typing import Any

import pyarrow as pa

from zonestore.query.disclosure import Disclosure
from zonestore.query.rows import Rows


class Edit:
    """This one changes nothing."""

    keeps_layers = True
    # The columns to which `values` gives new values, be they a label's or a zone's own.
    changed = pa.schema([])
    # Those that it reads.
    needed: tuple[str, ...] = ()

    def values(self, rows: Rows) -> dict[str, pa.Array]:
        return {}

    def keeps(self, column: str) -> bool:
        """For `args` and the extension columns."""
        return True

    def labels(self, labels: pa.Table) -> pa.Table:
        return labels

    def context(self, row: dict[str, Any]) -> dict[str, Any]:
        return row

    def track(self, row: dict[str, Any]) -> dict[str, Any]:
        return row

    def name(self, name: str) -> str:
        """For a name that belongs to no label, context or track: that of a stream or a frame set."""
        return name

    def kinds(self, rows: list[dict[str, Any]]) -> list[dict[str, Any]]:
        return rows

    def disclosure(self, told: Disclosure) -> Disclosure:
        return told


UNCHANGED = Edit()
