"""Threads that work for another while it rests: those of PyTorch's autograd, and those that communicate."""

from collections.abc import Iterator

import numpy as np

from zonestore.analysis.critical.excerpt import Excerpt
from zonestore.analysis.critical.handovers import NOBODY, Handovers, Reason
from zonestore.analysis.critical.latencies import MOMENT_NS, wakes_for
from zonestore.analysis.critical.lookups import Keyed
from zonestore.analysis.ranks.waits import Waits
from zonestore.native.arrays import group_rows
from zonestore.query.autograd import Autograd


def of_autograd(excerpt: Excerpt) -> Iterator[Handovers]:
    """The caller of `backward` waits for each node. So the pauses between the nodes are its own time."""
    part, autograd, lanes = excerpt.part, excerpt.part.shared(Autograd), excerpt.actors.lanes
    if not autograd.thread_paths.any():
        return
    nodes = excerpt.on(autograd.thread_paths & excerpt.actors.outermost & part.path_timed)
    callers, best = np.full(len(nodes.id), NOBODY), np.zeros(len(nodes.id), np.int64)
    scores = autograd.caller_scores
    for example in np.flatnonzero(autograd.caller_paths)[group_rows([lanes[autograd.caller_paths]])[1]]:
        thread = np.full(len(nodes.id), lanes[example])
        state = excerpt.state_at(thread, nodes.start_ns // 2 + nodes.end_ns // 2)
        rests = (part.path_contexts[nodes.path] == part.path_contexts[example]) & (state.since_ns <= nodes.start_ns)
        score = np.where(state.path >= 0, scores[state.path], scores[lanes == lanes[example]].min()) * rests
        callers, best = np.where(score > best, thread, callers), np.maximum(score, best)
    yield Handovers.of(callers, nodes.end_ns, nodes.actor, nodes.end_ns, Reason.FLOW).take(best > 0)
    yield Handovers.of(nodes.actor, nodes.start_ns, callers, nodes.start_ns, Reason.FLOW).take(best > 0)


def of_communication(excerpt: Excerpt) -> Iterator[Handovers]:
    """Gloo runs a collective on a thread of its own. A short zone shows who began it, and none who waits for it."""
    part, waits = excerpt.part, excerpt.part.shared(Waits)
    if not waits.blocking.any():
        return
    calls = excerpt.on(waits.blocking & excerpt.actors.outermost & waits.on_threads_of_their_own())
    orders = excerpt.on(waits.starting & excerpt.actors.on_thread)
    processes = part.path_contexts[calls.path]
    last = Keyed(part.path_contexts[orders.path], orders.start_ns).last(processes, calls.start_ns)
    calls, orders = calls.take(last >= 0), orders.take(last[last >= 0])
    begun = Handovers.of(calls.actor, calls.start_ns, orders.actor, orders.end_ns, Reason.FLOW)
    yield begun.take(begun.released_ns >= excerpt.state_at(calls.actor, calls.start_ns - 1).since_ns)

    state = excerpt.state_at(orders.actor, calls.end_ns - 1)
    computes = np.append(part.cpu_paths_named("^aten::"), False)[state.path]
    waited = (state.since_ns + MOMENT_NS <= calls.end_ns) & wakes_for(state.since_ns, calls.end_ns, state.until_ns)
    yield Handovers.of(orders.actor, calls.end_ns, calls.actor, calls.end_ns, Reason.FLOW).take(waited & ~computes)
