"""The tables that `tracy-csvexport` prints, for scripts that read them."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from zonestore.analysis.axis import span
from zonestore.analysis.listing import listing, whole
from zonestore.analysis.search import Sort
from zonestore.analysis.summaries import deviations, summary
from zonestore.model.errors import QueryError
from zonestore.model.layers import ZONES
from zonestore.model.zone_event import TEXT
from zonestore.native.arrays import to_numpy
from zonestore.query.dataset import Dataset
from zonestore.query.frames import all_frames
from zonestore.query.query import Query
from zonestore.query.selection import Selection

_ORDERS = {"total": "total_ns", "count": "counts", "mean": "mean_ns", "min": "min_ns", "max": "max_ns", "std": "std_ns"}


def statistics(dataset: Dataset, selection: Selection, sort: str) -> pa.Table:
    """A row for each source location. As in Tracy, the total is the plain sum, and the mean is rounded down."""
    if (column := _ORDERS.get(sort.removesuffix("_ns"))) is None:
        raise QueryError(f"{sort!r} is not a sort order for tracy-csv; choose from {', '.join(_ORDERS)}")
    query = Query.of(dataset, _as_tracy_counts(selection))
    keys, figures = summary(dataset, query, query.schema_of(["name", "file", "line"]), with_spread=True)
    totals_ns, counts = to_numpy(figures["sum_ns"]), to_numpy(figures["timed"])
    means_ns = totals_ns // np.maximum(counts, 1)
    last_ns = max(
        span(dataset, Query.of(dataset, Selection())).until_ns + dataset.origin_ns, _last_frame_end_ns(dataset)
    )
    columns = {
        "total_ns": totals_ns,
        "total_perc": 100 * totals_ns / max(last_ns - _zero_ns(dataset), 1),
        "counts": counts,
        "mean_ns": means_ns,
        **{name: to_numpy(figures[name]) for name in ("min_ns", "max_ns")},
        "std_ns": deviations(figures, means_ns.astype(np.float64)),
    }
    table = pa.table(_locations(keys) | {name: _printed(values) for name, values in columns.items()})
    return table.take(np.lexsort((to_numpy(pc.rank(keys["name"])), -columns[column])))


def zones(dataset: Dataset, selection: Selection, sort: Sort, limit: int | None) -> Iterator[pa.Table]:
    """As with `-u`. `thread` is the thread's own id, where Tracy prints its place in a table."""
    zero_ns = _zero_ns(dataset)
    for table in listing(dataset, _as_tracy_counts(selection), sort, limit, columns=["native_id", "args.text"]):
        table = whole(
            [table.select(["name", "file", "line", "start_ns", "duration_ns", "native_id", "track", "args.text"])]
        )
        times = {"ns_since_start": pc.subtract(table["start_ns"], zero_ns), "exec_time_ns": table["duration_ns"]}
        rest = {"thread": pc.coalesce(table["native_id"], table["track"]), "value": table["args.text"]}
        yield pa.table(_locations(table) | times | rest)


def _as_tracy_counts(selection: Selection) -> Selection:
    """CPU zones, unless a kind is asked for, that have a length."""
    if selection.layer != ZONES:
        raise QueryError(f"tracy-csv can list only zones, not {selection.layer}")
    if not any(condition.column == "kind" for condition in selection.conditions):
        selection = selection.having("kind", "in", ("cpu",))
    return selection.having("duration_ns", ">", 0)


def _locations(table: pa.Table) -> dict[str, pa.ChunkedArray]:
    return {"name": table["name"], "src_file": table["file"], "src_line": table["line"].fill_null(0)}


def _zero_ns(dataset: Dataset) -> int:
    """A Tracy capture's clock starts with its program. Any other may start with its machine, or in 1970."""
    return 0 if all(one.producer == "Tracy" for part in dataset.handles for one in part.contexts) else dataset.origin_ns


def _last_frame_end_ns(dataset: Dataset) -> int:
    return int(to_numpy(all_frames(dataset)["end_ns"]).max(initial=dataset.origin_ns))


def _printed(values: np.ndarray) -> pa.Array:
    return pa.array(np.char.mod("%f", values), TEXT) if values.dtype.kind == "f" else pa.array(values)
