"""Call trees in which each row adds an amount to its own node and to all above: for a measure, or a further layer."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from zonestore.model.errors import QueryError
from zonestore.model.layers import ALLOCATIONS, LAYERS, STATES, State
from zonestore.model.zone_event import TEXT
from zonestore.native.arrays import Ints, contiguous, group_rows, totals_by
from zonestore.query import _trees
from zonestore.query.measure import Amounts, Measure, amounts_by
from zonestore.query.part import Part
from zonestore.query.query import Query
from zonestore.query.rows import LAUNCH_COLUMNS, Rows
from zonestore.query.scan import Scan
from zonestore.query.trees import CallTree, merge_trees, path_tree

_NODES_BEFORE_MERGING = 1 << 20


class Weighing(NamedTuple):
    # Without one, a row weighs its time, or 1 in a layer of instants.
    measure: Measure | None
    key: str
    under_launch: bool
    under_forward: bool
    pools_first: bool


class _Weighed(NamedTuple):
    """Rows that share a node, a column for each."""

    # The fields of `Routes` or of `Above`, and last whether it is a GPU's.
    stacks: Ints
    names: pa.Array
    counts: Ints
    amounts: Amounts


def weighed_tree(part: Part, query: Query, weighing: Weighing) -> CallTree:
    scan = Scan(part, query)
    scan.paths &= part.path_counted | query.selection.asks_for_uncounted
    scan.paths &= part.path_complete | (weighing.measure is not None or LAYERS[part.store.layer].has_instants)
    trees, pieces = [path_tree(part, weighing.key)], []
    for piece in scan.map(lambda rows: _weighed(rows, weighing), LAUNCH_COLUMNS):
        pieces.append(piece)
        if sum(len(one.counts) for one in pieces) > _NODES_BEFORE_MERGING:
            trees, pieces = [merge_trees([*trees, _tree(part, pieces, weighing)])], []
    return merge_trees([*trees, _tree(part, pieces, weighing)] if pieces else trees)


def _weighed(rows: Rows, weighing: Weighing) -> _Weighed:
    from zonestore.query.layer_stacks import Above
    from zonestore.query.stacks import routes_of

    part = rows.part
    if weighing.measure:
        rows, amounts = weighing.measure.of(rows)
        if amounts.min(initial=0) < 0:
            raise QueryError(f"{weighing.measure.field.name} has negative values, which a flame graph cannot show")
    else:
        amounts = np.ones(len(rows), np.int64) if LAYERS[part.store.layer].has_instants else rows.clipped_ns[0]
    nothing, name = np.full(len(rows), -1), pa.field(weighing.key, TEXT)
    if part.blocks.is_flat:
        # A thread runs through many zones, and waits within one.
        has_no_stack = (part.store.layer == STATES) & part.paths_with("name", State.RUNNING.name.lower())[rows.paths]
        stacks = [np.where(has_no_stack, -1, column) for column in Above.of(rows)]
    elif rows.on_gpu and (weighing.under_launch or weighing.under_forward):
        stacks = list(routes_of(rows, under_forward=weighing.under_forward))
    else:
        stacks = [nothing, rows.paths, nothing + 1, nothing]
    of_row, firsts = group_rows([*stacks, rows.paths, *([] if part.by_path(name.name) else [rows.column(name)])])
    distinct = rows.take(firsts)
    return _Weighed(
        np.array([*(column[firsts] for column in stacks), part.path_on_gpu[distinct.paths]], np.int64),
        contiguous(distinct.column(name)),
        np.bincount(of_row, minlength=len(firsts)),
        amounts_by(of_row, amounts, len(firsts)),
    )


def _tree(part: Part, pieces: list[_Weighed], weighing: Weighing) -> CallTree:
    *stacks, on_gpu = np.hstack([piece.stacks for piece in pieces])
    names = pa.concat_arrays([piece.names for piece in pieces])
    tree, nodes = _nodes(part, stacks, names, weighing)
    counts, amounts = (np.concatenate(column) for column in list(zip(*pieces, strict=True))[2:])
    size, trees = len(tree.parents), []
    for kind in (False, True):
        own = on_gpu == kind
        count, selves = totals_by(nodes[own], counts[own], size), amounts_by(nodes[own], amounts[own], size)
        figures = np.column_stack(
            [count, count, np.ones(size, np.int64), _trees.sum_below(tree.parents, selves), selves]
        )
        trees.append(replace(tree, on_gpu=np.full(size, kind), figures=figures))
    return merge_trees(trees)


def _nodes(part: Part, stacks: list[Ints], names: pa.Array, weighing: Weighing) -> tuple[CallTree, Ints]:
    from zonestore.query.layer_stacks import Above
    from zonestore.query.stacks import NO_LAUNCHER, Routes, grafted, tree_of

    if not part.blocks.is_flat:
        return tree_of(part, Routes(*stacks), weighing.key, NO_LAUNCHER)
    tree, above = Above(*stacks).tree(part, weighing.key)
    rows = np.arange(len(above))
    own = len(tree.parents) + rows
    if not (weighing.pools_first and part.store.layer == ALLOCATIONS):
        return tree.extended(above, rows, names), own
    # Pools are never added up, so each is a root.
    tree = tree.extended(np.full(len(rows), -1), rows, names)
    tree, nodes = grafted(tree, np.where(above >= 0, own, -1), above, 0 * rows, np.zeros(len(tree.parents), bool))
    return tree, np.where(above >= 0, nodes, own)
