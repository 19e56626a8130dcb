"""The thresholds and assumptions by which `compare` decides. docs/gate.md says how they were checked."""

import numbers
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from zonestore.model.errors import QueryError
from zonestore.native.arrays import Floats, Ints
from zonestore.query.selection import listed

# What counts as a change.
DEFAULT_THRESHOLD = 0.10
DEFAULT_MIN_SHARE = 0.005
SIGNIFICANT = 3.0  # standard errors

# Ratios that no rerun explains. Reruns on a busy machine differ by up to 1.26 times.
SUSPECT = 4 / 3
LARGE = 1.5
DOUBLE = 2.0

# The inputs differ if this share of the operators saw other sizes. Then this share of the time must be comparable.
OTHER_INPUTS = 1 / 3
LEAST_COMPARED = 0.25
# Where this share of a kind's time is gone, its new names are judged by their sum.
REPLACED = 0.25
# Stalled calls that add this share to their kind ask for another run.
STALLED = 0.1
# A run that lacks this share of its steps, calls or kernels is not whole.
MISSING = 0.1
# A zone that never ends hangs if it is open for this long, or for `MISSING` of the recording.
LONG_SILENCE_NS = 10**9

# Fewer names, calls or frames than this say too little about their spread.
FEW = 5
# How alike two names must be, by `difflib`, to be one that was renamed even though its time changed.
SIMILAR = 0.6


class Prior(NamedTuple):
    """The noise that is assumed of a kind where the runs say too little, as relative standard deviations."""

    level: float
    least_drift: float
    most_call: float


CPU = Prior(level=0.10, least_drift=0.03, most_call=0.15)
GPU = Prior(level=0.01, least_drift=0.01, most_call=0.05)
# Copies and collectives depend on the host, the bus or other ranks, and waits on everything else.
LEAST_DRIFT_OF_TRANSFERS = 0.05
LEAST_DRIFT_OF_WAITS = 0.15
LEAST_DRIFT_OF_STAGED_COPIES = 0.2
# An assumption weighs as much as this many calls or runs.
PRIOR_WEIGHT = 2
# Among many names a few stray further than a normal distribution allows, so a small spread is widened.
TAILS, MOST_FOR_TAILS = 1.5, 0.07
# A kind's level is taken from the names with this share of it, and from at least twice `FEW`.
REFERENCE_SHARE = 0.001

GATES = ("time", "waits", "frames", "memory")
# Lets a change of exactly a threshold reach it, despite rounding.
ALMOST = 1 - 1e-6


@dataclass(frozen=True)
class Thresholds:
    """The least change that counts, as a fraction of a name's own self time and of all the work of its kind."""

    change: float = DEFAULT_THRESHOLD
    share: float = DEFAULT_MIN_SHARE

    def __post_init__(self) -> None:
        for value in (self.change, self.share):
            if not isinstance(value, numbers.Real) or not 0 <= float(value) < np.inf:
                raise QueryError(f"{value!r} is not a threshold: give a fraction of 0 or more, such as 0.1 for 10%")

    def passed(self, before: Floats, after: Floats, whole: float = 0) -> Ints:
        """1 or -1 where a figure rose or fell by both thresholds, and else 0."""
        least = np.maximum(self.change * np.minimum(before, after), self.share * whole) * ALMOST
        return np.sign(after - before).astype(np.int64) * (
            (np.abs(after - before) >= least) & ~np.isclose(after, before, 1e-9, 0)
        )


ANY_CHANGE = Thresholds(0, 0)


def gates_of(given: str | Iterable[str]) -> tuple[str, ...]:
    """Takes a list of `GATES`, or a text with commas."""
    asked = [word.strip().lower() for text in listed(given) for word in str(text).split(",")]
    for word in asked or [""]:
        if word not in GATES:
            raise QueryError(f"the gate has no check {word!r}; choose from {', '.join(GATES)}")
    return tuple(gate for gate in GATES if gate in asked)
