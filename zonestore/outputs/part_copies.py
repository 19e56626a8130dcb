"""Copies the selected rows of one layer of one part into an import."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from zonestore.ingest import Context, Ingest, Nesting, Track
from zonestore.ingest.further import FurtherLayer
from zonestore.ingest.labelling import LABEL_COLUMNS, RESERVED_COLUMNS, Labeller
from zonestore.ingest.layer import LayerIngest
from zonestore.model.layers import ALLOCATIONS, COUNTERS, OTHER_THREADS, ZONES
from zonestore.model.times import UNTIMED
from zonestore.model.zone_event import TEXT, ZONE_EVENT
from zonestore.native.arrays import Ints, Mask, contiguous, each_text, positions_in, to_arrow, to_numpy, unique
from zonestore.outputs.cut_stacks import CutStacks
from zonestore.outputs.edits import UNCHANGED, Edit
from zonestore.query import _trees
from zonestore.query.depths import KeptDepths
from zonestore.query.disclosure import selected_paths
from zonestore.query.frames import frame_of, frame_sets, shifted_frames
from zonestore.query.part import Part
from zonestore.query.query import Query
from zonestore.query.rows import Rows
from zonestore.query.scan import Scan
from zonestore.query.selection import Selection
from zonestore.store.segments import CALLER

_NESTINGS = {
    "contained": Nesting.CONTAINED,
    "stated": Nesting.STATED,
    "concurrent": Nesting.STATED,
    None: Nesting.UNKNOWN,
}
# The columns of locks and states that say nothing about a row's thread.
_OF_ROWS = ("name", "state", "cpu", "duration_ns", "complete")


class _PartCopy(ABC):
    def __init__(self, part: Part, query: Query, ingest: LayerIngest, first_recording: int, edit: Edit) -> None:
        self._part = part
        self._edit = edit
        self._query = query
        self._first_recording = first_recording
        self._ingest = ingest
        self._scan = Scan(part, replace(query, keeps_last_points=part.store.layer == COUNTERS))
        self._scan.paths = selected_paths(self._scan)
        self._added = _added_columns(query)
        self._contexts, self._tracks = self._declared()
        self._lanes = self._declare_lanes()
        self.recordings = part.store.array("contexts", "recording")[unique(part.path_contexts[self._scan.paths])]
        own = ["args"] if part.by_path("name") else ["name", "args"]
        stored = (field for field in part.store.extensions if part.stores(field.name) and field.name != "launcher_id")
        read = dict.fromkeys([*map(query.field, own), *stored, *self._added])
        self._columns = pa.schema(one for one in read if edit.keeps(one.name) and one.name not in edit.changed.names)
        # For each row group that was copied: the new id of its first copied zone, and a bit for each of its zones.
        self._copied: dict[int, tuple[int, np.ndarray]] = {}

        of_path = part.store.array("paths", "label_id")
        self._named = self._named_paths()
        used = unique(of_path[self._named])
        labels = part.labels.take(used)
        calls = labels.group_by(["api_kind", "operation"], use_threads=False).aggregate([]).to_pydict()
        self.operations = set(zip(*calls.values(), strict=True))
        labels, self._labels = edit.labels(labels), used.searchsorted(of_path).astype(np.int32)
        # Labels that an edit replaces must not reach the file.
        self._old_labels = labels if {*edit.changed.names} & {*LABEL_COLUMNS.names} else None
        self._labeller = Labeller(ingest)
        if self._old_labels is None:
            self._labels += ingest.add_labels(**dict(zip(labels.column_names, labels.columns, strict=True)))

    def stream(self, next_id: int = 0) -> int:
        """Copies the rows, numbering them from `next_id`, and returns the id that follows."""

        def read(rows: Rows) -> tuple[Rows, dict[str, pa.Array]]:
            return rows, {field.name: rows.column(field) for field in self._columns} | self._edit.values(rows)

        depths = KeptDepths(self._part)
        for rows, columns in self._scan.map(read, [*self._columns.names, *self._edit.needed]):
            kept = np.zeros(len(rows.block), bool)
            kept[rows.ids - rows.block.first_id] = True
            self._copied[rows.block.group] = next_id, np.packbits(kept)
            next_id += len(rows)
            self._write(rows, depths.of(rows), columns)
        return next_id

    @abstractmethod
    def _declared(self) -> tuple[dict[int, Context], dict[int, Track]]:
        """What the import has already, by the old ids."""

    @abstractmethod
    def _named_paths(self) -> Mask:
        """Those whose labels the copy needs."""

    @abstractmethod
    def _add(self, rows: Rows, columns: dict[str, Any]) -> None: ...

    def _write(self, rows: Rows, depths: Ints, read: dict[str, pa.Array]) -> None:
        labels = self._label_ids(
            rows, {name: read.pop(name) for name in self._edit.changed.names if name in LABEL_COLUMNS.names}
        )
        columns = {name: column for name, column in read.items() if column.null_count < len(rows)}
        if (launchers := self._new_ids(rows.launchers)).max() >= 0:
            columns["launcher_id"] = to_arrow(launchers, launchers >= 0)
        if (moved := self._moved_to_another_frame(rows, launchers)).any():
            issued = to_arrow(rows.issued_ns + self._part.shift_ns(rows.block.recording), moved)
            columns["cpu_start_ns"] = pc.coalesce(columns.get("cpu_start_ns", issued), issued)
        starts, durations = rows.starts_ns, rows.durations_ns
        if (untimed := durations == UNTIMED).any():
            # Ingest takes the times off again, since the context is not timed.
            starts, durations = np.where(untimed, 0, starts), np.where(untimed, 0, durations)
        lanes = self._lanes[self._part.store.array("paths", "lane_id")[rows.paths]]
        self._add(
            rows,
            columns | {"lane": lanes, "label": labels, "start_ns": starts, "duration_ns": durations, "depth": depths},
        )

    def _label_ids(self, rows: Rows, changed: dict[str, pa.Array]) -> Ints:
        ids, old = self._labels[rows.paths], self._old_labels
        if old is None:
            return ids
        kept = {name: pa.DictionaryArray.from_arrays(ids, contiguous(old[name])) for name in LABEL_COLUMNS.names}
        leaf, gpu = contiguous(old["leaf"]).take(ids), pa.repeat(rows.on_gpu, len(rows))
        return self._labeller.ids(kept | changed, leaf=leaf, gpu=gpu)

    def _moved_to_another_frame(self, rows: Rows, launchers: Ints) -> Mask:
        """The zones that lose their launcher and ran in a later frame. They keep the time of their launch."""
        lost = (rows.launchers >= 0) & (launchers < 0)
        if not lost.any():
            return lost
        times = rows.issued_ns, rows.pick(rows.block.start_ns)
        launched, ran = (to_numpy(frame_of(self._part, rows.block.recording, each), -1) for each in times)
        return lost & (launched != ran)

    def _new_ids(self, ids: Ints) -> Ints:
        """-1 for a zone that was not copied."""
        new = np.full(len(ids), -1, np.int64)
        first_ids = self._part.store.first_ids
        groups = first_ids.searchsorted(ids, "right") - 1
        for group in self._copied.keys() & unique(groups).tolist():
            first, bits = self._copied[group]
            kept: Mask = np.unpackbits(bits).view(bool)
            here = np.flatnonzero(groups == group)
            rows = ids[here] - first_ids[group]
            new[here] = np.where(kept[rows], first + np.cumsum(kept)[rows] - 1, -1)
        return new

    def _declare_lanes(self) -> Ints:
        """Declares the contexts, tracks and lanes that have selected zones, and returns the lanes' new ids."""
        part, ingest, edit, chosen = self._part, self._ingest, self._edit, self._scan.paths

        def used(table: pa.Table, of_path: Ints, known: Iterable[int] = ()) -> Iterator[tuple[int, dict[str, Any]]]:
            ids = np.setdiff1d(of_path[chosen], list(known))
            return zip(ids.tolist(), table.take(ids).to_pylist(), strict=True)

        contexts, tracks = self._contexts, self._tracks
        for id, row in used(part.contexts, part.path_contexts, contexts):
            row["extensions"] = [
                *copied_extensions(map(part.store.extensions.field, row["extensions"]), edit),
                *self._added,
            ]
            row["recording"] += self._first_recording
            contexts[id] = ingest.context(**edit.context(row))
        if part.store.layer != ZONES and part.placement.reading.merge_streams:
            # The merged tracks follow each layer's own, so there the same id may mean another track.
            tracks = {id: track for id, track in tracks.items() if id < part.zones.store.table("tracks").num_rows}
        for id, row in used(part.tracks, part.path_tracks, tracks):
            row = edit.track(row)
            tracks[id] = ingest.track(contexts[row["context_id"]], row["name"], row["native_id"])
        lanes = np.full(part.lanes.num_rows, -1, np.int32)
        for id, row in used(part.lanes, part.store.array("paths", "lane_id")):
            lane = ingest.lane(
                tracks[row["track_id"]], _NESTINGS[row["nesting"]], row["stream"] and edit.name(row["stream"])
            )
            lanes[id], lane.concurrent = lane.id, row["nesting"] == "concurrent"
        return lanes


class ZonesCopy(_PartCopy):
    def edges(self, table: str) -> pa.Table:
        ends = {name: self._new_ids(self._part.store.array(table, name)) for name in ("source_id", "target_id")}
        return pa.table(ends).filter((ends["source_id"] >= 0) & (ends["target_id"] >= 0))

    def add_frames(self, ingest: Ingest, selected: Ints | None) -> None:
        """The frames that reach into the selection's window, of the selected recordings or of all."""
        own, shifted = frame_sets(self._part).table, shifted_frames(self._part)
        recordings, starts, ends = (to_numpy(own[name]) for name in ("recording", "start_ns", "end_ns"))
        for recording in np.intersect1d(recordings, recordings if selected is None else selected).tolist():
            frames = shifted.filter((recordings == recording) & self._scan.window(recording).takes(starts, ends))
            columns = {name: frames[name] for name in ("number", "start_ns", "end_ns")}
            columns["set"] = each_text(frames["set"], self._edit.name)
            ingest.add_frames(**columns, recording=self._first_recording + recording)

    def _declared(self) -> tuple[dict[int, Context], dict[int, Track]]:
        return {}, {}

    def _named_paths(self) -> Mask:
        return self._scan.paths

    def _add(self, rows: Rows, columns: dict[str, Any]) -> None:
        self._ingest.stream_zones(**columns)


class LayerCopy(_PartCopy):
    """A further layer shares the contexts and tracks of the zones' copy, and is streamed after it."""

    def __init__(self, part: Part, query: Query, ingest: FurtherLayer, zones: ZonesCopy) -> None:
        self._zones = zones
        super().__init__(part, query, ingest, zones._first_recording, UNCHANGED)
        self._leaves_out_threads = _may_leave_out_threads(
            query.selection, is_only_layer=bool(zones._query.selection.layers)
        )
        # By path, the frame of a recorded stack that it hangs under.
        self._callers = np.append(ingest.calls.count + np.cumsum(self._named) - 1, -1)[part.path_parents]
        ingest.calls.add(self._labels[self._named], self._callers[self._named])
        is_cut = part.store.layer == ALLOCATIONS and query.selection.windowed
        self._cut_stacks = CutStacks(part.zones, zones._query, ingest) if is_cut else None

    def _declared(self) -> tuple[dict[int, Context], dict[int, Track]]:
        return self._zones._contexts, self._zones._tracks

    def _named_paths(self) -> Mask:
        return _trees.sum_below(self._part.path_parents, self._scan.paths) > 0

    def _add(self, rows: Rows, columns: dict[str, Any]) -> None:
        holders, callers = self._zones._new_ids(rows.zone_ids), self._callers[rows.paths]
        if self._cut_stacks and (lost := (rows.zone_ids >= 0) & (holders < 0) & (callers < 0)).any():
            callers[lost] = self._cut_stacks.callers(rows.where(lost))
        columns |= {"zone_id": to_arrow(holders, holders >= 0), CALLER: callers}
        self._ingest.add_zones(**columns | self._only_copied_threads(columns))

    def _only_copied_threads(self, columns: dict[str, pa.Array]) -> dict[str, pa.Array]:
        """A thread that the filters leave out is not named as a holder or a waker either."""
        kept: dict[str, pa.Array] = {}
        for name in (name for name in OTHER_THREADS if name in columns and self._leaves_out_threads):
            threads = pa.table(
                [columns[name], columns.get(f"{name}_id", pa.nulls(len(columns[name]), TEXT))], ["name", "id"]
            )
            copied = list(zip(*{(track.name, track.native_id) for track in self._tracks.values()}, strict=True))
            known = positions_in(pa.table(copied, schema=threads.schema), threads) >= 0
            kept |= {
                title: pc.if_else(known, own, None)
                for title, own in zip((name, f"{name}_id"), threads.columns, strict=True)
            }
        return kept


def _added_columns(query: Query) -> list[pa.Field]:
    """Those that were asked for and that a trace does not have anyway. They become extension columns."""
    return [query.field(name) for name in query.added if name not in (*RESERVED_COLUMNS, *query.extensions.names)]


def copied_extensions(stored: Iterable[pa.Field], edit: Edit) -> list[pa.Field]:
    """Those that the copy has in place of these."""
    kept = [field for field in stored if edit.keeps(field.name) and field.name not in edit.changed.names]
    return [*kept, *(field for field in edit.changed if field.name not in ZONE_EVENT.names)]


def _may_leave_out_threads(selection: Selection, *, is_only_layer: bool) -> bool:
    """Who asks for a layer's rows by what they are, as for the long waits for one lock, wants their holders too."""
    of_rows = _OF_ROWS if is_only_layer else ()
    chosen = any(condition.column not in of_rows for condition in selection.conditions)
    return bool(chosen or selection.expressions or selection.under)
