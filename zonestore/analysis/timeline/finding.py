"""Finds single rows for a timeline: the one at a place, the next match, a zone's relatives and its counterpart."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from zonestore.analysis.timeline.outline import SHOWN_LAYERS
from zonestore.analysis.timeline.reading import PathRows
from zonestore.analysis.timeline.tiles import SEARCHED_LAYERS, Timeline
from zonestore.model.errors import QueryError
from zonestore.model.layers import ZONES
from zonestore.model.times import LATEST
from zonestore.native.arrays import Ints
from zonestore.query.edges import EDGE_TABLES
from zonestore.query.lookup import locate
from zonestore.query.part import Part
from zonestore.query.query import Query
from zonestore.query.rows import Rows
from zonestore.query.scan import Scan
from zonestore.query.selection import Frames, Selection

_MOST_ARROWS = 200


class Ref(NamedTuple):
    """A row of a layer, by its id in the trace."""

    layer: str
    id: int


class Place(NamedTuple):
    """Where a timeline draws a row."""

    ref: Ref
    strip: int
    level: int
    offset_ns: int
    duration_ns: int
    name: str


def row_of(timeline: Timeline, ref: Ref) -> Rows:
    """It must be one that the timeline shows."""
    dataset = timeline.outline.datasets.get(ref.layer)
    if dataset is None or not 0 <= ref.id < dataset.zone_count:
        raise QueryError(f"the {ref.layer} have no row {ref.id}")
    part = timeline.scan(dataset.holders(np.array([ref.id]))[0], ref.layer).part
    ((_, block, own),) = locate(part, np.array([ref.id - part.placement.first_id]))
    row = Rows(part, block, own, frame_set=timeline.query(ref.layer).selection.frame_set)
    if not len(_shown(timeline, row)):
        raise QueryError(f"the timeline does not show row {ref.id} of the {ref.layer}")
    return row


def _shown(timeline: Timeline, rows: Rows) -> Rows:
    return rows.where(timeline.scan(rows.part.placement.number, rows.part.store.layer).takes(rows)).with_start()


def places_of(timeline: Timeline, rows: Rows) -> Iterator[Place]:
    """Of those that the timeline shows."""
    part, layer, outline = rows.part, rows.part.store.layer, timeline.outline
    rows = _shown(timeline, rows)
    own = (outline.column("part") == part.placement.number) & (outline.column("layer") == SHOWN_LAYERS.index(layer))
    strips = dict(zip(outline.column("lane")[own].tolist(), np.flatnonzero(own).tolist(), strict=True))
    names = rows.column(timeline.query(layer).field("name")).to_pylist()
    facts = rows.ids, rows.paths, rows.pick(rows.block.start_ns), rows.starts_ns, rows.durations_ns
    for name, id, path, own_start_ns, start_ns, duration_ns in zip(names, *(f.tolist() for f in facts), strict=True):
        strip, level = strips[part.shared(PathRows).lanes[path]], part.shared(PathRows).levels[path]
        if timeline.may_overlap(strip):
            zones = timeline.laid_out(strip)
            level = zones.rows[
                (zones.starts_ns == own_start_ns) & (zones.paths == path) & (zones.durations_ns == duration_ns)
            ][0]
        ref = Ref(layer, id + part.placement.first_id)
        yield Place(ref, strip, int(level), start_ns - timeline.origin_ns, duration_ns, name)


def drawn_at(timeline: Timeline, strip: int, path: int, offset_ns: float, duration_ns: float) -> Ref:
    """The row that a bucket shows. A page holds its times as floats."""
    number, layer, _, recording, *_ = timeline.strip(strip)
    scan, slack_ns = timeline.scan(number, layer), int(np.spacing(abs(offset_ns)))
    part, start_ns = scan.part, int(offset_ns) + scan.part.zero_ns(recording)
    firsts_ns, lasts_ns = (part.store.array("groups", name) for name in ("start_ns", "end_ns"))
    narrowed = scan.only(np.arange(len(scan.paths)) == path)
    for group in (g for g in narrowed.groups if firsts_ns[g] - slack_ns <= start_ns <= lasts_ns[g] + slack_ns):
        rows = narrowed.rows(group)
        is_it = (np.abs(rows.pick(rows.block.start_ns) - start_ns) <= slack_ns) & (rows.durations_ns == duration_ns)
        if is_it.any():
            return Ref(layer, int(rows.ids[is_it][0]) + part.placement.first_id)
    raise QueryError("nothing is drawn there")


def next_match(timeline: Timeline, text: str, after: tuple[int, int, int], *, backwards: bool) -> Ref | None:
    """Matches go by their offset, their place in `SEARCHED_LAYERS`, and their id."""
    sign = -1 if backwards else 1
    last, best = tuple(sign * key for key in after), (LATEST, 0, 0)
    for turn, layer in enumerate(SEARCHED_LAYERS):
        for number in range(len(timeline.outline.datasets[layer].parts)) if layer in timeline.outline.datasets else ():
            scan = timeline.scan(number, layer, text)
            bounds = [sign * (times[scan.groups] - timeline.origin_ns) for times in scan.part.group_spans_ns][::sign]
            for at in np.argsort(bounds[0], kind="stable"):
                if bounds[0][at] <= best[0] and bounds[1][at] >= last[0]:
                    best = min([best, *_first_after(scan.rows(scan.groups[at]), sign, turn, last)])
    return Ref(SEARCHED_LAYERS[sign * best[1]], sign * best[2]) if best[0] < LATEST else None


def _first_after(rows: Rows, sign: int, turn: int, last: tuple[int, ...]) -> Iterator[tuple[int, int, int]]:
    rows, placement = rows.with_start(), rows.part.placement
    times, ids = sign * (rows.starts_ns - placement.origin_ns), sign * (rows.ids + placement.first_id)
    follows = (times > last[0]) | (
        (times == last[0]) & (ids > last[2] if sign * turn == last[1] else sign * turn > last[1])
    )
    if follows.any():
        first = times[follows].min()
        yield int(first), sign * turn, int(ids[follows & (times == first)].min())


def arrows(timeline: Timeline, zone: Rows) -> Iterator[tuple[str, bool, Place]]:
    """The type of each edge of a zone, whether it leads to the zone, and its other end."""
    part, id = zone.part, zone.ids[0]
    if part.store.layer != ZONES:
        return
    found = [("launch", True, zone.launchers), ("launch", False, _launched_by(zone))]
    for type, table in EDGE_TABLES.items():
        sources, targets = (part.store.array(table, end) for end in ("source_id", "target_id"))
        found += [(type, True, sources[targets == id]), (type, False, targets[sources == id])]
    for type, is_incoming, ids in found:
        for _, block, own in locate(part, ids[:_MOST_ARROWS]):
            yield from ((type, is_incoming, place) for place in places_of(timeline, Rows(part, block, own)))


def _launched_by(zone: Rows) -> Ints:
    part, start_ns = zone.part, zone.pick(zone.block.start_ns)[0]
    firsts_ns, lasts_ns = (part.store.array("groups", name) for name in ("first_issue_ns", "last_issue_ns"))
    groups = np.flatnonzero(part.group_on_gpu & (firsts_ns <= start_ns) & (start_ns <= lasts_ns) & (not zone.on_gpu))
    blocks = map(part.blocks.__getitem__, groups.tolist())
    return np.concatenate([zone.ids[:0], *(b.first_id + np.flatnonzero(b.launcher_id == zone.ids[0]) for b in blocks)])


def counterpart(own: Timeline, other: Timeline, zone: Rows) -> Ref | None:
    """The zone of another run with the same stem and rank, and as many of those before it: in its frame, if it can."""
    query = own.query(ZONES)
    facts = {name: zone.column(query.field(name))[0].as_py() for name in ("kind", "stem", "rank", "frame")}

    def alike(timeline: Timeline, keys: tuple[str, ...]) -> Ints:
        narrowed = timeline.query(ZONES)
        for key in (key for key in keys if facts[key] is not None):
            if key == "frame":
                frame = Frames(((facts[key], facts[key]),), narrowed.selection.frame_set)
                narrowed = replace(narrowed, selection=narrowed.selection & Selection(frames=(frame,)))
            narrowed = narrowed.having(key, "in", (facts[key],))
        found = np.hstack(timeline.outline.datasets[ZONES].map(_starts_and_ids, narrowed))
        return found[1, np.lexsort(found[::-1])]

    for keys in (("kind", "stem", "rank", "frame"), ("kind", "stem", "rank"), ("kind", "stem")):
        if len(theirs := alike(other, keys)):
            place = np.flatnonzero(alike(own, keys) == zone.ids[0] + zone.part.placement.first_id)[0]
            return Ref(ZONES, int(theirs[min(place, len(theirs) - 1)]))
    return None


def _starts_and_ids(part: Part, query: Query) -> Ints:
    timed = Scan(part, query).map(Rows.with_start)
    found = (np.stack([rows.starts_ns, rows.ids + part.placement.first_id]) for rows in timed)
    return np.hstack([np.zeros((2, 0), np.int64), *found])
