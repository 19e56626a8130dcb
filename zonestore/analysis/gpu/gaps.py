"""Idle time by what the host was doing meanwhile.

The host is the thread that launched the work which ends the gap. Each moment of a gap goes to the innermost zone
of that thread that takes a tenth of the gap or more, so that a long gap names the data loader and not the many
small operators in it. A moment in which that thread has no such zone goes to another thread that feeds the GPU:
PyTorch's autograd thread rests between operators while the main thread is in `backward`.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from zonestore.analysis.gpu import _intervals
from zonestore.analysis.gpu.work import Work
from zonestore.model.times import EARLIEST, LATEST, OPEN
from zonestore.model.zone_event import FILTERED_OUT, NO_ZONE, TEXT
from zonestore.native.arrays import Ints, run_starts, to_numpy, unique
from zonestore.query.part import Part
from zonestore.query.rows import Rows
from zonestore.query.scan import Scan
from zonestore.query.stacks import telling_callers
from zonestore.runtime.spill import Spill, Spilled
from zonestore.store.window import Window

_PARTS_OF_A_GAP = 10
_GAPS_A_PASS = 500_000
_SCHEMA = pa.schema({"host_zone": TEXT, "call": TEXT, "idle_ns": pa.int64()})


@dataclass
class _Gaps:
    """Idle intervals of one GPU, in order, to be shared out among the zones of one lane."""

    context: int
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


@dataclass
class _Context:
    """What the batches of one context's work have shown."""

    # Tables of `since`, `until`, and the `lane` that launched the work after each gap, or -1.
    gaps: list[Spilled] = field(default_factory=list)
    # By lane, how many zones it launched.
    launches: Counter[int] = field(default_factory=Counter)
    # A zone must last from the one to the other to touch all of the work, whatever the window.
    first_ns: int = LATEST
    last_ns: int = EARLIEST
    starts_inside: bool = False


class IdleTime:
    """Keeps the gaps until it is known which threads feed each GPU."""

    def __init__(self, part: Part, spill: Spill) -> None:
        self._part, self._spill = part, spill
        self._lanes = np.append(part.store.array("paths", "lane_id"), -1)
        self._contexts: dict[int, _Context] = {}

    def add(self, work: Work, after: Ints, since: Ints, window: Window) -> None:
        context = self._contexts.setdefault(int(work.context[0]), _Context(starts_inside=work.inside[0]))
        lanes = self._lanes[work.launch_path]
        counts = np.bincount(lanes + 1)
        context.launches.update({int(at) - 1: int(counts[at]) for at in np.flatnonzero(counts)})
        context.first_ns = min(context.first_ns, work.end_ns.min() if context.starts_inside else work.own_start_ns[0])
        context.last_ns = work.own_start_ns[-1]
        until = work.start_ns[after]
        if window.pauses:
            gaps, since, until = window.pieces(window.unfolded(since), window.unfolded(until))
            after = after[gaps]
        if len(after):
            context.gaps.append(self._spill.put(pa.table({"since": since, "until": until, "lane": lanes[after]})))

    def table(self, contexts: Ints) -> pa.Table:
        """A row for each host zone and each call within it."""
        part, gpus = self._part, [gpu for gpu in contexts.tolist() if gpu in self._contexts]
        # For each lane, the longest span of the work that it feeds.
        spans_ns = np.zeros(part.lanes.num_rows + 1, np.int64)
        own, idle_ns = np.zeros(len(part.path_parents), np.int64), 0
        for shares in _in_passes(chain.from_iterable(self._shares(gpu, spans_ns) for gpu in gpus)):
            idle_ns += sum((gaps.ends - gaps.starts).sum() for gaps in shares)
            own += _overlaps(part, shares)
            own += _overlaps(part, _left_to_heirs(shares))
        return _by_zone(part, own, idle_ns, spans_ns) if idle_ns else _SCHEMA.empty_table()

    def _shares(self, gpu: int, spans_ns: Ints) -> Iterator[list[_Gaps]]:
        """Work without a launcher goes to the lane that launches most, or else to its rank's busiest."""
        context = self._contexts[gpu]
        launches = Counter(dict(sorted(context.launches.items())))
        unlinked = launches.pop(-1, 0)
        busiest = launches.most_common(1)[0][0] if launches else _busiest_lane(self._part, gpu)
        launches[busiest] += unlinked
        second = next((lane for lane, _ in launches.most_common(2)[1:]), -1)
        spans_ns[list(launches)] = np.maximum(spans_ns[list(launches)], context.last_ns - context.first_ns)
        for load in context.gaps:
            since, until, lanes = map(to_numpy, load().columns)
            lanes = np.where(lanes < 0, busiest, lanes)
            yield [
                _Gaps(gpu, lane, since[lanes == lane], until[lanes == lane], second if lane == busiest else busiest)
                for lane in unique(lanes).tolist()
            ]


def _in_passes(batches: Iterable[list[_Gaps]]) -> Iterator[list[_Gaps]]:
    """As many gaps at a time as are worth a pass over the host's zones."""
    held: list[_Gaps] = []
    count = 0
    for shares in batches:
        held += shares
        if (count := count + sum(len(gaps.starts) for gaps in shares)) >= _GAPS_A_PASS:
            yield _joined(held)
            held, count = [], 0
    yield _joined(held)


def _joined(shares: list[_Gaps]) -> list[_Gaps]:
    """One for each GPU and lane, since a lane's zones are gone through once for each."""
    pieces = defaultdict(list)
    for gaps in shares:
        pieces[gaps.context, gaps.lane, gaps.heir].append(np.stack([gaps.starts, gaps.ends]))
    joined = {key: np.hstack(own) for key, own in pieces.items()}
    return [_Gaps(gpu, lane, starts, ends, heir) for (gpu, lane, heir), (starts, ends) in joined.items()]


def _by_zone(part: Part, own: Ints, idle_ns: int, spans_ns: Ints) -> pa.Table:
    """`own` is the time that goes to each path or to those below it."""
    parents = part.store.array("paths", "parent_id")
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
        pc.if_else(hosts, table["host_zone"], pa.scalar(FILTERED_OUT, TEXT)),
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


def _busiest_lane(part: Part, gpu: int) -> int:
    recordings, ranks = (part.store.array("contexts", column) for column in ("recording", "rank"))
    is_own = (recordings == recordings[gpu]) & ((ranks == ranks[gpu]) | (ranks < 0) | (ranks[gpu] < 0))
    hosts = ~part.path_on_gpu & is_own[part.path_contexts]
    lanes, counts = part.store.array("paths", "lane_id")[hosts], part.store.array("totals", "count")[hosts]
    return int(np.bincount(lanes, counts).argmax()) if hosts.any() else -1


def _left_to_heirs(shares: Sequence[_Gaps]) -> list[_Gaps]:
    edges: defaultdict[tuple[int, int], list[Ints]] = defaultdict(list)
    for gaps in shares:
        if gaps.heir >= 0:
            edges[gaps.context, gaps.heir] += [np.stack([gaps.starts, gaps.ends]), *(part[::-1] for part in gaps.taken)]
    left = []
    for (context, heir), pieces in edges.items():
        # What is left starts where a gap starts or a taken part ends, and ends at the next edge of the other sort.
        starts, ends = np.sort(np.concatenate(pieces, axis=1))
        if (remains := ends > starts).any():
            left.append(_Gaps(context, heir, starts[remains], ends[remains]))
    return left


def _overlaps(part: Part, shares: Sequence[_Gaps]) -> Ints:
    """For each path, the gaps' time that goes to its zones or to zones below them."""
    lanes, depths = part.store.array("paths", "lane_id"), part.store.array("paths", "depth")
    by_lane: defaultdict[int, list[tuple[_Gaps, Ints]]] = defaultdict(list)
    for gaps in shares:
        lengths = gaps.ends - gaps.starts
        records = np.rec.fromarrays([gaps.starts, gaps.ends, np.cumsum(lengths) - lengths], _intervals.GAP)
        by_lane[gaps.lane].append((gaps, np.asarray(records)))
    scan = Scan.whole(part)
    scan.paths &= np.isin(lanes, list(by_lane))
    since, until = min((own.starts[0] for own in shares), default=0), max((own.ends[-1] for own in shares), default=0)
    firsts, lasts = (times[scan.groups] for times in part.group_spans_ns)
    scan.groups = scan.groups[(firsts < until) & (lasts > since)]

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
                _intervals.overlap_gaps(
                    paths[run], depths, starts[run], ends[run], rows, _PARTS_OF_A_GAP, state, overlaps
                )
    return overlaps


def _named_by(part: Part, paths: Ints, spans_ns: Ints) -> Ints:
    """For each path, the nearest one of the user's own code, unless that is a zone around all of the GPU's work."""
    hosts = part.shared(telling_callers)[paths]
    return np.where((hosts >= 0) & (part.store.array("totals", "max_ns")[hosts] <= spans_ns), hosts, paths)
