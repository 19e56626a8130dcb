"""The frame sets of a trace: as windows, as a table, and as the frame in which a zone starts."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from zonestore.model.errors import QueryError
from zonestore.model.times import LATEST, NO_START
from zonestore.model.zone_event import TEXT, WORKED_OUT, column, undocumented
from zonestore.native.arrays import Ints, Mask, split_by, to_arrow, to_numpy, unique
from zonestore.native.covers import Cover
from zonestore.query import serving
from zonestore.query.dataset import Dataset
from zonestore.query.part import Part
from zonestore.query.selection import Frames
from zonestore.query.spans import NO_SPANS, NamedSpans, Spans, spans_of
from zonestore.store import tables
from zonestore.store.window import Window

FRAMES = pa.schema(
    [
        column("set", TEXT, "The frame set. A zone's `frame` counts in the first set of its file."),
        column("number", pa.int64(), "The number that the profiler shows."),
        column("start_ns", pa.int64(), "The frame's start."),
        column("offset_ns", pa.int64(), "The start, counted from the trace's origin."),
        column("duration_ns", pa.int64(), "Its length."),
        column("end_ns", pa.int64(), "Its end."),
        *map(WORKED_OUT.field, ("source", "rank")),
    ]
)


class FrameSet(NamedTuple):
    """The frames of one set of one recording, in order and on the file's own clock."""

    numbers: Ints
    starts_ns: Ints
    ends_ns: Ints

    @property
    def overlap(self) -> bool:
        return bool((self.starts_ns[1:] < self.ends_ns[:-1]).any())

    def take(self, positions: Ints) -> "FrameSet":
        return FrameSet(*(column[positions] for column in self))

    def shifted(self, shift_ns: int) -> "FrameSet":
        return FrameSet(self.numbers, self.starts_ns + shift_ns, self.ends_ns + shift_ns)

    def numbers_at(self, positions: Ints) -> pa.Array:
        return to_arrow(np.append(self.numbers, 0)[positions], positions >= 0)

    def around(self, times_ns: Ints) -> Ints:
        """The position of a frame in which each time lies, or -1. Of several, it prefers the one that began last."""
        at = self.starts_ns.searchsorted(times_ns, "right") - 1
        if self.overlap:
            reaches_ns = np.maximum.accumulate(self.ends_ns)
            at = np.where((at < 0) | (times_ns < self.ends_ns[at]), at, reaches_ns.searchsorted(reaches_ns[at]))
        return np.where(times_ns < np.append(self.ends_ns, NO_START)[at], at, -1)


class FrameSets:
    """Those that a file stores, and those that its zones make. Get it with `part.zones.shared(FrameSets)`."""

    def __init__(self, part: Part) -> None:
        self._part = part
        self._sets: dict[tuple[int, str | None], FrameSet] = {}
        # For a set that zones make: the lane of each frame.
        self._lanes: dict[tuple[int, str | None], Ints] = {}

    @cached_property
    def table(self) -> pa.Table:
        """As `store.tables.FRAMES`. A server's steps follow the stored sets, unless a conversion has stored them."""
        stored = self._part.store.table("frames")
        pieces = [stored]
        for recording, (_, starts_ns, ends_ns) in self._serving_steps.items():
            if not len(self._rows(stored, recording, serving.FRAME_SET)):
                steps = FrameSet(np.arange(len(starts_ns)), starts_ns, ends_ns)
                pieces.append(_as_table(recording, serving.FRAME_SET, steps))
        return pa.concat_tables(pieces) if pieces[1:] else stored

    def main_name(self, recording: int) -> str | None:
        rows = self._rows(self.table, recording, None)
        return self.table["set"][rows[0]].as_py() if len(rows) else None

    def of(self, recording: int, name: str | None = None) -> FrameSet:
        """By default the main set. Where no set has this name, the zones that have it are the frames, from 0."""
        if (recording, name) not in self._sets:
            rows = self._rows(self.table, recording, name)
            if len(rows) or name is None:
                # There can be millions, so a set that lies together and in order is not copied.
                own = slice(rows[0], rows[-1] + 1) if len(rows) and rows[-1] - rows[0] < len(rows) else rows
                found = FrameSet(*(to_numpy(self.table[column])[own] for column in ("number", "start_ns", "end_ns")))
                if (found.starts_ns[1:] < found.starts_ns[:-1]).any():
                    found = found.take(np.argsort(found.starts_ns, kind="stable"))
            else:
                paths, starts_ns, ends_ns = self._part.shared(NamedSpans).of((name,), recording)
                ended = ends_ns < LATEST
                self._lanes[recording, name] = self._part.store.array("paths", "lane_id")[paths[ended]]
                found = FrameSet(np.flatnonzero(ended), starts_ns[ended], ends_ns[ended])
            self._sets[recording, name] = found
        return self._sets[recording, name]

    def are_zones(self, recording: int, name: str | None) -> bool:
        """Whether the frames of this set are the zones of its name."""
        self.of(recording, name)
        return (recording, name) in self._lanes

    def positions(self, recording: int, name: str | None, times_ns: Ints, lanes: Callable[[], Ints]) -> Ints:
        """As `FrameSet.around`. Where zones of several threads overlap as frames, each thread keeps to its own."""
        frames = self.of(recording, name)
        at, owners = frames.around(times_ns), self._lanes.get((recording, name))
        if owners is not None and frames.overlap:
            of_time = lanes()
            for lane in np.intersect1d(owners, of_time):
                own, rows = np.flatnonzero(owners == lane), of_time == lane
                at[rows] = np.append(own, -1)[frames.take(own).around(times_ns[rows])]
        return at

    def serving_columns(self, recording: int, times_ns: Ints) -> pa.Table:
        """Those of the server's step in which each time lies."""
        steps = self._serving_steps.get(recording, NO_SPANS)
        return self._columns_of(steps.paths, FrameSet(*steps).around(times_ns))

    def serving_steps_in(self, recording: int, starts_ns: Ints, ends_ns: Ints) -> pa.Table:
        """The same for intervals in which exactly one step starts."""
        steps = self._serving_steps.get(recording, NO_SPANS)
        firsts, ends = steps.starts_ns.searchsorted(starts_ns), steps.starts_ns.searchsorted(ends_ns)
        return self._columns_of(steps.paths, np.where(ends - firsts == 1, firsts, -1))

    def _columns_of(self, paths: Ints, at: Ints) -> pa.Table:
        used, of_time = np.unique(paths[at[at >= 0]], return_inverse=True)
        rows = np.zeros(len(at), np.int64)
        rows[at >= 0] = of_time
        return serving.columns_of(self._part.path_column("name").take(used)).take(to_arrow(rows, at >= 0))

    @cached_property
    def _serving_steps(self) -> dict[int, Spans]:
        """Where one such range holds another, the inner is the step."""
        part = self._part
        paths = part.cpu_paths_named(serving.STEP_NAMES) & part.path_timed
        steps = {}
        for recording, zones in spans_of(part, paths):
            holds_next = np.append(zones.ends_ns[1:] <= zones.ends_ns[:-1], False)
            steps[recording] = Spans(*(column[~holds_next] for column in zones))
        return steps

    @staticmethod
    def _rows(frames: pa.Table, recording: int, name: str | None) -> Ints:
        own = to_numpy(frames["recording"]) == recording
        if own.any():
            import pyarrow.compute as pc

            sets = frames["set"]
            own &= to_numpy(pc.equal(sets, sets[int(own.argmax())] if name is None else pa.scalar(name, TEXT)))
        return np.flatnonzero(own)


def frame_sets(part: Part) -> FrameSets:
    return part.zones.shared(FrameSets)


def frame_set(part: Part, recording: int, name: str | None = None) -> FrameSet:
    return frame_sets(part).of(recording, name)


def recordings_of(part: Part) -> list[int]:
    """Those with a context or a frame."""
    return unique(np.append(*(part.store.array(table, "recording") for table in ("contexts", "frames")))).tolist()


def window_of(part: Part, recording: int, frames: Frames) -> Window:
    """A range of frames runs from the start of its first to the end of its last."""
    numbers, starts_ns, ends_ns = frame_set(part, recording, frames.set)
    ranges = _ranges_of(numbers, frames)
    spans = [np.zeros((2, 0), np.int64)]
    for own in (own for own in split_by(ranges) if ranges[own[0]] >= 0):
        # Frames that share one number, as the steps of two threads may, do not take the time between them.
        is_range = numbers[own].min() < numbers[own].max()
        spans.append(
            np.array([[starts_ns[own].min()], [ends_ns[own].max()]] if is_range else [starts_ns[own], ends_ns[own]])
        )
    return Window.of(Cover.of(*np.hstack(spans)))


def are_chosen(numbers: Ints, frames: Frames) -> Mask:
    return _ranges_of(numbers, frames) >= 0


def frame_of(part: Part, recording: int, starts_ns: Ints, name: str | None = None) -> pa.Array:
    """The frame in which each time lies, by default of the main set."""
    frames = frame_set(part, recording, name)
    return frames.numbers_at(frames.around(starts_ns))


def check_frames(dataset: Dataset, name: str | None, asked: Sequence[Frames] = ()) -> None:
    """Refuses a set, or frames of it, that no recording has, and says which there are."""
    known = dataset.reduce(lambda found: unique(np.concatenate(found)), _numbers, name)
    if not len(known):
        sets = ", ".join(all_frames(dataset)["set"].unique().to_pylist())
        if name is None:
            raise QueryError(
                f"{dataset.name}: the trace marks no frames; --frame-set NAME treats each zone of that name as a frame"
            )
        others = f"the sets are {sets}" if sets else "the trace marks no frames"
        raise QueryError(f"{dataset.name}: there is no frame set {name!r}, and no zone of that name; {others}")
    for frames in asked:
        if absent := {*range(len(frames.ranges))} - {*_ranges_of(known, frames)}:
            first, last = frames.ranges[min(absent)]
            missing = first if first == last else f"in {first}..{last}"
            raise QueryError(f"{dataset.name}: there is no frame {missing}; the frames are {known[0]}..{known[-1]}")


def all_frames(dataset: Dataset, name: str | None = None) -> pa.Table:
    """The `FRAMES` of every set and recording or, given its name, of one set."""
    return pa.concat_tables(dataset.map(_frames, name))


def shifted_frames(part: Part, name: str | None = None) -> pa.Table:
    """`FrameSets.table`, or the same for one set, on the trace's clock."""
    table = frame_sets(part).table
    if name is not None:
        sets = (_as_table(one, name, frame_set(part, one, name)) for one in recordings_of(part))
        table = pa.concat_tables([tables.FRAMES.empty, *sets])
    return part.shifted(table, 1, "start_ns", "end_ns")


def _as_table(recording: int, name: str, frames: FrameSet) -> pa.Table:
    count = len(frames.numbers)
    return pa.table([np.full(count, recording), pa.repeat(name, count), *frames], schema=tables.FRAMES.schema)


def _ranges_of(numbers: Ints, frames: Frames) -> Ints:
    """For each number, the position of its range, or -1."""
    firsts, lasts = np.array(frames.ranges, np.int64).T
    at = firsts.searchsorted(numbers, "right") - 1
    return np.where(numbers <= lasts[at], at, -1)


def _numbers(part: Part, name: str | None) -> Ints:
    return np.concatenate([np.zeros(0, np.int64), *(frame_set(part, one, name).numbers for one in recordings_of(part))])


def _frames(part: Part, name: str | None) -> pa.Table:
    frames = shifted_frames(part, name)
    starts, ends = to_numpy(frames["start_ns"]), to_numpy(frames["end_ns"])
    owners = dict(zip(part.contexts["recording"].to_pylist(), range(part.contexts.num_rows), strict=True))
    recordings, of_frame = np.unique(to_numpy(frames["recording"]), return_inverse=True)
    contexts = part.contexts.take(pa.array([owners.get(number) for number in recordings], pa.int32()).take(of_frame))
    times = [starts, starts - part.placement.origin_ns, ends - starts, ends]
    owner = [contexts["source"], contexts["rank"]]
    return pa.table([frames["set"], frames["number"], *times, *owner], schema=undocumented(FRAMES))
