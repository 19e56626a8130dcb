"""CUPTI's records of synchronisation, as Kineto writes them: zones whose `pid` is a GPU, and whose `tid` a stream."""

from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from zonestore.formats.chrome.arguments import Arguments, by_distinct
from zonestore.formats.chrome.threads import Side, Threads
from zonestore.ingest.interface import Ingest
from zonestore.native.arrays import Ints, Mask, to_arrow, to_numpy


class Waits:
    def __init__(self, ingest: Ingest, threads: Threads) -> None:
        self._ingest = ingest
        self._threads = threads
        # By `pid` and `tid`. A whole GPU has no `tid`.
        self._numbers: dict[tuple[str, str | None], int] = {}

    def add(self, calls: Ints, threads: Ints, args: pa.Array, link_of: Callable[[Ints], Ints]) -> None:
        """`link_of` makes a link of a correlation id for each record."""
        arguments, syncs = Arguments(args), self._ingest.syncs
        kinds = arguments.json("cuda_sync_kind")

        def of_kind(kind: str) -> Mask:
            return to_numpy(pc.equal(kinds, f'"{kind}"'))

        own = self._streams(threads, arguments.integer("stream"))
        if (rows := of_kind("Context Sync")).any():
            syncs.wait_for_device(calls[rows], by_distinct(self._number, threads[rows]))
        if (rows := of_kind("Stream Sync")).any():
            syncs.wait_for_stream(calls[rows], own.filter(rows), calls[rows])
        # Kineto finds only the events that were recorded on the same GPU, and writes -1 for any other.
        awaited = self._streams(threads, arguments.integer("wait_on_stream"))
        ids = to_numpy(arguments.integer("wait_on_cuda_event_record_corr_id"), -1)
        records = to_arrow(link_of(ids), ids >= 0)
        if (rows := of_kind("Event Sync")).any():
            syncs.wait_for_stream(calls[rows], awaited.filter(rows), records.filter(rows))
        if (rows := of_kind("Stream Wait Event") & to_numpy(own.is_valid())).any():
            syncs.wait_for_stream(calls[rows], awaited.filter(rows), records.filter(rows), own.filter(rows))

    def place_streams(self) -> None:
        syncs = self._ingest.syncs
        for thread, lane in self._threads.lanes_on(Side.DEVICE).items():
            syncs.place(lane.id, self._number(thread, self._threads.all[thread].tid), self._number(thread))

    def _streams(self, threads: Ints, ids: pa.Array) -> pa.Array:
        return to_arrow(by_distinct(self._number, threads, ids).astype(np.int64), to_numpy(ids, -1) >= 0)

    def _number(self, thread: int, stream: int | str | None = None) -> int:
        key = self._threads.all[thread].process.pid, None if stream is None else str(stream)
        return self._numbers.setdefault(key, len(self._numbers))
