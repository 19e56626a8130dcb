"""The GPU work that a thread waited for, where no edge says so. Most traces have none for most waits."""

from collections.abc import Iterator

import numpy as np

from zonestore.analysis.critical.excerpt import Excerpt, Keyed, Zones
from zonestore.analysis.critical.handovers import PROMPT_NS, Handovers, Reason
from zonestore.analysis.critical.streams import Streams
from zonestore.model import conventions
from zonestore.model.times import EARLIEST, LATEST
from zonestore.native.arrays import Ints, split_by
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
        self.asynchronous = part.cpu_paths_named("Async")
        self.copies = part.paths_with("activity", "memory")


def handovers(excerpt: Excerpt, streams: Streams, processes: Ints, stated: Handovers) -> Iterator[Handovers]:
    if len(streams.actors):
        sorts = excerpt.part.shared(WaitingCalls)
        yield _of_waits(excerpt, sorts, streams, processes, stated)
        yield _of_launches(excerpt, sorts, streams)


def _of_waits(excerpt: Excerpt, sorts: WaitingCalls, streams: Streams, processes: Ints, stated: Handovers) -> Handovers:
    """A call with edges keeps to them, unless they leave much of it unexplained."""
    part = excerpt.part
    calls = excerpt.on(sorts.possible & part.path_timed)
    processes = processes[part.path_contexts[calls.path]]
    known = Keyed(stated.target, stated.resumed_ns).last(calls.actor, calls.end_ns)
    is_long = calls.end_ns - np.maximum(calls.start_ns, np.append(stated.resumed_ns, EARLIEST)[known]) > PROMPT_NS
    is_open = is_long | ~np.isin(calls.id, part.store.array("syncs", "target_id"))

    drained, is_certain = _last_of_a_stream(calls, processes, streams), sorts.certain[calls.path]
    is_prompt = calls.end_ns - streams.end_of(drained) <= PROMPT_NS
    awaited = np.where(is_open & (is_certain | is_prompt), drained, -1)
    # A wait for an event or a fence ends with work in the middle of a stream.
    last = streams.ends.last(processes, calls.end_ns)
    is_event = is_long & ~is_prompt & sorts.likely[calls.path] & (calls.end_ns - streams.end_of(last) <= PROMPT_NS)
    awaited = np.where(is_event, last, awaited)
    ends_ns = np.minimum(streams.end_of(awaited), calls.end_ns)
    # Any other zone must be doing nothing else at that moment.
    rests = is_certain | (excerpt.state_at(calls.actor, ends_ns - 1).path == calls.path)
    found = Handovers.of(calls.actor, ends_ns, streams.actors[awaited], ends_ns, Reason.SYNC)
    return found.take((awaited >= 0) & rests)


def _last_of_a_stream(calls: Zones, processes: Ints, streams: Streams) -> Ints:
    """Of the last work that each stream was given before a call, that which ends nearest to the call's end; or -1."""
    work = streams.work
    found, least_ns = np.full(len(calls.id), -1), np.full(len(calls.id), LATEST)
    slack_ns = (calls.end_ns - calls.start_ns) // _PARTS_OF_WAIT
    for rows in split_by(streams.lanes) if len(calls.id) else ():
        rows = rows[np.argsort(work.end_ns[rows], kind="stable")]
        # Work without a launcher was issued no later than what follows it.
        issued_ns = np.minimum.accumulate(work.launch_start_ns[rows][::-1])[::-1]
        last = np.append(rows, -1)[issued_ns.searchsorted(calls.start_ns, "right") - 1]
        early_ns = calls.end_ns - streams.end_of(last)
        fits = (
            (processes == streams.processes[rows[0]])
            & (streams.end_of(last) > calls.start_ns)
            & (-early_ns <= slack_ns)
        )
        apart_ns = np.where(fits, np.maximum(early_ns, -early_ns * _TIMES_LESS_LIKELY), LATEST)
        found, least_ns = np.where(apart_ns < least_ns, last, found), np.minimum(apart_ns, least_ns)
    return found


def _of_launches(excerpt: Excerpt, sorts: WaitingCalls, streams: Streams) -> Handovers:
    """A blocking copy waits for its own work, and a launch into a full queue for the next that ends."""
    work = streams.work
    is_long = work.launch_end_ns - work.launch_start_ns > PROMPT_NS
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
    ends_ns, callers = streams.end_of(awaited), excerpt.actors.of(work.launcher_id, work.launcher_path)
    waited = (work.launcher_id >= 0) & (ends_ns > work.launch_start_ns)
    return Handovers.of(callers, ends_ns, streams.actors[awaited], ends_ns, Reason.SYNC).take(waited)
