"""What an export says of itself, so that it gives the same answers when it is read again.

Other formats have no place for a trace's contexts, lanes, frames, roles or columns. A writer puts them into texts that
viewers pass over, and a reader that finds those restores the trace from them.
"""

import base64
import json
import math
import re
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, Self

import numpy as np
import pyarrow as pa

from zonestore.formats.export import Export
from zonestore.ingest import Context, Ingest, Lane, Nesting, Track, values
from zonestore.ingest.labelling import RESERVED_COLUMNS
from zonestore.model.errors import InputError
from zonestore.model.kinds import kinds_from_rows
from zonestore.model.layers import MARKS
from zonestore.model.times import EARLIEST, LATEST
from zonestore.model.zone_event import ACTIVITIES, API, EXTENSIONS, KINDS, ROLES, TEXT, ZONE_EVENT, undocumented
from zonestore.native.arrays import Ints, contiguous, group_rows, to_numpy, unique

KEY = "zonestore_manifest"
_PIECE = re.compile(rf"{KEY} (\d{{1,6}})/(\d{{1,6}}) (.*)", re.DOTALL)
# Tracy's strings end at 64 KiB.
_PIECE_CHARACTERS = 60_000

_INT32, _INT64 = pa.int32(), pa.int64()
_CONTEXTS = pa.schema(
    {"name": TEXT, "kind": TEXT, "recording": _INT32, "host": TEXT, "rank": _INT32, "api": TEXT, "epoch_ns": _INT64}
    | {"timed": pa.bool_(), "extensions": pa.list_(TEXT), "producer": TEXT, "device": TEXT}
    | {"world_size": _INT32, "process_groups": TEXT, "device_properties": TEXT}
)
_TRACKS = pa.schema({"context_id": _INT32, "name": TEXT, "native_id": TEXT})
_LANES = pa.schema({"id": _INT32, "track_id": _INT32, "stream": TEXT, "nesting": TEXT})
_FRAMES = pa.schema({"recording": _INT32, "set": TEXT, "number": _INT64, "start_ns": _INT64, "end_ns": _INT64})
_KINDS = pa.schema(
    {"numbering": TEXT, "number": _INT64, "name": TEXT}
    | {"operation_numbers": pa.list_(_INT64), "operation_names": pa.list_(TEXT)}
)
_FACTS = pa.schema([*((name, TEXT) for name in ("category", "role", "activity", *API.names)), ("leaf", pa.bool_())])
_REQUIRED = {"name", "kind", "recording", "timed", "extensions", "id", "nesting", "role", "leaf", "context_id"}
_REQUIRED |= {"track_id", *_FRAMES.names, *_KINDS.names}
_BUILT_IN = undocumented(pa.schema(field for fields in EXTENSIONS.values() for field in fields))


def facts_of(labels: pa.Table, columns: Sequence[str]) -> tuple[Ints, pa.Table]:
    """The distinct rows of some columns of labels, and each label's row. Row 0 has the defaults."""
    defaults = {"role": "work", "leaf": False}
    first = pa.table({name: pa.array([defaults.get(name)], labels[name].type) for name in columns})
    table = pa.concat_tables([first, labels.select(columns).cast(first.schema)])
    numbers, examples = group_rows(table)
    return numbers[1:], table.take(examples)


def manifest_of(
    export: Export,
    shifts_ns: Ints | int = 0,
    facts: pa.Table | None = None,
    further_tracks: Sequence[int] = (),
    **more: object,
) -> list[str]:
    """The manifest, in pieces. `shifts_ns` are by recording: what the export adds to its times.

    The tracks of further layers that are given can be restored too. Those without zones follow the others.
    """
    lane_ids = unique(to_numpy(export.paths["lane_id"]))
    track_ids, of_lane = np.unique(to_numpy(export.lanes["track_id"].take(lane_ids)), return_inverse=True)
    context_ids, of_track = np.unique(to_numpy(export.tracks["context_id"].take(track_ids)), return_inverse=True)
    with_zones = {"contexts": len(context_ids), "tracks": len(track_ids)}
    if further_tracks:
        track_ids = _followed_by(track_ids, np.array(further_tracks))
        owners = to_numpy(export.tracks["context_id"].take(track_ids))
        context_ids = _followed_by(context_ids, owners)
        of_track = (order := np.argsort(context_ids))[context_ids.searchsorted(owners, sorter=order)]
        more |= {"with_zones": with_zones, "track_ids": track_ids.tolist()}
    contexts = export.contexts.take(context_ids).select(_CONTEXTS.names).to_pydict()
    shifts = by_recording(export, shifts_ns)
    epochs = zip(contexts["epoch_ns"], contexts["recording"], strict=True)
    contexts["epoch_ns"] = [None if epoch is None else epoch - int(shifts[recording]) for epoch, recording in epochs]
    frames = export.frames.filter(np.isin(to_numpy(export.frames["recording"]), contexts["recording"]))
    moved = shifts[to_numpy(frames["recording"])]
    columns = pa.schema(field for field in export.schema if field.name not in ZONE_EVENT.names)
    manifest = {
        "columns": base64.b64encode(undocumented(columns).serialize()).decode(),
        "contexts": contexts,
        "tracks": export.tracks.take(track_ids).to_pydict() | {"context_id": of_track.tolist()},
        "lanes": {"id": lane_ids.tolist(), "track_id": of_lane.tolist(), "nesting": _nestings(export, lane_ids)}
        | {"stream": export.lanes["stream"].take(lane_ids).to_pylist()},
        "frames": frames.to_pydict()
        | {end: (to_numpy(frames[end]) + moved).tolist() for end in ("start_ns", "end_ns")},
        "kinds": export.kinds.to_pydict(),
        "facts": {} if facts is None else facts.to_pydict(),
    }
    text = json.dumps(manifest | more, separators=(",", ":"))
    firsts = range(0, len(text), _PIECE_CHARACTERS)
    return [f"{KEY} {n}/{len(firsts)} {text[at : at + _PIECE_CHARACTERS]}" for n, at in enumerate(firsts, 1)]


def _followed_by(ids: Ints, others: Ints) -> Ints:
    return np.append(ids, unique(others[~np.isin(others, ids)]))


def by_recording(export: Export, shifts_ns: Ints | int) -> Ints:
    return np.broadcast_to(shifts_ns, to_numpy(export.contexts["recording"]).max(initial=0) + 1)


def pieces_to_come(text: str) -> int:
    """How many pieces the manifest has that this text is one of; 0 for any other text."""
    return int(piece[2]) if (piece := _PIECE.match(text)) else 0


def _nestings(export: Export, lanes: Ints) -> list[str]:
    """A lane that is no thread's, and in which nothing nests, must not begin to nest when it is read again."""
    nests = np.bincount(to_numpy(export.paths["lane_id"]), to_numpy(export.paths["depth"]))[lanes] > 0
    kinds = export.contexts["kind"].take(export.tracks["context_id"].take(export.lanes["track_id"].take(lanes)))
    rows = zip(export.lanes["nesting"].take(lanes).to_pylist(), kinds.to_pylist(), nests.tolist(), strict=True)
    return [
        "concurrent" if not deep and (kind == "gpu" or not nesting) else nesting or "stated"
        for nesting, kind, deep in rows
    ]


class Restorer:
    """Declares an export's own contexts, tracks, frames and kinds, and hands out its lanes."""

    def __init__(self, ingest: Ingest, manifest: dict[str, Any]) -> None:
        self.more = manifest
        self._ingest = ingest
        self.columns = pa.ipc.read_schema(pa.py_buffer(base64.b64decode(manifest["columns"])))
        for field in self.columns:
            own = field in _BUILT_IN or (field.name not in RESERVED_COLUMNS and values.is_storable(field.type))
            _require(own and self.columns.names.count(field.name) == 1)
        ingest.declare(self.columns)
        ingest.finds_roles = False
        contexts: list[Context] = []
        self._tracks: list[Track] = []
        with_zones = manifest.get("with_zones", {"contexts": math.inf, "tracks": math.inf})
        for row in _checked(manifest["contexts"], _CONTEXTS).to_pylist():
            _require(row["kind"] in KINDS and 0 <= row["recording"] < 1 << 20)
            if len(contexts) < with_zones["contexts"]:
                contexts.append(
                    ingest.context(**row | {"extensions": list(map(self.columns.field, row["extensions"]))})
                )
            else:
                contexts.append(ingest.layer(MARKS).context(**row | {"extensions": [], "timed": True}))
        for row in _checked(manifest["tracks"], _TRACKS).to_pylist():
            has_zones = len(self._tracks) < with_zones["tracks"]
            _require(not has_zones or 0 <= row["context_id"] < with_zones["contexts"])
            owner = ingest if has_zones else ingest.layer(MARKS)
            self._tracks.append(owner.track(contexts[row["context_id"]], row["name"], row["native_id"]))
        # By their ids in the export, if its writer named tracks of further layers.
        self.tracks = dict(zip(manifest.get("track_ids", ()), self._tracks, strict=False))
        self._rows = {row["id"]: row for row in _checked(manifest["lanes"], _LANES).to_pylist()}
        _require(
            all(0 <= row["track_id"] < min(len(self._tracks), with_zones["tracks"]) for row in self._rows.values())
        )
        self._lanes: dict[Hashable, Lane] = {}
        frames = _checked(manifest["frames"], _FRAMES)
        _require(set(frames["recording"].to_pylist()) <= {context.recording for context in contexts})
        _require(all(EARLIEST < time < LATEST for end in ("start_ns", "end_ns") for time in frames[end].to_pylist()))
        ingest.add_frames(**dict(zip(frames.column_names, frames.columns, strict=True)))
        ingest.kinds.update(kinds_from_rows(_checked(manifest["kinds"], _KINDS).to_pylist()))
        self._facts = _checked(manifest["facts"], pa.schema(f for f in _FACTS if f.name in manifest["facts"]))
        for name, choices in (("role", ROLES), ("activity", (*ACTIVITIES, None))):
            _require(set(manifest["facts"].get(name, ())) <= set(choices))

    @classmethod
    def of(cls, ingest: Ingest, texts: Iterable[str]) -> Self | None:
        """None unless all pieces of a manifest are among the texts."""
        pieces = {int(piece[1]): piece for text in texts if (piece := _PIECE.match(text))}
        if 1 not in pieces or sorted(pieces) != list(range(1, int(pieces[1][2]) + 1)):
            return None
        with checking():
            return cls(ingest, json.loads("".join(pieces[number][3] for number in sorted(pieces))))

    def knows(self, lane_id: int | None) -> bool:
        return lane_id in self._rows

    def _is_concurrent(self, lane_id: int) -> bool:
        return self._rows[lane_id]["nesting"] == "concurrent"

    def lane(self, lane_id: int, part: Hashable, nesting: Nesting) -> Lane:
        """The lane of one of the parts that a writer spread a lane over, which has this nesting by itself.

        Parts of a thread are joined again. Concurrent ones stay apart.
        """
        row = self._rows[lane_id]
        apart = self._is_concurrent(lane_id) or nesting == Nesting.DETACHED
        key = lane_id, part if apart else None
        if key not in self._lanes:
            self._lanes[key] = self._ingest.lane(self._tracks[row["track_id"]], nesting, row["stream"])
            self._lanes[key].concurrent, self._lanes[key].restored = apart, True
        return self._lanes[key]

    def stated_lane(self, lane_id: int, part: Hashable, parts: int) -> Lane:
        """The same where the format states each part's tree. Parts that are joined must nest by time."""
        joined = parts > 1 and not self._is_concurrent(lane_id)
        return self.lane(lane_id, part, Nesting.CONTAINED if joined else Nesting.STATED)

    def facts(self, numbers: Ints) -> dict[str, pa.Array]:
        """The columns of labels with these rows of `facts_of`."""
        if not self._facts.num_rows:
            return {}
        rows = np.where((numbers >= 0) & (numbers < self._facts.num_rows), numbers, 0)
        return {name: contiguous(self._facts[name].take(rows)) for name in self._facts.column_names}


@contextmanager
def checking() -> Iterator[None]:
    try:
        yield
    except (ValueError, TypeError, LookupError, AttributeError, OSError, OverflowError, RecursionError) as error:
        raise InputError("the file is damaged: the manifest that zonestore wrote into it is not valid") from error
    except pa.ArrowException as error:
        raise InputError(f"the file is damaged: its zonestore manifest is not valid: {error}") from error


def _checked(columns: Mapping[str, Any], schema: pa.Schema) -> pa.Table:
    table = pa.Table.from_pydict(dict(columns), schema)
    _require(not any(table[name].null_count for name in _REQUIRED.intersection(schema.names)))
    return table


def _require(holds: object) -> None:
    if not holds:
        raise ValueError
