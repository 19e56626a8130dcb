"""Whether the two sides were given different inputs, and which calls that accounts for.

An *input* is an operator's shape or, without one, a kernel's launch size. The cells here are tallied by input.
"""

from enum import Enum, auto
from functools import cached_property

import numpy as np
import pyarrow.compute as pc

from zonestore.analysis.compare.cells import Cells
from zonestore.analysis.compare.figures import Sides, scaled
from zonestore.analysis.compare.policy import ANY_CHANGE, LARGE, LEAST_COMPARED, OTHER_INPUTS
from zonestore.analysis.compare.runs import Lengths
from zonestore.analysis.compare.tallies import BUCKET_COUNTS, BUCKETS, COUNT
from zonestore.native.arrays import Floats, Ints, Mask, group_rows, to_numpy


class Inputs(Enum):
    SAME = auto()
    # They vary within a run, as the lengths of requests do, and the sides drew different ones.
    VARYING = auto()
    # They are fixed within a run, as the size of a batch is, and differ between the sides.
    FIXED = auto()


class Workload:
    def __init__(self, cells: Cells, on_gpu: Mask, sides: Sides, lengths: Lengths) -> None:
        """`on_gpu` has a value for each owner."""
        self._cells, self._sides = cells, sides
        self._on_gpu = on_gpu[cells.owners]
        self._counts, self._times = scaled(cells, lengths)
        self._steps = np.array(
            [[_dealt(counts, bucket) for bucket in range(BUCKETS)] for counts in lengths.inner_counts]
        )
        self._has_steps = bool((self._steps[:, 1] > 0).all())

    def inputs(self) -> Inputs:
        """One operator with other sizes was changed by the code. Many of them were given other inputs."""
        keys = self._cells.keys
        shaped = to_numpy(keys["shape"].is_valid())
        sized = shaped | to_numpy(keys["size"].is_valid())
        if not sized.any():
            return Inputs.SAME
        # With a shape, an operator is judged as a whole, whichever kernels it chose.
        users, _ = group_rows([keys["op"], pc.if_else(shaped, None, keys["zone"])])
        of_cell, firsts = group_rows([users, pc.coalesce(keys["shape"], keys["size"])])
        counts, users, sized = _sums(of_cell, self._counts), users[firsts], sized[firsts]
        before, after = self._sides.means(counts)
        change = ANY_CHANGE.passed(before, after) * sized
        traded = _any(users, change > 0) & _any(users, change < 0)
        occasional = ~self._steady(of_cell) if self._has_steps else np.True_
        in_steps = _sums(of_cell, self._cells[BUCKET_COUNTS].sum(axis=2) if self._has_steps else self._counts) > 0
        varying = (_sums(users, in_steps & occasional & sized) > 1).any(axis=0)
        if varying.any() and traded[varying].mean() >= OTHER_INPUTS:
            return Inputs.VARYING
        vanished = sized & (after == 0) & traded[users]
        replaced, known = _any(users, vanished), _any(users, sized & (before > 0)) & _any(users, sized & (after > 0))
        times = self._sides.means(self._times)[0] * (self._on_gpu == self._on_gpu.any())
        if (replaced.sum() > 1 and replaced[known].mean() >= OTHER_INPUTS) or (
            times[vanished[of_cell]].sum() > (1 - LEAST_COMPARED) * times.sum()
        ):
            return Inputs.FIXED
        return Inputs.SAME

    def mixed(self, inputs: Inputs) -> Mask:
        """The cells whose counts are put down to the inputs. The others are judged as they are."""
        if inputs is Inputs.SAME:
            return np.zeros(len(self._on_gpu), bool)
        families, (before, after) = self._families, self._sides.means(self._counts)
        change = ANY_CHANGE.passed(before, after)
        totals = self._sides.means(_sums(families, self._counts))
        recounted = ANY_CHANGE.passed(*totals) != 0
        if inputs is Inputs.FIXED:
            return _any(families, change < 0)[families]
        if self._has_steps:
            return ~self._steady(np.arange(len(families))) & ~(recounted & self._steady(families))[families]
        # Without steps, a count is trusted where it stands out among counts that stayed as they were.
        stands_out = (recounted.mean() < 1 / 2) & (totals[0] > 0) & (totals[1] >= LARGE * totals[0])
        return ~stands_out[families]

    def steady_owners(self, count: int) -> Mask:
        """Those that occur equally often in every step or, without steps, always have one input."""
        owners = self._cells.owners
        if not self._has_steps:
            return np.bincount(owners, minlength=count) == 1
        return np.append(self._steady(owners), np.zeros(count, bool))[:count]

    def compared(self, inputs: Inputs, work: Mask) -> tuple[dict[str, float], Mask]:
        """For each kind, the share of its time that is judged, on the side where that is less; and the mixed owners."""
        mixed = self.mixed(inputs)
        judged = ~mixed | self._sides.on_both(self._cells[COUNT])
        shares = {}
        for kind, members in (("cpu", ~self._on_gpu), ("gpu", self._on_gpu)):
            sides = [times * (members & work[self._cells.owners]) for times in self._sides.means(self._times)]
            if all(times.any() for times in sides):
                shares[kind] = min(float(times[judged].sum() / times.sum()) for times in sides)
        return shares, np.bincount(self._cells.owners, mixed, len(work)) > 0

    @cached_property
    def _families(self) -> Ints:
        """Calls that do one job for an operator. A library's kernels stand in for each other."""
        keys = self._cells.keys
        zones = pc.if_else(keys["from_library"], None, keys["zone"])
        return group_rows([self._on_gpu.view(np.int8), keys["op"], zones])[0]

    def _steady(self, groups: Ints) -> Mask:
        """Which groups of cells occur equally often in every inner step of each run that has them."""
        counts = np.stack([_sums(groups, bucket) for bucket in np.moveaxis(self._cells[BUCKET_COUNTS], 2, 0)], axis=2)
        inner, steps = counts.sum(axis=2), self._steps[:, None, :]
        is_even = (counts * steps.sum(axis=2, keepdims=True) == inner[..., None] * steps).all(axis=2)
        return (is_even & ((inner > 0) == (_sums(groups, self._cells[COUNT]) > 0))).all(axis=0)


def _dealt(counts: list[int], bucket: int) -> int:
    """How many steps of some recordings a bucket gets."""
    return sum(len(range(bucket, count, BUCKETS)) for count in counts)


def _sums(groups: Ints, by_run: Ints | Floats | Mask) -> Floats:
    return np.stack([np.bincount(groups, run) for run in by_run])


def _any(groups: Ints, members: Mask) -> Mask:
    return np.bincount(groups, members) > 0
