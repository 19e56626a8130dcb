"""Makes contexts, tracks and lanes of the (`pid`, `tid`) pairs of a file."""

import re
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import IntEnum
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from zonestore.formats import manifest
from zonestore.formats.carried import unpacked
from zonestore.formats.chrome.batch import Batch
from zonestore.formats.chrome.dialect import Dialect, Producer, integer, loads, text
from zonestore.formats.manifest import Restorer
from zonestore.ingest.further import FurtherLayer
from zonestore.ingest.interface import Ingest
from zonestore.ingest.layer import LayerIngest
from zonestore.ingest.layout import Context, Heirs, Lane, Nesting, Track
from zonestore.model.times import NO_START
from zonestore.model.zone_event import API, Kind
from zonestore.native.arrays import Ints, Mask

_XLA_DEVICE = re.compile(r"/device:GPU:\d+")
_UNITRACE_HOST = re.compile(r"(?:HOST|DEVICE)<([^>]+)>")
_NO_FACTS: Mapping[str, Any] = {}
_NUMBER = re.compile(r"-?\d+")


class Side(IntEnum):
    """A thread has a lane for each. A process and a GPU can share a number, as can a thread and a stream."""

    THREAD = 0
    DEVICE = 1
    ASYNC = 2


@dataclass
class Process:
    id: int
    pid: str
    # The `args` of its metadata events, merged.
    facts: dict[str, Any] = field(default_factory=dict)

    @property
    def name(self) -> str:
        return (text(self.facts.get("name")) or "").strip()


@dataclass(slots=True)
class Thread:
    process: Process
    tid: str
    # Most threads have no facts, and there may be hundreds of thousands.
    facts: Mapping[str, Any] = field(default_factory=lambda: _NO_FACTS)
    # Each name that it was given, with the place in the file and the time of that. An id may pass to a later thread.
    names: list[tuple[int, int, str]] = field(default_factory=list)

    @property
    def name(self) -> str:
        return (text(self.facts.get("name")) or "").strip()


class Threads:
    def __init__(self, ingest: Ingest, dialect: Dialect) -> None:
        self._ingest = ingest
        self._dialect = dialect
        self._processes: dict[str, Process] = {}
        self._lanes: dict[tuple[int, Side], Lane] = {}
        self.all: list[Thread] = []
        self._manifest: list[str] = []
        self.restorer: Restorer | None = None

    def add(self, batch: Batch) -> None:
        for key in self._ingest.text(batch.threads).to_pylist():
            pid, _, tid = key.partition("\0")
            self.all.append(Thread(self._processes.setdefault(pid, Process(len(self._processes), pid)), tid))
        texts = batch.metadata.texts.to_pylist()
        places = batch.metadata.rows[["thread", "order", "time_ns"]].tolist()
        for (number, order, time_ns), name, args in zip(places, texts[::2], texts[1::2], strict=True):
            thread = self.all[number]
            if name in (b"thread_name", b"thread_sort_index"):
                thread.facts = {**thread.facts, **loads(args)}
                if thread.name and not (thread.names and thread.names[-1][2] == thread.name):
                    thread.names.append((order, time_ns, thread.name))
            elif name == manifest.KEY.encode() and self._dialect.producer is Producer.ZONESTORE:
                self._add_manifest(text(loads(args).get("text")) or "")
            elif name in (b"process_name", b"process_labels", b"process_sort_index", b"start_time"):
                thread.process.facts |= loads(args)
                if _XLA_DEVICE.search(thread.process.name) or thread.process.name == "/host:CPU":
                    self._dialect.recognise(Producer.XLA)
                elif _UNITRACE_HOST.search(thread.process.name):
                    self._dialect.recognise(Producer.UNITRACE)
            else:
                self._ingest.report.skip("metadata records")

    def lanes(self, threads: Ints, sides: Ints | Side) -> Ints:
        """The lane of each thread and side, made where there is none yet."""
        codes, rows = np.unique(threads * len(Side) + sides, return_inverse=True)
        ids = [self._lane(code // len(Side), Side(code % len(Side))).id for code in codes.tolist()]
        return np.array(ids, np.int32)[rows]

    def is_device(self, thread: Thread) -> bool:
        """Whether all of a thread's zones are a GPU's. With XLA this may be known only at the end of the file."""
        if self._dialect.producer is Producer.ZONESTORE:
            return thread.process.facts.get("kind") == "gpu"
        if self._dialect.producer is Producer.ONETRACE:
            return not _NUMBER.fullmatch(thread.tid)
        return bool(_XLA_DEVICE.search(thread.process.name))

    def may_be_device(self, threads: Ints) -> Mask:
        numbers, rows = np.unique(threads, return_inverse=True)
        asked = [self.all[number] for number in numbers.tolist()]
        return np.array([self.is_device(thread) or not thread.process.name for thread in asked], bool)[rows]

    def place(self, used: set[int], callers: set[int], api: str | None) -> None:
        """Gives a track to each lane that is `used`. Those of `callers` hold API calls."""
        members: defaultdict[tuple[Kind, str], list[tuple[Thread, Lane]]] = defaultdict(list)
        for (number, side), lane in self._lanes.items():
            if lane.id in used and not lane.restored:
                thread = self.all[number]
                kind: Kind = "gpu" if side is Side.DEVICE or self.is_device(thread) else "cpu"
                members[kind, thread.process.pid].append((thread, lane))
        for kind, pid in sorted(members, key=lambda key: (key[0], _sort_index(self._processes[key[1]].facts))):
            lanes = members[kind, pid]
            context = self._context(
                self._ingest, self._processes[pid], kind, any(lane.id in callers for _, lane in lanes), api
            )
            tracks: dict[str, Track] = {}
            for thread, lane in sorted(lanes, key=lambda member: _sort_index(member[0].facts)):
                name, key = thread.name or _default_name(thread.tid, kind), thread.tid
                native_id: str | None = thread.tid
                if self._dialect.producer is Producer.ZONESTORE:
                    name, key = text(thread.facts.get("track")) or name, text(thread.facts.get("track_id")) or key
                    native_id, lane.stream = text(thread.facts.get("native_id")), text(thread.facts.get("stream"))
                elif lane.concurrent:
                    name, key = f"{name} (async)", f"{key}\0"
                if key not in tracks:
                    tracks[key] = self._ingest.track(context, name, native_id)
                lane.track = tracks[key]
                if len(thread.names) > 1 and kind == "cpu" and not lane.concurrent:
                    lane.heirs = self._heirs(thread, lane, context)

    def place_further(self, layer: FurtherLayer, lanes: dict[int, Lane]) -> None:
        """Gives the lanes of another layer, by thread, the tracks of the zones, or new ones where a thread has none."""
        placed = {key: lane for key, lane in self._lanes.items() if lane.track}
        contexts = {
            (self.all[number].process.pid, lane.track.context.kind): lane.track.context
            for (number, _), lane in placed.items()
            if lane.track
        }
        for number, lane in lanes.items():
            thread = self.all[number]
            if zones := placed.get((number, Side.THREAD)) or placed.get((number, Side.DEVICE)):
                layer.place_beside(lane, zones)
                continue
            key: tuple[str, Kind] = thread.process.pid, "gpu" if self.is_device(thread) else "cpu"
            if key not in contexts:
                contexts[key] = self._context(layer, thread.process, key[1], calls_api=False, api=None)
            native_id = text(thread.facts.get("native_id")) if self.restorer else thread.tid
            lane.track = layer.track(contexts[key], thread.name or _default_name(thread.tid, key[1]), native_id)

    def _heirs(self, thread: Thread, last: Lane, context: Context) -> Heirs:
        """Each name has a track of its own, from its time on or, without times, from its place in the file."""
        orders, times, names = (list(column) for column in zip(*thread.names, strict=True))
        lanes = [self._ingest.lane(self._ingest.track(context, name, thread.tid)).id for name in names[:-1]]
        if all(NO_START < time < later for time, later in pairwise(times)):
            return Heirs("start_ns", times, [*lanes, last.id])
        return Heirs("order", orders, [*lanes, last.id])

    def _add_manifest(self, piece: str) -> None:
        self._manifest.append(piece)
        if len(self._manifest) == manifest.pieces_to_come(piece) and not self.restorer:
            self.restorer = Restorer.of(self._ingest, self._manifest)
            if self.restorer:
                self._ingest.complete = partial(unpacked, columns=self.restorer.columns)

    def _lane(self, thread: int, side: Side) -> Lane:
        if (thread, side) in self._lanes:
            return self._lanes[thread, side]
        id, is_async = integer(self.all[thread].facts.get("lane")), side is Side.ASYNC
        if self.restorer and id is not None and self.restorer.knows(id):
            lane = self.restorer.lane(id, (thread, side), Nesting.DETACHED if is_async else Nesting.CONTAINED)
        else:
            lane = self._ingest.lane(nesting=Nesting.STATED if is_async else Nesting.CONTAINED)
            lane.concurrent = is_async
        return self._lanes.setdefault((thread, side), lane)

    def _context(self, layer: LayerIngest, process: Process, kind: Kind, calls_api: bool, api: str | None) -> Context:
        dialect, facts = self._dialect, process.facts
        host, rank, epoch_ns = dialect.host, dialect.rank, dialect.epoch_ns
        if dialect.producer is Producer.ZONESTORE:
            host, api = text(facts.get("host")), text(facts.get("api"))
            rank, epoch_ns = integer(facts.get("rank"), limit=2**31), integer(facts.get("epoch_ns"))
        elif dialect.producer is Producer.ONETRACE:
            epoch_ns = integer(facts.get("CLOCK_REALTIME"))
        elif named := _UNITRACE_HOST.search(process.name):
            host = named[1]
        return layer.context(
            self._context_name(process, kind),
            kind,
            extensions=API if calls_api else (),
            host=host,
            rank=rank,
            epoch_ns=epoch_ns,
            api=api if kind == "gpu" else None,
        )

    def _context_name(self, process: Process, kind: Kind) -> str:
        if kind == "gpu" and self._dialect.producer is Producer.ONETRACE:
            return "GPU"
        # Kineto gives every device the name of the program.
        if kind == "gpu" and (self._dialect.producer is Producer.KINETO or not process.name):
            return f"GPU {process.pid}"
        name = process.name or _default_name(process.pid, "process")
        labels = text(process.facts.get("labels"))
        return f"{name} ({labels})" if labels and self._dialect.producer is not Producer.KINETO else name


def _default_name(id: str, of: str) -> str:
    noun = {"cpu": "thread", "gpu": "stream"}.get(of, of)
    return f"{noun} {id}".strip() if not id or _NUMBER.fullmatch(id) else id


def _sort_index(facts: Mapping[str, Any]) -> int:
    return integer(facts.get("sort_index")) or 0
