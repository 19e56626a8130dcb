"""The processes and threads of a system trace, which become contexts and tracks once they have a row."""

from collections import defaultdict
from collections.abc import Hashable

from zonestore.formats.ftrace.records import UNKNOWN_PID
from zonestore.ingest import Context, Heirs, Ingest, Lane, Track
from zonestore.ingest.further import FurtherLayer
from zonestore.ingest.layer import LayerIngest
from zonestore.model.zone_event import API

# By name, the GPUs of which a machine has only one.
_SHARED_GPUS: dict[str | None, str] = {"Adreno": "Adreno"}


class Processes:
    """Fill in the names first: a context or a track is named when it is first asked for.

    Those of the zones come first. The lanes of other layers may be asked for once `end_zones` was called.
    """

    def __init__(self, ingest: Ingest) -> None:
        self.names: dict[int, str] = {}
        self.thread_names: dict[int, str] = {}
        self.pids: dict[int, int] = {}
        # For each thread id, the threads that had it in turn: since when, their process and their name.
        self._holders: defaultdict[int, list[tuple[int, int, str]]] = defaultdict(list)
        self.host: str | None = None
        self.epoch_ns: int | None = None
        self.call_apis = False
        self.linux_version: tuple[int, ...] = ()
        self._ingest = ingest
        self._declaring: LayerIngest = ingest
        self._contexts: dict[tuple[int, str | None], Context] = {}
        self._threads: dict[tuple[int, int], Track] = {}
        self._tracks: dict[Hashable, Track] = {}
        # By pid and tid: the first lane of zones of each thread that has one.
        self.zone_lanes: dict[tuple[int, int], Lane] = {}
        self._further_lanes: dict[Hashable, int] = {}

    def end_zones(self) -> None:
        """Contexts and tracks from here on have no zones. All further layers share those, so any may declare them."""
        self._declaring, self.call_apis = self._ingest.counters, False

    def pid_of(self, tid: int) -> int:
        return self.pids.get(tid, UNKNOWN_PID)

    def name(self, pid: int) -> str:
        """A process without a name of its own goes by that of its main thread."""
        if pid == UNKNOWN_PID:
            return "Trace"
        return self.names.get(pid) or self.thread_names.get(pid) or f"Process {pid}"

    def name_thread(self, tid: int, pid: int, name: str, since_ns: int) -> None:
        self.thread_names[tid], holders = name, self._holders[tid]
        if not holders or holders[-1][2] != name or UNKNOWN_PID != holders[-1][1] != pid != UNKNOWN_PID:
            holders.append((since_ns, pid, name))

    def heirs(self, tid: int, last: Lane) -> Heirs | None:
        """For an id that several threads had: each earlier one gets a track of its own."""
        if len(holders := sorted(self._holders[tid])) < 2 or not last.track:
            return None
        contexts = (last.track.context if pid == UNKNOWN_PID else self.context(pid) for _, pid, _ in holders[:-1])
        tracks = (
            self._ingest.track(context, one[2], str(tid)) for context, one in zip(contexts, holders, strict=False)
        )
        lanes = [self._ingest.lane(track, last.nesting).id for track in tracks]
        return Heirs("start_ns", [since_ns for since_ns, _, _ in holders], [*lanes, last.id])

    def context(self, pid: int) -> Context:
        if (pid, None) not in self._contexts:
            self._contexts[pid, None] = self._declaring.context(
                self.name(pid), "cpu", host=self.host, epoch_ns=self.epoch_ns, extensions=API if self.call_apis else ()
            )
        return self._contexts[pid, None]

    def adopt(self, pid: int, context: Context) -> None:
        """For a process whose context was declared elsewhere."""
        self._contexts.setdefault((pid, None), context)

    def adopt_thread(self, pid: int, tid: int, lane: Lane) -> None:
        if lane.track and lane.track.context.kind == "cpu":
            self.adopt(pid, lane.track.context)
            self.pids.setdefault(tid, pid)
            self.zone_lanes.setdefault((pid, tid), lane)

    def gpu(self, pid: int, name: str | None, api: str | None = None) -> Context:
        """A GPU as one process sees it. Without a name, the process itself stands for a GPU."""
        key = pid, name or ""
        if key not in self._contexts:
            title = name if name and pid == UNKNOWN_PID else f"{name} ({self.name(pid)})" if name else self.name(pid)
            self._contexts[key] = self._declaring.context(
                title, "gpu", api=api, device=_SHARED_GPUS.get(name), host=self.host, epoch_ns=self.epoch_ns
            )
        return self._contexts[key]

    def thread(self, pid: int, tid: int, name: str | None = None) -> Track:
        if (pid, tid) not in self._threads:
            name = name or self.thread_names.get(tid) or f"Thread {tid}"
            self._threads[pid, tid] = self._declaring.track(self.context(pid), name, str(tid))
        return self._threads[pid, tid]

    def track(self, context: Context, key: Hashable, name: str, native_id: str | None = None) -> Track:
        """A track that is no thread. A context has one for each key."""
        if (key := (id(context), key)) not in self._tracks:
            self._tracks[key] = self._declaring.track(context, name, native_id)
        return self._tracks[key]

    def thread_lane(self, layer: FurtherLayer, pid: int, tid: int, name: str | None = None) -> int:
        if (key := (layer.name, pid, tid)) not in self._further_lanes:
            self.place_on_thread(layer, lane := layer.lane(), pid, tid, name)
            self._further_lanes[key] = lane.id
        return self._further_lanes[key]

    def place_on_thread(self, layer: FurtherLayer, lane: Lane, pid: int, tid: int, name: str | None = None) -> None:
        if zones := self.zone_lanes.get((pid, tid)):
            layer.place_beside(lane, zones)
        else:
            lane.track = self.thread(pid, tid, name)

    def counter(self, pid: int, name: str, unit: str | None, tid: int | None = None) -> int:
        """The lane of a process's or a thread's counter. The points of one name are one series, whoever gives them."""
        if (key := (pid, tid, name)) not in self._further_lanes:
            layer = self._ingest.counters
            series = layer.series(name, unit)
            if tid is None:
                layer.place(series, self.context(pid))
            else:
                self.place_on_thread(layer, series.lane, pid, tid)
            self._further_lanes[key] = series.lane.id
        return self._further_lanes[key]

    def counter_by_thread(self, tid: int, name: str, unit: str | None) -> int:
        """That of a thread's process. If the process is not known, the thread stands for it."""
        return self.counter(self.pid_of(tid), name, unit, None if tid in self.pids else tid)
