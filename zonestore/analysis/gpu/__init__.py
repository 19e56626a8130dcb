"""How busy each GPU was, which CPU zones launched its work, and what the host did while it was idle."""

from collections.abc import Callable, Iterable
from contextlib import closing
from dataclasses import dataclass, replace
from typing import Generic, TypeVar

import numpy as np
import pyarrow as pa

from zonestore.analysis.gpu import activity, devices, gaps, launchers
from zonestore.analysis.gpu.sharing import SharedDevice, shared_devices
from zonestore.analysis.gpu.work import HELD_BYTES, SortedWork
from zonestore.query.dataset import Dataset
from zonestore.query.part import Part
from zonestore.query.query import Query
from zonestore.query.selection import Selection
from zonestore.runtime.notes import note
from zonestore.runtime.spill import Spill

Table = TypeVar("Table")


@dataclass(frozen=True)
class GpuTables(Generic[Table]):
    """Those of `GpuUsage`, in Arrow or in polars."""

    devices: Table
    contexts: Table
    tracks: Table
    launchers: Table
    gaps: Table
    suspects: Table


def has_shared_device(usage: GpuTables[pa.Table]) -> bool:
    """Otherwise the table `devices` only repeats `contexts`."""
    return any(count > 1 for count in usage.devices["contexts"].to_pylist())


def gpu_usage(dataset: Dataset, selection: Selection, *, group_names: bool = False) -> GpuTables[pa.Table]:
    return in_order(sums(dataset, selection, shared_devices(dataset), group_names=group_names))


def sums(
    dataset: Dataset, selection: Selection, shared: list[SharedDevice], *, group_names: bool = False
) -> GpuTables[pa.Table]:
    """The usage in a form that can be `merged` with that of other devices."""
    query = Query.of(dataset, selection)
    whole = dataset.reduce(merged, _part_usage, query, shared, "stem" if group_names else "name")
    # No task has all the work of a GPU that several files share.
    across = (device for device in shared if len(device.contexts) > 1 and dataset.asks_any(device.contexts))
    whole = _with_shared(whole, across, dataset.parts.__getitem__, query)
    for row in whole.suspects.to_pylist():
        fate = "counted as they stand" if row["counted"] else "left out of all figures"
        note(f"impossible times: {row['count']:,} GPU zones {row['problem']} (id {row['example_id']}); they are {fate}")
    return whole


def in_order(whole: GpuTables[pa.Table]) -> GpuTables[pa.Table]:
    return GpuTables(
        whole.devices.sort_by([("busy_ns", "descending"), ("name", "ascending")]),
        whole.contexts.sort_by([("busy_ns", "descending")]),
        whole.tracks.sort_by([("busy_ns", "descending")]),
        launchers.in_order(whole.launchers),
        gaps.by_host_zone(whole.gaps),
        whole.suspects,
    )


def merged(parts: list[GpuTables[pa.Table]]) -> GpuTables[pa.Table]:
    whole = GpuTables(**{name: pa.concat_tables(vars(part)[name] for part in parts) for name in vars(parts[0])})
    return replace(whole, launchers=launchers.merge(whole.launchers), gaps=gaps.merge(whole.gaps))


def _part_usage(part: Part, query: Query, shared: list[SharedDevice], key: str) -> GpuTables[pa.Table]:
    number = part.placement.number
    names = {id: device.name for device in shared for id in device.contexts.get(number, ())}
    with closing(SortedWork(part, query)) as batches, closing(Spill(HELD_BYTES)) as spill:
        contexts, tracks = activity.ContextActivity(part, spill), activity.TrackActivity(part)
        stacks, idle = launchers.Stacks(), gaps.IdleTime(part, spill)
        for work, window in batches:
            pauses = contexts.add(work)
            if work.context[0] not in names:
                idle.add(work, *pauses, window)
            tracks.add(work, window)
            stacks.add(work)
        ids, table = contexts.reported(), contexts.table(names)
        alone = ~np.isin(ids, list(names))
        usage = GpuTables(
            devices.of_own(table.filter(alone), part.contexts["host"].take(ids[alone])),
            table,
            tracks.table(),
            launchers.of_stacks(part, stacks, key),
            idle.table(ids),
            batches.suspects.table(),
        )
    return _with_shared(
        usage, (device for device in shared if list(device.contexts) == [number]), lambda _: part, query
    )


def _with_shared(
    usage: GpuTables[pa.Table], shared: Iterable[SharedDevice], part_of: Callable[[int], Part], query: Query
) -> GpuTables[pa.Table]:
    rows, idle = [usage.devices], [usage.gaps]
    for device in shared:
        row, own = devices.of_shared(device, part_of, query)
        rows.append(row)
        idle += own
    return replace(usage, devices=pa.concat_tables(rows), gaps=gaps.merge(pa.concat_tables(idle)))
