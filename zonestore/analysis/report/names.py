"""The table of names: exact statistics for each, and charts for those with the most time."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from zonestore.analysis.axis import Axis
from zonestore.analysis.report.spreads import BINS, LONGEST, Spreads, Subjects, spreads
from zonestore.analysis.stats import stats
from zonestore.native.arrays import Ints, to_numpy
from zonestore.query.dataset import Dataset
from zonestore.query.part import COUNTED
from zonestore.query.query import Query
from zonestore.query.selection import Selection
from zonestore.query.zones import fetch, stacks

PERCENTILES = (50, 90, 99)
_MOST_CHARTED = 1000


@dataclass(frozen=True)
class Names:
    # The first rows of `stats`, with percentiles.
    rows: pa.Table
    left_out: int
    # The rows that `spreads` describes.
    charted: Ints
    spreads: Spreads
    # For GPU zones: the `op`, `source_line` and `stack` of each of `spreads.longest`.
    launches: pa.Table | None


def names(dataset: Dataset, selection: Selection, key: str, axis: Axis, most_rows: int, most_points: int) -> Names:
    """Charts go to the rows in order, until they have `most_points` bars, dots and listed zones in all."""
    every = stats(dataset, selection, percentiles=PERCENTILES, group_names=key == "stem")
    rows = every.first(most_rows)
    timed = np.flatnonzero(to_numpy(rows["total_ns"].is_valid()))[:_MOST_CHARTED]
    counts = to_numpy(rows["count"])[timed]
    points = sum(np.minimum(counts, most) for most in (BINS, axis.slots, LONGEST)) + BINS * (counts > 1)
    charted = timed[np.cumsum(points) <= most_points]

    chosen = rows.take(charted)
    on_gpu = np.array([kind == "gpu" for kind in chosen["kind"].to_pylist()], bool)
    keys = chosen.select(["kind", "name", "role", "counted"]).rename_columns(["kind", key, "role", COUNTED])
    subjects = Subjects(keys, to_numpy(chosen["min_ns"]), to_numpy(chosen["max_ns"]))
    query = Query.of(dataset, selection)
    found = spreads(dataset, query, subjects, axis)
    ids = to_numpy(found.longest["id"])
    launches = None
    if on_gpu.any():
        launches = fetch(dataset, ids, query.schema_of(["op", "source_line"])).append_column(
            "stack", stacks(dataset, ids)
        )
    return Names(rows, len(every.order) - rows.num_rows, charted, found, launches)
