"""How busy each GPU was, which CPU zones launched its work, and what the host did while it was idle."""

from contextlib import closing
from dataclasses import dataclass, replace
from typing import Generic, TypeVar

import pyarrow as pa

from zonestore.analysis.gpu import activity, gaps, launchers
from zonestore.analysis.gpu.work import SortedWork
from zonestore.query.dataset import Dataset
from zonestore.query.part import Part
from zonestore.query.query import Query
from zonestore.query.selection import Selection
from zonestore.runtime.notes import note
from zonestore.runtime.spill import Spill

Table = TypeVar("Table")

_HELD_BYTES = 16 << 20


@dataclass(frozen=True)
class GpuUsage(Generic[Table]):
    """The five tables of `Trace.gpu`, each with its largest row first.

    Attributes:
        contexts: Span, busy and idle time of each GPU.
        tracks: The same for each stream.
        launchers: GPU time by the names on the stacks that launched it.
        gaps: Idle time by the zone that the host was in.
        suspects: Work with times that cannot be right.
    """

    contexts: Table
    tracks: Table
    launchers: Table
    gaps: Table
    suspects: Table


def gpu_usage(dataset: Dataset, selection: Selection, *, group_names: bool = False) -> GpuUsage[pa.Table]:
    return in_order(sums(dataset, selection, group_names=group_names))


def sums(dataset: Dataset, selection: Selection, *, group_names: bool = False) -> GpuUsage[pa.Table]:
    """The usage in a form that can be `merged` with that of other GPUs."""
    whole = dataset.reduce(merged, _part_usage, Query.of(dataset, selection), "stem" if group_names else "name")
    for row in whole.suspects.to_pylist():
        fate = "counted as they stand" if row["counted"] else "left out of all figures"
        note(f"impossible times: {row['count']:,} GPU zones {row['problem']} (id {row['example_id']}); they are {fate}")
    return whole


def in_order(whole: GpuUsage[pa.Table]) -> GpuUsage[pa.Table]:
    return GpuUsage(
        whole.contexts.sort_by([("busy_ns", "descending")]),
        whole.tracks.sort_by([("busy_ns", "descending")]),
        launchers.in_order(whole.launchers),
        gaps.by_host_zone(whole.gaps),
        whole.suspects,
    )


def merged(parts: list[GpuUsage[pa.Table]]) -> GpuUsage[pa.Table]:
    whole = GpuUsage(**{name: pa.concat_tables(vars(part)[name] for part in parts) for name in vars(parts[0])})
    return replace(whole, launchers=launchers.merge(whole.launchers), gaps=gaps.merge(whole.gaps))


def _part_usage(part: Part, query: Query, key: str) -> GpuUsage[pa.Table]:
    with closing(SortedWork(part, query)) as batches, closing(Spill(_HELD_BYTES)) as spill:
        contexts, tracks = activity.ContextActivity(part, spill), activity.TrackActivity(part)
        stacks, idle = launchers.Stacks(), gaps.IdleTime(part, spill)
        for work in batches:
            idle.add(work, *contexts.add(work))
            tracks.add(work)
            stacks.add(work)
        return GpuUsage(
            contexts.table(),
            tracks.table(),
            launchers.of_stacks(part, stacks, key),
            idle.table(contexts.reported()),
            batches.suspects.table(),
        )
