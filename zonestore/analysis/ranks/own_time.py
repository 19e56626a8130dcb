"""How much of a rank's time is its own: all but the time in which it does nothing but communicate."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from zonestore.analysis.ranks.waits import Waits
from zonestore.model import conventions
from zonestore.model.times import EARLIEST, LATEST
from zonestore.native.arrays import Ints, Mask, run_starts, split_by
from zonestore.native.covers import Cover
from zonestore.query.frames import FrameSet
from zonestore.query.rows import Rows
from zonestore.query.scan import Scan
from zonestore.store.window import Window

# A rank idles where it is in no zone for this share of the time between two calls. Shorter gaps are part of its work.
_PARTS_OF_INTERVAL = 20


class Periods(NamedTuple):
    """A pipeline stage's selected steps, or without steps, the selected part of its recording."""

    numbers: Ints | None
    length_ns: Ints
    own_ns: Ints
    idle_ns: Ints
    # The part of that which lasts up to the end of the step.
    last_idle_ns: Ints


class OwnTime(NamedTuple):
    # For each call: the rank's own time from the start of its recording up to it, and the call's time without compute.
    before_ns: Ints
    exposed_ns: Ints
    # Only for a rank that sends or receives: for each call, how long it idled since the one before.
    idle_ns: Ints | None
    periods: Periods | None


class _Rank:
    def __init__(self, calls: np.ndarray, steps: FrameSet, is_stage: bool) -> None:
        self._steps, self._is_stage = steps, is_stage
        self._starts_ns, self._ends_ns = calls["start_ns"], calls["start_ns"] + calls["duration_ns"]
        self._calls = Cover.of(self._starts_ns, self._ends_ns)
        self._first_ns, self._last_ns = int(self._calls.starts_ns[0]), int(self._calls.ends_ns[-1])
        self._compute: list[Cover] = []
        self._busy = [self._calls]
        # For each step, when its last zone ends, or that of the GPU work which it launched.
        self._done_ns = steps.ends_ns.copy()

    def add_launched(self, issued_ns: Ints, ends_ns: Ints) -> None:
        steps = self._steps.around(issued_ns)
        np.maximum.at(self._done_ns, steps[steps >= 0], ends_ns[steps >= 0])

    def add(self, starts_ns: Ints, ends_ns: Ints, computes: Mask, occupies: Mask) -> None:
        self._first_ns, self._last_ns = min(self._first_ns, starts_ns.min()), max(self._last_ns, ends_ns.max())
        self._compute.append(Cover.of(starts_ns[computes], ends_ns[computes]).touching(self._calls))
        if self._is_stage:
            self._busy.append(self._without_short_gaps(Cover.of(starts_ns[occupies], ends_ns[occupies])))

    def result(self, window: Window, frames: Window) -> OwnTime:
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
        return OwnTime(*of_calls, idle_ns, self._periods(exposed, busy, window, frames))

    def _periods(self, exposed: Cover, busy: Cover, window: Window, frames: Window) -> Periods:
        numbers, starts_ns, ends_ns = self._steps
        if has_steps := len(numbers):
            # A step lasts until its GPU work is done, however far the CPU has run ahead.
            chosen, done_ns = frames.takes(starts_ns, ends_ns), np.maximum.accumulate(self._done_ns)
            starts_ns = np.maximum(starts_ns, np.append(EARLIEST, done_ns[:-1]))
            numbers, starts_ns, ends_ns = numbers[chosen], starts_ns[chosen], done_ns[chosen]
        else:
            starts_ns, ends_ns = np.array([self._whole()]).T
        rows, starts_ns, ends_ns = window.pieces(starts_ns, ends_ns)
        length_ns, firsts = ends_ns - starts_ns, run_starts(rows)
        last_busy_ns = np.append(EARLIEST, busy.ends_ns)[busy.starts_ns.searchsorted(ends_ns)].clip(starts_ns, ends_ns)
        times = [
            length_ns,
            *(length_ns - one.within(starts_ns, ends_ns) for one in (exposed, busy)),
            ends_ns - last_busy_ns,
        ]
        return Periods(numbers[rows[firsts]] if has_steps else None, *(np.add.reduceat(ns, firsts) for ns in times))

    def _whole(self) -> tuple[int, int]:
        """A recording may hold a long start-up or shut-down, which is no turn of the pipeline."""
        calls = self._calls
        longest_ns = int((calls.starts_ns[1:] - calls.ends_ns[:-1]).max(initial=0)) or LATEST
        return max(self._first_ns, int(calls.starts_ns[0]) - longest_ns), min(
            self._last_ns, int(calls.ends_ns[-1]) + longest_ns
        )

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
    ranks: Sequence[tuple[int, np.ndarray, FrameSet, bool]],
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

    has_stages = any(is_stage for *_, is_stage in ranks)

    def read(rows: Rows) -> tuple[Ints, Ints, Ints, Ints | None]:
        issued_ns = rows.issued_ns + part.shift_ns(rows.block.recording) if has_stages and rows.on_gpu else None
        return rows.paths, rows.starts_ns, rows.starts_ns + rows.durations_ns, issued_ns

    scan = Scan.whole(part).only(part.path_counted & part.path_timed)
    for paths, starts_ns, ends_ns, issued_ns in scan.map(read, ["frame"] * has_stages):
        of_zone = owners[part.path_contexts[paths]]
        for own in split_by(of_zone):
            if rank := found.get(int(of_zone[own[0]])):
                rank.add(starts_ns[own], ends_ns[own], computes[paths[own]], occupies[paths[own]])
                if issued_ns is not None:
                    rank.add_launched(issued_ns[own], ends_ns[own])
    results = []
    for context, rank in found.items():
        recording = int(part.store.array("contexts", "recording")[context])
        windows = selected.window(recording, on_gpu=True), selected.frame_window(recording)
        results.append(rank.result(*(window.shifted(part.shift_ns(recording)) for window in windows)))
    return results
