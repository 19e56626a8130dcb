"""The columns and the JSON keys of results, as the library and the commands give them for sample traces."""

import contextlib
import io
import json
from collections import defaultdict
from pathlib import Path

from reference.markdown import code, table

import zonestore
from zonestore.analysis.compare.verdicts import VERDICTS
from zonestore.analysis.ranks.stragglers import COLLECTIVES, PIPELINE
from zonestore.cli import main
from zonestore.model.layers import LAYERS
from zonestore.model.zone_event import ACTIVITIES, DERIVED, EXTENSIONS, KINDS, ROLES
from zonestore.query.kernel_classes import CLASSES
from zonestore.query.rows import COLUMNS

_ROOT = Path(__file__).parents[2]
_TRACE, _RANKS = _ROOT / "schema/v1/frozen.zones", _ROOT / "tests/samples/rocm/two_ranks_results.db"
_LAYERED = _ROOT / "schema/v2/frozen.zones"
# Commands that print a list of rows, with the arguments that give them every column.
_ROWS = {
    "stats": [_TRACE],
    "search": [_TRACE],
    "histogram": [_TRACE],
    "flame": [_TRACE],
    "frames": [_TRACE],
    "stragglers": [_RANKS, "--on", "hipStreamSynchronize"],
    "collectives": [_RANKS, "--communication", "hipStreamSynchronize"],
    "ops": [_TRACE],
    "calls": [_TRACE],
    "kinds": [_TRACE],
    "history": [_TRACE],
}
_OBJECTS = {"info": [_TRACE], "compare": [_LAYERED, _LAYERED], "gpu": [_TRACE], "memory": [_LAYERED]}
_OBJECTS |= {"critical-path": [_TRACE], "summary": [_ROOT / "examples/cuda-base.tracy"]}
# What these hold comes from the trace.
_OPEN_OBJECTS = ("args", "skipped")
_EXTENSION_OF_THE_SAMPLE = "occupancy"
_STORED = {"`zonestore.ZoneEvent`": zonestore.ZoneEvent} | {
    f"The extension `{name}`": schema for name, schema in EXTENSIONS.items()
}


def zone_columns():
    rows = [(title, _typed(schema)) for title, schema in _STORED.items()]
    stored = {name for schema in _STORED.values() for name in schema.names}
    rows += [(f"[The layer](layers.md) `{name}`", _typed(own.extensions)) for name, own in [*LAYERS.items()][1:]]
    rows.append(("[Naming the code](figures.md#columns-that-name-the-code)", code(DERIVED)))
    others = (name for name in COLUMNS.names if name not in {*stored, *DERIVED})
    rows.append(("[Worked out on request](commands.md#columns)", code([*others, "args.KEY"])))
    yield table(["Group", "Columns"], rows)


def row_columns():
    extensions = {_EXTENSION_OF_THE_SAMPLE, *(name for schema in EXTENSIONS.values() for name in schema.names)}
    found = {}
    for command, arguments in _ROWS.items():
        found |= _keys(_printed(command, arguments), command)
    found["search"] = [name for name in found["search"] if name not in extensions]
    with zonestore.open(_TRACE) as trace:
        for name in _ROWS.keys() - {"kinds", "stragglers", "collectives", "history"}:
            method = getattr(trace, "frame_times" if name == "frames" else name)
            assert method().columns == list(_printed(name, _ROWS[name])[0]), name
        added = {
            "stats": ("`--percentiles 99`", trace.stats(percentiles=99), trace.stats()),
            "search": ("`--stack`", trace.search(stack=True), trace.search()),
            "flame": ("`--base`", trace.flame(base=trace), trace.flame()),
        }
        found |= {"Trace.frames": trace.frames.columns, "Trace.clocks": trace.clocks.columns}
    cells = {name: code(columns) for name, columns in found.items()}
    cells["search"] += ", and the trace's extension columns"
    for name, (option, longer, plain) in added.items():
        cells[name] += f". {option} adds {code(column for column in longer.columns if column not in plain.columns)}"
    yield table(["Result", "Columns"], ((f"`{name}`", cell) for name, cell in cells.items()))


def object_keys():
    found = {}
    for command, arguments in _OBJECTS.items():
        found |= _keys(_printed(command, arguments), command)
    with zonestore.open(_TRACE) as trace:
        assert set(trace.gpu().tracks.columns) == {"context", *found["gpu.contexts.tracks"]}
        # The sample has no rows here.
        found["gpu.suspects"] = trace.gpu().suspects.columns
    yield table(["Object", "Keys"], ((f"`{path}`", code(keys)) for path, keys in found.items()))


def values():
    choices = {"kind": KINDS, "role": ROLES, "activity": ACTIVITIES, "kernel_class": CLASSES, "verdict": VERDICTS}
    choices |= {"direction": ("forward", "backward"), "aligned_by": ("epoch", "zones", "offset")}
    choices |= {"late_in": (COLLECTIVES, PIPELINE), "step_kind": ("prefill", "decode", "mixed", "idle")}
    yield table(["Column", "Values"], ((f"`{name}`", code(dict.fromkeys(known))) for name, known in choices.items()))


def _typed(schema):
    by_type = defaultdict(list)
    for field in schema:
        by_type[str(field.type)].append(field.name)
    return "; ".join(f"{code(names)} ({type})" for type, names in by_type.items())


def _printed(command, arguments):
    out = io.TextIOWrapper(io.BytesIO(), "utf-8")
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(io.StringIO()):
        assert main([command, *map(str, arguments), "--format", "json"]) == 0
    return json.loads(out.buffer.getvalue())


def _keys(value, path, found=None):
    """The keys of the objects at each path, in their order. A list has the path of its items."""
    found = {} if found is None else found
    if isinstance(value, list):
        for item in value:
            _keys(item, path, found)
    elif isinstance(value, dict):
        found[path] = list(dict.fromkeys([*found.get(path, ()), *value]))
        for key, member in value.items():
            if key not in _OPEN_OBJECTS:
                _keys(member, f"{path}.{key}", found)
    return found
