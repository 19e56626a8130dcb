"""Makes zones of begins and ends."""

from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from zonestore.ingest import _nesting
from zonestore.ingest.report import Report
from zonestore.model.times import OPEN
from zonestore.model.warnings import Problem
from zonestore.model.zone_event import TEXT
from zonestore.native.arrays import Ints, concat, contiguous, to_arrow, to_numpy

_EDGE_COLUMNS = ("stack", "is_end", "match", "depth")
_FROM_BEGIN = ("lane", "label", "start_ns", "order")


def paired(batches: Iterable[pa.Table], report: Report, *, must_match: bool) -> Iterator[pa.Table]:
    """Zones from edges that are sorted by stack and time. A begin without an end gives an open zone."""
    waiting: pa.Table | None = None
    for batch in batches:
        edges = concat([waiting, batch]) if waiting else batch
        zones, waiting = _pair(edges, report, must_match=must_match, last=False)
        yield zones
    if waiting:
        yield _pair(waiting, report, must_match=must_match, last=True)[0]


def split_known(edges: pa.Table, end_rows: Ints) -> tuple[pa.Table, pa.Table]:
    """The zones of the begins whose end is known, and the other edges."""
    begins = np.flatnonzero(end_rows >= 0)
    ends = end_rows[begins]
    unknown = end_rows < 0
    unknown[ends] = False
    return _zones(edges, begins, ends, to_numpy(edges["depth"])), edges.take(np.flatnonzero(unknown))


def _pair(edges: pa.Table, report: Report, *, must_match: bool, last: bool) -> tuple[pa.Table, pa.Table]:
    """The zones, and the begins that a later batch may still close."""
    stacks, is_end, times = (to_numpy(edges[name]) for name in ("stack", "is_end", "start_ns"))
    has_matches = "match" in edges.column_names
    matches = to_numpy(edges["match"], -1) if has_matches else np.full(len(stacks), -1, np.int32)
    partners, depths = _nesting.pair(stacks, is_end.view(np.uint8), matches, must_match)

    strays = np.flatnonzero(is_end & (partners < 0))
    if len(strays):
        report.warn(Problem.END_WITHOUT_BEGIN, len(strays), position=f"at {times[strays[0]]} ns")
    waits = ~is_end & (partners < 0) & (stacks == stacks[-1]) & (not last)
    begins = np.flatnonzero(~is_end & ~waits)
    return _zones(edges, begins, partners[begins], depths), edges.take(np.flatnonzero(waits))


def _zones(edges: pa.Table, begins: Ints, ends: Ints, depths: Ints) -> pa.Table:
    times = to_numpy(edges["start_ns"])
    columns = {name: edges[name].take(begins) for name in _FROM_BEGIN}
    columns["duration_ns"] = np.where(ends >= 0, times[ends] - times[begins], OPEN)
    columns["depth"] = depths[begins]
    for name in edges.column_names:
        if name not in (*_EDGE_COLUMNS, *_FROM_BEGIN):
            columns |= _merged(name, contiguous(edges[name]), begins, ends)
    return pa.table(columns)


def _merged(name: str, column: pa.Array, begins: Ints, ends: Ints) -> dict[str, pa.Array]:
    """A zone has the arguments and links of both its edges, and any other value of either."""
    first, second = column.take(begins), column.take(to_arrow(ends, ends >= 0))
    if second.null_count == len(second):
        return {name: first}
    if name == "link":
        return {"link": first, "end_link": second}
    if name != "args":
        return {name: pc.coalesce(first, second)}
    opened, closing = pc.utf8_slice_codeunits(first, 0, -1), pc.utf8_slice_codeunits(second, 1)
    return {name: pc.coalesce(pc.binary_join_element_wise(opened, closing, pa.scalar(",", TEXT)), first, second)}
