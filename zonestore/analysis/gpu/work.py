"""The GPU work of one part, with its launches, as arrays."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa

from zonestore.analysis.part import Part
from zonestore.analysis.query import Query
from zonestore.analysis.rows import Rows, gather
from zonestore.analysis.scan import Scan
from zonestore.model.arrays import Ints, Mask
from zonestore.model.times import EARLIEST, LATEST
from zonestore.model.zone_event import TEXT

# A GPU's clock is calibrated against the host's to some microseconds. Beyond this, a time is wrong.
_CLOCK_ERROR_NS = 1_000_000
# Work that is still queued when the host's last zone ends may run on, but not for ten times the recording and 1 s.
_FAR_OUTSIDE_SPANS = 10
_FAR_OUTSIDE_NS = 1_000_000_000

_SUSPECTS = pa.schema(
    {"problem": TEXT, "count": pa.int64(), "total_ns": pa.int64(), "example_id": pa.int64(), "counted": pa.bool_()}
)


@dataclass(frozen=True)
class Work:
    """Zones with the role `work`, on the trace's clock."""

    id: Ints
    path: Ints
    # Clipped to the query's window.
    start_ns: Ints
    end_ns: Ints
    self_ns: Ints
    # The zone's own, whatever the window.
    whole_start_ns: Ints
    duration_ns: Ints
    # Each -1 for a zone without a launcher.
    launch_path: Ints
    launch_start_ns: Ints
    launch_duration_ns: Ints

    @property
    def delay_ns(self) -> Ints:
        return self.whole_start_ns - self.launch_start_ns

    def take(self, rows: Ints | slice) -> Self:
        return type(self)(*(column[rows] for column in vars(self).values()))

    def gaps(self) -> tuple[Ints, Ints]:
        """For work in order of start: the zones before which nothing ran, and since when."""
        busy_until = np.maximum.accumulate(self.end_ns)
        after = np.flatnonzero(self.start_ns[1:] > busy_until[:-1]) + 1
        return after, busy_until[after - 1]


def load_work(part: Part, query: Query) -> tuple[Work, pa.Table]:
    """The selected work, by context and then by start, and a table of the zones whose times are suspect."""
    scan = Scan(part, query)
    scan.paths &= part.path_on_gpu & part.path_timed & part.paths_with("role", "work")

    def of_group(rows: Rows) -> Ints:
        total, own = rows.clipped_ns
        starts = np.maximum(rows.starts_ns, rows.window.since_ns + part.shift_ns(rows.block.recording))
        columns = rows.ids, rows.paths, starts, starts + total, own, rows.starts_ns, rows.durations_ns, rows.launchers
        return np.stack(columns)

    *columns, launchers = np.concatenate([np.empty((8, 0), np.int64), *scan.map(of_group)], axis=1)
    work = Work(*columns, *gather(part, launchers, "paths", "starts_ns", "durations_ns"))
    usable, suspects = _check_times(part, work)
    order = np.lexsort((work.start_ns, part.path_contexts[work.path]))
    return work.take(order[usable[order]]), suspects


def _check_times(part: Part, work: Work) -> tuple[Mask, pa.Table]:
    recordings = part.store.array("contexts", "recording")[part.path_contexts][work.path]
    first, last = (ends[recordings] for ends in _host_spans(part))
    beyond = np.maximum(first - work.whole_start_ns, work.whole_start_ns + work.duration_ns - last)
    outside = np.where(first <= last, beyond, 0)
    far = (outside - _FAR_OUTSIDE_NS) // _FAR_OUTSIDE_SPANS > np.maximum(last - first, 0)
    # Where most of the work lies that far out, it is the host that was traced only briefly.
    far &= 2 * far.sum() < len(far)
    early = (work.launch_path >= 0) & (work.delay_ns < -_CLOCK_ERROR_NS)
    problems = (
        ("lie far outside the recording", far, False),
        ("start over 1 ms before their launch", early & ~far, True),
        ("reach over 1 ms outside the recording", (outside > _CLOCK_ERROR_NS) & ~early & ~far, True),
    )
    rows = [
        (problem, found.sum(), work.duration_ns[found].sum(), work.id[found][0] + part.placement.first_id, counted)
        for problem, found, counted in problems
        if found.any()
    ]
    return ~far, pa.Table.from_pylist([dict(zip(_SUSPECTS.names, row, strict=True)) for row in rows], _SUSPECTS)


def _host_spans(part: Part) -> tuple[Ints, Ints]:
    """For each recording, the first start and the last end of its CPU zones."""
    store = part.store
    count = int(store.array("contexts", "recording").max(initial=0)) + 1
    first, last = np.full(count, LATEST - 1), np.full(count, EARLIEST + 1)
    on_cpu = ~part.path_on_gpu[store.array("presence", "path_id")[store.group_bounds("paths")[:-1]]]
    recordings = store.array("groups", "recording")[on_cpu]
    np.minimum.at(first, recordings, store.array("groups", "start_ns")[on_cpu])
    np.maximum.at(last, recordings, store.array("groups", "end_ns")[on_cpu])
    shifts = np.array([part.shift_ns(recording) for recording in range(count)])
    return first + shifts, last + shifts
