"""Feeds the events of a file to an import."""

from contextlib import closing
from functools import partial
from typing import Any

import numpy as np

from zonestore.formats.carried import unpacked
from zonestore.formats.chrome.batch import Batch, Events, LabelTexts
from zonestore.formats.chrome.counters import Counters
from zonestore.formats.chrome.finer_times import Refinement
from zonestore.formats.chrome.labels import Labels
from zonestore.formats.chrome.links import CORRELATION, Linking, without_device_links
from zonestore.formats.chrome.marks import Instants, Marks
from zonestore.formats.chrome.memory import Pools
from zonestore.formats.chrome.metadata import Thread, integer
from zonestore.formats.chrome.places import Places
from zonestore.formats.chrome.producer import Producer
from zonestore.formats.chrome.producers import own
from zonestore.formats.chrome.profiles import Profiles
from zonestore.formats.chrome.recognition import by_opening
from zonestore.formats.chrome.rules import Subjects
from zonestore.formats.chrome.scanning import Scanning, Stretch
from zonestore.formats.chrome.steps import Frames
from zonestore.formats.chrome.threads import Threads
from zonestore.formats.source import HEAD_BYTES, Source
from zonestore.ingest.interface import Ingest
from zonestore.ingest.layout import Lane
from zonestore.model.errors import InputError, UnknownFormatError
from zonestore.model.times import EARLIEST, LATEST
from zonestore.model.warnings import Problem
from zonestore.native.arrays import to_arrow

# White space and a byte order mark.
_BLANK = b" \t\r\n\xef\xbb\xbf"

_SKIPPED = {
    "async steps": "Tp",
    "samples": "P",
    "objects": "NOD",
    "memory dumps": "vV",
    "clock syncs": "c",
    "context events": "()",
}
_ENDS = [ord(phase) for phase in "EeF"]
# The stacks of threads lie above those of a system trace, which are its lanes.
_FIRST_STACK = 1 << 32


def read(source: Source, ingest: Ingest) -> None:
    producer, shift_ns = by_opening(source.head), 0
    if opening := own.OPENING.match(source.head):
        shift_ns, ingest.stamp = integer(opening["shift"].decode()) or 0, (opening["stamp"] or b"").decode()
    scanning, is_short = Scanning(producer), len(source.head) < HEAD_BYTES
    with closing(_Feeder(ingest, producer, shift_ns)) as feeder:
        with source.open() as stream, closing(scanning.stretches(stream, is_short=is_short)) as stretches:
            for stretch in stretches:
                feeder.add(stretch)
        _report(scanning, source, ingest)
        texts, system_trace_offset = scanning.numbering.take_texts(), scanning.scanner.system_trace_offset
        # Its buffers need not last through the rest.
        del scanning
        feeder.finish(texts)
    if system_trace_offset:
        from zonestore.formats.chrome import system_trace

        system_trace.read(source, system_trace_offset, ingest, feeder.zone_lanes())


def _report(scanning: Scanning, source: Source, ingest: Ingest) -> None:
    scanner = scanning.scanner
    problems = [problem for problem in scanner.problems() if problem[1]]
    if not (scanning.numbering.events or scanner.system_trace_offset):
        if scanner.is_cut() and not scanner.listed:
            raise InputError("the file is cut short before its first event")
        if scanner.non_events or not (scanner.listed or source.head.translate(None, _BLANK) == b"[]"):
            raise UnknownFormatError("the file is JSON, but not a trace: it has no event with a phase (`ph`)")
    for problem, count, example, offset in problems:
        words = example.decode(errors="replace").split()
        ingest.report.warn(problem, count, example=" ".join(words), position=f"byte {offset}")
    if scanner.is_cut() and not source.cut_short:
        ingest.report.warn(Problem.TRUNCATED, position=f"byte {scanner.offset}")
    ingest.report.skip("objects that are no events", scanner.non_events)
    for phase, count in scanning.numbering.skipped.items():
        type = next((type for type, phases in _SKIPPED.items() if phase in phases), "events of unknown phase")
        ingest.report.skip(type, count)


class _Feeder:
    def __init__(self, ingest: Ingest, producer: Producer, shift_ns: int) -> None:
        self._ingest = ingest
        self._producer = producer
        self._shift_ns = shift_ns
        self._threads = Threads(ingest)
        self._labels = Labels(ingest, self._threads)
        self._linking = Linking(ingest, self._threads)
        self._places = Places(ingest, self._threads)
        self._marks = Marks(ingest, self._places)
        self._pools = Pools(ingest, self._threads, self._places)
        self._counters = Counters(ingest, self._threads, self._places, producer)
        self._profiles = Profiles(ingest, self._threads, self._places)
        self._frames = Frames()
        self._refinement = Refinement()
        self._zones = 0

    def add(self, stretch: Stretch) -> None:
        self._producer = producer = stretch.producer
        self._threads.members.add(stretch.headers)
        if not (batch := stretch.batch):
            return
        self._shift(batch)
        self._threads.add(producer, batch)
        if len(batch.labels.rows):
            labels = Subjects.of_batch(batch, self._threads.all)
            traits = self._linking.traits(producer.links, labels) | self._frames.traits(producer, labels)
            self._labels.add(producer, batch.labels, labels, traits)
        self._linking.add_flows(producer.links, batch.flows)
        if len(batch.marks.rows):
            self._marks.add(producer, self._pools.take_from(producer, Instants.of(batch.marks, self._ingest)))
        self._counters.add(batch.counters)
        self._profiles.add(batch.profiles)
        if len(batch.zones.rows):
            self._add_zones(batch.zones)
        if len(batch.edges.rows):
            self._add_edges(batch.edges)

    def finish(self, label_texts: LabelTexts) -> None:
        ingest, producer, restorer = self._ingest, self._producer, self._threads.restorer
        self._linking.finish(producer.links)
        gpu_lanes = self._labels.finish(producer, label_texts)
        self._profiles.finish()
        self._places.finish(producer)
        self._frames.finish(producer, gpu_lanes, label_texts, ingest)
        if restorer:
            ingest.complete = partial(unpacked, columns=restorer.columns)
        else:
            ingest.complete = partial(without_device_links, producer.links, gpu_lanes)
        if advice := producer.caps.get(self._zones):
            ingest.report.warn(Problem.TRUNCATED, position=advice)
        ingest.format, ingest.producer = producer.format, None if restorer else producer.name

    def close(self) -> None:
        self._profiles.close()

    def zone_lanes(self) -> dict[Thread, Lane]:
        return self._threads.placed()[0]

    def _shift(self, batch: Batch) -> None:
        for events in (batch.zones, batch.edges, batch.flows, batch.marks, batch.counters):
            times = events.rows["time_ns"]
            np.add(times, self._shift_ns, out=times, where=(times > EARLIEST) & (times < LATEST))
            if events is not batch.marks and events is not batch.counters:
                self._threads.latest_ns = int(times.max(initial=self._threads.latest_ns, where=times < LATEST))

    def _add_zones(self, events: Events) -> None:
        rows, args = events.rows, self._ingest.text(events.texts)
        self._zones += len(rows)
        traits = self._labels.traits.take(rows["label"])
        times = {"start_ns": rows["time_ns"], "duration_ns": rows["duration_ns"]}
        if finer := self._producer.finer_times:
            times |= self._refinement.columns(finer, rows, args)
        self._frames.add(traits, args, times["start_ns"], times["duration_ns"])
        links = self._links(rows, traits, args)
        self._ingest.add_zones(traits["lane"], rows["label"], order=rows["order"], args=args, **times, **links)

    def _add_edges(self, events: Events) -> None:
        rows, args = events.rows, self._ingest.text(events.texts)
        is_end = np.isin(rows["phase"], _ENDS)
        # An end has no label, and is in the lane of whichever begin it closes.
        labels = np.where(is_end, 0, rows["label"])
        traits = self._labels.traits.take(labels)
        traits["link"][is_end] = CORRELATION
        is_async = rows["key"] < 0
        by_ids = not (self._producer.links.flows or self._producer.links.launcher_name)
        self._ingest.add_edges(
            traits["lane"],
            labels,
            rows["time_ns"],
            is_end,
            tree_key=to_arrow(rows["duration_ns"], is_async) if is_async.any() else None,
            stack=np.where(is_async, rows["key"], rows["key"] + _FIRST_STACK),
            match=rows["match"],
            order=rows["order"],
            args=args,
            **(self._links(rows, traits, args) if by_ids else {}),
        )

    def _links(self, rows: Any, traits: Any, args: Any) -> dict[str, Any]:
        columns = self._linking.columns(self._producer.links, rows, traits, args)
        if self._producer is own.PRODUCER:
            # There the id only draws the arrow.
            columns.pop("correlation_id", None)
        return columns
