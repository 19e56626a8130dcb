"""A search without a limit: all its zones in order, a batch at a time and in bounded memory."""

from collections.abc import Iterator, Sequence
from functools import lru_cache

import numpy as np
import pyarrow as pa

from zonestore.analysis.search import Sort, lowest_keys, search_schema, sort_keys
from zonestore.native.arrays import contiguous, run_starts, to_numpy
from zonestore.query.dataset import MOST_PARTS_KEPT, Dataset
from zonestore.query.part import Coded, path_columns
from zonestore.query.query import Query
from zonestore.query.scan import Scan
from zonestore.query.selection import Selection
from zonestore.query.zones import stacks
from zonestore.runtime.merge import MergeSizes, Unsorted, merged
from zonestore.runtime.order import Order
from zonestore.runtime.pool import ordered_map
from zonestore.store.tables import SHARED_EXTENSIONS

_SIZES = MergeSizes()


class Listing:
    """The rows of `search`. The columns that a call path decides are added last, and are dictionary-encoded."""

    def __init__(
        self,
        dataset: Dataset,
        selection: Selection,
        sort: Sort,
        *,
        stack: bool = False,
        columns: Sequence[str] | None = None,
    ) -> None:
        self._dataset = dataset = dataset.of_layer(selection.layer)
        self._query = Query.of(dataset, selection, columns)
        self._sort: Sort = sort
        self._stack = stack
        schema = search_schema(dataset, self._query)
        self.names: list[str] = [*schema.names, *["stack"] * stack]
        # The zones that have been yielded.
        self.count = 0
        stored = set(dataset.extensions.names) - set(SHARED_EXTENSIONS)
        self._shared = [name for name in schema.names if name in path_columns(dataset.layer) - stored]
        self._own = self._query.schema_of(["id", *(name for name in schema.names[1:] if name not in self._shared)])
        self._scan = lru_cache(MOST_PARTS_KEPT)(lambda number: Scan(dataset.parts[number], self._query))
        self._first_paths = np.array([placement.first_path for _, placement in dataset.parts.placed])
        # By part.
        self._coded: dict[int, list[Coded]] = {}

    def __iter__(self) -> Iterator[pa.RecordBatch]:
        groups = sorted(group for number in range(len(self._dataset.parts)) for group in self._groups(number))
        tables = ordered_map(self._read, ((self._scan(number), group) for _, number, group in groups))
        blocks = [Unsorted(floor, tables.__next__) for floor, _, _ in groups]
        for table in merged(blocks, Order("sort key", "id"), _SIZES):
            for batch in table.to_batches():
                if len(batch):
                    self.count += len(batch)
                    yield self._completed(batch)

    def _groups(self, number: int) -> Iterator[tuple[tuple[int, int], int, int]]:
        scan = self._scan(number)
        part, keys = scan.part, lowest_keys(scan, self._sort)
        self._coded[number] = [part.path_column(name) for name in self._shared]
        for group in scan.groups.tolist():
            yield (int(keys[group]), part.placement.first_id + int(part.store.first_ids[group])), number, group

    def _read(self, place: tuple[Scan, int]) -> pa.Table:
        scan, group = place
        rows = scan.rows(group)
        table = rows.table(self._own) if len(rows) else self._own.empty_table()
        paths = rows.paths.astype(np.int64) + scan.part.placement.first_path
        return table.add_column(0, "sort key", [sort_keys(rows, self._sort)]).append_column("path_id", [paths])

    def _completed(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        coded = batch.columns[-1].dictionary_encode()
        paths = to_numpy(coded.dictionary)
        order = np.argsort(paths)
        parts = self._first_paths.searchsorted(paths[order], "right") - 1
        firsts = run_starts(parts)
        of_parts = list(zip(parts[firsts].tolist(), np.split(paths[order], firsts[1:]), strict=True))
        indices = pa.array(np.argsort(order).astype(np.int32)).take(coded.indices)
        columns = dict(zip(self._own.names, batch.columns[1:], strict=False))
        for at, name in enumerate(self._shared):
            values = [self._coded[part][at].take(ids - self._first_paths[part]) for part, ids in of_parts]
            columns[name] = pa.DictionaryArray.from_arrays(indices, pa.concat_arrays(values), safe=False)
        if self._stack:
            columns["stack"] = contiguous(stacks(self._dataset, to_numpy(columns["id"])))
        return pa.record_batch([columns[name] for name in self.names], self.names)
