"""The stretch of time that a selection takes, and how busy each track is over it."""

from dataclasses import dataclass

import numpy as np

from zonestore.analysis.report import _timeline
from zonestore.model.times import EARLIEST, LATEST
from zonestore.model.zone_event import ROLES
from zonestore.native.arrays import Ints
from zonestore.query.dataset import Dataset
from zonestore.query.part import Part
from zonestore.query.query import Query
from zonestore.query.rows import Rows
from zonestore.query.scan import Scan


@dataclass(frozen=True)
class Axis:
    """A stretch of time from the trace's origin, cut into equal slots. Only the last may be shorter."""

    since_ns: int
    until_ns: int
    most_slots: int = 1

    @property
    def length_ns(self) -> int:
        return self.until_ns - self.since_ns

    @property
    def step_ns(self) -> int:
        return max(-(-self.length_ns // self.most_slots), 1)

    @property
    def slots(self) -> int:
        return max(-(-self.length_ns // self.step_ns), 1)

    @property
    def slot_lengths_ns(self) -> Ints:
        ends = np.minimum(np.arange(self.slots + 1) * self.step_ns, self.length_ns)
        return np.maximum(np.diff(ends), 1)

    def start_on(self, part: Part, recording: int) -> int:
        """Where the axis starts on a recording's own clock."""
        return part.placement.origin_ns - part.shift_ns(recording) + self.since_ns


@dataclass(frozen=True)
class Activity:
    """The time in each slot that a track spends in zones of work, and in waits."""

    context: str
    kind: str
    track: str
    working_ns: Ints
    waiting_ns: Ints

    @property
    def active_ns(self) -> int:
        return int(self.working_ns.sum() + self.waiting_ns.sum())


def span(dataset: Dataset, query: Query) -> Axis:
    """From the first start to the last end of the selected zones that have a duration, within the window.

    The profiler's own zones count only if there are no others, since its start can take longer than the program.
    """
    for zones in (query.having("role", "in", tuple(role for role in ROLES if role != "profiler")), query):
        firsts, lasts = zip(*dataset.map(_span, zones), strict=True)
        if min(firsts) <= max(lasts):
            return Axis(min(firsts), max(lasts))
    return Axis(0, 0)


def activity(dataset: Dataset, query: Query, axis: Axis) -> list[Activity]:
    """Each thread and stream that is ever active. Where it has several lanes, each slot is that of the busiest."""
    return [track for tracks in dataset.each(_activity, query, axis) for track in tracks]


def timed_scan(part: Part, query: Query) -> Scan:
    scan = Scan(part, query)
    scan.paths &= part.path_timed
    return scan


def decoded(rows: Rows) -> tuple[int, Ints, Ints, Ints]:
    """The recording, and the paths, starts on its own clock, and durations."""
    return rows.block.recording, rows.paths, rows.pick(rows.block.start_ns), rows.durations_ns


def _span(part: Part, query: Query) -> tuple[int, int]:
    scan = timed_scan(part, query)
    recordings, starts, ends = (
        part.store.array("groups", name)[scan.groups] for name in ("recording", "start_ns", "end_ns")
    )
    zeros = np.array([Axis(0, 0).start_on(part, number) for number in recordings.tolist()], np.int64)

    def extreme(promises: Ints, last: bool) -> int:
        """The least start or negated end. Groups are read from the most promising on, until none can improve it."""
        best = LATEST
        for at in np.argsort(promises, kind="stable"):
            if promises[at] >= best:
                break
            if len(rows := scan.rows(scan.groups[at])):
                times = rows.pick(rows.block.start_ns)
                time = (times + rows.durations_ns).max() if last else times.min()
                offset = int(np.clip(time, *rows.window) - zeros[at])
                best = min(best, -offset if last else offset)
        return best

    first = extreme(starts - zeros, last=False)
    return first, EARLIEST if first == LATEST else -extreme(zeros - ends, last=True)


def _activity(part: Part, query: Query, axis: Axis) -> list[Activity]:
    scan = timed_scan(part, query)
    waits = part.paths_with("role", "wait") & ~part.path_on_gpu
    scan.paths &= part.paths_with("role", "work") | waits
    lanes, row_of_path = np.unique(np.where(scan.paths, part.store.array("paths", "lane_id"), -1), return_inverse=True)
    # A wait is usually within a zone of work, so work is what both cover less what the waits cover.
    channels = [np.where(mask, row_of_path, -1).astype(np.int32) for mask in (scan.paths, waits)]
    reached = np.full((2, len(lanes)), EARLIEST, np.int64)
    covered = np.zeros((2, len(lanes), axis.slots), np.int64)
    for recording, paths, starts, durations in scan.map(decoded):
        since = axis.start_on(part, recording)
        window = scan.window(recording, on_gpu=part.path_on_gpu[paths[0]])
        until = min(since + axis.length_ns, window.until_ns)
        first = max(since, window.since_ns)
        for rows, ends, slots in zip(channels[: 1 + waits.any()], reached, covered, strict=False):
            _timeline.cover(paths, starts, durations, rows, since, first, until, axis.step_ns, ends, slots)

    streams: dict[tuple[int, str | None], list[int]] = {}
    active = np.flatnonzero(covered[0].any(axis=1))
    for row, lane in zip(active.tolist(), part.lanes.take(lanes[active]).to_pylist(), strict=True):
        streams.setdefault((lane["track_id"], lane["stream"]), []).append(row)
    tracks, contexts = part.tracks.to_pylist(), part.contexts.to_pylist()
    result = []
    for (track_id, stream), members in streams.items():
        busiest = np.array(members)[covered[0, members].argmax(axis=0)]
        both, waiting = covered[:, busiest, np.arange(axis.slots)]
        track = tracks[track_id]
        context = contexts[track["context_id"]]
        name = track["name"]
        if stream not in (None, name):
            name = stream if name == context["name"] else f"{name}: {stream}"
        result.append(Activity(context["name"], context["kind"], name, both - waiting, waiting))
    return result
