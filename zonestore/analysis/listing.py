"""Long lists of zones, in order, a table at a time and in bounded memory."""

from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache

import numpy as np
import pyarrow as pa

from zonestore.analysis.search import Sort, last_place, lowest_keys, search_schema, sort_keys
from zonestore.model.zone_event import TEXT
from zonestore.native.arrays import BATCH_BYTES, Ints, contiguous, run_starts, text_sizes, to_numpy
from zonestore.query.dataset import MOST_PARTS_KEPT, Dataset
from zonestore.query.part import Coded, Part, path_columns
from zonestore.query.query import Query
from zonestore.query.rows import Rows
from zonestore.query.scan import Scan
from zonestore.query.selection import Selection
from zonestore.query.zones import stacks
from zonestore.runtime.merge import MergeSizes, Unsorted, merged
from zonestore.runtime.order import Order
from zonestore.runtime.pool import ordered_map
from zonestore.store.tables import SHARED_EXTENSIONS

ORDER = Order("sort key", "id")
_SIZES = MergeSizes()
# Up to this limit, it pays to find out first which zone is the last.
_FEW_ZONES = 1 << 20


class Columns:
    """Those of a listing. The ones that a call path decides are added once the rows are in order, as dictionaries."""

    def __init__(self, dataset: Dataset, schema: pa.Schema) -> None:
        self._schema = schema
        stored = set(dataset.extensions.names) - set(SHARED_EXTENSIONS)
        self._shared = [name for name in schema.names if name in path_columns(dataset.layer) - stored]
        self.own = pa.schema(field for field in schema if field.name not in self._shared)
        # By the number of each part's first path.
        self._coded: dict[int, list[Coded]] = {}
        self._widest = 1

    def include(self, part: Part) -> None:
        coded = self._coded[part.placement.first_path] = [part.path_column(name) for name in self._shared]
        widths = (text_sizes(values).max(initial=0) for _, values in coded if values.type == TEXT)
        self._widest = max(self._widest, int(sum(widths)))

    def to_sort(self, rows: Rows, own: pa.Table, keys: Ints) -> pa.Table:
        """`own` has the columns of that name."""
        paths = rows.paths.astype(np.int64) + rows.part.placement.first_path
        return own.add_column(0, ORDER.key, [keys]).append_column("path_id", [paths])

    def completed(self, ordered: Iterable[pa.Table]) -> Iterator[pa.Table]:
        """At least one table."""
        batches = (batch for table in ordered for batch in table.to_batches(4 * BATCH_BYTES // self._widest + 1))
        tables = map(self._completed, filter(len, batches))
        yield next(tables, self._schema.empty_table())
        yield from tables

    def _completed(self, batch: pa.RecordBatch) -> pa.Table:
        coded = batch.columns[-1].dictionary_encode()
        paths, first_paths = to_numpy(coded.dictionary), np.array(list(self._coded))
        order = np.argsort(paths)
        parts = first_paths[first_paths.searchsorted(paths[order], "right") - 1]
        firsts = run_starts(parts)
        of_parts = list(zip(parts[firsts].tolist(), np.split(paths[order], firsts[1:]), strict=True))
        indices = pa.array(np.argsort(order).astype(np.int32)).take(coded.indices)
        columns = dict(zip(self.own.names, batch.columns[1:], strict=False))
        for at, name in enumerate(self._shared):
            values = [self._coded[first][at].take(ids - first) for first, ids in of_parts]
            columns[name] = pa.DictionaryArray.from_arrays(indices, pa.concat_arrays(values), safe=False)
        return pa.table([columns[name] for name in self._schema.names], self._schema.names)


def whole(tables: Iterable[pa.Table]) -> pa.Table:
    """A listing as one table without dictionaries."""

    def plain(table: pa.Table) -> pa.Table:
        types = (type.value_type if pa.types.is_dictionary(type) else type for type in table.schema.types)
        return table.cast(pa.schema(zip(table.column_names, types, strict=True)))

    return pa.concat_tables(map(plain, tables))


def listing(
    dataset: Dataset,
    selection: Selection,
    sort: Sort,
    limit: int | None = None,
    *,
    stack: bool = False,
    columns: Sequence[str] | None = None,
) -> Iterator[pa.Table]:
    """The rows of `search`. More than `limit` may come."""
    dataset = dataset.of_layer(selection.layer)
    query = Query.of(dataset, selection, columns)
    listed = Columns(dataset, search_schema(dataset, query))
    last = last_place(dataset, query, sort, limit) if limit is not None and limit <= _FEW_ZONES else None
    scan_of = lru_cache(MOST_PARTS_KEPT)(lambda number: Scan(dataset.parts[number], query))

    def groups_of(number: int) -> Iterator[tuple[tuple[int, int], int, int]]:
        scan = scan_of(number)
        part, keys = scan.part, lowest_keys(scan, sort)
        listed.include(part)
        for group in scan.groups.tolist():
            floor = int(keys[group]), part.placement.first_id + int(part.store.first_ids[group])
            if not last or floor <= last:
                yield floor, number, group

    def read(place: tuple[Scan, int]) -> pa.Table:
        rows = place[0].rows(place[1])
        if last:
            rows = rows.where(sort_keys(rows, sort) <= last[0])
        own = rows.table(listed.own) if len(rows) else listed.own.empty_table()
        return listed.to_sort(rows, own, sort_keys(rows, sort))

    groups = sorted(group for number in range(len(dataset.parts)) for group in groups_of(number))
    tables = ordered_map(read, ((scan_of(number), group) for _, number, group in groups))
    blocks = [Unsorted(floor, tables.__next__) for floor, _, _ in groups]
    for table in listed.completed(merged(blocks, ORDER, _SIZES)):
        yield table.append_column("stack", contiguous(stacks(dataset, to_numpy(table["id"])))) if stack else table
