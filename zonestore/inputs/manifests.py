"""Perfetto's manifest, which names the machines of the files beside it and sets their clocks against each other."""

import json
from collections.abc import Collection, Mapping, Sequence
from graphlib import CycleError, TopologicalSorter
from pathlib import PurePath
from typing import Any, NamedTuple, TypeVar

from zonestore.formats.source import Source
from zonestore.inputs.files import File, blaming
from zonestore.inputs.members import Member
from zonestore.inputs.recordings import Recording
from zonestore.inputs.sources import source_of
from zonestore.model.errors import InputError
from zonestore.native._protobuf import fields
from zonestore.query.dataset import PartHandle
from zonestore.runtime.notes import note

T = TypeVar("T")

MOST_BYTES = 64 << 20
_VERSION = 1
_CLOCK_IDS = {
    "REALTIME": 1,
    "REALTIME_COARSE": 2,
    "MONOTONIC": 3,
    "MONOTONIC_COARSE": 4,
    "MONOTONIC_RAW": 5,
    "BOOTTIME": 6,
}
_TYPE_NAMES = {dict: "an object", list: "an array", str: "a string", int: "an integer"}
# Fields of Trace, TracePacket, ClockSnapshot and its Clock.
_PACKET, _CLOCK_SNAPSHOT, _MACHINE_ID = 1, 6, 98
_CLOCKS, _PRIMARY_CLOCK = 1, 2
_CLOCK_ID, _TIMESTAMP = 1, 2

Loaded = tuple[Recording, PartHandle]


class _Clock(NamedTuple):
    path: str
    # None stands for the file's own times.
    name: str | None
    machine: str | None


class _Entry(NamedTuple):
    # By the id that the packets state. The file's own machine has 0.
    machines: dict[int, str]
    # Its own clock, the other file's, and the offset.
    clocks: tuple[_Clock, _Clock, int] | None


def applied(manifest: File, loaded: Sequence[Loaded]) -> tuple[list[Loaded], dict[str, tuple[str, int]]]:
    """The inputs with their hosts, and the clocks that it sets, as `align` takes them."""
    with blaming(manifest.name):
        entries = _entries(manifest)
        named = _named(manifest, entries, loaded)
        if missing := [path for path in entries if path not in named]:
            note(f"{manifest.name}: {len(missing):,} of its files are not among the traces, such as {missing[0]}")
        hosts = {named[path][0].name: _hosts(path, entries[path], named[path][1]) for path in named}
        syncs = {}
        for path, (own, other, offset_ns) in _clocks(entries).items():
            if path in named and other.path not in named:
                raise InputError(f"it aligns {path} with {other.path}, which is not among the traces")
            if path in named:
                offset_ns += _ahead_ns(own, entries, *named[path]) - _ahead_ns(other, entries, *named[other.path])
                syncs[named[path][0].name] = named[other.path][0].name, offset_ns
        try:
            order = list(TopologicalSorter({name: sync[:1] for name, sync in syncs.items()}).static_order())
        except CycleError as error:
            raise InputError(f"its clock settings form a cycle through {error.args[1][0]}") from None
    renamed = [(one, part._replace(hosts=hosts.get(one.name) or part.hosts)) for one, part in loaded]
    return renamed, {name: syncs[name] for name in order if name in syncs}


def _named(manifest: File, paths: Collection[str], loaded: Sequence[Loaded]) -> dict[str, Loaded]:
    """Paths count from the root of the manifest's archive, or else from its own folder."""
    folders = PurePath(manifest.name).parents
    depth = manifest.place.path.count("/") if isinstance(manifest.place, Member) else 0
    by_name = {PurePath(file.name): one for one in loaded for file in one[0].files}
    places = ((path, folder / path.lstrip("/")) for folder in (folders[0], folders[depth]) for path in paths)
    return {path: by_name[place] for path, place in places if place in by_name}


def _entries(manifest: File) -> dict[str, _Entry]:
    _, source = source_of(manifest)
    assert source
    with source.open() as content:
        if len(text := content.read(MOST_BYTES + 1)) > MOST_BYTES:
            raise InputError(f"the manifest is larger than {MOST_BYTES >> 20} MiB")
    try:
        stated = _required(json.loads(text), "perfetto_manifest", dict)
    except (ValueError, RecursionError) as error:
        raise InputError(f"the manifest is not valid JSON: {error}") from error
    if (version := _required(stated, "version", int)) != _VERSION:
        raise InputError(f"the manifest has version {version}, and only version {_VERSION} is known")
    return {_required(file, "path", str): _entry(file) for file in _optional(stated, "files", list) or ()}


def _entry(file: dict[str, Any]) -> _Entry:
    machines = {
        _required(one, "id", int): _required(one, "name", str) for one in _optional(file, "machines", list) or ()
    }
    if machine := _optional(file, "machine", dict):
        machines[0] = _required(machine, "name", str)
    if (clocks := _optional(file, "clocks", dict)) is None:
        return _Entry(machines, None)
    other = _required(clocks, "sync_to", dict)
    own, reference = _clock(file["path"], clocks), _clock(_required(other, "file", str), other)
    return _Entry(machines, (own, reference, _optional(clocks, "offset_ns", int) or 0))


def _clock(path: str, stated: dict[str, Any]) -> _Clock:
    if (name := _optional(stated, "clock", str)) not in (None, *_CLOCK_IDS):
        raise InputError(f"the manifest names the clock {name!r}; the clocks are {', '.join(_CLOCK_IDS)}")
    return _Clock(path, name, _optional(stated, "machine", str))


def _optional(holder: object, key: str, sort: type[T]) -> T | None:
    value = holder.get(key) if isinstance(holder, dict) else None
    if value is not None and type(value) is not sort:
        raise InputError(f"in the manifest, {key} must be {_TYPE_NAMES[sort]}")
    return value


def _required(holder: object, key: str, sort: type[T]) -> T:
    if (value := _optional(holder, key, sort)) in (None, ""):
        raise InputError(f"the manifest lacks a {key}")
    return value


def _hosts(path: str, entry: _Entry, part: PartHandle) -> Mapping[str | None, str]:
    """The new name of each host that the file states."""
    stated = {context.host for context in part.contexts}
    if len(stated) == 1 and len(entry.machines) == 1:
        return dict.fromkeys([None, *stated], *entry.machines.values())
    return {None if id == 0 else f"machine {id}": name for id, name in entry.machines.items()}


def _clocks(entries: Mapping[str, _Entry]) -> dict[str, tuple[_Clock, _Clock, int]]:
    """A clock with a name is that of a machine, so what sets it moves all files of the machine."""
    stated = {path: entry.clocks for path, entry in entries.items() if entry.clocks}
    of_machine = {
        machine: clocks
        for path, clocks in stated.items()
        if clocks[0].name and (machine := entries[path].machines.get(0))
        if clocks[1].path not in entries or entries[clocks[1].path].machines.get(0) != machine
    }
    for path, entry in entries.items():
        if path not in stated and (clocks := of_machine.get(entry.machines.get(0, ""))):
            stated[path] = clocks[0]._replace(path=path), *clocks[1:]
    return stated


def _ahead_ns(clock: _Clock, entries: Mapping[str, _Entry], recording: Recording, part: PartHandle) -> int:
    """What this clock reads when the times of the file's zones read 0."""
    if clock.machine not in (None, entries[clock.path].machines.get(0)):
        raise InputError(
            f"it uses a clock of {clock.machine} in {clock.path}, but only a file's first machine can be aligned"
        )
    if clock.name is None:
        return 0
    is_perfetto = recording.format == "perfetto"
    if is_perfetto and (ahead_ns := _snapshot(recording.sources[0]).get(_CLOCK_IDS[clock.name])) is not None:
        return ahead_ns
    # A file without an epoch has had no snapshot, and so only one clock.
    epoch_ns = next((context.epoch_ns for context in part.contexts if context.epoch_ns is not None), None)
    if clock.name.startswith("REALTIME"):
        return epoch_ns or 0
    if is_perfetto and epoch_ns is not None and clock.name != "BOOTTIME":
        raise InputError(f"it uses the clock {clock.name} of {clock.path}, which has no snapshot of it at its start")
    return 0


def _snapshot(source: Source) -> dict[int, int]:
    """By id, how far each clock is ahead of the trace's own, in the snapshots at the start of a Perfetto trace."""
    packets = [packet for packet in _messages(fields(source.head), _PACKET) if not any(packet.get(_MACHINE_ID, ()))]
    source.forget_head()
    snapshots = [snapshot for packet in packets for snapshot in _messages(packet, _CLOCK_SNAPSHOT)]
    primary = next((id for one in snapshots for id in one.get(_PRIMARY_CLOCK, ())), _CLOCK_IDS["BOOTTIME"])
    ahead_ns: dict[int, int] = {}
    for snapshot in reversed(snapshots):
        clocks = [(one.get(_CLOCK_ID, [0])[0], one.get(_TIMESTAMP, [0])[0]) for one in _messages(snapshot, _CLOCKS)]
        readings = {id: time_ns for id, time_ns in clocks if isinstance(time_ns, int)}
        if primary in readings:
            ahead_ns |= {id: time_ns - readings[primary] for id, time_ns in readings.items()}
    return ahead_ns


def _messages(message: dict[int, list[Any]], number: int) -> list[dict[int, list[Any]]]:
    return [fields(value) for value in message.get(number, ()) if isinstance(value, bytes)]
