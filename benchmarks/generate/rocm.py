"""One process as rocprofv3 records it: four threads that launch kernels and copies on eight streams.

Each launch is a HIP call and a GPU record, and every four launches lie in a ROCTx range. The path's suffix picks the
output: `.json`, none for a folder of CSV files, and otherwise rocpd of schema 3.
"""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

EVENT_TABLES = ("rocpd_region", "rocpd_kernel_dispatch", "rocpd_memory_copy")

_GUID = "00001004-1111-7222-8333-444455556666"
_KERNELS = {id: f"void gemm<{id}, float>(float const*, float*, int)" for id in range(1, 201)}
_DIRECTIONS = ["MEMORY_COPY_HOST_TO_DEVICE", "MEMORY_COPY_DEVICE_TO_HOST"]
_STRINGS = [
    *("HIP_RUNTIME_API_EXT", "hipLaunchKernel", "hipMemcpyAsync", "MARKER_CORE_RANGE_API", "roctxThreadRangeA"),
    *("KERNEL_DISPATCH", "MEMORY_COPY", *_DIRECTIONS, ""),
]

_RECORDS = """
CREATE TEMP TABLE launches AS
WITH RECURSIVE n(i, state) AS (
    SELECT 0, {seed} % 2147483646 + 1 UNION ALL SELECT i + 1, state * 48271 % 2147483647 FROM n WHERE i + 1 < {launches}
)
SELECT i, 2 * i + 2 AS correlation, 4100 + i / 4 % 4 AS thread, 912345678000000 + i * 20000 AS time, state AS noise,
    i % 10 = 0 AS is_copy, state % 8 AS stream
FROM n;
CREATE TEMP VIEW calls AS
    SELECT *, time + 1000 + noise % 1000 AS start, time + 5000 + noise % 4000 AS [end] FROM launches;
CREATE TEMP VIEW ranges AS
    SELECT i, correlation - 1 AS correlation, thread, time AS start, time + 70000 + noise % 5000 AS [end],
        'layer ' || (i / 4 % 32) AS message
    FROM launches WHERE i % 4 = 0;
CREATE TEMP VIEW gpu AS
    SELECT *, time + 9000 + noise % 3000 AS start, time + 12000 + noise % 17000 AS [end] FROM launches;
CREATE TEMP VIEW kernels AS
    SELECT *, 1 + noise / 7 % 200 AS kernel, 256 << (noise % 5) AS grid FROM gpu WHERE NOT is_copy;
CREATE TEMP VIEW copies AS SELECT *, noise / 8 % 2 AS to_host, 4096 << (noise % 12) AS bytes FROM gpu WHERE is_copy;
"""

# Each table's columns after `id` and `guid`, and its rows. Events are numbered one type after another.
_ROCPD = {
    "string": ("string", ["key + 1, {guid}, value FROM json_each('{strings}')"]),
    "info_process": ("pid", ["4100, {guid}, 4100"]),
    "info_agent": (
        "type, type_index, name, product_name",
        ["0, {guid}, 'CPU', 0, 'CPU', 'CPU'", "1, {guid}, 'GPU', 0, 'gfx942', 'AMD Instinct MI300X'"],
    ),
    "info_kernel_symbol": ("kernel_name, display_name", ["key, {guid}, value, value FROM json_each('{kernels}')"]),
    "event": (
        "category_id, stack_id, parent_stack_id, correlation_id, call_stack, line_info, extdata",
        [
            "1 + i, {guid}, 1, correlation, 0, 0, '{{}}', '{{}}', '{{}}' FROM calls",
            "1 + i + {n}, {guid}, 4, correlation, 0, 0, '{{}}', '{{}}', json_object('message', message) FROM ranges",
            "1 + i + 2 * {n}, {guid}, 6, correlation, correlation, 0, '{{}}', '{{}}', '{{}}' FROM kernels",
            "1 + i + 3 * {n}, {guid}, 7, correlation, correlation, 0, '{{}}', '{{}}', '{{}}' FROM copies",
        ],
    ),
    "arg": (
        "event_id, position, type, name, value, extdata",
        ["NULL, {guid}, 1 + i, 2, 'unsigned long', 'sizeBytes', bytes, '{{}}' FROM copies"],
    ),
    "region": (
        "nid, pid, tid, start, [end], name_id, event_id, extdata",
        [
            "NULL, {guid}, 77, 4100, thread, start, [end], 2 + is_copy, 1 + i, '{{}}' FROM calls",
            "NULL, {guid}, 77, 4100, thread, start, [end], 5, 1 + i + {n}, '{{}}' FROM ranges",
        ],
    ),
    "kernel_dispatch": (
        "nid, pid, tid, agent_id, kernel_id, dispatch_id, queue_id, stream_id, start, [end], private_segment_size, "
        "group_segment_size, workgroup_size_x, workgroup_size_y, workgroup_size_z, grid_size_x, grid_size_y, "
        "grid_size_z, region_name_id, event_id, extdata",
        [
            "NULL, {guid}, 77, 4100, thread, 1, kernel, i, 1 + stream % 4, stream, start, [end], 0, 0, 256, 1, 1, "
            "grid, 1, 1, 10, 1 + i + 2 * {n}, '{{}}' FROM kernels"
        ],
    ),
    "memory_copy": (
        "nid, pid, tid, start, [end], name_id, dst_agent_id, dst_address, src_agent_id, src_address, size, queue_id, "
        "stream_id, region_name_id, event_id, extdata",
        [
            "NULL, {guid}, 77, 4100, thread, start, [end], 8 + to_host, 1 - to_host, NULL, to_host, NULL, bytes, NULL, "
            "stream, NULL, 1 + i + 3 * {n}, '{{}}' FROM copies"
        ],
    ),
}

_TIMES = '"Correlation_Id","Start_Timestamp","End_Timestamp"'
_CALL_HEADER = f'"Domain","Function","Process_Id","Thread_Id",{_TIMES}'
_SIZES = ",".join(f'"{size}_Size_{axis}"' for size in ("Workgroup", "Grid") for axis in "XYZ")
# Each file's header, the format of a row, and its values.
_CSV = {
    "hip_api": (
        _CALL_HEADER,
        '"HIP_RUNTIME_API_EXT","%s",4100,%d,%d,%d,%d',
        "iif(is_copy, 'hipMemcpyAsync', 'hipLaunchKernel'), thread, correlation, start, [end] FROM calls",
    ),
    "marker_api": (
        _CALL_HEADER,
        '"MARKER_CORE_RANGE_API","%s",4100,%d,%d,%d,%d',
        "message, thread, correlation, start, [end] FROM ranges",
    ),
    "kernel": (
        f'"Kind","Agent_Id","Queue_Id","Stream_Id","Kernel_Name",{_TIMES},{_SIZES}',
        '"KERNEL_DISPATCH","Agent 1",%d,%d,"void gemm<%d, float>(float const*, float*, int)",%d,%d,%d,256,1,1,%d,1,1',
        "1 + stream % 4, stream, kernel, correlation, start, [end], grid FROM kernels",
    ),
    "memory_copy": (
        f'"Kind","Direction","Stream_Id","Source_Agent_Id","Destination_Agent_Id",{_TIMES}',
        '"MEMORY_COPY","MEMORY_COPY_%s",%d,"Agent %d","Agent %d",%d,%d,%d',
        "iif(to_host, 'DEVICE_TO_HOST', 'HOST_TO_DEVICE'), stream, to_host, 1 - to_host, correlation, start, [end] "
        "FROM copies",
    ),
}

_COMMON = '"thread_id":%d,"correlation_id":{"internal":%d,"external":0},"start_timestamp":%d,"end_timestamp":%d'
# Each array's members besides those, and their values.
_JSON = {
    "hip_api": ('"kind":1,"operation":%d', "is_copy FROM calls"),
    "marker_api": ('"kind":2,"operation":%d', "0 FROM ranges"),
    "kernel_dispatch": (
        '"kind":3,"operation":0,"dispatch_info":{"agent_id":{"handle":1},"queue_id":{"handle":%d},"kernel_id":%d,'
        '"workgroup_size":{"x":256,"y":1,"z":1},"grid_size":{"x":%d,"y":1,"z":1}},"stream_id":{"handle":%d}',
        "1 + stream % 4, kernel, grid, stream FROM kernels",
    ),
    "memory_copy": (
        '"kind":4,"operation":%d,"src_agent_id":{"handle":%d},"dst_agent_id":{"handle":%d},"bytes":%d,'
        '"stream_id":{"handle":%d}',
        "to_host, to_host, 1 - to_host, bytes, stream FROM copies",
    ),
}
_KINDS = {
    "NONE": [],
    "HIP_RUNTIME_API_EXT": ["hipLaunchKernel", "hipMemcpyAsync"],
    "MARKER_CORE_RANGE_API": ["roctxThreadRangeA"],
    "KERNEL_DISPATCH": ["KERNEL_DISPATCH_COMPLETE"],
    "MEMORY_COPY": _DIRECTIONS,
}


def generate(path: Path, events: int, seed: int = 0) -> None:
    """Writes `events` zones, rounded down to a multiple of 9."""
    path, launches = Path(path), events // 9 * 4
    is_rocpd = path.suffix not in (".json", "")
    if is_rocpd:
        path.unlink(missing_ok=True)
    with closing(sqlite3.connect(path if is_rocpd else "")) as database:
        database.executescript(_RECORDS.format(seed=seed, launches=launches))
        if is_rocpd:
            _write_rocpd(database, launches)
        else:
            (_write_json if path.suffix else _write_csv)(database, path)


def _write_rocpd(database: sqlite3.Connection, launches: int) -> None:
    values = {"guid": f"'{_GUID}'", "n": launches, "strings": json.dumps(_STRINGS), "kernels": json.dumps(_KERNELS)}
    database.executescript("PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF")
    database.execute("CREATE TABLE rocpd_metadata AS SELECT 'schema_version' AS tag, '3' AS value")
    for view, (columns, selections) in _ROCPD.items():
        table = f"rocpd_{view}_{_GUID.replace('-', '_')}"
        database.execute(f"CREATE TABLE {table} (id INTEGER PRIMARY KEY, guid, {columns})")
        database.execute(f"CREATE VIEW rocpd_{view} AS SELECT * FROM {table}")
        for selection in selections:
            database.execute(f"INSERT INTO {table} SELECT {selection.format(**values)}")
    database.commit()


def _write_csv(database: sqlite3.Connection, folder: Path) -> None:
    folder.mkdir(exist_ok=True)
    for name, (header, row, selection) in _CSV.items():
        with (folder / f"4100_{name}_trace.csv").open("w") as file:
            print(header, file=file)
            file.writelines(row % values + "\n" for values in database.execute(f"SELECT {selection}"))


def _write_json(database: sqlite3.Connection, path: Path) -> None:
    messages = database.execute("SELECT correlation, message FROM ranges")
    tables = {
        "metadata": {"pid": 4100},
        "agents": [{"id": {"handle": 1}, "type": 2, "logical_node_id": 1, "product_name": "AMD Instinct MI300X"}],
        "strings": {
            "buffer_records": [{"kind": kind, "operations": names} for kind, names in _KINDS.items()],
            "marker_api": [{"key": key, "value": message} for key, message in messages],
        },
        "kernel_symbols": [{"kernel_id": id, "formatted_kernel_name": name} for id, name in _KERNELS.items()],
    }
    with path.open("w") as file:
        file.write(f'{{"rocprofiler-sdk-tool":[{json.dumps(tables)[:-1]},"buffer_records":{{"scratch_memory":[]')
        for name, (members, selection) in _JSON.items():
            record = f"{{{_COMMON},{members}}}"
            rows = database.execute(f"SELECT thread, correlation, start, [end], {selection}")
            file.write(f',"{name}":[')
            file.writelines("," * bool(index) + record % values for index, values in enumerate(rows))
            file.write("]")
        file.write("}}]}")
