"""The segments of a path: kept as a few numbers each while it is followed backwards, and then described."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from zonestore.analysis.critical.handovers import Reason
from zonestore.analysis.critical.ranks import OF_RANK
from zonestore.analysis.ranks.waits import Waits
from zonestore.model.zone_event import FILTERED_OUT, NO_ZONE, TEXT
from zonestore.native.arrays import Ints, group_rows, run_starts, split_by, to_arrow, to_numpy, totals_by
from zonestore.query.dataset import Dataset
from zonestore.query.lookup import locate
from zonestore.query.part import Part
from zonestore.query.query import Query
from zonestore.query.rows import Rows, in_order
from zonestore.query.scan import Scan
from zonestore.runtime.spill import Spill, Spilled

# The id and the path are -1 in a segment that is no zone's, and so is the lane if that is unknown or filtered out.
_FIELDS = dict.fromkeys(("start_ns", "end_ns", "id"), "i8") | dict.fromkeys(("part", "path", "lane"), "i4")
_FIELDS |= {"reason": "i1", "is_hidden": "i1"}
SEGMENT = np.dtype(list(_FIELDS.items()))
SEGMENTS = pa.schema(
    {"zone_id": pa.int64(), "kind": TEXT, "name": TEXT, "start_ns": pa.int64(), "duration_ns": pa.int64()}
    | {"reason": TEXT, "offset_ns": pa.int64(), "context": TEXT, "track": TEXT, "rank": pa.int32()}
)

_GAPS = {
    Reason.NO_ZONE: NO_ZONE,
    Reason.LAUNCH: "(launch delay)",
    Reason.STREAM: "(gap on the stream)",
    Reason.SYNC: "(gap between streams)",
    Reason.FLOW: "(gap between threads)",
    Reason.LOCK: "(lock hand-over)",
    Reason.WAKE_UP: "(waiting for a CPU)",
}
_GAP_NAMES = pa.array([*map(_GAPS.get, Reason), FILTERED_OUT], TEXT)
_REASONS = pa.array([reason.name.lower() for reason in Reason], TEXT)
_KEYS = ("part", "path", "lane", "reason", "is_hidden")
_BATCH_ROWS = 1 << 16


def zone_reasons(part: Part) -> Ints:
    """For each path, and last for no zone."""
    sorts = {Reason.PROFILER: part.paths_with("role", "profiler"), Reason.WAIT: part.paths_with("role", "wait")}
    sorts[Reason.COMMUNICATION] = part.shared(Waits).surest
    return np.append(np.select(list(sorts.values()), list(sorts), Reason.WORK), Reason.NO_ZONE)


def _first_alike(part: Part) -> Ints:
    """For each path, the first with its context and label, which give its kind and its name. Last comes -1 for -1."""
    groups, firsts = group_rows([part.path_column(name).codes for name in ("kind", "name")])
    return np.append(firsts[groups], -1)


class Segments:
    """Without a `spill`, it only adds them up."""

    def __init__(self, dataset: Dataset, query: Query, spill: Spill | None, name: str) -> None:
        self._dataset, self._spill, self._name = dataset, spill, name
        conditions = tuple(test for test in query.selection.conditions if test.column not in OF_RANK)
        self._filters = replace(query, selection=replace(query.selection.without_window, conditions=conditions))
        self._waiting: list[np.ndarray] = []
        self._waiting_rows = 0
        self._batches: list[Spilled] = []
        self._sums = np.zeros(0, SEGMENT)

    def add(self, segments: np.ndarray) -> None:
        """Latest first, and before all that were added so far."""
        for first in range(0, len(segments), _BATCH_ROWS):
            self._waiting.append(segments[first : first + _BATCH_ROWS])
            self._waiting_rows += len(self._waiting[-1])
            if self._waiting_rows >= max(_BATCH_ROWS, len(self._sums)):
                self._settle(keeps_last=True)

    def finish(self) -> pa.Table:
        """Returns a few `SEGMENTS` whose durations are the sums of all that are alike."""
        self._settle(keeps_last=False)
        return self._described(self._sums)

    def __iter__(self) -> Iterator[pa.Table]:
        """`SEGMENTS` in order of time. There is at least one table."""
        yield SEGMENTS.empty_table()
        yield from map(self._described, self.records())

    def records(self) -> Iterator[np.ndarray]:
        """The same as records of `SEGMENT`."""
        for load in reversed(self._batches):
            yield np.rec.fromarrays([to_numpy(column)[::-1] for column in load().columns], SEGMENT)

    def _settle(self, *, keeps_last: bool) -> None:
        """The last is kept back, since the next may continue it."""
        segments = _joined(self._filtered(np.concatenate([self._sums[:0], *self._waiting])))
        self._waiting, self._waiting_rows = [segments[len(segments) - keeps_last :]], 0
        segments = segments[: len(segments) - keeps_last]
        if self._spill:
            for first in range(0, len(segments), _BATCH_ROWS):
                batch = segments[first : first + _BATCH_ROWS]
                self._batches.append(self._spill.put(pa.table({name: batch[name].copy() for name in _FIELDS})))
        for rows in split_by(segments["part"]):
            alike = self._dataset.parts[segments["part"][rows[0]]].shared(_first_alike)
            segments["path"][rows] = alike[segments["path"][rows]]
        both = np.concatenate([self._sums, segments])
        groups, firsts = group_rows([both[key].copy() for key in _KEYS])
        self._sums = both[firsts]
        self._sums["start_ns"], self._sums["end_ns"] = (
            0,
            totals_by(groups, both["end_ns"] - both["start_ns"], len(firsts)),
        )

    def _filtered(self, segments: np.ndarray) -> np.ndarray:
        """A zone that the filters leave out keeps its time on the path, and nothing else."""
        for rows in split_by(segments["part"]) if self._filters.selection else ():
            part, own = self._dataset.parts[segments["part"][rows[0]]], segments[rows]
            scan = Scan(part, self._filters)
            is_shown = np.isin(own["lane"], part.store.array("paths", "lane_id")[scan.paths])
            for positions, block, zones in locate(part, own["id"]):
                is_shown[positions] = scan.takes(Rows(part, block, zones))
            for name, value in {"id": -1, "path": -1, "lane": -1, "is_hidden": 1}.items():
                segments[name][rows[~is_shown]] = value
        return segments

    def _described(self, segments: np.ndarray) -> pa.Table:
        by_part = split_by(segments["part"])
        return in_order(SEGMENTS, [(rows, self._of_part(segments[rows])) for rows in by_part])

    def _of_part(self, segments: np.ndarray) -> pa.Table:
        part = self._dataset.parts[segments["part"][0]]
        ids, paths, lanes, starts_ns = (segments[name].copy() for name in ("id", "path", "lane", "start_ns"))
        kinds, names = (
            column.values.take(to_arrow(np.append(column.codes, 0)[paths], paths >= 0))
            for column in map(part.path_column, ("kind", self._name))
        )
        gaps = _GAP_NAMES.take(np.where(segments["is_hidden"], len(Reason), segments["reason"]))
        tracks = part.tracks.take(part.lanes["track_id"].take(to_arrow(lanes, lanes >= 0)))
        contexts = part.contexts.select(["name", "rank"]).take(tracks["context_id"])
        columns = [to_arrow(ids + part.placement.first_id, ids >= 0), kinds, pc.if_else(ids >= 0, names, gaps)]
        columns += [starts_ns, segments["end_ns"] - starts_ns, _REASONS.take(segments["reason"].copy())]
        columns += [starts_ns - part.placement.origin_ns, contexts["name"], tracks["name"], contexts["rank"]]
        return pa.table(columns, schema=SEGMENTS)


def _joined(segments: np.ndarray) -> np.ndarray:
    """Makes one of neighbours that are alike."""
    pauses = np.cumsum(np.append(False, segments["end_ns"][1:] != segments["start_ns"][:-1]))[: len(segments)]
    firsts = run_starts(pauses, segments["id"], *(segments[key] for key in _KEYS))
    joined = segments[firsts]
    joined["start_ns"] = segments["start_ns"][np.append(firsts[1:], len(segments))[: len(firsts)] - 1]
    return joined
