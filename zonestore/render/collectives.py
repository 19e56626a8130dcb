"""The collectives of a job in a terminal."""

import pyarrow as pa

from zonestore.render import units
from zonestore.render.terminal import Column, columns_of, layout


def collective_lines(table: pa.Table) -> list[str]:
    rows = table.to_pylist()

    def speeds(title: str, column: str) -> Column:
        return Column(title, [units.NO_VALUE if row[column] is None else f"{row[column]:.3g} GB/s" for row in rows])

    # A group that was worked out is named by its ranks.
    are_named = any(row["group"] not in (None, row["ranks"]) for row in rows)
    return layout(
        [
            *columns_of(table.select(["collective", *(["group"] if are_named else []), "ranks"])),
            Column("size", [units.NO_VALUE if row["bytes"] is None else units.size(row["bytes"]) for row in rows]),
            Column("calls", [units.count(row["calls"]) for row in rows]),
            *columns_of(table.select(["transfer_ns", "waiting_ns", "total_ns", "exposed_ns"])),
            speeds("algorithm", "algorithm_gb_per_s"),
            speeds("bus", "bus_gb_per_s"),
        ]
    )
