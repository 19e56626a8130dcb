"""The processes, threads, devices and streams of an export."""

import re
from functools import cache
from itertools import count
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from zonestore.formats.nsight.target import epoch_of, gpus_of, host_of
from zonestore.formats.records import Numbers, nulls_last
from zonestore.formats.sqlite import Database
from zonestore.ingest.interface import Ingest
from zonestore.ingest.layout import Context, Lane, Nesting, Track
from zonestore.model.zone_event import API
from zonestore.native.arrays import Ints

# A global id holds the thread in its lowest bits, then the process, then the machine.
_ID_BITS = 24
_ID_MASK = (1 << _ID_BITS) - 1


def process_of(global_id: int) -> int:
    """The process with its machine."""
    return global_id >> _ID_BITS


class Tracks:
    """Hands out lanes as records ask for them, and names them at the end: the file lists the whole machine."""

    def __init__(self, database: Database, ingest: Ingest) -> None:
        self._database = database
        self._ingest = ingest
        self._thread_lanes: dict[tuple[int, bool], Lane] = {}
        self._stream_lanes: dict[tuple[int, int, int], Lane] = {}
        self._threads = Numbers(self._thread_lane)
        self._streams = Numbers(self._stream_lane)
        serial = count()
        self._processes = Numbers[tuple[int]](lambda _: next(serial))
        # By global thread id, from NVTX.
        self.thread_names: dict[int, str] = {}

    def threads(self, records: pa.Table, detached: pa.Array | None = None) -> Ints:
        """The lanes of the column `owner`. Start/end ranges have a detached lane beside their thread's own."""
        flags = pa.repeat(False, len(records)) if detached is None else detached
        return self._threads.of(pa.table({"owner": records["owner"], "detached": flags}), "owner", "detached")

    def streams(self, records: pa.Table) -> Ints:
        return self._streams.of(records, "owner", "device", "stream")

    def processes(self, records: pa.Table) -> Ints:
        """A small number for the process of each row."""
        return self._processes.of(pa.table({"process": pc.shift_right(records["owner"], _ID_BITS)}), "process")

    def place(self) -> None:
        ingest, database = self._ingest, self._database
        facts: dict[str, Any] = {"host": host_of(database), "epoch_ns": epoch_of(database)}
        programs = self._names("PROCESSES", f"globalPid >> {_ID_BITS}", "name")
        gpus = gpus_of(database, {(process_of(owner) & _ID_MASK, id) for owner, id, _ in self._stream_lanes})
        threads = self._names("ThreadNames", "globalTid", "(SELECT value FROM StringIds WHERE id = nameId)")
        threads |= self.thread_names

        @cache
        def process(id: int) -> Context:
            # Only the program's base name: its path and its arguments are private.
            program = re.split(r"[/\\]", programs.get(id, "process").partition(" -")[0])[-1].partition(" ")[0]
            return ingest.context(f"{program} {id & _ID_MASK}", "cpu", extensions=API, **facts)

        @cache
        def thread(id: int, is_async: bool) -> Track:
            tid = id & _ID_MASK
            name = threads.get(id, f"thread {tid}") + " (async)" * is_async
            return ingest.track(process(process_of(id)), name, str(tid))

        @cache
        def device(process_id: int, id: int) -> Context:
            gpu = gpus[process_id & _ID_MASK, id]
            product = f" ({gpu.product})" if gpu.product else ""
            name = f"GPU {id}{product}, process {process_id & _ID_MASK}"
            return ingest.context(name, "gpu", api="CUDA", device=gpu.device, **facts)

        for key in sorted(self._thread_lanes):
            self._thread_lanes[key].track = thread(*key)
        for owner, device_id, stream in sorted(self._stream_lanes, key=nulls_last):
            track = ingest.track(device(process_of(owner), device_id), f"stream {stream}", str(stream))
            self._stream_lanes[owner, device_id, stream].track = track

    def _thread_lane(self, key: tuple[int, bool]) -> int:
        self._thread_lanes[key] = self._ingest.lane(nesting=Nesting.DETACHED if key[1] else Nesting.CONTAINED)
        return self._thread_lanes[key].id

    def _stream_lane(self, key: tuple[int, int, int]) -> int:
        self._stream_lanes[key] = self._ingest.lane(nesting=Nesting.DETACHED)
        return self._stream_lanes[key].id

    def _names(self, table: str, key: str, name: str) -> dict[int, str]:
        if table not in self._database.relations:
            return {}
        rows = self._database.table(table, {"key": key}, {"name": name})
        pairs = zip(rows["key"].to_pylist(), rows["name"].to_pylist(), strict=True)
        return {key: name.decode(errors="replace") for key, name in pairs if name}
