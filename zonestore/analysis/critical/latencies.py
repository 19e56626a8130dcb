"""How soon an effect follows its cause. Where a trace states no cause, only that tells one from a coincidence."""

from typing import NamedTuple, Self

import numpy as np

from zonestore.native.arrays import Ints, Mask

# A call that has nothing to wait for returns within this time, and a thread that spins notices as soon.
MOMENT_NS = 50_000
# A thread that sleeps takes longer to wake: up to this time, and up to this share of its sleep.
_LONGEST_WAKE_UP_NS, _PARTS_OF_SLEEP = 1_000_000, 10
# A stream that takes longer than these has waited for something, on any hardware.
_LONGEST_GAP_NS, _LONGEST_LAUNCH_DELAY_NS = 100_000, 1_000_000
# So much, or the usual time again, is jitter.
_GAP_JITTER_NS, _GRAPH_JITTER_NS, _LAUNCH_JITTER_NS = 10_000, 2000, 25_000


def wakes_for(since_ns: Ints, cause_ns: Ints, until_ns: Ints) -> Mask:
    """Whether a thread that rests from `since_ns` to `until_ns` goes on soon enough after `cause_ns`."""
    reach_ns = np.clip((until_ns // _PARTS_OF_SLEEP - since_ns // _PARTS_OF_SLEEP), MOMENT_NS, _LONGEST_WAKE_UP_NS)
    return (since_ns < cause_ns) & (until_ns - reach_ns <= cause_ns)


class Delays(NamedTuple):
    """The usual time to a kernel's start: from the end of the one before it, and from its launch on an idle stream."""

    gap_ns: int
    launch_ns: int

    @classmethod
    def of(cls, gaps_ns: Ints, launches_ns: Ints) -> Self:
        usual = gaps_ns[gaps_ns <= _LONGEST_GAP_NS], launches_ns[np.abs(launches_ns) <= _LONGEST_LAUNCH_DELAY_NS]
        # A wait that is not known only ever adds to a delay, so the lower quartile is safer than the median.
        return cls(*(int(np.quantile(own, 0.25, method="lower")) if len(own) else 0 for own in usual))

    @property
    def longest_launch_ns(self) -> int:
        return self.launch_ns + max(self.launch_ns, _LAUNCH_JITTER_NS)

    def longest_gaps_ns(self, in_graph: Mask) -> Ints:
        return self.gap_ns + np.maximum(self.gap_ns, np.where(in_graph, _GRAPH_JITTER_NS, _GAP_JITTER_NS))
