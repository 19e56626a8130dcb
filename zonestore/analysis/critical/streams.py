"""What let each piece of GPU work start: its launch, the work before it on its stream, or other work."""

import numpy as np
import pyarrow as pa

from zonestore.analysis.critical.excerpt import Excerpt
from zonestore.analysis.critical.handovers import NOBODY, Handovers, Reason
from zonestore.analysis.critical.latencies import MOMENT_NS, Delays
from zonestore.analysis.critical.lookups import Keyed, at
from zonestore.model.times import EARLIEST, LATEST
from zonestore.native.arrays import Ints, group_rows


class Streams:
    """The outermost GPU work of an excerpt. `processes` has the one that each context works for."""

    def __init__(self, excerpt: Excerpt, processes: Ints) -> None:
        self.work = work = excerpt.launched
        self.actors, self.lanes = excerpt.actors.of(work.id, work.path), excerpt.actors.lanes[work.path]
        self.launchers = np.where(
            work.launcher_id >= 0, excerpt.actors.of(work.launcher_id, work.launcher_path), NOBODY
        )
        self.processes = processes[excerpt.part.path_contexts[work.path]]
        self.ends = Keyed(self.processes, work.end_ns)
        self._launches = group_rows([work.launcher_id, pa.array(work.launch_end_ns)])[0]

    def handovers(self, edges: Handovers) -> Handovers:
        """One for each start, from whatever was ready last. `edges` may lead to any actor."""
        work, before, launched_ns = self.work, self._before(), self._launched_ns()
        stated = Keyed(edges.target, edges.released_ns).last(self.actors)
        stated_ns = at(edges.released_ns, stated, EARLIEST)
        held_ns = np.maximum(self.end_of(before), stated_ns)
        is_queued = (before >= 0) & (launched_ns <= at(work.start_ns, before))
        is_idle = (launched_ns > EARLIEST) & (held_ns <= work.launch_start_ns)
        delays = Delays.of((work.start_ns - held_ns)[is_queued], (work.start_ns - launched_ns)[is_idle])
        is_held = held_ns + delays.gap_ns >= np.minimum(launched_ns + delays.launch_ns, work.start_ns)
        other = self._unstated(held_ns, launched_ns, delays)
        causes = [
            (other >= 0, at(self.actors, other), self.end_of(other), Reason.SYNC),
            (
                is_held & (stated_ns > self.end_of(before)),
                at(edges.source, stated),
                stated_ns,
                at(edges.reason, stated),
            ),
            (is_held & (before >= 0), at(self.actors, before), self.end_of(before), Reason.STREAM),
            (launched_ns > EARLIEST, self.launchers, work.launch_end_ns, Reason.LAUNCH),
        ]
        holds, *columns = zip(*causes, strict=True)
        source, released_ns, reason = (np.select(holds, column) for column in columns)
        return Handovers.of(self.actors, work.start_ns, source, released_ns, reason).take(np.any(holds, axis=0))

    def begun(self, found: Handovers) -> Handovers:
        """By the GPU's clock, short work may not even have begun when the wait for it ends.

        The work that its stream was at then stands in for it.
        """
        work, rows = self.work, Keyed(self.actors, self.work.start_ns).last(found.source)
        is_late = at(work.start_ns, rows, EARLIEST) >= found.released_ns
        earlier = Keyed(self.lanes, work.start_ns).last(at(self.lanes, rows), found.released_ns - 1)
        released_ns = np.minimum(at(work.end_ns, np.where(is_late, earlier, -1), LATEST), found.released_ns)
        return found._replace(source=np.where(is_late, at(self.actors, earlier), found.source), released_ns=released_ns)

    def end_of(self, rows: Ints) -> Ints:
        return at(self.work.end_ns, rows, EARLIEST)

    def _before(self) -> Ints:
        """The work before each on its stream. A kernel may start a little before that one has ended."""
        work, ends = self.work, Keyed(self.lanes, self.work.end_ns)
        overlapping = ends.last(self.lanes, work.end_ns - 1)
        is_earlier = at(work.start_ns, overlapping, EARLIEST) < work.start_ns
        return np.where(is_earlier, overlapping, ends.last(self.lanes, work.start_ns))

    def _launched_ns(self) -> Ints:
        """When each was launched. Where one call launches a graph, only the first nodes wait for it."""
        work = self.work
        is_first = Keyed(self._launches, work.end_ns).last(self._launches, work.start_ns) < 0
        # A call that waits for its own work, as a blocking copy does, does not show when it issued that.
        issued_ns = np.maximum(work.launch_start_ns, work.start_ns - MOMENT_NS)
        launched_ns = np.where(work.launch_end_ns >= work.end_ns, issued_ns, work.launch_end_ns)
        return np.where(is_first & (work.launcher_id >= 0), launched_ns, EARLIEST)

    def _unstated(self, held_ns: Ints, launched_ns: Ints, delays: Delays) -> Ints:
        """For work that is late for no known reason: other work that ends just before it starts.

        Without a launch to go by, the last work to end is the best clue, however long ago that was.
        """
        starts_ns = self.work.start_ns
        other = self.ends.last(self.processes, starts_ns)
        gaps_ns = delays.longest_gaps_ns(at(self._launches, other) == self._launches)
        is_late = starts_ns > np.maximum(launched_ns + delays.longest_launch_ns, held_ns + gaps_ns)
        is_near = (starts_ns - np.maximum(gaps_ns, MOMENT_NS) < self.end_of(other)) | (launched_ns == EARLIEST)
        return np.where(is_late & is_near & (held_ns < self.end_of(other)), other, -1)
