"""Finds CPU zones again after they were written, for the GPU zones and flows that refer to them."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pyarrow as pa

from zonestore.ingest import _links
from zonestore.model.times import EARLIEST, LATEST
from zonestore.native.arrays import Ints, Mask, run_starts, to_numpy
from zonestore.runtime.spill import Spill, Spilled

# As a launch lane: the zone of any CPU lane that starts exactly at the launch time.
ANY_LANE = -2


@dataclass(frozen=True)
class _Offers:
    lowest: int
    highest: int
    context: int
    load: Spilled


@dataclass(frozen=True)
class _Timeline:
    first_id: int
    start_ns: int
    end_ns: int
    lanes: list[tuple[int, int, int]]  # lane, first row, end row
    spilled: Spilled
    # If the times were narrowed to take half the room, the first start.
    base_ns: int | None

    def load(self) -> tuple[Ints, Ints]:
        starts, durations = map(to_numpy, self.spilled().columns)
        if self.base_ns is None:
            return starts, durations
        return np.cumsum(starts, dtype=np.int64) + self.base_ns, durations.astype(np.int64)


class Linker:
    """Keeps keys and times a row group at a time, each with its range, so that a search loads few of them."""

    def __init__(self, memory_bytes: int) -> None:
        self._spill = Spill(memory_bytes)
        self._offers: list[_Offers] = []
        self._timelines: list[_Timeline] = []

    def close(self) -> None:
        self._spill.close()

    def offer(self, keys: Ints, starts: Ints, ids: Ints, context: int = -1) -> None:
        if len(keys):
            order = np.lexsort((starts, keys))
            table = pa.table({"key": keys[order], "start_ns": starts[order], "id": ids[order]})
            self._offers.append(_Offers(int(keys[order[0]]), int(keys[order[-1]]), context, self._spill.put(table)))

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
        return (o for o in self._offers if ordered.searchsorted(o.lowest) < ordered.searchsorted(o.highest, "right"))

    def remember(self, first_id: int, lanes: Ints, starts: Ints, durations: Ints, span: tuple[int, int]) -> None:
        """Keeps the times of a row group of CPU zones."""
        bounds = [*run_starts(lanes).tolist(), len(lanes)]
        runs = [(int(lanes[first]), first, end) for first, end in pairwise(bounds)]
        narrow = _links.narrowed(starts, durations)
        table = pa.table([starts, durations] if narrow is None else narrow, ["start_ns", "duration_ns"])
        base_ns = None if narrow is None else int(starts[0])
        self._timelines.append(_Timeline(first_id, *span, runs, self._spill.put(table), base_ns))

    def by_time(self, lanes: Ints, at: Ints) -> Ints:
        """For each lane and time, the innermost zone that covers it, or -1."""
        ids = np.full(len(at), -1, np.int64)
        order = np.lexsort((at, lanes))
        groups = np.split(order, run_starts(lanes[order])[1:]) if len(order) else []
        queries = {int(lanes[rows[0]]): (rows, at[rows]) for rows in groups}
        earliest, latest = int(at.min(initial=LATEST)), int(at.max(initial=EARLIEST))
        # A zone in a later row group lies within any zone of an earlier one that covers the same time.
        for timeline in reversed(self._timelines):
            if timeline.start_ns > latest or timeline.end_ns < earliest:
                continue
            loaded = None
            for lane, first, end in timeline.lanes:
                for asked in {lane, ANY_LANE} & queries.keys():
                    rows, times = queries[asked]
                    rows = rows[times.searchsorted(timeline.start_ns) : times.searchsorted(timeline.end_ns, "right")]
                    rows = rows[ids[rows] < 0]
                    if not len(rows):
                        continue
                    loaded = loaded or timeline.load()
                    starts, durations = (column[first:end] for column in loaded)
                    found = _links.innermost(starts, durations, at[rows])
                    hit = found >= 0 if asked == lane else (found >= 0) & (starts[found] == at[rows])
                    ids[rows[hit]] = timeline.first_id + first + found[hit]
        return ids

    def next_to_start(self, lanes: Ints, at: Ints) -> Ints:
        """For each lane and time, the first zone that starts then or later, or -1."""
        ids = np.full(len(at), -1, np.int64)
        order = np.argsort(lanes, kind="stable")
        groups = np.split(order, run_starts(lanes[order])[1:]) if len(order) else []
        queries = {int(lanes[rows[0]]): rows for rows in groups}
        for timeline in self._timelines:
            runs = [run for run in timeline.lanes if run[0] in queries]
            starts = timeline.load()[0] if runs else at
            for lane, first, end in runs:
                rows = queries[lane]
                found = first + starts[first:end].searchsorted(at[rows])
                ids[rows[found < end]] = timeline.first_id + found[found < end]
                queries[lane] = rows[found == end]
        return ids


def _best(among: Iterable[_Offers], rows: Ints, keys: Ints, at: Ints) -> Ints:
    ids, starts = np.full(len(at), -1, np.int64), np.zeros(len(at), np.int64)
    for offers in among:
        offered, offer_starts, offer_ids = map(to_numpy, offers.load().columns)
        _links.best_offers(offered, offer_starts, offer_ids, rows, keys, at, ids, starts)
    return ids
