"""What each frame of a part holds: its GPU work, its time in no zone, and the name that made it slow."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from zonestore.model.zone_event import NO_ZONE, TEXT
from zonestore.native.arrays import Ints, Mask, group_rows, to_arrow, totals_by, unique
from zonestore.native.covers import Cover
from zonestore.query.frames import FrameSet, frame_set, frame_sets
from zonestore.query.part import Part
from zonestore.query.query import Query
from zonestore.query.rows import Rows
from zonestore.query.scan import Scan
from zonestore.query.selection import Selection
from zonestore.query.serving import STEP_NAMES

# So many frames' names are held at a time.
_FRAMES_A_PASS = 20_000
# So many frames show which thread runs them.
_SAMPLED_FRAMES = 200
_STEP = "(the step itself)"


class _Sums(NamedTuple):
    """Self time by the position of a frame and by a key."""

    frames: Ints
    keys: Ints
    self_ns: Ints

    @classmethod
    def of(cls, frames: Ints, keys: Ints, self_ns: Ints) -> "_Sums":
        groups, firsts = group_rows([frames, keys])
        return cls(frames[firsts], keys[firsts], totals_by(groups, self_ns, len(firsts)))


class Contents:
    """For the frames of one recording. A zone belongs to the frame in which it starts, or in which it was launched."""

    def __init__(self, part: Part, query: Query, recording: int) -> None:
        self._part, self._recording = part, recording
        self._frames = frame_set(part, recording, query.selection.frame_set)
        own = (part.store.array("contexts", "recording")[part.path_contexts] == recording) & part.path_timed
        every = Query(Selection(frame_sets=query.selection.frame_sets), query.extensions)
        self._every = Scan(part, every).only(own & ~part.paths_with("role", "profiler"))
        self._chosen = Scan(part, replace(query, selection=query.selection.without_window.counted())).only(own)
        self._examples, self._names = part.path_rows(["kind", "stem"])
        # A server's steps are named by their batches, and would each pass for a new name.
        self._steps = part.cpu_paths_named(STEP_NAMES)
        self._names = np.where(self._steps, self._names[self._steps].min(initial=len(self._examples)), self._names)
        # Frames that are zones have no time outside one.
        self._are_zones = frame_sets(part).are_zones(recording, query.selection.frame_set)
        # The lane of the frames' thread, if they are no zones and there is one.
        self.lane = None if self._are_zones else self._own_lane()

    def table(self, positions: Ints, median: int) -> pa.Table:
        """For the frames at these places in their set, which ascend. Causes are measured against one other frame."""
        usual, usual_outside_ns = self._in_frames(np.array([median]))
        usual_ns = np.zeros(len(self._examples), np.int64)
        usual_ns[usual.keys] = usual.self_ns
        passes = np.array_split(positions, -(-len(positions) // _FRAMES_A_PASS))
        table = pa.concat_tables(self._table(some, usual_ns, int(usual_outside_ns[0])) for some in passes)
        steps = frame_sets(self._part).serving_steps_in(self._recording, *self._frames.take(positions)[1:])
        return pa.table([*table.columns, *steps.columns], [*table.column_names, *steps.column_names])

    def _table(self, positions: Ints, usual_ns: Ints, usual_outside_ns: int) -> pa.Table:
        (sums, outside_ns), count = self._in_frames(positions), len(positions)
        gpu_ns = totals_by(sums.frames, sums.self_ns * self._part.path_on_gpu[self._examples[sums.keys]], count)
        gains_ns = sums.self_ns - usual_ns[sums.keys]
        order = np.lexsort((-sums.keys, gains_ns))
        gained_ns, causes = np.zeros((2, count), np.int64)
        # Of the rows of one frame, the last that is assigned stays.
        gained_ns[sums.frames[order]], causes[sums.frames[order]] = gains_ns[order], sums.keys[order]
        is_outside = (outside_ns - usual_outside_ns >= gained_ns) & (outside_ns > usual_outside_ns)
        has_gained = gained_ns > 0
        paths = self._examples[causes[has_gained]]
        names = pc.if_else(self._steps[paths], pa.scalar(_STEP, TEXT), self._part.path_column("stem").take(paths))
        names = names.take(to_arrow(np.cumsum(has_gained) - 1, has_gained))
        has_gpu = self._part.path_on_gpu[self._every.paths].any()
        return pa.table(
            {
                "outside_ns": to_arrow(outside_ns, np.full(count, self._are_zones or self.lane is not None)),
                "gpu_ns": to_arrow(gpu_ns, np.full(count, has_gpu)),
                "cause": pc.if_else(is_outside, pa.scalar(NO_ZONE, TEXT), names),
            }
        )

    def _in_frames(self, positions: Ints) -> tuple[_Sums, Ints]:
        """The self times by name, and the time in no zone."""
        frames = self._frames.take(positions)
        sums = self._sums(self._chosen, positions, self._names)
        if self.lane is None:
            return sums, np.zeros(len(positions), np.int64)

        def covered(rows: Rows) -> Cover:
            starts_ns = rows.pick(rows.block.start_ns)
            own = ~self._spans_a_frame(starts_ns, starts_ns + rows.durations_ns)
            return Cover.of(starts_ns[own], (starts_ns + rows.durations_ns)[own])

        thread = self._every.only(self._part.store.array("paths", "lane_id") == self.lane)
        zones = Cover.joined(self._near(thread, frames).map(covered))
        return sums, frames.ends_ns - frames.starts_ns - zones.within(frames.starts_ns, frames.ends_ns)

    def _sums(self, scan: Scan, positions: Ints, key_of_path: Ints) -> _Sums:
        frames, places = self._frames.take(positions), np.full(len(self._frames.numbers) + 1, -1)
        places[positions] = np.arange(len(positions))

        def read(rows: Rows) -> _Sums:
            at = places[rows.frame_positions]
            rows, at = rows.where(at >= 0), at[at >= 0]
            # A CPU zone adds no more to a frame than is left of that.
            most_ns = rows.selves_ns if rows.on_gpu else frames.ends_ns[at] - rows.pick(rows.block.start_ns)
            return _Sums.of(at, key_of_path[rows.paths], np.minimum(rows.selves_ns, most_ns))

        pieces: Iterator[_Sums] = self._near(scan, frames).map(read, ["frame"])
        return _Sums.of(*np.hstack([np.zeros((3, 0), np.int64), *map(np.stack, pieces)]))

    def _near(self, scan: Scan, frames: FrameSet) -> Scan:
        """Only of the row groups that can have a zone in these frames."""
        names = ("start_ns", "end_ns", "first_issue_ns", "last_issue_ns")
        starts_ns, ends_ns, first_issues_ns, last_issues_ns = (self._part.store.array("groups", name) for name in names)
        on_gpu, scan = self._part.group_on_gpu, scan.only(scan.paths)
        firsts_ns, lasts_ns = np.where(on_gpu, first_issues_ns, starts_ns), np.where(on_gpu, last_issues_ns, ends_ns)
        near = Cover.of(frames.starts_ns, frames.ends_ns).within(firsts_ns, lasts_ns + 1) > 0
        scan.groups = scan.groups[near[scan.groups]]
        return scan

    def _spans_a_frame(self, starts_ns: Ints, ends_ns: Ints) -> Mask:
        """Zones such as `main`, which outlast a frame at both ends, and so are none of its own."""
        following = self._frames.starts_ns.searchsorted(starts_ns, "right")
        return ends_ns > np.append(self._frames.ends_ns, np.iinfo(np.int64).max)[following]

    def _own_lane(self) -> int | None:
        """The thread that has zones in the most frames. Among equals, that which is busy longest."""
        first = max(len(self._frames.numbers) - _SAMPLED_FRAMES, 0) // 2
        sample = np.arange(len(self._frames.numbers))[first : first + _SAMPLED_FRAMES]
        lanes = self._part.store.array("paths", "lane_id")
        concurrent = np.array([one == "concurrent" for one in self._part.lanes["nesting"].to_pylist()], bool)
        sums = self._sums(self._every.only(~self._part.path_on_gpu & ~concurrent[lanes]), sample, lanes)
        candidates = unique(sums.keys)
        frames, busy_ns = (np.bincount(sums.keys, weights)[candidates] for weights in (None, sums.self_ns))
        return int(candidates[np.lexsort((busy_ns, frames))[-1]]) if len(candidates) else None
