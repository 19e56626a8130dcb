"""An excerpt with all of its hand-overs, and the excerpts that a path needs one after another."""

from bisect import bisect_left
from collections.abc import Iterator

import numpy as np

from zonestore.analysis.critical import delegation, stated, waits
from zonestore.analysis.critical.excerpt import Excerpt
from zonestore.analysis.critical.handovers import NOBODY, Handovers, Reason
from zonestore.analysis.critical.lookups import Keyed
from zonestore.analysis.critical.ranks import Crossings
from zonestore.analysis.critical.streams import Streams
from zonestore.analysis.ranks.members import members
from zonestore.analysis.ranks.waits import Waits
from zonestore.model.layers import LOCKS, STATES
from zonestore.model.times import LATEST
from zonestore.query.dataset import Dataset
from zonestore.query.part import Part

# An excerpt has about this many rows, and those of a job's ranks are kept up to this many zones.
EXCERPT_ROWS = 1 << 19
_KEPT_ZONES = 1 << 21
_OF_LAYER = {LOCKS: stated.of_locks, STATES: stated.of_wake_ups}


class Graph:
    """A hand-over from another rank has no source here, and `crossing` tells where it leads."""

    def __init__(self, excerpt: Excerpt, layers: list[Part], crossings: Crossings) -> None:
        self.excerpt, part = excerpt, excerpt.part
        found = Handovers.joined(self._within_rank(layers))
        # A source that is missing is one that the path cannot take, unless an earlier excerpt has it.
        found = found.take((found.source != NOBODY) | (found.released_ns < excerpt.since_ns))
        own = crossings.take(crossings.part == part.placement.number)
        self._crossings = own = own.take(excerpt.has(own.id))
        calls = excerpt.find(own.id)
        self._by_call = Keyed(calls.actor, own.resumed_ns)
        across = Handovers.of(calls.actor, own.resumed_ns, NOBODY, own.resumed_ns, Reason.COMMUNICATION)
        self.handovers = Handovers.joined([found, across.take(part.shared(Waits).surest[calls.path])])

    def crossing(self, actor: int, time_ns: int) -> Crossings:
        return self._crossings.take(self._by_call.last(np.array([actor]), time_ns))

    def _within_rank(self, layers: list[Part]) -> Iterator[Handovers]:
        excerpt, processes = self.excerpt, self.excerpt.part.shared(members)
        edges, streams = stated.of_edges(excerpt), Streams(excerpt, processes)
        yield streams.handovers(edges)
        edges = edges.take(~np.isin(edges.target, streams.actors))
        yield from map(streams.begun, [edges, *waits.handovers(excerpt, streams, processes, edges)])
        yield from delegation.of_autograd(excerpt)
        yield from delegation.of_communication(excerpt)
        yield from (_OF_LAYER[layer.store.layer](excerpt, layer) for layer in layers)


class Graphs:
    def __init__(self, dataset: Dataset, crossings: Crossings) -> None:
        self._dataset, self._crossings = dataset, crossings
        self._kept: dict[int, Graph] = {}

    def around(self, number: int, since_ns: int, needed_ns: int, until_ns: int) -> Graph:
        """One of a part that lasts from before `needed_ns` to `until_ns`. It reaches no further than `since_ns`."""
        graph = self._kept.pop(number, None)
        if graph is None or not graph.excerpt.since_ns < needed_ns <= until_ns <= graph.excerpt.until_ns:
            del graph
            while sum(len(other.excerpt.zones.id) for other in self._kept.values()) > _KEPT_ZONES:
                del self._kept[next(iter(self._kept))]
            part, names = self._dataset.parts[number], self._dataset.handles[number].metadata.layers
            layers = [self._dataset.of_layer(name).parts[number] for name in _OF_LAYER if name in names]
            excerpt = Excerpt(part, _reach_ns([part, *layers], since_ns, needed_ns), until_ns)
            graph = Graph(excerpt, layers, self._crossings)
        self._kept[number] = graph
        return graph


def _reach_ns(layers: list[Part], since_ns: int, until_ns: int) -> int:
    """From when an excerpt has its number of rows, if those of each row group start at an even pace."""

    def of_groups(name: str) -> np.ndarray:
        return np.concatenate([layer.store.array("groups", name) for layer in layers])

    firsts_ns, rows = np.concatenate([layer.group_spans_ns[0] for layer in layers]), of_groups("zones")
    lasts_ns = np.minimum(of_groups("end_ns"), of_groups("last_issue_ns"))
    lengths_ns = np.where(lasts_ns < LATEST, np.maximum(lasts_ns, of_groups("start_ns")) - of_groups("start_ns"), 0) + 1

    def rows_before(time_ns: int) -> float:
        return float(rows @ np.clip((time_ns - firsts_ns) / lengths_ns, 0, 1))

    least = rows_before(until_ns) - EXCERPT_ROWS
    return since_ns + bisect_left(range(since_ns, until_ns - 1), least, key=rows_before)
