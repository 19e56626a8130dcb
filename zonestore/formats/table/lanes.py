"""Finds the context, track and lane of each row of a table."""

from collections import Counter
from collections.abc import Sequence
from typing import Any, cast

import numpy as np
import pyarrow as pa

from zonestore.formats.manifest import Restorer
from zonestore.formats.records import Distinct
from zonestore.formats.table.columns import CONTEXT_FACTS, identity_of
from zonestore.formats.table.frame import Frame
from zonestore.ingest import Context, Ingest, Lane, Nesting, Track
from zonestore.model.errors import InputError
from zonestore.model.zone_event import KINDS, TEXT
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
        self._exported = frame.exported
        self._identities = _identities(frame)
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

    def name_by_identity(self) -> None:
        """Where contexts have one name, adds what tells them apart."""
        uses = Counter((context.kind, context.name) for context in self._contexts.values())
        for context in self._contexts.values():
            if uses[context.kind, context.name] > 1:
                owner = context.host if context.rank is None else f"rank {context.rank}"
                others = [] if owner else list(filter(None, context.process[1:]))
                context.name = f"{owner}: {context.name}" if owner else " ".join(map(str, [context.name, *others]))

    def _lane(self, row: dict[str, Any]) -> int:
        kind: Any = row.get("kind") or "cpu"
        context, track, track_id, lane_id, stream = (cast(Any, row.get(name)) for name in _PLACE[1:])
        untimed = row["sequence"]
        if kind not in KINDS:
            raise InputError(f"the column 'kind' holds {kind!r}, which is neither cpu nor gpu")
        nesting = Nesting.STATED if untimed else Nesting.CONTAINED
        if self.restorer and self.restorer.knows(lane_id):
            lane = self.restorer.lane(lane_id, None, nesting)
            self.all += [lane] * (lane.id == len(self.all))
            return lane.id
        ranks, hosts, process, thread, devices = (
            tuple(row[name] for name, told in self._identities.items() if told == what)
            for what in ("rank", "host", "process", "thread", "device")
        )
        devices = devices if kind == "gpu" else ()
        context_key = kind, context, untimed, ranks, hosts, process, devices
        if context_key not in self._contexts:
            rank = next((int(rank) for rank in ranks if rank and rank.isdecimal() and len(rank) < 10), None)
            self._contexts[context_key] = self._ingest.context(
                " ".join([kind.upper(), *filter(None, devices)]) if context is None else context,
                kind,
                timed=not untimed,
                rank=rank,
                host=next(filter(None, hosts), None),
                process=(context, *process, *ranks),
            )
        track_key = context_key, track, track_id, thread
        if track_key not in self._tracks:
            name, native_id = "main" if track is None else track, next(filter(None, thread), None)
            self._tracks[track_key] = self._ingest.track(self._contexts[context_key], name, native_id)
        lane_key = track_key, lane_id, stream
        if lane_key not in self._lanes:
            self.all.append(self._ingest.lane(self._tracks[track_key], nesting, stream))
            self.all[-1].restored, self._lanes[lane_key] = self._exported, self.all[-1].id
        return self._lanes[lane_key]


def _identities(frame: Frame) -> dict[str, str]:
    """By extension column, what it tells apart. An export has its own columns for that, unless several were joined."""
    scalars = (
        field.name for field in frame.extensions if not pa.types.is_nested(field.type) and field.type != pa.binary()
    )
    found = {name: what for name in scalars if (what := identity_of(name))}
    found = {} if found and frame.exported and not _ids_start_again(frame) else found
    return found | {title: what for title, what in CONTEXT_FACTS.items() if frame.exported and title in frame.types}


def _ids_start_again(frame: Frame) -> bool:
    return sum(int((to_numpy(table["id"], -1) == 0).sum()) for table in frame.tables("id", quiet=True)) > 1
