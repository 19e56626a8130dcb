"""rocprofv3's JSON: for each process its name tables, then arrays of records that refer to them by number."""

import re
from collections.abc import Callable, Iterator
from contextlib import closing, suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from zonestore.formats.arguments import arguments_from_pairs, blank_as_null
from zonestore.formats.records import Distinct, named, where
from zonestore.formats.rocm import kinds
from zonestore.formats.rocm.further import addresses_of
from zonestore.formats.rocm.json_stream import JsonStream
from zonestore.formats.rocm.recording import (
    AGENT_NUMBERS,
    NOT_ZONES,
    SIZES,
    Names,
    RocprofRun,
    kernel_names,
    numbered_agents,
)
from zonestore.formats.source import Source
from zonestore.model.kinds import Kinds
from zonestore.model.warnings import Problem
from zonestore.model.zone_event import TEXT
from zonestore.native.arrays import Ints, contiguous, group_rows, sums_by, to_numpy
from zonestore.runtime.spill import Spill, Spilled

_ID, _STRING = pa.uint64(), pa.large_binary()
_HANDLE = pa.struct({"handle": _ID})
_SIZE = pa.struct(dict.fromkeys("xyz", _ID))
_RECORD = {
    **dict.fromkeys(("kind", "operation", "start_timestamp", "end_timestamp"), _ID),
    "correlation_id": pa.struct({"internal": _ID}),
}
_CALL = pa.schema(
    {
        **_RECORD,
        "thread_id": _ID,
        "args": pa.list_(pa.struct({"name": _STRING, "value": _STRING})),
        "retval": pa.struct({"hipError_t_retval": pa.int64()}),
    }
)
_DISPATCH_INFO = {
    "agent_id": _HANDLE,
    "queue_id": _HANDLE,
    "kernel_id": _ID,
    "grid_size": _SIZE,
    "workgroup_size": _SIZE,
}
_KERNEL = pa.schema({**_RECORD, "stream_id": _HANDLE, "dispatch_info": pa.struct(_DISPATCH_INFO)})
_COPY = pa.schema({**_RECORD, "stream_id": _HANDLE, "src_agent_id": _HANDLE, "dst_agent_id": _HANDLE, "bytes": _ID})
_ALLOCATION = pa.schema({**_RECORD, "thread_id": _ID, "agent_id": _HANDLE, "address": _STRING, "allocation_size": _ID})
_MEASURED_DISPATCH = pa.schema(
    {
        "dispatch_data": pa.struct({"start_timestamp": _ID, "dispatch_info": pa.struct(_DISPATCH_INFO)}),
        "records": pa.list_(pa.struct({"counter_id": _HANDLE, "value": pa.float64()})),
    }
)
_COUNTER = pa.schema({"id": _HANDLE, "name": _STRING})
_AGENT = pa.schema(
    {"id": _HANDLE, "type": _ID, "name": _STRING, "product_name": _STRING}
    | dict.fromkeys(("logical_node_id", *AGENT_NUMBERS), pa.int64())
)
_SYMBOL_NAMES = ("formatted_kernel_name", "demangled_kernel_name", "kernel_name")
_SYMBOL = pa.schema({"kernel_id": _ID, **dict.fromkeys(_SYMBOL_NAMES, _STRING)})
_KIND = pa.schema({"kind": _STRING, "operations": pa.list_(_STRING)})
_MESSAGE = pa.schema({"key": _ID, "value": _STRING})

# What `Process` calls the members.
_COLUMNS = {
    "start_timestamp": "start",
    "end_timestamp": "end",
    "correlation_id.internal": "correlation",
    "thread_id": "thread",
    "retval.hipError_t_retval": "status",
    "stream_id.handle": "stream",
    "src_agent_id.handle": "source",
    "dst_agent_id.handle": "destination",
    "agent_id.handle": "agent",
    "allocation_size": "bytes",
    "dispatch_info.agent_id.handle": "agent",
    "dispatch_info.queue_id.handle": "queue",
    "dispatch_info.kernel_id": "kernel",
    **{f"dispatch_info.{size[:-2]}.{size[-1]}": size for size in SIZES},
}
_AGENT_TYPES = {1: "CPU", 2: "GPU"}
_SKIPPED = {kind.lower(): type for kind, type in NOT_ZONES.items()}
# Whatever a HIP function returns is written as an error code, also where it is a pointer or a number.
_NO_STATUS = r"^(?:__hip|hip(?:ApiName|CreateChannelDesc|GetError(?:Name|String)|GetStreamDeviceId|KernelNameRef))"


def read_json(source: Source, recording: RocprofRun) -> None:
    with source.open() as file:
        stream = JsonStream(file)
        try:
            # Files that were joined with `cat` are several documents.
            while not stream.at_end():
                for key in stream.members():
                    if key != "rocprofiler-sdk-tool":
                        stream.skip()
                        continue
                    for _ in stream.elements():
                        _ProcessReader(stream, recording).read()
        except EOFError:
            recording.ingest.report.warn(Problem.TRUNCATED, position=stream.position)


class _Index:
    """Texts by a number. Equal texts of a batch are held once."""

    def __init__(self) -> None:
        self._keys: list[Ints] = [np.empty(0, np.int64)]
        self._texts: list[pa.Array] = [pa.array([], TEXT).dictionary_encode()]
        self._sorted: tuple[Ints, pa.Array] | None = None

    def add(self, keys: pa.ChunkedArray, texts: pa.Array) -> None:
        self._keys.append(to_numpy(keys))
        self._texts.append(texts.dictionary_encode())
        self._sorted = None

    def find(self, keys: pa.Array | pa.ChunkedArray) -> pa.Array:
        if self._sorted is None:
            known = np.concatenate(self._keys)
            order = np.argsort(known, kind="stable")
            self._sorted = known[order], pa.chunked_array(self._texts).combine_chunks().take(order)
        known, texts = self._sorted
        wanted = to_numpy(keys, -1)
        first, end = known.searchsorted(wanted), known.searchsorted(wanted, "right")
        return texts.take(pa.array(first, mask=first == end)).cast(TEXT)


class _ProcessReader:
    def __init__(self, stream: JsonStream, recording: RocprofRun) -> None:
        self._stream = stream
        self._ingest = recording.ingest
        self._process = recording.process()
        self._kinds = kinds.built_in(kinds.ROCM_7["buffer"])
        self._symbols = _Index()
        self._messages = _Index()
        self._tables_to_come = {"strings", "kernel_symbols"}
        # Records that came before their tables, as they do once a tool has sorted the keys.
        self._spill = Spill()
        self._early: list[tuple[Callable[[pa.Table], None], Spilled]] = []

    def read(self) -> None:
        readers: dict[str, Callable[[], object]] = {
            "metadata": self._read_metadata,
            "agents": self._read_agents,
            "counters": self._read_counters,
            "kernel_symbols": self._read_symbols,
            "strings": self._read_strings,
            "buffer_records": self._read_records,
            "callback_records": self._read_callback_records,
        }
        with closing(self._spill):
            try:
                for key in self._stream.members():
                    readers.get(key, self._stream.skip)()
                    self._tables_to_come.discard(key)
            finally:
                for add, load in self._early:
                    add(load())

    def _read_metadata(self) -> None:
        for key in self._stream.members():
            if key == "node":
                self._read_node()
            elif key != "pid":
                self._stream.skip()
            elif (pid := self._stream.scalar()).isdecimal() and len(pid) < 19:
                self._process.pid = int(pid)

    def _read_node(self) -> None:
        for key in self._stream.members():
            if key != "hostname":
                self._stream.skip()
            elif host := re.fullmatch(r'"([^\\]+)"', self._stream.scalar()):
                self._process.host = host[1]

    def _read_agents(self) -> None:
        agents = [agent for batch in self._batches(_AGENT) for agent in batch.to_pylist()]
        self._process.agents = numbered_agents(
            [
                (
                    a["id.handle"],
                    _AGENT_TYPES.get(a["type"], "agent"),
                    _decoded(a["product_name"] or a["name"]),
                    a,
                )
                for a in sorted(agents, key=lambda agent: agent["logical_node_id"] or 0)
            ]
        )

    def _read_counters(self) -> None:
        for counters in self._batches(_COUNTER):
            for counter in counters.to_pylist():
                self._process.further.counters[counter["id.handle"]] = _decoded(counter["name"]), None

    def _read_symbols(self) -> None:
        for symbols in self._batches(_SYMBOL):
            names = pc.coalesce(*(blank_as_null(symbols[name]) for name in _SYMBOL_NAMES))
            self._symbols.add(symbols["kernel_id"], self._ingest.text(names))

    def _read_strings(self) -> None:
        for key in self._stream.members():
            if key in ("buffer_records", "callback_records"):
                self._read_kinds(key.removesuffix("_records"))
            elif key == "marker_api":
                for messages in self._batches(_MESSAGE):
                    self._messages.add(messages["key"], self._ingest.text(contiguous(messages["value"])))
            else:
                self._stream.skip()

    def _read_kinds(self, numbering: str) -> None:
        own = Kinds()
        for number, kind in enumerate(row for batch in self._batches(_KIND) for row in batch.to_pylist()):
            own.declare(number, _decoded(kind["kind"]), [_decoded(name) for name in kind["operations"] or ()])
        if own:
            self._ingest.kinds.setdefault(numbering, own)
            if numbering == "buffer":
                self._kinds = own

    def _read_records(self) -> None:
        readers = {
            "kernel_dispatch": (_KERNEL, self._add_kernels),
            "memory_copy": (_COPY, self._add_copies),
            "marker_api": (_CALL, self._add_ranges),
            "memory_allocation": (_ALLOCATION, self._add_allocations),
        }
        for key in self._stream.members():
            if key not in readers and not key.endswith(("_api", "_api_ext")):
                self._skip(key)
                continue
            schema, add = readers.get(key, (_CALL, self._add_calls))
            for batch in self._batches(schema):
                timed = to_numpy(pc.and_(batch["start"].is_valid(), batch["end"].is_valid()))
                self._ingest.report.warn(Problem.UNREADABLE_ROW, (~timed).sum(), example=f"{key} without timestamps")
                self._add_once_named(add, where(batch, timed))

    def _read_callback_records(self) -> None:
        for key in self._stream.members():
            if key != "counter_collection":
                self._skip(key)
                continue
            for batch in self._batches(_MEASURED_DISPATCH):
                self._add_once_named(self._add_counters, batch)

    def _add_once_named(self, add: Callable[[pa.Table], None], records: pa.Table) -> None:
        if self._tables_to_come:
            self._early.append((add, self._spill.put(records)))
        else:
            add(records)

    def _skip(self, key: str) -> None:
        type = "PC samples" if key.startswith("pc_sample") else _SKIPPED.get(key, f"{key} records")
        self._ingest.report.skip(type, self._stream.skip())

    def _add_ranges(self, ranges: pa.Table) -> None:
        self._add_calls(ranges, self._messages.find(ranges["correlation"]))

    def _add_calls(self, calls: pa.Table, messages: pa.Array | None = None) -> None:
        calls = calls.append_column("message", pa.nulls(len(calls), TEXT) if messages is None else messages)
        distinct = Distinct(calls, "kind", "operation", "message", "status")
        kind, operation = self._operations(distinct)
        status = pc.if_else(pc.match_substring_regex(operation, _NO_STATUS), None, distinct["status"])
        lists, calls = contiguous(calls["args"]), calls.drop_columns("args")
        if len(pairs := lists.flatten()):
            offsets = np.append(0, np.cumsum(to_numpy(lists.value_lengths())))
            calls = calls.append_column("args", arguments_from_pairs(offsets, *map(self._ingest.text, pairs.flatten())))
        self._process.add_calls(calls, Names(distinct.codes, operation, kind, distinct["message"], status))

    def _add_kernels(self, kernels: pa.Table) -> None:
        self._process.add_kernels(kernels, self._symbols_of(kernels))

    def _symbols_of(self, kernels: pa.Table) -> Names:
        distinct = Distinct(kernels, "kernel")
        names = named(self._symbols.find(distinct["kernel"]), distinct, "kernel {kernel}", self._ingest.report)
        return Names(distinct.codes, names)

    def _add_allocations(self, records: pa.Table) -> None:
        addresses = addresses_of(self._ingest.text(contiguous(records["address"])))
        self._process.further.add_allocations(records.drop_columns("address").append_column("address", addresses))

    def _add_counters(self, dispatches: pa.Table) -> None:
        """A dispatch has a value for each instance of a counter. They are added up, as in the CSV."""
        lists, symbols = contiguous(dispatches["records"]), self._symbols_of(dispatches)
        if not len(instances := lists.flatten()):
            return
        ids, values = instances.flatten()
        counters = ids.flatten()[0].cast(pa.int64(), safe=False)
        owners = np.repeat(np.arange(len(lists)), to_numpy(lists.value_lengths()))
        groups, firsts = group_rows([owners, counters])
        points = {
            **{name: dispatches[name].take(owners[firsts]) for name in ("start", "agent")},
            "kernel": kernel_names(symbols.name).take(symbols.codes[owners[firsts]]),
            "counter": counters.take(firsts),
            "value": sums_by(groups, to_numpy(values.fill_null(np.nan))),
        }
        self._process.further.add_points(pa.table(points))

    def _add_copies(self, copies: pa.Table) -> None:
        distinct = Distinct(copies, "kind", "operation")
        self._process.add_copies(copies, Names(distinct.codes, self._operations(distinct)[1]))

    def _operations(self, distinct: Distinct) -> tuple[pa.Array, pa.Array]:
        """The names of the columns `kind` and `operation`."""
        pairs = Distinct(distinct.rows, "kind", "operation")
        kind_names, names = [], []
        for kind, operation in pairs.tuples():
            kind_name, name = f"kind {kind}", None
            with suppress(LookupError):
                kind_name = self._kinds.name(kind)
                name = self._kinds.operation_name(kind, operation)
            kind_names.append(kind_name)
            names.append(name)
        known = pa.array(names, TEXT).take(pairs.codes)
        operations = named(known, distinct, "kind {kind} operation {operation}", self._ingest.report)
        return pa.array(kind_names, TEXT).take(pairs.codes), operations

    def _batches(self, schema: pa.Schema) -> Iterator[pa.Table]:
        """Flat tables, with all numbers as int64."""
        for batch in self._stream.records(schema):
            yield pa.table(
                [column.cast(pa.int64(), safe=False) if column.type == _ID else column for column in batch.columns],
                [_COLUMNS.get(name.removeprefix("dispatch_data."), name) for name in batch.column_names],
            )


def _decoded(text: bytes | None) -> str:
    return (text or b"").decode(errors="replace")
