"""Turns records into zones, in the same way whichever of the three outputs they came from."""

import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from zonestore.formats.arguments import arguments_from_columns, blank_as_null
from zonestore.formats.records import Distinct, Labels, Numbers, links_of, nulls_last, times_of, where
from zonestore.formats.rocm import kinds
from zonestore.formats.rocm.further import OTHER_ALLOCATIONS, FurtherRecords
from zonestore.formats.rocm.syncs import Handles
from zonestore.ingest.interface import Ingest
from zonestore.ingest.layer import LayerIngest
from zonestore.ingest.layout import Context, Lane, Nesting, Track
from zonestore.ingest.roles import activities_of, roles_of
from zonestore.model.device_properties import stored_properties
from zonestore.model.devices import by_pci_address
from zonestore.model.zone_event import API, TEXT
from zonestore.native.arrays import Ints, contiguous, to_numpy, unique

SIZES = tuple(f"{size}_size_{axis}" for size in ("grid", "workgroup") for axis in "xyz")

# Intervals that are no zones, by a part of their kind's name. Some writers put them among the calls.
NOT_ZONES = {
    "MEMORY_ALLOCATION": OTHER_ALLOCATIONS,
    "SCRATCH_MEMORY": "scratch memory events",
    "PAGE_MIGRATION": "page migrations",
    "KFD": "driver events",
}

# The other profilers that write rocpd or this CSV, by how they spell their kinds.
_OTHER_PRODUCERS = {"rocprofiler-systems": r"rocm_\w+|host", "rocprofv2": r"\w+_DOMAIN"}

# What all three outputs state of an agent, under these names.
AGENT_NUMBERS = ("domain", "location_id", "gfx_target_version", "cu_count")
# An agent, a stream and a queue. The queue counts only where there is no stream.
_GpuKey = tuple[Hashable, int | None, int | None]


@dataclass(frozen=True)
class Agent:
    type: str
    # Among the agents of its type.
    index: int
    product: str | None = None
    pci_address: str | None = None
    properties: str | None = None

    @property
    def device(self) -> str:
        return self.pci_address or f"{self.type} {self.index}"

    def __str__(self) -> str:
        return f"{self.type} {self.index}" + (f" ({self.product})" if self.product else "")


@dataclass(frozen=True)
class Names:
    """Columns of text that hold each value once, and for each record its row in them."""

    codes: Ints
    name: pa.Array
    # Only for calls. The name of a call is its operation, unless it has a message.
    kind: pa.Array | None = None
    message: pa.Array | None = None
    status: pa.Array | None = None


class RocprofRun:
    def __init__(self, ingest: Ingest) -> None:
        self.ingest = ingest
        self.call_labels = Labels(ingest)
        self.kernel_labels = Labels(ingest, leaf=True)
        self.copy_labels = Labels(ingest, leaf=True)
        # For each kind that has calls, their operations unless those are built in.
        self._called: defaultdict[str, set[str]] = defaultdict(set)
        self._processes: list[Process] = []
        # By label. An agent's name may come after its allocations.
        self._pools: list[tuple[Process, Hashable]] = []

    def process(self, pid: int | None = None) -> "Process":
        self._processes.append(Process(self, len(self._processes), pid))
        return self._processes[-1]

    def pool(self, process: "Process", key: tuple[Hashable]) -> int:
        """A new label, for the memory of an agent."""
        self._pools.append((process, *key))
        return len(self._pools) - 1

    def note_calls(self, api_kinds: pa.Array, operations: pa.Array) -> None:
        wanted = pc.if_else(pc.is_in(api_kinds, pa.array(kinds.OPEN_ENDED, TEXT)), operations, None)
        for kind, operation in Distinct(pa.table({"kind": api_kinds, "name": wanted}), "kind", "name").tuples():
            if kind is not None:
                self._called[kind].update(filter(None, [operation]))

    def finish(self) -> None:
        others = (
            name for name, kind in _OTHER_PRODUCERS.items() if any(re.fullmatch(kind, one) for one in self._called)
        )
        self.ingest.producer = next(others, "rocprofv3")
        for process in self._processes:
            process.place()
        if self._pools:
            self.ingest.allocations.add_labels([_pool_name(process.agent(id), id) for process, id in self._pools])
        for numbering, names in self.release().items():
            if not self.ingest.kinds[numbering]:
                self.ingest.kinds[numbering] = kinds.built_in(names, self._called)

    def release(self) -> dict[str, tuple[str, ...]]:
        """The kinds of the release that wrote the records. ROCm 6 has no streams, and plain HIP and marker kinds."""
        streams = {stream is not None for process in self._processes for _, stream, _ in process.gpu_lanes}
        is_new = True in streams or self._called.keys() - kinds.ROCM_6["buffer"]
        is_old = False in streams or self._called.keys() & {"HIP_RUNTIME_API", "MARKER_CORE_API"}
        return kinds.ROCM_6 if is_old and not is_new else kinds.ROCM_7


class Process:
    """Takes tables of records with `start`, `end` and `correlation`. What names its tracks may come last."""

    def __init__(self, recording: RocprofRun, number: int, pid: int | None) -> None:
        self.pid = pid
        self.host: str | None = None
        # Whether it is known which other processes of the recording ran on its machine.
        self.is_located = True
        # All by the ids that the records use.
        self.agents: dict[Hashable, Agent] = {}
        self.threads: dict[int | None, tuple[int, str]] = {}
        self.stream_names: dict[int, str] = {}
        self.gpu_lanes: dict[_GpuKey, Lane] = {}
        self._cpu_lanes: dict[tuple[int | None], Lane] = {}
        self._recording = recording
        self._ingest = recording.ingest
        self.number = number
        self.further = FurtherRecords(self._ingest, number, partial(recording.pool, self))
        self._cpu_lane_ids = Numbers(self._cpu_lane)
        self._gpu_lane_ids = Numbers(self._gpu_lane)
        self._handles = Handles(self._ingest.syncs, number)

    def add_calls(self, calls: pa.Table, names: Names) -> None:
        """API calls and ROCTx ranges, with `thread` and perhaps `args`."""
        nothing = pa.nulls(len(names.name), TEXT)
        kind = nothing if names.kind is None else names.kind
        message = nothing if names.message is None else blank_as_null(names.message)
        self._recording.note_calls(kind, names.name)
        if "args" in calls.column_names:
            links = links_of(self.number, calls["correlation"])
            self._handles.add(links, names.name, names.codes, contiguous(calls["args"]))
        shown = pc.coalesce(message, names.name, kind).fill_null("")
        kept = np.ones(len(calls), bool)
        for part, type in NOT_ZONES.items():
            if (matches := to_numpy(pc.starts_with(kind, part))).any():
                self._ingest.report.skip(type, matches[names.codes].sum())
                kept &= ~matches[names.codes]
        if (instants := kept & to_numpy(pc.equal(calls["start"], calls["end"]))).any():
            self.further.add_marks(calls.filter(instants), shown, kind, names.codes[instants])
        calls, codes = where(calls, kept & ~instants), names.codes[kept & ~instants]
        # The messages of marks may never repeat, so they get no labels.
        used, labels = unique(codes), np.zeros(len(shown), np.int32)
        labels[used] = self._recording.call_labels.ids(
            shown.take(used),
            category=kind.take(used),
            role=pc.if_else(message.is_null(), roles_of(names.name), "work").fill_null("work").take(used),
            api_kind=kind.take(used),
            operation=names.name.take(used),
            status=(nothing if names.status is None else names.status).take(used),
        )
        self._ingest.add_zones(
            self._cpu_lane_ids.of(calls, "thread"),
            labels[codes],
            *times_of(calls),
            link=links_of(self.number, calls["correlation"]),
            # Ids are drawn on entry, so of two calls with equal times the outer has the lower one.
            order=to_numpy(calls["correlation"]),
            args=calls["args"] if "args" in calls.column_names else None,
        )

    def add_kernels(self, kernels: pa.Table, names: Names) -> None:
        """Dispatches, with `agent`, `stream`, `queue`, and perhaps the `SIZES` and a `range` that renames them."""
        labels = self._recording.kernel_labels.ids(
            kernel_names(names.name),
            activity=activities_of(names.name),
            category="KERNEL_DISPATCH",
            api_kind="KERNEL_DISPATCH",
            operation="KERNEL_DISPATCH_COMPLETE",
        )
        self._add_gpu(kernels, labels[names.codes], arguments_from_columns(kernels, (*SIZES, "queue", "range")))

    def add_copies(self, copies: pa.Table, names: Names) -> None:
        """Copies, with the agents `source` and `destination`, `stream`, and perhaps `bytes`."""
        labels = self._recording.copy_labels.ids(
            names.name, activity="memory", category="MEMORY_COPY", api_kind="MEMORY_COPY", operation=names.name
        )
        to_host = to_numpy(pc.ends_with(names.name, "DEVICE_TO_HOST"))[names.codes]
        copies = copies.append_column("agent", pc.if_else(to_host, copies["source"], copies["destination"]))
        copies = copies.append_column("queue", pa.nulls(len(copies), pa.int64()))
        self._add_gpu(copies, labels[names.codes], arguments_from_columns(copies, ["bytes"]))

    def _add_gpu(self, records: pa.Table, labels: Ints, args: pa.Array | None) -> None:
        self._ingest.add_zones(
            self._gpu_lane_ids.of(records, "agent", "stream", "queue"),
            labels,
            *times_of(records),
            link=links_of(self.number, records["correlation"]),
            correlation_id=records["correlation"],
            args=args,
        )

    def _cpu_lane(self, key: tuple[int | None]) -> int:
        self._cpu_lanes[key] = self._ingest.lane()
        return self._cpu_lanes[key].id

    def _gpu_lane(self, key: _GpuKey) -> int:
        agent, stream, queue = key
        key = agent, stream, queue if stream is None else None
        if key not in self.gpu_lanes:
            self.gpu_lanes[key] = self._ingest.lane(nesting=Nesting.DETACHED)
        return self.gpu_lanes[key].id

    def agent(self, id: Hashable) -> Agent | None:
        """CSV may name an agent `GPU 0` where no file lists it."""
        if id not in self.agents and (match := re.fullmatch(r"([CG]PU) *([0-9]{1,9})", str(id).upper())):
            return Agent(match[1], int(match[2]))
        return self.agents.get(id)

    def place(self) -> None:
        ingest = self._ingest
        process = "process" if self.pid is None else f"process {self.pid}"
        hosts: list[Context] = []
        devices: dict[Hashable, Context] = {}

        def host(layer: LayerIngest) -> Context:
            if not hosts:
                hosts.append(layer.context(process, "cpu", extensions=API if layer is ingest else (), host=self.host))
            return hosts[0]

        def thread(layer: LayerIngest, key: tuple[int | None]) -> Track:
            if key[0] is None and layer is not ingest:
                return layer.track(host(layer), "process")
            tid, name = self.threads.get(key[0], (key[0] or 0, ""))
            return layer.track(host(layer), name or f"thread {tid}", str(tid))

        def device(agent: Hashable, layer: LayerIngest = ingest) -> Context:
            if agent not in devices:
                known = self.agent(agent)
                name = str(known or ("GPU" if agent is None else f"agent {agent}"))
                devices[agent] = layer.context(
                    name if self.pid is None else f"{name}, {process}",
                    "gpu",
                    extensions=API if layer is ingest else (),
                    api="HIP",
                    host=self.host,
                    device=known.device if known and self.is_located else None,
                    device_properties=known.properties if known else None,
                )
            return devices[agent]

        for key in sorted(self._cpu_lanes, key=nulls_last):
            self._cpu_lanes[key].track = thread(ingest, key)
        for agent, stream, queue in sorted(self.gpu_lanes, key=nulls_last):
            if stream is not None:
                track = ingest.track(device(agent), self.stream_names.get(stream, f"stream {stream}"), str(stream))
            elif queue is not None:
                track = ingest.track(device(agent), f"queue {queue}", str(queue))
            else:
                track = ingest.track(device(agent), "copies")
            lane = self.gpu_lanes[agent, stream, queue]
            lane.track = track
            ingest.syncs.place(lane.id, lane.id, track.context.id)
        if len({agent for agent, _, _ in self.gpu_lanes}) > 1:
            self._handles.doubt_default_stream()
        self.further.lanes.place(self._cpu_lanes, thread)
        self.further.place_series(lambda id: host(ingest.counters) if id is None else device(id, ingest.counters))


def kernel_names(symbols: pa.Array) -> pa.Array:
    return pc.replace_substring_regex(symbols, r"(?: \[clone \.kd\]|\.kd)$", "")


def _pool_name(agent: Agent | None, id: Hashable) -> str:
    return f"{agent.type} {agent.index}" if agent else "memory" if id is None else f"agent {id}"


def numbered_agents(agents: list[tuple[Hashable, str, str | None, Mapping[str, Any]]]) -> dict[Hashable, Agent]:
    """From each agent's id, type, product and `AGENT_NUMBERS`, in the order of their logical node ids."""
    counts: Counter[str] = Counter()
    numbered = {}
    for id, type, product, numbers in agents:
        numbered[id] = described_agent(type, counts[type], product, numbers)
        counts[type] += 1
    return numbered


def described_agent(type: str, index: int, product: str | None, numbers: Mapping[str, Any]) -> Agent:
    # 90402 is gfx942.
    major, minor = divmod((numbers["gfx_target_version"] or 0) // 100, 100)
    stated = stored_properties(name=product, compute_capability=f"{major}.{minor}", multiprocessors=numbers["cu_count"])
    return Agent(type, index, product, _pci_address(numbers), stated)


def _pci_address(agent: Mapping[str, Any]) -> str | None:
    """The driver's `location_id` holds the bus, device and function. It gives each partition of a GPU a function."""
    if not (location := agent["location_id"]):
        return None
    return by_pci_address(f"{agent['domain'] or 0:x}:{location >> 8:x}:{location >> 3 & 0x1F:x}.{location & 7}")
