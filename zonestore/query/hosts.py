"""Which ranks and hosts a selection takes, and whether a window means the same time on all of those hosts."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from zonestore.model.errors import QueryError
from zonestore.model.times import UNIX_TIME_NS
from zonestore.model.zone_event import TEXT
from zonestore.native.arrays import Ints
from zonestore.query.conditions import holds
from zonestore.query.dataset import Dataset
from zonestore.query.frames import frame_set, recordings_of
from zonestore.query.metadata import ContextMetadata
from zonestore.query.part import Part
from zonestore.query.selection import Selection
from zonestore.runtime.notes import note

# The filters that choose whole contexts, with the fact of a context that each tests.
OF_CONTEXT = {"rank": "rank", "host": "host", "source": "source", "context": "name"}

# Its epoch is exact only to the second.
_COARSE_EPOCH = "Tracy"
# The ranks of a job run their steps together. Hosts whose steps lie this share of a step apart have other clocks.
_PARTS_OF_STEP = 4


class _Recording(NamedTuple):
    part: int
    context: ContextMetadata


def chosen_contexts(dataset: Dataset, selection: Selection) -> list[tuple[int, ContextMetadata]]:
    """Each with the number of its part, and with the name and the source that the trace gives it."""
    contexts = []
    for number, (handle, (_, placement)) in enumerate(zip(dataset.handles, dataset.parts.placed, strict=True)):
        for id, context in enumerate(handle.contexts):
            name = placement.context_names[id] if placement.context_names else context.name
            contexts.append((number, context._replace(name=name, source=(placement.sources or ())[id])))
    for condition in selection.conditions:
        if fact := OF_CONTEXT.get(condition.column):
            values = pa.array(
                [getattr(context, fact) for _, context in contexts], pa.int32() if fact == "rank" else TEXT
            )
            contexts = [one for one, taken in zip(contexts, holds(condition, values), strict=True) if taken]
    return contexts


def check_window(dataset: Dataset, selection: Selection) -> None:
    """Refuses a window across hosts whose clocks cannot be related, since it would take other times on each."""
    by_clock: dict[object, _Recording] = {}
    for part, context in chosen_contexts(dataset, selection):
        clock = dataset.set_against.get((part, context.recording), context.host)
        if (
            context.host is not None
            and clock is not None
            and context.recording in dataset.handles[part].metadata.starts_ns
        ):
            by_clock.setdefault(clock, _Recording(part, context))
    if len({context.host for _, context in by_clock.values()}) < 2 or frozenset(by_clock) in dataset.checked_clocks:
        return
    first, *others = recordings = list(by_clock.values())
    parts = sorted({recording.part for recording in recordings})
    steps = dict(zip(parts, dataset.each(_steps, among=parts), strict=True))
    others = [one for one in others if (one.part, one.context.recording) != (first.part, first.context.recording)]
    for other in (one for one in others if one.context.host != first.context.host):
        # The recordings of one file were put on one clock when it was written.
        reasons = [_without_wall_time(dataset, one) for one in (first, other) if other.part != first.part]
        reasons.append(_steps_apart(*(steps[one.part].get(one.context.recording) for one in (first, other))))
        if reason := next(filter(None, reasons), None):
            raise QueryError(
                f"{dataset.name}: a window would select different times on {first.context.host} and "
                f"{other.context.host}: no collective is known to span the two, and {reason}. Choose steps with "
                "--frame or one host with --host, or align the clocks with --align-on or --offset"
            )
    if any(other.part != first.part for other in others):
        note("the hosts are aligned only by their wall clocks, so the window may be inexact; see --align-on")
    dataset.checked_clocks.add(frozenset(by_clock))


def _without_wall_time(dataset: Dataset, recording: _Recording) -> str | None:
    context = recording.context
    if (
        context.epoch_ns is None
        and dataset.handles[recording.part].metadata.starts_ns[context.recording] < UNIX_TIME_NS
    ):
        return f"{context.source} states no wall time"
    return f"{context.source} states its wall time only to the second" if context.producer == _COARSE_EPOCH else None


def _steps(part: Part) -> dict[int, Ints]:
    """For each recording, rows of the numbers, starts and ends of its steps."""
    return {one: np.stack(frame_set(part, one).shifted(part.shift_ns(one))) for one in recordings_of(part)}


def _steps_apart(first: Ints | None, second: Ints | None) -> str | None:
    if first is None or second is None:
        return None
    _, here, there = np.intersect1d(first[0], second[0], return_indices=True)
    if not len(here):
        return None
    apart_ns = int(np.median(np.abs(first[1:, here] - second[1:, there]), axis=1).min())
    is_far = apart_ns * _PARTS_OF_STEP > np.median(first[2, here] - first[1, here])
    return f"their steps lie {apart_ns:,} ns apart" if is_far else None
