"""The parents and launchers that a table states by id."""

from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from zonestore.formats.table.columns import relation_of
from zonestore.formats.table.frame import Frame
from zonestore.ingest.report import Report
from zonestore.ingest.trees import in_call_order
from zonestore.model.errors import InputError
from zonestore.model.times import NO_START
from zonestore.model.zone_event import TEXT
from zonestore.native.arrays import Ints, Mask, contiguous, to_arrow, to_numpy


class Tree(NamedTuple):
    """A row for each of the table's."""

    order: Ints
    depth: Ints
    root_start_ns: Ints
    holds: Mask


class Family:
    """Reads the ids of a whole table. Ids may be text, and need be distinct only within a thread or a process."""

    def __init__(
        self, frame: Frame, lanes_of: Callable[[pa.Table], Ints], lane_columns: list[str], report: Report
    ) -> None:
        self.tree: Tree | None = None
        # Each row's id and its launcher's, as numbers.
        self.links: tuple[pa.Array, pa.Array] | None = None
        scalars = (name for name, type in frame.types.items() if not pa.types.is_nested(type) and type != pa.binary())
        named = {relation: name for name in reversed(list(scalars)) if (relation := relation_of(name))}
        if "id" not in named or named.keys().isdisjoint(("parent", "launcher")):
            return
        pieces = [
            pa.table({relation: _spelled(table[name]) for relation, name in named.items()})
            .append_column("lane", [lanes_of(table)])
            .append_column("start", table["start"])
            for table in frame.tables(*lane_columns, *named.values(), "start", quiet=True)
        ]
        if not pieces:
            return
        rows = pa.concat_tables(pieces)
        if "scope" in named:
            scopes, between = rows["scope"].fill_null(""), pa.scalar("/", TEXT)
            scoped = {name: pc.binary_join_element_wise(scopes, rows[name], between) for name in named}
            rows = pa.table(dict(zip(rows.column_names, rows.columns, strict=True)) | scoped)
        ids = contiguous(rows["id"]).dictionary_encode()
        if "launcher" in named:
            self.links = ids.indices.cast(pa.int64()), contiguous(pc.index_in(rows["launcher"], ids.dictionary))
        if "parent" in named:
            parents = pc.index_in(rows["parent"], ids.dictionary)
            # Where an export has lost some zones, times still show which of the rest hold each other.
            if not frame.exported or parents.null_count == rows["parent"].null_count:
                self.tree = _tree(rows, to_numpy(ids.indices, -1), to_numpy(parents, -1), report)


def _spelled(ids: pa.ChunkedArray) -> pa.ChunkedArray:
    """pandas makes floats of a column of integers that has gaps, as one of parents does."""
    if pa.types.is_floating(ids.type):
        with suppress(pa.ArrowInvalid):
            ids = ids.cast(pa.int64())
    return ids.cast(TEXT)


def _tree(rows: pa.Table, ids: Ints, parent_ids: Ints, report: Report) -> Tree:
    """A row whose parent is missing, or on another thread, is a root."""
    lanes, starts = to_numpy(rows["lane"]).astype(np.int64) << 32, to_numpy(rows["start"], NO_START)
    keys, wanted = to_arrow(lanes | ids, ids >= 0), to_arrow(lanes | parent_ids, parent_ids >= 0)
    parents = to_numpy(pc.index_in(wanted, keys, skip_nulls=True), -1).astype(np.int64)
    parents[parents == np.arange(len(parents))] = -1
    if elsewhere := np.count_nonzero((parents < 0) & (parent_ids >= 0) & (parent_ids != ids)):
        report.notes.append(f"{elsewhere:,} rows have their parent on another thread; they are kept without a parent")
    order, depths, roots = in_call_order(parents, starts)
    if order.min() < 0:
        raise InputError(f"the row with the id {rows['id'][order.argmin()].as_py()!r} has parents that form a cycle")
    holds = np.bincount(parents + 1, minlength=len(parents) + 1)[1:] > 0
    return Tree(order, depths, starts[roots], holds)
