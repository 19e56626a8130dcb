"""The calls of all ranks of a job, side by side."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable
from functools import cached_property
from itertools import chain
from typing import NamedTuple, Self

import numpy as np

from zonestore.analysis.ranks.calls import CALL, NO_STEP, Member, Request, Sort, read_members
from zonestore.native.arrays import Ints, Mask, places, split_by, totals_by
from zonestore.query.dataset import Dataset


class Family(NamedTuple):
    """Calls can be the same collective only if they have this in common."""

    # None for sends and receives.
    name: str | None
    collective: str | None
    group: str | None
    ranks: str | None

    @classmethod
    def of(cls, sort: Sort) -> Self:
        if sort.is_point_to_point:
            return cls(None, None, sort.group, sort.ranks)
        return cls(sort.name, sort.collective, sort.group, sort.ranks)


class Job:
    """Each array has a row for each call: a member's after another's, and each member's in the order of launch."""

    def __init__(self, members: Iterable[Member]) -> None:
        self.members = sorted(
            members, key=lambda one: (one.rank is None, one.rank, one.rank is not None and one.start_ns)
        )
        counts = [len(member.calls) for member in self.members]
        self.bounds = np.cumsum([0, *counts])
        self.member = np.repeat(np.arange(len(counts), dtype=np.int32), counts)
        by_rank: dict[int | str, list[Member]] = {}
        for member in self.members:
            by_rank.setdefault(member.who, []).append(member)
        # One rank may have left several files, one after another. `place` is a position in this list.
        self.ranks, places_of = list(by_rank.values()), {who: place for place, who in enumerate(by_rank)}
        self.place = np.array([places_of[member.who] for member in self.members], np.int32)[self.member]
        self.world_size = max((member.world_size or 0 for member in self.members), default=0)
        calls = np.concatenate([np.zeros(0, CALL), *(member.calls for member in self.members)])
        self.chosen, self.step, self.duration_ns, self.bytes = (
            calls[name].copy() for name in ("chosen", "step", "duration_ns", "bytes")
        )
        self.end_ns = calls["start_ns"] + self.duration_ns
        self.sorts = [sort for member in self.members for sort in member.sorts]
        self.sort = calls["sort"] + np.cumsum([0, *(len(member.sorts) for member in self.members)])[self.member]
        numbers: dict[Family, int] = {}
        of_sort = [numbers.setdefault(Family.of(sort), len(numbers)) for sort in self.sorts]
        self.families, self.family = list(numbers), np.array(of_sort, np.int32)[self.sort]

    @classmethod
    def read(cls, dataset: Dataset, request: Request, among: Iterable[int] | None = None) -> Self:
        return cls(chain.from_iterable(dataset.each(read_members, request, among=among)))

    def __len__(self) -> int:
        return len(self.member)

    def rows_of(self, member: int) -> slice:
        return slice(*self.bounds[member : member + 2])

    def having(self, flag: str) -> Mask:
        """The calls whose `Sort` has this flag."""
        return np.array([getattr(sort, flag) for sort in self.sorts], bool)[self.sort]

    def by_rank(self, values: Ints | Mask) -> Ints:
        """The sum for each rank."""
        return totals_by(self.place, values.astype(np.int64, copy=False), len(self.ranks))

    def own(self, column: str) -> Ints:
        """A column of `OwnTime`, with 0 where a member has none."""
        columns = ((getattr(member.own_time, column), len(member.calls)) for member in self.members)
        return np.concatenate([np.zeros(count, np.int64) if own is None else own for own, count in columns])

    @cached_property
    def anchor_ns(self) -> Ints:
        """What is at about the same moment on all ranks: the end of the call's step, or else the recording's start."""
        anchors = np.empty(len(self), np.int64)
        for number, member in enumerate(self.members):
            rows, order = self.rows_of(number), np.argsort(member.steps.numbers)
            at = np.where(self.step[rows] == NO_STEP, -1, member.steps.numbers[order].searchsorted(self.step[rows]))
            anchors[rows] = np.append(member.steps.ends_ns[order], member.start_ns)[at]
        return anchors

    @cached_property
    def series(self) -> Ints:
        """A number for the calls of one member that follow each other in one group, as far as the file shows it.

        Where no group is stated, each stream is presumed to serve another.
        """
        return self._series[0][self.sort]

    @cached_property
    def key(self) -> Ints:
        """Equal for the nth call of a step in any series, and in their order."""
        steps = np.unique(self.step, return_inverse=True)[1]
        return steps << 32 | places(self.series.astype(np.int64) << 32 | steps)

    def candidates(self, calls: Mask) -> list[list[Ints]]:
        """The rows of each series of these calls, in lists of those that may be of one group. A list has one a rank."""
        found = defaultdict(list)
        rows = np.flatnonzero(calls)
        for own in split_by(self.series[rows], rows):
            found[self._series[1][self.series[own[0]]]].append(own)
        return list(found.values())

    @cached_property
    def _series(self) -> tuple[Ints, list[Hashable]]:
        """The series of each sort, and for each series what the others of its group have too.

        That is the family, the route of a message, and the place among its rank's streams and files.
        """
        of_sort, kinds, files = [], list[Hashable](), Counter[int | str]()
        for member in self.members:
            numbers: dict[Hashable, int] = {}
            streams: Counter[Hashable] = Counter()
            for sort in member.sorts:
                family = Family.of(sort)
                if (key := (family, sort.route, None if sort.has_group or sort.route else sort.stream)) not in numbers:
                    numbers[key] = len(kinds)
                    kinds.append((key[:2], streams[key[:2]], files[member.who]))
                    streams[key[:2]] += 1
                of_sort.append(numbers[key])
            files[member.who] += 1
        return np.array(of_sort, np.int32), kinds
