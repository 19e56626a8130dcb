"""CUPTI's records of what a call waited for, and of the events that were recorded.

Streams and contexts are numbered within their process. A record's `deviceId` is of no use: it can be 0 for any GPU.
Nor is its `syncType`, which older exports number otherwise. Which of a stream and an event it names tells as much.
"""

import numpy as np
import pyarrow as pa

from zonestore.formats.nsight.tracks import Tracks
from zonestore.formats.records import links_of, where
from zonestore.formats.sqlite import Columns, Database
from zonestore.ingest.interface import Ingest
from zonestore.native._hashing import hash_rows
from zonestore.native.arrays import Ints, group_rows, to_arrow, to_numpy

_WAITS, _EVENTS = "CUPTI_ACTIVITY_KIND_SYNCHRONIZATION", "CUPTI_ACTIVITY_KIND_CUDA_EVENT"
SYNC_TABLES = _WAITS, _EVENTS
_COLUMNS = ("globalPid", "correlationId", "contextId", "streamId", "eventId", "eventSyncId")
_NO_ID = 0xFFFFFFFF


class SyncReader:
    def __init__(self, database: Database, ingest: Ingest, tracks: Tracks) -> None:
        self._database = database
        self._report = ingest.report
        self._syncs = ingest.syncs
        self._tracks = tracks
        self._knows_contexts = True

    def columns_of_work(self, table: str) -> Columns:
        """Only the records need a stream's context."""
        return self._database.optional(table, "contextId") if _WAITS in self._database.relations else {}

    def place(self, work: pa.Table, lanes: Ints) -> None:
        """Takes work with `owner`, `stream`, `device` and the `columns_of_work`."""
        _, firsts = group_rows([lanes])
        work = work.take(firsts)
        stated = work["contextId"] if "contextId" in work.column_names else pa.nulls(len(work), pa.int64())
        processes = self._tracks.processes(work)
        self._knows_contexts &= not stated.null_count
        contexts = np.where(to_numpy(stated.is_valid()), to_numpy(stated), ~to_numpy(work["device"]))
        places = lanes[firsts], hash_rows(processes, to_numpy(work["stream"])), hash_rows(processes, contexts)
        for lane, stream, context in zip(*(column.tolist() for column in places), strict=True):
            self._syncs.place(lane, stream, context)

    def read(self) -> None:
        """Once all work is placed."""
        for table in (table for table in SYNC_TABLES if table in self._database.relations):
            for rows in self._database.batches(table, self._database.optional(table, *_COLUMNS)):
                whole = where(rows, to_numpy(rows["streamId"].is_valid()) & to_numpy(rows["eventId"].is_valid()))
                self._report.skip("synchronisation records", len(rows) - len(whole))
                if len(whole):
                    (self._add_waits if table == _WAITS else self._add_events)(self._keyed(whole))

    def _keyed(self, rows: pa.Table) -> pa.Table:
        processes = self._tracks.processes(pa.table({"owner": rows["globalPid"].fill_null(0)}))

        def key(name: str, *more: Ints) -> pa.Array:
            ids = to_numpy(rows[name], _NO_ID)
            return to_arrow(hash_rows(processes, ids, *more), ids != _NO_ID)

        # Newer exports also number each recording of an event, so that a lost one is not taken for the one before.
        keys = {"event": key("eventId", to_numpy(rows["eventSyncId"])), "stream": key("streamId")}
        keys |= {"context": key("contextId"), "call": links_of(processes, rows["correlationId"])}
        return pa.table(keys)

    def _add_events(self, events: pa.Table) -> None:
        self._syncs.record_event(events["call"], events["event"], events["stream"])

    def _add_waits(self, waits: pa.Table) -> None:
        has_event, has_stream = (to_numpy(waits[name].is_valid()) for name in ("event", "stream"))
        events, streams, contexts = map(waits.filter, (has_event, ~has_event & has_stream, ~has_event & ~has_stream))
        self._syncs.wait_for_event(events["call"], events["event"], waiter=events["stream"])
        self._syncs.wait_for_stream(streams["call"], streams["stream"], streams["call"])
        self._syncs.wait_for_device(contexts["call"], contexts["context"] if self._knows_contexts else None)
