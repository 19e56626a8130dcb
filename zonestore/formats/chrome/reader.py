"""Feeds the events of a file to an import."""

from contextlib import closing
from dataclasses import replace

import numpy as np
import pyarrow as pa

from zonestore.formats.chrome.batch import Batch, Events, LabelTexts
from zonestore.formats.chrome.dialect import Dialect
from zonestore.formats.chrome.labels import Category, Labels
from zonestore.formats.chrome.links import Links
from zonestore.formats.chrome.marks import Marks
from zonestore.formats.chrome.scanning import Scanning
from zonestore.formats.chrome.threads import Threads
from zonestore.formats.source import HEAD_BYTES, Source
from zonestore.ingest.interface import Ingest
from zonestore.model.conventions import STEP_FRAMES
from zonestore.model.errors import InputError, UnknownFormatError
from zonestore.model.times import EARLIEST, LATEST, LONGEST
from zonestore.model.warnings import Problem
from zonestore.native.arrays import to_arrow

# White space and a byte order mark.
_BLANK = b" \t\r\n\xef\xbb\xbf"

_SKIPPED = {
    "counters": "C",
    "async steps": "Tp",
    "samples": "P",
    "objects": "NOD",
    "memory dumps": "vV",
    "clock syncs": "c",
    "context events": "()",
}
_ENDS = [ord(phase) for phase in "EeF"]


def read(source: Source, ingest: Ingest) -> None:
    dialect = Dialect.of(source.head)
    scanning, feeder = Scanning(dialect), _Feeder(ingest, dialect)
    is_short = len(source.head) < HEAD_BYTES
    with source.open() as stream, closing(scanning.stretches(stream, is_short=is_short)) as stretches:
        for headers, batch, _ in stretches:
            dialect.add_headers(headers)
            if batch:
                feeder.add(batch)
    _report(scanning, source, ingest)
    texts = scanning.numbering.take_texts()
    # Its buffers need not last through the rest.
    del scanning
    feeder.finish(texts)
    ingest.format, ingest.stamp = dialect.producer.value, dialect.stamp


def _report(scanning: Scanning, source: Source, ingest: Ingest) -> None:
    scanner = scanning.scanner
    problems = [problem for problem in scanner.problems() if problem[1]]
    if not scanning.numbering.events:
        if scanner.is_cut() and not scanner.listed:
            raise InputError("the file is cut short before its first event")
        if scanner.non_events or not (scanner.listed or source.head.translate(None, _BLANK) == b"[]"):
            raise UnknownFormatError("the file is JSON, but not a trace: nothing in it is an event with a phase (`ph`)")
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
    def __init__(self, ingest: Ingest, dialect: Dialect) -> None:
        self._ingest = ingest
        self._dialect = dialect
        self._threads = Threads(ingest, dialect)
        self._labels = Labels(ingest, dialect, self._threads)
        self._links = Links(ingest, dialect, self._threads)
        self._marks = Marks(ingest, dialect, self._threads)
        self._steps: list[np.ndarray] = []

    def add(self, batch: Batch) -> None:
        for events in (batch.zones, batch.edges, batch.flows, batch.marks):
            times = events.rows["time_ns"]
            np.add(times, self._dialect.shift_ns, out=times, where=(times > EARLIEST) & (times < LATEST))
            if events is not batch.marks:
                self._dialect.latest_ns = int(times.max(initial=self._dialect.latest_ns, where=times < LATEST))
        self._threads.add(batch)
        self._labels.add(batch.labels)
        self._links.add_flows(batch.flows)
        self._marks.add(batch.marks)
        if len(batch.zones.rows):
            self._add_zones(replace(batch.zones, texts=self._ingest.text(batch.zones.texts)))
        if len(batch.edges.rows):
            self._add_edges(replace(batch.edges, texts=self._ingest.text(batch.edges.texts)))
        self._links.release(last=False)

    def finish(self, label_texts: LabelTexts) -> None:
        self._links.release(last=True)
        self._labels.finish(label_texts)
        self._marks.finish()
        if self._steps and not self._threads.restorer:
            steps = np.concatenate(self._steps)
            traits = self._labels.traits[steps["label"]]
            on_host = [not self._threads.is_device(self._threads.all[thread]) for thread in traits["thread"].tolist()]
            order = np.argsort(steps["time_ns"], kind="stable")
            order = order[np.array(on_host)[order]]
            starts, durations = steps["time_ns"][order], steps["duration_ns"][order]
            self._ingest.add_frames(STEP_FRAMES, traits["step"][order], starts, starts + durations)

    def _add_zones(self, events: Events) -> None:
        rows = events.rows
        traits = self._labels.traits.take(rows["label"])
        zones = pa.table(
            {
                "lane": traits["lane"],
                "label": rows["label"],
                "start_ns": rows["time_ns"],
                "duration_ns": rows["duration_ns"],
                "order": rows["order"],
                "args": events.texts,
            }
        )
        steps = rows[traits["step"] >= 0]
        steps = steps[(steps["duration_ns"] >= 0) & (steps["duration_ns"] < LONGEST) & (abs(steps["time_ns"]) < LATEST)]
        if len(steps):
            self._steps.append(steps)
        if (waits := traits["category"] == Category.UNITRACE_WORK).any():
            self._links.add_unitrace_work(zones.filter(waits), rows["thread"][waits])
            zones, rows, traits = zones.filter(~waits), rows[~waits], traits[~waits]
        links = self._links.columns(rows, traits["category"], zones["args"])
        self._ingest.add_zones(**dict(zip(zones.column_names, zones.columns, strict=True)), **links)

    def _add_edges(self, events: Events) -> None:
        rows = events.rows
        is_end = np.isin(rows["phase"], _ENDS)
        # An end has no label, and is in the lane of whichever begin it closes.
        labels = np.where(is_end, 0, rows["label"])
        traits = self._labels.traits.take(labels)
        is_async = rows["key"] < 0
        self._ingest.add_edges(
            traits["lane"],
            labels,
            rows["time_ns"],
            is_end,
            tree_key=to_arrow(rows["duration_ns"], is_async) if is_async.any() else None,
            stack=rows["key"],
            match=rows["match"],
            order=rows["order"],
            args=events.texts,
            **self._links.columns(rows, np.where(is_end, Category.OTHER, traits["category"]), events.texts),
        )
