"""Which process had an Adreno context at a time. The driver gives a freed context's number to the next that asks."""

from collections import defaultdict
from collections.abc import Mapping
from functools import cached_property
from itertools import pairwise

import numpy as np

from zonestore.formats.ftrace.records import UNKNOWN_PID
from zonestore.model.times import EARLIEST
from zonestore.native.arrays import Ints, run_starts

# A context numbers its batches from this.
_FIRST_BATCH = 1


class Owners:
    """Is told of all queued events, in any order, before it is asked."""

    def __init__(self, pids: Mapping[int, int]) -> None:
        self._pids = pids
        # By context: when a thread first queued on it or it began anew, whether it did that, and the thread.
        self._sightings: defaultdict[int, list[tuple[int, bool, int]]] = defaultdict(list)

    def add(self, contexts: Ints, numbers: Ints, tids: Ints, time_ns: Ints) -> None:
        order = np.lexsort((time_ns, tids, contexts))
        is_new = numbers == _FIRST_BATCH
        for row in np.union1d(order[run_starts(contexts[order], tids[order])], np.flatnonzero(is_new)).tolist():
            self._sightings[int(contexts[row])].append((int(time_ns[row]), bool(is_new[row]), int(tids[row])))

    def at(self, contexts: Ints, time_ns: Ints) -> Ints:
        """The process of each row, or `UNKNOWN_PID`. Equal contexts should be adjacent."""
        pids = np.full(len(contexts), UNKNOWN_PID)
        for first, end in pairwise([*run_starts(contexts), len(contexts)]):
            if lives := self._lives.get(int(contexts[first])):
                since_ns, owners = lives
                pids[first:end] = owners[since_ns.searchsorted(time_ns[first:end], "right") - 1]
        return pids

    @cached_property
    def _lives(self) -> dict[int, tuple[Ints, Ints]]:
        """By context, when each of its lives began and whose it was. The first began before the capture."""
        lives = {}
        for context, sightings in self._sightings.items():
            since_ns, owners = [EARLIEST], [UNKNOWN_PID]
            for time_ns, is_new, tid in sorted(sightings):
                pid = self._pids.get(tid, UNKNOWN_PID)
                if is_new or UNKNOWN_PID != owners[-1] != pid != UNKNOWN_PID:
                    since_ns.append(time_ns)
                    owners.append(pid)
                elif pid != UNKNOWN_PID:
                    owners[-1] = pid
            lives[context] = np.array(since_ns), np.array(owners)
        return lives
