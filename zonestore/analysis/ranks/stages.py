"""The stages of a pipeline whose own work is long.

Each stage waits for its neighbours by design, so its arrivals say little. The stage with the most own time sets the
pace of all.
"""

import numpy as np

from zonestore.analysis.ranks.calls import NO_STEP
from zonestore.analysis.ranks.job import Job
from zonestore.analysis.ranks.lateness import Lateness, Scale
from zonestore.analysis.ranks.matching import Matching
from zonestore.native.arrays import Ints, Mask, median, run_starts, split_by, sums_by, unique

# Stages differ a little by design. A long one passes the median stage by these shares of its work and of all time.
_PARTS_OF_OWN_TIME = 20
_PARTS_OF_ALL_TIME = 50


class Stages:
    """The ranks that send or receive."""

    def __init__(self, job: Job, matching: Matching, late_ns: Ints) -> None:
        """`late_ns` is how late each call was."""
        count = len(job.ranks)
        rank, step, own_ns, idle_ns, last_idle_ns = _periods(job)
        self.ranks = unique(rank)
        self._own_ns = int(np.median(sums_by(rank, own_ns - idle_ns)[self.ranks])) if len(rank) else 0
        times_ns = own_ns, own_ns - idle_ns, np.where(step == NO_STEP, own_ns - idle_ns, own_ns - last_idle_ns)
        # The last has the time in no zone that lies amid a step's work, and so may be a delay or an unrecorded wait.
        own, busy, self.with_gaps = (Lateness(count, rank, step, _above_median(step, ns)) for ns in times_ns)
        # Time in no zone is a pause for want of input, unless another rank waited through it.
        held_ns = job.by_rank(_idle_while_awaited_ns(job, matching, late_ns) * job.chosen)
        awaited_ns = job.by_rank(late_ns * job.chosen)
        # Where that is the rule, the program marks little of its work, and its zones are no measure.
        marks_little = 2 * np.count_nonzero((2 * held_ns > awaited_ns)[self.ranks]) >= len(self.ranks)
        is_held = (own.total_ns > busy.total_ns) & (2 * held_ns >= own.total_ns)
        self.excess = own if marks_little else busy.replaced(is_held, own)
        # The part of it that zones show.
        self.in_zones_ns = busy.total_ns

    def are_long(self, excess: Lateness, scale: Scale) -> Mask:
        """A stage that is far shorter than the longest holds nothing up."""
        least_ns = max(self._own_ns // _PARTS_OF_OWN_TIME, scale.span_ns // _PARTS_OF_ALL_TIME)
        return excess.stands_out(scale, least_ns) & (2 * excess.total_ns >= excess.total_ns.max())


def _periods(job: Job) -> list[Ints]:
    """The rank, the step, and the own, idle and last idle time of each period that several stages have."""
    found = [np.zeros((7, 0), np.int64)]
    for rank, member in zip(job.place[job.bounds[:-1]], job.members, strict=True):
        if member.own_time and (periods := member.own_time.periods):
            turn_ns = member.calls["duration_ns"].max() + np.diff(member.own_time.before_ns).max(initial=0)
            steps = NO_STEP if periods.numbers is None else periods.numbers
            found.append(np.stack(np.broadcast_arrays(rank, steps, turn_ns, *periods[1:])))
    columns = np.hstack(found)
    _, of_step, counts = np.unique(columns[1], return_inverse=True, return_counts=True)
    ranks, steps, turns_ns, lengths_ns, *times_ns = columns[:, counts[of_step] > 1]
    if (whole := steps == NO_STEP).any():
        # Stages begin and end up to a turn apart. A recording that is longer or shorter than that counts in proportion.
        usual_ns = median(lengths_ns[whole])
        shares = np.where(whole, lengths_ns.clip(usual_ns - turns_ns, usual_ns + turns_ns) / lengths_ns.clip(1), 1)
        times_ns = [(ns * shares).astype(np.int64) for ns in times_ns]
    return [ranks, steps, *times_ns]


def _above_median(steps: Ints, times_ns: Ints) -> Ints:
    order = np.lexsort((times_ns, steps))
    firsts = run_starts(steps[order])
    medians_ns = times_ns[order][firsts + (np.diff(firsts, append=len(order)) - 1) // 2]
    return times_ns - medians_ns[steps[order][firsts].searchsorted(steps)]


def _idle_while_awaited_ns(job: Job, matching: Matching, late_ns: Ints) -> Ints:
    """For each call. A rank that has idled too waits for no more than the other's work."""
    idle_ns, own_ns = job.own("idle_ns"), job.own("before_ns")
    busy_ns = np.empty(len(job), np.int64)
    for rows in split_by(job.member):
        rows = rows[np.argsort(own_ns[rows], kind="stable")]
        busy_ns[rows] = (np.diff(own_ns[rows], prepend=0) - idle_ns[rows]).clip(0)
    return (np.minimum(idle_ns, late_ns) - np.minimum(matching.others(idle_ns), busy_ns)).clip(0)
