"""How busy each track is over time."""

from collections import Counter, defaultdict
from dataclasses import dataclass, replace

import numpy as np

from zonestore.analysis.axis import Axis, timed_scan
from zonestore.analysis.report import _timeline
from zonestore.model.times import EARLIEST
from zonestore.native.arrays import Ints, group_rows, places, to_numpy, totals_by, unique
from zonestore.query.dataset import Dataset
from zonestore.query.part import Part
from zonestore.query.query import Query
from zonestore.query.rows import Rows
from zonestore.query.scan import Scan

_LANES_WORTH_A_PASS = 2000


@dataclass(frozen=True)
class Activity:
    """The time in each slot that a track spends in zones of work, and in waits."""

    context: str
    kind: str
    track: str
    # On the selected paths, also outside the window.
    zones: int
    working_ns: Ints
    waiting_ns: Ints

    @property
    def active_ns(self) -> int:
        return int(self.working_ns.sum() + self.waiting_ns.sum())


def activity(dataset: Dataset, query: Query, axis: Axis, most: int) -> tuple[list[Activity], Counter[str]]:
    """Up to `most` threads and streams, the most active first, and for each context how many more are ever active.

    Where one has several lanes, each slot is that of the busiest.
    """

    def most_active(pieces: list[tuple[list[Activity], Counter[str]]]) -> tuple[list[Activity], Counter[str]]:
        tracks = [track for own, _ in pieces for track in own]
        contexts = np.unique([track.context for track in tracks], return_inverse=True)[1]
        active_ns = np.array([track.active_ns for track in tracks], np.int64)
        order = _in_turns(contexts, np.array([track.zones for track in tracks], np.int64), active_ns).tolist()
        kept = [tracks[at] for at in sorted(order[:most], key=lambda at: -active_ns[at])]
        return kept, sum((more for _, more in pieces), Counter(tracks[at].context for at in order[most:]))

    return dataset.reduce(most_active, _activity, query, axis, most)


def _in_turns(contexts: Ints, zones: Ints, active_ns: Ints) -> Ints:
    """The active tracks in the order in which they get a place: one of each context in turn, so that none takes all.

    Within a context, many zones count as much as much time, or tracks that each hold one long request would push out
    the main thread.
    """
    (active,) = active_ns.nonzero()
    contexts, zones, active_ns = contexts[active], zones[active], active_ns[active]

    def ranked(*keys: Ints) -> Ints:
        order = np.lexsort((-active_ns, *keys, contexts))
        return places(contexts[order])[order.argsort()]

    turns = ranked(np.minimum(ranked(), ranked(-zones)))
    return active[np.lexsort((-active_ns, turns))]


def decoded(rows: Rows) -> tuple[int, Ints, Ints, Ints]:
    """The recording, and the paths, starts on its own clock, and durations."""
    return rows.block.recording, rows.paths, rows.pick(rows.block.start_ns), rows.durations_ns


def _activity(part: Part, query: Query, axis: Axis, most: int) -> tuple[list[Activity], Counter[str]]:
    scan, lanes = timed_scan(part, query), part.store.array("paths", "lane_id")
    scan.paths &= part.paths_with("role", "work") | (part.paths_with("role", "wait") & ~part.path_on_gpu)
    row_of_lane, examples = group_rows(part.lanes.select(["track_id", "stream"]))
    zones = totals_by(row_of_lane[lanes], part.store.array("totals", "count") * scan.paths, len(examples))
    left_out = Counter[str]()
    # Slots for each of very many threads would take gigabytes, so a pass without them first finds the most active.
    if len(examples) > _LANES_WORTH_A_PASS:
        used, (totals, _) = _covered(scan, replace(axis, most_slots=1))
        active_ns = np.zeros(len(examples), np.int64)
        np.maximum.at(active_ns, row_of_lane[used], totals[:, 0])
        contexts = to_numpy(part.tracks["context_id"].take(part.lanes["track_id"].take(examples)))
        others = _in_turns(contexts, zones, active_ns)[most:]
        counts = np.bincount(contexts[others], minlength=len(part.contexts)).tolist()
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
    for (lane, own), stream, name, context in zip(
        members.items(),
        lane_rows["stream"].to_pylist(),
        tracks["name"].to_pylist(),
        part.contexts.take(tracks["context_id"]).select(["name", "kind"]).to_pylist(),
        strict=True,
    ):
        both, waiting = covered[:, np.array(own)[covered[0, own].argmax(axis=0)], np.arange(axis.slots)]
        if stream not in (None, name):
            name = stream if name == context["name"] else f"{name}: {stream}"
        result.append(
            Activity(context["name"], context["kind"], name, int(zones[row_of_lane[lane]]), both - waiting, waiting)
        )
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
        if window.pauses:
            zones, starts, ends = window.pieces(starts, starts + durations)
            paths, durations = paths[zones], ends - starts
        for rows, ends, slots in zip(channels[: 1 + waits.any()], reached, covered, strict=False):
            _timeline.cover(paths, starts, durations, rows, since, first, until, axis.step_ns, ends, slots)
    return lanes, covered
