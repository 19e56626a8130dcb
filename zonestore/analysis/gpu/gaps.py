"""Idle time by what the host was doing meanwhile.

The host is the thread that launched the work which ends the gap. Each moment of a gap goes to the innermost zone
of that thread that takes a tenth of the gap or more, so that a long gap names the data loader and not the many
small operators in it. A moment in which that thread has no such zone goes to another thread that feeds the GPU:
PyTorch's autograd thread rests between operators while the main thread is in `backward`.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from zonestore.analysis.gpu import _gaps
from zonestore.analysis.gpu.work import Work
from zonestore.model import conventions
from zonestore.model.times import EARLIEST, LATEST, OPEN
from zonestore.model.zone_event import TEXT
from zonestore.native.arrays import Ints, Mask, run_starts, to_numpy, unique
from zonestore.query.part import Part
from zonestore.query.query import Query
from zonestore.query.rows import Rows
from zonestore.query.scan import Scan
from zonestore.query.selection import Selection

NO_ZONE = "(no zone)"
_FILTERED_OUT = "(filtered out)"
_PARTS_OF_A_GAP = 10
_SCHEMA = pa.schema({"host_zone": TEXT, "call": TEXT, "idle_ns": pa.int64()})


@dataclass
class _Gaps:
    """Idle intervals of one GPU, in order, to be shared out among the zones of one lane."""

    device: int
    lane: int
    starts: Ints
    ends: Ints
    # The lane that gets what this one leaves, or -1.
    heir: int = -1
    # The starts and ends of the parts that this lane took. They are kept only for an heir.
    taken: list[Ints] = field(default_factory=list)

    def take(self, starts: Ints, ends: Ints) -> None:
        """Records what these outermost zones take. They are in order and do not overlap."""
        firsts = self.ends.searchsorted(starts, "right")
        counts = np.maximum(self.starts.searchsorted(ends) - firsts, 0)
        gaps = np.arange(counts.sum()) + np.repeat(firsts - np.cumsum(counts) + counts, counts)
        since, until = self.starts[gaps], self.ends[gaps]
        shared = np.stack([np.maximum(since, starts.repeat(counts)), np.minimum(until, ends.repeat(counts))])
        self.taken.append(shared[:, shared[1] - shared[0] >= np.maximum((until - since) // _PARTS_OF_A_GAP, 1)])


def of_devices(part: Part, devices: Sequence[Work]) -> pa.Table:
    """A row for each host zone and each call within it."""
    shares = []
    # For each lane, the longest span of the work that it feeds.
    spans_ns = np.zeros(part.lanes.num_rows + 1, np.int64)
    for device, work in enumerate(devices):
        after, since = work.gaps()
        lanes = _host_lanes(part, work)
        feeders, launches = np.unique(lanes, return_counts=True)
        spans_ns[feeders] = np.maximum(spans_ns[feeders], work.reach_ns)
        busiest, second = np.append(feeders[np.argsort(-launches, kind="stable")], -1)[:2].tolist()
        lanes, until = lanes[after], work.start_ns[after]
        for lane in unique(lanes).tolist():
            heir = second if lane == busiest else busiest
            shares.append(_Gaps(device, lane, since[lanes == lane], until[lanes == lane], heir))
    if not shares:
        return _SCHEMA.empty_table()

    idle_ns = sum((gaps.ends - gaps.starts).sum() for gaps in shares)
    parents = part.store.array("paths", "parent_id")
    own = _overlaps(part, shares)
    own += _overlaps(part, _left_to_heirs(shares))
    np.subtract.at(own, parents[parents >= 0], own[parents >= 0])
    spans_ns = spans_ns[part.store.array("paths", "lane_id")]
    profiler = part.paths_with("role", "profiler")
    paths = np.flatnonzero((own > 0) & ~(profiler & (part.store.array("totals", "max_ns") > spans_ns)))
    hosts = _named_by(part, paths, spans_ns[paths])
    # A counter in a name would scatter its idle time over thousands of rows.
    names = part.path_column("stem")
    zones = pc.if_else(profiler[paths], pa.scalar(NO_ZONE, TEXT), names.take(hosts))
    calls = pc.if_else((hosts != paths) | profiler[paths], names.take(paths), None)
    rest = pa.table([[NO_ZONE], [None], [idle_ns - own[paths].sum()]], schema=_SCHEMA)
    return pa.concat_tables([pa.table([zones, calls, own[paths]], schema=_SCHEMA), rest])


def merge(table: pa.Table) -> pa.Table:
    calls = table.group_by(["host_zone", "call"], use_threads=False).aggregate([("idle_ns", "sum")])
    return calls.rename_columns(_SCHEMA.names)


def naming_only(table: pa.Table, names: pa.Array) -> pa.Table:
    """The same time, with all host zones but these as one."""
    hosts, calls = (
        pc.is_in(table[column], pa.concat_arrays([names, pa.array([NO_ZONE], TEXT)])) for column in _SCHEMA.names[:2]
    )
    named = (
        pc.if_else(hosts, table["host_zone"], pa.scalar(_FILTERED_OUT, TEXT)),
        pc.if_else(calls, table["call"], None),
    )
    return merge(pa.table([*named, table["idle_ns"]], schema=_SCHEMA))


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


def _left_to_heirs(shares: Sequence[_Gaps]) -> list[_Gaps]:
    edges: defaultdict[tuple[int, int], list[Ints]] = defaultdict(list)
    for gaps in shares:
        if gaps.heir >= 0:
            edges[gaps.device, gaps.heir] += [np.stack([gaps.starts, gaps.ends]), *(part[::-1] for part in gaps.taken)]
    left = []
    for (device, heir), pieces in edges.items():
        # What is left starts where a gap starts or a taken part ends, and ends at the next edge of the other sort.
        starts, ends = np.sort(np.concatenate(pieces, axis=1))
        if (remains := ends > starts).any():
            left.append(_Gaps(device, heir, starts[remains], ends[remains]))
    return left


def _overlaps(part: Part, shares: Sequence[_Gaps]) -> Ints:
    """For each path, the gaps' time that goes to its zones or to zones below them."""
    lanes, depths = part.store.array("paths", "lane_id"), part.store.array("paths", "depth")
    by_lane: defaultdict[int, list[tuple[_Gaps, Ints]]] = defaultdict(list)
    for gaps in shares:
        lengths = gaps.ends - gaps.starts
        records = np.rec.fromarrays([gaps.starts, gaps.ends, np.cumsum(lengths) - lengths], _gaps.GAP)
        by_lane[gaps.lane].append((gaps, np.asarray(records)))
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
            for (gaps, rows), state in zip(by_lane[lane], states, strict=True):
                if gaps.heir >= 0:
                    outermost = first + np.flatnonzero(depths[paths[run]] == 0)
                    reach = np.maximum.accumulate(np.append(state[0], ends[outermost]))
                    gaps.take(np.maximum(starts[outermost], reach[:-1]), reach[1:])
                _gaps.overlap_gaps(paths[run], depths, starts[run], ends[run], rows, _PARTS_OF_A_GAP, state, overlaps)
    return overlaps


def _named_by(part: Part, paths: Ints, spans_ns: Ints) -> Ints:
    """For each path, the nearest one of the user's own code, unless that is a zone around all of the GPU's work."""

    def is_call(labels: pa.Table) -> Mask:
        # Profilers put what has no source in angle brackets: <built-in function sleep>, <UNKNOWN>.
        placeholders = conventions.matching(labels, "name", "^<")
        return placeholders | conventions.api_calls(labels) | conventions.in_standard_library(labels)

    hosts = part.innermost(~part.cpu_paths(is_call) & part.paths_with("role", "work"))[paths]
    return np.where((hosts >= 0) & (part.store.array("totals", "max_ns")[hosts] <= spans_ns), hosts, paths)
