"""A row for each frame: how long it took beside the median frame, and what it spent that on."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from zonestore.analysis.axis import Axis, span
from zonestore.analysis.frames.contents import Contents
from zonestore.analysis.frames.marked import NO_RANK, all_of, at_percentile, longest_of_each, marked, on_axis
from zonestore.model.errors import QueryError
from zonestore.model.zone_event import SERVING, TEXT, undocumented
from zonestore.native.arrays import Mask, split_by, to_arrow
from zonestore.query.conditions import holds
from zonestore.query.dataset import Dataset
from zonestore.query.frames import are_chosen, check_frames
from zonestore.query.hosts import chosen_contexts
from zonestore.query.part import Part
from zonestore.query.query import Query
from zonestore.query.rows import in_order
from zonestore.query.scan import Scan
from zonestore.query.selection import Selection, check_count

SORTS = ("frame", "duration", "gpu", "outside")
PERCENTILES = (50, 90, 99, 100)

_CONTENTS = pa.schema([("outside_ns", pa.int64()), ("gpu_ns", pa.int64()), ("cause", TEXT), *undocumented(SERVING)])


class FrameTimes(NamedTuple):
    rows: pa.Table
    # Of all selected frames, also those past a limit. Percentiles are by nearest rank; 100 is the longest.
    selected: int
    percentiles_ns: dict[int, int]


def frame_times(dataset: Dataset, selection: Selection, sort: str = "frame", limit: int | None = None) -> FrameTimes:
    """Windows and lengths choose frames, and the other filters the zones that count in them."""
    if sort not in SORTS:
        raise QueryError(f"{sort!r} is not an order; choose from {', '.join(SORTS)}")
    if limit is not None:
        check_count("the limit", limit, 0)
    query = Query.of(dataset, selection)
    check_frames(dataset, selection.frame_set)
    names = {context.name for _, context in chosen_contexts(dataset, selection)}
    every = all_of([one for one in marked(dataset, selection.frame_set) if one.contexts & names or not one.contexts])
    usual = on_axis(every, span(dataset, Query.of(dataset, Selection())))
    usual = usual if len(usual) else every
    # A frame that is asked for by its number is shown, even that of the start-up.
    frames = _selected(dataset, query, every if selection.frames else usual)
    if not len(frames):
        return FrameTimes(_table(frames, 1, _CONTENTS.empty_table()), 0, {})
    percentiles_ns = {share: int(at_percentile(frames, share)["duration_ns"]) for share in PERCENTILES}
    median = at_percentile(longest_of_each(usual["number"], usual), 50)
    shown = frames[np.argsort(-frames["duration_ns"], kind="stable")] if sort == "duration" else frames
    shown = shown[:limit] if sort in ("frame", "duration") else shown
    of_zones = tuple(test for test in selection.conditions if test.column != "duration_ns")
    contents = _contents(dataset, replace(query, selection=replace(selection, conditions=of_zones)), shown, usual)
    table = _table(shown, int(median["duration_ns"]), contents)
    if sort in ("gpu", "outside"):
        table = table.sort_by([(f"{sort}_ns", "descending")]).slice(0, limit)
    return FrameTimes(table, len(frames), percentiles_ns)


def _selected(dataset: Dataset, query: Query, frames: np.ndarray) -> np.ndarray:
    selection = query.selection
    if selection.windowed:
        by_part = {int(frames["part"][rows[0]]): rows for rows in split_by(frames["part"])}
        taken = dataset.each(_in_window, query, {part: frames[rows] for part, rows in by_part.items()}, among=by_part)
        frames = frames[
            np.concatenate([[], *(rows[own] for rows, own in zip(by_part.values(), taken, strict=True))]).astype(int)
        ]
    frames = longest_of_each(frames["number"], frames)
    for condition in (test for test in selection.conditions if test.column == "duration_ns"):
        frames = frames[holds(condition, pa.array(frames["duration_ns"]))]
    return frames


def _in_window(part: Part, query: Query, by_part: dict[int, np.ndarray]) -> Mask:
    frames, scan = by_part[part.placement.number], Scan(part, query)
    taken = np.ones(len(frames), bool)
    for rows in split_by(frames["recording"]):
        recording = int(frames["recording"][rows[0]])
        starts_ns = frames["offset_ns"][rows] + Axis(0, 0).start_on(part, recording)
        taken[rows] = scan.window(recording).takes(starts_ns, starts_ns + frames["duration_ns"][rows])
    for asked in (one for one in query.selection.frames if one.set == query.selection.frame_set):
        taken &= are_chosen(frames["number"], asked)
    return taken


def _contents(dataset: Dataset, query: Query, frames: np.ndarray, usual: np.ndarray) -> pa.Table:
    """Each frame is compared with the median frame of its own recording."""
    asked: dict[int, list[tuple[int, np.ndarray, np.ndarray, int]]] = {}
    for rows in split_by(frames["part"] << 32 | frames["recording"]):
        rows = rows[np.argsort(frames["offset_ns"][rows], kind="stable")]
        part, recording = frames[["part", "recording"]][rows[0]].tolist()
        own = usual[(usual["part"] == part) & (usual["recording"] == recording)]
        median_ns = int(at_percentile(own if len(own) else frames[rows], 50)["offset_ns"])
        asked.setdefault(part, []).append((recording, rows, frames["offset_ns"][rows], median_ns))
    return in_order(
        _CONTENTS, [piece for pieces in dataset.each(_of_part, query, asked, among=asked) for piece in pieces]
    )


def _of_part(
    part: Part, query: Query, asked: dict[int, list[tuple[int, np.ndarray, np.ndarray, int]]]
) -> list[tuple[np.ndarray, pa.Table]]:
    pieces = []
    for recording, rows, offsets_ns, median_ns in asked[part.placement.number]:
        zero_ns = Axis(0, 0).start_on(part, recording)
        pieces.append((rows, Contents(part, query, recording).table(offsets_ns + zero_ns, median_ns + zero_ns)))
    return pieces


def _table(frames: np.ndarray, median_ns: int, contents: pa.Table) -> pa.Table:
    numbers, offsets_ns, durations_ns, ranks = (frames[name].copy() for name in frames.dtype.names[:4])  # type: ignore[index]
    ratios = to_arrow(durations_ns / max(median_ns, 1), np.full(len(frames), median_ns > 0))
    columns = {"frame": numbers, "offset_ns": offsets_ns, "duration_ns": durations_ns, "ratio": ratios}
    columns |= dict(zip(contents.column_names, contents.columns, strict=True))
    return pa.table(columns | {"rank": to_arrow(ranks.astype(np.int32), ranks != NO_RANK)})
