"""Which contexts had work on one physical GPU."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import NamedTuple

import numpy as np

from zonestore.analysis.gpu.work import work_paths
from zonestore.model.devices import holds_across_recordings, host_of, hosts_by_device
from zonestore.model.times import EARLIEST, LATEST
from zonestore.native.arrays import unique
from zonestore.query.dataset import Dataset
from zonestore.query.metadata import ContextMetadata
from zonestore.query.part import Part
from zonestore.store.window import Window


class SharedDevice(NamedTuple):
    name: str
    host: str | None
    # The ids of its contexts, by the number of their part.
    contexts: dict[int, list[int]]


class _User(NamedTuple):
    part: int
    id: int
    context: ContextMetadata

    @property
    def recording(self) -> tuple[int, int]:
        return self.part, self.context.recording


def shared_devices(dataset: Dataset) -> list[SharedDevice]:
    """Runs that follow each other on one GPU do not share it, so the time between them is nobody's idle time."""
    users = [
        _User(number, id, context)
        for number, part in enumerate(dataset.handles)
        for id, context in enumerate(part.contexts)
        if context.device
    ]
    candidates = _groups(users, _gpu_key(users, dataset.related_recordings))
    numbers = sorted({user.part for group in candidates for user in group})
    spans = dict(zip(numbers, dataset.each(_spans, among=numbers), strict=True))
    devices, uses = [], Counter[str]()
    for group in candidates:
        for together in _overlapping({one: span for one in group if (span := spans[one.part].get(one.id))}):
            if len(together) > 1:
                uses[name := str(together[0].context.device)] += 1
                devices.append(_device(name if uses[name] == 1 else f"{name} #{uses[name]}", together))
    return devices


def _gpu_key(users: Iterable[_User], related: set[tuple[int, int]]) -> Callable[[_User], Hashable]:
    hosts = hosts_by_device((context.device, context.host) for *_, context in users)

    def key(user: _User) -> Hashable:
        device = str(user.context.device)
        host = host_of(device, user.context.host, hosts)
        holds_across = holds_across_recordings(device, host or None)
        return device, host, None if holds_across and user.recording in related else user.recording

    return key


def _groups(users: Iterable[_User], key: Callable[[_User], Hashable]) -> list[list[_User]]:
    """Those of more than one."""
    groups = defaultdict(list)
    for user in users:
        groups[key(user)].append(user)
    return [group for group in groups.values() if len(group) > 1]


def _overlapping(spans: dict[_User, Window]) -> Iterator[list[_User]]:
    together: list[_User] = []
    reached_ns = EARLIEST
    for user in sorted(spans, key=lambda user: (spans[user].since_ns, spans[user].until_ns)):
        if spans[user].since_ns > reached_ns:
            yield together
            together = []
        together.append(user)
        reached_ns = max(reached_ns, spans[user].until_ns)
    yield together


def _device(name: str, users: list[_User]) -> SharedDevice:
    contexts: dict[int, list[int]] = {}
    for user in sorted(users):
        contexts.setdefault(user.part, []).append(user.id)
    return SharedDevice(name, next(filter(None, (user.context.host for user in users)), None), contexts)


def _spans(part: Part) -> dict[int, Window]:
    """For each context with work, from when to when its recording ran, on the trace's clock."""
    firsts, lasts = (times.copy() for times in part.group_spans_ns)
    recordings = part.store.array("groups", "recording")
    for group in np.flatnonzero(part.store.array("groups", "end_ns") == LATEST).tolist():
        block = part.blocks[group]
        lasts[group] = block.reach_ns + part.shift_ns(block.recording)
    spans = {}
    for id in unique(part.path_contexts[work_paths(part)]).tolist():
        own = recordings == part.store.array("contexts", "recording")[id]
        spans[id] = Window(int(firsts[own].min()), int(lasts[own].max()))
    return spans
