"""How the durations of the selected zones are spread, or the values of a measure."""

from typing import Literal

import numpy as np
import pyarrow as pa

from zonestore.analysis.amounts import amounts
from zonestore.analysis.summaries import summary
from zonestore.model.errors import QueryError
from zonestore.model.times import LATEST
from zonestore.native.arrays import Ints, to_numpy, unique
from zonestore.query.dataset import Dataset
from zonestore.query.measure import DURATION, Amounts, Measure
from zonestore.query.part import Part
from zonestore.query.query import Query
from zonestore.query.scan import Scan
from zonestore.query.selection import Selection, check_count

Scale = Literal["log", "linear"]
DEFAULT_BINS = 20
MOST_BINS = 100_000


def histogram(
    dataset: Dataset, selection: Selection, bins: int = DEFAULT_BINS, scale: Scale = "log", measure: str | None = None
) -> pa.Table:
    """A bin holds the durations from `low_ns` up to, but without, `high_ns`; or the values from `low` to `high`."""
    check_count("the number of bins", bins, 1, MOST_BINS)
    if scale not in ("log", "linear"):
        raise QueryError(f"{scale!r} is not a scale; choose from log, linear")
    dataset = dataset.of_layer(selection.layer)
    query = Query.of(dataset, selection.counted())
    keys, measured = query.schema_of(["kind"]), DURATION if measure is None else Measure.named(query, measure)
    if measure is None:
        kinds = summary(dataset, query, keys).figures
        kinds = kinds.filter(to_numpy(kinds["timed"]) > 0).select(["min_ns", "max_ns"])
    else:
        kinds = amounts(dataset, query, keys, measured).figures.select(["min", "max"])
    edges, counts = np.zeros(1, np.int64), np.zeros(0, np.int64)
    if kinds.num_rows:
        edges = _edges(to_numpy(kinds[0]).min().item(), to_numpy(kinds[1]).max().item(), bins, scale)
        counts = sum(dataset.each(count_in_bins, query, edges, measured), np.zeros(len(edges) - 1, np.int64))
    unit = "_ns" if measure is None else ""
    return pa.table({f"low{unit}": edges[:-1], f"high{unit}": edges[1:], "count": counts})


def _edges(least: float, greatest: float, bins: int, scale: Scale) -> Amounts:
    """A logarithmic scale cannot reach below 0, nor down to it in fractions."""
    if isinstance(least, int) and isinstance(greatest, int) and max(-least, greatest) < LATEST:
        return bin_edges(least, greatest, bins, scale if least >= 0 else "linear")
    shares = np.linspace(0, 1, bins + 1)
    is_log = scale == "log" and least > 0
    edges = np.geomspace(least, greatest, bins + 1) if is_log else least * (1 - shares) + greatest * shares
    return unique(np.append(edges[:-1].clip(least, greatest), np.nextafter(float(greatest), np.inf)))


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


def count_in_bins(part: Part, query: Query, edges: Amounts, measure: Measure = DURATION) -> Ints:
    scan = Scan(part, query)
    scan.paths &= part.path_timed | (measure != DURATION)
    counts = scan.map(lambda rows: np.diff(np.sort(measure.of(rows)[1]).searchsorted(edges)), [measure.field.name])
    return sum(counts, np.zeros(len(edges) - 1, np.int64))
