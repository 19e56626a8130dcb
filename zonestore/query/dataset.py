"""A trace as analysis sees it: parts that are asked one by one, and whose answers are merged."""

import os
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from copy import copy
from dataclasses import replace
from functools import cached_property, partial
from os.path import commonprefix
from pathlib import Path, PurePath
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, Self, TypeVar

import numpy as np
import pyarrow as pa

from zonestore.model.errors import InputError, QueryError
from zonestore.model.layers import LAYERS, ZONES
from zonestore.model.warnings import TraceWarning
from zonestore.native.arrays import Ints
from zonestore.query.metadata import ContextMetadata, PartMetadata
from zonestore.query.part import AS_STORED, Part, Placement, Reading
from zonestore.query.selection import listed
from zonestore.store.reader import Store

if TYPE_CHECKING:
    from zonestore.runtime.remote import Url

T = TypeVar("T")
Opener = Callable[[], Store]

# Up to this many parts keep their indexes in memory from one query to the next.
MOST_PARTS_KEPT = 64
_MERGED_AT_ONCE = 16


class PartHandle(NamedTuple):
    """A part wherever it lies: on a disk, in a bucket, or with a worker."""

    metadata: PartMetadata
    open: Opener
    # For a part whose contexts state none.
    rank: int | None = None
    # In place of those that it states.
    hosts: Mapping[str | None, str] | None = None

    @property
    def contexts(self) -> list[ContextMetadata]:
        stated = self.metadata.contexts
        if self.hosts:
            stated = [context._replace(host=self.hosts.get(context.host, context.host)) for context in stated]
        return stated if self.rank is None else [context._replace(rank=self.rank) for context in stated]


class Inputs(NamedTuple):
    """What a trace was opened from."""

    # The absolute paths of the files, folders and patterns that were named.
    given: Sequence[str] = ()
    # The files that were read. A pipe or a table has only its name.
    files: Sequence["Path | Url | str"] = ()
    formats: Collection[str] = ()
    # For a command that opens it again: the paths as they were typed, unless it has none; and options with values.
    typed: Sequence[str] = ()
    options: Sequence[tuple[str, str | None]] = ()


class Workers(Protocol):
    def run(self, task: Callable[[Part], T], parts: Sequence[tuple[Opener, Placement]]) -> Iterator[T]:
        """The answers in order, with only a few held at a time."""


class Parts:
    """The parts of a trace in this process, each opened when it is asked for."""

    def __init__(self, placed: Sequence[tuple[Opener, Placement]]) -> None:
        self.placed = placed
        self._kept: dict[int, Part] = {}

    def __len__(self) -> int:
        return len(self.placed)

    def __iter__(self) -> Iterator[Part]:
        return map(self.__getitem__, range(len(self)))

    def __getitem__(self, number: int) -> Part:
        open_store, placement = self.placed[number]
        part = self._kept.get(number) or Part(open_store(), placement)
        if len(self) <= MOST_PARTS_KEPT:
            self._kept[number] = part
        return part


class Dataset:
    def __init__(
        self, handles: Sequence[PartHandle], *, reading: Reading = AS_STORED, workers: Workers | None = None
    ) -> None:
        self.handles = handles
        self.name = name_of([part.metadata.name for part in handles])
        self.format = "+".join(dict.fromkeys(part.metadata.format for part in handles))
        self.zone_count = sum(part.metadata.zones for part in handles)
        self.warnings: list[TraceWarning] = [warning for part in handles for warning in part.metadata.warnings]
        # A row for each recording, as `clocks.align` leaves it. A single one that nothing moves has none.
        self.clocks: list[dict[str, Any]] = []
        self.aligned_on: str | None = None
        self.unrelated_clocks = 0
        # The parts and recordings whose times are known to be on one clock.
        self.related_recordings: set[tuple[int, int]] = set()
        # By part and recording: something equal for those that collectives relate, or None for one set by hand.
        self.set_against: dict[tuple[int, int], Hashable] = {}
        # The sets of clocks across which a window has been allowed.
        self.checked_clocks: set[frozenset[object]] = set()
        self.inputs = Inputs()
        # What must be released with the files.
        self.resources = ExitStack()
        self.reading = reading
        self.layer = ZONES
        self._zones: Self | None = None
        self._layers: dict[str, Self] = {}
        self._workers = workers
        self._closed = False
        self._asked: Sequence[int] = range(len(handles))
        self.place([{} for _ in handles])

    @classmethod
    def of(cls, store: Store, hosts: Mapping[str | None, str] | None = None, reading: Reading = AS_STORED) -> Self:
        return cls([PartHandle(PartMetadata.of(store), lambda: store, hosts=hosts)], reading=reading)

    def place(self, shifts_ns: Sequence[dict[int, int]]) -> None:
        """Lays the parts out one after another, each with these shifts of its recordings' clocks."""
        described = [part.metadata for part in self.handles]
        timed = (o.shifted_origin_ns(shifts) for o, shifts in zip(described, shifts_ns, strict=True) if o.starts_ns)
        self.origin_ns = min(timed, default=described[0].origin_ns)
        placed: list[tuple[Opener, Placement]] = []
        first = 0, 0, 0
        files = _sources(self.handles)
        for part, shifts, names, sources in zip(
            self.handles, shifts_ns, _context_names(self.handles, files), files, strict=True
        ):
            moved = {recording: shift for recording, shift in shifts.items() if shift}
            placement = Placement(
                self.origin_ns, *first, moved, names, sources, self.reading, part.rank, part.hosts, len(placed)
            )
            placed.append((part.open, placement))
            first = first[0] + part.metadata.zones, first[1] + part.metadata.lanes, first[2] + part.metadata.paths
        self._parts, self._layers = Parts(placed), {}

    @property
    def layers(self) -> list[str]:
        """Those that have rows, and always the zones."""
        return [layer for layer in LAYERS if any(layer in part.metadata.layers for part in self.handles)]

    @property
    def never_kept(self) -> list[str]:
        """The layers that a part's format version could not hold."""
        return [layer for layer in LAYERS if any(layer in part.metadata.never_kept for part in self.handles)]

    def of_layer(self, layer: str) -> Self:
        """The same trace, with the rows of this layer in place of its zones. They keep its origin and its clocks."""
        zones = self._zones or self
        if layer != ZONES and layer not in zones._layers:
            zones._layers[layer] = zones._with_rows_of(layer)
        return zones if layer == ZONES else zones._layers[layer]

    def _with_rows_of(self, layer: str) -> Self:
        described = self.each(_metadata_of, layer, among=range(len(self.handles)))
        handles = [part._replace(metadata=own) for part, own in zip(self.handles, described, strict=True)]
        other = type(self)(handles, reading=self.reading, workers=self._workers)
        placed = []
        for (opener, own), (_, zones) in zip(other._parts.placed, self._parts.placed, strict=True):
            # A layer's contexts begin with those of the zones, and share their names.
            names, known = own.context_names, zones.context_names or ()
            if names:
                names = (*known, *names[len(known) :])
            as_zones = {"origin_ns": zones.origin_ns, "shifts_ns": zones.shifts_ns, "context_names": names}
            placed.append((opener, replace(own, layer=layer, zones=zones, **as_zones)))  # type: ignore[arg-type]
        other._parts, other.layer, other._zones = Parts(placed), layer, self
        other.name, other.origin_ns, other.warnings = self.name, self.origin_ns, self.warnings
        other.clocks, other.inputs = self.clocks, self.inputs
        return other

    @property
    def parts(self) -> Parts:
        """For work that needs the zones themselves in this process. All else is a task."""
        if (self._zones or self)._closed:
            raise InputError(f"{self.name}: the trace is closed")
        return self._parts

    def map(self, task: Callable[..., T], *arguments: Any) -> list[T]:
        """`task(part, *arguments)` for each part. Tasks are module-level functions that return summaries."""
        return list(self.each(task, *arguments))

    def each(self, task: Callable[..., T], *arguments: Any, among: Iterable[int] | None = None) -> Iterator[T]:
        """Like `map`, but an answer at a time, and of all parts or only of those with some numbers."""
        parts = self.parts
        numbers = self._asked if among is None else among
        if self._workers:
            return self._workers.run(partial(_call, task, arguments), [parts.placed[number] for number in numbers])
        return (task(parts[number], *arguments) for number in numbers)

    def reduce(self, merge: Callable[[list[T]], T], task: Callable[..., T], *arguments: Any) -> T:
        """Like `merge(map(...))`, in memory that hardly grows with the number of parts.

        Answers are merged in the same tree wherever they were computed, so even sums of floats come out equal.
        """
        levels: list[list[T]] = [[]]
        for answer in self.each(task, *arguments):
            levels[0].append(answer)
            for height, level in enumerate(levels):
                if len(level) < _MERGED_AT_ONCE:
                    break
                if level is levels[-1]:
                    levels.append([])
                levels[height + 1].append(merge(level))
                level.clear()
        return merge([answer for level in reversed(levels) for answer in level])

    def around(self, context: str) -> Self:
        """A view for questions about one context, which spares the parts that do not have it."""
        view = copy(self)
        names = [placement.context_names for _, placement in self.parts.placed]
        view._asked = [number for number, own in enumerate(names) if own is None or context in own]
        return view

    def asks_any(self, parts: Iterable[int]) -> bool:
        """False where this is a view that spares all these parts."""
        return any(number in self._asked for number in parts)

    def columns_named(self, given: str | Iterable[str] | None, argument: str) -> tuple[str, ...]:
        """The distinct names in a list, or between commas. A stored column may have a comma in its name."""
        names: list[str] = []
        for text in listed(given):
            if not isinstance(text, str):
                raise QueryError(f"{argument}: {text!r} is not the name of a column")
            names += [text] if text in self.extensions.names else [name.strip() for name in text.split(",")]
        return tuple(dict.fromkeys(names))

    def grouping_columns(self, by: str | Iterable[str]) -> tuple[str, ...]:
        if not (columns := self.columns_named(by, "by")):
            raise QueryError("there is nothing to group by: name a column")
        return columns

    def holders(self, ids: Ints) -> list[int]:
        """The numbers of the parts that hold these zones."""
        ends = np.cumsum([part.metadata.zones for part in self.handles])
        return np.flatnonzero(np.bincount(ends.searchsorted(ids, "right"))).tolist()

    def close(self) -> None:
        self._closed = True
        self.resources.close()

    @cached_property
    def extensions(self) -> pa.Schema:
        distinct = {part.metadata.extensions: part.metadata for part in self.handles}
        try:
            return pa.unify_schemas([metadata.extension_schema for metadata in distinct.values()])
        except pa.ArrowException as error:
            raise InputError(f"{self.name}: the inputs give one extension column two types: {error}") from error

    @cached_property
    def skipped(self) -> dict[str, int]:
        counts: Counter[str] = Counter()
        for row in (row for part in self.handles for row in part.metadata.skipped):
            counts[row["type"]] += row["count"]
        return dict(counts)

    def rows_of(self, table: str) -> list[dict[str, Any]]:
        """The rows of a side table. One that several parts have alike, as ranks have their `kinds`, counts once."""
        distinct: list[pa.Table] = []
        for found in self.each(_side_table, table):
            if found not in distinct:
                distinct.append(found)
        return [row for found in distinct for row in found.to_pylist()]


def name_of(files: Sequence[str]) -> str:
    return files[0] if len(files) == 1 else f"{files[0]} and {len(files) - 1} more"


def _call(task: Callable[..., T], arguments: tuple[Any, ...], part: Part) -> T:
    return task(part, *arguments)


def _metadata_of(part: Part, layer: str) -> PartMetadata:
    return PartMetadata.of(part.store.of(layer))


def _side_table(part: Part, name: str) -> pa.Table:
    return part.store.table(name)


def _folders(files: Sequence[str]) -> list[tuple[str, ...]]:
    """For files of one name, just the folders that tell them apart. Outputs hold these, and no more of a path."""
    folders = [PurePath(os.path.abspath(file)).parts[:-1] for file in files]  # noqa: PTH100
    first = len(commonprefix(folders))  # noqa: RUF071
    for end in range(first, max(map(len, folders)) + 1):
        if len({own[first:end] for own in folders}) == len(set(folders)):
            break
    return [own[first:end] for own in folders]


def _sources(handles: Sequence[PartHandle]) -> list[tuple[str, ...]]:
    """For each context, the file that it came from. Where parts have sources of one name, it says which part."""
    holders: defaultdict[str, list[int]] = defaultdict(list)
    for number, part in enumerate(handles):
        for source in {context.source for context in part.contexts}:
            holders[source].append(number)
    distinct: dict[tuple[int, str], str] = {}
    for source, numbers in holders.items():
        files = [handles[number].metadata.name for number in numbers]
        folders = _folders(files) if len(files) > 1 else [()]
        # `.zones` files in one folder go by their own names.
        names = [source] * len(files) if len(set(folders)) == len(files) else [PurePath(file).name for file in files]
        for number, own, name in zip(numbers, folders, names, strict=True):
            distinct[number, source] = "/".join([*own, name])
    return [tuple(distinct[number, one.source] for one in part.contexts) for number, part in enumerate(handles)]


def _context_names(handles: Sequence[PartHandle], sources: Sequence[Sequence[str]]) -> list[tuple[str, ...] | None]:
    """Distinct names for the contexts of several parts, told apart by rank, or else by file."""
    if len(handles) == 1:
        return [None]
    uses = Counter(context.name for part in handles for context in part.contexts)
    taken: Counter[str] = Counter()

    def distinct(context: ContextMetadata, source: str) -> str:
        name = context.name
        if context.rank is not None and f"rank {context.rank}" not in name:
            name = f"rank {context.rank}: {name}"
        elif uses[name] > 1:
            name = f"{source}: {name}"
        taken[name] += 1
        return name if taken[name] == 1 else f"{name} #{taken[name]}"

    return [tuple(map(distinct, part.contexts, own)) for part, own in zip(handles, sources, strict=True)]
