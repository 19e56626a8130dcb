"""Lists the public interface, one promise a line. Run as a script, it adds what is new to `interface.json`."""

import contextlib
import dataclasses
import inspect
import io
import json
from pathlib import Path

import zonestore
from zonestore.cli import COMMANDS, command_parser, main
from zonestore.model.warnings import Problem

RECORD = Path(__file__).with_name("interface.json")

_ROOT = Path(__file__).parents[1]
_FROZEN, _BASE, _SLOW = _ROOT / "schema/v1/frozen.zones", *sorted((_ROOT / "examples").glob("cuda-*.tracy"))
_JSON_CALLS = {
    "info": [_FROZEN],
    "stats": [_FROZEN, "--percentiles", "50"],
    "search": [_FROZEN, "--stack"],
    "histogram": [_FROZEN],
    "flame": [_FROZEN],
    "compare": [_BASE, _SLOW],
    "gpu": [_FROZEN],
    "stragglers": [_ROOT / "tests/samples/rocm/two_ranks_results.db", "--on", "hipStreamSynchronize"],
    "calls": [_FROZEN],
    "kinds": [_FROZEN],
}
# Their keys come from the trace.
_OPEN_OBJECTS = ("args", "skipped")


def promises():
    codes = (f"warning {problem.code}" for problem in Problem)
    return sorted({*_library(), *_columns(), *_flags(), *_json_keys(), *codes})


def _library():
    public = {name: getattr(zonestore, name) for name in zonestore.__all__}
    yield from (f"ZoneEvent.{field.name}: {field.type}" for field in zonestore.ZoneEvent)
    yield from (f"filter {name}" for name in zonestore.Filters.__annotations__)
    for name, value in public.items():
        yield name
        if inspect.isfunction(value) or value in (zonestore.Writer, zonestore.Kinds):
            yield from _parameters(name, value)
        if inspect.isclass(value) and issubclass(value, Exception):
            yield from (f"{name} is a {base.__name__}" for base in value.__mro__[1:-3])
        elif inspect.isclass(value) and value is not zonestore.Filters:
            yield from _members(name, value)


def _columns():
    """Of the results that no command prints, or that are empty in the JSON below."""
    with zonestore.open(_FROZEN) as trace:
        results = {
            "Trace.frames": trace.frames,
            "Trace.clocks": trace.clocks,
            "Trace.flame(base)": trace.flame(base=trace),
            **{f"GpuUsage.{name}": table for name, table in vars(trace.gpu()).items()},
        }
    yield from (f"column {name} {column}" for name, table in results.items() for column in table.columns)


def _members(owner, cls):
    if dataclasses.is_dataclass(cls):
        yield from (f"{owner}.{field.name}" for field in dataclasses.fields(cls))
    for name, member in vars(cls).items():
        if not name.startswith("_") or name in ("__enter__", "__iter__", "__arrow_c_stream__"):
            yield f"{owner}.{name}"
            if inspect.isfunction(member):
                yield from _parameters(f"{owner}.{name}", member)


def _parameters(name, function):
    parameters = [p for p in inspect.signature(function).parameters.values() if p.name != "self"]
    for position, parameter in enumerate(parameters):
        default = "" if parameter.default is parameter.empty else f"={parameter.default!r}"
        yield f"{name}({'**' * (parameter.kind == parameter.VAR_KEYWORD)}{parameter.name}{default})"
        if parameter.kind == parameter.POSITIONAL_OR_KEYWORD:
            yield f"{name}({parameter.name} at {position})"


def _flags():
    for command in COMMANDS:
        for action in command_parser(command)._actions:
            for flag in action.option_strings:
                yield from (f"zonestore {command} {flag} {choice}".strip() for choice in action.choices or [""])


def _json_keys():
    for command, arguments in _JSON_CALLS.items():
        out = io.TextIOWrapper(io.BytesIO(), "utf-8")
        with contextlib.redirect_stdout(out):
            assert main([command, *map(str, arguments), "--format", "json"]) == 0
        keys = set(_keys(json.loads(out.buffer.getvalue()), ""))
        assert keys, command
        yield from (f"json {command} {key}" for key in keys)


def _keys(value, path):
    if isinstance(value, list):
        for item in value:
            yield from _keys(item, f"{path}[]")
    elif isinstance(value, dict):
        for key, member in value.items():
            yield f"{path}.{key}"
            if key not in _OPEN_OBJECTS:
                yield from _keys(member, f"{path}.{key}")


if __name__ == "__main__":
    recorded = json.loads(RECORD.read_text()) if RECORD.exists() else []
    RECORD.write_text(json.dumps(sorted({*recorded, *promises()}), indent=0) + "\n")
