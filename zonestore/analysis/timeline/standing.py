"""Where one zone stands among those of its name."""

from typing import NamedTuple

import numpy as np

from zonestore.analysis.histogram import bin_edges, count_in_bins
from zonestore.analysis.summaries import summary
from zonestore.analysis.timeline.tiles import Timeline
from zonestore.native.arrays import Ints, unique
from zonestore.query.rows import Rows

_BINS = 32
# With more zones of the name than this, only those of the nearest row groups are read.
_MOST_READ, _GROUPS_AROUND = 5_000_000, 32


class Standing(NamedTuple):
    edges_ns: Ints
    counts: Ints
    shorter: int
    is_of_all: bool


def standing(timeline: Timeline, zone: Rows) -> Standing:
    """For a zone with a duration. Names that differ in a counter count as one."""
    part = zone.part
    dataset, query = timeline.outline.datasets[part.store.layer], timeline.query(part.store.layer)
    for key in ("kind", "stem", "role"):
        query = query.having(key, "in", tuple(zone.column(query.field(key)).to_pylist()))
    (figures,) = summary(dataset, query, query.schema_of(["kind"])).figures.to_pylist()
    if not (is_of_all := figures["count"] <= _MOST_READ):
        groups = np.clip(
            zone.block.group + np.array([-_GROUPS_AROUND, _GROUPS_AROUND]), 0, len(part.store.first_ids) - 1
        )
        first, end = (part.store.first_ids[groups] + part.placement.first_id).tolist()
        query = query.having("id", ">=", first).having("id", "<", end)
    edges = bin_edges(figures["min_ns"], figures["max_ns"], _BINS, "log")
    finer = unique(np.append(edges, zone.durations_ns))
    below = np.append(0, np.cumsum(sum(dataset.each(count_in_bins, query, finer))))
    shorter = below[finer.searchsorted(zone.durations_ns[0])]
    return Standing(edges, np.diff(below[finer.searchsorted(edges)]), int(shorter), is_of_all)
