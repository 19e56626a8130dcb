"""The GPU work that a thread waited for, where no edge says so. Most traces have none for most waits."""

from collections.abc import Iterator

import numpy as np

from zonestore.analysis.critical.excerpt import Excerpt, Zones
from zonestore.analysis.critical.handovers import Handovers, Reason
from zonestore.analysis.critical.latencies import MOMENT_NS, wakes_for
from zonestore.analysis.critical.lookups import Keyed, at
from zonestore.analysis.critical.streams import Streams
from zonestore.model import conventions
from zonestore.model.times import EARLIEST, LATEST
from zonestore.native.arrays import Ints, Mask, split_by
from zonestore.query.part import Part

# These may wait for the GPU: calls that free memory or show a frame, and the zones that users put around such waits.
_MAY_WAIT = (
    r"^(?:cuda|cuMem|hip)Free(?:Host)?(?:_v\d+)?$|^vk\w*Wait|^gl(?:Finish|ClientWaitSync)$"
    r"|(?i:wait.*(?:gpu|fence)|(?:gpu|fence).?(?:wait|sync)|^(?:vk)?(?:queue)?present(?:khr)?$|swap.?buffers)"
    r"|(?i:acquire.?next.?image|block.?(?:host.?)?until.?ready)"
)
# CUDA's queue holds about a thousand launches, and fewer if their arguments are large. A launch then waits for room.
_FULL_QUEUE = 256
# Work may seem to end after a wait for it, by this share of the wait, since the GPU has its own clock.
_PARTS_OF_WAIT = 10
_TIMES_LESS_LIKELY = 4


class WaitingCalls:
    """Masks of paths. Get it with `part.shared(WaitingCalls)`."""

    def __init__(self, part: Part) -> None:
        waits = part.paths_with("role", "wait") & ~part.path_on_gpu
        others = part.cpu_paths(conventions.python_frames) | part.cpu_paths_named(conventions.LOCK_CONTENTION)
        self.certain = waits & ~others & part.cpu_paths_named(conventions.SYNCHRONISING)
        self.likely = self.certain | part.cpu_paths_named(_MAY_WAIT)
        self.possible = self.likely | (waits & ~others)
        # These wait until a stream is empty, and the others for an event or a fence in the middle of one.
        self.draining = self.certain & ~part.cpu_paths_named("Event|Fence|signal")
        self.for_device = self.certain & part.cpu_paths_named("Device|Ctx|Context|Thread")
        self.asynchronous = part.cpu_paths_named("Async")
        self.copies = part.paths_with("activity", "memory")


def handovers(excerpt: Excerpt, streams: Streams, processes: Ints, edges: Handovers) -> Iterator[Handovers]:
    if len(streams.actors):
        sorts = excerpt.part.shared(WaitingCalls)
        calls = excerpt.on(sorts.possible & excerpt.part.path_timed)
        calls = calls.take(_are_unexplained(excerpt, sorts, calls, edges))
        yield _of_waits(excerpt, sorts, streams, calls, processes[excerpt.part.path_contexts[calls.path]])
        yield _of_launches(sorts, streams)


def _are_unexplained(excerpt: Excerpt, sorts: WaitingCalls, calls: Zones, edges: Handovers) -> Mask:
    """A call with edges keeps to them. But an edge is missing where its work seems to end after the call."""
    last = Keyed(edges.target, edges.resumed_ns).last(calls.actor, calls.end_ns)
    explained_ns = np.maximum(at(edges.resumed_ns, last, EARLIEST), calls.start_ns)
    may_lack_one = sorts.for_device[calls.path] | (explained_ns == calls.start_ns)
    has_edges = np.isin(calls.id, excerpt.part.store.array("syncs", "target_id"))
    return ~has_edges | (may_lack_one & (calls.end_ns - explained_ns > MOMENT_NS))


def _of_waits(excerpt: Excerpt, sorts: WaitingCalls, streams: Streams, calls: Zones, processes: Ints) -> Handovers:
    """Of two candidates, it takes the first that fits: the last work of a stream, or the last work of all to end."""
    drained, last = _last_of_a_stream(calls, processes, streams), streams.ends.last(processes, calls.end_ns)
    is_certain, is_long = sorts.certain[calls.path], calls.end_ns - calls.start_ns > MOMENT_NS

    def is_prompt(rows: Ints) -> Mask:
        return wakes_for(calls.start_ns, streams.end_of(rows), calls.end_ns)

    takes_drained = (drained >= 0) & (sorts.draining[calls.path] | is_prompt(drained))
    takes_last = is_long & (is_certain | (sorts.likely[calls.path] & is_prompt(last)))
    awaited = np.select([takes_drained, takes_last], [drained, last], -1)
    ends_ns = np.minimum(streams.end_of(awaited), calls.end_ns)
    # A zone that only may be a wait must be doing nothing else at that moment.
    rests = is_certain | (excerpt.state_at(calls.actor, ends_ns - 1).path == calls.path)
    found = Handovers.of(calls.actor, ends_ns, at(streams.actors, awaited), ends_ns, Reason.SYNC)
    return found.take(rests & (ends_ns > calls.start_ns))


def _last_of_a_stream(calls: Zones, processes: Ints, streams: Streams) -> Ints:
    """Of the last work that each stream was given before a call, that which ends nearest to the call's end; or -1."""
    work = streams.work
    found, least_ns = np.full(len(calls.id), -1), np.full(len(calls.id), LATEST)
    slack_ns = (calls.end_ns - calls.start_ns) // _PARTS_OF_WAIT
    for rows in split_by(streams.lanes) if len(calls.id) else ():
        rows = rows[np.argsort(work.end_ns[rows], kind="stable")]
        # Work without a launcher was issued no later than what follows it.
        issued_ns = np.minimum.accumulate(work.launch_start_ns[rows][::-1])[::-1]
        last = at(rows, issued_ns.searchsorted(calls.start_ns, "right") - 1)
        early_ns = calls.end_ns - streams.end_of(last)
        fits = (
            (processes == streams.processes[rows[0]])
            & (streams.end_of(last) > calls.start_ns)
            & (-early_ns <= slack_ns)
        )
        apart_ns = np.where(fits, np.maximum(early_ns, -early_ns * _TIMES_LESS_LIKELY), LATEST)
        found, least_ns = np.where(apart_ns < least_ns, last, found), np.minimum(apart_ns, least_ns)
    return found


def _of_launches(sorts: WaitingCalls, streams: Streams) -> Handovers:
    """A blocking copy waits for its own work, and a launch into a full queue for the next that ends."""
    work = streams.work
    is_long = work.launch_end_ns - work.launch_start_ns > MOMENT_NS
    blocks = sorts.copies[work.path] & (is_long | ~sorts.asynchronous[work.launcher_path])
    blocks &= work.end_ns <= work.launch_end_ns
    awaited = np.where(blocks, np.arange(len(blocks)), -1)
    if len(rows := np.flatnonzero(is_long & ~blocks)):
        firsts = np.unique(work.launcher_id, return_index=True)[1]
        processes, times_ns = streams.processes[rows], work.launch_end_ns[rows]
        issued, done = (
            Keyed(streams.processes[firsts], own_ns[firsts]).count(processes, times_ns)
            for own_ns in (work.launch_start_ns, work.end_ns)
        )
        awaited[rows] = np.where(issued - done >= _FULL_QUEUE, streams.ends.last(processes, times_ns), -1)
    ends_ns = streams.end_of(awaited)
    waited = (work.launcher_id >= 0) & (ends_ns > work.launch_start_ns)
    return Handovers.of(streams.launchers, ends_ns, at(streams.actors, awaited), ends_ns, Reason.SYNC).take(waited)
