"""The time that a path is to tile, and the actor on which it ends."""

from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from zonestore.analysis.axis import recording_span, span
from zonestore.analysis.critical.excerpt import Actors, Excerpt
from zonestore.analysis.critical.waits import WaitingCalls
from zonestore.analysis.frames.contents import Contents
from zonestore.model import conventions
from zonestore.model.times import EARLIEST, LATEST
from zonestore.native.arrays import Ints, Mask, unique
from zonestore.query.autograd import Autograd
from zonestore.query.dataset import Dataset
from zonestore.query.hosts import OF_CONTEXT, chosen_contexts
from zonestore.query.part import Part
from zonestore.query.query import Query
from zonestore.query.scan import Scan
from zonestore.query.selection import Selection
from zonestore.query.serving import STEP_NAMES
from zonestore.store.window import Window

# These filters choose among the threads and streams on which the path may end.
_OF_ACTOR = (*OF_CONTEXT, "track")
_TIMES_LESS_BUSY = 100


class _Candidate(NamedTuple):
    # The candidate with the highest is taken.
    score: int
    part: int
    recording: int
    # On the trace's clock.
    window: Window


class Ending:
    """Of all recordings, it takes the one on which the frames last longest, or else the one that works last."""

    def __init__(self, dataset: Dataset, query: Query) -> None:
        selection = query.selection
        conditions = tuple(test for test in selection.conditions if test.column in _OF_ACTOR)
        self._query = replace(query, selection=replace(selection.only_window, conditions=conditions))
        parts = sorted({part for part, _ in chosen_contexts(dataset, selection)})
        found = (one for own in dataset.each(_candidates, self._query, among=parts) for one in own)
        best = max(found, key=lambda one: one.score, default=_Candidate(0, 0, 0, Window(0, 0)))
        self.part, self._recording = dataset.parts[best.part], best.recording
        whole = span(dataset, replace(query, selection=Selection(conditions)))
        since_ns, until_ns = (dataset.origin_ns + offset for offset in (whole.since_ns, whole.until_ns))
        if selection.frames:
            since_ns, until_ns = EARLIEST, LATEST
        # The profiler's own zones may begin the trace, and a window that is asked for takes that time too.
        stretches = (
            best.window & Window(min(since_ns, dataset.origin_ns) if selection.since_ns else since_ns, until_ns)
        ).stretches
        self.stretches = [
            (since_ns, until_ns)
            for since_ns, until_ns in zip(stretches.starts_ns.tolist(), stretches.ends_ns.tolist(), strict=True)
            if since_ns < until_ns
        ]

    def actor(self, excerpt: Excerpt, since_ns: int, until_ns: int) -> tuple[int, int] | None:
        """With the time from which to go back. That is later than `until_ns` if a wait may be under way."""
        zones = excerpt.on(self._paths)
        taken = (zones.start_ns < until_ns) & (zones.end_ns > since_ns)
        if (marks := taken & self._markers[zones.path] & (zones.end_ns == until_ns)).any():
            return int(zones.actor[marks][0]), until_ns
        if self._frame_thread is not None:
            return self._frame_thread, until_ns
        taken &= self._may_end[zones.path] if self._may_end[zones.path[taken]].any() else True
        if not taken.any():
            return None
        paths, starts_ns, ends_ns = zones.path[taken], zones.start_ns[taken], zones.end_ns[taken]
        # A zone that outlasts the window, or never ends, says little unless its thread runs the program.
        tells = ((starts_ns >= since_ns) | (ends_ns <= until_ns) | self._drives[paths]) & (ends_ns < LATEST)
        best = np.lexsort((self._precedence[paths], np.minimum(ends_ns, until_ns), tells))[-1]
        actor = zones.actor[taken][best]
        running = np.flatnonzero((zones.actor == actor) & (zones.start_ns < until_ns) & (zones.end_ns >= until_ns))[-1:]
        return int(actor), int(zones.end_ns[running][self._may_wait[zones.path[running]]].max(initial=until_ns))

    @cached_property
    def _paths(self) -> Mask:
        part = self.part
        own = part.store.array("contexts", "recording")[part.path_contexts] == self._recording
        return Scan(part, self._query).paths & own & ~part.paths_with("role", "profiler")

    @cached_property
    def _markers(self) -> Mask:
        """The zones that are the frames, or make the window."""
        part, selection = self.part, self._query.selection
        names = [name for names in selection.during for name in names]
        if not selection.frames:
            return part.paths_called(names)
        names += [frames.set for frames in selection.frames if frames.set is not None]
        return part.paths_called(names) | part.cpu_paths(conventions.steps) | part.cpu_paths_named(STEP_NAMES)

    @cached_property
    def _frame_thread(self) -> int | None:
        if not self._query.selection.frames:
            return None
        lane = Contents(self.part, self._query, self._recording).lane
        return lane if lane in self._lanes[self._paths] else None

    @cached_property
    def _lanes(self) -> Ints:
        return self.part.store.array("paths", "lane_id")

    @cached_property
    def _may_end(self) -> Mask:
        """Not on a background thread, such as a watchdog, which may well be the last to do anything."""
        part, on_thread = self.part, self.part.shared(Actors).on_thread
        works = part.path_counted & ~part.path_idles
        busy_ns = np.bincount(self._lanes, part.store.array("totals", "self_ns") * works)[self._lanes]
        matters = self._drives | (busy_ns * _TIMES_LESS_BUSY >= busy_ns[on_thread & self._paths].max(initial=0))
        return works & ((on_thread & matters) | part.path_on_gpu)

    @cached_property
    def _drives(self) -> Mask:
        return np.isin(self._lanes, self._lanes[self.part.cpu_paths(conventions.driving)])

    @cached_property
    def _precedence(self) -> Ints:
        """Among those that run to the end: autograd, for which its caller waits; the busiest thread; GPU work."""
        part = self.part
        sizes = np.bincount(self._lanes, part.store.array("totals", "count"))[self._lanes]
        order = np.lexsort((sizes, self._drives, part.shared(Autograd).thread_paths, ~part.path_on_gpu))
        return np.argsort(order)

    @cached_property
    def _may_wait(self) -> Mask:
        part = self.part
        is_innermost = ~np.isin(np.arange(len(self._lanes)), part.path_parents)
        return (is_innermost | part.shared(WaitingCalls).possible) & part.path_timed


def _candidates(part: Part, query: Query) -> list[_Candidate]:
    scan, found = Scan(part, query), []
    for recording in unique(part.store.array("contexts", "recording")[part.path_contexts[scan.paths]]).tolist():
        window = scan.window(recording).shifted(part.shift_ns(recording))
        if query.selection.frames or query.selection.during:
            score = int((window.stretches.ends_ns - window.stretches.starts_ns).sum())
        else:
            score = recording_span(part, recording, query).until_ns
        found.append(_Candidate(score, part.placement.number, recording, window))
    return found
