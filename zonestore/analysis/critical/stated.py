"""Hand-overs that the file states: edges, locks and wake-ups."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from zonestore.analysis.critical.excerpt import Actors, Excerpt, Zones
from zonestore.analysis.critical.handovers import NOBODY, Handovers, Reason
from zonestore.analysis.critical.latencies import MOMENT_NS, wakes_for
from zonestore.analysis.critical.lookups import Keyed, at
from zonestore.model.zone_event import TEXT
from zonestore.native.arrays import Ints, concat, group_rows, positions_in, to_numpy, totals_by
from zonestore.query.autograd import Autograd
from zonestore.query.part import Part
from zonestore.query.rows import Rows
from zonestore.query.scan import Scan

_TIMES = ("track", "start_ns", "end_ns")


def of_edges(excerpt: Excerpt) -> Handovers:
    return Handovers.joined([_of_syncs(excerpt), *_of_flows(excerpt)])


def _ends(excerpt: Excerpt, table: str) -> tuple[Zones, Zones]:
    """The sources and the targets of the edges that lead into the excerpt, from another actor."""
    source_ids, target_ids = (excerpt.part.store.array(table, end) for end in ("source_id", "target_id"))
    own = excerpt.has(target_ids)
    source, target = excerpt.find(source_ids[own]), excerpt.find(target_ids[own])
    return source.take(source.actor != target.actor), target.take(source.actor != target.actor)


def _of_syncs(excerpt: Excerpt) -> Handovers:
    source, target = _ends(excerpt, "syncs")
    on_gpu = excerpt.part.path_on_gpu[target.path]
    resumed_ns = np.where(on_gpu, target.start_ns, np.minimum(source.end_ns, target.end_ns))
    found = Handovers.of(target.actor, resumed_ns, source.actor, source.end_ns, Reason.SYNC)
    return found.take(on_gpu | (source.end_ns > target.start_ns))


def _of_flows(excerpt: Excerpt) -> Iterator[Handovers]:
    """A flow starts its target, or ends a wait in it. The file keeps its two zones, and not its exact times."""
    part, (source, target) = excerpt.part, _ends(excerpt, "flows")
    if not len(target.id):
        return
    # The flow to a backward operator tells what it differentiates, and not what it waited for.
    counts = part.shared(Autograd).node_above[target.path] < 0
    on_gpu, is_wait = part.path_on_gpu[target.path], part.paths_with("role", "wait")[target.path]
    starts_it = on_gpu | (~is_wait & (source.start_ns <= target.start_ns))

    # A thread that was still busy would not have begun any sooner. A source that still runs may have posted the
    # task long ago, so then it takes a pause of the thread to show that the task was awaited.
    free_ns = excerpt.state_at(target.actor, target.start_ns - 1).since_ns
    posted_ns = np.where(source.end_ns <= target.start_ns, source.end_ns, source.start_ns)
    paused = (source.end_ns > target.start_ns) & (free_ns + MOMENT_NS < target.start_ns)
    begun = Handovers.of(target.actor, target.start_ns, source.actor, source.end_ns, Reason.FLOW)
    yield begun.take(counts & starts_it & (on_gpu | paused | (posted_ns > free_ns)))

    ends_ns = np.minimum(source.end_ns, target.end_ns)
    state = excerpt.state_at(target.actor, ends_ns - 1)
    rested = (state.path == target.path) & wakes_for(state.since_ns, ends_ns, state.until_ns)
    ended = Handovers.of(target.actor, ends_ns, source.actor, ends_ns, Reason.FLOW)
    yield ended.take(counts & ~starts_it & (ends_ns > target.start_ns) & (is_wait | rested))


def of_locks(excerpt: Excerpt, locks: Part) -> Handovers:
    """A wait ends with the last release of its lock by another thread."""
    rows = _read(excerpt, Scan.whole(locks), "name", "args", "state")
    tracks, starts_ns, ends_ns = (to_numpy(rows[name]) for name in _TIMES)
    which = group_rows([rows["name"], rows["args"], locks.store.array("tracks", "context_id")[tracks]])[0]
    is_wait = to_numpy(pc.equal(rows["state"], "wait"))
    waits, holds = np.flatnonzero(is_wait), np.flatnonzero(~is_wait)
    last = at(holds, Keyed(which[holds], ends_ns[holds]).last(which[waits], ends_ns[waits]))
    threads = locks.shared(_threads)[tracks]
    found = Handovers.of(threads[waits], ends_ns[waits], threads[last], ends_ns[last], Reason.LOCK)
    return _between_threads(found.take((last >= 0) & (ends_ns[last] > starts_ns[waits])))


def of_wake_ups(excerpt: Excerpt, states: Part) -> Handovers:
    """Only those by threads with zones. A timer or a device wakes a thread from whichever other happens to run."""
    rows = _read(excerpt, Scan.whole(states).only(states.paths_with("name", "runnable")), "waker_id")
    tracks, starts_ns, ends_ns = (to_numpy(rows[name]) for name in _TIMES)
    threads, native_ids = states.shared(_threads), states.store.table("tracks")["native_id"]
    contexts = states.contexts.select(["recording", "host"]).take(states.store.array("tracks", "context_id"))
    named = contexts.append_column("id", native_ids)
    known = np.flatnonzero((threads != NOBODY) & to_numpy(native_ids.is_valid()))
    known = known[group_rows(named.take(known))[1]]
    wakers = positions_in(named.take(known), contexts.take(tracks).append_column("id", rows["waker_id"]))
    sources = at(threads[known], wakers, NOBODY)
    return _between_threads(Handovers.of(threads[tracks], ends_ns, sources, starts_ns, Reason.WAKE_UP))


def _between_threads(found: Handovers) -> Handovers:
    return found.take((found.source != NOBODY) & (found.target != NOBODY) & (found.source != found.target))


def _threads(layer: Part) -> Ints:
    """For each track of a layer, the actor that is its thread: of several lanes, the one with the most zones."""
    zones = layer.zones
    actors, counts = zones.shared(Actors), zones.store.array("totals", "count")
    sizes = totals_by(actors.lanes, counts * actors.on_thread, zones.lanes.num_rows)
    lanes = np.argsort(sizes, kind="stable")[np.count_nonzero(sizes == 0) :]
    threads = np.full(layer.store.table("tracks").num_rows, NOBODY)
    threads[zones.store.array("lanes", "track_id")[lanes]] = lanes
    return threads


def _read(excerpt: Excerpt, scan: Scan, *columns: str) -> pa.Table:
    """The complete rows of a layer that overlap the excerpt."""
    part, texts = scan.part, pa.schema(dict.fromkeys(columns, TEXT))
    schema = pa.schema([*pa.schema(dict.fromkeys(_TIMES, pa.int64())), *texts])

    def read(rows: Rows) -> pa.Table:
        rows = rows.where(excerpt.window.takes(rows.starts_ns, rows.starts_ns + rows.durations_ns))
        times = part.path_tracks[rows.paths], rows.starts_ns, rows.starts_ns + rows.durations_ns
        return pa.table([*times, *rows.table(texts).columns], schema=schema)

    return concat([schema.empty_table(), *excerpt.near(scan.only(part.path_timed & ~part.path_on_gpu)).map(read)])
