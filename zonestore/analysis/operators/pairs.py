"""Finds shapes that run far more slowly than one that is nearly the same, as when a size is not aligned."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from math import prod
from typing import NamedTuple

import numpy as np

from zonestore.analysis.operators.arguments import Arguments
from zonestore.analysis.operators.costs import Costs
from zonestore.analysis.operators.tallies import Tallies, Tally, Variant

# No size of the one is more than this many times that of the other.
_NEAR = 1.1
# The slow shape's best call against the other's mean. Sizes that fill one more wave of tiles lose less than this.
_SLOWER = 2
# A shorter call is mostly the fixed cost of a kernel.
_SHORTEST_NS = 20_000
# With fewer calls that ran alone, both shapes running the same kernels means that something else held one up.
_CALLS_TO_RULE_OUT_NOISE = 3


class Faster(NamedTuple):
    shape: str | None
    flops_per_ns: float


class _Measured(NamedTuple):
    variant: Variant
    tally: Tally
    flops: int
    sizes: list[int]


def slow_variants(tallies: Tallies, costs: Mapping[Variant, Costs]) -> Iterator[tuple[Variant, Faster]]:
    """Each with the nearest shape that is much faster. All calls count, whatever the filters."""
    comparable = defaultdict(list)
    for variant, tally in tallies.items():
        if (own := costs[variant]).on_matrix_units and own.flops and tally.known_ns > 0 and not variant.stated:
            with suppress(ValueError):
                call = Arguments(variant.signature)
                sizes = [size for tensor in call.tensors() for size in tensor.sizes]
                measured = _Measured(variant, tally, own.flops, sizes)
                comparable[variant.op, variant.device, own.types, call.settings].append(measured)
    for members in comparable.values():
        yield from _slow_among(sorted(members, key=lambda one: (prod(max(size, 1) for size in one.sizes), one.sizes)))


def _slow_among(members: list[_Measured]) -> Iterator[tuple[Variant, Faster]]:
    """They are in order of the product of their sizes, so that near shapes stand close together."""
    extents = np.log(np.maximum(np.array([one.sizes for one in members], float), 1))
    rates = np.array([one.flops * one.tally.known_calls / one.tally.known_ns for one in members])
    fingerprints = np.array([one.tally.fingerprint for one in members])
    volumes, reach = extents.sum(axis=1), np.log(_NEAR) * extents.shape[1]
    around = map(slice, volumes.searchsorted(volumes - reach), volumes.searchsorted(volumes + reach, "right"))
    for (variant, tally, flops, _), own_extents, others in zip(members, extents, around, strict=True):
        if not (tally.whole_calls and tally.alone_calls) or tally.shortest_ns < _SHORTEST_NS:
            continue
        is_faster = rates[others] >= _SLOWER * flops / tally.shortest_ns
        if tally.alone_calls < _CALLS_TO_RULE_OUT_NOISE:
            is_faster &= fingerprints[others] != tally.fingerprint
        faster = others.start + np.flatnonzero(is_faster)
        distances = np.abs(extents[faster] - own_extents).max(axis=1)
        distances[distances == 0] = np.inf
        if distances.min(initial=np.inf) <= np.log(_NEAR):
            nearest = faster[distances.argmin()]
            yield variant, Faster(members[nearest].variant.signature.shape, float(rates[nearest]))
