"""A capture's locks."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from zonestore.formats.tracy._body import Body
from zonestore.formats.tracy._locks import LockWalker
from zonestore.formats.tracy.layout import UNKNOWN
from zonestore.formats.tracy.preamble import Preamble
from zonestore.formats.tracy.threads import Threads
from zonestore.ingest import Ingest
from zonestore.model.layers import LOCKS
from zonestore.model.warnings import Problem
from zonestore.model.zone_event import TEXT


def read_locks(body: Body, ingest: Ingest, preamble: Preamble, threads: Threads) -> None:
    def add(rows: NDArray[Any], new_labels: NDArray[Any]) -> None:
        locks = ingest.layer(LOCKS)
        if len(new_labels):
            locks.add_labels(**_labels(new_labels, preamble))
        columns = {name: rows[name] for name in ("lane", "label", "start_ns", "duration_ns", "holder_lane")}
        locks.add_zones(**columns, state=_either("hold", "wait", rows["is_wait"]))

    walker = LockWalker(body, lambda thread: threads.lane(LOCKS, thread), add, ingest.budget.group_rows)
    walker.walk()
    ingest.report.skip("uncontended lock waits", walker.uncontended)
    ingest.report.warn(Problem.END_WITHOUT_BEGIN, walker.stray_releases, example="the release of a lock")
    ingest.report.warn(Problem.UNREADABLE_ROW, walker.unreadable, example="an event of a lock")


def _labels(labels: NDArray[Any], preamble: Preamble) -> dict[str, pa.Array]:
    """Where a location has its function, that of a lock has the declaration, such as `std::mutex queue`."""
    strings, locations = preamble.strings, preamble.locations.records[labels["slot"]]
    names = np.where(labels["name"], labels["name"], strings.of_refs(locations["function"]))
    lines = locations["line"].astype(np.int32)
    return {
        "name": strings.texts(names).fill_null(UNKNOWN),
        "category": _either("exclusive", "shared", labels["is_shared"]),
        "file": strings.texts(strings.of_refs(locations["file"])),
        "line": pa.array(lines, mask=lines <= 0),
        "args": pc.binary_join_element_wise('{"lock":', pa.array(labels["lock"]).cast(pa.string()), "}", "").cast(TEXT),
    }


def _either(no: str, yes: str, flags: NDArray[Any]) -> pa.Array:
    return pa.array([no, yes], TEXT).take(flags)
