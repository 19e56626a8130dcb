"""GPU work with times that cannot be right."""

from typing import Any

import numpy as np
import pyarrow as pa

from zonestore.model.times import EARLIEST, LATEST
from zonestore.model.zone_event import TEXT
from zonestore.native.arrays import Ints, Mask
from zonestore.query.part import Part

# A GPU's clock is calibrated against the host's to some microseconds. Beyond this, a time is wrong.
_CLOCK_ERROR_NS = 1_000_000
# Work lies far outside a recording from this many times its span, and this much more.
_FAR_SPANS = 10
_FAR_NS = 1_000_000_000
# A queue may run on for any time after the host's last zone, but no one zone in it for longer than this.
_LONGEST_QUEUED_NS = 600 * 10**9

_SCHEMA = pa.schema(
    {"problem": TEXT, "count": pa.int64(), "total_ns": pa.int64(), "example_id": pa.int64(), "counted": pa.bool_()}
)


class HostSpans:
    """For each context, the first start and the last end of the CPU zones of its recording, on the trace's clock."""

    def __init__(self, part: Part) -> None:
        store, owners = part.store, part.store.array("contexts", "recording")
        count = int(owners.max(initial=0)) + 1
        first, last = np.full(count, LATEST - 1), np.full(count, EARLIEST + 1)
        recordings = store.array("groups", "recording")[~part.group_on_gpu]
        np.minimum.at(first, recordings, store.array("groups", "start_ns")[~part.group_on_gpu])
        np.maximum.at(last, recordings, store.array("groups", "end_ns")[~part.group_on_gpu])
        shifts = np.array([part.shift_ns(recording) for recording in range(count)])
        self.first_ns, self.last_ns = (first + shifts)[owners], (last + shifts)[owners]
        self.margins_ns = np.array(list(map(_margin_ns, self.first_ns.tolist(), self.last_ns.tolist())), np.int64)

    def any_beyond(self, contexts: Ints, starts: Ints, ends: Ints) -> bool:
        """Whether any of this work could be far."""
        outside = np.maximum(self.first_ns[contexts] - starts, ends - self.last_ns[contexts])
        return bool((outside > self.margins_ns[contexts]).any())


def _margin_ns(first_ns: int, last_ns: int) -> int:
    """Without CPU zones, nothing is far."""
    return min(_FAR_NS + _FAR_SPANS * (last_ns - first_ns), LATEST) if first_ns <= last_ns else 2**63 - 1


class FarWork:
    """Follows each GPU's work in order of start. What follows other work without a long pause was queued behind it."""

    def __init__(self, hosts: HostSpans) -> None:
        self._hosts = hosts
        self._busy_until = hosts.last_ns.copy()
        self._has_paused = np.zeros(len(hosts.last_ns), bool)

    def among(self, gpu: int, starts: Ints, ends: Ints) -> Mask:
        first, last, margin = self._hosts.first_ns[gpu], self._hosts.last_ns[gpu], self._hosts.margins_ns[gpu]
        far = (first - starts > margin) | ((ends - last > margin) & (ends - starts > _LONGEST_QUEUED_NS))
        busy_until = np.maximum.accumulate(np.append(self._busy_until[gpu], np.where(far, last, ends)))
        paused = np.maximum.accumulate(starts - busy_until[:-1] > margin) | self._has_paused[gpu]
        self._busy_until[gpu], self._has_paused[gpu] = busy_until[-1], paused[-1]
        return far | paused


class Suspects:
    def __init__(self, first_id: int) -> None:
        self._first_id = first_id
        problems = {"lie far outside the recording": False, "start over 1 ms before their launch": True}
        self._rows: list[dict[str, Any]] = [
            {"problem": problem, "count": 0, "total_ns": 0, "example_id": LATEST, "counted": counted}
            for problem, counted in problems.items()
        ]

    def add(self, ids: Ints, durations_ns: Ints, far: Mask, delays_ns: Ints) -> None:
        for row, found in zip(self._rows, (far, delays_ns < -_CLOCK_ERROR_NS), strict=True):
            if found.any():
                row["count"] += int(found.sum())
                row["total_ns"] += int(durations_ns[found].sum())
                row["example_id"] = min(row["example_id"], self._first_id + int(ids[found].min()))

    def table(self) -> pa.Table:
        return pa.Table.from_pylist([row for row in self._rows if row["count"]], _SCHEMA)
