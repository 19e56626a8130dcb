"""Places a trace's zones and frames on the one short clock of a capture that is being written."""

import struct
from collections.abc import Iterator
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from zonestore.formats.export import Export
from zonestore.formats.tracy import layout as wire
from zonestore.formats.tracy.tables import StringTable, listed
from zonestore.model.errors import OutputError
from zonestore.model.times import EARLIEST, LATEST
from zonestore.native.arrays import Ints, to_numpy

# Tracy keeps a time in 48 signed bits.
LAST_NS = (1 << 47) - 1
# The viewer opens at time 0, so a trace that starts later than this is moved there.
_LATEST_START_NS = 60 * 10**9


class Clock:
    def __init__(self, export: Export, left_out: set[str]) -> None:
        spans: dict[int, tuple[int, int]] = {}

        def cover(recording: int, first: int, last: int) -> None:
            known = spans.get(recording, (first, last))
            spans[recording] = min(known[0], first), max(known[1], last)

        for recording, starts, ends in _intervals(export):
            cover(recording, int(starts.min()), int(ends.max()))
        for frames in (
            export.frames.group_by("recording").aggregate([("start_ns", "min"), ("end_ns", "max")]).to_pylist()
        ):
            cover(frames["recording"], frames["start_ns_min"], frames["end_ns_max"])
        # A stray row of a further layer, such as one at time 0 among Unix times, must not cost the zones their place.
        spare_ns = max(LAST_NS - max((last - first for first, last in spans.values()), default=0), 0) // 2
        reaches = {recording: (first - spare_ns, last + spare_ns) for recording, (first, last) in spans.items()}
        for recording, starts, ends in chain.from_iterable(map(_intervals, export.layers.values())):
            earliest, latest = reaches.get(recording, (EARLIEST, LATEST))
            if (is_near := (starts >= earliest) & (starts <= latest)).any():
                cover(recording, int(starts[is_near].min()), min(int(ends[is_near].max()), latest))

        first = min((first for first, _ in spans.values()), default=0)
        self._zeros_ns = dict.fromkeys(spans, 0 if 0 <= first <= _LATEST_START_NS else first)
        if any(last - self.zero_ns(recording) > LAST_NS for recording, (_, last) in spans.items()):
            self._zeros_ns = {recording: first for recording, (first, _) in spans.items()}
            left_out.add("offsets between recordings")
        # The viewer needs a capture of some length.
        self.last_ns = max([1, *(last - self.zero_ns(recording) for recording, (_, last) in spans.items())])
        if self.last_ns > LAST_NS:
            raise OutputError(
                f"Tracy holds at most 39 hours, and the trace spans {self.last_ns // (3600 * 10**9):,}; "
                "select a part with --since and --until"
            )

    def zero_ns(self, recording: int) -> int:
        """The time of a recording that becomes 0."""
        return self._zeros_ns.get(recording, 0)


def _intervals(layer: Export) -> Iterator[tuple[int, Ints, Ints]]:
    """In batches: a recording, and the starts and ends of the rows that have a start."""
    recordings = layer.path_recordings()
    for rows in layer.batches(["path_id", "start_ns", "duration_ns"]):
        if len(timed := rows.filter(rows["start_ns"].is_valid()) if rows["start_ns"].null_count else rows):
            starts = to_numpy(timed["start_ns"])
            yield int(recordings[timed["path_id"][0].as_py()]), starts, starts + to_numpy(timed["duration_ns"])


class FrameSets:
    """The main set has no gaps and may start at any number. A named set may have gaps, and counts from 1."""

    def __init__(self, frames: pa.Table, clock: Clock, strings: StringTable, left_out: set[str]) -> None:
        self.offset = 0
        self._left_out = left_out
        self._last_ns = clock.last_ns
        main = None
        names, self._named = ["Frame"], []
        if frames.num_rows:
            recording = frames["recording"][0].as_py()
            if pc.count_distinct(frames["recording"]).as_py() > 1:
                left_out.add("frames of all but the first recording")
            frames = frames.filter(pc.equal(frames["recording"], recording))
            for position, name in enumerate(frames["set"].unique().to_pylist()):
                own = frames.filter(pc.equal(frames["set"], name)).sort_by("start_ns")
                numbers = to_numpy(own["number"])
                starts, ends = (to_numpy(own[time]) - clock.zero_ns(recording) for time in ("start_ns", "end_ns"))
                from_one = np.array_equal(numbers, np.arange(len(numbers)) + 1)
                if position == 0 and (name == wire.MAIN_FRAMES or not from_one):
                    main = self._main_starts(numbers, starts, ends)
                    continue
                if not from_one:
                    left_out.add("frame numbers")
                self._named.append(_frame_set(len(names), wire.SEPARATE_FRAME, np.column_stack([starts, ends]).ravel()))
                names.append(name)
        self._main = _frame_set(0, wire.CONTINUOUS_FRAME, np.zeros(wire.UNMARKED_FRAMES, int) if main is None else main)
        self.literals = np.rec.fromarrays(
            [np.arange(len(names)), strings.add(names, wire.MOST_FRAME_SET_NAME_BYTES)], wire.NAMED
        )

    def encode(self) -> bytes:
        return b"".join([struct.pack("<Q", 1 + len(self._named)), self._main, *self._named])

    def _main_starts(self, numbers: Ints, starts: Ints, ends: Ints) -> Ints:
        first = max(int(numbers[0]), 0)
        if not np.array_equal(numbers, np.arange(len(numbers)) + first):
            self._left_out.add("frame numbers")
        if not np.array_equal(starts[1:], ends[:-1]):
            self._left_out.add("gaps between frames")
        if first:
            # The viewer takes the first frame for the start-up, and gives the offset to the second as its number.
            self.offset, starts = first, np.insert(starts, 0, starts[0])
        # The last frame lasts to the end of the capture, unless another begins.
        while len(starts) <= wire.UNMARKED_FRAMES or starts[-1] < ends[-1] < self._last_ns:
            starts = np.append(starts, max(starts[-1], ends[-1]))
        return starts


def _frame_set(name_key: int, dtype: np.dtype[Any], times: Ints) -> bytes:
    steps = np.diff(times, prepend=0).reshape(-1, *dtype["times"].shape)
    records = np.empty(len(steps), dtype)
    records["times"], records["image"] = steps, -1
    return struct.pack("<Q?", name_key, dtype == wire.CONTINUOUS_FRAME) + listed(records)
