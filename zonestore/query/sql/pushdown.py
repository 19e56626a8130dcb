"""Reads only the columns and row groups of a layer that a query needs.

DuckDB hands its filter over as an Arrow expression, which cannot be taken apart. But Arrow tells whether it can hold
where some facts are known, as it does for the partitions of a dataset.
"""

from collections.abc import Iterator, Sequence
from functools import partial, reduce
from operator import and_

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.dataset as ds
from pyarrow.fs import LocalFileSystem

from zonestore.model.zone_event import TEXT
from zonestore.native.arrays import Ints, Mask, to_arrow, to_numpy
from zonestore.query.dataset import Dataset
from zonestore.query.part import Part, path_columns
from zonestore.query.query import Query
from zonestore.query.rows import Rows
from zonestore.query.scan import Scan

_CODED = pa.dictionary(pa.int32(), TEXT)
# Each takes some microseconds to test.
_MOST_CASES = 2000


def coded(schema: pa.Schema, dataset: Dataset) -> pa.Schema:
    """Texts that a call path decides go as dictionaries, which DuckDB groups without looking at each text."""
    shared = path_columns(dataset.layer)
    return pa.schema(one.with_type(_CODED) if one.name in shared and one.type == TEXT else one for one in schema)


def layer_rows(
    dataset: Dataset, query: Query, schema: pa.Schema, columns: Sequence[str], test: pc.Expression | None
) -> Iterator[pa.Table]:
    """Those columns of the selected rows that pass the test."""
    tested = pa.schema(map(schema.field, [] if test is None else _columns_of(test, schema)))
    wanted = pa.schema(map(schema.field, columns))

    def read(is_decided: bool, rows: Rows) -> pa.Table:
        return _table(rows if is_decided else rows.take(passing(_table(rows, tested), test)), wanted)

    for part in dataset.parts:
        scan, is_decided = Scan(part, query), all(map(part.by_path, tested.names))
        if test is not None:
            scan = scan.only(_possible_paths(part, test, tested))
            scan.groups = scan.groups[_possible_groups(scan, test, tested)]
        yield from scan.map(partial(read, is_decided), [*columns, *tested.names])


def passing(table: pa.Table, test: pc.Expression) -> Ints:
    """The positions of the rows that pass."""
    holds = ds.dataset(table).to_table({"holds": test}, use_threads=False)["holds"]
    return np.flatnonzero(to_numpy(holds, False))


def _columns_of(test: pc.Expression, schema: pa.Schema) -> list[str]:
    """Arrow prints each name as it is. A text in the test may pass for one, which only costs time."""
    printed = str(test)
    return [name for name in schema.names if name in printed and _is_needed(test, schema, name)]


def _is_needed(test: pc.Expression, schema: pa.Schema, name: str) -> bool:
    try:
        ds.dataset([], pa.schema(field for field in schema if field.name != name)).scanner(filter=test)
    except pa.ArrowInvalid:
        return True
    return False


def _table(rows: Rows, schema: pa.Schema) -> pa.Table:
    if not schema.names:
        return pa.table({"rows": pa.nulls(len(rows))}).select([])
    return pa.table([_coded(rows, one.name) if one.type == _CODED else rows.column(one) for one in schema], schema)


def _coded(rows: Rows, name: str) -> pa.Array:
    if rows.part.by_path(name) and len((column := rows.part.path_column(name)).values) <= len(rows):
        codes, values = column.codes.astype(np.int32, copy=False).take(rows.paths), column.values
        # Before version 26, pyarrow takes a null in a dictionary for a value.
        indices = to_arrow(codes, to_numpy(values.is_valid()).take(codes)) if values.null_count else pa.array(codes)
        return pa.DictionaryArray.from_arrays(indices, values.fill_null(""), safe=False)
    return rows.column(pa.field(name, TEXT)).dictionary_encode()


def _possible_paths(part: Part, test: pc.Expression, tested: pa.Schema) -> Mask:
    """Exactly the paths that pass, if they decide the whole test."""
    if not (names := list(filter(part.by_path, tested.names))):
        return np.ones(len(part.path_parents), bool)
    examples, cases = part.path_rows(names)
    table = pa.table({name: part.path_column(name).take(examples) for name in names})
    if len(names) == len(tested):
        return np.isin(cases, passing(table, test))
    if len(table) > _MOST_CASES:
        return np.ones(len(cases), bool)
    facts = [
        [pc.field(name) == value if value.is_valid else pc.field(name).is_null() for value in table[name]]
        for name in names
    ]
    return _can_hold(test, tested, facts)[cases]


def _possible_groups(scan: Scan, test: pc.Expression, tested: pa.Schema) -> Mask:
    facts = []
    for name in filter(scan.has_bounds, tested.names):
        lowest, highest = (ends[scan.groups].tolist() for ends in np.broadcast_arrays(*scan.bounds(name)))
        own = pc.field(name)
        facts += [[(own >= low) | own.is_null() for low in lowest], [(own <= top) | own.is_null() for top in highest]]
    return _can_hold(test, tested, facts) if facts else np.ones(len(scan.groups), bool)


def _can_hold(test: pc.Expression, tested: pa.Schema, facts: Sequence[Sequence[pc.Expression]]) -> Mask:
    """For each case, given one fact of each list. No file is opened."""
    cases = [reduce(and_, known) for known in zip(*facts, strict=True)]
    plain = pa.schema(field.with_type(TEXT) if field.type == _CODED else field for field in tested)
    files = ds.FileSystemDataset.from_paths(
        [f"/{number}" for number in range(len(cases))], plain, ds.IpcFileFormat(), LocalFileSystem(), cases
    )
    return np.isin(np.arange(len(cases)), [int(file.path[1:]) for file in files.get_fragments(test)])
