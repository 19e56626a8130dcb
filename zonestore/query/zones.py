"""Zones as `ZoneEvent` rows: all that a selection takes, or those with given ids, and their relatives."""

from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa

from zonestore.model.errors import QueryError
from zonestore.model.layers import LAYERS
from zonestore.model.zone_event import TEXT, ZONE_EVENT
from zonestore.native.arrays import Ints, unique
from zonestore.query import _trees
from zonestore.query.dataset import Dataset
from zonestore.query.lookup import locate
from zonestore.query.part import Part
from zonestore.query.query import Query
from zonestore.query.rows import COLUMNS, Rows, in_order
from zonestore.query.scan import Scan
from zonestore.runtime.pool import ordered_map
from zonestore.store.block import Block

_STACKS = pa.schema({"stack": pa.large_list(TEXT)})


def extension_columns(dataset: Dataset, query: Query) -> list[str]:
    """The extensions of the contexts that the selection can reach."""
    used = {*LAYERS[dataset.layer].extensions.names}.union(*dataset.map(_extensions_reached, query))
    return [name for name in dataset.extensions.names if name in used]


def zone_schema(dataset: Dataset, query: Query) -> pa.Schema:
    return query.schema_of(dict.fromkeys([*ZONE_EVENT.names, *extension_columns(dataset, query), *query.added]))


def full_schema(query: Query, extensions: Iterable[str]) -> pa.Schema:
    """Every column that a query can name, except single arguments."""
    return query.schema_of(dict.fromkeys([*ZONE_EVENT.names, *extensions, *COLUMNS.names]))


def batches(dataset: Dataset, query: Query, schema: pa.Schema) -> Iterator[pa.RecordBatch]:
    """The selected zones in order of id."""
    for part in dataset.parts:
        for table in Scan(part, query).map(lambda rows: rows.table(schema), schema.names):
            yield from table.to_batches()


def fetch(dataset: Dataset, ids: Ints, schema: pa.Schema) -> pa.Table:
    """The zones with these ids, in the same order."""
    _check(dataset, ids)
    found = dataset.each(_fetch, ids, schema, among=dataset.holders(ids))
    return in_order(schema, [piece for pieces in found for piece in pieces])


def ancestors(dataset: Dataset, ids: Ints) -> Ints:
    """The ids of all zones that hold any of these, in order, which puts the outermost first."""
    _check(dataset, ids)
    return np.concatenate(dataset.map(_ancestors, ids))


def children(dataset: Dataset, ids: Ints) -> Ints:
    """The ids of the zones directly below any of these, in order."""
    _check(dataset, ids)
    return np.concatenate(dataset.map(_children, ids))


def stacks(dataset: Dataset, ids: Ints) -> pa.ChunkedArray:
    """For each zone, the names from the outermost to its own."""
    return in_order(_STACKS, list(dataset.each(_stacks, ids, among=dataset.holders(ids))))["stack"]


def ids_within(part: Part, ids: Ints) -> Ints:
    """The part's own numbers for ids of the trace; -1 for those of other parts."""
    own = ids - part.placement.first_id
    return np.where((own >= 0) & (own < part.zone_count), own, -1)


def _check(dataset: Dataset, ids: Ints) -> None:
    if len(unknown := ids[(ids < 0) | (ids >= dataset.zone_count)]):
        raise QueryError(f"{dataset.name}: no zone has the id {unknown[0]}; the trace has {dataset.zone_count} zones")


def _extensions_reached(part: Part, query: Query) -> set[str]:
    contexts = unique(part.path_contexts[Scan(part, query).paths])
    return {name for names in part.contexts["extensions"].take(contexts).to_pylist() for name in names}


def _fetch(part: Part, ids: Ints, schema: pa.Schema) -> list[tuple[Ints, pa.Table]]:
    def read(found: tuple[Ints, Block, Ints]) -> tuple[Ints, pa.Table]:
        return found[0], Rows(part, *found[1:]).table(schema)

    return list(ordered_map(read, locate(part, ids_within(part, ids))))


def _stacks(part: Part, ids: Ints) -> tuple[Ints, pa.Table]:
    from zonestore.query.layer_stacks import Above
    from zonestore.query.stacks import Routes, routes_of, tree_of

    positions, routes, names = [], [], []
    for at, block, own in locate(part, ids_within(part, ids)):
        rows = Rows(part, block, own)
        positions.append(at)
        routes.append(np.array(Above.of(rows) if part.blocks.is_flat else routes_of(rows)))
        names += [rows.column(pa.field("name", TEXT))] if part.blocks.is_flat else []
    if part.blocks.is_flat:
        tree, above = Above(*np.hstack(routes)).tree(part)
        nodes = len(tree.parents) + np.arange(len(above))
        tree = tree.extended(above, np.arange(len(above)), pa.concat_arrays(names))
    else:
        tree, nodes = tree_of(part, Routes(*np.hstack(routes)))
    return np.concatenate(positions), pa.table([tree.paths(nodes)], schema=_STACKS)


def _ancestors(part: Part, ids: Ints) -> Ints:
    found = [np.zeros(0, np.int64)]
    asked = unique(ids_within(part, ids))
    asked = asked[asked >= 0]
    # Parents lie earlier in the file, so going through the groups backwards reads each at most once.
    while len(asked):
        block = part.blocks[part.store.first_ids.searchsorted(asked[-1], "right") - 1]
        here, asked = asked[asked >= block.first_id] - block.first_id, asked[asked < block.first_id]
        parents = block.parent_id()
        marked = np.zeros(len(block), np.int64)
        marked[here] = 1
        within = np.maximum(parents - block.first_id, -1).astype(np.int32)
        above = unique(parents[(_trees.sum_below(within, marked) > 0) & (parents >= 0)])
        found.append(above)
        asked = np.union1d(asked, above[above < block.first_id])
    return unique(np.concatenate(found)) + part.placement.first_id


def _children(part: Part, ids: Ints) -> Ints:
    asked = unique(ids_within(part, ids))
    asked = asked[asked >= 0]
    carried, bounds = part.blocks.carried
    own = part.store.first_ids.searchsorted(asked, "right") - 1
    later = bounds.searchsorted(np.flatnonzero(np.isin(carried["id"], asked)), "right") - 1
    found = [np.zeros(0, np.int64)]
    for group in np.union1d(own, later):
        block = part.blocks[group]
        found.append(block.first_id + np.flatnonzero(np.isin(block.parent_id(), asked)))
    return np.concatenate(found) + part.placement.first_id
