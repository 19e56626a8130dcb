"""Reads a Perfetto trace."""

import io
from collections.abc import Iterable, Iterator
from contextlib import closing
from functools import cache, partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from zonestore.formats import unpacking
from zonestore.formats.carried import unpacked
from zonestore.formats.ftrace._events import Events
from zonestore.formats.ftrace.entries import HeldEntries, HeldRows, subjects_in
from zonestore.formats.ftrace.kernel import KernelEvents
from zonestore.formats.ftrace.states import thread_names
from zonestore.formats.manifest import Restorer
from zonestore.formats.perfetto import _packets, devtools, records
from zonestore.formats.perfetto._packets import Stop
from zonestore.formats.perfetto.clocks import Clocks
from zonestore.formats.perfetto.counters import add_counters
from zonestore.formats.perfetto.flows import add_flows
from zonestore.formats.perfetto.labels import add_labels
from zonestore.formats.perfetto.machines import MACHINE_ID, Machine
from zonestore.formats.perfetto.marks import add_marks
from zonestore.formats.perfetto.messages import Message
from zonestore.formats.perfetto.places import Places
from zonestore.formats.perfetto.producers import recognised
from zonestore.formats.perfetto.producers.producer import Producer
from zonestore.formats.perfetto.samples import add_samples
from zonestore.formats.perfetto.steps import watch_for_steps
from zonestore.formats.perfetto.typed_values import EXTENSION_DESCRIPTOR, TypedValues
from zonestore.formats.perfetto.whole import Whole
from zonestore.formats.perfetto.zones import Zones
from zonestore.formats.source import Source
from zonestore.ingest import Ingest
from zonestore.model.errors import InputError
from zonestore.model.warnings import Problem
from zonestore.runtime.pool import prefetched
from zonestore.runtime.spill import Spill

_CHUNK_BYTES = 1 << 20
_CHUNKS_AHEAD = 4
_LEAST_CHARGED_BYTES = 1 << 12
_FAULTS: tuple[type[Exception], ...] = (*unpacking.ERRORS, EOFError)
# Writers compress once.
_MOST_COMPRESSIONS = 4
# Of one compressed packet, with any inside it. Perfetto's own inflate to a few megabytes.
_MOST_INFLATED_BYTES = 1 << 30
_MEMORY_BYTES = 8 << 20
_MODULE_SYMBOLS = 61


def read(source: Source, ingest: Ingest) -> None:
    is_export = devtools.is_export(source)
    ingest.producer = devtools.PRODUCER if is_export else None
    ingest.names_must_match = True
    with closing(_Reader(source, ingest)) as reader, source.open() as stream:
        pieces = devtools.trace_in(source, stream) if is_export else iter(partial(stream.read, _CHUNK_BYTES), b"")
        with closing(prefetched(pieces, _CHUNKS_AHEAD)) as chunks:
            problem, offset = reader.parse(chunks)
        # The importer reports a cut in the compression around the file.
        if problem and not (problem == Problem.TRUNCATED and source.cut_short):
            ingest.report.warn(problem, position=f"byte {offset}")
        reader.finish()


class _Reader:
    def __init__(self, source: Source, ingest: Ingest) -> None:
        self._source = source
        self._unpacked = 0
        self._ingest = ingest
        self._parser: Any = _packets.Parser(Events(), 2 * ingest.budget.sort_bytes)  # type: ignore[call-arg]
        self._machines: list[Machine] = []
        self._kernels: dict[int, KernelEvents] = {}
        self._zones = Zones(ingest, self._parser.events.slices)
        self._spill = Spill(_MEMORY_BYTES)
        self._flows = HeldRows(self._parser.events.flows.rows, records.FLOW_EVENT, self._spill)
        self._marks = HeldEntries(self._parser.events.marks.entries, self._spill)
        self._points = HeldEntries(self._parser.events.counters.points, self._spill)
        self._samples = HeldEntries(self._parser.samples.entries, self._spill)
        self._inflated_bytes = 0

    def parse(self, chunks: Iterable[bytes], compressions: int = 0) -> tuple[Problem | None, int]:
        """Reads a run of packets, and returns what ended it early, if anything did, and at which byte."""
        pieces: list[bytes] = []
        offset = held = wanted = 0
        for chunk in _then_empty(chunks):
            self._inflated_bytes += len(chunk) if compressions else 0
            if self._inflated_bytes > _MOST_INFLATED_BYTES:
                raise InputError(f"a compressed packet holds more than {_MOST_INFLATED_BYTES >> 20} MiB")
            # A tiny run of compressed packets costs as much time as many plain bytes.
            self._unpacked += max(len(chunk), _LEAST_CHARGED_BYTES) if compressions else 0
            self._source.check_unpacked(self._unpacked)
            pieces.append(chunk)
            held += len(chunk)
            if chunk and held < wanted:
                continue
            data, at, stop = b"".join(pieces), 0, None
            while stop != Stop.NEEDS_DATA:
                stop, at, compressed = self._parser.parse(data, at)
                if stop == Stop.DAMAGED:
                    return Problem.FRAMING_DAMAGED, offset + at
                if stop == Stop.FULL:
                    self._set_aside()
                elif stop != Stop.NEEDS_DATA and not self._parse_compressed(stop, compressed, compressions + 1):
                    self._ingest.report.warn(Problem.PACKET_DAMAGED, example="compressed packets")
            pieces, offset, held = [data[at:]], offset + at, len(data) - at
            # Waiting for twice as much keeps the copying of a long packet linear.
            wanted = 2 * held
        return Problem.TRUNCATED if held else None, offset

    def finish(self) -> None:
        ingest, parser = self._ingest, self._parser
        sequences, slices = parser.sequences, parser.events.slices
        slices.finish()
        parser.events.counters.finish()
        self._set_aside()
        extensions, modules = self._describe_machines()
        machines = self._machines
        clocks = Clocks(
            sequences.clocks.copy(records.CLOCK),
            sequences.readings.copy(records.READING),
            sequences.trace_clock,
            [machine.clock_syncs for machine in machines],
        )
        strings = sequences.strings.values()
        labels, facts = slices.labels.copy(records.LABEL), slices.places.copy(records.PLACE)
        locations = _records(sequences.locations, records.LOCATION)

        @cache
        def string(id: int) -> str:
            return strings[id].as_py().decode(errors="replace")

        if restorer := Restorer.of(ingest, (track.description for track in machines[0].tracks.values())):
            ingest.complete = partial(unpacked, columns=restorer.columns)
        # What zonestore wrote states all that it means.
        producers = [] if restorer else self._producers(map(string, np.unique(labels["category"]).tolist()))
        ingest.producer = ingest.producer or next((producer.name for producer in producers), None)
        first_label, has_calls = add_labels(ingest, labels, locations, strings, producers, restorer)
        if any(producer.has_steps for producer in producers):
            watch_for_steps(ingest, labels, strings, first_label)
        for number, machine in enumerate(machines):
            machine.processes.epoch_ns, machine.processes.call_apis = clocks.epoch_ns(number), has_calls

        places = Places(ingest, machines, producers, restorer, facts, labels, string)
        annotations = parser.events.annotations, parser.events.marks.annotations
        typed_values = TypedValues(extensions) if any(own.messages for own in annotations) else None
        final_args = partial(_final_args, typed_values, producers)
        self._zones.finish(clocks, places, facts, labels["name"].copy(), first_label, final_args)
        for number, kernel in self._kernels.items():
            kernel.add_zones(partial(clocks.from_boot_time, number))
        self._add_layers(Whole(machines, places, clocks, strings, locations, final_args, bool(restorer)), modules)

        report, events = ingest.report, parser.events
        report.warn(Problem.EVENTS_LOST, parser.losses + parser.samples.lost)
        report.warn(Problem.STRAY_BYTE, parser.stray_bytes)
        report.warn(Problem.PACKET_DAMAGED, parser.damaged)
        report.warn(Problem.PACKET_WITHOUT_STATE, parser.stateless + events.timeless)
        report.warn(Problem.UNKNOWN_INTERNED_ID, sequences.unknown_ids)
        report.warn(Problem.UNRELATED_CLOCK, clocks.unrelated())
        report.warn(
            Problem.ANNOTATION_CUT, sum(own.cut for own in annotations) + (len(typed_values.cut) if typed_values else 0)
        )
        report.skip("counters", events.counters.trackless + parser.statistics.others)
        report.skip("samples without a stack", parser.samples.stackless)
        report.skip("other events", events.others)
        report.skip("other packets", parser.others)

    def close(self) -> None:
        self._zones.close()
        self._spill.close()
        for kernel in self._kernels.values():
            kernel.close()

    def _add_layers(self, whole: Whole, modules: list[Message]) -> None:
        """The layers other than the zones, and the flows."""
        ingest, events, samples = self._ingest, self._parser.events, self._parser.samples
        for machine in whole.machines:
            machine.processes.end_zones()
        for kernel in self._kernels.values():
            kernel.describe_threads()
        if self._flows:
            beside = map(whole.places.zone_lane, reversed(subjects_in(events.flows.tracks)))
            lanes = np.append(whole.places.lanes, np.array([lane.id if lane else -1 for lane in beside], np.int32))
            add_flows(ingest, self._flows, lanes, whole.clocks, may_lead_back=whole.is_own)
        if self._marks:
            add_marks(ingest, self._marks, _records(events.marks.labels, records.MARK_LABEL), whole)
        if self._points:
            add_counters(ingest, self._points, whole)
        if self._samples:
            frames, calls = _records(samples.frames, records.FRAME), _records(samples.calls, records.CALL)
            add_samples(ingest, self._samples, frames, calls, modules, whole)
        for number, kernel in self._kernels.items():
            kernel.add_layers(partial(whole.clocks.from_boot_time, number))

    def _set_aside(self) -> None:
        for held in (self._zones, self._flows, self._marks, self._points, self._samples):
            held.set_aside()
        ids = self._parser.sequences.machine_ids.copy(np.int64)[len(self._machines) :]
        self._machines += [Machine(self._ingest, id) for id in ids.tolist()]
        for number, bundles in self._parser.bundles.items():
            if number not in self._kernels:
                self._kernels[number] = KernelEvents(self._ingest, self._machines[number].processes, bundles.events)
            self._kernels[number].set_aside()

    def _describe_machines(self) -> tuple[list[Message], list[Message]]:
        """Returns the descriptors of extensions and the symbols of modules, which are no machine's."""
        # Any descriptor of a thread knows better than the scheduler, whose names are cut.
        for number, bundles in self._parser.bundles.items():
            self._machines[number].processes.thread_names.update(thread_names(bundles.events.scheduler))
        extensions, modules = [], []
        for packet in map(Message, self._parser.descriptors.values().to_pylist()):
            self._machines[packet.number(MACHINE_ID)].add(packet)
            extensions += packet.messages(EXTENSION_DESCRIPTOR)
            modules += packet.messages(_MODULE_SYMBOLS)
        return extensions, modules

    def _producers(self, categories: Iterable[str]) -> list[Producer]:
        return recognised(
            {category for joined in categories for category in joined.split(",")},
            self._parser.unread_fields(),
            {field for machine in self._machines for field in machine.track_fields},
            {field for machine in self._machines for field in machine.system_fields},
        )

    def _parse_compressed(self, codec: Stop, data: bytes, compressions: int) -> bool:
        """Returns whether all of it was sound."""
        if compressions == 1:
            self._inflated_bytes = 0
        chunks = (unpacking.zstd_chunks if codec == Stop.ZSTD else unpacking.inflated_chunks)(io.BytesIO(data))
        try:
            return compressions <= _MOST_COMPRESSIONS and not self.parse(chunks, compressions)[0]
        except _FAULTS:
            return False


def _final_args(typed_values: TypedValues | None, producers: list[Producer], args: pa.Array) -> pa.Array:
    for producer in producers:
        for written, meant in producer.respellings.items():
            args = pc.replace_substring(args, written, meant)
    return typed_values.resolve(args) if typed_values else args


def _records(interner: Any, dtype: np.dtype[Any]) -> NDArray[Any]:
    return np.frombuffer(interner.values().buffers()[2], dtype)


def _then_empty(chunks: Iterable[bytes]) -> Iterator[bytes]:
    yield from chunks
    yield b""
