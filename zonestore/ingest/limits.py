"""The sizes that bound an import's memory."""

from dataclasses import dataclass

from zonestore.runtime.order import Order
from zonestore.runtime.sort import Sizes, Sorter


@dataclass(frozen=True)
class Budget:
    # A row group has up to twice as many rows, and is cut sooner if it takes more bytes.
    group_rows: int = 1 << 17
    group_bytes: int = 5 << 20
    # The distinct names of a row group take about this much at most.
    name_bytes: int = 16 << 20
    # Unsorted rows are held up to this size, then sorted and spilled.
    sort_bytes: int = 5 << 19
    # What links are looked up in stays in memory up to this size.
    link_bytes: int = 4 << 20

    def sorter(self, key: str) -> Sorter:
        """Orders rows by a key column, then by `start_ns`, then by `order`."""
        return self.sorter_by(key, "start_ns", "order")

    def sorter_by(self, key: str, minor_key: str, final_key: str | None = None) -> Sorter:
        return Sorter(Order(key, minor_key, final_key), Sizes(self.sort_bytes, self.group_rows, self.group_bytes))


DEFAULT = Budget()
