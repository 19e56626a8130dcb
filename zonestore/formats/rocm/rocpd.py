"""rocpd databases, schemas 3 and 4."""

import re
from collections import Counter
from collections.abc import Container, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from zonestore.formats.arguments import arguments_from_pairs, blank_as_null
from zonestore.formats.records import Distinct, named, split, where
from zonestore.formats.rocm.further import OTHER_ALLOCATIONS, OTHER_VALUES, MemoryOperation
from zonestore.formats.rocm.recording import (
    AGENT_NUMBERS,
    NOT_ZONES,
    SIZES,
    Names,
    Process,
    RocprofRun,
    described_agent,
    kernel_names,
)
from zonestore.formats.source import Source
from zonestore.formats.sqlite import Columns, Database, identifier, literal, open_database
from zonestore.ingest.interface import Ingest
from zonestore.model.errors import FormatVersionError
from zonestore.native.arrays import Ints, contiguous, run_starts, to_numpy

_SCHEMAS = ("3", "4")
_ZONES = ("region", "kernel_dispatch", "memory_copy")
_FURTHER = ("sample", "memory_allocate", "pmc_event")
# What the rows of a view are called, as far as they are not kept.
_NOT_ZONES = {
    "sample": "instants",
    "memory_allocate": OTHER_ALLOCATIONS,
    "pmc_event": OTHER_VALUES,
    "graph_launch": "graph launches",
    "hip_event": "HIP events",
    "gpu_pc_sample": "PC samples",
}
# Nearly every event has `{}`, which is not worth parsing.
_MESSAGE = """CASE WHEN e.extdata = '{}' THEN NULL
    WHEN json_valid(CAST(e.extdata AS TEXT)) THEN CAST(e.extdata AS TEXT) ->> '$.message' END"""
_SYMBOL = "coalesce(nullif(display_name, ''), kernel_name)"
_MEMORY_OPERATION = f"""CASE r.type || ' ' || r.level
    WHEN 'ALLOC REAL' THEN {MemoryOperation.ALLOCATE} WHEN 'ALLOC VIRTUAL' THEN {MemoryOperation.VMEM_ALLOCATE}
    WHEN 'FREE REAL' THEN {MemoryOperation.FREE} WHEN 'FREE VIRTUAL' THEN {MemoryOperation.VMEM_FREE} END"""


def read_rocpd(source: Source, recording: RocprofRun) -> None:
    with open_database(source) as database:
        for version in database.words("value", "rocpd_metadata WHERE tag = 'schema_version'"):
            if version.partition(".")[0] not in _SCHEMAS:
                raise FormatVersionError(f"the database has rocpd schema {version}; zonestore reads schemas 3 and 4")
        present = {view.removeprefix("rocpd_") for view in database.relations if view.startswith("rocpd_")}
        sizes = Counter({view: database.count(f"rocpd_{view}") for view in present & {*_ZONES, *_NOT_ZONES}})
        unread, total = sizes.copy(), sum(sizes[view] for view in _ZONES + _FURTHER)
        owners = present & {"info_process", "string"} or present.intersection(_ZONES)
        guids = {guid for view in owners for guid in database.words("guid", f"rocpd_{view} GROUP BY guid")}
        for guid in sorted(guids):
            for view, rows in _ProcessRows(database, guid, recording).read(+sizes):
                unread[view] -= rows
                source.progress = min(source.progress + rows / total, 1)
        for view, type in _NOT_ZONES.items():
            recording.ingest.report.skip(type, max(unread[view], 0))


class _ProcessRows:
    """The rows of one guid. Ids mean something only within it."""

    def __init__(self, database: Database, guid: str, recording: RocprofRun) -> None:
        self._database = database
        self._guid = guid
        self._recording = recording
        self._ingest = recording.ingest
        self._is_schema_4 = "rocpd_timestamp" in database.relations
        self._processes: dict[int | None, Process] = {}

    def read(self, filled: Container[str]) -> Iterator[tuple[str, int]]:
        """After each batch, yields a view and how many of its rows that was. Only the `filled` views have any."""
        for view, read in zip(_ZONES, (self._read_regions, self._read_kernels, self._read_copies), strict=True):
            if view in filled:
                yield from ((view, rows) for rows in read())
        has_counters = "pmc_event" in filled and self._has("info_pmc")
        if "memory_allocate" in filled:
            yield from self._read_allocations()
        if has_counters and "kernel_dispatch" in filled:
            yield from self._read_dispatch_counters()
        if "sample" in filled and self._has("track"):
            yield from self._read_marks(has_counters)
            if has_counters:
                yield from self._read_sampled_counters()
        self._describe_processes(has_counters)

    def _read_regions(self) -> Iterator[int]:
        columns = {"thread": self._on_track("tid"), "name": "r.name_id", "kind": "e.category_id"}
        arguments = None
        if self._has("arg") and self._database.count(f"(SELECT 1 FROM {self._view('arg')} LIMIT 1)"):
            arguments = _Arguments(self._database, self._view("arg"), self._ingest)
        for process, calls in self._records("region", columns, {"message": _MESSAGE}, arguments):
            distinct = Distinct(calls, "name", "kind", "message")
            names = Names(
                distinct.codes,
                self._names(distinct, "string", "string"),
                kind=self._kinds(distinct["kind"]),
                message=self._ingest.text(distinct["message"]),
            )
            process.add_calls(calls, names)
            yield len(calls)

    def _read_kernels(self) -> Iterator[int]:
        available = self._database.columns("rocpd_kernel_dispatch")
        columns = {name: self._on_track(f"{name}_id") for name in ("agent", "stream", "queue")}
        columns |= {name: f"r.{name}" for name in (*SIZES, "region_name_id") if name in available}
        for process, kernels in self._records("kernel_dispatch", columns | {"name": "r.kernel_id"}):
            distinct = Distinct(kernels, "name")
            names = self._names(distinct, "info_kernel_symbol", _SYMBOL)
            if "region_name_id" in columns:
                ranges = Distinct(kernels, "region_name_id")
                texts = blank_as_null(self._texts("string", "string", ranges["region_name_id"]))
                kernels = kernels.append_column("range", texts.take(ranges.codes))
            process.add_kernels(kernels, Names(distinct.codes, names))
            yield len(kernels)

    def _read_copies(self) -> Iterator[int]:
        columns = {
            "name": "r.name_id",
            "source": "r.src_agent_id",
            "destination": "r.dst_agent_id",
            "stream": self._on_track("stream_id"),
            "bytes": "r.size",
        }
        for process, copies in self._records("memory_copy", columns):
            distinct = Distinct(copies, "name")
            process.add_copies(copies, Names(distinct.codes, self._names(distinct, "string", "string")))
            yield len(copies)

    def _read_allocations(self) -> Iterator[tuple[str, int]]:
        columns = {"thread": self._on_track("tid"), "agent": self._on_track("agent_id"), "bytes": "r.size"}
        columns |= {"operation": _MEMORY_OPERATION, "signed": "r.address", "is_scratch": "r.level IS 'SCRATCH'"}
        for process, records in self._records("memory_allocate", columns):
            blocks = where(records, to_numpy(records["is_scratch"]) == 0)
            self._ingest.report.skip(NOT_ZONES["SCRATCH_MEMORY"], len(records) - len(blocks))
            addresses = blocks["signed"].cast(pa.uint64(), safe=False)
            process.further.add_allocations(blocks.append_column("address", addresses))
            yield "memory_allocate", len(records)

    def _read_dispatch_counters(self) -> Iterator[tuple[str, int]]:
        """A dispatch has a value for each instance of a counter. They are added up, as in the CSV."""
        sums = f"SELECT event_id, pmc_id, sum(value) AS value, count(*) AS rows FROM {self._values()} GROUP BY 1, 2"
        columns = {"agent": self._on_track("agent_id"), "name": "r.kernel_id", "counter": "p.pmc_id", "rows": "p.rows"}
        rest = f"JOIN ({sums}) p ON p.event_id = r.event_id"
        for process, points in self._records("kernel_dispatch", columns, rest=rest, reals={"value": "p.value"}):
            distinct = Distinct(points, "name")
            kernels = kernel_names(self._names(distinct, "info_kernel_symbol", _SYMBOL))
            process.further.add_points(points.append_column("kernel", kernels.take(distinct.codes)))
            yield "pmc_event", pc.sum(points["rows"]).as_py()

    def _read_sampled_counters(self) -> Iterator[tuple[str, int]]:
        """Those of rocprofiler-systems: of a GPU, a thread or the process."""
        on_gpu = "c.target_arch IS 'GPU'"
        columns = {"agent": f"iif({on_gpu}, c.agent_id, NULL)", "thread": f"iif({on_gpu}, NULL, t.tid)"}
        rest = f"JOIN {self._values()} p ON p.event_id = r.event_id JOIN {self._view('info_pmc')} c ON c.id = p.pmc_id"
        for process, points in self._records(
            "sample", columns | {"counter": "c.id"}, rest=rest, reals={"value": "p.value"}
        ):
            process.further.add_points(points)
            yield from (("pmc_event", len(points)), ("sample", len(points)))

    def _values(self) -> str:
        """A value with a `sample_id` is of streaming performance monitoring, which is not read."""
        sample = self._database.optional("rocpd_pmc_event", "sample_id")["sample_id"]
        return f"(SELECT * FROM {self._view('pmc_event')} WHERE value NOT NULL AND {sample} IS NULL)"

    def _read_marks(self, has_counters: bool) -> Iterator[tuple[str, int]]:
        """The samples that do not time a counter."""
        timed = {"event_id": "r.event_id"} if has_counters else {}
        if has_counters and "sample_id" in self._database.columns("rocpd_pmc_event"):
            timed["sample_id"] = "r.id"
        of_counters = (f"iif({own} IN (SELECT {id} FROM {self._view('pmc_event')}), 1, 0)" for id, own in timed.items())
        name = "r.name_id" if "name_id" in self._database.columns("rocpd_sample") else "NULL"
        columns = {"thread": "t.tid", "operation": name, "category": "e.category_id"}
        rest = f"WHERE NOT ({' OR '.join(of_counters) or 0})"
        for process, marks in self._records("sample", columns, {"message": _MESSAGE}, rest=rest):
            distinct = Distinct(marks, "message", "operation", "category")
            messages, kinds = self._ingest.text(distinct["message"]), self._kinds(distinct["category"])
            names = pc.coalesce(blank_as_null(messages), self._texts("string", "string", distinct["operation"]), kinds)
            process.further.add_marks(marks, names.fill_null(""), kinds, distinct.codes)
            yield "sample", len(marks)

    def _records(
        self,
        view: str,
        integers: Columns,
        texts: Columns | None = None,
        arguments: "_Arguments | None" = None,
        *,
        rest: str = "",
        reals: Columns | None = None,
    ) -> Iterator[tuple[Process, pa.Table]]:
        """In `rest` and in the columns, `r` is the view, `e` its event and `t` its track."""
        rows = f"{self._view(view)} r LEFT JOIN {self._view('event')} e ON e.id = r.event_id"
        stored = {"start": "timestamp"} if view == "sample" else {"start": "start", "end": "end"}
        times = {name: f"[{at}].value" if self._is_schema_4 else f"r.[{at}]" for name, at in stored.items()}
        if has_track := self._is_schema_4 or view == "sample":
            rows += f" LEFT JOIN {self._view('track')} t ON t.id = r.track_id"
        for at in stored.values() if self._is_schema_4 else ():
            rows += f" LEFT JOIN {self._view('timestamp')} [{at}] ON [{at}].id = r.{at}_id"
        rows += f" {rest}"
        # The column `correlation_id` is the user's own id. The profiler's is `stack_id`.
        columns = {**times, "process": "t.pid" if has_track else "r.pid", "correlation": "e.stack_id", **integers}
        if arguments:
            columns["event"] = "r.event_id"
            rows += f" ORDER BY r.{self._database.sort_key(self._view(view), 'event_id')}"
        for batch in self._database.batches(rows, columns, texts, reals):
            if arguments:
                batch = batch.append_column("args", arguments.of(batch["event"]))
            for (id,), records in split(batch, "process"):
                if id not in self._processes:
                    self._processes[id] = self._recording.process(id)
                yield self._processes[id], records

    def _describe_processes(self, has_counters: bool) -> None:
        listed = {row["id"]: row for row in self._info("process", ["pid", "nid"], [])}
        hosts = {row["id"]: row["hostname"] for row in self._info("node", [], ["hostname"])}
        threads = {row["id"]: (row["tid"], row["name"]) for row in self._info("thread", ["tid"], ["name"])}
        # The column `uuid` is of no use: it holds the PCI id of the GPU's model.
        agents = {
            row["id"]: described_agent(
                row["type"] or "agent", row["type_index"] or 0, row["product_name"] or row["name"], row
            )
            for row in self._info("agent", ["type_index"], ["type", "name", "product_name"], AGENT_NUMBERS)
        }
        # Names that only repeat the number are left out, so that tracks are called as in the other outputs.
        streams = {
            row["id"]: row["name"]
            for row in self._info("stream", [], ["name"])
            if not re.fullmatch(f"|Default Stream|Stream {row['id']}", row["name"])
        }
        listed_counters = self._info("pmc", [], ["name", "units"]) if has_counters else []
        counters = {row["id"]: (row["name"], row["units"] or None) for row in listed_counters}
        for id, process in self._processes.items():
            process.further.counters.update(counters)
            if id in listed:
                process.pid, process.host = listed[id]["pid"], hosts.get(listed[id]["nid"]) or None
            process.threads, process.agents, process.stream_names = threads, agents, streams

    def _info(
        self, subject: str, integers: list[str], texts: list[str], members: Sequence[str] = ()
    ) -> list[dict[str, Any]]:
        """`members` are integers in the JSON of the column `extdata`. What the table lacks is null or blank."""
        if not self._has(f"info_{subject}"):
            return []
        optional = partial(self._database.optional, f"rocpd_info_{subject}")
        extdata = f"CAST({optional('extdata')['extdata']} AS TEXT)"
        found = {
            name: f"CASE WHEN json_valid({extdata}) THEN CAST({extdata} ->> '$.{name}' AS INT) END" for name in members
        }
        rows = self._database.table(self._view(f"info_{subject}"), optional("id", *integers) | found, optional(*texts))
        decoded = {name: self._ingest.text(contiguous(rows[name])) for name in texts}
        return pa.table({name: decoded.get(name, rows[name]) for name in rows.column_names}).to_pylist()

    def _names(self, distinct: Distinct, view: str, text: str) -> pa.Array:
        substitute = "kernel {name}" if view == "info_kernel_symbol" else "string {name}"
        return named(self._texts(view, text, distinct["name"]), distinct, substitute, self._ingest.report)

    def _kinds(self, ids: pa.Array) -> pa.Array:
        view, text = ("info_category", "name") if self._is_schema_4 else ("string", "string")
        return blank_as_null(self._texts(view, text, ids))

    def _texts(self, view: str, text: str, ids: pa.Array) -> pa.Array:
        return self._ingest.text(self._database.lookup(self._view(view), text, ids))

    def _on_track(self, column: str) -> str:
        return f"t.{column}" if self._is_schema_4 else f"r.{column}"

    def _has(self, view: str) -> bool:
        return f"rocpd_{view}" in self._database.relations

    def _view(self, view: str) -> str:
        """This guid's rows of a view.

        In a merged file the view is a union, which SQLite would copy and index for every join. The guid's own
        table under it has the same rows, and `id` as its key.
        """
        own = f"rocpd_{view}_{self._guid.replace('-', '_')}"
        if own in self._database.relations:
            return identifier(own)
        return f"(SELECT * FROM rocpd_{view} WHERE coalesce(guid, '') = {literal(self._guid)})"


class _Arguments:
    """Walks the arguments of calls beside the calls, both in the order of their events. A join would need an index."""

    def __init__(self, database: Database, view: str, ingest: Ingest) -> None:
        rows = f"{view} ORDER BY {database.sort_key(view, 'event_id')}"
        integers = {"event": "event_id", "position": "position"}
        self._batches = database.batches(rows, integers, {"name": "name", "value": "value"})
        self._held = next(self._batches)
        self._ingest = ingest

    def of(self, events: pa.ChunkedArray) -> pa.Array:
        wanted: Ints = to_numpy(events)
        parts, batch = [], self._held
        while batch is not None:
            ids = to_numpy(batch["event"])
            parts.append(batch.slice(ids.searchsorted(wanted[0])))
            if len(ids) and ids[-1] > wanted[-1]:
                break
            batch = next(self._batches, None)
        rows = pa.concat_tables(parts)
        ids = to_numpy(rows["event"])
        self._held = rows.slice(ids.searchsorted(wanted[-1]))
        end = ids.searchsorted(wanted[-1], "right")
        rows, ids, positions = rows.slice(0, end), ids[:end], to_numpy(rows["position"])[:end]
        if ((ids[1:] == ids[:-1]) & (positions[1:] < positions[:-1])).any():
            rows = rows.take(np.lexsort((positions, ids)))
        firsts = run_starts(ids)
        names, values = (self._ingest.text(contiguous(rows[column])) for column in ("name", "value"))
        return arguments_from_pairs(np.append(firsts, end), names, values).take(
            pc.index_in(events, pa.array(ids[firsts]))
        )
