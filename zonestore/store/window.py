"""The time that a query is about: one stretch of a clock, or several."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from zonestore.model.times import EARLIEST, LATEST
from zonestore.native.arrays import Ints, Mask
from zonestore.native.covers import Cover


@dataclass(frozen=True)
class Window:
    since_ns: int = EARLIEST
    until_ns: int = LATEST
    # The times between the two that it leaves out.
    pauses: Cover | None = None

    @classmethod
    def of(cls, stretches: Cover) -> Self:
        starts_ns, ends_ns = stretches.starts_ns, stretches.ends_ns
        if (have_length := ends_ns > starts_ns).any():
            starts_ns, ends_ns = starts_ns[have_length], ends_ns[have_length]
        if not len(starts_ns):
            return cls(LATEST, EARLIEST)
        pauses = Cover(ends_ns[:-1], starts_ns[1:]) if len(starts_ns) > 1 and have_length.any() else None
        return cls(int(starts_ns[0]), int(ends_ns[-1] if have_length.any() else starts_ns[0]), pauses)

    @property
    def stretches(self) -> Cover:
        ends_ns, starts_ns = (self.pauses.starts_ns, self.pauses.ends_ns) if self.pauses else np.zeros((2, 0), np.int64)
        return Cover(np.append(self.since_ns, starts_ns), np.append(ends_ns, max(self.since_ns, self.until_ns)))

    def __and__(self, other: "Window") -> "Window":
        since_ns, until_ns = max(self.since_ns, other.since_ns), min(self.until_ns, other.until_ns)
        if since_ns > until_ns:
            return NEVER
        whole = Window(since_ns, until_ns)
        pauses = [one.pauses for one in (self, other) if one.pauses]
        return Window.of(whole.stretches.without(Cover.joined(pauses))) if pauses else whole

    def shifted(self, shift_ns: int) -> Self:
        pauses = self.pauses and Cover(self.pauses.starts_ns + shift_ns, self.pauses.ends_ns + shift_ns)
        return type(self)(self.since_ns + shift_ns, self.until_ns + shift_ns, pauses)

    def takes(self, starts_ns: Ints, ends_ns: Ints) -> Mask:
        """It is half-open: something of no length is in it at its start, and not at its end."""
        taken = (starts_ns < self.until_ns) & ((ends_ns > self.since_ns) | (starts_ns >= self.since_ns))
        return taken & (self.lengths_ns(starts_ns, np.maximum(ends_ns, starts_ns + 1)) > 0) if self.pauses else taken

    def holds(self, starts_ns: Ints, ends_ns: Ints) -> Mask:
        """Which lie wholly in it."""
        inside = (starts_ns >= self.since_ns) & (ends_ns <= self.until_ns)
        return inside & (self.pauses.within(starts_ns, ends_ns) == 0) if self.pauses else inside

    def folded(self, times_ns: Ints) -> Ints:
        """The times on a clock that stands still outside the window. Any length on that clock is one within it."""
        times_ns = np.clip(times_ns, self.since_ns, self.until_ns)
        return times_ns - self.pauses.before(times_ns) if self.pauses else times_ns

    def unfolded(self, times_ns: Ints) -> Ints:
        """Back from that clock. A time at which it stood still becomes the start of that pause."""
        if not self.pauses:
            return times_ns
        skipped_ns = np.append(0, np.cumsum(self.pauses.ends_ns - self.pauses.starts_ns))
        return times_ns + skipped_ns[(self.pauses.starts_ns - skipped_ns[:-1]).searchsorted(times_ns)]

    def lengths_ns(self, starts_ns: Ints, ends_ns: Ints) -> Ints:
        """How much of each interval lies in it."""
        return self.folded(ends_ns) - self.folded(starts_ns)

    def pieces(self, starts_ns: Ints, ends_ns: Ints) -> tuple[Ints, Ints, Ints]:
        """The parts of some intervals that lie in it: the interval that each is of, its start and its end."""
        stretches = self.stretches
        firsts = stretches.ends_ns.searchsorted(starts_ns, "right")
        counts = np.maximum(stretches.starts_ns.searchsorted(ends_ns) - firsts, 0)
        rows = np.repeat(np.arange(len(counts)), counts)
        at = np.arange(len(rows)) + (firsts - np.cumsum(counts) + counts)[rows]
        return (
            rows,
            np.maximum(starts_ns[rows], stretches.starts_ns[at]),
            np.minimum(ends_ns[rows], stretches.ends_ns[at]),
        )


ALWAYS = Window()
NEVER = Window(LATEST, EARLIEST)
