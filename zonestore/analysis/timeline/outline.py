"""The contexts, tracks and strips of a timeline, in the order in which it shows them."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from zonestore.analysis.axis import Axis, span
from zonestore.analysis.frames.marked import longest_of_each, marked, on_axis
from zonestore.analysis.memory.pools import Pools
from zonestore.analysis.timeline.reading import PathRows
from zonestore.model.errors import QueryError
from zonestore.model.layers import ALLOCATIONS, COUNTERS, LOCKS, MARKS, SAMPLES, STATES, ZONES
from zonestore.model.zone_event import TEXT
from zonestore.native.arrays import Ints, group_rows, to_numpy, totals_by
from zonestore.query.dataset import Dataset
from zonestore.query.part import Part
from zonestore.query.query import Query
from zonestore.query.rows import Rows
from zonestore.query.scan import Scan
from zonestore.query.selection import Selection

# In the order within a track.
SHOWN_LAYERS = (STATES, SAMPLES, MARKS, ZONES, LOCKS, COUNTERS, ALLOCATIONS)
PLOTS = (COUNTERS, ALLOCATIONS)

# For allocations, `lane` is the number of a pool among the part's, and `track_id` is negative.
_STRIPS = pa.schema(
    dict.fromkeys(("part", "layer", "lane", "recording", "context_id", "track_id", "levels", "rows"), pa.int64())
    | dict.fromkeys(("context", "kind", "track", "native_id", "unit"), TEXT)
    | {"rank": pa.int32()}
)
_FRAME = np.dtype([(name, "i8") for name in ("number", "offset_ns", "duration_ns")])


@dataclass(frozen=True)
class Outline:
    # By layer.
    datasets: dict[str, Dataset]
    queries: dict[str, Query]
    # A strip's id is its row. A track's strips follow each other, as do a context's tracks.
    strips: pa.Table
    since_ns: int
    until_ns: int
    # Records of `_FRAME`, in order of start.
    frames: np.ndarray

    def column(self, name: str) -> Ints:
        return to_numpy(self.strips[name])

    def firsts(self, *keys: str) -> Ints:
        """The first strip of each context, or of each track."""
        return group_rows([self.strips[key] for key in ("part", "context_id", *keys)])[1]


def outline(dataset: Dataset, selection: Selection) -> Outline:
    """A filter applies to every layer, as in `convert`."""
    asked = Query.of(dataset.of_layer(selection.layer), selection)
    layers = [layer for layer in SHOWN_LAYERS if layer in (selection.layers or dataset.layers)]
    datasets = {layer: dataset.of_layer(layer) for layer in layers}
    queries = {
        layer: asked if layer == selection.layer else asked.on(own) if selection else Query(selection, own.extensions)
        for layer, own in datasets.items()
    }
    stated = set[Any]()
    if ALLOCATIONS in layers and COUNTERS in layers:
        stated = stated.union(*datasets[COUNTERS].each(_stated_pools, queries[COUNTERS]))
    pieces = [piece for layer in layers for piece in datasets[layer].each(_strips, queries[layer], stated)]
    strips = _in_order(pa.concat_tables([_STRIPS.empty_table(), *pieces]))
    axes = (span(datasets[layer], queries[layer]) for layer in sorted(layers, key=lambda layer: layer != ZONES))
    axis = next((axis for axis in axes if axis.since_ns or axis.until_ns), None)
    if axis is None and not strips.num_rows and any(not own["timed"] for own in dataset.rows_of("contexts")):
        raise QueryError(f"{dataset.name} holds a log without timestamps, which cannot be laid out as a timeline")
    bounds = (axis.since_ns, axis.until_ns) if axis else (0, 0)
    return Outline(datasets, queries, strips, *bounds, _frames(dataset, selection.frame_set, axis))


def _frames(dataset: Dataset, name: str | None, axis: Axis | None) -> np.ndarray:
    """There can be millions, so only three fields are kept."""
    sets = [one.frames[list(_FRAME.fields or ())].astype(_FRAME) for one in marked(dataset, name)]
    frames = sets[0] if len(sets) == 1 else np.concatenate([np.zeros(0, _FRAME), *sets])
    frames = on_axis(frames, axis) if axis else frames
    if sets[1:] and len(frames):
        frames = longest_of_each(frames["number"], frames)
        frames = frames[np.argsort(frames["offset_ns"], kind="stable")]
    return frames


def _stated_pools(part: Part, query: Query) -> set[Any]:
    return set(Pools.of(part, query).pools)


def _strips(part: Part, query: Query, stated_pools: set[Any]) -> pa.Table:
    scan, layer, rows = Scan(part, query), part.store.layer, part.shared(PathRows)
    paths = scan.paths & to_numpy(part.contexts["timed"])[part.path_contexts]
    if query.selection and not scan.indexed:
        from zonestore.query.disclosure import selected_paths

        paths &= selected_paths(scan)
    of_path = rows.lanes
    if layer == ALLOCATIONS:
        pools, _, of_path = Pools.of(part, query)
        paths &= np.array([*(pool not in stated_pools for pool in pools), False])[of_path]
    chosen = np.flatnonzero(paths)
    lanes, firsts, numbers = np.unique(of_path[chosen].astype(np.int64), return_index=True, return_inverse=True)
    examples, levels = chosen[firsts], np.ones(len(lanes), np.int64)
    np.maximum.at(levels, numbers, rows.levels[chosen] + 1)
    contexts = part.path_contexts[examples]
    columns = {
        "part": np.full(len(lanes), part.placement.number),
        "layer": np.full(len(lanes), SHOWN_LAYERS.index(layer)),
        "lane": lanes,
        "recording": part.store.array("contexts", "recording")[contexts],
        "context_id": contexts,
        "track_id": -1 - lanes if layer == ALLOCATIONS else part.path_tracks[examples],
        "levels": levels,
        "rows": totals_by(numbers, part.store.array("totals", "count")[chosen], len(lanes)),
        **{name: part.path_column(name).take(examples) for name in ("context", "kind", "track", "native_id", "rank")},
        "unit": pa.nulls(len(lanes), TEXT),
    }
    if layer in PLOTS:
        # Each plot has a title of its own.
        columns |= {
            "track": part.path_column("name").take(examples),
            "track_id": -1 - lanes - (layer == COUNTERS) * 2**32,
        }
        columns |= {"native_id": columns["unit"], "unit": _units(part, lanes, layer)}
    return pa.table([columns[name] for name in _STRIPS.names], _STRIPS.names).cast(_STRIPS)


def _units(part: Part, lanes: Ints, layer: str) -> pa.Array:
    """That of each series' last point."""
    if layer == ALLOCATIONS:
        return pa.array(["bytes"] * len(lanes), TEXT)
    units: dict[int, str | None] = {}
    for group in np.unique(part.lane_last_groups[lanes]).tolist():
        block = part.blocks[group]
        own, firsts = np.unique(part.shared(PathRows).lanes[block.path], return_index=True)
        units |= zip(own.tolist(), Rows(part, block, firsts).column(pa.field("unit", TEXT)).to_pylist(), strict=True)
    return pa.array([units[lane] for lane in lanes.tolist()], TEXT)


def _in_order(strips: pa.Table) -> pa.Table:
    """Contexts and tracks with zones come first, each in the order of its file. Then come plots, and then the rest."""
    part, context, track, layer, lane = (
        to_numpy(strips[name]) for name in ("part", "context_id", "track_id", "layer", "lane")
    )
    has_zones = layer == SHOWN_LAYERS.index(ZONES)

    def lacks_zones(*keys: str) -> Ints:
        groups = group_rows([strips[key] for key in keys])[0] if len(strips) else part
        return np.bincount(groups, has_zones)[groups] == 0

    idle_context, idle_track = lacks_zones("part", "context_id"), lacks_zones("part", "context_id", "track_id")
    return strips.take(np.lexsort((lane, layer, np.abs(track), track >= 0, idle_track, context, part, idle_context)))
