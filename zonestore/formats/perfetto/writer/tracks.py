"""The descriptors of a trace that is being written: a process for each context, and a thread or a track in it."""

from itertools import count

import pyarrow as pa

from zonestore.formats.export import Export
from zonestore.formats.perfetto.records import OWN_PREFIX
from zonestore.model import stamps
from zonestore.model.layers import BYTES
from zonestore.model.zone_event import TEXT
from zonestore.native._protobuf import encoded

_LANES = pa.schema({"uuid": pa.int64(), "descriptor": pa.large_binary(), "stream": TEXT})
# `CounterDescriptor.Unit`
_UNITS = {"ns": 1, "count": 2, BYTES: 3}
_MERGE_BY_KEY = 3
_REALTIME, _BOOT_TIME = 1, 6
_STAMP_UUID = 1 << 62
_TIDS = range(1, 2**31)
# Linux gives no id this high, so a made-up one is not mistaken for real.
_FIRST_MADE_UP_ID = 5_000_000


class Tracks:
    """`lanes` and `last_uuid` are as the encoder takes them."""

    def __init__(self, export: Export) -> None:
        self._contexts, self._tracks = export.contexts.to_pylist(), export.tracks.to_pylist()
        self.last_uuid = len(self._contexts) + len(self._tracks)
        self._packets: list[bytes] = []
        self._pids: dict[int, int] = {}
        self._described: set[int] = set()
        # Trace processor tells threads apart by their ids alone, and takes a pid for that of a main thread.
        owners = {_tid(self._tracks[id]): id for id in reversed(range(len(self._tracks))) if self._is_thread(id)}
        self._made_up = (id for id in count(_FIRST_MADE_UP_ID) if id not in owners)
        self._tids = {id: tid for tid, id in owners.items() if tid}

        lanes = export.lanes.to_pylist()
        rows: list[dict[str, object]] = [{} for _ in lanes]
        for lane in sorted(export.paths["lane_id"].unique().to_pylist()):
            id, stream, rank = lanes[lane]["track_id"], lanes[lane]["stream"], encoded(12, lane + 1)
            parent = self._process(self._tracks[id]["context_id"])
            if self._is_thread(id):
                rows[lane]["uuid"] = 0 if id in self._described else self.uuid(id, rank)
                parent = self.uuid(id)
            rows[lane]["descriptor"] = self._sibling(id, parent) + rank
            if stream and stream != self._tracks[id]["name"]:
                rows[lane] |= {"stream": stream, "descriptor": self._sibling(id, parent) + rank + encoded(14, stream)}
        self.lanes = pa.Table.from_pylist(rows, _LANES)

    def take_packets(self) -> bytes:
        """The descriptors of what has been asked for since the last call."""
        packets, self._packets = self._packets, []
        return b"".join(packets)

    def add_counter(self, uuid: int, track: int, name: str, unit: str | None, category: str | None) -> None:
        """It lies in the process, unless its track is more than the counter's own."""
        own = self._tracks[track]
        is_of_process = (own["name"], own["native_id"]) == (name, None) and track not in self._described
        parent = self._process(own["context_id"]) if is_of_process else self.uuid(track)
        facts = encoded(2, category) if category else b""
        if unit:
            facts += encoded(3, _UNITS[unit]) if unit in _UNITS else encoded(6, unit)
        self._describe(encoded(1, uuid) + encoded(5, parent) + encoded(2, name) + encoded(8, facts))

    def _is_thread(self, track: int) -> bool:
        return bool(self._contexts[self._tracks[track]["context_id"]]["kind"] == "cpu")

    def _process(self, context: int) -> int:
        """Its uuid. It is described when it is first asked for."""
        if context not in self._pids:
            self._pids[context] = next(self._made_up)
            process = encoded(1, self._pids[context]) + encoded(6, self._contexts[context]["name"])
            self._describe(encoded(1, 1 + context) + encoded(3, process))
        return 1 + context

    def uuid(self, track: int, more: bytes = b"") -> int:
        """Likewise for a track."""
        uuid, context = 1 + len(self._contexts) + track, self._tracks[track]["context_id"]
        if track not in self._described:
            self._described.add(track)
            parent = self._process(context)
            if self._is_thread(track):
                tid = self._tids.get(track) or next(self._made_up)
                thread = encoded(1, self._pids[context]) + encoded(2, tid) + encoded(5, self._tracks[track]["name"])
                self._describe(encoded(1, uuid) + encoded(5, parent) + encoded(4, thread) + more)
            else:
                self._describe(encoded(1, uuid) + self._sibling(track, parent))
        return uuid

    def _sibling(self, track: int, parent: int) -> bytes:
        """The fields of a track that the viewer shows as one with the others of this track of ours."""
        merging = encoded(15, _MERGE_BY_KEY) + encoded(16, f"{OWN_PREFIX}{track}")
        return encoded(5, parent) + encoded(2, self._tracks[track]["name"]) + merging

    def _describe(self, descriptor: bytes) -> None:
        self._packets.append(_packet(encoded(60, descriptor)))


def stamp_packet(stamp: str) -> bytes:
    """The stamp, as the description of a track that has no events and so is not shown."""
    return _packet(encoded(60, encoded(1, _STAMP_UUID) + encoded(14, stamps.as_text(stamp))))


def manifest_packets(pieces: list[str]) -> list[bytes]:
    """Likewise."""
    return [
        _packet(encoded(60, encoded(1, uuid) + encoded(14, piece)))
        for uuid, piece in enumerate(pieces, _STAMP_UUID + 1)
    ]


def clock_snapshot(epoch_ns: int) -> bytes:
    """The packet that states the Unix time at which the trace's clock read 0."""
    boot_ns = max(-epoch_ns, 0)
    readings = {_BOOT_TIME: boot_ns, _REALTIME: epoch_ns + boot_ns}
    return _packet(encoded(6, b"".join(encoded(1, encoded(1, id) + encoded(2, ns)) for id, ns in readings.items())))


def _tid(track: dict[str, str | None]) -> int:
    """The profiler's id of a thread if Perfetto can hold it, or else 0."""
    native = track["native_id"] or ""
    return int(native) if native.isdecimal() and len(native) <= 10 and int(native) in _TIDS else 0


def _packet(payload: bytes) -> bytes:
    return encoded(1, encoded(10, 1) + payload)
