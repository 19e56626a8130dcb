"""A row for each frame: how long it took beside the median frame, and what it spent that on."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from zonestore.analysis.axis import recording_span
from zonestore.analysis.frames.contents import Contents
from zonestore.analysis.frames.marked import NO_RANK, all_of, at_percentile, longest_of_each, marked, on_axis
from zonestore.model.errors import QueryError
from zonestore.model.zone_event import SERVING, TEXT, undocumented
from zonestore.native.arrays import Ints, contiguous, group_rows, split_by, to_arrow
from zonestore.query.conditions import holds
from zonestore.query.dataset import Dataset
from zonestore.query.frames import are_chosen, check_frames, frame_sets
from zonestore.query.hosts import chosen_contexts
from zonestore.query.part import Part
from zonestore.query.query import Query
from zonestore.query.rows import in_order
from zonestore.query.scan import Scan
from zonestore.query.selection import Condition, Selection, check_count

SORTS = ("frame", "duration", "gpu", "outside")
PERCENTILES = (50, 90, 99, 100)

_CONTENTS = pa.schema([("outside_ns", pa.int64()), ("gpu_ns", pa.int64()), ("cause", TEXT), *undocumented(SERVING)])


class FrameTimes(NamedTuple):
    rows: pa.Table
    # Of all selected frames, also those past a limit. Percentiles are by nearest rank; 100 is the longest.
    selected: int
    percentiles_ns: dict[int, int]
    other_sets: int
    # The numbers of the frames at those percentiles, and of the first and the last one.
    percentile_frames: dict[int, int]
    outermost: tuple[int, ...]
    # How much longer they took than as many median frames.
    excess_ns: int


class _Asked(NamedTuple):
    """Frames of one recording, with their rows in the result and the position of its median frame."""

    rows: Ints
    frames: np.ndarray
    median: int


# Takes the frames of one recording, and returns some.
_Keep = Callable[[Part, int, Query, np.ndarray], np.ndarray]


def frame_times(
    dataset: Dataset, selection: Selection, sort: str = "frame", limit: int | None = None, *, pace: bool = False
) -> FrameTimes:
    """Windows, lengths and the columns of a step choose frames, and the other filters the zones that count in them."""
    if sort not in SORTS:
        raise QueryError(f"{sort!r} is not a sort order; choose from {', '.join(SORTS)}")
    if limit is not None:
        check_count("the limit", limit, 0)
    query = Query.of(dataset, selection)
    # The query has checked a set that is named.
    if selection.frame_set is None:
        check_frames(dataset, None)
    contexts = chosen_contexts(dataset, selection)
    names = {context.name for _, context in contexts}
    sets = [one for one in marked(dataset, selection.frame_set) if one.contexts & names or not one.contexts]
    every, others = all_of(sets), max((one.other_sets for one in sets), default=0)
    usual = _kept(dataset, _while_zones_run, Query.of(dataset, Selection()), every)
    # A frame that is asked for by its number is shown, even that of the start-up.
    frames = _kept(dataset, _selected, query, every if selection.frames else usual)
    if pace:
        usual, frames = (_kept(dataset, _with_paces, query, own) for own in (usual, frames))
    frames = _slowest_of_ranks(frames)
    for condition in (test for test in selection.conditions if test.column == "duration_ns"):
        frames = frames[holds(condition, pa.array(frames["duration_ns"]))]
    sources = {(part, context.recording): context.source for part, context in contexts}
    if not len(frames):
        return FrameTimes(_table(frames, 1, _CONTENTS.empty_table(), sources), 0, {}, others, {}, (), 0)
    ranked = {share: at_percentile(frames, share) for share in PERCENTILES}
    percentiles_ns, numbers = (
        {share: int(one[key]) for share, one in ranked.items()} for key in ("duration_ns", "number")
    )
    median = at_percentile(_slowest_of_ranks(usual), 50)
    shown = frames[np.argsort(-frames["duration_ns"], kind="stable")] if sort == "duration" else frames
    shown = shown[:limit] if sort in ("frame", "duration") else shown
    of_zones = tuple(test for test in selection.conditions if test.column not in ("duration_ns", *SERVING.names))
    # Where the CPU runs ahead, it waits in one frame for the work of others.
    of_zones += (Condition("role", "in", ("work",)),) * pace
    contents = _contents(dataset, replace(query, selection=replace(selection, conditions=of_zones)), shown, usual)
    table = _table(shown, int(median["duration_ns"]), contents, sources)
    if sort in ("gpu", "outside"):
        table = table.sort_by([(f"{sort}_ns", "descending")]).slice(0, limit)
    outermost = int(usual["number"].min()), int(usual["number"].max())
    excess_ns = int((frames["duration_ns"] - median["duration_ns"]).sum())
    return FrameTimes(table, len(frames), percentiles_ns, others, numbers, outermost, excess_ns)


def _slowest_of_ranks(frames: np.ndarray) -> np.ndarray:
    """The ranks of a job run each step together. Files without a rank have frames of their own."""
    unranked = np.where(frames["rank"] == NO_RANK, _recordings(frames), -1)
    frames = longest_of_each(group_rows([unranked, frames["number"].copy()])[0], frames)
    return frames[np.argsort(frames["number"], kind="stable")]


def _recordings(frames: np.ndarray) -> Ints:
    return frames["part"] << 32 | frames["recording"]


def _by_part(frames: np.ndarray) -> dict[int, list[Ints]]:
    """The rows of each recording."""
    found = defaultdict(list)
    for rows in split_by(_recordings(frames)):
        found[int(frames["part"][rows[0]])].append(rows[np.argsort(frames["position"][rows])])
    return found


def _kept(dataset: Dataset, keep: _Keep, query: Query, frames: np.ndarray) -> np.ndarray:
    asked = {part: [frames[rows] for rows in own] for part, own in _by_part(frames).items()}
    return np.concatenate([frames[:0], *dataset.each(_kept_of_part, keep, query, asked, among=asked)])


def _kept_of_part(part: Part, keep: _Keep, query: Query, asked: dict[int, list[np.ndarray]]) -> np.ndarray:
    return np.concatenate([keep(part, int(own["recording"][0]), query, own) for own in asked[part.placement.number]])


def _while_zones_run(part: Part, recording: int, query: Query, frames: np.ndarray) -> np.ndarray:
    usual = on_axis(frames, recording_span(part, recording, query))
    return usual if len(usual) else frames


def _with_paces(part: Part, recording: int, query: Query, frames: np.ndarray) -> np.ndarray:
    from zonestore.analysis.frames.pace import Paces

    paced = frames.copy()
    paced["duration_ns"] = part.shared(Paces).of(recording, query.selection.frame_set)[frames["position"]]
    return paced


def _selected(part: Part, recording: int, query: Query, frames: np.ndarray) -> np.ndarray:
    selection, starts_ns = query.selection, frames["offset_ns"] + part.zero_ns(recording)
    ends_ns = starts_ns + frames["duration_ns"]
    taken = Scan(part, query).window(recording).takes(starts_ns, ends_ns)
    for asked in (one for one in selection.frames if one.set == selection.frame_set):
        taken &= are_chosen(frames["number"], asked)
    for test in (test for test in selection.conditions if test.column in SERVING.names):
        taken &= holds(test, contiguous(frame_sets(part).serving_steps_in(recording, starts_ns, ends_ns)[test.column]))
    return frames[taken]


def _contents(dataset: Dataset, query: Query, frames: np.ndarray, usual: np.ndarray) -> pa.Table:
    """Each frame is compared with the median frame of its own recording."""
    keys = _recordings(usual)
    medians = {keys[rows[0]]: int(at_percentile(usual[rows], 50)["position"]) for rows in split_by(keys)}
    asked = {
        part: [_Asked(rows, frames[rows], medians[_recordings(frames[rows[:1]])[0]]) for rows in own]
        for part, own in _by_part(frames).items()
    }
    answers = dataset.each(_contents_of_part, query, asked, among=asked)
    return in_order(_CONTENTS, [piece for pieces in answers for piece in pieces])


def _contents_of_part(part: Part, query: Query, asked: dict[int, list[_Asked]]) -> list[tuple[Ints, pa.Table]]:
    return [
        (rows, Contents(part, query, int(frames["recording"][0])).table(frames["position"], median))
        for rows, frames, median in asked[part.placement.number]
    ]


def _table(frames: np.ndarray, median_ns: int, contents: pa.Table, sources: dict[tuple[int, int], str]) -> pa.Table:
    columns = {"frame": frames["number"].copy()} | {name: frames[name].copy() for name in ("offset_ns", "duration_ns")}
    columns["ratio"] = to_arrow(frames["duration_ns"] / max(median_ns, 1), np.full(len(frames), median_ns > 0))
    columns |= dict(zip(contents.column_names, contents.columns, strict=True))
    columns["rank"] = to_arrow(frames["rank"].astype(np.int32), frames["rank"] != NO_RANK)
    keys, of_frame = np.unique(_recordings(frames), return_inverse=True)
    return pa.table(
        columns | {"source": pa.array([sources.get(divmod(k, 1 << 32)) for k in keys], TEXT).take(of_frame)}
    )
