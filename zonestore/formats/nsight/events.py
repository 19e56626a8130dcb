"""The event tables of an export, as zones. Modules of their own read those of the further layers."""

from collections.abc import Iterator, Sequence
from functools import cached_property, partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from zonestore.formats import apis
from zonestore.formats.arguments import arguments_from_columns
from zonestore.formats.nsight.counters import GENERIC_VALUES, METRICS, read_metrics, read_nvtx_counters
from zonestore.formats.nsight.diagnostics import MESSAGES, read_messages
from zonestore.formats.nsight.export import Export
from zonestore.formats.nsight.memory import MEMORY_EVENTS, read_memory
from zonestore.formats.nsight.payloads import payload_sql, payloads_as_json
from zonestore.formats.nsight.syncs import SYNC_TABLES, SyncReader
from zonestore.formats.nsight.threads import STACK_SAMPLES, SWITCHES, read_samples, read_switches
from zonestore.formats.nsight.tracks import Tracks, process_of
from zonestore.formats.nsight.unread import report_unread
from zonestore.formats.records import Distinct, Labels, links_of, named, times_of, where
from zonestore.formats.source import Source
from zonestore.formats.sqlite import Columns, Database
from zonestore.ingest.interface import Ingest
from zonestore.ingest.roles import activities_of, roles_of
from zonestore.model.layers import MARKS
from zonestore.model.times import NO_START
from zonestore.model.warnings import Problem
from zonestore.model.zone_event import TEXT
from zonestore.native.arrays import Ints, contiguous, to_numpy

_CALLS = "CUPTI_ACTIVITY_KIND_RUNTIME"
_OS_CALLS = "OSRT_API"
_NVTX = "NVTX_EVENTS"
_KERNELS = "CUPTI_ACTIVITY_KIND_KERNEL"
_COPIES = "CUPTI_ACTIVITY_KIND_MEMCPY"
_FILLS = "CUPTI_ACTIVITY_KIND_MEMSET"
_GRAPHS = "CUPTI_ACTIVITY_KIND_GRAPH_TRACE"

_FURTHER_READERS = {
    MESSAGES: read_messages,
    METRICS: read_metrics,
    GENERIC_VALUES: read_nvtx_counters,
    MEMORY_EVENTS: read_memory,
    STACK_SAMPLES: read_samples,
    SWITCHES: read_switches,
}

# `eventClass`
_DRIVER_CALL, _OS_CALL = 1, 27

# NVTX `eventType`
_PUSH_POP = (59, 70)
_START_END = (60, 71)
_MARKS = (34, 65)
_NAMES_CATEGORY, _NAMES_THREAD, _NAMES_DOMAIN = 33, 39, 75

# By `copyKind`. Early exports have no table of them.
_DIRECTIONS = (
    *("Unknown", "Host-to-Device", "Device-to-Host", "Host-to-Array", "Array-to-Host", "Array-to-Array"),
    *("Array-to-Device", "Device-to-Array", "Device-to-Device", "Host-to-Host", "Peer-to-Peer"),
    *("Unified Host-to-Device", "Unified Device-to-Host", "Unified Device-to-Device"),
)
_KERNEL_ARGUMENTS = (
    *("gridX", "gridY", "gridZ", "blockX", "blockY", "blockZ"),
    *("registersPerThread", "staticSharedMemory", "dynamicSharedMemory"),
)
_GRAPH_ARGUMENTS = ("graphId", "graphExecId")
_ON_THREAD = {"owner": "coalesce(globalTid, 0)"}
_ON_STREAM = {
    "owner": "coalesce(globalPid, 0)",
    "device": "deviceId",
    "stream": "streamId",
    "correlation": "correlationId",
}


class ExportReader:
    def __init__(self, database: Database, source: Source, ingest: Ingest) -> None:
        self._database = database
        self._source = source
        self._ingest = ingest
        self._tracks = Tracks(database, ingest)
        self._syncs = SyncReader(database, ingest, self._tracks)
        self._rows = self._rows_read = 0

    def read(self) -> None:
        readers = {
            _NVTX: self._read_ranges,
            _CALLS: self._read_calls,
            _OS_CALLS: self._read_os_calls,
            _KERNELS: self._read_kernels,
            _COPIES: self._read_copies,
            _FILLS: self._read_fills,
            _GRAPHS: self._read_graphs,
        }
        # A runtime call and the driver calls within it can share a correlation id.
        self._ingest.earliest_launcher = True
        export = Export(self._database, self._ingest, self._tracks, self._advance)
        every = readers | {table: partial(read, export) for table, read in _FURTHER_READERS.items()}
        sizes = {table: self._database.count(table) for table in every if table in self._database.relations}
        self._rows = sum(sizes.values())
        for table, rows in sizes.items():
            if rows:
                every[table]()
        self._syncs.read()
        self._tracks.place()
        report_unread(self._database, [*readers, *SYNC_TABLES], export.kept, self._ingest.report)

    def _read_calls(self) -> None:
        labels = Labels(self._ingest)
        columns = _ON_THREAD | {"name": "nameId", "correlation": "correlationId"}
        for calls in self._batches(_CALLS, columns | self._database.optional(_CALLS, "eventClass", "returnValue")):
            distinct = Distinct(calls, "name", "eventClass", "returnValue")
            names = pc.replace_substring_regex(self._names(distinct), r"_v\d{4,5}$", "")
            # A call with a backtrace has a class of its own, so the name decides as well.
            in_driver = pc.or_kleene(
                pc.equal(distinct["eventClass"], _DRIVER_CALL), pc.match_substring_regex(names, "^cu[A-Z]")
            )
            kinds = pc.if_else(in_driver.fill_null(False), apis.CUDA_DRIVER, apis.CUDA_RUNTIME)
            ids = self._call_labels(labels, names, kinds, status=distinct["returnValue"])
            self._ingest.add_zones(
                self._tracks.threads(calls),
                ids[distinct.codes],
                *times_of(calls),
                link=links_of(self._tracks.processes(calls), calls["correlation"]),
                args=arguments_from_columns(calls, ["returnValue"]),
            )

    def _read_os_calls(self) -> None:
        labels = Labels(self._ingest)
        columns = (
            _ON_THREAD | {"name": "nameId", "class": "eventClass"} | self._database.optional(_OS_CALLS, "returnValue")
        )
        for rows in self._batches(_OS_CALLS, columns):
            calls = where(rows, to_numpy(rows["class"]) == _OS_CALL)
            self._ingest.report.skip("process starts and ends", len(rows) - len(calls))
            distinct = Distinct(calls, "name")
            # They have no status: what `read` or `poll` returns is a count.
            ids = self._call_labels(labels, self._names(distinct), pa.repeat(apis.OS_RUNTIME, len(distinct.rows)))
            args = arguments_from_columns(calls, ["returnValue"])
            self._ingest.add_zones(self._tracks.threads(calls), ids[distinct.codes], *times_of(calls), args=args)

    def _call_labels(self, labels: Labels, names: pa.Array, kinds: pa.Array, **columns: pa.Array) -> Ints:
        apis.declare_calls(self._ingest, kinds, names)
        return labels.ids(names, category=kinds, role=roles_of(names), api_kind=kinds, operation=names, **columns)

    def _read_ranges(self) -> None:
        labels = Labels(self._ingest)
        columns = _ON_THREAD | {"type": "eventType"} | self._database.optional(_NVTX, "textId", "domainId", "category")
        texts = {"text": "text", "payload": payload_sql(self._database.columns(_NVTX))}
        for rows in self._batches(_NVTX, columns, texts):
            types = to_numpy(rows["type"])
            is_range = np.isin(types, _PUSH_POP + _START_END)
            if not is_range.all():
                self._read_other_events(rows.filter(~is_range))
            ranges = where(rows, is_range)
            distinct = Distinct(ranges, "textId", "text")
            self._ingest.add_zones(
                self._tracks.threads(ranges, pa.array(np.isin(types[is_range], _START_END))),
                labels.ids(self._messages(distinct.rows), category="NVTX")[distinct.codes],
                *times_of(ranges),
                args=self._range_arguments(ranges),
            )

    def _messages(self, events: pa.Table) -> pa.Array:
        registered = self._database.lookup("StringIds", "value", contiguous(events["textId"]))
        return self._ingest.text(contiguous(pc.coalesce(registered, events["text"])))

    def _read_other_events(self, events: pa.Table) -> None:
        types = to_numpy(events["type"])
        if len(marks := where(events, np.isin(types, _MARKS))):
            self._add_marks(marks)
        self._ingest.report.skip("NVTX definitions", len(events) - len(marks))
        namings = events.filter(types == _NAMES_THREAD)
        for thread, name in zip(namings["owner"].to_pylist(), self._messages(namings).to_pylist(), strict=True):
            if name:
                self._tracks.thread_names[thread] = name

    def _add_marks(self, marks: pa.Table) -> None:
        self._ingest.layer(MARKS).add_zones(
            self._tracks.beside(MARKS, marks),
            self._mark_label,
            to_numpy(marks["start"], NO_START),
            0,
            name=self._messages(marks),
            args=self._range_arguments(marks),
        )

    @cached_property
    def _mark_label(self) -> int:
        return self._ingest.layer(MARKS).add_labels("", category="NVTX")

    def _range_arguments(self, ranges: pa.Table) -> pa.Array | None:
        distinct = Distinct(ranges, "owner", "domainId", "category")
        domains, categories = [], []
        for owner, domain, category in distinct.tuples():
            scope = process_of(owner), domain or 0
            domains.append(self._nvtx_names.get((*scope, None), str(domain)) if domain else None)
            categories.append(self._nvtx_names.get((*scope, category), str(category)) if category else None)
        members = {
            "domain": pa.array(domains, TEXT).take(distinct.codes),
            "category": pa.array(categories, TEXT).take(distinct.codes),
            "value": payloads_as_json(self._ingest.text(contiguous(ranges["payload"]))),
        }
        return arguments_from_columns(pa.table(members), members, verbatim=["value"])

    @cached_property
    def _nvtx_names(self) -> dict[tuple[int, int, int | None], str]:
        """By process, domain and category. A domain's own name has no category."""
        columns = _ON_THREAD | {"type": "eventType"} | self._database.optional(_NVTX, "textId", "domainId", "category")
        rows = f"{_NVTX} WHERE eventType IN ({_NAMES_CATEGORY}, {_NAMES_DOMAIN})"
        events = self._database.table(rows, columns, {"text": "text"})
        names = {}
        for event, name in zip(events.to_pylist(), self._messages(events).to_pylist(), strict=True):
            category = event["category"] if event["type"] == _NAMES_CATEGORY else None
            names[process_of(event["owner"]), event["domainId"] or 0, category] = name
        return names

    def _read_kernels(self) -> None:
        labels = Labels(self._ingest, leaf=True)
        columns = _ON_STREAM | {"name": "demangledName"} | self._database.optional(_KERNELS, *_KERNEL_ARGUMENTS)
        for kernels in self._batches(_KERNELS, columns):
            distinct = Distinct(kernels, "name")
            names = self._names(distinct)
            ids = labels.ids(names, category="KERNEL", activity=activities_of(names))
            self._add_gpu(kernels, ids[distinct.codes], _KERNEL_ARGUMENTS)

    def _read_copies(self) -> None:
        names = [f"[CUDA memcpy {direction}]" for direction in _DIRECTIONS]
        labels = Labels(self._ingest, leaf=True)
        for copies in self._batches(
            _COPIES, _ON_STREAM | {"kind": "copyKind"} | self._database.optional(_COPIES, "bytes")
        ):
            kinds = to_numpy(copies["kind"])
            unknown = (kinds < 0) | (kinds >= len(names))
            self._ingest.report.warn(Problem.UNKNOWN_NAME, unknown.sum(), example=f"copyKind {kinds[unknown.argmax()]}")
            used, codes = np.unique(np.where(unknown, 0, kinds), return_inverse=True)
            ids = labels.ids(pa.array(names, TEXT).take(used), category="MEMCPY", activity="memory")
            self._add_gpu(copies, ids[codes], ["bytes"])

    def _read_fills(self) -> None:
        label = self._ingest.add_labels("[CUDA memset]", category="MEMSET", activity="memory", leaf=True)
        for fills in self._batches(_FILLS, _ON_STREAM | self._database.optional(_FILLS, "bytes")):
            self._add_gpu(fills, label, ["bytes"])

    def _read_graphs(self) -> None:
        """A row is one run of a whole graph. It is work, unless its nodes were recorded too."""
        work = self._ingest.add_labels("[CUDA graph]", category="GRAPH", activity="compute", leaf=True)
        annotation = self._ingest.add_labels("[CUDA graph]", category="GRAPH", role="annotation", leaf=True)
        launch = "coalesce(globalPid, 0), coalesce(correlationId, 0)"
        nodes = " UNION ALL ".join(
            f"SELECT {launch} FROM {table} WHERE graphNodeId"
            for table in (_KERNELS, _COPIES, _FILLS)
            if "graphNodeId" in self._database.columns(table)
        )
        # A bare IN would search all nodes for a null each time that it finds no match.
        columns = _ON_STREAM | {"has_nodes": f"iif(({launch}) IN ({nodes}), 1, 0)" if nodes else "0"}
        for graphs in self._batches(_GRAPHS, columns | self._database.optional(_GRAPHS, *_GRAPH_ARGUMENTS)):
            self._add_gpu(graphs, np.where(to_numpy(graphs["has_nodes"]), annotation, work), _GRAPH_ARGUMENTS)

    def _add_gpu(self, records: pa.Table, labels: Ints | int, arguments: Sequence[str]) -> None:
        self._syncs.place(records, lanes := self._tracks.streams(records))
        self._ingest.add_zones(
            lanes,
            labels,
            *times_of(records),
            link=links_of(self._tracks.processes(records), records["correlation"]),
            correlation_id=records["correlation"],
            args=arguments_from_columns(records, arguments),
        )

    def _names(self, distinct: Distinct) -> pa.Array:
        names = self._ingest.text(self._database.lookup("StringIds", "value", distinct["name"]))
        return named(names, distinct, "string {name}", self._ingest.report)

    def _batches(self, table: str, integers: Columns, texts: Columns | None = None) -> Iterator[pa.Table]:
        if "stream" in integers:
            integers = {**integers, **self._syncs.columns_of_work(table)}
        for batch in self._database.batches(table, {"start": "start", "end": "[end]", **integers}, texts):
            yield batch
            self._advance(len(batch))

    def _advance(self, rows: int) -> None:
        self._rows_read += rows
        self._source.progress = min(self._rows_read / self._rows, 1)
