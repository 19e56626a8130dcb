"""The CSV files of one process, or of the several that `rocpd convert` tells apart by a `Guid`."""

import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from zonestore.formats.callers import Callers
from zonestore.formats.csv.header import Header
from zonestore.formats.records import Distinct, links_of, split
from zonestore.formats.rocm.csv_header import FURTHER_LAYERS, ZONES, FileKind, find_header, prefix_of
from zonestore.formats.rocm.csv_records import RecordReader
from zonestore.formats.rocm.further import MemoryOperation, addresses_of
from zonestore.formats.rocm.recording import (
    AGENT_NUMBERS,
    SIZES,
    Names,
    Process,
    RocprofRun,
    kernel_names,
    numbered_agents,
)
from zonestore.formats.source import Source
from zonestore.model.errors import UnknownFormatError
from zonestore.model.zone_event import TEXT

_RECORD = {"start_timestamp": "start", "end_timestamp": "end", "correlation_id": "correlation"}


def read_csv_files(sources: list[Source], recording: RocprofRun) -> None:
    files = [(source, *found) for source in sources if (found := find_header(source.head))]
    if not any(kind in ZONES + FURTHER_LAYERS for _, kind, _ in files):
        raise UnknownFormatError(
            f"this file of rocprofv3 holds {_plural(files[0][1])} and no zones; "
            "read its folder, or a *_trace.csv of API calls, kernels or copies"
        )
    has_allocations = any(kind is FileKind.MEMORY_ALLOCATIONS for _, kind, _ in files)
    with closing(Callers(recording.ingest.budget, "thread")) as callers:
        importer = _Importer(recording, prefix_of(sources[0].path.name), callers if has_allocations else None)
        # Calls come first, since only they state the process id of the zones.
        order = [*ZONES, *(kind for kind in FileKind if kind not in ZONES)]
        for source, kind, header in sorted(files, key=lambda file: (order.index(file[1]), file[0].path)):
            importer.read(source, kind, header)
        importer.add_allocations()
    importer.name_agents()


class _Importer:
    def __init__(self, recording: RocprofRun, prefix: str, callers: Callers | None) -> None:
        self._recording = recording
        # An allocation states no thread, but has the correlation id of its call.
        self._callers = callers
        # The prefix is the process id unless the user chose one.
        self._default_pid = int(prefix) if re.fullmatch(r"[0-9]{1,10}", prefix) else None
        self._processes: defaultdict[str | None, dict[int | None, Process]] = defaultdict(dict)
        self._agents: defaultdict[str | None, list[dict[str, Any]]] = defaultdict(list)

    def read(self, source: Source, kind: FileKind, header: Header) -> None:
        reader = RecordReader(source, header, self._recording.ingest)
        match kind:
            case FileKind.CALLS:
                self._read_calls(reader)
            case FileKind.KERNELS:
                self._read_kernels(reader)
            case FileKind.COPIES:
                self._read_copies(reader)
            case FileKind.DISPATCH_COUNTERS:
                self._read_counters(reader)
            case FileKind.MEMORY_ALLOCATIONS:
                self._read_allocations(reader)
            case FileKind.AGENTS:
                texts = {"guid": "guid", "agent_type": "type", "name": "name", "product_name": "product"}
                integers = {"logical_node_id": "node"} | {name: name for name in AGENT_NUMBERS}
                for batch in reader.records(integers, texts):
                    for agent in batch.to_pylist():
                        self._agents[agent["guid"]].append(agent)
            case _:
                self._recording.ingest.report.skip(_plural(kind), reader.count())

    def _read_calls(self, reader: RecordReader) -> None:
        integers = _RECORD | {"process_id": "pid", "thread_id": "thread"}
        for batch in reader.records(integers, {"guid": "guid", "domain": "kind", "function": "name"}):
            for (guid, pid), calls in split(batch, "guid", "pid"):
                distinct = Distinct(calls, "kind", "name")
                kinds, names = pc.utf8_trim_whitespace(distinct["kind"]), distinct["name"]
                # For a range the file has the message in place of the operation.
                is_message = pc.and_not(pc.starts_with(kinds, "MARKER_CORE"), pc.match_substring_regex(names, "^roctx"))
                is_message = is_message.fill_null(False)
                operations, messages = (
                    pc.if_else(is_message, None, pc.utf8_trim_whitespace(names)),
                    pc.if_else(is_message, names, None),
                )
                process = self._process(guid, pid)
                process.add_calls(calls, Names(distinct.codes, operations, kinds, messages))
                if self._callers:
                    self._callers.add_calls(links_of(process.number, calls["correlation"]), calls)

    def _read_kernels(self, reader: RecordReader) -> None:
        integers = {"queue_id": "queue", **{size: size for size in SIZES}}
        for process, kernels, names in self._gpu_records(reader, integers, "kernel_name", {"agent_id": "agent"}):
            process.add_kernels(kernels, names)

    def _read_copies(self, reader: RecordReader) -> None:
        agents = {"source_agent_id": "source", "destination_agent_id": "destination"}
        for process, copies, names in self._gpu_records(reader, {"bytes": "bytes"}, "direction", agents):
            process.add_copies(copies, names)

    def _read_counters(self, reader: RecordReader) -> None:
        texts = {"agent_id": "agent", "kernel_name": "symbol", "counter_name": "counter", "counter_value": "text"}
        for batch in reader.records(_RECORD | {"process_id": "pid"}, texts | {"guid": "guid"}):
            batch = _with_agent_ids(batch, "agent").append_column("value", reader.reals(batch["text"]))
            symbols = Distinct(batch, "symbol")
            batch = batch.append_column("kernel", kernel_names(symbols["symbol"]).take(symbols.codes))
            for (guid, pid), points in split(batch, "guid", "pid"):
                # Without calls, the zones' process may have no id.
                self._process(guid, None if None in self._processes[guid] else pid).further.add_points(points)

    def _read_allocations(self, reader: RecordReader) -> None:
        assert self._callers
        operations = pa.array([None, *(f"MEMORY_ALLOCATION_{one.name}" for one in MemoryOperation)], TEXT)
        texts = {"guid": "guid", "operation": "name", "agent_id": "owner", "address": "hex"}
        for batch in reader.records(_RECORD | {"allocation_size": "bytes"}, texts):
            for (guid,), rows in split(_with_agent_ids(batch, "owner"), "guid"):
                process, names = self._process(guid, None), Distinct(rows, "name")
                records = {
                    **{name: rows[name] for name in ("start", "end", "bytes")},
                    "process": pa.repeat(process.number, len(rows)),
                    "operation": pc.index_in(pc.utf8_trim_whitespace(names["name"]), operations).take(names.codes),
                    "agent": rows["owner"],
                    "address": addresses_of(rows["hex"]),
                }
                self._callers.add_records(links_of(process.number, rows["correlation"]), pa.table(records))

    def add_allocations(self) -> None:
        """Once all calls are known."""
        processes = {process.number: process for own in self._processes.values() for process in own.values()}
        for batch in self._callers.records() if self._callers else ():
            for (number,), records in split(batch, "process"):
                processes[number].further.add_allocations(records)

    def _gpu_records(
        self, reader: RecordReader, integers: dict[str, str], name: str, agents: dict[str, str]
    ) -> Iterator[tuple[Process, pa.Table, Names]]:
        for batch in reader.records(
            _RECORD | integers | {"stream_id": "stream"}, agents | {"guid": "guid", name: "name"}
        ):
            for (guid,), records in split(_with_agent_ids(batch, *agents.values()), "guid"):
                distinct = Distinct(records, "name")
                names = pc.utf8_trim_whitespace(distinct["name"]).fill_null("")
                yield self._process(guid, None), records, Names(distinct.codes, names)

    def _process(self, guid: str | None, pid: int | None) -> Process:
        processes = self._processes[guid]
        if pid is None:
            pid = next(iter(processes), self._default_pid)
        if pid not in processes:
            processes[pid] = self._recording.process(pid)
        return processes[pid]

    def name_agents(self) -> None:
        """Records call an agent `2` or `Agent 2` by its logical node, or `GPU 0` by its place among its type."""
        for guid, processes in self._processes.items():
            rows = sorted(self._agents[guid] or self._agents[None], key=lambda row: row["node"] or 0)
            by_node = numbered_agents(
                [(str(row["node"]), row["type"], row["product"] or row["name"], row) for row in rows]
            )
            for process in processes.values():
                # Each Guid may be of another machine, and CSV names none.
                process.is_located = len(self._processes) == 1
                process.agents = by_node | {f"{agent.type} {agent.index}": agent for agent in by_node.values()}


def _with_agent_ids(records: pa.Table, *columns: str) -> pa.Table:
    for column in columns:
        spellings = Distinct(records, column)
        ids = pc.replace_substring_regex(pc.utf8_trim_whitespace(spellings[column]), r"(?i)^agent[\s\pZ]*|\.0+$", "")
        records = records.set_column(records.column_names.index(column), column, ids.take(spellings.codes))
    return records


def _plural(kind: FileKind) -> str:
    return kind.name.lower().replace("_", " ").replace("pc ", "PC ").replace("hip ", "HIP ")
