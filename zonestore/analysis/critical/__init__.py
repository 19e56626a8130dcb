"""The critical path: the chain of zones that decides how long a frame or a window lasts.

It is followed from its end back in time. It stays on an actor until it comes to a moment at which that actor had
waited for another, and goes on with that one.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from zonestore.analysis.axis import span
from zonestore.analysis.critical import _walk
from zonestore.analysis.critical.ending import Ending
from zonestore.analysis.critical.graph import Graph, Graphs
from zonestore.analysis.critical.handovers import NOBODY, Reason
from zonestore.analysis.critical.ranks import Crossings, crossings
from zonestore.analysis.critical.segments import SEGMENT, Segments, zone_reasons
from zonestore.native.arrays import Ints
from zonestore.query.dataset import Dataset
from zonestore.query.filters import select
from zonestore.query.query import Query
from zonestore.query.selection import Selection
from zonestore.runtime.notes import note
from zonestore.runtime.spill import Spill

# Of segments, before they are spilled.
HELD_BYTES = 32 << 20
_SUMS = {"by_name": ("kind", "name"), "by_reason": ("kind", "reason"), "by_track": ("context", "track", "rank")}


class PathSums(NamedTuple):
    length_ns: int
    # The path's time by name, by reason and by track.
    tables: dict[str, pa.Table]


def critical_path(
    dataset: Dataset, selection: Selection, spill: Spill | None = None, *, group_names: bool = False
) -> tuple[PathSums, Segments]:
    """The segments are kept only if there is a `spill` for them to wait in."""
    query = Query.of(dataset, selection)
    ending, graphs = Ending(dataset, query), Graphs(dataset, crossings(dataset, query))
    segments = Segments(dataset, query, spill, "stem" if group_names else "name")
    for since_ns, until_ns in reversed(ending.stretches):
        _Follower(graphs, segments, ending, since_ns, until_ns).follow()
    sums = segments.finish()
    if selection.frames and ending.stretches:
        _note_late_work(dataset, query, *ending.stretches[-1])
    length_ns = sum(until_ns - since_ns for since_ns, until_ns in ending.stretches)
    return PathSums(length_ns, {name: _added_up(sums, keys) for name, keys in _SUMS.items()}), segments


def _note_late_work(dataset: Dataset, query: Query, since_ns: int, until_ns: int) -> None:
    """The path is right about the frame's own length, but that is not what a user whose CPU runs ahead is after."""
    launched = replace(query, selection=Selection(frames=query.selection.frames) & select(kind="gpu", role="work"))
    work, end_ns = span(dataset, launched), until_ns - dataset.origin_ns
    if work.length_ns and work.until_ns - end_ns > until_ns - since_ns:
        window = f"--since {since_ns - dataset.origin_ns}ns --until {work.until_ns}ns"
        note(
            "the CPU runs ahead, so this frame's GPU work ends long after it and is not on its path. "
            f"To follow that work, give {window}, and the GPU's name as --context"
        )


def _added_up(segments: pa.Table, keys: tuple[str, ...]) -> pa.Table:
    sums = segments.group_by(keys, use_threads=False).aggregate([("duration_ns", "sum")])
    order = [("critical_ns", "descending"), *((key, "ascending") for key in keys)]
    return sums.rename_columns({"duration_ns_sum": "critical_ns"}).sort_by(order)


class _Follower:
    """Follows the path through one stretch of the window."""

    def __init__(self, graphs: Graphs, segments: Segments, ending: Ending, since_ns: int, until_ns: int) -> None:
        self._graphs, self._segments, self._ending = graphs, segments, ending
        self._since_ns, self._until_ns = since_ns, until_ns
        # Where the path is. Another rank may have another clock, to whose times `_shift_ns` must be added.
        self._part, self._actor, self._time_ns, self._shift_ns = ending.part.placement.number, NOBODY, until_ns, 0

    def follow(self) -> None:
        self._find_end()
        needed_ns = self._time_ns
        while self._time_ns > (since_ns := self._since_ns - self._shift_ns):
            graph = self._graph(needed_ns)
            reach_ns, handovers = max(since_ns, graph.excerpt.since_ns), graph.handovers
            found, self._actor, time_ns, stop = _walk.walk(
                graph.excerpt.changes, handovers, self._actor, self._time_ns, reach_ns
            )
            self._add(graph, *found)
            needed_ns = self._time_ns = time_ns
            if stop < 0:
                continue
            if handovers.reason[stop] == Reason.COMMUNICATION:
                self._cross(graph.crossing(self._actor, time_ns))
                needed_ns = self._time_ns
            elif reach_ns > since_ns:
                # An excerpt that reaches further back may show another cause.
                needed_ns = reach_ns
            else:
                self._add(graph, *np.array([[since_ns], [self._actor], [-1], [stop]]))
                return

    def _graph(self, needed_ns: int) -> Graph:
        first_ns = min(self._ending.stretches[0][0] - self._shift_ns, needed_ns - 1)
        return self._graphs.around(self._part, first_ns, needed_ns, self._time_ns)

    def _find_end(self) -> None:
        needed_ns = self._until_ns
        while needed_ns > self._since_ns:
            excerpt = self._graph(needed_ns).excerpt
            if end := self._ending.actor(excerpt, self._since_ns, self._until_ns):
                self._actor, self._time_ns = end
                return
            needed_ns = excerpt.since_ns

    def _cross(self, crossing: Crossings) -> None:
        self._shift_ns += int(crossing.resumed_ns[0] - crossing.arrived_ns[0])
        self._part, self._time_ns = int(crossing.other_part[0]), int(crossing.arrived_ns[0])
        self._actor = int(self._graph(self._time_ns).excerpt.find(crossing.other_id).actor[0])

    def _add(self, graph: Graph, starts_ns: Ints, actors: Ints, rows: Ints, handovers: Ints) -> None:
        """Takes segments as a walk finds them, before the path's present time."""
        excerpt, segments = graph.excerpt, np.zeros(len(rows), SEGMENT)
        edges_ns = np.minimum(np.append(self._time_ns, starts_ns) + self._shift_ns, self._until_ns)
        segments["start_ns"], segments["end_ns"], segments["part"] = edges_ns[1:], edges_ns[:-1], self._part
        segments["id"], segments["path"], segments["lane"] = *excerpt.zones_at(rows), excerpt.lanes_of(actors)
        segments["reason"] = excerpt.part.shared(zone_reasons)[segments["path"]]
        segments["reason"][handovers >= 0] = graph.handovers.reason[handovers[handovers >= 0]]
        self._segments.add(segments[segments["end_ns"] > segments["start_ns"]])
