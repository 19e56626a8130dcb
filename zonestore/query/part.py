"""One `.zones` file as a part of a trace."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property, reduce
from operator import or_
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pyarrow as pa

from zonestore.model.layers import LAYERS, ZONES
from zonestore.model.times import UNTIMED
from zonestore.model.zone_event import TEXT
from zonestore.native.arrays import Ints, Mask, contiguous, group_rows, picked, positions_in, to_numpy
from zonestore.query import _trees
from zonestore.store import tables
from zonestore.store.block import Blocks
from zonestore.store.reader import Store

T = TypeVar("T")

_OF_LABEL = frozenset(tables.LABELS.names) - {"leaf"}
_OF_CONTEXT = {"kind": "kind", "context": "name", "rank": "rank", "host": "host", "source": "source"}
_OF_TRACK = {"track": "name", "native_id": "native_id"}

# Whether a zone enters sums across names. No user's column can have this name's place.
COUNTED = "(counted)"
_IDLE_SHARE = 0.9

# Columns that are the same for all zones of a call path, so that the indexes alone can filter and group by them.
PATH_COLUMNS = frozenset(
    (*_OF_LABEL, *_OF_CONTEXT, *_OF_TRACK, "stem", "location", "stream", "complete", "depth", "lane_id", "path_id")
) | {"kernel_class", "parent", COUNTED}

MERGED_TRACK = "all streams"


def path_columns(layer: str) -> frozenset[str]:
    if layer == ZONES:
        return PATH_COLUMNS
    return PATH_COLUMNS - ({"parent", "name", "stem"} if LAYERS[layer].names_by_row else {"parent"})


class Coded(NamedTuple):
    """A column as few values and, for each row, the position of its value. Values may repeat."""

    codes: Ints
    values: pa.Array

    def take(self, rows: Ints) -> pa.Array:
        return picked(self.values, self.codes[rows])

    def distinct_codes(self) -> Ints:
        """Codes that are equal where the values are."""
        return group_rows([self.values])[0].astype(np.int32)[self.codes]


class Reading(NamedTuple):
    """How the user wants every part of a trace to be read."""

    merge_streams: bool = False
    # A regular expression for further zones that are communication.
    communication: str | None = None


AS_STORED = Reading()


@dataclass(frozen=True)
class Placement:
    """Where a part lies in its trace. The parts of a trace number their zones, lanes and paths one after another."""

    origin_ns: int
    first_id: int = 0
    first_lane: int = 0
    first_path: int = 0
    # Added to the times of a recording, by its number.
    shifts_ns: dict[int, int] = field(default_factory=dict)
    # In place of the contexts' own names, to keep those of different parts apart.
    context_names: tuple[str, ...] | None = None
    # The same for the files that they came from.
    sources: tuple[str, ...] | None = None
    reading: Reading = AS_STORED
    # For a file that states none.
    rank: int | None = None
    # In place of the hosts that it states.
    hosts: Mapping[str | None, str] | None = None
    # Its place among the parts.
    number: int = 0
    layer: str = ZONES
    # For another layer, where the zones of the same file lie.
    zones: "Placement | None" = None


class Part:
    def __init__(self, store: Store, placement: Placement) -> None:
        self.store = store.of(placement.layer)
        self.placement = placement
        self.blocks = Blocks(self.store)
        self._coded: dict[str, Coded] = {}
        self._shared: dict[object, Any] = {}

    def shared(self, sort: Callable[["Part"], T]) -> T:
        """The one `sort(part)`, which keeps what it has worked out for all queries."""
        if sort not in self._shared:
            self._shared.setdefault(sort, sort(self))
        return self._shared[sort]

    @cached_property
    def zones(self) -> "Part":
        """The zones of the same file, which the rows of another layer refer to."""
        return Part(self.store, self.placement.zones) if self.placement.zones else self

    @property
    def zone_count(self) -> int:
        return int(self.store.first_ids[-1])

    def shift_ns(self, recording: int) -> int:
        return self.placement.shifts_ns.get(recording, 0)

    def zero_ns(self, recording: int) -> int:
        """The trace's origin on a recording's own clock."""
        return self.placement.origin_ns - self.shift_ns(recording)

    @cached_property
    def contexts(self) -> pa.Table:
        table = self.store.table("contexts")
        if self.placement.context_names is not None:
            table = _replaced(table, "name", pa.array(self.placement.context_names, TEXT))
        if self.placement.sources is not None:
            table = _replaced(table, "source", pa.array(self.placement.sources, TEXT))
        if self.placement.rank is not None:
            table = _replaced(table, "rank", pa.array([self.placement.rank] * table.num_rows, pa.int32()))
        if hosts := self.placement.hosts:
            table = _replaced(table, "host", pa.array([hosts.get(own, own) for own in table["host"].to_pylist()], TEXT))
        return self.shifted(table, -1, "epoch_ns")

    @cached_property
    def labels(self) -> pa.Table:
        table = self.store.table("labels")
        if (pattern := self.placement.reading.communication) is None:
            return table
        import pyarrow.compute as pc

        added = pc.and_(pc.match_substring_regex(table["name"], pattern), table["activity"].is_valid())
        activities = pc.if_else(added.fill_null(False), pa.scalar("communication", TEXT), table["activity"])
        return _replaced(table, "activity", activities)

    @cached_property
    def tracks(self) -> pa.Table:
        """With merged streams, one further track follows for each context, and the lanes of GPUs move to it."""
        table = self.store.table("tracks")
        if not self.placement.reading.merge_streams:
            return table
        merged = [{"context_id": id, "name": MERGED_TRACK} for id in range(self.contexts.num_rows)]
        return pa.concat_tables([table, pa.Table.from_pylist(merged, table.schema)])

    @cached_property
    def lanes(self) -> pa.Table:
        table = self.store.table("lanes")
        if not self.placement.reading.merge_streams:
            return table
        import pyarrow.compute as pc

        contexts = self.store.table("tracks")["context_id"].take(table["track_id"])
        merged = pc.add(contexts, pa.scalar(self.store.table("tracks").num_rows, pa.int32()))
        on_gpu = pc.equal(self.contexts["kind"].take(contexts), "gpu")
        return _replaced(table, "track_id", pc.if_else(on_gpu, merged, table["track_id"]))

    @cached_property
    def path_tracks(self) -> Ints:
        return to_numpy(self.lanes["track_id"])[self.store.array("paths", "lane_id")]

    @cached_property
    def path_contexts(self) -> Ints:
        return to_numpy(self.tracks["context_id"])[self.path_tracks]

    @cached_property
    def path_on_gpu(self) -> np.ndarray:
        return np.array([kind == "gpu" for kind in self.contexts["kind"].to_pylist()], bool)[self.path_contexts]

    @cached_property
    def group_on_gpu(self) -> Mask:
        """Which row groups hold GPU zones. The rows of a further layer are not launched, wherever they lie."""
        firsts = self.store.array("presence", "path_id")[self.store.group_bounds("paths")[:-1]]
        return self.path_on_gpu[firsts] & (not self.blocks.is_flat)

    @cached_property
    def lane_last_groups(self) -> Ints:
        """For each lane, the last row group that has it, or -1."""
        counts, last = self.store.array("groups", "paths"), np.full(self.lanes.num_rows, -1)
        lanes = self.store.array("paths", "lane_id")[self.store.array("presence", "path_id")]
        np.maximum.at(last, lanes, np.repeat(np.arange(len(counts)), counts))
        return last

    @cached_property
    def group_spans_ns(self) -> tuple[Ints, Ints]:
        """The earliest start and the latest end in each row group, on the trace's clock."""
        shifts = np.array(list(map(self.shift_ns, self.store.array("groups", "recording").tolist())), np.int64)
        return self.store.array("groups", "start_ns") + shifts, self.store.array("groups", "end_ns") + shifts

    @property
    def path_parents(self) -> Ints:
        return self.store.array("paths", "parent_id")

    @cached_property
    def path_has_rows(self) -> Mask:
        """All but those frames of recorded stacks in which no stack ends."""
        return self.store.array("totals", "count") > 0 if self.blocks.is_flat else np.ones(len(self.path_parents), bool)

    @cached_property
    def path_counted(self) -> Mask:
        """Work, and a CPU's waits, except on a background thread that does little but wait."""
        work, waits = self.paths_with("role", "work"), self.paths_with("role", "wait") & ~self.path_on_gpu
        if self.blocks.is_flat or not waits.any():
            return work
        lanes, selves = self.store.array("paths", "lane_id"), self.store.array("totals", "self_ns")
        working, waiting = (np.bincount(lanes, selves * mask)[lanes] for mask in (work, waits))
        busiest = np.zeros(self.contexts.num_rows)
        np.maximum.at(busiest, self.path_contexts, working)
        idle = (waiting > _IDLE_SHARE * (waiting + working)) & (working < busiest[self.path_contexts])
        if idle.any():
            from zonestore.model.conventions import driving

            idle &= np.bincount(lanes, self.cpu_paths(driving))[lanes] == 0
        return work | (waits & ~idle)

    @cached_property
    def path_idles(self) -> Mask:
        """The counted paths that hold the waits of an idle thread, as the function that it runs does."""
        waits = self.paths_with("role", "wait") & ~self.path_on_gpu & ~self.path_counted
        return self.path_counted & (_trees.sum_below(self.path_parents, waits) > 0) if waits.any() else waits

    @cached_property
    def path_complete(self) -> np.ndarray:
        return self.path_timed | (self.store.array("paths", "ending") == UNTIMED)

    @cached_property
    def path_timed(self) -> np.ndarray:
        """Whether a path's zones have a duration."""
        return self.store.array("paths", "ending") == 0

    def stores(self, column: str) -> bool:
        """Whether this is an extension column with a value for each zone."""
        return column in self.store.extensions.names and column not in tables.SHARED_EXTENSIONS

    def by_path(self, column: str) -> bool:
        return column in path_columns(self.store.layer) and not self.stores(column)

    def path_column(self, name: str) -> Coded:
        """One of `PATH_COLUMNS`, with a row for each path."""
        if name not in self._coded:
            codes, values = self._path_column(name)
            self._coded[name] = Coded(codes, contiguous(values))
        return self._coded[name]

    def paths_with(self, column: str, value: str) -> np.ndarray:
        """Which paths have this value in one of `PATH_COLUMNS`."""
        import pyarrow.compute as pc

        coded = self.path_column(column)
        return to_numpy(pc.equal(coded.values, value), False)[coded.codes]

    def paths_called(self, names: Iterable[str]) -> Mask:
        """Those with one of these names or, for a name that none has, with that stem."""
        import pyarrow.compute as pc

        from zonestore.query.naming import without_counter

        def among(coded: Coded, values: Iterable[str]) -> Mask:
            return to_numpy(pc.is_in(coded.values, pa.array(values, TEXT)))[coded.codes]

        own = self.path_column("name")
        paths = among(own, names := set(names))
        if not (names := names - set(own.take(np.flatnonzero(paths)).unique().to_pylist())):
            return paths
        stems = self.path_column("stem")
        bare = (Coded(one.codes, without_counter(one.values)) for one in (own, stems))
        return reduce(or_, (among(one, names) for one in (stems, *bare)), paths)

    def cpu_paths(self, test: Callable[[pa.Table], Mask]) -> Mask:
        """The paths of CPU zones whose label passes a test, such as those of `model.conventions`."""
        return test(self.labels)[self.store.array("paths", "label_id")] & ~self.path_on_gpu

    def cpu_paths_named(self, pattern: str) -> Mask:
        from zonestore.model.conventions import matching

        return self.cpu_paths(lambda labels: matching(labels, "name", pattern))

    def innermost(self, paths: Mask) -> Ints:
        """For each path, the nearest of these at or above it, or -1. A last -1 stands for the path -1."""
        return _trees.innermost(self.path_parents, paths.view(np.uint8))

    def path_rows(self, columns: Iterable[str]) -> tuple[Ints, Ints]:
        """A path for each distinct combination of some of `PATH_COLUMNS`, and each path's combination."""
        groups, firsts = group_rows([self.path_column(name).distinct_codes() for name in columns])
        return firsts, groups

    def path_table(self, schema: pa.Schema, paths: Ints) -> pa.Table:
        return pa.table([self.path_column(name).take(paths) for name in schema.names], schema=schema)

    def paths_among(self, keys: pa.Table) -> Ints:
        """For each path, the row of a table of distinct `PATH_COLUMNS` that it belongs to, or -1."""
        examples, row_of_path = self.path_rows(keys.column_names)
        return positions_in(keys, self.path_table(keys.schema, examples))[row_of_path]

    def _path_column(self, name: str) -> tuple[Ints, pa.Array]:
        labels, lanes = self.store.array("paths", "label_id"), self.store.array("paths", "lane_id")
        if name in _OF_LABEL:
            return labels, self.labels[name]
        if name in _OF_CONTEXT:
            return self.path_contexts, self.contexts[_OF_CONTEXT[name]]
        if name in _OF_TRACK:
            return self.path_tracks, self.tracks[_OF_TRACK[name]]
        if name == COUNTED:
            return self.path_counted.view(np.int8), pa.array([False, True])
        match name:
            case "kernel_class":
                from zonestore.query.kernel_classes import CLASSES, kernel_classes

                gpu_work = self.path_on_gpu & self.paths_with("role", "work") & (not self.blocks.is_flat)
                used, of_path = np.unique(labels[gpu_work], return_inverse=True)
                classes = np.full(len(labels), len(CLASSES))
                classes[gpu_work] = kernel_classes(self.labels.take(used))[of_path]
                return classes, pa.array([*CLASSES, None], TEXT)
            case "stem":
                return self._stems(labels)
            case "parent":
                names = pa.concat_arrays([contiguous(self.labels["name"]), pa.nulls(1, TEXT)])
                return np.append(labels, len(names) - 1)[self.path_parents], names
            case "location":
                return labels, _locations(self.labels)
            case "stream":
                return lanes, self.lanes["stream"]
            case "complete":
                return self.path_complete.view(np.int8), pa.array([False, True])
            case "depth":
                return self.store.array("paths", "depth"), pa.array(np.arange(self.blocks.levels, dtype=np.int32))
            case "lane_id":
                return lanes, pa.array(np.arange(self.lanes.num_rows, dtype=np.int32) + self.placement.first_lane)
            case "path_id":
                return np.arange(len(lanes)), pa.array(np.arange(len(lanes)) + self.placement.first_path)
        raise KeyError(name)

    def _stems(self, labels: Ints) -> tuple[Ints, pa.Array]:
        import pyarrow.compute as pc

        from zonestore.query.naming import stems

        names, roles = (contiguous(self.labels[column]) for column in ("name", "role"))
        gpu_work = self.path_on_gpu & to_numpy(pc.equal(roles, "work"))[labels]
        of_cpu = stems(names)
        # A name that is its own stem on a CPU is so on a GPU too.
        if of_cpu is names or not gpu_work.any():
            return labels, of_cpu
        return labels + gpu_work * len(names), pa.concat_arrays([of_cpu, stems(names, gpu_work=True)])

    def shifted(self, table: pa.Table, sign: int, *columns: str) -> pa.Table:
        """With the shift of each row's recording added to these columns, or taken from them."""
        if not self.placement.shifts_ns:
            return table
        import pyarrow.compute as pc

        shifts = pa.array([sign * self.shift_ns(number) for number in table["recording"].to_pylist()], pa.int64())
        for name in columns:
            table = _replaced(table, name, pc.add(table[name], shifts))
        return table


def _locations(labels: pa.Table) -> pa.Array:
    import pyarrow.compute as pc

    with_line = pc.binary_join_element_wise(labels["file"], labels["line"].cast(TEXT), pa.scalar(":", TEXT))
    return pc.coalesce(with_line, labels["file"])


def _replaced(table: pa.Table, name: str, column: pa.Array) -> pa.Table:
    return table.set_column(table.column_names.index(name), name, column)
