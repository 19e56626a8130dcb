"""Sampled stacks as samples."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from zonestore.formats.ftrace.entries import HeldEntries
from zonestore.formats.perfetto.messages import Message
from zonestore.formats.perfetto.whole import Whole
from zonestore.ingest import Ingest
from zonestore.model.layers import SAMPLES


class _Function(NamedTuple):
    name: str
    function: str | None = None
    file: str | None = None
    line: int | None = None


# By a module's file name, its build id and an address: the functions there, outermost first, as some are inlined.
_Symbols = dict[tuple[str, bytes, int], list[_Function]]


def add_samples(
    ingest: Ingest,
    samples: HeldEntries,
    frames: NDArray[Any],
    calls: NDArray[Any],
    modules: list[Message],
    whole: Whole,
) -> None:
    """`modules` are the `ModuleSymbols` that `traceconv symbolize` appends to a trace."""
    layer, symbols = ingest.layer(SAMPLES), _symbols(modules)
    strings = (whole.strings.take(frames[part].copy()).to_pylist() for part in ("function", "file", "module", "build"))
    stated = zip(frames["address"].tolist(), frames["line"].tolist(), *strings, strict=True)
    functions = [_functions(symbols, *frame) for frame in stated]
    numbers: dict[_Function, int] = {}
    labels = np.array([numbers.setdefault(one, len(numbers)) for own in functions for one in own])
    labels += layer.add_labels(**dict(zip(_Function._fields, map(list, zip(*numbers, strict=True)), strict=True)))

    # A call of the file becomes one for each function of its frame.
    sizes = np.array(list(map(len, functions)))
    lengths = sizes[calls["frame"]]
    ends = np.cumsum(lengths)
    callers = np.arange(-1, ends[-1] - 1)
    callers[ends - lengths] = np.where(calls["caller"] >= 0, ends[calls["caller"]] - 1, -1)
    layer.calls.add(labels[np.arange(ends[-1]) + np.repeat(np.cumsum(sizes)[calls["frame"]] - ends, lengths)], callers)

    lanes = np.array([whole.places.lane_in(layer, thread) for thread in samples.subjects()], np.int32)
    for rows in samples:
        label, caller = layer.calls.split(ends[rows["detail"]] - 1)
        layer.add_zones(
            lanes[rows["subject"]], label, whole.clocks.convert(rows["time"], rows["clock"]), 0, caller=caller
        )


def _functions(
    symbols: _Symbols, address: int, line: int, name: bytes, file: bytes, path: bytes, build: bytes
) -> list[_Function]:
    module = path.decode(errors="replace").rpartition("/")[2]
    if found := symbols.get((module, build, address)) or symbols.get((module, b"", address)):
        return found
    if not name:
        return [_Function(f"{module}+{address:#x}".removeprefix("+"))]
    return [_named(name.decode(errors="replace"), file.decode(errors="replace"), line)]


def _symbols(modules: list[Message]) -> _Symbols:
    symbols: _Symbols = {}
    for module in modules:
        name, build = module.text(1).rpartition("/")[2], module.data(2)
        for address in module.messages(3):
            lines = (line for line in reversed(address.messages(2)) if line.text(1))
            symbols[name, build, address.number(1)] = [_named(one.text(1), one.text(2), one.id(3)) for one in lines]
    return symbols


def _named(name: str, file: str, line: int) -> _Function:
    return _Function(name, name, file or None, line or None)
