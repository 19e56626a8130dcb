"""Imports a flat table: its rows become zones on the tracks that they name."""

import math
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from zonestore.formats.apis import declare_calls
from zonestore.formats.manifest import KEY
from zonestore.formats.source import Source
from zonestore.formats.steps import add_steps
from zonestore.formats.table.columnar import ColumnarFile, is_columnar
from zonestore.formats.table.columns import CONTEXT_FACTS
from zonestore.formats.table.csv_file import CsvFile
from zonestore.formats.table.csv_header import find_header
from zonestore.formats.table.family import Family
from zonestore.formats.table.frame import Frame, TableFile
from zonestore.formats.table.lanes import Lanes
from zonestore.formats.table.meaning import HOLDS
from zonestore.ingest import Ingest, Nesting, values
from zonestore.ingest.labelling import LABEL_COLUMNS, Labeller
from zonestore.model import conventions, stamps
from zonestore.model.errors import InputError
from zonestore.model.times import LATEST, LONGEST, LOST, NO_START, OPEN
from zonestore.model.zone_event import API, ZONE_EVENT
from zonestore.native.arrays import Ints, Mask, contiguous, split_by, to_numpy, union_length, unique

_GPU_COLUMNS = ("correlation_id", "cpu_start_ns", "cpu_end_ns", "query_id")


def read_table(source: Source, ingest: Ingest) -> None:
    with source.local_file() as path:
        header = None if is_columnar(source.head) else find_header(source.head)
        file: TableFile = CsvFile(source, path, header, ingest) if header else ColumnarFile(source, path)
        metadata = file.metadata if isinstance(file, ColumnarFile) else {}
        frame = Frame(file, source.time_unit_ns, ingest.report)
        ingest.producer = frame.producer.name
        if frame.exported:
            ingest.stamp = metadata.get(stamps.KEY.encode(), b"").decode(errors="replace")
        texts = [text.decode(errors="replace") for key, text in metadata.items() if key.startswith(KEY.encode())]
        _Import(frame, ingest, texts if frame.exported else []).run()


class _Import:
    def __init__(self, frame: Frame, ingest: Ingest, manifest: list[str]) -> None:
        self._frame = frame
        self._ingest = ingest
        self._lanes = Lanes(ingest, frame, manifest)
        ingest.links_by_process = True
        self._labeller = Labeller(ingest)
        has_calls = not set(API.names).isdisjoint((*frame.types, *frame.producer.labels))
        self._extensions = pa.schema([*(API if has_calls else ()), *frame.extensions])
        # For each extension column, the lanes that have a value in it.
        self._used: dict[str, set[int]] = {name: set() for name in self._extensions.names}
        # Of an export: the ids of parents, and the lanes where a zone lies between a parent and its child.
        self._parents = np.array([-1], np.int64)
        self._lanes_with_leaves: set[int] = set()
        self._family: Family | None = None
        self._rows_read = 0
        # What divides all of the times.
        self._step_ns = 0
        self._steps: list[pa.Table] = []

    def run(self) -> None:
        if self._frame.exported:
            # The columns keep their order.
            others = (name for name in self._frame.names if name not in (*ZONE_EVENT.names, "track_id", *CONTEXT_FACTS))
            self._ingest.declare(
                pa.schema((name, self._frame.types[name]) for name in others if name in self._frame.types)
            )
        self._ingest.declare(self._extensions)
        if self._frame.exported and self._survey_export():
            for table in self._frame.tables():
                self._ingest.stream_zones(**self._zones(table, unknown=OPEN), depth=to_numpy(table["depth"]))
        else:
            self._family = Family(self._frame, self._lanes.of, self._lanes.columns, self._ingest.report)
            for table in self._frame.tables():
                self._add(table)
            self._settle_nesting()
        self._add_steps()
        self._lanes.finish()
        if self._used.keys() >= set(API.names):
            self._used |= dict.fromkeys(API.names, set().union(*(self._used[name] for name in API.names)))
        for name, lanes in self._used.items():
            for context in [self._lanes.contexts[lane] for lane in lanes] or self._lanes.contexts:
                context.extensions += [name] * (name not in context.extensions)

    def _survey_export(self) -> bool:
        """Notes an export's parents. Returns whether it is whole and in order, so that depths give its tree."""
        count, lane, depth, in_order = 0, -1, -1, True
        parents = [self._parents]
        columns = (*self._lanes.columns, "id", "parent_id", "depth", "launcher_id", "start", "duration", "self_ns")
        for table in self._frame.tables(*columns, quiet=True):
            lanes = self._lanes.of(table)
            ids, parent_ids, depths = (to_numpy(table[name], -1) for name in ("id", "parent_id", "depth"))
            self._lanes.exports += int((ids == 0).sum())
            steps, rises = np.diff(lanes, prepend=lane), np.diff(depths, prepend=depth)
            parents.append(unique(parent_ids))
            if {"duration", "self_ns"} <= set(table.column_names) and not self._lanes.restorer:
                times = (
                    to_numpy(table["start"], NO_START),
                    to_numpy(table["duration"], LOST),
                    to_numpy(table["self_ns"]),
                )
                self._note_concurrent(lanes, *times)
            passed_over = (steps == 0) & (rises > 0) & (np.diff(ids, prepend=ids[0] - 1) == 1) & (parent_ids != ids - 1)
            self._lanes_with_leaves.update(unique(lanes[passed_over]).tolist())
            launchers = to_numpy(table["launcher_id"], -1) if "launcher_id" in table.column_names else -1
            numbered = (ids == np.arange(count, count + len(ids))) & (launchers < ids)
            nested = (depths == 0) | ((depths > 0) & (steps == 0) & (rises <= 1))
            in_order &= bool((numbered & nested & (steps >= 0)).all())
            count, lane, depth = count + len(ids), lanes[-1], depths[-1]
        self._parents = unique(np.concatenate(parents))
        return in_order

    def _settle_nesting(self) -> None:
        stated = self._family and self._family.tree
        precision_ns = math.gcd(self._step_ns, self._frame.unit_ns)
        for lane in self._lanes.all:
            if stated:
                # Zones that overlap and are said not to hold each other run side by side.
                lane.nesting, lane.concurrent = Nesting.STATED, lane.concurrent or not self._frame.exported
            elif not self._lanes.names_threads and lane.nesting == Nesting.CONTAINED:
                lane.precision_ns = precision_ns

    def _add_steps(self) -> None:
        """PyTorch's steps are frames here too."""
        if self._steps and not self._lanes.restorer:
            steps = pa.concat_tables(self._steps)
            numbers = pc.utf8_slice_codeunits(steps["name"], len(conventions.STEP_FRAMES) + 1).cast(pa.int64())
            add_steps(
                self._ingest, conventions.STEP_FRAMES, *map(to_numpy, (numbers, steps["start_ns"], steps["end_ns"]))
            )

    def _note_concurrent(self, lanes: Ints, starts: Ints, durations: Ints, selves: Ints) -> None:
        """In an export, a lane is no one thread if its zones have more self time than they cover."""
        timed = np.flatnonzero((durations >= 0) & (starts != NO_START))
        order = timed[np.argsort(starts[timed], kind="stable")]
        for rows in split_by(lanes[order], order):
            covered = union_length(starts[rows], starts[rows] + durations[rows])
            lane = self._lanes.all[lanes[rows[0]]]
            lane.concurrent |= bool(selves[rows].sum() > covered and lane.track and lane.track.context.kind == "cpu")

    def _holds(self, table: pa.Table) -> Mask:
        """Which zones the table shows to have children."""
        if HOLDS in table.column_names:
            return to_numpy(table[HOLDS])
        if not self._frame.exported:
            tree = self._family and self._family.tree
            return tree.holds[self._rows_read :][: len(table)] if tree else np.zeros(len(table), bool)
        ids = to_numpy(table["id"], -1)
        holds = self._parents.take(self._parents.searchsorted(ids), mode="clip") == ids
        if {"self_ns", "duration"}.issubset(table.column_names):
            holds |= to_numpy(pc.less(table["self_ns"], table["duration"]))
        return holds

    def _add(self, table: pa.Table) -> None:
        zones = self._zones(table, unknown=LOST if "duration" in table.column_names else OPEN)
        assert self._family
        rows, tree = slice(self._rows_read, self._rows_read + len(table)), self._family.tree
        self._rows_read += len(table)
        if self._family.links and not self._frame.exported:
            own, launchers = (column[rows] for column in self._family.links)
            zones["link"] = pc.if_else(self._on_gpu(zones["lane"]), launchers.cast(own.type), own)
        if tree:
            self._ingest.add_trees(
                tree.root_start_ns[rows], zones | {"depth": tree.depth[rows], "order": tree.order[rows]}
            )
            return
        if self._frame.exported:
            zones |= {"depth": table["depth"], "order": to_numpy(table["id"])}
        elif not self._lanes.names_threads:
            known = zones["duration_ns"] >= 0
            times = zones["start_ns"][known], zones["duration_ns"][known]
            self._step_ns = math.gcd(self._step_ns, *(int(np.gcd.reduce(column)) for column in times))
        self._ingest.add_zones(**zones)

    def _on_gpu(self, lanes: Ints) -> Mask:
        return np.array([context.kind == "gpu" for context in self._lanes.contexts])[lanes]

    def _zones(self, table: pa.Table, unknown: int) -> dict[str, Any]:
        """The columns of `add_zones`. GPU work is concurrent with what it overlaps, unless it is known to hold it."""
        columns = {name: contiguous(table[name]) for name in table.column_names}
        columns["name"] = columns["name"].fill_null("")
        lanes = self._lanes.of(table)
        gpu = self._on_gpu(lanes)
        holds = self._holds(table)
        if "role" in columns:
            holds = holds | to_numpy(pc.equal(columns["role"], "annotation"))
        leaf = (gpu | np.isin(lanes, list(self._lanes_with_leaves))) & ~holds
        labels = self._labeller.ids(columns, leaf=pa.array(leaf), gpu=pa.array(gpu))
        if "api_kind" in self._frame.producer.labels:
            declare_calls(self._ingest, columns["api_kind"], columns["operation"])
        starts, durations = _times(columns, np.where(holds, OPEN, unknown))
        zones = {"lane": lanes, "label": labels, "start_ns": starts, "duration_ns": durations}
        if (steps := to_numpy(pc.starts_with(columns["name"], conventions.STEP_FRAMES)) & ~gpu).any():
            steps &= (
                conventions.steps(pa.table({"name": columns["name"]})) & (durations >= 0) & (abs(starts) < LATEST // 2)
            )
            steps &= durations < LONGEST
            self._steps.append(
                pa.table({"name": columns["name"], "start_ns": starts, "end_ns": starts + durations}).filter(steps)
            )
        for name in self._used.keys() & columns.keys():
            self._used[name].update(unique(lanes[to_numpy(columns[name].is_valid())]).tolist())
        stored = (*self._frame.extensions.names, *(_GPU_COLUMNS if gpu.any() else ()))
        zones |= {name: columns[name] for name in stored if name in columns and name not in LABEL_COLUMNS.names}
        if "launcher_id" in columns:
            zones["link"] = pc.if_else(gpu, columns["launcher_id"], columns["id"])
        elif "correlation_id" in columns:
            zones["link"] = columns["correlation_id"]
        if "args" in columns:
            try:
                zones["args"] = values.args_column(columns["args"])
            except (ValueError, TypeError, RecursionError) as error:
                raise InputError(f"the column 'args' must hold JSON objects: {error}") from error
        return zones


def _times(columns: dict[str, pa.Array], unknown: Ints) -> tuple[Ints, Ints]:
    starts = to_numpy(columns["start"], NO_START)
    lengths = columns["duration"] if "duration" in columns else pa.nulls(len(starts), pa.int64())
    if "end" in columns:
        lengths = pc.coalesce(lengths, pc.subtract(columns["end"], columns["start"]))
    # Small negative durations have meanings of their own.
    durations = np.where(to_numpy(pc.less(lengths, 0)), LOST - 1, to_numpy(lengths))
    durations = np.where(to_numpy(lengths.is_valid()), durations, unknown)
    if "sequence" in columns:
        untimed = to_numpy(columns["sequence"].is_valid())
        complete = to_numpy(columns["complete"], True) if "complete" in columns else True
        starts = np.where(untimed, to_numpy(columns["sequence"]), starts)
        durations = np.where(untimed, np.where(complete, 0, OPEN), durations)
    return starts, durations
