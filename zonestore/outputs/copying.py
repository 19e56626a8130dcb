"""Writes the selected zones of a dataset as one new trace, with ids of its own."""

from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import compress
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from zonestore.ingest import Context, Ingest, Nesting, Track
from zonestore.ingest.further import FurtherLayer
from zonestore.ingest.labelling import LABEL_COLUMNS, RESERVED_COLUMNS, Labeller
from zonestore.ingest.layer import LayerIngest
from zonestore.model.errors import DamagedFileError
from zonestore.model.kinds import kinds_from_rows
from zonestore.model.layers import ALLOCATIONS, COUNTERS, OTHER_THREADS, ZONES
from zonestore.model.times import UNTIMED
from zonestore.model.zone_event import TEXT, ZONE_EVENT
from zonestore.native.arrays import Ints, Mask, contiguous, each_text, positions_in, to_arrow, to_numpy, unique
from zonestore.outputs.cut_stacks import CutStacks
from zonestore.outputs.edits import UNCHANGED, Edit
from zonestore.query import _trees
from zonestore.query.dataset import Dataset
from zonestore.query.depths import KeptDepths
from zonestore.query.disclosure import disclosure, selected_paths
from zonestore.query.frames import frame_of, frame_sets, shifted_frames
from zonestore.query.part import Part
from zonestore.query.query import Query
from zonestore.query.rows import Rows
from zonestore.query.scan import Scan
from zonestore.query.selection import Selection
from zonestore.store._indexer import TreeError
from zonestore.store.segments import CALLER
from zonestore.store.tables import EDGES

_NESTINGS = {
    "contained": Nesting.CONTAINED,
    "stated": Nesting.STATED,
    "concurrent": Nesting.STATED,
    None: Nesting.UNKNOWN,
}
# The columns of locks and states that say nothing about a row's thread.
_OF_ROWS = ("name", "state", "cpu", "duration_ns", "complete")


def copy_trace(dataset: Dataset, query: Query, stamp: str | None, file: IO[bytes], edit: Edit = UNCHANGED) -> None:
    """A zone's parent in the copy is its nearest selected ancestor. A link to a zone that is left out is dropped.

    Under a filter, the copy has only the names, tracks, contexts, columns and tracing kinds of its own rows.
    """
    told, layers = edit.disclosure(disclosure(dataset, query.selection)), query.selection.layers or dataset.layers
    further = [dataset.of_layer(layer) for layer in layers if layer != ZONES and edit.keeps_layers]
    if dataset.layer != ZONES:
        of_further, dataset = [query], dataset.of_layer(ZONES)
        # It takes no zone, but still has the window that chooses the frames.
        windows = replace(query.selection, conditions=(), expressions=(), under=())
        query = Query(windows, dataset.extensions).having("kind", "in", ())
    else:
        of_further = [query.on(one) if query.selection else Query(query.selection, one.extensions) for one in further]
    with _blaming_depths(dataset), Ingest(file, told.name, told.format) as ingest:
        ingest.finds_roles, ingest.stamp = False, stamp
        ingest.never_kept = dataset.never_kept
        copies: deque[list[_PartCopy]] = deque()
        recordings = 0
        for number, part in enumerate(dataset.parts):
            copies.append([zones := _PartCopy(part, query, ingest, recordings, edit=edit)])
            for other, own in zip(further, of_further, strict=True):
                copies[-1].append(_PartCopy(other.parts[number], own, ingest.layer(other.layer), recordings, zones))
            zones.add_frames(
                ingest, np.concatenate([copy.recordings for copy in copies[-1]]) if query.selection else None
            )
            recordings += int(part.store.array("contexts", "recording").max(initial=0)) + 1
        kinds = dataset.rows_of("kinds")
        if query.selection:
            kinds = _called(kinds, set().union(*(zones.operations for zones, *_ in copies)))
        else:
            ingest.declare(pa.schema(_extensions(dataset.extensions, edit)))
        ingest.order_columns(dataset.extensions.names)
        edges, next_id = [], 0
        while copies:
            # What a part has read goes with it, or it would add up over hundreds of ranks.
            zones, *others = copies.popleft()
            next_id = zones.stream(next_id)
            edges.append({name: zones.edges(name) for name in EDGES})
            for copy in others:
                copy.stream(0)
        for warning in told.warnings:
            ingest.report.add(warning)
        for type, count in told.skipped.items():
            ingest.report.skip(type, count)
        ingest.kinds.update(kinds_from_rows(edit.kinds(kinds)))
        joined = {name: pa.concat_tables(own[name] for own in edges) for name in EDGES}
        ingest.finish(origin_ns=dataset.origin_ns, edges=joined)


def _added_columns(query: Query) -> list[pa.Field]:
    """Those that were asked for and that a trace does not have anyway. They become extension columns."""
    return [query.field(name) for name in query.added if name not in (*RESERVED_COLUMNS, *query.extensions.names)]


def _extensions(stored: Iterable[pa.Field], edit: Edit) -> list[pa.Field]:
    """Those that the copy has in place of these."""
    kept = [field for field in stored if edit.keeps(field.name) and field.name not in edit.changed.names]
    return [*kept, *(field for field in edit.changed if field.name not in ZONE_EVENT.names)]


def _may_leave_out_threads(selection: Selection, *, is_only_layer: bool) -> bool:
    """Who asks for a layer's rows by what they are, as for the long waits for one lock, wants their holders too."""
    of_rows = _OF_ROWS if is_only_layer else ()
    chosen = any(condition.column not in of_rows for condition in selection.conditions)
    return bool(chosen or selection.expressions or selection.under)


def _called(kinds: list[dict[str, Any]], operations: set[tuple[str, str]]) -> list[dict[str, Any]]:
    """The rows of `kinds`, cut down to these pairs of a kind and an operation."""
    names, rows = {kind for kind, _ in operations}, []
    for row in (row for row in kinds if row["name"] in names):
        called = [(row["name"], operation) in operations for operation in row["operation_names"]]
        rows.append(row | {key: list(compress(row[key], called)) for key in ("operation_numbers", "operation_names")})
    return rows


@contextmanager
def _blaming_depths(dataset: Dataset) -> Iterator[None]:
    try:
        yield
    except TreeError as error:
        raise DamagedFileError(f"{dataset.name}: the file is damaged: its zones are not valid: {error}") from error


class _PartCopy:
    """Copies one layer of a part. Any other than the zones comes with the copy of those."""

    def __init__(
        self,
        part: Part,
        query: Query,
        ingest: LayerIngest,
        first_recording: int,
        zones: "_PartCopy | None" = None,
        edit: Edit = UNCHANGED,
    ) -> None:
        self._part = part
        self._edit = edit
        self._zones = zones
        self._query = query
        self._first_recording = first_recording
        self._ingest = ingest
        self._scan = Scan(part, replace(query, keeps_last_points=part.store.layer == COUNTERS))
        self._leaves_out_threads = _may_leave_out_threads(
            query.selection, is_only_layer=bool(zones and zones._query.selection.layers)
        )
        self._scan.paths = selected_paths(self._scan)
        self._added = _added_columns(query)
        # By their old ids, which the other layers of a file share.
        self._contexts: dict[int, Context] = zones._contexts if zones else {}
        self._tracks: dict[int, Track] = zones._tracks if zones else {}
        self._lanes = self._declare_lanes()
        self.recordings = part.store.array("contexts", "recording")[unique(part.path_contexts[self._scan.paths])]
        own = ["args"] if part.by_path("name") else ["name", "args"]
        stored = (field for field in part.store.extensions if part.stores(field.name) and field.name != "launcher_id")
        read = dict.fromkeys([*map(query.field, own), *stored, *self._added])
        self._columns = pa.schema(one for one in read if edit.keeps(one.name) and one.name not in edit.changed.names)
        # For each row group that was copied: the new id of its first copied zone, and a bit for each of its zones.
        self._copied: dict[int, tuple[int, np.ndarray]] = {}

        of_path = part.store.array("paths", "label_id")
        on_stacks = _trees.sum_below(part.path_parents, self._scan.paths) > 0 if zones else self._scan.paths
        used = unique(of_path[on_stacks])
        labels = part.labels.take(used)
        calls = labels.group_by(["api_kind", "operation"], use_threads=False).aggregate([]).to_pydict()
        self.operations = set(zip(*calls.values(), strict=True))
        labels, self._labels = edit.labels(labels), used.searchsorted(of_path).astype(np.int32)
        # Labels that an edit replaces must not reach the file.
        self._old_labels = labels if {*edit.changed.names} & {*LABEL_COLUMNS.names} else None
        self._labeller = Labeller(ingest)
        if self._old_labels is None:
            self._labels += ingest.add_labels(**dict(zip(labels.column_names, labels.columns, strict=True)))
        if isinstance(ingest, FurtherLayer):
            # By path, the frame of a recorded stack that it hangs under.
            self._callers = np.append(ingest.calls.count + np.cumsum(on_stacks) - 1, -1)[part.path_parents]
            ingest.calls.add(self._labels[on_stacks], self._callers[on_stacks])
            is_cut = part.store.layer == ALLOCATIONS and query.selection.windowed
            self._cut_stacks = CutStacks(part.zones, zones._query, ingest) if zones and is_cut else None

    def stream(self, next_id: int) -> int:
        """Copies the zones, numbering them from `next_id`, and returns the id that follows."""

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

    def edges(self, table: str) -> pa.Table:
        ends = {name: self._new_ids(self._part.store.array(table, name)) for name in ("source_id", "target_id")}
        return pa.table(ends).filter((ends["source_id"] >= 0) & (ends["target_id"] >= 0))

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
        if self._zones:
            holders, callers = self._zones._new_ids(rows.zone_ids), self._callers[rows.paths]
            if self._cut_stacks and (lost := (rows.zone_ids >= 0) & (holders < 0) & (callers < 0)).any():
                callers[lost] = self._cut_stacks.callers(rows.where(lost))
            columns |= {"zone_id": to_arrow(holders, holders >= 0), CALLER: callers}
            columns |= self._only_copied_threads(columns)
        add = self._ingest.add_zones if self._zones else self._ingest.stream_zones
        add(lanes, labels, starts, durations, depth=depths, **columns)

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
            row["extensions"] = [*_extensions(map(part.store.extensions.field, row["extensions"]), edit), *self._added]
            row["recording"] += self._first_recording
            contexts[id] = ingest.context(**edit.context(row))
        if self._zones and part.placement.reading.merge_streams:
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

    def add_frames(self, ingest: Ingest, selected: Ints | None) -> None:
        """The frames that reach into the selection's window, of the selected recordings or of all."""
        own, shifted = frame_sets(self._part).table, shifted_frames(self._part)
        recordings, starts, ends = (to_numpy(own[name]) for name in ("recording", "start_ns", "end_ns"))
        for recording in np.intersect1d(recordings, recordings if selected is None else selected).tolist():
            frames = shifted.filter((recordings == recording) & self._scan.window(recording).takes(starts, ends))
            columns = {name: frames[name] for name in ("number", "start_ns", "end_ns")}
            columns["set"] = each_text(frames["set"], self._edit.name)
            ingest.add_frames(**columns, recording=self._first_recording + recording)
