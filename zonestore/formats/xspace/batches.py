"""The events of a plane, a batch at a time."""

import json
from collections.abc import Iterator
from itertools import groupby
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from zonestore.formats import xla
from zonestore.formats.xspace import _events
from zonestore.formats.xspace.outline import Line, Outline, Plane
from zonestore.ingest.report import Report
from zonestore.model.warnings import Problem
from zonestore.native.arrays import Ints, Mask, unique


class Rows(NamedTuple):
    # Where the rows of each of the batch's lines end.
    ends: list[int]
    # Rows of the plane's event metadata.
    metadata: Ints
    # Whether its `args` leave out those of its metadata. They do on a device, unless it replaces one of them.
    shares: Mask
    start_ns: Ints
    duration_ns: Ints
    args: pa.Array


class Batch(NamedTuple):
    """Events of lines that all hold the same sort."""

    held: xla.Line
    lines: list[Line]
    zones: Rows
    instants: Rows
    # Of some zones. See `_events.FACTS`.
    facts: NDArray[np.void]
    # The host's events with an address once more, and an `_events.BLOCK` for each.
    addressed: Rows
    blocks: NDArray[np.void]
    # See `_events.POINT`.
    points: NDArray[np.void]
    # By number, those of the blocks and the points.
    strings: dict[int, str]
    # The rows of the event metadata that no earlier batch had. A category is a JSON string.
    names: pa.Array
    categories: pa.Array
    shared_args: pa.Array
    # How much of the file it took.
    bytes: int


class Batches:
    def __init__(self, outline: Outline, plane: Plane, batch_bytes: int) -> None:
        self._outline = outline
        self._plane = plane
        self._batch_bytes = batch_bytes
        self._stats = outline.stat_names(plane)
        # Ids count within a process. Most files are of one, and not all of their planes say which.
        process = (plane.process or 0) * outline.has_several_processes
        self._events: Any = _events.Events(self._stats, plane.device is not None, process)  # type: ignore[call-arg]
        for entries in outline.event_metadata(plane):
            self._events.add_metadata(entries)
        self._ends: list[tuple[Line, int, int, int]] = []
        self._bytes = 0

    def __iter__(self) -> Iterator[Batch]:
        """The runs of programs come first, since the operations in them need their keys."""
        events, plane = self._events, self._plane
        lines = [(xla.line_of(plane.name, line.name or line.display_name), line) for line in plane.lines]
        for held, alike in groupby(sorted(lines, key=lambda pair: not pair[0].programs), itemgetter(0)):
            events.are_counters = held.counters
            for _, line in alike:
                for run in self._outline.events(line):
                    rest = run
                    while rest:
                        taken = events.add_events(rest, line.timestamp_ns, self._batch_bytes)
                        rest, self._bytes = rest[taken:], self._bytes + taken
                        self._ends.append((line, events.zones.count, events.instants.count, events.addressed.count))
                        if rest:
                            yield self._take(held)
            if self._ends:
                yield self._take(held)

    def report_to(self, report: Report) -> None:
        events, stats, where = self._events, self._stats, self._plane.name
        report.warn(Problem.PACKET_DAMAGED, events.damaged + stats.damaged, position=where)
        report.warn(Problem.UNKNOWN_NAME, events.unnamed + stats.unnamed, position=where)
        report.warn(Problem.ANNOTATION_CUT, stats.cut, position=where)
        report.skip("sums of events", events.sums)
        report.skip("counters without a value", events.valueless)
        report.skip("binary arguments", stats.binary)

    def _take(self, held: xla.Line) -> Batch:
        events, size = self._events, self._bytes
        lines, zone_ends, instant_ends, addressed_ends = map(list, zip(*self._ends, strict=True))
        self._ends, self._bytes = [], 0
        zones, instants = Rows(zone_ends, *events.zones.take()), Rows(instant_ends, *events.instants.take())
        categories, shared_args = (texts.take(empty_is_null=True) for texts in (events.categories, events.shared_args))
        blocks, points = events.blocks.take(_events.BLOCK), events.points.take(_events.POINT)
        strings = unique(np.append(blocks["allocator"], points["stat"]))
        return Batch(
            held=held,
            lines=lines,
            zones=zones,
            instants=instants,
            facts=events.facts.take(_events.FACTS),
            addressed=Rows(addressed_ends, *events.addressed.take()),
            blocks=blocks,
            points=points,
            strings={number: self._string(number) for number in strings[strings >= 0].tolist()},
            names=events.names.take(),
            categories=categories,
            shared_args=shared_args,
            bytes=size,
        )

    def _string(self, number: int) -> str:
        return json.loads(self._stats.spelled(number).decode(errors="replace")) or ""
