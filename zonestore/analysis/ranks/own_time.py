"""How much of a rank's time is its own: all but the time in which it does nothing but communicate."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from zonestore.analysis.ranks.covers import Cover
from zonestore.analysis.ranks.waits import Waits
from zonestore.model import conventions
from zonestore.model.times import EARLIEST, LATEST
from zonestore.native.arrays import Ints, Mask, split_by
from zonestore.query.query import Query
from zonestore.query.rows import Rows
from zonestore.query.scan import Scan
from zonestore.query.selection import Selection

# A rank idles where it is in no zone for this share of the time between two calls. Shorter gaps are part of its work.
_PARTS_OF_INTERVAL = 20


class Steps(NamedTuple):
    numbers: Ints
    starts_ns: Ints
    ends_ns: Ints


class Periods(NamedTuple):
    """A pipeline stage's selected steps, or without steps, the selected part of its recording."""

    numbers: Ints | None
    length_ns: Ints
    own_ns: Ints
    idle_ns: Ints


class OwnTime(NamedTuple):
    # For each call: the rank's own time from the start of its recording up to it, and the call's time without compute.
    before_ns: Ints
    exposed_ns: Ints
    # Only for a rank that sends or receives: for each call, how long it idled since the one before.
    idle_ns: Ints | None
    periods: Periods | None


class _Rank:
    def __init__(self, calls: np.ndarray, steps: Steps, is_stage: bool) -> None:
        self._steps, self._is_stage = steps, is_stage
        self._starts_ns, self._ends_ns = calls["start_ns"], calls["start_ns"] + calls["duration_ns"]
        self._calls = Cover.of(self._starts_ns, self._ends_ns)
        self._first_ns, self._last_ns = int(self._calls.starts_ns[0]), int(self._calls.ends_ns[-1])
        self._compute: list[Cover] = []
        self._busy = [self._calls]

    def add(self, starts_ns: Ints, ends_ns: Ints, computes: Mask, occupies: Mask) -> None:
        self._first_ns, self._last_ns = min(self._first_ns, starts_ns.min()), max(self._last_ns, ends_ns.max())
        self._compute.append(Cover.of(starts_ns[computes], ends_ns[computes]).touching(self._calls))
        if self._is_stage:
            self._busy.append(self._without_short_gaps(Cover.of(starts_ns[occupies], ends_ns[occupies])))

    def result(self, since_ns: int, until_ns: int) -> OwnTime:
        exposed = self._calls.without(Cover.joined(self._compute))
        # What precedes the first step is the profiler's start.
        first_ns = max(self._first_ns, self._steps.starts_ns.min(initial=LATEST) if len(self._steps[0]) else EARLIEST)
        before_ns = self._starts_ns - min(first_ns, self._calls.starts_ns[0]) - exposed.before(self._starts_ns)
        of_calls = before_ns, exposed.within(self._starts_ns, self._ends_ns)
        if not self._is_stage:
            return OwnTime(*of_calls, None, None)
        busy = self._without_short_gaps(Cover.joined(self._busy))
        ends_ns = np.append(self._first_ns, self._calls.ends_ns)
        previous_ns = ends_ns[self._calls.ends_ns.searchsorted(self._starts_ns, "right")]
        idle_ns = self._starts_ns - previous_ns - busy.within(previous_ns, self._starts_ns)
        numbers, starts_ns, ends_ns = self._periods()
        starts_ns, ends_ns = (times.clip(since_ns, max(since_ns, until_ns)) for times in (starts_ns, ends_ns))
        kept, length_ns = ends_ns > starts_ns, ends_ns - starts_ns
        times = length_ns, length_ns - exposed.within(starts_ns, ends_ns), length_ns - busy.within(starts_ns, ends_ns)
        periods = Periods(None if numbers is None else numbers[kept], *(column[kept] for column in times))
        return OwnTime(*of_calls, idle_ns, periods)

    def _periods(self) -> tuple[Ints | None, Ints, Ints]:
        if len(self._steps.numbers):
            return self._steps
        # A recording may hold a long start-up or shut-down, which is no turn of the pipeline.
        calls = self._calls
        longest_ns = (calls.starts_ns[1:] - calls.ends_ns[:-1]).max(initial=0) or LATEST
        first_ns = max(self._first_ns, int(calls.starts_ns[0]) - int(longest_ns))
        return None, np.array([first_ns]), np.array([min(self._last_ns, int(calls.ends_ns[-1]) + int(longest_ns))])

    def _without_short_gaps(self, cover: Cover) -> Cover:
        """A gap is measured against the interval between calls in which it starts."""
        calls, since_ns = self._calls, cover.ends_ns[:-1]
        intervals_ns = np.concatenate([[0], calls.starts_ns[1:] - calls.ends_ns[:-1], [0]])
        intervals_ns[[0, -1]] = intervals_ns.max()
        least_ns = intervals_ns[calls.starts_ns.searchsorted(since_ns, "right")] // _PARTS_OF_INTERVAL
        return cover.keeping_gaps(cover.starts_ns[1:] - since_ns >= least_ns)


def own_times(
    selected: Scan,
    owners: Ints,
    ranks: Sequence[tuple[int, np.ndarray, Steps, bool]],
    calls: Mask,
    passing: Mask,
) -> list[OwnTime]:
    """Each rank comes as its context, its calls, its steps, and whether it sends or receives.

    `calls` are the paths of the calls, and `passing` those of the sends and receives and of their launchers.
    """
    part = selected.part
    waits = part.shared(Waits)
    found = {context: _Rank(*facts) for context, *facts in ranks}  # type: ignore[arg-type]
    computes = waits.compute() & ~calls
    # A step, or a zone around the whole exchange, also holds the time in which the rank has nothing to do.
    occupies = ~waits.around(passing) & ~part.cpu_paths(conventions.steps)

    def read(rows: Rows) -> tuple[Ints, Ints, Ints]:
        return rows.paths, rows.starts_ns, rows.starts_ns + rows.durations_ns

    scan = Scan(part, Query(Selection(), part.store.extensions)).only(part.path_counted & part.path_timed)
    for paths, starts_ns, ends_ns in scan.map(read):
        of_zone = owners[part.path_contexts[paths]]
        for own in split_by(of_zone):
            if rank := found.get(int(of_zone[own[0]])):
                rank.add(starts_ns[own], ends_ns[own], computes[paths[own]], occupies[paths[own]])
    recordings = part.store.array("contexts", "recording")[list(found)].tolist()
    windows = ([time + part.shift_ns(one) for time in selected.window(one)] for one in recordings)
    return [rank.result(*window) for rank, window in zip(found.values(), windows, strict=True)]
