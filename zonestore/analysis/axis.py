"""The stretch of time that a selection takes."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from zonestore.model.times import EARLIEST, LATEST
from zonestore.model.zone_event import ROLES
from zonestore.native.arrays import Ints
from zonestore.query.dataset import Dataset
from zonestore.query.part import Part
from zonestore.query.query import Query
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
        return part.zero_ns(recording) + self.since_ns


def span(dataset: Dataset, query: Query) -> Axis:
    """From the first start to the last end of the selected zones that have a duration, within the window.

    The profiler's own zones count only if there are no others, since its start can take longer than the program.
    """
    return _widest(partial(dataset.map, _span), query)


def recording_span(part: Part, recording: int, query: Query) -> Axis:
    """The same for one recording."""
    names = part.contexts["name"].filter(part.store.array("contexts", "recording") == recording).to_pylist()
    return _widest(lambda zones: [_span(part, zones)], query.having("context", "in", tuple(names)))


def _widest(spans: Callable[[Query], list[tuple[int, int]]], query: Query) -> Axis:
    for zones in (query.having("role", "in", tuple(role for role in ROLES if role != "profiler")), query):
        firsts, lasts = zip(*spans(zones), strict=True)
        if min(firsts) <= max(lasts):
            return Axis(min(firsts), max(lasts))
    return Axis(0, 0)


def timed_scan(part: Part, query: Query) -> Scan:
    scan = Scan(part, query)
    scan.paths &= part.path_timed
    return scan


def _span(part: Part, query: Query) -> tuple[int, int]:
    scan = timed_scan(part, query)
    recordings, starts, ends = (
        part.store.array("groups", name)[scan.groups] for name in ("recording", "start_ns", "end_ns")
    )
    zeros = np.array([part.zero_ns(number) for number in recordings.tolist()], np.int64)

    def extreme(promises: Ints, last: bool) -> int:
        """The least start or negated end. Groups are read from the most promising on, until none can improve it."""
        best = LATEST
        for at in np.argsort(promises, kind="stable"):
            if promises[at] >= best:
                break
            if len(rows := scan.rows(scan.groups[at])):
                times = rows.pick(rows.block.start_ns)
                time = (times + rows.durations_ns).max() if last else times.min()
                offset = int(np.clip(time, rows.window.since_ns, rows.window.until_ns) - zeros[at])
                best = min(best, -offset if last else offset)
        return best

    first = extreme(starts - zeros, last=False)
    return first, EARLIEST if first == LATEST else -extreme(zeros - ends, last=True)
