"""The processes, threads, devices and streams of an export."""

import re
from functools import cache, cached_property
from itertools import count
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from zonestore.formats.nsight.target import Gpu, epoch_of, gpus_of, host_of, listed_gpus
from zonestore.formats.records import Numbers, nulls_last
from zonestore.formats.sqlite import Database
from zonestore.formats.thread_lanes import ThreadLanes
from zonestore.ingest.interface import Ingest
from zonestore.ingest.layer import LayerIngest
from zonestore.ingest.layout import Context, Lane, Nesting, Track
from zonestore.ingest.series import Series
from zonestore.model.zone_event import API
from zonestore.native.arrays import Ints

# A global id holds the thread in its lowest bits, then the process, then the machine.
_ID_BITS = 24
_ID_MASK = (1 << _ID_BITS) - 1
THREAD_BITS, PROCESS_BITS = _ID_MASK, _ID_MASK << _ID_BITS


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
        self._further = ThreadLanes[tuple[int]](ingest)
        self._series: list[tuple[Series, int]] = []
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

    def beside(self, layer: str, records: pa.Table) -> Ints:
        """The lanes of the column `owner` in a further layer. An owner without a thread stands for its process."""
        return self._further.of(layer, records, "owner")

    def add_series(self, series: Series, owner: int) -> None:
        """A counter of a process."""
        self._series.append((series, process_of(owner)))

    def whole_gpu(self, id: int) -> Context:
        """For the counters of a GPU, which all processes share."""
        gpu = listed_gpus(self._database).get(id, Gpu(f"GPU {id}"))
        return self._ingest.counters.context(gpu.name(id), "gpu", api="CUDA", device=gpu.device, **self._facts)

    def place(self) -> None:
        ingest, database = self._ingest, self._database
        programs = self._names("PROCESSES", f"globalPid >> {_ID_BITS}", "name")
        gpus = gpus_of(database, {(process_of(owner) & _ID_MASK, id) for owner, id, _ in self._stream_lanes})
        threads = self._names("ThreadNames", "globalTid", "(SELECT value FROM StringIds WHERE id = nameId)")
        threads |= self.thread_names
        processes: dict[int, Context] = {}

        def process(layer: LayerIngest, id: int) -> Context:
            if id not in processes:
                # Only the program's base name: its path and its arguments are private.
                program = re.split(r"[/\\]", programs.get(id, "process").partition(" -")[0])[-1].partition(" ")[0]
                name = f"{program} {id & _ID_MASK}" if id or layer is ingest else "Nsight Systems"
                processes[id] = layer.context(name, "cpu", extensions=API if layer is ingest else (), **self._facts)
            return processes[id]

        def thread(layer: LayerIngest, id: int, is_async: bool = False) -> Track:
            context, tid = process(layer, process_of(id)), id & _ID_MASK
            if not tid and layer is not ingest:
                return layer.track(context, "process")
            return layer.track(context, threads.get(id, f"thread {tid}") + " (async)" * is_async, str(tid))

        @cache
        def device(process_id: int, id: int) -> Context:
            gpu = gpus[process_id & _ID_MASK, id]
            name = f"{gpu.name(id)}, process {process_id & _ID_MASK}"
            return ingest.context(
                name, "gpu", api="CUDA", device=gpu.device, device_properties=gpu.properties, **self._facts
            )

        for key in sorted(self._thread_lanes):
            self._thread_lanes[key].track = thread(ingest, *key)
        for owner, device_id, stream in sorted(self._stream_lanes, key=nulls_last):
            track = ingest.track(device(process_of(owner), device_id), f"stream {stream}", str(stream))
            self._stream_lanes[owner, device_id, stream].track = track

        zones = {(owner,): lane for (owner, is_async), lane in self._thread_lanes.items() if not is_async}
        self._further.place(zones, lambda layer, key: thread(layer, *key))
        for series, process_id in self._series:
            ingest.counters.place(series, process(ingest.counters, process_id))

    @cached_property
    def _facts(self) -> dict[str, Any]:
        return {"host": host_of(self._database), "epoch_ns": epoch_of(self._database)}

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
