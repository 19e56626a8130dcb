"""How long the frames of the main set take, and which names take the time of the slowest."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from zonestore.analysis.report.names import PERCENTILES
from zonestore.analysis.report.timeline import Axis, timed_scan
from zonestore.native.arrays import Ints, run_starts, to_arrow, to_numpy, unique
from zonestore.query.dataset import Dataset
from zonestore.query.frames import frame_set
from zonestore.query.part import Part
from zonestore.query.query import Query
from zonestore.query.rows import Rows
from zonestore.query.selection import Frames, Selection
from zonestore.query.trees import added_up
from zonestore.runtime.pool import ordered_map

_SLOWEST = 5
_CAUSES = 10
_PARTS_OF_FRAME = 10
_NO_RANK = -1
_NO_TIMES = np.empty((4, 0), np.int64)


@dataclass(frozen=True)
class FrameTimes:
    """Where several recordings have a frame of one number, the longest stands for all."""

    count: int
    off_axis: int
    recordings: int
    other_sets: int
    # Exact nearest-rank percentiles, by percentile; 100 is the longest.
    percentiles_ns: dict[int, int]
    # `number`, `offset_ns`, `duration_ns` and `rank` of the slowest of each run of so many frames.
    bars: pa.Table
    frames_a_bar: int
    slowest: pa.Table
    # For each of the slowest: `kind`, `name`, `count`, `self_ns`, and `usual_ns` and `delta_ns` for the median frame.
    causes: list[pa.Table]


class MainSet(NamedTuple):
    """The frames that one recording marks."""

    contexts: set[str]
    # Numbers, offsets, durations and the rank, as four rows.
    frames: Ints
    other_sets: int


def main_sets(dataset: Dataset) -> list[MainSet]:
    return [one for sets in dataset.each(_main_sets) for one in sets]


def frame_times(
    sets: Sequence[MainSet], axis: Axis, in_frames: Callable[[frozenset[int]], pa.Table], most_bars: int
) -> FrameTimes | None:
    """Of the frames on the axis. `in_frames` gives the `self_times` within some of them."""
    frames = np.concatenate([np.empty((4, 0), np.int64), *(one.frames for one in sets)], axis=1)
    marked = len(unique(frames[0]))
    frames = frames[:, (frames[1] < axis.until_ns) & (frames[1] + frames[2] > axis.since_ns)]
    # Tracy's first and last frames hold the program's start and end, and would pass for its worst hitches.
    on_axis_ns = np.minimum(frames[1] + frames[2], axis.until_ns) - np.maximum(frames[1], axis.since_ns)
    if (inside := on_axis_ns >= frames[2] // _PARTS_OF_FRAME).any():
        frames = frames[:, inside]
    if not frames.size:
        return None
    frames = frames[:, _longest_of_each(frames[0], frames[2])]
    numbers, offsets, durations, ranks = frames
    table = pa.table(
        {"number": numbers, "offset_ns": offsets, "duration_ns": durations, "rank": to_arrow(ranks, ranks != _NO_RANK)}
    )
    count, ascending = len(numbers), np.argsort(durations, kind="stable")
    at_percentile = {percentile: ascending[-(-count * percentile // 100) - 1] for percentile in (*PERCENTILES, 100)}
    slowest = np.argsort(-durations, kind="stable")[:_SLOWEST]
    median = int(numbers[at_percentile[50]])
    times = in_frames(frozenset([median, *numbers[slowest].tolist()]))
    frames_a_bar = -(-count // most_bars)
    return FrameTimes(
        count=count,
        off_axis=marked - count,
        recordings=len(sets),
        other_sets=max(one.other_sets for one in sets),
        percentiles_ns={percentile: int(durations[at]) for percentile, at in at_percentile.items()},
        bars=table.take(_longest_of_each(np.arange(count) // frames_a_bar, durations)),
        frames_a_bar=frames_a_bar,
        slowest=table.take(slowest),
        causes=[_causes(times, number, median) for number in numbers[slowest].tolist()],
    )


def self_times(dataset: Dataset, selection: Selection, key: str, frames: Collection[int]) -> pa.Table:
    """The self time of each kind and name in each frame."""
    query = Query.of(dataset, selection.counted())
    return dataset.reduce(merge_self_times, _self_times, query, key, frames)


def merge_self_times(pieces: Sequence[pa.Table]) -> pa.Table:
    groups = pa.concat_tables(pieces).group_by(["frame", "kind", "name"], use_threads=False)
    return groups.aggregate([("count", "sum"), ("self_ns", "sum")]).rename_columns(pieces[0].column_names)


def _self_times(part: Part, query: Query, key: str, frames: Collection[int]) -> pa.Table:
    """In one pass, since the frames mostly lie in the same row groups."""
    selections = {frame: query.selection & Selection(frames=(Frames(frame, frame, None),)) for frame in frames}
    scans = {frame: timed_scan(part, replace(query, selection=within)) for frame, within in selections.items()}

    def of_group(group: int) -> Ints:
        block = part.blocks[group]
        found = ((frame, scan.rows_in(block)) for frame, scan in scans.items() if group in scan.groups)
        return np.concatenate([_NO_TIMES, *(_by_path(frame, rows) for frame, rows in found if len(rows))], axis=1)

    groups = unique(np.concatenate([scan.groups for scan in scans.values()]))
    numbers, paths, counts, times = np.concatenate([_NO_TIMES, *ordered_map(of_group, groups.tolist())], axis=1)
    keys = {"kind": part.path_column("kind").take(paths), "name": part.path_column(key).take(paths)}
    return merge_self_times([pa.table({"frame": numbers} | keys | {"count": counts, "self_ns": times})])


def _by_path(frame: int, rows: Rows) -> Ints:
    """The frame, the paths, and the count and self time of each, as four rows."""
    paths, of_zone = np.unique(rows.paths, return_inverse=True)
    figures = added_up(of_zone, len(paths), np.column_stack([np.ones(len(rows), np.int64), rows.clipped_ns[1]]))
    return np.vstack([np.full(len(paths), frame), paths, figures.T])


def _main_sets(part: Part) -> list[MainSet]:
    sets = []
    contexts = part.contexts.select(["name", "recording", "rank"]).to_pylist()
    for recording in unique(part.store.array("frames", "recording")).tolist():
        own = [context for context in contexts if context["recording"] == recording]
        rank = next((context["rank"] for context in own if context["rank"] is not None), _NO_RANK)
        numbers, starts, ends = frame_set(part, recording)
        offsets = starts - Axis(0, 0).start_on(part, recording)
        names = part.store.table("frames")["set"].filter(part.store.array("frames", "recording") == recording)
        frames = np.stack([numbers, offsets, ends - starts, np.full_like(numbers, rank)])
        sets.append(MainSet({context["name"] for context in own}, frames, len(names.unique()) - 1))
    return sets


def _longest_of_each(keys: Ints, durations: Ints) -> Ints:
    order = np.lexsort((-durations, keys))
    return order[run_starts(keys[order])]


def _causes(times: pa.Table, frame: int, median_frame: int) -> pa.Table:
    numbers, self_ns = to_numpy(times["frame"]), to_numpy(times["self_ns"])
    own = times.filter((numbers == frame) & (self_ns > 0)).drop_columns("frame")
    most = own.sort_by([("self_ns", "descending"), ("kind", "ascending"), ("name", "ascending")]).slice(0, _CAUSES)
    known = times.filter((numbers == median_frame) & to_numpy(pc.is_in(times["name"], most["name"]))).to_pylist()
    by_name = {(row["kind"], row["name"]): row["self_ns"] for row in known}
    usual_ns = pa.array([by_name.get((row["kind"], row["name"])) for row in most.to_pylist()], pa.int64())
    return most.append_column("usual_ns", usual_ns).append_column("delta_ns", pc.subtract(most["self_ns"], usual_ns))
