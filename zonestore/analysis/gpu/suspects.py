"""GPU work with times that cannot be right."""

from itertools import pairwise

import numpy as np
import pyarrow as pa

from zonestore.model.times import EARLIEST, LATEST
from zonestore.model.zone_event import TEXT
from zonestore.native.arrays import Ints, Mask, run_starts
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


class _HostSpans:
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

    def far_from(self, context: int, starts: Ints, ends: Ints) -> Mask:
        """For a GPU's work in order of start. What follows other work without a long pause was queued behind it."""
        first, last = int(self.first_ns[context]), int(self.last_ns[context])
        margin = min(_FAR_NS + _FAR_SPANS * (last - first), LATEST)
        if first > last or max(first - int(starts[0]), int(ends.max()) - last) <= margin:
            return np.zeros(len(starts), bool)
        far = (first - starts > margin) | ((ends - last > margin) & (ends - starts > _LONGEST_QUEUED_NS))
        busy_until = np.maximum.accumulate(np.append(last, np.where(far, last, ends)))[:-1]
        return far | np.maximum.accumulate(starts - busy_until > margin)


def check_times(part: Part, zones: dict[str, np.ndarray], order: Ints) -> tuple[Ints, pa.Table]:
    """`order`, which is by GPU and start, without the zones that are left out; and a row for each problem."""
    contexts, starts, ends, chosen = (
        part.path_contexts[zones["path"]],
        zones["start_ns"],
        zones["end_ns"],
        zones["chosen"],
    )
    hosts, far = _HostSpans(part), np.zeros(len(order), bool)
    for first, end in pairwise([*run_starts(contexts[order]), len(order)]):
        own = order[first:end]
        far[own] = hosts.far_from(contexts[own[0]], starts[own], ends[own])
    # Where most of the work lies that far out, it is the host that was traced only briefly.
    far &= 2 * (far & zones["inside"]).sum() < max(zones["inside"].sum(), 1)
    early = (zones["launch_path"] >= 0) & (zones["delay_ns"] < -_CLOCK_ERROR_NS)
    problems = (
        ("lie far outside the recording", chosen & far, False),
        ("start over 1 ms before their launch", chosen & early & ~far, True),
    )
    rows = [
        (
            problem,
            found.sum(),
            (ends - starts)[found].sum(),
            zones["id"][found.argmax()] + part.placement.first_id,
            counted,
        )
        for problem, found, counted in problems
        if found.any()
    ]
    table = pa.Table.from_pylist([dict(zip(_SCHEMA.names, row, strict=True)) for row in rows], _SCHEMA)
    return order[~far[order]], table
