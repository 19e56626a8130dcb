"""What let each piece of GPU work start: its launch, the work before it on its stream, or other work."""

import numpy as np
import pyarrow as pa

from zonestore.analysis.critical.excerpt import Excerpt, Keyed
from zonestore.analysis.critical.handovers import NOBODY, PROMPT_NS, Handovers, Reason
from zonestore.model.times import EARLIEST, LATEST
from zonestore.native.arrays import Ints, group_rows, median

# Queued kernels follow each other within this time.
_BACK_TO_BACK_NS = 10_000
# An idle stream starts a kernel within this time of the return of its launch.
_LAUNCH_DELAY_NS = 30_000


class Streams:
    """The outermost GPU work of an excerpt. `processes` has the one that each context works for."""

    def __init__(self, excerpt: Excerpt, processes: Ints) -> None:
        self.work = work = excerpt.launched
        self.actors, self.lanes = excerpt.actors.of(work.id, work.path), excerpt.actors.lanes[work.path]
        self.processes = processes[excerpt.part.path_contexts[work.path]]
        self.ends = Keyed(self.processes, work.end_ns)
        self._launchers = np.where(
            work.launcher_id >= 0, excerpt.actors.of(work.launcher_id, work.launcher_path), NOBODY
        )

    def handovers(self, edges: Handovers) -> Handovers:
        """One for each start, from whatever was ready last. `edges` may lead to any actor."""
        work, before = self.work, self._before()
        stated = self._last_of(edges)
        stated_ns = np.append(edges.released_ns, EARLIEST)[stated]
        held_ns, launched_ns = np.maximum(self.end_of(before), stated_ns), self._launched_ns()
        gap_ns, delay_ns = self._usual_delays_ns(before, held_ns, launched_ns)
        is_held = np.minimum(held_ns + gap_ns, work.start_ns) >= np.minimum(launched_ns + delay_ns, work.start_ns)

        # Work that is late for no known reason, and starts just as other work ends, has waited for that. Without a
        # launch to go by, the last work to end is the best clue, however long ago that was.
        other = self.ends.last(self.processes, work.start_ns)
        is_late = work.start_ns > np.maximum(launched_ns + _LAUNCH_DELAY_NS, held_ns + _BACK_TO_BACK_NS)
        is_near = (work.start_ns - PROMPT_NS < self.end_of(other)) | (launched_ns == EARLIEST)
        follows = is_late & is_near & (held_ns < self.end_of(other))
        is_stated = is_held & (stated_ns > self.end_of(before))
        causes = [
            (follows, self.actors[other], self.end_of(other), Reason.SYNC),
            (is_stated, np.append(edges.source, NOBODY)[stated], stated_ns, np.append(edges.reason, 0)[stated]),
            (is_held & (before >= 0), self.actors[before], self.end_of(before), Reason.STREAM),
            (launched_ns > EARLIEST, self._launchers, work.launch_end_ns, Reason.LAUNCH),
        ]
        holds, *columns = zip(*causes, strict=True)
        source, released_ns, reason = (np.select(holds, column, NOBODY) for column in columns)
        return Handovers.of(self.actors, work.start_ns, source, released_ns, reason).take(reason != NOBODY)

    def begun(self, found: Handovers) -> Handovers:
        """By the GPU's clock, short work may not even have begun when the wait for it ends.

        The work that its stream was at then stands in for it.
        """
        work = self.work
        rows = Keyed(self.actors, work.start_ns).last(found.source, np.full(len(found.source), LATEST))
        late = np.flatnonzero(np.append(work.start_ns, EARLIEST)[rows] >= found.released_ns)
        earlier = Keyed(self.lanes, work.start_ns).last(self.lanes[rows[late]], found.released_ns[late] - 1)
        found = found._replace(source=found.source.copy(), released_ns=found.released_ns.copy())
        found.source[late] = np.where(earlier >= 0, self.actors[earlier], NOBODY)
        found.released_ns[late] = np.minimum(np.append(work.end_ns, LATEST)[earlier], found.released_ns[late])
        return found

    def end_of(self, rows: Ints) -> Ints:
        return np.append(self.work.end_ns, EARLIEST)[rows]

    def _last_of(self, edges: Handovers) -> Ints:
        return Keyed(edges.target, edges.released_ns).last(self.actors, np.full(len(self.actors), LATEST))

    def _before(self) -> Ints:
        """The work before each on its stream, or -1. A kernel may start a little before that one has ended."""
        work, ends = self.work, Keyed(self.lanes, self.work.end_ns)
        overlapping = ends.last(self.lanes, work.end_ns - 1)
        is_earlier = np.append(work.start_ns, EARLIEST)[overlapping] < work.start_ns
        return np.where(is_earlier, overlapping, ends.last(self.lanes, work.start_ns))

    def _launched_ns(self) -> Ints:
        """When each was launched. Where one call launches a graph, only the first nodes wait for it."""
        work = self.work
        launches = group_rows([work.launcher_id, pa.array(work.launch_end_ns)])[0]
        is_first = Keyed(launches, work.end_ns).last(launches, work.start_ns) < 0
        # A call that waits for its own work, as a blocking copy does, does not show when it issued that.
        issued_ns = np.maximum(work.launch_start_ns, work.start_ns - PROMPT_NS)
        launched_ns = np.where(work.launch_end_ns >= work.end_ns, issued_ns, work.launch_end_ns)
        return np.where(is_first & (work.launcher_id >= 0), launched_ns, EARLIEST)

    def _usual_delays_ns(self, before: Ints, held_ns: Ints, launched_ns: Ints) -> tuple[int, int]:
        """How long after the work before it queued work starts, and other work after its launch."""
        work = self.work
        gaps_ns = (work.start_ns - held_ns)[(before >= 0) & (launched_ns <= work.start_ns[before])]
        delays_ns = (work.start_ns - launched_ns)[(launched_ns > EARLIEST) & (held_ns <= work.launch_start_ns)]
        usual = gaps_ns[gaps_ns <= _BACK_TO_BACK_NS], delays_ns[np.abs(delays_ns) <= _LAUNCH_DELAY_NS]
        gap_ns, delay_ns = (median(own) if len(own) else 0 for own in usual)
        return gap_ns, delay_ns
