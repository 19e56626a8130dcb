"""For many names in one pass: their histograms, their durations over time, and their longest zones."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from zonestore.analysis.axis import Axis, timed_scan
from zonestore.analysis.histogram import bin_edges
from zonestore.analysis.report import _timeline
from zonestore.analysis.report.timeline import decoded
from zonestore.model.times import LATEST
from zonestore.native.arrays import Ints, contiguous, to_numpy, unique
from zonestore.query.dataset import Dataset
from zonestore.query.frames import frame_of, frame_set
from zonestore.query.lookup import locate
from zonestore.query.part import Part
from zonestore.query.query import Query
from zonestore.query.rows import Rows

BINS = 32
LONGEST = 5


@dataclass(frozen=True)
class Subjects:
    """The zones to describe: distinct values of some path columns, each with the range of its histogram."""

    keys: pa.Table
    shortest_ns: Ints
    longest_ns: Ints


@dataclass(frozen=True)
class Spreads:
    """A row for each subject. Its histogram is the one of `histogram` with `BINS` bins."""

    edges_ns: list[Ints]
    counts: list[Ints]
    # By row and slot of the axis: the zones that start in it.
    started: Ints
    mean_ns: Ints
    max_ns: Ints
    # By row and place, longest first; -1 where a row has fewer zones.
    longest_ids: Ints
    # For those zones, a row after another: `id`, `context`, `track`, `offset_ns`, `duration_ns` and `frame`.
    longest: pa.Table


def spreads(dataset: Dataset, query: Query, subjects: Subjects, axis: Axis) -> Spreads:
    ranges = zip(subjects.shortest_ns.tolist(), subjects.longest_ns.tolist(), strict=True)
    edges = [bin_edges(shortest, longest, BINS, "log") for shortest, longest in ranges]
    lower_edges = np.full((len(edges), BINS), LATEST, np.int64)
    for row, own in zip(lower_edges, edges, strict=True):
        row[: len(own) - 1] = own[:-1]

    bins, slots, longest = _empty(len(edges), axis)
    candidates = []
    for rows, more, zones in dataset.each(_spread, query, subjects, lower_edges, axis):
        bins[rows] += more.bins
        for figure, merge in (("count", np.add), ("total_ns", np.add), ("max_ns", np.maximum)):
            slots[figure][rows] = merge(slots[figure][rows], more.slots[figure])
        both = np.concatenate([longest[rows], more.longest], axis=1)
        order = np.argsort(-both["duration_ns"], axis=1, kind="stable")
        longest[rows] = np.take_along_axis(both, order[:, :LONGEST], 1)
        candidates.append(zones.filter(np.isin(to_numpy(zones["id"]), longest["id"][rows])))
    ids, zones = longest["id"], pa.concat_tables(candidates)
    zones = zones.take(pc.index_in(pa.array(ids[ids >= 0]), contiguous(zones["id"])))
    started, total, most = slots["count"], slots["total_ns"], slots["max_ns"]
    counts = [row[: len(own) - 1] for row, own in zip(bins, edges, strict=True)]
    return Spreads(edges, counts, started, (total + started // 2) // np.maximum(started, 1), most, ids, zones)


class _Tally(NamedTuple):
    """What `_timeline.spread` adds up, with a row for each subject."""

    bins: Ints
    slots: NDArray[Any]
    longest: NDArray[Any]


def _empty(rows: int, axis: Axis) -> _Tally:
    bins, slots = np.zeros((rows, BINS), np.int64), np.zeros((rows, axis.slots), _timeline.SLOT)
    return _Tally(bins, slots, np.full((rows, LONGEST), -1, _timeline.ZONE))


def _spread(
    part: Part, query: Query, subjects: Subjects, lower_edges: Ints, axis: Axis
) -> tuple[Ints, _Tally, pa.Table]:
    """The rows that occur in this part, their results, and their longest zones."""
    of_path = part.paths_among(subjects.keys)
    scan = timed_scan(part, query)
    scan.paths &= of_path >= 0
    rows = unique(of_path[scan.paths])
    row_of_path, edges = rows.searchsorted(of_path).astype(np.int32), lower_edges[rows]
    results = _empty(len(rows), axis)
    for (recording, paths, starts, durations), ids in scan.map(lambda rows: (decoded(rows), rows.ids)):
        since = axis.start_on(part, recording)
        until, ids = since + axis.length_ns, ids + part.placement.first_id
        _timeline.spread(paths, starts, durations, ids, row_of_path, edges, since, until, axis.step_ns, *results)
    return rows, results, _described(part, results.longest.ravel())


def _described(part: Part, longest: NDArray[Any]) -> pa.Table:
    """From what the loop kept of them, since they lie in nearly every row group."""
    recordings = part.store.array("contexts", "recording")[part.path_contexts]
    longest = longest[longest["id"] >= 0]
    pieces = []
    for recording in unique(recordings[longest["path"]]).tolist() or [0]:
        own = longest[recordings[longest["path"]] == recording]
        durations, ids, paths, starts = (own[name].copy() for name in ("duration_ns", "id", "path", "start_ns"))
        issued = starts.copy()
        has_frames = len(frame_set(part, recording).numbers) > 0
        for at, block, rows in locate(
            part, np.where(part.path_on_gpu[paths] & has_frames, ids - part.placement.first_id, -1)
        ):
            issued[at] = Rows(part, block, rows).issued_ns
        places = {column: part.path_column(column).take(paths) for column in ("context", "track")}
        times = {"offset_ns": starts - part.zero_ns(recording), "duration_ns": durations}
        pieces.append(pa.table({"id": ids} | places | times | {"frame": frame_of(part, recording, issued)}))
    return pa.concat_tables(pieces)
