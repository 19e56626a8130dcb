"""The rows of one layer of an import: what a reader declares and adds, until they are written as a segment."""

from abc import ABC, abstractmethod
from collections import ChainMap, deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from zonestore.ingest import limits
from zonestore.ingest.assembly import Assembly
from zonestore.ingest.columns import Column, as_table, checked_times, types_of
from zonestore.ingest.label_args import LabelArgs
from zonestore.ingest.layout import Context, Lane, Layout, Nesting, Track
from zonestore.ingest.pairing import paired, split_known
from zonestore.ingest.report import Report
from zonestore.ingest.sparse import SparseColumns
from zonestore.ingest.trees import TREE_KEY, Trees, placed_by_tree
from zonestore.model.errors import InputError
from zonestore.model.zone_event import GPU, LOG, TEXT, Kind
from zonestore.native._hashing import hash_rows
from zonestore.native.arrays import Ints, Mask, to_numpy
from zonestore.native.joining import joined
from zonestore.store import tables
from zonestore.store.segments import Catalogue
from zonestore.store.writer import SideTable

_GPU_TYPES = types_of(GPU)
BATCH_TYPES: dict[str, pa.DataType | None] = {
    "lane": pa.int32(),
    "label": pa.int32(),
    "start_ns": pa.int64(),
    "duration_ns": pa.int64(),
    "depth": pa.int32(),
    "order": pa.int64(),
    "name": TEXT,
    "args": TEXT,
    "link": None,
    "end_link": pa.int64(),
    "launch_lane": pa.int32(),
    "launch_ns": pa.int64(),
    "stack": pa.int64(),
    "is_end": pa.bool_(),
    "match": pa.int32(),
    TREE_KEY: pa.int64(),
}


class LayerIngest(ABC):
    """A zone is a *lane*, a *label* and two times. A column is a numpy array, an Arrow array, a list, or one value
    for all rows. Arrays are kept, not copied, so a reader must not write to them again.

    `add_zones` and `add_edges` take zones in any order. Their lanes may be placed and their labels added at any
    time before `finish`, which suits formats whose metadata comes last. `stream_zones` is for zones that are
    already in call order, and writes them at once.

    Each of the three also takes these columns, and any declared extension column:

    - `args`: a JSON object with at least one member and no space around it, or null.
    - `link`: an int64 key, or a list of them. The launcher of a GPU zone is the CPU zone with the same key: of
      several, the latest that starts no later than it, or else the first. `add_zones` takes a second key as `end_link`.
    - `launch_lane` and `launch_ns`: the launcher of a GPU zone is the innermost zone of that lane at that time.
    - `order`: the position in the file, which orders equal times. The default is the order of adding.
    """

    _batch_types: Mapping[str, pa.DataType | None] = BATCH_TYPES

    def __init__(self, report: Report) -> None:
        self.report = report
        self.budget = limits.DEFAULT
        # What a reader has left to do to each batch, once it knows the whole file.
        self.complete: Callable[[pa.Table], pa.Table] = lambda zones: zones
        # For a reader that numbers its zones' labels before it knows them: the label that each number stands for.
        # Labels that are added once it is set get the numbers that follow.
        self.label_of: Ints | None = None
        # Whether an end with a `match` is dropped where no open begin has the same, as in Perfetto.
        self.names_must_match = False
        self.sparse = SparseColumns()
        self._label_args = LabelArgs()
        self._contexts: list[Context] = []
        self._tracks: list[Track] = []
        self._lanes: list[Lane] = []
        self._labels: deque[pa.RecordBatch] = deque()
        self._label_count = 0
        self._extensions: dict[str, pa.DataType] = {}
        self._zones = self.budget.sorter("lane")
        self._edges = self.budget.sorter("stack")
        self._keyed = self.budget.sorter(TREE_KEY)
        self._added = 0
        self._layout: Layout | None = None
        self._started: Assembly | None = None

    def close(self) -> None:
        self._zones.close()
        self._edges.close()
        self._keyed.close()
        if self._started:
            self._started.close()
        # These can be large, and cycles would keep them until the next collection.
        self._labels, self._tracks, self._lanes, self._layout, self._started = deque(), [], [], None, None

    @property
    def has_zones(self) -> bool:
        return bool(self._added or self._started)

    def declare(self, extensions: pa.Schema) -> None:
        """Adds extension columns to the file. `context` does so too; it is too late once zones were streamed."""
        for field in extensions:
            if field.name not in self._extensions and self._started:
                raise RuntimeError(f"the column {field.name!r} was declared after the first zones were written")
            if self._extensions.setdefault(field.name, field.type) != field.type:
                raise InputError(
                    f"the column {field.name!r} is declared both as {self._extensions[field.name]} and as {field.type}"
                )

    def declare_shared(self, extensions: pa.Schema, kind: Kind) -> None:
        """Gives the contexts of a kind columns that labels hold. It is never too late for those."""
        self._extensions |= types_of(extensions)
        self._layout = None
        for context in self._contexts:
            context.extensions += [
                name for name in extensions.names if context.kind == kind and name not in context.extensions
            ]

    def order_columns(self, names: Sequence[str]) -> None:
        """Puts the extension columns that were declared into this order."""
        self._extensions = {
            name: self._extensions[name] for name in names if name in self._extensions
        } | self._extensions

    def context(self, name: str, kind: Kind, *, extensions: Iterable[pa.Field] = (), **facts: Any) -> Context:
        """A new context, with any further fields of `Context`. A GPU context has the `gpu` extension.

        With `timed=False` the zones' times are only positions in a log: they order and nest the zones, and each
        start is kept as the column `sequence`.
        """
        facts.setdefault("source", self.report.source)
        context = Context(len(self._contexts), name, kind, **facts)
        fields = pa.schema([*self._built_in_columns(context), *extensions])
        self.declare(fields)
        context.extensions = list(dict.fromkeys(fields.names))
        self._contexts.append(context)
        return context

    def track(self, context: Context, name: str, native_id: str | None = None) -> Track:
        self._tracks.append(Track(len(self._tracks), context, name, native_id))
        return self._tracks[-1]

    def lane(self, track: Track | None = None, nesting: Nesting = Nesting.CONTAINED, stream: str | None = None) -> Lane:
        """A new lane. Ids count from 0. One that has no track by the end is left out, with any zones it has."""
        self._lanes.append(Lane(len(self._lanes), track, nesting, stream))
        self._layout = None
        return self._lanes[-1]

    def add_labels(self, name: Column, args: pa.Array | None = None, **columns: Column) -> int:
        """Adds rows to `store.tables.LABELS`, and returns the id of the first. Ids count from 0.

        A label is all that many zones have in common. Equal labels are allowed, but each costs index space.
        A label's `args` come before those of each of its zones, which must have other names.
        """
        given = {"name": name, "role": "work", "leaf": False} | columns
        table = as_table(dict.fromkeys(tables.LABELS.names) | given, tables.LABELS.types)
        self._labels.extend(joined(table.schema, table.to_batches()).to_batches())
        first, self._label_count = self._label_count, self._label_count + table.num_rows
        if args is not None:
            self._label_args.add(first, args)
        if self.label_of is None:
            return first
        self.label_of = np.append(self.label_of, np.arange(first, self._label_count, dtype=self.label_of.dtype))
        return len(self.label_of) - table.num_rows

    def add_zones(self, lane: Column, label: Column, start_ns: Column, duration_ns: Column, **columns: Column) -> None:
        """Zones in any order. An unknown duration is `OPEN` or `LOST`. In a stated lane they need a `depth`."""
        self._zones.add(self._numbered(self._zone_batch(lane, label, start_ns, duration_ns, columns)))

    def add_trees(self, root_starts_ns: Ints, zones: Mapping[str, Column]) -> None:
        """The columns of `add_zones`, with `depth` and call `order`, for stated trees that may overlap each other."""
        self._zones.add(placed_by_tree(self._numbered(checked_times(self._batch(zones), self.report)), root_starts_ns))

    def add_edges(
        self,
        lane: Column,
        label: Column,
        time_ns: Column,
        is_end: Column,
        end_row: Ints | None = None,
        tree_key: pa.Array | None = None,
        **columns: Column,
    ) -> None:
        """Begins and ends in any order. An end's label is not used.

        An end closes the innermost open begin of its `stack`, an int64 that defaults to the lane. If it has a
        `match`, a small number that stands for a name, it prefers the innermost begin with the same.

        A reader that knows which row of this call ends a begin gives it as the begin's `end_row` (-1 in all other
        rows), and gives `depth` too. That spares sorting both.

        Zones of a concurrent lane that have the same `tree_key`, as async events of one id do, nest by time.
        """
        edge = {"lane": lane, "label": label, "start_ns": time_ns, "is_end": is_end, "stack": lane}
        edges = self._numbered(self._batch(edge | columns | {TREE_KEY: tree_key}))
        if end_row is not None:
            zones, edges = split_known(edges, end_row)
            self._add_paired(zones)
        self._edges.add(edges)

    def stream_zones(
        self,
        lane: Column,
        label: Column,
        start_ns: Column,
        duration_ns: Column,
        depth: Column,
        **columns: Column,
    ) -> None:
        """Zones in call order, a whole lane after another, and launchers before what they launch.

        An unknown start is `NO_START`. Batches of `budget.group_rows` rows are written without a copy.
        """
        zones = self._zone_batch(lane, label, start_ns, duration_ns, columns | {"depth": depth})
        self._assembly.add(self.complete(zones))

    def _built_in_columns(self, context: Context) -> list[pa.Field]:
        return [*(GPU if context.kind == "gpu" else ()), *(() if context.timed else LOG)]

    @abstractmethod
    def _start(self) -> Assembly: ...

    @property
    def _assembly(self) -> Assembly:
        self._started = self._started or self._start()
        return self._started

    def _settle_lanes(self) -> None:
        """Once all has been added: pairs what is left of the edges, and decides how each lane nests."""
        self._layout = None
        self._pair()
        self._trees().detach_crossing(self._zones)
        self._layout = None

    def _nest(self, wanted: Mask, relabelled: Callable[[pa.Table], pa.Table] = lambda zones: zones) -> None:
        for zones in self._trees().of_lanes(self._zones, wanted) if wanted.any() else ():
            self._assembly.add(self.complete(relabelled(zones)))
        self._assembly.settle(self.report)

    def _segment(self) -> tuple[dict[str, SideTable], bytes]:
        """The side tables and the Parquet footer, once all rows are written."""
        self._zones.close()
        indexes, footer = self._assembly.writer.finish()
        extensions = pa.Table.from_batches([], pa.schema(self._extensions))
        return {
            **vars(self._describe()[1]),
            **indexes,
            "label_args": self._label_args.table(),
            "extensions": extensions,
        }, footer

    def _describe(self) -> tuple[Layout, Catalogue]:
        self._layout = self._layout or Layout(self._contexts, self._tracks, self._lanes)
        labels = joined(tables.LABELS.schema, (self._labels.popleft() for _ in range(len(self._labels))))
        self._labels.extend(labels.to_batches())
        layout = self._layout
        return layout, Catalogue(layout.contexts, layout.tracks, layout.lanes, labels)

    def _batch(self, columns: Mapping[str, Column]) -> pa.Table:
        given = {name: column for name, column in columns.items() if column is not None}
        # A reader may learn only later that a lane is a GPU's, so the `gpu` extension needs no declaring.
        return as_table(given, ChainMap({**self._batch_types}, self._extensions, _GPU_TYPES, self.sparse.types))

    def _zone_batch(
        self, lane: Column, label: Column, start_ns: Column, duration_ns: Column, columns: dict[str, Column]
    ) -> pa.Table:
        zones = {"lane": lane, "label": label, "start_ns": start_ns, "duration_ns": duration_ns}
        return checked_times(self._batch(zones | columns), self.report)

    def _numbered(self, batch: pa.Table) -> pa.Table:
        self._added += batch.num_rows
        if "order" in batch.column_names:
            return batch
        return batch.append_column("order", pa.array(np.arange(self._added - batch.num_rows, self._added)))

    def _trees(self, report: Report | None = None) -> Trees:
        layout, catalogue = self._describe()
        return Trees(layout, self._lanes, catalogue.labels, self.label_of, report or self.report)

    def _pair(self) -> None:
        for zones in paired(self._edges.sorted(), self.report, must_match=self.names_must_match):
            self._add_paired(zones)
        self._edges.close()
        for zones in self._trees().of_keys(self._keyed):
            self._zones.add(zones)
        self._keyed.close()

    def _add_paired(self, zones: pa.Table) -> None:
        zones = checked_times(zones, self.report)
        if TREE_KEY in zones.column_names:
            # A tree cannot span lanes.
            keys = hash_rows(to_numpy(zones["lane"]), to_numpy(zones[TREE_KEY]))
            keyed, zones = to_numpy(zones[TREE_KEY].is_valid()), zones.drop_columns(TREE_KEY)
            self._keyed.add(zones.append_column(TREE_KEY, pa.array(keys)).filter(keyed))
            zones = zones.filter(~keyed)
        self._zones.add(zones)
