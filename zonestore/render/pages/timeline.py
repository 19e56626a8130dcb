"""A timeline's outline, and one that a page carries whole, in the form that `scripts/timeline/types.d.ts` describes."""

from collections.abc import Iterator

import numpy as np
from isal.isal_zlib import crc32

from zonestore.analysis.frames.marked import at_percentile
from zonestore.analysis.timeline.offline import MOST_PARTS, Offline
from zonestore.analysis.timeline.outline import SHOWN_LAYERS, Outline
from zonestore.analysis.timeline.tiles import Timeline
from zonestore.model.layers import ZONES
from zonestore.native.arrays import Floats, Ints
from zonestore.render.pages.document import NameTable
from zonestore.render.pages.encoding import Json
from zonestore.runtime.text import printable

_LONGEST_TITLE = 200
_HUES = 251


def outline_data(timeline: Timeline, title: str) -> Json:
    outline, frames = timeline.outline, timeline.outline.frames
    contexts, tracks = outline.firsts(), outline.firsts("track_id")
    has_zones = outline.column("layer") == SHOWN_LAYERS.index(ZONES)
    return {
        "title": title,
        # A script's numbers cannot hold a time since 1970.
        "origin": str(timeline.origin_ns),
        "since": outline.since_ns,
        "until": outline.until_ns,
        "medianFrame": int(at_percentile(frames, 50)["duration_ns"]) if len(frames) else None,
        "contexts": {
            "name": _texts(outline, "context", contexts),
            "kind": _texts(outline, "kind", contexts),
            "firstTrack": tracks.searchsorted(contexts).tolist(),
            "hasZones": np.logical_or.reduceat(has_zones, contexts).tolist() if len(contexts) else [],
        },
        "tracks": {
            "name": _texts(outline, "track", tracks),
            "id": _texts(outline, "native_id", tracks),
            "firstStrip": tracks.tolist(),
        },
        "strips": {
            "layer": [SHOWN_LAYERS[layer] for layer in outline.column("layer").tolist()],
            "kind": outline.strips["kind"].to_pylist(),
            "levels": outline.column("levels").tolist(),
            "unit": _texts(outline, "unit", np.arange(len(has_zones))),
        },
    }


def offline_data(timeline: Timeline, carried: Offline, title: str, names: NameTable) -> Json:
    entries, labels, frames = carried.entries, carried.labels, timeline.outline.frames
    return {
        "outline": outline_data(timeline, title),
        "grid": -timeline.origin_ns % (1 << carried.grid.shift),
        "shift": carried.grid.shift,
        "fullFrames": carried.full_frames,
        "sizes": np.bincount(entries["strip"], minlength=timeline.outline.strips.num_rows).tolist(),
        "steps": np.diff(entries["offset_ns"], prepend=0).tolist(),
        **{
            key.removesuffix("_ns"): entries[key].tolist()
            for key in ("duration_ns", "covered_ns", "level", "count", "label")
        },
        "values": list(map(_finite, carried.values)),
        "labels": {
            "name": list(map(names, labels["name"].to_pylist())),
            "hue": list(map(hue_of, labels["stem"].to_pylist())),
            "isWork": labels["is_work"].cast("int8").to_pylist(),
            "parent": labels["parent"].to_pylist(),
        },
        "edges": [np.diff(row, prepend=0).tolist() for row in carried.edges],
        "frames": {
            "number": frames["number"].tolist(),
            "start": frames["offset_ns"].tolist(),
            "duration": frames["duration_ns"].tolist(),
        },
        "remarks": list(_remarks(timeline, carried)),
    }


def hue_of(stem: str) -> int:
    """A name has the same colour in every view of every trace."""
    return crc32(stem.encode()) % _HUES


def _remarks(timeline: Timeline, carried: Offline) -> Iterator[str]:
    if carried.full_frames is not None:
        frames = ", ".join(map(str, carried.full_frames))
        full = f"The slowest and the median frames ({frames}) are here in full. Elsewhere it" if frames else "It"
        yield f"The trace is too large for a page. {full} shows each moment's longest zone; “zonestore view” has all."
    elif (carried.entries["count"] > 1).any():
        yield "Some layers have too many rows for a page, and are coarse. “zonestore view” has all."
    if len(np.unique(timeline.outline.column("part"))) > MOST_PARTS:
        yield f"Only the first {MOST_PARTS} files are drawn. --rank chooses others."


def _texts(outline: Outline, column: str, strips: Ints) -> list[str | None]:
    return [text and printable(text[:_LONGEST_TITLE]) for text in outline.strips[column].take(strips).to_pylist()]


def _finite(values: Floats) -> list[float | None]:
    return np.where(np.isfinite(values), values, np.array(None)).tolist()
