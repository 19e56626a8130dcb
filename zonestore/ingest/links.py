"""Finds zones again after they were written, for the GPU zones and flows that refer to them."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from zonestore.ingest import _links
from zonestore.ingest.limits import Budget
from zonestore.model.times import EARLIEST, LATEST, LOST, NO_START, OPEN
from zonestore.native.arrays import Ints, Mask, Runs, split_by, to_numpy
from zonestore.runtime.order import sorting
from zonestore.runtime.spill import Spill, Spilled
from zonestore.store import tables
from zonestore.store.segments import SegmentWriter

# As a launch lane: the zone of any CPU lane that starts exactly at the launch time.
ANY_LANE = -2
# Where a `link` is a correlation id, the bits from here on number its process.
PROCESS_SHIFT = 44


@dataclass(frozen=True)
class _Offers:
    lowest: int
    highest: int
    context: int
    load: Spilled


@dataclass(frozen=True)
class _Timeline:
    """A row group. Its times are read back from the file."""

    group: int
    first_id: int
    lanes: list[tuple[int, int, int]]  # lane, first row, end row
    never_ended: Ints


class Linker:
    """Keeps keys a row group at a time, each with its range, so that a search loads few of them.

    Tasks may `offer` and `remember` in any order. Their groups must be in the file before anything is looked for.
    """

    def __init__(self, zones: SegmentWriter, memory_bytes: int) -> None:
        self._zones = zones
        self._spill = Spill(memory_bytes)
        # By row group.
        self._offers: defaultdict[int, list[_Offers]] = defaultdict(list)
        # By whether they are of GPU zones, which are still being written while launchers are looked for.
        self._timelines: tuple[dict[int, _Timeline], ...] = {}, {}

    def close(self) -> None:
        self._spill.close()

    def offer(self, group: int, keys: Ints, starts: Ints, ids: Ints, context: int = -1) -> None:
        if len(keys):
            order = sorting(keys, starts)
            table = pa.table({"key": keys[order], "start_ns": starts[order], "id": ids[order]})
            offers = _Offers(int(keys[order[0]]), int(keys[order[-1]]), context, self._spill.put_now(table))
            self._offers[group].append(offers)

    def by_key(self, rows: Ints, keys: Ints, at: Ints) -> Ints:
        """For each time in `at`, the zone that offers one of that row's keys, or -1."""
        return _best(self._offers_for(keys), rows, keys, at)

    def by_key_among(self, contexts: Collection[int], keys: Ints, at: Ints) -> tuple[Ints, Mask]:
        """The same for one key a row and the zones of some contexts, and the keys that several of them offer."""
        by_context = defaultdict(list)
        for offers in self._offers_for(keys):
            if offers.context in contexts:
                by_context[offers.context].append(offers)
        ids, doubtful = np.full(len(keys), -1, np.int64), np.zeros(len(keys), bool)
        for own in by_context.values():
            found = _best(own, np.arange(len(keys)), keys, at)
            doubtful |= (found >= 0) & (ids >= 0)
            ids = np.maximum(ids, found)
        return np.where(doubtful, -1, ids), doubtful

    def _offers_for(self, keys: Ints) -> Iterator[_Offers]:
        ordered = np.sort(keys)
        every = (offers for group in sorted(self._offers) for offers in self._offers[group])
        return (o for o in every if ordered.searchsorted(o.lowest) < ordered.searchsorted(o.highest, "right"))

    def remember(self, group: int, first_id: int, lanes: Runs, durations: Ints, *, on_gpu: bool) -> None:
        ends = np.cumsum(lanes.lengths).tolist()
        runs = list(zip(lanes.values.tolist(), [0, *ends], ends, strict=False))
        self._timelines[on_gpu][group] = _Timeline(group, first_id, runs, np.flatnonzero(durations == OPEN))

    def by_time(self, lanes: Ints, at: Ints, *, half_open: bool = False, on_gpu: bool = False) -> Ints:
        """For each lane and time, the innermost zone that covers it, or -1. Unless `half_open`, it covers its end."""
        order = sorting(lanes, at)
        times, found, asked = at[order], np.full(len(at), -1, np.int64), Runs.of(lanes[order])
        ends = np.cumsum(asked.lengths).tolist()
        queries = dict(zip(asked.values.tolist(), map(slice, [0, *ends], ends), strict=True))
        earliest, latest = int(at.min(initial=LATEST)), int(at.max(initial=EARLIEST))
        # A zone in a later row group lies within any zone of an earlier one that covers the same time.
        for group, timeline in sorted(self._timelines[on_gpu].items(), reverse=True):
            span = self._zones.groups[group]
            if span.start_ns > latest or span.end_ns < earliest:
                continue
            loaded = None
            for lane, first, end in timeline.lanes:
                for wanted in {lane, ANY_LANE} & queries.keys():
                    own_times, ids = times[queries[wanted]], found[queries[wanted]]
                    near = slice(own_times.searchsorted(span.start_ns), own_times.searchsorted(span.end_ns, "right"))
                    if ids[near].min(initial=0) < 0:
                        loaded = loaded or self._times(timeline)
                        starts, durations = (column[first:end] for column in loaded)
                        if half_open:
                            durations = np.select([durations > 0, durations == 0], [durations - 1, LOST], durations)
                        _links.innermost(
                            starts, durations, timeline.first_id + first, own_times[near], ids[near], wanted != lane
                        )
        ids = np.empty_like(found)
        ids[order] = found
        return ids

    def next_to_start(self, lanes: Ints, at: Ints, *, on_gpu: bool) -> Ints:
        """For each lane and time, the first zone that starts then or later, or -1."""
        ids = np.full(len(at), -1, np.int64)
        queries = {int(lanes[rows[0]]): rows for rows in split_by(lanes)}
        for _, timeline in sorted(self._timelines[on_gpu].items()):
            runs = [run for run in timeline.lanes if run[0] in queries]
            starts = self._times(timeline)[0] if runs else at
            for lane, first, end in runs:
                rows = queries[lane]
                found = first + starts[first:end].searchsorted(at[rows])
                ids[rows[found < end]] = timeline.first_id + found[found < end]
                queries[lane] = rows[found == end]
        return ids

    def times_of(self, ids: Ints) -> tuple[Ints, Ints]:
        """The starts and ends of some zones. An end that is not known is `LATEST`."""
        starts, durations = np.empty_like(ids), np.empty_like(ids)
        timelines = [timeline for _, timeline in sorted((self._timelines[0] | self._timelines[1]).items())]
        groups = np.searchsorted([timeline.first_id for timeline in timelines], ids, "right") - 1
        for rows in split_by(groups):
            timeline = timelines[groups[rows[0]]]
            starts[rows], durations[rows] = (column[ids[rows] - timeline.first_id] for column in self._times(timeline))
        return starts, np.where(durations >= 0, starts + durations, LATEST)

    def _times(self, timeline: _Timeline) -> tuple[Ints, Ints]:
        starts, durations = (self._zones.read_back(timeline.group, name) for name in ("start_ns", "duration_ns"))
        durations = to_numpy(durations, LOST)
        if len(timeline.never_ended):
            durations = durations.copy()
            durations[timeline.never_ended] = OPEN
        return to_numpy(starts, NO_START), durations


def edge_table(pieces: Iterable[Ints], budget: Budget) -> pa.Table:
    """One of `tables.EDGES`. Each piece has the ids of sources and of targets, as two rows."""
    with closing(budget.sorter_by("target_id", "source_id")) as edges:
        for sources, targets in pieces:
            edges.add(pa.table({"source_id": sources, "target_id": targets}))
        return pa.concat_tables([tables.FLOWS.empty, *edges.sorted()])


def _best(among: Iterable[_Offers], rows: Ints, keys: Ints, at: Ints) -> Ints:
    ids, starts = np.full(len(at), -1, np.int64), np.zeros(len(at), np.int64)
    for offers in among:
        offered, offer_starts, offer_ids = map(to_numpy, offers.load().columns)
        _links.best_offers(offered, offer_starts, offer_ids, rows, keys, at, ids, starts)
    return ids
