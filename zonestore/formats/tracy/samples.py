"""A capture's samples. Each thread lists those taken as it stopped running, and then all of them."""

from contextlib import ExitStack

import numpy as np

from zonestore.formats.tracy import layout as wire
from zonestore.formats.tracy._body import Body
from zonestore.formats.tracy.lists import Records, Waiting, timed, uint24
from zonestore.formats.tracy.stacks import Stacks
from zonestore.formats.tracy.threads import Threads
from zonestore.ingest import Ingest
from zonestore.model.layers import SAMPLES
from zonestore.native.arrays import Ints

_SAMPLE = np.dtype([("time", "i8"), ("stack", "i4"), ("is_wait", "?")])
_ROLES = ["work", "wait"]


class Samples:
    def __init__(self, body: Body, layout: wire.Layout, cleanup: ExitStack) -> None:
        self._body = body
        self._has_wait_stacks = layout.has_wait_stacks
        self._samples: Waiting[int] = Waiting(cleanup)

    def read(self, thread: int) -> None:
        body, size = self._body, wire.SAMPLE.itemsize
        waits = [_keys(own) for own in timed(body, wire.SAMPLE, body.count(size) if self._has_wait_stacks else 0)]
        wait_keys = np.sort(np.concatenate(waits)) if waits else None
        for own in timed(body, wire.SAMPLE, body.count(size)):
            samples = np.zeros(len(own), _SAMPLE)
            samples["time"], samples["stack"] = own["time"], uint24(own["stack"])
            if wait_keys is not None:
                keys = _keys(own)
                samples["is_wait"] = wait_keys.take(wait_keys.searchsorted(keys), mode="clip") == keys
            self._samples.add(thread, samples)

    def add(self, ingest: Ingest, stacks: Stacks, threads: Threads) -> None:
        if not self._samples:
            return
        layer = ingest.layer(SAMPLES)
        calls, to_waits = stacks.add_to(layer, (samples["stack"] for _, samples in self._samples), _ROLES)
        # By a stack's number, the labels of its samples in both roles, and their caller.
        labels = np.tile(layer.add_labels(wire.UNKNOWN, role=_ROLES) + np.arange(2, dtype=np.int32), (len(calls), 1))
        callers, is_known = np.full_like(calls, -1), calls >= 0
        innermost, callers[is_known] = layer.calls.split(calls[is_known])
        labels[is_known] = np.column_stack([innermost, innermost + to_waits])
        for thread, samples in self._samples:
            numbers = np.minimum(samples["stack"], len(calls) - 1)
            layer.add_zones(
                threads.lane(SAMPLES, thread),
                labels.take(2 * numbers + samples["is_wait"]),
                samples["time"].copy(),
                0,
                caller=callers.take(numbers),
            )


def _keys(samples: Records) -> Ints:
    """What tells a sample from the thread's others. Where the system cannot give times, they are all 0."""
    return np.where(samples["time"], samples["time"], -uint24(samples["stack"]))
