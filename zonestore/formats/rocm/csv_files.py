"""The CSV files of one process, or of the several that `rocpd convert` tells apart by a `Guid`."""

import re
from collections import defaultdict
from collections.abc import Hashable, Iterator
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from zonestore.formats.csv.header import Header
from zonestore.formats.records import Distinct, split
from zonestore.formats.rocm.csv_header import ZONES, FileKind, find_header, prefix_of
from zonestore.formats.rocm.csv_records import RecordReader
from zonestore.formats.rocm.recording import SIZES, Agent, Names, Process, RocprofRun, numbered_agents, pci_address
from zonestore.formats.source import Source
from zonestore.model.errors import UnknownFormatError

_RECORD = {"start_timestamp": "start", "end_timestamp": "end", "correlation_id": "correlation"}


def read_csv_files(sources: list[Source], recording: RocprofRun) -> None:
    files = [(source, *found) for source in sources if (found := find_header(source.head))]
    if not any(kind in ZONES for _, kind, _ in files):
        raise UnknownFormatError(
            f"this file of rocprofv3 holds {_plural(files[0][1])} and no zones; "
            "read its folder, or a *_trace.csv of API calls, kernels or copies"
        )
    importer = _Importer(recording, prefix_of(sources[0].path.name))
    # Calls come first, since only they state the process id.
    for source, kind, header in sorted(files, key=lambda file: (list(FileKind).index(file[1]), file[0].path)):
        importer.read(source, kind, header)
    importer.name_agents()


class _Importer:
    def __init__(self, recording: RocprofRun, prefix: str) -> None:
        self._recording = recording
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
            case FileKind.AGENTS:
                texts = {"guid": "guid", "agent_type": "type", "name": "name", "product_name": "product"}
                integers = {"logical_node_id": "node", "domain": "domain", "location_id": "location_id"}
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
                self._process(guid, pid).add_calls(calls, Names(distinct.codes, operations, kinds, messages))

    def _read_kernels(self, reader: RecordReader) -> None:
        integers = {"queue_id": "queue", **{size: size for size in SIZES}}
        for process, kernels, names in self._gpu_records(reader, integers, "kernel_name", {"agent_id": "agent"}):
            process.add_kernels(kernels, names)

    def _read_copies(self, reader: RecordReader) -> None:
        agents = {"source_agent_id": "source", "destination_agent_id": "destination"}
        for process, copies, names in self._gpu_records(reader, {"bytes": "bytes"}, "direction", agents):
            process.add_copies(copies, names)

    def _gpu_records(
        self, reader: RecordReader, integers: dict[str, str], name: str, agents: dict[str, str]
    ) -> Iterator[tuple[Process, pa.Table, Names]]:
        for batch in reader.records(
            _RECORD | integers | {"stream_id": "stream"}, agents | {"guid": "guid", name: "name"}
        ):
            for column in agents.values():
                spellings = Distinct(batch, column)
                ids = pc.replace_substring_regex(pc.utf8_trim_whitespace(spellings[column]), r"(?i)^agent\s*|\.0+$", "")
                batch = batch.set_column(batch.column_names.index(column), column, ids.take(spellings.codes))
            for (guid,), records in split(batch, "guid"):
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
                [(str(row["node"]), row["type"], row["product"] or row["name"], pci_address(row)) for row in rows]
            )
            for process in processes.values():
                # Each Guid may be of another machine, and CSV names none.
                process.is_located = len(self._processes) == 1
                agents: dict[Hashable, Agent] = {}
                for id, _, _ in process.gpu_lanes:
                    if match := re.fullmatch(r"([CG]PU) *([0-9]{1,9})", str(id).upper()):
                        agents[id] = Agent(match[1], int(match[2]))
                process.agents = agents | by_node | {f"{agent.type} {agent.index}": agent for agent in by_node.values()}


def _plural(kind: FileKind) -> str:
    return kind.name.lower().replace("_", " ").replace("pc ", "PC ").replace("hip ", "HIP ")
