"""How long the frames take, and which names take the time of the slowest."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from zonestore.analysis.axis import Axis, timed_scan
from zonestore.analysis.frames.marked import NO_RANK, Marked, all_of, at_percentile, longest_of_each, on_axis
from zonestore.analysis.report.names import PERCENTILES
from zonestore.native.arrays import Ints, to_arrow, to_numpy, unique
from zonestore.query.dataset import Dataset
from zonestore.query.part import Part
from zonestore.query.query import Query
from zonestore.query.rows import Rows
from zonestore.query.selection import Frames, Selection
from zonestore.query.trees import added_up
from zonestore.runtime.pool import ordered_map

_SLOWEST = 5
_CAUSES = 10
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
    median: pa.Table
    slowest: pa.Table
    # For each of the slowest: `kind`, `name`, `count`, `self_ns`, and `usual_ns` and `delta_ns` for the median frame.
    causes: list[pa.Table]


def frame_times(
    sets: Sequence[Marked], axis: Axis, in_frames: Callable[[frozenset[int]], pa.Table], most_bars: int
) -> FrameTimes | None:
    """Of the frames on the axis. `in_frames` gives the `self_times` within some of them."""
    every = all_of(sets)
    frames = on_axis(every, axis)
    if not len(frames):
        return None
    frames = longest_of_each(frames["number"], frames)
    slowest = frames[np.argsort(-frames["duration_ns"], kind="stable")[:_SLOWEST]]
    median = int(at_percentile(frames, 50)["number"])
    times = in_frames(frozenset([median, *slowest["number"].tolist()]))
    frames_a_bar = -(-len(frames) // most_bars)
    return FrameTimes(
        count=len(frames),
        off_axis=len(unique(every["number"])) - len(frames),
        recordings=len(sets),
        other_sets=max(one.other_sets for one in sets),
        percentiles_ns={share: int(at_percentile(frames, share)["duration_ns"]) for share in (*PERCENTILES, 100)},
        bars=_table(longest_of_each(np.arange(len(frames)) // frames_a_bar, frames)),
        frames_a_bar=frames_a_bar,
        median=_table(frames[frames["number"] == median]),
        slowest=_table(slowest),
        causes=[_causes(times, number, median) for number in slowest["number"].tolist()],
    )


def _table(frames: np.ndarray) -> pa.Table:
    columns = {name: frames[name].copy() for name in ("number", "offset_ns", "duration_ns")}
    return pa.table(columns | {"rank": to_arrow(frames["rank"], frames["rank"] != NO_RANK)})


def self_times(dataset: Dataset, selection: Selection, key: str, frames: Collection[int]) -> pa.Table:
    """The self time of each kind and name in each frame."""
    query = Query.of(dataset, selection.counted())
    return dataset.reduce(merge_self_times, _self_times, query, key, frames)


def merge_self_times(pieces: Sequence[pa.Table]) -> pa.Table:
    groups = pa.concat_tables(pieces).group_by(["frame", "kind", "name"], use_threads=False)
    return groups.aggregate([("count", "sum"), ("self_ns", "sum")]).rename_columns(pieces[0].column_names)


def _self_times(part: Part, query: Query, key: str, frames: Collection[int]) -> pa.Table:
    """In one pass, since the frames mostly lie in the same row groups."""
    selections = {frame: query.selection & Selection(frames=(Frames(((frame, frame),), None),)) for frame in frames}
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


def _causes(times: pa.Table, frame: int, median_frame: int) -> pa.Table:
    numbers, self_ns = to_numpy(times["frame"]), to_numpy(times["self_ns"])
    own = times.filter((numbers == frame) & (self_ns > 0)).drop_columns("frame")
    most = own.sort_by([("self_ns", "descending"), ("kind", "ascending"), ("name", "ascending")]).slice(0, _CAUSES)
    known = times.filter((numbers == median_frame) & to_numpy(pc.is_in(times["name"], most["name"]))).to_pylist()
    by_name = {(row["kind"], row["name"]): row["self_ns"] for row in known}
    usual_ns = pa.array([by_name.get((row["kind"], row["name"])) for row in most.to_pylist()], pa.int64())
    return most.append_column("usual_ns", usual_ns).append_column("delta_ns", pc.subtract(most["self_ns"], usual_ns))
