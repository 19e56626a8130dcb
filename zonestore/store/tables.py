"""The tables of a `.zones` file. In each, a row's id is its row number."""

import pyarrow as pa

from zonestore.model import zone_event
from zonestore.model.times import EARLIEST, LATEST, LONGEST, UNTIMED
from zonestore.model.zone_event import API, GPU, KINDS, NESTINGS, TEXT, ZONE_EVENT
from zonestore.store.declarations import OWN_ROWS, Column, Table, column

# A reader refuses more. Our row groups have at most 2^18 rows.
MOST_GROUP_ROWS = 1 << 24
MOST_RECORDINGS = 1 << 20
MOST_TABLE_BYTES = 4 << 30

_INT32, _INT64 = pa.int32(), pa.int64()
_DURATIONS, _SUMS = (0, LONGEST), (0, 2**63)
_TIMES, _BOUNDS = (EARLIEST, LATEST), (EARLIEST, LATEST + 1)

# The Parquet columns. Those of the extensions follow them.
ZONES = pa.schema(
    [
        *(ZONE_EVENT.field(name).with_nullable(False) for name in ("kind", "context", "track", "name", "role")),
        ZONE_EVENT.field("start_ns"),
        ZONE_EVENT.field("duration_ns"),
        zone_event.column("path_id", _INT32, "A row of `paths`, which leads to its label and lane.", nullable=False),
        zone_event.column("packed_args", pa.large_binary(), "`args`, with its integers stored as differences."),
    ]
)

CONTEXTS = Table(
    column("name", TEXT, "The context's name, unique within the file."),
    Column(ZONE_EVENT.field("kind"), choices=KINDS),
    column(
        "recording",
        _INT32,
        "The recording's number, from 0. Contexts of one recording share a clock and frames.",
        between=(0, MOST_RECORDINGS),
    ),
    column("source", TEXT, "The name of the file that was imported."),
    column("host", TEXT, "The machine.", optional=True),
    column("rank", _INT32, "The process's rank in its job.", optional=True),
    column("api", TEXT, "The GPU's programming interface, such as `CUDA` or `HIP`.", optional=True),
    column("epoch_ns", _INT64, "The Unix time at which the context's clock read 0.", optional=True),
    column("timed", pa.bool_(), "False for a log without timestamps."),
    column("extensions", pa.list_(TEXT), "The names of the context's extension columns."),
    column("producer", TEXT, "The profiler or program that wrote the imported file.", optional=True),
    column(
        "device",
        TEXT,
        "The physical GPU. `uuid:...` and `pci:...` identify it on its host; any other name only within one recording.",
        optional=True,
    ),
    column("world_size", _INT32, "How many ranks its job has.", optional=True),
    column("process_groups", TEXT, "A JSON object with the ranks of each group of its job, by name.", optional=True),
    column(
        "device_properties",
        TEXT,
        "The GPU's properties as a JSON object, with those of these keys that the trace states: `name`, "
        "`compute_capability`, `multiprocessors`, `memory_bytes`, `peak_tflops_per_s` and `peak_gb_per_s`.",
        optional=True,
    ),
)

TRACKS = Table(
    column("context_id", _INT32, "A row of `contexts`.", row_of="contexts"),
    column("name", TEXT, "The track's name. Several tracks may have the same."),
    column("native_id", TEXT, "The profiler's own id of the thread or stream.", optional=True),
)

LANES = Table(
    column("track_id", _INT32, "A row of `tracks`.", optional=True, row_of="tracks"),
    Column(GPU.field("stream"), optional=True),
    column(
        "nesting",
        TEXT,
        "How its zones nest: `contained` (by time), `stated` (as the profiler recorded), or `concurrent` "
        "(its outermost zones may overlap). Null if unknown.",
        optional=True,
        choices=NESTINGS,
    ),
)

LABELS = Table(
    *(
        Column(ZONE_EVENT.field(name), optional=True)
        for name in ("name", "category", "role", "file", "line", "function")
    ),
    *(Column(field, optional=True) for field in (GPU.field("activity"), *API)),
    column("leaf", pa.bool_(), "True if zones with this label never have children."),
)

LABEL_ARGS = Table(
    column("label_id", _INT32, "A row of `labels`. The table is sorted by it.", row_of="labels"),
    column("args", TEXT, "A JSON object, whose members come first in the arguments of each zone with this label."),
)

PATHS = Table(
    column("parent_id", _INT32, "The parent's path, which is an earlier row; -1 at depth 0."),
    column("lane_id", _INT32, "A row of `lanes`.", row_of="lanes"),
    column("label_id", _INT32, "A row of `labels`.", row_of="labels"),
    Column(ZONE_EVENT.field("depth")),
    column(
        "ending",
        pa.int8(),
        "How its zones ended: 0 with a duration, -1 never, -2 the end was lost, -3 complete but without times.",
        between=(UNTIMED, 1),
    ),
)

TOTALS = Table(
    column(
        "count",
        _INT64,
        "How many zones have the path with this row number. 0 for a path that is only a caller in recorded stacks.",
        between=_SUMS,
    ),
    column("linked", _INT64, "How many of them have a launcher."),
    column(
        "total_ns",
        _INT64,
        "The sum of their durations, or 2^63 - 1 if it is more. 0 if they have no durations.",
        between=_SUMS,
    ),
    column("self_ns", _INT64, "The sum of their self times.", between=_SUMS),
    column("min_ns", _INT64, "The shortest duration.", between=_DURATIONS),
    column("max_ns", _INT64, "The longest duration.", between=_DURATIONS),
    column("self_squares", pa.float64(), "The sum of their squared self times.", between=(0, 2**127)),
    column(
        "excess_squares",
        pa.float64(),
        "The sum of (duration - `min_ns`)^2 over those zones. Null in a file of version 1.",
        optional=True,
        between=(0, 2**127),
    ),
)

MEASURES = Table(
    column(
        "path_id",
        _INT32,
        "A path whose rows have a finite `value` or `bytes`. The table is sorted by it.",
        row_of="paths",
    ),
    column("count", _INT64, "How many such values the path has.", between=(1, 2**63)),
    column("total", pa.float64(), "Their sum."),
    column("min", pa.float64(), "The smallest of them."),
    column("max", pa.float64(), "The largest of them."),
)

GROUPS = Table(
    column("zones", _INT32, "The number of rows in this Parquet row group.", between=(1, MOST_GROUP_ROWS + 1)),
    column("recording", _INT32, "The recording that all of them belong to."),
    column("start_ns", _INT64, "The earliest start, or 2^62 if there is none.", between=_BOUNDS),
    column("end_ns", _INT64, "The latest end; 2^62 if a zone never ended, -2^62 if there is none.", between=_BOUNDS),
    column("paths", _INT32, "How many rows of `presence` are this group's.", between=(1, MOST_GROUP_ROWS + 1)),
    column("carried", _INT32, "How many rows of `carried` are this group's.", between=(0, MOST_GROUP_ROWS + 1)),
    column("offset", _INT64, "The group's first byte."),
    column("length", _INT64, "Its size in bytes."),
    column("crc32", pa.uint32(), "The checksum of those bytes."),
    column(
        "first_issue_ns",
        _INT64,
        "A lower bound on the starts of its zones, the starts of their launchers, and their `cpu_start_ns`.",
        between=_BOUNDS,
    ),
    column("last_issue_ns", _INT64, "An upper bound on the same times.", between=_BOUNDS),
)

PRESENCE = Table(
    column("path_id", _INT32, "A path that has zones in the group.", row_of="paths"),
    column("max_ns", _INT64, "The longest duration among those zones.", between=_DURATIONS),
)

CARRIED = Table(
    column("id", _INT64, "A zone of an earlier group that has children in this one.", row_of=OWN_ROWS),
    column("depth", _INT64, "Its depth."),
    column("start_ns", _INT64, "Its start."),
    column("end_ns", _INT64, "Its end; equal to the start if it has no duration."),
    column("run_start_ns", _INT64, "The start of the last unbroken interval covered by children in earlier groups."),
    column("run_end_ns", _INT64, "The end of that interval."),
    column("covered_ns", _INT64, "The time that its children in this group cover.", between=_DURATIONS),
)

OVERLAPS = Table(
    column(
        "id",
        _INT64,
        "A zone that may overlap another zone of its thread which is neither its ancestor nor its descendant.",
        row_of=OWN_ROWS,
    ),
    column("path_id", _INT32, "Its path.", row_of="paths"),
    column("start_ns", _INT64, "Its start.", between=_TIMES),
    column("end_ns", _INT64, "Its end.", between=_TIMES),
    column(
        "ceded_start_ns",
        _INT64,
        "The start of the interval that it loses from its self time to a zone that started later.",
        between=_TIMES,
    ),
    column("ceded_end_ns", _INT64, "The end of that interval; equal to its start if nothing is lost.", between=_TIMES),
)

PYRAMID = Table(
    column("level", _INT32, "The node summarises 4^level row groups.", between=(0, 32)),
    column(
        "number", _INT64, "Its position in its level. Its first row group is `number` * 4^level.", between=(0, 2**31)
    ),
    column("shift", _INT32, "Its buckets are 2^shift ns long, and begin at multiples of that.", between=(0, 63)),
    column("offset", _INT64, "The first byte of its table `buckets`."),
    column("length", _INT64, "That table's size in bytes."),
    column("crc32", pa.uint32(), "The checksum of those bytes."),
)

BUCKETS = Table(
    column("path_id", _INT32, "The path of the longest zone that starts in the bucket.", row_of="paths"),
    column("step_ns", _INT64, "That zone's start minus the start in the previous row, or minus 0 in the first."),
    column("duration_ns", _INT64, "Its duration or, if it has none, its path's `ending`.", between=(UNTIMED, LONGEST)),
    column("count", _INT64, "How many zones of its lane and depth start in the bucket.", between=(1, 2**63)),
    column(
        "lowest",
        pa.float64(),
        "For counters: the smallest value in the bucket. The columns above then describe its last point.",
        optional=True,
    ),
    column("highest", pa.float64(), "For counters: the largest value.", optional=True),
    column("last", pa.float64(), "For counters: the last value.", optional=True),
)

FRAMES = Table(
    column("recording", _INT32, "The recording that marked the frame."),
    column("set", TEXT, "The frame set. A recording's first set is its main one."),
    column("number", _INT64, "The number that the profiler shows."),
    column("start_ns", _INT64, "The frame's start."),
    column("end_ns", _INT64, "Its end."),
)

FLOWS = Table(
    column("source_id", _INT64, "A zone, such as a forward operator.", row_of=OWN_ROWS),
    column("target_id", _INT64, "The zone that it caused, such as the backward operator.", row_of=OWN_ROWS),
)

SYNCS = Table(
    column("source_id", _INT64, "GPU work that was waited for.", row_of=OWN_ROWS),
    column(
        "target_id", _INT64, "The CPU call that waited for it, or the work on another stream that did.", row_of=OWN_ROWS
    ),
)

WARNINGS = Table(
    column("code", TEXT, "The stable code of a loss or a repair."),
    column("count", _INT64, "How often it happened."),
    column("message", TEXT, "What it means."),
    column("example", TEXT, "The first case.", optional=True),
    column("position", TEXT, "Where that was.", optional=True),
    column("source", TEXT, "The name of the file that was imported."),
)

SKIPPED = Table(
    column("type", TEXT, "A type of record that the import did not keep."),
    column("count", _INT64, "How many there were."),
)

TRACING_KINDS = Table(
    column("numbering", TEXT, "The numbering that the tracing kind belongs to, such as `buffer`."),
    column("number", _INT64, "The kind's number."),
    column("name", TEXT, "The kind's name."),
    column("operation_numbers", pa.list_(_INT64), "The numbers of its operations."),
    column("operation_names", pa.list_(TEXT), "Their names, in the same order."),
)

# Each segment has these, and `extensions`.
OF_SEGMENT = {
    "contexts": CONTEXTS,
    "tracks": TRACKS,
    "lanes": LANES,
    "labels": LABELS,
    "label_args": LABEL_ARGS,
    "paths": PATHS,
    "totals": TOTALS,
    "measures": MEASURES,
    "groups": GROUPS,
    "presence": PRESENCE,
    "carried": CARRIED,
    "overlaps": OVERLAPS,
    "pyramid": PYRAMID,
}
# The file has these once. Their ids are those of zones.
EDGES = {"flows": FLOWS, "syncs": SYNCS}
OF_TRACE = {"frames": FRAMES, **EDGES, "warnings": WARNINGS, "skipped": SKIPPED, "kinds": TRACING_KINDS}
SIDE_TABLES = OF_SEGMENT | OF_TRACE
# With the one that each node of a pyramid has.
DECLARED = SIDE_TABLES | {"buckets": BUCKETS}

# Extension columns that a label or a lane holds once for all of its zones.
SHARED_EXTENSIONS = frozenset(("stream", "activity", *API.names))
