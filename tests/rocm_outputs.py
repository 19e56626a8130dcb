"""Writes one rocprofv3 run in each of its outputs, record by record."""

import json
import sqlite3
from contextlib import closing
from dataclasses import dataclass, field

HIP, RANGE = "HIP_RUNTIME_API_EXT", "MARKER_CORE_RANGE_API"
TO_DEVICE, TO_HOST = "MEMORY_COPY_HOST_TO_DEVICE", "MEMORY_COPY_DEVICE_TO_HOST"
AGENTS = [("CPU", 0, "Some CPU"), ("GPU", 0, "MI300X"), ("GPU", 1, "MI300X")]
HANDLE = 37_000
COUNTERS = ["SQ_WAVES", "FETCH_SIZE"]
# Of each agent: the bus, device and function.
LOCATIONS = [0, 0x7500, 0xE509]


@dataclass
class Call:
    name: str
    start: int
    end: int
    correlation: int = 0
    thread: int = 1
    is_range: bool = False
    args: dict = field(default_factory=dict)
    status: int | None = None


@dataclass
class Work:
    """A copy if it is named like one, and otherwise a kernel."""

    name: str
    start: int
    end: int
    correlation: int = 0
    agent: int = 1
    stream: int | None = 0
    queue: int = 1
    # Of a kernel: by counter, the value of each instance.
    counters: dict = field(default_factory=dict)

    @property
    def ends(self):
        return (self.agent, 0) if self.name == TO_HOST else (0, self.agent)


@dataclass
class Memory:
    """An allocation, or a free if it has no agent. It happens within a call."""

    call: Call
    address: int
    agent: int | None = None
    size: int = 0
    is_virtual: bool = False

    @property
    def times(self):
        return self.call.start, self.call.end - 1


@dataclass
class Process:
    pid: int
    calls: list = field(default_factory=list)
    work: list = field(default_factory=list)
    memory: list = field(default_factory=list)

    @property
    def kernels(self):
        return [work for work in self.work if work.name not in (TO_DEVICE, TO_HOST)]

    @property
    def copies(self):
        return [work for work in self.work if work.name in (TO_DEVICE, TO_HOST)]


def write_csv(folder, *processes):
    times = ["Correlation_Id", "Start_Timestamp", "End_Timestamp"]
    for p in processes:
        files = {
            "agent_info": [["Logical_Node_Id", "Agent_Type", "Domain", "Location_Id", "Product_Name"]]
            + [[node, type, 1, LOCATIONS[node], product] for node, (type, _, product) in enumerate(AGENTS)],
            "hip_api_trace": [["Domain", "Function", "Process_Id", "Thread_Id", *times]]
            + [[RANGE if c.is_range else HIP, c.name, p.pid, c.thread, c.correlation, c.start, c.end] for c in p.calls],
            "kernel_trace": [["Kind", "Agent_Id", "Queue_Id", "Stream_Id", "Kernel_Name", *times]]
            + [
                ["KERNEL_DISPATCH", f"Agent {k.agent}", k.queue, k.stream, k.name, k.correlation, k.start, k.end]
                for k in p.kernels
            ],
            "memory_copy_trace": [["Kind", "Direction", "Stream_Id", "Source_Agent_Id", "Destination_Agent_Id", *times]]
            + [
                ["MEMORY_COPY", c.name, c.stream, *(f"Agent {a}" for a in c.ends), c.correlation, c.start, c.end]
                for c in p.copies
            ],
        }
        if p.memory:
            files["memory_allocation_trace"] = [["Operation", "Agent_Id", "Allocation_Size", "Address", *times]]
        for m in p.memory:
            operation = "MEMORY_ALLOCATION_" + "VMEM_" * m.is_virtual + ("FREE" if m.agent is None else "ALLOCATE")
            row = [operation, "" if m.agent is None else f"Agent {m.agent}", m.size, f"{m.address:#018x}"]
            files["memory_allocation_trace"].append([*row, m.call.correlation, *m.times])
        if points := [
            [f"Agent {k.agent}", p.pid, k.name, name, sum(values), k.correlation, k.start, k.end]
            for k in p.kernels
            for name, values in k.counters.items()
        ]:
            titles = ["Agent_Id", "Process_Id", "Kernel_Name", "Counter_Name", "Counter_Value", *times]
            files["counter_collection"] = [titles, *points]
        for name, rows in files.items():
            lines = [
                ",".join(f'"{v}"' if isinstance(v, str) else "" if v is None else str(v) for v in row) for row in rows
            ]
            (folder / f"{p.pid}_{name}.csv").write_bytes("\n".join([*lines, ""]).encode())
    return folder


def as_json(*processes):
    return {"rocprofiler-sdk-tool": [_json_process(process) for process in processes]}


def write_json(folder, *processes, **options):
    (folder / "results.json").write_text(json.dumps(as_json(*processes), **options))
    return folder / "results.json"


def _json_process(p):
    functions = sorted({call.name for call in p.calls if not call.is_range})
    kinds = {"NONE": [], HIP: functions, RANGE: ["roctxThreadRangeA"], "MEMORY_COPY": [TO_DEVICE, TO_HOST]}

    def record(r, kind, operation, **more):
        times = {"start_timestamp": r.start, "end_timestamp": r.end, "correlation_id": {"internal": r.correlation}}
        stream = {} if getattr(r, "stream", None) is None else {"stream_id": {"handle": r.stream}}
        return {"kind": kind, "operation": operation} | times | stream | more

    def call(c):
        args = [{"type": "int", "name": name, "value": value} for name, value in c.args.items()]
        status = {} if c.status is None else {"retval": {"hipError_t_retval": c.status}}
        return record(c, 1, functions.index(c.name), thread_id=c.thread, args=args, **status)

    def kernel(id, k):
        info = {"agent_id": {"handle": HANDLE + k.agent}, "queue_id": {"handle": k.queue}, "kernel_id": id}
        return record(k, 4, 2, dispatch_info=info)

    def measured(id, k):
        pairs = ((COUNTERS.index(name), value) for name, values in k.counters.items() for value in values)
        records = [{"counter_id": {"handle": counter}, "value": value} for counter, value in pairs]
        return {"dispatch_data": kernel(id, k), "records": records}

    def memory(m):
        return record(m.call, 16, 1 + m.is_virtual + 2 * (m.agent is None), thread_id=m.call.thread) | {
            "end_timestamp": m.times[1],
            "agent_id": {"handle": 0 if m.agent is None else HANDLE + m.agent},
            "address": f"{m.address:#018x}",
            "size": 88,
            "allocation_size": m.size,
        }

    def copy(c):
        source, destination = ({"handle": HANDLE + agent} for agent in c.ends)
        return record(c, 3, kinds["MEMORY_COPY"].index(c.name), src_agent_id=source, dst_agent_id=destination)

    return {
        "metadata": {"node": {"id": 5, "hostname": "node7"}, "pid": p.pid, "command": ["./app", "--token=SECRET"]},
        "agents": [
            {
                "id": {"handle": HANDLE + node},
                "type": 1 + (type == "GPU"),
                "logical_node_id": node,
                "product_name": product,
                "domain": 1,
                "location_id": LOCATIONS[node],
            }
            for node, (type, _, product) in enumerate(AGENTS)
        ],
        "counters": [{"id": {"handle": id}, "name": name} for id, name in enumerate(COUNTERS)],
        "strings": {
            "buffer_records": [{"kind": kind, "operations": names} for kind, names in kinds.items()],
            "callback_records": [{"kind": "NONE", "operations": []}, {"kind": "CODE_OBJECT", "operations": ["LOAD"]}],
            "marker_api": [{"key": c.correlation, "value": c.name} for c in p.calls if c.is_range],
        },
        "kernel_symbols": [{"kernel_id": id, "formatted_kernel_name": k.name} for id, k in enumerate(p.kernels, 1)],
        "callback_records": {
            "counter_collection": [measured(id, k) for id, k in enumerate(p.kernels, 1) if k.counters]
        },
        "buffer_records": {
            "memory_allocation": [memory(m) for m in p.memory],
            "kernel_dispatch": [kernel(id, k) for id, k in enumerate(p.kernels, 1)],
            "hip_api": [call(c) for c in p.calls if not c.is_range],
            "marker_api": [record(c, 2, 0, thread_id=c.thread) for c in p.calls if c.is_range],
            "memory_copy": [copy(c) for c in p.copies],
        },
    }


_TABLES = {
    "string": "string",
    "info_node": "hostname",
    "info_process": "nid, pid, command, environment",
    "info_thread": "tid, name",
    "info_agent": "type, type_index, product_name, name, uuid, extdata",
    "info_kernel_symbol": "display_name, kernel_name",
    "event": "category_id, stack_id, correlation_id, extdata",
    "arg": "event_id, position, name, value",
    "region": "pid, tid, start, [end], name_id, event_id",
    "kernel_dispatch": "pid, agent_id, queue_id, stream_id, start, [end], kernel_id, event_id",
    "memory_copy": "pid, src_agent_id, dst_agent_id, stream_id, size, start, [end], name_id, event_id",
    "memory_allocate": "pid, tid, agent_id, type, level, start, [end], address, size, event_id",
    "track": "pid, tid",
    "sample": "track_id, timestamp, event_id",
    "info_pmc": "name, units, target_arch, agent_id",
    "pmc_event": "event_id, pmc_id, value",
}


def write_rocpd(folder, *processes):
    """Schema 3 in plain tables. Each process counts its ids from 1, and none of them equals a real id."""
    with closing(sqlite3.connect(folder / "results.db")) as database:
        database.execute("PRAGMA synchronous = OFF")
        database.execute("CREATE TABLE rocpd_metadata AS SELECT 'schema_version' AS tag, '3.0.1' AS value")
        for table, columns in _TABLES.items():
            database.execute(f"CREATE TABLE rocpd_{table} (id, guid, {columns})")
        for process in processes:
            for table, rows in _rocpd_rows(process).items():
                # Nothing says in which order rows are stored.
                for id, row in reversed(list(enumerate(rows, 1))):
                    marks = ", ?" * len(row)
                    database.execute(
                        f"INSERT INTO rocpd_{table} VALUES (?, ?{marks})", (id, f"guid {process.pid}", *row)
                    )
        database.commit()
    return folder / "results.db"


def _rocpd_rows(p):
    tables = {table: [] for table in _TABLES}

    def add(table, *row):
        tables[table].append(row)
        return len(tables[table])

    def event(kind, record, **extdata):
        return add("event", add("string", kind), record.correlation, 0, json.dumps(extdata))

    pid = add("info_process", add("info_node", "node7"), p.pid, "./app --token=SECRET", '{"KEY": "SECRET"}')
    threads = {tid: add("info_thread", tid, None) for tid in sorted({call.thread for call in p.calls})}
    agents = [
        add("info_agent", *agent, "gfx942", 29_857, json.dumps({"domain": 1, "location_id": location}))
        for agent, location in zip(AGENTS, LOCATIONS, strict=True)
    ]
    for c in p.calls:
        id = event(RANGE, c, message=c.name) if c.is_range else event(HIP, c)
        name = add("string", "roctxThreadRangeA" if c.is_range else c.name)
        if c.is_range and c.start == c.end:
            add("sample", add("track", pid, threads[c.thread]), c.start, id)
        else:
            add("region", pid, threads[c.thread], c.start, c.end, name, id)
        for position, pair in enumerate(c.args.items()):
            add("arg", id, position, *pair)
    for k in p.kernels:
        symbol = add("info_kernel_symbol", k.name, "_Z.kd")
        id = event("KERNEL_DISPATCH", k)
        add("kernel_dispatch", pid, agents[k.agent], k.queue, k.stream, k.start, k.end, symbol, id)
        for name, value in ((name, value) for name, values in k.counters.items() for value in values):
            add("pmc_event", id, COUNTERS.index(name) + 1, value)
    for name in COUNTERS if tables["pmc_event"] else ():
        add("info_pmc", name, "", "GPU", agents[1])
    for m in p.memory:
        what = (None, "FREE") if m.agent is None else (agents[m.agent], "ALLOC")
        block = "VIRTUAL" if m.is_virtual else "REAL", *m.times, m.address - (m.address >> 63 << 64), m.size
        add("memory_allocate", pid, threads[m.call.thread], *what, *block, event("MEMORY_ALLOCATION", m.call))
    for c in p.copies:
        ends = (agents[agent] for agent in c.ends)
        add("memory_copy", pid, *ends, c.stream, None, c.start, c.end, add("string", c.name), event("MEMORY_COPY", c))
    return tables


def broken_off(database, journal_mode="DELETE"):
    """What a crash leaves after every call's end was set to 35: uncommitted, or only in the write-ahead log."""
    with closing(sqlite3.connect(database, isolation_level=None)) as connection:
        connection.executescript(f"PRAGMA journal_mode = {journal_mode}; PRAGMA cache_size = 1; BEGIN")
        connection.execute("UPDATE rocpd_region SET [end] = 35")
        # More than the cache holds, so that the changed pages reach the database.
        connection.execute("CREATE TABLE filler AS SELECT zeroblob(200000)")
        if journal_mode == "WAL":
            connection.execute("COMMIT")
        return {path.name: path.read_bytes() for path in database.parent.iterdir() if not path.name.endswith("-shm")}
