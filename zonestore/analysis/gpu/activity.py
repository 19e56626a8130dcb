"""Span, busy and idle time of each GPU and of each of its streams."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from zonestore.analysis.gpu.work import Work
from zonestore.model.zone_event import TEXT
from zonestore.native.arrays import Mask, run_starts, union_length
from zonestore.query.part import Part

# Between two queued kernels a stream pauses for some microseconds. A longer pause has another cause.
_BACK_TO_BACK_NS = 30_000

_FIGURES = ("zones", "span_ns", "busy_ns", "idle_ns")
_CONTEXTS = pa.schema(
    {"name": TEXT, "rank": pa.int32()}
    | dict.fromkeys((*_FIGURES, "compute_ns", "communication_ns", "memory_ns", "hidden_communication_ns"), pa.int64())
    | dict.fromkeys(("unlinked", "median_launch_delay_ns", "max_launch_delay_ns", "shorter_than_launch"), pa.int64())
)
_TRACKS = pa.schema(
    {"context": TEXT, "name": TEXT}
    | dict.fromkeys((*_FIGURES, "host_wait_ns", "kernel_wait_ns", "other_wait_ns"), pa.int64())
)


def of_contexts(part: Part, devices: Sequence[Work]) -> pa.Table:
    communicates, copies = (part.paths_with("activity", activity) for activity in ("communication", "memory"))
    rows = []
    for work in devices:
        communication, memory = communicates[work.path] & work.chosen, copies[work.path]
        compute = ~communicates[work.path] & ~memory
        communication_ns = _union_ns(work, communication)
        delays = np.sort(work.delay_ns[work.chosen & (work.launch_path >= 0)])
        shorter = np.count_nonzero(work.chosen & work.shorter_than_launch)
        rows.append(
            {
                "name": _shared(part, work, "context"),
                "rank": _shared(part, work, "rank"),
                **_figures(work),
                "compute_ns": _union_ns(work, compute & work.chosen),
                "communication_ns": communication_ns,
                "memory_ns": _union_ns(work, memory & work.chosen),
                "hidden_communication_ns": communication_ns
                + _union_ns(work, compute)
                - _union_ns(work, compute | communication),
                "unlinked": np.count_nonzero(work.chosen) - len(delays),
                "median_launch_delay_ns": delays[(len(delays) - 1) // 2] if len(delays) else None,
                "max_launch_delay_ns": delays[-1] if len(delays) else None,
                "shorter_than_launch": shorter if len(delays) else None,
            }
        )
    return pa.Table.from_pylist(rows, _CONTEXTS)


def of_tracks(part: Part, devices: Sequence[Work]) -> pa.Table:
    rows = []
    for device in devices:
        tracks = part.path_tracks[device.path]
        order = np.argsort(tracks, kind="stable")
        pieces = np.split(order, run_starts(tracks[order])[1:])
        for work in map(device.take, pieces) if len(pieces) > 1 else [device]:
            if not work.chosen.any():
                continue
            after, since = work.gaps()
            lengths = work.start_ns[after] - since
            launched_late = (work.launch_path[after] >= 0) & (work.launch_start_ns[after] > since)
            short = lengths < _BACK_TO_BACK_NS
            causes = {"host": launched_late, "kernel": ~launched_late & short, "other": ~launched_late & ~short}
            # Without any launch, nothing says why the stream waited.
            known = not len(after) or (work.launch_path >= 0).any()
            names = {"context": _shared(part, work, "context"), "name": _shared(part, work, "track")}
            waits = {f"{cause}_wait_ns": lengths[gaps].sum() if known else None for cause, gaps in causes.items()}
            rows.append(names | _figures(work) | waits)
    return pa.Table.from_pylist(rows, _TRACKS)


def _shared(part: Part, work: Work, column: str) -> Any:
    """The value of a column that is the same for all of this work."""
    coded = part.path_column(column)
    return coded.values[coded.codes[work.path[0]]].as_py()


def _figures(work: Work) -> dict[str, int]:
    span, all_busy = work.span_ns, _union_ns(work, slice(None))
    busy = all_busy if work.chosen.all() else _union_ns(work, work.chosen)
    return dict(zip(_FIGURES, (int(work.chosen.sum()), span, busy, span - all_busy), strict=True))


def _union_ns(work: Work, chosen: Mask | slice) -> int:
    return union_length(work.start_ns[chosen], work.end_ns[chosen])
