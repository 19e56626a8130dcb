"""Idle time by what the host was doing meanwhile.

The host is the thread that launched the work which ends the gap. Each moment of a gap goes to the innermost zone
of that thread that takes a tenth of the gap or more, so that a long gap names the data loader and not the many
small operators in it.
"""

from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from zonestore.analysis import _loops
from zonestore.analysis.gpu.work import Work
from zonestore.analysis.part import Part
from zonestore.analysis.query import Query
from zonestore.analysis.rows import Rows
from zonestore.analysis.scan import Scan
from zonestore.analysis.selection import Selection
from zonestore.model.arrays import Ints, run_starts, to_numpy
from zonestore.model.times import EARLIEST, LATEST, OPEN
from zonestore.model.zone_event import TEXT

NO_ZONE = "(no zone)"
_PARTS_OF_A_GAP = 10
_SCHEMA = pa.schema({"host_zone": TEXT, "call": TEXT, "idle_ns": pa.int64()})


def of_devices(part: Part, devices: Sequence[Work], key: str) -> pa.Table:
    """A row for each host zone and each call within it."""
    by_lane: defaultdict[int, list[Ints]] = defaultdict(list)
    idle_ns = 0
    # For each lane, the longest span of the work that it feeds.
    spans_ns = np.zeros(part.lanes.num_rows + 1, np.int64)
    for work in devices:
        after, since = work.gaps()
        lanes = _host_lanes(part, work)[after]
        for lane in np.unique(lanes).tolist():
            starts, ends = since[lanes == lane], work.start_ns[after][lanes == lane]
            sums = np.cumsum(ends - starts)
            by_lane[lane].append(np.column_stack([starts, ends, sums - (ends - starts)]))
            idle_ns += int(sums[-1])
            spans_ns[lane] = max(spans_ns[lane], work.start_ns[-1] - work.end_ns.min())
    if not by_lane:
        return _SCHEMA.empty_table()

    parents = part.store.array("paths", "parent_id")
    own = _overlaps(part, by_lane)
    np.subtract.at(own, parents[parents >= 0], own[parents >= 0])
    own[part.paths_with("role", "profiler")] = 0
    paths = np.flatnonzero(own > 0)
    hosts = _named_by(part, paths, spans_ns[part.store.array("paths", "lane_id")[paths]])
    names = part.path_column(key)
    calls = pc.if_else(hosts != paths, names.take(paths), None)
    rest = pa.table([[NO_ZONE], [None], [idle_ns - own[paths].sum()]], schema=_SCHEMA)
    return pa.concat_tables([pa.table([names.take(hosts), calls, own[paths]], schema=_SCHEMA), rest])


def merge(table: pa.Table) -> pa.Table:
    calls = table.group_by(["host_zone", "call"], use_threads=False).aggregate([("idle_ns", "sum")])
    return calls.rename_columns(_SCHEMA.names)


def by_host_zone(merged: pa.Table) -> pa.Table:
    """A row for each host zone, with the call in it that the GPU waited for longest."""
    calls = merged.sort_by([("idle_ns", "descending"), ("call", "ascending")])
    calls = calls.append_column("call_ns", pc.if_else(calls["call"].is_valid(), calls["idle_ns"], None))
    zones = calls.group_by("host_zone", use_threads=False)
    sums = zones.aggregate([("idle_ns", "sum"), ("call", "first"), ("call_ns", "first")])
    sums = sums.rename_columns(["host_zone", "idle_ns", "call", "call_ns"])
    return sums.filter(to_numpy(sums["idle_ns"]) > 0).sort_by([("idle_ns", "descending"), ("host_zone", "ascending")])


def _host_lanes(part: Part, work: Work) -> Ints:
    """The lane that launched each zone. Without a launcher: the one that launches most, or its rank's busiest."""
    lanes = part.store.array("paths", "lane_id")
    linked = work.launch_path >= 0
    if linked.any():
        return np.where(linked, lanes[work.launch_path], np.bincount(lanes[work.launch_path[linked]]).argmax())
    recordings, ranks = (part.store.array("contexts", column)[part.path_contexts] for column in ("recording", "rank"))
    hosts = ~part.path_on_gpu & (recordings == recordings[work.path[0]])
    if (rank := ranks[work.path[0]]) >= 0:
        hosts &= (ranks == rank) | (ranks < 0)
    busiest = np.bincount(lanes[hosts], part.store.array("totals", "count")[hosts]).argmax() if hosts.any() else -1
    return np.full(len(linked), busiest)


def _overlaps(part: Part, by_lane: dict[int, list[Ints]]) -> Ints:
    """For each path, the gaps' time that goes to its zones or to zones below them."""
    lanes, depths = part.store.array("paths", "lane_id"), part.store.array("paths", "depth")
    scan = Scan(part, Query(Selection(), part.store.extensions))
    scan.paths &= np.isin(lanes, list(by_lane))

    def read(rows: Rows) -> tuple[Ints, Ints, Ints]:
        starts, durations = rows.starts_ns, rows.durations_ns
        return rows.paths, starts, np.where(durations == OPEN, LATEST, starts + np.maximum(durations, 0))

    overlaps = np.zeros(len(lanes), np.int64)
    lane, states = -1, np.zeros((0, 0), np.int64)
    for paths, starts, ends in scan.map(read):
        for first, end in pairwise([*run_starts(lanes[paths]), len(paths)]):
            if lanes[paths[first]] != lane:
                lane = int(lanes[paths[first]])
                states = np.full((len(by_lane[lane]), part.blocks.levels + 1), EARLIEST)
            run = slice(first, end)
            for gaps, state in zip(by_lane[lane], states, strict=True):
                _loops.overlap_gaps(paths[run], depths, starts[run], ends[run], gaps, _PARTS_OF_A_GAP, state, overlaps)
    return overlaps


def _named_by(part: Part, paths: Ints, spans_ns: Ints) -> Ints:
    """For each path, the nearest one of the user's own code, unless that is a zone around all of the GPU's work."""
    names, api_kinds = part.path_column("name"), part.path_column("api_kind")
    # Profilers put what has no source in angle brackets: <built-in function sleep>, <UNKNOWN>.
    placeholder = to_numpy(pc.starts_with(names.values, "<"))[names.codes]
    calls = placeholder | to_numpy(api_kinds.values.is_valid())[api_kinds.codes] | ~part.paths_with("role", "work")
    nearest = np.append(np.where(calls, part.store.array("paths", "parent_id"), np.arange(len(calls))), -1)
    while not np.array_equal(further := nearest[nearest], nearest):
        nearest = further
    hosts = nearest[paths]
    return np.where((hosts >= 0) & (part.store.array("totals", "max_ns")[hosts] <= spans_ns), hosts, paths)
