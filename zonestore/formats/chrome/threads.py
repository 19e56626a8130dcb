"""Makes contexts, tracks and lanes of the (`pid`, `tid`) pairs of a file."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from enum import IntEnum
from itertools import pairwise
from typing import Any

import numpy as np

from zonestore.formats import manifest
from zonestore.formats.chrome.batch import Batch
from zonestore.formats.chrome.metadata import (
    Members,
    Process,
    Thread,
    device_properties,
    integer,
    loads,
    numbered,
    process_groups,
    rank,
    text,
)
from zonestore.formats.chrome.producer import Place, Producer
from zonestore.formats.chrome.producers import PRODUCERS, own
from zonestore.formats.manifest import Restorer
from zonestore.ingest.interface import Ingest
from zonestore.ingest.layer import LayerIngest
from zonestore.ingest.layout import Context, Heirs, Lane, Nesting, Track
from zonestore.model.times import NO_START, UNIX_TIME_NS
from zonestore.model.zone_event import API, Kind
from zonestore.native.arrays import Ints

# A file can be merged from those of several producers, so any of their members counts.
_EPOCHS = {path: unit for producer in PRODUCERS for path, unit in producer.epochs.items()}
_RANK, _HOST = "distributedInfo.rank", "host_name"
_WORLD_SIZE, _GROUPS = "distributedInfo.world_size", "distributedInfo.pg_config"
_DEVICES = "deviceProperties"


class Side(IntEnum):
    """A thread has a lane for each. A process and a GPU can share a number, as can a thread and a stream."""

    THREAD = 0
    DEVICE = 1
    ASYNC = 2


class Threads:
    def __init__(self, ingest: Ingest) -> None:
        self._ingest = ingest
        self._processes: dict[str, Process] = {}
        self._by_ids: dict[tuple[str, str, str], Thread] = {}
        self._lanes: dict[tuple[int, Side], Lane] = {}
        self._contexts: dict[tuple[Kind, object], Context] = {}
        self.all: list[Thread] = []
        self.members = Members({path.partition(".")[0] for path in (*_EPOCHS, _RANK, _HOST, _DEVICES)})
        self.latest_ns = 0
        self._manifest: list[str] = []
        self.restorer: Restorer | None = None

    def add(self, producer: Producer, batch: Batch) -> None:
        for key in self._ingest.text(batch.threads).to_pylist():
            self.all.append(self.find(*key.split("\0", 2)))
        texts = batch.metadata.texts.to_pylist()
        places = batch.metadata.rows[["thread", "order", "time_ns"]].tolist()
        for (number, order, time_ns), name, args in zip(places, texts[::2], texts[1::2], strict=True):
            thread = self.all[number]
            if name in (b"thread_name", b"thread_sort_index"):
                thread.facts = {**thread.facts, **loads(args)}
                if thread.name and not (thread.names and thread.names[-1][2] == thread.name):
                    thread.names.append((order, time_ns, thread.name))
            elif name == manifest.KEY.encode() and producer is own.PRODUCER:
                self._add_manifest(text(loads(args).get("text")) or "")
            elif name in (b"process_name", b"process_labels", b"process_sort_index", b"start_time"):
                thread.process.facts |= loads(args)
            else:
                self._ingest.report.skip("metadata records")

    def find(self, pid: str, tid: str, part: str = "") -> Thread:
        """A thread gets its number, and with that its turn among the lanes, only from `add`."""
        if pid not in self._processes:
            self._processes[pid] = Process(pid)
        if (key := (pid, tid, part)) not in self._by_ids:
            self._by_ids[key] = Thread(self._processes[pid], tid, part)
        return self._by_ids[key]

    def lanes(self, threads: Ints, sides: Ints | Side) -> Ints:
        """The lane of each thread and side, made where there is none yet."""
        codes, rows = np.unique(threads * len(Side) + sides, return_inverse=True)
        ids = [self._lane(code // len(Side), Side(code % len(Side))).id for code in codes.tolist()]
        return np.array(ids, np.int32)[rows]

    def lanes_on(self, side: Side) -> dict[int, Lane]:
        """By thread."""
        return {thread: lane for (thread, own), lane in self._lanes.items() if own is side}

    def place(self, producer: Producer, used: set[int], gpus: set[int], callers: set[int], *, api: str | None) -> None:
        """Gives a track to each lane that is `used`. Those of `callers` hold API calls."""
        place_of, are_rough = self.placing(producer), producer.finer_times and producer.finer_times.are_rounded
        # By context: the place of its first thread, and each lane with its thread and the name of its track.
        places: dict[tuple[Kind, object], Place] = {}
        members: defaultdict[tuple[Kind, object], list[tuple[Thread, Lane, str]]] = defaultdict(list)
        for (number, _), lane in self._lanes.items():
            if lane.id in used and not lane.restored:
                place = place_of(self.all[number], lane.id in gpus)
                places.setdefault((place.kind, place.context_key), place)
                members[place.kind, place.context_key].append((self.all[number], lane, place.track))
        for key in sorted(members, key=lambda key: (key[0], _sort_index(members[key][0][0].process.facts))):
            calls_api = any(lane.id in callers for _, lane, _ in members[key])
            context = self._contexts[key] = new_context(self._ingest, places[key], calls_api=calls_api, api=api)
            # By whether they hold async zones, and by thread.
            tracks: tuple[dict[Thread, Track], ...] = {}, {}
            for thread, lane, name in sorted(members[key], key=lambda member: _sort_index(member[0].facts)):
                if thread not in (known := tracks[lane.concurrent]):
                    known[thread] = self._ingest.track(
                        context, f"{name} (async)" if lane.concurrent else name, thread.tid
                    )
                lane.track = known[thread]
                if are_rough and lane.nesting == Nesting.CONTAINED:
                    lane.nesting = Nesting.ROUGHLY
                if len(thread.names) > 1 and context.kind == "cpu" and not lane.concurrent:
                    lane.heirs = self._heirs(thread, lane, context)

    def placed(self) -> tuple[dict[Thread, Lane], dict[tuple[Kind, object], Context]]:
        """The lane of each thread that has zones, and the contexts by the kind and the key of their `Place`."""
        lanes, contexts = {}, dict(self._contexts)
        for (number, side), lane in self._lanes.items():
            if not lane.track:
                continue
            thread, context = self.all[number], lane.track.context
            if side is Side.THREAD or (side is Side.DEVICE and thread not in lanes):
                lanes[thread] = lane
            if lane.restored:
                contexts[context.kind, thread.process.pid] = context
        return lanes, contexts

    def placing(self, producer: Producer) -> Callable[[Thread, bool], Place]:
        """The function that gives the place of a thread's zones on the CPU, or of those on a GPU."""
        members, processes = self.members, frozenset(self._processes.values())
        epochs = (integer(members.get(path), unit=unit) for path, unit in _EPOCHS.items())
        epoch_ns = 0 if self.latest_ns >= UNIX_TIME_NS else next((one for one in epochs if one is not None), None)
        job = rank(members.get(_WORLD_SIZE)), process_groups(members.get(_GROUPS))
        facts = text(members.get(_HOST)), rank(members.get(_RANK)), epoch_ns, *job
        properties_of = device_properties(members.get(_DEVICES))

        def place_of(thread: Thread, on_device: bool) -> Place:
            kind: Kind = "gpu" if on_device else "cpu"
            track = thread.name or numbered("stream" if on_device else "thread", thread.tid)
            place = Place(kind, thread.process.pid, _context_name(thread.process, kind), track, *facts)
            place.device_properties = properties_of(thread.process.pid) if on_device else None
            if producer.place:
                producer.place(place, thread, processes)
            return place

        return place_of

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


def new_context(layer: LayerIngest, place: Place, *, calls_api: bool, api: str | None) -> Context:
    facts = {name: getattr(place, name) for name in ("host", "rank", "epoch_ns", "world_size", "process_groups")}
    if place.kind == "gpu":
        facts |= {"device": place.device, "device_properties": place.device_properties}
        return layer.context(place.context, "gpu", api=api, **facts)
    return layer.context(place.context, "cpu", extensions=API if calls_api else (), **facts)


def _context_name(process: Process, kind: Kind) -> str:
    if kind == "gpu" and not process.name:
        return f"GPU {process.pid}"
    name, labels = process.title, text(process.facts.get("labels"))
    return f"{name} ({labels})" if labels else name


def _sort_index(facts: Mapping[str, Any]) -> int:
    return integer(facts.get("sort_index")) or 0
