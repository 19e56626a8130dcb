"""The times at which a GPU ran several pieces of work at once, which then hold each other up."""

from collections import defaultdict
from contextlib import closing

import numpy as np
import pyarrow as pa

from zonestore.model.times import EARLIEST
from zonestore.native.arrays import Ints, Mask, split_by, to_numpy
from zonestore.native.covers import Cover
from zonestore.query.part import Part
from zonestore.query.rows import Rows
from zonestore.query.scan import Scan
from zonestore.runtime.order import Order
from zonestore.runtime.sort import Sizes, Sorter

SORT_SIZES = Sizes(run_bytes=8 << 20, piece_rows=1 << 17, piece_bytes=8 << 20)
# For each GPU. Beyond that the shortest gaps between overlaps are closed, so none is ever missed.
_MOST_OVERLAPS = 1 << 18


class Overlaps:
    """Among the zones on some paths. A zone within another is part of that one."""

    def __init__(self, part: Part, paths: Mask) -> None:
        self._part = part
        self._paths = paths & (part.innermost(paths)[part.path_parents] < 0)
        self._covers: dict[int, Cover] = defaultdict(lambda: Cover.joined([]))
        self._reached_ns: dict[int, int] = {}
        scan = Scan.whole(part).only(self._paths)
        with closing(Sorter(Order("context", "start_ns"), SORT_SIZES)) as sorter:
            for group in scan.groups.tolist():
                rows = scan.rows(group)
                columns = self._spans(rows.where(rows.durations_ns > 0))
                sorter.add(pa.table(columns, names=["context", "start_ns", "end_ns"]))
            for table in sorter.sorted():
                contexts, starts_ns, ends_ns = map(to_numpy, table.columns)
                for own in split_by(contexts):
                    self._add(int(contexts[own[0]]), starts_ns[own], ends_ns[own])

    def shared_ns(self, rows: Rows) -> Ints:
        """For how long each zone ran beside another."""
        shared_ns = np.zeros(len(rows), np.int64)
        contexts, starts_ns, ends_ns = self._spans(rows)
        counted = self._paths[rows.paths] & (rows.durations_ns > 0)
        for context, cover in self._covers.items():
            own = counted & (contexts == context)
            shared_ns[own] = cover.within(starts_ns[own], ends_ns[own])
        return shared_ns

    def _spans(self, rows: Rows) -> list[Ints]:
        starts_ns = rows.starts_ns
        return [self._part.path_contexts[rows.paths].astype(np.int64), starts_ns, starts_ns + rows.durations_ns]

    def _add(self, context: int, starts_ns: Ints, ends_ns: Ints) -> None:
        """In order of start."""
        reached_ns = np.maximum.accumulate(np.append(self._reached_ns.get(context, EARLIEST), ends_ns))
        self._reached_ns[context] = int(reached_ns[-1])
        shared_until_ns = np.minimum(ends_ns, reached_ns[:-1])
        if (shares := starts_ns < shared_until_ns).any():
            more = Cover(starts_ns[shares], shared_until_ns[shares])
            self._covers[context] = _bounded(Cover.joined([self._covers[context], more]))


def _bounded(cover: Cover) -> Cover:
    gaps_ns = cover.starts_ns[1:] - cover.ends_ns[:-1]
    if len(gaps_ns) < _MOST_OVERLAPS:
        return cover
    kept = np.zeros(len(gaps_ns), bool)
    kept[np.argpartition(-gaps_ns, _MOST_OVERLAPS - 1)[: _MOST_OVERLAPS - 1]] = True
    return cover.keeping_gaps(kept)
