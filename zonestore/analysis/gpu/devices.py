"""Busy and idle time of a physical GPU. One that is shared has the figures of a context with all of its work."""

from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import replace

import numpy as np
import pyarrow as pa

from zonestore.analysis.gpu.activity import FIGURES, Busy
from zonestore.analysis.gpu.gaps import IdleTime
from zonestore.analysis.gpu.sharing import SharedDevice
from zonestore.analysis.gpu.work import HELD_BYTES, Bounds, SortedWork, Work, WorkSorter, clipped, work_paths
from zonestore.model.zone_event import TEXT
from zonestore.native.arrays import Ints, split_by
from zonestore.query.part import Part
from zonestore.query.query import Query
from zonestore.query.scan import Scan
from zonestore.runtime.spill import Spill

SCHEMA = pa.schema({"name": TEXT, "host": TEXT} | dict.fromkeys(("contexts", *FIGURES), pa.int64()))


def of_own(contexts: pa.Table, hosts: pa.Array) -> pa.Table:
    """For rows of the table `contexts` that each have a GPU to themselves."""
    counts = np.ones(contexts.num_rows, np.int64)
    return pa.table([contexts["name"], hosts, counts, *contexts.select(FIGURES).columns], schema=SCHEMA)


def of_shared(device: SharedDevice, part_of: Callable[[int], Part], query: Query) -> tuple[pa.Table, list[pa.Table]]:
    """Its row, if it has one under these filters, and the tables of its gaps."""
    users = [(part_of(number), np.array(ids)) for number, ids in device.contexts.items()]
    unwindowed = replace(query, selection=query.selection.without_window)
    if not any((Scan(part, unwindowed).paths & work_paths(part, ids)).any() for part, ids in users):
        return SCHEMA.empty_table(), []
    with closing(WorkSorter()) as pooled, closing(Spill(HELD_BYTES)) as spill:
        for part, ids in users:
            with closing(SortedWork(part, query, ids)) as own:
                for work in own.unclipped():
                    ids_in_trace = work.id + part.placement.first_id
                    pooled.add(replace(work, id=ids_in_trace, context=np.zeros_like(work.context)).table())
        bounds = Bounds.around([own[id] for part, ids in users for own in [Bounds.of(Scan(part, query))] for id in ids])
        busy, passes = Busy(1), False
        idle = [IdleTime(part, spill) for part, _ in users]
        for work, window in clipped(pooled.batches, [bounds], query.selection):
            passes |= bool(work.passes.any())
            after, gap_starts = busy.add(work.context, work)
            since = work.start_ns.copy()
            since[after] = gap_starts
            # A gap goes to the host of the context whose work ends it.
            for user, context, rows in _by_context(work, [part for part, _ in users]):
                own_work = replace(work.take(rows), context=np.full(len(rows), context))
                after = np.flatnonzero(since[rows] < own_work.start_ns)
                idle[user].add(own_work, after, since[rows[after]], window)
        if not len(reported := busy.reported(np.array([passes]))):
            return SCHEMA.empty_table(), []
        facts = [device.name], [device.host], [sum(len(ids) for _, ids in users)]
        row = pa.table([*facts, *busy.figures(reported).values()], schema=SCHEMA)
        return row, [own.table(ids) for own, (_, ids) in zip(idle, users, strict=True)]


def _by_context(work: Work, parts: list[Part]) -> Iterator[tuple[int, int, Ints]]:
    """The position of its part in this list, the id of a context, and its rows of the pooled work."""
    holders = np.searchsorted([part.placement.first_id for part in parts], work.id, "right") - 1
    for rows in split_by(holders):
        holder = int(holders[rows[0]])
        contexts = parts[holder].path_contexts[work.path[rows]]
        for own in split_by(contexts):
            yield holder, int(contexts[own[0]]), rows[own]
