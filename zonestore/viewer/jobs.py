"""Slow preparations, such as a missing pyramid, which run beside the requests."""

import threading
from collections.abc import Callable, Hashable
from contextlib import suppress

from zonestore.analysis.timeline.reading import Progress
from zonestore.runtime.pool import CancelledError

# A job that is done this soon is not worth a second request.
_PATIENCE_S = 0.1


class _Job(threading.Thread):
    def __init__(self, work: Callable[[Progress], object], topic: str) -> None:
        super().__init__(name="zonestore-view", daemon=True)
        self._work, self.topic = work, topic
        self.share_done, self.is_cancelled = 0.0, False
        self.error: Exception | None = None

    def run(self) -> None:
        try:
            with suppress(CancelledError):
                self._work(self._report)
        except Exception as error:
            self.error = error

    def _report(self, share_done: float) -> None:
        if self.is_cancelled:
            raise CancelledError
        self.share_done = share_done


class Jobs:
    def __init__(self) -> None:
        self._jobs: dict[Hashable, _Job] = {}
        self._changing = threading.Lock()

    def prepare(self, topic: str, waiting: list[float], key: Hashable, work: Callable[[Progress], object]) -> bool:
        """As `tiles.Prepare`. It adds the progress of a job that is not done to `waiting`.

        The topic is the text of a search, or empty. A new search ends the jobs of the one before.
        """
        with self._changing:
            for other in [k for k, job in self._jobs.items() if topic and job.topic not in ("", topic)]:
                self._jobs.pop(other).is_cancelled = True
            if is_new := key not in self._jobs:
                self._jobs[key] = _Job(work, topic)
                self._jobs[key].start()
            job = self._jobs[key]
        job.join(_PATIENCE_S * (is_new and not waiting))
        if job.is_alive() or job.is_cancelled:
            waiting.append(job.share_done)
            return False
        self._jobs.pop(key, None)
        if job.error:
            raise job.error
        return True

    def close(self) -> None:
        for job in list(self._jobs.values()):
            job.is_cancelled = True
