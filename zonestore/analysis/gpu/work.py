"""All work of a part's selected GPUs, with its launches, as arrays.

Filters only mark the work that is reported. Idle time and overlap are measured against all of it.
"""

from dataclasses import dataclass, fields, replace
from itertools import pairwise
from typing import Self

import numpy as np
import pyarrow as pa

from zonestore.analysis.gpu.suspects import check_times
from zonestore.native.arrays import Ints, Mask, run_starts
from zonestore.query.launches import Launches
from zonestore.query.part import Part
from zonestore.query.query import Query
from zonestore.query.rows import LAUNCH_COLUMNS, Rows
from zonestore.query.scan import Scan
from zonestore.query.selection import Selection
from zonestore.query.stacks import routes_of
from zonestore.store.block import Window

# One such call launches many kernels, so its duration says nothing about any of them.
_GRAPH_LAUNCH = r"(?i)graph_?launch"

_READ = (
    dict.fromkeys(("path", "launch_path", "stack_path", "caller_path"), "int32")
    | dict.fromkeys(("id", "launch_start_ns", "start_ns", "duration_ns", "self_ns"), "int64")
    | dict.fromkeys(("inside", "in_frames", "passes", "shorter_than_launch"), "bool")
)


@dataclass(frozen=True)
class Work:
    """Zones with the role `work` in order of start, on the trace's clock."""

    path: Ints
    # False for a stream's neighbours of the query's window. They lie on its edges, and only bound the idle time there.
    inside: Mask
    # Whether the query selects the zone.
    chosen: Mask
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
    # `cpu` and `caller` of its `stacks.Routes`.
    stack_path: Ints
    caller_path: Ints

    def take(self, rows: Ints | slice) -> Self:
        return type(self)(*(column[rows] for column in vars(self).values()))

    @property
    def span_ns(self) -> int:
        return int(self.end_ns.max() - self.start_ns[0])

    @property
    def reach_ns(self) -> int:
        """How long a zone must be to touch all of it, whatever the window."""
        first, last = self.launch_start_ns[[0, -1]] + self.delay_ns[[0, -1]]
        return int(last - (self.end_ns.min() if self.inside[0] else first))

    def gaps(self) -> tuple[Ints, Ints]:
        """The zones before which nothing ran, and since when."""
        busy_until = np.maximum.accumulate(self.end_ns)
        after = np.flatnonzero(self.start_ns[1:] > busy_until[:-1]) + 1
        return after, busy_until[after - 1]


def load_devices(part: Part, query: Query) -> tuple[list[Work], pa.Table]:
    """The work of each GPU that has something to report, and a table of the zones whose times are suspect.

    Each column is let go as soon as its successor is made, which halves the memory.
    """
    scan = Scan(part, query)
    zones = _read(part, query, scan)
    zones["delay_ns"] = zones["start_ns"] - zones["launch_start_ns"]
    zones["end_ns"] = zones["start_ns"] + zones.pop("duration_ns")
    zones["chosen"] = zones["inside"] & zones["in_frames"] & zones["passes"]
    order = np.lexsort((zones["start_ns"], part.path_contexts[zones["path"]]))
    order, suspects = check_times(part, zones, order)
    del zones["id"]
    in_frames, passes = zones.pop("in_frames")[order], zones.pop("passes")[order]
    work = Work(**{field.name: zones.pop(field.name)[order] for field in fields(Work)})

    devices = []
    for first, end in pairwise([*run_starts(part.path_contexts[work.path]), len(order)]):
        device = work.take(slice(first, end))
        if query.selection.windowed:
            _clip(device, _stretch(scan, device, in_frames[first:end], framed=bool(query.selection.frames)))
        # A GPU that idles through a whole window has a span and no zones.
        if device.chosen.any() or (device.span_ns and passes[first:end].any()):
            devices.append(device)
    return devices, suspects


def _stretch(scan: Scan, work: Work, in_frames: Mask, *, framed: bool) -> Window:
    """The time that a GPU is measured over. A frame's is that in which the GPU was at its work or waited for it."""
    part = scan.part
    recording = int(part.store.array("contexts", "recording")[part.path_contexts[work.path[0]]])
    shift = part.shift_ns(recording)
    since, until = (edge + shift for edge in scan.frame_window(recording))
    if framed and in_frames.any():
        first, last = int(work.start_ns[in_frames].min()), int(work.end_ns[in_frames].max())
        since = min(first, int(work.end_ns[~in_frames & (work.start_ns < first)].max(initial=since)))
        until = max(last, int(work.start_ns[~in_frames & (work.end_ns > last)].min(initial=until)))
    window = scan.window(recording, on_gpu=True)
    since, until = max(since, window.since_ns + shift), min(until, window.until_ns + shift)
    return Window(since, max(since, until))


def _clip(work: Work, window: Window) -> None:
    work.inside[:] = window.takes(work.start_ns, work.end_ns) | work.chosen
    for times in (work.start_ns, work.end_ns):
        np.clip(times, *window, out=times)


def _read(part: Part, query: Query, scan: Scan) -> dict[str, np.ndarray]:
    """The columns of `_READ`. Only self times are clipped."""
    selection = query.selection
    tests = Scan(part, replace(query, selection=replace(selection, since_ns=(), until_ns=(), frames=())))
    is_work = part.path_on_gpu & part.path_timed & part.paths_with("role", "work")
    is_work &= np.isin(part.path_contexts, part.path_contexts[tests.paths & is_work])
    reaches = _reaches(Scan(part, replace(query, selection=Selection(frames=selection.frames))).only(is_work))
    graphs = np.append(part.cpu_paths_named(_GRAPH_LAUNCH), False)

    def of_group(rows: Rows) -> dict[str, np.ndarray]:
        block, window = rows.block, scan.window(rows.block.recording, on_gpu=True)
        reach = reaches.get(block.recording, scan.frame_window(block.recording))
        around = Window(max(window.since_ns, reach.since_ns), min(window.until_ns, reach.until_ns))
        rows = Rows(part, block, rows.index, window)
        if selection.windowed:
            rows = _in_and_around(rows, around)
        passes = np.zeros(len(block), bool)
        passes[tests.rows_in(block).ids - block.first_id] = True
        launchers, routes = part.shared(Launches).own(block), routes_of(rows)
        launch_paths, starts, durations = rows.pick(launchers.path), rows.pick(block.start_ns), rows.durations_ns
        shift = part.shift_ns(block.recording)
        return {
            "path": rows.paths,
            "launch_path": launch_paths,
            "stack_path": routes.cpu,
            "caller_path": routes.caller,
            "id": rows.ids,
            "launch_start_ns": np.where(launch_paths >= 0, rows.pick(launchers.start_ns) + shift, -1),
            "start_ns": starts + shift,
            "duration_ns": durations,
            "self_ns": rows.clipped_ns[1],
            "inside": window.takes(starts, starts + durations),
            "in_frames": scan.frame_window(block.recording).takes(rows.issued_ns, rows.issued_ns),
            "passes": rows.pick(passes),
            "shorter_than_launch": (durations < rows.pick(launchers.duration_ns)) & ~graphs[launch_paths],
        }

    # Pages that no zone reaches take no memory.
    most = int(part.store.array("totals", "count")[is_work].sum())
    zones, size = {name: np.empty(most, type) for name, type in _READ.items()}, 0
    for piece in Scan(part, replace(query, selection=Selection())).only(is_work).map(of_group, LAUNCH_COLUMNS):
        for name, values in piece.items():
            zones[name][size : size + len(values)] = values
        size += len(piece["id"])
    return {name: column[:size] for name, column in zones.items()}


def _reaches(frames: Scan) -> dict[int, Window]:
    """For each recording, the time from its frames' start to the end of their work."""

    def extent(rows: Rows) -> tuple[int, int, int]:
        starts = rows.pick(rows.block.start_ns)
        return rows.block.recording, int(starts.min()), int((starts + rows.durations_ns).max()) + 1

    reaches: dict[int, Window] = {}
    for recording, first, end in () if frames.indexed else frames.map(extent):
        known = reaches.get(recording, frames.frame_window(recording))
        reaches[recording] = Window(min(known.since_ns, first), max(known.until_ns, end))
    return reaches


def _in_and_around(rows: Rows, window: Window) -> Rows:
    """The zones in the window, with each lane's first and last on either side of it."""
    starts = rows.pick(rows.block.start_ns)
    kept = window.takes(starts, starts + rows.durations_ns)
    if window.since_ns <= window.until_ns:
        lanes = rows.part.store.array("paths", "lane_id")[rows.paths]
        after = starts >= window.until_ns
        for side in [np.flatnonzero(~kept & ~after), np.flatnonzero(after)]:
            firsts = run_starts(lanes[side])
            kept[side[firsts]] = kept[side[firsts - 1]] = True
    return rows.where(kept)
