"""The processes and threads of a system trace, which become contexts and tracks once they have a zone."""

from collections import defaultdict

from zonestore.formats.ftrace.records import UNKNOWN_PID
from zonestore.ingest import Context, Heirs, Ingest, Lane, Track
from zonestore.model.zone_event import API

# By name, the GPUs of which a machine has only one.
_SHARED_GPUS: dict[str | None, str] = {"Adreno": "Adreno"}


class Processes:
    """Fill in the names first: a context or a track is named when it is first asked for."""

    def __init__(self, ingest: Ingest) -> None:
        self.names: dict[int, str] = {}
        self.thread_names: dict[int, str] = {}
        self.pids: dict[int, int] = {}
        # For each thread id, the threads that had it in turn: since when, their process and their name.
        self._holders: defaultdict[int, list[tuple[int, int, str]]] = defaultdict(list)
        self.host: str | None = None
        self.epoch_ns: int | None = None
        self.call_apis = False
        self._ingest = ingest
        self._contexts: dict[tuple[int, str | None], Context] = {}
        self._threads: dict[tuple[int, int], Track] = {}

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
            self._contexts[pid, None] = self._ingest.context(
                self.name(pid), "cpu", host=self.host, epoch_ns=self.epoch_ns, extensions=API if self.call_apis else ()
            )
        return self._contexts[pid, None]

    def gpu(self, pid: int, name: str | None, api: str | None = None) -> Context:
        """A GPU as one process sees it. Without a name, the process itself stands for a GPU."""
        key = pid, name or ""
        if key not in self._contexts:
            title = name if name and pid == UNKNOWN_PID else f"{name} ({self.name(pid)})" if name else self.name(pid)
            self._contexts[key] = self._ingest.context(
                title, "gpu", api=api, device=_SHARED_GPUS.get(name), host=self.host, epoch_ns=self.epoch_ns
            )
        return self._contexts[key]

    def thread(self, pid: int, tid: int, name: str | None = None) -> Track:
        if (pid, tid) not in self._threads:
            name = name or self.thread_names.get(tid) or f"Thread {tid}"
            self._threads[pid, tid] = self._ingest.track(self.context(pid), name, str(tid))
        return self._threads[pid, tid]
