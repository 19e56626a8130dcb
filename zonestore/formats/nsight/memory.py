"""The blocks that CUDA allocates, on a GPU or on the host."""

from contextlib import closing

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from zonestore.formats.arguments import arguments_from_columns, blank_as_null
from zonestore.formats.callers import Callers
from zonestore.formats.nsight.export import Export
from zonestore.formats.nsight.stacks import Stacks
from zonestore.formats.records import Numbers, links_of
from zonestore.model.layers import ALLOCATIONS
from zonestore.native.arrays import contiguous, to_numpy

MEMORY_EVENTS = "CUDA_GPU_MEMORY_USAGE_EVENTS"

_CALLS = "CUPTI_ACTIVITY_KIND_RUNTIME"
_ALLOCATES, _FREES = 0, 1
# By `memKind`.
_POOLS = {
    0: "pageable host",
    1: "pinned host",
    2: "GPU {}",
    3: "GPU {} arrays",
    4: "GPU {} managed",
    5: "GPU {} static",
    6: "GPU {} managed static",
}
_OTHER_POOL = "GPU {} other"


def read_memory(export: Export) -> None:
    if not export.has(
        MEMORY_EVENTS, "start", "globalPid", "deviceId", "address", "bytes", "memKind", "memoryOperationType"
    ):
        return
    with closing(Callers(export.ingest.budget, "thread", "callchainId")) as callers:
        blocks = _Blocks(export)
        columns = {
            **{"start": "start", "owner": "coalesce(globalPid, 0)", "device": "deviceId", "kind": "memKind"},
            **{"address": "address", "bytes": "bytes", "operation": "memoryOperationType"},
            **export.database.optional(MEMORY_EVENTS, "correlationId"),
        }
        rest = f"WHERE start NOT NULL AND address AND memoryOperationType IN ({_ALLOCATES}, {_FREES})"
        for events in export.batches(MEMORY_EVENTS, rest, columns, export.database.optional(MEMORY_EVENTS, "name")):
            callers.add_records(links_of(export.tracks.processes(events), events["correlationId"]), events)
        if export.has(_CALLS, "globalTid", "correlationId"):
            columns = {"owner": "coalesce(globalTid, 0)"} | export.database.optional(
                _CALLS, "correlationId", "callchainId"
            )
            for calls in export.database.batches(_CALLS, columns):
                links = links_of(export.tracks.processes(calls), calls["correlationId"])
                callers.add_calls(links, calls.append_column("thread", calls["owner"]))
        for events in callers.records():
            blocks.add(events)


class _Blocks:
    def __init__(self, export: Export) -> None:
        self._export = export
        self._layer = export.ingest.allocations
        self._stacks = Stacks(export, "CUDA_CALLCHAINS", self._layer)
        self._pools = Numbers(self._pool)
        self._labels: dict[tuple[int, str], int] = {}

    def add(self, events: pa.Table) -> None:
        tracks, is_free = self._export.tracks, to_numpy(events["operation"]) == _FREES
        # A static variable is allocated by no call, and lies on the process itself.
        threads = pa.table({"owner": pc.coalesce(events["thread"], events["owner"])})
        variables = pa.table({"name": blank_as_null(self._export.ingest.text(contiguous(events["name"])))})
        self._layer.add_events(
            tracks.beside(ALLOCATIONS, threads),
            self._pools.of(events, "owner", "kind", "device"),
            events["start"],
            to_numpy(events["address"]).view(np.uint64),
            is_free,
            # A process has one address space for all its GPUs, and may free a block while it uses another GPU.
            space=tracks.processes(events).astype(np.int64) << 8 | to_numpy(events["kind"]) & 0xFF,
            bytes=events["bytes"],
            caller=self._stacks.of(pc.if_else(is_free, None, events["callchainId"])),
            args=arguments_from_columns(variables, ["name"]),
            order=events["order"],
        )

    def _pool(self, key: tuple[int, int, int]) -> int:
        owner, kind, device = key
        name = _POOLS.get(kind, _OTHER_POOL).format(device)
        if (owner, name) not in self._labels:
            self._labels[owner, name] = self._layer.add_labels(name)
        return self._labels[owner, name]
