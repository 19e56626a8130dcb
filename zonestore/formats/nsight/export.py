"""What the readers of marks, counters and the other layers share."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import pyarrow as pa

from zonestore.formats.nsight.tracks import Tracks
from zonestore.formats.sqlite import Columns, Database
from zonestore.ingest.interface import Ingest


@dataclass
class Export:
    database: Database
    ingest: Ingest
    tracks: Tracks
    # Is told how many rows were read.
    advance: Callable[[int], None]
    # By table, the rows that are in some layer. The others are counted as skipped.
    kept: Counter[str] = field(default_factory=Counter)

    def has(self, table: str, *columns: str) -> bool:
        return table in self.database.relations and self.database.columns(table).issuperset(columns)

    def batches(
        self, table: str, rest: str, integers: Columns, texts: Columns | None = None, reals: Columns | None = None
    ) -> Iterator[pa.Table]:
        """Rows that the caller keeps. `rest` is the SQL that follows the table's name."""
        for batch in self.database.batches(f"{table} {rest}", integers, texts, reals):
            self.kept[table] += len(batch)
            yield batch
            self.advance(len(batch))
