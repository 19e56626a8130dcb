"""Some zones of one row group, with every column that a query can name."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from zonestore.model.times import NO_START
from zonestore.model.zone_event import API, DERIVED, GPU, SERVING, TEXT, WORKED_OUT, ZONE_EVENT, undocumented
from zonestore.native.arrays import Ints, Mask, contiguous, to_arrow, to_numpy
from zonestore.query import arguments
from zonestore.query.frames import frame_sets
from zonestore.query.launches import Launches
from zonestore.query.lookup import gather
from zonestore.query.part import Part
from zonestore.store.block import ALL, Block
from zonestore.store.window import ALWAYS, Window

if TYPE_CHECKING:
    from zonestore.query.thread_windows import ThreadWindows

# Queries can name these in any trace, beside its own extension columns and `args.KEY`.
COLUMNS = undocumented(pa.schema([*ZONE_EVENT, *GPU, *API, *WORKED_OUT]))
# A GPU zone has these from its launcher.
LAUNCH_COLUMNS = frozenset(("frame", "launch_delay_ns", *DERIVED, *SERVING.names)) - {"kernel_class"}


class Rows:
    def __init__(
        self,
        part: Part,
        block: Block,
        index: Ints | None = None,
        window: Window = ALWAYS,
        frame_set: str | None = None,
        thread_windows: "ThreadWindows | None" = None,
    ) -> None:
        self.part = part
        self.block = block
        # Rows of the block; None for all of them.
        self.index = index
        self.window = window
        # The one that the column `frame` counts in, if not the main one.
        self.frame_set = frame_set
        self.thread_windows = thread_windows
        self._rows = ALL if index is None else index

    def __len__(self) -> int:
        return len(self.block if self.index is None else self.index)

    def where(self, mask: Mask) -> "Rows":
        if mask.all():
            return self
        return self.take(np.flatnonzero(mask))

    def with_start(self) -> "Rows":
        return self.where(self.pick(self.block.start_ns) != NO_START)

    def take(self, positions: Ints) -> "Rows":
        index = positions if self.index is None else self.index[positions]
        return Rows(self.part, self.block, index, self.window, self.frame_set, self.thread_windows)

    def pick(self, values: NDArray[Any]) -> NDArray[Any]:
        """These rows of an array that has one value for each zone of the block."""
        return values[self._rows]

    @property
    def on_gpu(self) -> bool:
        return bool(self.part.group_on_gpu[self.block.group])

    @property
    def ids(self) -> Ints:
        """Ids within the part."""
        return self.block.first_id + (np.arange(len(self.block)) if self.index is None else self.index)

    @property
    def paths(self) -> Ints:
        return self.pick(self.block.path)

    @property
    def starts_ns(self) -> Ints:
        """On the trace's clock, which is the file's own unless recordings were aligned."""
        starts, shift = self.pick(self.block.start_ns), self.part.shift_ns(self.block.recording)
        return np.where(starts == NO_START, NO_START, starts + shift) if shift else starts

    @property
    def durations_ns(self) -> Ints:
        return self.pick(self.block.duration_ns)

    @property
    def clipped_ns(self) -> tuple[Ints, Ints]:
        """The parts of each zone's duration and self time that lie in the query's window."""
        if not self.thread_windows:
            return self.block.total_ns(self.window, self._rows), self.block.self_ns(self.window, self._rows)
        positions, times_ns = self.ids - self.block.first_id, np.zeros(len(self), np.int64)
        for run, window in self.thread_windows.of(self.paths, self.window):
            times_ns[run] = self.block.total_ns(window, positions[run])
        return times_ns, times_ns

    @property
    def selves_ns(self) -> Ints:
        return self.block.self_ns(ALWAYS, self._rows)

    @property
    def launchers(self) -> Ints:
        """Ids within the part, or -1."""
        return self.pick(self.block.launcher_id) if self.on_gpu else np.full(len(self), -1, np.int64)

    @property
    def zone_ids(self) -> Ints:
        """For the rows of another layer: ids within `part.zones`, or -1."""
        return to_numpy(self._stored("zone_id"), -1)

    def holders(self) -> tuple[Ints, Ints]:
        """The same, with their paths."""
        return self.zone_ids, gather(self.part.zones, self.zone_ids, "path")[0]

    @property
    def issued_ns(self) -> Ints:
        """On the file's own clock: the time that decides each zone's frame."""
        return self.pick(self.part.shared(Launches).issued_ns(self.block))

    @property
    def frame_positions(self) -> Ints:
        """The place of each zone's frame in its set, or -1."""

        def lanes() -> Ints:
            paths = self.paths
            if self.part.placement.zones:
                paths = self.holders()[1]
            elif self.on_gpu:
                launchers = self.pick(self.part.shared(Launches).own(self.block).path)
                paths = np.where(launchers >= 0, launchers, paths)
            return np.append(self.part.zones.store.array("paths", "lane_id"), -1)[paths]

        return frame_sets(self.part).positions(self.block.recording, self.frame_set, self.issued_ns, lanes)

    def table(self, schema: pa.Schema) -> pa.Table:
        return pa.table([self.column(field) for field in schema], schema=schema)

    def column(self, field: pa.Field) -> pa.Array:
        """A column of `COLUMNS`, an extension column or `args.KEY`; null if this part does not have it."""
        name, placement = field.name, self.part.placement
        if self.part.by_path(name):
            return self.part.path_column(name).take(self.paths)
        if name == "zone_id" and placement.zones:
            return to_arrow(self.zone_ids + placement.zones.first_id, self.zone_ids >= 0)
        if name in ("args", "name") or (
            self.part.stores(name) and name not in ("launcher_id", "cpu_start_ns", "cpu_end_ns")
        ):
            return self._stored(name)
        if name.startswith(arguments.PREFIX):
            return arguments.argument(self._stored("args"), name.removeprefix(arguments.PREFIX))
        if name in DERIVED and field.type == TEXT:
            return self._derived(name)
        if name in SERVING.names and field.type == SERVING.field(name).type:
            return contiguous(frame_sets(self.part).serving_columns(self.block.recording, self.issued_ns)[name])
        match name:
            case "id":
                return pa.array(self.ids + placement.first_id)
            case "parent_id" | "launcher_id":
                ids = self.block.parent_id(self._rows) if name == "parent_id" else self.launchers
                return to_arrow(ids + placement.first_id, ids >= 0)
            case "start_ns" | "offset_ns":
                starts = self.starts_ns
                return to_arrow(starts - placement.origin_ns if name == "offset_ns" else starts, starts != NO_START)
            case "duration_ns":
                return to_arrow(self.durations_ns, self.durations_ns >= 0)
            case "end_ns":
                return to_arrow(self.starts_ns + self.durations_ns, self.durations_ns >= 0)
            case "self_ns":
                return to_arrow(self.selves_ns, self.durations_ns >= 0)
            case "cpu_start_ns" | "cpu_end_ns" if self.part.stores(name):
                times = self._stored(name)
                return to_arrow(to_numpy(times) + self.part.shift_ns(self.block.recording), to_numpy(times.is_valid()))
            case "frame":
                return frame_sets(self.part).of(self.block.recording, self.frame_set).numbers_at(self.frame_positions)
            case "launch_delay_ns" if self.on_gpu:
                launchers = self.part.shared(Launches).own(self.block)
                return launch_delays(*map(self.pick, (launchers.id, launchers.start_ns, self.block.start_ns)))
            case "parent" if placement.zones and field.type == TEXT:
                names, paths = self.part.zones.path_column("name"), self.holders()[1]
                of_zone = names.values.take(to_arrow(np.append(names.codes, 0)[paths], paths >= 0))
                return self.part.path_column(name).take(self.paths).fill_null(of_zone)
            case "stem":
                from zonestore.query.naming import stems

                return stems(self._stored("name"))
            case "label_id":
                return pa.array(self.part.store.array("paths", "label_id")[self.paths])
        return pa.nulls(len(self), field.type)

    def _derived(self, name: str) -> pa.Array:
        from zonestore.query.derived import Derived, xla_scopes

        column = getattr(self.part.zones.shared(Derived), name)
        if self.part.placement.zones:
            return column(*self.holders()) if self.part.zones.zone_count else pa.nulls(len(self), TEXT)
        if not self.on_gpu:
            return column(self.ids, self.paths)
        launchers = self.part.shared(Launches).own(self.block)
        values = column(self.pick(launchers.id), self.pick(launchers.path))
        return values.fill_null(xla_scopes(self._stored("args"))) if name == "module" and values.null_count else values

    def _stored(self, name: str) -> pa.Array:
        column = self.block.column(name)
        if column.null_count == len(column) and len(self) <= len(column):
            return column[: len(self)]
        return column if self.index is None else column.take(self.index)


def launch_delays(launchers: Ints, launch_starts_ns: Ints, starts_ns: Ints) -> pa.Array:
    """Each zone's start less that of its launcher, which is an id or -1."""
    known = (launchers >= 0) & (starts_ns != NO_START) & (launch_starts_ns != NO_START)
    return to_arrow(starts_ns - launch_starts_ns, known)


def in_order(schema: pa.Schema, pieces: Sequence[tuple[Ints, pa.Table]]) -> pa.Table:
    """Joins tables whose rows each know their position in the result."""
    if not pieces:
        return schema.empty_table()
    positions = np.concatenate([positions for positions, _ in pieces])
    return pa.concat_tables(table for _, table in pieces).take(np.argsort(positions, kind="stable"))
