"""Whether the two sides were given different inputs, and which calls that accounts for.

The cells here are tallied by input. An *input* is an operator's shape or, without one, a kernel's launch size. Its
*user* is then that operator, or that kernel within its operator.
"""

from enum import Enum, auto
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from zonestore.analysis.compare.cells import Cells
from zonestore.analysis.compare.figures import Mix, Sides, scaled
from zonestore.analysis.compare.policy import (
    ANY_CHANGE,
    FEW,
    LARGE,
    LEAST_COMPARED,
    OTHER_INPUTS,
    SIGNIFICANT,
    Thresholds,
)
from zonestore.analysis.compare.runs import Lengths
from zonestore.analysis.compare.tallies import BUCKET_COUNTS, BUCKETS, COUNT, SELF_NS
from zonestore.native.arrays import Floats, Ints, Mask, contiguous, group_rows, least_by, sums_by, to_numpy

# What is in the name of a framework's operator, such as `aten::mm`, and not in that of a marked range.
OPERATOR_MARK = "::"


class Inputs(Enum):
    SAME = auto()
    # They vary within a run, as the lengths of requests do, and the sides drew different ones.
    VARYING = auto()
    # They are fixed within a run, as the size of a batch is, and differ between the sides.
    FIXED = auto()


class Workload:
    def __init__(self, cells: Cells, on_gpu: Mask, sides: Sides, lengths: Lengths) -> None:
        """`on_gpu` has a value for each owner."""
        self.cells, self._sides, self._on_gpu = cells, sides, on_gpu[cells.owners]
        self._counts, self._times = scaled(cells, lengths)
        # By run and bucket.
        self._steps = np.array(
            [
                [sum(len(range(at, n, BUCKETS)) for n in counts) for at in range(BUCKETS)]
                for counts in lengths.inner_counts
            ]
        )
        self._has_steps = bool((self._steps[:, 1] > 0).all())
        keys = cells.keys
        self._shaped = to_numpy(keys["shape"].is_valid())
        self._sizes = contiguous(pc.coalesce(keys["shape"], keys["size"]))
        self._sized = to_numpy(self._sizes.is_valid())
        self._users = group_rows([keys["op"], pc.if_else(self._shaped, None, keys["zone"])])[0]
        # The kind whose time follows the size of the work. With a GPU, the CPU only launches it.
        self._does_work = self._on_gpu == self._on_gpu.any()

    def inputs(self) -> Inputs:
        """One operator with other sizes was changed by the code. Many of them were given other inputs."""
        if not self._sized.any():
            return Inputs.SAME
        of_cell, firsts = group_rows([self._users, self._sizes])
        users, sized = self._users[firsts], self._sized[firsts]
        before, after = self._sides.means(_sums(of_cell, self._counts))
        change = ANY_CHANGE.passed(before, after) * sized
        traded = _any(users, change > 0) & _any(users, change < 0) & ~self._slower_than_sizes_explain
        occasional = ~self._steady(of_cell) if self._has_steps else np.True_
        in_steps = _sums(of_cell, self.cells[BUCKET_COUNTS].sum(axis=2) if self._has_steps else self._counts) > 0
        varying = (_sums(users, in_steps & occasional & sized) > 1).any(axis=0)
        if varying.any() and traded[varying].mean() >= OTHER_INPUTS:
            return Inputs.VARYING
        vanished = sized & (after == 0) & traded[users]
        replaced, known = _any(users, vanished), _any(users, sized & (before > 0)) & _any(users, sized & (after > 0))
        if replaced.sum() > 1 and replaced[known].mean() >= OTHER_INPUTS:
            return Inputs.FIXED
        if self._share_of(vanished[of_cell]) > 1 - LEAST_COMPARED:
            return Inputs.FIXED
        loops_differ = self._has_steps and self._share_of(self._in_other_rhythm()[self._families]) >= OTHER_INPUTS
        return Inputs.VARYING if loops_differ else Inputs.SAME

    def mix(self, inputs: Inputs) -> Mix:
        """The cells that are not in it are judged as they are."""
        families, everywhere = self._families, np.ones(len(self._families), bool)
        if inputs is Inputs.SAME:
            return Mix(~everywhere, self._counts)
        if inputs is Inputs.FIXED:
            mixed = _any(families, ANY_CHANGE.passed(*self._sides.means(self._counts)) < 0)[families]
            mixed |= ~self._sides.on_both(self._counts) & to_numpy(self.cells.keys["from_library"])
        else:
            mixed = ~self._steady(np.arange(len(families))) if self._has_steps else everywhere
            # Inputs that vary on one side may be fixed on the other.
            mixed |= _any(families, mixed & self._sized)[families] & ~self._sides.on_both(self._counts)
            mixed &= ~self._recounted()[families]
        # A library's grid says too little of the size of its work.
        sizes_tell = self._shaped | ~to_numpy(self.cells.keys["from_library"])
        mixed &= ~(self._slower_than_sizes_explain[self._users] & sizes_tell & self._does_work) & ~self._new_work()
        counts, unknown = Mix.of(mixed, self._counts, self._sides).counts, self._following(mixed)
        return Mix(mixed | unknown, (counts + self._swapped(sizes_tell)) * ~unknown)

    def compared(self, mix: Mix, work: Mask) -> dict[str, float]:
        """For each kind, the share of its time that is judged, on the side where that is less."""
        judged, shares = ~mix.cells | mix.counts.any(axis=0), {}
        for kind, members in (("cpu", ~self._on_gpu), ("gpu", self._on_gpu)):
            sides = [times * (members & work[self.cells.owners]) for times in self._sides.means(self._times)]
            if all(times.any() for times in sides):
                shares[kind] = min(float(times[judged].sum() / times.sum()) for times in sides)
        return shares

    def judged_times(self, mix: Mix) -> tuple[Floats, Floats]:
        """Of each cell, on each side."""
        means = self.cells[SELF_NS] / self.cells[COUNT].clip(1)
        return self._sides.means(np.where(mix.cells, mix.counts * means, self._times))

    @cached_property
    def _families(self) -> Ints:
        """Calls that do one job for an operator. A library's kernels stand in for each other."""
        keys = self.cells.keys
        zones = pc.if_else(keys["from_library"], None, keys["zone"])
        return group_rows([self._on_gpu.view(np.int8), keys["op"], zones])[0]

    @cached_property
    def _slower_than_sizes_explain(self) -> Mask:
        """By user. A call may take longer by as much as the square of the product of its sizes has grown."""
        users, calls = self._users, self._counts * (self._does_work & self._sized)
        squares = 2 * (_log_products(self.cells.keys["shape"]) + _log_products(self.cells.keys["size"]))
        largest = np.zeros(users.max(initial=-1) + 1)
        np.maximum.at(largest, users, squares)
        count = _sums(users, calls).clip(1e-300)
        sizes = self._sides.means(_sums(users, calls * np.exp(squares - largest[users])) / count)
        before, after = self._sides.means(_sums(users, self._times * (calls > 0)) / count)
        return (before > 0) & (after * sizes[0] > LARGE * before * np.maximum(*sizes))

    def _following(self, mixed: Mask) -> Mask:
        """The cells of owners without any size whose calls got slower, but no more than the inputs made the rest."""
        owners, usual = self.cells.owners, Thresholds()
        before, after = (times[mixed & self._does_work].sum() for times in self._sides.means(self._times))
        times, counts = (self._sides.means(_sums(owners, figure)) for figure in (self._times, self._counts))
        old, new = times[0] * counts[1], times[1] * counts[0]
        slower = (usual.passed(old, new) > 0) & (usual.passed(times[0] * after, times[1] * before) <= 0)
        return (slower & ~_any(owners, self._sized) & (usual.passed(before, after) > 0))[owners]

    def _share_of(self, cells: Mask) -> float:
        times = self._sides.means(self._times)[0] * self._does_work
        return float(times[cells].sum() / max(times.sum(), 1e-9))

    def _by_bucket(self, groups: Ints) -> Floats:
        """Counts by run, group and bucket."""
        return np.stack([_sums(groups, bucket) for bucket in np.moveaxis(self.cells[BUCKET_COUNTS], 2, 0)], axis=2)

    def _even(self, groups: Ints) -> Mask:
        """By run and group: whether it occurs equally often in every inner step, or never at all."""
        counts, steps = self._by_bucket(groups), self._steps[:, None, :]
        inner = counts.sum(axis=2)
        is_even = (counts * steps.sum(axis=2, keepdims=True) == inner[..., None] * steps).all(axis=2)
        return is_even & ((inner > 0) == (_sums(groups, self.cells[COUNT]) > 0))

    def _steady(self, groups: Ints) -> Mask:
        return self._even(groups).sum(axis=0) == len(self._counts)

    def _in_other_rhythm(self) -> Mask:
        """The families that run in every step, but not equally often, and in other proportions on the two sides."""
        counts = self._by_bucket(self._families)
        base, candidate = (counts[side][0] for side in self._sides)
        alike = (base * candidate.sum(axis=1)[:, None] == candidate * base.sum(axis=1)[:, None]).all(axis=1)
        frequent = (counts >= self._steps[:, None, :]).all(axis=(0, 2))
        return frequent & ~alike & ~self._even(self._families).any(axis=0)

    def _recounted(self) -> Mask:
        """The families with more calls than the inputs explain, which lengthen many loops at once."""
        families = self._families
        before, after = self._sides.means(_sums(families, self._counts))
        ratios = after / before.clip(1e-300)
        if not self._has_steps:
            return (before > 0) & (ratios >= LARGE) & ((ANY_CHANGE.passed(before, after) != 0).mean() < 1 / 2)
        steady, counts, steps = self._steady(families), self._by_bucket(families), self._steps[:, None, :]
        rates = counts.sum(axis=2) / steps.sum(axis=2)
        errors = ((counts - rates[..., None] * steps) ** 2).sum(axis=2) / steps.sum(axis=2) ** 2
        old, new = self._sides.means(rates)
        loops = ~steady & (np.minimum(old, new) >= 1)
        usual = max(float(np.median(ratios[loops])), 1) if loops.any() else 1
        beyond_noise = new - old >= SIGNIFICANT * np.sqrt(np.add(*self._sides.means(errors)))
        return (steady & (ANY_CHANGE.passed(before, after) != 0)) | (loops & beyond_noise & (ratios >= LARGE * usual))

    def _new_work(self) -> Mask:
        """The cells of an operator, or of a zone outside any, that the base never ran and the candidate often does."""
        keys = self.cells.keys
        in_operator = to_numpy(pc.match_substring(keys["op"], OPERATOR_MARK))
        jobs = group_rows([keys["op"], np.where(in_operator, -1, self._families)])[0]
        before, after = self._sides.means(_sums(jobs, self.cells[COUNT] * self._does_work))
        return ((before == 0) & (after >= FEW))[jobs]

    def _swapped(self, sizes_tell: Mask) -> Floats:
        """The counts of the kernels that took each other's place on an input, for equally many calls with it."""
        inputs = group_rows([self._on_gpu.view(np.int8), self.cells.keys["op"], self._sizes])[0]
        kernels = group_rows([inputs, self.cells.keys["zone"]])[0]
        on_both = self._sides.on_both(_sums(kernels, self._counts))[kernels]
        own = np.array(self._sides.means(self._counts)) * (self._sized & sizes_tell & ~on_both)
        calls = np.stack([least_by(inputs, np.where(side, side, np.inf), len(inputs)) for side in own])
        common = np.where(np.isfinite(calls).all(axis=0), calls.min(axis=0), 0)
        return np.repeat(own * (common / calls)[:, inputs], [len(self._counts[side]) for side in self._sides], axis=0)


def _log_products(sizes: pa.Array) -> Floats:
    """For each text, the logarithm of the product of its numbers."""
    coded = sizes.fill_null("").dictionary_encode()
    words = pc.split_pattern_regex(coded.dictionary, r"\D+")
    numbers = to_numpy(pc.utf8_lpad(words.flatten(), 1, "1").cast(pa.float64())).clip(1, 1e30)
    return sums_by(to_numpy(pc.list_parent_indices(words)), np.log(numbers), len(words))[to_numpy(coded.indices)]


def _sums(groups: Ints, by_run: Ints | Floats | Mask) -> Floats:
    return np.stack([sums_by(groups, run) for run in by_run])


def _any(groups: Ints, members: Mask) -> Mask:
    return sums_by(groups, members) > 0
