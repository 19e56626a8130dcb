"""The processes and threads of a system trace, which become contexts and tracks once they have a zone."""

from zonestore.formats.ftrace.records import UNKNOWN_PID
from zonestore.ingest import Context, Ingest, Track
from zonestore.model.zone_event import API


class Processes:
    """Fill in the names first: a context or a track is named when it is first asked for."""

    def __init__(self, ingest: Ingest) -> None:
        self.names: dict[int, str] = {}
        self.thread_names: dict[int, str] = {}
        self.pids: dict[int, int] = {}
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

    def context(self, pid: int) -> Context:
        if (pid, None) not in self._contexts:
            self._contexts[pid, None] = self._ingest.context(
                self.name(pid), "cpu", epoch_ns=self.epoch_ns, extensions=API if self.call_apis else ()
            )
        return self._contexts[pid, None]

    def gpu(self, pid: int, device: str | None, api: str | None = None) -> Context:
        """A device as one process sees it. Without a device, the process itself stands for a GPU."""
        key = pid, device or ""
        if key not in self._contexts:
            name = self.name(pid)
            if device:
                name = device if pid == UNKNOWN_PID else f"{device} ({name})"
            self._contexts[key] = self._ingest.context(name, "gpu", api=api, epoch_ns=self.epoch_ns)
        return self._contexts[key]

    def thread(self, pid: int, tid: int, name: str | None = None) -> Track:
        if (pid, tid) not in self._threads:
            name = name or self.thread_names.get(tid) or f"Thread {tid}"
            self._threads[pid, tid] = self._ingest.track(self.context(pid), name, str(tid))
        return self._threads[pid, tid]
