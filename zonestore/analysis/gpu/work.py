"""The GPU work of one part, with its launches, as arrays."""

from dataclasses import dataclass, fields, replace
from typing import Self

import numpy as np
import pyarrow as pa

from zonestore.analysis.frames import NEVER
from zonestore.analysis.part import Part
from zonestore.analysis.query import Query
from zonestore.analysis.rows import Rows, gather
from zonestore.analysis.scan import Scan
from zonestore.model.arrays import Ints, Mask, run_starts
from zonestore.model.times import EARLIEST, LATEST
from zonestore.model.zone_event import TEXT
from zonestore.store.block import Window

# A GPU's clock is calibrated against the host's to some microseconds. Beyond this, a time is wrong.
_CLOCK_ERROR_NS = 1_000_000
# Work that is still queued when the host's last zone ends may run on, but not for ten times the recording and 1 s.
_FAR_OUTSIDE_SPANS = 10
_FAR_OUTSIDE_NS = 1_000_000_000

_READ = (
    {"id": "int64", "path": "int32"}
    | dict.fromkeys(("launcher", "start_ns", "duration_ns", "self_ns"), "int64")
    | dict.fromkeys(("inside", "beyond", "far"), "bool")
)
_SUSPECTS = pa.schema(
    {"problem": TEXT, "count": pa.int64(), "total_ns": pa.int64(), "example_id": pa.int64(), "counted": pa.bool_()}
)


@dataclass(frozen=True)
class Work:
    """Zones with the role `work`, on the trace's clock."""

    path: Ints
    # False for a stream's neighbours of the query's window. They lie on its edges, and only bound the idle time there.
    inside: Mask
    # Clipped to the window.
    start_ns: Ints
    end_ns: Ints
    self_ns: Ints
    # These two are -1 for a zone without a launcher.
    launch_path: Ints
    launch_start_ns: Ints
    # The zone's own start less `launch_start_ns`.
    delay_ns: Ints
    shorter_than_launch: Mask

    def take(self, rows: Ints | slice) -> Self:
        return type(self)(*(column[rows] for column in vars(self).values()))

    @property
    def span_ns(self) -> int:
        """For work in order of start."""
        return int(self.end_ns.max() - self.start_ns[0])

    @property
    def reach_ns(self) -> int:
        """For work in order of start: how long a zone must be to touch all of it, whatever the window."""
        first, last = self.launch_start_ns[[0, -1]] + self.delay_ns[[0, -1]]
        return int(last - (self.end_ns.min() if self.inside[0] else first))

    def gaps(self) -> tuple[Ints, Ints]:
        """For work in order of start: the zones before which nothing ran, and since when."""
        busy_until = np.maximum.accumulate(self.end_ns)
        after = np.flatnonzero(self.start_ns[1:] > busy_until[:-1]) + 1
        return after, busy_until[after - 1]


def load_work(part: Part, query: Query) -> tuple[Work, pa.Table]:
    """The selected work, by context and then by start, and a table of the zones whose times are suspect.

    Each column is let go as soon as its successor is made, which halves the memory.
    """
    zones = _read(part, query)
    launch_paths, launch_starts, launch_durations = gather(
        part, zones.pop("launcher"), "paths", "starts_ns", "durations_ns"
    )
    zones["launch_path"], zones["launch_start_ns"] = launch_paths.astype(np.int32), launch_starts.copy()
    zones["shorter_than_launch"] = zones["duration_ns"] < launch_durations
    del launch_paths, launch_starts, launch_durations
    zones["delay_ns"] = zones["start_ns"] - zones["launch_start_ns"]
    usable, suspects = _check_times(part, zones)
    del zones["id"]
    zones["end_ns"] = zones["start_ns"] + zones.pop("duration_ns")
    order = np.lexsort((zones["start_ns"], part.path_contexts[zones["path"]]))
    order = order[usable[order]]
    if query.selection.windowed:
        scan = Scan(part, query)
        recordings = part.store.array("contexts", "recording")[part.path_contexts][zones["path"]]
        for recording in np.unique(recordings).tolist():
            edges = [edge + part.shift_ns(recording) for edge in scan.window(recording)]
            for times in (zones["start_ns"], zones["end_ns"]):
                np.clip(times, *edges, out=times, where=recordings == recording)
    return Work(**{field.name: zones.pop(field.name)[order] for field in fields(Work)}), suspects


def _read(part: Part, query: Query) -> dict[str, np.ndarray]:
    """The columns of `_READ`. Only self times are clipped."""
    windows = Scan(part, query)
    scan = Scan(part, replace(query, selection=replace(query.selection, since_ns=(), until_ns=(), frames=())))
    scan.paths &= part.path_on_gpu & part.path_timed & part.paths_with("role", "work")
    host_spans = _host_spans(part)

    def of_group(rows: Rows) -> tuple[np.ndarray, ...]:
        recording, inside = rows.block.recording, np.ones(len(rows), bool)
        if query.selection.windowed:
            rows, inside = _in_and_around(rows, windows.window(recording))
        starts, durations = rows.starts_ns, rows.durations_ns
        first, last = (int(ends[recording]) for ends in host_spans)
        beyond = np.maximum(first - starts, starts + durations - last) * (first <= last)
        far = (beyond - _FAR_OUTSIDE_NS) // _FAR_OUTSIDE_SPANS > max(last - first, 0)
        times = starts, durations, rows.clipped_ns[1]
        return rows.ids, rows.paths, rows.launchers, *times, inside, beyond > _CLOCK_ERROR_NS, far

    # Pages that no zone reaches take no memory.
    most = int(part.store.array("totals", "count")[scan.paths].sum())
    zones, size = {name: np.empty(most, type) for name, type in _READ.items()}, 0
    for piece in scan.map(of_group):
        for column, values in zip(zones.values(), piece, strict=True):
            column[size : size + len(values)] = values
        size += len(piece[0])
    return {name: column[:size] for name, column in zones.items()}


def _in_and_around(rows: Rows, window: Window) -> tuple[Rows, Mask]:
    """The zones in the window with each lane's first and last on either side of it, and which are the former."""
    starts = rows.pick(rows.block.start_ns)
    before, after = starts + rows.durations_ns <= window.since_ns, starts >= window.until_ns
    inside = ~before & ~after
    kept = inside.copy()
    if window != NEVER:
        lanes = rows.part.store.array("paths", "lane_id")[rows.paths]
        for side in map(np.flatnonzero, (before, after)):
            firsts = run_starts(lanes[side])
            kept[side[firsts]] = kept[side[firsts - 1]] = True
    return Rows(rows.part, rows.block, rows.index, window).where(kept), inside[kept]


def _check_times(part: Part, zones: dict[str, np.ndarray]) -> tuple[Mask, pa.Table]:
    inside, far = zones["inside"], zones["far"]
    # Where most of the work lies that far out, it is the host that was traced only briefly.
    far &= 2 * (far & inside).sum() < max(inside.sum(), 1)
    early = (zones["launch_path"] >= 0) & (zones["delay_ns"] < -_CLOCK_ERROR_NS)
    problems = (
        ("lie far outside the recording", inside & far, False),
        ("start over 1 ms before their launch", inside & early & ~far, True),
        ("reach over 1 ms outside the recording", inside & zones["beyond"] & ~early & ~far, True),
    )
    durations, ids = zones["duration_ns"], zones["id"]
    rows = [
        (problem, found.sum(), durations[found].sum(), ids[found.argmax()] + part.placement.first_id, counted)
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
