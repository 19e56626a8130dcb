"""Tiles as the page reads them: the length of a JSON header, that header, and then columns of float64."""

import json
import struct
from collections.abc import Mapping, Sequence
from math import isinf

import numpy as np

from zonestore.analysis.timeline.changes import Key
from zonestore.analysis.timeline.tiles import FRAMES, Tile, Timeline
from zonestore.model.layers import ALLOCATIONS, ZONES
from zonestore.native.arrays import Ints
from zonestore.render.names import shorten
from zonestore.render.pages.encoding import Json
from zonestore.render.pages.timeline import hue_of

_NAME_CELLS = 110
# JSON has no infinity.
_NEW_NAME = 1e9


def packed(
    timeline: Timeline, tiles: Sequence[Tile], matches: Sequence[Tile], facts: Json, ratios: Mapping[Key, float]
) -> bytes:
    heads, columns, numbers = [], [], dict[tuple[int, str, int], int]()
    labels: list[Json] = []
    for at, (strip, buckets, levels) in enumerate((*tiles, *matches)):
        paths, of_bucket = np.unique(buckets.paths, return_inverse=True)
        part, layer = (-1, "") if strip == FRAMES else timeline.strip(strip)[:2]
        new = np.array([path for path in paths.tolist() if (part, layer, path) not in numbers], np.int64)
        numbers |= {(part, layer, path): len(labels) + n for n, path in enumerate(new.tolist())}
        labels += _labels(timeline, part, layer, new, ratios) if len(new) else []
        label = np.array([numbers[part, layer, path] for path in paths.tolist()], np.int64)[of_bucket]
        columns += [buckets.starts_ns, buckets.durations_ns, buckets.rows, buckets.zones, label]
        columns += [] if buckets.values is None else list(buckets.values)
        head = {"strip": strip, "size": buckets.size, "levels": levels}
        heads.append(head | {"isMatch": at >= len(tiles), "hasValues": buckets.values is not None})
    header = json.dumps(facts | {"tiles": heads, "labels": labels}).encode()
    header += b" " * (-len(header) % 8)
    return b"".join([struct.pack("<d", len(header)), header, np.concatenate([[], *columns], dtype="<f8").tobytes()])


def _labels(timeline: Timeline, number: int, layer: str, paths: Ints, ratios: Mapping[Key, float]) -> list[Json]:
    if not layer or layer == ALLOCATIONS:
        names = [""] * len(paths) if layer else timeline.outline.frames["number"][paths].astype(str).tolist()
        return [
            {"path": path, "name": name, "hue": 0, "isWork": True}
            for path, name in zip(paths.tolist(), names, strict=True)
        ]
    part = timeline.scan(number, layer).part
    names, stems, kinds, roles = (
        part.path_column(key).take(paths).to_pylist() for key in ("name", "stem", "kind", "role")
    )
    shown = shorten(set(names), _NAME_CELLS)
    changes = [ratios.get(key) if layer == ZONES else None for key in zip(kinds, stems, strict=True)]
    return [
        {"path": path, "name": shown[name], "hue": hue_of(stem), "isWork": role == "work"}
        | ({} if ratio is None else {"ratio": _NEW_NAME if isinf(ratio) else ratio})
        for path, name, stem, role, ratio in zip(paths.tolist(), names, stems, roles, changes, strict=True)
    ]
