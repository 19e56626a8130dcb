"""Finds the context, track and lane of each row of a table."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from zonestore.formats.manifest import Restorer
from zonestore.formats.records import Distinct
from zonestore.formats.table.clues import Clues, is_stream
from zonestore.formats.table.columns import CONTEXT_FACTS, identity_of
from zonestore.formats.table.devices import described, properties, stated
from zonestore.formats.table.frame import Frame
from zonestore.ingest import Context, Ingest, Lane, Nesting, Track
from zonestore.model.devices import holds_across_recordings
from zonestore.model.errors import InputError
from zonestore.model.zone_event import KINDS, TEXT, Kind
from zonestore.native.arrays import Ints, to_numpy

_PLACE = ("kind", "context", "track", "track_id", "lane_id", "stream")


class Lanes:
    """Declares them as rows first name them. Every column that names a process or a thread counts."""

    def __init__(self, ingest: Ingest, frame: Frame, manifest: Sequence[str]) -> None:
        self.all: list[Lane] = []  # by id
        self._ingest = ingest
        self._contexts: dict[object, Context] = {}
        self._tracks: dict[object, Track] = {}
        self._lanes: dict[object, int] = {}
        self._frame = frame
        self._identities = _identities(frame)
        titles = {name: frame.titles.get(name, name) for name in ("track", "stream", *self._identities)}
        self._streams = {name: title for name, title in titles.items() if name in frame.types and is_stream(title)}
        self._clues = Clues(
            devices={name: titles[name] for name, what in self._identities.items() if what == "device"},
            streams=self._streams,
            titles=list(frame.titles.values()),
            has_kind="kind" in frame.types,
        )
        # How many exports the table was joined from. What each calls `GPU 0` need not be the same.
        self.exports = 0
        self.columns = [*_PLACE, "sequence", *self._identities]
        # Where exports were joined, the manifest is only that of the first.
        self.restorer = Restorer.of(ingest, manifest) if manifest and not _ids_start_again(frame) else None
        self.names_threads = "track" in frame.names or "thread" in self._identities.values() or frame.exported

    @property
    def contexts(self) -> list[Context]:
        """By lane."""
        return [lane.track.context for lane in self.all if lane.track]

    def of(self, table: pa.Table) -> Ints:
        untimed = table["sequence"].is_valid() if "sequence" in table.column_names else pa.repeat(False, len(table))
        keys = {name: table[name] for name in _PLACE if name in table.column_names}
        keys |= {name: table[name].cast(TEXT) for name in self._identities} | {"sequence": untimed}
        distinct = Distinct(pa.table(keys), *keys)
        return np.array([self._lane(row) for row in distinct.rows.to_pylist()], np.int32)[distinct.codes]

    def finish(self) -> None:
        """Where contexts have one name, adds what tells them apart."""
        uses = Counter((context.kind, context.name) for context in self._contexts.values())
        for context in self._contexts.values():
            if uses[context.kind, context.name] > 1:
                owner = context.host if context.rank is None else f"rank {context.rank}"
                others = [] if owner else list(filter(None, context.process[1:]))
                context.name = f"{owner}: {context.name}" if owner else " ".join(map(str, [context.name, *others]))
            if self.exports > 1 and context.device and not holds_across_recordings(context.device, context.host):
                context.device = None

    def _lane(self, row: dict[str, Any]) -> int:
        kind: Any = row.get("kind") or self._frame.producer.kind or self._clues.kind_of(row)
        if kind not in KINDS:
            raise InputError(f"the column 'kind' holds {kind!r}, which is neither cpu nor gpu")
        nesting = Nesting.STATED if row["sequence"] else Nesting.CONTAINED
        lane_id, stream = row.get("lane_id"), row.get("stream")
        if self.restorer and lane_id is not None and self.restorer.knows(lane_id):
            lane = self.restorer.lane(lane_id, None, nesting)
            self.all += [lane] * (lane.id == len(self.all))
            return lane.id
        context, track, thread = self._context(kind, row), row.get("track"), self._told("thread", row)
        if kind == "gpu" and not self._frame.exported:
            stream = next(filter(None, (stated(row[name]) for name in self._streams if name != "track")), None)
            track = stated(track) or stream
            track = self._frame.producer.track.format(track) if track else self._frame.producer.default_track
        track_key = context.id, track, row.get("track_id"), thread
        if track_key not in self._tracks:
            name, native_id = "main" if track is None else track, next(filter(None, thread), None)
            self._tracks[track_key] = self._ingest.track(context, name, native_id)
        lane_key = track_key, lane_id, stream
        if lane_key not in self._lanes:
            self.all.append(self._ingest.lane(self._tracks[track_key], nesting, stream))
            self.all[-1].restored, self._lanes[lane_key] = self._frame.exported, self.all[-1].id
        return self._lanes[lane_key]

    def _context(self, kind: Kind, row: dict[str, Any]) -> Context:
        name, untimed = row.get("context"), row["sequence"]
        ranks, hosts, process = (self._told(what, row) for what in ("rank", "host", "process"))
        devices = self._told("device", row) if kind == "gpu" else ()
        key = kind, name, untimed, ranks, hosts, process, devices
        if key not in self._contexts:
            rank = next((int(rank) for rank in ranks if rank and rank.isdecimal() and len(rank) < 10), None)
            host = next(filter(None, hosts), None)
            shown, device = described(devices, self._frame.producer.device_type) if kind == "gpu" else ("CPU", None)
            if name is not None:
                shown = f"{shown}, process {name}" if kind == "gpu" and not row.get("kind") else name
            if self._frame.exported:
                device = row.get("context_device")
            elif rank is not None and device and not holds_across_recordings(device, host):
                # Ranks may each call their own GPU number 0.
                device = None
            self._contexts[key] = self._ingest.context(
                shown,
                kind,
                timed=not untimed,
                rank=rank,
                host=host,
                device=device,
                device_properties=properties(devices),
                process=(name, *process, *ranks),
            )
        return self._contexts[key]

    def _told(self, what: str, row: dict[str, Any]) -> tuple[str | None, ...]:
        return tuple(row[name] for name, told in self._identities.items() if told == what)


def _identities(frame: Frame) -> dict[str, str]:
    """By extension column, what it tells apart. An export has its own columns for that, unless several were joined."""
    scalars = (
        field.name for field in frame.extensions if not pa.types.is_nested(field.type) and field.type != pa.binary()
    )
    found = {name: what for name in scalars if (what := identity_of(name, frame.producer))}
    found = {name: what for name, what in found.items() if what != "device" or not _has_fractions(frame, name)}
    found = {} if found and frame.exported and not _ids_start_again(frame) else found
    return found | {title: what for title, what in CONTEXT_FACTS.items() if frame.exported and title in frame.types}


def _has_fractions(frame: Frame, name: str) -> bool:
    """Such a column `gpu` holds a time or a load. pandas also makes floats of ids where some are missing."""
    columns = (table[name] for table in frame.tables(name, quiet=True))
    return pa.types.is_floating(frame.types[name]) and any((to_numpy(column) % 1 > 0).any() for column in columns)


def _ids_start_again(frame: Frame) -> bool:
    return sum(int((to_numpy(table["id"], -1) == 0).sum()) for table in frame.tables("id", quiet=True)) > 1
