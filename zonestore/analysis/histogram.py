"""How the durations of the selected zones are spread."""

from typing import Literal

import numpy as np
import pyarrow as pa

from zonestore.analysis.summaries import summary
from zonestore.model.errors import QueryError
from zonestore.native.arrays import Ints, to_numpy
from zonestore.query.dataset import Dataset
from zonestore.query.part import Part
from zonestore.query.query import Query
from zonestore.query.scan import Scan
from zonestore.query.selection import Selection, check_count

Scale = Literal["log", "linear"]
DEFAULT_BINS = 20
MOST_BINS = 100_000


def histogram(dataset: Dataset, selection: Selection, bins: int = DEFAULT_BINS, scale: Scale = "log") -> pa.Table:
    """A bin holds the durations from `low_ns` up to, but without, `high_ns`."""
    check_count("the number of bins", bins, 1, MOST_BINS)
    if scale not in ("log", "linear"):
        raise QueryError(f"{scale!r} is not a scale; choose from log, linear")
    dataset = dataset.of_layer(selection.layer)
    query = Query.of(dataset, selection.counted())
    kinds = summary(dataset, query, query.schema_of(["kind"])).figures
    timed = to_numpy(kinds["timed"]) > 0
    edges, counts = np.zeros(1, np.int64), np.zeros(0, np.int64)
    if timed.any():
        shortest, longest = to_numpy(kinds["min_ns"])[timed].min(), to_numpy(kinds["max_ns"])[timed].max()
        edges = bin_edges(int(shortest), int(longest), bins, scale)
        counts = sum(dataset.each(count_in_bins, query, edges), np.zeros(len(edges) - 1, np.int64))
    return pa.table({"low_ns": edges[:-1], "high_ns": edges[1:], "count": counts})


def bin_edges(shortest_ns: int, longest_ns: int, bins: int, scale: Scale) -> Ints:
    """Whole nanoseconds, so there are fewer bins only where the range has fewer nanoseconds."""
    span = longest_ns + 1 - shortest_ns
    bins = min(bins, span)
    steps = np.arange(bins + 1)
    if scale == "linear":
        return shortest_ns + span // bins * steps + span % bins * steps // bins
    ideal = np.geomspace(max(shortest_ns, 1), longest_ns + 1, bins + 1).round().astype(np.int64)
    ideal[0], ideal[-1] = shortest_ns, longest_ns + 1
    # Each bin is at least 1 ns wide, and leaves that much for each that follows.
    return np.maximum.accumulate(np.minimum(ideal - steps, longest_ns + 1 - bins)) + steps


def count_in_bins(part: Part, query: Query, edges: Ints) -> Ints:
    scan = Scan(part, query)
    scan.paths &= part.path_timed
    counts = scan.map(lambda rows: np.diff(np.sort(rows.durations_ns).searchsorted(edges)))
    return sum(counts, np.zeros(len(edges) - 1, np.int64))
