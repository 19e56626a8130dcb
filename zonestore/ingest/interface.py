"""The one interface that every reader feeds."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, partial
from typing import IO, Self, cast

import pyarrow as pa
import pyarrow.compute as pc

from zonestore.ingest.allocations import Allocations
from zonestore.ingest.assembly import Assembly, Linking
from zonestore.ingest.columns import Column, as_table
from zonestore.ingest.flows import FLOW_EVENTS, Flows
from zonestore.ingest.further import FurtherLayer, Places, WrittenZones
from zonestore.ingest.idling import IdleWaits
from zonestore.ingest.layer import LayerIngest
from zonestore.ingest.links import ANY_LANE
from zonestore.ingest.report import Report
from zonestore.ingest.series import Counters, States
from zonestore.ingest.syncs import Syncs
from zonestore.model.kinds import Kinds, kinds_to_rows
from zonestore.model.layers import ALLOCATIONS, COUNTERS, LAYERS, STATES
from zonestore.model.warnings import Problem
from zonestore.model.zone_event import TEXT
from zonestore.native.arrays import Ints, contiguous
from zonestore.store import tables
from zonestore.store.directory import Facts
from zonestore.store.segments import SegmentWriter
from zonestore.store.writer import StoreWriter

__all__ = ["ANY_LANE", "Ingest"]

_SPECIAL_LAYERS: dict[str, Callable[[Report, Places], FurtherLayer]] = {
    COUNTERS: Counters,
    ALLOCATIONS: Allocations,
    STATES: States,
}


class Ingest(LayerIngest):
    """Writes one `.zones` file from what a reader declares and adds. `LayerIngest` tells how zones are added."""

    def __init__(self, file: IO[bytes] | None, source: str, format: str) -> None:
        super().__init__(Report(source))
        # What `info` shows. A reader may name a dialect.
        self.format = format
        # The profiler or program that wrote the file, where the file shows it. A reader may set it at any time.
        self.producer: str | None = None
        self.source = source
        self.kinds: defaultdict[str, Kinds] = defaultdict(Kinds)
        # For formats in which the first of the CPU zones with one `link` is always the launcher.
        self.earliest_launcher = False
        # For links that are unique only within a process, where the reader does not know whose a GPU is.
        self.links_by_process = False
        # False where the labels' roles were settled by an earlier import.
        self.finds_roles = True
        # That of `model.stamps`, for a copy or where the input is itself a conversion.
        self.stamp: str | None = None
        # The layers that the file lacks because the one that it is a copy of could not hold them.
        self.never_kept: Sequence[str] = ()
        # Needed from the first `stream_zones`, or else from `finish`. Launchers are found by reading it back.
        self.file = file
        self._frames = [tables.FRAMES.empty]
        self._flows = Flows(self.budget, self.report)
        self._syncs: Syncs | None = None
        self._layers: dict[str, FurtherLayer] = {}
        self._places = Places()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for layer in self._layers.values():
            layer.close()
        self._flows.close()
        if self._syncs:
            self._syncs.close()
        self.close()

    def layer(self, name: str) -> FurtherLayer:
        """One of `model.layers` other than the zones."""
        if name not in self._layers:
            self._layers[name] = _SPECIAL_LAYERS.get(name, partial(FurtherLayer, name))(self.report, self._places)
        return self._layers[name]

    @property
    def counters(self) -> Counters:
        return cast(Counters, self.layer(COUNTERS))

    @property
    def allocations(self) -> Allocations:
        return cast(Allocations, self.layer(ALLOCATIONS))

    @property
    def states(self) -> States:
        return cast(States, self.layer(STATES))

    @property
    def syncs(self) -> Syncs:
        """A trace gets sync edges only if its reader asks for this."""
        self._syncs = self._syncs or Syncs(self.budget, self.report)
        return self._syncs

    def add_flows(
        self,
        key: Column,
        lane: Column,
        time_ns: Column,
        is_finish: Column,
        is_step: Column = False,
        binds_to_next: Column = False,
    ) -> None:
        """Flow events, each bound to the innermost zone of its lane at its time, or to the next that starts.

        A finish joins its zone to that of the last start with its key. A step does so too, and is then a start itself.
        A start in a CPU zone also offers its key as that zone's `link`. What is neither an edge nor a launch in the end
        is counted as skipped.
        """
        events = {"key": key, "lane": lane, "time_ns": time_ns, "is_finish": is_finish}
        events |= {"is_step": is_step, "binds_to_next": binds_to_next}
        self._flows.add(as_table(events, FLOW_EVENTS))

    def add_repeating_flows(self, links: Ints) -> None:
        """Flow events that only draw a launch, each as the `link` of that. Those of none are counted as skipped."""
        self._flows.add_repeats(links)

    def add_frames(self, set: Column, number: Column, start_ns: Column, end_ns: Column, recording: Column = 0) -> None:
        """Numbered intervals. The first set that is added is the main one."""
        frames = {
            "recording": recording,
            "set": set,
            "number": number,
            "start_ns": start_ns,
            "end_ns": end_ns,
        }
        self._frames.append(as_table(frames, tables.FRAMES.types))

    def text(self, raw: pa.Array) -> pa.Array:
        """Bytes from a file as strings. What is not UTF-8 is replaced, and reported."""
        try:
            return raw.cast(TEXT)
        except pa.ArrowInvalid:
            raw = contiguous(raw)
        suspect = pc.match_substring_regex(raw, r"[\x80-\xff]").fill_null(False)
        values = raw.filter(suspect).to_pylist()
        texts = [value.decode(errors="replace") for value in values]
        repaired = [text for text, value in zip(texts, values, strict=True) if text.encode() != value]
        self.report.warn(Problem.INVALID_UTF8, len(repaired), example=repaired[0])
        return pc.replace_with_mask(raw, suspect, pa.array(texts, raw.type)).cast(TEXT)

    def finish(self, *, origin_ns: int | None = None, edges: Mapping[str, pa.Table] | None = None) -> None:
        """Completes the file. A copy of a trace passes that trace's origin and its `tables.EDGES`."""
        for context in (*self._contexts, *self._places.contexts):
            context.producer = context.producer or self.producer
        self._settle_lanes()
        found = self._write_zones()
        self._places.follow(self._contexts, self._tracks)
        written = WrittenZones(self._store, self._lanes, self._assembly.linker)
        layers = (self._layers[name] for name in LAYERS if name in self._layers)
        starts_ns = [layer.write(written) for layer in layers if layer.has_zones]
        side_tables, footer = self._segment()
        side_tables |= self.report.tables() | {
            "frames": pa.concat_tables(self._frames),
            **(edges or found),
            "kinds": tables.TRACING_KINDS.of_rows(kinds_to_rows(self.kinds)),
        }
        if origin_ns is None and (origin_ns := self._assembly.writer.earliest_ns) is None:
            origin_ns = min((start for start in starts_ns if start is not None), default=0)
        self._store.finish(side_tables, footer, Facts(self.format, origin_ns, self.stamp, tuple(self.never_kept)))

    @cached_property
    def _store(self) -> StoreWriter:
        assert self.file
        return StoreWriter(self.file)

    def _start(self) -> Assembly:
        writer = SegmentWriter(self._store, pa.schema(self._extensions))
        linking = Linking(self.earliest_launcher, self.links_by_process)
        return Assembly(writer, self._describe, self.budget, linking, self.sparse, self._label_args)

    def _write_zones(self) -> dict[str, pa.Table]:
        """Returns the edges between them."""
        assembly, on_gpu = self._assembly, self._describe()[0].gpu
        assembly.on_cut = self._syncs.watch if self._syncs else None
        self._nest_cpu_zones()
        if self._flows:
            self._flows.offer_starts(assembly.linker, len(assembly.writer.groups), on_gpu)
            assembly.on_launches = self._flows.note_launches
        self._nest(on_gpu)
        self._zones.close()
        return {
            "flows": self._flows.resolve(assembly.linker, on_gpu) if self._flows else tables.FLOWS.empty,
            "syncs": self._syncs.resolve() if self._syncs else tables.SYNCS.empty,
        }

    def _nest_cpu_zones(self) -> None:
        layout, catalogue = self._describe()
        wanted = layout.placed & ~layout.gpu
        if not (self.finds_roles and self._added and (waits := IdleWaits(catalogue, layout)).is_possible):
            return self._nest(wanted)
        # What is wrong with the trees is reported when they are nested again.
        labels = waits.find(self._trees(Report("")).of_lanes(self._zones, wanted))
        self.add_labels(**dict(zip(labels.column_names, labels.columns, strict=True)))
        return self._nest(wanted, waits.relabelled)
