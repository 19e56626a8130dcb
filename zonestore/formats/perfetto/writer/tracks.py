"""The descriptors of a trace that is being written: a process for each context, and a thread or a track in it."""

from itertools import count

import pyarrow as pa

from zonestore.formats.export import Export
from zonestore.formats.perfetto.records import OWN_PREFIX
from zonestore.model import stamps
from zonestore.model.zone_event import TEXT
from zonestore.native._protobuf import encoded

_LANES = pa.schema({"uuid": pa.int64(), "descriptor": pa.large_binary(), "stream": TEXT})
_MERGE_BY_KEY = 3
_REALTIME, _BOOT_TIME = 1, 6
_STAMP_UUID = 1 << 62
_TIDS = range(1, 2**31)
# Linux gives no id this high, so a made-up one is not mistaken for real.
_FIRST_MADE_UP_ID = 5_000_000


class Tracks:
    """`packets` describe the processes and threads. `lanes` and `last_uuid` are as the encoder takes them."""

    def __init__(self, export: Export) -> None:
        contexts, tracks = export.contexts.to_pylist(), export.tracks.to_pylist()
        used = export.paths["lane_id"].unique().to_pylist()
        lanes = export.lanes.to_pylist()
        self.last_uuid = len(contexts) + len(tracks)
        self.packets: list[bytes] = []

        # Trace processor tells threads apart by their ids alone, and takes a pid for that of a main thread.
        owners = {_tid(track): id for id, track in reversed(list(enumerate(tracks))) if _is_thread(track, contexts)}
        made_up = (id for id in count(_FIRST_MADE_UP_ID) if id not in owners)
        tids = {id: tid for tid, id in owners.items() if tid}
        pids: dict[int, int] = {}
        threads: set[int] = set()
        rows: list[dict[str, object]] = [{} for _ in lanes]
        for lane in sorted(used):
            id, stream = lanes[lane]["track_id"], lanes[lane]["stream"]
            context, name = tracks[id]["context_id"], tracks[id]["name"]
            parent = 1 + context
            if context not in pids:
                pids[context] = next(made_up)
                process = encoded(1, pids[context]) + encoded(6, contexts[context]["name"])
                self._describe(encoded(1, parent) + encoded(3, process))
            if _is_thread(tracks[id], contexts):
                parent = 1 + len(contexts) + id
                if id not in threads:
                    threads.add(id)
                    thread = encoded(1, pids[context]) + encoded(2, tids.get(id) or next(made_up)) + encoded(5, name)
                    self._describe(
                        encoded(1, parent) + encoded(5, 1 + context) + encoded(4, thread) + encoded(12, lane + 1)
                    )
                    rows[lane]["uuid"] = parent
            sibling = (
                encoded(5, parent) + encoded(2, name) + encoded(15, _MERGE_BY_KEY) + encoded(16, f"{OWN_PREFIX}{id}")
            )
            sibling += encoded(12, lane + 1)
            if stream and stream != name:
                rows[lane]["stream"] = stream
                sibling += encoded(14, stream)
            rows[lane]["descriptor"] = sibling
        self.lanes = pa.Table.from_pylist(rows, _LANES)

    def _describe(self, descriptor: bytes) -> None:
        self.packets.append(_packet(encoded(60, descriptor)))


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


def _is_thread(track: dict[str, int], contexts: list[dict[str, str]]) -> bool:
    return contexts[track["context_id"]]["kind"] == "cpu"


def _tid(track: dict[str, str | None]) -> int:
    """The profiler's id of a thread if Perfetto can hold it, or else 0."""
    native = track["native_id"] or ""
    return int(native) if native.isdecimal() and len(native) <= 10 and int(native) in _TIDS else 0


def _packet(payload: bytes) -> bytes:
    return encoded(1, encoded(10, 1) + payload)
