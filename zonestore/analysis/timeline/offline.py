"""A timeline that a page can carry: every row of a small trace, or coarse buckets and the slowest frames in full."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from zonestore.analysis.frames.marked import at_percentile
from zonestore.analysis.timeline._levels import levels_of
from zonestore.analysis.timeline.outline import PLOTS, SHOWN_LAYERS
from zonestore.analysis.timeline.reading import MOST_LEVELS, PathRows, Span
from zonestore.analysis.timeline.tiles import Timeline
from zonestore.model.layers import ALLOCATIONS, MARKS, ZONES
from zonestore.model.times import LATEST
from zonestore.model.zone_event import TEXT
from zonestore.native.arrays import Floats, Ints, split_by, to_numpy
from zonestore.native.covers import Cover
from zonestore.query import _trees
from zonestore.query.edges import EDGE_TABLES
from zonestore.query.naming import stems
from zonestore.query.part import Part
from zonestore.query.rows import LAUNCH_COLUMNS, Rows
from zonestore.query.scan import Scan
from zonestore.query.selection import Selection
from zonestore.query.stacks import Routes, routes_of, tree_of
from zonestore.query.trees import CallTree, path_tree
from zonestore.store.buckets import Buckets
from zonestore.store.window import ALWAYS, NEVER, Window

MOST_ZONES = 500_000
MOST_PARTS = 64
_MOST_OTHER_ROWS = 100_000
_MOST_COARSE, _FINEST_COARSE, _SLOWEST_FRAMES = 100_000, 4096, 5

# `label` is a row of `Offline.labels`, and `covered_ns` what is not self time. `id` is -1 for a coarse bucket.
ENTRY = np.dtype(
    [(name, "i8") for name in ("strip", "level", "offset_ns", "duration_ns", "covered_ns", "count", "label", "id")]
)


@dataclass(frozen=True)
class Offline:
    # In order of strip. `values` has the three rows of `Buckets.values` for those of plots, in the same order.
    entries: np.ndarray
    values: Floats
    # `name`, `stem`, `is_work` and `parent`. The names on a label's way to its root are the stack.
    labels: pa.Table
    # As three rows: 0 for a launch, 1 for a flow or 2 for a sync; the source's entry; the target's.
    edges: Ints
    # The buckets of coarse entries.
    grid: Span
    # The numbers of the frames that it has in full, or None if it has every zone.
    full_frames: list[int] | None


class _Piece(NamedTuple):
    entries: np.ndarray
    labels: pa.Table
    values: Floats = np.zeros((3, 0))
    # By the ids of zones in the trace.
    edges: Ints = np.zeros((3, 0), np.int64)


def offline(timeline: Timeline) -> Offline:
    outline = timeline.outline
    parts, layers, rows = map(outline.column, ("part", "layer", "rows"))
    shown, has_zones = np.isin(parts, np.unique(parts)[:MOST_PARTS]), layers == SHOWN_LAYERS.index(ZONES)
    buckets = min(max(_MOST_COARSE // max(int(outline.column("levels")[shown].sum()), 1), 1), _FINEST_COARSE)
    shift = ((outline.until_ns - outline.since_ns) // buckets).bit_length()
    grid = Span.around(-LATEST + (1 << shift), LATEST - (1 << shift), shift)
    is_whole = _count(timeline, np.flatnonzero(shown & has_zones), ALWAYS) <= MOST_ZONES
    frames = outline.frames[:0] if is_whole else _full_frames(timeline, np.flatnonzero(shown & has_zones))
    of_frames = Window.of(Cover.of(frames["offset_ns"], frames["offset_ns"] + frames["duration_ns"]))
    pieces, room = [], _MOST_OTHER_ROWS
    for strips in split_by((parts * len(SHOWN_LAYERS) + layers)[shown], np.flatnonzero(shown)):
        if has_zones[strips[0]]:
            pieces.append(_piece(timeline, strips, ALWAYS if is_whole else of_frames, grid))
            continue
        fits = rows[strips].sum() <= room
        room -= rows[strips].sum() * fits
        pieces.append(_piece(timeline, strips, ALWAYS if fits else NEVER, grid))
    return Offline(*_joined(pieces), grid, None if is_whole else sorted(frames["number"].tolist()))


def _scans(timeline: Timeline, strip: int, window: Window) -> Iterator[Scan]:
    """One for each stretch of a window of offsets."""
    number, layer, *_ = timeline.strip(strip)
    scan, query = timeline.scan(number, layer), timeline.query(layer)
    if window == ALWAYS:
        yield scan
    elif window != NEVER:
        for since_ns, until_ns in zip(
            window.stretches.starts_ns.tolist(), window.stretches.ends_ns.tolist(), strict=True
        ):
            selection = query.selection & Selection(since_ns=(since_ns,), until_ns=(until_ns,))
            yield Scan(scan.part, replace(query, selection=selection))


def _count(timeline: Timeline, strips: Ints, window: Window) -> int:
    firsts = strips[np.unique(timeline.outline.column("part")[strips], return_index=True)[1]]
    return sum(
        int(scan.part.store.array("totals", "count")[scan.paths].sum()) if scan.indexed else sum(scan.map(len))
        for strip in firsts.tolist()
        for scan in _scans(timeline, strip, window)
    )


def _full_frames(timeline: Timeline, strips: Ints) -> np.ndarray:
    """The slowest and the median frame, as far as there is room."""
    frames, chosen, room = timeline.outline.frames, [], MOST_ZONES - _MOST_COARSE
    slowest = frames[np.argsort(-frames["duration_ns"], kind="stable")[:_SLOWEST_FRAMES]]
    for frame in (*slowest, at_percentile(frames, 50)) if len(frames) else ():
        zones = _count(
            timeline, strips, Window(int(frame["offset_ns"]), int(frame["offset_ns"] + frame["duration_ns"]))
        )
        if zones <= room:
            chosen.append(frame["number"])
            room -= zones
    return frames[np.isin(frames["number"], chosen)]


def _piece(timeline: Timeline, strips: Ints, window: Window, grid: Span) -> _Piece:
    """Of one layer of one part: its rows in the window, and buckets of the others."""
    number, layer, *_ = timeline.strip(strips[0])
    part, is_plot = timeline.scan(number, layer).part, layer in PLOTS
    coarse, values = [np.zeros(0, ENTRY)], [np.zeros((3, 0))]
    if is_plot or window != ALWAYS:
        span = grid._replace(shift=0) if window == ALWAYS else grid
        for own, found in timeline.untiled(strips, span):
            columns = own, found.rows, found.starts_ns, found.durations_ns, 0, found.zones, found.paths, -1
            coarse.append(_entries(found.size, *columns)[is_plot | ~window.takes(found.starts_ns, found.ends_ns)])
            values += [] if found.values is None else [found.values]
    tree, full, edges = _in_full(timeline, strips, NEVER if is_plot else window)
    entries = np.concatenate([*coarse, full])
    is_work = np.ones(len(tree.parents), bool)
    is_work[full["label"]] = part.paths_with("role", "work")[full["count"]]
    is_work[: len(part.path_parents)] = part.paths_with("role", "work")
    entries["count"][len(entries) - len(full) :] = 1
    used = _trees.sum_below(tree.parents, np.bincount(entries["label"], minlength=len(tree.parents))) > 0
    entries["label"], tree = (np.cumsum(used) - 1)[entries["label"]], tree.keep(used)
    labels = pa.table({"name": tree.names.take(tree.name_codes), "is_work": is_work[used], "parent": tree.parents})
    return _Piece(entries, labels, np.hstack(values), edges)


def _in_full(timeline: Timeline, strips: Ints, window: Window) -> tuple[CallTree, np.ndarray, Ints]:
    """A tree that begins with the part's paths, entries whose `count` holds their path, and the edges to them."""
    number, layer, *_ = timeline.strip(strips[0])
    part = timeline.scan(number, layer).part
    strip_of_lane = np.full(part.lanes.num_rows, -1)
    strip_of_lane[timeline.outline.column("lane")[strips] * (layer != ALLOCATIONS)] = strips
    rows_of, first_id = part.shared(PathRows), part.placement.first_id

    def read(rows: Rows) -> tuple[np.ndarray, Ints, Ints, pa.Array]:
        rows = rows.with_start()
        times = (
            rows.starts_ns - timeline.origin_ns,
            rows.durations_ns,
            np.maximum(rows.durations_ns, 0) - rows.selves_ns,
        )
        place = strip_of_lane[rows_of.lanes[rows.paths]], rows_of.levels[rows.paths]
        entries = _entries(len(rows), *place, *times, rows.paths, rows.paths, rows.ids + first_id)
        texts = rows.column(pa.field("name", TEXT)) if layer == MARKS else pa.array([], TEXT)
        return entries, rows.launchers, np.array(routes_of(rows) if layer == ZONES else []), texts

    found = [one for scan in _scans(timeline, strips[0], window) for one in scan.map(read, LAUNCH_COLUMNS)]
    tree = path_tree(part)
    if not found:
        return tree, np.zeros(0, ENTRY), np.zeros((3, 0), np.int64)
    entries, launchers, routes, texts = (list(column) for column in zip(*found, strict=True))
    every = np.concatenate(entries)
    if layer == ZONES:
        tree, every["label"] = tree_of(part, Routes(*np.hstack(routes)))
    elif layer == MARKS:
        every["label"] = len(tree.parents) + np.arange(len(every))
        tree = tree.extended(np.full(len(every), -1), np.arange(len(every)), pa.concat_arrays(texts))
    edges = _edges(part, every["id"], np.concatenate(launchers)) if layer == ZONES else np.zeros((3, 0), np.int64)
    # A zone may reach into several frames.
    every = every[np.unique(every["id"], return_index=True)[1]]
    laid_out = np.flatnonzero(np.isin(every["strip"], strips[timeline.overlapping(strips)]))
    for own in split_by(every["strip"][laid_out], laid_out):
        depths, starts_ns, durations_ns, paths = (
            every[name][own] for name in ("level", "offset_ns", "duration_ns", "count")
        )
        ends_ns = Buckets(depths, paths, starts_ns, durations_ns).ends_ns
        holds = part.blocks.holds[paths].view(np.uint8)
        every["level"][own] = levels_of(depths.astype(np.int32), holds, starts_ns, ends_ns, MOST_LEVELS)
    every["id"] = every["id"] if layer == ZONES else -1
    return tree, every, edges


def _edges(part: Part, ids: Ints, launchers: Ints) -> Ints:
    pairs = [np.stack([launchers + part.placement.first_id, ids])[:, launchers >= 0]]
    for table in EDGE_TABLES.values():
        pairs.append(
            np.stack([part.store.array(table, end) for end in ("source_id", "target_id")]) + part.placement.first_id
        )
    return np.hstack([np.vstack([np.full(own.shape[1], type), own]) for type, own in enumerate(pairs)])


def _entries(size: int, *columns: object) -> np.ndarray:
    entries = np.zeros(size, ENTRY)
    for name, column in zip(ENTRY.names or (), columns, strict=True):
        entries[name] = column
    return entries


def _joined(pieces: list[_Piece]) -> tuple[np.ndarray, Floats, pa.Table, Ints]:
    names, is_work, parents, first, is_plot = [pa.array([], TEXT)], [np.zeros(0, bool)], [np.zeros(0, int)], 0, []
    for entries, labels, values, _ in pieces:
        entries["label"] += first
        own = to_numpy(labels["parent"])
        names += labels["name"].chunks
        is_work.append(to_numpy(labels["is_work"]))
        parents.append(np.where(own >= 0, own + first, -1))
        is_plot.append(np.full(len(entries), values.size > 0))
        first += len(labels)
    entries = np.concatenate([np.zeros(0, ENTRY), *(piece.entries for piece in pieces)])
    values = np.hstack([np.zeros((3, 0)), *(piece.values for piece in pieces)])
    values = values[:, np.argsort(entries["strip"][np.concatenate([np.zeros(0, bool), *is_plot])], kind="stable")]
    entries, texts = entries[np.argsort(entries["strip"], kind="stable")], pa.concat_arrays(names)
    labels = pa.table(
        [texts, stems(texts), *map(np.concatenate, (is_work, parents))], ["name", "stem", "is_work", "parent"]
    )
    edges = np.hstack([np.zeros((3, 0), np.int64), *(piece.edges for piece in pieces)])
    by_id = np.argsort(entries["id"])
    ends = by_id[np.minimum(entries["id"].searchsorted(edges[1:], sorter=by_id), len(by_id) - 1)]
    edges = np.vstack([edges[0], ends])[:, (entries["id"][ends] == edges[1:]).all(axis=0)]
    return entries, values, labels, np.unique(edges, axis=1)
