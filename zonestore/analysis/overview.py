"""What a trace holds: its contexts and tracks, and how many zones each has."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from zonestore.model.contexts import Context, Track
from zonestore.model.device_properties import read_properties
from zonestore.model.layers import LAYERS, ZONES
from zonestore.model.zone_event import KINDS
from zonestore.native.arrays import unique
from zonestore.query.dataset import Dataset
from zonestore.query.frames import all_frames
from zonestore.query.part import Part
from zonestore.query.query import Query
from zonestore.query.rows import Rows
from zonestore.query.scan import Scan
from zonestore.query.selection import Selection


@dataclass(frozen=True)
class Overview:
    """Contexts and tracks without a selected zone are left out."""

    contexts: list[Context]
    incomplete: int
    linked: int

    @property
    def rows(self) -> int:
        return sum(map(self.zones, KINDS)) + self.incomplete

    def zones(self, kind: str) -> int:
        return sum(track.zones for context in self.contexts if context.kind == kind for track in context.tracks)


def overview(dataset: Dataset, selection: Selection) -> Overview:
    dataset = dataset.of_layer(selection.layer)
    return overview_of(dataset, Query.of(dataset, selection))


def overview_of(dataset: Dataset, query: Query) -> Overview:
    parts = dataset.map(_overview, query)
    contexts = [context for part in parts for context in part.contexts]
    return Overview(contexts, sum(part.incomplete for part in parts), sum(part.linked for part in parts))


def info(dataset: Dataset, selection: Selection) -> dict[str, Any]:
    """What `zonestore info` prints."""
    seen = overview(dataset, selection)

    def rows_of(layer: str) -> int:
        if layer == selection.layer:
            return seen.rows
        if selection.layers or layer not in dataset.layers:
            return 0
        other = dataset.of_layer(layer)
        return overview_of(other, Query.of(dataset, selection).on(other)).rows

    frame_sets = all_frames(dataset).group_by("set", use_threads=False)
    frames = frame_sets.aggregate([("number", "count"), ("number", "min"), ("number", "max")])
    return {
        "format": dataset.format,
        "producer": "+".join(dict.fromkeys(filter(None, (context.producer for context in seen.contexts)))) or None,
        "zones": {kind: seen.zones(kind) if selection.layer == ZONES else 0 for kind in KINDS},
        "layers": {layer: rows_of(layer) for layer in LAYERS},
        "never_kept": dataset.never_kept,
        "incomplete": seen.incomplete,
        "linked": seen.linked,
        "origin_ns": dataset.origin_ns if any(context.timed for context in seen.contexts) else None,
        "contexts": [asdict(context) for context in seen.contexts],
        "frames": frames.rename_columns(["set", "count", "first", "last"]).to_pylist(),
        "clocks": dataset.clocks,
        "warnings": [asdict(warning) for warning in dataset.warnings],
        "skipped": dataset.skipped,
    }


def _overview(part: Part, query: Query) -> Overview:
    scan = Scan(part, query)
    if scan.indexed:
        counts, linked = (part.store.array("totals", name) * scan.paths for name in ("count", "linked"))
    else:
        counts, linked = np.zeros((2, len(scan.paths)), np.int64)
        for paths, launched in scan.map(_paths_and_links):
            np.add.at(counts, paths, 1)
            np.add.at(linked, paths[launched], 1)
    annotation = part.paths_with("role", "annotation")
    complete = np.zeros(part.tracks.num_rows, np.int64)
    np.add.at(complete, part.path_tracks, counts * part.path_complete)

    rows = part.contexts.drop_columns(["recording", "world_size", "process_groups"]).to_pylist()
    tracks: dict[int, list[Track]] = {}
    used = unique(part.path_tracks[counts > 0])
    columns = (part.tracks[name].take(used).to_pylist() for name in ("context_id", "name", "native_id"))
    for id, name, native_id, zones in zip(*columns, complete[used].tolist(), strict=True):
        tracks.setdefault(id, []).append(Track(name, rows[id]["name"], rows[id]["kind"], zones, native_id))
    for row in rows:
        row["device_properties"] = read_properties(row["device_properties"])
    contexts = [
        Context(**rows[id] | {"extensions": tuple(rows[id]["extensions"]), "tracks": tuple(tracks[id])})
        for id in sorted(tracks)
    ]
    incomplete = int(counts[~part.path_complete].sum())
    return Overview(contexts, incomplete, int(linked[part.path_complete & ~annotation].sum()))


def _paths_and_links(rows: Rows) -> tuple[np.ndarray, np.ndarray]:
    return rows.paths, rows.launchers >= 0
