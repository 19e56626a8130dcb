"""All work of a part's selected GPUs, with its launches, in order of start and a batch at a time.

Filters only mark the work that is reported. Idle time and overlap are measured against all of it.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, fields, replace
from itertools import pairwise, starmap
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa

from zonestore.analysis.gpu.suspects import FarWork, HostSpans, Suspects
from zonestore.model.conventions import GRAPH_LAUNCH
from zonestore.model.times import EARLIEST, LATEST
from zonestore.native.arrays import Ints, Mask, run_starts, to_numpy
from zonestore.native.covers import Cover
from zonestore.query.launches import Launches
from zonestore.query.part import Part
from zonestore.query.query import Query
from zonestore.query.rows import LAUNCH_COLUMNS, Rows
from zonestore.query.scan import Scan
from zonestore.query.selection import Selection
from zonestore.query.stacks import routes_of
from zonestore.runtime.order import Order
from zonestore.runtime.sort import Sizes, Sorter
from zonestore.store.window import ALWAYS, Window

# Of gaps and launch delays, before they are spilled.
HELD_BYTES = 16 << 20
_SIZES = Sizes(run_bytes=8 << 20, piece_rows=1 << 17, piece_bytes=8 << 20)


@dataclass(frozen=True)
class Work:
    """Zones with the role `work`, by GPU and then in order of start. Times are on the trace's clock."""

    id: Ints
    context: Ints
    path: Ints
    # False for a stream's neighbours of the query's window. They lie on its edges, and only bound the idle time there.
    inside: Mask
    in_frames: Mask
    # Whether it passes the filters other than the window and the frames.
    passes: Mask
    # Whether the query selects the zone.
    chosen: Mask
    # Clipped to the window, and on the clock that stands still in its pauses.
    start_ns: Ints
    end_ns: Ints
    self_ns: Ints
    # These two are -1 for a zone without a launcher.
    launch_path: Ints
    launch_start_ns: Ints
    shorter_than_launch: Mask
    # `cpu` and `caller` of its `stacks.Routes`.
    stack_path: Ints
    caller_path: Ints
    # Not clipped.
    own_start_ns: Ints

    def take(self, rows: Mask | Ints | slice) -> Self:
        return type(self)(*(column[rows] for column in vars(self).values()))

    def table(self) -> pa.Table:
        """As `WorkSorter` takes it. The work must not be clipped."""
        own = {name.removeprefix("own_"): column for name, column in vars(self).items()}
        return pa.table({name: one.view(np.int8) if one.dtype == bool else one for name, one in own.items()})

    @property
    def delay_ns(self) -> Ints:
        return self.own_start_ns - self.launch_start_ns


class Bounds(NamedTuple):
    """A GPU's share of the query: its frames and its window, on the trace's clock."""

    frames: Window
    window: Window

    @classmethod
    def of(cls, scan: Scan) -> list[Self]:
        """For each context."""
        recordings = scan.part.store.array("contexts", "recording").tolist()
        windows = {one: (scan.frame_window(one), scan.window(one, on_gpu=True)) for one in recordings}
        return [cls(*(window.shifted(scan.part.shift_ns(one)) for window in windows[one])) for one in recordings]

    @classmethod
    def around(cls, several: Sequence[Self]) -> Self:
        """Those of one GPU that does the work of all these."""
        return cls(*map(_joined, zip(*several, strict=True)))


def _joined(windows: Sequence[Window]) -> Window:
    if any(window.pauses for window in windows):
        return Window.of(Cover.joined(window.stretches for window in windows))
    return Window(min(window.since_ns for window in windows), max(window.until_ns for window in windows))


class WorkSorter:
    """Sorts through temporary files where the work is large."""

    def __init__(self) -> None:
        self._sorter = Sorter(Order("context", "start_ns", "id"), _SIZES)

    def add(self, table: pa.Table) -> None:
        self._sorter.add(table)

    def close(self) -> None:
        self._sorter.close()

    def batches(self) -> Iterator[Work]:
        """Each is of one GPU."""
        for table in self._sorter.sorted():
            columns = (to_numpy(table[field.name.removeprefix("own_")]) for field in fields(Work))
            whole = Work(*(column.view(bool) if column.dtype == np.int8 else column for column in columns))
            yield from map(whole.take, starmap(slice, pairwise([*run_starts(whole.context), len(table)])))


class SortedWork:
    """The work is read once. What lies far outside the recording is left out.

    Contexts that are named are read whatever the filters and the frames, since they share a GPU with others.
    """

    def __init__(self, part: Part, query: Query, contexts: Ints | None = None) -> None:
        self._part, self._query, self._scan, self._contexts = part, query, Scan(part, query), contexts
        self._hosts = HostSpans(part)
        self._sorter = WorkSorter()
        self._drops_far: bool | None = None
        self.suspects = Suspects(part.placement.first_id)

    def close(self) -> None:
        self._sorter.close()

    def __iter__(self) -> Iterator[tuple[Work, Window]]:
        return clipped(self.unclipped, Bounds.of(self._scan), self._query.selection)

    def unclipped(self) -> Iterator[Work]:
        if self._drops_far is None:
            self._drops_far = self._sort() and self._is_little_far()
        self.suspects = Suspects(self._part.placement.first_id)
        for work, far in self._marked(self._drops_far):
            delays = work.delay_ns * (work.chosen & (work.launch_path >= 0) & ~far)
            self.suspects.add(work.id, work.end_ns - work.start_ns, work.chosen & far, delays)
            if len((work := work.take(~far) if far.any() else work).id):
                yield work

    def _sort(self) -> bool:
        """Returns whether any work could be far."""
        may_be_far = False
        for table in _read(self._part, self._query, self._scan, self._contexts):
            may_be_far |= self._hosts.any_beyond(*(to_numpy(table[name]) for name in ("context", "start_ns", "end_ns")))
            self._sorter.add(table)
        return may_be_far

    def _marked(self, finds_far: bool) -> Iterator[tuple[Work, Mask]]:
        """All batches, each with its far work."""
        far = FarWork(self._hosts)
        for work in self._sorter.batches():
            yield work, far.among(work.context[0], work.start_ns, work.end_ns) if finds_far else work.id < 0

    def _is_little_far(self) -> bool:
        """Where most of the work lies that far out, it is the host that was traced only briefly."""
        counts = sum(np.bincount(far[work.inside], minlength=2) for work, far in self._marked(True))
        return bool(counts[1] < max(counts[0], 1))  # type: ignore[index]


def work_paths(part: Part, contexts: Ints | None = None) -> Mask:
    """The paths of finished GPU work, of these contexts or of all."""
    is_work = part.path_on_gpu & part.path_timed & part.paths_with("role", "work")
    return is_work if contexts is None else is_work & np.isin(part.path_contexts, contexts)


def clipped(
    batches: Callable[[], Iterable[Work]], bounds: Sequence[Bounds], selection: Selection
) -> Iterator[tuple[Work, Window]]:
    """The work, cut to the window in which its GPU is measured, and that window."""
    if not selection.windowed:
        return ((work, ALWAYS) for work in batches())
    stretches = _of_frames(batches, [own.frames for own in bounds]) if selection.frames else [ALWAYS] * len(bounds)
    windows = [stretch & own.window for stretch, own in zip(stretches, bounds, strict=True)]
    return (_clipped(work, windows[work.context[0]]) for work in batches())


def _of_frames(batches: Callable[[], Iterable[Work]], frames: Sequence[Window]) -> list[Window]:
    """A frame's stretch is that in which the GPU was at its work or waited for it."""
    since, until = np.array([(window.since_ns, window.until_ns) for window in frames], np.int64).reshape(-1, 2).T
    first, last = np.full(len(since), LATEST), np.full(len(since), EARLIEST)
    # By GPU: for each run of work that is in the frames or is not, that flag, its start and its end.
    runs = defaultdict(list)
    for work in batches():
        gpu, own = work.context[0], work.in_frames
        first[gpu], last[gpu] = work.start_ns[own].min(initial=first[gpu]), work.end_ns[own].max(initial=last[gpu])
        if frames[gpu].pauses:
            runs[gpu].append(_runs(own, work.start_ns, work.end_ns))
    for work in batches():
        if first[gpu := work.context[0]] < LATEST:
            others = ~work.in_frames
            since[gpu] = work.end_ns[others & (work.start_ns < first[gpu])].max(initial=since[gpu])
            until[gpu] = work.start_ns[others & (work.end_ns > last[gpu])].min(initial=until[gpu])
    stretches = list(map(Window, np.minimum(since, first).tolist(), np.maximum(until, last).tolist()))
    for gpu, pieces in runs.items():
        are_own, *times = _runs(*np.hstack(pieces))
        own_runs, other_runs = (Cover.of(*(ns[are_own == flag] for ns in times)) for flag in (1, 0))
        pauses = Cover.joined(filter(None, [other_runs, frames[gpu].pauses])).without(own_runs)
        stretches[gpu] = Window.of(stretches[gpu].stretches.without(pauses))
    return stretches


def _runs(flags: Mask | Ints, starts_ns: Ints, ends_ns: Ints) -> Ints:
    firsts = run_starts(flags)
    return np.stack([flags[firsts], starts_ns[firsts], np.maximum.reduceat(ends_ns, firsts)])


def _clipped(work: Work, window: Window) -> tuple[Work, Window]:
    inside = window.takes(work.start_ns, work.end_ns) | work.chosen
    return replace(
        work, inside=inside, start_ns=window.folded(work.start_ns), end_ns=window.folded(work.end_ns)
    ), window


def _read(part: Part, query: Query, scan: Scan, contexts: Ints | None) -> Iterator[pa.Table]:
    """The columns of `Work`, with flags as bytes. Only self times are clipped."""
    selection = query.selection
    tests = Scan(part, replace(query, selection=selection.without_window))
    is_work = work_paths(part, part.path_contexts[tests.paths & work_paths(part)] if contexts is None else contexts)
    frames = Scan(part, replace(query, selection=Selection(frames=selection.frames if contexts is None else ())))
    reaches = _reaches(frames.only(is_work))
    # The duration of such a call says nothing about any of its kernels.
    graphs = np.append(part.cpu_paths_named(GRAPH_LAUNCH), False)

    def of_group(rows: Rows) -> pa.Table:
        block, window = rows.block, scan.window(rows.block.recording, on_gpu=True)
        reach = reaches.get(block.recording, frames.frame_window(block.recording))
        around = Window(max(window.since_ns, reach.since_ns), min(window.until_ns, reach.until_ns))
        rows = Rows(part, block, rows.index, window)
        if selection.windowed:
            rows = _in_and_around(rows, around)
        launchers, routes = part.shared(Launches).own(block), routes_of(rows)
        launch_paths, starts, durations = rows.pick(launchers.path), rows.pick(block.start_ns), rows.durations_ns
        shift = part.shift_ns(block.recording)
        flags = {
            "inside": window.takes(starts, starts + durations),
            "in_frames": scan.frame_window(block.recording).takes(rows.issued_ns, rows.issued_ns),
            "passes": tests.takes(rows),
            "shorter_than_launch": (durations < rows.pick(launchers.duration_ns)) & ~graphs[launch_paths],
        }
        flags["chosen"] = flags["inside"] & flags["in_frames"] & flags["passes"]
        ids = {"context": part.path_contexts[rows.paths], "path": rows.paths, "launch_path": launch_paths}
        ids |= {"stack_path": routes.cpu, "caller_path": routes.caller}
        return pa.table(
            {name: flag.view(np.int8) for name, flag in flags.items()}
            | {name: column.astype(np.int32, copy=False) for name, column in ids.items()}
            | {
                "id": rows.ids,
                "launch_start_ns": np.where(launch_paths >= 0, rows.pick(launchers.start_ns) + shift, -1),
                "start_ns": starts + shift,
                "end_ns": starts + durations + shift,
                "self_ns": rows.clipped_ns[1],
            }
        )

    return Scan(part, replace(query, selection=Selection())).only(is_work).map(of_group, LAUNCH_COLUMNS)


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
