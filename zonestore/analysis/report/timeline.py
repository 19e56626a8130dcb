"""The stretch of time that a selection takes, and how busy each track is over it."""

from collections import Counter, defaultdict
from dataclasses import dataclass, replace

import numpy as np

from zonestore.analysis.report import _timeline
from zonestore.model.times import EARLIEST, LATEST
from zonestore.model.zone_event import ROLES
from zonestore.native.arrays import Ints, group_rows, to_numpy, unique
from zonestore.query.dataset import Dataset
from zonestore.query.part import Part
from zonestore.query.query import Query
from zonestore.query.rows import Rows
from zonestore.query.scan import Scan

_LANES_WORTH_A_PASS = 2000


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


def activity(dataset: Dataset, query: Query, axis: Axis, most: int) -> tuple[list[Activity], Counter[str]]:
    """The most active threads and streams in descending order, and for each context how many more are ever active.

    Where one has several lanes, each slot is that of the busiest.
    """

    def most_active(pieces: list[tuple[list[Activity], Counter[str]]]) -> tuple[list[Activity], Counter[str]]:
        tracks = sorted((track for own, _ in pieces for track in own), key=lambda track: -track.active_ns)
        return tracks[:most], sum((more for _, more in pieces), Counter(track.context for track in tracks[most:]))

    return dataset.reduce(most_active, _activity, query, axis, most)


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


def _activity(part: Part, query: Query, axis: Axis, most: int) -> tuple[list[Activity], Counter[str]]:
    scan, lanes = timed_scan(part, query), part.store.array("paths", "lane_id")
    scan.paths &= part.paths_with("role", "work") | (part.paths_with("role", "wait") & ~part.path_on_gpu)
    row_of_lane, examples = group_rows(part.lanes.select(["track_id", "stream"]))
    left_out = Counter[str]()
    # Slots for each of very many threads would take gigabytes, so a pass without them first finds the most active.
    if len(examples) > _LANES_WORTH_A_PASS:
        used, (totals, _) = _covered(scan, replace(axis, most_slots=1))
        active_ns = np.zeros(len(examples), np.int64)
        np.maximum.at(active_ns, row_of_lane[used], totals[:, 0])
        others = np.argsort(-active_ns, kind="stable")[most : np.count_nonzero(active_ns)]
        contexts = to_numpy(part.tracks["context_id"].take(part.lanes["track_id"].take(examples[others])))
        counts = np.bincount(contexts, minlength=len(part.contexts)).tolist()
        left_out.update(dict(zip(part.contexts["name"].to_pylist(), counts, strict=True)))
        active_ns[others] = 0
        scan = scan.only(active_ns[row_of_lane[lanes]] > 0)
    used, covered = _covered(scan, axis)
    members: defaultdict[int, list[int]] = defaultdict(list)
    for at in np.flatnonzero(covered[0].any(axis=1)).tolist():
        members[int(examples[row_of_lane[used[at]]])].append(at)
    lane_rows = part.lanes.take(np.array(list(members), np.int64))
    tracks = part.tracks.take(lane_rows["track_id"])
    result = []
    for own, stream, name, context in zip(
        members.values(),
        lane_rows["stream"].to_pylist(),
        tracks["name"].to_pylist(),
        part.contexts.take(tracks["context_id"]).select(["name", "kind"]).to_pylist(),
        strict=True,
    ):
        both, waiting = covered[:, np.array(own)[covered[0, own].argmax(axis=0)], np.arange(axis.slots)]
        if stream not in (None, name):
            name = stream if name == context["name"] else f"{name}: {stream}"
        result.append(Activity(context["name"], context["kind"], name, both - waiting, waiting))
    return result, left_out


def _covered(scan: Scan, axis: Axis) -> tuple[Ints, Ints]:
    """The lanes of a scan, and by lane and slot the time that all zones cover, and that the waits among them cover."""
    part, of_path = scan.part, scan.part.store.array("paths", "lane_id")
    lanes, waits = unique(of_path[scan.paths]), part.paths_with("role", "wait") & scan.paths
    channels = [np.where(mask, lanes.searchsorted(of_path), -1).astype(np.int32) for mask in (scan.paths, waits)]
    reached = np.full((2, len(lanes)), EARLIEST, np.int64)
    covered = np.zeros((2, len(lanes), axis.slots), np.int64)
    for recording, paths, starts, durations in scan.map(decoded):
        since = axis.start_on(part, recording)
        window = scan.window(recording, on_gpu=part.path_on_gpu[paths[0]])
        until = min(since + axis.length_ns, window.until_ns)
        first = max(since, window.since_ns)
        for rows, ends, slots in zip(channels[: 1 + waits.any()], reached, covered, strict=False):
            _timeline.cover(paths, starts, durations, rows, since, first, until, axis.step_ns, ends, slots)
    return lanes, covered
