"""The sums of calls that are alike, which merge across row groups and parts."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from zonestore.analysis.operators.arguments import Signature
from zonestore.analysis.operators.hints import Hint
from zonestore.model.times import LATEST
from zonestore.native.arrays import Ints, Mask, group_rows, totals_by

# A call ran alone if other work was beside it for no more than this share of its time.
_ALONE_SHARE = 0.1


class Stated(NamedTuple):
    """The figures that a trace gives for one call."""

    flops: int | None
    bytes: int | None


class Variant(NamedTuple):
    """What calls that are alike share."""

    op: str | None
    signature: Signature
    hints: int
    # As the contexts store it.
    device: str | None
    stated: Stated | None = None
    # False where only GPU work is seen, and not the calls that it belongs to.
    has_calls: bool = True
    # How many each call has, if its operator has a model.
    kernels: int = 0


class Tally(NamedTuple):
    # The calls that have selected work, and the time of that work.
    calls: int
    gpu_ns: int
    # Those of them whose work is all in the trace, and the time of all that work.
    whole_calls: int = 0
    whole_ns: int = 0
    # The same for all calls, whatever the filters.
    known_calls: int = 0
    known_ns: int = 0
    # Those of them that had the GPU to themselves.
    alone_calls: int = 0
    # The least among the known calls.
    shortest_ns: int = LATEST
    fingerprint: int = LATEST

    def merged(self, other: "Tally") -> "Tally":
        sums = (own + others for own, others in zip(self[:_SUMS], other, strict=False))
        return Tally(*sums, *map(min, self[_SUMS:], other[_SUMS:]))


_SUMS = Tally._fields.index("shortest_ns")
Tallies = dict[Variant, Tally]


def merged(several: Iterable[Tallies]) -> Tallies:
    whole: Tallies = {}
    for tallies in several:
        add(whole, tallies.items())
    return whole


def with_cut_calls_marked(tallies: Tallies) -> Tallies:
    """A call is not whole if it has fewer kernels than most with the same arguments, and is listed with those.

    A copy of a window has such calls at its edges, where the launches are missing too.
    """

    def arguments(variant: Variant) -> object:
        # The arguments do not show on which device a tensor is.
        return variant.op, variant.signature, variant.device, variant.hints & Hint.TRANSFER

    by_frequency = sorted(tallies, key=lambda variant: (tallies[variant].known_calls, variant.kernels, variant.hints))
    usual = {arguments(variant): variant for variant in by_frequency}
    marked: Tallies = {}
    for variant, tally in tallies.items():
        if variant.kernels < (most := usual[arguments(variant)]).kernels:
            add(marked, [(most, Tally(tally.calls, tally.gpu_ns))])
        else:
            add(marked, [(variant, tally)])
    return marked


def add(tallies: Tallies, more: Iterable[tuple[Variant, Tally]]) -> None:
    for variant, tally in more:
        tallies[variant] = tallies[variant].merged(tally) if variant in tallies else tally


def add_calls(
    tallies: Tallies,
    keys: Sequence[pa.Array | Ints],
    variants: Callable[[Ints], Iterable[Variant]],
    *,
    chosen_ns: Ints,
    own_ns: Ints,
    shared_ns: Ints,
    is_whole: Mask,
    fingerprint: Ints,
) -> None:
    """Takes a row for each call. Those with equal keys are alike, and `variants` describes some rows."""
    if not len(own_ns):
        return
    groups, firsts = group_rows(keys)
    is_chosen = chosen_ns >= 0
    sums = [
        totals_by(groups[calls], values[calls], len(firsts))
        for calls, times in ((is_chosen, chosen_ns), (is_chosen & is_whole, own_ns), (is_whole, own_ns))
        for values in (np.ones_like(times), times)
    ]
    sums.append(np.bincount(groups[is_whole & (shared_ns <= _ALONE_SHARE * own_ns)], minlength=len(firsts)))
    least = np.full((2, len(firsts)), LATEST)
    for row, values in zip(least, (own_ns, fingerprint), strict=True):
        np.minimum.at(row, groups[is_whole], values[is_whole])
    add(tallies, zip(variants(firsts), map(Tally._make, np.vstack([sums, least]).T.tolist()), strict=True))
