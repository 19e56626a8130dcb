"""Feeds the events of an XSpace to an import, a plane after another."""

from contextlib import closing

import numpy as np

from zonestore.formats import xla
from zonestore.formats.source import Source
from zonestore.formats.xspace.batches import Batch, Batches
from zonestore.formats.xspace.counters import add_points
from zonestore.formats.xspace.labels import Labels
from zonestore.formats.xspace.links import Links
from zonestore.formats.xspace.memory import Memory
from zonestore.formats.xspace.messages import Messages
from zonestore.formats.xspace.outline import Outline, Plane
from zonestore.formats.xspace.steps import Steps
from zonestore.formats.xspace.tracks import Tracks
from zonestore.ingest import Ingest
from zonestore.model.errors import InputError
from zonestore.model.layers import MARKS
from zonestore.model.warnings import Problem
from zonestore.runtime.pool import prefetched

_BATCHES_AHEAD = 2


def read(source: Source, ingest: Ingest) -> None:
    ingest.producer = xla.PRODUCER
    with source.local_file() as path, path.open("rb") as file:
        messages = Messages(file, ingest.report)
        outline = Outline(messages, ingest)
        if not outline.planes and (messages.is_cut or ingest.report.has(Problem.FRAMING_DAMAGED)):
            raise InputError(f"the file is {'cut short' if messages.is_cut else 'damaged'} before its first event")
        if messages.is_cut:
            ingest.report.warn(Problem.TRUNCATED, position=f"byte {messages.size}")
        feeder, done = _Feeder(ingest, outline), 0
        for plane in sorted(outline.planes, key=lambda plane: plane.device is not None):
            batches = Batches(outline, plane, ingest.budget.sort_bytes)
            labels, links = Labels(ingest), Links(ingest)
            with closing(prefetched(iter(batches), _BATCHES_AHEAD)) as ahead:
                for batch in ahead:
                    feeder.add(plane, batch, labels, links)
                    done += batch.bytes
                    source.progress = done / messages.size
            batches.report_to(ingest.report)
        feeder.finish()


class _Feeder:
    def __init__(self, ingest: Ingest, outline: Outline) -> None:
        self._ingest = ingest
        self._tracks = Tracks(ingest, outline)
        self._steps = Steps()
        self._memory = Memory(ingest, self._tracks)
        self._mark_label: int | None = None

    def add(self, plane: Plane, batch: Batch, labels: Labels, links: Links) -> None:
        ingest, zones, instants = self._ingest, batch.zones, batch.instants
        labels.add(batch)
        if len(batch.points):
            add_points(ingest, self._tracks, plane, batch, labels.names)
        if len(batch.blocks):
            self._memory.add(plane, batch, labels.names)
        if not batch.held.known:
            ingest.report.warn(
                Problem.UNKNOWN_LINE, len(zones.metadata), example=batch.lines[0].name, position=plane.name
            )
        if len(zones.metadata):
            lanes = self._tracks.lanes_of_zones(plane, batch)
            columns = links.columns(batch, lanes) | {"args": ingest.text(zones.args)}
            ingest.add_zones(lanes, labels.of_zones(batch), zones.start_ns, zones.duration_ns, **columns)
            self._steps.add(batch, labels.names)
        if len(instants.metadata):
            marks = ingest.layer(MARKS)
            if self._mark_label is None:
                self._mark_label = marks.add_labels("")
            columns = {"name": labels.names.take(instants.metadata), "args": ingest.text(instants.args)}
            lanes = self._tracks.lanes_beside(MARKS, plane, batch, instants, np.ones(len(instants.metadata), bool))
            marks.add_zones(lanes, self._mark_label, instants.start_ns, 0, **columns)

    def finish(self) -> None:
        self._tracks.finish()
        self._steps.finish(self._ingest)
